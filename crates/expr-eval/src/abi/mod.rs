//! Calling conventions: where arguments and results travel.
//!
//! There are two steps. The language's rules reduce a type to a [`Shape`], which knows nothing of
//! registers. The machine's [`Convention`] then turns shapes into a [`Layout`]. The interpreter's calls,
//! the JIT's calls, `finish` and `return` all work from that one layout. A new machine needs only a
//! `Convention`.

mod aarch64;
mod arm;
mod call;
mod cpp;
mod cpu;
mod i386;
mod invoke;
mod placing;
mod received;
mod result;
mod riscv;
mod rust;
mod shape;
#[cfg(test)]
mod testing;
mod trust;
mod windows;
mod x86;
mod x86_64;

pub use call::{Call, Entered};
pub(crate) use cpp::{constructors, is_passed_by_reference};
pub use cpu::Cpu;
pub(crate) use invoke::{Argument, invoke, plan};
pub use received::received_argument;
pub use result::{ForcedResult, result_address_register, returned_value};
pub(crate) use rust::{is_own_structure, is_standard};
use scry_target_api::{Arch, LoadAddress, Os};
pub(crate) use shape::{Kind, Leaf, Shape};
pub use trust::Code;

use crate::error::bail;
use crate::{Machine, Result};

/// Where some bytes travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    /// At the low end of the register with this name.
    Register(&'static str),
    /// This far into the arguments on the stack.
    Stack(u64),
}

/// How one argument, or the result, travels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Passing {
    /// In these pieces. A value that holds no data has none.
    Direct(Vec<(Leaf, Home)>),
    /// In memory that the caller supplies, whose address travels instead.
    Indirect(Home),
}

/// What one call passes and gets.
#[derive(Clone, Copy)]
pub(crate) struct Prototype<'a> {
    arguments: &'a [Shape],
    result: &'a Shape,
    /// For a variadic function, how many arguments come before the `...`.
    named: Option<usize>,
    /// Whether the address of an indirect result comes after the first argument, which is `this`.
    is_this_first: bool,
}

impl<'a> Prototype<'a> {
    fn new(arguments: &'a [Shape], result: &'a Shape) -> Self {
        Prototype { arguments, result, named: None, is_this_first: false }
    }

    /// Each argument, and whether it matches the `...`.
    fn each_argument(self) -> impl Iterator<Item = (&'a Shape, bool)> {
        let is_unnamed = (0..).map(move |index| self.named.is_some_and(|named| index >= named));
        self.arguments.iter().zip(is_unnamed)
    }
}

/// Where everything in one call travels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub arguments: Vec<Passing>,
    pub result: Passing,
    pub stack_size: u64,
    pub stack_alignment: u64,
}

/// One machine's calling convention.
pub(crate) trait Convention {
    fn lay_out(&self, call: Prototype<'_>) -> Result<Layout>;

    /// How many bytes below the stack pointer a function may be using.
    fn red_zone(&self) -> u64 {
        0
    }

    /// How many bytes a call instruction pushes.
    fn pushed_by_call(&self) -> u64 {
        0
    }

    /// Does what a call instruction does but for the jump, and puts the processor in the state that a
    /// function may assume. The arguments on the stack start at `sp`.
    fn enter(&self, cpu: &mut dyn Cpu, sp: LoadAddress, back: LoadAddress) -> Result<()>;

    /// Does what a return instruction does at a function's first instruction.
    fn leave(&self, cpu: &mut dyn Cpu) -> Result<()>;

    /// Goes to the code that a pointer to a function names.
    fn jump(&self, cpu: &mut dyn Cpu, function: LoadAddress) -> Result<()> {
        cpu::Registers::set_word(cpu, "pc", function.0)
    }

    /// The bytes that a piece of `value` puts in its home. The rest of a register becomes zero.
    fn widen(&self, piece: &Leaf, value: &[u8]) -> Vec<u8> {
        piece.cut_from(value)
    }

    /// The register in which a function gives back the address of an indirect result, if it does.
    fn result_address(&self) -> Option<&'static str> {
        None
    }
}

pub(crate) fn convention(machine: Machine) -> Result<&'static dyn Convention> {
    Ok(match (machine.arch, machine.os, machine.float_argument_size) {
        (Arch::X86_64, Os::Windows, _) => &windows::X64,
        (arch, Os::Windows, _) => {
            bail!("Scry does not know how Windows programs for {arch:?} call functions.")
        }
        (Arch::X86_64, ..) => &x86_64::SystemV,
        (Arch::X86, ..) => &i386::SystemV,
        (Arch::Aarch64, Os::Darwin, _) => &aarch64::Aapcs64::Apple,
        (Arch::Aarch64, ..) => &aarch64::Aapcs64::Standard,
        (Arch::Arm, _, 0) => &arm::Aapcs::Base,
        (Arch::Arm, ..) => &arm::Aapcs::Vfp,
        (Arch::Riscv64, _, 0) => &riscv::Psabi { word: 8, float: 0 },
        (Arch::Riscv64, _, 4) => &riscv::Psabi { word: 8, float: 4 },
        (Arch::Riscv64, _, 8) => &riscv::Psabi { word: 8, float: 8 },
        (Arch::Riscv32, _, 0) => &riscv::Psabi { word: 4, float: 0 },
        (Arch::Riscv32, _, 4) => &riscv::Psabi { word: 4, float: 4 },
        (Arch::Riscv32, _, 8) => &riscv::Psabi { word: 4, float: 8 },
        (arch, ..) => bail!("Scry does not know how this {arch:?} program calls functions."),
    })
}
