//! The calls that C++ makes without naming a function: constructors, operators and member pointers.

use scry_symbols::{Base, BaseOffset, Language, Method, Type, TypeKind};

use super::Checker;
use super::callees::{Candidate, Source};
use super::names::Meaning;
use crate::error::bail;
use crate::ir::{Filling, Node, Op};
use crate::syntax::ast::{CastKind, Expr};
use crate::types::{self, TypeExt, members};
use crate::value::member_pointer::{MethodPointer, MethodTarget};
use crate::views::{self, Operation};
use crate::{Binding, Reach, Result, Value, declarations};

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

    /// What `(Base) object` is to a method: a copy whose virtual functions are those of `Base`. If its
    /// vtable is not a simple one that the program has, the object itself must do.
    pub(super) fn sliced(&mut self, object: Node) -> Result<Node> {
        let class = object.ty.stripped().clone();
        let mut ancestry = std::iter::successors(Some(class.clone()), |it| {
            Some(it.members().bases.first()?.ty.stripped().clone())
        });
        let has_one_vtable = ancestry
            .by_ref()
            .take(types::DEPTH_LIMIT)
            .all(|it| matches!(&it.members().bases[..], [] | [Base { offset: BaseOffset::Fixed(_), .. }]));
        if !has_one_vtable || !members::is_polymorphic(self.cx, &class) {
            return Ok(object);
        }
        let path: String =
            class.full_name().split("::").map(|name| format!("{}{name}", name.len())).collect();
        let symbol =
            if class.full_name().contains("::") { format!("_ZTVN{path}E") } else { format!("_ZTV{path}") };
        let Some(Binding::Value(vtable)) = self.cx.lookup(&symbol, Reach::Linker)?.pop() else {
            return Ok(object);
        };
        // An object points past the offset to its top, and its type.
        let pointer = vtable.address_in_memory()? + 2 * self.machine.pointer_size();
        let (ty, pointer) = (object.ty.clone(), self.integer(&self.machine.word(false), pointer.0.into()));
        Ok(Node::new(Op::Aggregate(vec![Filling::at(0, object), Filling::at(0, pointer)]), ty))
    }

    /// Adds to a class's own methods those that it brings in with `using`, if its compiler has left them out.
    pub(super) fn add_used_methods(
        &mut self,
        object: &Node,
        name: &str,
        own: &mut Vec<Candidate>,
    ) -> Result<()> {
        let (class, members) = (object.ty.stripped(), object.ty.stripped().members());
        let mut bases = Vec::new();
        for base in members.bases.iter().filter(|_| members.imported_methods.is_empty()) {
            if matches!(
                members::find_member(self.cx, &base.ty, name),
                Ok(Some((_, members::Member::Methods(_))))
            ) {
                bases.push(base);
            }
        }
        if bases.is_empty() {
            return Ok(());
        }
        let used = declarations::bases_used_for(self.cx, class, name).unwrap_or_default();
        // A lone base may go by an alias.
        let is_used = |base: &&Base| {
            used.iter().any(|it| {
                members.bases.len() == 1
                    || base.ty.name().is_some_and(|name| members::is_instance_of(name, it))
            })
        };
        let hiding: Vec<_> = own.iter().map(|candidate| candidate.ty.clone()).collect();
        for base in bases.into_iter().filter(is_used) {
            let part = self.follow(object.clone(), &[members::Step::Base(base.clone())]);
            if let Some(Meaning::Functions(found)) = self.static_member(part, name)? {
                own.extend(
                    found
                        .into_iter()
                        .filter(|it| !hiding.iter().any(|other| members::take_the_same(other, &it.ty))),
                );
            }
        }
        Ok(())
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
        let is_enumeration = |node: &Node| {
            matches!(node.ty.shape(), TypeKind::Enum(_)) && node.ty.stripped().language() == Language::Cpp
        };
        let has_class = is_class(first) || rest.iter().any(is_class);
        if !has_class && !is_enumeration(first) && !rest.iter().any(is_enumeration) {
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
        free.retain(|candidate| has_class || self.suits_enumerations(candidate, &operands));
        if self.any_viable(&free, &operands) {
            self.call_best(&name, free, operands).map(Some)
        } else {
            Ok(None)
        }
    }
}
