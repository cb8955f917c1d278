//! Walks over the data structures that containers are built from.
//!
//! A cursor checks each link as it follows it, so that a walk over any bytes at all comes to an end.

mod blocks;
mod btree;
mod chain;
mod swiss;
mod tree;

use std::cmp::Ordering;

pub(super) use blocks::{Bits, Blocks, Ring};
pub(super) use btree::{BTree, BTreeLayout};
pub(super) use chain::{Chain, Links};
use scry_symbols::{Field, Type};
use scry_target_api::LoadAddress;
pub(super) use swiss::SwissTable;
pub(super) use tree::{Tree, TreeLayout};

use super::Item;
use crate::types::Machine;
use crate::value::storage::read_exact;
use crate::{Context, Error, Result, Value};

const TOO_FEW: &str = "it has fewer elements than its size says";
const BAD_LINKS: &str = "its links contradict each other";

/// How the key that is searched for compares with an item's.
pub(super) type Order<'a> = &'a mut dyn FnMut(&mut dyn Context, &Item) -> Result<Ordering>;

/// A place in a container. It starts before the first item.
pub(super) trait Cursor {
    /// How many items there are. No more than these are asked for.
    fn length(&self) -> u64;

    fn next(&mut self, memory: &mut Memory) -> Result<Item>;

    fn skip(&mut self, memory: &mut Memory, count: u64) -> Result<()> {
        (0..count).try_for_each(|_| self.next(memory).map(drop))
    }

    /// Finds an item without looking at them all, if the structure is sorted.
    fn search(&self, _memory: &mut Memory, _order: Order) -> Option<Result<Option<Item>>> {
        None
    }
}

/// The program's memory, as numbers. The engine fetches it by the page, so small reads are cheap.
pub(super) struct Memory<'a> {
    cx: &'a mut dyn Context,
    machine: Machine,
}

impl<'a> Memory<'a> {
    pub(super) fn new(cx: &'a mut dyn Context) -> Self {
        Memory { machine: cx.machine(), cx }
    }

    /// The program, unless the user has asked to stop.
    pub(super) fn context(&mut self) -> Result<&mut dyn Context> {
        if self.cx.cancelled() { Err(Error::cancelled()) } else { Ok(self.cx) }
    }

    fn bytes(&mut self, address: u64, length: u64) -> Result<Vec<u8>> {
        read_exact(self.context()?, LoadAddress(address), length)
    }

    pub(super) fn number(&mut self, address: u64, size: u64) -> Result<u64> {
        let bytes = self.bytes(address, size)?;
        Ok(self.machine.order.decode(&bytes) as u64)
    }

    /// Word `index` of the words that start at `address`.
    pub(super) fn word(&mut self, address: u64, index: u64) -> Result<u64> {
        let size = self.machine.pointer_size();
        self.number(address.wrapping_add(index.wrapping_mul(size)), size)
    }
}

/// Where an item lies in its node or slot.
#[derive(Clone)]
pub(super) struct Payload {
    pub key: Option<Field>,
    pub value: Field,
}

impl Payload {
    /// An element that follows `header` bytes, at the next offset that suits it.
    pub(super) fn element(machine: Machine, ty: Type, header: u64) -> Payload {
        let offset = header.next_multiple_of(machine.alignment(&ty));
        Payload { key: None, value: Field::new("", ty, offset) }
    }

    /// A C++ pair that follows `header` bytes.
    pub(super) fn pair(machine: Machine, key: Type, value: Type, header: u64) -> Payload {
        let start = header.next_multiple_of(machine.alignment(&key).max(machine.alignment(&value)));
        let key_end = start.wrapping_add(key.size().unwrap_or(0));
        Payload { key: Some(Field::new("", key, start)), ..Payload::element(machine, value, key_end) }
    }

    fn at(&self, address: u64) -> Item {
        let part = |field: &Field| Value::in_memory(field.ty.clone(), LoadAddress(address) + field.offset());
        Item { key: self.key.as_ref().map(part), value: part(&self.value) }
    }
}
