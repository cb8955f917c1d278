//! A unit: its header, what its first entry says, and the strings, addresses and ranges it refers to.

use std::{
    ffi::OsStr,
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::{Arc, OnceLock},
};

use gimli::{
    DebugAddr, DebugAddrBase, Encoding, Format, RangeLists, RangeListsOffset, Reader as _, UnitHeader,
    constants::*,
};
use scry_target_api::FileAddress;

use super::{
    Dwarf, FileId, UnitId,
    abbrev::Abbreviations,
    code_map::CodeMap,
    file::{DwarfFile, SectionId, identity},
    form::Value,
    lines::LineTable,
    outline::Outline,
    source_files::FileTable,
};
use crate::{
    AddressRange, CompileUnit, Language, SourceFile,
    file::{Reader, string_at},
};

/// A unit's header, and all that is later worked out about it.
pub(super) struct Unit {
    pub section: usize,
    pub range: Range<usize>,
    pub encoding: Encoding,
    pub root_offset: usize,
    /// A type unit's signature, or the id that ties a split unit to its skeleton.
    pub signature: Option<u64>,
    pub type_offset: Option<usize>,
    pub contributions: Contributions,
    abbreviations_offset: usize,
    abbreviations: OnceLock<Option<Arc<Abbreviations>>>,
    root: OnceLock<Root>,
    description: OnceLock<Arc<CompileUnit>>,
    /// For a skeleton, its split unit.
    pub split: OnceLock<Option<UnitId>>,
    /// For a split unit, its skeleton.
    pub skeleton: OnceLock<UnitId>,
    pub outline: OnceLock<Outline>,
    pub code_map: OnceLock<CodeMap>,
    pub files: OnceLock<FileTable>,
    pub lines: OnceLock<LineTable>,
}

/// Where a unit's part of each section of a package starts.
#[derive(Clone, Copy, Default)]
pub(super) struct Contributions {
    pub abbreviations: usize,
    pub lines: usize,
    pub locations: usize,
    pub ranges: usize,
    pub string_offsets: usize,
}

/// What the first entry says that the others depend on.
#[derive(Default)]
pub(super) struct Root {
    pub language: Option<Language>,
    string_offsets: usize,
    addresses: usize,
    range_lists: usize,
    pub location_lists: usize,
}

impl Unit {
    pub(super) fn new(section: usize, header: &UnitHeader<Reader<'_>>) -> Unit {
        let (start, (signature, type_offset)) = (header.offset().0, identity(header.type_()));
        Unit {
            section,
            range: start..start + header.length_including_self(),
            encoding: header.encoding(),
            root_offset: header.root_offset().0,
            signature,
            type_offset,
            contributions: Contributions::default(),
            abbreviations_offset: header.debug_abbrev_offset().0,
            abbreviations: OnceLock::new(),
            root: OnceLock::new(),
            description: OnceLock::new(),
            split: OnceLock::new(),
            skeleton: OnceLock::new(),
            outline: OnceLock::new(),
            code_map: OnceLock::new(),
            files: OnceLock::new(),
            lines: OnceLock::new(),
        }
    }
}

/// A unit with everything needed to read it.
#[derive(Clone, Copy)]
pub(super) struct UnitRef<'a> {
    pub dwarf: &'a Dwarf,
    pub file: &'a DwarfFile,
    pub id: UnitId,
    pub header: &'a Unit,
    pub abbreviations: &'a Abbreviations,
    /// The unit's bytes, from the start of its header.
    pub bytes: &'a [u8],
}

impl Dwarf {
    pub(super) fn unit(&self, id: UnitId) -> Option<UnitRef<'_>> {
        let file = self.file(id.file)?;
        let header = file.units().get(id.index as usize)?;
        let abbreviations = header.abbreviations.get_or_init(|| {
            let offset = header.abbreviations_offset.saturating_add(header.contributions.abbreviations);
            let table = file.abbreviations(offset, header.encoding);
            if table.is_none() {
                file.warn(format!("the abbreviations at {offset:#x} are corrupt"));
            }
            table
        });
        let bytes = &file.object.contents(header.section)[header.range.clone()];
        Some(UnitRef { dwarf: self, file, id, header, abbreviations: abbreviations.as_deref()?, bytes })
    }
}

