//! Calls of functions, methods, operators and lambdas.

use scry_symbols::{Language, Method, Type};

use super::Checker;
use super::names::{Meaning, split_last};
use crate::error::bail;
use crate::ir::{Node, Op};
use crate::syntax::Dialect;
use crate::syntax::ast::{CastKind, Expr, ExprKind, Name};
use crate::types::{self, TypeExt, members, spelled};
use crate::value::member_pointer::{MethodPointer, MethodTarget};
use crate::views::{self, Operation};
use crate::{Binding, Callee, Reach, Result, Value};

/// The name of the type of a function that only the linker knows.
const UNDESCRIBED: &str = "<text variable, no debug info>";

/// A function that a call might mean.
#[derive(Clone)]
pub(super) struct Candidate {
    pub ty: Type,
    source: Source,
    /// The object that it is called on, which comes before the written arguments.
    pub receiver: Option<Node>,
}

#[derive(Clone)]
enum Source {
    Code(Callee),
    /// A member function, whose code is looked for once it is chosen.
    Method {
        class: Type,
        method: Method,
    },
}

impl Candidate {
    pub(super) fn function(callee: Callee) -> Candidate {
        let ty = match &callee.subprogram {
            Some(subprogram) if !callee.is_indirect => subprogram.ty.clone(),
            _ => types::unprototyped_function(Type::void(), Some(UNDESCRIBED)),
        };
        Candidate { ty, source: Source::Code(callee), receiver: None }
    }

    pub(super) fn constructor(callee: Callee, ty: Type, object: Node) -> Candidate {
        Candidate { ty, source: Source::Code(callee), receiver: Some(object) }
    }

    pub(super) fn methods(class: &Type, methods: Vec<Method>, object: Option<Node>) -> Meaning {
        let candidate = |method: Method| Candidate {
            ty: method.ty.clone(),
            receiver: object
                .clone()
                .filter(|_| method.ty.signature().is_some_and(|signature| signature.has_this)),
            source: Source::Method { class: class.clone(), method },
        };
        Meaning::Functions(methods.into_iter().map(candidate).collect())
    }

    /// Makes a call reach this very function, as `object.Class::method()` does.
    pub(super) fn bind_statically(&mut self) {
        if let Source::Method { method, .. } = &mut self.source {
            method.vtable_slot = None;
        }
    }

    pub(super) fn is_template(&self) -> bool {
        self.ty.signature().is_some_and(|signature| !signature.template_arguments.is_empty())
    }

