//! Unary and binary operators, and assignment.

use scry_symbols::{Language, Type};

use super::Checker;
use super::convert::is_data_member_pointer;
use crate::error::bail;
use crate::ir::{Node, Op};
use crate::ownership::{copies_an_owner, owns_resources};
use crate::syntax::Dialect;
use crate::syntax::ast::{BinaryOp, Expr, ExprKind, Literal, UnaryOp};
use crate::types::{self, TypeExt, members, spelled};
use crate::value::compare::{compare_text, ensure_comparable, equal};
use crate::value::member_pointer::MethodPointer;
use crate::value::rust::is_reference;
use crate::value::text::is_c_string;
use crate::views::{self, Operation};
use crate::{Result, Value};

pub(super) fn is_string_literal(node: &Node) -> bool {
    matches!(&node.op, Op::Constant(value) if value.address().is_none())
        && node.ty.as_array().is_some()
        && is_c_string(&node.ty)
}

fn not_a_number(ty: &Type) -> Result<Node> {
    match ty.is_void() {
        true => bail!("Argument to arithmetic operation not a number or boolean."),
        false => {
            bail!("Argument to arithmetic operation not a number or boolean: its type is `{}'.", spelled(ty))
        }
    }
}

impl Checker<'_> {
    pub(super) fn unary(&mut self, op: UnaryOp, operand: &Expr, wanted: Option<&Type>) -> Result<Node> {
        if op == UnaryOp::AddressOf {
            return self.address_expression(operand, wanted);
        }
        if let Some(literal) = self.negative_literal(operand).filter(|_| op == UnaryOp::Negate) {
            return literal;
        }
        let node = self.expecting(operand, wanted.filter(|ty| op == UnaryOp::Negate && ty.is_float()))?;
        let node = self.referent(node);
        let spelling = match op {
            UnaryOp::Deref | UnaryOp::AddressOf => return self.deref(node),
            UnaryOp::Real | UnaryOp::Imaginary => return self.complex_half(node, op == UnaryOp::Imaginary),
            UnaryOp::Plus => "+",
            UnaryOp::Negate => "-",
            UnaryOp::Not => "!",
            UnaryOp::Complement => "~",
        };
        let node = views::operate(self, Operation::Operand, &node, &[])?.unwrap_or(node);
        match self.user_operator(spelling, &node, &[])? {
            Some(call) => Ok(call),
            None => self.builtin_unary(op, node),
        }
    }

    pub(super) fn builtin_unary(&mut self, op: UnaryOp, node: Node) -> Result<Node> {
        let inverts_bits = self.is_rust() && node.ty.is_integral() && !node.ty.is_bool();
        if op == UnaryOp::Not && !inverts_bits {
            let truth = self.truth_type();
            return Ok(Node::choice(self.condition(node)?, self.integer(&truth, 0), self.integer(&truth, 1)));
        }
        let node = self.operand(node)?;
        if self.lanes(&node.ty).is_some() {
            return self.lanewise_unary(op, node);
        }
        let complement = matches!(op, UnaryOp::Not | UnaryOp::Complement);
        if !node.ty.is_integral() && (complement || !node.ty.is_float()) {
            return not_a_number(&node.ty);
        }
        let ty = self.promoted_type(&node);
        // The minus of a literal is part of it, so `-128i8` does not overflow.
        if op == UnaryOp::Negate && matches!(&node.op, Op::Constant(value) if value.address().is_none()) {
            return Ok(self.numeric(node, &ty).wrap(Op::Negate, ty));
        }
        let node = node.wrap(Op::Convert, ty.clone());
        Ok(match op {
            _ if complement => Node::binary(BinaryOp::BitXor, node, self.integer(&ty, -1), ty),
            UnaryOp::Negate if self.rust_integer(&ty).is_some() => {
                self.without_overflow(BinaryOp::Sub, self.integer(&ty, 0), node)
            }
            UnaryOp::Negate => node.wrap(Op::Negate, ty),
            _ => node,
        })
    }

    pub(super) fn binary_expression(&mut self, op: BinaryOp, left: &Expr, right: &Expr) -> Result<Node> {
        if let Some(comparison) = self.borrowed_comparison(op, left, right)? {
            return Ok(comparison);
        }
        // In Rust a number takes the type of the other operand, on whichever side that is.
        if matches!(&left.kind, ExprKind::Literal(Literal::Integer { suffix, .. } | Literal::Float { suffix, .. }) if suffix.is_empty())
        {
            let right = self.expression(right)?;
            let left = self
                .expecting(left, Some(&right.ty).filter(|_| !matches!(op, BinaryOp::Shl | BinaryOp::Shr)))?;
            return self.binary(op, left, right);
        }
        let left = self.expression(left)?;
        self.binary_with(op, left, right)
    }

    pub(super) fn binary_with(&mut self, op: BinaryOp, left: Node, right: &Expr) -> Result<Node> {
        let left = self.referent(left);
        let right = self.unborrowed_beside(op, &left, right);
        let target = self.peel_references(left.clone())?;
        if matches!(op, BinaryOp::Eq | BinaryOp::Ne)
            && let Some(equal) = self.variant_equality(&target, right)?
        {
            return if op == BinaryOp::Eq { Ok(equal) } else { self.builtin_unary(UnaryOp::Not, equal) };
        }
        let right = self.expecting(right, Some(&target.ty))?;
        self.binary(op, if self.is_rust() { left } else { target }, right)
    }

    pub(crate) fn binary(&mut self, op: BinaryOp, left: Node, right: Node) -> Result<Node> {
        let (mut left, mut right) = (self.referent(left), self.referent(right));
        if self.is_rust() {
            if let Some(call) = self.user_arithmetic(op, &left, &right)? {
                return Ok(call);
            }
            // A reference beside a raw pointer of its type is an address.
            if is_reference(&left.ty) == is_reference(&right.ty) || !types::same(&left.ty, &right.ty) {
                (left, right) = (self.peel_references(left)?, self.peel_references(right)?);
            }
        }
        for side in [&mut left, &mut right] {
            if !matches!(op, BinaryOp::Eq | BinaryOp::Ne) && views::moves_its_own_way(self.cx, side) {
                continue;
            }
            if let Some(operand) = views::operate(self, Operation::Operand, side, &[])? {
                *side = operand;
            }
        }
        if let Some(comparison) =
            self.string_comparison(op, &left, &right).or_else(|| self.content_comparison(op, &left, &right))
        {
            return Ok(comparison);
        }
        if let Some(call) = self.user_operator(op.spelling(), &left, std::slice::from_ref(&right))? {
            return Ok(call);
        }
        let (left, right) = (self.scalar_operand(left)?, self.scalar_operand(right)?);
        if self.lanes(&left.ty).is_some() || self.lanes(&right.ty).is_some() {
            self.lanewise_binary(op, left, right)
        } else if is_data_member_pointer(&left.ty) || is_data_member_pointer(&right.ty) {
            let ty = if is_data_member_pointer(&left.ty) { &left.ty } else { &right.ty }.clone();
            let (left, right) = (self.convert(left, &ty)?, self.convert(right, &ty)?);
            self.arithmetic(op, left, right)
        } else if let Some(ty) =
            [left.ty.clone(), right.ty.clone()].into_iter().find(|ty| MethodPointer::fits(self.machine, ty))
            && matches!(op, BinaryOp::Eq | BinaryOp::Ne)
        {
            let sides = vec![self.convert(left, &ty)?, self.convert(right, &ty)?];
            Ok(self.predicate(sides, move |cx, sides| {
                let (left, right) =
                    (MethodPointer::read(cx, &sides[0])?, MethodPointer::read(cx, &sides[1])?);
                Ok(left.equals(&right) == (op == BinaryOp::Eq))
            }))
        } else if left.ty.pointee().is_some() || right.ty.pointee().is_some() {
            self.pointer_operation(op, left, right)
        } else {
            self.arithmetic(op, left, right)
        }
    }

    /// Compares the characters of strings. Two pointers are compared as pointers, unless one is a literal.
    fn string_comparison(&mut self, op: BinaryOp, left: &Node, right: &Node) -> Option<Node> {
        let [left_class, right_class] = [left, right].map(|side| views::is_string(self.cx, side));
        let are_text = (left_class || is_c_string(&left.ty)) && (right_class || is_c_string(&right.ty));
        let by_content = left_class || right_class || is_string_literal(left) || is_string_literal(right);
        (op.is_comparison() && are_text && by_content).then(|| {
            self.predicate(vec![left.clone(), right.clone()], move |cx, values| {
                Ok(op.accepts(Some(compare_text(cx, &values[0], &values[1])?)))
            })
        })
    }

    /// Compares what Rust's aggregates or C++'s containers hold.
    fn content_comparison(&mut self, op: BinaryOp, left: &Node, right: &Node) -> Option<Node> {
        let is_aggregate = |node: &Node| node.ty.is_composite() || node.ty.as_array().is_some();
        let rust = self.is_rust() || left.ty.language() == Language::Rust;
        let has_contents =
            rust && is_aggregate(left) && is_aggregate(right) || views::compares_by_content(self.cx, left);
        (matches!(op, BinaryOp::Eq | BinaryOp::Ne) && has_contents).then(|| {
            self.predicate(vec![left.clone(), right.clone()], move |cx, values| {
                Ok(equal(cx, &values[0], &values[1])? == (op == BinaryOp::Eq))
            })
        })
    }

    pub(super) fn arithmetic(&mut self, op: BinaryOp, left: Node, right: Node) -> Result<Node> {
        use BinaryOp::*;
        let is_number =
            |ty: &Type| ty.is_arithmetic() || op.is_comparison() && self.machine.scalar(ty).is_some();
        if let Some(other) = [&left.ty, &right.ty].into_iter().find(|ty| !is_number(ty)) {
            return not_a_number(other);
        }
        ensure_comparable(&left.ty, &right.ty)?;
        let needs_integers =
            matches!(op, BitAnd | BitOr | BitXor | Shl | Shr) || op == Rem && !self.is_rust();
        if needs_integers && (left.ty.is_float() || right.ty.is_float()) {
            bail!("Integer-only operation {}.", op.spelling());
        }
        if matches!(op, Shl | Shr) {
            let ty = self.promoted_type(&left);
            let width = i128::from(8 * ty.known_size()?);
            if let Op::Constant(count) = &right.op
                && count.address().is_none()
                && !(0..width).contains(&count.to_integer(self.cx)?)
            {
                bail!("The shift count is out of range for `{}'.", spelled(&ty));
            }
            return Ok(self.without_overflow(op, self.numeric(left, &ty), right));
        }
        let keeps_truth = self.is_rust() && needs_integers && left.ty.is_bool() && right.ty.is_bool();
        let common = if keeps_truth { left.ty.clone() } else { self.common_type(&left, &right) };
        let (left, right) = (self.numeric(left, &common), self.numeric(right, &common));
        Ok(if op.is_comparison() {
            Node::binary(op, left, right, self.truth_type())
        } else {
            self.without_overflow(op, left, right)
        })
    }

    fn pointer_operation(&mut self, op: BinaryOp, left: Node, right: Node) -> Result<Node> {
        let is_pointer = |node: &Node| node.ty.pointee().is_some();
        if let Some(other) =
            [&left, &right].into_iter().find(|node| !is_pointer(node) && !node.ty.is_integral())
        {
            return not_a_number(&other.ty);
        }
        let address = self.machine.c_integer(self.machine.pointer_size(), false);
        match (op, is_pointer(&left), is_pointer(&right)) {
            (BinaryOp::Add | BinaryOp::Sub, true, false) => self.advance(op, left, right),
            (BinaryOp::Add, false, true) => self.advance(op, right, left),
            (BinaryOp::Sub, true, true) => {
                let stride = self.stride(&left.ty)?;
                if stride != self.stride(&right.ty)? {
                    bail!("Pointers to types of different sizes cannot be subtracted.");
                }
                let long = if self.is_rust() { self.machine.named("isize") } else { self.machine.word(true) };
                let bytes =
                    Node::binary(op, self.numeric(left, &long), self.numeric(right, &long), long.clone());
                Ok(Node::binary(BinaryOp::Div, bytes, self.integer(&long, stride.max(1).into()), long))
            }
            (_, true, true) if op.is_comparison() => {
                let right = self.convert(right, &left.ty)?;
                Ok(Node::binary(
                    op,
                    self.numeric(left, &address),
                    self.numeric(right, &address),
                    self.truth_type(),
                ))
            }
            (BinaryOp::Add | BinaryOp::Mul | BinaryOp::Div, ..) => {
                bail!("A pointer cannot be an operand of {} here.", op.spelling())
            }
            // People test alignment with `$sp & 15`.
            _ => self.arithmetic(op, self.numeric(left, &address), self.numeric(right, &address)),
        }
    }

    pub(super) fn condition_of(&mut self, expr: &Expr) -> Result<Node> {
        let node = self.expression(expr)?;
        self.condition(node).map_err(|error| error.at(&expr.span))
    }

    /// The right side of `&&` or `||`. If a peek shows it to be wrong for now, as `option.0` is of `None`,
    /// that is an error only if the left side lets it run.
    fn guarded_condition(&mut self, expr: &Expr) -> Result<Node> {
        let peeked_before = std::mem::take(&mut self.peeked);
        let node = self.condition_of(expr).or_else(|error| match self.peeked {
            true => Ok(Node::failure(self.truth_type(), Vec::new(), move |_, _| Err(error.clone()))),
            false => Err(error),
        });
        self.peeked |= peeked_before;
        node
    }

    pub(super) fn logical(&mut self, and: bool, left: &Expr, right: &Expr) -> Result<Node> {
        let (left, right) = (self.condition_of(left)?, self.guarded_condition(right)?);
        let truth = self.truth_type();
        let right = Node::choice(right, self.integer(&truth, 1), self.integer(&truth, 0));
        let settled = self.integer(&truth, (!and).into());
        Ok(if and { Node::choice(left, right, settled) } else { Node::choice(left, settled, right) })
    }

    pub(super) fn conditional(&mut self, condition: &Expr, then: &Expr, otherwise: &Expr) -> Result<Node> {
        let condition = self.condition_of(condition)?;
        let (then, otherwise) = (self.expression(then)?, self.expression(otherwise)?);
        let (then, otherwise) = (self.referent(then), self.referent(otherwise));
        let is_const = self.passes_const(&then) || self.passes_const(&otherwise);
        if types::same(&then.ty, &otherwise.ty) && (self.dialect != Dialect::C || !then.ty.is_arithmetic()) {
            return Ok(Node::choice(condition, then, otherwise).const_if(is_const));
        }
        if is_string_literal(&then) && is_string_literal(&otherwise) {
            // Padding the shorter spares placing both in the program.
            let ty =
                if then.ty.length() < otherwise.ty.length() { otherwise.ty.clone() } else { then.ty.clone() };
            return Ok(Node::choice(condition, self.convert(then, &ty)?, self.convert(otherwise, &ty)?));
        }
        let (then, otherwise) = (self.operand(then)?, self.operand(otherwise)?);
        let ty = match (then.ty.pointee(), otherwise.ty.pointee()) {
            _ if then.ty.is_arithmetic() && otherwise.ty.is_arithmetic() => {
                self.common_type(&then, &otherwise)
            }
            (target, Some(_)) if target.is_none_or(TypeExt::is_void) => otherwise.ty.clone(),
            (from, to) => {
                let (from, to) = from.zip(to).unwrap_or((&then.ty, &otherwise.ty));
                let to_base = from.is_composite() && !members::find_bases(self.cx, from, to).is_empty();
                if to_base { otherwise.ty.clone() } else { then.ty.clone() }
            }
        };
        Ok(Node::choice(condition, self.convert(then, &ty)?, self.convert(otherwise, &ty)?))
    }

    pub(super) fn assignment(&mut self, op: Option<BinaryOp>, target: &Expr, value: &Expr) -> Result<Node> {
        if let ExprKind::Dollar(name) = &target.kind
            && self.takes_any_type(name)
        {
            let value = match op {
                Some(op) => self.binary_expression(op, target, value)?,
                None => self.expression(value)?,
            };
            return Ok(self.set_dollar(name, value));
        }
        let place = self.place(target)?;
        self.assign_to(op, place, value)
    }

    pub(crate) fn assign_to(&mut self, op: Option<BinaryOp>, place: Node, value: &Expr) -> Result<Node> {
        let value = self.expecting(value, Some(&place.ty))?;
        let spelling = format!("{}=", op.map_or("", BinaryOp::spelling));
        if let Some(call) = self.user_operator(&spelling, &place, std::slice::from_ref(&value))? {
            return Ok(call);
        }
        // Two objects that own the same memory would both free it.
        if crate::abi::is_passed_by_reference(self.cx, &place.ty) {
            bail!(
                "The program has no code for this operator{spelling} of `{}', which cannot be copied as bytes.",
                spelled(&place.ty)
            );
        }
        if op.is_none() && copies_an_owner(self.cx, &value) && owns_resources(self.cx, &place.ty) {
            bail!("Two values of type `{}' would own the same thing, and both drop it.", spelled(&place.ty));
        }
        match op {
            Some(op) => self.sharing(place, |this, place| this.update(op, place, value)),
            None if place.ty.is_composite() && place.ty.stripped().language() == Language::Cpp => {
                self.store_data(place, value)
            }
            None => self.store(place, value),
        }
    }

    /// Assigns to an object but not to the padding at its end, where a derived class may keep members.
    fn store_data(&mut self, place: Node, value: Node) -> Result<Node> {
        let size = members::data_size(self.cx, &place.ty, types::DEPTH_LIMIT)
            .filter(|&size| Some(size) < place.ty.size());
        let Some(size) = size else { return self.store(place, value) };
        let (value, bytes) = (self.convert(value, &place.ty)?, self.machine.named("char").array(size));
        self.sharing(place, |this, place| {
            let copy = this.store(place.clone().at(0, bytes.clone()), value.at(0, bytes))?;
            Ok(Node::block(vec![copy, place]))
        })
    }

    /// Whether assigning to `$name` replaces its type too. Within a loop a variable keeps the type that it has.
    fn takes_any_type(&mut self, name: &str) -> bool {
        let is_history = name.trim_start_matches('$').bytes().all(|byte| byte.is_ascii_digit());
        let in_loop = self.may_repeat();
        let is_fixed =
            |node: Node| !matches!(node.op, Op::Dollar(_) | Op::Routine(_)) || in_loop && !node.ty.is_void();
        !is_history && !self.dollar(name).is_ok_and(is_fixed)
    }

    pub(super) fn set_dollar(&mut self, name: &str, value: Node) -> Node {
        let value = self.referent(value);
        let ty = value.ty.clone();
        self.dollars.insert(name.to_owned(), ty.clone());
        Node::new(Op::SetDollar(name.to_owned(), Box::new(value)), ty)
    }

    fn place(&mut self, target: &Expr) -> Result<Node> {
        let place = self.expression(target)?;
        Ok(self.referent(place))
    }

    pub(crate) fn store(&mut self, place: Node, value: Node) -> Result<Node> {
        let ty = place.ty.clone();
        ty.known_size()?;
        Ok(Node::new(Op::Assign(Box::new(place), Box::new(self.coerce(value, &ty)?)), ty))
    }

    fn update(&mut self, op: BinaryOp, place: Node, value: Node) -> Result<Node> {
        let result = self.binary(op, place.clone(), value)?;
        self.store(place, result)
    }

    /// `++` and `--`.
    pub(super) fn step(&mut self, op: BinaryOp, postfix: bool, target: &Expr) -> Result<Node> {
        let place = self.place(target)?;
        let one = Node::constant(Value::int(self.cx, 1));
        let marker = if postfix { std::slice::from_ref(&one) } else { &[] };
        if let Some(call) = self.user_operator(&op.spelling().repeat(2), &place, marker)? {
            return Ok(call);
        }
        self.sharing(place, |this, place| {
            let update = this.update(op, place.clone(), one)?;
            if !postfix {
                return Ok(update);
            }
            let before = this.slot();
            let result = Node::new(Op::Local(before), place.ty.clone());
            Ok(Node::block(vec![Node::statement(Op::Declare(before, Box::new(place))), update, result]))
        })
    }
}
