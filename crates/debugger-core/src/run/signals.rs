//! What is done with each signal, and how hit counts stay exact when signals come in between.

use std::collections::BTreeMap;

use scry_target_api::{LoadAddress, RegisterGroup, RegisterId, RegisterRole, Signal, StopReason, ThreadId};

use crate::{Debugger, Result, ThreadNumber, android};

/// What is done when the program gets a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SignalPolicy {
    /// The program stops.
    pub stop: bool,
    /// The user is told.
    pub print: bool,
    /// The program gets the signal.
    pub pass: bool,
}

const SILENT: SignalPolicy = SignalPolicy { stop: false, print: false, pass: true };

/// Signals that are part of a program's normal work. The last two belong to the threads library.
const ROUTINE: [Signal; 9] = [
    Signal::SIGALRM,
    Signal::SIGCHLD,
    Signal::SIGURG,
    Signal::SIGVTALRM,
    Signal::SIGPROF,
    Signal::SIGWINCH,
    Signal::SIGIO,
    Signal(32),
    Signal(33),
];

/// Whether an instruction raises this signal by being run, rather than it coming from outside.
pub(super) fn is_fault(signal: Signal) -> bool {
    [Signal::SIGILL, Signal::SIGTRAP, Signal::SIGBUS, Signal::SIGFPE, Signal::SIGSEGV, Signal::SIGSYS]
        .contains(&signal)
}

pub(crate) struct SignalPolicies(BTreeMap<Signal, SignalPolicy>);

impl Default for SignalPolicies {
    fn default() -> SignalPolicies {
        let kept = [Signal::SIGINT, Signal::SIGTRAP]
            .map(|signal| (signal, SignalPolicy { stop: true, print: true, pass: false }));
        SignalPolicies(ROUTINE.map(|signal| (signal, SILENT)).into_iter().chain(kept).collect())
    }
}

/// A thread at a trap, known by all its registers, which a handler's return restores exactly.
#[derive(PartialEq, Eq)]
pub(super) struct Arrival {
    pc: LoadAddress,
    registers: Vec<u8>,
}

impl Debugger {
    /// What is done when the program gets `signal`.
    pub fn signal_policy(&self, signal: Signal) -> SignalPolicy {
        match self.signals.0.get(&signal) {
            Some(&policy) => policy,
            None if self.loader.android.is_some() && android::ROUTINE_SIGNALS.contains(&signal.0) => SILENT,
            None => SignalPolicy { stop: true, print: true, pass: true },
        }
    }

    /// What is done with the signal that `thread` has just got. Unless the user has said otherwise, a fault
    /// that is part of a runtime's normal work is passed on.
    pub(super) fn policy_for(&mut self, thread: ThreadNumber, signal: Signal) -> SignalPolicy {
        let is_routine = !self.signals.0.contains_key(&signal) && self.is_runtime_fault(thread, signal);
        if is_routine { SILENT } else { self.signal_policy(signal) }
    }

    /// The signals that the engine need not even hear of.
    pub(super) fn signals_passed_silently(&self) -> Vec<Signal> {
        let of_android = self.loader.android.iter().flat_map(|_| android::ROUTINE_SIGNALS.map(Signal));
        let listed =
            self.signals.0.keys().copied().chain(of_android.filter(|it| !self.signals.0.contains_key(it)));
        listed.filter(|&signal| self.signal_policy(signal) == SILENT).collect()
    }

    /// Changes that, also for a thread that is stopped with the signal now.
    pub fn set_signal_policy(&mut self, signal: Signal, policy: SignalPolicy) {
        self.signals.0.insert(signal, policy);
        for thread in self.target.threads_mut().filter(|thread| thread.control.stopped_with == Some(signal)) {
            thread.control.signal = policy.pass.then_some(signal);
        }
        // The backend learns of it at the next resume.
        let _ = self.pause_threads();
    }

