//! Call stacks.
//!
//! A stack is seen at two levels. [`MachineFrame`]s are what the processor has made: each comes from
//! the one inside it by an unwind plan, and stepping needs nothing more. [`Frame`]s are what the source
//! would lead one to expect: each machine frame gives one for its function and one for each call
//! inlined at its pc, and functions that left by a tail call are put back between them. Both are made
//! only as far as somebody looks, and are thrown away when the thread runs.
//!
//! What depends on the address alone, its plans and its names, is kept in [`Caches`] across stops.

mod analysis;
mod bare;
mod code;
mod cortex_m;
mod frames;
mod info;
mod machine;
mod nameless;
mod plans;
mod registers;
mod riscv_traps;
mod saved;
mod scan;
mod successors;
mod symbolic;
mod tail_calls;

pub(crate) use code::Code;
pub(crate) use frames::Frame;
pub use frames::FrameKind;
pub use info::{FrameDetails, FrameInfo};
pub(crate) use machine::MachineFrame;
pub use machine::StackEnd;
pub use registers::RegisterValue;
pub(crate) use riscv_traps::{MODES as TRAP_MODES, Mode as TrapMode};

use std::rc::Rc;

use rustc_hash::FxHashMap;
use scry_target_api::LoadAddress;

use crate::arch::Decoder;

/// As much of a stopped thread's stack as has been asked for.
#[derive(Default)]
pub(crate) struct Stack {
    machine: Vec<Rc<MachineFrame>>,
    /// The stack pointers at which unwinding went on in another stack.
    switches: Vec<LoadAddress>,
    frames: Vec<Rc<Frame>>,
    /// How many of `machine` have been turned into `frames`.
    expanded: usize,
    /// The index in `frames` of the program's main function, once that has been reached.
    main: Option<usize>,
}

/// What is known of addresses in modules. It holds until a module comes or goes.
#[derive(Default)]
pub(crate) struct Caches {
    pub(crate) decoder: Option<Rc<dyn Decoder>>,
    /// Recent instructions, each with the bytes that it was decoded from.
    pub(crate) decoded: FxHashMap<LoadAddress, (Vec<u8>, crate::arch::Decoded)>,
    pub(crate) seen_sets: crate::target::SeenSets,
    sites: FxHashMap<plans::Position, Rc<plans::Site>>,
    return_addresses: FxHashMap<LoadAddress, bool>,
    atomic_code: FxHashMap<std::ops::Range<LoadAddress>, bool>,
    code: FxHashMap<LoadAddress, Rc<Code>>,
    tail_calls: FxHashMap<tail_calls::Gap, Rc<[LoadAddress]>>,
}
