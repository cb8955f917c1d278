//! The symbols that `.symtab` and `.dynsym` define.

use object::{Endianness, elf, pod, read::elf::Sym};
use scry_target_api::{ByteOrder, FileAddress};

use super::headers::code_address;
use crate::{
    Binding,
    file::{Entry, Kind, Names, ObjectFile, SymbolTable},
};

impl ObjectFile {
    pub(super) fn section_of_kind(&self, kind: u32) -> Option<usize> {
        self.headers.storage.iter().position(|storage| storage.kind == kind)
    }

    pub(super) fn read_table(&self, kind: u32) -> SymbolTable {
        let Some(index) = self.section_of_kind(kind) else { return SymbolTable::default() };
        let entries = match self.headers.is_64_bit {
            true => self.read_entries::<elf::Sym64<Endianness>>(index),
            false => self.read_entries::<elf::Sym32<Endianness>>(index),
        };
        let is_complete =
            entries.iter().any(|e| e.binding == Binding::Local && e.size > 0 && e.kind != Kind::ThreadLocal)
                || self.headers.dynamic.is_none();
        SymbolTable::new(Names::Versioned(self.headers.storage[index].link), entries, is_complete)
    }

    fn read_entries<S: Sym<Endian = Endianness>>(&self, index: usize) -> Vec<Entry> {
        let endian = match self.headers.byte_order {
            ByteOrder::Little => Endianness::Little,
            ByteOrder::Big => Endianness::Big,
        };
        let strings = self.contents(self.headers.storage[index].link);
        let is_dynamic = self.headers.storage[index].kind == elf::SHT_DYNSYM;
        let versions =
            self.section_of_kind(elf::SHT_GNU_VERSYM).filter(|_| is_dynamic).map(|at| self.contents(at));
        let versions =
            pod::slice_from_all_bytes::<elf::Versym<Endianness>>(versions.unwrap_or_default()).unwrap_or(&[]);
        let read = |(index, symbol): (usize, &S)| {
            let (name, mut address) = (symbol.st_name(endian), FileAddress(symbol.st_value(endian).into()));
            let section = match symbol.st_shndx(endian) {
                1..elf::SHN_LORESERVE if self.headers.has_recovered_sections => self.section_at(address)?,
                number => self.headers.sections.get(usize::from(number))?,
            };
            if self.headers.is_unlinked {
                address = section.range.start + address.0;
            }
            let kind = match symbol.st_type() {
                _ if symbol.is_undefined(endian) => return None,
                elf::STT_TLS => Kind::ThreadLocal,
                _ if !section.allocated || name == 0 => return None,
                elf::STT_FUNC => Kind::Function,
                elf::STT_GNU_IFUNC => Kind::IndirectFunction,
                elf::STT_OBJECT | elf::STT_COMMON => Kind::Data,
                // `$x` and its like mark kinds of content, and `.L` labels are the assembler's own.
                elf::STT_NOTYPE => match strings.get(name as usize..)? {
                    [b'$', ..] | [b'.', b'L', ..] => return None,
                    _ if section.executable => Kind::CodeLabel,
                    _ => Kind::DataLabel,
                },
                _ => return None,
            };
            if kind <= Kind::IndirectFunction {
                address = code_address(self.headers.arch, address.0);
            }
            let binding = match symbol.st_bind() {
                elf::STB_LOCAL => Binding::Local,
                elf::STB_WEAK => Binding::Weak,
                _ => Binding::Global,
            };
            let is_superseded =
                versions.get(index).is_some_and(|v| v.0.get(endian) & elf::VERSYM_HIDDEN != 0);
            Some(Entry { address, size: symbol.st_size(endian).into(), name, kind, binding, is_superseded })
        };
        pod::slice_from_all_bytes::<S>(self.contents(index))
            .unwrap_or(&[])
            .iter()
            .enumerate()
            .filter_map(read)
            .collect()
    }
}
