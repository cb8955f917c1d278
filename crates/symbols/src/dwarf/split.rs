//! Split DWARF: from a skeleton in the main file to its unit in a `.dwo` or `.dwp` file.

use std::sync::{Arc, OnceLock};

use gimli::constants::*;
use rustc_hash::FxHashMap;

use super::{Dwarf, FileId, UnitId, file::DwarfFile, unit::UnitRef};
use crate::{debug_files, file::ObjectFile};

impl<'a> UnitRef<'a> {
    /// The unit that has this one's entries: itself, unless it is a skeleton.
    pub(super) fn contents(self) -> UnitRef<'a> {
        let split = self.header.split.get_or_init(|| {
            let split = self.find_split()?;
            split.header.skeleton.get_or_init(|| self.id);
            Some(split.id)
        });
        split.and_then(|id| self.dwarf.unit(id)).unwrap_or(self)
    }

    fn split_id(self) -> Option<u64> {
        self.header.signature.or_else(|| self.root_die()?.number(DW_AT_GNU_dwo_id))
    }

    fn find_split(self) -> Option<UnitRef<'a>> {
        let (dwarf, root) = (self.dwarf, self.root_die().filter(|_| self.id.file == FileId::Main)?);
        let name = self.root_path([DW_AT_dwo_name, DW_AT_GNU_dwo_name].into_iter().find(|&a| root.has(a))?);
        let id = self.split_id()?;
        if let Some(&unit) = dwarf.packaged_units.get_or_init(|| dwarf.split_units(FileId::Package)).get(&id)
        {
            return dwarf.unit(unit);
        }
        let files =
            dwarf.split_files.get_or_init(|| self.file.units().iter().map(|_| OnceLock::new()).collect());
        let file = files[self.id.index as usize].get_or_init(|| {
            let directory = self.root_path(DW_AT_comp_dir);
            let candidates = debug_files::split_unit_candidates(&dwarf.binary.path, directory, name);
            let object =
                candidates.iter().find_map(|path| ObjectFile::open(path, &dwarf.binary.environment).ok())?;
            Some(Box::new(DwarfFile::new(Arc::new(object), true)))
        });
        let Some(file) = file else {
            self.file.warn(format!("cannot find {}, which holds some variables and types", name.display()));
            return None;
        };
        let unit = dwarf.split_units(FileId::Split(self.id.index)).get(&id).copied();
        if unit.is_none() {
            file.warn(format!("it does not match {}, and is ignored", dwarf.binary.path.display()));
        }
        dwarf.unit(unit?)
    }
}

impl Dwarf {
    fn split_units(&self, file: FileId) -> FxHashMap<u64, UnitId> {
        let Some(units) = self.file(file).map(DwarfFile::units) else { return FxHashMap::default() };
        let compiled = self.units_of(file).zip(units).filter(|(_, unit)| unit.type_offset.is_none());
        compiled
            .filter_map(|(id, unit)| Some((unit.signature.or_else(|| self.unit(id)?.split_id())?, id)))
            .collect()
    }

    /// Every unit that holds entries, in all the files.
    pub(super) fn all_units(&self) -> Vec<UnitId> {
        self.inflate();
        let main: Vec<_> = self.units_of(FileId::Main).collect();
        let mut units = self.map_units(&main, &|unit| vec![unit.contents().id]);
        let mut files: Vec<_> = units.iter().map(|unit| unit.file).filter(|&f| f != FileId::Main).collect();
        files.sort_unstable();
        files.dedup();
        for file in files {
            let headers = self.file(file).map_or(&[][..], DwarfFile::units);
            let of_types = self.units_of(file).zip(headers).filter(|(_, unit)| unit.type_offset.is_some());
            units.extend(of_types.map(|(id, _)| id));
        }
        units.extend(self.units_of(FileId::Supplement));
        units
    }
}
