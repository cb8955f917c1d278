//! Moving threads, and deciding what each stop means.
//!
//! A thread has two states. It is *running* from the user's command until the stop that is reported,
//! and *executing* only while the backend has it moving. In between lie the stops that the user never
//! sees: a step within a line, a false condition, a library being loaded.
//!
//! [`Debugger::poll`] goes round three stages. `drive` gets every running thread executing, which may
//! first mean taking one past a breakpoint. `collect` takes in what the backend reports, and queues the
//! stops. `dispatch` asks the loader, the breakpoints and the thread's plans about one queued stop, and
//! either does nothing, so that the next `drive` carries on, or reports it. All-stop is a policy of
//! that last stage: reporting one thread's stop ends every thread's run. Until then a native backend is
//! asked to stop threads singly, so that the stops which nobody sees disturb no other thread.

mod alarms;
mod board;
mod call;
mod collect;
mod commands;
mod dispatch;
mod drive;
mod fork;
mod interrupts;
mod out_of_line;
mod plan_stack;
mod signals;
mod software_step;
mod tasks;
mod traps;

use std::collections::{HashMap, VecDeque};

use scry_target_api::{Error as TargetError, LoadAddress, Signal, StopFilter, StopReason};

pub(crate) use self::call::CallEnd;
pub use self::commands::Run;
use self::plan_stack::{Goal, PlanStack};
pub(crate) use self::signals::SignalPolicies;
pub use self::signals::SignalPolicy;
use crate::plans::Exits;
use crate::{Debugger, Error, Event, Result, StopCause, ThreadNumber};

/// How one thread is being moved.
#[derive(Default)]
pub(crate) struct Control {
    pub(crate) running: bool,
    pub(crate) executing: Option<Pace>,
    /// Whether it has a stop in the queue, and so must not move.
    queued: bool,
    /// Whether the user wants it stopped.
    stop_requested: bool,
    /// The signal that it is stopped with.
    stopped_with: Option<Signal>,
    /// The signal that it gets when it next moves.
    signal: Option<Signal>,
    /// Whether a step follows that signal into its handler.
    steps_into_handler: bool,
    /// An address whose breakpoints it has been through, and must now be taken past.
    arrived_at: Option<LoadAddress>,
    /// The backend failed to take it past that address, so the engine must.
    pass_refused: bool,
    /// Arrivals that a signal handler interrupted. Coming back to one is not another hit.
    interrupted_arrivals: Vec<signals::Arrival>,
    interrupts: interrupts::Interrupts,
    /// A fork that it was stopped at, which is followed when it moves.
    fork: Option<fork::Fork>,
    /// Whether it is stopped on its way into a system call, which calling a function would cancel.
    enters_syscall: bool,
    plans: PlanStack,
    goal: Option<Goal>,
}

impl Control {
    pub(crate) fn is_owed_signal(&self) -> bool {
        self.signal.is_some()
    }
}

/// What an executing thread was asked to do, whatever the backend was told to get it past a breakpoint.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    Free,
    Stepping,
}

/// A thread for whose sake the program's code is changed. No other is started meanwhile.
enum Solo {
    /// The trap at this address is out of memory.
    PastBreakpoint(ThreadNumber, LoadAddress),
    /// It steps a copy of the instruction under a trap. Threads that were executing carry on.
    OutOfLine(ThreadNumber, out_of_line::Copied),
    /// Every trap is out of memory.
    UntilVforkDone(ThreadNumber),
}

impl Solo {
    fn thread(&self) -> ThreadNumber {
        match *self {
            Solo::PastBreakpoint(thread, _) | Solo::OutOfLine(thread, _) | Solo::UntilVforkDone(thread) => {
                thread
            }
        }
    }

