//! Reaching into values: members, elements, and what pointers point to.

use scry_symbols::{BaseOffset, StaticMember, Type, TypeKind};

use super::Checker;
use super::callees::Candidate;
use super::names::{Meaning, split_last};
use crate::error::{Span, bail};
use crate::ir::{Node, Op};
use crate::syntax::Dialect;
use crate::syntax::ast::{BinaryOp, Expr, ExprKind, Name, TypeExpr};
use crate::types::members::{self, Member, Step};
use crate::types::{self, TypeExt, spelled};
use crate::value::MemoryOnly;
use crate::value::member_pointer::{MethodPointer, MethodTarget};
use crate::views::{self, Operation};
use crate::{Error, ErrorKind, Reach, Result, Value, declarations};

/// How many pointers, smart or not, one `.` or `->` goes through.
pub(super) const INDIRECTION_LIMIT: usize = 16;

impl Checker<'_> {
    /// `*node`
    pub(crate) fn deref(&mut self, node: Node) -> Result<Node> {
        let node = self.referent(node);
        match node.ty.shape().clone() {
            TypeKind::Pointer(target) if target.is_void() => {
                bail!("Attempt to dereference a generic pointer.")
            }
            TypeKind::Pointer(target) => Ok(node.wrap(Op::Deref, types::completed(self.cx, &target))),
            TypeKind::Array(_) => self.index(node, self.size_constant(0)),
            TypeKind::Function(_) => Ok(node),
            TypeKind::Unknown(why) => bail!("{why}"),
            // As in GDB, an integer is the address of an `int`.
            _ if node.ty.is_integral() => {
                self.deref(self.numeric(node, &self.machine.pointer_to(&self.either("int", "i32"))))
            }
            _ => match self.deref_object(&node)? {
                Some(target) => Ok(target),
                None => self
                    .user_deref(&node)?
                    .ok_or_else(|| Error::new("Attempt to take contents of a non-pointer value.")),
            },
        }
    }

    /// `*object`, for an object that acts as a pointer.
    pub(super) fn deref_object(&mut self, object: &Node) -> Result<Option<Node>> {
        match self.deref_wide_pointer(object)? {
            Some(target) => Ok(Some(target)),
            None => self.user_operator("*", object, &[]),
        }
    }

    pub(super) fn address_expression(&mut self, operand: &Expr, wanted: Option<&Type>) -> Result<Node> {
        if let ExprKind::Name(name) = &operand.kind
            && let Some(pointer) = self.member_pointer(name)?
        {
            return Ok(pointer);
        }
        let node = self.expecting(operand, wanted.and_then(TypeExt::pointee))?;
        let node = self.referent(node);
        if let Op::Part { bit_size: Some(_), .. } = node.op {
            bail!("A bit-field has no address.");
        }
        Ok(match wanted.and_then(TypeExt::pointee) {
            _ if !self.is_rust() => self.address_of(node),
            // A negative number takes its type from its use too.
            Some(target) if matches!(node.op, Op::Negate(_)) => {
                let number = self.coerce(node, target)?;
                self.address_of_copy(number)
            }
            _ => self.borrow(node),
        })
    }

    /// `&Class::member`, unless the member is static.
    fn member_pointer(&mut self, name: &Name) -> Result<Option<Node>> {
        let Some((scope, member)) = split_last(&name.path).filter(|_| self.dialect == Dialect::Cpp) else {
            return Ok(None);
        };
        let Some(class) = self.cx.lookup_type(scope, None)? else { return Ok(None) };
        Ok(match members::find_member(self.cx, &class, member)? {
            Some((holder, Member::Field(field))) => {
                Some(self.integer(
                    &self.machine.member_pointer(holder.ty, field.ty.clone()),
                    field.offset().into(),
                ))
            }
            Some((holder, Member::Methods(methods)))
                if methods.len() == 1
                    && methods[0].ty.signature().is_some_and(|signature| signature.has_this) =>
            {
                let ty = self.machine.member_pointer(holder.ty.clone(), methods[0].ty.clone());
                let target = match methods[0].vtable_slot {
                    Some(slot) => MethodTarget::Virtual(slot.wrapping_mul(self.machine.pointer_size())),
                    None => MethodTarget::Address(self.method_code(&holder.ty, &methods[0])?.address),
                };
                Some(Node::constant(Value::from_bytes(ty, MethodPointer::encode(self.machine, target))))
            }
            _ => None,
        })
    }

    /// The object and the pointer of `object.*pointer`, with the object as the pointer's class.
    pub(super) fn member_pointer_operands(
        &mut self,
        object: &Expr,
        pointer: &Expr,
    ) -> Result<(Node, Node, Type)> {
        let (object, pointer) = (self.object(object, false)?, self.expression(pointer)?);
        let pointer = self.referent(pointer);
        let TypeKind::MemberPointer { class, target } = pointer.ty.shape().clone() else {
            bail!("non-pointer-to-member value used in pointer-to-member construct");
        };
        let is_const = self.passes_const(&object);
        Ok((self.convert(object, &class)?.const_if(is_const), pointer, target))
    }

    pub(super) fn through_member(&mut self, object: &Expr, pointer: &Expr) -> Result<Node> {
        let (object, pointer, target) = self.member_pointer_operands(object, pointer)?;
        if target.signature().is_some() {
            bail!("A pointer to a member function can only be called.");
        }
        let offset = self.numeric(pointer, &self.machine.word(true));
        let is_const = self.passes_const(&object);
        Ok(self.offset(self.address_of(object), offset).wrap(Op::Deref, target).const_if(is_const))
    }

    /// `{type} address`
    pub(super) fn object_at(&mut self, ty: &TypeExpr, address: &Expr) -> Result<Node> {
        let pointer = self.machine.pointer_to(&self.resolve_type(ty)?);
        let address = self.converted(address, &pointer)?;
        self.deref(address)
    }

    /// `first@count`
    pub(super) fn repeat(&mut self, first: &Expr, count: &Expr) -> Result<Node> {
        let first = self.expression(first)?;
        let first = self.referent(first);
        first.ty.known_size()?;
        let ty = match self.count(count)? {
            0 => bail!("Non-positive repeat count."),
            count => first.ty.array(count),
        };
        Ok(self.address_of(first).wrap(Op::Deref, ty))
    }

    pub(super) fn subscript(&mut self, object: &Expr, index: &Expr) -> Result<Node> {
        let (object, index) = (self.expression(object)?, self.expression(index)?);
        if self.is_rust() { self.rust_index(object, index) } else { self.index(object, index) }
    }

    /// `object[index]`, with no check of bounds.
    pub(crate) fn index(&mut self, object: Node, index: Node) -> Result<Node> {
        let (object, index) = (self.referent(object), self.referent(index));
        match object.ty.shape().clone() {
            TypeKind::Array(array) => {
                let index = self.integer_operand(index)?;
                let element = types::completed(self.cx, &array.element);
                let is_const = self.passes_const(&object);
                Ok(Node::new(Op::Element(Box::new(self.complete(object)), Box::new(index)), element)
                    .const_if(is_const))
            }
            TypeKind::Pointer(_) => {
                let index = self.integer_operand(index)?;
                let pointer = self.advance(BinaryOp::Add, object, index)?;
                self.deref(pointer)
            }
            TypeKind::Unknown(why) => bail!("{why}"),
            _ if object.ty.is_integral()
                && (index.ty.pointee().is_some() || index.ty.as_array().is_some()) =>
            {
                self.index(index, object)
            }
            _ => match self.user_operator("[]", &object, &[index])? {
                Some(call) => Ok(call),
                None => bail!("cannot subscript something of type `{}'", spelled(&object.ty)),
            },
        }
    }

    /// Whether the parts of `object` are `const`, which matters only to C++'s overloads.
    pub(crate) fn passes_const(&self, object: &Node) -> bool {
        self.dialect == Dialect::Cpp && object.ty.is_const()
    }

    /// The part of `object` that `path` leads to.
    pub(crate) fn follow(&self, object: Node, path: &[Step]) -> Node {
        let is_const = self.passes_const(&object);
        let part = path.iter().fold(object, |object, step| match step {
            Step::Field(field) => object.field(field),
            Step::Base(base) => match base.offset {
                BaseOffset::Fixed(offset) => object.at(offset, base.ty.clone()),
                BaseOffset::Virtual(_) => {
                    Node::new(Op::VirtualBase(Box::new(object), base.clone()), base.ty.clone())
                }
            },
        });
        part.const_if(is_const)
    }

    /// The object to the left of `.` or `->`. As in GDB, either goes through any plain pointers.
    pub(crate) fn object(&mut self, expr: &Expr, mut arrow: bool) -> Result<Node> {
        let mut object = self.expression(expr)?;
        for _ in 0..INDIRECTION_LIMIT {
            object = self.referent(object);
            if object.ty.pointee().is_some_and(|target| !target.is_void())
                || arrow && object.ty.as_array().is_some()
            {
                (object, arrow) = (self.deref(object)?, false);
            } else if arrow && let Some(target) = views::operate(self, Operation::Deref, &object, &[])? {
                (object, arrow) = (target, false);
            } else if let Some(next) = if arrow { self.user_operator("->", &object, &[])? } else { None } {
                object = next;
            } else {
                break;
            }
        }
        Ok(object)
    }

    pub(super) fn member_value(
        &mut self,
        object: &Expr,
        arrow: bool,
        name: &str,
        span: &Span,
    ) -> Result<Node> {
        let object = self.object(object, arrow)?;
        let member = if self.is_rust() && object.ty.language() == scry_symbols::Language::Rust
            || self.is_rust() && object.ty.full_name().starts_with(['&', '('])
        {
            self.rust_field(object, name)
        } else {
            self.member(object, name).and_then(|meaning| self.value_of(meaning, name))
        };
        member.map_err(|error| error.at(span))
    }

    /// A member of an object's own type, or failing that of its dynamic type.
    pub(super) fn member(&mut self, object: Node, name: &str) -> Result<Meaning> {
        if !object.ty.is_composite() && object.ty.stripped().members().fields.is_empty() {
            object.ty.known_size()?;
            bail!(
                "Attempt to extract a component of a value that is not a structure: its type is `{}'.",
                spelled(&object.ty)
            );
        }
        if let Some((class, member)) = split_last(name) {
            let Some(base) = members::find_base_named(self.cx, &object.ty, class) else {
                bail!("`{class}' is not a base class of `{}'.", spelled(&object.ty));
            };
            return Ok(self.member(self.follow(object, &base.path), member)?.bound_statically());
        }
        if let Some(meaning) = self.member_or_base(object.clone(), name)? {
            return Ok(meaning);
        }
        let mut ty = object.ty.clone();
        if members::is_polymorphic(self.cx, &ty) {
            let is_const = self.passes_const(&object);
            let whole = self.computed(vec![object], |cx, object| {
                Ok(object[0].most_derived(cx).unwrap_or_else(|| object[0].clone()))
            });
            if let Ok(whole) = whole {
                ty = whole.ty.clone();
                if let Some(meaning) = self.member_or_base(whole.const_if(is_const), name)? {
                    return Ok(meaning);
                }
            }
        }
        Err(self.no_member(&ty, name))
    }

    fn member_or_base(&mut self, object: Node, name: &str) -> Result<Option<Meaning>> {
        // A base's name is that of its constructors too.
        match members::find_base_named(self.cx, &object.ty, name).filter(|base| !base.path.is_empty()) {
            Some(base) if object.ty.field(name).is_none() => {
                Ok(Some(Meaning::Value(self.follow(object, &base.path))))
            }
            _ => self.static_member(object, name),
        }
    }

    pub(super) fn no_member(&mut self, ty: &Type, name: &str) -> Error {
        if ty.stripped().is_declaration() {
            return Error::new(format!("The type `{}' is incomplete: no module defines it.", spelled(ty)));
        }
        let error = Error::of_kind(ErrorKind::UnknownName, format!("There is no member named {name}."));
        error.suggesting(name, members::member_names(self.cx, ty))
    }

    /// A member of an object's own type.
    pub(super) fn static_member(&mut self, object: Node, name: &str) -> Result<Option<Meaning>> {
        let Some((holder, member)) = members::find_member(self.cx, &object.ty, name)? else {
            return Ok(None);
        };
        let constant = object.ty.is_const();
        let object = self.follow(object, &holder.path);
        Ok(Some(match member {
            Member::Field(field) => {
                let is_const = self.passes_const(&object)
                    && declarations::is_mutable(self.cx, &holder.ty, name) != Some(true);
                Meaning::Value(self.complete(object.field(&field)).const_if(is_const))
            }
            Member::Static(member) => Meaning::Value(self.static_data(&holder.ty, &member)?),
            Member::Enumerator(ty, value) => Meaning::Value(self.integer(&ty, value)),
            Member::Methods(methods) => {
                let ty = if constant {
                    holder.ty.qualified(scry_symbols::Qualifier::Const)
                } else {
                    holder.ty.clone()
                };
                let object = object.at(0, ty);
                let mut meaning = Candidate::methods(&holder.ty, methods, Some(object.clone()));
                if let Meaning::Functions(own) = &mut meaning {
                    self.add_used_methods(&object, name, own)?;
                }
                meaning
            }
        }))
    }

    pub(crate) fn static_data(&mut self, class: &Type, member: &StaticMember) -> Result<Node> {
        if member.value.is_absent() {
            let bindings =
                self.cx.lookup(&format!("{}::{}", class.full_name(), member.name), Reach::Global)?;
            if let Some(Meaning::Value(node)) = self.meaning(bindings)? {
                return Ok(if node.ty.size().is_some() { node } else { node.at(0, member.ty.clone()) });
            }
        }
        let target = self.cx.target().clone();
        Ok(Node::constant(Value::locate(&mut MemoryOnly(self.cx), &target, &member.ty, &member.value)))
    }
}
