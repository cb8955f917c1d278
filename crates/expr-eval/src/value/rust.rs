//! What Rust's own types look like in the debug information: enums, tuples, slices and trait objects.

use scry_symbols::{Field, Type};
use scry_target_api::LoadAddress;

use super::Value;
use crate::error::bail;
use crate::types::TypeExt;
use crate::{Context, Result};

/// A field's name as the source writes it: `0` for `__0`.
pub(crate) fn field_label(field: &Field) -> &str {
    field.name.strip_prefix("__").filter(|index| index.parse::<u32>().is_ok()).unwrap_or(&field.name)
}

/// Whether the fields of `ty` have numbers for names.
pub(crate) fn is_tuple_like(ty: &Type) -> bool {
    ty.stripped().members().fields.first().is_some_and(|field| field_label(field) != field.name)
}

/// Whether `ty` is a thin pointer that is known to be valid: a reference or a box.
pub(crate) fn is_reference(ty: &Type) -> bool {
    let name = ty.full_name();
    ty.pointee().is_some() && (name.starts_with('&') || name.starts_with("alloc::boxed::Box<"))
}

/// Whether `ty` is a pointer with a vtable.
pub(crate) fn is_trait_object(ty: &Type) -> bool {
    ty.full_name().contains("dyn ") && ty.field("pointer").is_some() && ty.field("vtable").is_some()
}

/// For a pointer to a structure that ends in a slice: that structure, whose last field rustc describes
/// as one element.
pub(crate) fn unsized_tail(pointer: &Type) -> Option<(&Type, &Field)> {
    let structure = pointer.field("length").and(pointer.field("data_ptr"))?.ty.pointee()?;
    let tail = structure.members().fields.last()?;
    let is_slice = !structure.full_name().contains('<') && !tail.ty.is_composite()
        || structure.full_name().contains(&format!("[{}]", tail.ty.full_name()));
    (is_slice && pointer.full_name().starts_with(['&', '*']) && Slice::of(pointer).is_none())
        .then_some((structure, tail))
}

/// The fields of a pointer with a length.
pub(crate) struct Slice<'a> {
    pub pointer: &'a Field,
    pub length: &'a Field,
    pub element: &'a Type,
    pub is_text: bool,
}

impl<'a> Slice<'a> {
    /// Recognises a reference, a raw pointer or a box whose target is `[T]` or `str`.
    pub(crate) fn of(ty: &'a Type) -> Option<Slice<'a>> {
        const PREFIXES: [&str; 5] = ["&mut ", "&", "*const ", "*mut ", "alloc::boxed::Box<"];
        let target = PREFIXES.iter().find_map(|prefix| ty.full_name().strip_prefix(prefix))?;
        let is_text = target == "str" || target.starts_with("str,");
        let (pointer, length) = (ty.field("data_ptr")?, ty.field("length")?);
        (is_text || target.starts_with('[')).then_some(Slice {
            pointer,
            length,
            element: pointer.ty.pointee()?,
            is_text,
        })
    }

    /// The elements of `value` as an array.
    pub(crate) fn elements(&self, cx: &mut dyn Context, value: &Value) -> Result<Value> {
        let length = value.field(self.length).to_bits(cx)? as u64;
        if length.checked_mul(self.element.size().unwrap_or(0)).is_none_or(|size| size >= 1 << 47) {
            bail!("The slice's length, {length}, is impossible; it may not be initialised yet.");
        }
        value.field(self.pointer).deref_as(cx, self.element.array(length))
    }
}

impl Value {
    /// For an enum with data: the name of the live variant, and a structure of its fields.
    pub(crate) fn variant(&self, cx: &mut dyn Context) -> Option<Result<(String, Value)>> {
        let part = self.ty.stripped().members().variants.as_ref()?;
        let mut live = || {
            let variant = match &part.discriminant {
                Some(discriminant) => {
                    let bits = self.field(discriminant).to_bits(cx)?;
                    let Some(variant) = part.select(bits) else { bail!("invalid discriminant {bits}") };
                    variant
                }
                // Without a tag, the other variants hold a type that has no values and so take no room.
                None => {
                    match part.variants.iter().rev().max_by_key(|variant| is_inhabited(&variant.field.ty, 0))
                    {
                        Some(variant) => variant,
                        None => bail!("{} has no values.", self.ty.full_name()),
                    }
                }
            };
            // The states of a coroutine are numbered, and only their types have names.
            Ok((
                variant.field.ty.name().unwrap_or(&variant.field.name).to_owned(),
                self.field(&variant.field),
            ))
        };
        Some(live())
    }

    /// What a pointer with an [`unsized_tail`] points to.
    pub(crate) fn with_tail(&self, cx: &mut dyn Context) -> Result<Value> {
        let Some((structure, tail)) = unsized_tail(&self.ty) else { bail!("The value is not a pointer.") };
        let elements = tail.ty.array(self.field_named("length")?.to_bits(cx)? as u64);
        let size = tail.offset().saturating_add(elements.known_size()?);
        let mut fields = structure.members().fields.clone();
        fields.splice(fields.len() - 1.., [Field { ty: elements, ..tail.clone() }]);
        self.field_named("data_ptr")?.deref_as(cx, Type::structure(structure.full_name(), size, fields))
    }

    /// The concrete value behind a trait object.
    pub(crate) fn concrete(&self, cx: &mut dyn Context) -> Result<Value> {
        let vtable = LoadAddress(self.field_named("vtable")?.to_bits(cx)? as u64);
        let Some(ty) = cx.vtable_type(vtable) else {
            bail!("The debug information does not say which type the vtable at {vtable} is for.");
        };
        self.field_named("pointer")?.deref_as(cx, ty)
    }
}

fn is_inhabited(ty: &Type, depth: usize) -> bool {
    let members = ty.stripped().members();
    let inhabited = |field: &Field| depth > 4 || is_inhabited(&field.ty, depth + 1);
    match &members.variants {
        Some(part) => part.variants.iter().any(|variant| inhabited(&variant.field)),
        None => ty.name() != Some("!") && members.fields.iter().all(inhabited),
    }
}
