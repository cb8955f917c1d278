//! CodeView as a source of debug information.

use std::{path::Path, sync::Arc};

use rustc_hash::FxHashSet;
use scry_target_api::FileAddress;

use super::{CodeView, names::Target};
use crate::{
    AddressRange, CompileUnit, Enumerator, Function, Global, Import, Language, LineRow, NameKind, Result,
    SimpleLocation, SourceFile, Symbol, Type,
    debug_info::{DebugInfo, NameFilter, keep_lowest_line},
    file::SymbolTable,
    names::{Component, Lister, Query, split},
    paths::PathPattern,
};

impl DebugInfo for CodeView {
    fn path(&self) -> &Path {
        &self.path
    }

    fn function_at(&self, address: FileAddress) -> Option<Arc<Function>> {
        self.function(address)
    }

    fn compile_unit_at(&self, address: FileAddress) -> Option<Arc<CompileUnit>> {
        self.unit_at(address).filter(|unit| unit.has_lines()).map(|unit| unit.description().clone())
    }

    fn imports_at(&self, address: FileAddress) -> Vec<Import> {
        self.unit_at(address).map(|unit| unit.outline().imports.clone()).unwrap_or_default()
    }

    fn line_at(&self, address: FileAddress, is_widened: bool) -> Option<LineRow> {
        self.row_at(address, is_widened)
    }

    fn lines_in(&self, range: AddressRange) -> Vec<LineRow> {
        self.rows_in(range)
    }

    fn lines_of(&self, pattern: &PathPattern) -> Vec<LineRow> {
        self.rows_of(pattern, |_| true)
    }

    fn statements_from(&self, pattern: &PathPattern, line: u32) -> Vec<LineRow> {
        let mut rows = self.rows_of(pattern, |row| row.is_statement && row.line >= line);
        keep_lowest_line(&mut rows);
        rows
    }

    fn marked_prologue_end(&self, range: AddressRange) -> Option<FileAddress> {
        self.prologue_end(range.start).filter(|address| range.contains(address))
    }

    fn source_files(&self, pattern: Option<&PathPattern>) -> Vec<Arc<SourceFile>> {
        let files = self.all_units().flat_map(|unit| {
            unit.files_matching(pattern).into_iter().filter_map(move |number| unit.source_file(number))
        });
        files.collect()
    }

    fn function_addresses(&self, query: &Query, with_inlined: bool) -> Result<Vec<FileAddress>> {
        let candidates = self.candidates(query, NameKind::Function);
        // The caller learns whose method one in an `impl` block is, once it has been read.
        let wanted = candidates
            .iter()
            .filter(|named| named.name.contains("{impl#") || query.matches_name(&named.name));
        Ok(self.code_of(wanted.map(|named| named.target), with_inlined))
    }

    fn function_addresses_matching(&self, matches: &NameFilter<'_>) -> Result<Vec<FileAddress>> {
        let wanted = self.scan(NameKind::Function, "").into_iter().filter(|named| matches(&named.name));
        Ok(self.code_of(wanted.map(|named| named.target), true))
    }

    fn globals(&self, query: &Query) -> Result<Vec<Global>> {
        let global = |target| if let Target::Global(offset) = target { self.global(offset) } else { None };
        let mut globals: Vec<_> =
            self.matching(query, NameKind::Variable).into_iter().filter_map(global).collect();
        let address = |global: &Global| match global.variable.location.simple(None) {
            Some(SimpleLocation::Static(address)) => Some(address),
            _ => None,
        };
        globals.sort_by_key(|global| {
            (global.variable.location.is_absent(), address(global).is_none(), !global.is_external)
        });
        let mut seen = FxHashSet::default();
        globals.retain(|global| seen.insert((address(global), global.qualified_name.clone())));
        Ok(globals)
    }

    fn global_at(&self, address: FileAddress) -> Result<Option<Global>> {
        let here = self.globals_before(address).filter(|&(start, _)| start == address);
        // A variable of no size shares its address with the next.
        Ok(here.map(|(_, global)| global).min_by_key(|global| global.variable.ty.size() == Some(0)))
    }

    fn types(&self, query: &Query, near: Option<FileAddress>) -> Result<Vec<Type>> {
        Ok(self.types_named(query, near))
    }

    fn enumerators(&self, query: &Query) -> Result<Vec<(Type, Enumerator)>> {
        Ok(self.enumerators_named(query))
    }

    fn has_namespace(&self, query: &Query) -> Result<bool> {
        Ok(!self.matching(query, NameKind::Namespace).is_empty())
    }

    fn qualified_names(&self, kind: NameKind, matches: &NameFilter<'_>) -> Result<Vec<String>> {
        Ok(self.scan(kind, "").into_iter().map(|named| named.name).filter(|name| matches(name)).collect())
    }

    fn list(
        &self,
        kinds: &[NameKind],
        is_wanted: &dyn Fn(&str) -> bool,
        lister: &Lister<'_>,
    ) -> Result<Vec<String>> {
        let all = kinds.iter().flat_map(|&kind| self.scan(kind, ""));
        let wanted = all.filter(|named| is_wanted(Query::parse_type(&named.name).stem()));
        Ok(wanted.filter_map(|named| lister(&mut Component::outward(&named.name))).collect())
    }

    /// CodeView records no declarations.
    fn declared_type(&self, _name: &str, _address: FileAddress) -> Option<Type> {
        None
    }

    fn marked_main(&self) -> Option<String> {
        let mains = self.code_of(self.matching(&Query::parse("main"), NameKind::Function), false);
        let mut mains = mains.into_iter().filter_map(|entry| Some(self.function(entry)?.subprogram.clone()));
        let is_crates = |name: &str| split(name).len() == 2;
        mains
            .find(|main| main.language == Language::Rust && is_crates(&main.qualified_name))
            .map(|main| main.qualified_name.clone())
    }

    fn symbols(&self) -> Option<&SymbolTable> {
        Some(self.public_table())
    }

    fn symbol_at(&self, address: FileAddress) -> Option<Symbol> {
        self.described_symbol(address)
    }

    fn is_thunk(&self, address: FileAddress) -> bool {
        self.thunk_at(address).is_some()
    }
}
