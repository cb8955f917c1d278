//! Decides what one stop means, and reports those that the user should see.

use scry_target_api::{BreakpointKind, LoadAddress, Signal, StopReason};

use super::Pace;
use super::call::CallEnd;
use super::fork::Fork;
use crate::breakpoints::Occurrence;
use crate::plans::Cause;
use crate::selection::Selection;
use crate::{Debugger, Event, Hit, Result, Stop, StopCause, ThreadNumber};

impl Debugger {
    /// Deals with the oldest queued stop of a running thread. Returns whether there was one.
    pub(super) fn dispatch_one(&mut self) -> Result<bool> {
        self.tidy_steps()?;
        // During a call, what other threads have to say waits until it is over.
        let caller = self.run.call.as_ref().map(|call| call.thread);
        let is_due = |thread: ThreadNumber| {
            caller.is_none_or(|caller| caller == thread)
                && self.target.thread(thread).is_ok_and(|thread| thread.control.running)
        };
        let Some(&(thread, ..)) = self.run.queue.iter().find(|&&(thread, ..)| is_due(thread)) else {
            return Ok(false);
        };
        let led_out = self.lead_out(thread);
        let position = self.run.queue.iter().position(|stop| stop.0 == thread);
        if let Some((_, reason, pace)) = position.and_then(|index| self.run.queue.remove(index)) {
            self.control(thread)?.queued = false;
            led_out.and_then(|()| self.dispatch(thread, reason, pace))?;
        }
        Ok(true)
    }

    fn dispatch(&mut self, thread: ThreadNumber, reason: StopReason, pace: Pace) -> Result<()> {
        let occurrence = match reason {
            StopReason::Breakpoint | StopReason::HardwareBreakpoint => {
                let pc = self.target.pc(thread)?;
                if !self.run.traps.contains(pc) {
                    // Usually it was removed after the hit. But a followed child has its parent's old ones.
                    let (backend, pid) = self.target.link()?;
                    backend.remove_breakpoint(pid, pc, BreakpointKind::Software)?;
                }
                return self.arrive(thread, Vec::new());
            }
            StopReason::Stepped
                if self.target.board.is_bare
                    && (self.wait_out_interrupt(thread, pace)? || pace == Pace::Free) =>
            {
                return Ok(());
            }
            StopReason::Stepped => {
                let hits = self.check_watchpoints(thread, None)?;
                return self.arrive(thread, hits);
            }
            StopReason::Watchpoint(address) => {
                let hits = self.check_watchpoints(thread, Some(address))?;
                if pace == Pace::Stepping || !hits.is_empty() {
                    return self.arrive(thread, hits);
                }
                return Ok(());
            }
            StopReason::Signal(signal) => return self.receive_signal(thread, signal),
            StopReason::Interrupted | StopReason::Cloned(_) => return Ok(()),
            StopReason::Libraries => {
                let mut hits = Vec::new();
                return match self.follow_libraries(thread, None, &mut hits)? {
                    true => self.stop(thread, StopCause::LibraryEvent, hits),
                    false if hits.is_empty() => Ok(()),
                    false => self.stop(thread, StopCause::Breakpoint, hits),
                };
            }
            StopReason::VforkDone => return self.end_solo(thread),
            StopReason::Fork(child) | StopReason::Vfork(child) => {
                let vfork = matches!(reason, StopReason::Vfork(_));
                self.control(thread)?.fork = Some(Fork { child, vfork });
                Occurrence::Fork { child: child.pid, vfork }
            }
            StopReason::Exec => Occurrence::Exec(self.follow_exec(thread)?),
            StopReason::SyscallEntry(number) => Occurrence::Syscall { number, entry: true },
            StopReason::SyscallExit(number) => Occurrence::Syscall { number, entry: false },
        };
        let hits = self.check_catchpoints(thread, &occurrence)?;
        if hits.is_empty() { Ok(()) } else { self.stop(thread, StopCause::Breakpoint, hits) }
    }

    /// A thread has come to an instruction that it has not yet run, by a step or into a trap.
    fn arrive(&mut self, thread: ThreadNumber, mut hits: Vec<Hit>) -> Result<()> {
        let pc = self.target.pc(thread)?;
        let is_new = self.control(thread)?.arrived_at.replace(pc) != Some(pc);
        let is_new = !self.is_back_from_interrupt(thread, pc)? && is_new;
        if is_new && self.run.traps.contains(pc) && !self.resume_arrival(thread)? {
            if self.loader.has_hook_at(pc) && self.follow_libraries(thread, Some(pc), &mut hits)? {
                return self.stop(thread, StopCause::LibraryEvent, hits);
            }
            if self.pass_windows_hook(thread, pc)? && self.signal_policy(Signal::SIGABRT).stop {
                return match self.is_calling() {
                    true => self.signal_during_call(thread, Signal::SIGABRT),
                    false => self.stop(thread, StopCause::Signal(Signal::SIGABRT), hits),
                };
            }
            hits.extend(self.check_breakpoints(thread, pc)?);
            if hits.is_empty() && self.target.thread(thread).is_ok() {
                if let Some(cause) = self.alarm_at(thread, pc) {
                    return self.stop(thread, cause, hits);
                }
                self.note_idle_hit(thread, pc)?;
            }
        }
        if self.target.thread(thread).is_err() {
            return Ok(()); // A condition called a function that ended the program.
        }
        if hits.is_empty() {
            self.take_over_step(thread)?;
            self.consult_plans(thread, Cause::Moved)
        } else {
            self.stop(thread, StopCause::Breakpoint, hits)
        }
    }

