//! Stepping through the routines that a compiler uses as a part of another function.
//!
//! They are reached by a call, but do not come back as one does. RISC-V's make and take down their caller's
//! frame, and Thumb's return to a case of the `switch` whose table follows the call.

use scry_target_api::{Arch, LoadAddress, Motion};

use super::{Cause, Plan, Verdict, Walker};
use crate::Result;
use crate::target::Target;

const PREFIXES: [&str; 3] = ["__riscv_save_", "__riscv_restore_", "__gnu_thumb1_case_"];

pub(super) fn is_helper(target: &Target, address: LoadAddress) -> bool {
    let loaded = target.modules.at(address).filter(|loaded| {
        matches!(loaded.module.arch(), Arch::Arm | Arch::Riscv32 | Arch::Riscv64) && !loaded.is_system()
    });
    let symbol = loaded.and_then(|loaded| loaded.module.symbol_at(address.in_file(loaded.bias)));
    symbol.is_some_and(|symbol| PREFIXES.iter().any(|prefix| symbol.name.starts_with(prefix)))
}

/// Steps from a helper, or from the call of one, until the thread is out of it.
pub(super) struct ThroughHelper;

impl Plan for ThroughHelper {
    fn motion(&self) -> Motion {
        Motion::Step
    }

    fn decide(&mut self, thread: &mut Walker<'_>, cause: Cause) -> Result<Verdict> {
        let pc = thread.pc()?;
        Ok(match cause {
            Cause::Landed => Verdict::Landed,
            _ if cause == Cause::Start || is_helper(thread.target, pc) => Verdict::GoOn,
            _ => Verdict::Done,
        })
    }
}
