//! The B-tree behind Rust's ordered maps and sets.

use std::cmp::Ordering;

use scry_symbols::Field;
use scry_target_api::LoadAddress;

use super::{BAD_LINKS, Cursor, Memory, Order, TOO_FEW};
use crate::types::TypeExt;
use crate::views::{Item, corrupt, ensure};
use crate::{Result, Value};

/// No tree that fits in memory is higher.
const HEIGHT_LIMIT: u64 = 48;

/// Where a node's parts are.
#[derive(Clone)]
pub(in crate::views) struct BTreeLayout {
    pub parent: u64,
    pub count: Field,
    /// The most keys that a node holds.
    pub capacity: u64,
    /// The first key.
    pub keys: Field,
    /// The first value, in a map.
    pub values: Option<Field>,
    /// The links to children, in a node that has any.
    pub edges: u64,
}

/// A node, and the next of its keys.
#[derive(Clone, Copy)]
struct Stop {
    node: u64,
    height: u64,
    count: u64,
    index: u64,
}

pub(in crate::views) struct BTree {
    layout: BTreeLayout,
    length: u64,
    root: Option<Stop>,
    path: Vec<Stop>,
}

impl BTree {
    pub(in crate::views) fn open(
        memory: &mut Memory,
        layout: &BTreeLayout,
        [root, height, length]: [u64; 3],
    ) -> Result<Box<dyn Cursor>> {
        let mut tree = BTree { layout: layout.clone(), length, root: None, path: Vec::new() };
        if root != 0 {
            ensure(height < HEIGHT_LIMIT, "its height is impossible")?;
            tree.root = Some(tree.enter(memory, root, height, 0)?);
            tree.descend(memory, tree.root)?;
        }
        let is_empty = tree.root.is_none_or(|root| root.count == 0);
        ensure(is_empty == (length == 0), "its size contradicts its links")?;
        Ok(Box::new(tree))
    }

    fn enter(&self, memory: &mut Memory, node: u64, height: u64, parent: u64) -> Result<Stop> {
        let BTreeLayout { count, capacity, .. } = &self.layout;
        ensure(memory.word(node.wrapping_add(self.layout.parent), 0)? == parent, BAD_LINKS)?;
        let count = memory.number(node.wrapping_add(count.offset()), count.ty.known_size()?.min(8))?;
        ensure(count <= *capacity, "a node has too many keys")?;
        Ok(Stop { node, height, count, index: 0 })
    }

    /// The child that comes before the stop's key.
    fn child(&self, memory: &mut Memory, stop: Stop) -> Result<Option<Stop>> {
        let Some(height) = stop.height.checked_sub(1) else { return Ok(None) };
        let child = memory.word(stop.node.wrapping_add(self.layout.edges), stop.index)?;
        self.enter(memory, child, height, stop.node).map(Some)
    }

    fn descend(&mut self, memory: &mut Memory, mut next: Option<Stop>) -> Result<()> {
        while let Some(stop) = next {
            self.path.push(stop);
            next = self.child(memory, stop)?;
        }
        Ok(())
    }

    fn item(&self, stop: Stop) -> Item {
        let part = |first: &Field| {
            let offset = first.offset().wrapping_add(stop.index.wrapping_mul(first.ty.size().unwrap_or(0)));
            Value::in_memory(first.ty.clone(), LoadAddress(stop.node) + offset)
        };
        match &self.layout.values {
            Some(values) => Item { key: Some(part(&self.layout.keys)), value: part(values) },
            None => Item { key: None, value: part(&self.layout.keys) },
        }
    }

    fn find(&self, memory: &mut Memory, order: Order) -> Result<Option<Item>> {
        let mut next = self.root;
        while let Some(mut stop) = next {
            while stop.index < stop.count {
                let item = self.item(stop);
                match order(memory.context()?, &item)? {
                    Ordering::Equal => return Ok(Some(item)),
                    Ordering::Less => break,
                    Ordering::Greater => stop.index += 1,
                }
            }
            next = self.child(memory, stop)?;
        }
        Ok(None)
    }
}

impl Cursor for BTree {
    fn length(&self) -> u64 {
        self.length
    }

    fn next(&mut self, memory: &mut Memory) -> Result<Item> {
        loop {
            let stop = self.path.pop().ok_or_else(|| corrupt(TOO_FEW))?;
            if stop.index < stop.count {
                let after = Stop { index: stop.index + 1, ..stop };
                self.descend(memory, Some(after))?;
                return Ok(self.item(stop));
            }
        }
    }

    fn search(&self, memory: &mut Memory, order: Order) -> Option<Result<Option<Item>>> {
        Some(self.find(memory, order))
    }
}
