//! What names stand for. A local hides a member of `this`, which hides a namespace's name.

use scry_symbols::{Type, TypeKind};

use super::Checker;
use super::callees::Candidate;
use crate::error::{bail, nearest};
use crate::ir::{Node, Op};
use crate::syntax::Dialect;
use crate::syntax::ast::Name;
use crate::syntax::is_word_character;
use crate::types::members::{self, Member};
use crate::types::{self, TypeExt};
use crate::value::locate::register_type;
use crate::{Binding, Error, ErrorKind, Reach, Result};

/// What a name or a member stands for.
pub(super) enum Meaning {
    Value(Node),
    /// Overloads, of which there is at least one.
    Functions(Vec<Candidate>),
}

impl Meaning {
    /// Makes a call reach this very function, as `Class::method()` does even if that is virtual.
    pub(super) fn bound_statically(mut self) -> Meaning {
        if let Meaning::Functions(candidates) = &mut self {
            candidates.iter_mut().for_each(Candidate::bind_statically);
        }
        self
    }
}

/// Splits `a<b::c>::d` into `a<b::c>` and `d`.
pub(super) fn split_last(path: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    let is_word = |&(at, word): &(usize, &str)| {
        !path[..at].ends_with(is_word_character) && !path[at + word.len()..].starts_with(is_word_character)
    };
    let path_end = path.match_indices("operator").find(is_word).map_or(path.len(), |(at, _)| at);
    let (at, _) = path[..path_end].char_indices().rev().find(|&(at, c)| {
        depth += i32::from(matches!(c, '>' | ')')) - i32::from(matches!(c, '<' | '('));
        depth == 0 && path[at..].starts_with("::")
    })?;
    Some((&path[..at], &path[at + 2..]))
}

