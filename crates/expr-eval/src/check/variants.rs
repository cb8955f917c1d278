//! Rust's tuples, structures and enum variants, written as values.

use scry_symbols::{Language, Type, Variant};

use super::Checker;
use super::names::split_last;
use crate::Result;
use crate::error::{Span, bail};
use crate::ir::{Filling, Node, Op};
use crate::syntax::ast::{BinaryOp, Expr, ExprKind, Initializer, Name};
use crate::types::{self, TypeExt, spelled};

type Fields<'a> = Vec<(Option<&'a str>, &'a Expr)>;

fn named_fields(fields: &[Initializer]) -> Fields<'_> {
    fields.iter().map(|field| (field.member.as_deref(), &field.value)).collect()
}

/// The parts of what could be `None`, `Some(1)` or `Shape::Circle { radius: 2 }`.
struct Written<'a> {
    scope: Option<&'a str>,
    name: &'a str,
    fields: Fields<'a>,
}

impl<'a> Written<'a> {
    fn of(expr: &'a Expr) -> Option<Written<'a>> {
        let (name, fields) = match &expr.kind {
            ExprKind::Name(name) => (name, Vec::new()),
            ExprKind::Record(name, fields) => (name, named_fields(fields)),
            ExprKind::Call(function, arguments) => match &function.kind {
                ExprKind::Name(name) => (name, arguments.iter().map(|argument| (None, argument)).collect()),
                _ => return None,
            },
            _ => return None,
        };
        let (scope, last) = split_last(&name.path).unzip();
        Some(Written { scope, name: last.unwrap_or(&name.path), fields })
    }

    fn variant_of(&self, ty: &Type) -> Option<Variant> {
        let part = ty.stripped().members().variants.as_ref()?;
        part.variants.iter().find(|variant| variant.field.name == self.name).cloned()
    }
}

impl Checker<'_> {
    /// Whether the path before a variant's name may mean `ty`, which need not be in scope.
    pub(super) fn may_name(&mut self, scope: &str, ty: &Type) -> bool {
        let plain =
            |path: &str| format!("::{}", path.split('<').next().unwrap_or_default().trim_end_matches(':'));
        let (written, own) = (plain(scope), plain(ty.full_name()));
        own.ends_with(&written)
            || match self.cx.lookup_type(scope, None) {
                Ok(Some(named)) => plain(named.full_name()) == own,
                // The debug information does not know what a module exports again, as `std` does.
                _ => scope == "Self" || written.rsplit("::").next() == own.rsplit("::").next(),
            }
    }

    fn written_variant(&mut self, written: &Written<'_>, ty: &Type) -> Option<Variant> {
        written.variant_of(ty).filter(|_| written.scope.is_none_or(|scope| self.may_name(scope, ty)))
    }

    /// The variant that `expr` writes, if it writes one.
    pub(super) fn variant_constructor(&mut self, expr: &Expr, wanted: Option<&Type>) -> Result<Option<Node>> {
        let Some(written) = Written::of(expr).filter(|_| self.is_rust()) else { return Ok(None) };
        let ty = match (wanted.filter(|ty| self.written_variant(&written, ty).is_some()), written.scope) {
            (Some(ty), _) => Some(ty.clone()),
            (None, Some(scope)) if written.name.starts_with(char::is_uppercase) => {
                self.cx.lookup_type(scope, None)?
            }
            (None, None) if matches!(written.name, "Some" | "None" | "Ok" | "Err") => {
                bail!("The type of {} is not known here: assign it, pass it or compare it.", written.name)
            }
            (None, _) => None,
        };
        let Some((variant, ty)) = ty.as_ref().and_then(|ty| written.variant_of(ty)).zip(ty) else {
            return Ok(None);
        };
        self.variant(ty, &variant, written.fields).map(Some)
    }

    /// `value == Variant(fields)` as a match, so that a `String` in it can be compared with a literal.
    pub(super) fn variant_equality(&mut self, value: &Node, pattern: &Expr) -> Result<Option<Node>> {
        let Some(written) = Written::of(pattern) else { return Ok(None) };
        let Some(variant) = self.written_variant(&written, &value.ty) else { return Ok(None) };
        let declared = &variant.field.ty.members().fields;
        if declared.len() != written.fields.len() {
            bail!(
                "`{}' has {} fields, not {}.",
                spelled(&variant.field.ty),
                declared.len(),
                written.fields.len()
            );
        }
        let test = self.sharing(value.clone(), |this, value| {
            let name = variant.field.name.clone();
            let mut test = this.predicate(vec![value.clone()], move |cx, value| {
                Ok(value[0].variant(cx).transpose()?.is_some_and(|(live, _)| live == name))
            });
            for ((name, expr), positional) in written.fields.into_iter().zip(declared) {
                let Some(field) = name.map_or(Some(positional), |name| variant.field.ty.field(name)) else {
                    return Err(this.no_member(&variant.field.ty, name.unwrap_or_default()));
                };
                let equal =
                    this.binary_with(BinaryOp::Eq, value.clone().field(&variant.field).field(field), expr)?;
                test = Node::choice(test, equal, this.integer(&this.truth_type(), 0));
            }
            Ok(test)
        });
        test.map(Some)
    }

    pub(super) fn tuple(&mut self, items: &[Expr], wanted: Option<&Type>) -> Result<Node> {
        if items.is_empty() {
            return Ok(self.integer(&self.machine.named("()"), 0));
        }
        if let Some(ty) = wanted.filter(|ty| ty.full_name().starts_with('(')) {
            return self.structure(ty, items.iter().map(|item| (None, item)).collect());
        }
        let (mut fields, mut size) = (Vec::new(), 0u64);
        for (index, item) in items.iter().enumerate() {
            let ty = self.expression(item)?.ty;
            let offset = size.next_multiple_of(self.machine.alignment(&ty));
            size = offset.saturating_add(ty.known_size()?);
            fields.push(scry_symbols::Field::new(format!("__{index}"), ty, offset));
        }
        let names: Vec<_> = fields.iter().map(|field| types::type_name(&field.ty, Language::Rust)).collect();
        let name = format!("({})", names.join(", "));
        // The program's own tuple may order its fields differently.
        let ty = self.cx.lookup_type(&name, None)?.unwrap_or_else(|| Type::structure(&name, size, fields));
        self.tuple(items, Some(&ty))
    }

    pub(super) fn record(&mut self, name: &Name, fields: &[Initializer], span: &Span) -> Result<Node> {
        let ty = self.named_type(name, None, span)?;
        self.structure(&ty, named_fields(fields))
    }

    /// The value of a name that stands for a type, which only a Rust structure with no fields has.
    pub(super) fn unit_struct(&mut self, name: &Name) -> Result<Node> {
        match self.find_type(name, None)? {
            Some(ty) if self.is_rust() && ty.size() == Some(0) => {
                Ok(Node::new(Op::Aggregate(Vec::new()), ty))
            }
            Some(_) => bail!("Attempt to use a type name as an expression"),
            None => Err(self.unknown_name(name)),
        }
    }

    fn variant(&mut self, ty: Type, variant: &Variant, fields: Fields<'_>) -> Result<Node> {
        let mut fillings =
            vec![Filling::at(variant.field.offset(), self.structure(&variant.field.ty, fields)?)];
        let tag = ty.stripped().members().variants.as_ref().and_then(|part| part.discriminant.as_ref());
        if let Some((tag, bits)) = tag.zip(variant.discriminant) {
            fillings.push(Filling::at(tag.offset(), self.integer(&tag.ty, bits as i128)));
        }
        Ok(Node::new(Op::Aggregate(fillings), ty))
    }
}
