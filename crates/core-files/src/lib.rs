//! Dumps of programs: [`ElfCore`] and [`Minidump`] read one as a backend,
//! and [`write_core`] makes one from any backend.

mod elf;
mod minidump;
mod pieces;

pub use elf::{ElfCore, write_core};
pub use minidump::Minidump;
