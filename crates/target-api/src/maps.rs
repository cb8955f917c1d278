//! Linux's `/proc/PID/maps`, which backends read here or through a stub.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::{LoadAddress, MemoryRegion, Permissions};

impl MemoryRegion {
    /// The mapping that one line describes.
    pub fn from_maps_line(line: &[u8]) -> Option<MemoryRegion> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let ((start, end), modes, offset) = (text()?.split_once('-')?, text()?, text()?);
        let name = fields.nth(2).map(<[u8]>::trim_ascii_start).filter(|name| !name.is_empty());
        Some(MemoryRegion {
            range: LoadAddress(hex(start)?)..LoadAddress(hex(end)?),
            permissions: Permissions {
                read: modes.contains('r'),
                write: modes.contains('w'),
                execute: modes.contains('x'),
            },
            name: name.map(|name| OsStr::from_bytes(name).into()),
            file_offset: hex(offset)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapped_file_keeps_the_spaces_in_its_name() {
        let region =
            MemoryRegion::from_maps_line("1000-3000 r-xp 00002000 fe:00 77      /a b/é.so".as_bytes())
                .unwrap();
        assert_eq!(region.name, Some("/a b/é.so".into()));
        assert_eq!((region.range.end, region.file_offset), (LoadAddress(0x3000), 0x2000));
        assert_eq!(MemoryRegion::from_maps_line(b"1000-3000 rw-p 00000000 00:00 0 ").unwrap().name, None);
    }
}
