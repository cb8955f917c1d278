//! Lowering types, all but their members.

mod arguments;
mod fields;
mod members;
mod methods;
mod primitives;
mod rust;
mod table;

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path, sync::Weak};

use self::table::FIRST_INDEX;
pub(super) use self::{
    fields::Role,
    table::{Aggregate, Definitions, Prototype, Table},
};
use super::{
    CodeView,
    kinds::*,
    records::{Cursor, Record, extend},
    spelling::{is_unnamed, own_name, source_name},
    unit::source_file,
};
use crate::{
    Array, ArrayLength, CompositeKind, Encoding, Enumeration, Enumerator, Field, Language, Members,
    Qualifier, Signature, SourcePosition, Type, TypeKind, cached,
    model::{TypeInfo, TypeOrigin},
};

/// How far one record is followed into others. Only damaged, circular types get this deep.
const MAX_DEPTH: usize = 64;
const NULL_POINTER_TYPE: u32 = 0x103;

/// Where a type was met. All units share one record for it, which does not give a language.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Viewpoint {
    pub language: Language,
    pub unit: Option<u32>,
}

struct TypeRecord {
    pdb: Weak<CodeView>,
    index: u32,
    viewpoint: Viewpoint,
}

impl TypeOrigin for TypeRecord {
    fn info(&self) -> TypeInfo {
        let unknown = |reason: String| TypeInfo::new(TypeKind::Unknown(reason), None, None);
        let Some(pdb) = self.pdb.upgrade() else { return unknown("its file was unloaded".into()) };
        let info = pdb.type_info(self.index, self.viewpoint);
        info.unwrap_or_else(|| unknown(format!("the type {:#x} is damaged or not supported", self.index)))
    }

    fn members(&self) -> Members {
        self.pdb.upgrade().and_then(|pdb| pdb.members(self.index, self.viewpoint)).unwrap_or_default()
    }
}

fn unnamed(kind: TypeKind, size: Option<u64>, language: Language) -> TypeInfo {
    TypeInfo { language, ..TypeInfo::new(kind, None, size) }
}

fn finished(info: TypeInfo) -> Type {
    Type::complete(info, Members::default())
}

/// Lowering a type must never look into another [`Type`], which a circular one would wait on for ever.
impl CodeView {
    pub(super) fn type_at(&self, index: u32, viewpoint: Viewpoint) -> Type {
        let origin = || Type::lazy(Box::new(TypeRecord { pdb: self.this.clone(), index, viewpoint }));
        cached(&self.types, (index, viewpoint), origin)
    }

    /// The type that an `S_UDT` names.
    pub(super) fn named_type(&self, mut record: Record<'_>, viewpoint: Viewpoint) -> Option<Type> {
        let (index, name) = (record.body.u32()?, record.body.bytes()?);
        let is_alias = self.aggregate(index).is_none_or(|aggregate| aggregate.name != name);
        let name = source_name(&String::from_utf8_lossy(name), viewpoint.language);
        Some(if is_alias { self.typedef(name, index, viewpoint) } else { self.type_at(index, viewpoint) })
    }

    fn typedef(&self, qualified_name: String, index: u32, viewpoint: Viewpoint) -> Type {
        let info = unnamed(TypeKind::Typedef(self.type_at(index, viewpoint)), None, viewpoint.language);
        finished(TypeInfo {
            name: Some(own_name(&qualified_name)),
            qualified_name: Some(qualified_name),
            ..info
        })
    }

