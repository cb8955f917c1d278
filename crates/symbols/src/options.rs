//! What the caller says about where debug information is, and how it hears of slow work and trouble.

use std::{
    collections::HashSet,
    fs::Metadata,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, Weak},
};

pub use scry_target_api::Progress;
pub(crate) use scry_target_api::Task;

use crate::{
    Debuginfod, SymbolFolders,
    mapping::{Bytes, GuardedMap},
};

/// How a [`Module`](crate::Module) finds its debug information.
#[derive(Clone)]
pub struct Options {
    /// Where separate debug files are installed.
    pub debug_directories: Vec<PathBuf>,
    /// Where files are looked for by build id, to any depth.
    pub symbol_folders: SymbolFolders,
    /// The local copy of the target's root. The debug directories are looked for beneath it too.
    pub sysroot: Option<PathBuf>,
    /// The servers to ask for what is not installed.
    pub debuginfod: Option<Debuginfod>,
    /// The slice to take from a universal file, if not this machine's.
    pub architecture: Option<scry_target_api::Arch>,
    /// Who hears about slow work.
    pub progress: Option<Arc<dyn Progress>>,
}

impl Default for Options {
    fn default() -> Options {
        let debug_directories = vec!["/usr/lib/debug".into()];
        Options {
            debug_directories,
            symbol_folders: SymbolFolders::default(),
            sysroot: None,
            debuginfod: None,
            architecture: None,
            progress: None,
        }
    }
}

/// One module's options, warnings and files.
pub(crate) struct Environment {
    pub options: Options,
    warnings: Mutex<Warnings>,
    files: Mutex<Files>,
}

#[derive(Default)]
struct Files {
    mapped: Vec<(PathBuf, Weak<GuardedMap>)>,
    /// Whether one that was mapped has been overwritten.
    any_lost: bool,
}

#[derive(Default)]
struct Warnings {
    seen: HashSet<String>,
    unread: Vec<String>,
}

/// A wholly corrupt file has something wrong with every unit, and nobody reads that far.
const MAX_WARNINGS: usize = 20;

impl Environment {
    pub(crate) fn new(options: &Options) -> Arc<Environment> {
        Arc::new(Environment {
            options: options.clone(),
            warnings: Mutex::default(),
            files: Mutex::default(),
        })
    }

    /// The bytes of one of the module's files, and what it was like when they were taken.
    pub(crate) fn read(&self, path: &Path) -> io::Result<(Bytes, Metadata)> {
        let (bytes, metadata) = Bytes::read(path)?;
        if let Bytes::Mapped(map) = &bytes {
            crate::lock(&self.files).mapped.push((path.into(), Arc::downgrade(map)));
        }
        Ok((bytes, metadata))
    }

    pub(crate) fn take_overwritten_files(&self) -> Vec<PathBuf> {
        let Files { mapped, any_lost } = &mut *crate::lock(&self.files);
        let lost =
            mapped.extract_if(.., |(_, map)| map.upgrade().is_some_and(|it| it.blank_if_overwritten()));
        let paths: Vec<_> = lost.map(|(path, _)| path).collect();
        *any_lost |= !paths.is_empty();
        paths
    }

    pub(crate) fn has_lost_a_file(&self) -> bool {
        self.take_overwritten_files();
        self.is_any_file_lost()
    }

    pub(crate) fn is_any_file_lost(&self) -> bool {
        crate::lock(&self.files).any_lost
    }

    pub(crate) fn warn(&self, message: String) {
        let mut warnings = crate::lock(&self.warnings);
        if warnings.seen.len() < MAX_WARNINGS && warnings.seen.insert(message.clone()) {
            warnings.unread.push(message);
        }
    }

    pub(crate) fn has_warned(&self) -> bool {
        !crate::lock(&self.warnings).seen.is_empty()
    }

    pub(crate) fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut crate::lock(&self.warnings).unread)
    }

    pub(crate) fn start(&self, name: String, total: Option<u64>) -> Task<'_> {
        Task::start(self.options.progress.as_deref(), name, total)
    }
}
