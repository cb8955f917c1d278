//! Runs a function call that an expression has set up, inside whatever else is going on.

use std::time::{Duration, Instant};

use scry_target_api::{LoadAddress, Signal};

use super::Control;
use super::plan_stack::Goal;
use super::signals::is_fault;
use crate::plans::{Resumption, RunTo};
use crate::{Debugger, Error, Result, SchedulerLocking, ThreadNumber};

/// How long a call runs alone. After that it may be waiting for another thread, so they all run.
const ALONE: Duration = Duration::from_millis(250);

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallEnd {
    /// It came to its return address, or to one of the other places that it was told to end at.
    Reached(LoadAddress),
    /// It faulted or aborted. The signal has been dropped.
    Signal(Signal),
    /// A `longjmp` took it out to the frames of the program itself.
    Jumped,
    /// The user interrupted it.
    Interrupted,
    /// Its thread or its program is gone.
    Gone,
}

pub(super) struct Call {
    pub(super) thread: ThreadNumber,
    pub(super) end: Option<CallEnd>,
}

impl Debugger {
    /// Whether a call is in progress. Breakpoints do not see what it does.
    pub(crate) fn is_calling(&self) -> bool {
        self.run.call.is_some()
    }

    /// Runs `thread`, whose registers are set up for a call, until it comes to `back` or one of `also`.
    /// Its place in any step, and any signal that it is stopped with, are kept for afterwards. Restoring
    /// its registers is the caller's job.
    pub(crate) fn run_call(
        &mut self,
        thread: ThreadNumber,
        back: Resumption,
        also: &[LoadAddress],
    ) -> Result<CallEnd> {
        if self.is_calling() {
            return Err(Error::other("Cannot call a function while another call is in progress."));
        }
        self.pause_threads()?;
        if self.control(thread)?.fork.is_some() || self.run.solo.is_some() {
            return Err(Error::other("Cannot call a function in the middle of a fork."));
        }
        let (id, hidden_inlines) =
            self.target.thread(thread).map(|thread| (thread.id, thread.hidden_inlines))?;
        let queued: Vec<_> = self.run.queue.iter().filter(|stop| stop.0 == thread).copied().collect();
        self.run.queue.retain(|stop| stop.0 != thread);
        let has_signal = !queued.is_empty() || self.control(thread)?.stopped_with.is_some();
        let signal_info = has_signal.then(|| self.backend()?.signal_info(id).ok()).flatten();
        let was_running: Vec<_> =
            self.target.threads().filter(|t| t.control.running).map(|t| t.number).collect();
        let new_threads_ran = std::mem::take(&mut self.run.new_threads_run);
        let outer = std::mem::replace(
            self.control(thread)?,
            Control { goal: Some(Goal::Call), ..Control::default() },
        );
        self.target.threads_mut().for_each(|other| other.control.running = other.number == thread);
        self.run.call = Some(Call { thread, end: None });

        let plan = RunTo::locations(also.to_vec(), Some(back), None);
        let end = self.push_plan(thread, Box::new(plan)).and_then(|()| self.await_call(thread));
        let paused = self.pause_threads();

        self.run.call = None;
        self.run.new_threads_run = new_threads_ran;
        self.target
            .threads_mut()
            .for_each(|other| other.control.running = was_running.binary_search(&other.number).is_ok());
        if let Ok(caller) = self.target.thread_mut(thread) {
            caller.hidden_inlines = hidden_inlines;
            let inner = std::mem::replace(&mut caller.control, outer);
            self.release_plans(inner.plans);
            self.run.queue.retain(|stop| stop.0 != thread);
            self.run.queue.extend(queued);
            if let Some(info) = signal_info {
                self.target.link()?.0.set_signal_info(id, &info)?;
            }
            self.refresh_watched_values();
        }
        if !self.is_running() {
            self.host.program_stopped();
        }
        paused.and(end)
    }

    fn await_call(&mut self, thread: ThreadNumber) -> Result<CallEnd> {
        let may_share = self.settings.scheduler_locking != SchedulerLocking::On;
        let mut alone_until = may_share.then(|| Instant::now() + ALONE);
        let mut woken = false;
        let end = loop {
            // The front end has to wait with whatever woke the engine.
            woken |= self.interrupter.take_wake();
            let Some(Call { end, .. }) = self.run.call else { break CallEnd::Gone };
            if let Some(end) = end {
                break end;
            } else if !self.control(thread).is_ok_and(|control| control.goal.is_some()) {
                break CallEnd::Gone;
            } else if self.take_interrupt() {
                break CallEnd::Interrupted;
            }
            if alone_until.take_if(|until| Instant::now() >= *until).is_some() {
                self.run.new_threads_run = true;
                self.target.threads_mut().for_each(|other| other.control.running = true);
            }
            if !self.dispatch_one()? && self.drive()? {
                self.collect(alone_until.map(|until| until.saturating_duration_since(Instant::now())))?;
            }
        };
        if woken {
            self.interrupter.wake();
        }
        Ok(end)
    }

    /// A signal that would stop the program ends the call if the call caused it, or if it is Ctrl-C.
    pub(super) fn signal_during_call(&mut self, thread: ThreadNumber, signal: Signal) -> Result<()> {
        let end = match signal {
            Signal::SIGINT => CallEnd::Interrupted,
            _ if is_fault(signal) || signal == Signal::SIGABRT => CallEnd::Signal(signal),
            _ => {
                // It came from outside, and the program must not lose it.
                self.control(thread)?.signal = self.signal_policy(signal).pass.then_some(signal);
                self.events.push(crate::Event::SignalPassed { thread, signal });
                return Ok(());
            }
        };
        self.run.call.iter_mut().for_each(|call| call.end = Some(end));
        Ok(())
    }
}
