//! The red-black trees of C++'s ordered containers.

use std::cmp::Ordering;

use super::{BAD_LINKS, Cursor, Memory, Order, Payload, TOO_FEW};
use crate::Result;
use crate::views::{Item, ensure};

/// No balanced tree that fits in memory is deeper.
const DEPTH_LIMIT: usize = 128;

/// Which words of a node are its links.
#[derive(Clone, Copy)]
pub(in crate::views) struct TreeLayout {
    pub parent: u64,
    pub left: u64,
    pub right: u64,
}

pub(in crate::views) struct Tree {
    layout: TreeLayout,
    payload: Payload,
    root: u64,
    length: u64,
    /// The nodes whose left subtrees are being walked, deepest last.
    pending: Vec<u64>,
}

impl Tree {
    /// The tree whose `header` is its root's parent, and which keeps a link to its `leftmost` node.
    pub(in crate::views) fn open(
        memory: &mut Memory,
        layout: TreeLayout,
        payload: &Payload,
        [header, root, leftmost, length]: [u64; 4],
    ) -> Result<Box<dyn Cursor>> {
        ensure((root == 0) == (length == 0), "its size contradicts its links")?;
        ensure(root == 0 || memory.word(root, layout.parent)? == header, BAD_LINKS)?;
        let mut tree = Tree { layout, payload: payload.clone(), root, length, pending: Vec::new() };
        tree.descend(memory, root)?;
        ensure(leftmost == tree.pending.last().copied().unwrap_or(header), BAD_LINKS)?;
        Ok(Box::new(tree))
    }

    fn child(&self, memory: &mut Memory, node: u64, side: u64) -> Result<u64> {
        let child = memory.word(node, side)?;
        ensure(child == 0 || memory.word(child, self.layout.parent)? == node, BAD_LINKS)?;
        Ok(child)
    }

    fn descend(&mut self, memory: &mut Memory, mut node: u64) -> Result<()> {
        while node != 0 {
            ensure(self.pending.len() < DEPTH_LIMIT, "it is too deep to be balanced")?;
            self.pending.push(node);
            node = self.child(memory, node, self.layout.left)?;
        }
        Ok(())
    }

    fn find(&self, memory: &mut Memory, order: Order) -> Result<Option<Item>> {
        let mut node = self.root;
        while node != 0 {
            let item = self.payload.at(node);
            node = match order(memory.context()?, &item)? {
                Ordering::Equal => return Ok(Some(item)),
                Ordering::Less => self.child(memory, node, self.layout.left)?,
                Ordering::Greater => self.child(memory, node, self.layout.right)?,
            };
            ensure(node != self.root, BAD_LINKS)?;
        }
        Ok(None)
    }
}

impl Cursor for Tree {
    fn length(&self) -> u64 {
        self.length
    }

    fn next(&mut self, memory: &mut Memory) -> Result<Item> {
        let node = self.pending.pop().ok_or_else(|| crate::views::corrupt(TOO_FEW))?;
        let right = self.child(memory, node, self.layout.right)?;
        ensure(right != self.root, BAD_LINKS)?;
        self.descend(memory, right)?;
        Ok(self.payload.at(node))
    }

    fn search(&self, memory: &mut Memory, order: Order) -> Option<Result<Option<Item>>> {
        Some(self.find(memory, order))
    }
}
