//! The build id that tells one ELF file from another.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, FileKind};

/// Linkers put the note in a file's first page, so that core files have it.
pub(crate) const START_SIZE: u64 = 4096;

/// The build id in the first bytes of a file.
pub(crate) fn find(start: &[u8]) -> Option<Vec<u8>> {
    match FileKind::parse(start).ok()? {
        FileKind::Elf32 => find_note::<FileHeader32<Endianness>>(start),
        FileKind::Elf64 => find_note::<FileHeader64<Endianness>>(start),
        _ => None,
    }
}

/// The build id of a file of this machine. One that is cut short has none, so it never passes for the whole.
pub(crate) fn of_file(path: &Path) -> Option<Vec<u8>> {
    let start = start_of(path)?;
    let expected = match FileKind::parse(&*start).ok()? {
        FileKind::Elf32 => end_of_sections::<FileHeader32<Endianness>>(&start),
        _ => end_of_sections::<FileHeader64<Endianness>>(&start),
    };
    (expected? <= path.metadata().ok()?.len()).then(|| find(&start))?
}

/// Linkers put the section headers last.
fn end_of_sections<Header: FileHeader<Endian = Endianness>>(start: &[u8]) -> Option<u64> {
    let header = Header::parse(start).ok()?;
    let endian = header.endian().ok()?;
    let size = u64::from(header.e_shnum(endian)) * u64::from(header.e_shentsize(endian));
    size.checked_add(header.e_shoff(endian).into())
}

/// The first bytes of a file of this machine.
pub(crate) fn start_of(path: &Path) -> Option<Vec<u8>> {
    // Opening a pipe or a device could block, or act.
    path.metadata().ok().filter(|metadata| metadata.is_file())?;
    let mut start = Vec::new();
    File::open(path).ok()?.take(START_SIZE).read_to_end(&mut start).ok()?;
    Some(start)
}

fn find_note<Header: FileHeader<Endian = Endianness>>(start: &[u8]) -> Option<Vec<u8>> {
    let header = Header::parse(start).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, start).ok()?.iter();
    let mut notes = segments.filter_map(|segment| segment.notes(endian, start).ok()?).flatten().flatten();
    let note =
        notes.find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID)?;
    Some(note.desc().to_vec()).filter(|id| !id.is_empty())
}
