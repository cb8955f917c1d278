//! The program's memory: cached while it is stopped, and taken from its files where there is none.

use std::collections::HashMap;

use scry_target_api::{Error as TargetError, LoadAddress};

use super::Target;
use crate::{Debugger, Error, Result};

/// No system protects memory more finely, so a page is readable as a whole or not at all.
const PAGE: usize = 4096;

/// A longer read goes straight to the target, in one request.
const LONGEST_CACHED_READ: usize = 2 * PAGE;

/// The cache starts afresh past this many pages (16 MiB).
const MOST_PAGES: usize = 4096;

/// The readable start of each page that was asked for.
#[derive(Default)]
pub(super) struct Cache(HashMap<LoadAddress, Vec<u8>>);

impl Cache {
    pub(super) fn clear(&mut self) {
        if !self.0.is_empty() {
            self.0 = HashMap::new();
        }
    }
}

impl Target {
    /// Up to `size` bytes. Unlike `read`, it fills no gap of a dump from a file, and so can check one.
    pub(crate) fn mapped_bytes(&mut self, address: LoadAddress, size: usize) -> Option<Vec<u8>> {
        let (backend, pid) = self.link().ok()?;
        backend.read_bytes(pid, address, size).ok()
    }

    /// Reads up to the first byte that cannot be read, and returns how many it read.
    pub(crate) fn read(&mut self, address: LoadAddress, buffer: &mut [u8]) -> Result<usize> {
        let (address, mut done) = (self.untagged(address), 0);
        while done < buffer.len() {
            let (at, rest) = (address + done as u64, &mut buffer[done..]);
            let mut count = if self.process.is_some() { self.read_process(at, rest)? } else { 0 };
            if count == 0 && !self.is_live() {
                count = self.read_files(at, rest);
            }
            if count == 0 {
                break;
            }
            done += count;
        }
        for (site, original) in self.masks_over(address, done) {
            for (at, &byte) in (0..).map(|index| *site + index).zip(original) {
                buffer[..done].get_mut((at - address) as usize).into_iter().for_each(|shown| *shown = byte);
            }
        }
        Ok(done)
    }

    fn masks_over(
        &self,
        address: LoadAddress,
        length: usize,
    ) -> impl Iterator<Item = (&LoadAddress, &Vec<u8>)> {
        let before_end = self.masked.range(..LoadAddress(address.0.saturating_add(length as u64))).rev();
        before_end.take_while(move |(site, original)| **site + original.len() as u64 > address)
    }

    pub(crate) fn read_exact(&mut self, address: LoadAddress, buffer: &mut [u8]) -> Result<()> {
        match self.read(address, buffer)? {
            count if count == buffer.len() => Ok(()),
            count => Err(TargetError::Memory(address + count as u64).into()),
        }
    }

    pub(crate) fn read_integer(&mut self, address: LoadAddress, size: usize) -> Result<u64> {
        let bytes = &mut [0; 8][..size];
        self.read_exact(address, bytes)?;
        Ok(self.byte_order().decode(bytes) as u64)
    }

    pub(crate) fn read_pointer(&mut self, address: LoadAddress) -> Result<u64> {
        self.read_integer(address, self.arch()?.pointer_size())
    }

