//! The types that type names stand for.

use scry_symbols::{TemplateArgument, Type, TypeKind};

use super::Checker;
use super::names::split_last;
use crate::error::{Span, bail};
use crate::syntax::ast::{ExprKind, Name, TypeExpr, TypeOrExpr};
use crate::syntax::{self, Dialect};
use crate::types::{self, TypeExt, members};
use crate::{Error, ErrorKind, Result, Tag};

/// How many argument lists one name may have and still be matched by its arguments. Each is parsed in turn.
const NESTING_LIMIT: usize = 8;

/// Splits `map<int, pair<a, b> >` into `map` and its two arguments.
fn split_arguments(path: &str) -> Option<(&str, Vec<&str>)> {
    let (template, list) = path.strip_suffix('>')?.split_once('<')?;
    let mut depth = 0;
    let is_separator = |c: char| {
        depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        c == ',' && depth == 0
    };
    (path.matches('<').count() <= NESTING_LIMIT).then(|| (template, list.split(is_separator).collect()))
}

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

    /// The instance that `vector<size_t>` means, though the compiler's name for it spells out typedefs and
    /// the standard library's default arguments.
    fn template_instance(&mut self, path: &str) -> Result<Option<Type>> {
        let Some((template, list)) = split_arguments(path).filter(|_| self.dialect == Dialect::Cpp) else {
            return Ok(None);
        };
        let mut instances = self.cx.template_instances(template)?;
        for (index, text) in list.iter().enumerate() {
            let value = text.trim().parse::<i128>().ok();
            let Ok((ty, _)) =
                self.parse(text, syntax::type_or_expression).and_then(|operand| self.type_of(&operand))
            else {
                return Ok(None);
            };
            let fits = |argument: &TemplateArgument| {
                argument.value == value && (value.is_some() || types::same(&argument.ty, &ty))
            };
            instances.retain(|instance| instance.members().template_arguments.get(index).is_some_and(fits));
        }
        let is_default = |argument: &TemplateArgument| argument.ty.full_name().starts_with("std::");
        instances
            .retain(|instance| instance.members().template_arguments.iter().skip(list.len()).all(is_default));
        let is_one = instances.iter().all(|other| types::same(other, &instances[0]));
        Ok(instances.into_iter().next().filter(|_| is_one))
    }

    pub(super) fn find_type(&mut self, name: &Name, tag: Option<Tag>) -> Result<Option<Type>> {
        if let Some(ty) = self.machine.rust_type(&name.path).filter(|_| self.is_rust()) {
            return Ok(Some(ty));
        }
        let anchor = if name.global { "::" } else { "" };
        if let Some(ty) = self.cx.lookup_type(&format!("{anchor}{}", name.path), tag)? {
            return Ok(Some(ty));
        }
        if let Some(instance) = self.template_instance(&name.path)? {
            return Ok(Some(instance));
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
