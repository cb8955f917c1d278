//! Opening an object file of the debug map, and working out where the linker put its parts.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use object::{LittleEndian as LE, macho, read::archive::ArchiveFile};
use rustc_hash::FxHashMap;
use scry_target_api::{Arch, FileAddress};

use super::{
    headers::slice_ranges,
    stabs::Input,
    symbols::{address_of, entries, is_defined},
};
use crate::{
    AddressRange,
    dwarf::{Dwarf, Placements},
    file::ObjectFile,
    mapping::Bytes,
};

/// Where a common variable, which has no place in its object file, is taken to be. Each symbol of the file
/// has 4 GiB of its own from here on.
const COMMON: u64 = 1 << 62;

fn common_address(symbol_index: usize) -> FileAddress {
    FileAddress(COMMON + ((symbol_index as u64) << 32))
}

/// The archives that have been opened, since many inputs may be members of one.
#[derive(Default)]
pub(super) struct Archives(Mutex<FxHashMap<PathBuf, Arc<Bytes>>>);

/// The archive and the member in `archive(member)`, or else just the file.
fn split(path: &Path) -> (&Path, Option<&[u8]>) {
    let text = path.as_os_str().as_bytes();
    match text.strip_suffix(b")").and_then(|text| Some(text.split_at(memchr::memrchr(b'(', text)?))) {
        Some((archive, member)) => (Path::new(OsStr::from_bytes(archive)), Some(&member[1..])),
        None => (path, None),
    }
}

/// The file under its recorded name, or else under some tail of that near the binary, which has moved with it.
fn locate(binary: &ObjectFile, recorded: &Path) -> Option<PathBuf> {
    let binary = std::path::absolute(&binary.path).ok()?;
    let parts: Vec<_> = recorded.iter().filter(|&part| part != "/").collect();
    let tails = (0..parts.len()).map(|skipped| parts[skipped..].iter().collect::<PathBuf>());
    let moved =
        tails.flat_map(|tail| binary.ancestors().skip(1).take(2).map(move |folder| folder.join(&tail)));
    std::iter::once(recorded.to_owned()).chain(moved).find(|path| path.is_file())
}

/// Each member of this name, in any slice, with the time when it was changed.
fn members<'a>(archive: &'a [u8], name: &[u8]) -> Vec<(&'a [u8], u64)> {
    let slices = slice_ranges(archive).unwrap_or_default().into_iter().filter_map(|range| archive.get(range));
    let in_slice = |slice: &'a [u8]| {
        let all =
            ArchiveFile::parse(slice).into_iter().flat_map(|archive| archive.members().map_while(Result::ok));
        let named = all.filter(|member| member.name() == name);
        named
            .filter_map(|member| Some((member.data(slice).ok()?, member.date().unwrap_or(0))))
            .collect::<Vec<_>>()
    };
    slices.flat_map(in_slice).collect()
}

/// The debug information of one input, or a clause that says why there is none.
pub(super) fn open(
    binary: &Arc<ObjectFile>,
    input: &Input,
    archives: &Archives,
) -> Result<Arc<Dwarf>, String> {
    let (recorded, member) = split(&input.path);
    let path = locate(binary, recorded).ok_or("is missing")?;
    let unreadable = |error: &dyn std::fmt::Display| format!("cannot be read ({error})");
    let metadata = fs::metadata(&path).map_err(|error| unreadable(&error))?;
    let read = || binary.environment.read(&path).map(|(bytes, _)| bytes).map_err(|it| unreadable(&it));
    let candidates = match member {
        None => vec![(read()?, metadata.mtime() as u64)],
        Some(name) => {
            let known = crate::lock(&archives.0).get(&path).cloned();
            let archive = known.map_or_else(|| read().map(Arc::new), Ok)?;
            crate::lock(&archives.0).insert(path.clone(), archive.clone());
            members(&archive, name)
                .into_iter()
                .map(|(bytes, time)| (Bytes::Owned(bytes.to_vec()), time))
                .collect()
        }
    };
    let linked = fs::metadata(&binary.path).map_or(i64::MAX, |binary| binary.mtime());
    let (mut problem, is_ambiguous) = ("is missing".to_owned(), candidates.len() > 1);
    for (bytes, modified) in candidates {
        let object =
            ObjectFile::parse(&input.path, bytes, &binary.environment).map_err(|error| unreadable(&error))?;
        let Some(object) = object.with_slice(binary.headers.arch, None) else { continue };
        problem = "has changed since the link".into();
        let Some(placements) = placements(binary, input, &object) else { continue };
        // Without a time to go by, the code itself must show that this is the file that was linked.
        let is_same = match input.modified {
            0 => metadata.mtime() < linked && !is_ambiguous || has_same_code(binary, &object, &placements),
            recorded => recorded == modified,
        };
        if !is_same {
            continue;
        }
        if input.modified == 0 && metadata.mtime() > linked.saturating_add(2) {
            let (object, binary_path) = (input.path.display(), binary.path.display());
            binary
                .environment
                .warn(format!("{object} is newer than {binary_path}, so its lines may not match"));
        }
        return Ok(Dwarf::of_input(binary.clone(), Arc::new(with_symbols_resolved(object)), placements));
    }
    Err(problem)
}

