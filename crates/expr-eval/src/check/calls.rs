//! Calls of functions, methods and lambdas.

use scry_symbols::{Language, Method, Type};

use super::Checker;
use super::callees::{Candidate, Source};
use super::names::{Meaning, split_last};
use crate::Result;
use crate::error::bail;
use crate::ir::{Node, Op};
use crate::syntax::Dialect;
use crate::syntax::ast::{Expr, ExprKind, Name};
use crate::types::{self, TypeExt, spelled};
use crate::views::{self, Operation};

impl Checker<'_> {
    /// `function(arguments)`. A cast around the call gives the result's type where nothing else does.
    pub(super) fn call(&mut self, function: &Expr, arguments: &[Expr], cast: Option<&Type>) -> Result<Node> {
        let (meaning, name) = match &function.kind {
            ExprKind::Dollar(name) if name.starts_with('_') && self.dollar(name)?.ty.is_void() => {
                return self.convenience_function(name, arguments);
            }
            ExprKind::Name(name) => return self.call_by_name(name, function, arguments, cast),
            ExprKind::Member { object, name, name_span, .. } if self.is_rust() => {
                return self.rust_method(object, name, arguments).map_err(|error| error.at(name_span));
            }
            ExprKind::Member { object, arrow, name, name_span } => {
                let is_cast = !arrow && matches!(object.kind, ExprKind::Cast(..));
                let object = self.object(object, *arrow)?;
                // A cast to a reference ends in following a pointer, and one to a class does not.
                let is_slice = is_cast && matches!(object.op, Op::Part { .. });
                if let Some(result) = self.view_method(&object, name, arguments)? {
                    return Ok(result);
                }
                if let Some(call) = self.exception_text(&object, name, arguments)? {
                    return Ok(call);
                }
                let object = if is_slice { self.sliced(object)? } else { object };
                let method = self.method(object, name).map_err(|error| error.at(name_span))?;
                (if is_slice { method.bound_statically() } else { method }, name.as_str())
            }
            ExprKind::ThroughMember(object, pointer) => {
                return self.call_through_member(object, pointer, arguments);
            }
            _ => (Meaning::Value(self.expression(function)?), ""),
        };
        self.call_meaning(meaning, name, arguments)
    }

    fn call_by_name(
        &mut self,
        name: &Name,
        function: &Expr,
        arguments: &[Expr],
        cast: Option<&Type>,
    ) -> Result<Node> {
        if let (Some(get), [object]) =
            (name.path.strip_prefix("std::").filter(|name| name.starts_with("get<")), arguments)
        {
            let object = self.arguments(std::slice::from_ref(object), None)?.remove(0);
            if let Some(element) = self.view_method(&object, get, &[])? {
                return Ok(element);
            }
        }
        if let Some(count) = self.reference_count(&name.path, arguments)? {
            return Ok(count);
        }
        let mut meaning = self.resolve(name)?;
        let only_in_linker =
            matches!(&meaning, Some(Meaning::Functions(found)) if found[0].is_only_in_linker());
        // A loop that needs the debugger's help cannot be compiled.
        let must_call = self.may_repeat() && self.cx.runner().is_ok();
        if (meaning.is_none() || only_in_linker && !must_call)
            && let Some(node) = self.string_function(&name.path, arguments)?
        {
            return Ok(node);
        }
        if self.dialect == Dialect::Cpp
            && !matches!(meaning, Some(Meaning::Value(_)))
            && split_last(&name.path).is_none()
        {
            let operands = self.arguments(arguments, None)?;
            let mut candidates =
                if let Some(Meaning::Functions(found)) = meaning { found } else { Vec::new() };
            if candidates.iter().all(|candidate| candidate.receiver.is_none()) {
                candidates.extend(self.beside_arguments(&name.path, &operands)?);
            }
            meaning = (!candidates.is_empty()).then_some(Meaning::Functions(candidates));
        }
        match meaning {
            Some(Meaning::Functions(mut candidates)) if !self.names_constructor(&name.path) => {
                if candidates[0].is_undescribed() {
                    if candidates.iter().any(|other| other.address() != candidates[0].address()) {
                        bail!(
                            "\"{}\" is overloaded and has no debug information; quote the one to call, as in 'name(int)'.",
                            name.path
                        );
                    }
                    candidates.truncate(1);
                    candidates[0].ty = match self.implementation_type(&candidates[0]) {
                        Some(ty) => ty,
                        None => self.assumed_type(&name.path, cast, arguments)?,
                    };
                }
                self.supply_this(&mut candidates)?;
                self.call_meaning(Meaning::Functions(candidates), &name.path, arguments)
            }
            Some(meaning @ Meaning::Value(_)) => self.call_meaning(meaning, &name.path, arguments),
            _ => {
                let ty = self.named_type(name, None, &function.span)?;
                self.construct(&ty, arguments)
            }
        }
    }

    /// A method that a library view supplies.
    pub(super) fn view_method(
        &mut self,
        object: &Node,
        name: &str,
        arguments: &[Expr],
    ) -> Result<Option<Node>> {
        // An argument that needs its parameter's type to make sense is meant for a real function.
        let Ok(arguments) = self.arguments(arguments, None) else { return Ok(None) };
        views::operate(self, Operation::Method(name), object, &arguments)
    }

    /// Lowers arguments. If there is only one function to call, its parameters say what is wanted.
    pub(super) fn arguments(&mut self, arguments: &[Expr], wanted: Option<&[Type]>) -> Result<Vec<Node>> {
        let lower = |(index, argument)| {
            let node = self.expecting(argument, wanted.and_then(|types| types.get(index)))?;
            Ok(self.referent(node))
        };
        arguments.iter().enumerate().map(lower).collect()
    }

    pub(super) fn call_meaning(&mut self, meaning: Meaning, name: &str, arguments: &[Expr]) -> Result<Node> {
        let value = match meaning {
            Meaning::Functions(candidates) => {
                let first = &candidates[0];
                let signature = first
                    .ty
                    .signature()
                    .filter(|_| candidates.iter().all(|other| types::same(&other.ty, &first.ty)));
                let wanted =
                    signature.and_then(|signature| signature.parameters.get(first.receiver.iter().len()..));
                let arguments = self.arguments(arguments, wanted)?;
                return self.call_best(name, candidates, arguments);
            }
            Meaning::Value(value) => self.referent(value),
        };
        if value.ty.is_composite() && !self.is_rust() {
            let operator = self.method(value, "operator()")?;
            return self.call_meaning(operator, "operator()", arguments);
        }
        let function = if value.ty.pointee().is_some_and(|target| !target.is_void()) {
            self.deref(value)?
        } else {
            value
        };
        let ty = function.ty.clone();
        let Some(signature) = ty.signature() else {
            bail!("Cannot perform a call on an expression of type {}", spelled(&ty));
        };
        let arguments = self.arguments(arguments, Some(&signature.parameters))?;
        self.emit_call(function, arguments)
    }

    /// Calls the overload that fits best.
    pub(super) fn call_best(
        &mut self,
        name: &str,
        mut candidates: Vec<Candidate>,
        arguments: Vec<Node>,
    ) -> Result<Node> {
        let chosen = candidates.swap_remove(self.choose(name, &candidates, &arguments)?);
        let Some(receiver) = chosen.receiver.clone() else {
            let function = self.function_of(&chosen)?;
            return self.emit_call(function, arguments);
        };
        let receiver = match chosen.ty.signature().and_then(|signature| signature.parameters.first()) {
            Some(this) if this.pointee().is_some() && !self.is_rust() => {
                self.convert(self.address_of_copy(receiver), this)?
            }
            _ => receiver,
        };
        self.sharing(receiver, |this, receiver| {
            let function = match &chosen.source {
                Source::Method { method: Method { vtable_slot: Some(slot), .. }, .. } => this.vtable_entry(
                    receiver.clone(),
                    slot.wrapping_mul(this.machine.pointer_size()),
                    &chosen.ty,
                ),
                // Calling it directly would pass over any function that overrides it.
                Source::Method { class, method } if method.is_virtual && !method.name.starts_with('~') => bail!(
                    "The debug information does not say where {0} is in the vtable. To call that of one class, write {1}::{0}.",
                    method.name,
                    class.full_name()
                ),
                // A program often has the code of only one of a const and a non-const twin.
                _ => this.function_of(&chosen).or_else(|error| {
                    let is_twin = |other: &&Candidate| types::same(&other.ty, &chosen.ty) && other.is_for_rvalues() == chosen.is_for_rvalues();
                    // Outside the library, the one that is not const may change the object.
                    let is_standard = |class: &Type| class.full_name().starts_with("std::");
                    let may_swap = !chosen.is_const() || receiver.ty.pointee().is_some_and(is_standard);
                    let twin = candidates.iter().find(is_twin).filter(|_| may_swap).ok_or(error)?;
                    this.function_of(twin)
                })?,
            };
            this.emit_call(function, [receiver].into_iter().chain(arguments).collect())
        })
    }

    pub(super) fn emit_call(&mut self, function: Node, arguments: Vec<Node>) -> Result<Node> {
        let ty = function.ty.clone();
        let Some(signature) = ty.signature() else { bail!("The function's type is not known.") };
        if arguments.len() < signature.parameters.len() {
            bail!("Too few arguments in function call.");
        }
        if arguments.len() > signature.parameters.len() && !signature.is_variadic && signature.is_prototyped {
            bail!("Too many arguments in function call.");
        }
        let pass = |(index, argument): (usize, Node)| {
            let span = argument.span.clone();
            let passed = match signature.parameters.get(index) {
                Some(ty) if ty.language() == Language::Rust => self.coerce(argument, ty),
                Some(ty) if signature.is_prototyped || ty.language() != Language::C => {
                    self.convert(argument, ty)
                }
                Some(ty) => self.convert(argument, ty).and_then(|node| self.default_promotion(node)),
                None => self.default_promotion(argument),
            };
            passed.map_err(|error| span.iter().fold(error, |error, span| error.at(span)))
        };
        let arguments = arguments.into_iter().enumerate().map(pass).collect::<Result<_>>()?;
        Ok(Node::new(Op::Call(Box::new(function), arguments), types::completed(self.cx, &signature.result)))
    }
}
