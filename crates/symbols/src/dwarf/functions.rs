//! Lowering functions: their scopes, variables and call sites.

use std::sync::Arc;

use gimli::{DwAt, constants::*};
use scry_target_api::FileAddress;

use super::{
    cached,
    die::Die,
    expression::Evaluator,
    form::Value,
    members::{is_composite, is_named_type},
};
use crate::{
    AddressRange, ArgumentSlot, CallArgument, CallSite, CallTarget, Function, Import, InlinedCall, Scope,
    ScopeId, SimpleLocation, Subprogram, Variable, names, range_map::merged,
};

/// Heavily inlined Rust nests about a hundred scopes. Those deeper than this are left out.
const MAX_SCOPE_DEPTH: usize = 400;

#[derive(Default)]
struct Builder {
    scopes: Vec<Scope>,
    call_sites: Vec<CallSite>,
    has_moving_variables: bool,
}

impl Builder {
    fn add_scope(&mut self, die: &Die<'_>, mut scope: Scope, depth: usize) {
        let (id, parent) = (ScopeId(self.scopes.len()), scope.parent);
        scope.ranges = merged(scope.ranges);
        self.scopes.push(scope);
        self.add_contents(die, id, depth);
        let Some(parent) = parent else { return };
        self.scopes[parent.0].children.push(id);
        // gcc's blocks do not always cover what is in them, which would hide inlined frames.
        if parent != ScopeId::BODY && self.scopes[parent.0].inlined.is_none() {
            let (outer, inner) = (&self.scopes[parent.0].ranges, &self.scopes[id.0].ranges);
            if !inner.iter().all(|a| outer.iter().any(|b| b.start <= a.start && a.end <= b.end)) {
                self.scopes[parent.0].ranges = merged([&outer[..], inner].concat());
            }
        }
    }

    fn add_contents<'a>(&mut self, die: &Die<'a>, id: ScopeId, depth: usize) {
        let mut variables = Vec::new();
        for child in die.flat_children() {
            match child.tag() {
                DW_TAG_lexical_block | DW_TAG_try_block | DW_TAG_catch_block | DW_TAG_inlined_subroutine => {
                    self.add_block(&child, id, depth + 1);
                }
                DW_TAG_call_site | DW_TAG_GNU_call_site => self.call_sites.extend(child.call_site()),
                _ if child.is_variable() => variables.push(child),
                _ => self.add_definition(&child, id),
            }
        }
        // An instance leaves out what was optimised away, and what all instances share.
        let root = die.abstract_root();
        if root.id() != die.id() {
            let mut ordered = Vec::new();
            for child in root.flat_children() {
                if let Some(index) = variables.iter().position(|v| v.abstract_root().id() == child.id()) {
                    ordered.push(variables.remove(index));
                } else if !child.is_variable() {
                    self.add_definition(&child, id);
                } else if (ordered.is_empty() || !child.flag(DW_AT_artificial))
                    && !variables.iter().any(|other| other.name() == child.name())
                {
                    ordered.push(child);
                }
            }
            variables.splice(..0, ordered);
        }
        let is_list = |die: &Die<'_>| !matches!(die.attribute(DW_AT_location), None | Some(Value::Block(_)));
        self.has_moving_variables |= variables.iter().any(is_list);
        self.scopes[id.0].variables.extend(variables.iter().map(Die::variable));
    }

    fn add_definition(&mut self, die: &Die<'_>, id: ScopeId) {
        let scope = &mut self.scopes[id.0];
        if is_named_type(die.tag()) {
            scope.types.push(die.as_type());
        }
        scope.imports.extend(die.import(String::new()));
    }

    fn add_block(&mut self, die: &Die<'_>, parent: ScopeId, depth: usize) {
        let (mut ranges, is_call) = (die.ranges(), die.tag() == DW_TAG_inlined_subroutine);
        if depth > MAX_SCOPE_DEPTH {
            return;
        }
        if ranges.is_empty() {
            // A block that names no code at all only groups declarations.
            if !is_call && !die.has(DW_AT_low_pc) && !die.has(DW_AT_ranges) {
                self.add_contents(die, parent, depth);
            }
            return;
        }
        let inlined = is_call.then(|| {
            let outer =
                std::iter::successors(Some(&self.scopes[parent.0]), |s| Some(&self.scopes[s.parent?.0]));
            let caller = outer.into_iter().find(|scope| scope.inlined.is_some() || scope.parent.is_none());
            let entry = die.entry().filter(|&entry| caller.is_some_and(|scope| scope.contains(entry)));
            let entry = entry.unwrap_or(ranges[0].start);
            // gcc may give the entry a range of no length, but the call must have a frame there.
            ranges.push(entry..entry + 1);
            let called_at = die.position([DW_AT_call_file, DW_AT_call_line, DW_AT_call_column]);
            InlinedCall { callee: die.abstract_root().subprogram(), called_at, entry }
        });
        self.add_scope(die, empty_scope(Some(parent), ranges, inlined), depth);
    }
}

fn empty_scope(parent: Option<ScopeId>, ranges: Vec<AddressRange>, inlined: Option<InlinedCall>) -> Scope {
    let (children, variables, types, imports) = Default::default();
    Scope { parent, children, ranges, inlined, variables, types, imports }
}

