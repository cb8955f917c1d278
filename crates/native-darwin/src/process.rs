//! A traced process: its task, and the list of its threads.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use scry_target_api::darwin::{self, ThreadState};
use scry_target_api::{
    Arch, DebugSlots, Error, LoadAddress, Motion, Pid, Result, Signal, TargetDescription, ThreadId, TrapTable,
};

use crate::kernel::{Handler, Kernel, Port};
use crate::memory::TaskMemory;
use crate::thread::{Thread, debug_state};
use crate::{NativeDarwin, os_error};

/// How we came to trace a process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Launched,
    Attached,
}

/// How far a `SIGSTOP` of our own has come. Attaching sends one, and detaching needs one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OwnStop {
    None,
    /// We wait for it, and meanwhile pass on whatever else happens.
    Awaited,
    /// We gave up waiting, and will drop it when it comes.
    Late,
}

pub(crate) struct Process {
    pub(crate) pid: Pid,
    pub(crate) origin: Origin,
    pub(crate) task: Port,
    /// We have suspended the task.
    pub(crate) frozen: bool,
    /// Where its exceptions went before we took them.
    pub(crate) former_handlers: Vec<Handler>,
    /// By id, which is by age. Darwin announces no new thread, so this is complete only while frozen.
    pub(crate) threads: BTreeMap<u64, Thread>,
    pub(crate) traps: TrapTable,
    /// `None` until the first hardware breakpoint or watchpoint.
    pub(crate) slots: Option<DebugSlots>,
    /// The size of each mapping that we made.
    pub(crate) allocations: HashMap<LoadAddress, u64>,
    /// Signals that the caller has passed on, and that the kernel will show us once more.
    pub(crate) injected: Vec<Signal>,
    pub(crate) own_stop: OwnStop,
    /// The task is new, and has yet to take the `SIGTRAP` that announces its exec.
    pub(crate) exec_trap_due: bool,
    /// The state that holds the floating-point and vector registers.
    pub(crate) float: ThreadState,
    pub(crate) description: Arc<TargetDescription>,
}

impl Process {
    pub(crate) fn new(kernel: &dyn Kernel, pid: Pid, origin: Origin, task: Port) -> Process {
        let arch = kernel.arch();
        let threads = kernel.threads(task).unwrap_or_default();
        let has_avx = |&thread: &Port| kernel.state(thread, ThreadState::AVX).is_ok();
        let avx = arch == Arch::X86_64 && threads.iter().any(has_avx);
        threads.into_iter().for_each(|thread| kernel.release(thread));
        Process {
            pid,
            origin,
            task,
            frozen: false,
            former_handlers: Vec::new(),
            threads: BTreeMap::new(),
            traps: TrapTable::default(),
            slots: None,
            allocations: HashMap::new(),
            injected: Vec::new(),
            own_stop: OwnStop::None,
            exec_trap_due: false,
            // Setting the plain floating-point state would clear the upper halves of the AVX registers.
            float: if avx { ThreadState::AVX } else { ThreadState::float(arch) },
            description: Arc::new(darwin::description(arch, avx)),
        }
    }

