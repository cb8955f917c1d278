//! What a backend is told so that it can put a program right by itself, should its debugger vanish.

use std::ops::Range;

use crate::{LoadAddress, ThreadId};

/// Code of the debugger's that threads pass through. The note holds while that code is in memory, so it
/// is made before the code is written, and is never withdrawn. A later one at the same address replaces it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Detour {
    /// Where the program's own bytes are overwritten.
    pub address: LoadAddress,
    /// What overwrites them.
    pub written: Vec<u8>,
    /// What they were.
    pub original: Vec<u8>,
    /// The only thread that takes the detour, unless any may.
    pub thread: Option<ThreadId>,
    /// A thread in one of these ranges is moved to the address beside it. A fault that it had there is dropped.
    pub exits: Vec<(Range<LoadAddress>, LoadAddress)>,
    /// Bytes to write, and where, so that a thread that is yet to reach those ranges goes around them.
    pub shortcut: Option<(LoadAddress, Vec<u8>)>,
    /// A return address that the detour may have pushed, and what it should be.
    pub pushed: Option<(LoadAddress, LoadAddress)>,
}

/// A function call that a thread is about to make for the debugger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct CallNote {
    /// Where it returns to.
    pub back: LoadAddress,
    /// The thread's `errno`, which must come out of the call unchanged.
    pub errno: Option<LoadAddress>,
}
