//! The results of the program's own calls, for `finish` and `return`.

use scry_expr_eval::{Code, ForcedResult, Value};
use scry_symbols::{Type, TypeKind};

use crate::stack::Frame;
use crate::{Debugger, Error, FrameId, FrameKind, Result, ThreadNumber};

/// A function that was really called, and so leaves its result where the convention says.
pub(crate) struct Returning {
    code: Code,
    ty: Type,
}

impl Debugger {
    /// The function of a frame, if it has debug information and was not inlined.
    pub(crate) fn returning(&self, frame: &Frame) -> Option<Returning> {
        let function = frame.function().cloned().filter(|_| frame.kind != FrameKind::Inline)?;
        let code = self.code_at(function.entry.loaded(frame.module()?.bias));
        Some(Returning {
            ty: function.subprogram.ty.clone(),
            code: Code { function: Some(function), ..code },
        })
    }

    /// What `function` has just returned or why that cannot be known, unless it returns nothing.
    pub(crate) fn returned_value(
        &mut self,
        thread: ThreadNumber,
        function: &Returning,
    ) -> Option<Result<Value, String>> {
        let TypeKind::Function(signature) = function.ty.kind() else { return None };
        if matches!(signature.result.stripped().kind(), TypeKind::Void) {
            return None;
        }
        let mut read = || -> Result<Value> {
            let mut scope = self.scope(Some(self.paused_frame_id(thread, 0)?))?;
            let Returning { code, ty } = function;
            let register = scry_expr_eval::result_address_register(&mut scope, code, ty);
            let given = register.and_then(|name| scope.debugger.target.register_at_call(thread, code, name));
            Ok(scry_expr_eval::returned_value(&mut scope, code, ty, given)?)
        };
        Some(read().map_err(|error| error.to_string()))
    }

    /// Evaluates the operand of `return` as a result of the frame's function.
    pub(crate) fn prepare_result(&mut self, id: FrameId, text: &str) -> Result<ForcedResult> {
        let frame = self.frame(id)?;
        let function = self.returning(&frame);
        let code = self.code_at(frame.machine.pc);
        let mut scope = self.scope(Some(id))?;
        let value = match &function {
            Some(function) => scry_expr_eval::evaluate_result(&mut scope, text, &function.ty)?,
            None => scry_expr_eval::evaluate(&mut scope, text)?,
        };
        Ok(match function {
            Some(function) => ForcedResult::new(&mut scope, &function.code, &function.ty, &value)?,
            None if text.trim_start().starts_with('(') => {
                ForcedResult::of_own_type(&mut scope, &code, &value)?
            }
            None => {
                return Err(Error::other(
                    "Return value type not available for selected stack frame.\n\
                     Please use an explicit cast of the value to return.",
                ));
            }
        })
    }

    /// Puts a result where the caller, which is now the innermost frame, expects it.
    pub(crate) fn store_result(&mut self, thread: ThreadNumber, result: &ForcedResult) -> Result<()> {
        Ok(result.store(&mut self.scope(Some(self.paused_frame_id(thread, 0)?))?)?)
    }
}
