//! Following a Rust task that a step has seen suspend itself at an `.await`.

use scry_target_api::{LoadAddress, Motion};

use super::{Cause, Plan, Verdict, Walker};
use crate::{Flow, Result};

/// The states of every future that rustc makes begin with unresumed, returned and panicked.
const FIRST_SUSPENDED_STATE: u64 = 3;
/// The future is the first argument of its poll function, unless hidden ones come before it.
const LEADING_ARGUMENTS: usize = 3;
const LONGEST_EPILOGUE: usize = 32;

/// A call of the function that polls an `async` function or block.
#[derive(Clone, Copy)]
pub(crate) struct Polling {
    pub(crate) cfa: Option<LoadAddress>,
    pub(crate) entry: LoadAddress,
    pub(crate) future: LoadAddress,
    /// Where the future keeps its state, and in how many bytes.
    pub(crate) state: (LoadAddress, usize),
}

impl Polling {
    /// Whether the future, which is not being run, waits at an `.await`.
    pub(super) fn is_suspended(&self, thread: &mut Walker<'_>) -> bool {
        thread.target.read_integer(self.state.0, self.state.1).is_ok_and(|it| it >= FIRST_SUSPENDED_STATE)
    }

    /// Whether a thread is about to poll the same future again. A new one at its address has yet to start.
    pub(crate) fn is_resumed_by(&self, thread: &mut Walker<'_>) -> bool {
        let is_future = |index| thread.target.argument(thread.number, index).ok() == Some(self.future.0);
        (0..LEADING_ARGUMENTS).any(is_future)
            && thread.pc().ok() == Some(self.entry)
            && self.is_suspended(thread)
    }
}

/// Whether nothing but straight code lies between `pc` and a return.
pub(super) fn is_leaving(thread: &mut Walker<'_>, mut pc: LoadAddress) -> bool {
    for _ in 0..LONGEST_EPILOGUE {
        match thread.target.static_instruction(pc) {
            Some(instruction) if instruction.flow == Flow::Other => pc = pc + instruction.length,
            other => return other.is_some_and(|instruction| instruction.flow == Flow::Return),
        }
    }
    false
}

/// Runs until a future is polled again. The engine moves this plan, and its parent, to the thread that does it.
pub(super) struct AwaitPoll(pub(super) Polling);

impl Plan for AwaitPoll {
    fn motion(&self) -> Motion {
        Motion::Continue
    }

    fn traps(&self) -> Vec<LoadAddress> {
        vec![self.0.entry]
    }

    fn awaited(&self) -> Option<Polling> {
        Some(self.0)
    }

    fn decide(&mut self, thread: &mut Walker<'_>, _: Cause) -> Result<Verdict> {
        Ok(if self.0.is_resumed_by(thread) { Verdict::Done } else { Verdict::GoOn })
    }
}
