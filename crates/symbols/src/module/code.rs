//! From addresses to functions and lines, and from lines to places to stop.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustc_hash::FxHashMap;
use scry_target_api::FileAddress;

use super::Module;
use crate::{
    AddressRange, CodeLocation, CompileUnit, Function, Import, Language, LineRow, ScopeId, SourceFile,
    SourcePosition, paths::PathPattern,
};

impl Module {
    /// The function whose code holds `address`. Asking again gives the same one.
    pub fn function_at(&self, address: FileAddress) -> Option<Arc<Function>> {
        self.dwarf()?.function_at(address)
    }

    /// The unit whose code holds `address`.
    pub fn unit_at(&self, address: FileAddress) -> Option<Arc<CompileUnit>> {
        self.dwarf()?.compile_unit_at(address)
    }

    /// What the unit at `address` imports outside its functions.
    pub fn imports_at(&self, address: FileAddress) -> Vec<Import> {
        self.dwarf().map(|dwarf| dwarf.imports_at(address)).unwrap_or_default()
    }

    /// The first instruction at which a function's parameters can be read.
    pub fn after_prologue(&self, function: &Function) -> FileAddress {
        let entry = function.entry;
        let (Some(dwarf), Some(range)) =
            (self.dwarf(), function.ranges().iter().find(|r| r.contains(&entry)))
        else {
            return entry;
        };
        if let Some(address) = dwarf.marked_prologue_end(entry..range.end) {
            return address;
        }
        // An optimising gcc describes the parameters from the first instruction, and may branch at once.
        if function.is_optimized || function.unit.language == Language::Assembly {
            return entry;
        }
        let mut rows = dwarf.lines_in(entry..range.end);
        rows.retain(|row| row.is_statement && row.position.line != 0);
        match &rows[..] {
            // Setting up a stack canary repeats the opening brace.
            [first, second, third, ..]
                if second.position == first.position
                    && third.position.line != first.position.line
                    && first.position.column != 0 =>
            {
                third.range.start
            }
            [_, second, ..] => second.range.start,
            _ => entry,
        }
    }

    /// The row that covers `address`. Where several start at it, the last that begins a statement.
    pub fn line_at(&self, address: FileAddress) -> Option<LineRow> {
        self.dwarf()?.line_at(address, false)
    }

    /// As [`line_at`](Self::line_at), widened over the neighbouring rows of the same line.
    pub fn line_range_at(&self, address: FileAddress) -> Option<LineRow> {
        self.dwarf()?.line_at(address, true)
    }

    /// Every row in `range`, empty ones too, by address.
    pub fn lines_in(&self, range: AddressRange) -> Vec<LineRow> {
        self.dwarf().map(|dwarf| dwarf.lines_in(range)).unwrap_or_default()
    }

    /// Every source file, by path.
    pub fn source_files(&self) -> Vec<Arc<SourceFile>> {
        self.distinct_source_files(None)
    }

    /// The source files whose paths end in the components of `path`, before or after following links.
    pub fn find_source_files(&self, path: &Path) -> Vec<Arc<SourceFile>> {
        self.distinct_source_files(Some(&PathPattern::new(path)))
    }

    fn distinct_source_files(&self, pattern: Option<&PathPattern>) -> Vec<Arc<SourceFile>> {
        let mut files = self.dwarf().map(|dwarf| dwarf.source_files(pattern)).unwrap_or_default();
        files.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        files.dedup_by(|a, b| a.path == b.path);
        files
    }

    /// A copy of a source file from a debuginfod server.
    pub fn fetch_source(&self, file: &SourceFile) -> Option<PathBuf> {
        self.binary.environment.options.debuginfod.as_ref()?.source(&file.path, &self.binary)
    }