/// `None` if the object lacks a function that the map says it has.
fn placements(binary: &ObjectFile, input: &Input, object: &ObjectFile) -> Option<Placements> {
    let mut parts: FxHashMap<_, AddressRange> =
        object.atoms().map(|(it, range)| (object.nlist_name(it), range)).collect();
    for (index, symbol) in object.nlists().iter().enumerate() {
        // An undefined symbol with a value is a common variable of that size.
        if symbol.n_type & (macho::N_STAB | macho::N_TYPE) == macho::N_UNDF && symbol.n_value.get(LE) != 0 {
            let start = common_address(index);
            parts.insert(
                object.nlist_name(symbol),
                start..start + symbol.n_value.get(LE).min(u32::MAX.into()),
            );
        }
    }
    let mut placements = Vec::new();
    for placed in &input.placed {
        match (parts.get(binary.nlist_name(&placed.stab)), placed.size.filter(|&size| size != 0)) {
            (Some(part), size) => {
                let size = size.unwrap_or(u64::MAX).min(part.end - part.start);
                placements.push((part.start..part.start + size, placed.address));
            }
            (None, Some(_)) => return None,
            (None, None) => {}
        }
    }
    // The map lists a common variable under one of the files that have it, or under none.
    if parts.values().any(|part| part.start.0 >= COMMON) {
        let defined = binary
            .nlists()
            .iter()
            .filter(|it| is_defined(it) && it.n_type & (macho::N_EXT | macho::N_PEXT) != 0);
        let common = |it| {
            Some((
                parts.get(binary.nlist_name(it)).filter(|part| part.start.0 >= COMMON)?.clone(),
                address_of(it),
            ))
        };
        placements.extend(defined.filter_map(common));
    }
    Some(Placements::new(placements))
}

/// The relocations of the section with this number.
fn relocations(object: &ObjectFile, number: usize) -> impl Iterator<Item = macho::RelocationInfo> {
    let section = object.headers.macho.as_ref().and_then(|macho| macho.sections.get(number.checked_sub(1)?));
    let listed = section.and_then(|(section, offset)| {
        entries::<macho::Relocation<LE>>(object.bytes().get(*offset..)?)
            .get(..section.nreloc.get(LE) as usize)
    });
    listed.unwrap_or_default().iter().map(|relocation| relocation.info(LE))
}

/// Whether the binary has the object's instructions, apart from those that a linker may change.
fn has_same_code(binary: &ObjectFile, object: &ObjectFile, placements: &Placements) -> bool {
    let is_x86 = binary.headers.arch == Arch::X86_64;
    let has_hints = object.headers.macho.as_ref().is_some_and(|macho| macho.has_linker_hints);
    let mut code = object.headers.sections.iter().enumerate().filter(|(_, section)| section.executable);
    code.all(|(number, section)| {
        let ours = object.contents(number);
        let mut may_differ = vec![false; ours.len()];
        for relocation in relocations(object, number) {
            // x86's linker may also change the operation, which comes before the address.
            let (at, size) = (relocation.r_address as usize, 1 << relocation.r_length);
            let start = at.saturating_sub(if is_x86 { 3 } else { 0 });
            may_differ.iter_mut().take(at + size).skip(start).for_each(|byte| *byte = true);
        }
        let is_load_or_store = |at: usize| ours.get(at | 3).is_some_and(|top| top & 0x0a == 0x08);
        placements.within(section.range.clone()).all(|(part, linked)| {
            let offsets =
                (part.start - section.range.start) as usize..(part.end - section.range.start) as usize;
            let theirs = binary.bytes_at(linked).unwrap_or_default();
            offsets.zip(theirs).all(|(at, byte)| {
                ours.get(at)
                    .is_some_and(|our| our == byte || may_differ[at] || has_hints && is_load_or_store(at))
            })
        })
    })
}

/// DWARF in an object file has its addresses already, except where it must name a symbol.
fn with_symbols_resolved(object: ObjectFile) -> ObjectFile {
    let mut changed: Option<Vec<u8>> = None;
    for number in [".debug_info", ".debug_addr"].into_iter().flat_map(|name| object.sections_named(name)) {
        for relocation in
            relocations(&object, number).filter(|it| it.r_extern && it.r_length == 3 && it.r_type == 0)
        {
            let index = relocation.r_symbolnum as usize;
            let Some(symbol) = object.nlists().get(index) else { continue };
            let address = if is_defined(symbol) { address_of(symbol) } else { common_address(index) };
            let section = &mut changed.get_or_insert_with(|| object.bytes().to_vec())
                [object.headers.storage[number].range.clone()];
            if let Some(word) =
                section.get_mut(relocation.r_address as usize..).and_then(<[u8]>::first_chunk_mut)
            {
                *word = (address + u64::from_le_bytes(*word)).0.to_le_bytes();
            }
        }
    }
    let Some(bytes) = changed else { return object };
    ObjectFile::with_headers(&object.path, Bytes::Owned(bytes), object.headers, &object.environment)
}
