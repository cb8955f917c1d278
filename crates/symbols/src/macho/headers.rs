//! Universal files, and the load commands of each slice.

use std::{ops::Range, sync::OnceLock};

use object::{
    LittleEndian as LE, macho,
    read::macho::{FatArch, LoadCommandVariant, MachHeader, MachOFatFile, Section as _, Segment as _},
};
use scry_target_api::{Arch, FileAddress, Os, darwin};

use super::MachO;
use crate::{
    Section, Segment,
    file::{Headers, string_at},
};

pub(super) type Header = macho::MachHeader64<LE>;

/// What only Mach-O's load commands say. Ranges are of the whole file, and may lie outside it.
#[derive(Default)]
pub(crate) struct MachHeaders {
    /// Where the header is loaded. Many tables count from it.
    pub header: FileAddress,
    pub(super) is_slice: bool,
    pub(super) symbols: Range<usize>,
    pub(super) strings: Range<usize>,
    pub(super) local_symbols: u32,
    pub(super) indirect_symbols: Range<usize>,
    pub(super) function_starts: Range<usize>,
    pub(super) chained_fixups: Range<usize>,
    /// Its address and its file offset, by which the tables above are found in memory.
    pub(super) link_edit: Option<(FileAddress, u64)>,
    /// Whether the linker was allowed to rewrite more instructions than have relocations.
    pub(super) has_linker_hints: bool,
    /// From section number 1 on, each with the file offset of its relocations.
    pub(super) sections: Vec<(macho::Section64<LE>, usize)>,
    pub(super) functions: OnceLock<Vec<FileAddress>>,
    pub(super) has_debug_map: OnceLock<bool>,
    /// For each of the loaded segments that has chained fixups, its bytes with those applied.
    pub(super) fixed: OnceLock<Vec<Option<Vec<u8>>>>,
}

fn damaged(error: object::Error) -> String {
    format!("the Mach-O headers are damaged: {error}")
}

/// Where each slice of a universal file is, or else all of the file.
pub(super) fn slice_ranges(bytes: &[u8]) -> Result<Vec<Range<usize>>, String> {
    fn list<A: FatArch>(bytes: &[u8]) -> object::Result<Vec<Range<usize>>> {
        let range = |arch: &A| span(0, arch.file_range().0, arch.file_range().1);
        Ok(MachOFatFile::<A>::parse(bytes)?.arches().iter().map(range).collect())
    }
    match bytes {
        [0xca, 0xfe, 0xba, 0xbe, ..] => list::<macho::FatArch32>(bytes).map_err(damaged),
        [0xca, 0xfe, 0xba, 0xbf, ..] => list::<macho::FatArch64>(bytes).map_err(damaged),
        _ => Ok(std::iter::once(0..bytes.len()).collect()),
    }
}

pub(super) fn slices(bytes: &[u8]) -> Result<Vec<Result<Headers, String>>, String> {
    // Java's class files have the same magic number, and then a version that is higher than this.
    const MOST_SLICES: usize = 40;
    let ranges = slice_ranges(bytes)?;
    if ranges.len() > MOST_SLICES {
        return Err("not in executable format: file format not recognized".into());
    }
    Ok(ranges.into_iter().map(|range| parse_slice(bytes, range.start)).collect())
}

fn span(base: usize, offset: impl Into<u64>, size: impl Into<u64>) -> Range<usize> {
    let start = base.saturating_add(offset.into() as usize);
    start..start.saturating_add(size.into() as usize)
}

impl Headers {
    /// Of a universal file this takes the slice for `wanted`, or else for this machine, or else the first.
    pub(crate) fn parse_macho(bytes: &[u8], wanted: Option<Arch>) -> Result<Headers, String> {
        let host = if cfg!(target_arch = "x86_64") { Arch::X86_64 } else { Arch::Aarch64 };
        let rank = |slice: &Result<Headers, String>| {
            slice.as_ref().map_or((true, true, true), |it| (false, Some(it.arch) != wanted, it.arch != host))
        };
        slices(bytes)?.into_iter().min_by_key(rank).unwrap_or(Err("the universal file has no slices".into()))
    }
}

