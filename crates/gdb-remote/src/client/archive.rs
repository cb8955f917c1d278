//! Libraries inside an APK, which Android's linker maps in place and names `ARCHIVE!/ENTRY`.

use std::cell::RefCell;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use rawzip::{CompressionMethod, ReaderAt, ZipLocator};
use scry_target_api::{Error, Result};

use super::download::OpenFile;

/// How much of the directory is fetched at once. It has room for the largest entry that the format allows.
const BUFFER_SIZE: usize = 256 << 10;
/// How many entries are looked through. The largest apps have a few tens of thousands.
const MAX_ENTRIES: usize = 1 << 20;

struct Archive<'f, 'a>(RefCell<&'f mut OpenFile<'a>>);

impl ReaderAt for Archive<'_, '_> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let bytes = self.0.borrow_mut().read_part(offset..offset.saturating_add(buffer.len() as u64));
        bytes.map_err(io::Error::other)?.as_slice().read(buffer)
    }
}

/// The archive's path and the entry's name.
pub(super) fn split(path: &Path) -> Option<(&Path, &str)> {
    path.to_str()?.split_once("!/").map(|(archive, entry)| (Path::new(archive), entry))
}

/// Where the bytes of the entry `name` are in `file`.
pub(super) fn locate(file: &mut OpenFile<'_>, path: &Path, name: &str) -> Result<Range<u64>> {
    let failure =
        |why: &dyn std::fmt::Display| Error::Other(format!("Cannot read {}: {why}.", path.display()));
    let size = file.size()?.ok_or_else(|| failure(&"the server does not give its size"))?;
    let mut buffer = vec![0; BUFFER_SIZE];
    let archive = ZipLocator::new().locate_in_reader(Archive(file.into()), &mut buffer, size);
    let archive = archive.map_err(|(_, error)| failure(&format_args!("it is no zip archive ({error})")))?;
    let mut entries = archive.entries(&mut buffer);
    for _ in 0..MAX_ENTRIES {
        let Some(entry) = entries.next_entry().map_err(|error| failure(&error))? else { break };
        if entry.file_path().as_bytes() != name.as_bytes() {
            continue;
        }
        if entry.compression_method() != CompressionMethod::STORE {
            return Err(failure(&format_args!("{name} is compressed, so no program can have mapped it")));
        }
        let entry = archive.get_entry(entry.wayfinder()).map_err(|error| failure(&error))?;
        let (start, end) = entry.compressed_data_range();
        return if start <= end && end <= size { Ok(start..end) } else { Err(failure(&"it is truncated")) };
    }
    Err(failure(&format_args!("it has no entry {name}")))
}
