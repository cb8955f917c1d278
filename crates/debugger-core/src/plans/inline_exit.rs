//! `finish` in an inlined call, which has no return address to wait at.

use std::ops::Range;

use scry_target_api::{LoadAddress, Motion};

use super::{Cause, FrameKey, Plan, Resumption, RunTo, Verdict, Walker};
use crate::Result;

pub(crate) struct InlineExit {
    frame: FrameKey,
    /// The inlined call's code.
    ranges: Vec<Range<LoadAddress>>,
    current: Range<LoadAddress>,
    /// Where its real frame goes on, if that is not the innermost.
    suspended: Option<Resumption>,
}

impl InlineExit {
    pub(crate) fn new(
        frame: FrameKey,
        ranges: Vec<Range<LoadAddress>>,
        suspended: Option<Resumption>,
    ) -> Self {
        InlineExit { frame, ranges, current: Range::default(), suspended }
    }
}

impl Plan for InlineExit {
    fn motion(&self) -> Motion {
        Motion::StepWithin(vec![self.current.clone()])
    }

    fn decide(&mut self, thread: &mut Walker<'_>, cause: Cause) -> Result<Verdict> {
        if let Some(resumption) = self.suspended.take() {
            return Ok(Verdict::push(RunTo::resumption(resumption)));
        }
        let frame = thread.innermost()?;
        if frame.cfa == self.frame.cfa {
            if let Some(range) = self.ranges.iter().find(|range| range.contains(&frame.pc)) {
                self.current = range.clone();
                return Ok(Verdict::GoOn);
            }
        } else if cause == Cause::Moved
            && let Some(resumption) = thread.called_from(self.frame)?
        {
            return Ok(Verdict::push(RunTo::resumption(resumption)));
        }
        Ok(Verdict::Done)
    }
}
