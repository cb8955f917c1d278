//! One file's DWARF sections, and the units in them.

use std::sync::{Arc, Mutex, OnceLock};

use gimli::{DebugCuIndex, DebugInfo, DebugTypes, Encoding, IndexSectionId, UnitHeader, UnitType};
use rustc_hash::FxHashMap;

use super::{
    abbrev::Abbreviations,
    unit::{Contributions, Unit},
};
use crate::file::{ObjectFile, Reader};

#[derive(Clone, Copy)]
pub(super) enum SectionId {
    Abbrev,
    Addr,
    Aranges,
    Info,
    Line,
    LineStr,
    Loc,
    LocLists,
    Names,
    Ranges,
    RngLists,
    Str,
    StrOffsets,
}

/// In the order of [`SectionId`].
const SECTION_NAMES: [&str; 13] = [
    "abbrev",
    "addr",
    "aranges",
    "info",
    "line",
    "line_str",
    "loc",
    "loclists",
    "names",
    "ranges",
    "rnglists",
    "str",
    "str_offsets",
];

pub(super) struct DwarfFile {
    pub object: Arc<ObjectFile>,
    /// Whether it is a `.dwo` or a `.dwp`.
    pub is_split: bool,
    sections: [Option<usize>; SECTION_NAMES.len()],
    units: OnceLock<Vec<Unit>>,
    by_signature: OnceLock<FxHashMap<u64, u32>>,
    abbreviations: Mutex<FxHashMap<(usize, Encoding), Arc<Abbreviations>>>,
}

impl DwarfFile {
    pub(super) fn new(object: Arc<ObjectFile>, is_split: bool) -> DwarfFile {
        let sections = SECTION_NAMES.map(|name| object.sections_named(&full_name(name, is_split)).next());
        let (units, by_signature, abbreviations) = Default::default();
        DwarfFile { object, is_split, sections, units, by_signature, abbreviations }
    }

    #[inline]
    pub(super) fn section(&self, id: SectionId) -> &[u8] {
        self.sections[id as usize].map_or(&[], |index| self.object.contents(index))
    }

    /// A section from `offset` on, which is empty if that is past the end.
    pub(super) fn reader(&self, id: SectionId, offset: usize) -> Reader<'_> {
        self.object.reader(self.section(id).get(offset..).unwrap_or_default())
    }

    pub(super) fn bytes_to_inflate(&self, id: SectionId) -> u64 {
        self.sections[id as usize].map_or(0, |index| self.object.bytes_to_inflate(index))
    }

    pub(super) fn warn(&self, problem: impl std::fmt::Display) {
        self.object.environment.warn(format!("{}: {problem}", self.object.path.display()));
    }

    pub(super) fn abbreviations(&self, offset: usize, encoding: Encoding) -> Option<Arc<Abbreviations>> {
        if let Some(table) = crate::lock(&self.abbreviations).get(&(offset, encoding)) {
            return Some(table.clone());
        }
        let table = Arc::new(Abbreviations::parse(self.reader(SectionId::Abbrev, offset), encoding)?);
        crate::lock(&self.abbreviations).insert((offset, encoding), table.clone());
        Some(table)
    }

    /// Every unit, with those of the first `.debug_info` first and in order.
    pub(super) fn units(&self) -> &[Unit] {
        self.units.get_or_init(|| self.read_units())
    }

    /// The index of the unit that holds this offset of `.debug_info`.
    pub(super) fn unit_containing(&self, offset: usize) -> Option<u32> {
        let (units, info) = (self.units(), self.sections[SectionId::Info as usize]?);
        let index = units.partition_point(|unit| unit.section == info && unit.range.end <= offset);
        units.get(index).filter(|unit| unit.section == info).map(|_| index as u32)
    }

    /// The index of the type unit with this signature, or of the split unit with this id.
    pub(super) fn unit_with_signature(&self, signature: u64) -> Option<u32> {
        let list = || (0..).zip(self.units()).filter_map(|(i, unit)| Some((unit.signature?, i))).collect();
        self.by_signature.get_or_init(list).get(&signature).copied()
    }

    fn read_units(&self) -> Vec<Unit> {
        let (mut units, package) = (Vec::new(), self.read_package_index());
        // gcc gives each type unit of a `.dwo` a section of its own.
        for name in ["info", "types"] {
            for section in self.object.sections_named(&full_name(name, self.is_split)) {
                let bytes = self.object.reader(self.object.contents(section));
                let headers: &mut dyn Iterator<Item = gimli::Result<UnitHeader<Reader<'_>>>> = match name {
                    "info" => &mut DebugInfo::from(bytes).units(),
                    _ => &mut DebugTypes::from(bytes).units(),
                };
                for header in headers {
                    match header {
                        Ok(header) if u32::try_from(header.length_including_self()).is_ok() => {
                            let mut unit = Unit::new(section, &header);
                            let row = package.get(&(name == "types", header.offset().0));
                            unit.contributions = row.copied().unwrap_or_default();
                            units.push(unit);
                        }
                        Ok(_) => self.warn("a unit of more than 4 GiB is ignored"),
                        Err(error) => self.warn(format!("the rest of .debug_{name} is ignored: {error}")),
                    }
                }
            }
        }
        units
    }

    /// Where each unit of a package has its part of the other sections, by whether the unit is in
    /// `.debug_types` and by its offset.
    fn read_package_index(&self) -> FxHashMap<(bool, usize), Contributions> {
        let mut rows = FxHashMap::default();
        for name in [".debug_cu_index", ".debug_tu_index"] {
            let Some(data) = self.object.section_data(name) else { continue };
            let Ok(index) = DebugCuIndex::from(self.object.reader(data.bytes)).index() else {
                self.warn(format!("{name} is corrupt"));
                continue;
            };
            for row in (1..=index.unit_count()).map_while(|row| index.sections(row).ok()) {
                let (mut key, mut parts) = (None, Contributions::default());
                for part in row {
                    let offset = part.offset as usize;
                    match part.section {
                        IndexSectionId::DebugInfo if part.size > 0 => key = Some((false, offset)),
                        IndexSectionId::DebugTypes if part.size > 0 => key = Some((true, offset)),
                        IndexSectionId::DebugAbbrev => parts.abbreviations = offset,
                        IndexSectionId::DebugLine => parts.lines = offset,
                        IndexSectionId::DebugLoc | IndexSectionId::DebugLocLists => parts.locations = offset,
                        IndexSectionId::DebugRngLists => parts.ranges = offset,
                        IndexSectionId::DebugStrOffsets => parts.string_offsets = offset,
                        _ => {}
                    }
                }
                let Some(key) = key else { break };
                rows.insert(key, parts);
            }
        }
        rows
    }
}

fn full_name(name: &str, is_split: bool) -> String {
    [".debug_", name, if is_split { ".dwo" } else { "" }].concat()
}

/// A unit's signature or split id, and the offset of the type that a type unit describes.
pub(super) fn identity(kind: UnitType<usize>) -> (Option<u64>, Option<usize>) {
    match kind {
        UnitType::Type { type_signature, type_offset }
        | UnitType::SplitType { type_signature, type_offset } => {
            (Some(type_signature.0), Some(type_offset.0))
        }
        UnitType::Skeleton(id) | UnitType::SplitCompilation(id) => (Some(id.0), None),
        UnitType::Compilation | UnitType::Partial => (None, None),
    }
}
