//! The linker's symbols, which a PDB holds in place of its image.

use std::borrow::Cow;

use scry_target_api::FileAddress;

use super::{CodeView, globals::nearest, unit::Thunk};
use crate::{
    Binding, Symbol, SymbolKind,
    file::{Kind, SymbolTable},
    names::Query,
};

impl CodeView {
    fn public(&self, offset: u32) -> Option<&[u8]> {
        self.global_records(offset).next()?.body.after(10)?.bytes()
    }

    /// The linker's name for what the source calls `name`. Functions that were folded share an address.
    pub(super) fn public_name(&self, address: FileAddress, name: &str) -> Option<String> {
        let here = nearest(&self.addressed().publics, address).iter().filter(|&&(start, _)| start == address);
        let mut names: Vec<Cow<'_, str>> = here
            .filter_map(|&(_, offset)| {
                Some(String::from_utf8_lossy(self.binary.undecorated(self.public(offset)?)))
            })
            .collect();
        if names.len() > 1 {
            let query = Query::parse_type(name);
            names.retain(|public| public == name || query.matches_symbol(public));
        }
        names.into_iter().next().map(Cow::into_owned)
    }

    pub(super) fn public_table(&self) -> &SymbolTable {
        self.publics.get_or_init(|| {
            let (mut table, publics) = (SymbolTable::owning_names(false), &self.addressed().publics);
            for &(address, offset) in publics {
                let (Some(name), Some(section)) = (self.public(offset), self.binary.section_at(address))
                else {
                    continue;
                };
                // They have no sizes. Code and vtables run to the next, but not out of their object file.
                let next = publics
                    .get(publics.partition_point(|&(start, _)| start <= address))
                    .map(|&(start, _)| start);
                let end = self.contributions.containing(address).next().map(|(range, _)| range.end);
                let end = [next, end, self.binary.next_function(address)]
                    .into_iter()
                    .flatten()
                    .fold(section.range.end, FileAddress::min);
                let runs_on = section.executable
                    || [&b"??_7"[..], b"_ZT", b"__ZT"].iter().any(|start| name.starts_with(start));
                let kind = if section.executable { Kind::Function } else { Kind::Data };
                // A string literal is better shown as itself.
                if !name.starts_with(b"??_C@") && !name.starts_with(b".") {
                    self.binary.add_decorated_symbol(
                        &mut table,
                        name,
                        address,
                        if runs_on { end - address } else { 0 },
                        kind,
                        Binding::Global,
                    );
                }
            }
            table
        })
    }

    /// The function, the thunk or the variable that covers `address`. Static ones have no public symbol.
    pub(super) fn described_symbol(&self, address: FileAddress) -> Option<Symbol> {
        let symbol = |start: FileAddress, size, kind, name: String| {
            let public = self.public_name(start, &name);
            let binding = if public.is_some() { Binding::Global } else { Binding::Local };
            Some(Symbol { name: public.unwrap_or(name), address: start, size, kind, binding, is_copy: false })
        };
        if let Some((unit, procedure)) = self.procedure_at(address) {
            let (code, _) = procedure.parts.iter().find(|(part, _)| part.contains(&address))?;
            let suffix = if code.start == procedure.entry() { "" } else { ".cold" };
            return symbol(
                code.start,
                code.end - code.start,
                SymbolKind::Function,
                unit.procedure_name(procedure)? + suffix,
            );
        }
        if let Some(thunk @ &Thunk { target: Some(target), .. }) = self.thunk_at(address) {
            let name = self.public_name(target, "").or_else(|| {
                self.procedure_at(target).and_then(|(unit, procedure)| unit.procedure_name(procedure))
            })?;
            return symbol(
                thunk.range.start,
                thunk.range.end - thunk.range.start,
                SymbolKind::Function,
                name + "@ilt",
            );
        }
        self.binary.section_at(address).filter(|section| !section.executable)?;
        self.globals_before(address).find_map(|(start, global)| {
            let size = global.variable.ty.size().filter(|&size| address - start < size)?;
            symbol(start, size, SymbolKind::Data, global.qualified_name)
        })
    }

    pub(super) fn thunk_at(&self, address: FileAddress) -> Option<&Thunk> {
        let mut units = self.unit_at(address).into_iter().chain(self.linker_unit());
        units.find_map(|unit| unit.outline().thunks.containing(address).next())
    }
}
