//! Whether a function keeps to the convention. An optimiser that sees all of its callers need not.

use std::sync::Arc;

use scry_symbols::{Function, Language, LocationContext, Place, ScopeId, Type, Unavailable};
use scry_target_api::{FileAddress, LoadAddress};

use crate::Result;
use crate::error::bail;
use crate::types::TypeExt;

/// What gcc adds to the name of a copy of a function that has other parameters or no result.
const CLONE_MARKS: [&str; 3] = [".isra", ".constprop", ".part"];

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
    pub(super) fn language(&self, ty: &Type) -> Language {
        match self.function.as_ref().map(|function| &function.subprogram) {
            // The debug information leaves out `extern "C"`, but that is what a name is left unmangled for.
            Some(function) if function.language == Language::Rust && function.linkage_name.is_none() => {
                Language::C
            }
            Some(function) => function.language,
            None if ty.language() == Language::Rust && !self.has_rust_name() => Language::C,
            None => ty.language(),
        }
    }

    fn has_rust_name(&self) -> bool {
        self.symbol.as_ref().is_none_or(|name| name.starts_with("_ZN") || name.starts_with("_R"))
    }

    fn is_marked_as_changed(&self) -> bool {
        let signature = self.function.as_ref().and_then(|function| function.subprogram.ty.signature());
        signature.is_some_and(|signature| !signature.follows_abi)
            || self.symbol.as_ref().is_some_and(|name| CLONE_MARKS.iter().any(|mark| name.contains(mark)))
    }

    /// The function, if an optimiser had it all to itself.
    fn optimised_local(&self) -> Option<&Function> {
        self.function.as_deref().filter(|function| function.is_optimized && !function.subprogram.is_external)
    }

    /// Fails if the function may look for its arguments in other places than the convention's.
    pub(super) fn check_callable(&self, name: &str) -> Result<()> {
        // LLVM leaves no mark when it passes what a pointer leads to instead, but the parameter is gone.
        let lost_a_parameter = self.optimised_local().is_some_and(lost_a_parameter);
        if lost_a_parameter || self.function.is_some() && self.is_marked_as_changed() {
            bail!("Cannot call {name}: the optimiser has changed its parameters or its result.");
        }
        Ok(())
    }

    /// Fails if the function may have left its result in another place than the convention's.
    pub(super) fn check_result(&self, is_indirect: bool) -> Result<()> {
        if self.is_marked_as_changed() {
            bail!("the optimiser has changed how this function returns");
        }
        // Where no caller wants that address back, LLVM does not give it.
        let is_from_llvm = |function: &Function| !function.unit.producer.starts_with("GNU");
        if is_indirect && self.optimised_local().is_some_and(is_from_llvm) {
            bail!("it is in memory, and this optimised function need not say where");
        }
        Ok(())
    }
}

fn lost_a_parameter(function: &Function) -> bool {
    let parameters = function.scope(ScopeId::BODY).variables.iter().filter(|variable| variable.is_parameter);
    parameters.filter(|parameter| parameter.ty.pointee().or(parameter.ty.referent()).is_some()).any(
        |parameter| {
            let pieces =
                parameter.location.evaluate(&mut AtEntry(function.entry), parameter.ty.size().unwrap_or(0));
            !pieces.iter().all(|piece| matches!(piece.place, Place::Register(_) | Place::Memory(_)))
        },
    )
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
