//! What the headers of an object file say, whatever its format.

use std::{ops::Range, path::PathBuf, sync::OnceLock};

use scry_target_api::{Arch, ByteOrder, FileAddress, Os};

use super::{Codec, Format};
use crate::{AddressRange, Section, Segment, macho::MachHeaders, mapping::Bytes, pe::PeHeaders};

pub(crate) struct Headers {
    pub format: &'static dyn Format,
    pub arch: Arch,
    pub os: Os,
    pub byte_order: ByteOrder,
    pub is_64_bit: bool,
    pub float_argument_size: u64,
    pub uses_neon: bool,
    pub is_position_independent: bool,
    /// Whether it is a compiler's output that no linker has given addresses to.
    pub is_unlinked: bool,
    pub entry: FileAddress,
    pub build_id: Option<Vec<u8>>,
    pub interpreter: Option<PathBuf>,
    pub segments: Vec<Segment>,
    pub dynamic: Option<AddressRange>,
    pub program_headers: Option<FileAddress>,
    pub tls: Option<(AddressRange, u64)>,
    pub eh_frame_header: Option<AddressRange>,
    pub pe: Option<Box<PeHeaders>>,
    pub macho: Option<Box<MachHeaders>>,
    /// By section number, so the first describes nothing. DWARF is found under its ELF names.
    pub sections: Vec<Section>,
    /// One for each section.
    pub storage: Vec<Storage>,
    /// Whether the sections were made up from the segments, so that symbols do not have their numbers.
    pub has_recovered_sections: bool,
    /// What is wrong with a file that can be used all the same.
    pub damage: Option<String>,
}

/// How a section's bytes are stored.
#[derive(Default)]
pub(crate) struct Storage {
    /// The section's type, as its format numbers them.
    pub kind: u32,
    /// The number of a section that it depends on.
    pub link: usize,
    /// Where they are in the file, after any compression header. This must lie within the file.
    pub range: Range<usize>,
    /// How they are compressed, and their size once inflated.
    pub compression: Option<(Codec, u64)>,
    pub inflated: OnceLock<Bytes>,
}

impl Headers {
    pub(crate) fn parse(bytes: &[u8], slice: Option<Arch>) -> Result<Headers, String> {
        match bytes {
            [0x7f, b'E', b'L', b'F', ..] => Headers::parse_elf(bytes),
            [b'M', b'Z', ..] => Headers::parse_pe(bytes),
            [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe | 0xbf, ..] => {
                Headers::parse_macho(bytes, slice)
            }
            [b'#', b'!', ..] => Err("this is a script; debug its interpreter instead".into()),
            [] => Err("the file is empty".into()),
            _ => Err("not in executable format: file format not recognized".into()),
        }
    }

    /// Those of a little-endian file with nothing in it.
    pub(crate) fn new(format: &'static dyn Format, arch: Arch, os: Os) -> Headers {
        Headers {
            format,
            arch,
            os,
            byte_order: ByteOrder::Little,
            is_64_bit: arch.pointer_size() == 8,
            float_argument_size: 0,
            uses_neon: false,
            is_position_independent: false,
            is_unlinked: false,
            entry: FileAddress(0),
            build_id: None,
            interpreter: None,
            segments: Vec::new(),
            dynamic: None,
            program_headers: None,
            tls: None,
            eh_frame_header: None,
            pe: None,
            macho: None,
            sections: Vec::new(),
            storage: Vec::new(),
            has_recovered_sections: false,
            damage: None,
        }
    }

    /// Adds a section that is stored as it is, after the empty one that stands for number 0.
    pub(crate) fn push_section(&mut self, section: Section, stored: Range<usize>) {
        if self.sections.is_empty() {
            self.sections.push(Section::default());
            self.storage.push(Storage::default());
        }
        self.sections.push(section);
        self.storage.push(Storage { range: stored, ..Storage::default() });
    }

    /// The index of the segment whose bytes in the file hold `address`.
    pub(super) fn segment_storing(&self, address: FileAddress) -> Option<usize> {
        self.segments.iter().position(|segment| address - segment.range.start < segment.file_size)
    }

    /// Where `file` has the bytes from `address` to the end of its segment.
    pub(crate) fn stored_from(&self, address: FileAddress, file: &[u8]) -> Option<Range<usize>> {
        let segment = &self.segments[self.segment_storing(address)?];
        let start = segment.file_offset.checked_add(address - segment.range.start)?;
        let end = segment.file_offset.saturating_add(segment.file_size).min(file.len() as u64);
        (start <= end).then_some(start as usize..end as usize)
    }

    pub(crate) fn word_size(&self) -> u8 {
        if self.is_64_bit { 8 } else { 4 }
    }
}
