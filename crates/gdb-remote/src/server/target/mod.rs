//! What runs, what the client wants to run, and what it has yet to be told.
//!
//! The client's view and the backend's differ. A backend reports several stops at once, where a client
//! takes one at a time, and it reports events that a client has not asked for. So a thread that the
//! client has resumed is `running`, or `ready` to be started, or held by a `pending` report.

mod conditions;
mod events;
mod lifetime;
mod passing;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use scry_target_api::{
    Backend, BreakpointKind, Error, ExitStatus, LoadAddress, Motion, Pid, RegisterRole, Result, Resume,
    Signal, StopFilter, StopReason, ThreadAction, ThreadId, Watchpoint,
};

use crate::codec::AgentExpression;

/// Why a thread is stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Cause {
    /// No reason of its own.
    #[default]
    None,
    /// Its process has just been launched or attached to.
    Start,
    /// The client interrupted it.
    Interrupt,
    /// It is new.
    Birth,
    Event(StopReason),
}

/// Something to tell the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Report {
    Stop(ThreadId, Cause),
    ThreadExited(ThreadId),
    Exited(Pid, ExitStatus),
    NoneRunning,
}

impl Report {
    pub(super) fn pid(self) -> Option<Pid> {
        match self {
            Report::Stop(thread, _) | Report::ThreadExited(thread) => Some(thread.pid),
            Report::Exited(pid, _) => Some(pid),
            Report::NoneRunning => None,
        }
    }

    fn thread(self) -> Option<ThreadId> {
        match self {
            Report::Stop(thread, _) => Some(thread),
            _ => None,
        }
    }

    /// The thread or process that it introduces.
    pub(super) fn offspring(self) -> Option<ThreadId> {
        match self {
            Report::Stop(_, Cause::Event(StopReason::Cloned(child))) => Some(child),
            _ => self.forked_child(),
        }
    }

    fn forked_child(self) -> Option<ThreadId> {
        match self {
            Report::Stop(_, Cause::Event(StopReason::Fork(child) | StopReason::Vfork(child))) => Some(child),
            _ => None,
        }
    }
}

/// The optional events that the client has asked for.
#[derive(Clone, Copy, Default)]
pub(super) struct Interests {
    pub(super) forks: bool,
    pub(super) vforks: bool,
    pub(super) threads: bool,
}

#[derive(Default)]
pub(super) struct Process {
    pub(super) attached: bool,
    /// It is the child in a fork that the client has yet to hear of.
    hidden: bool,
    pub(super) breakpoints: HashSet<(LoadAddress, BreakpointKind)>,
    /// A hit of one of these software breakpoints is reported only if one of its conditions may hold.
    pub(super) conditions: HashMap<LoadAddress, Vec<AgentExpression>>,
    pub(super) watchpoints: Vec<Watchpoint>,
}

#[derive(Default)]
pub(super) struct Thread {
    /// What the client has told it to do, unless the client knows it to be stopped.
    pub(super) motion: Option<Motion>,
    /// What the client was last told of it.
    pub(super) cause: Cause,
    /// The client wants to hear of its end, whatever it wants for other threads.
    pub(super) reports_exit: bool,
    /// It is the child in a clone that the client has yet to hear of.
    pub(super) hidden: bool,
    /// Signals to deliver when it really runs.
    owed: VecDeque<Signal>,
    /// The client has asked it to stop, and is to be given this cause if it has none of its own.
    stop_request: Option<Cause>,
}

pub(super) struct Target {
    pub(super) backend: Box<dyn Backend>,
    pub(super) processes: BTreeMap<Pid, Process>,
    pub(super) threads: BTreeMap<ThreadId, Thread>,
    pub(super) interests: Interests,
    pub(super) filter: StopFilter,
    /// The signals that a thread keeps when it is detached, if the client has said.
    pub(super) program_signals: Option<Vec<Signal>>,
    pub(super) last_stopped: Option<ThreadId>,
    /// One thread's stop leaves the others running.
    independent: bool,
    running: BTreeSet<ThreadId>,
    ready: BTreeSet<ThreadId>,
    pending: VecDeque<Report>,
    /// Ready threads that must first be taken past the breakpoint that they are on.
    false_hits: Vec<(ThreadId, LoadAddress)>,
    announce: fn(&str),
}

impl Target {
    pub(super) fn new(backend: Box<dyn Backend>, announce: fn(&str)) -> Target {
        Target {
            backend,
            processes: BTreeMap::new(),
            threads: BTreeMap::new(),
            interests: Interests::default(),
            filter: StopFilter::default(),
            program_signals: None,
            last_stopped: None,
            independent: false,
            running: BTreeSet::new(),
            ready: BTreeSet::new(),
            pending: VecDeque::new(),
            false_hits: Vec::new(),
            announce,
        }
    }

