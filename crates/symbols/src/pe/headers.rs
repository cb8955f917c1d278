//! The headers and the section table of a PE image, of 32 or 64 bits.

use object::{
    LittleEndian as LE, pe, pod,
    read::pe::{DataDirectories, ImageNtHeaders, ImageOptionalHeader, SectionTable, optional_header_magic},
};
use scry_target_api::{Arch, ByteOrder, FileAddress, Os};

use crate::{
    Section, Segment,
    file::{Headers, string_at},
};

/// What only PE images have.
pub(crate) struct PeHeaders {
    pub base: FileAddress,
    /// Its size in memory.
    pub size: u32,
    pub file_header: pe::ImageFileHeader,
    /// The relative address and the size of each table.
    pub directories: Vec<(u32, u32)>,
    pub tls_index: Option<FileAddress>,
    /// Where the linker wrote its PDB. The build id is that file's GUID and age, as they are stored.
    pub pdb_path: Option<String>,
}

fn corrupt(error: object::Error) -> String {
    format!("the file is truncated or corrupt ({error})")
}

impl Headers {
    pub(crate) fn parse_pe(bytes: &[u8]) -> Result<Headers, String> {
        match optional_header_magic(bytes).map_err(corrupt)? {
            pe::IMAGE_NT_OPTIONAL_HDR32_MAGIC => parse::<pe::ImageNtHeaders32>(bytes),
            _ => parse::<pe::ImageNtHeaders64>(bytes),
        }
    }
}

fn parse<Pe: ImageNtHeaders>(bytes: &[u8]) -> Result<Headers, String> {
    let mut offset = pe::ImageDosHeader::parse(bytes).map_err(corrupt)?.nt_headers_offset().into();
    let (nt, directories) = Pe::parse(bytes, &mut offset).map_err(corrupt)?;
    let (table, optional) = (nt.sections(bytes, offset).map_err(corrupt)?, nt.optional_header());
    let arch = match nt.file_header().machine.get(LE) {
        pe::IMAGE_FILE_MACHINE_AMD64 => Arch::X86_64,
        pe::IMAGE_FILE_MACHINE_I386 => Arch::X86,
        pe::IMAGE_FILE_MACHINE_ARM64 => Arch::Aarch64,
        other => return Err(format!("its architecture (PE machine {other:#x}) is not supported")),
    };
    let base = FileAddress(optional.image_base());
    let mut headers = Headers {
        is_position_independent: nt.file_header().characteristics.get(LE) & pe::IMAGE_FILE_RELOCS_STRIPPED
            == 0,
        entry: base + u64::from(optional.address_of_entry_point()),
        ..Headers::new(&super::Pe, arch, Os::Windows)
    };
    let size = u64::from(optional.size_of_headers());
    headers.segments.push(Segment {
        range: base..base + size,
        file_offset: 0,
        file_size: size,
        physical_address: base.0,
        writable: false,
        executable: false,
    });
    // Names longer than eight bytes, as DWARF's are, are kept with those of the symbols.
    let strings = nt.symbols(bytes).unwrap_or_default().strings();
    for section in table.iter() {
        let name = String::from_utf8_lossy(section.name(strings).unwrap_or(section.raw_name()));
        add_section(&mut headers, base, section, &name, bytes.len());
    }
    let pdb = pdb_reference(bytes, &directories, &table);
    headers.build_id = pdb.as_ref().map(|(id, _)| id.to_vec());
    let tls = directories.get(pe::IMAGE_DIRECTORY_ENTRY_TLS).and_then(|tls| tls.data(bytes, &table).ok());
    let tls_word = |index| Some(ByteOrder::Little.decode(tls?.chunks_exact(arch.pointer_size()).nth(index)?));
    let [start, end, tls_index] = [0, 1, 2].map(|index| tls_word(index).map(|word| FileAddress(word as u64)));
    headers.tls = start.zip(end).map(|(start, end)| (start..end, 1));
    headers.pe = Some(Box::new(PeHeaders {
        base,
        size: optional.size_of_image(),
        file_header: *nt.file_header(),
        directories: directories.iter().map(pe::ImageDataDirectory::address_range).collect(),
        tls_index,
        // GNU's linker writes such a record with no path, only to give the image a build id.
        pdb_path: pdb.map(|(_, path)| String::from_utf8_lossy(path).into_owned()).filter(|p| !p.is_empty()),
    }));
    Ok(headers)
}

fn add_section(
    headers: &mut Headers,
    base: FileAddress,
    section: &pe::ImageSectionHeader,
    name: &str,
    length: usize,
) {
    let ((offset, size), (file_offset, file_size)) = (section.pe_address_range(), section.pe_file_range());
    let start = base + u64::from(offset);
    let (range, flags) = (start..start + u64::from(size), section.characteristics.get(LE));
    let (writable, executable) =
        (flags & pe::IMAGE_SCN_MEM_WRITE != 0, flags & pe::IMAGE_SCN_MEM_EXECUTE != 0);
    let stored = file_offset as usize..file_offset as usize + file_size as usize;
    if stored.end > length {
        headers.damage.get_or_insert_with(|| format!("the file is truncated within {name}"));
    }
    let stored = Some(stored).filter(|stored| !stored.is_empty() && stored.end <= length);
    headers.segments.push(Segment {
        range: range.clone(),
        file_offset: file_offset.into(),
        file_size: file_size.into(),
        physical_address: start.0,
        writable,
        executable,
    });
    let (file_offset, allocated) =
        (stored.as_ref().map(|_| file_offset.into()), !name.starts_with(".debug_"));
    let section = Section { name: name.into(), range, file_offset, allocated, writable, executable };
    headers.push_section(section, stored.unwrap_or_default());
}

/// The GUID and the age of the image's PDB, and its path.
fn pdb_reference<'a>(
    bytes: &'a [u8],
    directories: &DataDirectories<'a>,
    table: &SectionTable<'a>,
) -> Option<(&'a [u8; 20], &'a [u8])> {
    let entries = directories.get(pe::IMAGE_DIRECTORY_ENTRY_DEBUG)?.data(bytes, table).ok()?;
    let entries = pod::slice_from_all_bytes::<pe::ImageDebugDirectory>(entries).ok()?;
    let entry = entries.iter().find(|entry| entry.typ.get(LE) == pe::IMAGE_DEBUG_TYPE_CODEVIEW)?;
    let record = bytes.get(entry.pointer_to_raw_data.get(LE) as usize..)?.strip_prefix(b"RSDS")?;
    let (id, path) = record.split_first_chunk()?;
    Some((id, string_at(path, 0)?))
}
