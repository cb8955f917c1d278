//! The software breakpoints of a backend that writes them into memory itself.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{Error, LoadAddress, Result};

/// A process's memory as it is, traps included.
pub trait RawMemory {
    /// Reads up to the first byte that cannot be read, and returns how many it read.
    fn read_raw(&mut self, address: LoadAddress, buffer: &mut [u8]) -> usize;

    /// Writes all of `bytes`, to read-only mappings too.
    fn write_raw(&mut self, address: LoadAddress, bytes: &[u8]) -> Result<()>;
}

/// The bytes that a trap replaced. A shorter trap uses the first few.
type Original = [u8; 4];

/// The traps in one address space, which reads and writes through this table never show.
#[derive(Clone, Debug)]
pub struct TrapTable {
    instruction: &'static [u8],
    traps: BTreeMap<LoadAddress, Original>,
    /// Removed traps of which we may yet hear, through a late hit or a fork that copied them.
    lifted: BTreeMap<LoadAddress, Original>,
}

impl TrapTable {
    /// An empty table for a trap instruction of up to four bytes.
    pub fn new(instruction: &'static [u8]) -> TrapTable {
        TrapTable { instruction, traps: BTreeMap::new(), lifted: BTreeMap::new() }
    }

    /// Whether one is inserted here.
    pub fn has(&self, address: LoadAddress) -> bool {
        self.traps.contains_key(&address)
    }

    /// Whether one is inserted here, or remembered.
    pub fn ever_had(&self, address: LoadAddress) -> bool {
        self.has(address) || self.lifted.contains_key(&address)
    }

    /// Whether a remembered trap was here, and none of the program's own is now.
    pub fn was_lifted(&self, memory: &mut impl RawMemory, address: LoadAddress) -> bool {
        self.lifted.contains_key(&address) && !self.is_trap(memory, address)
    }

    /// Reads memory as if no trap were there.
    pub fn read(&self, memory: &mut impl RawMemory, address: LoadAddress, buffer: &mut [u8]) -> usize {
        let count = memory.read_raw(address, buffer);
        for (&trap, original) in self.traps.range(self.overlapping(address, count)) {
            let shared = shared_bytes(trap, self.instruction, address, count);
            // The program may have replaced the code since, and then its bytes are the truth.
            if shared.clone().all(|(index, offset)| buffer[offset] == self.instruction[index]) {
                shared.for_each(|(index, offset)| buffer[offset] = original[index]);
            }
        }
        count
    }

    /// Writes memory, and leaves the traps in it.
    pub fn write(&mut self, memory: &mut impl RawMemory, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        let mut patched = bytes.to_vec();
        for (&trap, original) in self.traps.range_mut(self.overlapping(address, bytes.len())) {
            for (index, offset) in shared_bytes(trap, self.instruction, address, bytes.len()) {
                original[index] = std::mem::replace(&mut patched[offset], self.instruction[index]);
            }
        }
        memory.write_raw(address, &patched)
    }

    /// Inserts a trap, unless it is there already.
    pub fn insert(&mut self, memory: &mut impl RawMemory, address: LoadAddress) -> Result<()> {
        let original = self.code_at(memory, address).ok_or(Error::Memory(address))?;
        if !original.starts_with(self.instruction) || !self.has(address) {
            memory.write_raw(address, self.instruction)?;
            self.traps.insert(address, original);
        }
        Ok(())
    }

    /// Removes a trap, and with `remember` keeps a note of it for [`TrapTable::was_lifted`].
    pub fn remove(
        &mut self,
        memory: &mut impl RawMemory,
        address: LoadAddress,
        remember: bool,
    ) -> Result<()> {
        let Some(original) = self.traps.remove(&address) else { return Ok(()) };
        if remember {
            self.lifted.insert(address, original);
        }
        self.unpatch(memory, address, &original)
    }

    /// Removes every trap, and remembers them.
    pub fn remove_all(&mut self, memory: &mut impl RawMemory) -> Result<()> {
        let addresses: Vec<_> = self.traps.keys().copied().collect();
        addresses.into_iter().try_for_each(|address| self.remove(memory, address, true))
    }

    /// The table of a forked child, from whose memory it clears the traps that were lifted since.
    pub fn forked(&self, child: &mut impl RawMemory) -> TrapTable {
        for (&address, original) in self.lifted.iter().filter(|(address, _)| !self.has(**address)) {
            let _ = self.unpatch(child, address, original);
        }
        self.clone()
    }

    fn code_at(&self, memory: &mut impl RawMemory, address: LoadAddress) -> Option<Original> {
        let (mut bytes, size) = (Original::default(), self.instruction.len());
        (memory.read_raw(address, &mut bytes[..size]) == size).then_some(bytes)
    }

    fn is_trap(&self, memory: &mut impl RawMemory, address: LoadAddress) -> bool {
        self.code_at(memory, address).is_some_and(|code| code.starts_with(self.instruction))
    }

    fn unpatch(&self, memory: &mut impl RawMemory, address: LoadAddress, original: &Original) -> Result<()> {
        if !self.is_trap(memory, address) {
            return Ok(());
        }
        memory.write_raw(address, &original[..self.instruction.len()])
    }

    /// Where a trap that touches these bytes could start.
    fn overlapping(&self, start: LoadAddress, length: usize) -> Range<LoadAddress> {
        LoadAddress(start.0.saturating_sub(self.instruction.len() as u64 - 1))
            ..LoadAddress(start.0.saturating_add(length as u64))
    }
}

/// The bytes that a trap and a buffer share, as an index into each.
fn shared_bytes(
    trap: LoadAddress,
    instruction: &[u8],
    start: LoadAddress,
    length: usize,
) -> impl Iterator<Item = (usize, usize)> + Clone + use<> {
    (0..instruction.len())
        .map(move |index| (index, (trap + index as u64 - start) as usize))
        .filter(move |&(_, offset)| offset < length)
}
