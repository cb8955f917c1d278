//! Breakpoint instructions.

use crate::{Arch, Os};

/// The kind of instruction that a breakpoint replaces. Its trap must be of the same set and no longer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum TrapForm {
    /// Any on x86 and aarch64, an ARM one, or a RISC-V one of four bytes.
    #[default]
    Full,
    /// A Thumb instruction of two bytes.
    Thumb,
    /// A Thumb instruction of four bytes. An IT block would skip only half of a shorter trap.
    ThumbWide,
    /// A RISC-V instruction of two bytes.
    Compressed,
}

impl TrapForm {
    /// The trap. On ARM, Linux keeps some undefined instructions for the purpose, and others use `bkpt`.
    pub fn bytes(self, arch: Arch, os: Os) -> &'static [u8] {
        match (arch, self, os) {
            (Arch::X86_64 | Arch::X86, ..) => &[0xcc],
            (Arch::Aarch64, ..) => &[0, 0, 0x20, 0xd4],
            (Arch::Arm, TrapForm::Thumb, Os::Linux) => &[0x01, 0xde],
            (Arch::Arm, TrapForm::ThumbWide, Os::Linux) => &[0xf0, 0xf7, 0, 0xa0],
            (Arch::Arm, _, Os::Linux) => &[0xf0, 0x01, 0xf0, 0xe7],
            // No IT block skips this one.
            (Arch::Arm, TrapForm::Thumb | TrapForm::ThumbWide, _) => &[0xbe, 0xbe],
            (Arch::Arm, ..) => &[0x70, 0, 0x20, 0xe1],
            (Arch::Riscv64 | Arch::Riscv32, TrapForm::Compressed, _) => &[0x02, 0x90],
            (Arch::Riscv64 | Arch::Riscv32, ..) => &[0x73, 0, 0x10, 0],
        }
    }

    /// What the remote protocol's `Z0` and `Z1` call it.
    pub fn kind(self, arch: Arch) -> usize {
        match (arch, self) {
            (Arch::X86_64 | Arch::X86, _) => 1,
            (_, TrapForm::Thumb | TrapForm::Compressed) => 2,
            (_, TrapForm::ThumbWide) => 3,
            (_, TrapForm::Full) => 4,
        }
    }

    /// The form that has this [`kind`](Self::kind).
    pub fn of_kind(arch: Arch, kind: usize) -> TrapForm {
        match (arch, kind) {
            (Arch::Arm, 2) => TrapForm::Thumb,
            (Arch::Arm, 3) => TrapForm::ThumbWide,
            (Arch::Riscv64 | Arch::Riscv32, 2) => TrapForm::Compressed,
            _ => TrapForm::Full,
        }
    }
}
