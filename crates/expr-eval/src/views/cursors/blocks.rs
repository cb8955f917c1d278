//! Containers in which any element can be reached at once, though they are not one array.

use scry_symbols::Type;
use scry_target_api::{ByteOrder, LoadAddress};

use super::{Cursor, Memory};
use crate::types::TypeExt;
use crate::views::{Item, ensure};
use crate::{Result, Value};

/// A layout that knows where each element is.
trait Indexed {
    fn element(&self, memory: &mut Memory, index: u64) -> Result<Value>;
}

struct Position<T> {
    layout: T,
    length: u64,
    index: u64,
}

fn open(memory: &mut Memory, layout: impl Indexed + 'static, length: u64) -> Result<Box<dyn Cursor>> {
    if length > 0 {
        for index in [0, length - 1] {
            let element = layout.element(memory, index)?;
            let first_byte =
                Type::base("", scry_symbols::Encoding::Unsigned, element.ty().known_size()?.min(1));
            element.with_type(first_byte).bytes(memory.context()?)?;
        }
    }
    Ok(Box::new(Position { layout, length, index: 0 }))
}

impl<T: Indexed> Cursor for Position<T> {
    fn length(&self) -> u64 {
        self.length
    }

    fn next(&mut self, memory: &mut Memory) -> Result<Item> {
        self.index += 1;
        Ok(Item { key: None, value: self.layout.element(memory, self.index - 1)? })
    }

    fn skip(&mut self, _: &mut Memory, count: u64) -> Result<()> {
        self.index += count;
        Ok(())
    }
}

fn element_of(array: u64, ty: &Type, index: u64) -> Result<Value> {
    Ok(Value::in_memory(ty.clone(), LoadAddress(array) + index.wrapping_mul(ty.known_size()?)))
}

/// A C++ deque: an array of pointers to blocks of one size.
pub(in crate::views) struct Blocks {
    pub element: Type,
    pub map: u64,
    pub per_block: u64,
    /// How many unused slots come before the first element.
    pub unused: u64,
}

impl Blocks {
    pub(in crate::views) fn open(self, memory: &mut Memory, length: u64) -> Result<Box<dyn Cursor>> {
        open(memory, self, length)
    }
}

impl Indexed for Blocks {
    fn element(&self, memory: &mut Memory, index: u64) -> Result<Value> {
        let slot = self.unused.wrapping_add(index);
        element_of(memory.word(self.map, slot / self.per_block)?, &self.element, slot % self.per_block)
    }
}

/// A ring buffer.
pub(in crate::views) struct Ring {
    pub element: Type,
    pub buffer: u64,
    pub capacity: u64,
    pub head: u64,
}

impl Ring {
    pub(in crate::views) fn open(self, memory: &mut Memory, length: u64) -> Result<Box<dyn Cursor>> {
        let fits =
            self.element.size() == Some(0) || length <= self.capacity && self.head < self.capacity.max(1);
        ensure(fits && self.buffer != 0, "its fields contradict each other")?;
        open(memory, self, length)
    }
}

impl Indexed for Ring {
    fn element(&self, _: &mut Memory, index: u64) -> Result<Value> {
        element_of(self.buffer, &self.element, self.head.wrapping_add(index) % self.capacity.max(1))
    }
}

/// Truth values packed into words, the first in the lowest bit.
pub(in crate::views) struct Bits {
    pub words: u64,
}

impl Bits {
    pub(in crate::views) fn open(self, memory: &mut Memory, length: u64) -> Result<Box<dyn Cursor>> {
        open(memory, self, length)
    }
}

impl Indexed for Bits {
    fn element(&self, memory: &mut Memory, index: u64) -> Result<Value> {
        let machine = memory.machine;
        let width = machine.pointer_size() * 8;
        let word = element_of(self.words, &machine.named("size_t"), index / width)?;
        let bit = if machine.order == ByteOrder::Little { index % width } else { width - 1 - index % width };
        Ok(word.part(machine.named("bool"), bit, Some(1)))
    }
}
