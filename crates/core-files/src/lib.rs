//! Dumps of programs: [`ElfCore`], [`MachCore`] and [`Minidump`] read one as a backend,
//! and [`write_core`] makes one from any backend.

mod elf;
mod macho;
mod minidump;
mod pieces;

pub use elf::{ElfCore, write_core};
pub use macho::MachCore;
pub use minidump::Minidump;
