//! The streams of types and of ids, and what their records say before anything is lowered.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Viewpoint;
use crate::{
    Language,
    codeview::{
        CodeView,
        container::{IDS_STREAM, Stream, TYPES_STREAM},
        kinds::*,
        records::{Cursor, Record, Records},
    },
};

/// Lower indices stand for the built-in types.
pub(super) const FIRST_INDEX: u32 = 0x1000;
const IS_FORWARD: u32 = 0x80;
const IS_LOCAL: u32 = 0x100;
const HAS_UNIQUE_NAME: u32 = 0x200;

/// Records by index.
pub(in crate::codeview) struct Table {
    stream: Stream,
    offsets: Vec<u32>,
}

impl Table {
    pub(in crate::codeview) fn get(&self, index: u32) -> Option<Record<'_>> {
        Records::new(&self.stream, *self.offsets.get(index.checked_sub(FIRST_INDEX)? as usize)?).next()
    }

    pub(in crate::codeview) fn all(&self) -> impl Iterator<Item = (u32, Record<'_>)> {
        (FIRST_INDEX..)
            .zip(self.offsets.first().into_iter().flat_map(|&first| Records::new(&self.stream, first)))
    }
}

/// A structure, a class, a union or an enumeration.
#[derive(Clone, Copy)]
pub(in crate::codeview) struct Aggregate<'a> {
    pub index: u32,
    pub kind: u16,
    pub is_forward: bool,
    /// Whether it is defined within a function.
    pub is_local: bool,
    /// The index of its list of members.
    pub fields: u32,
    /// The index of the integer type that holds an enumeration.
    pub underlying: u32,
    pub size: u64,
    pub name: &'a [u8],
    unique_name: Option<&'a [u8]>,
}

impl<'a> Aggregate<'a> {
    pub(in crate::codeview) fn parse(
        index: u32,
        Record { kind, mut body, .. }: Record<'a>,
    ) -> Option<Aggregate<'a>> {
        let is_wide = matches!(kind, LF_CLASS2 | LF_STRUCTURE2 | LF_UNION2 | LF_INTERFACE2);
        let flags = match kind {
            LF_CLASS | LF_STRUCTURE | LF_UNION | LF_INTERFACE | LF_ENUM => body.u32()? >> 16,
            _ if is_wide => body.u32()?,
            _ => return None,
        };
        let underlying = if kind == LF_ENUM { body.u32()? } else { 0 };
        let fields = body.u32()?;
        if !matches!(kind, LF_ENUM | LF_UNION | LF_UNION2) {
            body.take(8)?;
        }
        if is_wide {
            body.count()?;
        }
        let (size, name) = (if kind == LF_ENUM { 0 } else { body.count()? }, body.bytes()?);
        let unique_name = body.bytes().filter(|_| flags & HAS_UNIQUE_NAME != 0);
        Some(Aggregate {
            index,
            kind,
            is_forward: flags & IS_FORWARD != 0,
            is_local: flags & IS_LOCAL != 0,
            fields,
            underlying,
            size,
            name,
            unique_name,
        })
    }

    /// What a forward reference and its definition have in common.
    fn identity(&self) -> &'a [u8] {
        self.unique_name.unwrap_or(self.name)
    }

    /// Whether it is laid out by Microsoft's ABI for C++, and not by the Itanium one that MinGW follows.
    pub(super) fn is_microsofts(&self) -> bool {
        self.unique_name.is_some_and(|name| name.starts_with(b".?"))
    }

    /// No record gives a type's language, but rustc's unique names are hashes and C seldom has any.
    pub(in crate::codeview) fn language(&self, seen_from: Language) -> Language {
        match self.unique_name {
            Some(name) if name.iter().all(u8::is_ascii_hexdigit) => Language::Rust,
            _ if self.kind == LF_ENUM && seen_from == Language::Rust => Language::Rust,
            _ if self.name.contains(&b':') || self.name.ends_with(b">") && self.name[0] != b'<' => {
                Language::Cpp
            }
            Some(_) if seen_from != Language::C => Language::Cpp,
            None if seen_from == Language::Cpp => Language::Cpp,
            _ => Language::C,
        }
    }
}

/// The definitions that forward references may mean, by a hash of their identity.
pub(in crate::codeview) type Definitions = FxHashMap<u64, Vec<u32>>;

/// What a function's type says.
#[derive(Default)]
pub(in crate::codeview) struct Prototype {
    pub result: u32,
    pub class: Option<u32>,
    pub this: Option<u32>,
    /// How far into its object the `this` that it is handed points.
    pub this_adjustment: i32,
    pub parameters: Vec<u32>,
    pub is_variadic: bool,
    pub convention: u8,
}

impl CodeView {
    pub(in crate::codeview) fn type_records(&self) -> &Table {
        self.type_table.get_or_init(|| self.read_table(TYPES_STREAM))
    }

    pub(in crate::codeview) fn ids(&self) -> &Table {
        self.id_table.get_or_init(|| self.read_table(IDS_STREAM))
    }

    fn read_table(&self, number: u16) -> Table {
        let stream = self.stream(number);
        let header_size = Cursor(&stream).after(4).and_then(|mut header| header.u32());
        let mut records = Records::new(&stream, header_size.unwrap_or(0));
        let offsets = records.by_ref().map(|record| record.offset).collect();
        if !records.is_exhausted() {
            self.warn("its types are damaged");
        }
        Table { stream, offsets }
    }

