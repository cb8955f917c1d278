//! An image that has no file, read from the memory of a process.
//!
//! The system's libraries exist only in dyld's shared cache, where all have their names in one huge table.
//! Only the headers, the unwind tables, the symbols and their own names are read.

use std::{path::Path, sync::Arc};

use object::{LittleEndian as LE, pod};
use scry_target_api::{FileAddress, LoadAddress};

use super::{headers::Header, symbols::Nlist};
use crate::{
    Error, Module, Options, Result,
    file::{Headers, ObjectFile, string_at},
    mapping::Bytes,
    options::Environment,
};

/// Reads up to so many bytes, and gives those before the first that cannot be read.
type ReadMemory<'a> = dyn FnMut(LoadAddress, usize) -> Vec<u8> + 'a;

const LARGEST_COMMANDS: usize = 1 << 20;
/// The largest of the system's tables take a few tens of megabytes.
const LARGEST_TABLE: usize = 256 << 20;
/// Names that are closer than this are read together, and one that is longer may be lost.
const NAME_REACH: usize = 4096;

/// The header and the load commands of the image at `address`.
fn commands(address: LoadAddress, read: &mut ReadMemory<'_>) -> Result<Vec<u8>, String> {
    let start = read(address, size_of::<Header>());
    let (header, _) =
        pod::from_bytes::<Header>(&start).map_err(|()| format!("cannot read memory at {address}"))?;
    let size = Some(header.sizeofcmds.get(LE) as usize).filter(|&size| size <= LARGEST_COMMANDS);
    let size = size.filter(|_| start.starts_with(&object::macho::MH_MAGIC_64.to_le_bytes()));
    Ok(read(address, start.len() + size.ok_or_else(|| format!("there is no Mach-O header at {address}"))?))
}

/// Gathers the symbols' names from the table at `strings`, and makes the symbols point into what it returns.
fn gather_names(symbols: &mut [Nlist], strings: LoadAddress, read: &mut ReadMemory<'_>) -> Vec<u8> {
    let offset = |symbol: &Nlist| symbol.n_strx.get(LE) as usize;
    let mut sorted: Vec<_> = symbols.iter_mut().collect();
    sorted.sort_unstable_by_key(|symbol| offset(symbol));
    let mut names = vec![0];
    for run in sorted.chunk_by_mut(|a, b| offset(b) - offset(a) < NAME_REACH) {
        let (first, last) = (offset(run[0]), offset(run[run.len() - 1]));
        let text = read(strings + first as u64, (last - first + NAME_REACH).min(LARGEST_TABLE));
        for symbol in run {
            let name = string_at(&text, offset(symbol) - first).filter(|_| names.len() < LARGEST_TABLE);
            symbol.n_strx.set(LE, name.map_or(0, |_| names.len() as u32));
            names.extend(name.into_iter().flatten().chain([&0]));
        }
    }
    names
}

fn image(address: LoadAddress, read: &mut ReadMemory<'_>) -> Result<(Vec<u8>, Headers), String> {
    let mut bytes = commands(address, read)?;
    let mut headers = Headers::parse_macho(&bytes, None)?;
    let Some(own) = &mut headers.macho else { return Err("there is no Mach-O header".into()) };
    let bias = address.0.wrapping_sub(own.header.0);
    let mut append = |more: Vec<u8>| {
        bytes.extend(&more);
        bytes.len() - more.len()..bytes.len()
    };
    headers.damage = None;
    headers.segments.iter_mut().for_each(|segment| segment.file_size = 0);
    for (section, storage) in headers.sections.iter_mut().zip(&mut headers.storage) {
        let is_wanted = [".eh_frame", "__TEXT.__unwind_info"].contains(&&*section.name);
        let size = ((section.range.end - section.range.start) as usize).min(LARGEST_TABLE);
        storage.range =
            append(if is_wanted { read(section.range.start.loaded(bias), size) } else { Vec::new() });
        section.file_offset = is_wanted.then_some(storage.range.start as u64);
    }
    let (start, offset) = own.link_edit.unwrap_or((FileAddress(0), 0));
    let place = |range: &std::ops::Range<usize>| start.loaded(bias) - offset + range.start as u64;
    let mut symbols = read(place(&own.symbols), own.symbols.len().min(LARGEST_TABLE));
    let count = symbols.len() / size_of::<Nlist>();
    let entries = pod::slice_from_bytes_mut(&mut symbols, count).map_or(&mut [][..], |(entries, _)| entries);
    own.strings = append(gather_names(entries, place(&own.strings), read));
    own.symbols = append(symbols);
    for table in [&mut own.indirect_symbols, &mut own.function_starts] {
        *table = append(read(place(table), table.len().min(LARGEST_TABLE)));
    }
    own.chained_fixups = 0..0;
    Ok((bytes, headers))
}

impl Module {
    /// Opens the Mach-O image whose header is at `address`.
    pub fn from_mach_memory(
        name: &Path,
        address: LoadAddress,
        read: &mut ReadMemory<'_>,
        options: &Options,
    ) -> Result<Arc<Module>> {
        let (bytes, headers) =
            image(address, read).map_err(|reason| Error::Format { path: name.into(), reason })?;
        Module::new(ObjectFile::with_headers(name, Bytes::Owned(bytes), headers, &Environment::new(options)))
    }
}
