//! Finding the files that hold a module's debug information.

mod debuginfod;
mod folders;

use std::{
    fs,
    path::{Path, PathBuf},
};

pub use self::{debuginfod::Debuginfod, folders::SymbolFolders};
use crate::{
    Options,
    file::{ObjectFile, inflate_xz},
};

/// The separate debug file of `binary`: by build id, by its debug link, or from a server.
pub(crate) fn separate(binary: &ObjectFile) -> Option<ObjectFile> {
    let (options, build_id) = (&binary.environment.options, binary.headers.build_id.as_deref());
    let link = binary.debug_link();
    let mut candidates = by_build_id(options, build_id);
    if let Some((name, _)) = link {
        for directory in directories_of(&binary.path) {
            candidates.extend([directory.join(name), directory.join(".debug").join(name)]);
            let on_target = options.sysroot.as_ref().and_then(|root| directory.strip_prefix(root).ok());
            let on_target = on_target.unwrap_or(&directory);
            candidates.extend(debug_directories(options).map(|root| beneath(&root, on_target).join(name)));
        }
    }
    // A link may have the binary's own name, for a debug file that is kept in another directory.
    let is_binary = |path: &PathBuf| fs::canonicalize(path).ok() == fs::canonicalize(&binary.path).ok();
    candidates.retain(|path| path.exists() && !is_binary(path));
    let belongs = |file: &ObjectFile| match (build_id, &file.headers.build_id) {
        (Some(wanted), Some(found)) => wanted == found,
        _ => link.is_some_and(|(_, checksum)| crc32fast::hash(file.bytes()) == checksum),
    };
    first_belonging(binary, candidates, build_id, &belongs)
}

/// The file into which `dwz` moved what `debug_file` shares with others.
pub(crate) fn supplement(debug_file: &ObjectFile) -> Option<ObjectFile> {
    let (name, build_id) = debug_file.supplement_link()?;
    let options = &debug_file.environment.options;
    let mut candidates: Vec<_> = directories_of(&debug_file.path).map(|d| d.join(name)).collect();
    if let Ok(installed) = name.strip_prefix("/usr/lib/debug") {
        candidates.extend(debug_directories(options).map(|root| root.join(installed)));
    }
    candidates.extend(by_build_id(options, build_id));
    candidates.retain(|path| path.exists());
    let belongs = |file: &ObjectFile| build_id.is_none() || file.headers.build_id.as_deref() == build_id;
    let found = first_belonging(debug_file, candidates, build_id, &belongs);
    if found.is_none() {
        let (path, name) = (debug_file.path.display(), name.display());
        debug_file.environment.warn(format!("{path}: cannot find {name}, which holds some names and types"));
    }
    found
}

/// The places where the `.dwo` file of a unit compiled in `directory` may be.
pub(crate) fn split_unit_candidates(binary: &Path, directory: &Path, name: &Path) -> Vec<PathBuf> {
    let mut candidates = vec![directory.join(name)];
    for beside in directories_of(binary) {
        candidates.extend([beside.join(directory).join(name), beside.join(name)]);
        candidates.extend(name.file_name().map(|name| beside.join(name)));
    }
    candidates
}

/// The `.dwp` package that holds all the split units of `binary`.
pub(crate) fn package(binary: &ObjectFile) -> Option<ObjectFile> {
    let mut candidates = vec![binary.path.clone()];
    candidates.extend(fs::canonicalize(&binary.path));
    candidates.extend(
        debug_directories(&binary.environment.options)
            .filter_map(|root| Some(root.join(binary.path.file_name()?))),
    );
    let candidates = candidates.iter().map(|path| path.with_added_extension("dwp"));
    first_belonging(binary, candidates.filter(|path| path.exists()).collect(), None, &|_| true)
}

/// The small ELF file of symbols that some distributions compress into a stripped binary.
pub(crate) fn embedded_symbols(binary: &ObjectFile) -> Option<ObjectFile> {
    let file = inflate_xz(binary.section_data(".gnu_debugdata")?.bytes).and_then(|bytes| {
        ObjectFile::parse(&binary.path, bytes, &binary.environment).map_err(|error| error.to_string())
    });
    let path = binary.path.display();
    file.map_err(|error| binary.environment.warn(format!("{path}: cannot read .gnu_debugdata: {error}"))).ok()
}

fn first_belonging(
    owner: &ObjectFile,
    candidates: Vec<PathBuf>,
    build_id: Option<&[u8]>,
    belongs: &dyn Fn(&ObjectFile) -> bool,
) -> Option<ObjectFile> {
    let environment = &owner.environment;
    let download = || environment.options.debuginfod.as_ref()?.debug_file(build_id?, owner);
    candidates.into_iter().chain(std::iter::once_with(download).flatten()).find_map(|path| {
        match ObjectFile::open(&path, environment) {
            Ok(file) if belongs(&file) => return Some(file),
            Ok(_) => environment.warn(format!(
                "the debug information in {} does not match {}, and is ignored",
                path.display(),
                owner.path.display()
            )),
            Err(error) => environment.warn(error.to_string()),
        }
        None
    })
}

fn by_build_id(options: &Options, build_id: Option<&[u8]>) -> Vec<PathBuf> {
    let Some((first, rest)) = build_id.and_then(<[u8]>::split_first) else { return Vec::new() };
    let name = format!(".build-id/{first:02x}/{}.debug", hex::encode(rest));
    let in_folders = build_id.and_then(|id| options.debug_file_in_folders(id));
    in_folders.into_iter().chain(debug_directories(options).map(|root| root.join(&name))).collect()
}

pub(crate) fn debug_directories(options: &Options) -> impl Iterator<Item = PathBuf> {
    options.debug_directories.iter().flat_map(|directory| {
        options.sysroot.iter().map(|root| beneath(root, directory)).chain([directory.clone()])
    })
}

/// The directory that `file` is named in, and the one that it is really in if that differs.
pub(crate) fn directories_of(file: &Path) -> impl Iterator<Item = PathBuf> {
    let paths = [std::path::absolute(file), fs::canonicalize(file)];
    let mut directories: Vec<_> = paths.iter().flatten().filter_map(|p| Some(p.parent()?.into())).collect();
    directories.dedup();
    directories.into_iter()
}

fn beneath(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}
