//! Finding the PDB that belongs to an image.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{CodeView, container::Container};
use crate::{
    debug_files::{debug_directories, directories_of},
    file::ObjectFile,
    paths::{find_ignoring_case, with_slashes},
};

impl CodeView {
    /// The first PDB with the image's GUID and age. `recorded` is where the linker wrote it.
    pub(crate) fn find(binary: &Arc<ObjectFile>, recorded: &str) -> Option<Arc<CodeView>> {
        let (id, image) = (binary.headers.build_id.as_deref()?, binary.path.display());
        let (recorded, key) = (with_slashes(Path::new(recorded)), store_key(id)?);
        let warn = |message| binary.environment.warn(message);
        let paths = candidates(binary, &recorded, &key);
        if paths.is_empty() && !binary.is_system_library() {
            warn(format!("{image}: cannot find {}, which holds its debug information", recorded.display()));
        }
        let mut refusals = Vec::new();
        for path in paths {
            let name = path.display();
            refusals.push(match Container::open(&path, &binary.environment) {
                Ok((_, directory)) if directory.id != id => format!(
                    "the debug information in {name} does not match {image}, and is ignored (its GUID and age are {}, not {key})",
                    store_key(&directory.id)?
                ),
                Ok((_, directory)) if directory.is_reordered => {
                    format!("{name}: the code was reordered after linking (OMAP), which is not supported")
                }
                Ok((container, directory)) => return Some(CodeView::new(binary, path, container, directory)),
                Err(reason) => format!("{name}: {reason}"),
            });
        }
        refusals.into_iter().for_each(warn);
        None
    }
}

/// The files that may be the PDB, most likely first.
fn candidates(binary: &ObjectFile, recorded: &Path, key: &str) -> Vec<PathBuf> {
    let name = Path::new(recorded.file_name().unwrap_or_default());
    let mut places: Vec<_> = directories_of(&binary.path).map(|directory| directory.join(name)).collect();
    places.extend([binary.path.with_extension("pdb"), recorded.to_owned()]);
    for store in debug_directories(&binary.environment.options) {
        // A large store has a further level of folders, named after the first two letters.
        let initials: String = name.to_string_lossy().chars().take(2).collect();
        let entry = name.join(key).join(name);
        places.extend([store.join(&entry), store.join(initials).join(entry), store.join(name)]);
    }
    let mut seen = Vec::new();
    let is_new = |path: &PathBuf| {
        fs::canonicalize(path).is_ok_and(|real| {
            let is_new = real.is_file() && !seen.contains(&real);
            seen.push(real);
            is_new
        })
    };
    places.iter().filter_map(|place| find_ignoring_case(place)).filter(is_new).collect()
}

/// The name of the folder in which a symbol store keeps the PDB with this GUID and age.
fn store_key(id: &[u8]) -> Option<String> {
    let mut id = super::records::Cursor(id);
    let (first, second, third, rest) = (id.u32()?, id.u16()?, id.u16()?, hex::encode_upper(id.take(8)?.0));
    Some(format!("{first:08X}{second:04X}{third:04X}{rest}{:X}", id.u32()?))
}
