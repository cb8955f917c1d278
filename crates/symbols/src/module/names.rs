//! Searching a module by name.
//!
//! A query is any trailing part of a qualified name, or the whole of one after `::`. Template
//! arguments, and anonymous and inline namespaces, may be left out.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use scry_target_api::FileAddress;

use super::Module;
use crate::{
    CodeLocation, Enumerator, Function, Global, Language, NameKind, Result, Scope, ScopeId, Subprogram,
    Symbol, SymbolKind, Type, TypeKind,
    debug_info::DebugInfo,
    file::Symbols,
    names::{Query, symbol_name},
};

/// Fewer functions than this are read before threads could start.
const FUNCTIONS_WORTH_SHARING: usize = 32;

impl Module {
    pub(super) fn search<T: Default>(&self, search: impl FnOnce(&dyn DebugInfo) -> Result<T>) -> Result<T> {
        self.debug_info().map_or_else(|| Ok(T::default()), search)
    }

    /// A cheap guess at whether a search for `name` is worth making. A system library whose debug
    /// information is elsewhere says yes only to what it exports, so search the modules that said no
    /// if none of the others has the name.
    pub fn may_define(&self, name: &str) -> bool {
        let is_exported = || {
            let query = Query::parse(name);
            let is_match = |symbol: &Symbol| symbol.name == name || query.matches_symbol(&symbol.name);
            self.own_tables()
                .iter()
                .any(|table| table.containing(query.mangled_fragment()).iter().any(is_match))
        };
        self.has_own_debug_info()
            || !self.binary.is_system_library()
            || crate::cached(&self.has_name, name.to_owned(), is_exported)
    }

    fn code_symbols(&self, text: &str, query: &Query) -> Vec<Symbol> {
        let mut symbols = if text.contains(['@', '.']) { self.symbols_named(text) } else { Vec::new() };
        let candidates = self.tables().flat_map(|table| table.containing(query.mangled_fragment()));
        symbols
            .extend(candidates.filter(|s| s.is_code() && (s.name == text || query.matches_symbol(&s.name))));
        symbols.retain(Symbol::is_code);
        symbols
    }

    /// The linker's symbols for a function, whatever their mangling. No debug information is indexed for this.
    pub fn function_symbols(&self, name: &str) -> Vec<Symbol> {
        self.code_symbols(name, &Query::parse(name))
    }

    /// Where to stop in every overload, template instance and inlined copy of a function, and at
    /// every such symbol. `query` may have a parameter list, or be a linker's name.
    pub fn find_functions(&self, query: &str) -> Result<Vec<CodeLocation>> {
        let (text, query) = (query, Query::parse(query));
        let addresses = self.search(|info| info.function_addresses(&query, true))?;
        let symbols = self.code_symbols(text, &query);
        self.with_async_bodies(text, self.locations(&addresses, &|f| query.matches_subprogram(f), symbols))
    }

    /// As [`find_functions`](Self::find_functions), for the qualified names that `matches` accepts.
    pub fn find_functions_matching(
        &self,
        matches: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<Vec<CodeLocation>> {
        let addresses = self.search(|info| info.function_addresses_matching(matches))?;
        let mut symbols: Vec<_> = self.tables().flat_map(Symbols::all).collect();
        symbols.retain(|s| {
            s.is_code() && matches(&symbol_name(&s.name)) && self.function_at(s.address).is_none()
        });
        Ok(self.locations(&addresses, &|function| matches(&function.qualified_name), symbols))
    }

    fn locations(
        &self,
        addresses: &[FileAddress],
        is_wanted: &(dyn Fn(&Subprogram) -> bool + Sync),
        symbols: Vec<Symbol>,
    ) -> Vec<CodeLocation> {
        let locations_in = |&address: &FileAddress| {
            let Some(function) = self.function_at(address) else { return Vec::new() };
            let frames = function
                .scopes()
                .filter(|&(id, scope)| id == ScopeId::BODY || is_whole_call(&function, scope));
            let wanted = frames.filter(|&(id, _)| is_wanted(function.subprogram_of(id)));
            wanted.map(|(id, _)| self.start_of(&function, id)).collect()
        };
        let mut locations: Vec<_> = match addresses.len() {
            ..FUNCTIONS_WORTH_SHARING => addresses.iter().flat_map(locations_in).collect(),
            _ => addresses.par_iter().flat_map_iter(locations_in).collect(),
        };
        let mut entries: FxHashSet<_> = locations.iter().map(|location| location.entry).collect();
        for symbol in symbols {
            let is_indirect = symbol.kind == SymbolKind::IndirectFunction;
            if is_indirect {
                locations.retain(|location| location.entry != symbol.address);
            } else if !entries.insert(symbol.address) {
                continue;
            }
            let address = symbol.address;
            locations.push(match self.function_at(address).filter(|f| f.entry == address && !is_indirect) {
                Some(function) => self.start_of(&function, ScopeId::BODY),
                None => {
                    let bare = self.bare_location(address, self.line_at(address).map(|row| row.position));
                    CodeLocation { entry: address, name: symbol.display_name(), is_indirect, ..bare }
                }
            });
        }
        locations.sort_by_key(|location| (location.address, location.frame));
        locations.dedup_by_key(|location| location.address);
        locations
    }

    /// The functions of this name that have debug information and can be called as they are declared.
    pub fn find_callable(&self, query: &str) -> Result<Vec<Arc<Function>>> {
        let (text, query) = (query, Query::parse(query));
        let addresses = self.search(|info| info.function_addresses(&query, false))?;
        let mut functions: Vec<_> = addresses.into_iter().filter_map(|at| self.function_at(at)).collect();
        functions.retain(|function| query.matches_subprogram(&function.subprogram));
        // Only the linker knows a function's aliases.
        let symbols = self.code_symbols(text, &query);
        for symbol in symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function) {
            functions.extend(self.function_at(symbol.address).filter(|f| f.entry == symbol.address));
        }
        let is_altered = |symbol: Symbol| crate::is_altered_copy(&symbol.name);
        functions.retain(|function| !self.symbol_at(function.entry).is_some_and(is_altered));
        functions.sort_by_key(|function| (!function.subprogram.is_external, function.entry));
        functions.dedup_by_key(|function| function.entry);
        Ok(functions)
    }

