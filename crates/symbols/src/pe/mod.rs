//! PE images: Windows' programs and libraries.
//!
//! A file address is the image's preferred base plus a relative address, as in its DWARF.

mod both;
mod headers;
mod loaded;
mod stubs;
mod symbols;

use std::{path::Path, sync::Arc};

use scry_target_api::FileAddress;

use self::both::Both;
pub(crate) use self::headers::PeHeaders;
use crate::{
    Module, Symbol,
    codeview::CodeView,
    debug_info::DebugInfo,
    file::{Format, ObjectFile, SymbolTable},
};

struct Pe;

impl Format for Pe {
    fn has_static_symbols(&self, file: &ObjectFile) -> bool {
        file.headers
            .pe
            .as_ref()
            .is_some_and(|pe| pe.file_header.number_of_symbols.get(object::LittleEndian) > 0)
    }

    fn static_symbols(&self, file: &ObjectFile) -> SymbolTable {
        symbols::coff_symbols(file).unwrap_or_default()
    }

    fn dynamic_symbols(&self, file: &ObjectFile) -> SymbolTable {
        symbols::exports(file).unwrap_or_default()
    }

    fn stubs(&self, file: &ObjectFile) -> Vec<Symbol> {
        stubs::import_thunks(file)
    }

    fn is_stub_code(&self, file: &ObjectFile, address: FileAddress) -> bool {
        file.is_import_thunk(address)
    }

    fn names_debug_info(&self, binary: &ObjectFile) -> bool {
        binary.headers.pe.as_ref().is_some_and(|pe| pe.pdb_path.is_some())
    }

    fn debug_info(
        &self,
        binary: &Arc<ObjectFile>,
        dwarf: Option<Arc<dyn DebugInfo>>,
    ) -> Option<Arc<dyn DebugInfo>> {
        let recorded = binary.headers.pe.as_ref().and_then(|pe| pe.pdb_path.as_deref());
        match (recorded.and_then(|path| CodeView::find(binary, path)), dwarf) {
            // MinGW's start files and libraries bring DWARF into a program that has a PDB.
            (Some(pdb), Some(dwarf)) => Some(Arc::new(Both([pdb, dwarf]))),
            (Some(pdb), None) => Some(pdb),
            (None, dwarf) => dwarf,
        }
    }

    fn is_system_library(&self, path: &Path) -> bool {
        let path = path.to_string_lossy().to_lowercase().replace('\\', "/");
        path.ends_with(".dll")
            && ["windows/system32/", "windows/syswow64/", "/wine/"].iter().any(|part| path.contains(part))
    }
}

impl ObjectFile {
    /// The address of what lies `offset` bytes into a PE image.
    pub(crate) fn image_address(&self, offset: u32) -> FileAddress {
        self.headers.pe.as_ref().map_or(FileAddress(0), |pe| pe.base) + u64::from(offset)
    }

    /// Where one of a PE image's tables is, and its bytes. `index` is an `IMAGE_DIRECTORY_ENTRY_*`.
    pub(crate) fn image_directory(&self, index: usize) -> Option<(FileAddress, &[u8])> {
        let &(offset, size) =
            self.headers.pe.as_ref()?.directories.get(index).filter(|entry| entry.0 != 0)?;
        let address = self.image_address(offset);
        let bytes = self.bytes_at(address)?;
        Some((address, bytes.get(..size as usize).unwrap_or(bytes)))
    }
}

impl Module {
    /// The address at which a PE image asks to be loaded, which is that of its headers.
    pub(crate) fn image_base(&self) -> Option<FileAddress> {
        Some(self.binary.headers.pe.as_ref()?.base)
    }

    /// A PE image's time stamp and its size in memory, by which dumps and symbol stores know it.
    pub fn image_stamp(&self) -> Option<(u32, u32)> {
        let pe = self.binary.headers.pe.as_ref()?;
        Some((pe.file_header.time_date_stamp.get(object::LittleEndian), pe.size))
    }

    /// Where Windows' loader writes a PE image's 32-bit index into each thread's array of thread-local blocks.
    pub fn tls_index_address(&self) -> Option<FileAddress> {
        self.binary.headers.pe.as_ref()?.tls_index
    }
}
