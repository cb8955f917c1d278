//! An image that has a PDB for some of its code, and DWARF for the rest.

use std::{path::Path, sync::Arc};

use scry_target_api::FileAddress;

use crate::{
    AddressRange, CompileUnit, Enumerator, Function, Global, Import, LineRow, NameKind, Result, SourceFile,
    Symbol, Type,
    debug_info::{DebugInfo, NameFilter, by_address, drop_repeated_types, keep_lowest_line},
    file::SymbolTable,
    names::{Lister, Query},
    paths::PathPattern,
};

/// The first is asked first.
pub(super) struct Both(pub [Arc<dyn DebugInfo>; 2]);

impl Both {
    fn all<T>(&self, ask: impl Fn(&dyn DebugInfo) -> Vec<T>) -> Vec<T> {
        self.0.iter().flat_map(|source| ask(&**source)).collect()
    }

    fn try_all<T>(&self, ask: impl Fn(&dyn DebugInfo) -> Result<Vec<T>>) -> Result<Vec<T>> {
        let mut found = ask(&*self.0[0])?;
        found.extend(ask(&*self.0[1])?);
        Ok(found)
    }
}

impl DebugInfo for Both {
    fn path(&self) -> &Path {
        self.0[0].path()
    }

    fn function_at(&self, address: FileAddress) -> Option<Arc<Function>> {
        self.0.iter().find_map(|source| source.function_at(address))
    }

    fn compile_unit_at(&self, address: FileAddress) -> Option<Arc<CompileUnit>> {
        self.0.iter().find_map(|source| source.compile_unit_at(address))
    }

    fn imports_at(&self, address: FileAddress) -> Vec<Import> {
        self.all(|source| source.imports_at(address))
    }

    fn line_at(&self, address: FileAddress, is_widened: bool) -> Option<LineRow> {
        self.0.iter().find_map(|source| source.line_at(address, is_widened))
    }

    fn lines_in(&self, range: AddressRange) -> Vec<LineRow> {
        by_address(self.all(|source| source.lines_in(range.clone())))
    }

    fn lines_of(&self, pattern: &PathPattern) -> Vec<LineRow> {
        by_address(self.all(|source| source.lines_of(pattern)))
    }

    fn statements_from(&self, pattern: &PathPattern, line: u32) -> Vec<LineRow> {
        let mut rows = self.all(|source| source.statements_from(pattern, line));
        keep_lowest_line(&mut rows);
        by_address(rows)
    }

    fn marked_prologue_end(&self, range: AddressRange) -> Option<FileAddress> {
        self.0.iter().find_map(|source| source.marked_prologue_end(range.clone()))
    }

    fn source_files(&self, pattern: Option<&PathPattern>) -> Vec<Arc<SourceFile>> {
        self.all(|source| source.source_files(pattern))
    }

    fn function_addresses(&self, query: &Query, with_inlined: bool) -> Result<Vec<FileAddress>> {
        self.try_all(|source| source.function_addresses(query, with_inlined))
    }

    fn function_addresses_matching(&self, matches: &NameFilter<'_>) -> Result<Vec<FileAddress>> {
        self.try_all(|source| source.function_addresses_matching(matches))
    }

    fn globals(&self, query: &Query) -> Result<Vec<Global>> {
        self.try_all(|source| source.globals(query))
    }

    fn global_at(&self, address: FileAddress) -> Result<Option<Global>> {
        self.0.iter().find_map(|source| source.global_at(address).transpose()).transpose()
    }

    fn types(&self, query: &Query, near: Option<FileAddress>) -> Result<Vec<Type>> {
        let mut types = self.try_all(|source| source.types(query, near))?;
        drop_repeated_types(&mut types);
        Ok(types)
    }

    fn enumerators(&self, query: &Query) -> Result<Vec<(Type, Enumerator)>> {
        self.try_all(|source| source.enumerators(query))
    }

    fn enumerator_at(&self, query: &Query, address: FileAddress) -> Option<(Type, Enumerator)> {
        self.0.iter().find_map(|source| source.enumerator_at(query, address))
    }

    fn has_namespace(&self, query: &Query) -> Result<bool> {
        Ok(self.0[0].has_namespace(query)? || self.0[1].has_namespace(query)?)
    }

    fn qualified_names(&self, kind: NameKind, matches: &NameFilter<'_>) -> Result<Vec<String>> {
        self.try_all(|source| source.qualified_names(kind, matches))
    }

    fn list(
        &self,
        kinds: &[NameKind],
        is_wanted: &dyn Fn(&str) -> bool,
        lister: &Lister<'_>,
    ) -> Result<Vec<String>> {
        self.try_all(|source| source.list(kinds, is_wanted, lister))
    }

    fn declared_type(&self, name: &str, address: FileAddress) -> Option<Type> {
        self.0.iter().find_map(|source| source.declared_type(name, address))
    }

    fn marked_main(&self) -> Option<String> {
        self.0.iter().find_map(|source| source.marked_main())
    }

    fn symbols(&self) -> Option<&SymbolTable> {
        self.0.iter().find_map(|source| source.symbols())
    }

    fn symbol_at(&self, address: FileAddress) -> Option<Symbol> {
        self.0.iter().find_map(|source| source.symbol_at(address))
    }

    fn is_thunk(&self, address: FileAddress) -> bool {
        self.0.iter().any(|source| source.is_thunk(address))
    }
}