    fn type_info(&self, index: u32, viewpoint: Viewpoint) -> Option<TypeInfo> {
        let (language, ty) = (viewpoint.language, |index| self.type_at(index, viewpoint));
        if index == NULL_POINTER_TYPE {
            return Some(TypeInfo::new(
                TypeKind::Pointer(Type::void()),
                Some("decltype(nullptr)"),
                Some(self.word_size()),
            ));
        } else if index < 0x100 {
            return Some(TypeInfo { language, ..primitives::info(index, language)? });
        } else if index < FIRST_INDEX {
            return Some(unnamed(
                TypeKind::Pointer(ty(index & 0xff)),
                Some(primitives::size(index)?),
                language,
            ));
        }
        let Record { kind, mut body, .. } = self.type_records().get(index)?;
        Some(match kind {
            LF_MODIFIER => {
                let (inner, flags) = (ty(body.u32()?), body.u16()?);
                let qualifiers = [(2, Qualifier::Volatile), (1, Qualifier::Const)];
                qualified(inner, flags.into(), &qualifiers, language)
            }
            LF_POINTER => {
                let (pointer, flags) = (self.pointer(body, viewpoint)?, body.after(4)?.u32()?);
                let qualifiers =
                    [(0x1000, Qualifier::Restrict), (0x200, Qualifier::Volatile), (0x400, Qualifier::Const)];
                match flags & 0x1600 {
                    0 if !matches!(pointer.kind, TypeKind::Composite(_)) => pointer,
                    _ => qualified(
                        self.finished_pointer(pointer, body, viewpoint)?,
                        flags,
                        &qualifiers,
                        language,
                    ),
                }
            }
            LF_ARRAY => {
                let (element, size) = (body.u32()?, body.after(4)?.count()?);
                let length = match size.checked_div(self.size_of(element, viewpoint).unwrap_or(0)) {
                    Some(length) if length > 0 || language == Language::Rust => ArrayLength::Fixed(length),
                    _ => ArrayLength::Unknown,
                };
                unnamed(
                    TypeKind::Array(Array { element: ty(element), length, is_vector: false }),
                    None,
                    language,
                )
            }
            LF_PROCEDURE | LF_MFUNCTION => unnamed(
                TypeKind::Function(self.signature(&self.prototype(index)?, viewpoint)),
                None,
                language,
            ),
            LF_ALIAS => TypeInfo {
                language,
                ..TypeInfo::new(TypeKind::Typedef(ty(body.u32()?)), Some(&body.text()?), None)
            },
            _ => self.aggregate_info(self.definition(index, viewpoint)?, viewpoint),
        })
    }

    /// What an `LF_POINTER` says, less its qualifiers.
    fn pointer(&self, mut body: Cursor<'_>, viewpoint: Viewpoint) -> Option<TypeInfo> {
        let (target, flags) = (self.type_at(body.u32()?, viewpoint), body.u32()?);
        let (mode, size) = (flags >> 5 & 7, self.pointer_size(flags));
        let kind = match mode {
            0 => TypeKind::Pointer(target),
            1 => TypeKind::Reference(target),
            4 => TypeKind::RvalueReference(target),
            _ => {
                let class = body.u32()?;
                // Microsoft's ABI gives these as many parts as the class needs, which the model lacks.
                match (self.aggregate(class)?.is_microsofts(), mode == 3) {
                    (true, true) if size == self.word_size() => TypeKind::Pointer(target),
                    (true, _) if size > 4 => TypeKind::Composite(CompositeKind::Struct),
                    _ => TypeKind::MemberPointer { class: self.type_at(class, viewpoint), target },
                }
            }
        };
        Some(unnamed(kind, Some(size), viewpoint.language))
    }

    /// Gives its fields to a pointer to a member that has to be shown as a structure.
    fn finished_pointer(&self, info: TypeInfo, mut body: Cursor<'_>, viewpoint: Viewpoint) -> Option<Type> {
        let (target, is_function, mut members) = (body.u32()?, body.u32()? >> 5 & 7 == 3, Members::default());
        if matches!(info.kind, TypeKind::Composite(_)) {
            let (int, word) = (self.type_at(primitives::INT, viewpoint), self.word_size());
            let function =
                unnamed(TypeKind::Pointer(self.type_at(target, viewpoint)), Some(word), Language::Cpp);
            members.fields = match is_function {
                true => {
                    vec![
                        Field::new("function", finished(function), 0),
                        Field::new("adjustment", int.clone(), word),
                    ]
                }
                false => vec![Field::new("offset", int.clone(), 0)],
            };
            // The forms for virtual bases, and for classes that were not yet defined, have more parts.
            let more: &[_] = match body.after(4)?.u16()? {
                3 | 7 => &["virtual_base"],
                4 | 8 => &["base_table", "virtual_base"],
                _ => &[],
            };
            let offsets = (if is_function { word + 4 } else { 4 }..).step_by(4);
            members
                .fields
                .extend(more.iter().zip(offsets).map(|(&name, at)| Field::new(name, int.clone(), at)));
        }
        Some(Type::complete(info, members))
    }

