//! Traced processes, and the tables that find them and their threads.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use libc::c_int;
use scry_target_api::{DebugSlots, Error, Event, LoadAddress, Pid, Result, Stop, StopReason, ThreadId};

use crate::arch::Abi;
use crate::memory::AddressSpace;
use crate::ptrace::Tid;
use crate::thread::Thread;
use crate::{NativeLinux, thread_error};

/// How we came to trace a process. A forked child takes after its parent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Launched,
    Attached,
}

impl Origin {
    /// The `ptrace` options for a thread.
    pub(crate) fn options(self, is_leader: bool) -> c_int {
        let always = libc::PTRACE_O_TRACESYSGOOD
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACEVFORKDONE
            | libc::PTRACE_O_TRACEEXEC;
        // A leader's death is not reported while other threads live, so it must announce it beforehand.
        let exit = if is_leader { libc::PTRACE_O_TRACEEXIT } else { 0 };
        always | exit | if self == Origin::Launched { libc::PTRACE_O_EXITKILL } else { 0 }
    }
}

/// The state of the thread whose id is the process's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leader {
    Alive,
    /// It reports the process's end once every other thread has ended.
    Exited,
    /// It had exited when we attached, so it will report nothing.
    Untraced,
}

pub(crate) struct Process {
    pub(crate) origin: Origin,
    /// Known from its first stop on.
    pub(crate) abi: Option<&'static Abi>,
    pub(crate) leader: Leader,
    /// Living threads, by age.
    pub(crate) threads: BTreeMap<u64, Tid>,
    /// Shared with a vforked child or parent.
    pub(crate) memory: Rc<RefCell<AddressSpace>>,
    /// What each thread gets when it is next resumed. `None` while every register is free.
    pub(crate) debug_slots: Option<DebugSlots>,
    /// The size of each mapping that we made.
    pub(crate) allocations: HashMap<LoadAddress, u64>,
    /// We are still attaching, and pass on every signal.
    pub(crate) attaching: bool,
}

impl Process {
    pub(crate) fn new(origin: Origin, memory: Rc<RefCell<AddressSpace>>) -> Process {
        Process {
            origin,
            abi: None,
            leader: Leader::Alive,
            threads: BTreeMap::new(),
            memory,
            debug_slots: None,
            allocations: HashMap::new(),
            attaching: false,
        }
    }
}

fn not_debugged(pid: Pid) -> Error {
    Error::Other(format!("Process {pid} is not being debugged."))
}

impl NativeLinux {
    pub(crate) fn process(&mut self, pid: Pid) -> Result<&mut Process> {
        self.processes.get_mut(&pid).ok_or_else(|| not_debugged(pid))
    }

    /// The kind of a process. The first call, made when it is new or has run `execve`, needs it stopped.
    pub(crate) fn abi(&mut self, pid: Pid) -> Result<&'static Abi> {
        if let Some(abi) = self.process(pid)?.abi {
            return Ok(abi);
        }
        let id = ThreadId { pid, tid: self.any_tid(pid)? as u64 };
        let abi = self.stopped_thread(id)?.registers.abi().map_err(thread_error(id, "read the registers"))?;
        Ok(self.process(pid)?.abi.insert(abi))
    }

    /// The threads of a process, oldest first.
    pub(crate) fn tids(&self, pid: Pid) -> Vec<Tid> {
        self.processes.get(&pid).map_or_else(Vec::new, |process| process.threads.values().copied().collect())
    }

    /// A thread through which `/proc` shows the process.
    pub(crate) fn any_tid(&mut self, pid: Pid) -> Result<Tid> {
        self.process(pid)?.threads.values().next().copied().ok_or_else(|| not_debugged(pid))
    }

    pub(crate) fn stopped_thread(&mut self, id: ThreadId) -> Result<&mut Thread> {
        match self.threads.get_mut(&(id.tid as Tid)).filter(|thread| thread.id == id) {
            None => Err(Error::NoThread(id)),
            Some(thread) if self.running.contains(&thread.tid()) => Err(Error::Running(id)),
            Some(thread) => Ok(thread),
        }
    }

    /// Records a thread, as running.
    pub(crate) fn add_thread(&mut self, pid: Pid, tid: Tid) -> &mut Thread {
        self.births += 1;
        let abi = self.processes.get_mut(&pid).and_then(|process| {
            process.threads.insert(self.births, tid);
            process.abi
        });
        self.running.insert(tid);
        let thread = Thread::new(ThreadId { pid, tid: tid as u64 }, self.births, abi);
        self.threads.entry(tid).insert_entry(thread).into_mut()
    }

    pub(crate) fn remove_thread(&mut self, tid: Tid) {
        let Some(thread) = self.threads.remove(&tid) else { return };
        self.running.remove(&tid);
        if let Some(process) = self.processes.get_mut(&thread.id.pid) {
            process.threads.remove(&thread.birth);
        }
        // A stop of a thread that is gone is of no use, unless it introduces a child.
        if thread.unreported {
            self.events.retain(|event| {
                !matches!(event, Event::Stopped(stop) if stop.thread == thread.id && forked_child(stop).is_none())
            });
        }
    }

    pub(crate) fn remove_process(&mut self, pid: Pid) -> Option<Process> {
        for tid in self.tids(pid) {
            self.remove_thread(tid);
        }
        self.processes.remove(&pid)
    }

    /// Takes the uncollected events of one process out of the queue, and returns the stops among them.
    pub(crate) fn withdraw_events(&mut self, pid: Pid) -> Vec<Stop> {
        let mut stops = Vec::new();
        self.events.retain(|event| match event {
            Event::Stopped(stop) if stop.thread.pid == pid => {
                stops.push(*stop);
                false
            }
            Event::ThreadCreated(thread) | Event::ThreadExited(thread) => thread.pid != pid,
            Event::Exited(ended, _) => *ended != pid,
            _ => true,
        });
        self.mark_reported(&stops);
        stops
    }

    pub(crate) fn mark_reported<'a>(&mut self, stops: impl IntoIterator<Item = &'a Stop>) {
        for stop in stops {
            if let Some(thread) = self.threads.get_mut(&(stop.thread.tid as Tid)) {
                thread.unreported = false;
            }
        }
    }
}

/// The process that a stop introduces.
pub(crate) fn forked_child(stop: &Stop) -> Option<Pid> {
    match stop.reason {
        StopReason::Fork(child) | StopReason::Vfork(child) => Some(child.pid),
        _ => None,
    }
}
