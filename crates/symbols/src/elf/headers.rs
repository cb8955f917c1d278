//! The file, program and section headers, for either class of ELF.

use std::{ffi::OsStr, ops::Range, os::unix::ffi::OsStrExt, sync::OnceLock};

use object::{
    Endianness, elf,
    read::elf::{CompressionHeader, FileHeader, ProgramHeader, SectionHeader},
};
use scry_target_api::{Arch, ByteOrder, FileAddress, Os};

use super::attributes::{ADVANCED_SIMD, VFP_ARGUMENTS, arm_attribute};
use crate::{
    Section, Segment,
    file::{Codec, Headers, Storage},
};

const LOST_WITH_SECTIONS: &str = "so its debug information and all but its exported symbols are lost";

impl Headers {
    pub(crate) fn parse_elf(bytes: &[u8]) -> Result<Headers, String> {
        match bytes.get(4) {
            Some(&elf::ELFCLASS32) => Headers::parse_class::<elf::FileHeader32<Endianness>>(bytes),
            _ => Headers::parse_class::<elf::FileHeader64<Endianness>>(bytes),
        }
    }

    fn parse_class<Elf: FileHeader<Endian = Endianness>>(bytes: &[u8]) -> Result<Headers, String> {
        let corrupt = |part| move |_| format!("the file is truncated or corrupt within its {part}");
        let header = Elf::parse(bytes).map_err(corrupt("ELF header"))?;
        let endian = header.endian().map_err(corrupt("ELF header"))?;
        if header.e_type(endian) == elf::ET_CORE {
            return Err("this is a core file; give it after its program, or to \"core-file\"".into());
        }
        let arch = match header.e_machine(endian) {
            elf::EM_X86_64 => Arch::X86_64,
            elf::EM_386 => Arch::X86,
            elf::EM_AARCH64 => Arch::Aarch64,
            elf::EM_ARM => Arch::Arm,
            elf::EM_RISCV if header.is_type_64() => Arch::Riscv64,
            elf::EM_RISCV => Arch::Riscv32,
            other => return Err(format!("its architecture (ELF machine {other}) is not supported")),
        };
        let mut headers = Headers {
            byte_order: if header.is_little_endian() { ByteOrder::Little } else { ByteOrder::Big },
            is_64_bit: header.is_type_64(),
            is_position_independent: header.e_type(endian) == elf::ET_DYN,
            float_argument_size: float_argument_size(arch, header.e_flags(endian)),
            is_unlinked: header.e_type(endian) == elf::ET_REL,
            entry: code_address(arch, header.e_entry(endian).into()),
            ..Headers::new(&super::Elf, arch, Os::Linux)
        };
        let programs = header.program_headers(endian, bytes).map_err(corrupt("program headers"))?;
        for program in programs {
            headers.add_segment(program, header.e_phoff(endian).into(), endian, bytes);
        }
        // The loader needs no sections, so a program runs without them.
        match header.sections(endian, bytes) {
            Ok(table) => table.iter().for_each(|section| {
                let name = table.section_name(endian, section).unwrap_or_default();
                headers.add_section(section, &String::from_utf8_lossy(name), endian, bytes);
            }),
            Err(_) => headers.damage = Some(format!("its section headers are corrupt, {LOST_WITH_SECTIONS}")),
        }
        if headers.sections.is_empty() {
            let table_size = u64::from(header.e_shnum(endian)) * u64::from(header.e_shentsize(endian));
            headers.note_truncation(table_size.saturating_add(header.e_shoff(endian).into()), bytes);
            let dynamic = programs.iter().find_map(|program| program.dynamic(endian, bytes).ok()?);
            headers.recover_sections::<Elf>(dynamic.unwrap_or_default(), endian, bytes);
        }
        if arch == Arch::Arm {
            headers.read_arm_attributes(endian, bytes);
        }
        Ok(headers)
    }

    /// Linkers put the section headers last, so they are the first thing that a truncated file lacks.
    fn note_truncation(&mut self, sections_end: u64, bytes: &[u8]) {
        let ends = self.segments.iter().map(|it| it.file_offset.saturating_add(it.file_size));
        let (size, expected) = (bytes.len() as u64, ends.fold(sections_end, u64::max));
        if size < expected {
            self.damage = Some(format!(
                "the file is truncated: it has {size} of {expected} bytes, {LOST_WITH_SECTIONS}"
            ));
        }
    }

    fn read_arm_attributes(&mut self, endian: Endianness, bytes: &[u8]) {
        let Some(index) = self.sections.iter().position(|section| section.name == ".ARM.attributes") else {
            return;
        };
        let attribute = |tag| arm_attribute(&bytes[self.storage[index].range.clone()], endian, tag);
        self.uses_neon = attribute(ADVANCED_SIMD) > Some(0);
        // Older linkers leave this out of the file's flags.
        if attribute(VFP_ARGUMENTS) == Some(1) {
            self.float_argument_size = 8;
        }
    }

