//! Everything that depends on the processor. Each architecture's module offers the same items.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use scry_target_api::{Arch, KernelLayout};

#[cfg(target_arch = "aarch64")]
pub(crate) use aarch64::*;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86_64::*;

/// How one kind of process meets the kernel. A 64-bit kernel runs two kinds: its own, and a 32-bit one.
/// Registers are given as the index of a word in the general area.
pub(crate) struct Abi {
    pub(crate) arch: Arch,
    pub(crate) pc: usize,
    /// An instruction that makes a system call.
    pub(crate) syscall: &'static [u8],
    /// Where that takes its number and arguments, and leaves its result.
    pub(crate) number: usize,
    pub(crate) arguments: [usize; 6],
    pub(crate) result: usize,
    /// The numbers of system calls.
    pub(crate) mmap: u32,
    pub(crate) munmap: u32,
    pub(crate) exit: u32,
}

impl Abi {
    pub(crate) fn layout(&self) -> &'static KernelLayout {
        KernelLayout::of(self.arch)
    }

    pub(crate) fn is_32_bit(&self) -> bool {
        self.arch.pointer_size() == 4
    }
}