    /// The variables and constants of this name outside any function, external ones first.
    pub fn find_globals(&self, query: &str) -> Result<Vec<Global>> {
        self.search(|info| info.globals(&Query::parse_type(query)))
    }

    /// The type with which the unit at `address` declares a variable or a function that it does not define.
    pub fn declared_type(&self, name: &str, address: FileAddress) -> Result<Option<Type>> {
        self.search(|info| Ok(info.declared_type(name, address)))
    }

    /// The variable outside any function that starts at `address`.
    pub fn global_at(&self, address: FileAddress) -> Result<Option<Global>> {
        self.search(|info| info.global_at(address))
    }

    /// The definitions of types of this name: one for each qualified name, kind and size, and for each
    /// place where a function or an anonymous namespace defines it.
    pub fn find_types(&self, query: &str) -> Result<Vec<Type>> {
        self.search(|info| info.types(&Query::parse_type(query), None))
    }

    /// As [`find_types`](Self::find_types), with those of the unit at `address` first.
    pub fn find_type_near(&self, query: &str, address: FileAddress) -> Result<Vec<Type>> {
        self.search(|info| info.types(&Query::parse_type(query), Some(address)))
    }

    /// The enumerators of this name, each with its enumeration.
    pub fn find_enumerators(&self, query: &str) -> Result<Vec<(Type, Enumerator)>> {
        self.search(|info| info.enumerators(&Query::parse_type(query)))
    }

    /// The enumerator of this name in the unit at `address`. Nothing is indexed for this.
    pub fn enumerator_at(&self, query: &str, address: FileAddress) -> Option<(Type, Enumerator)> {
        self.debug_info()?.enumerator_at(&Query::parse_type(query), address)
    }

    /// Whether it has a namespace of this name.
    pub fn has_namespace(&self, query: &str) -> Result<bool> {
        self.search(|info| info.has_namespace(&Query::parse_type(query)))
    }

    /// Its definition of a type that this or another module only declares.
    pub fn find_definition(&self, declaration: &Type) -> Result<Option<Type>> {
        let Some(name) = declaration.qualified_name() else { return Ok(None) };
        let is_enum = |ty: &Type| matches!(ty.kind(), TypeKind::Enum(_));
        let fits = |ty: &Type| {
            (is_enum(ty) || matches!(ty.kind(), TypeKind::Composite(_)))
                && is_enum(ty) == is_enum(declaration)
                && ty.name().is_some_and(|own| own.contains('<'))
                    == declaration.name().is_some_and(|n| n.contains('<'))
        };
        Ok(self.find_types(&format!("::{name}"))?.into_iter().find(fits))
    }

    /// The qualified names of one kind that `matches` accepts, sorted.
    pub fn names(&self, kind: NameKind, matches: &(dyn Fn(&str) -> bool + Sync)) -> Result<Vec<String>> {
        Ok(sorted(self.search(|info| info.qualified_names(kind, matches))?))
    }

    /// The name of the function where the user's own code starts: `main`, or a Rust crate's.
    pub fn main_function_name(&self) -> Option<String> {
        let symbol = self.symbols_named("main").into_iter().find(Symbol::is_code)?;
        let is_written =
            self.function_at(symbol.address).is_some_and(|f| f.subprogram.language != Language::Rust);
        let marked = if is_written { None } else { self.debug_info().and_then(DebugInfo::marked_main) };
        marked.or(Some(symbol.name))
    }
}

/// Whether a scope is an inlined call, and not the tail of a function that gcc split off and then
/// inlined back into it, which it records as a call on the function's own first line.
fn is_whole_call(function: &Function, scope: &Scope) -> bool {
    let (Some(call), Some(parent)) = (&scope.inlined, scope.parent) else { return false };
    let caller = function.subprogram_of(parent);
    caller.qualified_name != call.callee.qualified_name
        || call.called_at.as_ref().is_some_and(|at| Some(at) != caller.declared_at.as_ref())
}

pub(super) fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort_unstable();
    names.dedup();
    names
}
