//! [`Module`]: one executable or library, and all that is known about it.

mod async_bodies;
mod code;
mod lines;
mod names;
mod suggestions;
mod symbols;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use rustc_hash::FxHashMap;
use scry_target_api::{Arch, ByteOrder, FileAddress, Os};

use crate::{
    AddressRange, Error, Options, Result, Section, SectionData, Segment, debug_files,
    debug_info::DebugInfo,
    dwarf::Dwarf,
    file::{Headers, ObjectFile},
    mapping::Bytes,
    options::Environment,
};

/// An executable or a shared library, with its debug information wherever that is kept.
///
/// Opening one reads only its headers, and everything else is read when first asked for. Corrupt debug
/// information gives empty answers and [warnings](Module::take_warnings), not errors.
pub struct Module {
    pub(crate) binary: Arc<ObjectFile>,
    separate: OnceLock<Option<Arc<ObjectFile>>>,
    embedded_symbols: OnceLock<Option<ObjectFile>>,
    debug_info: OnceLock<Option<Arc<dyn DebugInfo>>>,
    /// The symbol tables' answers so far, since every expression asks the same again.
    has_name: Mutex<FxHashMap<String, bool>>,
    exports: Mutex<FxHashMap<String, Option<crate::Symbol>>>,
    pub(crate) unwind: crate::unwind::Indexes,
    pub(crate) contents: crate::content::Contents,
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module({})", self.path().display())
    }
}

impl Module {
    /// Opens a file.
    pub fn open(path: &Path, options: &Options) -> Result<Arc<Module>> {
        let path = &crate::macho::file_in_bundle(path).unwrap_or_else(|| path.to_owned());
        ObjectFile::open(path, &Environment::new(options)).and_then(Module::new)
    }

    /// Opens an image that is not a local file, such as the vDSO.
    pub fn from_bytes(name: &Path, bytes: Vec<u8>, options: &Options) -> Result<Arc<Module>> {
        ObjectFile::parse(name, Bytes::Owned(bytes), &Environment::new(options)).and_then(Module::new)
    }

    /// Opens the ELF object in which a JIT compiler describes its code, at the addresses that it runs at.
    pub fn of_generated_code(name: &Path, bytes: Vec<u8>, options: &Options) -> Result<Arc<Module>> {
        ObjectFile::of_generated_code(name, bytes, &Environment::new(options)).map(Module::of_placed)
    }

    pub(crate) fn new(binary: ObjectFile) -> Result<Arc<Module>> {
        if binary.headers.is_unlinked {
            let reason = "this is an object file; link it into a program or a library first".into();
            return Err(Error::Format { path: binary.path, reason });
        }
        Ok(Module::of_placed(binary))
    }

    fn of_placed(binary: ObjectFile) -> Arc<Module> {
        let (separate, embedded_symbols, debug_info, has_name, exports, unwind, contents) =
            Default::default();
        Arc::new(Module {
            binary: Arc::new(binary),
            separate,
            embedded_symbols,
            debug_info,
            has_name,
            exports,
            unwind,
            contents,
        })
    }

    fn separate(&self) -> Option<&Arc<ObjectFile>> {
        let find = || {
            (!self.binary.has_dwarf())
                .then(|| self.binary.headers.format.separate_file(&self.binary))?
                .map(Arc::new)
        };
        self.separate.get_or_init(find).as_ref()
    }

    fn embedded(&self) -> Option<&ObjectFile> {
        self.embedded_symbols.get_or_init(|| debug_files::embedded_symbols(&self.binary)).as_ref()
    }

    fn debug_info(&self) -> Option<&dyn DebugInfo> {
        let open = || {
            let file = Some(self.separate().unwrap_or(&self.binary)).filter(|file| file.has_dwarf());
            let dwarf = file.map(|file| Dwarf::new(self.binary.clone(), file.clone()) as _);
            self.binary.headers.format.debug_info(&self.binary, dwarf)
        };
        self.debug_info.get_or_init(open).as_deref()
    }

    /// The problems met since this was last called, such as a debug file that does not match.
    pub fn take_warnings(&self) -> Vec<String> {
        self.binary.environment.take_warnings()
    }

    /// The path or the name that it was opened with.
    pub fn path(&self) -> &Path {
        &self.binary.path
    }

