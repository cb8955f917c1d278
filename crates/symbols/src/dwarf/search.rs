//! Finding things by name.

use std::{
    borrow::Cow,
    sync::atomic::{AtomicU64, Ordering},
};

use gimli::constants::*;
use rustc_hash::FxHashSet;
use scry_target_api::FileAddress;

use super::{DieId, Dwarf, FileId, UnitId, cached, die::Die, file::SectionId, unit::UnitRef};
use crate::{
    Enumerator, Error, Global, Import, Language, NameKind, Result, SimpleLocation, Type, TypeKind,
    names::{self, Key, Lister, Query},
};

impl Dwarf {
    /// Every unit that holds entries, each with its outline made.
    fn indexed_units(&self) -> Result<&[UnitId]> {
        if let Some(units) = self.indexed.get() {
            return Ok(units);
        }
        let units = self.all_units();
        let total = units.iter().map(|&id| self.size_of(id)).sum();
        let (task, done) = (self.start_task("Indexing", total, Some(total)), AtomicU64::new(0));
        let skipped = self.map_units(&units, &|unit| {
            if task.as_ref().is_some_and(|task| task.is_cancelled()) {
                return vec![()];
            }
            unit.outline();
            let size = unit.bytes.len() as u64;
            task.iter().for_each(|task| task.report(done.fetch_add(size, Ordering::Relaxed) + size));
            Vec::new()
        });
        if skipped.is_empty() { Ok(self.indexed.get_or_init(|| units)) } else { Err(Error::Cancelled) }
    }

    /// Spares inflating the largest section for a name that is not among the strings. Compilers keep
    /// only very short names out of there.
    fn may_name(&self, name: &str) -> bool {
        self.main.bytes_to_inflate(SectionId::Info) == 0
            || name.len() < 8
            || !self.binary.is_system_library()
            || [FileId::Main, FileId::Supplement]
                .into_iter()
                .filter_map(|id| self.file(id))
                .any(|file| memchr::memmem::find(file.section(SectionId::Str), name.as_bytes()).is_some())
    }

