//! The calls that C++ makes without naming a function: constructors, operators and member pointers.

use scry_symbols::{Language, Method, Type};

use super::Checker;
use super::callees::{Candidate, Source};
use super::names::Meaning;
use crate::error::bail;
use crate::ir::Node;
use crate::syntax::ast::{CastKind, Expr};
use crate::types::{self, TypeExt, members};
use crate::value::member_pointer::{MethodPointer, MethodTarget};
use crate::views::{self, Operation};
use crate::{Reach, Result, Value};

impl Checker<'_> {
    /// `Type(arguments)`: a cast, a structure's members, or a constructor's arguments.
    pub(super) fn construct(&mut self, ty: &Type, arguments: &[Expr]) -> Result<Node> {
        let class = ty.stripped();
        let constructs = |method: &Method| {
            !method.is_artificial
                && class.name().is_some_and(|name| members::is_instance_of(name, &method.name))
        };
        match arguments {
            _ if class.members().methods.iter().any(constructs) => {
                self.arguments(arguments, None).and_then(|arguments| self.new_object(ty, arguments))
            }
            _ if ty.is_composite() => {
                self.structure(ty, arguments.iter().map(|value| (None, value)).collect())
            }
            [] => Ok(self.integer(ty, 0)),
            [operand] => self.expression(operand).and_then(|node| self.cast(CastKind::Plain, node, ty)),
            _ => bail!("A cast takes one operand."),
        }
    }

    /// `what()` of a standard exception, whose class a program's own debug information only declares.
    pub(super) fn exception_text(
        &mut self,
        object: &Node,
        name: &str,
        arguments: &[Expr],
    ) -> Result<Option<Node>> {
        // It follows the two destructors in the vtable.
        const SLOT: u64 = 2;
        if name != "what"
            || !arguments.is_empty()
            || members::find_member(self.cx, &object.ty, name)?.is_some()
        {
            return Ok(None);
        }
        let Some(base) = members::find_standard_exception(self.cx, &object.ty) else { return Ok(None) };
        let this = self.address_of(self.follow(object.clone(), &base.path));
        let text = self.machine.pointer_to(&self.machine.named("char"));
        let ty = types::function(text, vec![this.ty.clone()], false);
        let call = self.sharing(this, |checker, this| {
            let function = checker.vtable_entry(this.clone(), SLOT * checker.machine.pointer_size(), &ty);
            checker.emit_call(function, vec![this])
        });
        call.map(Some)
    }

    /// `(object.*pointer)(arguments)`
    pub(super) fn call_through_member(
        &mut self,
        object: &Expr,
        pointer: &Expr,
        arguments: &[Expr],
    ) -> Result<Node> {
        let (object, pointer, target) = self.member_pointer_operands(object, pointer)?;
        let pointer = self.peek(&pointer)?;
        let MethodPointer { target: method, adjustment } = MethodPointer::read(self.cx, &pointer)?;
        let this =
            self.offset(self.address_of(object), self.integer(&self.machine.word(true), adjustment.into()));
        let arguments = self.arguments(arguments, None)?;
        self.sharing(this, |checker, this| {
            let function = match method {
                MethodTarget::Address(address) => Node::constant(Value::in_memory(target, address)),
                MethodTarget::Virtual(offset) => checker.vtable_entry(this.clone(), offset, &target),
            };
            checker.emit_call(function, [this].into_iter().chain(arguments).collect())
        })
    }

    /// A call of the member function `name`, if `object` has one.
    pub(super) fn member_operator(
        &mut self,
        object: &Node,
        name: &str,
        arguments: &[Node],
    ) -> Result<Option<Node>> {
        match self.static_member(object.clone(), name)? {
            Some(Meaning::Functions(candidates)) => {
                self.call_best(name, candidates, arguments.to_vec()).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// A call of the C++ operator that the program defines for these operands, if it does.
    pub(super) fn user_operator(
        &mut self,
        symbol: &str,
        first: &Node,
        rest: &[Node],
    ) -> Result<Option<Node>> {
        let operation = match (symbol, rest) {
            ("[]", _) => Some(Operation::Index),
            ("*", []) => Some(Operation::Deref),
            _ => None,
        };
        if let Some(result) =
            operation.map(|operation| views::operate(self, operation, first, rest)).transpose()?.flatten()
        {
            return Ok(Some(result));
        }
        let is_class = |node: &Node| node.ty.is_composite() && node.ty.stripped().language() == Language::Cpp;
        if !is_class(first) && !rest.iter().any(is_class) {
            return Ok(None);
        }
        let name = format!("operator{symbol}");
        if let Some(Meaning::Functions(mut members)) = self.static_member(first.clone(), &name)? {
            // One that the compiler wrote has no code if it only copies bytes.
            members.retain(|member| match &member.source {
                Source::Method { class, method } if method.is_artificial || method.is_defaulted => {
                    self.method_code(class, method).is_ok()
                }
                _ => true,
            });
            if self.any_viable(&members, rest) {
                return self.call_best(&name, members, rest.to_vec()).map(Some);
            }
        }
        if matches!(symbol, "=" | "[]" | "->") {
            return Ok(None);
        }
        let operands: Vec<_> = [first].into_iter().chain(rest).cloned().collect();
        let mut free = self.beside_arguments(&name, &operands)?;
        free.extend(self.functions(&name, Reach::Enclosing)?.into_iter().map(Candidate::function));
        free.retain(|candidate| {
            candidate.ty.signature().is_some_and(|signature| !signature.has_this && signature.is_prototyped)
        });
        if self.any_viable(&free, &operands) {
            self.call_best(&name, free, operands).map(Some)
        } else {
            Ok(None)
        }
    }
}
