//! Which of Rust's values must not be copied, because both copies would be dropped.

use scry_symbols::{Language, Type};

use crate::ir::{Node, Op};
use crate::types::{self, DEPTH_LIMIT, TypeExt};
use crate::value::rust::is_fieldless_enum;
use crate::{Context, Reach};

/// Whether dropping a `ty` does something. Passing it by value would then move it.
pub(crate) fn owns_resources(cx: &mut dyn Context, ty: &Type) -> bool {
    holds_an_owner(ty) || has_drop_code(cx, ty)
}

/// Whether a value owns something that it was not made with, and so has another owner.
pub(crate) fn copies_an_owner(cx: &mut dyn Context, value: &Node) -> bool {
    match &value.op {
        Op::Aggregate(parts) => parts.iter().any(|part| copies_an_owner(cx, &part.value)),
        Op::Part { object, bit_offset: 0, .. } if types::same(&object.ty, &value.ty) => {
            copies_an_owner(cx, object)
        }
        _ if value.is_call_result() => false,
        // The name of a variant with no fields.
        Op::Constant(constant) if constant.address().is_none() && is_fieldless_enum(&value.ty) => false,
        _ => value.ty.stripped().language() == Language::Rust && owns_resources(cx, &value.ty),
    }
}

/// The library's owners count even if the program never drops one.
fn holds_an_owner(ty: &Type) -> bool {
    const OWNERS: [&str; 3] = ["alloc::", "hashbrown::", "std::os::fd::owned::OwnedFd"];
    let (mut pending, mut budget) = (vec![ty.clone()], 0..10_000);
    while let (Some(ty), Some(_)) = (pending.pop(), budget.next()) {
        if ty.size() != Some(0) && OWNERS.iter().any(|owner| ty.full_name().starts_with(owner)) {
            return true;
        }
        let members = ty.stripped().members();
        let variants =
            members.variants.iter().flat_map(|part| part.variants.iter().map(|variant| &variant.field));
        pending.extend(members.fields.iter().chain(variants).map(|field| field.ty.clone()));
        pending.extend(ty.as_array().map(|array| array.element.clone()));
    }
    false
}

/// rustc makes a `drop_in_place` only for a type that has a `Drop` of its own or holds one that has.
fn has_drop_code(cx: &mut dyn Context, ty: &Type) -> bool {
    let elements = std::iter::successors(Some(ty), |ty| ty.as_array().map(|array| &array.element));
    let ty = elements.take(DEPTH_LIMIT).last().unwrap_or(ty);
    if !ty.is_composite() && !is_fieldless_enum(ty) || ty.full_name().starts_with(['&', '*']) {
        return false;
    }
    let name = format!("core::ptr::drop_in_place<{}>", ty.full_name());
    !cx.lookup(&name, Reach::Functions).is_ok_and(|found| found.is_empty()) || cx.is_optimized_away(&name)
}