    fn pointer_size(&self, flags: u32) -> u64 {
        let is_reference = matches!(flags >> 5 & 7, 1 | 4);
        Some(u64::from(flags >> 13 & 0x3f))
            .filter(|&size| size > 0 && !is_reference)
            .unwrap_or(self.word_size())
    }

    /// The type of a function that an optimiser may have given other parameters.
    pub(super) fn changed_function_type(&self, prototype: &Prototype, viewpoint: Viewpoint) -> Type {
        let signature = Signature { follows_abi: false, ..self.signature(prototype, viewpoint) };
        finished(unnamed(TypeKind::Function(signature), None, viewpoint.language))
    }

    fn signature(&self, prototype: &Prototype, viewpoint: Viewpoint) -> Signature {
        // `this` is recorded as a constant, which would make its function seem so.
        let this = prototype.this.map(|this| {
            let pointer = self.type_records().get(this).filter(|record| record.kind == LF_POINTER);
            pointer
                .and_then(|record| self.pointer(record.body, viewpoint))
                .map_or_else(|| self.type_at(this, viewpoint), finished)
        });
        let parameters = prototype.parameters.iter().map(|&index| self.type_at(index, viewpoint));
        // clang records a C function without a prototype as one that takes only more arguments.
        let is_prototyped =
            viewpoint.language != Language::C || !prototype.is_variadic || !prototype.parameters.is_empty();
        Signature {
            result: self
                .type_at(if prototype.result == 0 { primitives::VOID } else { prototype.result }, viewpoint),
            has_this: this.is_some() && viewpoint.language != Language::Rust,
            parameters: this.into_iter().chain(parameters).collect(),
            is_variadic: prototype.is_variadic && is_prototyped,
            is_prototyped,
            // 64-bit code has one convention besides `__vectorcall`. Of the 32-bit ones, this is `__cdecl`.
            follows_abi: if self.word_size() == 8 {
                prototype.convention != 0x18
            } else {
                prototype.convention == 0
            },
            template_arguments: Vec::new(),
        }
    }

    fn aggregate_info(&self, aggregate: Aggregate<'_>, viewpoint: Viewpoint) -> TypeInfo {
        let viewpoint = Viewpoint { language: aggregate.language(viewpoint.language), ..viewpoint };
        let (language, recorded) = (viewpoint.language, String::from_utf8_lossy(aggregate.name));
        let name = Some(source_name(&recorded, language)).filter(|_| !is_unnamed(&recorded));
        let (kind, size) = match aggregate.kind {
            LF_ENUM => (
                TypeKind::Enum(self.enumeration(aggregate, viewpoint)),
                primitives::size(aggregate.underlying),
            ),
            _ if matches!(name.as_deref(), Some("()" | "!")) => (TypeKind::Base(Encoding::Unsigned), Some(0)),
            kind => {
                let kind = match kind {
                    LF_UNION | LF_UNION2 if !rust::is_enum(&aggregate) => CompositeKind::Union,
                    LF_CLASS | LF_CLASS2 => CompositeKind::Class,
                    _ => CompositeKind::Struct,
                };
                (TypeKind::Composite(kind), (!aggregate.is_forward).then_some(aggregate.size))
            }
        };
        TypeInfo {
            name: name.as_deref().map(own_name),
            qualified_name: name,
            declared_at: self.type_position(aggregate.index, viewpoint),
            is_declaration: size.is_none(),
            ..unnamed(kind, size, language)
        }
    }

    fn enumeration(&self, aggregate: Aggregate<'_>, viewpoint: Viewpoint) -> Enumeration {
        let (size, is_signed) = (
            primitives::size(aggregate.underlying).unwrap_or(16),
            primitives::is_signed(aggregate.underlying),
        );
        let enumerators =
            self.field_list(aggregate.fields).into_iter().filter_map(|member| match member.role {
                Role::Enumerator(bits) => {
                    Some(Enumerator { name: member.name.into_owned(), value: extend(bits, size, is_signed) })
                }
                _ => None,
            });
        let enumerators: Vec<_> = enumerators.collect();
        // No record says so, but a plain enumeration seldom has any type but the one that its ABI gives it.
        let is_plain = match aggregate.underlying {
            primitives::INT => aggregate.is_microsofts() || enumerators.iter().any(|one| one.value < 0),
            other => other == primitives::UNSIGNED,
        };
        let is_scoped =
            viewpoint.language == Language::Rust || viewpoint.language == Language::Cpp && !is_plain;
        Enumeration {
            underlying: Some(self.type_at(aggregate.underlying, viewpoint)),
            is_signed,
            is_scoped,
            enumerators,
        }
    }

