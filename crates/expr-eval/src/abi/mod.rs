//! Calling conventions: where arguments and results travel.
//!
//! There are two steps. The language's rules reduce a type to a [`Shape`], which knows nothing of
//! registers. The machine's [`Convention`] then turns shapes into a [`Layout`]. The interpreter's calls,
//! the JIT's calls, `finish` and `return` all work from that one layout. A new machine needs only a
//! `Convention`.

mod call;
mod cpp;
mod cpu;
mod invoke;
mod result;
mod rust;
mod shape;
mod trust;
mod x86_64;

pub use call::{Call, Entered};
pub(crate) use cpp::{constructors, is_passed_by_reference};
pub use cpu::Cpu;
pub(crate) use invoke::{Argument, invoke, plan};
pub use result::{ForcedResult, returned_value};
use scry_target_api::{Arch, LoadAddress};
pub(crate) use shape::{Kind, Leaf, Shape};
pub use trust::Code;

use crate::Result;
use crate::error::bail;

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

/// Where everything in one call travels.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub arguments: Vec<Passing>,
    pub result: Passing,
    pub stack_size: u64,
    pub stack_alignment: u64,
}

/// One machine's calling convention.
pub(crate) trait Convention {
    fn lay_out(&self, arguments: &[Shape], result: &Shape) -> Result<Layout>;

    /// How many bytes below the stack pointer a function may be using.
    fn red_zone(&self) -> u64;

    /// Does what a call instruction does but for the jump, and puts the processor in the state that a
    /// function may assume. The arguments on the stack start at `sp`.
    fn enter(&self, cpu: &mut dyn Cpu, sp: LoadAddress, back: LoadAddress) -> Result<()>;

    /// Does what a return instruction does at a function's first instruction.
    fn leave(&self, cpu: &mut dyn Cpu) -> Result<()>;

    /// The register in which a function gives back the address of an indirect result, if it does.
    fn result_address(&self) -> Option<&'static str>;

    /// Readies the registers that are about to be given a result.
    fn make_room(&self, cpu: &mut dyn Cpu, result: &[(Leaf, Home)]) -> Result<()>;
}

pub(crate) fn convention(arch: Arch) -> Result<&'static dyn Convention> {
    match arch {
        Arch::X86_64 => Ok(&x86_64::SystemV),
        other => bail!("Scry does not know how {other:?} programs call functions."),
    }
}