impl Die<'_> {
    pub(super) fn function(&self) -> Arc<Function> {
        cached(&self.unit.dwarf.functions, self.id(), || {
            let (mut builder, ranges, unit) = (Builder::default(), self.ranges(), self.unit.description());
            let entry = self.entry().or(ranges.first().map(|range| range.start)).unwrap_or_default();
            builder.add_scope(self, empty_scope(None, ranges, None), 0);
            builder.call_sites.sort_by_key(|site| site.return_address);
            let level = unit.producer.split(' ').rfind(|flag| flag.starts_with("-O"));
            let all_calls = [DW_AT_call_all_calls, DW_AT_call_all_tail_calls];
            let all_gnu_calls = [DW_AT_GNU_all_call_sites, DW_AT_GNU_all_tail_call_sites];
            Arc::new(Function {
                subprogram: self.subprogram(),
                entry,
                unit: self.source_unit().description(),
                frame_base: self.location(DW_AT_frame_base),
                is_optimized: level.map_or(builder.has_moving_variables, |level| level != "-O0"),
                call_sites: builder.call_sites,
                lists_all_tail_calls: all_calls.into_iter().chain(all_gnu_calls).any(|name| self.flag(name)),
                scopes: builder.scopes,
            })
        })
    }

    fn entry(&self) -> Option<FileAddress> {
        let start = || self.address(DW_AT_low_pc).or_else(|| Some(self.ranges().first()?.start));
        self.address(DW_AT_entry_pc).or_else(|| Some(start()? + self.number(DW_AT_entry_pc).unwrap_or(0)))
    }

    fn subprogram(&self) -> Arc<Subprogram> {
        cached(&self.unit.dwarf.subprograms, self.id(), || {
            let (outer, linkage_name) = (self.enclosing(), self.linkage_name());
            let components: Vec<_> =
                outer.iter().chain([self]).map(|die| die.component().into_owned()).collect();
            let path: Vec<_> = components[..outer.len()].iter().map(|part| part.name.to_string()).collect();
            let name = self.name().map(Into::into).or_else(|| linkage_name.clone()).unwrap_or_default();
            Arc::new(Subprogram {
                qualified_name: names::function_name(&path, &name, linkage_name.as_deref()),
                name,
                path,
                components,
                linkage_name,
                ty: self.as_type(),
                class: outer.last().filter(|die| is_composite(die.tag())).map(Die::as_type),
                declared_at: self.declared_at(),
                language: self.language(),
                is_external: self.inherited_flag(DW_AT_external),
                is_artificial: self.inherited_flag(DW_AT_artificial),
            })
        })
    }

    fn is_variable(&self) -> bool {
        matches!(self.tag(), DW_TAG_formal_parameter | DW_TAG_variable | DW_TAG_constant)
            && !self.abstract_root().is_declaration()
    }

    pub(super) fn variable(&self) -> Variable {
        Variable {
            name: self.owned_name(),
            ty: self.object_type(),
            location: self.variable_location(),
            declared_at: self.declared_at(),
            is_parameter: self.tag() == DW_TAG_formal_parameter,
            is_artificial: self.inherited_flag(DW_AT_artificial),
        }
    }

    pub(super) fn import(&self, within: String) -> Option<Import> {
        let target = self.reference(DW_AT_import).filter(|_| self.tag() != DW_TAG_imported_unit)?;
        let name = match self.tag() {
            DW_TAG_imported_module => self.name(),
            _ => Some(self.name().or_else(|| target.name())?),
        };
        let line = self.number(DW_AT_decl_line).unwrap_or(0) as u32;
        Some(Import { target: target.qualified_name(), name: name.map(Into::into), within, line })
    }

    /// What stands for this parameter once it is no longer passed.
    pub(super) fn removed_argument(&self) -> ArgumentSlot {
        let root = self.abstract_root();
        ArgumentSlot::Removed((root.unit.header.range.start + root.offset) as u64)
    }

    /// The one of a standard attribute and its GNU forerunner that it has.
    fn either(&self, standard: DwAt, gnu: DwAt) -> DwAt {
        if self.has(standard) { standard } else { gnu }
    }

    fn call_site(&self) -> Option<CallSite> {
        // For a tail call clang gives only the jump's own address, and one byte on is as good as its end.
        let after = self.address(self.either(DW_AT_call_return_pc, DW_AT_low_pc));
        let return_address = after.or_else(|| Some(self.address(DW_AT_call_pc)? + 1))?;
        let computed = self.location(self.either(DW_AT_call_target, DW_AT_GNU_call_site_target));
        let target = match self.reference(self.either(DW_AT_call_origin, DW_AT_abstract_origin)) {
            Some(callee) if callee.tag() == DW_TAG_subprogram => match callee.entry() {
                Some(entry) if self.unit.dwarf.is_live_code(entry) => CallTarget::Address(entry),
                _ => CallTarget::Named(callee.linkage_name().unwrap_or_else(|| callee.owned_name())),
            },
            _ if computed.is_absent() => CallTarget::Unknown,
            _ => CallTarget::Computed(computed),
        };
        Some(CallSite {
            return_address,
            is_tail_call: self.flag(self.either(DW_AT_call_tail_call, DW_AT_GNU_tail_call)),
            target,
            arguments: self.children().filter_map(|die| die.call_argument()).collect(),
        })
    }

    fn call_argument(&self) -> Option<CallArgument> {
        let slot = match self.attribute(DW_AT_location) {
            Some(Value::Block(bytes)) => match Evaluator::of(self.unit).simple(bytes)? {
                SimpleLocation::Register(number) => ArgumentSlot::Register(number),
                _ => return None,
            },
            _ => self.reference(self.either(DW_AT_call_parameter, DW_AT_abstract_origin))?.removed_argument(),
        };
        Some(CallArgument {
            slot,
            value: self.location(self.either(DW_AT_call_value, DW_AT_GNU_call_site_value)),
        })
    }
}
