//! Stepping through the glue between a call and the function that it means.

use scry_symbols::SymbolKind;
use scry_target_api::{LoadAddress, Motion};

use super::instruction::skip_if_call;
use super::{Cause, Plan, Verdict, Walker};
use crate::Result;
use crate::target::{Role, Target};

/// How the names of C++ thunks, which adjust `this` or a result, and of retpolines begin.
const THUNKS: [&str; 5] = ["_ZTh", "_ZTv", "_ZTc", "__x86_indirect_thunk", "__llvm_retpoline"];

/// Whether this is a linker's name for code that extends a branch's reach or changes the instruction set.
fn is_veneer(name: &str) -> bool {
    let by_gnu = ["_veneer", "_from_thumb", "_from_arm"].iter().any(|end| name.ends_with(end));
    let by_lld = ["__ARM", "__Thumb", "__AArch64"].iter().any(|start| name.starts_with(start));
    by_gnu && name.starts_with("__") || by_lld && name.contains("Thunk_")
}

/// Whether `address` is in a PLT stub, a veneer or a thunk.
pub(super) fn is_trampoline(target: &Target, address: LoadAddress) -> bool {
    let Some(loaded) = target.modules.at(address) else { return false };
    let address = address.in_file(loaded.bias);
    if loaded.module.is_stub_code(address) {
        return true;
    }
    if loaded.module.is_thunk(address) {
        return true;
    }
    // Looking for a symbol could open a system library's debug file, which is not worth a thunk.
    let symbol = if loaded.is_system() { None } else { loaded.module.symbol_at(address) };
    symbol.is_some_and(|symbol| {
        matches!(symbol.kind, SymbolKind::Stub { .. })
            || THUNKS.iter().any(|start| symbol.name.starts_with(start))
            || is_veneer(&symbol.name)
    })
}

/// Follows jumps until the thread is in real code. An unresolved PLT slot leads into the dynamic
/// loader, which calls its look-up code and any ifunc resolver, and then jumps to the function.
pub(super) struct Trampoline;

impl Plan for Trampoline {
    fn motion(&self) -> Motion {
        Motion::Step
    }

    fn decide(&mut self, thread: &mut Walker<'_>, cause: Cause) -> Result<Verdict> {
        let pc = thread.pc()?;
        if cause == Cause::Landed {
            Ok(Verdict::Landed)
        } else if thread.target.modules.at(pc).is_some_and(|loaded| loaded.role == Role::Interpreter) {
            skip_if_call(thread)
        } else if is_trampoline(thread.target, pc) {
            Ok(Verdict::GoOn)
        } else {
            Ok(Verdict::Done)
        }
    }
}
