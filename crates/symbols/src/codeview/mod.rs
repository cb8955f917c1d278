//! CodeView, as linkers gather it into a PDB, lowered to the model one record at a time.
//!
//! Nothing is read before it is asked for. An address leads to a unit, which is one object file's
//! symbols and lines. A name is looked for in the streams of global symbols and of types.
//!
//! The `pdb` crate finds the streams. Records are decoded here, because its decoders panic on damaged
//! ones, drop the line table's stepping markers and know no 128-bit numbers.

mod code;
mod container;
mod globals;
mod kinds;
mod locate;
mod names;
mod publics;
mod records;
mod source;
mod spelling;
mod types;
mod unit;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock, Weak},
};

use rustc_hash::FxHashMap;
use scry_target_api::FileAddress;

pub(crate) use self::spelling::cpp_name;
use self::{
    container::{Container, Directory, Stream},
    records::Cursor,
    types::{Definitions, Table, Viewpoint},
    unit::Unit,
};
use crate::{AddressRange, Function, NameKind, Type, file::ObjectFile, range_map::RangeMap};

/// All the CodeView of one module.
pub(crate) struct CodeView {
    /// For the types that are handed out, which must not keep the files open.
    this: Weak<CodeView>,
    binary: Arc<ObjectFile>,
    path: PathBuf,
    container: Container,
    units: Vec<Unit>,
    /// The runs of code and data, each with the unit that it came from.
    contributions: RangeMap<(AddressRange, u32)>,
    globals_stream: u16,
    globals: OnceLock<Stream>,
    file_names: OnceLock<Stream>,
    type_table: OnceLock<Table>,
    id_table: OnceLock<Table>,
    definitions: OnceLock<Definitions>,
    /// The id that says where each type is written.
    type_sources: OnceLock<FxHashMap<u32, u32>>,
    addressed: OnceLock<globals::Addressed>,
    constants: OnceLock<FxHashMap<Box<[u8]>, i128>>,
    publics: OnceLock<crate::file::SymbolTable>,
    alignments: Mutex<FxHashMap<u32, Option<u64>>>,
    named: Mutex<FxHashMap<(NameKind, String), names::Found>>,
    types: Mutex<FxHashMap<(u32, Viewpoint), Type>>,
    functions: Mutex<FxHashMap<FileAddress, Option<Arc<Function>>>>,
}

impl CodeView {
    fn new(
        binary: &Arc<ObjectFile>,
        path: PathBuf,
        container: Container,
        directory: Directory,
    ) -> Arc<CodeView> {
        let contributions = directory.contributions.iter().filter_map(|part| {
            let start = address(binary, part.offset.section, part.offset.offset)?;
            let range = start..start + u64::from(part.size);
            Some((range.clone(), (range, part.module as u32)))
        });
        Arc::new_cyclic(|this| CodeView {
            this: this.clone(),
            binary: binary.clone(),
            path,
            container,
            contributions: contributions.collect(),
            units: directory.units.into_iter().map(Unit::new).collect(),
            globals_stream: directory.globals_stream,
            globals: OnceLock::new(),
            file_names: OnceLock::new(),
            type_table: OnceLock::new(),
            id_table: OnceLock::new(),
            definitions: OnceLock::new(),
            type_sources: OnceLock::new(),
            addressed: OnceLock::new(),
            constants: OnceLock::new(),
            publics: OnceLock::new(),
            alignments: Mutex::default(),
            named: Mutex::default(),
            types: Mutex::default(),
            functions: Mutex::default(),
        })
    }

    fn warn(&self, problem: impl std::fmt::Display) {
        self.binary.environment.warn(format!("{}: {problem}", self.path.display()));
    }

    /// A stream's bytes, which are empty if they cannot be had.
    fn stream(&self, number: u16) -> Stream {
        self.container.stream(number).unwrap_or_else(|problem| {
            self.warn(problem);
            Box::new(Vec::new())
        })
    }

    /// Reads an offset and then its section's number. What the linker dropped has no address.
    fn read_address(&self, record: &mut Cursor<'_>) -> Option<Option<FileAddress>> {
        let (offset, section) = (record.u32()?, record.u16()?);
        Some(address(&self.binary, section, offset))
    }

    /// The name of a source file, by its offset among them all.
    fn file_name(&self, offset: u32) -> Option<&[u8]> {
        let open =
            || self.container.names_stream().map_or_else(|| Box::new(Vec::new()) as _, |n| self.stream(n));
        // A signature, a version and a size come first.
        Cursor(self.file_names.get_or_init(open)).after(12 + offset as usize)?.bytes()
    }

    fn word_size(&self) -> u64 {
        self.binary.headers.word_size().into()
    }
}

fn address(binary: &ObjectFile, section: u16, offset: u32) -> Option<FileAddress> {
    let section = binary.headers.sections.get(usize::from(section)).filter(|section| section.allocated)?;
    Some(section.range.start + u64::from(offset))
}
