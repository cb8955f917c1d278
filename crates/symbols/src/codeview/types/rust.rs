//! Rust's enums and vtables, as rustc encodes them for debuggers that know only C++.
//!
//! An enum is a union named `enum2$<…>` of a `tag` and a structure for each variant. That structure holds
//! the variant as `value`, and the tag that selects it as a constant.

use super::{Aggregate, Viewpoint, fields::Role, finished, primitives, unnamed};
use crate::{
    ArrayLength, Encoding, Field, Language, Members, Type, TypeKind, Variant, VariantPart,
    codeview::{CodeView, kinds::*, records::extend},
    model::TypeInfo,
    names::{list_items, split},
};

pub(super) fn is_enum(aggregate: &Aggregate<'_>) -> bool {
    aggregate.kind == LF_UNION && aggregate.name.starts_with(b"enum2$<")
}

impl CodeView {
    /// `None` if a tag is missing, since another variant would then be shown in place of that one.
    pub(super) fn variants(&self, union: Aggregate<'_>, viewpoint: Viewpoint) -> Option<VariantPart> {
        let (mut discriminant, mut wrappers) = (None, Vec::new());
        for member in self.field_list(union.fields) {
            let Role::Field { offset } = member.role else { continue };
            match &*member.name {
                "tag" => {
                    discriminant =
                        Some((self.field(&member, offset, viewpoint), primitives::size(member.ty)?))
                }
                "tag128_lo" => {
                    discriminant =
                        Some((Field::new("tag", Type::base("u128", Encoding::Unsigned, 16), offset), 16))
                }
                "tag128_hi" => {}
                _ => wrappers.push(self.definition(member.ty, viewpoint)?),
            }
        }
        let variant = |wrapper: Aggregate<'_>| {
            let members = self.field_list(wrapper.fields);
            let (value, constant) = (members.iter().find(|member| member.name == "value")?, |name| {
                self.member_constant(wrapper, name)
            });
            let half = |name| Some(extend(constant(name)?, 8, false));
            let tag = match members
                .iter()
                .find(|member| member.name.starts_with("DISCR"))
                .map(|member| &*member.name)
            {
                _ if discriminant.is_none() => None,
                Some("DISCR_EXACT") => Some(constant("DISCR_EXACT")?),
                Some("DISCR128_EXACT_LO") => {
                    Some(half("DISCR128_EXACT_HI")? << 64 | half("DISCR128_EXACT_LO")?)
                }
                // A range of tags is that of the variant whose data has the niche.
                _ => None,
            };
            let name = String::from_utf8_lossy(self.aggregate(value.ty)?.name);
            Some(Variant {
                declared_at: None,
                discriminant: tag
                    .zip(discriminant.as_ref())
                    .map(|(tag, (_, size))| extend(tag, *size, false) as u128),
                field: Field::new(split(&name).pop()?, self.type_at(value.ty, viewpoint), 0),
            })
        };
        let variants = wrappers.into_iter().map(variant).collect::<Option<_>>()?;
        Some(VariantPart { discriminant: discriminant.map(|(field, _)| field), variants })
    }

    /// The type of a variable or a field. CodeView has one kind of pointer for references, boxes and raw
    /// pointers. In Rust it is taken for a reference, unless it points to mere bytes or to a function.
    pub(in crate::codeview) fn object_type(&self, index: u32, viewpoint: Viewpoint) -> Type {
        let ty = self.type_at(index, viewpoint);
        if viewpoint.language != Language::Rust || !self.is_address(index) {
            return ty;
        }
        let TypeKind::Pointer(target) = ty.kind() else { return ty };
        match spelled(target, 0).filter(|name| !matches!(&**name, "u8" | "i8" | "()" | "core::ffi::c_void")) {
            Some(name) => finished(TypeInfo {
                name: Some(format!("&{name}")),
                ..unnamed(ty.kind().clone(), ty.size(), Language::Rust)
            }),
            None => ty,
        }
    }

    /// Adds what only a structure's name tells.
    pub(super) fn refine_rust_members(&self, name: &str, members: &mut Members, viewpoint: Viewpoint) {
        if let Some(sides) = name.strip_suffix(">::{vtable_type}").and_then(|rest| rest.strip_prefix('<')) {
            let concrete = crate::names::outside_brackets(sides).find(|&at| sides[at..].starts_with(" as "));
            members.vtable_for = concrete.map(|end| self.spelled_type(&sides[..end], viewpoint, 0));
        }
        // These names do say what kind each pointer is.
        let elements = name.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let payload =
            name.strip_prefix("core::option::Option<").and_then(|rest| rest.strip_suffix(">::Some"));
        for (field, text) in
            members.fields.iter_mut().zip(list_items(elements.or(payload).unwrap_or_default()))
        {
            let spelled = self.spelled_type(text, viewpoint, 0);
            if matches!(spelled.kind(), TypeKind::Pointer(target) if target.size().is_some())
                && spelled.size() == field.ty.size()
            {
                field.ty = spelled;
            }
        }
    }
}

/// How Rust writes a type, unless it is a function.
fn spelled(ty: &Type, depth: usize) -> Option<String> {
    match ty.kind() {
        _ if depth > super::MAX_DEPTH => None,
        TypeKind::Void => None,
        TypeKind::Pointer(target) => Some(format!("&{}", spelled(target, depth + 1)?)),
        TypeKind::Array(array) => {
            let ArrayLength::Fixed(length) = array.length else { return None };
            Some(format!("[{}; {length}]", spelled(&array.element, depth + 1)?))
        }
        _ => ty.qualified_name().map(str::to_owned),
    }
}

/// Whether a structure's pointers are likelier raw ones than references, as the standard library's are.
pub(super) fn holds_raw_pointers(name: &str) -> bool {
    let is_standard =
        ["std::", "core::", "alloc::", "hashbrown::"].iter().any(|start| name.starts_with(start));
    let is_variant = [">::Some", ">::Ok", ">::Err", ">::Borrowed"].iter().any(|end| name.ends_with(end));
    is_standard && !is_variant || name.starts_with(['&', '*', '<'])
}
