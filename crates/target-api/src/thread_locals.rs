//! Where ELF programs keep thread-local variables, measured from the thread pointer.

use crate::{Arch, LoadAddress};

impl Arch {
    /// Whether the blocks that every thread is born with lie below its pointer ("variant II").
    pub fn has_thread_blocks_below(self) -> bool {
        matches!(self, Arch::X86_64 | Arch::X86)
    }

    /// How many bytes at the thread pointer belong to the C library, where the blocks lie above it.
    pub fn thread_header_size(self) -> u64 {
        if matches!(self, Arch::Aarch64 | Arch::Arm) { 2 * self.pointer_size() as u64 } else { 0 }
    }

    /// The block that glibc has given this `l_tls_offset`. `None` if that says that the block is not, or
    /// not yet, one that every thread is born with.
    pub fn static_thread_block(self, pointer: LoadAddress, offset: u64) -> Option<LoadAddress> {
        let is_static = offset != 0 && offset >> (8 * self.pointer_size() - 1) == 0;
        is_static.then(|| if self.has_thread_blocks_below() { pointer - offset } else { pointer + offset })
    }

    /// Where glibc keeps the address of a thread's vector of blocks.
    pub fn thread_vector_slot(self, pointer: LoadAddress) -> LoadAddress {
        let word = self.pointer_size() as u64;
        match self {
            Arch::X86_64 | Arch::X86 => pointer + word,
            Arch::Aarch64 | Arch::Arm => pointer,
            Arch::Riscv64 | Arch::Riscv32 => pointer - 2 * word,
        }
    }
}
