//! Lowering types, all but their members.

use std::sync::Weak;

use gimli::{DwAte, constants::*};
use scry_target_api::ByteOrder;

use super::{DieId, Dwarf, cached, die::Die, form::Value, unit::UnitRef};
use crate::{
    Array, ArrayLength, CompositeKind, Encoding, Enumeration, Enumerator, Language, Members, Qualifier,
    Signature, Type, TypeKind,
    model::{TypeInfo, TypeOrigin},
};

pub(super) const REVERSED: &str = "The value is stored in reversed byte order, which is not supported.";

struct TypeEntry {
    dwarf: Weak<Dwarf>,
    id: DieId,
}

impl TypeOrigin for TypeEntry {
    fn info(&self) -> TypeInfo {
        let info = self.dwarf.upgrade().and_then(|dwarf| Some(dwarf.die(self.id)?.type_info()));
        info.unwrap_or_else(|| TypeInfo::new(TypeKind::Unknown("its file was unloaded".into()), None, None))
    }

    fn members(&self) -> Members {
        self.dwarf.upgrade().and_then(|dwarf| Some(dwarf.die(self.id)?.members())).unwrap_or_default()
    }
}

impl<'a> Die<'a> {
    /// The type that it describes, or its own type if it is a function.
    pub(super) fn as_type(&self) -> Type {
        let (dwarf, id) = (self.unit.dwarf, self.reference(DW_AT_signature).unwrap_or(*self).id());
        cached(&dwarf.types, id, || Type::lazy(Box::new(TypeEntry { dwarf: dwarf.this.clone(), id })))
    }

