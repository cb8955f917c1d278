//! What the caller says about where debug information is, and how it hears of slow work and trouble.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, Mutex},
};

pub use scry_target_api::Progress;
pub(crate) use scry_target_api::Task;

use crate::{Debuginfod, SymbolFolders};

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

/// One module's options and warnings.
pub(crate) struct Environment {
    pub options: Options,
    warnings: Mutex<Warnings>,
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
        Arc::new(Environment { options: options.clone(), warnings: Mutex::default() })
    }

    pub(crate) fn warn(&self, message: String) {
        let mut warnings = crate::lock(&self.warnings);
        if warnings.seen.len() < MAX_WARNINGS && warnings.seen.insert(message.clone()) {
            warnings.unread.push(message);
        }
    }

    pub(crate) fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut crate::lock(&self.warnings).unread)
    }

    pub(crate) fn start(&self, name: String, total: Option<u64>) -> Task<'_> {
        Task::start(self.options.progress.as_deref(), name, total)
    }
}
