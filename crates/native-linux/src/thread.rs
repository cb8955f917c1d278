//! One traced thread, and how to set it going from each kind of stop.

use std::io;

use scry_target_api::{DebugSlots, InstructionStart, Motion, Signal, StopFilter, SyscallFilter, ThreadId};

use crate::arch::{Abi, StepTracker, debug};
use crate::memory::AddressSpace;
use crate::ptrace::{self, Restart, SYNCHRONOUS, Tid};
use crate::registers::Registers;
use crate::undo::Caller;
use crate::waiter::Status;

/// Where in the kernel a stopped thread waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// On its way to its own code.
    Paused,
    /// Likewise, while this signal has its process stopped for job control.
    JobStopped(Signal),
    /// About to take a signal. Only here can the tracer have it take another.
    Signal,
    SyscallEntry,
    /// In the midst of `fork`, `execve` or the like, or just at the end of any system call.
    InSyscall,
}

/// Whether a running thread is meant to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Halt {
    No,
    /// Yes, with no event unless it has something of its own to report.
    Quietly,
    /// Yes, with an event in any case.
    Reporting,
}

pub(crate) struct Thread {
    pub(crate) id: ThreadId,
    /// Its key in its process's list.
    pub(crate) birth: u64,
    pub(crate) registers: Registers,
    /// What is in its debug registers.
    pub(crate) debug_slots: Option<DebugSlots>,
    pub(crate) place: Place,
    /// It waits at the very start or end of a system call, because those are traced.
    pub(crate) at_syscall_stop: bool,
    pub(crate) steps: StepTracker,
    /// What it was last told to do.
    pub(crate) motion: Motion,
    pub(crate) halt: Halt,
    /// The threads that it creates run at once.
    pub(crate) offspring_run: bool,
    pub(crate) stops_at_clone: bool,
    /// It has yet to reach its first stop, where it is set up.
    pub(crate) newborn: bool,
    /// Its stop is among the events that the caller has yet to collect.
    pub(crate) unreported: bool,
    /// The signal that it stopped with, until it is resumed.
    pub(crate) stop_signal: Option<Signal>,
    /// Signals that we sent for the caller, and so deliver without asking.
    pub(crate) injected: Vec<Signal>,
    /// The system call that it last entered. `rt_sigreturn` erases the number from the registers.
    pub(crate) syscall: Option<u32>,
    pub(crate) vfork: Option<Vfork>,
    /// Set while it makes a call for the debugger.
    pub(crate) caller: Option<Caller>,
    /// Its own signal mask, while we hold signals back.
    own_mask: Option<u64>,
}

/// A thread that waits for its vforked child cannot be stopped. But neither can it run its own code
/// without reporting first, so it may be counted as stopped, with the registers that it had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vfork {
    /// It is really stopped, and has yet to start waiting.
    Announced,
    Waiting,
    /// It finished while counted as stopped. This is its status, kept for when it is resumed.
    Done(Status),
}

impl Thread {
    pub(crate) fn new(id: ThreadId, birth: u64, abi: Option<&'static Abi>) -> Thread {
        Thread {
            id,
            birth,
            registers: Registers::new(id.tid as Tid, abi),
            debug_slots: None,
            place: Place::Paused,
            at_syscall_stop: false,
            steps: StepTracker::default(),
            motion: Motion::Continue,
            halt: Halt::No,
            offspring_run: false,
            stops_at_clone: false,
            newborn: false,
            unreported: false,
            stop_signal: None,
            injected: Vec::new(),
            syscall: None,
            vfork: None,
            caller: None,
            own_mask: None,
        }
    }

    pub(crate) fn tid(&self) -> Tid {
        self.id.tid as Tid
    }

    pub(crate) fn is_stepping(&self) -> bool {
        self.motion != Motion::Continue
    }

