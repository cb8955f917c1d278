//! Carrying out a plan whose traps do not fit, as happens in flash once the hardware breakpoints are gone.

use scry_target_api::Motion;

use super::{Cause, Plan, Verdict, Walker};
use crate::Result;

/// A short way, such as a prologue, is stepped before the user has noticed anything.
const STEPS_BEFORE_NOTICE: usize = 200;

/// Steps where the plan inside would have run. Since plans judge by where the thread is, it cannot tell.
pub(crate) struct Unarmed {
    plan: Box<dyn Plan>,
    steps: usize,
}

impl Unarmed {
    pub(crate) fn new(plan: Box<dyn Plan>) -> Unarmed {
        Unarmed { plan, steps: 0 }
    }
}

impl Plan for Unarmed {
    fn motion(&self) -> Motion {
        Motion::Step
    }

    fn decide(&mut self, thread: &mut Walker<'_>, cause: Cause) -> Result<Verdict> {
        self.steps += 1;
        if self.steps == STEPS_BEFORE_NOTICE {
            thread.target.board.notice = Some(
                "No hardware breakpoint is free, so the program is being stepped an instruction at a time. \
                 To go faster, interrupt it and disable a breakpoint.",
            );
        }
        self.plan.decide(thread, cause)
    }
}
