//! What a module asks of its debug information, whatever the format.

use std::{mem::discriminant, path::Path, sync::Arc};

use rustc_hash::FxHashSet;
use scry_target_api::FileAddress;

use crate::{
    AddressRange, CompileUnit, Enumerator, Function, Global, Import, LineRow, NameKind, Result, SourceFile,
    Symbol, Type,
    file::SymbolTable,
    names::{Lister, Query},
    paths::PathPattern,
};

/// Chooses among qualified names.
pub(crate) type NameFilter<'f> = dyn Fn(&str) -> bool + Sync + 'f;

/// A source of debug information. Its addresses are the module's file addresses.
pub(crate) trait DebugInfo: Send + Sync {
    /// The file that holds it.
    fn path(&self) -> &Path;
    /// The function whose code holds `address`. Asking again gives the same one.
    fn function_at(&self, address: FileAddress) -> Option<Arc<Function>>;
    fn compile_unit_at(&self, address: FileAddress) -> Option<Arc<CompileUnit>>;
    /// What the unit at `address` imports outside its functions.
    fn imports_at(&self, address: FileAddress) -> Vec<Import>;
    /// The row that covers `address`, perhaps widened over its neighbours of the same line.
    fn line_at(&self, address: FileAddress, is_widened: bool) -> Option<LineRow>;
    /// Every row in `range`, by address.
    fn lines_in(&self, range: AddressRange) -> Vec<LineRow>;
    /// Every row of the matching files, by address.
    fn lines_of(&self, pattern: &PathPattern) -> Vec<LineRow>;
    /// The statements of the first line, at or after `line`, that has any in a matching file.
    fn statements_from(&self, pattern: &PathPattern, line: u32) -> Vec<LineRow>;
    /// The first address in `range` that the compiler marked as the end of a prologue.
    fn marked_prologue_end(&self, range: AddressRange) -> Option<FileAddress>;
    /// The matching source files, or all, in any order and perhaps repeated.
    fn source_files(&self, pattern: Option<&PathPattern>) -> Vec<Arc<SourceFile>>;
    /// An address in each function that `query` names, and perhaps in each that one of them is inlined into.
    fn function_addresses(&self, query: &Query, with_inlined: bool) -> Result<Vec<FileAddress>>;
    /// The same with inlined copies, for the functions whose qualified names `matches` accepts.
    fn function_addresses_matching(&self, matches: &NameFilter<'_>) -> Result<Vec<FileAddress>>;
    /// The variables and constants outside any function, external ones first.
    fn globals(&self, query: &Query) -> Result<Vec<Global>>;
    fn global_at(&self, address: FileAddress) -> Result<Option<Global>>;
    /// One definition for each name, kind and size, with those of the unit at `near` first.
    fn types(&self, query: &Query, near: Option<FileAddress>) -> Result<Vec<Type>>;
    fn enumerators(&self, query: &Query) -> Result<Vec<(Type, Enumerator)>>;
    fn has_namespace(&self, query: &Query) -> Result<bool>;
    fn qualified_names(&self, kind: NameKind, matches: &NameFilter<'_>) -> Result<Vec<String>>;
    /// What `lister` makes of the names whose stems `is_wanted` accepts.
    fn list(
        &self,
        kinds: &[NameKind],
        is_wanted: &dyn Fn(&str) -> bool,
        lister: &Lister<'_>,
    ) -> Result<Vec<String>>;
    /// The type with which the unit at `address` declares something that it does not define.
    fn declared_type(&self, name: &str, address: FileAddress) -> Option<Type>;
    /// The program's own `main`, where the symbol of that name belongs to a language's runtime.
    fn marked_main(&self) -> Option<String>;

    /// An enumerator that the unit at `address` itself describes, where units have types of their own.
    fn enumerator_at(&self, _query: &Query, _address: FileAddress) -> Option<(Type, Enumerator)> {
        None
    }

    /// The linker's symbols, where they are kept here and not in the binary.
    fn symbols(&self) -> Option<&SymbolTable> {
        None
    }

    /// The symbol that covers `address`, where the linker's are too few or have no sizes.
    fn symbol_at(&self, _address: FileAddress) -> Option<Symbol> {
        None
    }

    /// Whether the code at `address` only passes a call on, though its name may not show that.
    fn is_thunk(&self, _address: FileAddress) -> bool {
        false
    }
}

pub(crate) fn by_address(mut rows: Vec<LineRow>) -> Vec<LineRow> {
    rows.sort_by_key(|row| row.range.start);
    rows
}

/// Of the statements that several units have at or after a line, keeps those nearest to it.
pub(crate) fn keep_lowest_line(rows: &mut Vec<LineRow>) {
    let lowest = rows.iter().map(|row| row.position.line).min();
    rows.retain(|row| Some(row.position.line) == lowest);
}

/// Keeps the first of each type that several sources describe.
pub(crate) fn drop_repeated_types(types: &mut Vec<Type>) {
    let mut seen = FxHashSet::default();
    types.retain(|ty| {
        seen.insert((ty.qualified_name().map(String::from), discriminant(ty.kind()), ty.size()))
    });
}
