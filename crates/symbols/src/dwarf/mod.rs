//! DWARF 2 to 5, lowered to the model one entry at a time.
//!
//! Nothing is read before it is asked for. An address leads to a unit and then to its `CodeMap` or
//! `LineTable`. A name is looked for in every unit's `Outline`, which one quick pass builds.
//!
//! Entries are decoded here and not by gimli, which wants all sections inflated at the start and has no
//! way to skip an entry in one step. Line programs, lists and expressions are gimli's.

#![allow(non_upper_case_globals, reason = "the constants are spelled as in the standard")]

mod abbrev;
mod accelerator;
mod code_map;
mod die;
mod expression;
mod file;
mod form;
mod functions;
mod lines;
mod location;
mod members;
mod outline;
mod placements;
mod search;
mod source;
mod source_files;
mod split;
mod types;
mod unit;

use std::sync::{Arc, Mutex, OnceLock, Weak};

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use scry_target_api::FileAddress;

pub(crate) use self::placements::Placements;
use self::{
    file::{DwarfFile, SectionId},
    unit::UnitRef,
};
use crate::{
    AddressRange, Function, Language, Subprogram, Type, cached, debug_files, file::ObjectFile, names::Key,
    paths::PathPattern, range_map::RangeMap,
};

/// Work on fewer bytes than this is over before threads could start.
const WORTH_SHARING: u64 = 512 << 10;
/// Work on fewer bytes than this is over before a progress bar could be seen.
const WORTH_REPORTING: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum FileId {
    Main,
    /// The `.dwo` file of the main file's unit with this index.
    Split(u32),
    /// The `.dwp` file.
    Package,
    /// The file of `dwz`.
    Supplement,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct UnitId {
    file: FileId,
    index: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct DieId {
    unit: UnitId,
    offset: u32,
}

/// All the DWARF of one module.
pub(crate) struct Dwarf {
    /// For the types and locations that are handed out, which must not keep the files open.
    this: Weak<Dwarf>,
    binary: Arc<ObjectFile>,
    main: DwarfFile,
    /// `None` unless the main file is an object file that went into the binary.
    placements: Option<Placements>,
    supplement: OnceLock<Option<DwarfFile>>,
    package: OnceLock<Option<DwarfFile>>,
    split_files: OnceLock<Vec<OnceLock<Option<Box<DwarfFile>>>>>,
    packaged_units: OnceLock<FxHashMap<u64, UnitId>>,
    code: Vec<AddressRange>,
    shared_language: OnceLock<Language>,
    listed_ranges: OnceLock<RangeMap<u32>>,
    unlisted_ranges: OnceLock<RangeMap<u32>>,
    /// The units that hold entries, once all have their outlines.
    indexed: OnceLock<Vec<UnitId>>,
    accelerator: OnceLock<Option<accelerator::Accelerator>>,
    /// The names of the inline namespaces in the units outlined so far.
    inline_namespaces: Mutex<FxHashSet<String>>,
    static_variables: OnceLock<Vec<(FileAddress, DieId)>>,
    matched_files: Mutex<FxHashMap<PathPattern, source_files::FileNumbers>>,
    entries_by_key: Mutex<FxHashMap<Key, Arc<[DieId]>>>,
    types: Mutex<FxHashMap<DieId, Type>>,
    subprograms: Mutex<FxHashMap<DieId, Arc<Subprogram>>>,
    functions: Mutex<FxHashMap<DieId, Arc<Function>>>,
}

impl Dwarf {
    pub(crate) fn new(binary: Arc<ObjectFile>, debug_file: Arc<ObjectFile>) -> Arc<Dwarf> {
        Dwarf::with_placements(binary, debug_file, None)
    }

    fn with_placements(
        binary: Arc<ObjectFile>,
        debug_file: Arc<ObjectFile>,
        placements: Option<Placements>,
    ) -> Arc<Dwarf> {
        let linked = if placements.is_some() { &binary } else { &debug_file };
        let code = linked.headers.sections.iter().filter(|s| s.executable).map(|s| s.range.clone());
        Arc::new_cyclic(|this| Dwarf {
            this: this.clone(),
            binary: binary.clone(),
            code: code.collect(),
            placements,
            main: DwarfFile::new(debug_file.clone(), false),
            supplement: OnceLock::new(),
            package: OnceLock::new(),
            split_files: OnceLock::new(),
            packaged_units: OnceLock::new(),
            shared_language: OnceLock::new(),
            listed_ranges: OnceLock::new(),
            unlisted_ranges: OnceLock::new(),
            indexed: OnceLock::new(),
            accelerator: OnceLock::new(),
            inline_namespaces: Mutex::default(),
            static_variables: OnceLock::new(),
            matched_files: Mutex::default(),
            entries_by_key: Mutex::default(),
            types: Mutex::default(),
            subprograms: Mutex::default(),
            functions: Mutex::default(),
        })
    }

    fn object(&self) -> &ObjectFile {
        &self.main.object
    }

    #[inline]
    fn file(&self, id: FileId) -> Option<&DwarfFile> {
        let wrap = |object: Option<ObjectFile>, is_split| {
            object.map(|object| DwarfFile::new(Arc::new(object), is_split))
        };
        match id {
            FileId::Main => Some(&self.main),
            FileId::Split(index) => self.split_files.get()?.get(index as usize)?.get()?.as_deref(),
            FileId::Package => {
                self.package.get_or_init(|| wrap(debug_files::package(&self.binary), true)).as_ref()
            }
            FileId::Supplement => {
                self.supplement.get_or_init(|| wrap(debug_files::supplement(self.object()), false)).as_ref()
            }
        }
    }

    fn main_unit(&self, index: u32) -> Option<UnitRef<'_>> {
        self.unit(UnitId { file: FileId::Main, index })
    }

    fn units_of(&self, file: FileId) -> impl Iterator<Item = UnitId> + use<> {
        let count = self.file(file).map_or(0, |file| file.units().len());
        (0..count as u32).map(move |index| UnitId { file, index })
    }

    /// Inflates, side by side, the sections that nearly every question about the main file needs.
    fn inflate(&self) {
        use SectionId::*;
        let wanted = [Info, Str, Abbrev, Line, RngLists, Ranges];
        let total: u64 = wanted.iter().map(|&id| self.main.bytes_to_inflate(id)).sum();
        if total >= WORTH_SHARING {
            let _task = self.start_task("Inflating", total, None);
            wanted.par_iter().with_max_len(1).for_each(|&id| _ = self.main.section(id));
        }
    }

    fn start_task(&self, verb: &str, bytes: u64, total: Option<u64>) -> Option<crate::options::Task<'_>> {
        let name = self.binary.path.file_name().filter(|_| bytes >= WORTH_REPORTING)?;
        Some(self.binary.environment.start(format!("{verb} {}", name.display()), total))
    }

    fn size_of(&self, unit: UnitId) -> u64 {
        self.file(unit.file).map_or(0, |file| file.units()[unit.index as usize].range.len() as u64)
    }

    /// Collects what `work` finds in each unit, in their order, on every core if that pays.
    fn map_units<'a, T: Send>(
        &'a self,
        ids: &[UnitId],
        work: &(dyn Fn(UnitRef<'a>) -> Vec<T> + Sync),
    ) -> Vec<T> {
        let work = |&id: &UnitId| self.unit(id).map(work).unwrap_or_default();
        if ids.len() < 2 || ids.iter().map(|&id| self.size_of(id)).sum::<u64>() < WORTH_SHARING {
            return ids.iter().flat_map(work).collect();
        }
        let found: Vec<_> = ids.par_iter().with_max_len(8).map(work).collect();
        found.into_iter().flatten().collect()
    }

    /// Whether code really starts at `address`. A linker that drops a function leaves its description
    /// behind, with the address 0, 1 or -1.
    fn is_live_code(&self, address: FileAddress) -> bool {
        let starts_function =
            || self.object().static_symbols().at(address).is_some_and(|s| s.is_code() && s.size > 0);
        self.code.iter().any(|range| range.contains(&address)) && (address.0 > 1 || starts_function())
    }

    /// The same for a range of whole functions. Firmware may have a function at 0, beneath all the dropped ones.
    fn has_live_functions(&self, range: &AddressRange) -> bool {
        let ends_within_another = || {
            let symbol = self.object().static_symbols().at(range.end);
            symbol.is_some_and(|symbol| symbol.size > 0 && symbol.address < range.end)
        };
        self.is_live_code(range.start) && (range.start.0 > 1 || !ends_within_another())
    }

    /// Whether `address` is what a linker leaves for a variable that it dropped.
    fn is_dropped_data(&self, address: FileAddress) -> bool {
        let is_tombstone = [0, u32::MAX.into(), u64::MAX].contains(&address.0);
        is_tombstone && self.object().static_symbols().at(address).is_none()
    }

    fn shared_language(&self) -> Language {
        *self.shared_language.get_or_init(|| {
            let all: Vec<_> =
                self.units_of(FileId::Main).filter_map(|id| self.unit(id)?.root().language).collect();
            [Language::Cpp, Language::Rust].into_iter().find(|one| all.contains(one)).unwrap_or_default()
        })
    }
}
