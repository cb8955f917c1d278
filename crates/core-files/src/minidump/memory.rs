//! The pieces of memory that a minidump holds, and its map of all that the process had.

use scry_target_api::{Image, LoadAddress, MemoryRegion, Permissions};

use super::streams::{self, Streams, number};

const LOWEST_MAPPING: u64 = 0x1000;
const MEM_COMMIT: u64 = 0x1000;

#[derive(Clone, Copy, Debug)]
struct Piece {
    start: u64,
    size: u64,
    offset: u64,
}

/// In address order, and with no overlaps.
#[derive(Debug)]
pub(super) struct Memory(Vec<Piece>);

impl Memory {
    /// `stacks` are descriptors like those of the memory list, which need not repeat them.
    pub(super) fn read<'a>(streams: &Streams<'_>, stacks: impl Iterator<Item = &'a [u8]>) -> Memory {
        let described = |entry: &[u8]| Piece {
            start: number(entry, 0, 8),
            size: number(entry, 8, 4),
            offset: number(entry, 12, 4),
        };
        let mut pieces: Vec<_> = stacks.map(described).collect();
        pieces.extend(streams.list::<16>(streams::MEMORY).iter().map(|entry| described(entry)));
        // These lie one after another in the file.
        let full = streams.stream(streams::FULL_MEMORY);
        let mut offset = number(&full, 8, 8);
        for entry in full.chunks_exact(16).skip(1).take(number(&full, 0, 8) as usize) {
            let size = number(entry, 8, 8);
            pieces.push(Piece { start: number(entry, 0, 8), size, offset });
            offset = offset.saturating_add(size);
        }
        // A stack that is in the full list has no offset of its own. Wine saves the code at a null pc.
        pieces.retain(|piece| piece.offset != 0 && piece.start >= LOWEST_MAPPING);
        pieces.sort_by_key(|piece| piece.start);
        let mut covered = 0u64;
        pieces.retain_mut(|piece| {
            let end = piece.start.saturating_add(streams.available(piece.offset, piece.size));
            let start = piece.start.max(covered);
            covered = covered.max(end);
            let offset = piece.offset.saturating_add(start - piece.start);
            *piece = Piece { start, size: end.saturating_sub(start), offset };
            piece.size > 0
        });
        Memory(pieces)
    }

    pub(super) fn size(&self) -> u64 {
        self.0.iter().map(|piece| piece.size).sum()
    }

    /// Where the file has `address`, and how many bytes follow it there.
    pub(super) fn locate(&self, address: LoadAddress) -> Option<(u64, u64)> {
        let piece = self.0[..self.0.partition_point(|piece| piece.start <= address.0)].last()?;
        let skipped = address.0 - piece.start;
        (skipped < piece.size).then(|| (piece.offset + skipped, piece.size - skipped))
    }
}

pub(super) fn regions(streams: &Streams<'_>, images: &[Image]) -> Vec<MemoryRegion> {
    let maps = streams.stream(streams::LINUX_MAPS);
    if !maps.is_empty() {
        return maps.split(|&byte| byte == b'\n').filter_map(MemoryRegion::from_maps_line).collect();
    }
    let list = streams.stream(streams::REGIONS);
    let entries = list.get(number(&list, 0, 4) as usize..).unwrap_or_default();
    let region = |entry: &[u8]| {
        let (start, allocation) = (number(entry, 0, 8), LoadAddress(number(entry, 8, 8)));
        // The `PAGE_*` constants: one bit for each combination.
        let allows = |bits| number(entry, 36, 4) & bits != 0;
        let image = images.iter().find(|image| image.placement.address() == allocation);
        MemoryRegion {
            range: LoadAddress(start)..LoadAddress(start.saturating_add(number(entry, 24, 8))),
            permissions: Permissions { read: allows(0xee), write: allows(0xcc), execute: allows(0xf0) },
            name: image.map(|image| image.path.clone()),
            file_offset: image.map_or(0, |_| LoadAddress(start) - allocation),
        }
    };
    let entries = entries.chunks_exact(number(&list, 4, 4).max(48) as usize);
    entries.filter(|entry| number(entry, 32, 4) == MEM_COMMIT).map(region).collect()
}

/// LLDB gives a module the size of its first segment only.
pub(super) fn extend_to_mappings(image: &mut Image, regions: &[MemoryRegion]) {
    let base = image.placement.address();
    let from_base = &regions[regions.partition_point(|region| region.range.start < base)..];
    let Some(first) = from_base.first().filter(|first| first.range.start == base && first.name.is_some())
    else {
        return;
    };
    let own = from_base.iter().take_while(|region| region.name == first.name);
    image.size = image.size.max(own.last().map(|last| last.range.end - base));
}
