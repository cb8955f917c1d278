//! Object files and their debug information, lowered to one model that names no format.
//!
//! Everything starts from a [`Module`].

mod codeview;
mod content;
mod debug_files;
mod debug_info;
mod dwarf;
mod elf;
mod error;
mod file;
mod macho;
mod mapping;
mod model;
mod module;
mod names;
mod options;
mod paths;
mod pe;
mod range_map;
pub mod unwind;

use std::{
    hash::Hash,
    sync::{Mutex, MutexGuard, PoisonError},
};

use rustc_hash::FxHashMap;

pub use content::Content;
pub use debug_files::{Debuginfod, SymbolFolders};
pub use error::{Error, Result};
pub use model::*;
pub use module::Module;
pub use names::{demangle, is_altered_copy, source_name};
pub use options::{Options, Progress};

/// The locks here guard only caches, which stay sound whatever another thread was doing when it panicked.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The value cached under `id`, which is made without holding the lock if there is none yet.
fn cached<K: Eq + Hash, T: Clone>(cache: &Mutex<FxHashMap<K, T>>, id: K, make: impl FnOnce() -> T) -> T {
    if let Some(value) = lock(cache).get(&id) {
        return value.clone();
    }
    let value = make();
    lock(cache).entry(id).or_insert(value).clone()
}
