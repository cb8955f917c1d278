//! Calls into the program, and the results of calls.

use scry_expr_eval::Value;
use scry_symbols::{Subprogram, TypeKind};
use scry_target_api::LoadAddress;

use crate::{Debugger, Error, FrameId, Result, ThreadNumber};

const NO_CONVENTION: &str = "Scry does not know this target's calling convention.";

impl Debugger {
    /// What `function` has just returned, or `None` if it returns nothing.
    pub(crate) fn returned_value(
        &mut self,
        _: ThreadNumber,
        function: &Subprogram,
    ) -> Option<Result<Value, String>> {
        (!matches!(function.return_type().kind(), TypeKind::Void)).then(|| Err(NO_CONVENTION.into()))
    }

    /// Evaluates the operand of `return` as a result of the frame's function.
    pub(crate) fn prepare_result(&mut self, _: FrameId, _: &str) -> Result<Value> {
        Err(Error::other(NO_CONVENTION))
    }

    /// Puts a result where the caller expects it.
    pub(crate) fn store_result(&mut self, _: ThreadNumber, _: &Value) -> Result<()> {
        Err(Error::other(NO_CONVENTION))
    }

    /// Calls a function that takes nothing and returns an address.
    pub(crate) fn call_address(&mut self, _: FrameId, _: LoadAddress) -> Result<LoadAddress> {
        Err(Error::other(NO_CONVENTION))
    }
}
