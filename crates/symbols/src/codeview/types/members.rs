//! Lowering the members of structures, classes and unions.

use std::sync::Arc;

use scry_target_api::{ByteOrder, LoadAddress};

use super::{
    Aggregate, Viewpoint,
    fields::{Member, Role},
    finished, primitives, rust, unnamed,
};
use crate::{
    Base, BaseOffset, Field, Language, Location, LocationContext, Members, Piece, StaticMember, TypeKind,
    Unavailable,
    codeview::{
        CodeView,
        code::Spot,
        kinds::*,
        spelling::{is_unnamed, own_name, source_name},
    },
    model::Locator,
};

impl CodeView {
    pub(super) fn members(&self, index: u32, viewpoint: Viewpoint) -> Option<Members> {
        let class =
            self.definition(index, viewpoint).filter(|class| class.kind != LF_ENUM && !class.is_forward)?;
        let viewpoint = Viewpoint { language: class.language(viewpoint.language), ..viewpoint };
        let name = source_name(&String::from_utf8_lossy(class.name), viewpoint.language);
        let mut members =
            Members { template_arguments: self.template_arguments(&name, viewpoint), ..Members::default() };
        if rust::is_enum(&class)
            && let Some(variants) = self.variants(class, viewpoint)
        {
            return Some(Members { variants: Some(variants), ..members });
        }
        let gnu_slots = std::cell::LazyCell::new(|| self.gnu_vtable(class, viewpoint, 0).unwrap_or_default());
        for member in self.field_list(class.fields) {
            let (ty, access) = (self.type_at(member.ty, viewpoint), member.access());
            match member.role {
                Role::Field { offset }
                    if viewpoint.language == Language::Rust && !rust::holds_raw_pointers(&name) =>
                {
                    let ty = self.object_type(member.ty, viewpoint);
                    members.fields.push(Field { ty, ..self.field(&member, offset, viewpoint) });
                }
                Role::Field { offset } => members.fields.push(self.field(&member, offset, viewpoint)),
                Role::Static => {
                    let value = self.member_constant(class, &member.name).map(Spot::Constant);
                    let (name, value) =
                        (member.name.into_owned(), value.map(Location::from).unwrap_or_default());
                    members.statics.push(StaticMember {
                        name,
                        ty,
                        value,
                        access,
                        fields_before: members.fields.len(),
                    });
                }
                Role::Base { offset } => {
                    members.bases.push(Base { ty, offset: BaseOffset::Fixed(offset), access })
                }
                Role::VirtualBase { pointer_offset, index } => {
                    let base = VirtualBase {
                        pointer_offset,
                        entry: index.wrapping_mul(4),
                        word: self.word_size(),
                        is_microsofts: class.is_microsofts(),
                    };
                    members.bases.push(Base {
                        ty,
                        offset: BaseOffset::Virtual(Location(Some(Arc::new(base)))),
                        access,
                    });
                }
                Role::VtablePointer => members.fields.push(self.vtable_pointer(&name, viewpoint)),
                Role::Method { vtable_offset } => members.methods.extend(self.method(
                    class,
                    &member,
                    vtable_offset,
                    || &gnu_slots,
                    viewpoint,
                )),
                Role::Nested => {
                    let inner = self.aggregate(member.ty).map(|inner| String::from_utf8_lossy(inner.name));
                    let qualified = format!("{}::{}", String::from_utf8_lossy(class.name), member.name);
                    match inner.is_some_and(|inner| inner == qualified) || is_unnamed(&member.name) {
                        true => members.types.push(ty),
                        false => members.types.push(self.typedef(
                            format!("{name}::{}", member.name),
                            member.ty,
                            viewpoint,
                        )),
                    }
                }
                Role::Enumerator(_) => {}
            }
        }
        if viewpoint.language == Language::Rust {
            self.refine_rust_members(&name, &mut members, viewpoint);
        }
        Some(members)
    }

    pub(super) fn field(&self, member: &Member<'_>, offset: u64, viewpoint: Viewpoint) -> Field {
        let bits = self.type_records().get(member.ty).filter(|record| record.kind == LF_BITFIELD);
        let bits =
            bits.and_then(|mut record| Some((record.body.u32()?, record.body.u8()?, record.body.u8()?)));
        let field =
            Field::new(&*member.name, self.type_at(bits.map_or(member.ty, |(ty, ..)| ty), viewpoint), offset);
        Field {
            bit_offset: field.bit_offset.wrapping_add(bits.map_or(0, |(.., position)| position.into())),
            bit_size: bits.map(|(_, size, _)| size.into()),
            access: member.access(),
            ..field
        }
    }

    /// The value of a static member that is a constant.
    pub(super) fn member_constant(&self, class: Aggregate<'_>, member: &str) -> Option<i128> {
        self.constant(&[class.name, b"::", member.as_bytes()].concat())
    }

    /// The field that clang describes in DWARF: a pointer to pointers to functions.
    fn vtable_pointer(&self, class: &str, viewpoint: Viewpoint) -> Field {
        let pointer =
            |target| finished(unnamed(TypeKind::Pointer(target), Some(self.word_size()), Language::Cpp));
        let prototype = super::Prototype { result: primitives::INT, ..Default::default() };
        let function =
            finished(unnamed(TypeKind::Function(self.signature(&prototype, viewpoint)), None, Language::Cpp));
        let name = format!("_vptr${}", own_name(class).split('<').next().unwrap_or_default());
        Field { is_artificial: true, ..Field::new(name, pointer(pointer(function)), 0) }
    }
}

/// Finds a virtual base from the address of its object.
#[derive(Debug)]
struct VirtualBase {
    /// Where the object has its pointer to the table.
    pointer_offset: u64,
    /// How far the base's offset is from where that points: ahead in Microsoft's ABI, and otherwise behind.
    entry: u64,
    word: u64,
    is_microsofts: bool,
}

impl Locator for VirtualBase {
    fn pieces(&self, _: &mut dyn LocationContext, _: u64) -> Result<Vec<Piece>, Unavailable> {
        Err(Unavailable::OptimizedOut)
    }

    fn number(&self, context: &mut dyn LocationContext, object: Option<u64>) -> Result<u64, Unavailable> {
        let mut read = |address: LoadAddress, size: u64| {
            let mut bytes = vec![0; size as usize];
            context.read_memory(address, &mut bytes).map(|()| ByteOrder::Little.decode(&bytes) as u64)
        };
        let pointer = LoadAddress(object.ok_or(Unavailable::OptimizedOut)?) + self.pointer_offset;
        let table = LoadAddress(read(pointer, self.word)?);
        let offset = read(if self.is_microsofts { table + self.entry } else { table - self.entry }, 4)?;
        Ok(pointer.0.wrapping_add_signed((offset as i32).into()))
    }
}
