//! The symbol table, the function starts that give symbols their sizes, and stubs.

use std::ops::Range;

use gimli::Reader as _;
use object::{LittleEndian as LE, macho, pod};
use rustc_hash::FxHashMap;
use scry_target_api::FileAddress;

use super::MachHeaders;
use crate::{
    AddressRange, Binding, Symbol, SymbolKind,
    file::{Kind, ObjectFile, SymbolTable, string_at},
};

pub(super) type Nlist = macho::Nlist64<LE>;

/// The whole entries in `bytes`.
pub(super) fn entries<T: pod::Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(entries, _)| entries)
}

pub(super) fn is_defined(symbol: &Nlist) -> bool {
    symbol.n_type & (macho::N_STAB | macho::N_TYPE) == macho::N_SECT
}

pub(super) fn address_of(symbol: &Nlist) -> FileAddress {
    FileAddress(symbol.n_value.get(LE))
}

/// Compilers put an underscore before every name of the source.
pub(super) fn source_name(name: &[u8]) -> &[u8] {
    name.strip_prefix(b"_").unwrap_or(name)
}

impl ObjectFile {
    /// One of the tables that the load commands point to, which is empty if the file lacks it.
    pub(super) fn mach_table(&self, which: impl Fn(&MachHeaders) -> &Range<usize>) -> &[u8] {
        self.headers
            .macho
            .as_deref()
            .and_then(|macho| self.bytes().get(which(macho).clone()))
            .unwrap_or_default()
    }

    pub(super) fn nlists(&self) -> &[Nlist] {
        entries(self.mach_table(|macho| &macho.symbols))
    }

    pub(super) fn nlist_name(&self, symbol: &Nlist) -> &[u8] {
        string_at(self.mach_table(|macho| &macho.strings), symbol.n_strx.get(LE) as usize).unwrap_or_default()
    }

    /// Where each function starts, in order. Stripping leaves these.
    fn function_starts(&self) -> &[FileAddress] {
        let Some(macho) = &self.headers.macho else { return &[] };
        macho.functions.get_or_init(|| {
            let mut steps = self.reader(self.mach_table(|macho| &macho.function_starts));
            let next = |&last: &FileAddress| {
                last.0.checked_add(steps.read_uleb128().ok().filter(|&step| step != 0)?).map(FileAddress)
            };
            std::iter::successors(Some(macho.header), next).skip(1).collect()
        })
    }

    /// The part of `range` that is in the same function as `address`.
    pub(crate) fn function_within(&self, range: AddressRange, address: FileAddress) -> AddressRange {
        let starts = self.function_starts();
        let (before, after) = starts.split_at(starts.partition_point(|&start| start <= address));
        before.last().map_or(range.start, |&it| it.max(range.start))
            ..after.first().map_or(range.end, |&it| it.min(range.end))
    }

    /// Each defined symbol with the bytes from it to the next, which a linker keeps or drops as one.
    pub(super) fn atoms(&self) -> impl Iterator<Item = (&Nlist, AddressRange)> {
        let defined = || self.nlists().iter().filter(|symbol| is_defined(symbol));
        let divides = |symbol: &&Nlist| symbol.n_desc.get(LE) & macho::N_ALT_ENTRY == 0;
        let mut starts: Vec<_> = defined().filter(divides).map(address_of).collect();
        starts.extend(self.function_starts());
        starts.sort_unstable();
        defined().filter_map(move |symbol| {
            let (start, section) =
                (address_of(symbol), &self.headers.sections.get(usize::from(symbol.n_sect))?.range);
            let next = starts.get(starts.partition_point(|&other| other <= start));
            section
                .contains(&start)
                .then(|| (symbol, start..next.map_or(section.end, |&next| next.min(section.end))))
        })
    }
}

pub(super) fn table(file: &ObjectFile, only_exported: bool) -> SymbolTable {
    let mut table = SymbolTable::owning_names(false);
    let Some(own) = &file.headers.macho else { return table };
    // Without the local symbols, the distance to the next says nothing of a variable's size.
    let is_complete = own.local_symbols > 1 || own.function_starts.is_empty();
    for (symbol, range) in file.atoms() {
        let binding = match symbol.n_type & (macho::N_EXT | macho::N_PEXT) {
            macho::N_EXT if symbol.n_desc.get(LE) & macho::N_WEAK_DEF != 0 => Binding::Weak,
            macho::N_EXT => Binding::Global,
            _ if only_exported => continue,
            _ => Binding::Local,
        };
        let (name, number) = (file.nlist_name(symbol), usize::from(symbol.n_sect));
        // These are the assembler's own labels.
        if name.is_empty() || name.starts_with(b"ltmp") || name.starts_with(b"l_") {
            continue;
        }
        let kind = match own.sections[number - 1].0.flags.get(LE) & macho::SECTION_TYPE {
            macho::S_THREAD_LOCAL_VARIABLES => Kind::ThreadLocal,
            _ if !file.headers.sections[number].executable => Kind::Data,
            _ => Kind::Function,
        };
        let size = match kind {
            Kind::ThreadLocal => 0,
            Kind::Data if !is_complete => 0,
            _ => range.end - range.start,
        };
        table.add(source_name(name), range.start, size, kind, binding);
    }
    table
}

/// The indirect symbol table names the function behind each stub, and behind each pointer that stubs use.
pub(super) fn stubs(file: &ObjectFile) -> Vec<Symbol> {
    let Some(own) = &file.headers.macho else { return Vec::new() };
    let indirect: &[object::U32<LE>] = entries(file.mach_table(|macho| &macho.indirect_symbols));
    let cells = |kinds: &'static [u32]| {
        let sections = own.sections.iter().map(|(section, _)| section);
        sections.filter(move |it| kinds.contains(&(it.flags.get(LE) & macho::SECTION_TYPE))).flat_map(
            |section| {
                let size = Some(section.reserved2.get(LE)).filter(|&size| size != 0).map_or(8, u64::from);
                let symbols = indirect.get(section.reserved1.get(LE) as usize..).unwrap_or_default();
                let start = FileAddress(section.addr.get(LE));
                (0..section.size.get(LE) / size)
                    .zip(symbols)
                    .map(move |(n, symbol)| (symbol.get(LE), start + n * size, size))
            },
        )
    };
    let pointers = cells(&[macho::S_NON_LAZY_SYMBOL_POINTERS, macho::S_LAZY_SYMBOL_POINTERS]);
    let slots: FxHashMap<_, _> = pointers.map(|(symbol, slot, _)| (symbol, slot)).collect();
    let stub = |(symbol, address, size): (u32, _, _)| {
        let name = String::from_utf8_lossy(source_name(file.nlist_name(file.nlists().get(symbol as usize)?)));
        let kind = SymbolKind::Stub { slot: *slots.get(&symbol)? };
        Some(Symbol {
            name: format!("{name}@plt"),
            address,
            size,
            kind,
            binding: Binding::Local,
            is_copy: false,
        })
    };
    let mut stubs: Vec<_> = cells(&[macho::S_SYMBOL_STUBS]).filter_map(stub).collect();
    stubs.sort_by_key(|stub| stub.address);
    stubs
}
