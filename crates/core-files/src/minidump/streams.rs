//! A minidump's container: a directory of streams, which point to further pieces of the file.

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;

use scry_target_api::ByteOrder;

pub(super) const THREADS: u32 = 3;
pub(super) const MODULES: u32 = 4;
pub(super) const MEMORY: u32 = 5;
pub(super) const EXCEPTION: u32 = 6;
pub(super) const SYSTEM: u32 = 7;
pub(super) const FULL_MEMORY: u32 = 9;
pub(super) const MISCELLANY: u32 = 15;
pub(super) const REGIONS: u32 = 16;
pub(super) const THREAD_NAMES: u32 = 24;
/// Breakpad and Crashpad copy these files of `/proc`.
pub(super) const LINUX_STATUS: u32 = 0x4767_0004;
pub(super) const LINUX_COMMAND_LINE: u32 = 0x4767_0006;
pub(super) const LINUX_AUXV: u32 = 0x4767_0008;
pub(super) const LINUX_MAPS: u32 = 0x4767_0009;

pub(super) const SIGNATURE: &[u8; 4] = b"MDMP";
const HEADER_SIZE: u64 = 32;
const MOST_STREAMS: u64 = 1 << 16;
/// The most that is read of a dump besides its memory. The pieces of a damaged one may overlap without end.
const BUDGET: u64 = 256 << 20;
/// The longest path that Windows has.
const LONGEST_STRING: u64 = 1 << 16;

/// The little-endian number at `offset`, or 0 if `bytes` end before it does.
pub(super) fn number(bytes: &[u8], offset: usize, size: usize) -> u64 {
    bytes.get(offset..offset + size).map_or(0, |bytes| ByteOrder::Little.decode(bytes) as u64)
}

pub(super) struct Streams<'a> {
    file: &'a File,
    pub(super) length: u64,
    directory: Vec<u8>,
    budget: Cell<u64>,
    /// Whether anything that was asked for was not all there.
    pub(super) is_damaged: Cell<bool>,
}

impl<'a> Streams<'a> {
    pub(super) fn new(file: &'a File, length: u64) -> Option<Streams<'a>> {
        let (directory, is_damaged) = Default::default();
        let mut streams = Streams { file, length, directory, budget: Cell::new(BUDGET), is_damaged };
        let header = Some(streams.bytes(0, HEADER_SIZE)).filter(|header| header.starts_with(SIGNATURE))?;
        streams.directory =
            streams.bytes(number(&header, 12, 4), 12 * number(&header, 8, 4).min(MOST_STREAMS));
        Some(streams)
    }

    /// How many of these bytes the file has.
    pub(super) fn available(&self, offset: u64, size: u64) -> u64 {
        let count = size.min(self.length.saturating_sub(offset));
        self.is_damaged.set(self.is_damaged.get() || count < size);
        count
    }

    /// As many of these bytes as the file has.
    pub(super) fn bytes(&self, offset: u64, size: u64) -> Vec<u8> {
        let count = self.available(offset, size);
        let read = self.budget.get().checked_sub(count).and_then(|left| {
            self.budget.set(left);
            let mut bytes = vec![0; count as usize];
            self.file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
        });
        self.is_damaged.set(self.is_damaged.get() || read.is_none());
        read.unwrap_or_default()
    }

    /// The piece whose size and offset are `at` bytes into `record`.
    pub(super) fn located(&self, record: &[u8], at: usize) -> Vec<u8> {
        self.bytes(number(record, at + 4, 4), number(record, at, 4))
    }

    /// The first stream of a kind, which is empty if there is none.
    pub(super) fn stream(&self, kind: u32) -> Vec<u8> {
        let entry = self.directory.chunks_exact(12).find(|entry| number(entry, 0, 4) == u64::from(kind));
        entry.map_or_else(Vec::new, |entry| self.located(entry, 4))
    }

    /// The whole entries of a stream that starts with their count.
    pub(super) fn list<const SIZE: usize>(&self, kind: u32) -> Vec<[u8; SIZE]> {
        let stream = self.stream(kind);
        let count = number(&stream, 0, 4) as usize;
        // Some writers align the entries.
        let start = if stream.len() == 8 + count * SIZE { 8 } else { 4 };
        let entries = stream.get(start..).unwrap_or_default().as_chunks().0;
        self.is_damaged.set(self.is_damaged.get() || entries.len() < count);
        entries.iter().take(count).copied().collect()
    }

    pub(super) fn string(&self, offset: u64) -> String {
        let size = number(&self.bytes(offset, 4), 0, 4).min(LONGEST_STRING);
        let bytes = self.bytes(offset.saturating_add(4), size);
        let units = bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit));
        String::from_utf16_lossy(&units.take_while(|&unit| unit != 0).collect::<Vec<_>>())
    }
}
