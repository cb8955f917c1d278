//! The client on the least that a stub can be: acks, tiny packets, run-length encoding, no threads, no
//! XML, no `vCont` and no `Z0`. Its machine knows `nop`, `int3`, `hlt` and a jump to itself.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use scry_gdb_remote::client::{Client, ClientOptions};
use scry_gdb_remote::codec::{Decoder, Fields, Frame, Role, parse_hex_bytes};
use scry_gdb_remote::link::Link;
use scry_target_api::{
    Backend, BreakpointKind, Error, Event, ExitStatus, LoadAddress, Motion, RegisterId, Resume, Signal,
    StopReason, ThreadAction, ThreadId,
};

pub(crate) const PATIENCE: Duration = Duration::from_secs(20);
const PACKET_SIZE: usize = 400;
const BASE: usize = 0x1000;
const RIP: RegisterId = RegisterId(16);
const NOP: u8 = 0x90;
const TRAP: u8 = 0xcc;
const HALT: u8 = 0xf4;
const SPIN: u8 = 0xeb;

/// Connects to a stub that answers each frame with the payloads that `answer` gives.
pub(crate) fn connect(
    cache: &std::path::Path,
    mut answer: impl FnMut(&[u8]) -> Vec<Vec<u8>> + Send + 'static,
) -> scry_target_api::Result<Client> {
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    thread::spawn(move || -> std::io::Result<()> {
        let (mut decoder, mut byte) = (Decoder::new(Role::Server), [0]);
        loop {
            theirs.read_exact(&mut byte)?;
            let request = match decoder.push(byte[0]) {
                Some(Frame::Packet(request)) => theirs.write_all(b"+").map(|()| request)?,
                Some(Frame::Interrupt) => vec![3],
                _ => continue,
            };
            assert!(request.len() <= PACKET_SIZE);
            for reply in answer(&request) {
                theirs.write_all(&compressed(&reply))?;
            }
        }
    });
    let options =
        ClientOptions { extended: false, timeout: Some(PATIENCE), cache: Some(cache.into()), log: None };
    Client::connect(Link::from_fd(ours.into()).unwrap(), options)
}

fn compressed(reply: &[u8]) -> Vec<u8> {
    let mut wire = Vec::new();
    scry_gdb_remote::codec::encode_packet(reply, &mut wire);
    let Ok(text) = str::from_utf8(&wire[1..wire.len() - 3]) else { return wire };
    let runs = text.replace("00000000", "0*\"00");
    format!("${runs}#{:02x}", runs.bytes().fold(0, u8::wrapping_add)).into()
}

struct Machine {
    memory: Vec<u8>,
    /// The sixteen integer registers and the pc. The `g` reply ends there.
    registers: Vec<u8>,
    /// Replies that go out ahead of the next one.
    late: Vec<&'static str>,
}

impl Machine {
    fn pc(&self) -> usize {
        usize::from_le_bytes(self.registers[128..].try_into().unwrap())
    }

    fn run(&mut self, step: bool) -> Option<&'static str> {
        loop {
            let instruction = self.memory[self.pc() - BASE];
            let next = self.pc() + usize::from(instruction != SPIN);
            self.registers[128..].copy_from_slice(&next.to_le_bytes());
            match instruction {
                HALT => return Some("W07"),
                SPIN => return None,
                NOP if !step => {}
                _ => return Some("S05"),
            }
        }
    }

    fn span(&mut self, fields: &mut Fields<'_>) -> Option<&mut [u8]> {
        let start = fields.hex::<usize>(b',').ok()?.checked_sub(BASE)?;
        let length: usize = fields.hex(b':').ok()?;
        assert!(length * 2 <= PACKET_SIZE);
        self.memory.get_mut(start..start + length)
    }

    fn answer(&mut self, request: &[u8]) -> Vec<Vec<u8>> {
        let mut replies: Vec<Vec<u8>> = self.late.drain(..).map(Into::into).collect();
        let mut fields = Fields::new(&request[1..]);
        let reply = match request[0] {
            b'?' => Some("S05".into()),
            b'g' => Some(hex::encode(&self.registers)),
            b'G' => {
                self.registers = parse_hex_bytes(fields.rest()).unwrap();
                Some("OK".into())
            }
            b'm' => Some(self.span(&mut fields).map_or("E0e".into(), hex::encode)),
            b'M' => {
                let written =
                    self.span(&mut fields).map(|span| hex::decode_to_slice(fields.rest(), span).unwrap());
                Some(written.map_or("E0e", |()| "OK").into())
            }
            b'c' | b's' => self.run(request[0] == b's').map(Into::into),
            // It reports an interrupt twice, the second time late.
            3 => {
                self.late = vec!["S02", "O6869"];
                Some("S02".into())
            }
            _ => Some(String::new()),
        };
        replies.extend(reply.map(String::into_bytes));
        replies
    }
}

