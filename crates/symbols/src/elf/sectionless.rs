//! Sections for a file that has lost its section headers, from what the dynamic loader is told.

use std::ops::Range;

use object::{
    Endianness, elf,
    read::elf::{Dyn, FileHeader, GnuHashTable, HashTable},
};
use scry_target_api::FileAddress;

use crate::{
    Section,
    file::{Headers, Storage},
};

impl Headers {
    /// Adds the table of exported symbols, and a section for each segment to hold what they name.
    pub(super) fn recover_sections<Elf>(&mut self, dynamic: &[Elf::Dyn], endian: Endianness, bytes: &[u8])
    where
        Elf: FileHeader<Endian = Endianness>,
    {
        let Some((symbols, names)) = self.exported_tables::<Elf>(dynamic, endian, bytes) else { return };
        self.has_recovered_sections = true;
        for (index, segment) in self.segments.clone().into_iter().enumerate() {
            let stored = self.stored_from(segment.range.start, bytes).unwrap_or_default();
            let section = Section {
                name: format!("load{index}"),
                range: segment.range,
                file_offset: Some(segment.file_offset),
                allocated: true,
                writable: segment.writable,
                executable: segment.executable,
            };
            self.push_section(section, stored);
        }
        let link = self.sections.len();
        for (name, kind, range) in
            [(".dynstr", elf::SHT_STRTAB, names), (".dynsym", elf::SHT_DYNSYM, symbols)]
        {
            let file_offset = Some(range.start as u64);
            self.sections.push(Section { name: name.into(), file_offset, ..Section::default() });
            self.storage.push(Storage { kind, link, range, ..Storage::default() });
        }
    }

    /// Where the file has the symbols and their names. Only a hash table tells how many there are.
    fn exported_tables<Elf: FileHeader<Endian = Endianness>>(
        &self,
        dynamic: &[Elf::Dyn],
        endian: Endianness,
        bytes: &[u8],
    ) -> Option<(Range<usize>, Range<usize>)> {
        let value = |tag| Some(dynamic.iter().find(|it| it.tag32(endian) == Some(tag))?.d_val(endian).into());
        let table = |tag| self.stored_from(FileAddress(value(tag)?), bytes);
        let count = match table(elf::DT_GNU_HASH) {
            Some(at) => GnuHashTable::<Elf>::parse(endian, &bytes[at]).ok()?.symbol_table_length(endian)?,
            None => HashTable::<Elf>::parse(endian, &bytes[table(elf::DT_HASH)?]).ok()?.symbol_table_length(),
        };
        let sized = |tag, size: u64| {
            let rest = table(tag).filter(|rest| size <= rest.len() as u64)?;
            Some(rest.start..rest.start + size as usize)
        };
        let symbols = sized(elf::DT_SYMTAB, u64::from(count) * size_of::<Elf::Sym>() as u64)?;
        Some((symbols, sized(elf::DT_STRTAB, value(elf::DT_STRSZ)?)?))
    }
}