fn parse_slice(file: &[u8], base: usize) -> Result<Headers, String> {
    let bytes = file.get(base..).ok_or("the universal file is truncated")?;
    match bytes {
        [0xcf, 0xfa, 0xed, 0xfe, ..] => {}
        [b'!', b'<', b'a', ..] => return Err("this is an archive; link it into a program first".into()),
        _ => return Err("only 64-bit Mach-O files for x86-64 and arm64 are supported".into()),
    }
    let header = Header::parse(bytes, 0).map_err(damaged)?;
    let unknown = || format!("the Mach-O file's processor, {:#x}, is not supported", header.cputype(LE));
    let mut headers = Headers::new(&MachO, darwin::arch(header.cputype(LE)).ok_or_else(unknown)?, Os::Darwin);
    let kind = header.filetype(LE);
    if kind == macho::MH_CORE {
        return Err("this is a core file, not a program; use \"core-file\"".into());
    }
    headers.is_unlinked = kind == macho::MH_OBJECT;
    headers.is_position_independent = kind != macho::MH_EXECUTE || header.flags(LE) & macho::MH_PIE != 0;
    let mut own = MachHeaders { is_slice: base != 0, ..MachHeaders::default() };
    let mut entry_offset = None;
    let mut commands = header.load_commands(LE, bytes, 0).map_err(damaged)?;
    while let Some(command) = commands.next().map_err(damaged)? {
        match command.variant().map_err(damaged)? {
            LoadCommandVariant::Segment64(segment, sections) => {
                let sections = segment.sections(LE, sections).map_err(damaged)?;
                add_segment(&mut headers, &mut own, segment, sections, base..file.len());
            }
            LoadCommandVariant::Symtab(table) => {
                own.symbols = span(base, table.symoff.get(LE), u64::from(table.nsyms.get(LE)) * 16);
                own.strings = span(base, table.stroff.get(LE), table.strsize.get(LE));
            }
            LoadCommandVariant::Dysymtab(table) => {
                own.local_symbols = table.nlocalsym.get(LE);
                let size = u64::from(table.nindirectsyms.get(LE)) * 4;
                own.indirect_symbols = span(base, table.indirectsymoff.get(LE), size);
            }
            LoadCommandVariant::LinkeditData(data) => {
                let range = span(base, data.dataoff.get(LE), data.datasize.get(LE));
                match command.cmd() {
                    macho::LC_FUNCTION_STARTS => own.function_starts = range,
                    macho::LC_DYLD_CHAINED_FIXUPS => own.chained_fixups = range,
                    macho::LC_LINKER_OPTIMIZATION_HINT => own.has_linker_hints = true,
                    _ => {}
                }
            }
            LoadCommandVariant::Uuid(uuid) => headers.build_id = Some(uuid.uuid.to_vec()),
            LoadCommandVariant::EntryPoint(main) => entry_offset = Some(main.entryoff.get(LE)),
            // Kernels and dyld itself start from a thread's state: a flavor, a count, and the registers.
            LoadCommandVariant::Thread(_, state) => {
                let pc = 8 + 8 * if headers.arch == Arch::X86_64 { 16 } else { 32 };
                let pc = state.get(pc..).and_then(<[u8]>::first_chunk);
                headers.entry = FileAddress(pc.copied().map_or(0, u64::from_le_bytes));
            }
            LoadCommandVariant::LoadDylinker(dylinker) => {
                let name = command.string(LE, dylinker.name).map_err(damaged)?;
                headers.interpreter = Some(String::from_utf8_lossy(name).into_owned().into());
            }
            _ => {}
        }
    }
    headers.entry = entry_offset.map_or(headers.entry, |offset| own.header + offset);
    if own.strings.end > file.len() {
        headers.damage = Some("the file is truncated".into());
    }
    headers.macho = Some(Box::new(own));
    Ok(headers)
}

/// `file` runs from the start of the slice to the end of the file.
fn add_segment(
    headers: &mut Headers,
    own: &mut MachHeaders,
    segment: &macho::SegmentCommand64<LE>,
    sections: &[macho::Section64<LE>],
    file: Range<usize>,
) {
    let (start, protection) = (FileAddress(segment.vmaddr(LE)), segment.initprot(LE));
    let writable = protection & macho::VM_PROT_WRITE != 0;
    match segment.name() {
        b"__LINKEDIT" => own.link_edit = Some((start, segment.fileoff(LE))),
        b"__PAGEZERO" | b"__DWARF" => {}
        name => {
            if name == b"__TEXT" {
                own.header = start;
            }
            headers.segments.push(Segment {
                range: start..FileAddress(start.0.saturating_add(segment.vmsize(LE))),
                file_offset: segment.fileoff(LE).saturating_add(file.start as u64),
                file_size: segment.filesize(LE).min(segment.vmsize(LE)),
                physical_address: start.0,
                writable,
                executable: protection & macho::VM_PROT_EXECUTE != 0,
            });
        }
    }
    for section in sections {
        let start = FileAddress(section.addr(LE));
        // A dSYM describes the program's sections and has the bytes of few.
        let stored = section.file_range(LE).filter(|&(offset, _)| offset != 0);
        let stored =
            stored.map(|(offset, size)| span(file.start, offset, size)).filter(|it| it.end <= file.end);
        let code = macho::S_ATTR_PURE_INSTRUCTIONS | macho::S_ATTR_SOME_INSTRUCTIONS;
        let described = Section {
            name: section_name(section),
            range: start..FileAddress(start.0.saturating_add(section.size(LE))),
            file_offset: stored.as_ref().map(|range| range.start as u64),
            allocated: section.flags(LE) & macho::S_ATTR_DEBUG == 0 && section.segment_name() != b"__DWARF",
            writable,
            executable: section.flags(LE) & code != 0,
        };
        headers.push_section(described, stored.unwrap_or_default());
        own.sections.push((*section, file.start.saturating_add(section.reloff(LE) as usize)));
    }
}

/// The sections that ELF has too go by their names there.
fn section_name(section: &macho::Section64<LE>) -> String {
    let text = |name: &[u8]| String::from_utf8_lossy(string_at(name, 0).unwrap_or(name)).into_owned();
    match (&*text(section.segment_name()), &*text(section.name())) {
        ("__DWARF", "__debug_str_offs") => ".debug_str_offsets".into(),
        ("__DWARF", name)
        | ("__TEXT", name @ ("__text" | "__eh_frame"))
        | ("__DATA", name @ ("__data" | "__bss")) => name.replacen("__", ".", 1),
        (segment, name) => format!("{segment}.{name}"),
    }
}
