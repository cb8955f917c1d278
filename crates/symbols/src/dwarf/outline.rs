//! A unit's outline: what it defines, and what encloses what.
//!
//! Names are kept as hashes in a flat array. Running through the arrays of even a huge program takes
//! about a millisecond, which is less than sorting them would ever pay back.

use std::borrow::Cow;

use gimli::constants::*;

use super::{
    die::{Die, Entry},
    members::{is_composite, is_named_type},
    unit::UnitRef,
};
use crate::{
    Language, NameKind,
    names::{Component, Key},
};

/// Real names have a dozen components at most.
const MAX_NESTING: usize = 64;

#[derive(Default)]
pub(super) struct Outline {
    keys: Vec<Key>,
    /// The entry that each key belongs to.
    offsets: Vec<u32>,
    /// Its using-directives and the like, and the units of `dwz` that are part of it.
    pub imports: Vec<u32>,
    /// Namespaces, types and functions, by offset.
    containers: Vec<Container>,
}

struct Container {
    offset: u32,
    end: u32,
    parent: Option<u32>,
}

/// An entry whose children are being read.
#[derive(Clone, Copy, Default)]
struct Level {
    container: Option<u32>,
    /// Whether it is a function, or within one.
    is_local: bool,
}

impl Outline {
    /// The offsets of the entries whose names have this key.
    pub(super) fn offsets_of(&self, key: Key) -> impl Iterator<Item = u32> {
        // Testing a whole block at once lets the compiler use vector instructions.
        let has_key = move |keys: &[Key]| keys.iter().fold(false, |any, &other| any | (other == key));
        let blocks = self.keys.chunks(64).zip(self.offsets.chunks(64)).filter(move |(keys, _)| has_key(keys));
        let entries = blocks.flat_map(|(keys, offsets)| keys.iter().zip(offsets));
        entries.filter(move |(other, _)| **other == key).map(|(_, &offset)| offset)
    }

    /// Each name's key, with the offset of its entry.
    pub(super) fn entries(&self) -> impl Iterator<Item = (Key, usize)> {
        self.keys.iter().zip(&self.offsets).map(|(&key, &offset)| (key, offset as usize))
    }

    /// Names lie all over a large section. Touching a batch of them first lets the cache misses overlap.
    fn add_keys(&mut self, names: &[(&[u8], NameKind)]) {
        self.keys.reserve_exact(names.len());
        for batch in names.chunks(32) {
            std::hint::black_box(
                batch
                    .iter()
                    .fold(0, |sum, (name, _)| sum ^ name.first().unwrap_or(&0) ^ name.get(31).unwrap_or(&0)),
            );
            self.keys.extend(batch.iter().map(|&(name, kind)| Key::new(name, kind)));
        }
    }

    /// Records an entry, and returns the offset of the next one of interest.
    #[inline]
    fn visit<'a>(
        &mut self,
        die: &Die<'a>,
        open: &mut Vec<Level>,
        names: &mut Vec<(&'a [u8], NameKind)>,
    ) -> Option<usize> {
        let (tag, outer) = (die.tag(), open.last().copied().unwrap_or_default());
        let is_definition = || !die.is_declaration() && !die.has(DW_AT_signature);
        let (kind, is_entered) = match tag {
            DW_TAG_subprogram if is_definition() => (Some(NameKind::Function), true),
            // gcc describes a lambda's or a local class's code inside the class, inside the function.
            DW_TAG_lexical_block => (None, true),
            _ if outer.is_local => {
                let is_scoped = || is_definition() && die.unit.language() != Language::C;
                ((is_composite(tag) && is_scoped()).then_some(NameKind::Type), is_composite(tag))
            }
            DW_TAG_variable | DW_TAG_constant | DW_TAG_member => {
                let has_value = die.has(DW_AT_const_value) || (tag != DW_TAG_member && is_definition());
                (has_value.then_some(NameKind::Variable), false)
            }
            DW_TAG_enumerator => (Some(NameKind::Enumerator), false),
            DW_TAG_namespace => {
                if die.flag(DW_AT_export_symbols) {
                    crate::lock(&die.unit.dwarf.inline_namespaces).insert(die.owned_name());
                }
                (Some(NameKind::Namespace), true)
            }
            DW_TAG_imported_module | DW_TAG_imported_declaration | DW_TAG_imported_unit => {
                self.imports.push(die.offset as u32);
                (None, false)
            }
            _ if is_named_type(tag) || tag == DW_TAG_base_type => {
                (is_definition().then_some(NameKind::Type), true)
            }
            _ => (None, false),
        };
        if let Some(kind) = kind
            && let Some(name) = die.name_onwards()
        {
            names.push((name, kind));
            self.offsets.push(die.offset as u32);
        }
        if !is_entered || !die.has_children() {
            return die.subtree_end();
        }
        open.push(if tag == DW_TAG_lexical_block {
            outer
        } else {
            self.containers.push(Container {
                offset: die.offset as u32,
                end: u32::MAX,
                parent: outer.container,
            });
            let container = Some(self.containers.len() as u32 - 1);
            Level { container, is_local: outer.is_local || tag == DW_TAG_subprogram }
        });
        die.end()
    }

