//! Finds the ranges that contain an address, among ranges that may overlap.

use scry_target_api::FileAddress;

use crate::AddressRange;

pub(crate) struct RangeMap<T>(Vec<Entry<T>>);

struct Entry<T> {
    range: AddressRange,
    /// The highest end of this range and of all before it, which bounds a search backwards.
    reach: FileAddress,
    value: T,
}

impl<T> FromIterator<(AddressRange, T)> for RangeMap<T> {
    fn from_iter<I: IntoIterator<Item = (AddressRange, T)>>(ranges: I) -> RangeMap<T> {
        let entries = ranges.into_iter().map(|(range, value)| Entry { reach: range.end, range, value });
        let mut entries: Vec<_> = entries.collect();
        // Searches run backwards, and should meet equal ranges in the order given.
        entries.reverse();
        entries.sort_by_key(|entry| entry.range.start);
        let mut reach = FileAddress(0);
        for entry in &mut entries {
            reach = reach.max(entry.reach);
            entry.reach = reach;
        }
        RangeMap(entries)
    }
}

impl<T> RangeMap<T> {
    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|entry| &entry.value)
    }

    /// The values whose ranges contain `address`, the nearest start first.
    pub(crate) fn containing(&self, address: FileAddress) -> impl Iterator<Item = &T> {
        self.overlapping(address..address + 1)
    }

    /// The values whose ranges share an address with `range`, the highest start first.
    pub(crate) fn overlapping(&self, range: AddressRange) -> impl Iterator<Item = &T> {
        let before = &self.0[..self.0.partition_point(|entry| entry.range.start < range.end)];
        let near = before.iter().rev().take_while(move |entry| entry.reach > range.start);
        near.filter(move |entry| entry.range.end > range.start).map(|entry| &entry.value)
    }
}

/// In order of address, with ranges that touch joined.
pub(crate) fn merged(mut ranges: Vec<AddressRange>) -> Vec<AddressRange> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    ranges
}