    /// The bytes before the first NUL, of which there may be at most `limit`.
    pub(crate) fn read_c_string(&mut self, address: LoadAddress, limit: usize) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() <= limit {
            // A chunk never crosses into another page, which would cost a request or be unmapped.
            let at = address + text.len() as u64;
            let chunk = &mut [0; 128][at.0 as usize % 128..];
            let count = self.read(at, chunk)?;
            if count == 0 {
                return Err(TargetError::Memory(at).into());
            }
            let end = chunk[..count].iter().position(|&byte| byte == 0);
            text.extend(&chunk[..end.unwrap_or(count)]);
            if end.is_some() {
                return Ok(text);
            }
        }
        Err(Error::Other(format!("The string at {address} is longer than {limit} bytes.")))
    }

    pub(crate) fn write(&mut self, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        self.forget_state();
        let address = self.untagged(address);
        if self.board.has_regions() && self.process.is_some() {
            return self.write_as_asked(address, bytes);
        }
        let (backend, pid) = self.link().map_err(|_| TargetError::Memory(address))?;
        Ok(backend.write_memory(pid, address, bytes)?)
    }

    /// Reads at least one byte if it can, but perhaps not all.
    fn read_process(&mut self, address: LoadAddress, buffer: &mut [u8]) -> Result<usize> {
        let (start, size) = match self.board.has_regions().then(|| self.board_line(address)) {
            None => (address - address.0 % PAGE as u64, PAGE),
            Some(Some(line)) if buffer.len() as u64 <= line.end - line.start && !self.in_motion => {
                (line.start, (line.end - line.start) as usize)
            }
            Some(_) => return self.read_as_asked(address, buffer),
        };
        let offset = (address - start) as usize;
        if !self.memory.0.contains_key(&start) {
            let changing = self.in_motion;
            let (backend, pid) = self.link()?;
            if changing || buffer.len() > LONGEST_CACHED_READ {
                return Ok(backend.read_memory(pid, address, buffer)?);
            }
            let mut page = vec![0; size];
            let count = backend.read_memory(pid, start, &mut page)?;
            page.truncate(count);
            if self.memory.0.len() >= MOST_PAGES {
                self.memory.clear();
            }
            self.memory.0.insert(start, page);
        }
        match copy_prefix(self.memory.0[&start].get(offset..).unwrap_or_default(), buffer) {
            // A minidump may hold any part of a page.
            0 if !self.is_live() => {
                let (backend, pid) = self.link()?;
                Ok(backend.read_memory(pid, address, buffer)?)
            }
            // A board's memory may end within a line, and its stub then refuses the whole line.
            0 if self.board.is_bare => self.read_as_asked(address, buffer),
            count => Ok(count),
        }
    }

    /// Drops what was read of a board's memory, which DMA may change while the processor is stopped.
    pub(crate) fn forget_board_memory(&mut self) {
        if self.board.is_bare {
            self.memory.clear();
        }
    }

    fn read_files(&self, address: LoadAddress, buffer: &mut [u8]) -> usize {
        let Some(loaded) = self.modules.at(address) else { return 0 };
        if loaded.module.is_lost() {
            return 0;
        }
        let address = address.in_file(loaded.bias);
        let Some(segment) = loaded.module.segments().iter().find(|segment| segment.range.contains(&address))
        else {
            return 0;
        };
        // What a dump lacks of a writable segment may have changed since the file was written.
        if segment.writable && self.process.is_some() {
            return 0;
        }
        if address - segment.range.start < segment.file_size {
            let count = copy_prefix(loaded.module.bytes_at(address).unwrap_or_default(), buffer);
            return match self.process {
                Some(_) => loaded.module.relocate(address, &mut buffer[..count], loaded.bias),
                None => count,
            };
        }
        let count = buffer.len().min((segment.range.end - address) as usize);
        buffer[..count].fill(0);
        count
    }
}

fn copy_prefix(from: &[u8], to: &mut [u8]) -> usize {
    let count = from.len().min(to.len());
    to[..count].copy_from_slice(&from[..count]);
    count
}

impl Debugger {
    /// Reads up to the first byte that cannot be read, and returns how many it read. With no process,
    /// this reads the program's files.
    pub fn read_memory(&mut self, address: LoadAddress, buffer: &mut [u8]) -> Result<usize> {
        self.target.read(address, buffer)
    }

    /// Writes to the program's memory.
    pub fn write_memory(&mut self, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        if self.target.masks_over(address, bytes.len()).next().is_some() {
            self.remove_patches()?;
        }
        self.target.write(address, bytes)?;
        self.refresh_watched_values();
        if !self.is_own_memory(address) {
            self.written.push((address, bytes.len()));
        }
        Ok(())
    }

    /// Where the user's writes since the last call began, and how long each was.
    pub fn take_writes(&mut self) -> Vec<(LoadAddress, usize)> {
        std::mem::take(&mut self.written)
    }
}
