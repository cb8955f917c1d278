//! Whether a function keeps to the convention. An optimiser that sees all of its callers need not.

use std::sync::Arc;

use scry_symbols::{Function, Language, LocationContext, Place, ScopeId, Type, Unavailable, Variable};
use scry_target_api::{Arch, FileAddress, LoadAddress};

use super::shape::{Form, Rules};
use super::{Kind, Layout, Passing, Prototype, Shape, rust};
use crate::error::bail;
use crate::types::TypeExt;
use crate::{Context, Result, Runtime, declarations};

/// What is known of the code of a function.
#[derive(Clone, Debug)]
pub struct Code {
    /// Where it is entered.
    pub address: LoadAddress,
    /// The linker's name for it.
    pub symbol: Option<String>,
    /// What the debug information says of it.
    pub function: Option<Arc<Function>>,
}

impl Code {
    /// Whose rules it follows, given that it is called as a function of type `ty`.
    pub(super) fn rules(&self, cx: &mut dyn Context, ty: &Type) -> Rules {
        let is_rust = match self.function.as_ref().map(|function| &function.subprogram) {
            // The debug information leaves out `extern "C"`, but that is what a name is left unmangled for.
            Some(function) if function.language == Language::Rust => {
                !self.is_extern(cx).unwrap_or(function.linkage_name.is_none())
            }
            Some(_) => false,
            None => ty.language() == Language::Rust && self.has_rust_name(),
        };
        match cx.machine().runtime {
            _ if is_rust => Rules::Rust,
            Runtime::Microsoft => Rules::Microsoft,
            _ => Rules::Usual,
        }
    }

    /// Whether a Rust function is `extern "C"`, if its source says.
    pub(super) fn is_extern(&self, cx: &mut dyn Context) -> Option<bool> {
        let function = &self.function.as_ref()?.subprogram;
        if rust::is_standard(&function.qualified_name) && function.linkage_name.is_some() {
            return Some(false);
        }
        declarations::is_extern(cx, function)
    }

    fn has_rust_name(&self) -> bool {
        self.symbol.as_ref().is_none_or(|name| name.starts_with("_ZN") || name.starts_with("_R"))
    }

    fn is_marked_as_changed(&self) -> bool {
        let signature = self.function.as_ref().and_then(|function| function.subprogram.ty.signature());
        signature.is_some_and(|signature| !signature.follows_abi)
            || self.symbol.as_deref().is_some_and(scry_symbols::is_altered_copy)
    }

    /// The function, if an optimiser had it all to itself.
    fn optimised_local(&self) -> Option<&Function> {
        self.function.as_deref().filter(|function| function.is_optimized && !function.subprogram.is_external)
    }

    fn is_local_to_llvm(&self) -> bool {
        self.optimised_local().is_some_and(|function| !function.unit.producer.starts_with("GNU"))
    }

    /// Whether `shape` is a float that the convention keeps out of the registers that would suit it best.
    /// An optimiser uses those all the same, and leaves no mark.
    fn may_move_float(&self, cx: &dyn Context, shape: &Shape) -> bool {
        let Form::Scalars(leaves) = &shape.form else { return false };
        let machine = cx.machine();
        let has = |register| cx.target().view(register).is_some();
        let mut floats = leaves.iter().filter(|leaf| matches!(leaf.kind, Kind::Float | Kind::Vector));
        match machine.arch {
            Arch::X86 => self.optimised_local().is_some() && floats.next().is_some(),
            Arch::Arm if machine.float_argument_size == 0 => {
                self.is_local_to_llvm() && has("d0") && floats.next().is_some()
            }
            Arch::Riscv32 | Arch::Riscv64 => {
                let is_left_out = |size| size > machine.float_argument_size && size <= 8;
                self.is_local_to_llvm() && has("fa0") && floats.any(|leaf| is_left_out(leaf.size))
            }
            _ => false,
        }
    }

    /// Whether the function looks for its arguments, and leaves its result, where `layout` says.
    pub(super) fn is_callable(&self, cx: &dyn Context, call: Prototype<'_>, layout: &Layout) -> bool {
        let Some(function) = self.optimised_local() else {
            return self.function.is_none() || !self.is_marked_as_changed();
        };
        let arch = cx.machine().arch;
        let is_misplaced = |parameter: &Variable| {
            let size = parameter.ty.size().unwrap_or(0);
            let is_pointer = parameter.ty.pointee().or(parameter.ty.referent()).is_some();
            let pieces = parameter.location.evaluate(&mut AtEntry(function.entry), size);
            pieces.iter().any(|piece| match piece.place {
                Place::Memory(_) => false,
                _ if arch == Arch::X86 => true,
                Place::Register(_) => false,
                // LLVM leaves no mark when it passes what a pointer leads to instead, but the parameter is gone.
                _ => is_pointer,
            })
        };
        let mut parameters = function.scope(ScopeId::BODY).variables.iter().filter(|it| it.is_parameter);
        // On RISC-V, LLVM takes more registers before it turns to the stack.
        let may_spare_stack = matches!(arch, Arch::Riscv32 | Arch::Riscv64) && self.is_local_to_llvm();
        !(self.is_marked_as_changed()
            || parameters.any(is_misplaced)
            || may_spare_stack && layout.stack_size > 0
            || arch != Arch::X86 && call.arguments.iter().any(|shape| self.may_move_float(cx, shape))
            || arch == Arch::X86 && matches!(layout.result, Passing::Indirect(_))
            || self.may_move_float(cx, call.result))
    }

    /// Fails if the function may have left its result in another place than the convention's.
    pub(super) fn check_result(&self, cx: &dyn Context, shape: &Shape) -> Result<()> {
        if self.is_marked_as_changed() || self.may_move_float(cx, shape) {
            bail!("the optimiser has changed how this function returns");
        }
        Ok(())
    }

    /// Fails unless the function gives back the address of its result, on a machine where functions do.
    pub(super) fn check_result_address(&self) -> Result<()> {
        // Where no caller wants it, LLVM does not give it.
        if self.is_local_to_llvm() {
            bail!("it is in memory, and this optimised function need not say where");
        }
        Ok(())
    }
}

/// A frame that has just been entered. Only the kinds of its variables' places mean anything.
struct AtEntry(FileAddress);

impl LocationContext for AtEntry {
    fn load_bias(&mut self) -> u64 {
        0
    }

    fn read_memory(&mut self, _: LoadAddress, _: &mut [u8]) -> std::result::Result<(), Unavailable> {
        Ok(())
    }

    fn pc(&mut self) -> Option<FileAddress> {
        Some(self.0)
    }

    fn register(&mut self, _: u16) -> std::result::Result<Vec<u8>, Unavailable> {
        Ok(vec![0; 8])
    }

    fn frame_base(&mut self) -> std::result::Result<LoadAddress, Unavailable> {
        Ok(LoadAddress(0))
    }

    fn cfa(&mut self) -> std::result::Result<LoadAddress, Unavailable> {
        Ok(LoadAddress(0))
    }
}
