//! Gets every running thread executing.

use scry_target_api::{
    Capabilities, LoadAddress, Motion, RegisterRole, Resume, Signal, StopFilter, SyscallFilter, ThreadAction,
};

use super::signals::is_fault;
use super::{Pace, Solo};
use crate::plans::{Resumption, RunTo};
use crate::target::Thread;
use crate::{Debugger, Error, Flow, Result, ThreadNumber};

fn is_ready(thread: &Thread) -> bool {
    thread.control.running && thread.control.executing.is_none() && !thread.control.queued
}

impl Debugger {
    /// Returns whether to wait for the backend now. If not, something changed that must be seen to first.
    pub(super) fn drive(&mut self) -> Result<bool> {
        match self.run.solo {
            // The others cannot move until it is done, even if the user has it stopped.
            Some(Solo::UntilVforkDone(thread)) if self.target.thread(thread)?.control.executing.is_none() => {
                if self.control(thread)?.queued {
                    return self.end_finished_vfork(thread).map(|ended| !ended);
                }
                return self.resume_alone(thread).map(|()| true);
            }
            Some(_) => return Ok(true),
            None if self.run.all_execute => return Ok(true),
            None => {}
        }
        let ready: Vec<_> =
            self.target.threads().filter(|thread| is_ready(thread)).map(|t| t.number).collect();
        if ready.is_empty() {
            return Ok(true);
        }
        if !self.run.stops_singly && self.is_executing() {
            return self.pause_threads().map(|()| false);
        }
        if self.run.conditions.any_patched()
            && self.target.threads().any(|thread| thread.control.plans.is_stepping())
        {
            return self.remove_patches().map(|()| false);
        }
        self.set_alarms();
        for &thread in &ready {
            if let Some(fork) = self.control(thread)?.fork.take() {
                return self.follow_fork(thread, fork).map(|()| false);
            }
            self.prepare_signal(thread)?;
        }
        if self.target.threads().any(|thread| thread.control.plans.runs_freely()) {
            self.watch_for_exits(true);
        }
        if let Some(thread) = self.lift_watchpoints_for(&ready)? {
            let pc = self.target.pc(thread)?;
            return if self.is_executing() {
                self.pause_threads().map(|()| false)
            } else {
                self.pass_breakpoint(thread, pc)
            };
        }
        let mut blocked = Vec::new();
        for &thread in &ready {
            let Some(address) = self.blocking_trap(thread)? else { continue };
            match self.patch_bypass(address) {
                Some(bypass) => self.target.set_role(thread, RegisterRole::Pc, bypass)?,
                None => blocked.push((thread, address)),
            }
        }
        if let Some(&(thread, address)) = blocked.first()
            && (blocked.len() > 1 || !self.leave_pass_to_backend(thread)?)
        {
            return self.pass_breakpoint(thread, address);
        }
        let goes = |thread: &Thread| is_ready(thread) || thread.control.executing.is_some();
        let everything = !self.run.non_stop && self.run.new_threads_run && self.target.threads().all(goes);
        let mut actions = Vec::new();
        for thread in ready {
            self.control(thread)?.arrived_at = None;
            actions.push(self.next_action(thread)?);
        }
        self.execute(actions, everything, self.stop_filter()).map(|()| true)
    }

    pub(super) fn resume_alone(&mut self, thread: ThreadNumber) -> Result<()> {
        let action = self.next_action(thread)?;
        self.execute(vec![action], false, self.stop_filter())
    }

    pub(super) fn is_executing(&self) -> bool {
        self.target.in_motion
    }

    /// Arranges that a thread which is about to get a signal does not lose its place in the handler.
    fn prepare_signal(&mut self, thread: ThreadNumber) -> Result<()> {
        let control = self.control(thread)?;
        let enters_handler = std::mem::take(&mut control.steps_into_handler);
        let Some(signal) = control.signal else { return Ok(()) };
        if control.plans.is_stepping() && !enters_handler {
            let here = Resumption { pc: self.target.pc(thread)?, sp: self.target.sp(thread)? };
            // A pc that can hold no trap cannot be come back to either.
            let _ = self.push_plan(thread, Box::new(RunTo::detour(here)));
        }
        if self.blocking_trap(thread)?.is_some() {
            // The handler runs before the instruction, so the trap stays, and will be met again.
            self.interrupt_arrival(thread, signal)?;
        }
        Ok(())
    }

    /// The trap at a thread's pc, if the thread is done with it.
    fn blocking_trap(&mut self, thread: ThreadNumber) -> Result<Option<LoadAddress>> {
        let trap = self.control(thread)?.arrived_at.filter(|&address| self.run.traps.contains(address));
        Ok(if trap.is_some() && trap == Some(self.target.pc(thread)?) { trap } else { None })
    }

    /// Whether the backend will take a thread past its trap as part of the coming resume.
    fn leave_pass_to_backend(&mut self, number: ThreadNumber) -> Result<bool> {
        let thread = self.target.thread_mut(number)?;
        let is_plain = !std::mem::take(&mut thread.control.pass_refused) && thread.control.signal.is_none();
        let id = thread.id;
        Ok(is_plain && self.target.link()?.0.pass_breakpoint(id).is_ok())
    }

