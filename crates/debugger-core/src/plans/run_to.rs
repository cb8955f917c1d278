//! Running freely until a frame goes on, or a location is reached.

use scry_target_api::{LoadAddress, Motion};

use super::{Cause, Plan, Verdict, Walker};
use crate::Result;
use crate::stack::MachineFrame;

/// A callee may pop its arguments, but a stack pointer this far above the expected one is on another stack: a
/// fiber's or a signal handler's, running the same code.
const OTHER_STACK: u64 = 0x2000;

/// Where a frame goes on once everything inside it has returned.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resumption {
    pub(crate) pc: LoadAddress,
    /// Deeper calls of a recursive function reach `pc` too, but with less stack left.
    pub(crate) sp: LoadAddress,
}

impl Resumption {
    pub(crate) fn of(frame: &MachineFrame) -> Resumption {
        let (pc, sp) = frame.goes_on_at();
        Resumption { pc, sp }
    }

    pub(crate) fn is_reached(self, pc: LoadAddress, sp: LoadAddress) -> bool {
        pc == self.pc && sp - self.sp < OTHER_STACK
    }
}

pub(crate) struct RunTo {
    resumption: Option<Resumption>,
    locations: Vec<LoadAddress>,
    /// Locations do not count in frames deeper than the one with this CFA.
    within: Option<LoadAddress>,
    /// Whether they do not count in outer frames either.
    is_exact: bool,
    /// Whether it only waits out a signal handler, so that its parent has got nowhere.
    is_detour: bool,
}

impl RunTo {
    pub(crate) fn resumption(resumption: Resumption) -> RunTo {
        RunTo::locations(Vec::new(), Some(resumption), None)
    }

    /// Runs a signal's handler, until the thread is back where it was interrupted.
    pub(crate) fn detour(interrupted: Resumption) -> RunTo {
        RunTo { is_detour: true, ..RunTo::resumption(interrupted) }
    }

    pub(crate) fn locations(
        locations: Vec<LoadAddress>,
        or_until: Option<Resumption>,
        within: Option<LoadAddress>,
    ) -> RunTo {
        RunTo { resumption: or_until, locations, within, is_exact: false, is_detour: false }
    }

    /// Runs to some places in the one frame that has this CFA.
    pub(super) fn in_frame(
        locations: Vec<LoadAddress>,
        or_until: Option<Resumption>,
        cfa: Option<LoadAddress>,
    ) -> RunTo {
        RunTo { is_exact: true, ..RunTo::locations(locations, or_until, cfa) }
    }

    fn is_within(&self, thread: &mut Walker<'_>) -> Result<bool> {
        let Some(within) = self.within else { return Ok(true) };
        Ok(thread
            .innermost()?
            .cfa
            .is_some_and(|cfa| cfa >= within && (!self.is_exact || cfa - within < OTHER_STACK)))
    }

    /// Whether a jump has led to the frame that is to go on, or past it. The stack pointer alone does
    /// not tell, since that frame may have pushed arguments for `setjmp`.
    fn has_landed_outside(&self, thread: &mut Walker<'_>, resumption: Resumption) -> Result<bool> {
        let least = self.within.unwrap_or(resumption.sp + 1);
        Ok(thread.sp()? >= resumption.sp || thread.innermost()?.cfa.is_some_and(|cfa| cfa >= least))
    }
}

impl Plan for RunTo {
    fn motion(&self) -> Motion {
        Motion::Continue
    }

    fn traps(&self) -> Vec<LoadAddress> {
        self.locations.iter().copied().chain(self.resumption.map(|resumption| resumption.pc)).collect()
    }

    fn decide(&mut self, thread: &mut Walker<'_>, cause: Cause) -> Result<Verdict> {
        if cause == Cause::Start {
            return Ok(Verdict::GoOn);
        }
        let (pc, sp) = (thread.pc()?, thread.sp()?);
        if self.locations.contains(&pc) && self.is_within(thread)? {
            return Ok(Verdict::Done);
        }
        Ok(match self.resumption {
            Some(resumption) if cause == Cause::Landed && self.has_landed_outside(thread, resumption)? => {
                Verdict::Landed
            }
            // A handler on an alternate stack may run this very code, at a higher address.
            Some(resumption) if self.is_detour && (pc, sp) == (resumption.pc, resumption.sp) => {
                Verdict::Vanish
            }
            Some(resumption) if !self.is_detour && resumption.is_reached(pc, sp) => Verdict::Done,
            _ => Verdict::GoOn,
        })
    }
}