    /// The offset of the innermost container around the entry at `offset`.
    fn container_of(&self, offset: u32) -> Option<u32> {
        let before = self.containers.partition_point(|container| container.offset < offset).checked_sub(1)?;
        std::iter::successors(Some(&self.containers[before]), |c| Some(&self.containers[c.parent? as usize]))
            .find(|container| offset < container.end)
            .map(|container| container.offset)
    }
}

impl<'a> UnitRef<'a> {
    pub(super) fn outline(self) -> &'a Outline {
        self.header.outline.get_or_init(|| self.read_outline())
    }

    fn read_outline(self) -> Outline {
        let (mut outline, mut open, mut names) = (Outline::default(), Vec::new(), Vec::new());
        let mut offset = self.root_die().and_then(|root| root.end()).unwrap_or(self.header.root_offset);
        while offset < self.bytes.len() {
            let next = self.entry(offset).and_then(|entry| match entry {
                Entry::Die(die) => outline.visit(&die, &mut open, &mut names),
                Entry::End(next) => {
                    // A block shares its function's container, whose own end comes later.
                    if let Some(index) = open.pop().and_then(|level| level.container) {
                        outline.containers[index as usize].end = next as u32;
                    }
                    Some(next)
                }
            });
            let Some(next) = next else {
                self.warn_corrupt(offset);
                break;
            };
            offset = next;
        }
        outline.add_keys(&names);
        outline.offsets.shrink_to_fit();
        outline.containers.shrink_to_fit();
        outline
    }
}

impl<'a> Die<'a> {
    /// The namespace, type or function that it is written in.
    pub(super) fn container(&self) -> Option<Die<'a>> {
        self.unit.die(self.unit.outline().container_of(self.offset as u32)? as usize)
    }

    /// Itself, and then what encloses its declaration and so qualifies its name.
    fn outward(&self) -> impl Iterator<Item = Die<'a>> + use<'a> {
        let mut last: Option<Die<'a>> = None;
        let this = *self;
        let step = move || {
            last = Some(match last {
                None => this,
                Some(die) => {
                    die.origins().last().filter(|die| die.unit.language() != Language::C)?.container()?
                }
            });
            last
        };
        std::iter::from_fn(step).take(MAX_NESTING)
    }

    /// What qualifies its name, outermost first.
    pub(super) fn enclosing(&self) -> Vec<Die<'a>> {
        let mut enclosing: Vec<_> = self.outward().skip(1).collect();
        enclosing.reverse();
        enclosing
    }

    pub(super) fn component(&self) -> Component<'a> {
        let (name, tag) = (self.name(), self.tag());
        let is_optional = match tag {
            // The copies of a namespace in type units and in those of `dwz` do not say that it is inline.
            DW_TAG_namespace => name.as_deref().is_some_and(|name| {
                Component::named(name).is_optional
                    || crate::lock(&self.unit.dwarf.inline_namespaces).contains(name)
            }),
            DW_TAG_enumeration_type => !self.flag(DW_AT_enum_class),
            _ => false,
        };
        let is_call_operator = |die: Die<'_>| die.name().is_some_and(|name| name.starts_with("operator()"));
        let unnamed = match tag {
            DW_TAG_namespace => "(anonymous namespace)",
            _ if name.is_none() && self.children().any(is_call_operator) => "{lambda}",
            _ if is_composite(tag) => "{unnamed type}",
            _ => "{unnamed}",
        };
        Component { is_optional: is_optional || name.is_none(), name: name.unwrap_or(Cow::Borrowed(unnamed)) }
    }

    /// The components of its qualified name, innermost first.
    pub(super) fn components(&self) -> impl Iterator<Item = Component<'a>> + use<'a> {
        self.outward().map(|die| die.component())
    }

    pub(super) fn qualified_name(&self) -> String {
        let is_silent = |die: &&Die<'a>| die.tag() == DW_TAG_enumeration_type && die.component().is_optional;
        let enclosing = self.enclosing();
        let parts = enclosing.iter().filter(|die| !is_silent(die)).chain([self]);
        parts.map(|die| die.component().name).collect::<Vec<_>>().join("::")
    }
}