    /// What tells this build from any other.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.binary.headers.build_id.as_deref()
    }

    /// Its instruction set.
    pub fn arch(&self) -> Arch {
        self.binary.headers.arch
    }

    /// The system that its format belongs to.
    pub fn os(&self) -> Os {
        self.binary.headers.os
    }

    /// On ARM and RISC-V, the size of the largest float that its calls pass in a floating-point register.
    pub fn float_argument_size(&self) -> u64 {
        self.binary.headers.float_argument_size
    }

    /// Whether it was built for a 32-bit ARM processor with NEON.
    pub fn uses_neon(&self) -> bool {
        self.binary.headers.uses_neon
    }

    /// Its byte order.
    pub fn byte_order(&self) -> ByteOrder {
        self.binary.headers.byte_order
    }

    /// Its first instruction as a program.
    pub fn entry(&self) -> FileAddress {
        self.binary.headers.entry
    }

    /// Whether it can be loaded at any address.
    pub fn is_position_independent(&self) -> bool {
        self.binary.headers.is_position_independent
    }

    /// The dynamic loader that it asks for.
    pub fn interpreter(&self) -> Option<&Path> {
        self.binary.headers.interpreter.as_deref()
    }

    /// The parts that the loader maps.
    pub fn segments(&self) -> &[Segment] {
        &self.binary.headers.segments
    }

    /// From its lowest loaded address to its highest.
    pub fn extent(&self) -> AddressRange {
        let ranges = || self.segments().iter().map(|segment| &segment.range);
        ranges().map(|r| r.start).min().unwrap_or_default()..ranges().map(|r| r.end).max().unwrap_or_default()
    }

    /// Whether one of its segments holds `address`.
    pub fn contains(&self, address: FileAddress) -> bool {
        self.segments().iter().any(|segment| segment.range.contains(&address))
    }

    /// Its sections, in the file's order.
    pub fn sections(&self) -> &[Section] {
        // Every format numbers its sections from 1.
        self.binary.headers.sections.get(1..).unwrap_or_default()
    }

    /// The section that holds `address`.
    pub fn section_at(&self, address: FileAddress) -> Option<&Section> {
        self.binary.section_at(address)
    }

    /// A section of the binary itself. The unwind tables are found even without section headers.
    pub fn section_data(&self, name: &str) -> Option<SectionData<'_>> {
        self.binary.section_data(name).or_else(|| {
            let header = self.binary.headers.eh_frame_header.as_ref()?.start;
            let address = match name {
                ".eh_frame_hdr" => header,
                ".eh_frame" => self.eh_frame_address(header)?,
                _ => return None,
            };
            Some(SectionData { address, bytes: self.bytes_at(address)? })
        })
    }

    fn eh_frame_address(&self, header: FileAddress) -> Option<FileAddress> {
        let bases = gimli::BaseAddresses::default().set_eh_frame_hdr(header.0);
        let section = gimli::EhFrameHdr::from(self.binary.reader(self.bytes_at(header)?));
        let parsed = section.parse(&bases, self.binary.headers.word_size()).ok()?;
        parsed.eh_frame_ptr().direct().ok().map(FileAddress)
    }

    /// A section of the binary, or else of its separate debug file, or of the small one inside it.
    pub(crate) fn debug_section_data(&self, name: &str) -> Option<SectionData<'_>> {
        let other = || self.separate().map(|file| &**file).or_else(|| self.embedded());
        self.binary.section_data(name).or_else(|| other()?.section_data(name))
    }

    /// Where its table for the dynamic loader is.
    pub fn dynamic_segment(&self) -> Option<AddressRange> {
        self.binary.headers.dynamic.clone()
    }

    /// Where its program headers are loaded.
    pub fn program_headers_address(&self) -> Option<FileAddress> {
        self.binary.headers.program_headers
    }

    /// The template of its thread-local storage, and that storage's alignment.
    pub fn tls_segment(&self) -> Option<(AddressRange, u64)> {
        self.binary.headers.tls.clone()
    }

    /// The bytes that the file has for `address`, up to the end of the segment.
    pub fn bytes_at(&self, address: FileAddress) -> Option<&[u8]> {
        self.binary.bytes_at(address)
    }

    /// Whether its file has been changed, replaced or removed since it was opened.
    pub fn has_changed_on_disk(&self) -> bool {
        self.binary.has_changed_on_disk() || self.binary.environment.has_lost_a_file()
    }

    /// Whether one of its files has been found overwritten, so that its bytes are no longer the program's.
    pub fn is_lost(&self) -> bool {
        self.binary.environment.is_any_file_lost()
    }

    /// Those of its files that have been overwritten in place since this was last called. Nothing more is
    /// read from them.
    pub fn take_overwritten_files(&self) -> Vec<PathBuf> {
        self.binary.environment.take_overwritten_files()
    }

    /// Whether anything has been found wrong with its files.
    pub fn has_warned(&self) -> bool {
        self.binary.environment.has_warned()
    }

    /// Whether the ELF file that begins with `start` is of another build, which without build ids shows only
    /// in where its code starts and ends.
    pub fn differs_from(&self, start: &[u8]) -> bool {
        let code = |headers: &Headers| -> Vec<_> {
            headers.segments.iter().filter(|it| it.executable).map(|it| it.range.clone()).collect()
        };
        Headers::parse_elf(start).is_ok_and(|other| match (self.build_id(), &other.build_id) {
            (Some(own), Some(theirs)) => own != theirs,
            _ => code(&other) != code(&self.binary.headers),
        })
    }

    /// Whether the binary itself holds debug information, or says where the build left it.
    pub fn has_own_debug_info(&self) -> bool {
        let is_named = self.binary.headers.format.names_debug_info(&self.binary);
        self.binary.has_dwarf() || is_named && !self.binary.is_system_library()
    }

    /// The file that holds its debug information, which may have to be searched for or downloaded.
    pub fn debug_file(&self) -> Option<&Path> {
        self.debug_info().map(DebugInfo::path)
    }
}