impl<'a> UnitRef<'a> {
    pub(super) fn root(self) -> &'a Root {
        self.header.root.get_or_init(|| self.read_root().unwrap_or_default())
    }

    fn read_root(self) -> Option<Root> {
        let (die, encoding) = (self.root_die()?, self.header.encoding);
        // A split unit has no bases: its tables start right after their headers.
        let after_header = |size| match (encoding.version, encoding.format) {
            (..5, _) => 0,
            (_, Format::Dwarf32) => size,
            (_, Format::Dwarf64) => size + 8,
        };
        let base = |name| die.attribute(name).and_then(Value::offset);
        let language = die.number(DW_AT_language).map(|code| match DwLang(code as u16) {
            DW_LANG_C | DW_LANG_C89 | DW_LANG_C99 | DW_LANG_C11 | DW_LANG_C17 => Language::C,
            DW_LANG_C_plus_plus
            | DW_LANG_C_plus_plus_03
            | DW_LANG_C_plus_plus_11
            | DW_LANG_C_plus_plus_14
            | DW_LANG_C_plus_plus_17
            | DW_LANG_C_plus_plus_20 => Language::Cpp,
            DW_LANG_Rust => Language::Rust,
            DW_LANG_Mips_Assembler => Language::Assembly,
            _ => Language::Other,
        });
        Some(Root {
            language,
            string_offsets: base(DW_AT_str_offsets_base).unwrap_or(after_header(8)),
            addresses: base(DW_AT_addr_base).or(base(DW_AT_GNU_addr_base)).unwrap_or(0),
            range_lists: base(DW_AT_rnglists_base)
                .or(base(DW_AT_GNU_ranges_base))
                .unwrap_or(after_header(12)),
            location_lists: base(DW_AT_loclists_base).unwrap_or(after_header(12)),
        })
    }

    /// The units that `dwz` makes name no language, and take the module's.
    pub(super) fn language(self) -> Language {
        self.root().language.unwrap_or_else(|| self.dwarf.shared_language())
    }

    /// The unit in the main file that has this one's addresses and lines: itself, unless it is split.
    pub(super) fn skeleton(self) -> UnitRef<'a> {
        self.header.skeleton.get().and_then(|&id| self.dwarf.unit(id)).unwrap_or(self)
    }

    #[inline]
    pub(super) fn reader(self, bytes: &'a [u8]) -> Reader<'a> {
        self.file.object.reader(bytes)
    }

    /// The bytes from the start of a string to the end of its section. Finding the end costs extra.
    #[inline]
    pub(super) fn string_onwards(self, value: Value<'a>) -> Option<&'a [u8]> {
        let (section, offset) = match value {
            Value::String(text) => return Some(text),
            Value::StringOffset(offset) => (self.file.section(SectionId::Str), offset),
            Value::LineStringOffset(offset) => (self.file.section(SectionId::LineStr), offset),
            Value::SupplementStringOffset(offset) => {
                (self.dwarf.file(FileId::Supplement)?.section(SectionId::Str), offset)
            }
            Value::StringIndex(index) => {
                let base =
                    self.root().string_offsets.checked_add(self.header.contributions.string_offsets)?;
                let offset = self.offset_in_table(self.file.reader(SectionId::StrOffsets, base), index)?;
                (self.file.section(SectionId::Str), offset as u64)
            }
            _ => return None,
        };
        section.get(usize::try_from(offset).ok()?..)
    }

    pub(super) fn string(self, value: Value<'a>) -> Option<&'a [u8]> {
        self.string_onwards(value).map(|text| string_at(text, 0).unwrap_or(text))
    }

    pub(super) fn offset_in_table(self, mut table: Reader<'_>, index: u64) -> Option<usize> {
        let format = self.header.encoding.format;
        table.skip(usize::try_from(index).ok()?.checked_mul(format.word_size().into())?).ok()?;
        table.read_offset(format).ok()
    }

    pub(super) fn address_table(self) -> (DebugAddr<Reader<'a>>, DebugAddrBase) {
        let skeleton = self.skeleton();
        (skeleton.file.reader(SectionId::Addr, 0).into(), DebugAddrBase(skeleton.root().addresses))
    }

    pub(super) fn address(self, value: Value<'_>) -> Option<FileAddress> {
        match value {
            Value::Address(address) => Some(FileAddress(address)),
            Value::AddressIndex(index) => {
                let ((table, base), size) = (self.address_table(), self.header.encoding.address_size);
                let index = gimli::DebugAddrIndex(index.try_into().ok()?);
                table.get_address(size, base, index).ok().map(FileAddress)
            }
            _ => None,
        }
    }

    /// What the offsets in range and location lists count from.
    pub(super) fn base_address(self) -> u64 {
        self.skeleton()
            .root_die()
            .and_then(|die| die.written_address(DW_AT_low_pc))
            .map_or(0, |address| address.0)
    }

    /// The ranges of a list, in its own order.
    pub(super) fn range_list(self, value: Value<'_>) -> Option<Vec<AddressRange>> {
        let encoding = self.header.encoding;
        let list = match (encoding.version, self.file.is_split) {
            (..5, true) => {
                let skeleton = self.skeleton();
                skeleton.file.reader(SectionId::Ranges, skeleton.root().range_lists)
            }
            (..5, false) => self.file.reader(SectionId::Ranges, 0),
            _ => self.file.reader(SectionId::RngLists, self.header.contributions.ranges),
        };
        let offset = self.list_offset(value, list, self.root().range_lists)?;
        let (addresses, address_base) = self.address_table();
        let mut entries = RangeLists::new(list.into(), list.into())
            .ranges(RangeListsOffset(offset), encoding, self.base_address(), &addresses, address_base)
            .ok()?;
        let ranges = std::iter::from_fn(|| entries.next().ok()?);
        Some(ranges.map(|range| FileAddress(range.begin)..FileAddress(range.end)).collect())
    }

    /// Where a list starts in `section`, whose table of offsets is at `base`.
    pub(super) fn list_offset(self, value: Value<'_>, mut section: Reader<'_>, base: usize) -> Option<usize> {
        let Value::ListIndex(index) = value else { return value.offset() };
        section.skip(base).ok()?;
        self.offset_in_table(section, index)?.checked_add(base)
    }

    /// A string of the first entry, which a split unit may leave to its skeleton.
    pub(super) fn root_string(self, name: DwAt) -> Option<&'a [u8]> {
        let of = |unit: UnitRef<'a>| unit.string(unit.root_die()?.attribute(name)?);
        of(self).or_else(|| of(self.skeleton()))
    }

    pub(super) fn root_path(self, name: DwAt) -> &'a Path {
        Path::new(OsStr::from_bytes(self.root_string(name).unwrap_or_default()))
    }

    pub(super) fn description(self) -> Arc<CompileUnit> {
        let describe = || {
            let (name, directory) = (self.root_path(DW_AT_name), self.root_path(DW_AT_comp_dir));
            Arc::new(CompileUnit {
                file: Arc::new(SourceFile::new(directory, name.into())),
                directory: directory.into(),
                language: self.language(),
                producer: String::from_utf8_lossy(self.root_string(DW_AT_producer).unwrap_or_default())
                    .into(),
                format: format!("DWARF {}", self.header.encoding.version),
                lists_imports: true,
            })
        };
        self.header.description.get_or_init(describe).clone()
    }
}
