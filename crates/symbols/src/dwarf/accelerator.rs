//! `.debug_names`, which says which units are worth outlining for a name.

use gimli::{DebugNames, NameIndex, NameTableIndex, NameTypeUnit};

use super::{Dwarf, FileId, UnitId, file::SectionId};
use crate::{NameKind, file::Reader, names::Key};

/// The tables are searched by stem, because their own hashes cover template arguments too.
pub(super) struct Accelerator {
    /// The key of every name in each table.
    tables: Vec<Vec<Key>>,
    /// The main file's units that no table covers.
    uncovered: Vec<u32>,
}

fn key_of(name: &[u8]) -> Key {
    Key::new(name, NameKind::Function)
}

impl Dwarf {
    /// Only LLVM's tables are used: those that GDB adds have listed different things in each version.
    fn name_tables(&self) -> impl Iterator<Item = NameIndex<Reader<'_>>> {
        let headers = DebugNames::from(self.main.reader(SectionId::Names, 0)).headers().map_while(Result::ok);
        let trusted =
            headers.filter(|h| h.augmentation_string().is_some_and(|text| text.starts_with(b"LLVM")));
        trusted.filter_map(|header| header.index().ok())
    }

    fn read_accelerator(&self) -> Option<Accelerator> {
        self.inflate();
        let (mut tables, mut is_covered) = (Vec::new(), vec![false; self.main.units().len()]);
        let strings = self.main.section(SectionId::Str);
        for table in self.name_tables() {
            let compiled = (0..table.compile_unit_count()).map(|index| table.compile_unit(index));
            for offset in compiled.chain((0..table.local_type_unit_count()).map(|i| table.local_type_unit(i)))
            {
                is_covered[self.main.unit_containing(offset.ok()?.0)? as usize] = true;
            }
            let key = |name| Some(key_of(strings.get(table.name_string_offset(name).ok()?.0..)?));
            tables.push(table.names().map(key).collect::<Option<_>>()?);
        }
        let uncovered = (0..).zip(is_covered).filter(|(_, is_covered)| !is_covered).map(|(index, _)| index);
        let uncovered: Vec<u32> = uncovered.collect();
        // With much left out the whole index is needed anyway, and building that can be interrupted.
        let has_supplement = self.object().supplement_link().is_some();
        (!has_supplement && uncovered.len() <= self.main.units().len() / 2)
            .then_some(Accelerator { tables, uncovered })
    }

    /// The only units that can define a name with this stem, if the tables can tell.
    pub(super) fn units_naming(&self, stem: &str, kind: NameKind) -> Option<Vec<UnitId>> {
        // The tables leave out enumerators and constants.
        if matches!(kind, NameKind::Variable | NameKind::Enumerator)
            || self.main.section(SectionId::Names).is_empty()
        {
            return None;
        }
        let accelerator = self.accelerator.get_or_init(|| self.read_accelerator()).as_ref()?;
        let (key, mut indices) = (key_of(stem.as_bytes()), accelerator.uncovered.clone());
        for (table, keys) in self.name_tables().zip(&accelerator.tables) {
            for (name, _) in (0..).zip(keys).filter(|(_, other)| **other == key) {
                for entry in table.name_entries(NameTableIndex(name)).ok()? {
                    let entry = entry.ok()?;
                    let offset = match entry.type_unit(&table).ok()? {
                        Some(NameTypeUnit::Local(offset)) => offset,
                        Some(NameTypeUnit::Foreign(_)) => return None,
                        None => entry.compile_unit(&table).ok()?.or(table.default_compile_unit().ok()?)?,
                    };
                    indices.push(self.main.unit_containing(offset.0)?);
                }
            }
        }
        indices.sort_unstable();
        indices.dedup();
        let usable = |index| {
            let unit = self.main_unit(index)?.contents();
            // An inlined copy is listed, but the function's name may be in a unit that is not. And the
            // type units of an uncovered split unit are listed nowhere.
            let may_hide_types =
                unit.id.file != FileId::Main && accelerator.uncovered.binary_search(&index).is_ok();
            (!unit.abbreviations.has_foreign_origins && !may_hide_types).then_some(unit.id)
        };
        indices.into_iter().map(usable).collect()
    }
}
