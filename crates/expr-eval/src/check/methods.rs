//! Rust's methods: which one a call means, and those that need no code in the program.

use scry_symbols::{Language, Method, Type, TypeKind};

use super::Checker;
use super::access::INDIRECTION_LIMIT;
use super::callees::Candidate;
use super::names::{Meaning, split_last};
use crate::error::bail;
use crate::ir::Node;
use crate::syntax::ast::{BinaryOp, Expr};
use crate::types::{TypeExt, members, spelled};
use crate::value::rust::{is_box, is_identical, is_reference};
use crate::value::wide::dynamic_methods;
use crate::{Error, ErrorKind, Reach, Result, abi};

/// Whether views offer `name` though this Rust type lacks it. A trait of the program may then have it.
fn is_borrowed_name(ty: &Type, name: &str) -> bool {
    let kind = ty.full_name().split('<').next().unwrap_or_default();
    let is_any = |endings: &[&str]| endings.iter().any(|ending| kind.ends_with(ending));
    ty.stripped().language() != Language::Cpp
        && match name {
            "size" | "length" | "empty" | "at" | "count" | "test" | "data" | "c_str" | "begin" | "end" => {
                true
            }
            "front" | "back" => !is_any(&["::VecDeque", "::LinkedList"]),
            "first" | "last" => is_any(&["::VecDeque", "::LinkedList", "::HashSet", "::BinaryHeap"]),
            "contains" => is_any(&["Map", "::BinaryHeap"]),
            "contains_key" => !is_any(&["Map"]),
            _ => false,
        }
}

/// The type and the trait in a symbol such as `<Type<T> as Trait>::name` or `m::<impl Trait for Type>::name`.
fn implemented(symbol: &str) -> impl Iterator<Item = &str> {
    let header = symbol.split_once('<').map_or("", |(_, rest)| rest.trim_start_matches("impl "));
    let (first, second) = header.split_once(" as ").or(header.split_once(" for ")).unwrap_or((header, ""));
    [first, second].into_iter().filter_map(|path| path.split(['<', '>']).next())
}

/// Those of `functions` whose first parameter takes `receiver` as it is, bound to it.
fn taking(functions: &[Candidate], receiver: &Node) -> Vec<Candidate> {
    let takes = |function: &&Candidate| {
        let this = function.ty.signature().and_then(|signature| signature.parameters.first());
        this.is_some_and(|this| is_identical(&receiver.ty, this))
    };
    let bind = |function: &Candidate| Candidate { receiver: Some(receiver.clone()), ..function.clone() };
    let mut methods: Vec<_> = functions.iter().filter(takes).map(bind).collect();
    if methods.iter().any(Candidate::is_inherent) {
        methods.retain(Candidate::is_inherent);
    }
    methods
}

/// Whether the type of `receiver`, or what that points to, lists a method that takes it.
fn has_inherent(receiver: &Node, name: &str) -> bool {
    let owner = receiver.ty.pointee().unwrap_or(&receiver.ty);
    let takes = |method: &Method| {
        let this = method.ty.signature().and_then(|signature| signature.parameters.first());
        members::is_instance_of(&method.name, name)
            && this.is_some_and(|this| is_identical(&receiver.ty, this))
    };
    !abi::is_standard(owner.full_name()) && owner.stripped().members().methods.iter().any(takes)
}

