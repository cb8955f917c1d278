//! What the caller says about where debug information is, and how it hears of slow work and trouble.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use crate::Debuginfod;

/// Hears about slow work, from any thread, and can stop it.
pub trait Progress: Send + Sync {
    /// `task` has got through `done` bytes, of `total` if that is known.
    fn report(&self, task: &str, done: u64, total: Option<u64>);
    /// `task` has ended, whether or not it succeeded.
    fn finish(&self, task: &str);
    /// Whether the user has asked for it to stop.
    fn is_cancelled(&self) -> bool;
}

/// How a [`Module`](crate::Module) finds its debug information.
#[derive(Clone)]
pub struct Options {
    /// Where separate debug files are installed.
    pub debug_directories: Vec<PathBuf>,
    /// The local copy of the target's root. The debug directories are looked for beneath it too.
    pub sysroot: Option<PathBuf>,
    /// The servers to ask for what is not installed.
    pub debuginfod: Option<Debuginfod>,
    /// Who hears about slow work.
    pub progress: Option<Arc<dyn Progress>>,
}

impl Default for Options {
    fn default() -> Options {
        let debug_directories = vec!["/usr/lib/debug".into()];
        Options { debug_directories, sysroot: None, debuginfod: None, progress: None }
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
        let task = Task { progress: self.options.progress.as_deref(), name, total };
        task.report(0);
        task
    }
}

/// Slow work in progress. Dropping it reports its end.
pub(crate) struct Task<'a> {
    progress: Option<&'a dyn Progress>,
    name: String,
    pub total: Option<u64>,
}

impl Task<'_> {
    pub(crate) fn report(&self, done: u64) {
        if let Some(progress) = self.progress {
            progress.report(&self.name, done, self.total);
        }
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.progress.is_some_and(Progress::is_cancelled)
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        if let Some(progress) = self.progress {
            progress.finish(&self.name);
        }
    }
}
