//! Finding a binary's dSYM bundle.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::uuid_text;
use crate::{debug_files, file::ObjectFile};

/// The files of debug information in a bundle. They keep the names that their binaries were linked under.
fn files_in(bundle: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(bundle.join("Contents/Resources/DWARF")).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
    // The Finder leaves hidden files behind.
    files.retain(|file| file.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    files.sort();
    files
}

/// The file that someone who names a dSYM bundle means.
pub(crate) fn file_in_bundle(path: &Path) -> Option<PathBuf> {
    path.extension().filter(|&extension| extension == "dSYM").and_then(|_| files_in(path).into_iter().next())
}

pub(super) fn find(binary: &ObjectFile) -> Option<ObjectFile> {
    let (uuid, environment) = (binary.headers.build_id.as_deref()?, &binary.environment);
    let paths = [std::path::absolute(&binary.path), fs::canonicalize(&binary.path)];
    // The bundle of `A.app/Contents/MacOS/A` is `A.app.dSYM`.
    let owners = paths.iter().flatten().flat_map(|path| {
        let is_bundle = |folder: &&Path| folder.extension().is_some();
        std::iter::once(&**path).chain(path.ancestors().skip(1).take(4).filter(is_bundle))
    });
    let mut bundles = Vec::new();
    for beside in owners.map(|owner| owner.with_added_extension("dSYM")) {
        let folders = debug_files::debug_directories(&environment.options);
        let filed: Vec<_> = folders.filter_map(|folder| Some(folder.join(beside.file_name()?))).collect();
        for bundle in [beside].into_iter().chain(filed) {
            if !bundles.contains(&bundle) {
                bundles.push(bundle);
            }
        }
    }
    let mut refusals = Vec::new();
    for path in bundles.iter().flat_map(|bundle| files_in(bundle)) {
        let opened =
            ObjectFile::open(&path, environment).map_err(|error| error.to_string()).and_then(|file| {
                let theirs = file.headers.build_id.as_deref().map_or_else(|| "none".into(), uuid_text);
                file.with_slice(binary.headers.arch, Some(uuid)).ok_or_else(|| {
                    let (path, binary, ours) = (path.display(), binary.path.display(), uuid_text(uuid));
                    format!("{path} (UUID {theirs}) does not match {binary} (UUID {ours}), and is ignored")
                })
            });
        match opened {
            Ok(file) => return Some(file),
            Err(refusal) => refusals.push(refusal),
        }
    }
    refusals.into_iter().for_each(|refusal| environment.warn(refusal));
    None
}
