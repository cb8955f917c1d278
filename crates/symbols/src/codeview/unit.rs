//! Units: what each object file brought, and an outline of its symbols.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use rustc_hash::FxHashMap;
use scry_target_api::FileAddress;

use super::{
    CodeView, address,
    code::LineTable,
    container::{Stream, UnitHeader},
    kinds::*,
    records::{Cursor, Record, Records},
    types::Viewpoint,
};
use crate::{
    AddressRange, CompileUnit, Import, Language, SourceFile, Subprogram, cached,
    paths::{PathPattern, with_slashes},
    range_map::RangeMap,
};

/// A unit's symbols follow a signature.
const FIRST_SYMBOL: u32 = 4;
const FILES_SUBSECTION: u32 = 0xf4;

pub(super) struct Unit {
    header: UnitHeader,
    stream: OnceLock<Stream>,
    outline: OnceLock<Outline>,
    /// The offset of each source file's name, by the file's number.
    file_names: OnceLock<FxHashMap<u32, u32>>,
    files: Mutex<FxHashMap<u32, Option<Arc<SourceFile>>>>,
    /// The file and the line at which each inlined function starts, by its id.
    pub inlinees: OnceLock<FxHashMap<u32, (u32, u32)>>,
    pub callees: Mutex<FxHashMap<u32, Arc<Subprogram>>>,
    pub lines: OnceLock<LineTable>,
}

impl Unit {
    pub(super) fn new(header: UnitHeader) -> Unit {
        let (stream, outline, file_names, files, inlinees, callees, lines) = Default::default();
        Unit { header, stream, outline, file_names, files, inlinees, callees, lines }
    }
}

/// The symbols that are outside any function.
pub(super) struct Outline {
    pub description: Arc<CompileUnit>,
    pub procedures: Vec<Procedure>,
    by_address: RangeMap<usize>,
    pub thunks: RangeMap<Thunk>,
    pub imports: Vec<Import>,
}

/// A function's code. An optimiser may have moved cold parts away from the first.
pub(super) struct Procedure {
    /// Each part's code, and the offset of the record that opens its scope.
    pub parts: Vec<(AddressRange, u32)>,
}

impl Procedure {
    pub(super) fn entry(&self) -> FileAddress {
        self.parts[0].0.start
    }
}

/// Code that only passes a call on.
pub(super) struct Thunk {
    pub range: AddressRange,
    /// Where it jumps to, if the linker made it.
    pub target: Option<FileAddress>,
}

#[derive(Clone, Copy)]
pub(super) struct UnitRef<'a> {
    pub pdb: &'a CodeView,
    pub index: u32,
    pub state: &'a Unit,
}

impl CodeView {
    pub(super) fn unit(&self, index: u32) -> Option<UnitRef<'_>> {
        Some(UnitRef { pdb: self, index, state: self.units.get(index as usize)? })
    }

    pub(super) fn all_units(&self) -> impl DoubleEndedIterator<Item = UnitRef<'_>> {
        (0..self.units.len() as u32).filter_map(|index| self.unit(index))
    }

    /// The unit that the code or the data at `address` came from.
    pub(super) fn unit_at(&self, address: FileAddress) -> Option<UnitRef<'_>> {
        self.unit(self.contributions.containing(address).next()?.1)
    }

    pub(super) fn procedure_at(&self, address: FileAddress) -> Option<(UnitRef<'_>, &Procedure)> {
        let unit = self.unit_at(address)?;
        let outline = unit.outline();
        Some((unit, &outline.procedures[*outline.by_address.containing(address).next()?]))
    }

    /// The unit that holds the thunks of an incremental link.
    pub(super) fn linker_unit(&self) -> Option<UnitRef<'_>> {
        self.all_units().rev().find(|unit| unit.state.header.object_name == "* Linker *")
    }

    /// What stands in for the unit of something that has no address.
    pub(super) fn first_unit(&self) -> Option<UnitRef<'_>> {
        self.all_units().find(|unit| unit.has_lines()).or_else(|| self.unit(0))
    }
}