impl Checker<'_> {
    pub(super) fn name(&mut self, name: &Name, wanted: Option<&Type>) -> Result<Node> {
        if let Some(enumerator) = wanted.and_then(|ty| self.wanted_enumerator(ty, name)) {
            return Ok(enumerator);
        }
        match self.resolve(name)? {
            Some(meaning) => self.value_of(meaning, &name.path),
            None => self.unit_struct(name),
        }
    }

    /// `Red` or `Color::Red` beside a `Color`, which need not be in scope. Variables come first.
    fn wanted_enumerator(&mut self, ty: &Type, name: &Name) -> Option<Node> {
        let enumerator = self.enumerator(ty, split_last(&name.path).map_or(&name.path, |(_, last)| last))?;
        let fits = match split_last(&name.path) {
            Some((scope, _)) if self.is_rust() => self.may_name(scope, ty),
            Some((scope, _)) => format!("::{}", ty.full_name()).ends_with(&format!("::{scope}")),
            None => matches!(self.nearby(&name.path), Ok(None)),
        };
        fits.then_some(enumerator)
    }

    fn enumerator(&self, ty: &Type, name: &str) -> Option<Node> {
        let TypeKind::Enum(enumeration) = ty.shape() else { return None };
        let enumerator = enumeration.enumerators.iter().find(|enumerator| enumerator.name == name)?;
        Some(self.integer(ty, enumerator.value))
    }

    /// The error for a name that is no value.
    pub(super) fn unknown_name(&mut self, name: &Name) -> Error {
        let path = &name.path;
        if self.cx.is_optimized_away(path) {
            let message = format!(
                "The function \"{path}\" was inlined or specialised, so it has no code that can be called."
            );
            return Error::of_kind(ErrorKind::UnknownName, message);
        }
        let message = match &name.within {
            Some(_) => format!("No symbol \"{path}\" in specified context."),
            None => format!("No symbol \"{path}\" in current context."),
        };
        let mut near = self.cx.local_names();
        near.extend(self.locals.iter().map(|(name, _)| name.clone()));
        for object in self.implicit_objects().unwrap_or_default() {
            near.extend(members::member_names(self.cx, &object.ty));
        }
        if nearest(path, near.clone()).is_empty() {
            near = self.cx.near_names(path);
        }
        Error::of_kind(ErrorKind::UnknownName, message).suggesting(path, near)
    }

    pub(super) fn value_of(&mut self, meaning: Meaning, name: &str) -> Result<Node> {
        match meaning {
            Meaning::Value(node) => Ok(node),
            Meaning::Functions(candidates) => {
                if candidates.iter().any(|other| !other.is_copy_of(&candidates[0]))
                    && self.dialect != Dialect::C
                {
                    bail!("\"{name}\" is overloaded: {}.", super::overloads::listed(name, &candidates));
                }
                self.function_of(&candidates[0])
            }
        }
    }

    pub(super) fn resolve(&mut self, name: &Name) -> Result<Option<Meaning>> {
        if let Some(place) = &name.within {
            let bindings = self.cx.lookup(&name.path, Reach::Within(place))?;
            return self.meaning(bindings);
        }
        let qualified = split_last(&name.path);
        if !name.global && qualified.is_none() {
            if let Some(meaning) = self.nearby(&name.path)? {
                return Ok(Some(meaning));
            }
            if let Some(constant) = self.named_constant(&name.path) {
                return Ok(Some(Meaning::Value(constant)));
            }
        }
        let bindings =
            self.cx.lookup(&name.path, if name.global { Reach::Global } else { Reach::Enclosing })?;
        match (self.meaning(bindings)?, qualified) {
            (None, Some((scope, last))) => self.inside(scope, last),
            (None, None) if !name.global && !self.is_rust() => {
                let bindings = self.cx.lookup(&name.path, Reach::Remaining)?;
                self.meaning(bindings)
            }
            (meaning, _) => Ok(meaning),
        }
    }

    /// Whether the functions of this name are constructors, so that the name means their class.
    pub(super) fn names_constructor(&mut self, name: &str) -> bool {
        let constructs = |binding: &Binding| match binding {
            Binding::Function(callee) => callee.subprogram.as_ref().is_some_and(|function| {
                function
                    .class
                    .as_ref()
                    .and_then(Type::name)
                    .is_some_and(|class| members::is_instance_of(class, &function.name))
            }),
            _ => false,
        };
        self.dialect == Dialect::Cpp
            && self.cx.lookup(name, Reach::Enclosing).is_ok_and(|found| found.iter().any(constructs))
    }

    /// A name that is a local, a capture or a member of `this`.
    pub(super) fn nearby(&mut self, name: &str) -> Result<Option<Meaning>> {
        if let Some((_, node)) = self.locals.iter().rfind(|(local, _)| local == name) {
            return Ok(Some(Meaning::Value(node.clone())));
        }
        if self.routines.is_inside() {
            return Ok(None);
        }
        if name == "this" && self.dialect == Dialect::Cpp {
            return Ok(self.this()?.map(Meaning::Value));
        }
        let bindings = self.cx.lookup(name, Reach::Local)?;
        if let Some(meaning) = self.meaning(bindings)? {
            return Ok(Some(meaning));
        }
        let used_frame = self.uses_frame;
        for object in self.implicit_objects()? {
            let is_class_name =
                object.ty.stripped().name().is_some_and(|class| members::is_instance_of(class, name));
            if let Some(meaning) = self.static_member(object, name)?.filter(|_| !is_class_name) {
                return Ok(Some(meaning));
            }
        }
        self.uses_frame = used_frame;
        Ok(None)
    }

    fn local(&mut self, name: &str) -> Result<Option<Node>> {
        let bindings = self.cx.lookup(name, Reach::Local)?;
        Ok(if let Some(Meaning::Value(node)) = self.meaning(bindings)? { Some(node) } else { None })
    }

    /// The closure, in a lambda's body. gcc calls its parameter `__closure`, and clang `this`.
    fn closure(&mut self) -> Result<Option<Node>> {
        for name in ["__closure", "this"] {
            if let Some(pointer) = self.local(name)?
                && pointer.ty.pointee().is_some_and(members::is_closure)
            {
                return self.deref(pointer).map(Some);
            }
        }
        Ok(None)
    }

    /// `this` as the source means it: in a lambda, the pointer that was captured.
    fn this(&mut self) -> Result<Option<Node>> {
        if let Some(closure) = self.closure()?
            && let Some(Meaning::Value(captured)) = self.static_member(closure, "this")?
        {
            // `[*this]` captures the object itself.
            return Ok(Some(if captured.ty.is_composite() { self.address_of(captured) } else { captured }));
        }
        self.local("this")
    }

    /// The objects whose members are in scope, innermost first.
    pub(super) fn implicit_objects(&mut self) -> Result<Vec<Node>> {
        if self.dialect != Dialect::Cpp {
            return Ok(Vec::new());
        }
        let closure = self.closure()?;
        let this = self.this()?.map(|this| self.deref(this)).transpose()?;
        Ok(closure.into_iter().chain(this).collect())
    }

    /// `scope::name`, where `scope` is a type or a function.
    fn inside(&mut self, scope: &str, name: &str) -> Result<Option<Meaning>> {
        if let Some(limit) = self.integer_limit(scope, name) {
            return Ok(Some(Meaning::Value(limit)));
        }
        // Compilers describe it only in a unit that takes its address.
        if name == "npos" && matches!(scope, "std::string" | "std::wstring" | "std::string_view") {
            return Ok(Some(Meaning::Value(self.size_constant(u64::MAX))));
        }
        let Some(ty) = self.cx.lookup_type(scope, None)? else {
            if self.is_rust()
                && let Some(functions) = self.associated_function(scope, name)?
            {
                return Ok(Some(functions));
            }
            let bindings = self.cx.lookup(name, Reach::Within(scope));
            return match bindings {
                Err(error) if error.kind() == ErrorKind::UnknownName => Ok(None),
                bindings => self.meaning(bindings?),
            };
        };
        if let Some(enumerator) = self.enumerator(&ty, name) {
            return Ok(Some(Meaning::Value(enumerator)));
        }
        if self.is_rust() {
            let inherent = self.cx.lookup(&format!("{}::{name}", ty.full_name()), Reach::Global)?;
            return if inherent.is_empty() {
                self.associated_function(ty.full_name(), name)
            } else {
                self.meaning(inherent)
            };
        }
        for object in self.implicit_objects()? {
            if let Some(base) = members::find_bases(self.cx, &object.ty, &ty).first() {
                let base = self.follow(object, &base.path);
                return Ok(self.static_member(base, name)?.map(Meaning::bound_statically));
            }
        }
        // With no object, a data member has a type and a size but no value.
        let (member, class) = (name.to_owned(), ty.full_name().to_owned());
        let absent = Node::intrinsic(ty.clone(), Vec::new(), move |_, _| {
            bail!("Cannot reference non-static member \"{member}\" of {class}.")
        });
        Ok(match members::find_member(self.cx, &ty, name)? {
            Some((holder, Member::Methods(methods))) => Some(Candidate::methods(&holder.ty, methods, None)),
            _ => self.static_member(absent, name)?,
        })
    }

    pub(super) fn meaning(&mut self, bindings: Vec<Binding>) -> Result<Option<Meaning>> {
        let mut functions = Vec::new();
        for binding in bindings {
            let node = match binding {
                Binding::Function(callee) => {
                    functions.push(Candidate::function(callee));
                    continue;
                }
                Binding::Value(value) => Node::constant(value),
                Binding::Variable(variable) => {
                    self.uses_frame |= variable.lives_in_frame();
                    let ty = variable.symbol.ty.clone();
                    let mut node = Node::new(Op::Variable(variable), ty);
                    if types::has_dynamic_bound(&node.ty) {
                        node.ty = self.peek(&node)?.ty().clone();
                    }
                    node
                }
            };
            return Ok(Some(Meaning::Value(self.complete(node))));
        }
        Ok((!functions.is_empty()).then_some(Meaning::Functions(functions)))
    }

    /// Gives a node the definition of its type, if that is only declared.
    pub(super) fn complete(&mut self, node: Node) -> Node {
        let ty = types::completed(self.cx, &node.ty);
        if ty == node.ty { node } else { node.at(0, ty) }
    }

    pub(super) fn dollar(&mut self, name: &str) -> Result<Node> {
        if let Some((_, node)) = self.locals.iter().rfind(|(local, _)| local.strip_prefix('$') == Some(name))
        {
            return Ok(node.clone());
        }
        if let Some(view) = self.cx.target().view(name) {
            self.uses_frame = true;
            let ty = register_type(self.machine, &view);
            return Ok(Node::new(Op::Register(view), ty));
        }
        if let Some(routine) = self.routine(name)? {
            return Ok(routine);
        }
        let mut node = Node::new(Op::Dollar(name.to_owned()), Type::void());
        node.ty = match self.dollars.get(name) {
            Some(ty) => ty.clone(),
            None => self.peek(&node)?.ty().clone(),
        };
        Ok(node)
    }

    pub(super) fn entry_value(&mut self, name: &Name) -> Result<Node> {
        match self.name(name, None)? {
            Node { op: Op::Variable(parameter), ty, .. } if parameter.symbol.is_parameter => {
                Ok(Node::intrinsic(ty, Vec::new(), move |cx, _| cx.entry_value(&parameter)))
            }
            _ => bail!("@entry can be used only for function parameters, not for \"{}\"", name.path),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_split_outside_brackets() {
        assert_eq!(split_last("a<b::c>::d<e::f>"), Some(("a<b::c>", "d<e::f>")));
        assert_eq!(split_last("a::operator>"), Some(("a", "operator>")));
        assert_eq!(split_last("f(a::b)"), None);
    }
}
