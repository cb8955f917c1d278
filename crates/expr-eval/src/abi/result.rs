//! The result of a call that the program made: read for `finish`, and written for `return`.

use scry_symbols::Type;
use scry_target_api::LoadAddress;

use super::cpu::{InFrame, Registers, gather, scatter};
use super::shape::Rules;
use super::x86::check_x87;
use super::{Code, Home, Kind, Leaf, Passing, Prototype, Shape, convention, rust};
use crate::error::bail;
use crate::types::{self, TypeExt, completed};
use crate::{Context, Error, Result, Value};

fn passing(cx: &mut dyn Context, code: &Code, function: &Type) -> Result<(Type, Shape, Passing)> {
    let result = function.signature().map_or_else(Type::void, |signature| completed(cx, &signature.result));
    let (machine, signature) = (cx.machine(), function.signature());
    let has_this = signature.is_some_and(|it| it.has_this);
    let rules = code.rules(cx, function);
    let shape = Shape::of_result(cx, &result, rules, has_this)?;
    let named = signature.filter(|it| it.is_variadic && it.is_prototyped).map(|_| 0);
    let passing = convention(machine)?.lay_out(Prototype { named, ..Prototype::new(&[], &shape) })?.result;
    code.check_result(cx, &shape)?;
    if rules == Rules::Rust && rust::is_own_structure(&result) && code.is_extern(cx).is_none() {
        let in_c = Shape::of_result(cx, &result, Rules::Usual, false)?;
        if !is_same_place(&convention(machine)?.lay_out(Prototype::new(&[], &in_c))?.result, &passing) {
            bail!("only the source, which is missing, says whether this function is extern \"C\"");
        }
    }
    Ok((result, shape, passing))
}

fn is_same_place(a: &Passing, b: &Passing) -> bool {
    let places = |pieces: &[(Leaf, Home)]| {
        pieces.iter().map(|(piece, home)| (piece.offset, *home)).collect::<Vec<_>>()
    };
    match (a, b) {
        (Passing::Direct(a), Passing::Direct(b)) => places(a) == places(b),
        _ => a == b,
    }
}

/// The register that told `code` where to put its result, if the result is in memory and functions on this
/// machine do not give that address back.
pub fn result_address_register(cx: &mut dyn Context, code: &Code, function: &Type) -> Option<&'static str> {
    let is_lost = convention(cx.machine()).ok()?.result_address().is_none();
    match passing(cx, code, function).ok()? {
        (.., Passing::Indirect(Home::Register(name))) if is_lost => Some(name),
        _ => None,
    }
}

/// What `code`, whose type is `function`, has just returned to the frame of `cx`. `given` is what was in its
/// [`result_address_register`], if that is known. An error says, as the end of a sentence, why the value
/// cannot be known.
pub fn returned_value(
    cx: &mut dyn Context,
    code: &Code,
    function: &Type,
    given: Option<LoadAddress>,
) -> Result<Value> {
    match passing(cx, code, function)? {
        (ty, shape, Passing::Direct(pieces)) => {
            Ok(Value::from_bytes(ty, gather(&mut InFrame(cx), &pieces, shape.size)?))
        }
        (ty, _, Passing::Indirect(_)) => {
            let address = match (given, convention(cx.machine())?.result_address()) {
                (Some(address), _) => address,
                (None, Some(register)) => {
                    code.check_result_address()?;
                    LoadAddress(InFrame(cx).word(register)?)
                }
                (None, None) => bail!("it is in memory, and the caller's code does not show where"),
            };
            Value::in_memory(ty, address).frozen(cx)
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
                if pieces.iter().any(|(piece, _)| piece.kind == Kind::X87) {
                    check_x87(&mut InFrame(cx)).map_err(|why| refusal(why.to_string()))?;
                }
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
