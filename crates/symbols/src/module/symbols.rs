//! A module's linker symbols, from whichever of its files has them.

use scry_target_api::{FileAddress, Os};

use super::Module;
use crate::{Symbol, SymbolKind, debug_info::DebugInfo, file::Symbols};

impl Module {
    pub(super) fn own_tables(&self) -> [Symbols<'_>; 2] {
        [self.binary.static_symbols(), self.binary.dynamic_symbols()]
    }

    /// Every table, with those in other files last and not opened until they are reached.
    pub(super) fn tables(&self) -> impl Iterator<Item = Symbols<'_>> {
        let stripped_out = || {
            if let Some(table) = self.named_debug_info().and_then(DebugInfo::symbols) {
                return Some(table.of(&self.binary));
            }
            if self.binary.headers.format.has_static_symbols(&self.binary) {
                return None;
            }
            Some(self.separate().map(|file| &**file).or_else(|| self.embedded())?.static_symbols())
        };
        self.own_tables().into_iter().chain(std::iter::once_with(stripped_out).flatten())
    }

    /// Debug information that may stand in for the linker's symbols, which DWARF never does.
    fn named_debug_info(&self) -> Option<&dyn DebugInfo> {
        self.binary.headers.format.names_debug_info(&self.binary).then(|| self.debug_info())?
    }

    /// Whether the debug information says that the code at `address` only passes a call on.
    pub fn is_thunk(&self, address: FileAddress) -> bool {
        self.named_debug_info().is_some_and(|info| info.is_thunk(address))
    }

    fn mark_copy(&self, symbol: Symbol) -> Symbol {
        let may_be_copy = symbol.kind == SymbolKind::Data && self.interpreter().is_some();
        Symbol { is_copy: may_be_copy && self.binary.is_copy(symbol.address), ..symbol }
    }

    /// Where an ELF loader puts the address that the module's code uses for a variable.
    pub fn address_slot(&self, linker_name: &str) -> Option<FileAddress> {
        self.binary.address_slot(linker_name)
    }

    /// Whether `address` is in the code through which it calls other modules.
    pub fn is_stub_code(&self, address: FileAddress) -> bool {
        self.binary.headers.format.is_stub_code(&self.binary, address)
    }

    /// The symbol that covers `address`. Code that has lost its own never gets a neighbour's.
    pub fn symbol_at(&self, address: FileAddress) -> Option<Symbol> {
        if self.is_stub_code(address) {
            return self.binary.stubs().iter().find(|stub| address - stub.address < stub.size).cloned();
        }
        let described = self.named_debug_info().and_then(|info| info.symbol_at(address));
        described.or_else(|| self.tables().find_map(|table| table.at(address)).map(|s| self.mark_copy(s)))
    }

    /// The symbols with exactly this name, the most strongly bound first.
    pub fn symbols_named(&self, linker_name: &str) -> Vec<Symbol> {
        if linker_name.ends_with("@plt") {
            return self.binary.stubs().iter().filter(|stub| stub.name == linker_name).cloned().collect();
        }
        let mut found = self.tables().map(|table| table.named(linker_name).collect::<Vec<_>>());
        let mut symbols = found.find(|symbols| !symbols.is_empty()).unwrap_or_default();
        symbols.sort_by_key(|symbol| symbol.binding);
        symbols.dedup();
        symbols.into_iter().map(|symbol| self.mark_copy(symbol)).collect()
    }

    /// The symbol that it offers to other modules under this name. This never opens another file.
    pub fn exported_symbol(&self, linker_name: &str) -> Option<Symbol> {
        let find = || self.binary.dynamic_symbols().named(linker_name).next().map(|it| self.mark_copy(it));
        crate::cached(&self.exports, linker_name.to_owned(), find)
    }

    /// The thread-local variable that it offers to other modules at this offset in its block.
    pub fn exported_thread_local(&self, offset: u64) -> Option<Symbol> {
        self.binary.dynamic_symbols().thread_local_at(offset)
    }

    /// Whether an ELF binary may define a symbol of this name, which is told without reading its tables.
    /// `None` if that takes a search of over `limit` bytes of names.
    pub fn mentions_symbol(&self, linker_name: &str, limit: usize) -> Option<bool> {
        if self.os() == Os::Linux { self.binary.mentions_symbol(linker_name, limit) } else { Some(false) }
    }

    /// All its symbols, by address.
    pub fn symbols(&self) -> Vec<Symbol> {
        let mut symbols: Vec<_> = self.tables().flat_map(Symbols::all).map(|s| self.mark_copy(s)).collect();
        symbols.extend_from_slice(self.binary.stubs());
        symbols.sort_by(|a, b| (a.address, &a.name).cmp(&(b.address, &b.name)));
        symbols.dedup_by(|a, b| (a.address, &a.name) == (b.address, &b.name));
        symbols
    }
}