    /// Takes in a change to the libraries. Returns whether that alone is to stop the program.
    fn follow_libraries(
        &mut self,
        thread: ThreadNumber,
        hook: Option<LoadAddress>,
        hits: &mut Vec<Hit>,
    ) -> Result<bool> {
        let was_linked = self.is_linked();
        let changes = match hook {
            Some(address) => self.pass_hook(address),
            None => self.update_libraries(),
        };
        if !was_linked && self.is_linked() {
            self.bind_all_indirect_functions();
        }
        hits.extend(self.check_catchpoints(thread, &Occurrence::Libraries(&changes))?);
        let changed = !changes.added.is_empty() || !changes.removed.is_empty();
        Ok(hits.is_empty() && changed && self.settings.stop_on_solib_events && !self.is_calling())
    }

    fn receive_signal(&mut self, thread: ThreadNumber, signal: Signal) -> Result<()> {
        let policy = self.policy_for(thread, signal);
        if self.is_calling()
            && (policy.stop || self.is_in_own_code(thread) && super::signals::is_fault(signal))
        {
            return self.signal_during_call(thread, signal);
        }
        let control = self.control(thread)?;
        (control.stopped_with, control.signal) = (Some(signal), policy.pass.then_some(signal));
        let hits = self.check_catchpoints(thread, &Occurrence::Signal(signal))?;
        if !hits.is_empty() {
            self.stop(thread, StopCause::Breakpoint, hits)
        } else if policy.stop {
            self.stop(thread, StopCause::Signal(signal), hits)
        } else {
            self.events.extend(policy.print.then_some(Event::SignalPassed { thread, signal }));
            Ok(())
        }
    }

    /// Ends a thread's run, and in all-stop mode every thread's, and tells the front ends.
    pub(crate) fn stop(&mut self, thread: ThreadNumber, cause: StopCause, hits: Vec<Hit>) -> Result<()> {
        self.stop_in_frame(thread, cause, hits, false)
    }

    pub(super) fn stop_in_frame(
        &mut self,
        thread: ThreadNumber,
        cause: StopCause,
        mut hits: Vec<Hit>,
        same_frame: bool,
    ) -> Result<()> {
        if let Some(call) = &mut self.run.call {
            call.end = Some(CallEnd::Interrupted);
            return Ok(());
        }
        self.remove_patches()?;
        if self.run.non_stop {
            self.end_run(thread)?;
        } else {
            self.pause_threads()?;
            if self.target.thread(thread).is_err() {
                return Ok(()); // Another thread has ended the program meanwhile.
            }
            (self.run.new_threads_run, self.run.winding_down) = (false, false);
            for number in self.target.threads().map(|thread| thread.number).collect::<Vec<_>>() {
                self.end_run(number)?;
            }
            self.drop_repeatable_stops();
        }
        self.refresh_generated_code();
        // In non-stop mode the user may be at work in another thread.
        if !self.run.non_stop || self.selected_thread().is_none_or(|selected| selected == thread) {
            let is_in_runtime = matches!(cause, StopCause::Panic | StopCause::SanitizerReport);
            let own = is_in_runtime.then(|| self.first_user_frame(thread).ok()?).flatten();
            let level = own.map_or(0, |frame| frame.level);
            self.selection = Selection { thread: Some(thread), level, ..Selection::default() };
        }
        self.tidy_steps()?;
        let all_stopped = !self.is_running();
        if all_stopped {
            self.run.may_be_running = self.run.new_threads_run;
            self.host.program_stopped();
        }
        hits.sort_by_key(|hit| hit.number);
        self.events.push(Event::Stopped(Stop { thread, cause, hits: hits.clone(), same_frame, all_stopped }));
        self.retire_breakpoints(&hits);
        Ok(())
    }

    fn end_run(&mut self, thread: ThreadNumber) -> Result<()> {
        self.forget_access(thread);
        let control = self.control(thread)?;
        (control.running, control.stop_requested, control.goal) = (false, false, None);
        let plans = std::mem::take(&mut control.plans);
        self.release_plans(plans);
        self.drop_parked_steps(thread);
        Ok(())
    }

    /// Other threads' steps are moot now, and their traps will be hit again if the user leaves them there.
    fn drop_repeatable_stops(&mut self) {
        let target = &mut self.target;
        self.run.queue.retain(|&(thread, reason, _)| {
            let keep = !matches!(reason, StopReason::Breakpoint | StopReason::Stepped);
            if let Ok(thread) = target.thread_mut(thread) {
                thread.control.queued = keep;
            }
            keep
        });
    }
}
