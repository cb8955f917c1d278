//! Reading the lists that hold the members of classes and enumerations.

use std::borrow::Cow;

use crate::{
    Access,
    codeview::{CodeView, kinds::*, records::Cursor},
};

pub(in crate::codeview) struct Member<'a> {
    attributes: u16,
    /// The index of its type.
    pub ty: u32,
    pub name: Cow<'a, str>,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::codeview) enum Role {
    Field {
        offset: u64,
    },
    Static,
    Base {
        offset: u64,
    },
    /// Its offset is in the entry `index` of a table, to which the object points from `pointer_offset`.
    VirtualBase {
        pointer_offset: u64,
        index: u64,
    },
    VtablePointer,
    /// A virtual function has an offset in the vtable only where it is first declared.
    Method {
        vtable_offset: Option<u32>,
    },
    Nested,
    Enumerator(i128),
}

impl Member<'_> {
    pub(super) fn access(&self) -> Access {
        match self.attributes & 3 {
            1 => Access::Private,
            2 => Access::Protected,
            _ => Access::Public,
        }
    }

    pub(super) fn is_virtual(&self) -> bool {
        matches!(self.attributes >> 2 & 7, 1 | 4..=6)
    }

    pub(super) fn is_artificial(&self) -> bool {
        self.attributes & 0x120 != 0
    }
}

impl CodeView {
    /// The members in the list with this index, and in those that continue it.
    pub(in crate::codeview) fn field_list(&self, index: u32) -> Vec<Member<'_>> {
        let (mut members, mut next) = (Vec::new(), Some(index).filter(|&index| index != 0));
        while let Some(index) = next.take() {
            if self.read_fields(index, &mut members, &mut next).is_none() {
                self.warn(format!("the list of members {index:#x} is damaged"));
            }
        }
        members
    }

    fn read_fields<'a>(
        &'a self,
        index: u32,
        members: &mut Vec<Member<'a>>,
        next: &mut Option<u32>,
    ) -> Option<()> {
        let mut list = self.type_records().get(index).filter(|record| record.kind == LF_FIELDLIST)?.body;
        while let Some(kind) = list.u16() {
            let attributes = list.u16()?;
            let ty = if matches!(kind, LF_ENUMERATE | LF_METHOD) { 0 } else { list.u32()? };
            let mut add = |role, name| members.push(Member { attributes, ty, name, role });
            match kind {
                LF_MEMBER => add(Role::Field { offset: list.count()? }, list.text()?),
                LF_STMEMBER => add(Role::Static, list.text()?),
                LF_BCLASS | LF_BINTERFACE => add(Role::Base { offset: list.count()? }, "".into()),
                LF_VBCLASS | LF_IVBCLASS => {
                    let (_, pointer_offset, index) = (list.u32()?, list.count()?, list.count()?);
                    // An indirect one is reached through the base that names it.
                    if kind == LF_VBCLASS {
                        add(Role::VirtualBase { pointer_offset, index }, "".into());
                    }
                }
                LF_VFUNCTAB => add(Role::VtablePointer, "".into()),
                LF_ONEMETHOD => add(method(attributes, &mut list)?, list.text()?),
                LF_METHOD => {
                    let (overloads, name) = (self.type_records().get(list.u32()?)?, list.text()?);
                    let mut overloads = (overloads.kind == LF_METHODLIST).then_some(overloads.body)?;
                    while let Some(attributes) = overloads.u32().map(|padded| padded as u16) {
                        let (ty, role) = (overloads.u32()?, method(attributes, &mut overloads)?);
                        members.push(Member { attributes, ty, name: name.clone(), role });
                    }
                }
                LF_NESTTYPE | LF_NESTTYPEEX => add(Role::Nested, list.text()?),
                LF_ENUMERATE => add(Role::Enumerator(list.number()?), list.text()?),
                // A record refers only to those before it, so this ends.
                LF_INDEX if ty < index => *next = Some(ty),
                LF_FRIENDCLS => {}
                LF_FRIENDFCN => _ = list.bytes()?,
                _ => return None,
            }
            while list.0.first().is_some_and(|&padding| padding >= 0xf0) {
                list.u8();
            }
        }
        Some(())
    }
}

fn method(attributes: u16, rest: &mut Cursor<'_>) -> Option<Role> {
    let is_introduced = matches!(attributes >> 2 & 7, 4 | 6);
    Some(Role::Method { vtable_offset: if is_introduced { Some(rest.u32()?) } else { None } })
}
