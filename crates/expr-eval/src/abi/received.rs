//! The arguments of a call that the program made, read at the function's first instruction.

use scry_symbols::Type;
use scry_target_api::LoadAddress;

use super::cpu::{Cpu, InFrame, Registers, gather};
use super::{Code, Home, Passing, convention, plan};
use crate::types::{TypeExt, completed};
use crate::{Context, Value};

/// The argument with this index, if the frame of `cx` has just entered `code` and that keeps to the convention.
pub fn received_argument(
    cx: &mut dyn Context,
    code: &Code,
    parameters: &[Type],
    index: usize,
) -> Option<Value> {
    let function = &code.function.as_ref()?.subprogram.ty;
    let result = completed(cx, &function.signature().filter(|it| it.is_prototyped)?.result);
    let plan = plan(cx, code, function, parameters, &result).ok()?;
    let Passing::Direct(pieces) = plan.layout.arguments.get(index)? else { return None };
    let pushed = convention(cx.machine()).ok()?.pushed_by_call();
    let cpu = &mut InFrame(cx);
    let on_stack = LoadAddress(cpu.word("sp").ok()?) + pushed;
    let mut bytes = gather(cpu, pieces, plan.arguments[index].size).ok()?;
    for (piece, home) in pieces {
        if let Home::Stack(offset) = *home {
            let part = cpu.read_memory(on_stack + offset, piece.size).ok()?;
            bytes.get_mut(piece.offset as usize..)?.iter_mut().zip(part).for_each(|(to, from)| *to = from);
        }
    }
    Some(Value::from_bytes(parameters[index].clone(), bytes))
}
