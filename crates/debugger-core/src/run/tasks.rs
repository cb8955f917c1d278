//! Keeps a step with its Rust task, which may be suspended on one thread and resumed on another.

use super::plan_stack::{Goal, PlanStack};
use crate::plans::Polling;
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
    /// Those of a thread's innermost real frames that poll `async` code whose future can be found.
    pub(super) fn pollings(&mut self, thread: ThreadNumber) -> Result<Vec<Polling>> {
        let mut found = Vec::new();
        for level in 0.. {
            let Some(frame) = self.target.frame(thread, level)? else { break };
            if frame.kind == FrameKind::Inline {
                continue;
            }
            let is_async = frame.function().is_some_and(|it| it.subprogram.name.starts_with("{async_"));
            let (true, Some(entry)) = (is_async, frame.code.entry) else { break };
            let Some((future, state)) = self.future_of(self.frame_id(thread, level)?)? else { break };
            found.push(Polling { cfa: frame.machine.cfa, entry, future, state });
            if found.len() == WATCHED_FRAMES {
                break;
            }
        }
        Ok(found)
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
            if self.control(thread)?.goal.is_none() && awaited.is_resumed_by(&mut self.walker(thread)) {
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
