//! What Rust accepts where a type is wanted: in an assignment, an argument or a field.
//!
//! C's conversions would store an integer that is cut short, or a reference to some other type.

use scry_symbols::{Encoding, Language, Type, TypeKind};

use super::Checker;
use super::names::Meaning;
use crate::error::bail;
use crate::ir::{Filling, Node, Op};
use crate::types::{self, TypeExt, spelled};
use crate::value::rust::{Slice, is_box, is_fieldless_enum, is_identical, is_reference};
use crate::value::wide::{is_dyn, wide_target};
use crate::{Error, Reach, Result};

fn mismatch(given: &Type, wanted: &Type) -> Error {
    let given = match given.pointee().filter(|_| given.name().is_none()) {
        Some(target) => format!("&{}", types::type_name(target, Language::Rust)),
        None => types::type_name(given, Language::Rust),
    };
    Error::new(format!(
        "Mismatched types: expected `{}', found `{given}'.",
        types::type_name(wanted, Language::Rust)
    ))
}

impl Checker<'_> {
    /// Converts as [`Checker::convert`] does, but in Rust refuses what would change the value.
    pub(crate) fn coerce(&mut self, node: Node, to: &Type) -> Result<Node> {
        let from = node.ty.clone();
        if !self.is_rust() || from.is_void() || is_identical(&from, to) {
            return self.convert(node, to);
        }
        let is_rusts = to.language() == Language::Rust;
        let node = match to.pointee() {
            _ if is_box(to) => None,
            Some(target) if is_rusts && target.signature().is_none() => {
                self.coerce_pointer(node, to, target)?
            }
            None if wide_target(to).is_some_and(is_dyn) => self.trait_object(node, to)?,
            None if Slice::of(to).is_some() => self.coerce_slice(node, to),
            None if is_rusts && to.is_arithmetic() && is_reference(&from) => None,
            None if to.is_integral() && from.is_float() => None,
            None if is_fieldless_enum(to) && is_fieldless_enum(&from) => None,
            None if to.is_integral() => Some(self.checked_for(node, to)),
            None if is_rusts && (to.is_composite() || to.as_array().is_some()) => None,
            _ => Some(node),
        };
        self.convert(node.ok_or_else(|| mismatch(&from, to))?, to)
    }

    /// A pointer to `target`, by auto-deref if need be. A raw pointer may be given any address.
    fn coerce_pointer(&mut self, node: Node, to: &Type, target: &Type) -> Result<Option<Node>> {
        let is_untyped = |ty: &Type| ty.is_void() || matches!(ty.full_name(), "()" | "core::ffi::c_void");
        let is_address = node.ty.is_integral()
            || node.ty.pointee().is_some_and(|given| is_untyped(given) || is_untyped(target))
            || node.ty.as_array().is_some_and(|array| array.element.size() == target.size());
        // A byte string is an array here, and a reference to one in Rust.
        let is_bytes = node.ty.as_array().is_some() && is_identical(&node.ty, target);
        if is_bytes || is_address && !is_reference(to) {
            return Ok(Some(node));
        }
        match node.ty.pointee() {
            Some(given) if is_identical(given, target) => Ok(Some(node)),
            Some(given) if !given.is_void() => {
                let object = self.deref(node)?;
                let found = self.deep_auto_deref(object, |this, object| {
                    Ok(is_identical(&object.ty, target).then(|| this.address_of(object.clone())))
                })?;
                Ok(found.ok())
            }
            _ => Ok(None),
        }
    }

    fn coerce_slice(&self, node: Node, to: &Type) -> Option<Node> {
        match (Slice::of(&node.ty), Slice::of(to)) {
            (Some(given), Some(wanted)) if wanted.is_text && !given.is_text => None,
            // `as_str` and `as_slice` leave their object as it is.
            (None, _) if node.ty.is_composite() => Some(self.address_of(node)),
            (None, _) if node.ty.as_array().is_some() => Some(self.address_of_copy(node)),
            _ => Some(node),
        }
    }

    /// A pointer with the vtable that the program has for its target and the trait that `to` names.
    fn trait_object(&mut self, node: Node, to: &Type) -> Result<Option<Node>> {
        let (Some(wanted), Some(address), Some(table)) =
            (wide_target(to), to.field("pointer"), to.field("vtable"))
        else {
            return Ok(None);
        };
        if wide_target(&node.ty).is_some_and(|given| types::same(given, wanted)) {
            return Ok(Some(node.at(0, to.clone())));
        }
        let Some(concrete) = node.ty.pointee().cloned() else { return Ok(None) };
        let name = wanted.full_name().trim_start_matches('(').trim_start_matches("dyn ");
        let name = format!("<{} as {}>", spelled(&concrete), name.split(" + ").next().unwrap_or(name));
        let found = self.cx.lookup(&format!("{name}::{{vtable}}"), Reach::Global)?;
        match self.meaning(found)? {
            Some(Meaning::Value(vtable))
                if vtable.ty.members().vtable_for.as_ref().is_some_and(|ty| is_identical(&concrete, ty)) =>
            {
                let parts = vec![
                    Filling::at(address.offset(), node),
                    Filling::at(table.offset(), self.address_of(vtable)),
                ];
                Ok(Some(Node::new(Op::Aggregate(parts), to.clone())))
            }
            _ => bail!("The program has no vtable for {name}."),
        }
    }

    /// `node`, or an error if it is an integer that is not one of the values of `to`.
    fn checked_for(&self, node: Node, to: &Type) -> Node {
        let has_gaps = to.is_bool() || is_fieldless_enum(to) || to.encoding() == Some(Encoding::Unicode);
        if !has_gaps
            || to.language() != Language::Rust
            || self.machine.scalar(&node.ty).is_none()
            || self.loop_depth > 0
        {
            return self.within_range(node, to);
        }
        let to = to.clone();
        Node::intrinsic(node.ty.clone(), vec![node], move |cx, value| {
            let number = value[0].to_integer(cx)?;
            let is_valid = match to.shape() {
                TypeKind::Enum(enumeration) => {
                    enumeration.enumerators.iter().any(|each| each.value == number)
                }
                _ if to.is_bool() => matches!(number, 0 | 1),
                _ => u32::try_from(number).ok().and_then(char::from_u32).is_some(),
            };
            if !is_valid {
                bail!("{number} is not a value of `{}'.", spelled(&to));
            }
            Ok(value[0].clone())
        })
    }
}