    /// Fills or clears its debug registers.
    pub(crate) fn arm(&mut self, wanted: Option<&DebugSlots>) -> io::Result<()> {
        if self.debug_slots.as_ref() != wanted {
            debug::replace(self.tid(), self.debug_slots.take().as_ref(), wanted)?;
            self.debug_slots = wanted.cloned();
        }
        Ok(())
    }

    pub(crate) fn is_in_syscall(&self) -> bool {
        matches!(self.place, Place::SyscallEntry | Place::InSyscall)
    }

    /// The signal that it is stopped with, if its next instruction raised that by a bad access.
    pub(crate) fn repeatable_fault(&self) -> Option<Signal> {
        // The higher codes are for what the hardware reports late, and for the kernel's own complaints.
        let is_precise = || ptrace::signal_info(self.tid()).is_ok_and(|info| (1..=4).contains(&info.code()));
        self.stop_signal.filter(|&signal| matches!(signal, Signal::SIGSEGV | Signal::SIGBUS) && is_precise())
    }

    /// Arranges for `signal` to be delivered, and returns what to pass to the restart.
    pub(crate) fn arrange_signal(&mut self, signal: Option<Signal>) -> io::Result<Option<Signal>> {
        self.stop_signal = None;
        if signal.is_none() || self.place == Place::Signal {
            return Ok(signal);
        }
        ptrace::signal_thread(self.id.pid.0 as Tid, self.tid(), signal)?;
        self.injected.extend(signal);
        Ok(None)
    }

    /// Whether the next step stays out of the kernel, so that nothing can see the signal mask.
    pub(crate) fn step_is_private(&mut self, memory: &AddressSpace) -> io::Result<bool> {
        if self.is_in_syscall() || !self.injected.is_empty() {
            return Ok(false);
        }
        Ok(!self.next_instruction(memory)?.is_system_call() && !self.registers.will_restart_syscall()?)
    }

    pub(crate) fn next_instruction(&mut self, memory: &AddressSpace) -> io::Result<InstructionStart> {
        let mut bytes = [0; 4];
        memory.read(self.registers.pc()?, &mut bytes);
        Ok(InstructionStart { arch: self.registers.abi()?.arch, thumb: self.registers.is_thumb()?, bytes })
    }

    pub(crate) fn hold_signals(&mut self) -> io::Result<()> {
        let mask = ptrace::signal_mask(self.tid())?;
        self.own_mask = Some(mask);
        ptrace::set_signal_mask(self.tid(), mask | !SYNCHRONOUS)
    }

    pub(crate) fn release_signals(&mut self) -> io::Result<()> {
        self.own_mask.take().map_or(Ok(()), |mask| ptrace::set_signal_mask(self.tid(), mask))
    }

    /// Goes on with its motion. If it is meant to halt, it gets no further than the kernel's door.
    pub(crate) fn proceed(&mut self, signal: Option<Signal>, filter: &StopFilter) -> io::Result<()> {
        if self.halt != Halt::No {
            ptrace::interrupt(self.tid())?;
        }
        let how = match self.place {
            _ if self.is_stepping() => Restart::Step,
            // A stop signal that the caller lets through unseen acts as it would without us. After one
            // that was reported, resuming overrides job control, or "continue" would seem to hang.
            Place::JobStopped(cause) if filter.pass_signals.contains(&cause) => Restart::Listen,
            _ if filter.syscalls != SyscallFilter::None => Restart::ToSyscall,
            _ => Restart::Continue,
        };
        self.restart(how, signal)
    }

    pub(crate) fn restart(&mut self, how: Restart, signal: Option<Signal>) -> io::Result<()> {
        let in_syscall = self.is_in_syscall();
        self.steps.prepare(&mut self.registers, how, in_syscall)?;
        self.at_syscall_stop = false;
        if self.vfork == Some(Vfork::Announced) {
            self.registers.fetch_all()?;
            self.vfork = Some(Vfork::Waiting);
        } else {
            self.registers.forget();
        }
        ptrace::restart(self.tid(), how, signal)
    }
}