    pub(in crate::codeview) fn aggregate(&self, index: u32) -> Option<Aggregate<'_>> {
        Aggregate::parse(index, self.type_records().get(index)?)
    }

    pub(in crate::codeview) fn all_definitions(&self) -> impl Iterator<Item = Aggregate<'_>> {
        let all = self.type_records().all().filter_map(|(index, record)| Aggregate::parse(index, record));
        all.filter(|aggregate| !aggregate.is_forward)
    }

    /// The aggregate with this index, or the definition that it refers forward to if there is one.
    pub(in crate::codeview) fn definition(&self, index: u32, viewpoint: Viewpoint) -> Option<Aggregate<'_>> {
        let declared = self.aggregate(index)?;
        if !declared.is_forward {
            return Some(declared);
        }
        let definitions = self.definitions.get_or_init(|| {
            let mut definitions = Definitions::default();
            for aggregate in self.all_definitions() {
                definitions
                    .entry(FxBuildHasher.hash_one(aggregate.identity()))
                    .or_default()
                    .push(aggregate.index);
            }
            definitions
        });
        let candidates = definitions.get(&FxBuildHasher.hash_one(declared.identity())).into_iter().flatten();
        let mut candidates: Vec<_> = candidates.filter_map(|&index| self.aggregate(index)).collect();
        candidates.retain(|found| {
            found.identity() == declared.identity() && (found.kind == LF_ENUM) == (declared.kind == LF_ENUM)
        });
        // Two C files may each have their own structure of one name.
        let own = candidates
            .iter()
            .find(|found| candidates.len() > 1 && self.is_written_in(found.index, viewpoint));
        Some(*own.or(candidates.first()).unwrap_or(&declared))
    }

    /// Whether a type is written in one of the source files of a unit.
    pub(in crate::codeview) fn is_written_in(&self, index: u32, viewpoint: Viewpoint) -> bool {
        let (Some(unit), Some(position)) =
            (viewpoint.unit.and_then(|unit| self.unit(unit)), self.type_position(index, viewpoint))
        else {
            return false;
        };
        let files = unit.files_matching(None).into_iter().filter_map(|number| unit.source_file(number));
        files.chain([unit.description().file.clone()]).any(|file| file.path == position.file.path)
    }

    pub(in crate::codeview) fn is_same_type(&self, a: u32, b: u32) -> bool {
        let identity = |index| Some(self.aggregate(index)?.identity());
        let (a, b) = (self.unqualified(a), self.unqualified(b));
        a == b || identity(a).is_some_and(|identity_of_a| Some(identity_of_a) == identity(b))
    }

    pub(in crate::codeview) fn unqualified(&self, index: u32) -> u32 {
        let modifier = self.type_records().get(index).filter(|record| record.kind == LF_MODIFIER);
        modifier.and_then(|mut record| record.body.u32()).unwrap_or(index)
    }

    /// Whether a type is a pointer or a reference.
    pub(in crate::codeview) fn is_address(&self, index: u32) -> bool {
        (0x100..FIRST_INDEX).contains(&index)
            || self.type_records().get(index).is_some_and(|record| record.kind == LF_POINTER)
    }

    /// What a reference refers to.
    pub(in crate::codeview) fn referent(&self, index: u32) -> Option<u32> {
        let mut body = self.type_records().get(index).filter(|record| record.kind == LF_POINTER)?.body;
        let (referent, mode) = (body.u32()?, body.u32()? >> 5 & 7);
        matches!(mode, 1 | 4).then_some(referent)
    }

    /// Whether a reference is one that LLVM made up to say where a value is. It gives those the value's size.
    pub(in crate::codeview) fn is_stand_in(&self, index: u32) -> bool {
        let flags = self.referent(index).and_then(|_| self.type_records().get(index)?.body.after(4)?.u32());
        flags.is_some_and(|flags| u64::from(flags >> 13 & 0xff) != self.word_size())
    }

    pub(in crate::codeview) fn prototype(&self, index: u32) -> Option<Prototype> {
        let Record { kind, mut body, .. } = self.type_records().get(index)?;
        let mut prototype = Prototype { result: body.u32()?, ..Prototype::default() };
        match kind {
            LF_MFUNCTION => {
                (prototype.class, prototype.this) =
                    (Some(body.u32()?), Some(body.u32()?).filter(|&this| this != 0))
            }
            LF_PROCEDURE => {}
            _ => return None,
        }
        prototype.convention = body.u32()? as u8;
        let list = self.type_records().get(body.u32()?).filter(|record| record.kind == LF_ARGLIST)?;
        prototype.parameters = list.body.after(4)?.words().collect();
        prototype.is_variadic = prototype.parameters.pop_if(|last| *last == 0).is_some();
        prototype.this_adjustment = body.i32().filter(|_| kind == LF_MFUNCTION).unwrap_or(0);
        Some(prototype)
    }

    /// The text with this id. A long one starts with a list of others.
    pub(in crate::codeview) fn string(&self, id: u32) -> Option<String> {
        let piece = |id| {
            let mut body = self.ids().get(id).filter(|record| record.kind == LF_STRING_ID)?.body;
            body.u32().zip(body.text())
        };
        let (list, last) = piece(id)?;
        let earlier = self.ids().get(list).and_then(|record| record.body.after(4)).unwrap_or_default();
        Some(earlier.words().take(64).filter_map(piece).map(|(_, text)| text).chain([last]).collect())
    }

    /// The qualified name and the type of the function with this id.
    pub(in crate::codeview) fn function_id(&self, id: u32) -> Option<(String, u32)> {
        let Record { kind, mut body, .. } = self.ids().get(id)?;
        let (parent, ty, name) = (body.u32()?, body.u32()?, body.text()?);
        let scope = match kind {
            LF_FUNC_ID => self.string(parent),
            LF_MFUNC_ID => {
                self.aggregate(parent).map(|class| String::from_utf8_lossy(class.name).into_owned())
            }
            _ => return None,
        };
        Some((scope.map_or_else(|| name.to_string(), |scope| format!("{scope}::{name}")), ty))
    }
}
