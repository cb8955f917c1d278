//! Mach-O: the programs and libraries of macOS, on x86-64 and arm64.
//!
//! Apple's linker leaves debug information in the object files and lists them in a *debug map*.
//! `dsymutil` may then gather it into a dSYM bundle, which is preferred when its UUID matches.

mod debug_map;
mod dsym;
mod fixups;
mod headers;
mod memory;
mod objects;
mod stabs;
mod symbols;

use std::{path::Path, sync::Arc};

use scry_target_api::{Arch, FileAddress};

pub(crate) use self::{dsym::file_in_bundle, headers::MachHeaders};
use crate::{
    Module, Options, Symbol,
    debug_info::DebugInfo,
    file::{Format, ObjectFile, SymbolTable},
};

struct MachO;

impl Format for MachO {
    fn has_static_symbols(&self, file: &ObjectFile) -> bool {
        // `strip` leaves one marker of its own.
        file.headers.macho.as_ref().is_some_and(|macho| macho.local_symbols > 1)
    }

    fn static_symbols(&self, file: &ObjectFile) -> SymbolTable {
        symbols::table(file, false)
    }

    fn dynamic_symbols(&self, file: &ObjectFile) -> SymbolTable {
        symbols::table(file, true)
    }

    fn stubs(&self, file: &ObjectFile) -> Vec<Symbol> {
        symbols::stubs(file)
    }

    fn is_stub_code(&self, file: &ObjectFile, address: FileAddress) -> bool {
        file.section_at(address)
            .is_some_and(|it| it.name.ends_with("_stubs") || it.name.ends_with("_stub_helper"))
    }

    fn is_system_library(&self, path: &Path) -> bool {
        path.starts_with("usr/lib") || path.starts_with("System")
    }

    fn separate_file(&self, binary: &ObjectFile) -> Option<ObjectFile> {
        dsym::find(binary)
    }

    fn names_debug_info(&self, binary: &ObjectFile) -> bool {
        stabs::has_debug_map(binary)
    }

    fn debug_info(
        &self,
        binary: &Arc<ObjectFile>,
        dwarf: Option<Arc<dyn DebugInfo>>,
    ) -> Option<Arc<dyn DebugInfo>> {
        dwarf.or_else(|| Some(Arc::new(debug_map::DebugMap::read(binary)?)))
    }
}

impl ObjectFile {
    /// The same file, as the slice for `arch` or, among several, the one with this UUID. `None` if it has none.
    fn with_slice(mut self, arch: Arch, uuid: Option<&[u8]>) -> Option<ObjectFile> {
        let is_wanted = |it: &crate::file::Headers| {
            it.arch == arch && uuid.is_none_or(|_| it.build_id.as_deref() == uuid)
        };
        if !is_wanted(&self.headers) {
            self.headers = headers::slices(self.bytes()).ok()?.into_iter().flatten().find(is_wanted)?;
        }
        Some(self)
    }
}

impl Module {
    /// The slice of a universal file that is for `arch` and has this UUID, if that is another than this one.
    pub fn other_slice(&self, arch: Arch, uuid: Option<&[u8]>, options: &Options) -> Option<Arc<Module>> {
        let is_this = self.arch() == arch && uuid.is_none_or(|_| self.build_id() == uuid);
        self.binary.headers.macho.as_ref().filter(|macho| macho.is_slice && !is_this)?;
        let file = ObjectFile::open(self.path(), &crate::options::Environment::new(options)).ok()?;
        Module::new(file.with_slice(arch, uuid)?).ok()
    }

    /// Where the header of a Mach-O file is loaded.
    pub fn mach_header(&self) -> Option<FileAddress> {
        Some(self.binary.headers.macho.as_ref()?.header)
    }

    /// In a Mach-O file, the offset in the thread-local block of the variable with this descriptor.
    pub fn descriptor_offset(&self, descriptor: FileAddress) -> Option<u64> {
        self.mach_header()?;
        self.bytes_at(descriptor + 16)?.first_chunk().copied().map(u64::from_le_bytes)
    }
}

/// A UUID as Apple's tools print it.
pub(crate) fn uuid_text(uuid: &[u8]) -> String {
    let part = |range: std::ops::Range<usize>| hex::encode_upper(uuid.get(range).unwrap_or_default());
    [0..4, 4..6, 6..8, 8..10, 10..16].map(part).join("-")
}
