//! From an address to its unit and its function, and from a function to its inlined copies.

use std::sync::Arc;

use gimli::{DebugAranges, constants::*};
use scry_target_api::FileAddress;

use super::{
    DieId, Dwarf, FileId,
    die::{Die, Entry},
    file::SectionId,
    unit::UnitRef,
};
use crate::{AddressRange, CompileUnit, Function, range_map::RangeMap};

/// The offsets of a unit's functions that have code.
pub(super) type CodeMap = RangeMap<u32>;

impl<'a> UnitRef<'a> {
    /// Calls `visit` with every entry and its depth.
    fn walk(self, mut visit: impl FnMut(&Die<'a>, usize)) {
        let (mut offset, mut depth) = (self.header.root_offset, 0usize);
        while offset < self.bytes.len() {
            let next = self.entry(offset).and_then(|entry| match entry {
                Entry::End(next) => {
                    depth = depth.saturating_sub(1);
                    Some(next)
                }
                Entry::Die(die) => {
                    visit(&die, depth);
                    depth += usize::from(die.has_children());
                    die.end()
                }
            });
            let Some(next) = next else { return self.warn_corrupt(offset) };
            offset = next;
        }
    }

    fn code_map(self) -> &'a CodeMap {
        self.header.code_map.get_or_init(|| {
            let mut functions = Vec::new();
            self.walk(|die, _| {
                if die.has_own_code() {
                    functions.extend(die.ranges().into_iter().map(|range| (range, die.offset as u32)));
                }
            });
            functions.into_iter().collect()
        })
    }

    /// An address in each function into which one of `callees`, which are sorted, was inlined.
    pub(super) fn functions_inlining(self, callees: &[DieId]) -> Vec<FileAddress> {
        let (mut open, mut found) = (Vec::<(Die<'a>, usize)>::new(), Vec::new());
        self.walk(|die, depth| {
            while open.pop_if(|(_, outer)| *outer >= depth).is_some() {}
            if die.has_own_code() {
                open.push((*die, depth));
            } else if die.tag() == DW_TAG_inlined_subroutine
                && let Some((function, _)) = open.last()
                && die
                    .reference(DW_AT_abstract_origin)
                    .is_some_and(|o| callees.binary_search(&o.id()).is_ok())
            {
                found.extend(function.ranges().first().map(|range| range.start));
            }
        });
        found
    }

    fn ranges(self) -> Vec<AddressRange> {
        self.root_die().map(|root| root.ranges()).unwrap_or_default()
    }
}

impl Die<'_> {
    #[inline]
    fn has_own_code(&self) -> bool {
        self.tag() == DW_TAG_subprogram && (self.has(DW_AT_low_pc) || self.has(DW_AT_ranges))
    }
}

impl Dwarf {
    /// The main file's units that have code in `range`. Several may describe one shared function.
    pub(super) fn units_in(&self, range: AddressRange) -> impl Iterator<Item = UnitRef<'_>> {
        let has_code = self.code.iter().any(|code| code.start < range.end && range.start < code.end);
        let mut units: Vec<u32> = Vec::new();
        if has_code {
            if self.listed_ranges.get().is_none() {
                self.inflate();
            }
            let listed = self.listed_ranges.get_or_init(|| self.read_listed_ranges());
            units.extend(listed.overlapping(range.clone()));
            if units.is_empty() {
                let unlisted = self.unlisted_ranges.get_or_init(|| self.read_unlisted_ranges(listed));
                units.extend(unlisted.overlapping(range));
            }
        }
        units.dedup();
        units.into_iter().filter_map(|index| self.main_unit(index))
    }

    fn read_listed_ranges(&self) -> RangeMap<u32> {
        let mut ranges = Vec::new();
        for header in
            DebugAranges::from(self.main.reader(SectionId::Aranges, 0)).headers().map_while(Result::ok)
        {
            let Some(unit) = self.main.unit_containing(header.debug_info_offset().0) else { continue };
            let entries = header.entries().map_while(Result::ok).map(|entry| entry.range());
            let entries = entries.map(|range| (FileAddress(range.begin)..FileAddress(range.end), unit));
            ranges.extend(entries);
        }
        self.link_ranges(&mut ranges, |(range, _)| range);
        ranges.into_iter().filter(|(range, _)| self.has_live_functions(range)).collect()
    }

    /// clang leaves its units out of `.debug_aranges`, so each must be asked for its own ranges.
    fn read_unlisted_ranges(&self, listed: &RangeMap<u32>) -> RangeMap<u32> {
        let mut is_done: Vec<_> = self.main.units().iter().map(|unit| unit.type_offset.is_some()).collect();
        listed.values().for_each(|&index| is_done[index as usize] = true);
        let units = self.units_of(FileId::Main).filter(|id| !is_done[id.index as usize]);
        let units = units.filter_map(|id| self.unit(id));
        units.flat_map(|unit| unit.ranges().into_iter().map(move |range| (range, unit.id.index))).collect()
    }

    pub(super) fn unit_at(&self, address: FileAddress) -> Option<UnitRef<'_>> {
        self.units_in(address..address + 1).next()
    }

    /// The unit that describes the source of the code at `address`.
    pub(super) fn source_unit_at(&self, address: FileAddress) -> Option<UnitRef<'_>> {
        let of_function = self.function_entry_at(address).map(|die| die.source_unit());
        of_function.or_else(|| Some(self.unit_at(address)?.contents()))
    }

    pub(crate) fn compile_unit_at(&self, address: FileAddress) -> Option<Arc<CompileUnit>> {
        Some(self.source_unit_at(address)?.description())
    }

    fn function_entry_at(&self, address: FileAddress) -> Option<Die<'_>> {
        self.units_in(address..address + 1).map(UnitRef::contents).find_map(|unit| {
            let &offset = unit.code_map().containing(address).next()?;
            unit.die(offset as usize)
        })
    }

    pub(crate) fn function_at(&self, address: FileAddress) -> Option<Arc<Function>> {
        Some(self.function_entry_at(address)?.function())
    }
}
