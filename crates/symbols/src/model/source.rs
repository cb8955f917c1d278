//! Source files, lines and compilation units.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::AddressRange;

/// A source language.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Language {
    /// C.
    #[default]
    C,
    /// C++.
    Cpp,
    /// Rust.
    Rust,
    /// Assembler.
    Assembly,
    /// Any other.
    Other,
}

/// A source file as the compiler recorded it. It need not exist on this machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceFile {
    /// The name to show: relative to the directory of compilation, if that is how it was given.
    pub name: PathBuf,
    /// The name joined to the directory of compilation.
    pub path: PathBuf,
}

impl SourceFile {
    pub(crate) fn new(directory: &Path, name: PathBuf) -> SourceFile {
        SourceFile { path: directory.join(&name).components().collect(), name }
    }

    /// The last component of its path.
    pub fn base_name(&self) -> &Path {
        self.path.file_name().map_or(&self.path, Path::new)
    }
}

/// A place in the source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourcePosition {
    /// The file.
    pub file: Arc<SourceFile>,
    /// The line, from 1. Code that belongs to no line has 0.
    pub line: u32,
    /// The column, from 1, or 0 if unknown.
    pub column: u32,
}

/// A run of instructions that come from one place in the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineRow {
    /// The instructions. Empty when a later row starts at the same address.
    pub range: AddressRange,
    /// Where they come from.
    pub position: SourcePosition,
    /// Whether the first instruction begins a statement, and so is a good place to stop.
    pub is_statement: bool,
}

/// What one run of the compiler made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompileUnit {
    /// The main source file.
    pub file: Arc<SourceFile>,
    /// The directory that the compiler ran in.
    pub directory: PathBuf,
    /// Its language.
    pub language: Language,
    /// The compiler's name and version, and often its flags.
    pub producer: String,
    /// The format of its debug information, such as `DWARF 5`.
    pub format: String,
}