    pub(super) fn shows(&self, pid: Pid) -> bool {
        self.processes.get(&pid).is_some_and(|process| !process.hidden)
    }

    pub(super) fn visible_processes(&self) -> impl Iterator<Item = Pid> {
        self.processes.keys().copied().filter(|&pid| self.shows(pid))
    }

    pub(super) fn threads_of(&self, pid: Pid) -> impl Iterator<Item = ThreadId> {
        self.threads.range(ThreadId { pid, tid: 0 }..=ThreadId { pid, tid: u64::MAX }).map(|(&id, _)| id)
    }

    /// The threads that the client may know of: those of one process or of all, oldest first.
    pub(super) fn list_threads(&mut self, only: Option<Pid>) -> Vec<ThreadId> {
        let pids: Vec<Pid> =
            self.visible_processes().filter(|&pid| only.is_none_or(|only| only == pid)).collect();
        let mut listed: Vec<_> =
            pids.iter().flat_map(|&pid| self.backend.threads(pid).unwrap_or_default()).collect();
        listed.retain(|thread| self.threads.get(thread).is_some_and(|thread| !thread.hidden));
        listed
    }

    /// Whether the client takes the thread to be running.
    pub(super) fn is_resumed(&self, thread: ThreadId) -> bool {
        self.threads.get(&thread).is_some_and(|thread| thread.motion.is_some())
    }

    pub(super) fn is_independent(&self) -> bool {
        self.independent
    }

    pub(super) fn set_independent(&mut self, independent: bool) -> Result<()> {
        if independent != self.independent {
            self.halt()?;
            self.backend.set_non_stop(independent)?;
            self.independent = independent;
        }
        Ok(())
    }

    pub(super) fn register(&mut self, thread: ThreadId, role: RegisterRole) -> Result<LoadAddress> {
        let machine = self.backend.description(thread.pid)?;
        let missing = || Error::Unsupported("this register");
        let bytes = self.backend.read_register(thread, machine.by_role(role).ok_or_else(missing)?)?;
        Ok(LoadAddress(machine.byte_order.decode(&bytes.ok_or_else(missing)?) as u64))
    }

    pub(super) fn set_pc(&mut self, thread: ThreadId, pc: LoadAddress) -> Result<()> {
        let machine = self.backend.description(thread.pid)?;
        let register = machine.by_role(RegisterRole::Pc).ok_or(Error::Unsupported("this register"))?;
        let bytes = machine.byte_order.encode(pc.0.into(), machine.registers[register.0].size);
        self.backend.write_register(thread, register, &bytes)
    }

    /// Notes what the client wants of stopped threads. [`Target::start_ready`] sets them going.
    pub(super) fn resume(&mut self, actions: Vec<ThreadAction>) {
        for action in actions {
            let Some(thread) = self.threads.get_mut(&action.thread) else { continue };
            (thread.motion, thread.cause) = (Some(action.motion), Cause::None);
            thread.owed.extend(action.signal);
            self.ready.insert(action.thread);
        }
        let mut pending = std::mem::take(&mut self.pending);
        pending.retain(|&report| self.is_still_news(report));
        for thread in pending.iter().filter_map(|report| report.thread()) {
            self.ready.remove(&thread);
        }
        self.pending = pending;
    }

    /// Whether a report that was held back still holds, after what the client has changed meanwhile.
    fn is_still_news(&mut self, report: Report) -> bool {
        let Report::Stop(id, cause) = report else { return report != Report::NoneRunning };
        let Some(thread) = self.threads.get_mut(&id) else { return true };
        let Some(motion) = &thread.motion else { return true };
        let Cause::Event(reason) = cause else { return cause != Cause::Birth || self.interests.threads };
        let kind = match reason {
            StopReason::Breakpoint => BreakpointKind::Software,
            StopReason::HardwareBreakpoint => BreakpointKind::Hardware,
            StopReason::Stepped => {
                return match motion.clone() {
                    Motion::Continue => false,
                    Motion::StepWithin(ranges) => !self
                        .register(id, RegisterRole::Pc)
                        .is_ok_and(|pc| ranges.iter().any(|range| range.contains(&pc))),
                    Motion::Step | Motion::StepHoldingSignals => true,
                };
            }
            StopReason::Watchpoint(address) => return self.watchpoint_at(id.pid, address).is_some(),
            StopReason::Signal(signal)
                if *motion == Motion::Continue && self.filter.pass_signals.contains(&signal) =>
            {
                thread.owed.push_front(signal);
                return false;
            }
            _ => return true,
        };
        let pc = self.register(id, RegisterRole::Pc);
        pc.is_ok_and(|pc| self.processes.get(&id.pid).is_some_and(|it| it.breakpoints.contains(&(pc, kind))))
    }

