//! Keeps a step with its Rust task, which may be suspended on one thread and resumed on another.

use scry_symbols::Subprogram;

use super::plan_stack::{Goal, PlanStack};
use crate::plans::{Place, Polling};
use crate::{Debugger, FrameKind, Result, ThreadNumber};

/// A step can see its own frame suspend the task, or the frame that it returns to.
const WATCHED_FRAMES: usize = 2;

pub(super) struct ParkedStep {
    begun_by: ThreadNumber,
    awaited: Polling,
    plans: PlanStack,
    goal: Option<Goal>,
}

impl Debugger {
    /// Those of a thread's innermost frames that poll `async` code whose future can be found.
    pub(super) fn pollings(&mut self, thread: ThreadNumber) -> Result<Vec<Polling>> {
        let mut found = Vec::new();
        for level in 0.. {
            let Some(frame) = self.target.frame(thread, level)?.filter(|_| found.len() < WATCHED_FRAMES)
            else {
                break;
            };
            let is_async = |function: &Subprogram| function.name.starts_with("{async_");
            let inlined = (frame.kind == FrameKind::Inline).then(|| frame.scope());
            // A real function's entry and its return are surer signs than those of what is inlined in it.
            let is_wanted = frame.subprogram().is_some_and(|it| is_async(it))
                && (inlined.is_none() || !frame.function().is_some_and(|it| is_async(&it.subprogram)));
            let future = if is_wanted { self.future_of(self.frame_id(thread, level)?)? } else { None };
            match future.zip(frame.code.entry) {
                Some(((future, state), entry)) => {
                    found.push(Polling { cfa: frame.machine.cfa, entry, inlined, future, state });
                }
                None if inlined.is_none() => break,
                None => {}
            }
        }
        Ok(found)
    }

    /// Whether a thread has come to poll a suspended future again.
    fn resumes(&mut self, thread: ThreadNumber, awaited: Polling) -> Result<bool> {
        let Some(body) = awaited.inlined else { return Ok(awaited.is_resumed_by(&mut self.walker(thread))) };
        let pc = self.target.pc(thread)?;
        let place = Place::at(&self.target, pc);
        let level = place.inlined.iter().rev().position(|&scope| scope == body);
        let Some(level) = level.filter(|_| place.entry() == Some(awaited.entry)) else { return Ok(false) };
        self.walker(thread).show_depth(&place, place.inlined.len())?;
        let polled = self.future_of(self.paused_frame_id(thread, level)?)?;
        Ok(polled.is_some_and(|(future, _)| future == awaited.future)
            && awaited.is_suspended(&mut self.walker(thread)))
    }

    /// Takes from a thread a step that now waits for a poll, since the thread may end before that comes.
    pub(super) fn park_step(&mut self, thread: ThreadNumber) -> Result<()> {
        let control = self.control(thread)?;
        if let Some(awaited) = control.plans.awaited() {
            let (plans, goal) = (std::mem::take(&mut control.plans), control.goal.take());
            self.run.parked.push(ParkedStep { begun_by: thread, awaited, plans, goal });
        }
        Ok(())
    }

    /// Gives a thread the step whose future it is about to poll, if there is one.
    pub(super) fn take_over_step(&mut self, thread: ThreadNumber) -> Result<()> {
        for index in 0..self.run.parked.len() {
            let awaited = self.run.parked[index].awaited;
            if self.control(thread)?.goal.is_none() && self.resumes(thread, awaited)? {
                let ParkedStep { plans, goal, .. } = self.run.parked.remove(index);
                let control = self.control(thread)?;
                (control.plans, control.goal) = (plans, goal);
                break;
            }
        }
        Ok(())
    }

    /// A stop of `thread` ends its steps, and in all-stop mode everyone's.
    pub(super) fn drop_parked_steps(&mut self, thread: ThreadNumber) {
        let is_over = |step: &mut ParkedStep| !self.run.non_stop || step.begun_by == thread;
        for step in self.run.parked.extract_if(.., is_over).collect::<Vec<_>>() {
            self.release_plans(step.plans);
        }
    }
}
