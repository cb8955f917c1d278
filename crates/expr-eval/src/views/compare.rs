//! Compares a container's keys with one that is searched for.

use std::cmp::Ordering;

use scry_symbols::TypeKind;

use crate::present::{Contents, present};
use crate::types::TypeExt;
use crate::value::compare::equal;
use crate::value::number::Number;
use crate::value::rust::is_reference;
use crate::value::text::{End, Units, is_c_string};
use crate::{Context, Result, Value};

/// A key to search for, read once.
pub(super) struct Wanted {
    value: Value,
    /// Its code units, if it is a string.
    text: Option<Vec<u32>>,
}

impl Wanted {
    pub(super) fn new(cx: &mut dyn Context, value: &Value) -> Result<Wanted> {
        let value = if is_reference(value.ty()) { value.deref(cx)? } else { value.clone() }.frozen(cx)?;
        let text =
            Units::whole(cx, &value).ok().filter(|_| !value.ty().pointee().is_some_and(TypeExt::is_void));
        Ok(Wanted { text: text.map(|text| text.units), value })
    }

    /// How it compares with `key`, if both are strings or both are integers.
    pub(super) fn order(&self, cx: &mut dyn Context, key: &Value) -> Result<Option<Ordering>> {
        // Paths are ordered by their components.
        if key.ty().full_name().contains("::path") {
            return Ok(None);
        }
        if let Some(order) = self.text_order(cx, key)? {
            return Ok(Some(order));
        }
        let is_integer =
            |value: &Value| value.ty().is_integral() && matches!(value.ty().shape(), TypeKind::Base(_));
        if !is_integer(key) || !is_integer(&self.value) {
            return Ok(None);
        }
        let rank = |number| match number {
            Number::Integer { value, signed } => Some((!signed || value as i128 >= 0, value)),
            Number::Float(_) => None,
        };
        Ok(Some(rank(self.value.number(cx)?).cmp(&rank(key.number(cx)?))))
    }

    pub(super) fn equals(&self, cx: &mut dyn Context, key: &Value) -> Result<bool> {
        match self.text_order(cx, key)? {
            Some(order) => Ok(order.is_eq()),
            None => equal(cx, key, &self.value),
        }
    }

    /// A C string is matched by its characters only when a literal is searched for.
    fn text_order(&self, cx: &mut dyn Context, key: &Value) -> Result<Option<Ordering>> {
        let Some(text) = &self.text else { return Ok(None) };
        let enough = text.len() as u64 + 1;
        let units = match present(cx, key, false).transpose()?.map(|presentation| presentation.contents) {
            Some(Contents::Text(units)) => Units::of_array(cx, &units, enough),
            None if is_c_string(key.ty()) && self.value.ty().as_array().is_some() => {
                Units::of(cx, key, enough)?
            }
            _ => return Ok(None),
        };
        match units.end {
            End::Failed(error) => Err(error),
            _ => Ok(Some(text.cmp(&units.units))),
        }
    }
}
