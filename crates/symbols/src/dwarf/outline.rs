//! A unit's outline: what it defines outside function bodies, and what encloses what.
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
    pub keys: Vec<Key>,
    /// The entry that each key belongs to.
    pub offsets: Vec<u32>,
    /// Its using-directives and the like.
    pub imports: Vec<u32>,
    /// Namespaces, types and function bodies, by offset.
    containers: Vec<Container>,
}

struct Container {
    offset: u32,
    end: u32,
    parent: Option<u32>,
}

impl Outline {
    fn add(&mut self, die: &Die<'_>, kind: NameKind) {
        let name = || die.owner_of(DW_AT_name).and_then(|o| o.unit.string_onwards(o.attribute(DW_AT_name)?));
        if let Some(name) = name() {
            self.keys.push(Key::new(name, kind));
            self.offsets.push(die.offset as u32);
        }
    }

    /// Records an entry, and returns the offset of the next one of interest.
    #[inline]
    fn visit(&mut self, die: &Die<'_>, open: &mut Option<u32>) -> Option<usize> {
        let is_declaration = || die.flag(DW_AT_declaration);
        let is_entered = match die.tag() {
            DW_TAG_subprogram if is_declaration() => false,
            DW_TAG_subprogram => {
                self.add(die, NameKind::Function);
                let end = die.subtree_end()?;
                self.containers.push(Container { offset: die.offset as u32, end: end as u32, parent: *open });
                return Some(end);
            }
            DW_TAG_variable | DW_TAG_constant | DW_TAG_member => {
                if die.has(DW_AT_const_value) || (die.tag() != DW_TAG_member && !is_declaration()) {
                    self.add(die, NameKind::Variable);
                }
                false
            }
            DW_TAG_enumerator => {
                self.add(die, NameKind::Enumerator);
                false
            }
            DW_TAG_namespace => {
                self.add(die, NameKind::Namespace);
                true
            }
            DW_TAG_imported_module | DW_TAG_imported_declaration => {
                self.imports.push(die.offset as u32);
                false
            }
            tag if is_named_type(tag) || tag == DW_TAG_base_type => {
                if !is_declaration() && !die.has(DW_AT_signature) {
                    self.add(die, NameKind::Type);
                }
                true
            }
            _ => false,
        };
        if !is_entered || !die.has_children() {
            return die.subtree_end();
        }
        self.containers.push(Container { offset: die.offset as u32, end: u32::MAX, parent: *open });
        *open = Some(self.containers.len() as u32 - 1);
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
        let (mut outline, mut open) = (Outline::default(), None);
        let mut offset = self.root_die().and_then(|root| root.end()).unwrap_or(self.header.root_offset);
        while offset < self.bytes.len() {
            let next = self.entry(offset).and_then(|entry| match entry {
                Entry::Die(die) => outline.visit(&die, &mut open),
                Entry::End(next) => {
                    if let Some(container) = open.map(|index| &mut outline.containers[index as usize]) {
                        (container.end, open) = (next as u32, container.parent);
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
        outline.keys.shrink_to_fit();
        outline.offsets.shrink_to_fit();
        outline.containers.shrink_to_fit();
        outline
    }
}

impl<'a> Die<'a> {
    /// The namespace, type or function that it is written in.
    pub(super) fn container(&self) -> Option<Die<'a>> {
        let mut container = self.unit.die(self.unit.outline().container_of(self.offset as u32)? as usize)?;
        if container.tag() == DW_TAG_subprogram {
            // The outline does not go into function bodies.
            let toward =
                |outer: &Die<'a>| outer.children().take_while(|die| die.offset <= self.offset).last();
            let between =
                std::iter::successors(toward(&container), toward).take_while(|d| d.offset < self.offset);
            let named = between.filter(|die| is_named_type(die.tag()) || die.tag() == DW_TAG_subprogram);
            container = named.last().unwrap_or(container);
        }
        Some(container)
    }

    /// What encloses its declaration and so qualifies its name, outermost first.
    pub(super) fn enclosing(&self) -> Vec<Die<'a>> {
        let outer = |die: &Die<'a>| {
            let declaration = die.origins().last()?;
            (declaration.unit.language() != Language::C).then(|| declaration.container())?
        };
        let mut enclosing: Vec<_> = std::iter::successors(outer(self), outer).take(MAX_NESTING).collect();
        enclosing.reverse();
        enclosing
    }

    pub(super) fn component(&self) -> Component<'a> {
        let (name, tag) = (self.name(), self.tag());
        let is_optional = match tag {
            // DWARF 4 has no way to say that the standard libraries' own namespaces are inline.
            DW_TAG_namespace => {
                self.flag(DW_AT_export_symbols) || matches!(name.as_deref(), Some("__cxx11" | "__1"))
            }
            DW_TAG_enumeration_type => !self.flag(DW_AT_enum_class),
            _ => false,
        };
        let unnamed = match tag {
            DW_TAG_namespace => "(anonymous namespace)",
            _ if is_composite(tag) => "{unnamed type}",
            _ => "{unnamed}",
        };
        Component { is_optional: is_optional || name.is_none(), name: name.unwrap_or(Cow::Borrowed(unnamed)) }
    }

    /// The components of its qualified name, ending with its own.
    pub(super) fn components(&self) -> Vec<Component<'a>> {
        self.enclosing().iter().chain([self]).map(Die::component).collect()
    }

    pub(super) fn qualified_name(&self) -> String {
        let is_silent = |die: &&Die<'a>| die.tag() == DW_TAG_enumeration_type && die.component().is_optional;
        let enclosing = self.enclosing();
        let parts = enclosing.iter().filter(|die| !is_silent(die)).chain([self]);
        parts.map(|die| die.component().name).collect::<Vec<_>>().join("::")
    }
}
