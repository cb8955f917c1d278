//! The backend against a scripted kernel, on both processors.

mod calls;
mod lifetime;
mod running;
mod world;

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use scry_target_api::{
    Arch, Backend, BreakpointKind, ByteOrder, Event, ExitStatus, LaunchConfig, LoadAddress, Motion, Pid,
    RegisterRole, Resume, Signal, Stop, StopReason, ThreadAction, ThreadId,
};

use self::calls::Scripted;
use self::world::{Op, World, at};
use crate::NativeDarwin;

struct Session {
    backend: NativeDarwin,
    kernel: Scripted,
    main: ThreadId,
    pid: Pid,
}

fn open(arch: Arch, script: &[Op]) -> (NativeDarwin, Scripted) {
    let kernel = Scripted(Rc::new(RefCell::new(World::new(arch, script))));
    (NativeDarwin::on(Box::new(kernel.clone())), kernel)
}

fn config() -> LaunchConfig {
    LaunchConfig { program: "/bin/script".into(), ..LaunchConfig::default() }
}

/// Runs a check on each processor, and then sees that the backend gives back every port.
fn on_both(script: &[Op], start: fn(&mut NativeDarwin, &Scripted) -> ThreadId, check: impl Fn(&mut Session)) {
    for arch in [Arch::X86_64, Arch::Aarch64] {
        println!("on {arch:?}");
        let (mut backend, kernel) = open(arch, script);
        let main = start(&mut backend, &kernel);
        let mut session = Session { backend, kernel, main, pid: main.pid };
        check(&mut session);
        drop(session.backend);
        assert_eq!(session.kernel.0.borrow().references, [].into());
    }
}

fn launched(script: &[Op], check: impl Fn(&mut Session)) {
    on_both(script, |backend, _| backend.launch(&config()).unwrap(), check);
}

/// Attaches after ten instructions.
fn attached(script: &[Op], check: impl Fn(&mut Session)) {
    let attach = |backend: &mut NativeDarwin, kernel: &Scripted| {
        let pid = kernel.0.borrow_mut().start_process(0);
        (0..10).for_each(|_| _ = kernel.0.borrow_mut().tick());
        backend.attach(Pid(pid)).unwrap()
    };
    on_both(script, attach, check);
}

impl Session {
    fn world(&self) -> RefMut<'_, World> {
        self.kernel.0.borrow_mut()
    }

    fn insert(&mut self, index: usize) {
        self.backend.insert_breakpoint(self.pid, LoadAddress(at(index)), BreakpointKind::Software).unwrap();
    }

    fn remove(&mut self, index: usize) {
        self.backend.remove_breakpoint(self.pid, LoadAddress(at(index)), BreakpointKind::Software).unwrap();
    }

    fn resume_all(&mut self) {
        self.backend.resume(&Resume { actions: Vec::new(), others: vec![self.pid] }).unwrap();
    }

    fn resume_one(&mut self, thread: ThreadId, motion: Motion, signal: Option<Signal>) {
        let actions = vec![ThreadAction { thread, motion, signal }];
        self.backend.resume(&Resume { actions, others: Vec::new() }).unwrap();
    }

    fn events(&mut self) -> Vec<Event> {
        self.backend.wait(None, Some(Duration::from_secs(20))).unwrap()
    }

    /// The one stop that comes next: its reason, and the index of its thread's instruction.
    fn stop(&mut self) -> (StopReason, usize) {
        match self.events()[..] {
            [Event::Stopped(Stop { thread, reason })] => (reason, self.index(thread)),
            ref other => panic!("expected one stop, got {other:?}"),
        }
    }

    fn run(&mut self) -> (StopReason, usize) {
        self.resume_all();
        self.stop()
    }

    fn finish(&mut self, code: i32) {
        self.resume_all();
        assert_eq!(self.events(), [Event::Exited(self.pid, ExitStatus::Code(code))]);
    }

    fn role(&mut self, thread: ThreadId, role: RegisterRole) -> u64 {
        let register = self.backend.description(self.pid).unwrap().by_role(role).unwrap();
        ByteOrder::Little.decode(&self.backend.read_register(thread, register).unwrap().unwrap()) as u64
    }

    fn index(&mut self, thread: ThreadId) -> usize {
        let pc = self.role(thread, RegisterRole::Pc);
        (0..64).find(|&index| at(index) == pc).expect("the pc is inside an instruction")
    }

    fn memory(&mut self, address: u64, length: usize) -> Vec<u8> {
        self.backend.read_bytes(self.pid, LoadAddress(address), length).unwrap()
    }

    /// Lets everything run with no debugger, and gives the wait status of a process.
    fn run_alone(&mut self, pid: u32) -> Option<i32> {
        (0..100).for_each(|_| _ = self.world().tick());
        self.world().process(pid).status
    }

    fn handled(&mut self) -> Vec<u8> {
        self.world().process(self.pid.0).handled.clone()
    }
}
