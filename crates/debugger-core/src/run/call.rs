//! Runs a function call that an expression has set up, inside whatever else is going on.

use std::ops::Range;
use std::time::{Duration, Instant};

use scry_target_api::{LoadAddress, Signal, StopReason};

use super::Control;
use super::plan_stack::Goal;
use super::signals::is_fault;
use crate::plans::{Resumption, RunTo};
use crate::target::SignalInfo;
use crate::{Debugger, Error, Flow, Result, SchedulerLocking, ThreadNumber};

/// How often a call that goes on is looked at, to see whether it is waiting for another thread.
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// After this long a call may be spinning on a lock, or waiting for one that will never be free.
const PATIENCE: Duration = Duration::from_secs(3);

/// The system calls that wait for something other than a thread.
const WAITS_ALONE: [&str; 4] = ["nanosleep", "clock_nanosleep", "wait4", "waitid"];

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallEnd {
    /// It came to its return address, or to one of the other places that it was told to end at.
    Reached(LoadAddress),
    /// It faulted or aborted. The signal has been dropped. A bad access has its address.
    Signal(Signal, Option<LoadAddress>),
    /// It waited for a lock, and no thread that could free it can run.
    Stuck,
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
    /// Where it returns to.
    pub(super) back: LoadAddress,
    /// The signal that the thread was stopped with, and its `siginfo_t`.
    held: Option<(Signal, Vec<u8>)>,
    /// The code that the debugger made for it.
    own_code: Range<LoadAddress>,
    /// Whether the other threads have been let go.
    is_shared: bool,
    /// Whether it was stuck at the last look too.
    was_stuck: bool,
}

impl Debugger {
    /// Whether a call is in progress. Breakpoints do not see what it does.
    pub(crate) fn is_calling(&self) -> bool {
        self.run.call.is_some()
    }

    /// Pauses the program, and fails unless `thread` can then make a call. This comes before it is touched.
    pub(crate) fn prepare_for_call(&mut self, thread: ThreadNumber) -> Result<()> {
        self.pause_threads()?;
        self.await_vfork(thread)?;
        if self.control(thread)?.fork.is_some() || self.run.solo.is_some() {
            return Err(Error::other("Cannot call a function in the middle of a fork."));
        }
        if self.control(thread)?.enters_syscall {
            return Err(Error::other("Cannot call a function while the thread is entering a system call."));
        }
        Ok(())
    }

    /// Runs `thread`, whose registers are set up for a call, until it comes to `back` or one of `also`.
    /// Its place in any step, and any signal that it is stopped with, are kept for afterwards. Restoring
    /// its registers is the caller's job.
    pub(crate) fn run_call(
        &mut self,
        thread: ThreadNumber,
        back: Resumption,
        also: &[LoadAddress],
        own_code: Range<LoadAddress>,
    ) -> Result<CallEnd> {
        if self.is_calling() {
            return Err(Error::other("Cannot call a function while another call is in progress."));
        }
        self.pause_threads()?;
        let arrived_at = Some(self.target.pc(thread)?);
        let (id, hidden_inlines) =
            self.target.thread(thread).map(|thread| (thread.id, thread.hidden_inlines))?;
        let queued: Vec<_> = self.run.queue.iter().filter(|stop| stop.0 == thread).copied().collect();
        self.run.queue.retain(|stop| stop.0 != thread);
        let unreported = queued
            .iter()
            .find_map(|stop| if let StopReason::Signal(signal) = stop.1 { Some(signal) } else { None });
        let signal = unreported.or(self.control(thread)?.stopped_with);
        let held = signal.and_then(|signal| Some((signal, self.backend()?.signal_info(id).ok()?)));
        let was_running: Vec<_> =
            self.target.threads().filter(|t| t.control.running).map(|t| t.number).collect();
        let new_threads_ran = std::mem::take(&mut self.run.new_threads_run);
        let outer = std::mem::replace(
            self.control(thread)?,
            Control { goal: Some(Goal::Call), arrived_at, ..Control::default() },
        );
        self.target.threads_mut().for_each(|other| other.control.running = other.number == thread);
        self.run.call = Some(Call {
            thread,
            end: None,
            back: back.pc,
            held,
            own_code,
            is_shared: false,
            was_stuck: false,
        });

        let plan = RunTo::locations(also.to_vec(), Some(back), None);
        let end = self.push_plan(thread, Box::new(plan)).and_then(|()| self.await_call(thread));
        let paused = self.pause_threads();

        let held = self.run.call.take().and_then(|call| call.held);
        let is_from_outside = |signal| !is_fault(signal) && signal != Signal::SIGABRT;
        let mut owed = self.owed_signals().into_iter();
        let overtaken = owed.find_map(|(to, signal)| (to == id && is_from_outside(signal)).then_some(signal));
        self.run.new_threads_run = new_threads_ran;
        self.target
            .threads_mut()
            .for_each(|other| other.control.running = was_running.binary_search(&other.number).is_ok());
        if let Ok(caller) = self.target.thread_mut(thread) {
            caller.hidden_inlines = hidden_inlines;
            let inner = std::mem::replace(&mut caller.control, outer);
            let has_room = signal.is_none() && caller.control.signal.is_none();
            if let Some(signal) = overtaken.filter(|_| has_room) {
                // It came from outside as the call was being abandoned.
                (caller.control.signal, caller.control.stopped_with) = (Some(signal), Some(signal));
            }
            self.release_plans(inner.plans);
            self.run.queue.retain(|stop| stop.0 != thread);
            self.run.queue.extend(queued);
            if let Some((_, info)) = held {
                self.target.link()?.0.set_signal_info(id, &info)?;
            }
        }
        if !self.is_running() {
            self.host.program_stopped();
        }
        paused.and(end)
    }