    fn type_position(&self, index: u32, viewpoint: Viewpoint) -> Option<SourcePosition> {
        let sources = self.type_sources.get_or_init(|| {
            let lines = self
                .ids()
                .all()
                .filter(|(_, record)| matches!(record.kind, LF_UDT_SRC_LINE | LF_UDT_MOD_SRC_LINE));
            lines.filter_map(|(id, mut record)| Some((record.body.u32()?, id))).collect()
        });
        let Record { kind, body, .. } = self.ids().get(*sources.get(&index)?)?;
        let (file, line) = (body.after(4)?.u32()?, body.after(8)?.u32().filter(|&line| line != 0)?);
        let path = if kind == LF_UDT_SRC_LINE {
            self.string(file)?.into_bytes()
        } else {
            self.file_name(file)?.to_vec()
        };
        let unit = viewpoint.unit.and_then(|unit| self.unit(unit));
        let directory = unit.map_or(Path::new(""), |unit| &unit.description().directory);
        Some(SourcePosition {
            file: source_file(directory, Path::new(OsStr::from_bytes(&path))),
            line,
            column: 0,
        })
    }

    pub(super) fn size_of(&self, mut index: u32, viewpoint: Viewpoint) -> Option<u64> {
        for _ in 0..MAX_DEPTH {
            let Some(Record { kind, mut body, .. }) = self.type_records().get(index) else {
                return if index == NULL_POINTER_TYPE {
                    Some(self.word_size())
                } else {
                    primitives::size(index)
                };
            };
            index = match kind {
                LF_MODIFIER | LF_ALIAS | LF_BITFIELD => body.u32()?,
                LF_POINTER => return Some(self.pointer_size(body.after(4)?.u32()?)),
                LF_ARRAY => return body.after(8)?.count(),
                LF_ENUM => self.definition(index, viewpoint)?.underlying,
                _ => {
                    return self
                        .definition(index, viewpoint)
                        .filter(|found| !found.is_forward)
                        .map(|found| found.size);
                }
            };
        }
        None
    }

    /// The size of the number or the pointer that starts `offset` bytes into a type.
    pub(super) fn scalar_size_at(
        &self,
        mut index: u32,
        mut offset: u64,
        viewpoint: Viewpoint,
    ) -> Option<u64> {
        for _ in 0..MAX_DEPTH {
            index = self.unqualified(index);
            let record = self.type_records().get(index);
            if let Some(mut array) = record.filter(|record| record.kind == LF_ARRAY) {
                index = array.body.u32()?;
                offset = offset.checked_rem(self.size_of(index, viewpoint)?)?;
            } else if let Some(aggregate) =
                self.definition(index, viewpoint).filter(|found| found.kind != LF_ENUM)
            {
                // Of the members of a union, which include the variants of a Rust enum, the last is tried first.
                (index, offset) = self.field_list(aggregate.fields).iter().rev().find_map(|member| {
                    let (Role::Field { offset: start } | Role::Base { offset: start }) = member.role else {
                        return None;
                    };
                    let within = offset.checked_sub(start)?;
                    (within < self.size_of(member.ty, viewpoint)?).then_some((member.ty, within))
                })?;
            } else {
                return self.size_of(index, viewpoint)?.checked_sub(offset);
            }
        }
        None
    }
}

/// A type with those of the qualifiers whose bits are in `flags`, the last outermost.
fn qualified(inner: Type, flags: u32, qualifiers: &[(u32, Qualifier)], language: Language) -> TypeInfo {
    let mut present = qualifiers.iter().filter(|(bit, _)| flags & bit != 0).map(|&(_, qualifier)| qualifier);
    let Some(outermost) = present.next_back() else {
        return unnamed(TypeKind::Typedef(inner), None, language);
    };
    let wrap = |inner, qualifier| unnamed(TypeKind::Qualified(qualifier, inner), None, language);
    wrap(present.fold(inner, |inner, qualifier| finished(wrap(inner, qualifier))), outermost)
}
