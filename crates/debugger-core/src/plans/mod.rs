//! Stepping, as a stack of plans for each thread.
//!
//! A plan never blocks and never resumes anything. It says how its thread should move
//! ([`Plan::motion`]) and where it needs traps, and each time the thread stops for either it gives a
//! [`Verdict`]: go on, push a child plan, or done. Only the top plan is asked. When it is done its
//! parent is asked in turn, at the same stop, and when none is left the command is complete. So `step`
//! is a line plan that pushes a trampoline plan on reaching a PLT stub, which pushes a run-to plan for
//! each call that the dynamic loader makes.
//!
//! Plans judge by where the thread is, not by how it got there. That is why other threads' events,
//! signals and false breakpoint conditions can come in between without any plan knowing.
//!
//! A frame is known by its canonical frame address, which keeps recursive calls apart. A frame can also
//! vanish without returning, by `longjmp` or an exception. The plans in `non_local` follow those to
//! where they land, and the plans beneath then learn of it as [`Cause::Landed`].

mod helper;
mod inline_exit;
mod instruction;
mod interest;
mod line;
mod line_run;
mod non_local;
mod passage;
mod place;
mod run_to;
mod task;
mod trampoline;
mod unarmed;

use std::collections::BTreeSet;

use scry_target_api::{LoadAddress, Motion};

pub(crate) use self::inline_exit::InlineExit;
pub(crate) use self::instruction::InstructionStep;
pub use self::interest::Skip;
pub(crate) use self::line::{Calls, LineStep};
pub(crate) use self::non_local::Exits;
pub(crate) use self::place::{FrameKey, Place, Walker};
pub(crate) use self::run_to::{Resumption, RunTo};
pub(crate) use self::task::Polling;
pub(crate) use self::unarmed::Unarmed;
use crate::Result;

/// Why a plan is being asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// It has just been pushed, and the thread has not moved.
    Start,
    /// The thread finished a step, or reached a trap, which need not be the plan's own.
    Moved,
    /// Its child is done.
    ChildDone,
    /// The thread has come out of a `longjmp` or an exception.
    Landed,
}

/// A plan's answer.
pub(crate) enum Verdict {
    /// Move the thread again.
    GoOn,
    /// Let this plan take over for a while.
    Push(Box<dyn Plan>),
    /// Ask the parent.
    Done,
    /// Tell the parent that the thread has left by a jump, past some frames.
    Landed,
    /// The parent goes on as if this plan had never been there.
    Vanish,
}

impl Verdict {
    fn push(plan: impl Plan + 'static) -> Verdict {
        Verdict::Push(Box::new(plan))
    }
}

pub(crate) trait Plan {
    /// How the thread should move next.
    fn motion(&self) -> Motion;

    /// Where the thread must stop. The answer never changes.
    fn traps(&self) -> Vec<LoadAddress> {
        Vec::new()
    }

    /// Where else it would like the thread to stop. These may change, and one that cannot be set is left out.
    fn lookouts(&self) -> Option<&BTreeSet<LoadAddress>> {
        None
    }

    /// The future that it waits for some thread to poll.
    fn awaited(&self) -> Option<Polling> {
        None
    }

    fn decide(&mut self, thread: &mut Walker<'_>, cause: Cause) -> Result<Verdict>;
}