impl<'a> UnitRef<'a> {
    fn bytes(self) -> &'a [u8] {
        self.state.stream.get_or_init(|| self.pdb.stream(self.state.header.stream))
    }

    pub(super) fn has_lines(self) -> bool {
        !self.state.header.subsections.is_empty()
    }

    pub(super) fn symbols_from(self, offset: u32) -> Records<'a> {
        let bytes = self.bytes();
        Records::new(bytes.get(..self.state.header.symbols_size).unwrap_or(bytes), offset)
    }

    /// Its tables of one kind, which hold all that it says about source files.
    pub(super) fn subsections(self, wanted: u32) -> impl Iterator<Item = Cursor<'a>> {
        let bytes =
            self.has_lines().then(|| self.bytes().get(self.state.header.subsections.clone())).flatten();
        let mut rest = Cursor(bytes.unwrap_or_default());
        let all = std::iter::from_fn(move || {
            let (kind, size) = (rest.u32()?, rest.u32()? as usize);
            let body = rest.take(size).or_else(|| self.warn_damaged("lines"))?;
            rest.take(size.next_multiple_of(4) - size);
            Some((kind, body))
        });
        all.filter(move |&(kind, _)| kind == wanted).map(|(_, body)| body)
    }

    pub(super) fn warn_damaged<T>(self, what: &str) -> Option<T> {
        self.pdb.warn(format!("the {what} of {} are damaged", self.state.header.object_name));
        None
    }

    pub(super) fn description(self) -> &'a Arc<CompileUnit> {
        &self.outline().description
    }

    pub(super) fn is_from_llvm(self) -> bool {
        is_llvm(&self.description().producer)
    }

    pub(super) fn viewpoint(self) -> Viewpoint {
        Viewpoint { language: self.description().language, unit: Some(self.index) }
    }

    pub(super) fn outline(self) -> &'a Outline {
        self.state.outline.get_or_init(|| {
            let (mut found, mut depth, mut records) =
                (Findings::default(), 0usize, self.symbols_from(FIRST_SYMBOL));
            for record in &mut records {
                if (depth == 0 || record.kind == S_SEPCODE) && found.add(self.pdb, record).is_none() {
                    self.warn_damaged::<()>("symbols");
                }
                depth = (depth + usize::from(opens_scope(record.kind)))
                    .saturating_sub(closes_scope(record.kind).into());
            }
            if !records.is_exhausted() {
                self.warn_damaged::<()>("symbols");
            }
            found.into_outline(self)
        })
    }

    fn file_names(self) -> &'a FxHashMap<u32, u32> {
        self.state.file_names.get_or_init(|| {
            // A file's number is the offset of its entry, which holds its name and a checksum.
            let (table, mut number) = (self.subsections(FILES_SUBSECTION).next().unwrap_or_default(), 0);
            let next = || {
                let mut entry = table.after(number)?;
                let file = (number as u32, entry.u32()?);
                number += (6 + usize::from(entry.u8()?)).next_multiple_of(4);
                Some(file)
            };
            std::iter::from_fn(next).collect()
        })
    }

    fn file_path(self, number: u32) -> Option<&'a Path> {
        Some(Path::new(OsStr::from_bytes(self.pdb.file_name(*self.file_names().get(&number)?)?)))
    }

    pub(super) fn source_file(self, number: u32) -> Option<Arc<SourceFile>> {
        cached(&self.state.files, number, || {
            let path = self.file_path(number).or_else(|| self.warn_damaged("source files"))?;
            let mut file = source_file(&self.description().directory, path);
            Arc::make_mut(&mut file).md5 = self.md5_of_file(number);
            Some(file)
        })
    }

    fn md5_of_file(self, number: u32) -> Option<[u8; 16]> {
        const MD5_SIZE_AND_KIND: [u8; 2] = [16, 1];
        let entry = self.subsections(FILES_SUBSECTION).next()?.after(number as usize + 4)?;
        entry.0.strip_prefix(&MD5_SIZE_AND_KIND)?.first_chunk().copied()
    }

    /// The numbers of the files that match, or of all.
    pub(super) fn files_matching(self, pattern: Option<&PathPattern>) -> Vec<u32> {
        let matches = |&number: &u32| {
            pattern.is_none_or(|pattern| {
                self.file_path(number).is_some_and(|path| pattern.has_base_name(path))
                    && self
                        .source_file(number)
                        .is_some_and(|f| pattern.matches_as_windows(&f) || pattern.matches(&f))
            })
        };
        self.file_names().keys().copied().filter(matches).collect()
    }
}

/// rustc calls itself clang too.
fn is_llvm(producer: &str) -> bool {
    producer.contains("clang")
}

/// CodeView has only whole paths, which are shown from `directory` if they lie beneath it.
pub(super) fn source_file(directory: &Path, path: &Path) -> Arc<SourceFile> {
    let path = with_slashes(path);
    Arc::new(SourceFile::new(directory, path.strip_prefix(directory).unwrap_or(&path).to_owned()))
}

