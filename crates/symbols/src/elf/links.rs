//! The sections that name other files.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use gimli::Reader as _;

use crate::file::{ObjectFile, string_at};

impl ObjectFile {
    /// The name and checksum of the separate debug file.
    pub(crate) fn debug_link(&self) -> Option<(&Path, u32)> {
        let bytes = self.section_data(".gnu_debuglink")?.bytes;
        let name = string_at(bytes, 0)?;
        let checksum = self.reader(bytes.get((name.len() + 1).next_multiple_of(4)..)?).read_u32().ok()?;
        Some((Path::new(OsStr::from_bytes(name)), checksum))
    }

    /// The path of the file that holds what several debug files share, and its build id if it has one.
    pub(crate) fn supplement_link(&self) -> Option<(&Path, Option<&[u8]>)> {
        if let Some(data) = self.section_data(".gnu_debugaltlink") {
            let name = string_at(data.bytes, 0)?;
            return Some((Path::new(OsStr::from_bytes(name)), Some(&data.bytes[name.len() + 1..])));
        }
        // A version of two bytes and a flag come first.
        let name = string_at(self.section_data(".debug_sup")?.bytes, 3).filter(|name| !name.is_empty())?;
        Some((Path::new(OsStr::from_bytes(name)), None))
    }
}