    pub(super) fn type_entry(&self) -> Option<Die<'a>> {
        self.owner_of(DW_AT_type)?.reference(DW_AT_type)
    }

    /// The type that it refers to.
    pub(super) fn ty(&self) -> Type {
        match self.type_entry() {
            Some(die) => die.as_type(),
            None if self.owner_of(DW_AT_type).is_none() => Type::void(),
            None => Type::new(TypeKind::Unknown("its debug information is missing".into()), None, None),
        }
    }

    /// The type that it refers to, beneath typedefs and qualifiers. Unlike [`Type::stripped`], this is
    /// safe while a type is being lowered, which a circular one would wait on for ever.
    pub(super) fn plain_type_entry(&self) -> Option<Die<'a>> {
        let is_plain = |die: &Die<'_>| {
            !matches!(
                die.tag(),
                DW_TAG_typedef | DW_TAG_const_type | DW_TAG_volatile_type | DW_TAG_atomic_type
            )
        };
        let plain = std::iter::successors(self.type_entry(), Die::type_entry).take(64).find(is_plain)?;
        Some(plain.reference(DW_AT_signature).unwrap_or(plain))
    }

    /// Whether it describes a signed integer, or an enumeration held in one.
    pub(super) fn is_signed(&self) -> bool {
        let encoding =
            self.number(DW_AT_encoding).or_else(|| self.plain_type_entry()?.number(DW_AT_encoding));
        let is_negative = |die: Die<'_>| matches!(die.attribute(DW_AT_const_value), Some(Value::Signed(..0)));
        match encoding {
            Some(encoding) => matches!(DwAte(encoding as u8), DW_ATE_signed | DW_ATE_signed_char),
            None => self.children().any(is_negative),
        }
    }

    fn type_info(&self) -> TypeInfo {
        let (kind, name) = (self.type_kind(), self.name());
        let pointer_size = u64::from(self.unit.header.encoding.address_size);
        let size = self.number(DW_AT_byte_size).or_else(|| match kind {
            TypeKind::Pointer(_) | TypeKind::Reference(_) | TypeKind::RvalueReference(_) => {
                Some(pointer_size)
            }
            TypeKind::MemberPointer { .. } => {
                let is_method = self.plain_type_entry()?.tag() == DW_TAG_subroutine_type;
                Some(if is_method { 2 * pointer_size } else { pointer_size })
            }
            TypeKind::Enum(_) => self.plain_type_entry()?.number(DW_AT_byte_size),
            _ => None,
        });
        let is_function = matches!(kind, TypeKind::Function(_));
        let is_scoped = matches!(kind, TypeKind::Composite(_) | TypeKind::Enum(_) | TypeKind::Typedef(_));
        TypeInfo {
            qualified_name: (is_scoped && name.is_some()).then(|| self.qualified_name()),
            name: name.filter(|_| !is_function).map(Into::into),
            size: size.filter(|_| !is_function),
            alignment: self.number(DW_AT_alignment),
            language: self.language(),
            declared_at: self.declared_at(),
            is_declaration: is_scoped && self.is_declaration() && size.is_none(),
            kind,
        }
    }

    /// The unit of the source that it comes from. Link-time optimisation puts the code in another.
    pub(super) fn source_unit(&self) -> UnitRef<'a> {
        Some(self.abstract_root().unit).filter(|unit| unit.root().language.is_some()).unwrap_or(self.unit)
    }

    pub(super) fn language(&self) -> Language {
        self.source_unit().language()
    }

    fn type_kind(&self) -> TypeKind {
        match self.tag() {
            DW_TAG_base_type | DW_TAG_enumeration_type
                if self.is_reversed() && self.number(DW_AT_byte_size) != Some(1) =>
            {
                TypeKind::Unknown(REVERSED.into())
            }
            DW_TAG_base_type => self.base_kind(),
            DW_TAG_pointer_type => TypeKind::Pointer(self.ty()),
            DW_TAG_reference_type => TypeKind::Reference(self.ty()),
            DW_TAG_rvalue_reference_type => TypeKind::RvalueReference(self.ty()),
            DW_TAG_ptr_to_member_type => {
                let class =
                    self.reference(DW_AT_containing_type).map_or_else(Type::void, |die| die.as_type());
                TypeKind::MemberPointer { class, target: self.ty() }
            }
            DW_TAG_array_type => TypeKind::Array(self.array()),
            DW_TAG_structure_type => TypeKind::Composite(CompositeKind::Struct),
            DW_TAG_class_type => TypeKind::Composite(CompositeKind::Class),
            DW_TAG_union_type => TypeKind::Composite(CompositeKind::Union),
            DW_TAG_enumeration_type => TypeKind::Enum(self.enumeration()),
            DW_TAG_subroutine_type | DW_TAG_subprogram => {
                TypeKind::Function(self.abstract_root().signature())
            }
            DW_TAG_typedef | DW_TAG_template_alias | DW_TAG_subrange_type => TypeKind::Typedef(self.ty()),
            DW_TAG_const_type | DW_TAG_immutable_type => TypeKind::Qualified(Qualifier::Const, self.ty()),
            DW_TAG_volatile_type => TypeKind::Qualified(Qualifier::Volatile, self.ty()),
            DW_TAG_restrict_type => TypeKind::Qualified(Qualifier::Restrict, self.ty()),
            DW_TAG_atomic_type => TypeKind::Qualified(Qualifier::Atomic, self.ty()),
            DW_TAG_unspecified_type => match self.name().as_deref() {
                Some("decltype(nullptr)" | "nullptr_t") => TypeKind::Pointer(Type::void()),
                Some("void") => TypeKind::Void,
                _ => TypeKind::Unknown("the compiler does not say".into()),
            },
            other => TypeKind::Unknown(format!("{other} is not supported")),
        }
    }

    /// Whether it is stored in the other byte order than the machine's, as gcc's `scalar_storage_order` asks.
    pub(super) fn is_reversed(&self) -> bool {
        let foreign = match self.unit.file.object.headers.byte_order {
            ByteOrder::Little => DW_END_big,
            ByteOrder::Big => DW_END_little,
        };
        self.number(DW_AT_endianity) == Some(foreign.0.into())
    }

    fn base_kind(&self) -> TypeKind {
        TypeKind::Base(match DwAte(self.number(DW_AT_encoding).unwrap_or(0) as u8) {
            DW_ATE_boolean => Encoding::Boolean,
            DW_ATE_signed => Encoding::Signed,
            DW_ATE_unsigned | DW_ATE_address => Encoding::Unsigned,
            DW_ATE_signed_char => Encoding::SignedChar,
            DW_ATE_unsigned_char => Encoding::UnsignedChar,
            DW_ATE_UTF | DW_ATE_UCS => Encoding::Unicode,
            DW_ATE_float => Encoding::Float,
            DW_ATE_complex_float => Encoding::ComplexFloat,
            DW_ATE_lo_user => Encoding::ComplexInteger,
            DW_ATE_decimal_float => Encoding::DecimalFloat,
            other => return TypeKind::Unknown(format!("{other} is not supported")),
        })
    }

    fn array(&self) -> Array {
        let dimensions = self.children().filter(|die| die.tag() == DW_TAG_subrange_type);
        let mut lengths: Vec<_> = dimensions.take(64).map(|die| die.array_length()).collect();
        let (length, is_vector) =
            (lengths.pop().unwrap_or(ArrayLength::Unknown), self.flag(DW_AT_GNU_vector));
        lengths.into_iter().rfold(Array { element: self.ty(), length, is_vector }, |inner, length| {
            let info =
                TypeInfo { language: self.language(), ..TypeInfo::new(TypeKind::Array(inner), None, None) };
            Array { element: Type::complete(info, Members::default()), length, is_vector: false }
        })
    }

    fn array_length(&self) -> ArrayLength {
        let (owner, name, addend) = match (self.owner_of(DW_AT_count), self.owner_of(DW_AT_upper_bound)) {
            (Some(owner), _) => (owner, DW_AT_count, 0),
            (_, Some(owner)) => {
                (owner, DW_AT_upper_bound, 1u64.wrapping_sub(self.number(DW_AT_lower_bound).unwrap_or(0)))
            }
            _ => return ArrayLength::Unknown,
        };
        let all_ones =
            u64::MAX >> 64u32.saturating_sub(8 * u32::from(self.unit.header.encoding.address_size));
        match owner.number(name) {
            Some(bound) => ArrayLength::Fixed(bound.wrapping_add(addend) & all_ones),
            None => ArrayLength::Dynamic { bound: owner.computed_number(name), addend },
        }
    }

    fn enumeration(&self) -> Enumeration {
        let is_signed = self.is_signed();
        let enumerator =
            |die: Die<'_>| Some(Enumerator { name: die.owned_name(), value: die.integer(self)? });
        Enumeration {
            underlying: self.type_entry().map(|die| die.as_type()),
            is_signed,
            is_scoped: self.flag(DW_AT_enum_class),
            enumerators: self.children().filter_map(enumerator).collect(),
        }
    }

    /// Its constant value, as one of the integer type `ty`.
    pub(super) fn integer(&self, ty: &Die<'_>) -> Option<i128> {
        let bits = self.bits(self.attribute(DW_AT_const_value)?)?;
        let unused =
            128 - 8 * ty.number(DW_AT_byte_size).filter(|size| (1..=16).contains(size)).unwrap_or(16);
        Some(if ty.is_signed() {
            (bits << unused) as i128 >> unused
        } else {
            (bits << unused >> unused) as i128
        })
    }

    /// The bits of an integer of up to 16 bytes. Only a form that is signed extends its sign.
    pub(super) fn bits(&self, value: Value<'_>) -> Option<u128> {
        match value {
            Value::Signed(number) => Some(number as u128),
            Value::Block(bytes) => Some(self.unit.file.object.headers.byte_order.decode(bytes)),
            other => other.number().map(u128::from),
        }
    }

    /// Its children, with the contents of parameter packs in place of the packs.
    pub(super) fn flat_children(&self) -> impl Iterator<Item = Die<'a>> + use<'a> {
        self.children().flat_map(|die| {
            let is_pack =
                matches!(die.tag(), DW_TAG_GNU_formal_parameter_pack | DW_TAG_GNU_template_parameter_pack);
            (!is_pack).then_some(die).into_iter().chain(is_pack.then(|| die.children()).into_iter().flatten())
        })
    }

    fn signature(&self) -> Signature {
        let is_parameter = |die: &Die<'_>| die.tag() == DW_TAG_formal_parameter;
        // With few details asked for, or none used, a definition may not repeat its parameters.
        let owner = self.origins().find(|die| die.flat_children().any(|d| is_parameter(&d))).unwrap_or(*self);
        let mut parameters: Vec<_> = owner.flat_children().filter(is_parameter).collect();
        let has_this = parameters.first().is_some_and(|die| die.inherited_flag(DW_AT_artificial));
        if has_this {
            // gcc lists the hidden arguments of all of a constructor's variants.
            let this = parameters[0].offset;
            parameters.retain(|die| die.offset == this || !die.inherited_flag(DW_AT_artificial));
        }
        let is_prototyped = self.inherited_flag(DW_AT_prototyped) || self.language() != Language::C;
        Signature {
            result: self.ty(),
            parameters: parameters.iter().map(Die::ty).collect(),
            has_this,
            is_variadic: is_prototyped
                && owner.children().any(|die| die.tag() == DW_TAG_unspecified_parameters),
            is_prototyped,
            follows_abi: self.number(DW_AT_calling_convention) != Some(DW_CC_nocall.0.into()),
            template_arguments: self.flat_children().filter_map(|die| die.template_argument()).collect(),
        }
    }
}
