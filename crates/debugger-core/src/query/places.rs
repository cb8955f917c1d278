//! Between names, lines and addresses.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use scry_symbols::{CompileUnit, SourcePosition};
use scry_target_api::LoadAddress;

use crate::target::LoadedModule;
use crate::{Debugger, Result};

/// A run of instructions that come from one line.
#[derive(Clone, Debug)]
pub struct LineExtent {
    /// The line.
    pub position: SourcePosition,
    /// The instructions.
    pub range: Range<LoadAddress>,
}

/// A section of a loaded file.
#[derive(Clone, Debug)]
pub struct SectionInfo {
    /// Its name, such as `.text`.
    pub name: String,
    /// Where it is loaded.
    pub range: Range<LoadAddress>,
    /// The executable or library that it is part of.
    pub module: Arc<Path>,
}

impl Debugger {
    /// Where the program is entered.
    pub fn entry_point(&self) -> Option<LoadAddress> {
        self.target.entry_point()
    }

    /// The file that holds a module's debug information, which may be the module itself.
    pub fn debug_file(&self, module: &Path) -> Option<&Path> {
        self.target.modules.iter().find(|loaded| *loaded.path == *module)?.module.debug_file()
    }

    /// The line that the instruction at `address` comes from.
    pub fn line_at(&self, address: LoadAddress) -> Option<LineExtent> {
        let loaded = self.target.modules.at(address)?;
        let row = loaded.module.line_at(address.in_file(loaded.bias)).filter(|row| row.position.line != 0)?;
        Some(LineExtent { position: row.position, range: loaded.loaded(&row.range) })
    }

    /// The line table of the source files whose paths end in the components of `name`.
    pub fn line_table(&self, name: &Path) -> Result<Vec<LineExtent>> {
        self.search_own_first(|loaded| {
            let rows = loaded.module.lines_of(name).into_iter();
            Ok(rows
                .map(|row| LineExtent { range: loaded.loaded(&row.range), position: row.position })
                .collect())
        })
    }

    /// The compilation unit that holds the code at `address`.
    pub fn unit_at(&self, address: LoadAddress) -> Option<Arc<CompileUnit>> {
        let loaded = self.target.modules.at(address)?;
        loaded.module.unit_at(address.in_file(loaded.bias))
    }

    /// The entries of the functions called `name`.
    pub fn function_entries(&self, name: &str) -> Result<Vec<LoadAddress>> {
        self.search_own_first(|loaded| {
            Ok(loaded
                .module
                .find_functions(name)?
                .iter()
                .map(|found| found.entry.loaded(loaded.bias))
                .collect())
        })
    }

    /// Where the functions called `name` are written, or failing those the variables, or the types.
    pub fn definitions(&self, name: &str) -> Result<Vec<SourcePosition>> {
        let mut positions = self.search_own_first(|LoadedModule { module, .. }| {
            let written = |found: scry_symbols::CodeLocation| {
                let function = found.function?;
                function.subprogram_of(found.frame).declared_at.clone().or(found.position)
            };
            let mut found: Vec<_> = module.find_functions(name)?.into_iter().filter_map(written).collect();
            if found.is_empty() {
                found.extend(
                    module.find_globals(name)?.into_iter().filter_map(|global| global.variable.declared_at),
                );
            }
            if found.is_empty() {
                found.extend(module.find_types(name)?.iter().filter_map(|ty| ty.declared_at().cloned()));
            }
            Ok(found)
        })?;
        positions.sort_by(|a, b| (&a.file.path, a.line).cmp(&(&b.file.path, b.line)));
        positions.dedup_by(|a, b| (&a.file.path, a.line) == (&b.file.path, b.line));
        Ok(positions)
    }

    /// The sections that take up memory, module by module.
    pub fn sections(&self) -> Vec<SectionInfo> {
        let mut sections = Vec::new();
        for loaded in self.target.modules.iter() {
            sections.extend(loaded.module.sections().iter().filter(|section| section.allocated).map(
                |section| SectionInfo {
                    name: section.name.clone(),
                    range: loaded.loaded(&section.range),
                    module: loaded.path.clone(),
                },
            ));
        }
        sections
    }
}
