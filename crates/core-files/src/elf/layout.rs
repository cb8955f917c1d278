//! Where Linux puts things in the notes of each machine's cores.

use std::ops::Range;

use object::elf;
use scry_target_api::{Arch, Area, KernelLayout};

pub(super) const PAGE: u64 = 4096;

/// Each machine's number in the ELF header, whose class says whether it is a 64-bit one.
pub(super) const MACHINES: [(Arch, u16); 6] = [
    (Arch::X86_64, elf::EM_X86_64),
    (Arch::X86, elf::EM_386),
    (Arch::Aarch64, elf::EM_AARCH64),
    (Arch::Arm, elf::EM_ARM),
    (Arch::Riscv64, elf::EM_RISCV),
    (Arch::Riscv32, elf::EM_RISCV),
];

const NT_ARM_PAC_MASK: u32 = 0x406;

/// The notes that follow a thread's `NT_PRSTATUS`: the type of each, its area, and its size when we
/// write it. Of two for one area, the second holds all of the first.
pub(super) fn register_notes(arch: Arch) -> &'static [(u32, Area, usize)] {
    match arch {
        Arch::X86_64 => &[(elf::NT_FPREGSET, Area::Extended, 512), (elf::NT_X86_XSTATE, Area::Extended, 832)],
        Arch::X86 => &[
            (elf::NT_PRXFPREG, Area::Extended, 512),
            (elf::NT_X86_XSTATE, Area::Extended, 832),
            (elf::NT_386_TLS, Area::ThreadPointer, 8),
        ],
        Arch::Aarch64 => &[
            (elf::NT_FPREGSET, Area::Extended, 528),
            (elf::NT_ARM_TLS, Area::ThreadPointer, 8),
            (NT_ARM_PAC_MASK, Area::PointerMasks, 16),
        ],
        Arch::Arm => &[(elf::NT_ARM_VFP, Area::Extended, 260), (elf::NT_ARM_TLS, Area::ThreadPointer, 4)],
        _ => &[(elf::NT_FPREGSET, Area::Extended, 264)],
    }
}

/// `struct elf_prstatus`
pub(super) struct Status {
    pub(super) size: usize,
    pub(super) tid: Range<usize>,
    /// The flag that says whether there are floating-point registers follows these.
    pub(super) registers: Range<usize>,
}

impl Status {
    pub(super) const SIGNAL: usize = 12;

    pub(super) fn of(arch: Arch) -> Status {
        // Two sets of signals come before the four ids, and four times of two words each after them.
        let word = arch.pointer_size();
        let (tid, start) = (16 + 2 * word, 32 + 10 * word);
        let end = start + KernelLayout::of(arch).general_size();
        Status { size: end + word, tid: tid..tid + 4, registers: start..end }
    }
}

/// `struct elf_prpsinfo`
pub(super) struct ProcessInfo {
    pub(super) pid: Range<usize>,
    pub(super) name: Range<usize>,
    /// It ends with this.
    pub(super) command_line: Range<usize>,
}

impl ProcessInfo {
    pub(super) fn of(arch: Arch) -> ProcessInfo {
        // The flags before the ids are a word, and the oldest machines have 16-bit users and groups.
        let pid = match arch {
            Arch::X86 | Arch::Arm => 12,
            _ => 8 + 2 * arch.pointer_size(),
        };
        ProcessInfo { pid: pid..pid + 4, name: pid + 16..pid + 32, command_line: pid + 32..pid + 112 }
    }
}
