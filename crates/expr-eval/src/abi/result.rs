//! The result of a call that the program made: read for `finish`, and written for `return`.

use scry_symbols::Type;
use scry_target_api::LoadAddress;

use super::call::scatter;
use super::cpu::{InFrame, Registers};
use super::{Code, Home, Leaf, Passing, Shape, convention};
use crate::error::bail;
use crate::types::{self, TypeExt, completed};
use crate::{Context, Error, Result, Value};

fn passing(cx: &mut dyn Context, code: &Code, function: &Type) -> Result<(Type, Shape, Passing)> {
    let result = function.signature().map_or_else(Type::void, |signature| completed(cx, &signature.result));
    let shape = Shape::of(cx, &result, code.language(function))?;
    let passing = convention(cx.target().arch)?.lay_out(&[], &shape)?.result;
    code.check_result(matches!(passing, Passing::Indirect(_)))?;
    Ok((result, shape, passing))
}

/// What `code`, whose type is `function`, has just returned to the frame of `cx`. An error says, as the
/// end of a sentence, why that cannot be known.
pub fn returned_value(cx: &mut dyn Context, code: &Code, function: &Type) -> Result<Value> {
    match passing(cx, code, function)? {
        (ty, shape, Passing::Direct(pieces)) => {
            Ok(Value::from_bytes(ty, InFrame(cx).gather(&pieces, shape.size)?))
        }
        (ty, _, Passing::Indirect(_)) => {
            let Some(register) = convention(cx.target().arch)?.result_address() else {
                bail!("it is in memory, and functions on this machine do not say where");
            };
            Value::in_memory(ty, LoadAddress(InFrame(cx).word(register)?)).frozen(cx)
        }
    }
}

/// A value that a function is being made to return.
pub struct ForcedResult {
    pieces: Vec<(Leaf, Home)>,
    bytes: Vec<u8>,
}

impl ForcedResult {
    /// Converts `value` to the result of `code`, whose type is `function`. Nothing changes yet.
    pub fn new(cx: &mut dyn Context, code: &Code, function: &Type, value: &Value) -> Result<ForcedResult> {
        let refusal = |why| Error::new(format!("Cannot set the result: {why}."));
        match passing(cx, code, function).map_err(|why| refusal(why.to_string()))? {
            (ty, ..) if ty.is_void() => Ok(ForcedResult { pieces: Vec::new(), bytes: Vec::new() }),
            (ty, _, Passing::Direct(pieces)) => {
                Ok(ForcedResult { pieces, bytes: value.cast(cx, &ty)?.bytes(cx)? })
            }
            (_, _, Passing::Indirect(_)) => {
                Err(refusal("it goes in memory, at an address that is no longer known".into()))
            }
        }
    }

    /// The same where nothing but the value's own type says what `code` returns.
    pub fn of_own_type(cx: &mut dyn Context, code: &Code, value: &Value) -> Result<ForcedResult> {
        ForcedResult::new(cx, code, &types::unprototyped_function(value.ty().clone(), None), value)
    }

    /// Puts it where the frame of `cx`, which has just been returned to, expects it.
    pub fn store(&self, cx: &mut dyn Context) -> Result<()> {
        scatter(&mut InFrame(cx), &self.pieces, &self.bytes)
    }
}
