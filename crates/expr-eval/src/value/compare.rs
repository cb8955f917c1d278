//! Compares values by what they hold, as a derived `PartialEq` would.

use std::cmp::Ordering;

use scry_symbols::Type;

use super::Value;
use super::number::Number;
use super::rust::{is_fieldless_enum, is_reference};
use super::text::{End, Units};
use crate::error::bail;
use crate::present::Contents::{Array, Inner, Items, Parts, Text};
use crate::present::{Presentation, present};
use crate::syntax::ast::BinaryOp;
use crate::types::{self, DEPTH_LIMIT, TypeExt, spelled};
use crate::{Context, Error, Result};

/// Orders two strings by their code units. Of the first it reads only as much as decides that.
pub(crate) fn compare_text(cx: &mut dyn Context, a: &Value, b: &Value) -> Result<Ordering> {
    let b = Units::whole(cx, b)?;
    let a = Units::of(cx, a, b.units.len() as u64 + 1)?;
    match a.end {
        End::Failed(error) if b.units.starts_with(&a.units) => Err(error),
        _ => Ok(a.units.cmp(&b.units)),
    }
}

pub(crate) fn equal(cx: &mut dyn Context, a: &Value, b: &Value) -> Result<bool> {
    equal_within(cx, a, b, DEPTH_LIMIT)
}

/// Refuses two of Rust's enums that are not the same, whose numbers have nothing to do with each other.
pub(crate) fn ensure_comparable(a: &Type, b: &Type) -> Result<()> {
    if is_fieldless_enum(a) && is_fieldless_enum(b) && !types::same(a, b) {
        bail!("Cannot compare `{}' with `{}'.", spelled(a), spelled(b));
    }
    Ok(())
}

fn contents(cx: &mut dyn Context, value: &Value) -> Result<Option<Presentation>> {
    if is_reference(value.ty()) {
        return Ok(Some(Presentation::new("", Inner(value.deref(cx)?))));
    }
    present(cx, value, false).transpose()
}

fn is_variant(value: &Value) -> bool {
    value.ty().stripped().name().is_some_and(|name| name.starts_with("variant<"))
}

fn equal_within(cx: &mut dyn Context, a: &Value, b: &Value, depth: usize) -> Result<bool> {
    if cx.cancelled() {
        return Err(Error::cancelled());
    }
    let Some(depth) = depth.checked_sub(1) else { bail!("The values are nested too deeply to compare.") };
    let (first, second) = (contents(cx, a)?, contents(cx, b)?);
    let [heading, other_heading] = [&first, &second].map(|each| each.as_ref().map(|each| &each.heading));
    match [&first, &second].map(|each| each.as_ref().map(|each| &each.contents)) {
        [Some(Text(_)), Some(Text(_))] => return Ok(compare_text(cx, a, b)?.is_eq()),
        // A variant's heading has its index.
        [Some(Inner(_)), Some(Inner(_))] if heading != other_heading && is_variant(a) && is_variant(b) => {
            return Ok(false);
        }
        [Some(Array(a) | Inner(a)), _] | [Some(Text(a)), None] => return equal_within(cx, a, b, depth),
        [_, Some(Array(b) | Inner(b) | Text(b))] => return equal_within(cx, a, b, depth),
        [Some(Items(a)), Some(Items(b))] => {
            return a.equals(cx, b, &|cx, a, b| equal_within(cx, a, b, depth));
        }
        [Some(Parts(a)), Some(Parts(b))] => {
            for ((_, a), (_, b)) in a.iter().zip(b) {
                if !equal_within(cx, a, b, depth)? {
                    return Ok(false);
                }
            }
            return Ok(a.len() == b.len() && (!a.is_empty() || heading == other_heading));
        }
        _ => {}
    }
    let machine = cx.machine();
    if let (Some(scalar), Some(_)) = (machine.scalar(a.ty()), machine.scalar(b.ty())) {
        ensure_comparable(a.ty(), b.ty())?;
        return Ok(match (a.number(cx)?, b.number(cx)?) {
            (Number::Integer { value: a, .. }, Number::Integer { value: b, .. }) => a == b,
            (Number::Integer { .. }, Number::Float(_)) => equal_within(cx, b, a, depth)?,
            (a, b) => !a.apply(BinaryOp::Eq, b.convert(scalar))?.is_zero(),
        });
    }
    if let (Some(length), Some(other)) = (a.ty().length(), b.ty().length()) {
        for index in (0..length.into()).take_while(|_| length == other) {
            if !equal_within(cx, &a.element(index)?, &b.element(index)?, depth)? {
                return Ok(false);
            }
        }
        return Ok(length == other);
    }
    if !types::same(a.ty(), b.ty()) || !a.ty().is_composite() {
        bail!("Cannot compare `{}' with `{}'.", spelled(a.ty()), spelled(b.ty()));
    }
    if let (Some((name, a)), Some((other, b))) = (a.variant(cx).transpose()?, b.variant(cx).transpose()?) {
        return Ok(name == other && equal_within(cx, &a, &b, depth)?);
    }
    for base in &a.ty().stripped().members().bases {
        let (a, b) = (a.base(cx, base)?, b.base(cx, base)?);
        if !equal_within(cx, &a, &b, depth)? {
            return Ok(false);
        }
    }
    for field in &a.ty().stripped().members().fields {
        if !equal_within(cx, &a.field(field), &b.field(field), depth)? {
            return Ok(false);
        }
    }
    Ok(true)
}
