//! The DWARF of a binary's object files, as one source of debug information.
//!
//! An address leads through the map to the one file that must be opened. A name is looked for in all.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
};

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use scry_target_api::FileAddress;

use super::{
    objects::{self, Archives},
    stabs::{self, Input},
};
use crate::{
    AddressRange, CompileUnit, Enumerator, Error, Function, Global, Import, LineRow, NameKind, Result,
    SimpleLocation, SourceFile, Type,
    debug_info::{DebugInfo, NameFilter, by_address, drop_repeated_types, keep_lowest_line},
    dwarf::Dwarf,
    file::ObjectFile,
    names::{Lister, Query},
    paths::PathPattern,
    range_map::RangeMap,
};

/// Fewer files than this are read before threads could start.
const WORTH_SHARING: usize = 8;

pub(super) struct DebugMap {
    binary: Arc<ObjectFile>,
    inputs: Vec<(Input, OnceLock<Option<Arc<Dwarf>>>)>,
    /// The index of the input of each function and variable.
    owners: RangeMap<usize>,
    archives: Archives,
}

impl DebugMap {
    pub(super) fn read(binary: &Arc<ObjectFile>) -> Option<DebugMap> {
        let inputs = Some(stabs::inputs(binary)).filter(|inputs| !inputs.is_empty())?;
        let owners = inputs.iter().enumerate().flat_map(|(index, input)| {
            input.placed.iter().map(move |it| (it.address..it.address + it.size.unwrap_or(1), index))
        });
        let owners = owners.collect();
        let inputs = inputs.into_iter().map(|input| (input, OnceLock::new())).collect();
        Some(DebugMap { binary: binary.clone(), inputs, owners, archives: Archives::default() })
    }

    fn input(&self, index: usize) -> Option<&dyn DebugInfo> {
        let (input, opened) = &self.inputs[index];
        let warn = |problem| {
            let (object, binary) = (input.path.display(), self.binary.path.display());
            self.binary
                .environment
                .warn(format!("{object} {problem}, so a part of {binary} has no debug information"));
        };
        let opened =
            opened.get_or_init(|| objects::open(&self.binary, input, &self.archives).map_err(warn).ok());
        opened.as_deref().map(|dwarf| dwarf as _)
    }

    /// The first answer from an input that has something at `address`. Identical functions may have been folded.
    fn at<T>(&self, address: FileAddress, ask: impl Fn(&dyn DebugInfo) -> Option<T>) -> Option<T> {
        self.owners.containing(address).find_map(|&index| ask(self.input(index)?))
    }

    fn search<T: Send>(&self, ask: impl Fn(&dyn DebugInfo) -> Result<Vec<T>> + Sync) -> Result<Vec<T>> {
        let progress = self.binary.environment.options.progress.as_deref();
        let ask = |index: usize| match self.inputs[index].1.get() {
            None if progress.is_some_and(|progress| progress.is_cancelled()) => Err(Error::Cancelled),
            _ => self.input(index).map_or(Ok(Vec::new()), &ask),
        };
        let found: Result<Vec<_>> = match self.inputs.len() {
            count @ ..WORTH_SHARING => (0..count).map(ask).collect(),
            count => (0..count).into_par_iter().map(ask).collect(),
        };
        Ok(found?.into_iter().flatten().collect())
    }

    fn rows(&self, ask: impl Fn(&dyn DebugInfo) -> Vec<LineRow> + Sync) -> Vec<LineRow> {
        by_address(self.search(|input| Ok(ask(input))).unwrap_or_default())
    }
}

fn static_address(global: &Global) -> Option<FileAddress> {
    match global.variable.location.simple(None)? {
        SimpleLocation::Static(address) => Some(address),
        SimpleLocation::ThreadLocal(descriptor) => Some(FileAddress(descriptor)),
        _ => None,
    }
}

impl DebugInfo for DebugMap {
    fn path(&self) -> &Path {
        &self.binary.path
    }

    fn function_at(&self, address: FileAddress) -> Option<Arc<Function>> {
        self.at(address, |input| input.function_at(address))
    }

    fn compile_unit_at(&self, address: FileAddress) -> Option<Arc<CompileUnit>> {
        self.at(address, |input| input.compile_unit_at(address))
    }

    fn imports_at(&self, address: FileAddress) -> Vec<Import> {
        self.at(address, |input| Some(input.imports_at(address))).unwrap_or_default()
    }

    fn line_at(&self, address: FileAddress, is_widened: bool) -> Option<LineRow> {
        self.at(address, |input| input.line_at(address, is_widened))
    }

