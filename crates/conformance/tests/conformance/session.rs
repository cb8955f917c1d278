//! A backend with the subject program in it, and shorthand for driving it.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use object::{Object, ObjectSymbol};
use scry_target_api::{
    Arch, Backend, BreakpointKind, ByteOrder, Event, ExitStatus, LaunchConfig, LoadAddress, Motion, Pid,
    RegisterId, Resume, Signal, Stop, StopFilter, StopReason, ThreadAction, ThreadId, Watchpoint,
};

use crate::machine::Machine;

/// Opens a fresh backend of the kind under test.
pub(crate) type Open = fn() -> Box<dyn Backend>;

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn scratch(name: &str) -> PathBuf {
    static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("conformance");
        std::fs::create_dir_all(&directory).unwrap();
        directory
    });
    DIRECTORY.join(name)
}

pub(crate) static SUBJECT: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(program) = std::env::var_os("SCRY_CONFORMANCE_SUBJECT") {
        return program.into();
    }
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conformance/subject.c");
    let program = scratch("subject");
    let fixed = cfg!(target_os = "linux").then_some("-no-pie");
    let built = Command::new("cc").args(fixed).args(["-pthread", "-o"]).args([&program, &source]).status();
    assert!(built.expect("the suite needs a C compiler").success());
    program
});

static IMAGE: LazyLock<object::File<'static>> =
    LazyLock::new(|| object::File::parse(&*std::fs::read(&*SUBJECT).unwrap().leak()).unwrap());

pub(crate) static MACHINE: LazyLock<&Machine> = LazyLock::new(|| Machine::of(IMAGE.architecture()));

pub(crate) fn symbol(name: &str) -> LoadAddress {
    let prefix = if cfg!(target_os = "macos") { "_" } else { "" };
    instruction_address(IMAGE.symbol_by_name(&format!("{prefix}{name}")).expect(name).address())
}

/// A pointer to Thumb code has its lowest bit set.
pub(crate) fn instruction_address(pointer: u64) -> LoadAddress {
    LoadAddress(pointer & !u64::from(MACHINE.arch == Arch::Arm))
}

pub(crate) fn config(scenario: &str) -> LaunchConfig {
    let disable_aslr = cfg!(target_os = "macos");
    LaunchConfig {
        program: SUBJECT.clone(),
        arguments: vec![scenario.into()],
        disable_aslr,
        ..LaunchConfig::default()
    }
}

