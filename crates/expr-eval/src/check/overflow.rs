//! Rust's integer arithmetic, which has no promotions and in which overflow is an error.

use scry_symbols::Type;

use super::Checker;
use crate::Value;
use crate::error::bail;
use crate::ir::Node;
use crate::syntax::ast::BinaryOp;
use crate::types::{Scalar, TypeExt, spelled};
use crate::value::bits::extend;
use crate::value::number::Number;

/// The exact result of an operation on two integers of one type, if 128 bits hold it.
fn exact(op: BinaryOp, a: u128, b: u128, signed: bool) -> Option<u128> {
    let (x, y) = (a as i128, b as i128);
    match (op, signed) {
        (BinaryOp::Add, true) => x.checked_add(y).map(i128::cast_unsigned),
        (BinaryOp::Sub, true) => x.checked_sub(y).map(i128::cast_unsigned),
        (_, true) => x.checked_mul(y).map(i128::cast_unsigned),
        (BinaryOp::Add, false) => a.checked_add(b),
        (BinaryOp::Sub, false) => a.checked_sub(b),
        (_, false) => a.checked_mul(b),
    }
}

impl Checker<'_> {
    /// The width and sign of one of Rust's integer types, in a Rust expression. A loop is C, and must compile.
    pub(super) fn rust_integer(&self, ty: &Type) -> Option<(u32, bool)> {
        match self
            .machine
            .scalar(ty)
            .filter(|_| self.is_rust() && self.loop_depth == 0 && ty.encoding().is_some() && !ty.is_bool())?
        {
            Scalar::Integer { bits, signed } => Some((bits, signed)),
            Scalar::Float(_) => None,
        }
    }

    /// A type that holds every value of a signed and an unsigned type, unless one of them does.
    pub(super) fn widened_for_both(&self, a: &Type, b: &Type) -> Option<Type> {
        let (a, b) = (self.rust_integer(a)?, self.rust_integer(b)?);
        let (unsigned, signed) = if a.1 { (b, a) } else { (a, b) };
        self.machine
            .rust_type(&format!("i{}", 2 * unsigned.0))
            .filter(|_| a.1 != b.1 && unsigned.0 >= signed.0)
    }

    /// `left op right` in the type of `left`.
    pub(super) fn without_overflow(&self, op: BinaryOp, left: Node, right: Node) -> Node {
        use BinaryOp::*;
        let (machine, ty) = (self.machine, left.ty.clone());
        let Some((bits, signed)) =
            self.rust_integer(&ty).filter(|_| matches!(op, Add | Sub | Mul | Div | Rem | Shl | Shr))
        else {
            return Node::binary(op, left, right, ty);
        };
        Node::intrinsic(ty.clone(), vec![left, right], move |cx, operands| {
            let (a, b) = (operands[0].to_integer(cx)? as u128, operands[1].to_integer(cx)? as u128);
            let fits = match op {
                Shl | Shr => b < bits.into(),
                // Only the least value by -1 overflows. Zero has an error of its own.
                Div | Rem => !(signed && b == u128::MAX && a == u128::MAX << (bits - 1)),
                _ => exact(op, a, b, signed).is_some_and(|result| extend(result, bits, signed) == result),
            };
            if !fits {
                bail!(
                    "The operator {} overflows `{}'. Widen an operand with `as'.",
                    op.spelling(),
                    spelled(&ty)
                );
            }
            Value::from_number(machine, &ty, operands[0].number(cx)?.apply(op, operands[1].number(cx)?)?)
        })
    }

    /// `value`, or an error if it is an integer that `ty` cannot hold.
    pub(super) fn within_range(&self, value: Node, ty: &Type) -> Node {
        let (Some(Scalar::Integer { bits: had, signed: was_signed }), Some((bits, signed))) =
            (self.machine.scalar(&value.ty), self.rust_integer(ty))
        else {
            return value;
        };
        if was_signed == signed && had <= bits || signed && had < bits {
            return value;
        }
        let name = spelled(ty);
        Node::intrinsic(value.ty.clone(), vec![value], move |cx, value| match value[0].number(cx)? {
            Number::Integer { value: number, .. }
                if extend(number, bits, signed) != number || was_signed != signed && (number as i128) < 0 =>
            {
                bail!("The value does not fit in `{name}'.")
            }
            _ => Ok(value[0].clone()),
        })
    }
}
