//! Arithmetic. Where C leaves a result undefined, it is the interpreter's.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use scry_symbols::Type;

use super::control::Lowering;
use super::unit::Unit;
use crate::error::bail;
use crate::float::FloatFormat;
use crate::interpret::Interpreter;
use crate::ir::{Node, Op};
use crate::syntax::ast::BinaryOp;
use crate::types::{Scalar, TypeExt, spelled};
use crate::value::bits::extend;
use crate::{Error, Result};

/// A type that Cranelift can compute with.
#[derive(Clone, Copy)]
pub(super) struct Numeric {
    pub ty: clif::Type,
    pub signed: bool,
}

impl Unit<'_> {
    pub(super) fn numeric(&self, ty: &Type) -> Option<Numeric> {
        let (ty, signed) = match self.machine.scalar(ty)? {
            Scalar::Integer { bits, signed } => (clif::Type::int(bits as u16)?, signed),
            Scalar::Float(FloatFormat::Single) => (types::F32, true),
            Scalar::Float(FloatFormat::Double) => (types::F64, true),
            Scalar::Float(_) => return None,
        };
        Some(Numeric { ty, signed })
    }
}

impl Lowering<'_, '_> {
    pub(super) fn numeric(&self, ty: &Type) -> Option<Numeric> {
        self.unit.numeric(ty)
    }

    pub(super) fn require_numeric(&self, ty: &Type) -> Result<Numeric> {
        self.numeric(ty)
            .ok_or_else(|| Error::new(format!("Compiled code cannot compute with `{}'.", spelled(ty))))
    }

    pub(super) fn word_type(&self) -> clif::Type {
        self.unit.backend.isa.pointer_type()
    }

    pub(super) fn word(&mut self, value: u64) -> clif::Value {
        self.integer(self.word_type(), value.into())
    }

    /// The number of type `ty` that has these bits.
    pub(super) fn integer(&mut self, ty: clif::Type, bits: u128) -> clif::Value {
        match ty {
            types::F32 => self.b.ins().f32const(Ieee32::with_bits(bits as u32)),
            types::F64 => self.b.ins().f64const(Ieee64::with_bits(bits as u64)),
            types::I128 => {
                let (low, high) = (self.integer(types::I64, bits), self.integer(types::I64, bits >> 64));
                self.b.ins().iconcat(low, high)
            }
            _ => self.b.ins().iconst(ty, extend(bits, ty.bits(), false) as i64),
        }
    }

    pub(super) fn number(&mut self, node: &Node) -> Result<clif::Value> {
        if let Some((numeric, bits)) = self.numeric(&node.ty).zip(self.unchanging(node)) {
            return Ok(self.integer(numeric.ty, bits));
        }
        self.within(node, |this| this.lower(node).and_then(|place| this.read(place, &node.ty)))
    }

    /// The bits of a variable or a member of one, if the run changes nothing and so need not load it.
    fn unchanging(&mut self, node: &Node) -> Option<u128> {
        let mut whole = node;
        while let Op::Part { object, .. } = &whole.op {
            whole = object;
        }
        if !self.unit.survey.only_reads() || !matches!(whole.op, Op::Variable(_) | Op::Constant(_)) {
            return None;
        }
        Interpreter::new(self.unit.cx, true).run(node).ok()?.to_bits(self.unit.cx).ok()
    }

    /// An integer, made as wide as an address.
    pub(super) fn number_as_word(&mut self, node: &Node) -> Result<clif::Value> {
        let (value, from) = (self.number(node)?, self.require_numeric(&node.ty)?);
        self.convert(value, from, Numeric { ty: self.word_type(), ..from })
    }

    pub(super) fn resize(&mut self, value: clif::Value, signed: bool, to: clif::Type) -> clif::Value {
        match self.b.func.dfg.value_type(value).bits().cmp(&to.bits()) {
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.b.ins().ireduce(to, value),
            std::cmp::Ordering::Less if signed => self.b.ins().sextend(to, value),
            std::cmp::Ordering::Less => self.b.ins().uextend(to, value),
        }
    }

    pub(super) fn is_nonzero(&mut self, value: clif::Value, from: Numeric) -> clif::Value {
        let zero = self.integer(from.ty, 0);
        self.compare(BinaryOp::Ne, from, value, zero)
    }

    fn convert(&mut self, value: clif::Value, from: Numeric, to: Numeric) -> Result<clif::Value> {
        Ok(match (from.ty, to.ty) {
            (a, b) if a.is_int() && b.is_int() => self.resize(value, from.signed, b),
            (types::F32, types::F64) => self.b.ins().fpromote(to.ty, value),
            (types::F64, types::F32) => self.b.ins().fdemote(to.ty, value),
            (a, b) if a == b => value,
            (types::I128, _) | (_, types::I128) => {
                bail!("Compiled code cannot convert between 128-bit integers and floating point.")
            }
            (types::I64, _) if !from.signed => self.b.ins().fcvt_from_uint(to.ty, value),
            (a, _) if a.is_int() => {
                let wide = self.resize(value, from.signed, types::I64);
                self.b.ins().fcvt_from_sint(to.ty, wide)
            }
            (_, types::I64) if to.signed => self.b.ins().fcvt_to_sint_sat(to.ty, value),
            (_, types::I64) => self.b.ins().fcvt_to_uint_sat(to.ty, value),
            _ => {
                let magnitude = 1i128 << (to.ty.bits() - u32::from(to.signed));
                let bounds = [if to.signed { -magnitude } else { 0 }, magnitude - 1];
                let [least, most] = bounds.map(|bound| self.integer(types::I64, bound as u128));
                let wide = self.b.ins().fcvt_to_sint_sat(types::I64, value);
                let wide = self.b.ins().smax(wide, least);
                let wide = self.b.ins().smin(wide, most);
                self.b.ins().ireduce(to.ty, wide)
            }
        })
    }

