//! Chained fixups. In the file, each pointer holds a link to the next besides its target, so it must be
//! decoded before it is shown. See `<mach-o/fixup-chains.h>`.

use rustc_hash::FxHashMap;
use scry_target_api::{ByteOrder, FileAddress};

use super::symbols::{address_of, is_defined};
use crate::file::{ObjectFile, string_at};

const ARM64E: u64 = 1;
const PLAIN: u64 = 2;
const PLAIN_OFFSET: u64 = 6;
const ARM64E_KERNEL: u64 = 7;
const ARM64E_USERLAND: u64 = 9;
const ARM64E_USERLAND24: u64 = 12;
const PAGE_WITHOUT_FIXUPS: u64 = 0xffff;

fn number(bytes: &[u8], offset: u64, size: usize) -> Option<u64> {
    Some(ByteOrder::Little.decode(bytes.get(usize::try_from(offset).ok()?..)?.get(..size)?) as u64)
}

fn bits(word: u64, lowest: u32, count: u32) -> u64 {
    word >> lowest & ((1 << count) - 1)
}

enum Target {
    Address(u64),
    /// The index of an import, and what to add to its address.
    Import(u64, u64),
}

/// A pointer's target, and the distance to the next pointer or 0.
fn decode(format: u64, word: u64, header: u64) -> Option<(Target, u64)> {
    let rebased = |is_offset: bool, target: u64, top_byte: u64| {
        Target::Address(target.wrapping_add(if is_offset { header } else { 0 }) | top_byte << 56)
    };
    Some(match format {
        PLAIN | PLAIN_OFFSET => {
            let target = match word >> 63 {
                0 => rebased(format == PLAIN_OFFSET, bits(word, 0, 36), bits(word, 36, 8)),
                _ => Target::Import(bits(word, 0, 24), bits(word, 24, 8)),
            };
            (target, 4 * bits(word, 51, 12))
        }
        ARM64E | ARM64E_KERNEL | ARM64E_USERLAND | ARM64E_USERLAND24 => {
            let import = bits(word, 0, if format == ARM64E_USERLAND24 { 24 } else { 16 });
            // The top bit marks a pointer that is signed, and the next one an import.
            let target = match word >> 62 {
                0b00 => rebased(format != ARM64E, bits(word, 0, 43), bits(word, 43, 8)),
                0b01 => Target::Import(import, ((word << 13) as i64 >> 45) as u64),
                0b10 => rebased(true, bits(word, 0, 32), 0),
                _ => Target::Import(import, 0),
            };
            (target, bits(word, 51, 11) * if format == ARM64E_KERNEL { 4 } else { 8 })
        }
        _ => return None,
    })
}

struct Fixups<'a> {
    table: &'a [u8],
    header: FileAddress,
    /// An import may be of the file's own weak symbol, as a C++ vtable often is.
    own: FxHashMap<&'a [u8], FileAddress>,
}

