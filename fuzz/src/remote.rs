//! The two ends of gdb-remote, each against a peer that does as the input says.

use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, poll};
use scry_gdb_remote::client::{Client, ClientOptions};
use scry_gdb_remote::codec::{INTERRUPT, Role};
use scry_gdb_remote::link::Link;
use scry_gdb_remote::server::{Options, Server};
use scry_native_linux::NativeLinux;
use scry_target_api::{
    Access, Backend, BreakpointKind, LoadAddress, Motion, RegisterId, Resume, ThreadAction, ThreadId,
    Watchpoint,
};

use crate::child::{self, nowhere};
use crate::peer::Peer;

const SUBJECT: &str = "/subjects/bare";
const SOCKET: &str = "/tmp/stub";
/// How long a stub and its client wait for each other.
const PATIENCE: Duration = Duration::from_millis(100);
/// What ends each record of a stub's transcript.
pub(crate) const RECORD_END: u8 = 0x1e;

fn listen() -> UnixListener {
    let _ = std::fs::remove_file(SOCKET);
    UnixListener::bind(SOCKET).unwrap()
}

/// Each line is a request, in which `@` is the program's id. An empty line starts a new connection.
pub(crate) fn server(input: &[u8]) {
    let lines: Vec<_> = input.split(|&byte| byte == b'\n').collect();
    let connections: Vec<_> = lines.split(|line| line.is_empty()).take(3).collect();
    let listener = listen();
    let links: Vec<_> = connections.iter().map(|_| UnixStream::connect(SOCKET).unwrap()).collect();
    let count = links.len();
    let serve = || {
        let listener = UnixListener::from(std::io::stdin().as_fd().try_clone_to_owned().unwrap());
        let options = Options { stdio_is_link: true, ..Options::default() };
        let mut server = Server::new(Box::new(NativeLinux::new().unwrap()), options);
        server.launch(SUBJECT.into(), Vec::new(), false).unwrap();
        for link in listener.incoming().take(count) {
            server.serve(Link::from_fd(link.unwrap().into()).unwrap());
        }
    };
    child::run(listener, nowhere(), serve, || {
        links.into_iter().zip(connections).for_each(|(link, requests)| ask(&link, requests));
    });
}

fn ask(link: &UnixStream, requests: &[&[u8]]) {
    let mut peer = Peer::new(link, Role::Client, Duration::from_millis(200));
    peer.send(b'$', b"qC");
    let current = peer.receive().unwrap_or_default();
    let id = current.strip_prefix(b"QC").unwrap_or_default();
    link.set_read_timeout(Some(Duration::from_millis(20))).unwrap();
    for request in requests {
        peer.send(b'$', &Vec::from_iter(request.split(|&byte| byte == b'@')).join(id));
        if peer.receive().is_none() {
            peer.write(&[INTERRUPT]);
        }
    }
}

/// The input is a transcript: records that start with `>` for a request, and `$` or `%` for its answers.
pub(crate) fn client(input: &[u8]) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    let options = ClientOptions { extended: false, timeout: Some(PATIENCE), cache: None, log: None };
    std::thread::scope(|scope| {
        scope.spawn(move || answer(&ours, input));
        if let Ok(mut client) = Client::connect(Link::from_fd(theirs.into()).unwrap(), options)
            && let Ok(Some(stop)) = client.initial_stop()
        {
            use_every_way(&mut client, stop.thread);
        }
    });
}

fn use_every_way(client: &mut Client, thread: ThreadId) {
    let (pid, code) = (thread.pid, LoadAddress(0x40012c));
    let watched = Watchpoint { address: code + 0x400, length: 8, access: Access::Write };
    let _ = (client.description(pid), client.executable_path(pid), client.auxiliary_vector(pid));
    let _ = (client.images(pid), client.memory_map(pid), client.memory_regions(pid));
    let _ = (
        client.insert_breakpoint(pid, code, BreakpointKind::Software),
        client.insert_watchpoint(pid, watched),
    );
    for motion in
        [Motion::Continue, Motion::Step, Motion::StepWithin(vec![code..code + 30]), Motion::Continue]
    {
        let _ = (client.threads(pid), client.thread_name(thread), client.signal_info(thread));
        let _ = [0, 16, 45].map(|number| client.read_register(thread, RegisterId(number)));
        let _ = (client.read_bytes(pid, code, 40), client.write_memory(pid, code + 1, &[0]));
        let actions = vec![ThreadAction { thread, motion, signal: None }];
        let resumed = client.resume(&Resume { actions, others: vec![pid] });
        if resumed.and_then(|()| client.wait(None, Some(PATIENCE / 20))).is_ok_and(|events| events.is_empty())
        {
            let _ = client.interrupt(None).and_then(|()| client.wait(None, Some(PATIENCE / 20)));
        }
    }
    if let Ok(saved) = client.save_registers(thread) {
        let _ =
            (client.write_register(thread, RegisterId(0), &[1; 8]), client.restore_registers(thread, &saved));
    }
    let _ = (client.monitor("help", &mut |_| ()), client.detach(pid, &[]));
}

/// The same stub, with the whole debugger as its client.
pub(crate) fn remote(input: &[u8]) {
    let listener = listen();
    let script = format!("target remote {SOCKET}\n{}", include_str!("../seeds/client.txt"));
    let debug = || child::scry(child::batch(&script).chain([SUBJECT]));
    child::run(nowhere(), nowhere(), debug, move || {
        if poll(&mut [PollFd::new(listener.as_fd(), PollFlags::POLLIN)], 5000u16) == Ok(1) {
            answer(&listener.accept().unwrap().0, input);
        }
    });
}

/// Answers each request as the transcript does the most similar one, taking equals in turn.
fn answer(link: &UnixStream, transcript: &[u8]) {
    let records: Vec<_> = transcript.split(|&byte| byte == RECORD_END).filter(|it| !it.is_empty()).collect();
    let mut exchanges: Vec<_> = records.chunk_by(|_, next| next[0] != b'>').collect();
    let mut peer = Peer::new(link, Role::Server, PATIENCE);
    for _ in 0..400 {
        let Some(request) = peer.receive() else { return };
        let shared = |index: &usize| {
            request.iter().zip(&exchanges[*index][0][1..]).take_while(|(a, b)| a == b).count()
        };
        let name_length = if matches!(request.first(), Some(b'q' | b'Q' | b'v' | b'j')) { 2 } else { 1 };
        let best = (0..exchanges.len()).rev().max_by_key(shared).filter(|index| shared(index) >= name_length);
        peer.write(b"+");
        match best.map(|index| exchanges.remove(index)) {
            Some(exchange) => {
                exchange[1..].iter().for_each(|reply| peer.send(reply[0], &reply[1..]));
                exchanges.push(exchange);
            }
            None => peer.send(b'$', b""),
        }
    }
}
