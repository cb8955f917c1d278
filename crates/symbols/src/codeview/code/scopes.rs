//! A function's scopes while they are being read, and the blocks that CodeView leaves out.

use super::variables::{Local, Reader};
use crate::{AddressRange, Import, InlinedCall, Scope, ScopeId, Type, codeview::CodeView, range_map::merged};

/// Heavily inlined Rust nests about a hundred scopes. Those deeper than this are left out.
pub(super) const MAX_DEPTH: usize = 400;

#[derive(Default)]
pub(super) struct Draft<'a> {
    pub ranges: Vec<AddressRange>,
    pub inlined: Option<InlinedCall>,
    pub locals: Vec<Local<'a>>,
    pub types: Vec<Type>,
    pub imports: Vec<Import>,
    pub children: Vec<Draft<'a>>,
    /// Whether it stands for a block that has no record.
    pub is_restored: bool,
}

fn covers(outer: &[AddressRange], inner: &[AddressRange]) -> bool {
    inner.iter().all(|a| outer.iter().any(|b| b.start <= a.start && a.end <= b.end))
}

pub(super) fn overlaps(a: &[AddressRange], b: &[AddressRange]) -> bool {
    a.iter().any(|a| b.iter().any(|b| a.start < b.end && b.start < a.end))
}

impl<'a> Draft<'a> {
    pub(super) fn has_register_variables(&self, pdb: &CodeView) -> bool {
        self.locals.iter().any(|local| local.is_in_register(pdb))
            || self.children.iter().any(|child| child.has_register_variables(pdb))
    }

    /// A block can only be one run of code, so LLVM hands the variables of any other to the scope around
    /// it. Unless it optimised, a variable is known exactly where it is in scope, which gives the block
    /// back. Otherwise that is done only to tell apart variables of one name. `whole` is this scope's
    /// code after any prologue.
    pub(super) fn restore_blocks(&mut self, whole: &[AddressRange], is_optimized: bool, depth: usize) {
        let (mut recorded, mut names) =
            (std::mem::take(&mut self.children), rustc_hash::FxHashSet::default());
        for local in std::mem::take(&mut self.locals) {
            let is_repeated = !names.insert(local.name.clone());
            let is_wanted = !local.is_parameter && (is_repeated || !is_optimized);
            match local.extent().filter(|extent| is_wanted && (is_repeated || !covers(extent, whole))) {
                Some(extent) => self.place(local, extent, depth),
                None => self.locals.push(local),
            }
        }
        recorded.sort_by_key(|child| child.inlined.is_some());
        for mut child in recorded {
            child.restore_blocks(&child.ranges.clone(), is_optimized, depth + 1);
            self.adopt(child);
        }
    }

    /// Puts a variable in the innermost restored block that has exactly its extent, which may be new.
    fn place(&mut self, local: Local<'a>, extent: Vec<AddressRange>, depth: usize) {
        let around = self.children.iter_mut().rfind(|block| overlaps(&block.ranges, &extent));
        match around.filter(|_| depth < MAX_DEPTH) {
            Some(block)
                if block.ranges == extent && block.locals.iter().all(|other| other.name != local.name) =>
            {
                block.locals.push(local);
            }
            Some(block) => {
                block.ranges = merged([&block.ranges[..], &extent].concat());
                block.place(local, extent, depth + 1);
            }
            None => self.children.push(Draft {
                ranges: extent,
                locals: vec![local],
                is_restored: true,
                ..Draft::default()
            }),
        }
    }

    /// Puts a recorded scope inside the blocks that would otherwise hide it. LLVM lists an inlined call
    /// beside the block that it is written in.
    fn adopt(&mut self, child: Draft<'a>) {
        let is_around = |block: &Draft<'_>| match child.inlined {
            Some(_) => block.inlined.is_none() && overlaps(&block.ranges, &child.ranges),
            None => block.is_restored && covers(&block.ranges, &child.ranges),
        };
        match self.children.iter().position(is_around) {
            Some(index) => {
                // The first scope that holds an address is the one entered.
                self.children[..=index].rotate_right(1);
                let block = &mut self.children[0];
                block.ranges = merged([&block.ranges[..], &child.ranges].concat());
                block.adopt(child);
            }
            None => {
                let index = self
                    .children
                    .iter()
                    .position(|block| block.is_restored && overlaps(&block.ranges, &child.ranges));
                self.children.insert(index.unwrap_or(self.children.len()), child);
            }
        }
    }

    /// Adds it to `scopes`, and after it all that is inside.
    pub(super) fn finish(
        self,
        reader: &Reader<'_>,
        is_optimized: bool,
        parent: Option<ScopeId>,
        scopes: &mut Vec<Scope>,
    ) {
        let (id, Draft { ranges, inlined, locals, types, imports, children, .. }) =
            (ScopeId(scopes.len()), self);
        let variables = locals.into_iter().map(|local| reader.variable(local, is_optimized)).collect();
        scopes.push(Scope { parent, children: Vec::new(), ranges, inlined, variables, types, imports });
        if let Some(parent) = parent {
            scopes[parent.0].children.push(id);
        }
        for child in children {
            child.finish(reader, is_optimized, Some(id), scopes);
        }
    }
}
