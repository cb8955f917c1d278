//! What is particular to Rust: references, auto-deref and slices.

use scry_symbols::{Field, Type};

use super::Checker;
use super::access::INDIRECTION_LIMIT;
use super::names::Meaning;
use crate::error::bail;
use crate::ir::{Filling, Node, Op};
use crate::present::{Contents, present};
use crate::syntax::ast::{BinaryOp, Expr, ExprKind, UnaryOp};
use crate::types::{self, TypeExt, spelled};
use crate::value::rust::{Slice, is_reference};
use crate::value::wide::wide_target;
use crate::views::{self, Operation};
use crate::{Context, Error, Result, Value, abi};

/// The elements from `start` to `end` of an array, a pointer, a slice or a contiguous container.
fn subslice(cx: &mut dyn Context, object: &Value, start: i128, end: Option<i128>) -> Result<Value> {
    let (array, is_text) =
        match present(cx, object, false).transpose()?.map(|presentation| presentation.contents) {
            Some(Contents::Text(units)) => (units, true),
            Some(Contents::Array(array)) => (array, false),
            _ => match object.ty().pointee() {
                Some(element) => (object.deref_as(cx, types::unbounded_array(element.clone()))?, false),
                None => (object.clone(), false),
            },
        };
    let Some(element) = array.ty().as_array().map(|array| &array.element) else {
        bail!("A value of type `{}' cannot be sliced.", spelled(object.ty()));
    };
    let length = array.ty().length().map(i128::from);
    let Some(end) = end.or(length) else { bail!("A slice of a pointer needs an end.") };
    if start < 0 || start > end || length.is_some_and(|length| end > length) {
        bail!(
            "The range {start}..{end} is out of bounds{}.",
            length.map(|length| format!(": the length is {length}")).unwrap_or_default()
        );
    }
    let part =
        array.at((start as u64).wrapping_mul(element.known_size()?), element.array((end - start) as u64));
    Ok(Value::slice_of(cx.machine(), &part, is_text))
}

/// `expr` without any `&` before it.
fn unborrowed(mut expr: &Expr) -> &Expr {
    while let ExprKind::Unary(UnaryOp::AddressOf, operand) = &expr.kind {
        expr = operand;
    }
    expr
}

fn is_borrow(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Unary(UnaryOp::AddressOf, _))
}

fn has_variant_field(ty: &Type, name: &str) -> bool {
    let mut variants = ty.stripped().members().variants.iter().flat_map(|part| &part.variants);
    variants.any(|variant| variant.field.ty.field(name).is_some())
}

