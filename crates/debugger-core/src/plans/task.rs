//! Following a Rust task that a step has seen suspend itself at an `.await`.

use scry_symbols::ScopeId;
use scry_target_api::{LoadAddress, Motion};

use super::{Cause, Place, Plan, Verdict, Walker};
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
    /// That of the real function.
    pub(crate) entry: LoadAddress,
    /// The call within that function, if it was inlined.
    pub(crate) inlined: Option<ScopeId>,
    pub(crate) future: LoadAddress,
    /// Where the future keeps its state, and in how many bytes.
    pub(crate) state: (LoadAddress, usize),
}

impl Polling {
    /// Whether the future, which is not being run, waits at an `.await`.
    pub(crate) fn is_suspended(&self, thread: &mut Walker<'_>) -> bool {
        thread.target.read_integer(self.state.0, self.state.1).is_ok_and(|it| it >= FIRST_SUSPENDED_STATE)
    }

    /// Whether a thread is entering the real function with the same future. A new one at its address has yet to start.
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
pub(super) struct AwaitPoll {
    polling: Polling,
    ways_in: Vec<LoadAddress>,
}

impl AwaitPoll {
    pub(super) fn new(thread: &Walker<'_>, polling: Polling) -> AwaitPoll {
        let place = Place::at(thread.target, polling.entry);
        let ways_in = match (polling.inlined, &place.function, &place.module) {
            (Some(body), Some(function), Some(loaded)) => {
                function.scope(body).ranges.iter().map(|range| range.start.loaded(loaded.bias)).collect()
            }
            _ => vec![polling.entry],
        };
        AwaitPoll { polling, ways_in }
    }
}

impl Plan for AwaitPoll {
    fn motion(&self) -> Motion {
        Motion::Continue
    }

    fn traps(&self) -> Vec<LoadAddress> {
        self.ways_in.clone()
    }

    fn awaited(&self) -> Option<Polling> {
        Some(self.polling)
    }

    /// No thread has this plan between its start and the poll.
    fn decide(&mut self, _: &mut Walker<'_>, cause: Cause) -> Result<Verdict> {
        Ok(if cause == Cause::Start { Verdict::GoOn } else { Verdict::Done })
    }
}