#[derive(Default)]
struct Findings {
    compiler: Option<(Language, String)>,
    /// The ids of the directory, the compiler's path and the main source file.
    build: Vec<u32>,
    procedures: Vec<Procedure>,
    thunks: Vec<Thunk>,
    imports: Vec<Import>,
}

impl Findings {
    fn add(&mut self, pdb: &CodeView, Record { offset, kind, mut body }: Record<'_>) -> Option<()> {
        let range = |start: FileAddress, size: u32| start..start + u64::from(size);
        match kind {
            S_COMPILE2 | S_COMPILE3 => {
                let language = match body.u8()? {
                    0x00 => Language::C,
                    0x01 => Language::Cpp,
                    0x03 => Language::Assembly,
                    0x15 => Language::Rust,
                    _ => Language::Other,
                };
                // Flags, the machine and two versions come before the compiler's name.
                let name = body.after(if kind == S_COMPILE3 { 21 } else { 17 })?.text()?;
                self.compiler = Some((language, name.into_owned()));
            }
            S_BUILDINFO => {
                let strings = pdb.ids().get(body.u32()?).filter(|record| record.kind == LF_BUILDINFO);
                self.build =
                    strings.and_then(|record| record.body.after(2)).unwrap_or_default().words().collect();
            }
            S_GPROC32 | S_LPROC32 => {
                let (size, entry) = (body.after(12)?.u32()?, pdb.read_address(&mut body.after(28)?)?);
                self.procedures
                    .extend(entry.map(|entry| Procedure { parts: vec![(range(entry, size), offset)] }));
            }
            S_SEPCODE => {
                let mut body = body.after(8)?;
                let (size, _flags, own, parents) = (body.u32()?, body.u32()?, body.u32()?, body.u32()?);
                let (start, parent) =
                    (address(&pdb.binary, body.u16()?, own), address(&pdb.binary, body.u16()?, parents));
                let is_parent =
                    |owner: &&mut Procedure| parent.is_some_and(|at| owner.parts[0].0.contains(&at));
                if let Some((start, owner)) = start.zip(self.procedures.iter_mut().rfind(is_parent)) {
                    owner.parts.push((range(start, size), offset));
                }
            }
            S_THUNK32 => {
                let mut body = body.after(12)?;
                let (start, size) = (pdb.read_address(&mut body)?, body.u16()?);
                self.thunks
                    .extend(start.map(|start| Thunk { range: range(start, size.into()), target: None }));
            }
            S_TRAMPOLINE => {
                let (_kind, size, own, targets) = (body.u16()?, body.u16()?, body.u32()?, body.u32()?);
                let (start, target) =
                    (address(&pdb.binary, body.u16()?, own), address(&pdb.binary, body.u16()?, targets));
                self.thunks.extend(start.map(|start| Thunk { range: range(start, size.into()), target }));
            }
            S_UNAMESPACE => self.imports.push(import(body)?),
            _ => {}
        }
        Some(())
    }

    fn into_outline(self, unit: UnitRef<'_>) -> Outline {
        let path = |index: usize| {
            let text = unit.pdb.string(*self.build.get(index)?).filter(|text| !text.is_empty())?;
            Some(with_slashes(Path::new(&text)))
        };
        let directory = path(0).unwrap_or_default();
        let file = path(2).or_else(|| unit.file_path(0).map(Path::to_owned));
        let file =
            source_file(&directory, &file.unwrap_or_else(|| PathBuf::from(&unit.state.header.object_name)));
        let (language, producer) = self.compiler.unwrap_or_default();
        let parts = self.procedures.iter().enumerate().flat_map(|(index, procedure)| {
            procedure.parts.iter().map(move |(range, _)| (range.clone(), index))
        });
        Outline {
            description: Arc::new(CompileUnit {
                file,
                directory,
                language,
                lists_imports: !is_llvm(&producer),
                producer,
                format: "CodeView".into(),
            }),
            by_address: parts.collect(),
            procedures: self.procedures,
            thunks: self.thunks.into_iter().map(|thunk| (thunk.range.clone(), thunk)).collect(),
            imports: self.imports,
        }
    }
}

/// The using-directive in an `S_UNAMESPACE`.
pub(super) fn import(mut body: Cursor<'_>) -> Option<Import> {
    Some(Import { target: body.text()?.into_owned(), name: None, within: String::new(), line: 0 })
}
