//! Lowering the members of structures, classes, unions and Rust enums.

use gimli::{DwAccess, DwCc, DwTag, Operation, constants::*};
use scry_target_api::ByteOrder;

use super::{die::Die, form::Value, types::REVERSED};
use crate::{
    Access, Base, BaseOffset, Encoding, Field, Language, Members, Method, StaticMember, TemplateArgument,
    Type, TypeKind, Variant, VariantPart,
};

pub(super) fn is_composite(tag: DwTag) -> bool {
    matches!(tag, DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type)
}

/// Whether a scope can define a type of this kind by name.
pub(super) fn is_named_type(tag: DwTag) -> bool {
    is_composite(tag) || matches!(tag, DW_TAG_enumeration_type | DW_TAG_typedef | DW_TAG_template_alias)
}

impl<'a> Die<'a> {
    pub(super) fn members(&self) -> Members {
        let mut members = Members::default();
        if !is_composite(self.tag()) {
            return members;
        }
        for die in self.flat_children() {
            let access = die.access(self);
            match die.tag() {
                DW_TAG_member if !die.is_declaration() => members.fields.push(die.field(self)),
                DW_TAG_member | DW_TAG_variable => {
                    let (name, ty, value) = (die.owned_name(), die.ty(), die.variable_location());
                    let fields_before = members.fields.len();
                    members.statics.push(StaticMember { name, ty, value, access, fields_before });
                }
                DW_TAG_inheritance => {
                    let computed = || BaseOffset::Virtual(die.location(DW_AT_data_member_location));
                    let offset = die.member_offset().map_or_else(computed, BaseOffset::Fixed);
                    members.bases.push(Base { ty: die.ty(), offset, access });
                }
                DW_TAG_subprogram => members.methods.push(die.method(access)),
                gimli::DW_TAG_imported_declaration => {
                    let function =
                        die.reference(gimli::DW_AT_import).filter(|target| target.tag() == DW_TAG_subprogram);
                    members.imported_methods.extend(function.map(|function| function.method(access)));
                }
                DW_TAG_variant_part => members.variants = Some(die.variant_part()),
                tag if is_named_type(tag) => members.types.push(die.as_type()),
                _ => members.template_arguments.extend(die.template_argument()),
            }
        }
        let convention = self.number(DW_AT_calling_convention);
        members.pass_by_reference = convention.map(|code| DwCc(code as u8) == DW_CC_pass_by_reference);
        if self.language() == Language::Rust {
            members.vtable_for = self.reference(DW_AT_containing_type).map(|die| die.as_type());
        }
        members
    }

    fn access(&self, owner: &Die<'_>) -> Access {
        let is_private_by_default = match self.unit.header.encoding.version {
            2 => self.tag() == DW_TAG_inheritance,
            _ => owner.tag() == DW_TAG_class_type,
        };
        match self.number(DW_AT_accessibility).map(|code| DwAccess(code as u8)) {
            Some(DW_ACCESS_private) => Access::Private,
            Some(DW_ACCESS_protected) => Access::Protected,
            None if is_private_by_default => Access::Private,
            _ => Access::Public,
        }
    }

    /// The number in an expression that holds nothing else, which is how DWARF 2 writes offsets.
    fn wrapped_number(&self, value: Value<'_>) -> Option<u64> {
        let Value::Block(bytes) = value else { return value.number() };
        let mut input = self.unit.file.object.reader(bytes);
        match Operation::parse(&mut input, self.unit.header.encoding).ok().filter(|_| input.is_empty())? {
            Operation::PlusConstant { value } | Operation::UnsignedConstant { value } => Some(value),
            _ => None,
        }
    }

    fn member_offset(&self) -> Option<u64> {
        self.attribute(DW_AT_data_member_location).map_or(Some(0), |value| self.wrapped_number(value))
    }

    /// The type of a variable or a field. rustc describes a function item, which has no bytes, as a
    /// function pointer, and only its alignment gives it away.
    pub(super) fn object_type(&self) -> Type {
        let ty = self.ty();
        match (self.number(DW_AT_alignment) == Some(1)).then(|| (ty.kind(), ty.name())) {
            Some((TypeKind::Pointer(target), Some(name)))
                if matches!(target.kind(), TypeKind::Function(_)) =>
            {
                Type::base(name, Encoding::Unsigned, 0)
            }
            _ => ty,
        }
    }