    /// Where to stop for the first line, at or after `line`, that has code: once in each function,
    /// inlined copy and separate block that has any.
    pub fn find_line(&self, path: &Path, line: u32) -> Vec<CodeLocation> {
        let Some(dwarf) = self.dwarf() else { return Vec::new() };
        let mut blocks_taken: FxHashMap<_, Vec<ScopeId>> = FxHashMap::default();
        let mut locations = Vec::new();
        let rows = dwarf.statements_from(&PathPattern::new(path), line.max(1));
        for LineRow { range, position, .. } in rows {
            let Some(function) = self.function_at(range.start) else {
                locations.push(self.bare_location(range.start, Some(position)));
                continue;
            };
            let (address, frame, position) = earlier_inlined_call(&function, &position, line)
                .unwrap_or_else(|| (range.start, frame_of_line(&function, range.start, &position), position));
            let block = function.visible_scopes(address, frame)[0];
            let is_nested = |a, b| function.ancestors(a).any(|outer| outer == b);
            let taken = blocks_taken.entry((function.entry, frame)).or_default();
            if !taken.iter().any(|&other| is_nested(block, other) || is_nested(other, block)) {
                taken.push(block);
                let start = self.start_of(&function, frame);
                let is_in_prologue = (start.entry..start.address).contains(&address);
                locations.push(if is_in_prologue {
                    start
                } else {
                    CodeLocation { address, position: Some(position), ..start }
                });
            }
        }
        locations.sort_by_key(|location| location.address);
        locations.dedup_by_key(|location| location.address);
        locations
    }

    /// Where to stop on entering a function's body, or one of the calls inlined into it.
    pub(super) fn start_of(&self, function: &Arc<Function>, frame: ScopeId) -> CodeLocation {
        let (entry, address) = match &function.scope(frame).inlined {
            Some(call) => (call.entry, call.entry),
            None => (function.entry, self.after_prologue(function)),
        };
        let callee = function.inline_chain(address).into_iter().take_while(|&id| id != frame).last();
        let position = match callee.and_then(|id| function.scope(id).inlined.as_ref()) {
            Some(call) => call.called_at.clone(),
            None => self.line_at(address).map(|row| row.position),
        };
        let name = function.subprogram_of(frame).qualified_name.clone();
        CodeLocation {
            address,
            entry,
            name,
            position,
            function: Some(function.clone()),
            frame,
            is_indirect: false,
        }
    }

    /// A place that no function's debug information covers.
    pub(super) fn bare_location(
        &self,
        address: FileAddress,
        position: Option<SourcePosition>,
    ) -> CodeLocation {
        let symbol = self.symbol_at(address);
        let (entry, name) = symbol.map_or((address, String::new()), |s| (s.address, s.display_name()));
        CodeLocation {
            address,
            entry,
            name,
            position,
            function: None,
            frame: ScopeId::BODY,
            is_indirect: false,
        }
    }
}

/// The frame at `address` whose source holds `position`. A caller's statement can begin at the same
/// instruction as a call that is inlined into it.
fn frame_of_line(function: &Function, address: FileAddress, position: &SourcePosition) -> ScopeId {
    let chain = function.inline_chain(address);
    let lines_before = |&frame: &ScopeId| {
        let start = function.subprogram_of(frame).declared_at.as_ref();
        start
            .filter(|start| start.file.path == position.file.path)
            .and_then(|s| position.line.checked_sub(s.line))
    };
    chain.iter().copied().min_by_key(|frame| lines_before(frame).unwrap_or(u32::MAX)).unwrap_or(ScopeId::BODY)
}

/// clang gives no row to a line that holds only an inlined call. This finds such a call between the
/// line asked for and the one found, with the caller's frame.
fn earlier_inlined_call(
    function: &Function,
    found: &SourcePosition,
    wanted: u32,
) -> Option<(FileAddress, ScopeId, SourcePosition)> {
    let calls = function.scopes().filter(|_| wanted < found.line).filter_map(|(_, scope)| {
        let (call, caller) = (scope.inlined.as_ref()?, function.frame_of(scope.parent?));
        let at = call.called_at.as_ref().filter(|at| (wanted..found.line).contains(&at.line))?;
        (at.file.path == found.file.path).then(|| (call.entry, caller, at.clone()))
    });
    let calls: Vec<_> = calls.collect();
    // With several copies of the caller in one function, the rows alone tell them apart.
    let is_one_copy = calls.iter().all(|call| call.1 == calls[0].1);
    calls.into_iter().filter(|_| is_one_copy).min_by_key(|(address, _, at)| (at.line, *address))
}
