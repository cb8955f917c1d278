//! The functions that a call might mean, and where their code is.

use scry_symbols::{Method, Type, TypeKind};

use super::Checker;
use super::names::{Meaning, split_last};
use crate::error::bail;
use crate::ir::{Node, Op};
use crate::types::{self, TypeExt, members, spelled};
use crate::{Binding, Callee, Reach, Result, Value};

/// The name of the type of a function that only the linker knows.
const UNDESCRIBED: &str = "<text variable, no debug info>";

/// A function that a call might mean.
#[derive(Clone)]
pub(super) struct Candidate {
    pub ty: Type,
    pub source: Source,
    /// The object that it is called on, which comes before the written arguments.
    pub receiver: Option<Node>,
}

#[derive(Clone)]
pub(super) enum Source {
    Code(Callee),
    /// A member function, whose code is looked for once it is chosen.
    Method {
        class: Type,
        method: Method,
    },
}

fn has_const_this(function: &Type) -> bool {
    let this = function.signature().filter(|it| it.has_this).and_then(|it| it.parameters.first()?.pointee());
    this.is_some_and(TypeExt::is_const)
}

impl Candidate {
    pub(super) fn function(callee: Callee) -> Candidate {
        // A function written in assembly is described, but not its result.
        let is_usable = |ty: &&Type| {
            ty.signature().is_some_and(|signature| !matches!(signature.result.shape(), TypeKind::Unknown(_)))
        };
        let known = callee
            .subprogram
            .as_ref()
            .map(|function| &function.ty)
            .or(callee.declared_type.as_ref())
            .filter(is_usable);
        let ty =
            known.cloned().unwrap_or_else(|| types::unprototyped_function(Type::void(), Some(UNDESCRIBED)));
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

    pub(super) fn bind_statically(&mut self) {
        if let Source::Method { method, .. } = &mut self.source {
            (method.is_virtual, method.vtable_slot) = (false, None);
        }
    }

    /// Whether both are copies of one function, as several units or modules may have.
    pub(super) fn is_copy_of(&self, other: &Candidate) -> bool {
        self.name() == other.name() && types::same(&self.ty, &other.ty)
    }

    /// Its name, with any template arguments, if it has debug information.
    pub(super) fn name(&self) -> Option<&str> {
        match &self.source {
            Source::Code(callee) => Some(&callee.subprogram.as_ref()?.qualified_name),
            Source::Method { method, .. } => Some(&method.name),
        }
    }

    /// Whether it is a member of a type, as Rust's inherent methods are and those of traits are not.
    pub(super) fn is_inherent(&self) -> bool {
        matches!(&self.source, Source::Code(Callee { subprogram: Some(function), .. }) if function.class.is_some())
    }

    /// Whether it is a method that is declared with `&&`, and so may take what its object holds.
    pub(super) fn is_for_rvalues(&self) -> bool {
        let Source::Method { method: Method { linkage_name: Some(name), .. }, .. } = &self.source else {
            return false;
        };
        name.strip_prefix("_ZN").is_some_and(|rest| rest.trim_start_matches(['r', 'V', 'K']).starts_with('O'))
    }

    pub(super) fn is_const(&self) -> bool {
        has_const_this(&self.ty)
    }

    pub(super) fn is_template(&self) -> bool {
        self.ty.signature().is_some_and(|signature| !signature.template_arguments.is_empty())
    }

    pub(super) fn address(&self) -> Option<scry_target_api::LoadAddress> {
        if let Source::Code(callee) = &self.source { Some(callee.address) } else { None }
    }

    pub(super) fn is_only_in_linker(&self) -> bool {
        matches!(&self.source, Source::Code(Callee { subprogram: None, .. }))
    }

    pub(super) fn is_undescribed(&self) -> bool {
        self.ty.name() == Some(UNDESCRIBED)
    }
}

impl Checker<'_> {
    /// The type of the function that an ifunc's resolver chooses, if that has debug information.
    pub(super) fn implementation_type(&mut self, candidate: &Candidate) -> Option<Type> {
        let Source::Code(Callee { address, is_indirect: true, .. }) = candidate.source else { return None };
        // With no thread to ask now, there may be one when the expression runs.
        self.peeked = true;
        Some(self.cx.runner().ok()?.code_at(address).ok()?.function?.subprogram.ty.clone())
    }

    /// Inside a method, `Class::method()` is called on `this`.
    pub(super) fn supply_this(&mut self, candidates: &mut [Candidate]) -> Result<()> {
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

    /// A member to call. A class's description lists only the template instances of its own unit.
    pub(super) fn method(&mut self, object: Node, name: &str) -> Result<Meaning> {
        self.member(object.clone(), name).or_else(|error| {
            let instances = self.functions_of_class(&object.ty, name)?.into_iter().map(Candidate::function);
            let bound: Vec<_> = instances
                .map(|candidate| Candidate { receiver: Some(object.clone()), ..candidate })
                .collect();
            if bound.is_empty() { Err(error) } else { Ok(Meaning::Functions(bound)) }
        })
    }

    pub(super) fn functions_of_class(&mut self, class: &Type, name: &str) -> Result<Vec<Callee>> {
        let of_class = |callee: &Callee| {
            callee.subprogram.as_ref().and_then(|function| function.class.as_ref()).is_some_and(|own| {
                // Two lambdas on one line are described alike.
                own.stripped() == class.stripped() || !members::is_closure(class) && types::same(own, class)
            })
        };
        let query = if members::is_closure(class) {
            name.to_owned()
        } else {
            format!("{}::{name}", class.full_name())
        };
        let mut found: Vec<_> =
            self.functions(&query, Reach::Functions)?.into_iter().filter(of_class).collect();
        // Each unit has its own copy of a header's private class.
        found.sort_by_key(|callee| {
            let own = callee.subprogram.as_ref().and_then(|function| function.class.as_ref());
            types::is_private(class) && own.is_none_or(|own| own.stripped() != class.stripped())
        });
        Ok(found)
    }

    pub(super) fn functions(&mut self, name: &str, reach: Reach<'_>) -> Result<Vec<Callee>> {
        let function = |binding| if let Binding::Function(callee) = binding { Some(callee) } else { None };
        Ok(self.cx.lookup(name, reach)?.into_iter().filter_map(function).collect())
    }

    /// Argument-dependent lookup: the functions called `name` in the namespaces of the arguments' types.
    pub(super) fn beside_arguments(&mut self, name: &str, arguments: &[Node]) -> Result<Vec<Candidate>> {
        let mut found = Vec::new();
        for ty in arguments.iter().map(|argument| argument.ty.pointee().unwrap_or(&argument.ty)) {
            if let Some((namespace, _)) = split_last(ty.full_name()) {
                found.extend(self.functions(&format!("{namespace}::{name}"), Reach::Global)?);
            }
        }
        Ok(found.into_iter().map(Candidate::function).collect())
    }

    pub(super) fn vtable_entry(&self, this: Node, offset: u64, ty: &Type) -> Node {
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
        // The linker has one name for the methods of all private classes of one name.
        if types::is_private(class) {
            found.retain(|callee| {
                let own = callee.subprogram.as_ref().and_then(|function| function.class.as_ref());
                own.is_none_or(|own| own.stripped() == class.stripped())
            });
        }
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
                callee.subprogram.as_ref().is_some_and(|function| {
                    types::same(&parameters(&function.ty), &parameters(&method.ty))
                        && has_const_this(&function.ty) == has_const_this(&method.ty)
                })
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
}
