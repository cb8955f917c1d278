//! Complex numbers and SIMD vectors, whose arithmetic is spelled out on their parts.

use scry_symbols::Type;

use super::Checker;
use crate::Result;
use crate::error::bail;
use crate::ir::{Filling, Node, Op};
use crate::syntax::ast::{BinaryOp, UnaryOp};
use crate::types::{self, TypeExt, spelled};

/// The most lanes that a vector may have.
const LANE_LIMIT: u64 = 256;

fn assembled(ty: Type, lanes: Vec<Node>) -> Node {
    let filling = |(index, lane): (u64, Node)| Filling::at(index * lane.ty.size().unwrap_or(0), lane);
    Node::new(Op::Aggregate((0..).zip(lanes).map(filling).collect()), ty)
}

impl Checker<'_> {
    /// The type of each part of a complex number or a vector, and how many there are.
    pub(super) fn lanes(&self, ty: &Type) -> Option<(Type, u64)> {
        if ty.is_complex() {
            return Some((self.machine.complex_part(ty), 2));
        }
        let vector = ty.as_array().filter(|array| array.is_vector)?;
        Some((vector.element.clone(), ty.length().filter(|&count| count <= LANE_LIMIT)?))
    }

    /// One part of `node`. A plain number is every lane of a vector.
    fn lane(&self, node: &Node, index: u64) -> Node {
        match self.lanes(&node.ty) {
            Some((lane, _)) => node.clone().at(index * lane.size().unwrap_or(0), lane),
            None => node.clone(),
        }
    }

    fn halves(&self, node: &Node) -> [Node; 2] {
        [
            self.lane(node, 0),
            if node.ty.is_complex() { self.lane(node, 1) } else { self.integer(&node.ty, 0) },
        ]
    }

    pub(super) fn complex_half(&mut self, node: Node, imaginary: bool) -> Result<Node> {
        if !node.ty.is_complex() && !node.ty.is_arithmetic() {
            bail!("A value of type `{}' is not a complex number.", spelled(&node.ty));
        }
        let [real, other] = self.halves(&node);
        Ok(if imaginary { other } else { real })
    }

    pub(super) fn complex_of(&self, real: Node, imaginary: Node) -> Result<Node> {
        Ok(assembled(types::complex(&real.ty)?, vec![real, imaginary]))
    }

    pub(super) fn convert_complex(&mut self, node: Node, to: &Type) -> Result<Node> {
        if to.is_bool() {
            let is_nonzero = self.binary(BinaryOp::Ne, node, self.size_constant(0))?;
            return Ok(self.numeric(is_nonzero, to));
        }
        if !to.is_complex() {
            return self.convert(self.lane(&node, 0), to);
        }
        let part = self.machine.complex_part(to);
        self.sharing(node, |this, node| {
            let halves = this.halves(&node).into_iter().map(|half| this.convert(half, &part));
            Ok(assembled(to.clone(), halves.collect::<Result<_>>()?))
        })
    }

    pub(super) fn lanewise_unary(&mut self, op: UnaryOp, node: Node) -> Result<Node> {
        let Some((lane, count)) = self.lanes(&node.ty) else { return self.builtin_unary(op, node) };
        self.sharing(node, |this, node| {
            let each = |index| {
                // On a complex number, `~` is the conjugate.
                let conjugate = op == UnaryOp::Complement && node.ty.is_complex();
                let op = if conjugate { [UnaryOp::Plus, UnaryOp::Negate][index as usize] } else { op };
                let result = this.builtin_unary(op, this.lane(&node, index))?;
                Ok(this.numeric(result, &lane))
            };
            Ok(assembled(node.ty.clone(), (0..count).map(each).collect::<Result<_>>()?))
        })
    }

    pub(super) fn lanewise_binary(&mut self, op: BinaryOp, left: Node, right: Node) -> Result<Node> {
        let complex = left.ty.is_complex() || right.ty.is_complex();
        let operation = if complex { Self::complex_binary } else { Self::vector_binary };
        self.sharing(left, |this, left| this.sharing(right, |this, right| operation(this, op, left, right)))
    }

    fn vector_binary(&mut self, op: BinaryOp, left: Node, right: Node) -> Result<Node> {
        let ty = if left.ty.as_array().is_some() { left.ty.clone() } else { right.ty.clone() };
        let differ = right.ty.as_array().is_some() && !types::same(&ty, &right.ty);
        let Some((lane, count)) = self.lanes(&ty).filter(|_| !differ && !op.is_comparison()) else {
            bail!("Cannot apply {} to `{}' and `{}'.", op.spelling(), spelled(&left.ty), spelled(&right.ty));
        };
        let each = |index| {
            let result = self.arithmetic(op, self.lane(&left, index), self.lane(&right, index))?;
            Ok(self.numeric(result, &lane))
        };
        Ok(assembled(ty, (0..count).map(each).collect::<Result<_>>()?))
    }

    fn complex_binary(&mut self, op: BinaryOp, left: Node, right: Node) -> Result<Node> {
        use BinaryOp::*;
        let ([a, b], [c, d]) = (self.halves(&left), self.halves(&right));
        // `w * x op y * z`
        let mut products = |op, [w, x, y, z]: [&Node; 4]| {
            let (first, second) =
                (self.arithmetic(Mul, w.clone(), x.clone())?, self.arithmetic(Mul, y.clone(), z.clone())?);
            self.arithmetic(op, first, second)
        };
        let (real, imaginary) = match op {
            Mul => (products(Sub, [&a, &c, &b, &d])?, products(Add, [&a, &d, &b, &c])?),
            Div => {
                let norm = products(Add, [&c, &c, &d, &d])?;
                let (real, imaginary) = (products(Add, [&a, &c, &b, &d])?, products(Sub, [&b, &c, &a, &d])?);
                (self.arithmetic(Div, real, norm.clone())?, self.arithmetic(Div, imaginary, norm)?)
            }
            Add | Sub | Eq | Ne => (self.arithmetic(op, a, c)?, self.arithmetic(op, b, d)?),
            _ => bail!("Complex numbers have no operator {}.", op.spelling()),
        };
        match op {
            Eq | Ne => {
                Ok(Node::binary(if op == Eq { BitAnd } else { BitOr }, real, imaginary, self.truth_type()))
            }
            _ => self.complex_of(real, imaginary),
        }
    }
}
