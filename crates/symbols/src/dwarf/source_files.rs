//! The source files that line tables name.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::{Arc, OnceLock},
};

use gimli::{AttributeValue, constants::DW_AT_comp_dir};

use super::{Dwarf, FileId, UnitId, cached, file::SectionId, form::Value, unit::UnitRef};
use crate::{SourceFile, file::Reader, paths::PathPattern};

/// Units in order, each with the numbers that it gives to some files.
pub(super) type FileNumbers = Arc<[(UnitId, Vec<u32>)]>;

/// A unit's source files, by their numbers.
pub(super) type FileTable = Vec<Option<FileEntry>>;

pub(super) struct FileEntry {
    directory: Arc<Path>,
    name: Box<Path>,
    md5: [u8; 16],
    file: OnceLock<Arc<SourceFile>>,
}

impl<'a> UnitRef<'a> {
    fn path(self, value: AttributeValue<Reader<'a>>) -> Option<&'a Path> {
        let value = match value {
            AttributeValue::String(text) => Value::String(text.slice()),
            AttributeValue::DebugStrRef(offset) => Value::StringOffset(offset.0 as u64),
            AttributeValue::DebugStrRefSup(offset) => Value::SupplementStringOffset(offset.0 as u64),
            AttributeValue::DebugLineStrRef(offset) => Value::LineStringOffset(offset.0 as u64),
            AttributeValue::DebugStrOffsetsIndex(index) => Value::StringIndex(index.0 as u64),
            _ => return None,
        };
        self.string(value).map(|text| Path::new(OsStr::from_bytes(text)))
    }

    fn files(self) -> &'a FileTable {
        self.header.files.get_or_init(|| {
            let Some(program) = self.line_program() else { return Vec::new() };
            let header = program.header();
            // Directory 0 is that of the compilation, which names are kept relative to.
            let directory = |index| header.directory(index).filter(|_| index > 0).and_then(|d| self.path(d));
            let directories: Vec<Arc<Path>> = (0..=header.include_directories().len() as u64)
                .map(|index| directory(index).unwrap_or(Path::new("")).into())
                .collect();
            let entry = |index| {
                let file = header.file(index)?;
                let directory = directories.get(usize::try_from(file.directory_index()).ok()?)?.clone();
                Some(FileEntry {
                    directory,
                    name: self.path(file.path_name())?.into(),
                    md5: *file.md5(),
                    file: OnceLock::new(),
                })
            };
            (0..=header.file_names().len() as u64).map(entry).collect()
        })
    }

    pub(super) fn source_file(self, number: u64) -> Option<Arc<SourceFile>> {
        let unit = self.skeleton();
        let entry = unit.files().get(usize::try_from(number).ok()?)?.as_ref()?;
        let make = || SourceFile {
            md5: Some(entry.md5).filter(|&md5| md5 != [0; 16]),
            ..SourceFile::new(unit.root_path(DW_AT_comp_dir), entry.directory.join(&entry.name))
        };
        Some(entry.file.get_or_init(|| Arc::new(make())).clone())
    }

    /// The numbers of the files that match.
    fn files_matching(self, pattern: &PathPattern) -> Vec<u32> {
        let Some(program) = self.line_program() else { return Vec::new() };
        let has_base_name = |&number: &u64| {
            let name = program.header().file(number).and_then(|file| self.path(file.path_name()));
            name.is_some_and(|name| pattern.has_base_name(name))
        };
        let numbers = (0..=program.header().file_names().len() as u64).filter(has_base_name);
        numbers
            .filter(|&n| self.source_file(n).is_some_and(|f| pattern.matches(&f)))
            .map(|n| n as u32)
            .collect()
    }
}

impl Dwarf {
    fn units_with_lines(&self) -> Vec<UnitId> {
        self.inflate();
        let units = self.units_of(FileId::Main).zip(self.main.units());
        units.filter(|(_, unit)| unit.type_offset.is_none()).map(|(id, _)| id).collect()
    }

    pub(crate) fn source_files(&self, pattern: Option<&PathPattern>) -> Vec<Arc<SourceFile>> {
        let Some(pattern) = pattern else {
            let all = |unit: UnitRef<'_>| {
                (0..unit.files().len() as u64).filter_map(|n| unit.source_file(n)).collect()
            };
            return self.map_units(&self.units_with_lines(), &all);
        };
        let mut files = Vec::new();
        for (id, numbers) in self.files_matching(pattern).iter() {
            files.extend(numbers.iter().filter_map(|&number| self.unit(*id)?.source_file(number.into())));
        }
        files
    }

    pub(super) fn files_matching(&self, pattern: &PathPattern) -> FileNumbers {
        cached(&self.matched_files, pattern.clone(), || {
            let units = if self.may_name_file(pattern) { self.units_with_lines() } else { Vec::new() };
            let matches = self.map_units(&units, &|unit| vec![(unit.id, unit.files_matching(pattern))]);
            matches.into_iter().filter(|(_, numbers)| !numbers.is_empty()).collect()
        })
    }

    /// Spares inflating the largest section for a file that the small ones never mention.
    fn may_name_file(&self, pattern: &PathPattern) -> bool {
        let mentions = |id| memchr::memmem::find(self.main.section(id), pattern.base_name()).is_some();
        self.main.bytes_to_inflate(SectionId::Info) == 0
            || mentions(SectionId::LineStr)
            || mentions(SectionId::Line)
    }
}
