//! What Rust's own types look like in the debug information: enums, tuples, references and slices.

use scry_symbols::{Field, Language, Type, TypeKind};

use super::Value;
use crate::error::bail;
use crate::types::{self, DEPTH_LIMIT, TypeExt};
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
    ty.pointee().is_some() && (ty.full_name().starts_with('&') || is_box(ty))
}

pub(crate) fn is_fieldless_enum(ty: &Type) -> bool {
    matches!(ty.shape(), TypeKind::Enum(_)) && ty.language() == Language::Rust
}

/// Whether `ty` is a box, of a sized type or not.
pub(crate) fn is_box(ty: &Type) -> bool {
    ty.full_name().starts_with("alloc::boxed::Box<")
}

/// Whether Rust takes `given` for a `wanted`. Unlike C, it tells kinds of pointer apart, and two blocks of one
/// function may each have a type of one name. A pointer with no name is one that `&` made.
pub(crate) fn is_identical(given: &Type, wanted: &Type) -> bool {
    let kind = |ty: &Type| ["&mut ", "&", "*"].into_iter().find(|kind| ty.full_name().starts_with(kind));
    let pairs = std::iter::successors(Some((given, wanted)), |(a, b)| a.pointee().zip(b.pointee()));
    let agree = |(a, b): (&Type, &Type)| {
        let [first, second] = [a, b].map(|ty| {
            ty.stripped()
                .members()
                .fields
                .iter()
                .map(|field| (&field.name, field.bit_offset, field.ty.size()))
        });
        is_box(a) == is_box(b)
            && kind(a).zip(kind(b)).is_none_or(|(a, b)| a == b)
            && (a.size().is_none() || b.size().is_none() || a.size() == b.size() && first.eq(second))
    };
    types::same(given, wanted) && pairs.take(DEPTH_LIMIT).all(agree)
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
}

fn is_inhabited(ty: &Type, depth: usize) -> bool {
    let members = ty.stripped().members();
    let inhabited = |field: &Field| depth > 4 || is_inhabited(&field.ty, depth + 1);
    match &members.variants {
        Some(part) => part.variants.iter().any(|variant| inhabited(&variant.field)),
        None => ty.name() != Some("!") && members.fields.iter().all(inhabited),
    }
}
