//! Scalars, and the arithmetic on them.

use scry_symbols::Type;

use super::Value;
use super::bits::extend;
use crate::error::bail;
use crate::float::{Float, FloatFormat, FloatOp};
use crate::syntax::ast::BinaryOp;
use crate::types::{Machine, Scalar, TypeExt, spelled};
use crate::{Context, Result};

/// A scalar's value.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    /// Extended to 128 bits as its sign asks.
    Integer {
        value: u128,
        signed: bool,
    },
    Float(Float),
}

impl Number {
    pub(crate) fn is_zero(self) -> bool {
        match self {
            Number::Integer { value, .. } => value == 0,
            Number::Float(float) => float.is_zero(),
        }
    }

    /// Converts as C does, except that a floating-point number out of range saturates.
    pub(crate) fn convert(self, to: Scalar) -> Number {
        match (self, to) {
            (Number::Integer { value, .. }, Scalar::Integer { bits, signed }) => {
                Number::Integer { value: extend(value, bits, signed), signed }
            }
            (Number::Float(float), Scalar::Integer { bits, signed }) => {
                Number::Integer { value: float.to_integer(bits.max(1) as usize, signed), signed }
            }
            (_, Scalar::Float(format)) => Number::Float(self.to_float(format)),
        }
    }

    pub(crate) fn to_float(self, format: FloatFormat) -> Float {
        match self {
            Number::Integer { value, signed } => Float::from_integer(format, value, signed),
            Number::Float(float) => float.convert(format),
        }
    }

    pub(crate) fn negated(self) -> Number {
        match self {
            Number::Integer { value, signed } => Number::Integer { value: value.wrapping_neg(), signed },
            Number::Float(float) => Number::Float(float.negated()),
        }
    }

    /// Applies an operator to two numbers of one type. An integer result has yet to be cut to that type.
    pub(crate) fn apply(self, op: BinaryOp, other: Number) -> Result<Number> {
        let truth = |order| Number::Integer { value: op.accepts(order).into(), signed: false };
        Ok(match (self, other) {
            (Number::Integer { value: a, signed }, Number::Integer { value: b, .. })
                if op.is_comparison() =>
            {
                truth(Some(if signed { (a as i128).cmp(&(b as i128)) } else { a.cmp(&b) }))
            }
            (Number::Integer { value: a, signed }, Number::Integer { value: b, .. }) => {
                Number::Integer { value: integer_operation(op, a, b, signed)?, signed }
            }
            (Number::Float(a), Number::Float(b)) => Number::Float(match op {
                BinaryOp::Add => a.apply(FloatOp::Add, b),
                BinaryOp::Sub => a.apply(FloatOp::Sub, b),
                BinaryOp::Mul => a.apply(FloatOp::Mul, b),
                BinaryOp::Div => a.apply(FloatOp::Div, b),
                BinaryOp::Rem => a.apply(FloatOp::Rem, b),
                _ => return Ok(truth(a.compare(b))),
            }),
            _ => bail!("The operands of {} differ in type.", op.spelling()),
        })
    }
}

/// Overflow wraps, and a shift by the width or more shifts everything out.
fn integer_operation(op: BinaryOp, a: u128, b: u128, signed: bool) -> Result<u128> {
    let shift = u32::try_from(b).unwrap_or(u32::MAX);
    Ok(match op {
        BinaryOp::Add => a.wrapping_add(b),
        BinaryOp::Sub => a.wrapping_sub(b),
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::Div | BinaryOp::Rem if b == 0 => bail!("Division by zero"),
        BinaryOp::Div if signed => (a as i128).wrapping_div(b as i128) as u128,
        BinaryOp::Div => a / b,
        BinaryOp::Rem if signed => (a as i128).wrapping_rem(b as i128) as u128,
        BinaryOp::Rem => a % b,
        BinaryOp::BitAnd => a & b,
        BinaryOp::BitOr => a | b,
        BinaryOp::Shl => a.unbounded_shl(shift),
        BinaryOp::Shr if signed => (a as i128).unbounded_shr(shift) as u128,
        BinaryOp::Shr => a.unbounded_shr(shift),
        _ => a ^ b,
    })
}

fn scalar_of(machine: Machine, ty: &Type) -> Result<Scalar> {
    match machine.scalar(ty) {
        Some(scalar) => Ok(scalar),
        None => {
            ty.known_size()?;
            bail!("A value of type `{}' is not a number.", spelled(ty))
        }
    }
}

impl Value {
    /// A temporary of a scalar type, converted from `number`.
    pub(crate) fn from_number(machine: Machine, ty: &Type, number: Number) -> Result<Value> {
        let bits = match number.convert(scalar_of(machine, ty)?) {
            _ if ty.is_bool() => (!number.is_zero()).into(),
            Number::Integer { value, .. } => value,
            Number::Float(float) => float.bits(),
        };
        Ok(Value::integer(machine, ty.clone(), bits))
    }

    /// The number that a scalar holds.
    pub(crate) fn number(&self, cx: &mut dyn Context) -> Result<Number> {
        let machine = cx.machine();
        let scalar = scalar_of(machine, &self.ty)?;
        let raw = machine.order.decode(&self.bytes(cx)?);
        Ok(match scalar {
            Scalar::Integer { bits, signed } => Number::Integer { value: extend(raw, bits, signed), signed },
            Scalar::Float(format) => Number::Float(Float::from_bits(format, raw)),
        })
    }

    /// A scalar as an integer. A floating-point number is truncated.
    pub fn to_integer(&self, cx: &mut dyn Context) -> Result<i128> {
        Ok(match self.referent(cx)?.number(cx)? {
            Number::Integer { value, .. } => value as i128,
            Number::Float(float) => float.to_integer(128, true) as i128,
        })
    }

    /// Whether a scalar is other than zero.
    pub fn truth(&self, cx: &mut dyn Context) -> Result<bool> {
        let value = self.referent(cx)?;
        Ok(value.implicit_target().is_some() || !value.number(cx)?.is_zero())
    }

    /// The bits of an integer, a pointer or a reference, with zeros above them.
    pub(crate) fn to_bits(&self, cx: &mut dyn Context) -> Result<u128> {
        let order = cx.target().byte_order;
        Ok(order.decode(&self.bytes(cx)?))
    }
}
