//! Questions about the program's sources and symbols. None needs a process, and each answer is plain data.

mod listing;
mod places;
mod source;
mod storage;
mod tasks;

pub use listing::{DebugSymbol, SymbolListing, SymbolQuery};
pub use places::{LineExtent, SectionInfo};
pub(crate) use source::SourceCache;
pub use source::{SourceSettings, SourceText};
pub use storage::{Storage, StoredName};

use crate::Debugger;
use crate::target::LoadedModule;

impl Debugger {
    /// The size of a pointer in the program, in bytes.
    pub fn pointer_size(&self) -> usize {
        self.target.arch().map_or(size_of::<usize>(), |arch| arch.pointer_size())
    }

    /// The name and number of the system call that `word` names or numbers.
    pub fn syscall(&self, word: &str) -> Option<(&'static str, u32)> {
        let arch = crate::arch::of(self.target.arch().ok()?).ok()?;
        let number = word.parse().ok().or_else(|| arch.syscall_number(word))?;
        Some((arch.syscall_name(number)?, number))
    }

    /// What the program's own modules give. The system's libraries, whose debug information is costly to
    /// open, are asked only if that is nothing.
    fn search_own_first<T>(
        &self,
        search: impl Fn(&LoadedModule) -> crate::Result<Vec<T>>,
    ) -> crate::Result<Vec<T>> {
        let mut found = Vec::new();
        for system in [false, true] {
            for loaded in self.target.modules.iter().filter(|loaded| loaded.is_system() == system) {
                found.extend(search(loaded)?);
            }
            if !found.is_empty() {
                break;
            }
        }
        Ok(found)
    }
}
