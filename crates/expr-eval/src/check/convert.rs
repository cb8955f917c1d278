//! Conversions: those that operands undergo, those that assignment makes, and casts.

use scry_symbols::{Encoding, Language, Type, TypeKind};

use super::Checker;
use crate::error::bail;
use crate::ir::{Filling, Node, Op};
use crate::syntax::ast::{BinaryOp, CastKind, Expr, ExprKind, TypeExpr};
use crate::types::{self, Scalar, TypeExt, members, spelled};
use crate::value::member_pointer::MethodPointer;
use crate::value::rust::Slice;
use crate::views::{self, Operation};
use crate::{Result, Value, declarations};

impl Checker<'_> {
    /// What a C++ reference refers to. Anything else stays as it is.
    pub(crate) fn referent(&mut self, node: Node) -> Node {
        match node.ty.referent().map(|target| types::completed(self.cx, target)) {
            Some(target) => node.wrap(Op::Deref, target),
            None => node,
        }
    }

    pub(crate) fn address_of(&self, node: Node) -> Node {
        let ty = self.machine.pointer_to(&node.ty);
        node.wrap(Op::AddressOf, ty)
    }

    /// The address of `node`, or of a copy in the program if it has none.
    pub(crate) fn address_of_copy(&self, node: Node) -> Node {
        let ty = node.ty.clone();
        self.address_of(node.wrap(Op::InMemory, ty))
    }

    /// `node` as operators see it: an array or a function is a pointer to itself.
    pub(crate) fn operand(&mut self, node: Node) -> Result<Node> {
        let node = self.referent(node);
        Ok(match node.ty.shape().clone() {
            TypeKind::Array(array) if !array.is_vector => {
                let element =
                    if self.passes_const(&node) { types::constant(&array.element) } else { array.element };
                Node { ty: self.machine.pointer_to(&element), ..self.address_of_copy(node) }
            }
            TypeKind::Function(_) => self.address_of(node),
            TypeKind::Unknown(why) => bail!("{why}"),
            _ => node,
        })
    }

    /// An operand. A class with one conversion function, other than to `bool`, is what that gives.
    pub(super) fn scalar_operand(&mut self, node: Node) -> Result<Node> {
        let names = members::member_names(self.cx, &node.ty);
        let conversions: Vec<_> = names
            .iter()
            .filter(|name| {
                name.starts_with("operator ")
                    && !["bool", "new", "delete"].iter().any(|word| name.contains(word))
            })
            .collect();
        let converted = match conversions[..] {
            [only] => self.member_operator(&node, only, &[])?,
            _ => None,
        };
        self.operand(converted.unwrap_or(node))
    }

    pub(crate) fn integer_operand(&mut self, node: Node) -> Result<Node> {
        let node = self.operand(node)?;
        if !node.ty.is_integral() {
            bail!("An integer is needed here, not a value of type `{}'.", spelled(&node.ty));
        }
        Ok(node)
    }

    /// A scalar that is other than zero where `node` counts as true.
    pub(crate) fn condition(&mut self, node: Node) -> Result<Node> {
        let node = self.operand(node)?;
        if is_data_member_pointer(&node.ty) {
            return self.binary(BinaryOp::Ne, node, self.size_constant(0));
        }
        if self.machine.scalar(&node.ty).is_some() {
            Ok(node)
        } else {
            self.convert(node, &self.machine.named("bool"))
        }
    }

    /// The type that the integer promotions give `node`.
    pub(super) fn promoted_type(&mut self, node: &Node) -> Type {
        let narrow = matches!(node.op, Op::Part { bit_size: Some(..32), .. });
        match self.machine.scalar(&node.ty) {
            _ if self.rust_integer(&node.ty).is_some() => node.ty.stripped().clone(),
            Some(Scalar::Integer { bits, .. }) if bits < 32 || narrow => self.either("int", "i32"),
            Some(Scalar::Integer { bits: 32, signed: false }) if self.promotes_to_int(node) => {
                self.machine.named("int")
            }
            Some(Scalar::Integer { bits, signed })
                if node.ty.is_character() || node.ty.encoding().is_none() =>
            {
                self.machine.c_integer((bits / 8).into(), signed)
            }
            _ => node.ty.stripped().clone(),
        }
    }

    /// Whether `node` is an enumeration that counts as `int`, though compilers hold it in an `unsigned`.
    fn promotes_to_int(&mut self, node: &Node) -> bool {
        let TypeKind::Enum(enumeration) = node.ty.shape() else { return false };
        let fits = enumeration.enumerators.iter().all(|it| i32::try_from(it.value).is_ok());
        fits && !enumeration.is_scoped
            && match node.ty.stripped().language() {
                Language::Cpp => declarations::has_fixed_type(self.cx, node.ty.stripped()) != Some(true),
                // In C only the enumerators do.
                Language::C => matches!(&node.op, Op::Constant(value) if value.address().is_none()),
                _ => false,
            }
    }

    /// The type that the usual arithmetic conversions give two numbers.
    pub(super) fn common_type(&mut self, left: &Node, right: &Node) -> Type {
        let (left, right) = (self.promoted_type(left), self.promoted_type(right));
        let rank = |ty: &Type| match self.machine.scalar(ty) {
            Some(Scalar::Float(format)) => (Some(format), 0, false, 0),
            Some(Scalar::Integer { bits, signed }) => {
                (None, bits, !signed, ty.full_name().matches("long").count())
            }
            None => (None, 0, false, 0),
        };
        self.widened_for_both(&left, &right).unwrap_or(if rank(&right) > rank(&left) { right } else { left })
    }

    /// Converts one scalar to another.
    pub(crate) fn numeric(&self, node: Node, to: &Type) -> Node {
        if node.ty == *to { node } else { node.wrap(Op::Convert, to.clone()) }
    }

    /// Converts as assignment and argument passing do. Like GDB, this mixes pointers and integers freely.
    pub(crate) fn convert(&mut self, node: Node, to: &Type) -> Result<Node> {
        let node = self.referent(node);
        if let Some(target) = to.referent() {
            let object = if types::same(&node.ty, target) { node } else { self.convert(node, target)? };
            return Ok(Node { ty: to.clone(), ..self.address_of_copy(object) });
        }
        let to = &types::completed(self.cx, to);
        if self.becomes_string(&node, to) {
            return self.new_object(to, vec![node]);
        }
        match (node.ty.shape(), to.shape()) {
            (TypeKind::Void, _) if !to.is_void() => bail!("Attempt to use a void value."),
            (_, TypeKind::Unknown(why)) => bail!("{why}"),
            (TypeKind::Composite(_), _) => self.convert_object(node, to),
            (TypeKind::Array(from), TypeKind::Array(array))
                if from.element.size() == array.element.size()
                    && from.element.is_float() == array.element.is_float() =>
            {
                fit_array(node, to)
            }
            _ if to.is_complex() || node.ty.is_complex() => self.convert_complex(node, to),
            _ => {
                let node = self.operand(node)?;
                if Slice::of(to).is_some() && node.ty.pointee().is_some() {
                    return self.unsize(node, to);
                }
                let pointer_and_float = |a: &Type, b: &Type| a.pointee().is_some() && b.is_float();
                let scalars = self.machine.scalar(&node.ty).is_some() && self.machine.scalar(to).is_some();
                if !scalars || pointer_and_float(&node.ty, to) || pointer_and_float(to, &node.ty) {
                    return invalid_cast(&node.ty, to);
                }
                self.convert_scalar(node, to)
            }
        }
    }

    fn only_base(&mut self, class: &Type, base: &Type) -> Result<Option<members::Subobject>> {
        let mut found = members::find_bases(self.cx, class, base);
        if found.len() > 1 {
            bail!("`{}' is an ambiguous base of `{}'.", spelled(base), spelled(class));
        }
        Ok(found.pop())
    }

    fn convert_object(&mut self, node: Node, to: &Type) -> Result<Node> {
        if let (Some(from), Some(slice)) = (Slice::of(&node.ty.clone()), Slice::of(to))
            && types::same(from.element, slice.element)
        {
            return self.slice_in_memory(node, to);
        }
        if let Some(base) = self.only_base(&node.ty, to)? {
            return Ok(self.follow(node, &base.path).at(0, to.clone()));
        }
        let operation = if to.is_bool() { Operation::Truth } else { Operation::Operand };
        if let Some(converted) = views::operate(self, operation, &node, &[])? {
            return self.convert(converted, to);
        }
        let operator = format!("operator {}", types::type_name(to, Language::Cpp));
        match self.member_operator(&node, &operator, &[])? {
            Some(converted) => self.convert(converted, to),
            None => invalid_cast(&node.ty, to),
        }
    }

    /// Converts a scalar. A pointer to a class moves to the related class that it is to point to.
    fn convert_scalar(&mut self, node: Node, to: &Type) -> Result<Node> {
        // Zero is an offset like any other, so the null pointer to a data member is -1.
        if is_data_member_pointer(to) && !is_data_member_pointer(&node.ty) {
            return self.sharing(node, |this, node| {
                Ok(Node::choice(node.clone(), this.numeric(node, to), this.integer(to, -1)))
            });
        }
        if is_data_member_pointer(&node.ty) && to.is_bool() {
            return self.condition(node).map(|truth| self.numeric(truth, to));
        }
        if let (TypeKind::MemberPointer { class: from, .. }, TypeKind::MemberPointer { class, .. }) =
            (node.ty.shape().clone(), to.shape())
        {
            return self.convert_member_pointer(node, &from, class, to);
        }
        let is_class = |ty: &&Type| ty.is_composite() && ty.stripped().language() == Language::Cpp;
        let classes = node.ty.pointee().filter(is_class).zip(to.pointee().filter(is_class));
        let Some((from, target)) = classes.filter(|(from, target)| !types::same(from, target)) else {
            return Ok(self.numeric(node, to));
        };
        let (from, target) = (from.clone(), target.clone());
        let up = self.only_base(&from, &target)?;
        let down = members::find_bases(self.cx, &target, &from);
        let offset = match (up.as_ref(), down.first().map(members::Subobject::fixed_offset)) {
            (None, None | Some(Some(0))) => return Ok(self.numeric(node, to)),
            (None, Some(None)) => return self.dynamic_cast(node, to),
            (_, offset) => offset.flatten().unwrap_or(0),
        };
        self.sharing(node, |this, pointer| {
            let object = this.deref(pointer.clone())?;
            let moved = match up.as_ref() {
                Some(base) => this.address_of(this.follow(object, &base.path)),
                None => {
                    this.offset(pointer.clone(), this.integer(&this.machine.word(true), -i128::from(offset)))
                }
            };
            Ok(Node::choice(pointer, this.numeric(moved, to), this.integer(to, 0)))
        })
    }

    /// A pointer to a member holds an offset, which now counts from the start of another class.
    fn convert_member_pointer(&mut self, node: Node, from: &Type, class: &Type, to: &Type) -> Result<Node> {
        let distance = match (self.only_base(class, from)?, self.only_base(from, class)?) {
            (Some(base), _) => base.fixed_offset().map(i128::from),
            (_, Some(base)) => base.fixed_offset().map(|offset| -i128::from(offset)),
            _ => Some(0),
        };
        let Some(distance) = distance else { return invalid_cast(&node.ty, to) };
        let long = self.machine.word(true);
        if distance == 0 {
            return Ok(self.numeric(node, to));
        } else if !is_data_member_pointer(to) {
            if !MethodPointer::fits(self.machine, &node.ty) || !MethodPointer::fits(self.machine, to) {
                return invalid_cast(&node.ty, to);
            }
            let step = self.integer(&long, distance * MethodPointer::adjustment_unit(self.machine));
            return self.sharing(node, |this, node| {
                let word = this.machine.pointer_size();
                let moved =
                    Node::binary(BinaryOp::Add, node.clone().at(word, long.clone()), step, long.clone());
                let words = vec![Filling::at(0, node.at(0, long)), Filling::at(word, moved)];
                Ok(Node::new(Op::Aggregate(words), to.clone()))
            });
        }
        self.sharing(node, |this, node| {
            let offset = this.numeric(node, &long);
            let is_null =
                Node::binary(BinaryOp::Eq, offset.clone(), this.integer(&long, -1), this.truth_type());
            let moved = Node::binary(BinaryOp::Add, offset, this.integer(&long, distance), long.clone());
            Ok(Node::choice(is_null, this.integer(to, -1), this.numeric(moved, to)))
        })
    }

    pub(super) fn cast_expression(&mut self, kind: CastKind, ty: &TypeExpr, operand: &Expr) -> Result<Node> {
        let ty = self.resolve_type(ty)?;
        let node = match &operand.kind {
            ExprKind::Call(function, arguments) => {
                self.call(function, arguments, Some(&ty)).map_err(|error| error.at(&operand.span))?
            }
            ExprKind::List(_) => self.expecting(operand, Some(&ty))?,
            _ => self.expression(operand)?,
        };
        self.cast(kind, node, &ty)
    }

    pub(crate) fn cast(&mut self, kind: CastKind, node: Node, to: &Type) -> Result<Node> {
        let node = self.referent(node);
        if let Some(target) = to.referent() {
            let pointer = self.cast(kind, self.address_of_copy(node), &self.machine.pointer_to(target))?;
            return Ok(self.numeric(pointer, to));
        }
        let to = &types::completed(self.cx, to);
        match (node.ty.shape(), to.shape(), kind) {
            (_, TypeKind::Void, _) => Ok(Node::block(vec![node, Node::constant(Value::void())])),
            (.., CastKind::Dynamic) => self.dynamic_cast(node, to),
            (TypeKind::Unknown(_), ..) => Ok(node.at(0, to.clone())),
            (_, TypeKind::Pointer(_), CastKind::Reinterpret) => {
                Ok(self.operand(node)?.wrap(Op::Convert, to.clone()))
            }
            (_, TypeKind::Array(array), _) if node.ty.pointee().is_none() || to.size() == node.ty.size() => {
                let count = node.ty.known_size()? / array.element.known_size()?.max(1);
                Ok(node.at(0, if to.length().is_some() { to.clone() } else { array.element.array(count) }))
            }
            (TypeKind::Composite(_), TypeKind::Pointer(_), _) if node.ty.language() == Language::Rust => {
                // A slice or a trait object loses its length or its vtable.
                match node.ty.field("data_ptr").or(node.ty.field("pointer")).cloned() {
                    Some(field) => Ok(self.numeric(node.field(&field), to)),
                    None => invalid_cast(&node.ty, to),
                }
            }
            _ => {
                // As in GDB, the bytes of an aggregate may be seen as any type of their size.
                let aggregate =
                    |ty: &Type| ty.is_composite() || ty.as_array().is_some_and(|array| array.is_vector);
                let reinterpretable = (aggregate(&node.ty) || aggregate(to)) && node.ty.size() == to.size();
                let reinterpreted = reinterpretable.then(|| node.clone().at(0, to.clone()));
                self.convert(node, to).or_else(|error| reinterpreted.ok_or(error))
            }
        }
    }

    fn dynamic_cast(&mut self, node: Node, to: &Type) -> Result<Node> {
        let (Some(target), Some(_)) =
            (to.pointee().cloned(), node.ty.pointee().filter(|from| from.is_composite()))
        else {
            bail!("dynamic_cast needs a pointer or a reference to a class.");
        };
        let (machine, to) = (self.machine, to.clone());
        Ok(Node::intrinsic(to.clone(), vec![node], move |cx, pointer| {
            let mut address = None;
            if pointer[0].truth(cx)? {
                let object = pointer[0].deref(cx)?;
                let whole = match object.complete_object(cx) {
                    _ if members::find_bases(cx, object.ty(), &target).len() == 1 => object,
                    Some(whole) => whole,
                    None => bail!("The dynamic type of this `{}' is not known.", spelled(object.ty())),
                };
                address = match &members::find_bases(cx, whole.ty(), &target)[..] {
                    _ if target.is_void() => whole.address(),
                    [only] => whole.follow(cx, &only.path)?.address(),
                    _ => None,
                };
            }
            Ok(Value::integer(machine, to.clone(), address.map_or(0, |address| address.0.into())))
        }))
    }

    /// Moves a pointer by a number of bytes.
    pub(crate) fn offset(&self, pointer: Node, bytes: Node) -> Node {
        let ty = pointer.ty.clone();
        Node::new(Op::Offset(Box::new(pointer), Box::new(bytes)), ty)
    }

    /// Moves a pointer by a number of elements, forwards with `Add` and backwards with `Sub`.
    pub(crate) fn advance(&mut self, op: BinaryOp, pointer: Node, count: Node) -> Result<Node> {
        let long = self.machine.word(true);
        let stride = i128::from(self.stride(&pointer.ty)?);
        let stride = self.integer(&long, if op == BinaryOp::Sub { -stride } else { stride });
        let count = self.numeric(count, &long);
        Ok(self.offset(pointer, Node::binary(BinaryOp::Mul, count, stride, long)))
    }

    /// The size of what a pointer points to.
    pub(super) fn stride(&mut self, pointer: &Type) -> Result<u64> {
        let target = types::completed(self.cx, pointer.pointee().unwrap_or(pointer));
        match super::size_of(&target) {
            Err(_) if matches!(target.shape(), TypeKind::Unknown(_)) => Ok(1),
            Err(_) => bail!(
                "Cannot perform pointer math on incomplete type \"{}\", try casting to a known type, or void *.",
                spelled(&target)
            ),
            size => size,
        }
    }

    /// What C passes where a function's type does not say.
    pub(super) fn default_promotion(&mut self, node: Node) -> Result<Node> {
        let node = self.operand(node)?;
        let ty = match node.ty.encoding() {
            Some(Encoding::Float) if node.ty.size() < Some(8) => self.machine.named("double"),
            _ if node.ty.is_integral() => self.promoted_type(&node),
            _ if node.ty.is_void() => bail!("Attempt to use a void value."),
            _ => return Ok(node),
        };
        Ok(self.numeric(node, &ty))
    }
}

pub(super) fn is_data_member_pointer(ty: &Type) -> bool {
    matches!(ty.shape(), TypeKind::MemberPointer { target, .. } if target.signature().is_none())
}

/// An array as one of another length, padded with zeros. A string may lose its terminator.
fn fit_array(node: Node, to: &Type) -> Result<Node> {
    let terminator = u64::from(crate::value::text::is_c_string(to) && matches!(node.op, Op::Constant(_)));
    match (node.ty.length(), to.length()) {
        (_, None) => Ok(node),
        (Some(from), Some(room)) if from < room => {
            Ok(Node::new(Op::Aggregate(vec![Filling::at(0, node)]), to.clone()))
        }
        (Some(from), Some(room)) if from - room <= terminator => Ok(node.at(0, to.clone())),
        _ => bail!("Too many array elements"),
    }
}

fn invalid_cast(from: &Type, to: &Type) -> Result<Node> {
    bail!("Invalid cast from `{}' to `{}'.", spelled(from), spelled(to))
}