    fn await_call(&mut self, thread: ThreadNumber) -> Result<CallEnd> {
        let start = Instant::now();
        let (mut next_look, mut woken, mut interrupted) = (start + LOOK_EVERY, false, false);
        let end = loop {
            // The front end has to wait with whatever woke the engine.
            woken |= self.interrupter.take_wake();
            let Some(Call { end, .. }) = self.run.call else { break CallEnd::Gone };
            if let Some(end) = end {
                break end;
            } else if !self.control(thread).is_ok_and(|control| control.goal.is_some()) {
                break CallEnd::Gone;
            }
            interrupted |= self.take_interrupt();
            // A thread in vfork cannot be given its registers back.
            if interrupted && !self.is_forking(thread) {
                self.pause_threads()?;
                if !self.is_forking(thread) {
                    break CallEnd::Interrupted;
                }
            }
            if Instant::now() >= next_look {
                self.look_at_call(thread, start.elapsed() >= PATIENCE)?;
                next_look = Instant::now() + LOOK_EVERY;
            } else if !self.dispatch_one()? && self.drive()? {
                self.collect(Some(next_look.saturating_duration_since(Instant::now())))?;
            }
        };
        if woken {
            self.interrupter.wake();
        }
        Ok(end)
    }

    /// A call runs alone, so that nothing else changes, until it seems to need another thread.
    fn look_at_call(&mut self, thread: ThreadNumber, is_overdue: bool) -> Result<()> {
        let Some(Call { is_shared, ref own_code, .. }) = self.run.call else { return Ok(()) };
        let may_spin = is_overdue && own_code.is_empty();
        let has_company =
            self.target.threads().nth(1).is_some() && self.settings.scheduler_locking != SchedulerLocking::On;
        let may_share = has_company && !is_shared;
        // A thread that has come to a breakpoint keeps its stop for afterwards, and so its locks too.
        let may_be_stuck = is_overdue && (!has_company || self.run.queue.iter().any(|stop| stop.0 != thread));
        if !may_share && !may_be_stuck {
            return Ok(());
        }
        self.pause_threads()?;
        let waits_in = self.interrupted_syscall(thread);
        let shares = may_share && waits_in.map_or(may_spin, |name| !WAITS_ALONE.contains(&name));
        let Some(call) = &mut self.run.call else { return Ok(()) };
        let is_stuck = may_be_stuck && !shares && waits_in == Some("futex");
        if std::mem::replace(&mut call.was_stuck, is_stuck) && is_stuck {
            call.end = Some(CallEnd::Stuck);
        }
        if shares {
            (call.is_shared, self.run.new_threads_run) = (true, true);
            self.target.threads_mut().for_each(|other| other.control.running = true);
            self.warn("The call seems to be waiting for another thread, so they all run until it ends.");
        }
        Ok(())
    }

    /// The system call that a paused thread is in.
    fn interrupted_syscall(&mut self, thread: ThreadNumber) -> Option<&'static str> {
        let arch = crate::arch::of(self.target.arch().ok()?).ok()?;
        let register = arch.syscall_restart_register.or_else(|| {
            // Elsewhere the kernel has already moved the pc back, so that the call will be made again.
            let pc = self.target.pc(thread).ok()?;
            self.target.static_instruction(pc).filter(|next| next.flow == Flow::Syscall)?;
            ["x8", "r7", "a7"].into_iter().find(|name| self.machine().by_name(name).is_some())
        })?;
        let number = self.target.named_register(thread, register).ok()?;
        arch.syscall_name(number.try_into().ok()?)
    }

    /// Whether a thread is in code that the debugger made for the call.
    pub(super) fn is_in_own_code(&mut self, thread: ThreadNumber) -> bool {
        self.target
            .pc(thread)
            .is_ok_and(|pc| self.run.call.as_ref().is_some_and(|call| call.own_code.contains(&pc)))
    }

    /// A signal that would stop the program ends the call if the call caused it, or if it is Ctrl-C.
    pub(super) fn signal_during_call(&mut self, thread: ThreadNumber, signal: Signal) -> Result<()> {
        let end = match signal {
            Signal::SIGINT => CallEnd::Interrupted,
            _ if is_fault(signal) || signal == Signal::SIGABRT => {
                let is_access = matches!(signal, Signal::SIGSEGV | Signal::SIGBUS);
                CallEnd::Signal(
                    signal,
                    self.target.signal_info(thread).filter(|_| is_access).and_then(SignalInfo::address),
                )
            }
            _ => {
                // It came from outside, and the program must not lose it.
                self.control(thread)?.signal = self.signal_policy(signal).pass.then_some(signal);
                self.keep_signal_order(thread, signal)?;
                self.events.push(crate::Event::SignalPassed { thread, signal });
                return Ok(());
            }
        };
        self.run.call.iter_mut().for_each(|call| call.end = Some(end));
        Ok(())
    }

    /// A signal must not overtake one of its own kind that is held until after the call, so they change places.
    fn keep_signal_order(&mut self, thread: ThreadNumber, signal: Signal) -> Result<()> {
        let id = self.target.thread(thread)?.id;
        let held = self.run.call.as_mut().and_then(|call| call.held.as_mut());
        if let Some((_, earlier)) = held.filter(|(held, _)| *held == signal) {
            let backend = self.target.link()?.0;
            let later = backend.signal_info(id)?;
            backend.set_signal_info(id, &std::mem::replace(earlier, later))?;
        }
        Ok(())
    }
}
