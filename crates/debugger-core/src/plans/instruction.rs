//! `stepi` and `nexti`.

use scry_target_api::Motion;

use super::helper::{ThroughHelper, is_helper};
use super::{Calls, Cause, Plan, RunTo, Verdict, Walker};
use crate::{Flow, Result};

pub(crate) struct InstructionStep(pub(crate) Calls);

impl Plan for InstructionStep {
    fn motion(&self) -> Motion {
        Motion::Step
    }

    fn decide(&mut self, thread: &mut Walker<'_>, cause: Cause) -> Result<Verdict> {
        if cause != Cause::Start {
            thread.hide_unentered_inlines()?;
            return Ok(Verdict::Done);
        }
        match self.0 {
            Calls::Enter => Ok(Verdict::GoOn),
            Calls::Skip => skip_if_call(thread),
        }
    }
}

/// Runs the instruction at the pc to its return if it is a call, and otherwise leaves it to be stepped.
pub(super) fn skip_if_call(thread: &mut Walker<'_>) -> Result<Verdict> {
    let pc = thread.pc()?;
    Ok(match thread.target.instruction_at(pc) {
        Ok(call) if call.flow == Flow::Call && call.target.is_some_and(|to| is_helper(thread.target, to)) => {
            Verdict::push(ThroughHelper)
        }
        Ok(call) if call.flow == Flow::Call => Verdict::push(RunTo::resumption(thread.after(call.length)?)),
        // Code that cannot be read will fault when stepped, as it would alone.
        _ => Verdict::GoOn,
    })
}
