//! A PDB file as numbered streams, and the directory of its units.

use std::{
    fmt, io,
    ops::{Deref, Range},
    path::Path,
    sync::{Arc, Mutex},
};

use pdb::{FallibleIterator, PDB, SourceSlice, SourceView, StreamIndex};

use super::records::Cursor;
use crate::{mapping::Bytes, options::Environment};

pub(super) const TYPES_STREAM: u16 = 2;
pub(super) const IDS_STREAM: u16 = 4;
const INFO_STREAM: u16 = 1;
const DIRECTORY_STREAM: u16 = 3;
const NO_STREAM: u16 = u16::MAX;

pub(super) type Stream = Box<dyn Deref<Target = [u8]> + Send + Sync>;

pub(super) struct Container(Mutex<PDB<'static, Part>>);

/// What the linker recorded about the whole program.
pub(super) struct Directory {
    /// The GUID and the age, as an image stores them.
    pub id: Vec<u8>,
    pub units: Vec<UnitHeader>,
    pub contributions: Vec<pdb::DBISectionContribution>,
    pub globals_stream: u16,
    /// Whether a tool moved the code about after linking, so that no address here is the image's.
    pub is_reordered: bool,
}

/// Where the debug information of one object file is.
pub(super) struct UnitHeader {
    pub object_name: String,
    pub stream: u16,
    pub symbols_size: usize,
    pub subsections: Range<usize>,
}

/// What is missing from a file that has fewer blocks than its first one says.
fn truncation(bytes: &[u8]) -> Option<String> {
    let mut header = Cursor(bytes.strip_prefix(b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0")?);
    let (block_size, _free_map, blocks) = (header.u32()?, header.u32()?, header.u32()?);
    let (size, expected) = (bytes.len() as u64, u64::from(block_size) * u64::from(blocks));
    (size < expected).then(|| format!("the file is truncated: it has {size} of {expected} bytes"))
}

impl Container {
    pub(super) fn open(path: &Path, environment: &Environment) -> Result<(Container, Directory), String> {
        let (bytes, _) = environment.read(path).map_err(|error| error.to_string())?;
        let truncation = truncation(&bytes);
        let file = Part { range: 0..bytes.len(), bytes: Arc::new(bytes) };
        let opened = PDB::open(file).and_then(|mut pdb| Ok((read_directory(&mut pdb)?, pdb)));
        let (directory, pdb) = opened.map_err(|error| {
            truncation.clone().unwrap_or(format!("it is not a PDB, or is damaged ({error})"))
        })?;
        if let Some(truncation) = truncation {
            environment.warn(format!("{}: {truncation}", path.display()));
        }
        Ok((Container(Mutex::new(pdb)), directory))
    }

    pub(super) fn stream(&self, number: u16) -> Result<Stream, String> {
        match crate::lock(&self.0).raw_stream(StreamIndex(number)) {
            Ok(Some(stream)) => Ok(Box::new(stream)),
            Ok(None) => Ok(Box::new(Vec::new())),
            Err(error) => Err(format!("stream {number} is damaged ({error})")),
        }
    }

    /// The number of the stream that holds the names of source files.
    pub(super) fn names_stream(&self) -> Option<u16> {
        let stream = self.stream(INFO_STREAM).ok()?;
        let mut info = Cursor(&stream).after(28)?;
        let names = info.u32().and_then(|size| info.take(size as usize))?;
        // A hash table follows: its size and capacity, two sets of bits, and then its pairs.
        info.take(8)?;
        for _ in 0..2 {
            info.u32().and_then(|words| info.take(words as usize * 4))?;
        }
        let mut pairs = std::iter::from_fn(|| info.u32().zip(info.u32()));
        let is_wanted =
            |name: u32| names.after(name as usize).and_then(|mut name| name.bytes()) == Some(b"/names");
        pairs.find(|&(name, _)| is_wanted(name)).map(|(_, stream)| stream as u16)
    }
}

fn read_directory(pdb: &mut PDB<'static, Part>) -> pdb::Result<Directory> {
    let (info, debug) = (pdb.pdb_information()?, pdb.debug_information()?);
    // Tools that add to a PDB raise the age in its header, but not the one that the linker wrote.
    let id = [&info.guid.to_bytes_le()[..], &debug.age().unwrap_or(info.age).to_le_bytes()].concat();
    let units = debug.modules()?.map(|module| {
        let (info, object_name) = (module.info(), module.module_name().into_owned());
        let start = info.symbols_size as usize + info.lines_size as usize;
        let subsections = start..start + info.c13_lines_size as usize;
        Ok(UnitHeader {
            object_name,
            stream: info.stream.0,
            symbols_size: info.symbols_size as usize,
            subsections,
        })
    });
    let stream = pdb.raw_stream(StreamIndex(DIRECTORY_STREAM))?.ok_or(pdb::Error::UnexpectedEof)?;
    let header = Cursor(&stream);
    Ok(Directory {
        id,
        units: units.collect()?,
        contributions: debug.section_contributions().and_then(FallibleIterator::collect).unwrap_or_default(),
        globals_stream: header.after(20).and_then(|mut at| at.u16()).unwrap_or(NO_STREAM),
        is_reordered: reordering_stream(header).is_some_and(|stream| stream != NO_STREAM),
    })
}

/// The fifth of the optional streams, whose numbers follow every other part of the directory.
fn reordering_stream(header: Cursor<'_>) -> Option<u16> {
    let size_at = |offset| Some(header.after(offset)?.u32()? as usize);
    let parts: usize = [24, 28, 32, 36, 40, 52].into_iter().map(size_at).sum::<Option<_>>()?;
    header.after(64 + parts)?.take(size_at(48)?)?.after(8)?.u16()
}

/// The file, or a stream of it. Only a stream whose pages are scattered is copied.
struct Part {
    bytes: Arc<Bytes>,
    range: Range<usize>,
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Part({:?})", self.range)
    }
}

impl SourceView<'static> for Part {
    fn as_slice(&self) -> &[u8] {
        &self.bytes[self.range.clone()]
    }
}

impl pdb::Source<'static> for Part {
    fn view(&mut self, slices: &[SourceSlice]) -> io::Result<Box<dyn SourceView<'static> + Send + Sync>> {
        let ranges: Vec<_> =
            slices.iter().map(|slice| slice.offset as usize..slice.offset as usize + slice.size).collect();
        let (length, total) = (self.bytes.len(), ranges.iter().map(Range::len).sum());
        if total > length || ranges.iter().any(|range| range.end > length) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if let [range] = &ranges[..] {
            return Ok(Box::new(Part { bytes: self.bytes.clone(), range: range.clone() }));
        }
        let pieces: Vec<_> = ranges.into_iter().map(|range| &self.bytes[range]).collect();
        Ok(Box::new(Part { bytes: Arc::new(Bytes::Owned(pieces.concat())), range: 0..total }))
    }
}
