//! DWARF as a source of debug information.

use std::{path::Path, sync::Arc};

use scry_target_api::FileAddress;

use super::Dwarf;
use crate::{
    AddressRange, CompileUnit, Enumerator, Function, Global, Import, LineRow, NameKind, Result, SourceFile,
    Type,
    debug_info::{DebugInfo, NameFilter},
    names::{Lister, Query},
    paths::PathPattern,
};

impl DebugInfo for Dwarf {
    fn path(&self) -> &Path {
        &self.object().path
    }

    fn function_at(&self, address: FileAddress) -> Option<Arc<Function>> {
        Dwarf::function_at(self, address)
    }

    fn compile_unit_at(&self, address: FileAddress) -> Option<Arc<CompileUnit>> {
        Dwarf::compile_unit_at(self, address)
    }

    fn imports_at(&self, address: FileAddress) -> Vec<Import> {
        Dwarf::imports_at(self, address)
    }

    fn line_at(&self, address: FileAddress, is_widened: bool) -> Option<LineRow> {
        Dwarf::line_at(self, address, is_widened)
    }

    fn lines_in(&self, range: AddressRange) -> Vec<LineRow> {
        Dwarf::lines_in(self, range)
    }

    fn lines_of(&self, pattern: &PathPattern) -> Vec<LineRow> {
        Dwarf::lines_of(self, pattern)
    }

    fn statements_from(&self, pattern: &PathPattern, line: u32) -> Vec<LineRow> {
        Dwarf::statements_from(self, pattern, line)
    }

    fn marked_prologue_end(&self, range: AddressRange) -> Option<FileAddress> {
        Dwarf::marked_prologue_end(self, range)
    }

    fn source_files(&self, pattern: Option<&PathPattern>) -> Vec<Arc<SourceFile>> {
        Dwarf::source_files(self, pattern)
    }

    fn function_addresses(&self, query: &Query, with_inlined: bool) -> Result<Vec<FileAddress>> {
        Dwarf::function_addresses(self, query, with_inlined)
    }

    fn function_addresses_matching(&self, matches: &NameFilter<'_>) -> Result<Vec<FileAddress>> {
        Dwarf::function_addresses_matching(self, matches)
    }

    fn globals(&self, query: &Query) -> Result<Vec<Global>> {
        Dwarf::globals(self, query)
    }

    fn global_at(&self, address: FileAddress) -> Result<Option<Global>> {
        Dwarf::global_at(self, address)
    }

    fn types(&self, query: &Query, near: Option<FileAddress>) -> Result<Vec<Type>> {
        Dwarf::types(self, query, near)
    }

    fn enumerators(&self, query: &Query) -> Result<Vec<(Type, Enumerator)>> {
        Dwarf::enumerators(self, query)
    }

    fn enumerator_at(&self, query: &Query, address: FileAddress) -> Option<(Type, Enumerator)> {
        Dwarf::enumerator_at(self, query, address)
    }

    fn has_namespace(&self, query: &Query) -> Result<bool> {
        Dwarf::has_namespace(self, query)
    }

    fn qualified_names(&self, kind: NameKind, matches: &NameFilter<'_>) -> Result<Vec<String>> {
        Dwarf::qualified_names(self, kind, matches)
    }

    fn list(
        &self,
        kinds: &[NameKind],
        is_wanted: &dyn Fn(&str) -> bool,
        lister: &Lister<'_>,
    ) -> Result<Vec<String>> {
        Dwarf::list(self, kinds, is_wanted, lister)
    }

    fn declared_type(&self, name: &str, address: FileAddress) -> Option<Type> {
        Dwarf::declared_type(self, name, address)
    }

    fn marked_main(&self) -> Option<String> {
        Dwarf::marked_main(self)
    }
}
