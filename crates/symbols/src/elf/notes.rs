//! Small sections that point elsewhere: probes, and links to other files.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use gimli::Reader as _;
use scry_target_api::FileAddress;

use crate::{
    Probe,
    file::{ObjectFile, Reader, string_at},
};

const NT_STAPSDT: u32 = 3;

impl ObjectFile {
    pub(crate) fn probes(&self) -> Vec<Probe> {
        let mut notes = self.reader(self.section_data(".note.stapsdt").map_or(&[], |data| data.bytes));
        let mut probes = Vec::new();
        while let Ok(probe) = self.read_probe(&mut notes) {
            probes.extend(probe);
        }
        probes
    }

    fn read_probe(&self, notes: &mut Reader<'_>) -> gimli::Result<Option<Probe>> {
        let (name_size, size, kind) = (notes.read_u32()?, notes.read_u32()?, notes.read_u32()?);
        notes.skip((name_size as usize).next_multiple_of(4))?;
        let mut note = notes.split((size as usize).next_multiple_of(4))?;
        if kind != NT_STAPSDT {
            return Ok(None);
        }
        let mut word = || note.read_address(self.headers.word_size());
        let (address, recorded_base, _semaphore) = (word()?, word()?, word()?);
        // Prelinking moves the base section without updating the notes.
        let base = self.section_data(".stapsdt.base").map_or(recorded_base, |data| data.address.0);
        let mut text = || note.read_null_terminated_slice().map(|text| text.to_string_lossy().into_owned());
        let address = FileAddress(address) + base - recorded_base;
        Ok(Some(Probe { provider: text()?, name: text()?, arguments: text()?, address }))
    }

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