    /// The watchpoint that covers an address, and its place among the process's.
    pub(super) fn watchpoint_at(&self, pid: Pid, address: LoadAddress) -> Option<(usize, Watchpoint)> {
        let mut watchpoints = self.processes.get(&pid)?.watchpoints.iter().copied().enumerate();
        watchpoints.find(|(_, watchpoint)| address - watchpoint.address < watchpoint.length)
    }

    pub(super) fn start_ready(&mut self) -> Result<()> {
        let mut action = |id| {
            let thread: &mut Thread = self.threads.get_mut(&id)?;
            Some(ThreadAction { thread: id, motion: thread.motion.clone()?, signal: thread.owed.pop_front() })
        };
        let actions = std::mem::take(&mut self.ready).into_iter().filter_map(&mut action).collect();
        self.start(actions)
    }

    fn start(&mut self, actions: Vec<ThreadAction>) -> Result<()> {
        let mut resume = Resume { actions, others: Vec::new() };
        self.running.extend(resume.actions.iter().map(|action| action.thread));
        while !resume.actions.is_empty() {
            match self.backend.resume(&resume) {
                // It has died, and the event that says so is on its way.
                Err(Error::NoThread(gone) | Error::Running(gone)) => {
                    resume.actions.retain(|it| it.thread != gone)
                }
                result => return result,
            }
        }
        Ok(())
    }

    /// Really stops every thread. Those that the client has resumed are left ready.
    pub(super) fn halt(&mut self) -> Result<()> {
        self.halt_threads()?;
        self.pass_false_hits()
    }

    fn halt_threads(&mut self) -> Result<()> {
        if !self.running.is_empty() {
            self.backend.interrupt(None)?;
        }
        while !self.running.is_empty() {
            self.absorb_next(None)?;
        }
        Ok(())
    }

    /// Notes that the client now takes the halted threads of one process, or of all, to be stopped.
    pub(super) fn settle(&mut self, only: Option<Pid>) {
        for (id, thread) in self.threads.iter_mut().filter(|(id, _)| only.is_none_or(|pid| pid == id.pid)) {
            (thread.motion, thread.stop_request) = (None, None);
            self.ready.remove(id);
        }
    }

    /// Makes a resumed thread report soon, with `cause` unless it has one of its own.
    pub(super) fn request_stop(&mut self, id: ThreadId, cause: Cause) -> Result<()> {
        let Some(thread) = self.threads.get_mut(&id) else { return Ok(()) };
        if self.running.contains(&id) {
            thread.stop_request = Some(cause);
            return self.backend.interrupt(Some(id));
        }
        if self.ready.remove(&id) {
            self.pending.push_back(Report::Stop(id, cause));
        }
        Ok(())
    }

    /// Where the report that is to go out next waits. A stepping thread goes first, or others might
    /// keep it from ever finishing.
    fn next_report(&self) -> Option<usize> {
        let motion = |report: &Report| self.threads.get(&report.thread()?).map(|thread| &thread.motion);
        let steps =
            |report: &Report| motion(report).is_some_and(|it| !matches!(it, None | Some(Motion::Continue)));
        let is_due = |report: &Report| motion(report).is_none_or(Option::is_some);
        self.pending
            .iter()
            .position(steps)
            .filter(|_| !self.independent)
            .or_else(|| self.pending.iter().position(is_due))
    }

    pub(super) fn has_report(&self) -> bool {
        self.next_report().is_some()
    }

    pub(super) fn take_report(&mut self) -> Option<Report> {
        let report = self.pending.remove(self.next_report()?)?;
        if let Report::Stop(id, cause) = report
            && let Some(thread) = self.threads.get_mut(&id)
        {
            (thread.motion, thread.cause, thread.stop_request) = (None, cause, None);
            self.last_stopped = Some(id);
        }
        Some(report)
    }

    /// Notes that a report has reached the client, which now knows of any child in it.
    pub(super) fn delivered(&mut self, report: Report) {
        if let Some(child) = report.offspring() {
            self.processes.entry(child.pid).and_modify(|process| process.hidden = false);
            self.threads.entry(child).and_modify(|thread| thread.hidden = false);
        }
    }

    /// Gives each thread of a process its held-back cause, for a client that takes them all at once.
    /// A fork still waits for a stop of its own.
    pub(super) fn disclose(&mut self, pid: Pid) {
        self.pending.retain(|&report| match report {
            Report::Stop(id, cause) if id.pid == pid && report.forked_child().is_none() => {
                self.threads.entry(id).and_modify(|thread| thread.cause = cause);
                false
            }
            _ => true,
        });
    }
}
