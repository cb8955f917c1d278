//! Dumps of programs: [`ElfCore`] reads one as a backend, and [`write_core`] makes one from any backend.

mod elf;

pub use elf::{ElfCore, write_core};
