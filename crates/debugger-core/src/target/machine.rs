//! How the program uses its processor, as the evaluator wants to know it.

use std::sync::Arc;

use scry_expr_eval::{Machine, Runtime};
use scry_symbols::Module;
use scry_target_api::{Arch, LoadAddress, Os, TargetDescription};

use super::Target;
use crate::{Result, arch};

impl Target {
    /// The program's file decides, since a stub may not know what system it stands for.
    pub(crate) fn machine(&self) -> Machine {
        let module = self.modules.iter().next().map(|loaded| &*loaded.module);
        let of_process = self.process.as_ref().map(|process| process.description.os);
        Machine {
            arch: self.known_arch().unwrap_or(Arch::X86_64),
            order: self.byte_order(),
            os: module.map(Module::os).or(of_process).unwrap_or(Os::Unknown),
            runtime: module.map_or(Runtime::Usual, runtime_of),
            float_argument_size: module.map_or(0, Module::float_argument_size),
            uses_neon: module.is_some_and(Module::uses_neon),
        }
    }

    /// The process's registers, or without one those that the program's architecture usually has.
    pub(crate) fn likely_description(&self) -> Result<Arc<TargetDescription>> {
        self.description().or_else(|_| Ok((arch::of(self.arch()?)?.usual_registers)().into()))
    }

    /// What a pointer to the function at `code` holds.
    pub(crate) fn function_pointer(&self, code: LoadAddress) -> LoadAddress {
        LoadAddress(code.0 | u64::from(self.is_thumb(code)))
    }
}

fn runtime_of(program: &Module) -> Runtime {
    if crate::android::is_for_android(program) {
        Runtime::Bionic
    } else if program.os() == Os::Windows && !is_from_mingw(program) {
        Runtime::Microsoft
    } else {
        Runtime::Usual
    }
}

/// MinGW's start-up code is in every program that it links.
fn is_from_mingw(program: &Module) -> bool {
    !program.symbols_named("_pei386_runtime_relocator").is_empty()
}
