//! The few instructions that a backend or a server must know when it steps a thread.

use crate::Arch;

/// The start of an instruction.
#[derive(Clone, Copy, Debug)]
pub struct InstructionStart {
    /// The machine.
    pub arch: Arch,
    /// On 32-bit ARM, whether this is Thumb code.
    pub thumb: bool,
    /// The first bytes, with zeros for any that cannot be read.
    pub bytes: [u8; 4],
}

impl InstructionStart {
    /// Whether it enters the kernel.
    pub fn is_system_call(self) -> bool {
        let word = u32::from_le_bytes(self.bytes);
        match self.arch {
            // `syscall`, `sysenter` and `int $0x80`.
            Arch::X86_64 | Arch::X86 => matches!(self.bytes, [0x0f, 0x05 | 0x34, ..] | [0xcd, 0x80, ..]),
            Arch::Aarch64 => word & 0xffe0_001f == 0xd400_0001,
            Arch::Arm if self.thumb => self.bytes[1] == 0xdf,
            Arch::Arm => word & 0x0f00_0000 == 0x0f00_0000,
            Arch::Riscv64 | Arch::Riscv32 => word == 0x73,
        }
    }

    /// Whether it is an exclusive load. The store that follows fails if the thread stops between the two,
    /// so a loop around them never ends while it is stepped.
    pub fn is_exclusive_load(self) -> bool {
        let word = u32::from_le_bytes(self.bytes);
        match self.arch {
            Arch::X86_64 | Arch::X86 => false,
            // `ldxr` and `ldaxr`, then `ldxp` and `ldaxp`.
            Arch::Aarch64 => word & 0x3fe0_0000 == 0x0840_0000 || word & 0xbfe0_0000 == 0x8860_0000,
            // `ldrex` of a word, then of other sizes and `ldaex`.
            Arch::Arm if self.thumb => word & 0xfff0 == 0xe850 || word & 0x0040_fff0 == 0x0040_e8d0,
            Arch::Arm => word & 0x0f90_0eff == 0x0190_0e9f,
            Arch::Riscv64 | Arch::Riscv32 => word & 0xf9f0_607f == 0x1000_202f,
        }
    }
}
