//! Linker symbols, by address and by name.

use std::sync::OnceLock;

use memchr::memmem;
use scry_target_api::FileAddress;

use super::{ObjectFile, string_at};
use crate::{Binding, Symbol, SymbolKind, range_map::RangeMap};

/// The symbols that one table defines.
#[derive(Default)]
pub(crate) struct SymbolTable {
    names: Names,
    entries: Vec<Entry>,
    /// Whether it has kept its local symbols, so that code without a size runs up to the next symbol.
    is_complete: bool,
    by_address: OnceLock<RangeMap<u32>>,
}

/// Where a table's names are, each ending in a NUL.
pub(crate) enum Names {
    /// In the section with this index, and each perhaps followed by `@VERSION`.
    Versioned(usize),
    Owned(Vec<u8>),
}

impl Default for Names {
    fn default() -> Names {
        Names::Owned(Vec::new())
    }
}

pub(crate) struct Entry {
    pub address: FileAddress,
    pub size: u64,
    /// An offset in the table's [`Names`].
    pub name: u32,
    pub kind: Kind,
    pub binding: Binding,
    /// Whether it is an old version, kept for programs that were linked long ago.
    pub is_superseded: bool,
}

/// In order of preference among symbols at one address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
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
    file: &'a ObjectFile,
    table: &'a SymbolTable,
}

impl SymbolTable {
    pub(crate) fn new(names: Names, entries: Vec<Entry>, is_complete: bool) -> SymbolTable {
        SymbolTable { names, entries, is_complete, by_address: OnceLock::new() }
    }

    /// An empty table to [`add`](Self::add) to.
    pub(crate) fn owning_names(is_complete: bool) -> SymbolTable {
        SymbolTable { is_complete, ..SymbolTable::default() }
    }

    pub(crate) fn add(&mut self, name: &[u8], address: FileAddress, size: u64, kind: Kind, binding: Binding) {
        if let Names::Owned(names) = &mut self.names
            && let Ok(offset) = u32::try_from(names.len())
        {
            names.extend_from_slice(name);
            names.push(0);
            self.entries.push(Entry { address, size, name: offset, kind, binding, is_superseded: false });
        }
    }

    pub(crate) fn of<'a>(&'a self, file: &'a ObjectFile) -> Symbols<'a> {
        Symbols { file, table: self }
    }
}

impl<'a> Symbols<'a> {
    fn strings(self) -> &'a [u8] {
        match &self.table.names {
            Names::Versioned(section) => self.file.contents(*section),
            Names::Owned(names) => names,
        }
    }

    /// What ends a name, other than a NUL.
    fn version_mark(self) -> u8 {
        if matches!(self.table.names, Names::Versioned(_)) { b'@' } else { 0 }
    }

    /// The name without any `@VERSION`.
    fn name(self, entry: &Entry) -> &'a [u8] {
        let name = string_at(self.strings(), entry.name as usize).unwrap_or_default();
        &name[..memchr::memchr(self.version_mark(), name).unwrap_or(name.len())]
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

    /// The thread-local variable that starts `offset` bytes into the module's block.
    pub(crate) fn thread_local_at(self, offset: u64) -> Option<Symbol> {
        let is_it = |entry: &&Entry| entry.kind == Kind::ThreadLocal && entry.address.0 == offset;
        self.table.entries.iter().find(is_it).map(|entry| self.symbol(entry))
    }

    /// The symbols of this name, with the current version first.
    pub(crate) fn named(self, name: &str) -> impl Iterator<Item = Symbol> {
        let (strings, mark) = (self.strings(), self.version_mark());
        let is_named = move |entry: &&Entry| {
            let rest = strings.get(entry.name as usize..).and_then(|text| text.strip_prefix(name.as_bytes()));
            rest.and_then(<[u8]>::first).is_some_and(|&next| next == 0 || next == mark)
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
        // Assembler often leaves a function's size out, and some formats have no sizes at all.
        // Objects point into the middle of their vtables.
        let runs_on = |entry: &Entry| {
            matches!(entry.kind, Kind::Function | Kind::CodeLabel) || self.name(entry).starts_with(b"_ZT")
        };
        let end_of = |entry: &Entry| {
            if entry.size > 0 || !self.table.is_complete || !runs_on(entry) {
                return entry.address + entry.size.max(1);
            }
            let section_end = self.file.section_at(entry.address).map_or(entry.address, |s| s.range.end);
            let next = sorted.get(sorted.partition_point(|(_, other)| other.address <= entry.address));
            next.map_or(section_end, |(_, next)| next.address.min(section_end))
        };
        sorted.iter().map(|&(index, entry)| (entry.address..end_of(entry), index)).collect()
    }
}
