//! Types whose size depends on the frame: C's arrays of variable length, and what is made of them.

use scry_symbols::{ArrayLength, Field, LocationContext, Members, Type, TypeKind, Unavailable};

use super::{DEPTH_LIMIT, TypeExt, unbounded_array};

/// How many structures of variable size may lie inside one another.
const STRUCTURE_LIMIT: usize = 4;

fn is_variable_structure(ty: &Type) -> bool {
    ty.is_composite() && ty.size().is_none() && !ty.stripped().is_declaration()
}

/// Whether the type is, or leads to, one whose size depends on the frame.
pub(crate) fn has_dynamic_bound(ty: &Type) -> bool {
    let is_variable = |ty: &Type| {
        is_variable_structure(ty)
            || ty.as_array().is_some_and(|array| matches!(array.length, ArrayLength::Dynamic { .. }))
    };
    let inner =
        std::iter::successors(Some(ty), |ty| ty.pointee().or(ty.as_array().map(|array| &array.element)));
    inner.take(DEPTH_LIMIT).any(is_variable)
}

/// `ty` with each length that depends on the frame replaced by what it is now, or left unknown.
pub(crate) fn with_bounds_fixed(frame: &mut dyn LocationContext, ty: &Type, depth: usize) -> Type {
    if depth >= DEPTH_LIMIT || !has_dynamic_bound(ty) {
        return ty.clone();
    }
    let mut fixed = |inner: &Type| with_bounds_fixed(frame, inner, depth + 1);
    match ty.kind() {
        TypeKind::Typedef(inner) => Type::new(TypeKind::Typedef(fixed(inner)), ty.qualified_name(), None),
        TypeKind::Qualified(qualifier, inner) => fixed(inner).qualified(*qualifier),
        TypeKind::Pointer(target) => fixed(target).pointer(ty.size().unwrap_or(0)),
        TypeKind::Array(array) => {
            let element = fixed(&array.element);
            let length = match &array.length {
                ArrayLength::Fixed(length) => Some(*length),
                ArrayLength::Dynamic { bound, addend } => {
                    bound.evaluate_address(frame).ok().map(|bound| bound.wrapping_add(*addend))
                }
                ArrayLength::Unknown => None,
            };
            length.map_or_else(|| unbounded_array(element.clone()), |length| element.array(length))
        }
        TypeKind::Composite(kind) => {
            let field = |field| fixed_field(frame, field, depth + DEPTH_LIMIT / STRUCTURE_LIMIT);
            let Ok(fields) = ty.members().fields.iter().map(field).collect::<Result<Vec<_>, _>>() else {
                return Type::new(
                    TypeKind::Unknown("the structure's layout has been optimized out".into()),
                    ty.name(),
                    None,
                );
            };
            let ends = fields.iter().map(|field| field.offset().saturating_add(field.ty.size().unwrap_or(0)));
            let size = ends.max().unwrap_or(0).checked_next_multiple_of(ty.alignment()).unwrap_or(0);
            Type::composite(*kind, ty.name(), size, Members { fields, ..Members::default() })
        }
        _ => ty.clone(),
    }
}

fn fixed_field(frame: &mut dyn LocationContext, field: &Field, depth: usize) -> Result<Field, Unavailable> {
    let offset = field.computed_offset.as_ref().map_or(Ok(0), |location| location.evaluate_from(frame, 0))?;
    Ok(Field {
        ty: with_bounds_fixed(frame, &field.ty, depth),
        bit_offset: field.bit_offset.wrapping_add(offset.wrapping_mul(8)),
        computed_offset: None,
        ..field.clone()
    })
}
