//! `gcore`: a core file of any backend's stopped process.

mod notes;
mod usage;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use object::elf::{self, FileHeader64, Ident, ProgramHeader64};
use object::{Endianness, U16, U32, U64, pod};
use scry_target_api::{Arch, Backend, Error, MemoryRegion, Pid, Result, Signal, ThreadId};

use super::ENDIAN;
use super::layout::PAGE;
use usage::MemoryUsage;

/// How much memory is copied at a time.
const CHUNK: u64 = 1 << 20;
const HEADER_SIZE: usize = size_of::<FileHeader64<Endianness>>();
const SEGMENT_HEADER_SIZE: usize = size_of::<ProgramHeader64<Endianness>>();

/// Writes a core of the stopped process `pid` that opens at `current`, stopped by `signal`.
///
/// Like the kernel, it leaves out what the mapped files still hold. Pages of zeros become holes.
pub fn write_core(
    backend: &mut dyn Backend,
    pid: Pid,
    current: ThreadId,
    signal: Option<Signal>,
    path: &Path,
) -> Result<()> {
    if backend.description(pid)?.arch != Arch::X86_64 {
        return Err(Error::Unsupported("writing core files"));
    }
    let regions = backend.memory_regions(pid)?;
    if regions.len() + 1 >= usize::from(elf::PN_XNUM) {
        return Err(Error::Other(format!("A core cannot hold all {} mappings.", regions.len())));
    }
    let notes = notes::describe(backend, pid, current, signal, &regions)?;
    // It is written under another name, since `path` may be the very core that `backend` reads.
    let partial = path.with_added_extension(format!("{}.partial", std::process::id()));
    let file = File::options().write(true).create_new(true).mode(0o600).open(&partial);
    let file = file.map_err(|source| write_error(path, source))?;
    let usage = MemoryUsage::of(backend, pid);
    let result = Writer { backend, pid, file, path, usage }.write(&regions, &notes);
    let result = result.and_then(|()| fs::rename(&partial, path).map_err(|source| write_error(path, source)));
    result.inspect_err(|_| drop(fs::remove_file(&partial)))
}

fn write_error(path: &Path, source: io::Error) -> Error {
    Error::Os { context: format!("Cannot write {}", path.display()), source }
}

struct Writer<'a> {
    backend: &'a mut dyn Backend,
    pid: Pid,
    file: File,
    path: &'a Path,
    usage: MemoryUsage,
}

impl Writer<'_> {
    fn write(&mut self, regions: &[MemoryRegion], notes: &[u8]) -> Result<()> {
        let notes_offset = (HEADER_SIZE + (regions.len() + 1) * SEGMENT_HEADER_SIZE) as u64;
        let mut headers = vec![segment_header(None, notes_offset, notes.len() as u64)];
        let mut end = notes_offset + notes.len() as u64;
        for region in regions {
            let offset = end.next_multiple_of(PAGE);
            let stored = self.copy(region, offset)?;
            headers.push(segment_header(Some(region), offset, stored));
            end = offset + stored;
        }
        let header = file_header(headers.len() as u16);
        self.put(&[pod::bytes_of(&header), pod::bytes_of_slice(&headers), notes].concat(), 0)?;
        self.file.set_len(end).map_err(|source| write_error(self.path, source))
    }

    /// Copies what is worth keeping of `region` to `offset`, and returns its size.
    fn copy(&mut self, region: &MemoryRegion, offset: u64) -> Result<u64> {
        let size = self.usage.size_to_keep(region);
        let mut buffer = vec![0; CHUNK.min(size) as usize];
        for start in (0..size).step_by(CHUNK as usize) {
            let (address, length) = (region.range.start + start, CHUNK.min(size - start));
            if self.usage.is_untouched(region, address, length) {
                continue;
            }
            let count = self.backend.read_memory(self.pid, address, &mut buffer[..length as usize])?;
            for (index, page) in (0..).zip(buffer[..count].chunks(PAGE as usize)) {
                if page != [0; PAGE as usize] {
                    self.put(page, offset + start + index * PAGE)?;
                }
            }
            if (count as u64) < length {
                return Ok(start + count as u64);
            }
        }
        Ok(size)
    }

    fn put(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.file.write_all_at(bytes, offset).map_err(|source| write_error(self.path, source))
    }
}

fn file_header(segments: u16) -> FileHeader64<Endianness> {
    FileHeader64 {
        e_ident: Ident {
            magic: elf::ELFMAG,
            class: elf::ELFCLASS64,
            data: elf::ELFDATA2LSB,
            version: elf::EV_CURRENT,
            os_abi: elf::ELFOSABI_NONE,
            abi_version: 0,
            padding: [0; 7],
        },
        e_type: U16::new(ENDIAN, elf::ET_CORE),
        e_machine: U16::new(ENDIAN, elf::EM_X86_64),
        e_version: U32::new(ENDIAN, elf::EV_CURRENT.into()),
        e_entry: U64::default(),
        e_phoff: U64::new(ENDIAN, HEADER_SIZE as u64),
        e_shoff: U64::default(),
        e_flags: U32::default(),
        e_ehsize: U16::new(ENDIAN, HEADER_SIZE as u16),
        e_phentsize: U16::new(ENDIAN, SEGMENT_HEADER_SIZE as u16),
        e_phnum: U16::new(ENDIAN, segments),
        e_shentsize: U16::default(),
        e_shnum: U16::default(),
        e_shstrndx: U16::default(),
    }
}

/// The header of a region's segment, or else of the notes.
fn segment_header(region: Option<&MemoryRegion>, offset: u64, stored: u64) -> ProgramHeader64<Endianness> {
    let (kind, alignment) = if region.is_some() { (elf::PT_LOAD, PAGE) } else { (elf::PT_NOTE, 4) };
    let range = region.map(|region| region.range.clone()).unwrap_or_default();
    let allowed = region.map(|region| region.permissions).unwrap_or_default();
    let flags = [(allowed.read, elf::PF_R), (allowed.write, elf::PF_W), (allowed.execute, elf::PF_X)];
    ProgramHeader64 {
        p_type: U32::new(ENDIAN, kind),
        p_flags: U32::new(ENDIAN, flags.iter().filter(|flag| flag.0).map(|flag| flag.1).sum()),
        p_offset: U64::new(ENDIAN, offset),
        p_vaddr: U64::new(ENDIAN, range.start.0),
        p_paddr: U64::default(),
        p_filesz: U64::new(ENDIAN, stored),
        p_memsz: U64::new(ENDIAN, range.end - range.start),
        p_align: U64::new(ENDIAN, alignment),
    }
}