    /// The signals that threads have been stopped with, and would get if they moved.
    pub(crate) fn owed_signals(&self) -> Vec<(ThreadId, Signal)> {
        let reported = self.target.threads().filter_map(|thread| Some((thread.id, thread.control.signal?)));
        let queued = self.run.queue.iter().filter_map(|&(thread, reason, _)| match reason {
            StopReason::Signal(signal) if self.signal_policy(signal).pass => {
                Some((self.target.thread(thread).ok()?.id, signal))
            }
            _ => None,
        });
        reported.chain(queued).collect()
    }

    /// Notes that a thread is going into a handler from a trap that it has already been counted at.
    pub(super) fn interrupt_arrival(&mut self, thread: ThreadNumber, signal: Signal) -> Result<()> {
        let arrival = self.arrival(thread)?;
        let control = self.control(thread)?;
        control.arrived_at = None;
        // A fault's handler often jumps away for good, and the note would then hide a real hit.
        if !is_fault(signal) {
            control.interrupted_arrivals.push(arrival);
        }
        Ok(())
    }

    /// Whether a thread is only coming back from a handler to such a trap.
    pub(super) fn resume_arrival(&mut self, thread: ThreadNumber) -> Result<bool> {
        if self.control(thread)?.interrupted_arrivals.is_empty() {
            return Ok(false);
        }
        let arrival = self.arrival(thread)?;
        let arrivals = &mut self.control(thread)?.interrupted_arrivals;
        // Any later ones belong to handlers inside the one that has just returned.
        let index = arrivals.iter().rposition(|earlier| *earlier == arrival);
        Ok(index.inspect(|&index| arrivals.truncate(index)).is_some())
    }

    /// Whether a thread will come back to the trap at `address` from a handler that it is in, or bound for.
    pub(crate) fn has_interrupted_arrival(&self, address: LoadAddress) -> bool {
        self.target.threads().map(|thread| &thread.control).any(|control| {
            control.arrived_at == Some(address) && (control.signal.is_some() || control.queued)
                || control.interrupted_arrivals.iter().any(|arrival| arrival.pc == address)
        })
    }

    /// Notes that a thread has been through the breakpoints at its pc.
    pub(crate) fn note_arrival(&mut self, thread: ThreadNumber, pc: LoadAddress) -> Result<()> {
        self.control(thread)?.arrived_at = Some(pc);
        Ok(())
    }

    /// Turns a thread's queued memory fault, which a condition caused, into a hit of its breakpoint.
    pub(crate) fn disown_fault(&mut self, thread: ThreadNumber) -> Result<()> {
        let faults = [Signal::SIGSEGV, Signal::SIGBUS].map(StopReason::Signal);
        let Some(index) = self.run.queue.iter().position(|stop| stop.0 == thread && faults.contains(&stop.1))
        else {
            return Ok(());
        };
        // A process may have sent one at just this moment.
        if self.target.signal_info(thread).is_none_or(|info| info.sender().is_none()) {
            self.run.queue[index].1 = StopReason::Breakpoint;
        }
        Ok(())
    }

    /// Drops the notes for a trap that is gone, where no return would be seen.
    pub(super) fn forget_arrivals(&mut self, address: LoadAddress) {
        for thread in self.target.threads_mut() {
            thread.control.interrupted_arrivals.retain(|arrival| arrival.pc != address);
            thread.control.interrupts.thwarted.take_if(|back| back.pc == address);
        }
    }

    fn arrival(&mut self, thread: ThreadNumber) -> Result<Arrival> {
        let mut registers = Vec::new();
        for (index, info) in self.target.description()?.registers.iter().enumerate() {
            // The flags show the debugger's own stepping.
            if info.group == RegisterGroup::General && info.role != Some(RegisterRole::Flags) {
                registers.extend(self.target.register(thread, RegisterId(index))?.unwrap_or_default());
            }
        }
        Ok(Arrival { pc: self.target.pc(thread)?, registers })
    }
}
