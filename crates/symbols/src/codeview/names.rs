//! Finding things by name.
//!
//! There is no index to wait for. The recorded names are searched for a word of the query, which is quick,
//! and only those that have it are translated.

use std::sync::Arc;

use memchr::memmem::Finder;
use rustc_hash::FxHashSet;
use scry_target_api::FileAddress;

use super::{
    CodeView,
    kinds::*,
    records::Record,
    spelling::{evident_language, is_unnamed, source_name},
    types::{Role, Viewpoint},
};
use crate::{
    Enumerator, Language, NameKind, Type, TypeKind, cached,
    names::{Query, split},
};

pub(super) type Found = Arc<[Named]>;

pub(super) struct Named {
    /// The qualified name, as the source spells it.
    pub name: String,
    pub target: Target,
}

#[derive(Clone, Copy)]
pub(super) enum Target {
    /// The symbol at an offset in the unit with an index.
    Procedure {
        unit: u32,
        offset: u32,
    },
    /// The function with this id, which may have been inlined.
    Inlinee(u32),
    /// The variable or the typedef at this offset among the global symbols.
    Global(u32),
    /// The type with this index, or an enumerator of it.
    Type(u32),
    Namespace,
}

/// Whether rustc made a name up to encode an enum.
fn is_scaffolding(name: &[u8]) -> bool {
    name.starts_with(b"enum2$<")
        && memchr::memmem::rfind(name, b">::Variant").is_some_and(|at| !name[at + 1..].contains(&b'>'))
}

impl CodeView {
    /// The names of one kind whose stem is that of `query`.
    pub(super) fn candidates(&self, query: &Query, kind: NameKind) -> Found {
        let stem = query.stem();
        cached(&self.named, (kind, stem.to_owned()), || {
            // Only words are spelled the same in the source and in the PDB, and not even all of those.
            let words = stem
                .split(|c: char| !c.is_alphanumeric() && c != '_')
                .filter(|word| *word != "mut" && *word != "as");
            let mut found = self.scan(kind, words.max_by_key(|word| word.len()).unwrap_or_default());
            found.retain(|named| Query::parse_type(&named.name).stem() == stem);
            found.into()
        })
    }

    pub(super) fn matching(&self, query: &Query, kind: NameKind) -> Vec<Target> {
        let found = self.candidates(query, kind);
        found.iter().filter(|named| query.matches_name(&named.name)).map(|named| named.target).collect()
    }

    /// The names of one kind that were recorded with `word` in them.
    pub(super) fn scan(&self, kind: NameKind, word: &str) -> Vec<Named> {
        let finder = Finder::new(word);
        let has_word = |name: &[u8]| finder.find(name).is_some() && !is_scaffolding(name);
        let named = |name: &[u8], language: Option<Language>, target| {
            let name = String::from_utf8_lossy(name);
            Named { name: source_name(&name, language.unwrap_or_else(|| evident_language(&name))), target }
        };
        let globals = self.global_records(0).filter_map(|record| self.global_name(record, kind));
        let globals =
            globals.filter(|(name, _)| has_word(name)).map(|(name, target)| named(name, None, target));
        match kind {
            NameKind::Variable => globals.collect(),
            NameKind::Function => {
                let ids = self.ids().all().filter(|(_, record)| {
                    matches!(record.kind, LF_FUNC_ID | LF_MFUNC_ID)
                        && record.body.after(8).is_some_and(|name| has_word(name.0))
                });
                let inlinees = ids.filter_map(|(id, _)| {
                    Some(named(self.function_id(id)?.0.as_bytes(), None, Target::Inlinee(id)))
                });
                globals.chain(inlinees).collect()
            }
            NameKind::Type => {
                let defined = self.all_definitions().filter(|found| {
                    has_word(found.name) && !is_unnamed(&String::from_utf8_lossy(found.name))
                });
                let defined = defined.map(|found| {
                    named(found.name, Some(found.language(Language::Cpp)), Target::Type(found.index))
                });
                defined.chain(globals).collect()
            }
            NameKind::Enumerator => {
                let mut found = Vec::new();
                for owner in self
                    .all_definitions()
                    .filter(|found| found.kind == LF_ENUM && !is_scaffolding(found.name))
                {
                    for member in self.field_list(owner.fields) {
                        if matches!(member.role, Role::Enumerator(_)) && has_word(member.name.as_bytes()) {
                            found.push(named(
                                &[owner.name, b"::", member.name.as_bytes()].concat(),
                                None,
                                Target::Type(owner.index),
                            ));
                        }
                    }
                }
                found
            }
            NameKind::Namespace => self.namespaces(&has_word),
        }
    }

