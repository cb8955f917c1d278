//! Object files of any format: their headers, sections and linker symbols.

mod compression;
mod format;
mod headers;
mod symbols;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use gimli::{EndianSlice, RunTimeEndian};
use scry_target_api::{ByteOrder, FileAddress};

pub(crate) use self::{
    compression::{Codec, inflate_xz},
    format::Format,
    headers::{Headers, Storage},
    symbols::{Entry, Kind, Names, SymbolTable, Symbols},
};
use crate::{Error, Result, Section, SectionData, Symbol, mapping::Bytes, options::Environment};

/// Reads integers in a file's byte order.
pub(crate) type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

pub(crate) fn endian(order: ByteOrder) -> RunTimeEndian {
    match order {
        ByteOrder::Little => RunTimeEndian::Little,
        ByteOrder::Big => RunTimeEndian::Big,
    }
}

/// The bytes from `offset` up to the next NUL.
pub(crate) fn string_at(bytes: &[u8], offset: usize) -> Option<&[u8]> {
    let rest = bytes.get(offset..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}

/// The slot that a stub reads with `adrp x16, page; ldr register, [x16, offset]`.
pub(crate) fn aarch64_slot(address: u64, adrp: u32, ldr: u32, register: u32) -> Option<u64> {
    if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0200 | register {
        return None;
    }
    let pages = ((adrp << 8) as i32 >> 13 << 2) | (adrp >> 29 & 3) as i32;
    Some((address & !0xfff).wrapping_add_signed((i64::from(pages) << 12) + i64::from(ldr >> 10 & 0xfff) * 8))
}

/// An executable, a library or a file of debug information.
pub(crate) struct ObjectFile {
    pub path: PathBuf,
    pub headers: Headers,
    pub environment: Arc<Environment>,
    bytes: Bytes,
    allowance: compression::Allowance,
    /// What the file on disk was like when it was opened.
    metadata: Option<fs::Metadata>,
    static_symbols: OnceLock<SymbolTable>,
    dynamic_symbols: OnceLock<SymbolTable>,
    stubs: OnceLock<Vec<Symbol>>,
    pub copies: OnceLock<Vec<FileAddress>>,
    pub address_slots: OnceLock<rustc_hash::FxHashMap<String, FileAddress>>,
}

impl ObjectFile {
    pub(crate) fn open(path: &Path, environment: &Arc<Environment>) -> Result<ObjectFile> {
        let (bytes, metadata) =
            environment.read(path).map_err(|source| Error::Io { path: path.into(), source })?;
        Ok(ObjectFile { metadata: Some(metadata), ..ObjectFile::parse(path, bytes, environment)? })
    }

    pub(crate) fn parse(path: &Path, bytes: Bytes, environment: &Arc<Environment>) -> Result<ObjectFile> {
        let headers = Headers::parse(&bytes, environment.options.architecture)
            .map_err(|reason| Error::Format { path: path.into(), reason })?;
        if let Some(damage) = &headers.damage {
            environment.warn(format!("{}: {damage}", path.display()));
        }
        Ok(ObjectFile::with_headers(path, bytes, headers, environment))
    }

    pub(crate) fn with_headers(
        path: &Path,
        bytes: Bytes,
        headers: Headers,
        environment: &Arc<Environment>,
    ) -> ObjectFile {
        ObjectFile {
            path: path.into(),
            headers,
            environment: environment.clone(),
            allowance: compression::Allowance::for_file(bytes.len()),
            bytes,
            metadata: None,
            static_symbols: OnceLock::new(),
            dynamic_symbols: OnceLock::new(),
            stubs: OnceLock::new(),
            copies: OnceLock::new(),
            address_slots: OnceLock::new(),
        }
    }

    pub(crate) fn has_changed_on_disk(&self) -> bool {
        use std::os::unix::fs::MetadataExt;
        let identity = |file: &fs::Metadata| (file.dev(), file.ino(), file.len(), file.modified().ok());
        self.metadata
            .as_ref()
            .is_some_and(|then| fs::metadata(&self.path).map_or(true, |now| identity(&now) != identity(then)))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn reader<'a>(&self, bytes: &'a [u8]) -> Reader<'a> {
        Reader::new(bytes, endian(self.headers.byte_order))
    }

    /// The indices of the sections with this name that have bytes in this file.
    pub(crate) fn sections_named(&self, name: &str) -> impl Iterator<Item = usize> {
        let sections = self.headers.sections.iter().enumerate();
        sections.filter(move |(_, s)| s.name == name && s.file_offset.is_some()).map(|(index, _)| index)
    }

    pub(crate) fn section_data(&self, name: &str) -> Option<SectionData<'_>> {
        let index = self.sections_named(name).next()?;
        Some(SectionData { address: self.headers.sections[index].range.start, bytes: self.contents(index) })
    }

    /// A section's bytes, inflated on first use. They are empty if they cannot be had.
    pub(crate) fn contents(&self, index: usize) -> &[u8] {
        let Some(storage) = self.headers.storage.get(index) else { return &[] };
        let stored = &self.bytes[storage.range.clone()];
        let Some((codec, size)) = storage.compression else { return stored };
        storage.inflated.get_or_init(|| {
            self.allowance
                .take(size)
                .and_then(|size| compression::inflate(codec, stored, size))
                .inspect(|_| self.bytes.release(&storage.range))
                .unwrap_or_else(|reason| {
                    let (path, name) = (self.path.display(), &self.headers.sections[index].name);
                    self.environment.warn(format!("{path}: cannot inflate {name}: {reason}"));
                    Bytes::Owned(Vec::new())
                })
        })
    }

    /// How many bytes must be inflated before a section can be read.
    pub(crate) fn bytes_to_inflate(&self, index: usize) -> u64 {
        let storage = &self.headers.storage[index];
        storage
            .compression
            .filter(|_| storage.inflated.get().is_none())
            .map_or(0, |(_, size)| size.min(compression::limit_for(self.bytes.len())))
    }

    pub(crate) fn section_at(&self, address: FileAddress) -> Option<&Section> {
        self.headers.sections.iter().find(|section| section.allocated && section.range.contains(&address))
    }

    pub(crate) fn bytes_at(&self, address: FileAddress) -> Option<&[u8]> {
        let index = self.headers.segment_storing(address)?;
        if let Some(fixed) = self.fixed_segment(index) {
            return fixed.get((address - self.headers.segments[index].range.start) as usize..);
        }
        Some(&self.bytes[self.headers.stored_from(address, &self.bytes)?])
    }

    pub(crate) fn is_system_library(&self) -> bool {
        let root = self.environment.options.sysroot.as_ref();
        let path = root.and_then(|root| self.path.strip_prefix(root).ok()).unwrap_or(&self.path);
        self.headers.format.is_system_library(path.strip_prefix("/").unwrap_or(path))
    }

    pub(crate) fn static_symbols(&self) -> Symbols<'_> {
        self.static_symbols.get_or_init(|| self.headers.format.static_symbols(self)).of(self)
    }

    pub(crate) fn dynamic_symbols(&self) -> Symbols<'_> {
        self.dynamic_symbols.get_or_init(|| self.headers.format.dynamic_symbols(self)).of(self)
    }

    /// The stubs through which it calls other modules, by address.
    pub(crate) fn stubs(&self) -> &[Symbol] {
        self.stubs.get_or_init(|| self.headers.format.stubs(self))
    }

    pub(crate) fn has_dwarf(&self) -> bool {
        self.sections_named(".debug_info").next().is_some()
    }
}