    pub(super) fn arithmetic(&mut self, node: &Node) -> Result<clif::Value> {
        let (to, first) = (self.require_numeric(&node.ty)?, node.operands()[0]);
        let (left, mut from) = (self.number(first)?, self.require_numeric(&first.ty)?);
        let value = match &node.op {
            Op::Negate(_) if from.ty.is_float() => self.b.ins().fneg(left),
            Op::Negate(_) => self.b.ins().ineg(left),
            Op::Offset(_, distance) => {
                let distance = self.number_as_word(distance)?;
                let distance = self.resize(distance, true, from.ty);
                self.b.ins().iadd(left, distance)
            }
            Op::Binary(op @ (BinaryOp::Shl | BinaryOp::Shr), _, count) => {
                self.shift(*op, from, left, count)?
            }
            Op::Binary(op, _, second) => {
                let right = self.number(second)?;
                let right = self.convert(right, self.require_numeric(&second.ty)?, from)?;
                if op.is_comparison() {
                    let operands = std::mem::replace(&mut from, TRUTH);
                    self.compare(*op, operands, left, right)
                } else {
                    self.binary(*op, from, left, right)?
                }
            }
            _ => left,
        };
        if node.ty.is_bool() {
            let truth = self.is_nonzero(value, from);
            return self.convert(truth, TRUTH, to);
        }
        self.convert(value, from, to)
    }

    fn compare(&mut self, op: BinaryOp, of: Numeric, left: clif::Value, right: clif::Value) -> clif::Value {
        let (float, signed) = match op {
            BinaryOp::Eq => (FloatCC::Equal, IntCC::Equal),
            BinaryOp::Ne => (FloatCC::NotEqual, IntCC::NotEqual),
            BinaryOp::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
            BinaryOp::Le => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
            BinaryOp::Gt => (FloatCC::GreaterThan, IntCC::SignedGreaterThan),
            _ => (FloatCC::GreaterThanOrEqual, IntCC::SignedGreaterThanOrEqual),
        };
        match of.ty.is_float() {
            true => self.b.ins().fcmp(float, left, right),
            false => self.b.ins().icmp(if of.signed { signed } else { signed.unsigned() }, left, right),
        }
    }

    fn binary(
        &mut self,
        op: BinaryOp,
        of: Numeric,
        left: clif::Value,
        right: clif::Value,
    ) -> Result<clif::Value> {
        Ok(match (op, of.ty.is_float()) {
            (BinaryOp::Add, true) => self.b.ins().fadd(left, right),
            (BinaryOp::Sub, true) => self.b.ins().fsub(left, right),
            (BinaryOp::Mul, true) => self.b.ins().fmul(left, right),
            (BinaryOp::Div, true) => self.b.ins().fdiv(left, right),
            (_, true) => bail!("Compiled code cannot apply {} to floating-point numbers.", op.spelling()),
            (BinaryOp::Add, _) => self.b.ins().iadd(left, right),
            (BinaryOp::Sub, _) => self.b.ins().isub(left, right),
            (BinaryOp::Mul, _) => self.b.ins().imul(left, right),
            (BinaryOp::BitAnd, _) => self.b.ins().band(left, right),
            (BinaryOp::BitOr, _) => self.b.ins().bor(left, right),
            (BinaryOp::BitXor, _) => self.b.ins().bxor(left, right),
            _ => self.divide(op, of, left, right)?,
        })
    }

    fn divide(
        &mut self,
        op: BinaryOp,
        of: Numeric,
        left: clif::Value,
        right: clif::Value,
    ) -> Result<clif::Value> {
        if of.ty == types::I128 {
            bail!("Compiled code cannot divide 128-bit integers.");
        }
        let possible = self.is_nonzero(right, of);
        self.fail_unless(possible, "Division by zero")?;
        Ok(match (op, of.signed) {
            (BinaryOp::Rem, true) => self.b.ins().srem(left, right),
            (BinaryOp::Rem, false) => self.b.ins().urem(left, right),
            (_, false) => self.b.ins().udiv(left, right),
            (_, true) => {
                // Dividing the least integer by -1 would trap, where negating it wraps.
                let (one, minus_one) = (self.integer(of.ty, 1), self.integer(of.ty, u128::MAX));
                let negates = self.b.ins().icmp(IntCC::Equal, right, minus_one);
                let negated = self.b.ins().ineg(left);
                let (left, right) =
                    (self.b.ins().select(negates, negated, left), self.b.ins().select(negates, one, right));
                self.b.ins().sdiv(left, right)
            }
        })
    }

    /// A shift by the width or more shifts everything out.
    fn shift(&mut self, op: BinaryOp, of: Numeric, value: clif::Value, count: &Node) -> Result<clif::Value> {
        let (count_type, count) = (self.require_numeric(&count.ty)?.ty, self.number(count)?);
        let most = self.integer(count_type, (of.ty.bits() - 1).into());
        let fits = self.b.ins().icmp(IntCC::UnsignedLessThanOrEqual, count, most);
        let count = self.resize(count, false, types::I32);
        let (shifted, emptied) = match op {
            BinaryOp::Shr if of.signed => {
                let all = self.integer(types::I32, (of.ty.bits() - 1).into());
                (self.b.ins().sshr(value, count), self.b.ins().sshr(value, all))
            }
            BinaryOp::Shr => (self.b.ins().ushr(value, count), self.integer(of.ty, 0)),
            _ => (self.b.ins().ishl(value, count), self.integer(of.ty, 0)),
        };
        Ok(self.b.ins().select(fits, shifted, emptied))
    }
}

/// What a comparison yields.
const TRUTH: Numeric = Numeric { ty: types::I8, signed: false };