struct Session {
    client: Client,
    thread: ThreadId,
}

fn at(offset: u64) -> LoadAddress {
    LoadAddress(BASE as u64 + offset)
}

impl Session {
    fn new(code: &[u8]) -> Session {
        let mut memory = code.to_vec();
        memory.resize(0x2000, 0);
        let registers = [[0; 128].as_slice(), &BASE.to_le_bytes()].concat();
        let mut machine = Machine { memory, registers, late: vec!["T02thread:01;"] };
        let mut client = connect("unused".as_ref(), move |request| machine.answer(request)).unwrap();
        let stop = client.initial_stop().unwrap().unwrap();
        assert_eq!(stop.reason, StopReason::Interrupted);
        Session { client, thread: stop.thread }
    }

    fn resume(&mut self, motion: Motion) {
        let actions = vec![ThreadAction { thread: self.thread, motion, signal: None }];
        self.client.resume(&Resume { actions, others: vec![self.thread.pid] }).unwrap();
    }

    fn events(&mut self) -> Vec<Event> {
        self.client.wait(None, Some(PATIENCE)).unwrap()
    }

    fn stop(&mut self) -> (StopReason, LoadAddress) {
        let [Event::Stopped(stop)] = self.events()[..] else { panic!("no stop") };
        let pc = self.client.read_register(self.thread, RIP).unwrap().unwrap();
        (stop.reason, LoadAddress(u64::from_le_bytes(pc.try_into().unwrap())))
    }

    fn go(&mut self, motion: Motion) -> (StopReason, LoadAddress) {
        self.resume(motion);
        self.stop()
    }

    fn insert(&mut self, offset: u64) {
        self.client.insert_breakpoint(self.thread.pid, at(offset), BreakpointKind::Software).unwrap();
    }

    fn remove(&mut self, offset: u64) {
        self.client.remove_breakpoint(self.thread.pid, at(offset), BreakpointKind::Software).unwrap();
    }

    fn read(&mut self, offset: u64, length: usize) -> Vec<u8> {
        self.client.read_bytes(self.thread.pid, at(offset), length).unwrap()
    }
}

#[test]
fn adjacent_breakpoints_steps_and_the_programs_own_trap_are_told_apart() {
    let mut session = Session::new(&[NOP, NOP, NOP, NOP, TRAP, NOP, HALT]);
    session.insert(1);
    session.insert(2);
    assert_eq!(session.read(0, 5), [NOP, NOP, NOP, NOP, TRAP]);
    assert_eq!(session.go(Motion::Continue), (StopReason::Breakpoint, at(1)));
    assert_eq!(session.go(Motion::Step), (StopReason::Breakpoint, at(1)));
    session.remove(1);
    assert_eq!(session.go(Motion::StepWithin(vec![at(0)..at(2)])), (StopReason::Stepped, at(2)));
    session.insert(1);
    assert_eq!(session.go(Motion::Continue), (StopReason::Breakpoint, at(2)));
    session.remove(2);
    assert_eq!(session.go(Motion::Continue), (StopReason::Signal(Signal::SIGTRAP), at(5)));
    session.resume(Motion::Continue);
    assert_eq!(session.events(), [Event::Exited(session.thread.pid, ExitStatus::Code(7))]);
}

#[test]
fn memory_moves_in_small_packets_and_around_breakpoints() {
    let mut session = Session::new(&[NOP; 8]);
    session.insert(3);
    let bytes: Vec<u8> = [NOP; 4].into_iter().chain((0..3000).map(|n| n as u8)).collect();
    session.client.write_memory(session.thread.pid, at(0), &bytes).unwrap();
    assert_eq!(session.read(0, bytes.len()), bytes);
    assert_eq!(session.read(0x1ff0, 1000).len(), 16);
    assert!(matches!(
        session.client.write_memory(session.thread.pid, LoadAddress(0), &[1]),
        Err(Error::Memory(_))
    ));
    assert_eq!(session.go(Motion::Continue), (StopReason::Breakpoint, at(3)));
}

#[test]
fn what_the_stub_lacks_is_said_and_not_made_up() {
    let Session { mut client, thread } = Session::new(&[]);
    assert_eq!(client.threads(thread.pid).unwrap(), [thread]);
    assert_eq!(client.read_register(thread, RegisterId(40)).unwrap(), None);
    assert!(matches!(client.auxiliary_vector(thread.pid), Err(Error::Unsupported(_))));
    assert!(matches!(
        client.insert_breakpoint(thread.pid, at(0), BreakpointKind::Hardware),
        Err(Error::Unsupported(_))
    ));
    assert!(matches!(client.monitor("reset", &mut |_| {}), Err(Error::Unsupported(_))));
}