    /// The units that may define, or hold inlined copies of, what `query` names.
    fn units_for(&self, query: &Query, kind: NameKind) -> Result<Cow<'_, [UnitId]>> {
        if self.indexed.get().is_none() {
            if !self.may_name(query.stem()) {
                return Ok(Cow::default());
            }
            if let Some(units) = self.units_naming(query.stem(), kind) {
                self.map_units::<()>(&units, &|unit| {
                    unit.outline();
                    Vec::new()
                });
                return Ok(units.into());
            }
        }
        self.indexed_units().map(Cow::from)
    }

    /// The entries of one kind whose own names may be what `query` ends with.
    fn candidates(&self, query: &Query, kind: NameKind) -> Result<Vec<Die<'_>>> {
        let (key, units) = (Key::new(query.stem().as_bytes(), kind), self.units_for(query, kind)?);
        let find = || {
            let mut found = Vec::new();
            for unit in units.iter().filter_map(|&id| self.unit(id)) {
                found.extend(unit.outline().offsets_of(key).map(|offset| DieId { unit: unit.id, offset }));
            }
            found.into()
        };
        // Two stems may share a key, so only a search of every unit holds for both.
        let entries =
            if self.indexed.get().is_some() { cached(&self.entries_by_key, key, find) } else { find() };
        Ok(entries.iter().filter_map(|&id| self.die(id)).collect())
    }

    fn matching(&self, query: &Query, kind: NameKind) -> Result<impl Iterator<Item = Die<'_>>> {
        Ok(self.candidates(query, kind)?.into_iter().filter(|die| query.matches(die.components())))
    }

    /// What `work` makes of each entry of one kind.
    fn map_entries<'a, T: Send>(
        &'a self,
        kind: NameKind,
        work: &(dyn Fn(Die<'a>) -> Option<T> + Sync),
    ) -> Result<Vec<T>> {
        Ok(self.map_units(self.indexed_units()?, &|unit| {
            let entries = unit.outline().entries().filter(|(key, _)| key.is(kind));
            entries.filter_map(|(_, offset)| work(unit.die(offset)?)).collect()
        }))
    }

    /// An address in each function that `query` names, and in each that one of them is inlined into.
    pub(crate) fn function_addresses(&self, query: &Query, with_inlined: bool) -> Result<Vec<FileAddress>> {
        let mut functions = self.candidates(query, NameKind::Function)?;
        functions.retain(|die| {
            query.matches(die.components()) || query.matches_displayed(die.language(), || die.display_name())
        });
        let callers = if with_inlined { self.units_for(query, NameKind::Function)? } else { Cow::default() };
        Ok(self.code_of(&functions, &callers))
    }

    /// The same, for the functions whose qualified names `matches` accepts.
    pub(crate) fn function_addresses_matching(
        &self,
        matches: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<Vec<FileAddress>> {
        let functions =
            self.map_entries(NameKind::Function, &|die| matches(&die.display_name()).then_some(die))?;
        Ok(self.code_of(&functions, self.indexed_units()?))
    }

    /// An address in each of `functions`, and in each function of `callers` that inlines one.
    fn code_of(&self, functions: &[Die<'_>], callers: &[UnitId]) -> Vec<FileAddress> {
        let mut addresses: Vec<_> =
            functions.iter().filter_map(|die| Some(die.ranges().first()?.start)).collect();
        // Only a function with no code of its own can be the origin of inlined copies.
        let is_abstract = |die: &&Die<'_>| !die.has(DW_AT_low_pc) && !die.has(DW_AT_ranges);
        let mut callees: Vec<_> = functions.iter().filter(is_abstract).map(Die::id).collect();
        if !callees.is_empty() {
            callees.sort_unstable();
            let may_inline = |id: &UnitId| {
                callees.binary_search_by_key(id, |callee| callee.unit).is_ok()
                    || self.unit(*id).is_some_and(|unit| unit.abbreviations.has_foreign_origins)
            };
            let units: Vec<_> = callers.iter().copied().filter(may_inline).collect();
            addresses.extend(self.map_units(&units, &|unit| unit.functions_inlining(&callees)));
        }
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }

    pub(crate) fn globals(&self, query: &Query) -> Result<Vec<Global>> {
        let entries: Vec<_> = self.matching(query, NameKind::Variable)?.collect();
        let origins: FxHashSet<_> =
            entries.iter().filter_map(|die| Some(die.reference(DW_AT_abstract_origin)?.id())).collect();
        let mut globals: Vec<_> =
            entries.iter().filter(|die| !origins.contains(&die.id())).map(Die::global).collect();
        let address = |global: &Global| match global.variable.location.simple(None) {
            Some(SimpleLocation::Static(address)) => Some(address),
            _ => None,
        };
        let is_gone = |g: &Global| {
            g.variable.location.is_absent() || address(g).is_some_and(|a| self.is_dropped_data(a))
        };
        // A description without a value only repeats one that has it, unless it is a unit's own static.
        let located: FxHashSet<_> =
            globals.iter().filter(|g| !is_gone(g)).map(|g| g.qualified_name.clone()).collect();

        globals.retain(|g| !(is_gone(g) && g.is_external && located.contains(&g.qualified_name)));
        globals.sort_by_cached_key(|global| (is_gone(global), !global.is_external));
        let mut seen = FxHashSet::default();
        globals.retain(|g| address(g).is_none_or(|address| seen.insert((address, g.qualified_name.clone()))));
        Ok(globals)
    }

    pub(crate) fn global_at(&self, address: FileAddress) -> Result<Option<Global>> {
        if self.static_variables.get().is_none() {
            let mut all = self.map_entries(NameKind::Variable, &|die| match die
                .location(DW_AT_location)
                .simple(None)?
            {
                SimpleLocation::Static(address) if !self.is_dropped_data(address) => {
                    Some((address, die.id()))
                }
                _ => None,
            })?;
            all.sort_unstable();
            self.static_variables.get_or_init(|| all);
        }
        let all = self.static_variables.get().map_or(&[][..], Vec::as_slice);
        let here =
            all[all.partition_point(|&(start, _)| start < address)..].iter().take_while(|v| v.0 == address);
        // A variable of no size shares its address with the next.
        Ok(here
            .filter_map(|&(_, id)| Some(self.die(id)?.global()))
            .min_by_key(|g| g.variable.ty.size() == Some(0)))
    }

    /// One definition for each name, kind and size, with those of the unit at `near` first.
    pub(crate) fn types(&self, query: &Query, near: Option<FileAddress>) -> Result<Vec<Type>> {
        let mut types: Vec<_> = self.matching(query, NameKind::Type)?.collect();
        if let Some(unit) = near.filter(|_| types.len() > 1).and_then(|address| self.source_unit_at(address))
        {
            types.sort_by_cached_key(|die| die.unit.id != unit.id && !die.is_in_type_unit_of(unit));
        }
        let mut seen = FxHashSet::default();
        types.retain(|die| {
            let place = die.is_private().then(|| die.declared_at()).flatten();
            let place = place.map(|at| (at.file.path.clone(), at.line));
            seen.insert((die.qualified_name(), die.tag(), die.number(DW_AT_byte_size), place))
        });
        Ok(types.iter().map(Die::as_type).collect())
    }

    pub(crate) fn enumerators(&self, query: &Query) -> Result<Vec<(Type, Enumerator)>> {
        let mut seen = FxHashSet::default();
        let mut found: Vec<_> =
            self.matching(query, NameKind::Enumerator)?.filter_map(|die| die.enumerator()).collect();
        found.retain(|(ty, enumerator)| {
            seen.insert((ty.qualified_name().map(String::from), enumerator.value))
        });
        Ok(found)
    }

    pub(crate) fn enumerator_at(&self, query: &Query, address: FileAddress) -> Option<(Type, Enumerator)> {
        let unit = self.source_unit_at(address)?;
        let offsets = unit.outline().offsets_of(Key::new(query.stem().as_bytes(), NameKind::Enumerator));
        let entries = offsets.filter_map(|offset| unit.die(offset as usize));
        let own = entries.filter(|die| query.matches(die.components())).find_map(|die| die.enumerator());
        own.or_else(|| {
            // Type units are not worth indexing for this alone.
            self.indexed.get()?;
            let mut all = self.matching(query, NameKind::Enumerator).ok()?;
            all.find(|die| die.container().is_some_and(|owner| owner.is_in_type_unit_of(unit)))?.enumerator()
        })
    }

    pub(crate) fn has_namespace(&self, query: &Query) -> Result<bool> {
        Ok(self.matching(query, NameKind::Namespace)?.next().is_some())
    }

    pub(crate) fn qualified_names(
        &self,
        kind: NameKind,
        matches: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<Vec<String>> {
        self.map_entries(kind, &|die| Some(die.display_name()).filter(|name| matches(name)))
    }

    /// What `lister` makes of the names whose stems `is_wanted` accepts. Each stem is read only once.
    pub(crate) fn list(
        &self,
        kinds: &[NameKind],
        is_wanted: &dyn Fn(&str) -> bool,
        lister: &Lister<'_>,
    ) -> Result<Vec<String>> {
        let (units, mut seen, mut wanted) =
            (self.indexed_units()?, FxHashSet::default(), FxHashSet::default());
        for unit in units.iter().filter_map(|&id| self.unit(id)) {
            for (key, offset) in unit.outline().entries() {
                if kinds.iter().any(|&kind| key.is(kind))
                    && seen.insert(key)
                    && let Some(name) = unit.die(offset).and_then(|die| die.name_onwards())
                    && is_wanted(&String::from_utf8_lossy(names::stem(name)))
                {
                    wanted.insert(key);
                }
            }
        }
        Ok(self.map_units(units, &|unit| {
            let entries = unit.outline().entries().filter(|(key, _)| wanted.contains(key));
            entries.filter_map(|(_, offset)| lister(&mut unit.die(offset)?.components())).collect()
        }))
    }

    pub(crate) fn imports_at(&self, address: FileAddress) -> Vec<Import> {
        let (mut pending, mut seen, mut imports) =
            (Vec::from_iter(self.source_unit_at(address)), FxHashSet::default(), Vec::new());
        while let Some(unit) = pending.pop() {
            for die in unit.outline().imports.iter().filter_map(|&offset| unit.die(offset as usize)) {
                if die.tag() == DW_TAG_imported_unit {
                    pending.extend(
                        die.reference(DW_AT_import).map(|root| root.unit).filter(|part| seen.insert(part.id)),
                    );
                } else {
                    imports.extend(
                        die.import(die.container().map(|outer| outer.qualified_name()).unwrap_or_default()),
                    );
                }
            }
        }
        imports
    }

    pub(crate) fn declared_type(&self, name: &str, address: FileAddress) -> Option<Type> {
        let declares =
            |die: &Die<'_>| die.flag(DW_AT_declaration) && die.name().is_some_and(|own| own == name);
        self.source_unit_at(address)?.root_die()?.children().filter(declares).find_map(|die| {
            match die.tag() {
                DW_TAG_variable => Some(die.ty()),
                DW_TAG_subprogram => Some(die.method(Default::default()).ty),
                _ => None,
            }
        })
    }

    /// The function that the compiler marked as the program's own `main`.
    pub(crate) fn marked_main(&self) -> Option<String> {
        let candidates = self.candidates(&Query::parse("main"), NameKind::Function).ok()?;
        candidates.iter().find(|die| die.inherited_flag(DW_AT_main_subprogram)).map(Die::qualified_name)
    }
}

impl Die<'_> {
    fn enumerator(&self) -> Option<(Type, Enumerator)> {
        let owner = self.container().filter(|owner| owner.tag() == DW_TAG_enumeration_type)?;
        let enumerator = Enumerator { name: self.owned_name(), value: self.integer(&owner)? };
        Some((owner.as_type(), enumerator)).filter(|(ty, _)| matches!(ty.kind(), TypeKind::Enum(_)))
    }

    /// Whether it is in a type unit, and written in the main file of `unit`. A type unit names no directory.
    fn is_in_type_unit_of(&self, unit: UnitRef<'_>) -> bool {
        self.unit.root_die().is_some_and(|root| root.tag() == DW_TAG_type_unit)
            && self.declared_at().is_some_and(|at| unit.description().file.path.ends_with(&at.file.path))
    }

    /// Whether it is in a function or an anonymous namespace, so that something else may have its name.
    fn is_private(&self) -> bool {
        self.enclosing().iter().any(|outer| {
            outer.tag() == DW_TAG_subprogram || outer.tag() == DW_TAG_namespace && outer.name().is_none()
        })
    }

    fn global(&self) -> Global {
        Global {
            variable: self.variable(),
            qualified_name: self.qualified_name(),
            linkage_name: self.linkage_name(),
            unit: self.source_unit().description(),
            is_external: self.inherited_flag(DW_AT_external),
        }
    }

    fn display_name(&self) -> String {
        if self.tag() != DW_TAG_subprogram || self.language() != Language::Rust {
            return self.qualified_name();
        }
        let path: Vec<_> = self.enclosing().iter().map(|die| die.component().name.into_owned()).collect();
        names::function_name(&path, &self.owned_name(), self.linkage_name().as_deref())
    }
}
