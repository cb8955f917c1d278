//! Linked lists, which C++'s hash tables also are.

use super::{BAD_LINKS, Cursor, Memory, Payload, TOO_FEW};
use crate::Result;
use crate::views::{Item, ensure};

/// Which words of a node are its links.
#[derive(Clone, Copy)]
pub(in crate::views) struct Links {
    pub next: u64,
    pub previous: Option<u64>,
}

#[derive(Clone)]
pub(in crate::views) struct Chain {
    links: Links,
    payload: Payload,
    /// What the last node links to, and the first links back to.
    end: u64,
    length: u64,
    previous: u64,
    node: u64,
    /// Brent's test for a cycle: a node that was passed at the last power of two, and the steps so far.
    mark: u64,
    steps: u64,
}

impl Chain {
    /// The nodes from `first` up to `end`. They are counted if the list does not keep its `length`.
    pub(in crate::views) fn open(
        memory: &mut Memory,
        links: Links,
        payload: &Payload,
        (first, end): (u64, u64),
        length: Option<u64>,
    ) -> Result<Box<dyn Cursor>> {
        let payload = payload.clone();
        let start = Chain { links, payload, end, length: 0, previous: end, node: first, mark: end, steps: 0 };
        let mut scout = start.clone();
        while scout.node != end && (length.is_none() || scout.steps == 0) {
            scout.next(memory)?;
        }
        let length = length.unwrap_or(scout.steps);
        ensure((length == 0) == (first == end), "its size contradicts its links")?;
        Ok(Box::new(Chain { length, ..start }))
    }
}

impl Cursor for Chain {
    fn length(&self) -> u64 {
        self.length
    }

    fn next(&mut self, memory: &mut Memory) -> Result<Item> {
        let node = self.node;
        ensure(node != self.end, TOO_FEW)?;
        ensure(node != self.mark, "its links form a cycle")?;
        if let Some(previous) = self.links.previous {
            ensure(memory.word(node, previous)? == self.previous, BAD_LINKS)?;
        }
        (self.previous, self.node) = (node, memory.word(node, self.links.next)?);
        self.steps += 1;
        if self.steps.is_power_of_two() {
            self.mark = node;
        }
        Ok(self.payload.at(node))
    }
}
