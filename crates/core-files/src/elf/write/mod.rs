//! `gcore`: a core file of any backend's stopped process.

mod headers;
mod notes;
mod usage;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use object::elf;
use scry_target_api::{Arch, Backend, Error, MemoryRegion, Os, Pid, Result, Signal, ThreadId};

use super::layout::PAGE;
use headers::{file_header, segment_header};
use usage::MemoryUsage;

/// How much memory is copied at a time.
const CHUNK: u64 = 1 << 20;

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
    let machine = backend.description(pid)?;
    if matches!(machine.os, Os::Windows | Os::Darwin) {
        return Err(Error::Unsupported("writing core files"));
    }
    let regions = backend.memory_regions(pid)?;
    if regions.len() + 1 >= usize::from(elf::PN_XNUM) {
        return Err(Error::Other(format!("A core cannot hold all {} mappings.", regions.len())));
    }
    // The rename below would replace a link or a device, rather than write to it.
    let path = &fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(write_error(path, io::Error::other("it is not a regular file")));
    }
    let notes = notes::describe(backend, pid, current, signal, &regions)?;
    // It is written under another name, since `path` may be the very core that `backend` reads.
    let partial = path.with_added_extension(format!("{}.partial", std::process::id()));
    let file = File::options().write(true).create_new(true).mode(0o600).open(&partial);
    let file = file.map_err(|source| write_error(path, source))?;
    let usage = MemoryUsage::of(backend, pid);
    let result = Writer { backend, pid, file, path, usage }.write(machine.arch, &regions, &notes);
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
    fn write(&mut self, arch: Arch, regions: &[MemoryRegion], notes: &[u8]) -> Result<()> {
        let mut headers = file_header(arch, regions.len() + 1);
        let notes_offset = (headers.len() + (regions.len() + 1) * headers::segment_header_size(arch)) as u64;
        headers.extend(segment_header(arch, None, notes_offset, notes.len() as u64));
        let mut end = notes_offset + notes.len() as u64;
        for region in regions {
            let offset = end.next_multiple_of(PAGE);
            let stored = self.copy(region, offset)?;
            headers.extend(segment_header(arch, Some(region), offset, stored));
            end = offset + stored;
        }
        self.put(&[&headers, notes].concat(), 0)?;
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
