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

const LONGEST_TRAP: usize = 4;

#[derive(Clone, Copy, Debug)]
struct Trap {
    instruction: &'static [u8],
    /// Starts with the bytes that it replaced.
    original: [u8; LONGEST_TRAP],
}

/// The traps in one address space, which reads and writes through this table never show.
#[derive(Clone, Debug, Default)]
pub struct TrapTable {
    traps: BTreeMap<LoadAddress, Trap>,
    /// Removed traps of which we may yet hear, through a late hit or a fork that copied them.
    lifted: BTreeMap<LoadAddress, Trap>,
}

impl TrapTable {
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
        self.lifted.get(&address).is_some_and(|trap| !trap.is_at(memory, address))
    }

    /// Reads memory as if no trap were there.
    pub fn read(&self, memory: &mut impl RawMemory, address: LoadAddress, buffer: &mut [u8]) -> usize {
        let count = memory.read_raw(address, buffer);
        for (&place, trap) in self.traps.range(overlapping(address, count)) {
            let shared = shared_bytes(place, trap.instruction, address, count);
            // The program may have replaced the code since, and then its bytes are the truth.
            if shared.clone().all(|(index, offset)| buffer[offset] == trap.instruction[index]) {
                shared.for_each(|(index, offset)| buffer[offset] = trap.original[index]);
            }
        }
        count
    }

    /// Writes memory, and leaves the traps in it.
    pub fn write(&mut self, memory: &mut impl RawMemory, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        let mut patched = bytes.to_vec();
        for (&place, trap) in self.traps.range_mut(overlapping(address, bytes.len())) {
            for (index, offset) in shared_bytes(place, trap.instruction, address, bytes.len()) {
                trap.original[index] = std::mem::replace(&mut patched[offset], trap.instruction[index]);
            }
        }
        memory.write_raw(address, &patched)
    }

    /// Inserts a trap instruction of up to four bytes, unless a trap is there already.
    pub fn insert(
        &mut self,
        memory: &mut impl RawMemory,
        address: LoadAddress,
        instruction: &'static [u8],
    ) -> Result<()> {
        if self.traps.get(&address).is_some_and(|trap| trap.is_at(memory, address)) {
            return Ok(());
        }
        let mut original = [0; LONGEST_TRAP];
        if memory.read_raw(address, &mut original[..instruction.len()]) < instruction.len() {
            return Err(Error::Memory(address));
        }
        memory.write_raw(address, instruction)?;
        self.traps.insert(address, Trap { instruction, original });
        Ok(())
    }

    /// Removes a trap, and with `remember` keeps a note of it for [`TrapTable::was_lifted`].
    pub fn remove(
        &mut self,
        memory: &mut impl RawMemory,
        address: LoadAddress,
        remember: bool,
    ) -> Result<()> {
        let Some(trap) = self.traps.remove(&address) else { return Ok(()) };
        if remember {
            self.lifted.insert(address, trap);
        }
        trap.undo(memory, address)
    }

    /// Removes every trap, and remembers them.
    pub fn remove_all(&mut self, memory: &mut impl RawMemory) -> Result<()> {
        let addresses: Vec<_> = self.traps.keys().copied().collect();
        addresses.into_iter().try_for_each(|address| self.remove(memory, address, true))
    }

    /// The table of a forked child, from whose memory it clears the traps that were lifted since.
    pub fn forked(&self, child: &mut impl RawMemory) -> TrapTable {
        for (&address, trap) in self.lifted.iter().filter(|(address, _)| !self.has(**address)) {
            let _ = trap.undo(child, address);
        }
        self.clone()
    }
}

impl Trap {
    fn is_at(&self, memory: &mut impl RawMemory, address: LoadAddress) -> bool {
        let code = &mut [0; LONGEST_TRAP][..self.instruction.len()];
        memory.read_raw(address, code) == code.len() && code == self.instruction
    }

    fn undo(&self, memory: &mut impl RawMemory, address: LoadAddress) -> Result<()> {
        if !self.is_at(memory, address) {
            return Ok(());
        }
        memory.write_raw(address, &self.original[..self.instruction.len()])
    }
}

/// Where a trap that touches these bytes could start.
fn overlapping(start: LoadAddress, length: usize) -> Range<LoadAddress> {
    LoadAddress(start.0.saturating_sub(LONGEST_TRAP as u64 - 1))
        ..LoadAddress(start.0.saturating_add(length as u64))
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
