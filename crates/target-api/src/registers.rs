//! A target's machine and registers, described at run time.

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Arch {
    /// x86-64.
    X86_64,
    /// 32-bit x86.
    X86,
    /// 64-bit ARM.
    Aarch64,
    /// 32-bit ARM and Thumb.
    Arm,
    /// 64-bit RISC-V.
    Riscv64,
    /// 32-bit RISC-V.
    Riscv32,
}

impl Arch {
    /// The size of a pointer in bytes.
    pub fn pointer_size(self) -> usize {
        match self {
            Arch::X86_64 | Arch::Aarch64 | Arch::Riscv64 => 8,
            Arch::X86 | Arch::Arm | Arch::Riscv32 => 4,
        }
    }
}

/// The system that a program runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Os {
    /// Linux, of which Android is a kind.
    Linux,
    /// Windows.
    Windows,
    /// macOS and its relatives.
    Darwin,
    /// None, or one that the target does not name.
    Unknown,
}

/// The order of an integer's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum ByteOrder {
    /// Least significant first.
    Little,
    /// Most significant first.
    Big,
}

impl ByteOrder {
    /// The unsigned integer in `bytes`, or its low 128 bits.
    pub fn decode(self, bytes: &[u8]) -> u128 {
        let append = |value: u128, byte: &u8| value << 8 | u128::from(*byte);
        match self {
            ByteOrder::Little => bytes.iter().rev().fold(0, append),
            ByteOrder::Big => bytes.iter().fold(0, append),
        }
    }

    /// `value` in `size` bytes, truncated or zero-extended.
    pub fn encode(self, value: u128, size: usize) -> Vec<u8> {
        let mut bytes = value.to_le_bytes().to_vec();
        bytes.resize(size, 0);
        if self == ByteOrder::Big {
            bytes.reverse();
        }
        bytes
    }
}

/// A register's index in [`TargetDescription::registers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct RegisterId(pub usize);

/// A job that a register has on every architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum RegisterRole {
    /// The program counter.
    Pc,
    /// The stack pointer.
    Sp,
    /// The frame pointer.
    Fp,
    /// The link register.
    ReturnAddress,
    /// The condition flags.
    Flags,
    /// The base of thread-local storage.
    ThreadPointer,
}

/// How a register's bytes are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum RegisterEncoding {
    /// An integer or an address.
    Integer,
    /// A floating-point number of the register's size.
    Float,
    /// Lanes of any type.
    Vector,
}

/// Where a register is listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum RegisterGroup {
    /// Shown by default.
    General,
    /// The floating-point unit.
    Float,
    /// The vector unit.
    Vector,
    /// The kernel's bookkeeping, such as `orig_rax`.
    System,
}

/// One register. Registers do not overlap: `eax` and `ymm0` are views that the engine derives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct RegisterInfo {
    /// Its name, as GDB spells it.
    pub name: String,
    /// Its size in bytes.
    pub size: usize,
    /// Its number in DWARF and in unwind plans.
    pub dwarf: Option<u16>,
    /// Its job, if it has one.
    pub role: Option<RegisterRole>,
    /// How its bytes are read.
    pub encoding: RegisterEncoding,
    /// Where it is listed.
    pub group: RegisterGroup,
}

/// The machine that a process runs on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct TargetDescription {
    /// The instruction set.
    pub arch: Arch,
    /// The system.
    pub os: Os,
    /// The byte order of memory and registers.
    pub byte_order: ByteOrder,
    /// Every register.
    pub registers: Vec<RegisterInfo>,
}

impl TargetDescription {
    /// The register called `name`.
    pub fn by_name(&self, name: &str) -> Option<RegisterId> {
        self.find(|register| register.name == name)
    }

    /// The register with this DWARF number.
    pub fn by_dwarf(&self, number: u16) -> Option<RegisterId> {
        self.find(|register| register.dwarf == Some(number))
    }

    /// The register with this job.
    pub fn by_role(&self, role: RegisterRole) -> Option<RegisterId> {
        self.find(|register| register.role == Some(role))
    }

    fn find(&self, wanted: impl Fn(&RegisterInfo) -> bool) -> Option<RegisterId> {
        self.registers.iter().position(wanted).map(RegisterId)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_follow_the_byte_order() {
        assert_eq!(ByteOrder::Little.decode(&[1, 2]), 0x201);
        assert_eq!(ByteOrder::Big.decode(&[1, 2]), 0x102);
        assert_eq!(ByteOrder::Big.encode(0x10203, 2), [2, 3]);
        assert_eq!(ByteOrder::Little.encode(7, 20).len(), 20);
    }
}
