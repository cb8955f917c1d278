//! The objects in which a JIT compiler describes the code that it has generated.
//!
//! Such an object is in the program's memory, and has no segments: each section's header says where that
//! section went. LLVM hands over its compiler's output with nothing else changed, so the relocations in
//! the debug information are still to be applied.

use std::{path::Path, sync::Arc};

use object::{
    Endianness, elf,
    read::elf::{FileHeader, Rel, Rela, SectionHeader, Sym},
};
use scry_target_api::{Arch, FileAddress};

use crate::{
    Error, Result, Segment, debug_files,
    file::{Headers, ObjectFile},
    mapping::Bytes,
    options::Environment,
};

/// One word to be filled in.
struct Patch {
    /// Where it is in the file.
    at: usize,
    size: usize,
    value: u64,
    /// Whether the word holds an addend.
    adds: bool,
}

impl ObjectFile {
    pub(crate) fn of_generated_code(
        name: &Path,
        mut bytes: Vec<u8>,
        environment: &Arc<Environment>,
    ) -> Result<ObjectFile> {
        let format_error = |reason| Error::Format { path: name.into(), reason };
        let headers = Headers::parse_elf(&bytes).map_err(format_error)?;
        if headers.is_unlinked {
            relocate(&headers, &mut bytes).map_err(format_error)?;
        }
        let mut file = ObjectFile::parse(name, Bytes::Owned(bytes), environment)?;
        // ART merges its older objects, and compresses the result into an otherwise empty one.
        if !file.headers.sections.iter().any(|section| section.allocated) {
            file = debug_files::embedded_symbols(&file).unwrap_or(file);
        }
        let Headers { sections, segments, .. } = &mut file.headers;
        sections.iter_mut().for_each(|section| {
            section.allocated &= section.range.start != FileAddress(0) && !section.range.is_empty()
        });
        // Its entries are not relocated, so they would describe other code.
        sections.iter_mut().filter(|it| it.name == ".ARM.exidx").for_each(|it| it.file_offset = None);
        // No byte is taken from the object: only the program's memory has the code as it runs.
        *segments = (sections.iter().filter(|section| section.allocated))
            .map(|section| Segment {
                range: section.range.clone(),
                file_offset: 0,
                file_size: 0,
                physical_address: section.range.start.0,
                writable: true,
                executable: section.executable,
            })
            .collect();
        file.headers.program_headers = None;
        Ok(file)
    }
}

/// The size of the word that a relocation fills in, and whether that is a distance from the word itself.
fn relocation_form(arch: Arch, kind: u32) -> Option<(usize, bool)> {
    Some(match (arch, kind) {
        (Arch::X86_64, elf::R_X86_64_64) | (Arch::Aarch64, elf::R_AARCH64_ABS64) => (8, false),
        (Arch::X86_64, elf::R_X86_64_PC64) | (Arch::Aarch64, elf::R_AARCH64_PREL64) => (8, true),
        (Arch::X86_64, elf::R_X86_64_32 | elf::R_X86_64_32S)
        | (Arch::Aarch64, elf::R_AARCH64_ABS32)
        | (Arch::X86, elf::R_386_32)
        | (Arch::Arm, elf::R_ARM_ABS32) => (4, false),
        (Arch::X86_64, elf::R_X86_64_PC32)
        | (Arch::Aarch64, elf::R_AARCH64_PREL32)
        | (Arch::X86, elf::R_386_PC32)
        | (Arch::Arm, elf::R_ARM_REL32) => (4, true),
        _ => return None,
    })
}

fn relocate(headers: &Headers, bytes: &mut [u8]) -> std::result::Result<(), String> {
    let patches = match headers.is_64_bit {
        true => read_patches::<elf::FileHeader64<Endianness>>(headers, bytes),
        false => read_patches::<elf::FileHeader32<Endianness>>(headers, bytes),
    };
    for Patch { at, size, value, adds } in patches.map_err(|error| error.to_string())? {
        let word = &mut bytes[at..at + size];
        let addend = if adds { headers.byte_order.decode(word) as u64 } else { 0 };
        word.copy_from_slice(&headers.byte_order.encode(value.wrapping_add(addend).into(), size));
    }
    Ok(())
}

/// The relocations of the sections that a debugger reads.
fn read_patches<Elf: FileHeader<Endian = Endianness>>(
    headers: &Headers,
    bytes: &[u8],
) -> std::result::Result<Vec<Patch>, Box<dyn std::error::Error>> {
    let header = Elf::parse(bytes)?;
    let endian = header.endian()?;
    let table = header.sections(endian, bytes)?;
    let symbols = table.symbols(endian, bytes, elf::SHT_SYMTAB)?;
    let mut patches = Vec::new();
    for section in table.iter().filter(|it| matches!(it.sh_type(endian), elf::SHT_REL | elf::SHT_RELA)) {
        let index = section.sh_info(endian) as usize;
        let Some((target, storage)) = headers.sections.get(index).zip(headers.storage.get(index)) else {
            continue;
        };
        if !(target.name.starts_with(".debug_") || target.name == ".eh_frame") {
            continue;
        }
        if storage.compression.is_some() {
            return Err(format!("{} is compressed, and yet to be relocated", target.name).into());
        }
        let plain = section.rel(endian, bytes)?.map_or(&[][..], |(entries, _)| entries).iter();
        let plain = plain.map(|it| (it.r_offset(endian).into(), it.r_type(endian), it.r_sym(endian), None));
        let full = section.rela(endian, bytes)?.map_or(&[][..], |(entries, _)| entries).iter().map(|it| {
            let addend: i64 = it.r_addend(endian).into();
            (it.r_offset(endian).into(), it.r_type(endian, false), it.r_sym(endian, false), Some(addend))
        });
        for (offset, kind, symbol, addend) in plain.chain(full) {
            let Some((size, is_relative)) = relocation_form(headers.arch, kind) else {
                // Among variables it is a thread-local's offset. Anywhere else it would misplace code.
                if kind == 0 || target.name == ".debug_info" {
                    continue;
                }
                return Err(format!("relocation type {kind} in {} is not supported", target.name).into());
            };
            if u64::saturating_add(offset, size as u64) > storage.range.len() as u64 {
                return Err(format!("a relocation lies outside {}", target.name).into());
            }
            let symbol = symbols.symbols().get(symbol as usize).ok_or("a relocation names no symbol")?;
            let home = headers.sections.get(usize::from(symbol.st_shndx(endian)));
            let address =
                home.map_or(FileAddress(0), |home| home.range.start) + symbol.st_value(endian).into();
            let origin = if is_relative { target.range.start + offset } else { FileAddress(0) };
            let value = (address - origin).wrapping_add_signed(addend.unwrap_or(0));
            patches.push(Patch {
                at: storage.range.start + offset as usize,
                size,
                value,
                adds: addend.is_none(),
            });
        }
    }
    Ok(patches)
}
