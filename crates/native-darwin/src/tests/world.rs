//! A small Darwin: processes whose threads run a script, under the rules that xnu's sources set for
//! exceptions, signals, `ptrace` and suspension. `calls` is its system call interface.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use scry_target_api::{Arch, ByteOrder, Os, TrapForm};

use crate::kernel::{EXECUTE, Handler, Port, READ, WRITE};

pub(super) const PAGE: u64 = 4096;
pub(super) const CODE: u64 = 0x10_0000;
pub(super) const DATA: u64 = CODE + PAGE;
pub(super) const OUR_PORT: Port = Port(7);
/// The port of a crash reporter that the program started with.
pub(super) const REPORTER: Port = Port(8);
pub(super) const SIGTRAP: u8 = 5;
pub(super) const SIGKILL: u8 = 9;
pub(super) const SIGSTOP: u8 = 17;
/// Scripts have handlers for this one and SIGUSR2 alone.
pub(super) const SIGUSR1: u8 = 30;

/// The address of a script's instruction. Each takes four bytes.
pub(super) fn at(index: usize) -> u64 {
    CODE + 4 * index as u64
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Op {
    Nop,
    Jump(usize),
    /// Adds one to a byte.
    Bump(u64),
    Raise(u8),
    /// A trap instruction of the program's own.
    Trap,
    /// A system call that waits until it is aborted.
    Block,
    Spawn(usize),
    Fork(usize),
    Exec(usize),
    EndThread,
    Exit(u8),
}

#[derive(Clone, Default)]
pub(super) struct Thread {
    pub(super) task: u32,
    /// By flavor.
    pub(super) states: HashMap<u32, Vec<u8>>,
    pub(super) suspensions: u32,
    pub(super) signals: BTreeSet<u8>,
    /// The reply port and the kind of the exception that it waits in.
    pub(super) waits: Option<(u32, u32)>,
    pub(super) blocked: bool,
}

#[derive(Clone, Default)]
pub(super) struct Task {
    pub(super) pid: u32,
    pub(super) suspensions: u32,
    pub(super) handler: Option<Handler>,
    pub(super) debug_state: Option<Vec<u8>>,
    /// Each page's protection and bytes.
    pub(super) pages: BTreeMap<u64, (i32, Vec<u8>)>,
    /// Code has changed, and the instruction cache has not been told.
    pub(super) stale_cache: bool,
}

#[derive(Clone, Default)]
pub(super) struct Process {
    pub(super) traced: bool,
    /// `SSTOP`: a thread waits with a signal, and the tracer has not answered through `ptrace`.
    pub(super) stopped: bool,
    /// `p_xstat`: the signal that the waiting thread goes on with.
    pub(super) answer: u8,
    pub(super) handled: Vec<u8>,
    pub(super) status: Option<i32>,
}

pub(super) struct World {
    pub(super) arch: Arch,
    pub(super) script: Vec<Op>,
    pub(super) processes: BTreeMap<u32, Process>,
    /// These two are by port.
    pub(super) tasks: BTreeMap<u32, Task>,
    pub(super) threads: BTreeMap<u32, Thread>,
    pub(super) messages: VecDeque<Vec<u8>>,
    /// The references that the debugger holds.
    pub(super) references: BTreeMap<u32, u32>,
    pub(super) refuses_tasks: bool,
    last_name: u32,
}

impl World {
    pub(super) fn new(arch: Arch, script: &[Op]) -> World {
        World {
            arch,
            script: script.to_vec(),
            processes: BTreeMap::new(),
            tasks: BTreeMap::new(),
            threads: BTreeMap::new(),
            messages: VecDeque::new(),
            references: BTreeMap::new(),
            refuses_tasks: false,
            last_name: 5_000_000,
        }
    }

    fn name(&mut self) -> u32 {
        self.last_name += 1;
        self.last_name
    }

    pub(super) fn lend(&mut self, port: u32) -> Port {
        *self.references.entry(port).or_default() += 1;
        Port(port)
    }

    fn is_x86(&self) -> bool {
        self.arch == Arch::X86_64
    }

    fn image(&self) -> Task {
        let mut code = vec![0x11; PAGE as usize];
        let own_trap = if self.is_x86() { [0xcc, 0x11, 0x11, 0x11] } else { [0x20, 0x00, 0x20, 0xd4] };
        for (index, _) in self.script.iter().enumerate().filter(|(_, op)| **op == Op::Trap) {
            code[4 * index..][..4].copy_from_slice(&own_trap);
        }
        let pages = [(CODE, (READ | EXECUTE, code)), (DATA, (READ | WRITE, vec![0; PAGE as usize]))];
        let handler = Some(Handler { mask: crate::exceptions::MASK, port: REPORTER, behavior: 1, flavor: 5 });
        Task { pages: pages.into(), handler, ..Task::default() }
    }

    pub(super) fn start_process(&mut self, suspensions: u32) -> u32 {
        let pid = self.name();
        self.processes.insert(pid, Process::default());
        self.add_task(Task { pid, suspensions, ..self.image() }, 0);
        pid
    }

    fn add_task(&mut self, task: Task, entry: usize) -> u32 {
        let port = self.name();
        self.tasks.insert(port, task);
        self.add_thread(port, entry)
    }

    fn add_thread(&mut self, task: u32, entry: usize) -> u32 {
        let sizes =
            if self.is_x86() { [(4, 168), (17, 844), (11, 64)] } else { [(6, 272), (17, 528), (15, 520)] };
        let mut states: HashMap<_, _> = sizes.map(|(flavor, size)| (flavor, vec![0; size])).into();
        states.extend(self.tasks[&task].debug_state.clone().map(|state| (sizes[2].0, state)));
        let port = self.name();
        self.threads.insert(port, Thread { task, states, ..Thread::default() });
        self.set_pc(port, at(entry));
        port
    }

    fn word(&mut self, thread: u32, flavor: u32, index: usize) -> &mut [u8] {
        &mut self.thread(thread).states.get_mut(&flavor).unwrap()[8 * index..][..8]
    }

    fn get(&mut self, thread: u32, flavor: u32, index: usize) -> u64 {
        ByteOrder::Little.decode(self.word(thread, flavor, index)) as u64
    }

    fn set_pc(&mut self, thread: u32, pc: u64) {
        let (flavor, index) = if self.is_x86() { (4, 16) } else { (6, 32) };
        self.word(thread, flavor, index).copy_from_slice(&pc.to_le_bytes());
    }

    pub(super) fn thread(&mut self, port: u32) -> &mut Thread {
        self.threads.get_mut(&port).unwrap()
    }

    pub(super) fn pid_of(&self, thread: u32) -> u32 {
        self.tasks[&self.threads[&thread].task].pid
    }

    pub(super) fn process(&mut self, pid: u32) -> &mut Process {
        self.processes.get_mut(&pid).unwrap()
    }

    pub(super) fn threads_of(&self, pid: u32) -> Vec<u32> {
        self.threads.keys().copied().filter(|&thread| self.pid_of(thread) == pid).collect()
    }

    pub(super) fn signal(&mut self, thread: u32, number: u8) {
        let pid = self.pid_of(thread);
        if number == SIGKILL && !self.process(pid).traced {
            return self.end(pid, SIGKILL.into());
        }
        self.thread(thread).signals.insert(number);
        // A stopped process's threads are not woken.
        self.thread(thread).blocked &= self.process(pid).stopped;
    }

    fn remove_task(&mut self, pid: u32) -> Task {
        for thread in self.threads_of(pid) {
            self.threads.remove(&thread);
        }
        let port = *self.tasks.iter().find(|(_, task)| task.pid == pid).unwrap().0;
        self.tasks.remove(&port).unwrap()
    }

    fn end(&mut self, pid: u32, status: i32) {
        self.remove_task(pid);
        self.process(pid).status = Some(status);
    }

    fn raise(&mut self, thread: u32, kind: u32, codes: [u64; 2]) {
        let (task, reply) = (self.threads[&thread].task, self.name());
        self.thread(thread).waits = Some((reply, kind));
        if self.tasks[&task].handler.is_none_or(|handler| handler.port != OUR_PORT) {
            return self.answer(thread, false);
        }
        // `__Request__mach_exception_raise_t`, as it is after it has been received.
        let (thread, task) = (self.lend(thread).0, self.lend(task).0);
        let header = [0x8000_1112, 84, reply, OUR_PORT.0, 0, 2405];
        let body = [2, thread, 0, 0x11_0000, task, 0, 0x11_0000, 0, 1, kind, 2];
        let words = header.iter().chain(&body).flat_map(|word| word.to_le_bytes());
        self.messages.push_back(words.chain(codes.into_iter().flat_map(u64::to_le_bytes)).collect());
    }

    pub(super) fn answer(&mut self, thread: u32, handled: bool) {
        let (pid, (_, kind)) = (self.pid_of(thread), self.thread(thread).waits.take().unwrap());
        match (kind, handled) {
            (6, true) => {}
            (6, false) => self.signal(thread, SIGTRAP),
            (_, false) => self.end(pid, SIGKILL.into()),
            (_, true) => {
                assert!(!self.process(pid).stopped, "a signal's exception was answered without ptrace");
                let number = self.process(pid).answer;
                self.deliver(pid, number);
            }
        }
    }

    fn deliver(&mut self, pid: u32, number: u8) {
        match number {
            0 => {}
            SIGSTOP => assert!(self.process(pid).traced, "the process was left with a SIGSTOP"),
            SIGUSR1.. => self.process(pid).handled.push(number),
            _ => self.end(pid, number.into()),
        }
    }

    /// Runs each thread for one instruction. False if none could move.
    pub(super) fn tick(&mut self) -> bool {
        let mut moved = false;
        for port in self.threads.keys().copied().collect::<Vec<_>>() {
            let Some(thread) = self.threads.get(&port) else { continue };
            if thread.suspensions + self.tasks[&thread.task].suspensions > 0
                || thread.waits.is_some()
                || thread.blocked
            {
                continue;
            }
            let pid = self.pid_of(port);
            let is_busy =
                self.threads_of(pid).iter().any(|it| self.threads[it].waits.is_some_and(|it| it.1 == 5));
            if thread.signals.is_empty() {
                self.execute(port, pid);
            } else if is_busy {
                continue;
            } else {
                let number = self.thread(port).signals.pop_first().unwrap();
                if self.process(pid).traced {
                    self.process(pid).stopped = true;
                    self.raise(port, 5, [0x10003, number.into()]);
                } else {
                    self.deliver(pid, number);
                }
            }
            moved = true;
        }
        moved
    }

    /// The debug register that matches an instruction fetch or a store.
    fn matching_register(&mut self, thread: u32, address: u64, is_store: bool) -> Option<usize> {
        (0..4).find(|&n| {
            if self.is_x86() {
                let (start, control) = (self.get(thread, 11, n), self.get(thread, 11, 7));
                let (trigger, length) =
                    (control >> (16 + 4 * n) & 3, [1, 2, 8, 4][(control >> (18 + 4 * n) & 3) as usize]);
                control >> (2 * n) & 1 == 1
                    && (trigger != 0) == is_store
                    && (start..start + length).contains(&address)
            } else if is_store {
                let (start, control) = (self.get(thread, 15, 32 + n), self.get(thread, 15, 48 + n));
                control & 0x11 == 0x11 && start == address & !7 && control >> (5 + address % 8) & 1 == 1
            } else {
                self.get(thread, 15, 16 + n) & 1 == 1 && self.get(thread, 15, n) == address
            }
        })
    }

    fn execute(&mut self, thread: u32, pid: u32) {
        let (is_x86, task) = (self.is_x86(), self.threads[&thread].task);
        let pc = if is_x86 { self.get(thread, 4, 16) } else { self.get(thread, 6, 32) };
        let (protection, code) = &self.tasks[&task].pages[&CODE];
        assert!(protection & EXECUTE != 0 && (is_x86 || !self.tasks[&task].stale_cache));
        let is_patched =
            code[(pc - CODE) as usize..].starts_with(TrapForm::Full.bytes(self.arch, Os::Darwin));
        let op = if is_patched { Op::Trap } else { self.script[(pc - CODE) as usize / 4] };
        assert!(pc % 4 == 0, "a thread runs from the middle of an instruction");
        match self.matching_register(thread, pc, false) {
            Some(register) if is_x86 => {
                self.word(thread, 11, 6)[0] |= 1 << register;
                return self.raise(thread, 6, [1, 0]);
            }
            Some(_) => return self.raise(thread, 6, [1, pc]),
            None => {}
        }
        let (mut next, mut watched) = (pc + 4, None);
        match op {
            Op::Nop => {}
            Op::Jump(index) => next = at(index),
            Op::Bump(address) => {
                watched = self.matching_register(thread, address, true);
                if watched.is_some() && !is_x86 {
                    return self.raise(thread, 6, [0x102, address]);
                }
                let byte = &mut self.tasks.get_mut(&task).unwrap().pages.get_mut(&DATA).unwrap().1
                    [(address - DATA) as usize];
                *byte = byte.wrapping_add(1);
            }
            Op::Raise(number) => self.signal(thread, number),
            Op::Trap if is_x86 => {
                self.set_pc(
                    thread,
                    pc + if is_patched && self.script[(pc - CODE) as usize / 4] != Op::Trap { 1 } else { 4 },
                );
                return self.raise(thread, 6, [2, 0]);
            }
            Op::Trap => return self.raise(thread, 6, [1, pc]),
            Op::Block => self.thread(thread).blocked = true,
            Op::Spawn(index) => _ = self.add_thread(task, index),
            Op::Fork(index) => {
                let child = self.name();
                self.processes.insert(child, Process::default());
                self.add_task(
                    Task { pid: child, suspensions: 0, debug_state: None, ..self.tasks[&task].clone() },
                    index,
                );
            }
            Op::Exec(index) => {
                let handler = self.remove_task(pid).handler;
                let thread = self.add_task(Task { pid, handler, ..self.image() }, index);
                return self.signal(thread, SIGTRAP);
            }
            Op::EndThread => return drop(self.threads.remove(&thread)),
            Op::Exit(code) => return self.end(pid, i32::from(code) << 8),
        }
        self.set_pc(thread, next);
        if let Some(register) = watched {
            self.word(thread, 11, 6)[0] |= 1 << register;
        }
        let steps = match is_x86 {
            true => self.get(thread, 4, 17) & 0x100 != 0,
            false => std::mem::take(&mut self.word(thread, 15, 64)[0]) != 0,
        };
        if steps || watched.is_some() {
            self.raise(thread, 6, [1, 0]);
        }
    }
}
