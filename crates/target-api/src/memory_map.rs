//! What lies at each address of a board.

use std::ops::Range;

use crate::LoadAddress;

/// What some addresses lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// Memory that can be written.
    Ram,
    /// Memory that cannot.
    Rom,
    /// Memory that is written only after whole blocks of it have been erased.
    Flash {
        /// The size of each block, which is never 0. They are counted from the start of the entry.
        block_size: u64,
    },
    /// Registers, on which every access may act.
    Device,
}

/// One line of a board's memory map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MapEntry {
    /// Its addresses.
    pub range: Range<LoadAddress>,
    /// What is there.
    pub kind: MemoryKind,
}