/// Starts the subject outside any debugger, and waits until it says that it is ready.
pub(crate) fn spawn(scenario: &str) -> Child {
    let mut child = Command::new(&*SUBJECT).arg(scenario).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

pub(crate) fn send(pid: Pid, signal: Signal) {
    let number = scry_target_api::darwin::signal_number(signal).filter(|_| cfg!(target_os = "macos"));
    // SAFETY: `kill` takes no pointer.
    assert_eq!(unsafe { libc::kill(pid.0 as i32, number.unwrap_or(signal.0).into()) }, 0);
}

pub(crate) struct Session {
    pub(crate) backend: Box<dyn Backend>,
    pub(crate) main: ThreadId,
    pub(crate) pid: Pid,
}

impl Session {
    pub(crate) fn launch(open: Open, scenario: &str) -> Session {
        Session::launch_with(open, &config(scenario))
    }

    pub(crate) fn launch_with(open: Open, config: &LaunchConfig) -> Session {
        let mut backend = open();
        let main = backend.launch(config).unwrap();
        Session { backend, main, pid: main.pid }
    }

    /// Launches, and runs until some thread reaches `name`, where no breakpoint is left.
    pub(crate) fn at(open: Open, scenario: &str, name: &str) -> Session {
        let mut session = Session::launch(open, scenario);
        session.run_to(name);
        session
    }

    pub(crate) fn attach(open: Open, child: &Child) -> Session {
        let mut backend = open();
        let main = backend.attach(Pid(child.id())).unwrap();
        Session { backend, main, pid: main.pid }
    }

    pub(crate) fn insert(&mut self, name: &str) {
        self.backend.set_trap_form(self.pid, symbol(name), MACHINE.form);
        self.backend.insert_breakpoint(self.pid, symbol(name), BreakpointKind::Software).unwrap();
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.backend.remove_breakpoint(self.pid, symbol(name), BreakpointKind::Software).unwrap();
    }

    pub(crate) fn run_to(&mut self, name: &str) -> ThreadId {
        self.insert(name);
        let stop = self.run();
        assert_eq!((stop.reason, self.pc(stop.thread)), (StopReason::Breakpoint, symbol(name)));
        self.remove(name);
        stop.thread
    }

    pub(crate) fn pass(&mut self, signal: Signal) {
        self.backend
            .set_stop_filter(&StopFilter { pass_signals: vec![signal], ..StopFilter::default() })
            .unwrap();
    }

    pub(crate) fn resume_all(&mut self) {
        self.backend.resume(&Resume { actions: Vec::new(), others: vec![self.pid] }).unwrap();
    }

    pub(crate) fn resume_one(&mut self, thread: ThreadId, motion: Motion, signal: Option<Signal>) {
        let actions = vec![ThreadAction { thread, motion, signal }];
        self.backend.resume(&Resume { actions, others: Vec::new() }).unwrap();
    }

    /// The next batch that has more than news of threads and output, without those.
    pub(crate) fn events(&mut self) -> Vec<Event> {
        loop {
            let mut events = self.backend.wait(None, Some(PATIENCE)).unwrap();
            assert!(!events.is_empty(), "nothing happened");
            events.retain(|event| {
                !matches!(event, Event::ThreadCreated(_) | Event::ThreadExited(_) | Event::Output(_))
            });
            if !events.is_empty() {
                return events;
            }
        }
    }

    pub(crate) fn stop(&mut self) -> Stop {
        match self.events()[..] {
            [Event::Stopped(stop)] => stop,
            ref other => panic!("expected one stop, got {other:?}"),
        }
    }

    pub(crate) fn run(&mut self) -> Stop {
        self.resume_all();
        self.stop()
    }

    pub(crate) fn step(&mut self, thread: ThreadId, motion: Motion) -> StopReason {
        self.resume_one(thread, motion, None);
        let stop = self.stop();
        assert_eq!(stop.thread, thread);
        stop.reason
    }

    pub(crate) fn expect_exit(&mut self, code: i32) {
        assert_eq!(self.events(), [Event::Exited(self.pid, ExitStatus::Code(code))]);
    }

    pub(crate) fn finish(&mut self, code: i32) {
        self.resume_all();
        self.expect_exit(code);
    }

    pub(crate) fn register(&mut self, name: &str) -> RegisterId {
        self.backend.description(self.pid).unwrap().view(name).unwrap().parts[0].0
    }

    pub(crate) fn read(&mut self, thread: ThreadId, name: &str) -> u128 {
        let register = self.register(name);
        let bytes = self.backend.read_register(thread, register).unwrap().unwrap();
        self.backend.description(self.pid).unwrap().byte_order.decode(&bytes)
    }

    pub(crate) fn write(&mut self, thread: ThreadId, name: &str, value: u128) {
        let (register, machine) = (self.register(name), self.backend.description(self.pid).unwrap());
        let bytes = machine.byte_order.encode(value, machine.registers[register.0].size);
        self.backend.write_register(thread, register, &bytes).unwrap();
    }

    pub(crate) fn pc(&mut self, thread: ThreadId) -> LoadAddress {
        LoadAddress(self.read(thread, "pc") as u64)
    }

    pub(crate) fn set_pc(&mut self, thread: ThreadId, pc: LoadAddress) {
        self.write(thread, "pc", pc.0.into());
    }

    /// Takes a thread past the access at which one of these watchpoints has stopped it.
    pub(crate) fn complete_access(&mut self, thread: ThreadId, watchpoints: &[Watchpoint]) {
        if !MACHINE.is_x86() {
            watchpoints.iter().for_each(|&it| self.backend.remove_watchpoint(self.pid, it).unwrap());
            assert_eq!(self.step(thread, Motion::Step), StopReason::Stepped);
            watchpoints.iter().for_each(|&it| self.backend.insert_watchpoint(self.pid, it).unwrap());
        }
    }

    pub(crate) fn memory(&mut self, address: LoadAddress, length: usize) -> Vec<u8> {
        self.backend.read_bytes(self.pid, address, length).unwrap()
    }

    /// Waits until the running main thread blocks in the kernel.
    pub(crate) fn await_sleep(&self) {
        while !std::fs::read_to_string(format!("/proc/{}/stat", self.pid)).unwrap().contains(") S ") {
            std::thread::yield_now();
        }
    }

    /// Takes a thread past a breakpoint on an empty function, with no step.
    pub(crate) fn return_early(&mut self, thread: ThreadId) {
        let caller = if MACHINE.is_x86() {
            let (stack, size) = (self.read(thread, "sp"), MACHINE.arch.pointer_size());
            self.write(thread, "sp", stack + size as u128);
            ByteOrder::Little.decode(&self.memory(LoadAddress(stack as u64), size))
        } else {
            self.read(thread, "lr")
        };
        self.set_pc(thread, instruction_address(caller as u64));
    }

    /// Ends the subject's loops.
    pub(crate) fn release(&mut self) {
        self.backend.write_memory(self.pid, symbol("released"), &[1]).unwrap();
    }
}