impl Checker<'_> {
    /// `Type::name` or `Trait::name`, for a function in a trait's `impl`. The debug information files it under
    /// `{impl#0}`, so only its symbol says whose it is.
    pub(super) fn associated_function(&mut self, owner: &str, name: &str) -> Result<Option<Meaning>> {
        let owner = format!("::{}", owner.split('<').next().unwrap_or_default());
        let mut found = Vec::new();
        for callee in self.functions(name, Reach::Functions)? {
            let symbol = self.cx.symbol_at(callee.address).map(|(symbol, _)| symbol).unwrap_or_default();
            if implemented(&symbol).any(|path| format!("::{path}").ends_with(&owner)) {
                found.push(Candidate::function(callee));
            }
        }
        Ok((!found.is_empty()).then_some(Meaning::Functions(found)))
    }

    /// `Rc::strong_count(&rc)` and the like, which are not methods so that they hide none of the target's.
    pub(super) fn reference_count(&mut self, path: &str, arguments: &[Expr]) -> Result<Option<Node>> {
        let (Some((owner, name @ ("strong_count" | "weak_count"))), [pointer]) =
            (split_last(path), arguments)
        else {
            return Ok(None);
        };
        if !self.is_rust()
            || !matches!(split_last(owner).map_or(owner, |(_, last)| last), "Rc" | "Arc" | "Weak")
        {
            return Ok(None);
        }
        let pointer = self.expression(pointer)?;
        Ok(self.auto_deref(pointer, |this, object| this.view_method(object, name, &[]))?.ok())
    }

    pub(super) fn rust_method(&mut self, object: &Expr, name: &str, arguments: &[Expr]) -> Result<Node> {
        let mut object = self.expression(object)?;
        let written = object.clone();
        for _ in 0..INDIRECTION_LIMIT {
            if let Some(builtin) = self.library_method(object.clone(), name, arguments)? {
                return Ok(builtin);
            }
            let last = match self.program_method(object, name)? {
                Ok(meaning) => return self.call_meaning(meaning, name, arguments),
                Err(last) => last,
            };
            match self.user_deref(&last)? {
                Some(next) => object = next,
                None => {
                    object = last;
                    break;
                }
            }
        }
        if let Some(result) = self.borrowed_method(written.clone(), name, arguments)? {
            return Ok(result);
        }
        let message = format!(
            "The program has no code for a method {name} of `{}'; it may be inlined or unused.",
            spelled(&written.ty)
        );
        let known = members::member_names(self.cx, &object.ty);
        Err(Error::of_kind(ErrorKind::UnknownName, message).suggesting(name, known))
    }

    /// A view's method under a borrowed name, unless the program has one of its own that was inlined.
    fn borrowed_method(&mut self, object: Node, name: &str, arguments: &[Expr]) -> Result<Option<Node>> {
        let found = self.auto_deref(object, |this, object| {
            let owner = object.ty.full_name().split('<').next().unwrap_or_default();
            if this.cx.is_optimized_away(&format!("{owner}::{name}")) {
                return Ok(Some(None));
            }
            Ok(this.view_method(object, name, arguments)?.map(Some))
        })?;
        Ok(found.ok().flatten())
    }

    fn named_functions(&mut self, name: &str) -> Result<Vec<Candidate>> {
        Ok(self.functions(name, Reach::Functions)?.into_iter().map(Candidate::function).collect())
    }

    /// A built-in method of `object` or of what it dereferences to, unless a trait object on the way has its own.
    fn library_method(&mut self, object: Node, name: &str, arguments: &[Expr]) -> Result<Option<Node>> {
        let found = self.auto_deref(object, |this, object| {
            if !this.in_vtable(object, name)?.is_empty() {
                return Ok(Some(None));
            }
            Ok(this.builtin_method(object, name, arguments)?.map(Some))
        })?;
        Ok(found.ok().flatten())
    }

    /// Searches as Rust does: at each step of auto-deref, for a method that takes the value and then for one
    /// that takes a reference to it.
    fn program_method(&mut self, object: Node, name: &str) -> Result<std::result::Result<Meaning, Node>> {
        let functions = self.named_functions(name)?;
        self.auto_deref(object, |this, object| {
            let by_reference = this.address_of_copy(object.clone());
            let dynamic = this.in_vtable(object, name)?;
            if !dynamic.is_empty() {
                return Ok(Some(Meaning::Functions(dynamic)));
            }
            for receiver in [object, &by_reference] {
                let methods = taking(&functions, receiver);
                // Any other method would be called in place of an inherent one that was inlined everywhere.
                if !methods.iter().any(Candidate::is_inherent) && has_inherent(receiver, name) {
                    bail!(
                        "The method {name} of `{}' was inlined, so it has no code that can be called.",
                        spelled(&object.ty)
                    );
                }
                if !methods.is_empty() {
                    return Ok(Some(Meaning::Functions(methods)));
                }
            }
            let field = this.static_member(object.clone(), name)?;
            Ok(field.filter(|field| {
                matches!(field, Meaning::Value(_)) && !abi::is_standard(object.ty.full_name())
            }))
        })
    }

    /// The methods called `name` in the vtable of the trait object that `object` was found behind.
    fn in_vtable(&mut self, object: &Node, name: &str) -> Result<Vec<Candidate>> {
        let entries = dynamic_methods(self.cx, &object.ty)?;
        let mut methods = if entries.is_empty() { Vec::new() } else { self.named_functions(name)? };
        methods.retain(|method| {
            method.address().is_some_and(|at| entries.contains(&self.cx.function_pointer(at)))
        });
        for method in &mut methods {
            // Functions whose code is the same may have been merged, so the parameter may be another type's.
            match method.ty.signature().and_then(|signature| signature.parameters.first()) {
                Some(this) if this.pointee().is_some() && !is_box(this) => {
                    method.receiver = Some(self.numeric(self.address_of_copy(object.clone()), this));
                }
                _ => bail!("The method {name} does not take the trait object by a plain reference."),
            }
        }
        Ok(methods)
    }

    /// The program's implementations of a method of one of the traits in `core::ops`, bound to `receiver`.
    fn operator_methods(&mut self, of_trait: &str, name: &str, receiver: &Node) -> Result<Vec<Candidate>> {
        let mut functions = self.named_functions(name)?;
        functions.retain(|function| {
            let symbol = function.address().and_then(|at| self.cx.symbol_at(at)).unwrap_or_default().0;
            symbol.contains(&format!("core::ops::{of_trait}"))
        });
        Ok(taking(&functions, receiver))
    }

    /// What the program's own `Deref` makes of `object`.
    pub(super) fn user_deref(&mut self, object: &Node) -> Result<Option<Node>> {
        if object.ty.language() != Language::Rust || !abi::is_own_structure(&object.ty) {
            return Ok(None);
        }
        let methods =
            self.operator_methods("deref::Deref", "deref", &self.address_of_copy(object.clone()))?;
        if methods.is_empty() {
            return Ok(None);
        }
        let reference = self.call_best("deref", methods, Vec::new())?;
        if reference.ty.pointee().is_some() { self.deref(reference).map(Some) } else { Ok(Some(reference)) }
    }

    /// `left op right`, by the program's own `Add` or the like.
    pub(super) fn user_arithmetic(
        &mut self,
        op: BinaryOp,
        left: &Node,
        right: &Node,
    ) -> Result<Option<Node>> {
        let is_object = |node: &Node| {
            node.ty.pointee().filter(|_| is_reference(&node.ty)).unwrap_or(&node.ty).is_composite()
        };
        let of_trait = match op {
            _ if !is_object(left) && !is_object(right) => return Ok(None),
            BinaryOp::Add => "arith::Add",
            BinaryOp::Sub => "arith::Sub",
            BinaryOp::Mul => "arith::Mul",
            BinaryOp::Div => "arith::Div",
            BinaryOp::Rem => "arith::Rem",
            _ => return Ok(None),
        };
        let name = of_trait["arith::".len()..].to_lowercase();
        let methods = self.operator_methods(of_trait, &name, left)?;
        if methods.is_empty() {
            return Ok(None);
        }
        self.call_best(&name, methods, vec![right.clone()]).map(Some)
    }

    /// The methods of the language's own types that need no code in the program.
    fn builtin_method(&mut self, object: &Node, name: &str, arguments: &[Expr]) -> Result<Option<Node>> {
        if !is_borrowed_name(&object.ty, name)
            && let Some(result) = self.view_method(object, name, arguments)?
        {
            return Ok(Some(result));
        }
        if !arguments.is_empty() {
            return Ok(None);
        }
        let is_std_enum = ["core::option::Option<", "core::result::Result<"]
            .iter()
            .any(|prefix| object.ty.full_name().starts_with(prefix));
        Ok(Some(match name {
            "is_null" if matches!(object.ty.shape(), TypeKind::Pointer(_)) => {
                self.binary(BinaryOp::Eq, object.clone(), self.size_constant(0))?
            }
            "is_some" | "is_none" | "is_ok" | "is_err" if is_std_enum => {
                let wanted = name["is_".len()..].to_owned();
                self.predicate(vec![object.clone()], move |cx, object| {
                    Ok(object[0]
                        .variant(cx)
                        .transpose()?
                        .is_some_and(|(name, _)| name.eq_ignore_ascii_case(&wanted)))
                })
            }
            "unwrap" if is_std_enum => {
                let variant = self.live_variant(object)?;
                match (variant.ty.name(), variant.ty.field("__0").cloned()) {
                    (Some("Some" | "Ok"), Some(field)) => variant.field(&field),
                    (other, _) => bail!("unwrap() of a value that is {}.", other.unwrap_or_default()),
                }
            }
            _ => return Ok(None),
        }))
    }
}
