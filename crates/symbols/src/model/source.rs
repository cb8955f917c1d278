//! Source files, lines and compilation units.

use std::{
    hash::{Hash, Hasher},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::AddressRange;
use crate::paths::{find_ignoring_case, folded, is_windows_path, with_slashes};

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
#[derive(Clone, Debug, Eq)]
pub struct SourceFile {
    /// The name to show: relative to the directory of compilation, if that is how it was given.
    pub name: PathBuf,
    /// The name joined to the directory of compilation.
    pub path: PathBuf,
    /// The MD5 digest of the text that was compiled. Only some mentions of a file give it.
    pub md5: Option<[u8; 16]>,
}

impl PartialEq for SourceFile {
    fn eq(&self, other: &SourceFile) -> bool {
        self.name == other.name && self.path == other.path
    }
}

impl Hash for SourceFile {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.path.hash(state);
    }
}

impl SourceFile {
    pub(crate) fn new(directory: &Path, name: PathBuf) -> SourceFile {
        let (directory, name) = match is_windows_path(directory) || is_windows_path(&name) {
            true => (&*with_slashes(directory), with_slashes(&name)),
            false => (directory, name),
        };
        let directory = if is_windows_path(&name) { Path::new("") } else { directory };
        SourceFile { path: directory.join(&name).components().collect(), name, md5: None }
    }

    /// What follows `start` in its path. For a path from Windows, case and separators do not count.
    pub fn path_after(&self, start: &Path) -> Option<PathBuf> {
        let loosely = || {
            let start = folded(start);
            let is_within = is_windows_path(&self.path) && folded(&self.path).starts_with(&start);
            is_within.then(|| self.path.components().skip(start.components().count()).collect())
        };
        self.path.strip_prefix(start).ok().map(Path::to_owned).or_else(loosely)
    }

    /// The file at `place`, in whatever case it is spelled there if this one came from Windows.
    pub fn find_at(&self, place: &Path) -> Option<PathBuf> {
        let found = if is_windows_path(&self.path) { find_ignoring_case(place)? } else { place.to_owned() };
        found.is_file().then_some(found)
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
    /// How a step should treat instructions that belong to no line, where the compiler says.
    pub hint: Option<StepHint>,
}

/// What a compiler asks of a step that comes to code which it made up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepHint {
    /// Never stop in it, but do enter what it calls.
    Through,
    /// Enter neither it nor what it calls.
    Over,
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
    /// Whether any using-directives in its source would have been recorded.
    pub lists_imports: bool,
}
