//! The types that type names stand for.

use scry_symbols::{Type, TypeKind};

use super::Checker;
use super::names::split_last;
use crate::error::{Span, bail};
use crate::syntax::ast::{ExprKind, Name, TypeExpr, TypeOrExpr};
use crate::types::{self, TypeExt, members};
use crate::{Error, ErrorKind, Result, Tag};

impl Checker<'_> {
    /// The type that `operand` names or has, and whether it names it.
    pub(crate) fn type_of(&mut self, operand: &TypeOrExpr) -> Result<(Type, bool)> {
        let expr = match operand {
            TypeOrExpr::Type(ty) => return Ok((self.resolve_type(ty)?, true)),
            TypeOrExpr::Expr(expr) => expr,
        };
        // Rust's parser cannot tell a type's name from a variable's.
        if let ExprKind::Name(name) = &expr.kind
            && self.is_rust()
            && self.nearby(&name.path)?.is_none()
            && let Some(ty) = self.find_type(name, None)?
        {
            return Ok((ty, true));
        }
        Ok((self.expression(expr)?.ty, false))
    }

    pub(super) fn resolve_type(&mut self, ty: &TypeExpr) -> Result<Type> {
        let word = self.machine.pointer_size();
        Ok(match ty {
            TypeExpr::Builtin(name) => {
                match self.machine.c_type(name).or_else(|| self.machine.rust_type(name)) {
                    Some(ty) => ty,
                    None => bail!("There is no type `{name}'."),
                }
            }
            TypeExpr::Named(name, tag, span) => self.named_type(name, *tag, span)?,
            TypeExpr::Pointer(target) => self.resolve_type(target)?.pointer(word),
            TypeExpr::Reference { target, rvalue } => {
                let kind = if *rvalue { TypeKind::RvalueReference } else { TypeKind::Reference };
                Type::new(kind(self.resolve_type(target)?), None, Some(word))
            }
            TypeExpr::RustPointer(prefix, target) => self.rust_pointer(prefix, target)?,
            TypeExpr::MemberPointer { class, target } => {
                let class = self.resolve_type(class)?;
                let target = self.resolve_type(target)?;
                self.machine.member_pointer(class, target)
            }
            TypeExpr::Qualified(qualifier, inner) => self.resolve_type(inner)?.qualified(*qualifier),
            TypeExpr::Complex(part) => types::complex(&self.resolve_type(part)?)?,
            TypeExpr::Array(element, None) => types::unbounded_array(self.resolve_type(element)?),
            TypeExpr::Array(element, Some(length)) => self.resolve_type(element)?.array(self.count(length)?),
            TypeExpr::Function { result, parameters, variadic } => {
                let parameters = parameters.iter().map(|parameter| self.parameter_type(&parameter.ty));
                let parameters = parameters.collect::<Result<_>>()?;
                types::function(self.resolve_type(result)?, parameters, *variadic)
            }
            TypeExpr::Of(operand) => self.type_of(operand)?.0,
            TypeExpr::Auto => bail!("`auto' needs an initializer."),
        })
    }

    fn parameter_type(&mut self, ty: &TypeExpr) -> Result<Type> {
        let ty = self.resolve_type(ty)?;
        Ok(ty.as_array().map(|array| self.machine.pointer_to(&array.element)).unwrap_or(ty))
    }

    fn rust_pointer(&mut self, prefix: &str, target: &TypeExpr) -> Result<Type> {
        if matches!(target, TypeExpr::Named(name, ..) if name.path == "str") {
            return Ok(self.machine.rust_slice(&format!("{prefix}str"), &self.machine.named("u8")));
        }
        let target = self.resolve_type(target)?;
        let name = format!("{prefix}{}", types::type_name(&target, scry_symbols::Language::Rust));
        Ok(match target.as_array().filter(|_| target.length().is_none()) {
            Some(array) => self.machine.rust_slice(&name, &array.element),
            None => Type::new(TypeKind::Pointer(target), Some(&name), Some(self.machine.pointer_size())),
        })
    }

    pub(super) fn named_type(&mut self, name: &Name, tag: Option<Tag>, span: &Span) -> Result<Type> {
        if let Some(ty) = self.find_type(name, tag)? {
            return Ok(ty);
        }
        let keyword = match tag {
            None => return Err(self.unknown_name(name).at(span)),
            Some(Tag::Struct) => "struct",
            Some(Tag::Union) => "union",
            Some(Tag::Enum) => "enum",
        };
        let error = Error::of_kind(ErrorKind::UnknownName, format!("No {keyword} type named {}.", name.path));
        Err(error.suggesting(&name.path, self.cx.near_names(&name.path)).at(span))
    }

    pub(super) fn find_type(&mut self, name: &Name, tag: Option<Tag>) -> Result<Option<Type>> {
        if let Some(ty) = self.machine.rust_type(&name.path).filter(|_| self.is_rust()) {
            return Ok(Some(ty));
        }
        let anchor = if name.global { "::" } else { "" };
        if let Some(ty) = self.cx.lookup_type(&format!("{anchor}{}", name.path), tag)? {
            return Ok(Some(ty));
        }
        // A member type may be reached through a typedef of its class, or be a base's.
        if let Some((scope, last)) = split_last(&name.path)
            && let Some(class) = self.find_type(&Name { path: scope.to_owned(), ..name.clone() }, None)?
        {
            return Ok(members::find_member_type(self.cx, &class, last));
        }
        Ok(self.machine.c_type(&name.path).filter(|_| tag.is_none()))
    }
}
