//! From addresses to functions, lines and source files.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use scry_target_api::FileAddress;

use super::Module;
use crate::{
    AddressRange, CodeLocation, CompileUnit, Function, Import, Language, LineRow, ScopeId, SourceFile,
    SourcePosition, paths::PathPattern,
};

impl Module {
    /// The function whose code holds `address`. Asking again gives the same one.
    pub fn function_at(&self, address: FileAddress) -> Option<Arc<Function>> {
        self.debug_info()?.function_at(address)
    }

    /// The unit whose code holds `address`.
    pub fn unit_at(&self, address: FileAddress) -> Option<Arc<CompileUnit>> {
        self.debug_info()?.compile_unit_at(address)
    }

    /// What the unit at `address` imports outside its functions.
    pub fn imports_at(&self, address: FileAddress) -> Vec<Import> {
        self.debug_info().map(|info| info.imports_at(address)).unwrap_or_default()
    }

    /// The first instruction at which a function's parameters can be read.
    pub fn after_prologue(&self, function: &Function) -> FileAddress {
        let entry = function.entry;
        let (Some(info), Some(range)) =
            (self.debug_info(), function.ranges().iter().find(|r| r.contains(&entry)))
        else {
            return entry;
        };
        if let Some(address) = info.marked_prologue_end(entry..range.end) {
            return address;
        }
        // An optimising gcc describes the parameters from the first instruction, and may branch at once.
        if function.is_optimized || function.unit.language == Language::Assembly {
            return entry;
        }
        let mut rows = info.lines_in(entry..range.end);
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
        self.debug_info()?.line_at(address, false)
    }

    /// As [`line_at`](Self::line_at), widened over the neighbouring rows of the same line.
    pub fn line_range_at(&self, address: FileAddress) -> Option<LineRow> {
        self.debug_info()?.line_at(address, true)
    }

    /// Every row in `range`, empty ones too, by address.
    pub fn lines_in(&self, range: AddressRange) -> Vec<LineRow> {
        self.debug_info().map(|info| info.lines_in(range)).unwrap_or_default()
    }

    /// Every row of the source files whose paths end in the components of `path`, by address.
    pub fn lines_of(&self, path: &Path) -> Vec<LineRow> {
        self.debug_info().map(|info| info.lines_of(&PathPattern::new(path))).unwrap_or_default()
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
        let mut files = self.debug_info().map(|info| info.source_files(pattern)).unwrap_or_default();
        // Compilers put names such as `<built-in>` and `<artificial>` among the files.
        files.retain(|file| !matches!(file.base_name().as_os_str().as_encoded_bytes(), [b'<', .., b'>']));
        files.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        files.dedup_by(|a, b| a.path == b.path);
        files
    }

    /// A copy of a source file from a debuginfod server.
    pub fn fetch_source(&self, file: &SourceFile) -> Option<PathBuf> {
        self.binary.environment.options.debuginfod.as_ref()?.source(&file.path, &self.binary)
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