    fn add_segment<P>(&mut self, program: &P, headers_offset: u64, endian: Endianness, bytes: &[u8])
    where
        P: ProgramHeader<Endian = Endianness>,
    {
        let start = FileAddress(program.p_vaddr(endian).into());
        let range = start..start + program.p_memsz(endian).into();
        match program.p_type(endian) {
            elf::PT_LOAD => {
                let (file_offset, file_size) = program.file_range(endian);
                if let Some(offset) = headers_offset.checked_sub(file_offset).filter(|&o| o < file_size) {
                    self.program_headers.get_or_insert(start + offset);
                }
                self.segments.push(Segment {
                    range,
                    file_offset,
                    file_size,
                    physical_address: program.p_paddr(endian).into(),
                    writable: program.p_flags(endian) & elf::PF_W != 0,
                    executable: program.p_flags(endian) & elf::PF_X != 0,
                });
            }
            elf::PT_DYNAMIC => self.dynamic = Some(range),
            elf::PT_PHDR => self.program_headers = Some(start),
            elf::PT_TLS => self.tls = Some((range, program.p_align(endian).into())),
            elf::PT_GNU_EH_FRAME => self.eh_frame_header = Some(range),
            _ => {}
        }
        if let Ok(Some(path)) = program.interpreter(endian, bytes) {
            self.interpreter = Some(OsStr::from_bytes(path).into());
        }
        if let Ok(Some(notes)) = program.notes(endian, bytes) {
            self.find_build_id(notes, endian);
        }
    }

    fn add_section<S>(&mut self, section: &S, name: &str, endian: Endianness, bytes: &[u8])
    where
        S: SectionHeader<Endian = Endianness>,
    {
        let within_file = |(offset, size): (u64, u64)| -> Option<Range<usize>> {
            let end = offset.checked_add(size).filter(|&end| end <= bytes.len() as u64)?;
            Some(offset as usize..end as usize)
        };
        let stored = section.file_range(endian).and_then(within_file);
        if stored.is_none() && section.file_range(endian).is_some_and(|(_, size)| size > 0) {
            self.damage.get_or_insert_with(|| format!("its section {name} lies beyond the end of the file"));
        }
        let (mut range, mut compression) = (stored.clone().unwrap_or_default(), None);
        let mut name = name.to_owned();
        if let Ok(Some((header, offset, size))) = section.compression(endian, bytes) {
            let codec = match header.ch_type(endian) {
                elf::ELFCOMPRESS_ZLIB => Codec::Zlib,
                elf::ELFCOMPRESS_ZSTD => Codec::Zstd,
                _ => Codec::Unknown,
            };
            range = within_file((offset, size)).unwrap_or_default();
            compression = Some((codec, header.ch_size(endian).into()));
        } else if let Some(rest) = name.strip_prefix(".zdebug_")
            && let Some(size) = bytes[range.clone()].strip_prefix(b"ZLIB").and_then(<[u8]>::first_chunk)
        {
            name = format!(".debug_{rest}");
            compression = Some((Codec::Zlib, u64::from_be_bytes(*size)));
            range.start += 12;
        }
        if let Ok(Some(notes)) = section.notes(endian, bytes) {
            self.find_build_id(notes, endian);
        }
        let (flags, start): (u64, _) =
            (section.sh_flags(endian).into(), FileAddress(section.sh_addr(endian).into()));
        // `.tbss` has an address, but takes no room there.
        let is_tls_template = flags & u64::from(elf::SHF_TLS) != 0 && stored.is_none();
        self.sections.push(Section {
            name,
            range: start..start + section.sh_size(endian).into(),
            file_offset: stored.map(|stored| stored.start as u64),
            allocated: flags & u64::from(elf::SHF_ALLOC) != 0 && !is_tls_template,
            writable: flags & u64::from(elf::SHF_WRITE) != 0,
            executable: flags & u64::from(elf::SHF_EXECINSTR) != 0,
        });
        let (kind, link) = (section.sh_type(endian), section.sh_link(endian) as usize);
        self.storage.push(Storage { kind, link, range, compression, inflated: OnceLock::new() });
    }

    fn find_build_id<Elf>(&mut self, mut notes: object::read::elf::NoteIterator<'_, Elf>, endian: Endianness)
    where
        Elf: FileHeader<Endian = Endianness>,
    {
        while let (None, Ok(Some(note))) = (&self.build_id, notes.next()) {
            if note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID {
                self.build_id = Some(note.desc().to_vec()).filter(|id| !id.is_empty());
            }
        }
    }
}

fn float_argument_size(arch: Arch, flags: u32) -> u64 {
    match (arch, flags & elf::EF_RISCV_FLOAT_ABI) {
        (Arch::Arm, _) if flags & elf::EF_ARM_ABI_FLOAT_HARD != 0 => 8,
        (Arch::Riscv64 | Arch::Riscv32, elf::EF_RISCV_FLOAT_ABI_SINGLE) => 4,
        (Arch::Riscv64 | Arch::Riscv32, elf::EF_RISCV_FLOAT_ABI_DOUBLE) => 8,
        (Arch::Riscv64 | Arch::Riscv32, elf::EF_RISCV_FLOAT_ABI_QUAD) => 16,
        _ => 0,
    }
}

/// The address of an instruction, without the bit that marks Thumb code.
pub(super) fn code_address(arch: Arch, value: u64) -> FileAddress {
    FileAddress(if arch == Arch::Arm { value & !1 } else { value })
}