    fn field(&self, owner: &Die<'_>) -> Field {
        let bit_size = self.number(DW_AT_bit_size);
        // Before DWARF 4 a bit-field's offset counts from the most significant bit of its storage.
        let within_storage = |from_top: u64| match self.unit.file.object.headers.byte_order {
            ByteOrder::Big => Some(from_top),
            ByteOrder::Little => {
                let size = self
                    .number(DW_AT_byte_size)
                    .or_else(|| self.plain_type_entry()?.number(DW_AT_byte_size))?;
                Some(size.wrapping_mul(8).wrapping_sub(from_top).wrapping_sub(bit_size?))
            }
        };
        let bits =
            self.number(DW_AT_data_bit_offset).or_else(|| within_storage(self.number(DW_AT_bit_offset)?));
        Field {
            name: self.owned_name(),
            // Even within one byte, such bit-fields count from the other end.
            ty: match bit_size.and_then(|_| self.plain_type_entry()).filter(Die::is_reversed) {
                Some(ty) => Type::new(
                    TypeKind::Unknown(REVERSED.into()),
                    ty.name().as_deref(),
                    ty.number(DW_AT_byte_size),
                ),
                None => self.object_type(),
            },
            computed_offset: self
                .member_offset()
                .is_none()
                .then(|| self.location(DW_AT_data_member_location))
                .filter(|location| !location.is_absent()),
            bit_offset: self.member_offset().unwrap_or(0).wrapping_mul(8).wrapping_add(bits.unwrap_or(0)),
            bit_size,
            access: self.access(owner),
            is_artificial: self.flag(DW_AT_artificial),
        }
    }

    pub(super) fn method(&self, access: Access) -> Method {
        Method {
            name: self.owned_name(),
            linkage_name: self.linkage_name(),
            ty: self.as_type(),
            is_virtual: self.flag(DW_AT_virtuality),
            vtable_slot: self.attribute(DW_AT_vtable_elem_location).and_then(|v| self.wrapped_number(v)),
            access,
            is_artificial: self.flag(DW_AT_artificial),
            is_defaulted: self.number(DW_AT_defaulted) == Some(DW_DEFAULTED_in_class.0.into()),
            is_deleted: self.flag(DW_AT_deleted),
        }
    }

    pub(super) fn template_argument(&self) -> Option<TemplateArgument> {
        matches!(self.tag(), DW_TAG_template_type_parameter | DW_TAG_template_value_parameter).then(|| {
            let value =
                self.has(DW_AT_const_value).then(|| self.integer(&self.plain_type_entry()?)).flatten();
            TemplateArgument { name: self.owned_name(), ty: self.ty(), value }
        })
    }

    fn variant_part(&self) -> VariantPart {
        let tag = self.reference(DW_AT_discr);
        let tag_type = tag.and_then(|tag| tag.plain_type_entry());
        let size = tag_type.and_then(|ty| ty.number(DW_AT_byte_size)).filter(|size| (1..=16).contains(size));
        let mask = u128::MAX >> (128 - 8 * size.unwrap_or(16));
        let bits = |value| match value {
            // LLVM picks the smallest form that holds the value as a signed number.
            Value::Data(bits, size) if tag_type.is_some_and(|ty| ty.is_signed()) => {
                let unused = 64 - 8 * size;
                Some(((bits << unused) as i64 >> unused) as u128)
            }
            other => self.bits(other),
        };
        let variant = |die: Die<'a>| {
            let member = die.children().find(|member| member.tag() == DW_TAG_member)?;
            let discriminant = die.attribute(DW_AT_discr_value).and_then(bits).map(|bits| bits & mask);
            Some(Variant { discriminant, field: member.field(self), declared_at: member.declared_at() })
        };
        VariantPart {
            discriminant: tag.map(|tag| tag.field(self)),
            variants: self.children().filter(|die| die.tag() == DW_TAG_variant).filter_map(variant).collect(),
        }
    }
}
