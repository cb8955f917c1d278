//! Literals, and lists in braces.

use scry_symbols::{CompositeKind, Encoding, Field, Type, TypeKind};

use super::Checker;
use crate::error::bail;
use crate::float::Float;
use crate::ir::{Filling, Node, Op};
use crate::syntax::ast::{CharKind, Expr, ExprKind, Initializer, Literal};
use crate::types::members::{self, Member};
use crate::types::{self, Scalar, TypeExt, spelled};
use crate::value::number::Number;
use crate::{Error, Result, Value};

/// The most copies that `[value; count]` makes.
const FILL_LIMIT: u64 = 1 << 16;

impl Checker<'_> {
    pub(super) fn literal(&mut self, literal: &Literal, wanted: Option<&Type>) -> Result<Node> {
        let wanted = wanted.filter(|_| self.is_rust());
        Ok(match literal {
            Literal::Integer { value, decimal, suffix } => {
                let ty = self.integer_type(*value, *decimal, suffix, wanted)?;
                self.integer(&ty, *value as i128)
            }
            Literal::Float { digits, suffix } => self.float(digits, suffix, wanted)?,
            Literal::Char(unit, kind) => self.integer(&self.character_type(*kind), (*unit).into()),
            Literal::String(units, kind) => self.string(units, *kind),
            Literal::Bool(truth) => self.integer(&self.machine.named("bool"), (*truth).into()),
        })
    }

    /// Constants that are macros or keywords, of which the debug information says nothing.
    pub(super) fn named_constant(&self, name: &str) -> Option<Node> {
        match name {
            "NULL" | "nullptr" => Some(self.integer(&self.machine.pointer_to(&Type::void()), 0)),
            "true" | "false" => Some(self.integer(&self.machine.named("bool"), (name == "true").into())),
            _ => None,
        }
    }

    /// Rust's `u32::MAX` and the like.
    pub(super) fn integer_limit(&self, ty: &str, name: &str) -> Option<Node> {
        let ty = self.machine.rust_type(ty).filter(|_| self.is_rust() && ty.starts_with(['i', 'u']))?;
        let Scalar::Integer { bits, signed } = self.machine.scalar(&ty)? else { return None };
        let most = (u128::MAX >> (128 - bits + u32::from(signed))) as i128;
        match name {
            "MAX" => Some(self.integer(&ty, most)),
            "MIN" => Some(self.integer(&ty, !most)),
            _ => None,
        }
    }

    /// `-128i8`, which fits its type though `128i8` does not.
    pub(super) fn negative_literal(&self, operand: &Expr) -> Option<Result<Node>> {
        let ExprKind::Literal(Literal::Integer { value, decimal, suffix }) = &operand.kind else {
            return None;
        };
        let below = value.checked_sub(1).filter(|_| self.is_rust() && suffix.starts_with('i'))?;
        Some(self.integer_type(below, *decimal, suffix, None).map(|ty| self.integer(&ty, !(below as i128))))
    }

    /// The first type that the suffix allows and the value fits.
    fn integer_type(&self, value: u128, decimal: bool, suffix: &str, wanted: Option<&Type>) -> Result<Type> {
        let fits = |ty: &Type| match self.machine.scalar(ty) {
            Some(Scalar::Integer { bits, signed }) => {
                value.unbounded_shr(bits.saturating_sub(signed.into())) == 0
            }
            _ => false,
        };
        let invalid = || Error::new(format!("Invalid number \"{value}{suffix}\"."));
        if let Some(ty) = self.machine.rust_type(suffix).filter(|ty| self.is_rust() && ty.is_integral()) {
            if !fits(&ty) {
                bail!("The value does not fit in `{suffix}'.");
            }
            return Ok(ty);
        }
        let is_number =
            |ty: &Type| !matches!(ty.encoding(), None | Some(Encoding::Boolean | Encoding::Unicode));
        if let Some(ty) = wanted.filter(|ty| suffix.is_empty() && is_number(ty) && fits(ty)) {
            return Ok(ty.clone());
        }
        let (unsigned, longs) = match suffix.strip_prefix('u').or(suffix.strip_suffix('u')) {
            Some(rest) => (true, rest),
            None => (false, suffix),
        };
        let first = ["", "l", "ll"].iter().position(|each| *each == longs).ok_or_else(invalid)?;
        let ladder = if self.is_rust() {
            [("i32", "u32"), ("i64", "u64"), ("i64", "u64"), ("i128", "u128")]
        } else {
            [
                ("int", "unsigned int"),
                ("long", "unsigned long"),
                ("long long", "unsigned long long"),
                ("__int128", "unsigned __int128"),
            ]
        };
        // C keeps a decimal number signed while it can.
        let allowed = |&(signed, not_signed)| {
            let may_be_unsigned = unsigned || !decimal && !self.is_rust() || value >> 63 != 0;
            [(!unsigned).then_some(signed), may_be_unsigned.then_some(not_signed)]
        };
        let mut types =
            ladder[first..].iter().flat_map(allowed).flatten().map(|name| self.machine.named(name));
        types.find(fits).ok_or_else(|| Error::new("Numeric constant too large."))
    }

    fn float(&mut self, digits: &str, suffix: &str, wanted: Option<&Type>) -> Result<Node> {
        let (suffix, imaginary) = suffix.strip_suffix('i').map_or((suffix, false), |rest| (rest, true));
        let ty = match suffix {
            "" => wanted.filter(|ty| ty.is_float()).cloned().unwrap_or_else(|| self.either("double", "f64")),
            "f" | "f32" => self.either("float", "f32"),
            "f64" => self.either("double", "f64"),
            "l" => self.machine.named("long double"),
            "q" | "f128" => self.machine.named("_Float128"),
            _ => bail!("Invalid number \"{digits}{suffix}\"."),
        };
        let number = match self.machine.scalar(&ty) {
            Some(Scalar::Float(format)) => Float::parse(format, digits),
            _ => None,
        };
        let Some(number) = number else { bail!("Invalid number \"{digits}\".") };
        let node = Node::constant(Value::from_number(self.machine, &ty, Number::Float(number))?);
        if imaginary { self.complex_of(self.integer(&ty, 0), node) } else { Ok(node) }
    }

    fn character_type(&self, kind: CharKind) -> Type {
        match kind {
            CharKind::Plain => self.machine.named("char"),
            CharKind::Wide => self.machine.named("wchar_t"),
            CharKind::Utf16 => self.machine.named("char16_t"),
            CharKind::Utf32 => self.machine.named("char32_t"),
            CharKind::Byte => self.machine.named("u8"),
            CharKind::Unicode => Type::base("char", Encoding::Unicode, 4),
        }
    }

    fn string(&self, units: &[u32], kind: CharKind) -> Node {
        let rust = matches!(kind, CharKind::Byte | CharKind::Unicode);
        let unit = self.character_type(if rust { CharKind::Byte } else { kind });
        let size = unit.size().unwrap_or(1) as usize;
        let units = units.iter().copied().chain((!rust).then_some(0));
        let bytes: Vec<_> = units.flat_map(|unit| self.machine.order.encode(unit.into(), size)).collect();
        let array = Value::from_bytes(unit.array((bytes.len() / size) as u64), bytes);
        Node::constant(if kind == CharKind::Unicode {
            Value::slice_of(self.machine, &array, true)
        } else {
            array
        })
    }

    pub(super) fn list(&mut self, items: &[Initializer], wanted: Option<&Type>) -> Result<Node> {
        let wanted = wanted.map(|ty| types::completed(self.cx, ty.referent().unwrap_or(ty)));
        let values: Vec<_> = items.iter().map(|item| &item.value).collect();
        match (wanted, &values[..]) {
            (Some(ty), _) if ty.is_composite() && !self.is_rust() => {
                let items = items.iter().map(|item| (item.member.as_deref(), &item.value));
                self.structure(&ty, items.collect())
            }
            (Some(ty), [] | [_]) if self.machine.scalar(&ty).is_some() && !self.is_rust() => {
                match values.first() {
                    Some(value) => self.converted(value, &ty),
                    None => Ok(self.integer(&ty, 0)),
                }
            }
            (wanted, _) => self.array(&values, wanted.as_ref()),
        }
    }

    pub(super) fn filled(&mut self, value: &Expr, count: &Expr, wanted: Option<&Type>) -> Result<Node> {
        match self.count(count)? {
            count @ 1..=FILL_LIMIT => self.array(&vec![value; count as usize], wanted),
            _ => bail!("The count must be between 1 and {FILL_LIMIT}."),
        }
    }

    fn array(&mut self, values: &[&Expr], wanted: Option<&Type>) -> Result<Node> {
        let element = match (wanted.and_then(TypeExt::as_array), values.first()) {
            (Some(array), _) => array.element.clone(),
            (None, Some(first)) => self.expression(first)?.ty,
            (None, None) => bail!("An empty list has no type."),
        };
        let count = values.len() as u64;
        let ty = wanted
            .filter(|ty| !self.is_rust() && ty.length().is_some())
            .cloned()
            .unwrap_or_else(|| element.array(count));
        if ty.length() < Some(count) {
            bail!("Too many array elements");
        }
        let size = element.known_size()?;
        let is_inferred = wanted.is_none_or(|ty| ty.as_array().is_none());
        let filling = |(index, value): (u64, &&Expr)| {
            let node = self.expecting(value, Some(&element))?;
            if is_inferred && (node.ty.size() != element.size() || node.ty.is_float() != element.is_float()) {
                return Err(Error::new("array elements must all be the same size and kind").at(&value.span));
            }
            Ok(Filling::at(index.saturating_mul(size), self.coerce(node, &element)?))
        };
        Ok(Node::new(Op::Aggregate((0..).zip(values).map(filling).collect::<Result<_>>()?), ty))
    }

    /// A structure from its members' values. One with no name follows the one before it.
    pub(super) fn structure(&mut self, ty: &Type, items: Vec<(Option<&str>, &Expr)>) -> Result<Node> {
        let fields = &ty.stripped().members().fields;
        let is_union = matches!(ty.shape(), TypeKind::Composite(CompositeKind::Union));
        if ty.language() == scry_symbols::Language::Rust && !is_union && items.len() != fields.len() {
            bail!("`{}' has {} fields, not {}.", spelled(ty), fields.len(), items.len());
        }
        if members::is_polymorphic(self.cx, ty) {
            bail!("An object of class `{}' can be made only by its constructor.", spelled(ty));
        }
        if !ty.stripped().members().bases.is_empty() && items.first().is_some_and(|(name, _)| name.is_none())
        {
            bail!("`{}' has a base class. Name its members, as in {{.member = value}}.", spelled(ty));
        }
        if let [_, (None, extra), ..] = items[..]
            && is_union
        {
            return Err(Error::new("Too many initializers.").at(&extra.span));
        }
        let (mut fillings, mut next) = (Vec::new(), 0);
        for (name, value) in items {
            let (offset, field) = match name {
                Some(name) => self.initialized_field(ty, name)?,
                None => (
                    0,
                    fields
                        .get(next)
                        .cloned()
                        .ok_or_else(|| Error::new("Too many initializers.").at(&value.span))?,
                ),
            };
            next = fields.iter().position(|each| Some(&*each.name) == name).unwrap_or(next) + 1;
            let value = self.coerced(value, &field.ty)?;
            fillings.push(Filling {
                bit_offset: field.bit_offset.wrapping_add(offset.wrapping_mul(8)),
                bit_size: field.bit_size,
                value,
            });
        }
        Ok(Node::new(Op::Aggregate(fillings), ty.clone()))
    }

    /// The field `name`, and the offset of the anonymous member or the base that holds it.
    fn initialized_field(&mut self, ty: &Type, name: &str) -> Result<(u64, Field)> {
        if let Some((holder, Member::Field(field))) = members::find_member(self.cx, ty, name)?
            && let Some(offset) = holder.fixed_offset()
        {
            return Ok((offset, field));
        }
        Err(self.no_member(ty, name))
    }
}