    fn lines_in(&self, range: AddressRange) -> Vec<LineRow> {
        let mut seen = FxHashSet::default();
        let inputs = self.owners.overlapping(range.clone()).filter(|&&index| seen.insert(index));
        by_address(
            inputs.filter_map(|&index| self.input(index)).flat_map(|it| it.lines_in(range.clone())).collect(),
        )
    }

    fn lines_of(&self, pattern: &PathPattern) -> Vec<LineRow> {
        self.rows(|input| input.lines_of(pattern))
    }

    fn statements_from(&self, pattern: &PathPattern, line: u32) -> Vec<LineRow> {
        let mut rows = self.rows(|input| input.statements_from(pattern, line));
        keep_lowest_line(&mut rows);
        rows
    }

    fn marked_prologue_end(&self, range: AddressRange) -> Option<FileAddress> {
        self.at(range.start, |input| input.marked_prologue_end(range.clone()))
    }

    fn source_files(&self, pattern: Option<&PathPattern>) -> Vec<Arc<SourceFile>> {
        self.search(|input| Ok(input.source_files(pattern))).unwrap_or_default()
    }

    fn function_addresses(&self, query: &Query, with_inlined: bool) -> Result<Vec<FileAddress>> {
        self.search(|input| input.function_addresses(query, with_inlined))
    }

    fn function_addresses_matching(&self, matches: &NameFilter<'_>) -> Result<Vec<FileAddress>> {
        self.search(|input| input.function_addresses_matching(matches))
    }

    fn globals(&self, query: &Query) -> Result<Vec<Global>> {
        let mut globals = self.search(|input| input.globals(query))?;
        // Every file that uses an inline variable describes it, and the linker keeps one copy.
        let is_gone =
            |it: &Global| it.variable.location.is_absent() || static_address(it) == Some(Dwarf::DROPPED);
        globals.sort_by_cached_key(|global| (is_gone(global), !global.is_external));
        let (mut names, mut places) = (FxHashSet::default(), FxHashSet::default());
        globals.retain(|global| {
            let is_new = names.insert(global.qualified_name.clone());
            match static_address(global) {
                _ if is_gone(global) => is_new || !global.is_external,
                Some(address) => places.insert((address, global.qualified_name.clone())),
                None => true,
            }
        });
        Ok(globals)
    }

    fn global_at(&self, address: FileAddress) -> Result<Option<Global>> {
        self.at(address, |input| input.global_at(address).transpose()).transpose()
    }

    fn types(&self, query: &Query, near: Option<FileAddress>) -> Result<Vec<Type>> {
        let nearest = near.and_then(|address| self.at(address, |input| Some(input.types(query, near))));
        let mut types = nearest.transpose()?.unwrap_or_default();
        types.extend(self.search(|input| input.types(query, None))?);
        drop_repeated_types(&mut types);
        Ok(types)
    }

    fn enumerators(&self, query: &Query) -> Result<Vec<(Type, Enumerator)>> {
        let (mut found, mut seen) = (self.search(|input| input.enumerators(query))?, FxHashSet::default());
        found.retain(|(ty, enumerator)| {
            seen.insert((ty.qualified_name().map(String::from), enumerator.value))
        });
        Ok(found)
    }

    fn enumerator_at(&self, query: &Query, address: FileAddress) -> Option<(Type, Enumerator)> {
        self.at(address, |input| input.enumerator_at(query, address))
    }

    fn has_namespace(&self, query: &Query) -> Result<bool> {
        Ok(self.search(|input| Ok(vec![input.has_namespace(query)?]))?.contains(&true))
    }

    fn qualified_names(&self, kind: NameKind, matches: &NameFilter<'_>) -> Result<Vec<String>> {
        self.search(|input| input.qualified_names(kind, matches))
    }

    fn list(
        &self,
        kinds: &[NameKind],
        is_wanted: &dyn Fn(&str) -> bool,
        lister: &Lister<'_>,
    ) -> Result<Vec<String>> {
        let inputs = (0..self.inputs.len()).filter_map(|index| self.input(index));
        Ok(inputs.map(|input| input.list(kinds, is_wanted, lister)).collect::<Result<Vec<_>>>()?.concat())
    }

    fn declared_type(&self, name: &str, address: FileAddress) -> Option<Type> {
        self.at(address, |input| input.declared_type(name, address))
    }

    fn marked_main(&self) -> Option<String> {
        // Rust puts the function beside the `main` that it generates, unless it splits the crate.
        let beside = self
            .binary
            .static_symbols()
            .named("main")
            .find_map(|it| self.at(it.address, |it| it.marked_main()));
        beside.or_else(|| (0..self.inputs.len()).find_map(|index| self.input(index)?.marked_main()))
    }
}
