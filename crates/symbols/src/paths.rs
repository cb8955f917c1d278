//! Matching the path that a user gives against those that a compiler recorded.

use std::{
    ffi::OsString,
    fs,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Component, Path, PathBuf},
};

use crate::SourceFile;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct PathPattern {
    tidy: PathBuf,
    /// The same, as Windows would compare it.
    folded: PathBuf,
    /// The file that the path names from the current directory, if it has directories in it.
    real: Option<PathBuf>,
}

impl PathPattern {
    pub(crate) fn new(path: &Path) -> PathPattern {
        let real = (path.components().count() > 1).then(|| fs::canonicalize(path).ok()).flatten();
        // What lies above the leading `..` of a relative path is unknown.
        let known = |path| tidy(path).components().skip_while(|part| *part == Component::ParentDir).collect();
        PathPattern { tidy: known(path), folded: known(&folded(path)), real }
    }

    pub(crate) fn base_name(&self) -> &[u8] {
        self.tidy.file_name().unwrap_or_default().as_bytes()
    }

    /// A quick test that every match passes.
    pub(crate) fn has_base_name(&self, path: &Path) -> bool {
        let (path, name) =
            (path.as_os_str().as_bytes(), self.folded.file_name().unwrap_or_default().as_bytes());
        let Some(start) = path.len().checked_sub(name.len()) else { return false };
        let is_same = |(a, b): (&u8, &u8)| a.to_ascii_lowercase() == *b || !a.is_ascii() && !b.is_ascii();
        matches!(path[..start], [] | [.., b'/' | b'\\']) && path[start..].iter().zip(name).all(is_same)
    }

    pub(crate) fn matches_as_windows(&self, file: &SourceFile) -> bool {
        tidy(&folded(&file.path)).ends_with(&self.folded)
    }

    pub(crate) fn matches(&self, file: &SourceFile) -> bool {
        let recorded = tidy(&file.path);
        // A reproducible build records relative paths, which say nothing of where the tree is.
        recorded.ends_with(&self.tidy)
            || (is_windows_path(&recorded) && self.matches_as_windows(file))
            || (recorded.is_relative() && self.tidy.ends_with(&recorded))
            || fs::canonicalize(&file.path)
                .is_ok_and(|real| real.ends_with(&self.tidy) || Some(real) == self.real)
    }
}

/// The path without `.`, doubled slashes, or any `..` that follows a name.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => _ = tidy.pop(),
            _ => tidy.push(part),
        }
    }
    tidy
}

/// Whether a path starts with a drive's letter or a server's name.
pub(crate) fn is_windows_path(path: &Path) -> bool {
    matches!(path.as_os_str().as_bytes(), [b'A'..=b'Z' | b'a'..=b'z', b':', b'/' | b'\\', ..] | [b'\\', b'\\', ..])
}

/// A path from Windows with the separators that this system knows.
pub(crate) fn with_slashes(path: &Path) -> PathBuf {
    let bytes = path.as_os_str().as_bytes().iter().map(|&byte| if byte == b'\\' { b'/' } else { byte });
    OsString::from_vec(bytes.collect()).into()
}

/// One spelling for all that Windows takes for the same path.
pub(crate) fn folded(path: &Path) -> PathBuf {
    with_slashes(path).to_string_lossy().to_lowercase().into()
}

/// What exists at `path`, if need be with its components in another case.
pub(crate) fn find_ignoring_case(path: &Path) -> Option<PathBuf> {
    if path.exists() {
        return Some(path.to_owned());
    }
    let (name, parent) = (folded(Path::new(path.file_name()?)), path.parent()?);
    let parent = if parent.as_os_str().is_empty() { ".".into() } else { find_ignoring_case(parent)? };
    let mut entries = fs::read_dir(&parent).ok()?.filter_map(Result::ok).map(|entry| entry.file_name());
    entries.find(|entry| folded(Path::new(entry)) == name).map(|entry| parent.join(entry))
}