    /// The breakpoint that the thread is being taken past.
    fn passed_address(&self) -> Option<LoadAddress> {
        match self {
            Solo::PastBreakpoint(_, address) => Some(*address),
            Solo::OutOfLine(_, copied) => Some(copied.home),
            Solo::UntilVforkDone(_) => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct RunState {
    /// Whether the user sees threads stop one by one.
    non_stop: bool,
    /// Whether the backend leaves the other threads executing when one stops.
    stops_singly: bool,
    /// Whether every thread has been set executing, and none has stopped since.
    all_execute: bool,
    /// Stops that have been collected and not dispatched.
    queue: VecDeque<(ThreadNumber, StopReason, Pace)>,
    solo: Option<Solo>,
    software_steps: software_step::SoftwareSteps,
    /// Threads that have ended, with the plans whose traps are still in.
    departed: Vec<(ThreadNumber, PlanStack)>,
    /// Whether any thread has been asked to stop.
    stop_requested: bool,
    /// Whether the last running thread has ended, and the backend has yet to say if the process has too.
    winding_down: bool,
    /// False while every thread is known to be stopped, which saves asking each.
    may_be_running: bool,
    /// Whether threads that appear count as running.
    new_threads_run: bool,
    /// Whether the backend starts them by itself.
    new_threads_execute: bool,
    /// Whether a backend that does not announce threads has been asked since they last ran.
    threads_listed: bool,
    /// The filter that the backend has.
    filter: StopFilter,
    /// The parent of a vforked child that is being followed, which is held until the child lets it go.
    vfork_parent: Option<fork::HeldProcess>,
    /// Steps that wait for a future to be polled.
    parked: Vec<tasks::ParkedStep>,
    /// The function call that an expression is making.
    call: Option<call::Call>,
    pub(crate) calls: crate::calls::Calls,
    pub(crate) traps: traps::Traps,
    /// How many of each hardware breakpoint's users had asked for a trap instruction.
    promoted: HashMap<LoadAddress, usize>,
    pub(crate) conditions: crate::conditions::Conditions,
    pub(crate) exits: Exits,
    alarms: alarms::Alarms,
    /// The last error that a sanitizer has reported.
    pub(crate) last_report: Option<crate::Explanation>,
    /// The latest [`crate::target::Thread::generation`], in any process.
    generation: u64,
}

impl RunState {
    pub(crate) fn reset(&mut self) {
        let filter = std::mem::take(&mut self.filter);
        *self = RunState { generation: self.generation + 1, filter, ..RunState::default() };
    }
}

impl Debugger {
    /// Whether any thread is running.
    pub fn is_running(&self) -> bool {
        let any_thread = || self.target.threads().any(|thread| thread.control.running);
        self.run.winding_down || (self.run.may_be_running || self.is_calling()) && any_thread()
    }

    /// Whether the program is just running: no thread is held, steps, or is in the middle of a fork.
    pub(crate) fn all_run_freely(&self) -> bool {
        let is_free =
            |control: &Control| control.running && !control.plans.is_stepping() && control.fork.is_none();
        let forks = |reason: &StopReason| {
            matches!(reason, StopReason::Fork(_) | StopReason::Vfork(_) | StopReason::Exec)
        };
        self.run.solo.is_none()
            && self.run.vfork_parent.is_none()
            && self.target.threads().all(|thread| is_free(&thread.control))
            && !self.run.queue.iter().any(|(_, reason, _)| forks(reason))
    }

    /// Keeps the program going until there are events, or the [`crate::Interrupter`] wakes it. It returns
    /// at once if nothing is running. Threads move only after earlier events have been handed out.
    pub fn poll(&mut self) -> Vec<Event> {
        while self.events.is_empty() && self.is_running() {
            let woken = self.interrupter.take_wake();
            let interrupted = self.take_interrupt();
            let outcome = if interrupted { self.interrupt(None) } else { self.advance(woken) };
            if let Err(error) = outcome {
                self.abandon_run(error);
            }
            if woken {
                break;
            }
        }
        self.take_events()
    }

    /// Asks one thread, or all, to stop. In all-stop mode they all do.
    pub fn interrupt(&mut self, thread: Option<ThreadNumber>) -> Result<()> {
        if let Some(number) = thread {
            self.target.thread(number)?;
        }
        let non_stop = self.run.non_stop;
        self.run.stop_requested = true;
        for running in self.target.threads_mut().filter(|candidate| candidate.control.running) {
            running.control.stop_requested |=
                !non_stop || thread.is_none_or(|number| number == running.number);
        }
        Ok(())
    }

    /// Does the next thing that a running program needs. With `hurry` it does not wait for the program.
    fn advance(&mut self, hurry: bool) -> Result<()> {
        if self.dispatch_one()? || self.honour_stop_request()? {
            return Ok(());
        }
        if self.drive()? {
            self.collect(hurry.then_some(std::time::Duration::ZERO))?;
        }
        Ok(())
    }

    fn honour_stop_request(&mut self) -> Result<bool> {
        if !self.run.stop_requested {
            return Ok(false);
        }
        let requested = self.target.threads().filter(|thread| thread.control.stop_requested);
        let Some(thread) = requested.min_by_key(|thread| Some(thread.number) != self.selection.thread) else {
            self.run.stop_requested = false;
            return Ok(false);
        };
        if thread.control.executing.is_some() {
            // Whatever turns up while pausing is dispatched first, and may be a better reason to stop.
            self.pause_threads()?;
        } else {
            self.stop(thread.number, StopCause::Interrupted, Vec::new())?;
        }
        Ok(true)
    }

    /// Ends a run that cannot go on, with the program stopped if it is still there.
    fn abandon_run(&mut self, error: Error) {
        match error {
            Error::Target(TargetError::Disconnected(_)) => self.lose_connection(error.to_string()),
            // A thread can be killed at any moment, and its end is on its way.
            Error::Target(TargetError::NoThread(id)) if self.await_end_of(id) => {}
            error if self.target.process.is_none() => self.warn(error),
            error => {
                let running = self.target.threads().filter(|thread| thread.control.running);
                let running: Vec<_> = running.map(|thread| thread.number).collect();
                let blamed = self.selection.thread.filter(|number| running.contains(number));
                let Some(thread) = blamed.or(running.first().copied()) else { return self.warn(error) };
                let cause = StopCause::Failed(error.to_string());
                if let Err(error) = self.pause_threads().and_then(|()| self.stop(thread, cause, Vec::new())) {
                    self.lose_connection(error.to_string());
                }
            }
        }
    }

    pub(crate) fn lose_connection(&mut self, reason: String) {
        self.end_process(Event::Disconnected(reason));
        self.target.backend = None;
    }

    fn control(&mut self, thread: ThreadNumber) -> Result<&mut Control> {
        Ok(&mut self.target.thread_mut(thread)?.control)
    }

    /// In all-stop mode, chooses whether the backend stops threads one by one or all together.
    fn stop_singly(&mut self, singly: bool) -> Result<()> {
        if !self.run.non_stop && singly != self.run.stops_singly {
            self.target.link()?.0.set_non_stop(singly)?;
            self.run.stops_singly = singly;
        }
        Ok(())
    }

    /// Puts a new process's backend in the mode that the settings ask for.
    pub(crate) fn choose_stop_mode(&mut self) -> Result<()> {
        let (wanted, able) = (self.settings.non_stop, self.target.capabilities().non_stop);
        if able {
            self.target.link()?.0.set_non_stop(wanted)?;
        } else if wanted {
            self.warn("This target has no non-stop mode, so every thread stops when one does.");
        }
        (self.run.non_stop, self.run.stops_singly) = (wanted && able, wanted && able);
        // The backend may be new, or may remember the previous process's filter.
        self.run.filter = StopFilter::default();
        Ok(self.target.link()?.0.set_stop_filter(&StopFilter::default())?)
    }
}
