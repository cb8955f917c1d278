//! Folders that are searched to any depth for files with a build id, as a build tree has to be.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use rustc_hash::FxHashMap;

use crate::{
    Options,
    file::{Headers, ObjectFile},
    options::{Environment, Task},
};

/// How many files and folders are looked at, so that `/` by mistake does not take for ever.
const MAX_ENTRIES: u64 = 1_000_000;

type Index = FxHashMap<Vec<u8>, Vec<PathBuf>>;

/// The folders, and what is in them once that has been asked. A copy shares that.
#[derive(Clone, Default)]
pub struct SymbolFolders {
    folders: Vec<PathBuf>,
    index: Arc<OnceLock<Index>>,
}

impl SymbolFolders {
    /// How much of a file [`SymbolFolders::build_id`] needs: linkers put the note in the first page.
    pub const START_SIZE: usize = 4096;

    /// Nothing is read yet.
    pub fn new(folders: Vec<PathBuf>) -> SymbolFolders {
        SymbolFolders { folders, index: Arc::default() }
    }

    /// The folders.
    pub fn paths(&self) -> &[PathBuf] {
        &self.folders
    }

    /// The build id in the first bytes of an ELF file, or of its image in a process.
    pub fn build_id(start: &[u8]) -> Option<Vec<u8>> {
        Headers::parse_elf(start).ok()?.build_id
    }

    /// `None` if the user cancels.
    fn read_index(&self, options: &Options) -> Option<Index> {
        let task = Task::start(options.progress.as_deref(), "Searching symbol-search-path".into(), None);
        let (mut index, mut pending, mut seen) = (Index::default(), self.folders.clone(), 0);
        while let Some(folder) = pending.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                seen += 1;
                if seen > MAX_ENTRIES {
                    return Some(index);
                }
                task.advance(seen).ok()?;
                // A link to a folder is not followed, since it may lead in a circle.
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push(entry.path());
                } else if let Some(id) = build_id_of(&entry.path()) {
                    index.entry(id).or_default().push(entry.path());
                }
            }
        }
        index.values_mut().for_each(|paths| paths.sort());
        Some(index)
    }
}

fn build_id_of(path: &Path) -> Option<Vec<u8>> {
    // Opening a FIFO would block.
    path.metadata().ok().filter(fs::Metadata::is_file)?;
    let mut start = Vec::with_capacity(SymbolFolders::START_SIZE);
    File::open(path).ok()?.take(SymbolFolders::START_SIZE as u64).read_to_end(&mut start).ok()?;
    SymbolFolders::build_id(&start)
}

impl Options {
    /// The files in the symbol folders that have this build id. A build tree holds stripped copies too.
    fn files_in_folders(&self, build_id: &[u8]) -> Vec<ObjectFile> {
        let folders = &self.symbol_folders;
        if !folders.folders.is_empty()
            && folders.index.get().is_none()
            && let Some(index) = folders.read_index(self)
        {
            folders.index.get_or_init(|| index);
        }
        let paths = folders.index.get().and_then(|index| index.get(build_id)).into_iter().flatten();
        let files = paths.filter_map(|path| ObjectFile::open(path, &Environment::new(self)).ok());
        files.filter(|file| file.headers.build_id.as_deref() == Some(build_id)).collect()
    }

    /// The most informative program or library in the symbol folders that has this build id.
    pub fn binary_in_folders(&self, build_id: &[u8]) -> Option<PathBuf> {
        let has_code = |file: &ObjectFile| {
            file.headers.sections.iter().all(|section| !section.executable || section.file_offset.is_some())
        };
        let binaries = self.files_in_folders(build_id).into_iter().filter(has_code);
        binaries.max_by_key(|file| (file.has_dwarf(), file.bytes().len())).map(|file| file.path)
    }

    pub(super) fn debug_file_in_folders(&self, build_id: &[u8]) -> Option<PathBuf> {
        self.files_in_folders(build_id).into_iter().find(ObjectFile::has_dwarf).map(|file| file.path)
    }
}
