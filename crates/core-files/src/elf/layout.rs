//! Where x86-64 Linux puts things in a core's notes.

use std::ops::Range;

pub(super) const WORD: usize = 8;
pub(super) const PAGE: u64 = 4096;

/// `struct elf_prstatus`
pub(super) mod status {
    use super::Range;

    pub(crate) const SIZE: usize = 336;
    pub(crate) const SIGNAL: usize = 12;
    pub(crate) const TID: Range<usize> = 32..36;
    pub(crate) const REGISTERS: Range<usize> = 112..112 + scry_target_api::x86_64::GENERAL_SIZE;
    pub(crate) const HAS_FLOATS: usize = 328;
}

/// `struct elf_prpsinfo`
pub(super) mod process {
    use super::Range;

    pub(crate) const SIZE: usize = 136;
    pub(crate) const PID: Range<usize> = 24..28;
    pub(crate) const NAME: Range<usize> = 40..56;
    pub(crate) const COMMAND_LINE: Range<usize> = 56..136;
}