    pub(super) fn is_undescribed(&self) -> bool {
        self.ty.name() == Some(UNDESCRIBED)
    }
}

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
                let object = self.object(object, *arrow)?;
                if let Some(result) = self.view_method(&object, name, arguments)? {
                    return Ok(result);
                }
                (self.method(object, name).map_err(|error| error.at(name_span))?, name.as_str())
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
        let mut meaning = self.resolve(name)?;
        let only_in_linker = matches!(&meaning, Some(Meaning::Functions(found)) if found[0].is_undescribed());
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
                if only_in_linker {
                    candidates[0].ty = match self.implementation_type(&candidates[0]) {
                        Some(ty) => ty,
                        None => self.assumed_type(&name.path, cast)?,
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

    /// The type of the function that an ifunc's resolver chooses, if that has debug information.
    fn implementation_type(&mut self, candidate: &Candidate) -> Option<Type> {
        let Source::Code(Callee { address, is_indirect: true, .. }) = candidate.source else { return None };
        // With no thread to ask now, there may be one when the expression runs.
        self.peeked = true;
        Some(self.cx.runner().ok()?.code_at(address).ok()?.function?.subprogram.ty.clone())
    }

    /// `Type(arguments)`: a cast, a structure of these members, or an object.
    fn construct(&mut self, ty: &Type, arguments: &[Expr]) -> Result<Node> {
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

    /// Inside a method, `Class::method()` is called on `this`.
    fn supply_this(&mut self, candidates: &mut [Candidate]) -> Result<()> {
        for candidate in candidates.iter_mut().filter(|candidate| candidate.receiver.is_none()) {
            let signature = candidate.ty.signature().filter(|signature| signature.has_this);
            let Some(class) = signature.and_then(|signature| signature.parameters.first()?.pointee()) else {
                continue;
            };
            for object in self.implicit_objects()? {
                if let Some(base) = members::find_bases(self.cx, &object.ty, class).first() {
                    candidate.receiver = Some(self.follow(object, &base.path));
                }
            }
        }
        Ok(())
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

    /// A member to call. A class's description lists only the template instances of its own unit.
    fn method(&mut self, object: Node, name: &str) -> Result<Meaning> {
        self.member(object.clone(), name).or_else(|error| {
            let instances = self.functions_of_class(&object.ty, name)?.into_iter().map(Candidate::function);
            let bound: Vec<_> = instances
                .map(|candidate| Candidate { receiver: Some(object.clone()), ..candidate })
                .collect();
            if bound.is_empty() { Err(error) } else { Ok(Meaning::Functions(bound)) }
        })
    }

    fn functions_of_class(&mut self, class: &Type, name: &str) -> Result<Vec<Callee>> {
        let of_class = |callee: &Callee| {
            callee
                .subprogram
                .as_ref()
                .and_then(|function| function.class.as_ref())
                .is_some_and(|own| types::same(own, class))
        };
        let query = if members::is_closure(class) {
            name.to_owned()
        } else {
            format!("{}::{name}", class.full_name())
        };
        Ok(self.functions(&query, Reach::Functions)?.into_iter().filter(of_class).collect())
    }

    pub(super) fn functions(&mut self, name: &str, reach: Reach<'_>) -> Result<Vec<Callee>> {
        let function = |binding| if let Binding::Function(callee) = binding { Some(callee) } else { None };
        Ok(self.cx.lookup(name, reach)?.into_iter().filter_map(function).collect())
    }

    /// Argument-dependent lookup: the functions called `name` in the namespaces of the arguments' types.
    fn beside_arguments(&mut self, name: &str, arguments: &[Node]) -> Result<Vec<Candidate>> {
        let mut found = Vec::new();
        for ty in arguments.iter().map(|argument| argument.ty.pointee().unwrap_or(&argument.ty)) {
            if let Some((namespace, _)) = split_last(ty.full_name()) {
                found.extend(self.functions(&format!("{namespace}::{name}"), Reach::Global)?);
            }
        }
        Ok(found.into_iter().map(Candidate::function).collect())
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
        if value.ty.is_composite() {
            let operator = match self.is_rust() {
                true => self.closure_code(value)?,
                false => self.method(value, "operator()")?,
            };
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
    fn call_best(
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
        let by_address =
            chosen.ty.signature().and_then(|signature| signature.parameters.first()?.pointee()).is_some()
                && !self.is_rust();
        let receiver = if by_address { self.address_of_copy(receiver) } else { receiver };
        self.sharing(receiver, |this, receiver| {
            let function = match &chosen.source {
                Source::Method { method: Method { vtable_slot: Some(slot), .. }, .. } => this.vtable_entry(
                    receiver.clone(),
                    slot.wrapping_mul(this.machine.pointer_size()),
                    &chosen.ty,
                ),
                // A program often has the code of only one of a const and a non-const twin.
                _ => this.function_of(&chosen).or_else(|error| {
                    let twin =
                        candidates.iter().find(|other| types::same(&other.ty, &chosen.ty)).ok_or(error)?;
                    this.function_of(twin)
                })?,
            };
            this.emit_call(function, [receiver].into_iter().chain(arguments).collect())
        })
    }

    fn vtable_entry(&self, this: Node, offset: u64, ty: &Type) -> Node {
        let entry = self.machine.pointer_to(ty);
        let vtable = this.wrap(Op::Deref, self.machine.pointer_to(&entry));
        self.offset(vtable, self.size_constant(offset)).wrap(Op::Deref, entry).wrap(Op::Deref, ty.clone())
    }

    /// The function itself. For an ifunc that is its resolver, until it is called.
    pub(super) fn function_of(&mut self, candidate: &Candidate) -> Result<Node> {
        let (callee, ty) = match &candidate.source {
            Source::Code(callee) => (callee.clone(), &candidate.ty),
            Source::Method { class, method } => (self.method_code(class, method)?, &method.ty),
        };
        // Only a function's own description says whether the optimiser changed how it is called.
        let own = callee.subprogram.as_ref().map(|function| &function.ty).filter(|own| types::same(own, ty));
        Ok(Node::constant(Value::in_memory(own.unwrap_or(ty).clone(), callee.address)))
    }

    pub(super) fn method_code(&mut self, class: &Type, method: &Method) -> Result<Callee> {
        let mut found = match &method.linkage_name {
            Some(name) => self.functions(name, Reach::Linker)?,
            None => Vec::new(),
        };
        if found.is_empty() {
            found = self.functions_of_class(class, &method.name)?;
            let parameters = |ty: &Type| {
                types::function(
                    Type::void(),
                    ty.signature().map(|signature| signature.parameters.clone()).unwrap_or_default(),
                    false,
                )
            };
            found.retain(|callee| {
                callee
                    .subprogram
                    .as_ref()
                    .is_some_and(|function| types::same(&parameters(&function.ty), &parameters(&method.ty)))
            });
        }
        match found.into_iter().next() {
            Some(callee) => Ok(callee),
            None => bail!(
                "Cannot evaluate function {}::{} -- it was inlined or never instantiated.",
                spelled(class),
                method.name
            ),
        }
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

    /// `(object.*pointer)(arguments)`
    fn call_through_member(&mut self, object: &Expr, pointer: &Expr, arguments: &[Expr]) -> Result<Node> {
        let (object, pointer, target) = self.member_pointer_operands(object, pointer)?;
        let pointer = self.peek(&pointer)?;
        let MethodPointer { target: method, adjustment } = MethodPointer::read(self.cx, &pointer)?;
        let this = self
            .offset(self.address_of(object), self.integer(&self.machine.named("long"), adjustment.into()));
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
            members.retain(|member| !matches!(&member.source, Source::Method { method, .. } if method.is_artificial || method.is_defaulted));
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
