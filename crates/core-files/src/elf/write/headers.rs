//! The ELF headers of a new core, in either class.

use object::elf;
use scry_target_api::{Arch, ByteOrder, MemoryRegion};

use crate::elf::layout::{MACHINES, PAGE};

/// Values, each with its size, laid end to end.
fn pack(fields: &[(u64, usize)]) -> Vec<u8> {
    fields.iter().flat_map(|&(value, size)| ByteOrder::Little.encode(value.into(), size)).collect()
}

pub(super) fn segment_header_size(arch: Arch) -> usize {
    8 + 6 * arch.pointer_size()
}

pub(super) fn file_header(arch: Arch, segments: usize) -> Vec<u8> {
    let word = arch.pointer_size();
    let class = if word == 8 { elf::ELFCLASS64 } else { elf::ELFCLASS32 };
    let machine = MACHINES.iter().find(|machine| machine.0 == arch).map_or(elf::EM_NONE, |machine| machine.1);
    let size = 40 + 3 * word as u64;
    let identity = [&elf::ELFMAG[..], &[class, elf::ELFDATA2LSB, elf::EV_CURRENT], &[0; 9]].concat();
    let kind = [(elf::ET_CORE.into(), 2), (machine.into(), 2), (elf::EV_CURRENT.into(), 4)];
    // The entry point, the segments' headers, the sections' headers, and flags.
    let places = [(0, word), (size, word), (0, word), (0, 4)];
    let sizes = [size, segment_header_size(arch) as u64, segments as u64, 0, 0, 0].map(|value| (value, 2));
    [identity, pack(&kind), pack(&places), pack(&sizes)].concat()
}

/// The header of a region's segment, or else of the notes.
pub(super) fn segment_header(arch: Arch, region: Option<&MemoryRegion>, offset: u64, stored: u64) -> Vec<u8> {
    let (kind, alignment) = if region.is_some() { (elf::PT_LOAD, PAGE) } else { (elf::PT_NOTE, 4) };
    let range = region.map(|region| region.range.clone()).unwrap_or_default();
    let allowed = region.map(|region| region.permissions).unwrap_or_default();
    let flags = [(allowed.read, elf::PF_R), (allowed.write, elf::PF_W), (allowed.execute, elf::PF_X)];
    let flags: u32 = flags.iter().filter(|flag| flag.0).map(|flag| flag.1).sum();
    let word = arch.pointer_size();
    let words = [offset, range.start.0, 0, stored, range.end - range.start, alignment];
    let mut fields = vec![(kind.into(), 4)];
    fields.extend(words.map(|value| (value, word)));
    // The 64-bit class has the flags early, to keep the words aligned.
    fields.insert(if word == 8 { 1 } else { 6 }, (flags.into(), 4));
    pack(&fields)
}