    pub(crate) fn memory<'k>(&self, kernel: &'k dyn Kernel) -> TaskMemory<'k> {
        TaskMemory { kernel, task: self.task }
    }

    /// Brings the list of threads up to date. A thread that is new to us has been running.
    pub(crate) fn list_threads(&mut self, kernel: &dyn Kernel) {
        let mut known: HashMap<Port, Thread> =
            std::mem::take(&mut self.threads).into_values().map(|thread| (thread.port, thread)).collect();
        for port in kernel.threads(self.task).unwrap_or_default() {
            let thread = match known.remove(&port) {
                Some(thread) => {
                    kernel.release(port);
                    thread
                }
                None => {
                    let Ok(identity) = kernel.identity(port).inspect_err(|_| kernel.release(port)) else {
                        continue;
                    };
                    Thread::new(ThreadId { pid: self.pid, tid: identity.id }, port, Some(Motion::Continue))
                }
            };
            self.threads.insert(thread.id.tid, thread);
        }
        known.into_values().for_each(|ended| ended.release(kernel));
    }

    /// Stops every thread where it is. Each keeps its motion.
    pub(crate) fn freeze(&mut self, kernel: &dyn Kernel) {
        if !self.frozen {
            // This fails for a task that has ended or been replaced, and we will hear of that.
            self.frozen = true;
            let _ = kernel.suspend_task(self.task);
            self.list_threads(kernel);
        }
    }

    /// Lets those threads run that have a motion.
    pub(crate) fn thaw(&mut self, kernel: &dyn Kernel) {
        for thread in self.threads.values_mut() {
            if thread.motion.is_some() {
                // This fails only for a thread that has ended.
                let _ = thread.arm(kernel, self.slots.as_ref());
                thread.forget_states();
            }
            thread.hold(kernel, thread.motion.is_none());
        }
        if std::mem::take(&mut self.frozen) {
            let _ = kernel.resume_task(self.task);
        }
    }

    /// Does something that the program must not see half done.
    pub(crate) fn while_frozen<T>(
        &mut self,
        kernel: &dyn Kernel,
        action: impl FnOnce(&mut Process) -> T,
    ) -> T {
        let was_frozen = self.frozen;
        self.freeze(kernel);
        let outcome = action(self);
        if !was_frozen {
            self.thaw(kernel);
        }
        outcome
    }

    /// Changes the debug registers of every present and future thread, or fails with nothing changed.
    /// Present ones take up the change when they are next armed.
    pub(crate) fn change_slots(
        &mut self,
        kernel: &dyn Kernel,
        change: impl FnOnce(&mut DebugSlots) -> Result<()>,
    ) -> Result<()> {
        let mut slots = self.slots.clone().unwrap_or_else(|| kernel.debug_slots());
        change(&mut slots)?;
        self.while_frozen(kernel, |process| {
            let (arch, refused) =
                (kernel.arch(), os_error("The kernel refuses this use of the debug registers"));
            let state = debug_state(arch, Some(&slots), true, false);
            kernel.set_task_state(process.task, ThreadState::debug(arch), &state).map_err(refused)?;
            process.slots = Some(slots);
            Ok(())
        })
    }

    pub(crate) fn restore_handlers(&self, kernel: &dyn Kernel, task: Port) -> io::Result<()> {
        self.former_handlers.iter().try_for_each(|&handler| kernel.set_handler(task, handler))
    }

    /// Gives back every port, and undoes every suspension.
    pub(crate) fn release(self, kernel: &dyn Kernel) {
        self.threads.into_values().for_each(|thread| thread.release(kernel));
        if self.frozen {
            let _ = kernel.resume_task(self.task);
        }
        self.former_handlers.iter().for_each(|handler| kernel.release(handler.port));
        kernel.release(self.task);
    }
}

impl NativeDarwin {
    pub(crate) fn process(&mut self, pid: Pid) -> Result<(&dyn Kernel, &mut Process)> {
        let not_debugged = || Error::Other(format!("Process {pid} is not being debugged."));
        Ok((&*self.kernel, self.processes.get_mut(&pid).ok_or_else(not_debugged)?))
    }

    /// Also gives the process's floating-point state.
    pub(crate) fn stopped_thread(&mut self, id: ThreadId) -> Result<(&dyn Kernel, ThreadState, &mut Thread)> {
        let process = self.processes.get_mut(&id.pid).ok_or(Error::NoThread(id))?;
        match process.threads.get_mut(&id.tid) {
            None => Err(Error::NoThread(id)),
            Some(thread) if thread.motion.is_some() => Err(Error::Running(id)),
            Some(thread) => Ok((&*self.kernel, process.float, thread)),
        }
    }
}