impl Checker<'_> {
    /// What any number of references and boxes lead to. Rust's operators see through them.
    pub(super) fn peel_references(&mut self, mut node: Node) -> Result<Node> {
        for _ in 0..INDIRECTION_LIMIT {
            if !is_reference(&node.ty) {
                break;
            }
            node = self.deref(node)?;
        }
        Ok(node)
    }

    /// Whether `&operand` beside `other` means an address, as it does beside a raw pointer or `$sp`.
    fn means_address(&self, operand: &Expr, other: &Node) -> bool {
        let is_number = other.ty.encoding().is_some() && other.ty.is_integral();
        let is_literal = matches!(&other.op, Op::Constant(value) if value.address().is_none());
        other.ty.pointee().is_some() && !is_reference(&other.ty)
            || is_number
                && (is_literal || other.ty.size() == Some(self.machine.pointer_size()))
                && !matches!(operand.kind, ExprKind::Literal(_))
    }

    /// The right operand of `op`. Operators see through `&` as they do through any other reference.
    pub(super) fn unborrowed_beside<'e>(&self, op: BinaryOp, left: &Node, right: &'e Expr) -> &'e Expr {
        let operand = unborrowed(right);
        let sees_through = is_reference(&left.ty) || op.is_comparison() && !self.means_address(operand, left);
        if self.is_rust() && sees_through { operand } else { right }
    }

    /// `&left op right`, if that compares values.
    pub(super) fn borrowed_comparison(
        &mut self,
        op: BinaryOp,
        left: &Expr,
        right: &Expr,
    ) -> Result<Option<Node>> {
        if !self.is_rust() || !op.is_comparison() || !is_borrow(left) {
            return Ok(None);
        }
        // What needs the other side's type to make sense is no address.
        if !is_borrow(right)
            && self.expression(right).is_ok_and(|right| self.means_address(unborrowed(left), &right))
        {
            return Ok(None);
        }
        self.binary_expression(op, unborrowed(left), unborrowed(right)).map(Some)
    }

    /// `&node`. A temporary is placed in the program.
    pub(super) fn borrow(&self, node: Node) -> Node {
        let is_slicing = matches!(node.op, Op::Intrinsic(..)) && Slice::of(&node.ty).is_some();
        match &node.op {
            _ if is_slicing => node,
            Op::Constant(_)
            | Op::Aggregate(_)
            | Op::Binary(..)
            | Op::Convert(_)
            | Op::Negate(_)
            | Op::Call(..) => self.address_of_copy(node),
            _ => self.address_of(node),
        }
    }

    /// What a slice, a string or a trait object points to.
    pub(super) fn deref_wide_pointer(&mut self, pointer: &Node) -> Result<Option<Node>> {
        if wide_target(&pointer.ty).is_some() {
            if views::is_string(self.cx, pointer) {
                return Ok(Some(pointer.clone()));
            }
            return self.computed(vec![pointer.clone()], |cx, pointer| pointer[0].deref_wide(cx)).map(Some);
        }
        match Slice::of(&pointer.ty) {
            Some(slice) if slice.is_text => Ok(Some(pointer.clone())),
            Some(_) => {
                let elements = |cx: &mut dyn Context, value: &[Value]| match Slice::of(value[0].ty()) {
                    Some(slice) => slice.elements(cx, &value[0]),
                    None => Ok(value[0].clone()),
                };
                self.computed(vec![pointer.clone()], elements).map(Some)
            }
            None => Ok(None),
        }
    }

    /// One step of auto-deref.
    fn deref_step(&mut self, node: &Node) -> Result<Option<Node>> {
        if node.ty.pointee().is_some() {
            return self.deref(node.clone()).map(Some);
        }
        let is_last = Slice::of(&node.ty).is_some() || views::is_string(self.cx, node);
        if is_last { Ok(None) } else { self.deref_object(node) }
    }

    /// The first answer that `attempt` has for `node` or for what it dereferences to, or else the last of those.
    pub(super) fn auto_deref<T>(
        &mut self,
        mut node: Node,
        mut attempt: impl FnMut(&mut Self, &Node) -> Result<Option<T>>,
    ) -> Result<std::result::Result<T, Node>> {
        for _ in 0..INDIRECTION_LIMIT {
            if let Some(answer) = attempt(self, &node)? {
                return Ok(Ok(answer));
            }
            match self.deref_step(&node)? {
                Some(next) => node = next,
                None => break,
            }
        }
        Ok(Err(node))
    }

    /// The same, going on through the program's own `Deref`.
    pub(super) fn deep_auto_deref<T>(
        &mut self,
        mut node: Node,
        mut attempt: impl FnMut(&mut Self, &Node) -> Result<Option<T>>,
    ) -> Result<std::result::Result<T, Node>> {
        for _ in 0..INDIRECTION_LIMIT {
            match self.auto_deref(node, &mut attempt)? {
                Ok(answer) => return Ok(Ok(answer)),
                Err(last) => match self.user_deref(&last)? {
                    Some(next) => node = next,
                    None => return Ok(Err(last)),
                },
            }
        }
        Ok(Err(node))
    }

    /// Whether `object` is one of the library's pointers, cells or guards, whose fields are private.
    fn is_rust_wrapper(&mut self, object: &Node) -> bool {
        abi::is_standard(object.ty.full_name())
            && matches!(views::operate(self, Operation::Deref, object, &[]), Ok(Some(_)))
    }

    /// Whether the name of a wrapper's field means a field of its target instead.
    pub(crate) fn is_hidden(&mut self, object: Node, field: &Field) -> bool {
        self.is_rust_wrapper(&object)
            && !self.rust_field(object, &field.name).is_ok_and(|found| found.ty == field.ty)
    }

    /// A field of `object` or of what it dereferences to. That of a wrapper is the last resort.
    pub(super) fn rust_field(&mut self, object: Node, name: &str) -> Result<Node> {
        let mut private = None;
        let found = self.deep_auto_deref(object, |this, object| {
            let holder = match object.ty.stripped().members().variants {
                Some(_) => this.live_variant(object)?,
                None => object.clone(),
            };
            match this.static_member(holder.clone(), name)? {
                Some(Meaning::Value(field)) if this.is_rust_wrapper(&holder) => {
                    private.get_or_insert(field);
                    Ok(None)
                }
                Some(Meaning::Value(field)) => Ok(Some(field)),
                _ if holder.ty == object.ty => Ok(None),
                _ if holder.ty.name() == Some(name) => Ok(Some(holder)),
                _ if private.is_some() && !has_variant_field(&object.ty, name) => Ok(None),
                _ => bail!(
                    "The value is the variant {}, which has no field {name}.",
                    holder.ty.name().unwrap_or_default()
                ),
            }
        })?;
        found.or_else(|last| private.ok_or_else(|| self.no_member(&last.ty, name)))
    }

    pub(super) fn live_variant(&mut self, object: &Node) -> Result<Node> {
        self.computed(vec![object.clone()], |cx, object| match object[0].variant(cx) {
            Some(variant) => Ok(variant?.1),
            None => Ok(object[0].clone()),
        })
    }

    /// `index` if it is less than `length`, and otherwise an error.
    pub(crate) fn bounded(&mut self, index: Node, length: Node) -> Result<Node> {
        let size = self.size_type();
        let index = self.integer_operand(index)?;
        self.sharing(index, |this, index| {
            let failure = Node::failure(size.clone(), vec![index.clone(), length.clone()], |cx, values| {
                bail!(
                    "Index {} is out of bounds: the length is {}.",
                    values[0].to_integer(cx)?,
                    values[1].to_integer(cx)?
                )
            });
            let index = this.numeric(index, &size);
            let inside =
                Node::binary(BinaryOp::Lt, index.clone(), this.numeric(length, &size), this.truth_type());
            Ok(Node::choice(inside, index, failure))
        })
    }

    pub(super) fn rust_index(&mut self, object: Node, index: Node) -> Result<Node> {
        let index = self.peel_references(index)?;
        let found = self.deep_auto_deref(object, |this, object| {
            if let Some(slice) = Slice::of(&object.ty) {
                let element = this.sharing(object.clone(), |this, object| {
                    let index = this.bounded(index.clone(), object.clone().field(slice.length))?;
                    this.index(object.field(slice.pointer), index)
                });
                return element.map(Some);
            }
            let index = match object.ty.length() {
                Some(length) => this.bounded(index.clone(), this.size_constant(length))?,
                None if object.ty.pointee().is_some() && !is_reference(&object.ty) => index.clone(),
                None => return this.user_operator("[]", object, std::slice::from_ref(&index)),
            };
            this.index(object.clone(), index).map(Some)
        })?;
        found
            .map_err(|last| Error::new(format!("cannot subscript something of type `{}'", spelled(&last.ty))))
    }

    pub(super) fn slice(
        &mut self,
        object: &Expr,
        [start, end]: [&Option<Box<Expr>>; 2],
        inclusive: bool,
    ) -> Result<Node> {
        let object = self.expression(object)?;
        let mut operands = vec![self.peel_references(object)?, self.size_constant(0)];
        if let Some(start) = start {
            operands[1] = self.expression(start)?;
        }
        operands.extend(end.as_ref().map(|end| self.expression(end)).transpose()?);
        self.computed(operands, move |cx, values| {
            let end = values.get(2).map(|end| end.to_integer(cx)).transpose()?;
            let start = values[1].to_integer(cx)?;
            subslice(cx, &values[0], start, end.map(|end| end.saturating_add(inclusive.into())))
        })
    }

    /// A slice whose elements are in the program, so that it can be stored or passed.
    pub(super) fn slice_in_memory(&mut self, node: Node, to: &Type) -> Result<Node> {
        if let (Op::Constant(literal), Some(slice)) = (&node.op, Slice::of(&node.ty))
            && literal.field(slice.pointer).implicit_target().is_some()
        {
            let elements = Node::constant(slice.elements(self.cx, literal)?);
            let fillings = vec![
                Filling::at(slice.length.offset(), self.size_constant(elements.ty.length().unwrap_or(0))),
                Filling::at(slice.pointer.offset(), self.address_of_copy(elements)),
            ];
            return Ok(Node::new(Op::Aggregate(fillings), to.clone()));
        }
        Ok(node.at(0, to.clone()))
    }

    /// A pointer to an array, a `Vec` or a `String`, as a slice of all of it.
    pub(super) fn unsize(&mut self, pointer: Node, to: &Type) -> Result<Node> {
        let from = pointer.ty.clone();
        let object = self.deref(pointer)?;
        let (Ok(object) | Err(object)) = self.deep_auto_deref(object, |_, object| {
            Ok((object.ty.pointee().is_some() && !is_reference(&object.ty)).then(|| object.clone()))
        })?;
        let (element, is_text) =
            Slice::of(to).map_or((to.clone(), false), |slice| (slice.element.clone(), slice.is_text));
        let to = to.clone();
        Ok(Node::intrinsic(to.clone(), vec![object], move |cx, object| {
            let whole = subslice(cx, &object[0], 0, None)?;
            match Slice::of(whole.ty()) {
                Some(slice) if types::same(slice.element, &element) && slice.is_text == is_text => {
                    Ok(whole.with_type(to.clone()))
                }
                _ => bail!("Invalid cast from `{}' to `{}'.", spelled(&from), spelled(&to)),
            }
        }))
    }
}
