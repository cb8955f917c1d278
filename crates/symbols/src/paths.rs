//! Matching the path that a user gives against those that a compiler recorded.

use std::{
    fs,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use crate::SourceFile;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct PathPattern {
    tidy: PathBuf,
    /// The file that the path names from the current directory, if it has directories in it.
    real: Option<PathBuf>,
}

impl PathPattern {
    pub(crate) fn new(path: &Path) -> PathPattern {
        let real = (path.components().count() > 1).then(|| fs::canonicalize(path).ok()).flatten();
        // What lies above the leading `..` of a relative path is unknown.
        let tidy = tidy(path).components().skip_while(|part| *part == Component::ParentDir).collect();
        PathPattern { tidy, real }
    }

    pub(crate) fn base_name(&self) -> &[u8] {
        self.tidy.file_name().unwrap_or_default().as_bytes()
    }

    /// A quick test that every match passes.
    pub(crate) fn has_base_name(&self, path: &Path) -> bool {
        let before = path.as_os_str().as_bytes().strip_suffix(self.base_name());
        matches!(before, Some([] | [.., b'/']))
    }

    pub(crate) fn matches(&self, file: &SourceFile) -> bool {
        let recorded = tidy(&file.path);
        // A reproducible build records relative paths, which say nothing of where the tree is.
        recorded.ends_with(&self.tidy)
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