    /// The recorded name of a global symbol that is of this kind.
    fn global_name<'a>(&self, record: Record<'a>, kind: NameKind) -> Option<(&'a [u8], Target)> {
        let mut body = record.body;
        match (record.kind, kind) {
            (S_PROCREF | S_LPROCREF, NameKind::Function) => {
                let (_checksum, offset, unit) =
                    (body.u32()?, body.u32()?, body.u16()?.checked_sub(1)?.into());
                Some((body.bytes()?, Target::Procedure { unit, offset }))
            }
            (S_UDT, NameKind::Type) => {
                let (index, name) = (body.u32()?, body.bytes()?);
                let is_alias = self.aggregate(index).is_none_or(|aggregate| aggregate.name != name);
                // rustc's aliases are the names of its own built-in types.
                let is_rusts = || self.viewpoint_for("").language == Language::Rust;
                (is_alias && !is_rusts()).then_some((name, Target::Global(record.offset)))
            }
            (_, NameKind::Variable) => Some((self.datum(record)?.name, Target::Global(record.offset))),
            _ => None,
        }
    }

    /// No record stands for a namespace. It is whatever qualifies a name and is not a type or a function.
    fn namespaces(&self, has_word: &dyn Fn(&[u8]) -> bool) -> Vec<Named> {
        let globals = self.global_records(0).filter_map(|record| {
            [NameKind::Function, NameKind::Variable]
                .into_iter()
                .find_map(|kind| self.global_name(record, kind))
        });
        let types = self
            .type_records()
            .all()
            .filter_map(|(index, record)| super::types::Aggregate::parse(index, record));
        let (mut scopes, mut others) = (FxHashSet::default(), FxHashSet::default());
        for name in globals.map(|(name, _)| name).chain(types.map(|found| found.name)) {
            let name = name.strip_prefix(b"enum2$<").unwrap_or(name);
            let plain = &name[..memchr::memchr2(b'<', b'>', name).unwrap_or(name.len())];
            if has_word(plain) {
                scopes.extend(memchr::memmem::find_iter(plain, b"::").map(|end| &plain[..end]));
                others.insert(plain.trim_ascii_end());
            }
        }
        let names = scopes.difference(&others).map(|name| String::from_utf8_lossy(name));
        names
            .map(|name| Named {
                name: source_name(&name, evident_language(&name)),
                target: Target::Namespace,
            })
            .collect()
    }

    /// An address in each of these functions, and perhaps in each that one of them is inlined into.
    pub(super) fn code_of(
        &self,
        functions: impl IntoIterator<Item = Target>,
        with_inlined: bool,
    ) -> Vec<FileAddress> {
        let (mut addresses, mut ids) = (Vec::new(), FxHashSet::default());
        for target in functions {
            match target {
                Target::Procedure { unit, offset } => {
                    let record = self.unit(unit).and_then(|unit| unit.symbols_from(offset).next());
                    addresses
                        .extend(record.and_then(|record| self.read_address(&mut record.body.after(28)?)?));
                }
                Target::Inlinee(id) if with_inlined => _ = ids.insert(id),
                _ => {}
            }
        }
        for unit in self.all_units().filter(|unit| ids.iter().any(|id| unit.inlinees().contains_key(id))) {
            let is_wanted = |site: Record<'_>| {
                site.body.after(8).and_then(|mut rest| rest.u32()).is_some_and(|id| ids.contains(&id))
            };
            let callers = unit
                .outline()
                .procedures
                .iter()
                .filter(|procedure| unit.site_records(procedure).any(is_wanted));
            addresses.extend(callers.map(|procedure| procedure.entry()));
        }
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }

    /// One definition for each name, kind and size, with those of the unit at `near` first.
    pub(super) fn types_named(&self, query: &Query, near: Option<FileAddress>) -> Vec<Type> {
        let here = near.and_then(|address| self.unit_at(address)).map(|unit| unit.viewpoint());
        let mut targets = self.matching(query, NameKind::Type);
        if let Some(here) = here.filter(|_| targets.len() > 1) {
            targets.sort_by_cached_key(
                |target| !matches!(*target, Target::Type(index) if self.is_written_in(index, here)),
            );
        }
        let viewpoint = here.unwrap_or_else(|| self.viewpoint_for(query.last()));
        let types = targets.into_iter().filter_map(|target| match target {
            Target::Type(index) => Some(self.type_at(index, viewpoint)),
            Target::Global(offset) => self.named_type(self.global_records(offset).next()?, viewpoint),
            _ => None,
        });
        let mut types = types.collect();
        crate::debug_info::drop_repeated_types(&mut types);
        types
    }

    /// The definition that an argument in a template's name means.
    pub(super) fn type_named(&self, name: &str, viewpoint: Viewpoint) -> Option<u32> {
        let unspaced = |text: &str| text.replace(' ', "");
        let (query, wanted) = (Query::parse_type(name), unspaced(name));
        let candidates = self.candidates(&query, NameKind::Type);
        let definitions = |fits: &dyn Fn(&str) -> bool| -> Vec<u32> {
            let fitting = candidates.iter().filter(|named| fits(&named.name));
            fitting
                .filter_map(|named| if let Target::Type(index) = named.target { Some(index) } else { None })
                .collect()
        };
        let mut found = definitions(&|other| other == name);
        if found.is_empty() {
            found = definitions(&|other| unspaced(other) == wanted);
        }
        if found.is_empty() && viewpoint.language != Language::Rust {
            // Arguments leave out the function around a local class.
            found = definitions(&|other| unspaced(other).ends_with(&format!("::{wanted}")));
            found.retain(|&index| self.aggregate(index).is_some_and(|local| local.is_local));
        }
        match found[..] {
            [only] => Some(only),
            _ => found
                .iter()
                .copied()
                .find(|&index| self.is_written_in(index, viewpoint))
                .or(found.first().copied()),
        }
    }

    pub(super) fn enumerators_named(&self, query: &Query) -> Vec<(Type, Enumerator)> {
        let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
        for Named { name, target } in self.candidates(query, NameKind::Enumerator).iter() {
            let (&Target::Type(index), mut parts) = (target, split(name)) else { continue };
            let (own, ty) = (parts.pop().unwrap_or_default(), self.type_at(index, self.viewpoint_for(name)));
            let TypeKind::Enum(enumeration) = ty.kind() else { continue };
            // CodeView does not say whether an enumerator needs the name of its enumeration.
            parts.pop();
            parts.push(own);
            if query.matches_name(name) || query.matches_name(&parts.join("::")) {
                let named = enumeration
                    .enumerators
                    .iter()
                    .filter(|one| one.name == own && seen.insert((name.clone(), one.value)));
                found.extend(named.map(|enumerator| (ty.clone(), enumerator.clone())));
            }
        }
        found
    }
}
