//! DWARF that no linker has touched, in an object file of a Mach-O debug map.
//!
//! Its addresses are those of the object file. Each is translated as it is read, so that everything
//! above sees only the binary's, and what the linker dropped has none.

use std::sync::Arc;

use scry_target_api::FileAddress;

use super::Dwarf;
use crate::{AddressRange, file::ObjectFile};

/// The parts of an object file that the linker kept, in order, each with its address in the binary.
pub(crate) struct Placements(Vec<(AddressRange, FileAddress)>);

impl Placements {
    pub(crate) fn new(mut parts: Vec<(AddressRange, FileAddress)>) -> Placements {
        parts.sort_by_key(|(part, _)| part.start);
        // Aliases name the same part twice.
        parts.dedup_by(|(later, _), (earlier, _)| later.start < earlier.end);
        Placements(parts)
    }

    /// The kept pieces of `range`, each with its address in the binary.
    pub(crate) fn within(&self, range: AddressRange) -> impl Iterator<Item = (AddressRange, FileAddress)> {
        let from = &self.0[self.0.partition_point(|(part, _)| part.end <= range.start)..];
        from.iter().take_while(move |(part, _)| part.start.max(range.start) < range.end).map(
            move |(part, linked)| {
                let start = part.start.max(range.start);
                (start..part.end.min(range.end), *linked + (start - part.start))
            },
        )
    }
}

impl Dwarf {
    /// The address of a variable that the linker dropped.
    pub(crate) const DROPPED: FileAddress = FileAddress(u64::MAX);

    pub(crate) fn of_input(
        binary: Arc<ObjectFile>,
        object: Arc<ObjectFile>,
        placements: Placements,
    ) -> Arc<Dwarf> {
        Dwarf::with_placements(binary, object, Some(placements))
    }

    /// Where the binary has what the DWARF places at `address`.
    #[inline]
    pub(super) fn linked(&self, address: FileAddress) -> FileAddress {
        let Some(placements) = &self.placements else { return address };
        placements.within(address..address + 1).next().map_or(Dwarf::DROPPED, |(_, linked)| linked)
    }

    /// Translates the range of each entry, which may leave several pieces of it or none.
    #[inline]
    pub(super) fn link_ranges<T: Clone>(
        &self,
        entries: &mut Vec<T>,
        range: impl Fn(&mut T) -> &mut AddressRange,
    ) {
        let Some(placements) = &self.placements else { return };
        for mut entry in std::mem::take(entries) {
            for (part, linked) in placements.within(range(&mut entry).clone()) {
                *range(&mut entry) = linked..linked + (part.end - part.start);
                entries.push(entry.clone());
            }
        }
    }
}