#[test]
fn a_late_stop_is_not_taken_for_a_reply_or_for_the_next_stop() {
    let mut session = Session::new(&[SPIN, NOP, HALT]);
    session.resume(Motion::Continue);
    assert!(matches!(session.client.read_register(session.thread, RIP), Err(Error::Running(_))));
    session.client.interrupt(None).unwrap();
    assert_eq!(session.stop(), (StopReason::Interrupted, at(0)));
    session.client.write_register(session.thread, RIP, &at(1).0.to_le_bytes()).unwrap();
    session.resume(Motion::Step);
    assert_eq!(session.events(), [Event::Output(b"hi".into())]);
    assert_eq!(session.stop(), (StopReason::Stepped, at(2)));
}

#[test]
fn a_stalled_stub_is_an_error_and_stays_one() {
    let answer = |request: &[u8]| match request[0] {
        b'?' => vec![b"S05".into()],
        b'g' => Vec::new(),
        _ => vec![Vec::new()],
    };
    let mut client = connect("unused".as_ref(), answer).unwrap();
    let thread = client.initial_stop().unwrap().unwrap().thread;
    client.configure(Some(Duration::from_millis(1)), None);
    let error = client.read_register(thread, RIP).unwrap_err();
    assert!(matches!(&error, Error::Disconnected(why) if why.contains("no answer")), "{error}");
    assert!(matches!(client.read_memory(thread.pid, at(0), &mut [0]), Err(Error::Disconnected(_))));
}

#[test]
fn no_reply_makes_the_client_panic() {
    const REPLIES: &[&str] = &[
        "",
        "OK",
        "E01",
        "E.no",
        "l",
        "m",
        "m1,2",
        "lp1.2",
        "xx",
        "00",
        "F-1",
        "F5",
        "F1;a",
        "QC0",
        "b",
        "vCont;c;s",
        "l<target><reg name='pc' bitsize='8' regnum='18446744073709551615' offset='18446744073709551615'/></target>",
        "l<reg name='rax' bitsize='64'/><reg name='rip' bitsize='8'/>",
        "l<xi:include href='target.xml'/>",
        "l<a",
    ];
    const STOPS: &[&str] = &[
        "S05",
        "T05thread:p1.1;10:00;swbreak:;",
        "T05thread:p2.3;fork:p4.4;",
        "T05vfork:p1.1;",
        "T05exec:;",
        "W00",
        "X09;process:7",
        "N",
        "w00;p1.1",
        "T02threads:5,0;",
        "T05reason:watchpoint;",
        "T0bmemory:0xffffffffffffffff=0000;",
    ];
    const OFFERS: &[&str] = &[
        "",
        "multiprocess+;swbreak+;qXfer:features:read+;qXfer:threads:read+",
        "native-signals+;PacketSize=1",
    ];
    let (cache, mut connected) = (tempfile::tempdir().unwrap(), 0);
    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let answer = move |request: &[u8]| {
            let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| request.starts_with(prefix.as_bytes()));
            let stops = is(&["?", "c", "s", "\x03", "vCont;", "qThreadStopInfo"]);
            let choices = if is(&["qSupported"]) {
                OFFERS
            } else if stops {
                STOPS
            } else {
                REPLIES
            };
            vec![rng.choice(choices).unwrap().as_bytes().to_vec()]
        };
        let Ok(mut client) = connect(cache.path(), answer) else { continue };
        connected += 1;
        let thread = client.initial_stop().unwrap().unwrap().thread;
        for motion in [Motion::Step, Motion::Continue, Motion::Continue] {
            let _ =
                (client.threads(thread.pid), client.thread_name(thread), client.read_register(thread, RIP));
            let _ = client.insert_breakpoint(thread.pid, at(0), BreakpointKind::Software);
            let _ = client.write_register(thread, RIP, &[0; 8]);
            let _ = client.read_memory(thread.pid, LoadAddress(u64::MAX - 2), &mut [0; 8]);
            let actions = vec![ThreadAction { thread, motion, signal: None }];
            if client.resume(&Resume { actions, others: vec![thread.pid] }).is_ok() {
                let _ = client.wait(None, Some(PATIENCE));
            }
        }
    }
    assert!(connected > 100);
}

#[test]
fn a_list_of_threads_that_starts_over_ends() {
    let answer = |request: &[u8]| match request {
        b"?" => vec![b"T05thread:1;".to_vec()],
        b"qfThreadInfo" | b"qsThreadInfo" => vec![b"m1,2".to_vec()],
        _ => vec![Vec::new()],
    };
    let cache = tempfile::tempdir().unwrap();
    let mut client = connect(cache.path(), answer).unwrap();
    let pid = client.initial_stop().unwrap().unwrap().thread.pid;
    assert_eq!(Vec::from_iter(client.threads(pid).unwrap().iter().map(|thread| thread.tid)), [1, 2]);
}
