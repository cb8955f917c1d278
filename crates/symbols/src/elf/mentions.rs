//! Ruling out that a file defines a rare symbol, far more cheaply than by reading its tables.

use memchr::memmem;
use object::elf;

use crate::file::ObjectFile;

impl ObjectFile {
    /// Whether a symbol may have this name. `None` if telling takes a search of over `limit` bytes of names.
    pub(crate) fn mentions_symbol(&self, name: &str, limit: usize) -> Option<bool> {
        let names = |kind| {
            let table = self.section_of_kind(kind);
            table.map_or(&[][..], |table| self.contents(self.headers.storage[table].link))
        };
        let is_among = |names| memmem::find(names, name.as_bytes()).is_some();
        if self.passes_bloom_filter(name) != Some(false) && is_among(names(elf::SHT_DYNSYM)) {
            return Some(true);
        }
        Some(names(elf::SHT_SYMTAB)).filter(|names| names.len() <= limit).map(is_among)
    }

    /// The filter in `.gnu.hash` has two bits set for each exported name.
    fn passes_bloom_filter(&self, name: &str) -> Option<bool> {
        let table = self.contents(self.section_of_kind(elf::SHT_GNU_HASH)?);
        let read =
            |at: usize, size: usize| Some(self.headers.byte_order.decode(table.get(at..at + size)?) as u64);
        let (count, shift, size) = (read(8, 4)?, read(12, 4)?, u64::from(self.headers.word_size()));
        let (hash, bits) = (u64::from(elf::gnu_hash(name.as_bytes())), 8 * size);
        let word = read((16 + size * (hash / bits).checked_rem(count)?) as usize, size as usize)?;
        Some(word >> (hash % bits) & word >> (hash.checked_shr(shift as u32)? % bits) & 1 != 0)
    }
}