    /// Takes a thread past its trap without pausing the others. Returns false if that cannot be done.
    fn pass_out_of_line(&mut self, thread: ThreadNumber, address: LoadAddress) -> Result<bool> {
        if !self.target.capabilities().native {
            return Ok(false);
        }
        let Some(copied) = self.enter_copy(thread, address)? else { return Ok(false) };
        let mut action = self.next_action(thread)?;
        action.2.motion = Motion::StepHoldingSignals;
        self.run.solo = Some(Solo::OutOfLine(thread, copied));
        let started = self.execute(vec![action], false, self.stop_filter());
        if started.is_err() {
            self.end_solo(thread)?;
        }
        started.map(|()| true)
    }

    /// Takes a trap out, and moves one thread by one instruction while the others, who would miss it, wait.
    fn pass_breakpoint(&mut self, thread: ThreadNumber, address: LoadAddress) -> Result<bool> {
        if self.is_executing() {
            return Ok(self.pass_out_of_line(thread, address)? || self.pause_threads().map(|()| false)?);
        }
        let (mut action, mut filter) = (self.next_action(thread)?, self.stop_filter());
        action.2.motion = Motion::StepHoldingSignals;
        // A system call may wait for one of the other threads, so it is only entered.
        if self.target.capabilities().native
            && self.target.threads().nth(1).is_some()
            && self.target.instruction_at(address).is_ok_and(|instruction| instruction.flow == Flow::Syscall)
        {
            action.2.motion = Motion::Continue;
            filter = StopFilter { pass_signals: Vec::new(), syscalls: SyscallFilter::All, ..filter };
        }
        self.set_traps_inserted(Some(address), false)?;
        self.run.solo = Some(Solo::PastBreakpoint(thread, address));
        let started = self.execute(vec![action], false, filter);
        if started.is_err() {
            self.run.solo = None;
            self.set_traps_inserted(Some(address), true)?;
        }
        started.map(|()| true)
    }

    fn next_action(&mut self, number: ThreadNumber) -> Result<(ThreadNumber, Pace, ThreadAction)> {
        if self.target.board.is_bare {
            self.note_origin(number)?;
        }
        let watching = self.run.call.is_none() && self.breakpoints.has_software_watchpoints();
        let thread = self.target.thread_mut(number)?;
        let motion = if watching { Motion::Step } else { thread.control.plans.motion() };
        let pace = if motion == Motion::Continue { Pace::Free } else { Pace::Stepping };
        Ok((number, pace, ThreadAction { thread: thread.id, motion, signal: thread.control.signal.take() }))
    }

    fn stop_filter(&self) -> StopFilter {
        let mut pass_signals = self.signals_passed_silently();
        // A fault during a call may be the debugger's own.
        let is_wanted =
            |signal| self.breakpoints.catches_signal(signal) || self.is_calling() && is_fault(signal);
        // A thread is led out of a patch before it gets any signal.
        pass_signals.retain(|&signal| !is_wanted(signal) && !self.run.conditions.any_patched());
        let owes_interrupts = self.signal_policy(Signal::SIGINT).pass;
        StopFilter { pass_signals, syscalls: self.breakpoints.syscall_filter(), owes_interrupts }
    }

    /// With `everything`, threads that the backend has not announced run too.
    fn execute(
        &mut self,
        mut actions: Vec<(ThreadNumber, Pace, ThreadAction)>,
        everything: bool,
        filter: StopFilter,
    ) -> Result<()> {
        let process = self.process().ok_or(Error::NoProcess)?;
        actions
            .iter_mut()
            .try_for_each(|(thread, pace, action)| self.prepare_step(*thread, *pace, action))?;
        if filter != self.run.filter {
            self.target.link()?.0.set_stop_filter(&filter)?;
            self.run.filter = filter;
        }
        let is_plain = |action: &ThreadAction| action.motion == Motion::Continue && action.signal.is_none();
        let listed =
            actions.iter().map(|(_, _, action)| action).filter(|action| !(everything && is_plain(action)));
        let resume = Resume {
            actions: listed.cloned().collect(),
            others: Vec::from_iter(everything.then_some(process.pid)),
        };
        if !self.is_executing() {
            // A watched value is read at the stop, and must not have changed again by then.
            let Capabilities { native, non_stop, .. } = self.target.capabilities();
            let is_unobserved = !self.is_calling() && !self.breakpoints.has_watchpoints();
            self.stop_singly(everything && native && non_stop && is_unobserved)?;
            self.run.new_threads_execute = false;
        }
        self.host.program_runs(process);
        self.target.forget_state();
        self.target.link()?.0.resume(&resume)?;
        self.target.in_motion = true;
        self.run.new_threads_execute |= everything;
        self.run.all_execute = everything;
        self.run.threads_listed = false;
        for (number, pace, _) in actions {
            let thread = self.target.thread_mut(number)?;
            (thread.control.executing, thread.control.stopped_with) = (Some(pace), None);
            (thread.hidden_inlines, thread.control.enters_syscall) = (0, false);
        }
        Ok(())
    }
}
