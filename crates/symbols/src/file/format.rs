//! What differs from one format of object file to the next, once its headers are read.

use std::{path::Path, sync::Arc};

use scry_target_api::FileAddress;

use super::{ObjectFile, SymbolTable};
use crate::{Symbol, debug_files, debug_info::DebugInfo};

/// A format of object file. [`ObjectFile`] keeps the tables that this reads.
pub(crate) trait Format: Sync {
    /// Whether the file has kept the symbols that only linkers and debuggers need.
    fn has_static_symbols(&self, file: &ObjectFile) -> bool;

    fn static_symbols(&self, file: &ObjectFile) -> SymbolTable;

    /// The symbols that it offers to other modules.
    fn dynamic_symbols(&self, file: &ObjectFile) -> SymbolTable;

    /// The stubs through which it calls other modules, by address, each named `function@plt`.
    fn stubs(&self, file: &ObjectFile) -> Vec<Symbol>;

    /// Whether `address` is in code that only a stub can name.
    fn is_stub_code(&self, file: &ObjectFile, address: FileAddress) -> bool;

    /// Whether a library came with the system, and so is one that a user seldom wants to look into.
    /// `path` starts from the target's root, without the first slash.
    fn is_system_library(&self, path: &Path) -> bool;

    /// The file that holds the DWARF and the symbols of a binary that has no DWARF of its own.
    fn separate_file(&self, binary: &ObjectFile) -> Option<ObjectFile> {
        debug_files::separate(binary)
    }

    /// Whether the binary names files from which [`debug_info`](Self::debug_info) may make a source.
    fn names_debug_info(&self, _binary: &ObjectFile) -> bool {
        false
    }

    /// The binary's debug information, given the DWARF that it or its separate file holds.
    fn debug_info(
        &self,
        _binary: &Arc<ObjectFile>,
        dwarf: Option<Arc<dyn DebugInfo>>,
    ) -> Option<Arc<dyn DebugInfo>> {
        dwarf
    }
}