impl Fixups<'_> {
    /// What an import and its addend come to, if this file defines it.
    fn import(&self, index: u64) -> Option<u64> {
        let (imports, names) = (number(self.table, 8, 4)?, number(self.table, 12, 4)?);
        let field =
            |size: u64, offset: u64, width| number(self.table, imports + index * size + offset, width);
        let (library, name, addend) = match number(self.table, 20, 4)? {
            1 => (field(4, 0, 1)? as i8 as i16, field(4, 0, 4)? >> 9, 0),
            2 => (field(8, 0, 1)? as i8 as i16, field(8, 0, 4)? >> 9, field(8, 4, 4)? as i32 as u64),
            3 => (field(16, 0, 2)? as i16, field(16, 4, 4)?, field(16, 8, 8)?),
            _ => return None,
        };
        // Libraries are numbered from 1, and the few numbers from 0 down all search this file too.
        let name = string_at(self.table, (names + name) as usize).filter(|_| (-3..=0).contains(&library))?;
        Some(self.own.get(name)?.0.wrapping_add(addend))
    }

    /// Follows the chains that `starts` lists for a segment.
    fn apply(&self, starts: &[u8], segment: &mut [u8]) -> Option<()> {
        let (page_size, format) = (number(starts, 4, 2)?, number(starts, 6, 2)?);
        // A damaged table could lead through the same pointers again and again.
        let mut budget = segment.len() / 4;
        for page in 0..number(starts, 20, 2)? {
            let first = number(starts, 22 + 2 * page, 2)?;
            let mut next = (first != PAGE_WITHOUT_FIXUPS).then_some(page * page_size + first);
            while let Some(offset) = next {
                budget = budget.checked_sub(1)?;
                let (target, step) = decode(format, number(segment, offset, 8)?, self.header.0)?;
                let value = match target {
                    Target::Address(address) => address,
                    // A pointer into another library is null until it is loaded, as in ELF.
                    Target::Import(index, addend) => {
                        self.import(index).map_or(0, |it| it.wrapping_add(addend))
                    }
                };
                segment[offset as usize..][..8].copy_from_slice(&value.to_le_bytes());
                next = (step != 0).then_some(offset + step);
            }
        }
        Some(())
    }
}

impl ObjectFile {
    /// The bytes of the loaded segment with this index, with its pointers decoded, if it has encoded ones.
    pub(crate) fn fixed_segment(&self, index: usize) -> Option<&[u8]> {
        let macho = self.headers.macho.as_ref().filter(|_| self.headers.segments[index].writable)?;
        macho.fixed.get_or_init(|| self.fix_segments(macho.header)).get(index)?.as_deref()
    }

    fn fix_segments(&self, header: FileAddress) -> Vec<Option<Vec<u8>>> {
        let (table, segments) = (self.mach_table(|macho| &macho.chained_fixups), &self.headers.segments);
        let mut fixed = vec![None; segments.len()];
        let Some(list) = number(table, 4, 4) else { return fixed };
        let exported =
            self.nlists().iter().filter(|it| is_defined(it) && it.n_type & object::macho::N_EXT != 0);
        let fixups =
            Fixups { table, header, own: exported.map(|it| (self.nlist_name(it), address_of(it))).collect() };
        let offsets = (1..=number(table, list, 4).unwrap_or(0)).map_while(|n| number(table, list + 4 * n, 4));
        for offset in offsets.filter(|&offset| offset != 0) {
            let mut fix = || {
                let starts = table.get((list + offset) as usize..)?;
                let start = header + number(starts, 8, 8)?;
                let index = segments
                    .iter()
                    .position(|it| it.range.start == start)
                    .filter(|&it| fixed[it].is_none())?;
                let stored = self.bytes().get(segments[index].file_offset as usize..)?;
                fixups.apply(
                    starts,
                    fixed[index].insert(stored.get(..segments[index].file_size as usize)?.to_vec()),
                )
            };
            if fix().is_none() {
                let path = self.path.display();
                self.environment.warn(format!(
                    "{path}: cannot decode its chained fixups, so pointers in it may be wrong"
                ));
                break;
            }
        }
        fixed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No linker here writes these formats.
    #[test]
    fn arm64e_pointers_lose_their_links_and_their_signing_data() {
        let shown = |format, word| match decode(format, word, 0x1_0000_0000).unwrap() {
            (Target::Address(address), step) => (None, address, step),
            (Target::Import(index, addend), step) => (Some(index), addend, step),
        };
        assert_eq!(shown(ARM64E, 0x0010_0001_0000_3f00), (None, 0x1_0000_3f00, 16));
        assert_eq!(shown(ARM64E_USERLAND24, 0x8009_d1a2_0000_3f00), (None, 0x1_0000_3f00, 8));
        assert_eq!(shown(ARM64E_USERLAND24, 0x4007_fff8_0001_0002), (Some(0x1_0002), -8i64 as u64, 0));
    }
}
