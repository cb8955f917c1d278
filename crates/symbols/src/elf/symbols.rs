//! Linker symbols, by address and by name.

use std::sync::OnceLock;

use memchr::memmem;
use object::{Endianness, elf, pod, read::elf::Sym};
use scry_target_api::{ByteOrder, FileAddress};

use super::{ElfFile, headers::code_address, string_at};
use crate::{Binding, Symbol, SymbolKind, range_map::RangeMap};

/// The symbols that `.symtab` or `.dynsym` defines.
#[derive(Default)]
pub(crate) struct SymbolTable {
    strings: usize,
    entries: Vec<Entry>,
    by_address: OnceLock<RangeMap<u32>>,
}

struct Entry {
    address: FileAddress,
    size: u64,
    name: u32,
    kind: Kind,
    binding: Binding,
    /// Whether it is an old version, kept for programs that were linked long ago.
    is_superseded: bool,
}

/// In order of preference among symbols at one address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Function,
    IndirectFunction,
    Data,
    CodeLabel,
    DataLabel,
    ThreadLocal,
}

/// A table and the file that holds its names.
#[derive(Clone, Copy)]
pub(crate) struct Symbols<'a> {
    file: &'a ElfFile,
    table: &'a SymbolTable,
}

impl ElfFile {
    pub(crate) fn static_symbols(&self) -> Symbols<'_> {
        Symbols { file: self, table: self.static_symbols.get_or_init(|| self.read_table(elf::SHT_SYMTAB)) }
    }

    pub(crate) fn dynamic_symbols(&self) -> Symbols<'_> {
        Symbols { file: self, table: self.dynamic_symbols.get_or_init(|| self.read_table(elf::SHT_DYNSYM)) }
    }

    pub(crate) fn has_static_symbols(&self) -> bool {
        self.section_of_kind(elf::SHT_SYMTAB).is_some()
    }

    pub(super) fn section_of_kind(&self, kind: u32) -> Option<usize> {
        self.headers.storage.iter().position(|storage| storage.kind == kind)
    }

    fn read_table(&self, kind: u32) -> SymbolTable {
        let Some(index) = self.section_of_kind(kind) else { return SymbolTable::default() };
        let entries = match self.headers.is_64_bit {
            true => self.read_entries::<elf::Sym64<Endianness>>(index),
            false => self.read_entries::<elf::Sym32<Endianness>>(index),
        };
        SymbolTable { strings: self.headers.storage[index].link, entries, by_address: OnceLock::new() }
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
            let section = self.headers.sections.get(usize::from(symbol.st_shndx(endian)))?;
            let (name, mut address) = (symbol.st_name(endian), FileAddress(symbol.st_value(endian).into()));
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

impl<'a> Symbols<'a> {
    fn strings(self) -> &'a [u8] {
        self.file.contents(self.table.strings)
    }

    /// The name without any `@VERSION`.
    fn name(self, entry: &Entry) -> &'a [u8] {
        let name = string_at(self.strings(), entry.name as usize).unwrap_or_default();
        &name[..memchr::memchr(b'@', name).unwrap_or(name.len())]
    }

    fn symbol(self, entry: &Entry) -> Symbol {
        let kind = match entry.kind {
            Kind::Function | Kind::CodeLabel => SymbolKind::Function,
            Kind::IndirectFunction => SymbolKind::IndirectFunction,
            Kind::Data | Kind::DataLabel => SymbolKind::Data,
            Kind::ThreadLocal => SymbolKind::ThreadLocal,
        };
        let name = String::from_utf8_lossy(self.name(entry)).into_owned();
        Symbol {
            name,
            address: entry.address,
            size: entry.size,
            kind,
            binding: entry.binding,
            is_copy: false,
        }
    }

    pub(crate) fn all(self) -> impl Iterator<Item = Symbol> {
        self.table.entries.iter().map(move |entry| self.symbol(entry))
    }

    /// The symbols of this name, with the current version first.
    pub(crate) fn named(self, name: &str) -> impl Iterator<Item = Symbol> {
        let strings = self.strings();
        let is_named = move |entry: &&Entry| {
            let rest = strings.get(entry.name as usize..).and_then(|text| text.strip_prefix(name.as_bytes()));
            matches!(rest, Some([0 | b'@', ..]))
        };
        let mut entries: Vec<_> = self.table.entries.iter().filter(is_named).collect();
        entries.sort_by_key(|entry| entry.is_superseded);
        entries.into_iter().map(move |entry| self.symbol(entry))
    }

    /// The symbols whose names contain `text`. One pass over the strings is far quicker than one per name.
    pub(crate) fn containing(self, text: &str) -> Vec<Symbol> {
        let strings = self.strings();
        let hits: Vec<usize> = memmem::find_iter(strings, text).collect();
        if hits.is_empty() {
            return Vec::new();
        }
        // Names may share their tails, so a name can start anywhere between the last NUL and a hit.
        let starts: Vec<usize> =
            hits.iter().map(|&hit| memchr::memrchr(0, &strings[..hit]).map_or(0, |nul| nul + 1)).collect();
        let has_hit = |entry: &&Entry| {
            let name = entry.name as usize;
            starts.get(hits.partition_point(|&hit| hit < name)).is_some_and(|&start| start <= name)
        };
        self.table.entries.iter().filter(has_hit).map(|entry| self.symbol(entry)).collect()
    }

    /// The innermost symbol that covers `address`, under the best of its names.
    pub(crate) fn at(self, address: FileAddress) -> Option<Symbol> {
        let map = self.table.by_address.get_or_init(|| self.map_addresses());
        let covering = map.containing(address).map(|&index| &self.table.entries[index as usize]);
        let best = covering.min_by_key(|entry| {
            let name = self.name(entry);
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            let is_local = entry.binding == Binding::Local;
            (entry.size == 0, address - entry.address, is_local, entry.kind, underscores, entry.binding)
        })?;
        Some(self.symbol(best))
    }

    fn map_addresses(self) -> RangeMap<u32> {
        let mut sorted: Vec<_> = (0..).zip(&self.table.entries).collect();
        sorted.retain(|(_, entry)| entry.kind != Kind::ThreadLocal);
        sorted.sort_unstable_by_key(|(_, entry)| entry.address);
        // Assembler often leaves a function's size out. It then runs up to the next symbol, but only
        // in a table that has not lost the local symbols between the two.
        let is_complete = sorted.iter().any(|(_, entry)| entry.binding == Binding::Local && entry.size > 0)
            || self.file.headers.dynamic.is_none();
        let end_of = |entry: &Entry| {
            if entry.size > 0 || !is_complete || !matches!(entry.kind, Kind::Function | Kind::CodeLabel) {
                return entry.address + entry.size.max(1);
            }
            let section_end = self.file.section_at(entry.address).map_or(entry.address, |s| s.range.end);
            let next = sorted.get(sorted.partition_point(|(_, other)| other.address <= entry.address));
            next.map_or(section_end, |(_, next)| next.address.min(section_end))
        };
        sorted.iter().map(|&(index, entry)| (entry.address..end_of(entry), index)).collect()
    }
}
