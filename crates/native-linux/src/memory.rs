//! A process's memory and the traps in it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use scry_target_api::{Error, LoadAddress, Result};

use crate::arch::TRAP;
use crate::procfs;
use crate::ptrace::Tid;

/// As many bytes as a trap covers.
type Patch = [u8; TRAP.len()];

pub(crate) struct AddressSpace {
    /// `/proc/TID/mem`, which stays valid for as long as any thread uses this memory. A program that
    /// its user may run but not read has none.
    file: Option<File>,
    /// What each trap replaced.
    traps: BTreeMap<LoadAddress, Patch>,
    /// Traps removed while threads ran. We may yet hear of a hit, or of a fork that copied them.
    lifted: BTreeMap<LoadAddress, Patch>,
}

impl AddressSpace {
    pub(crate) fn open(tid: Tid) -> AddressSpace {
        let file = File::options().read(true).write(true).open(procfs::path(tid, "mem")).ok();
        AddressSpace { file, traps: BTreeMap::new(), lifted: BTreeMap::new() }
    }

    pub(crate) fn shared(self) -> Rc<RefCell<AddressSpace>> {
        Rc::new(RefCell::new(self))
    }

    /// The copy that a forked child has.
    pub(crate) fn forked(&self, child: Tid) -> AddressSpace {
        let mut copy = AddressSpace::open(child);
        for (&address, original) in self.lifted.iter().filter(|(address, _)| !self.has_trap(**address)) {
            let _ = copy.unpatch(address, original);
        }
        copy.traps.clone_from(&self.traps);
        copy
    }

    /// Reads memory as it is, traps included.
    pub(crate) fn read_raw(&self, address: LoadAddress, buffer: &mut [u8]) -> usize {
        // The kernel stops at the first page that it cannot read, and fails if that is the first of all.
        self.file.as_ref().and_then(|file| file.read_at(buffer, address.0).ok()).unwrap_or(0)
    }

    fn write_raw(&self, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        match self.file.as_ref().and_then(|file| file.write_at(bytes, address.0).ok()).unwrap_or(0) {
            written if written == bytes.len() => Ok(()),
            written => Err(Error::Memory(address + written as u64)),
        }
    }

    fn read_patch(&self, address: LoadAddress) -> Option<Patch> {
        let mut bytes = Patch::default();
        (self.read_raw(address, &mut bytes) == bytes.len()).then_some(bytes)
    }

    pub(crate) fn read(&self, address: LoadAddress, buffer: &mut [u8]) -> usize {
        let count = self.read_raw(address, buffer);
        for (&trap, original) in self.traps.range(overlapping(address, count)) {
            for (index, offset) in shared_bytes(trap, address, count) {
                // The program may have replaced the code since, and then its bytes are the truth.
                if buffer[offset] == TRAP[index] {
                    buffer[offset] = original[index];
                }
            }
        }
        count
    }

    pub(crate) fn write(&mut self, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        let mut patched = bytes.to_vec();
        for (&trap, original) in self.traps.range_mut(overlapping(address, bytes.len())) {
            for (index, offset) in shared_bytes(trap, address, bytes.len()) {
                original[index] = std::mem::replace(&mut patched[offset], TRAP[index]);
            }
        }
        self.write_raw(address, &patched)
    }

    pub(crate) fn has_trap(&self, address: LoadAddress) -> bool {
        self.traps.contains_key(&address)
    }

    /// Whether a trap of ours was here while threads ran, and none of the program's own is now.
    pub(crate) fn was_lifted(&self, address: LoadAddress) -> bool {
        self.lifted.contains_key(&address) && self.read_patch(address) != Some(TRAP)
    }

    pub(crate) fn insert_trap(&mut self, address: LoadAddress) -> Result<()> {
        let original = self.read_patch(address).ok_or(Error::Memory(address))?;
        if original != TRAP || !self.has_trap(address) {
            self.write_raw(address, &TRAP)?;
            self.traps.insert(address, original);
        }
        Ok(())
    }

    pub(crate) fn remove_trap(&mut self, address: LoadAddress, threads_run: bool) -> Result<()> {
        let Some(original) = self.traps.remove(&address) else { return Ok(()) };
        if threads_run {
            self.lifted.insert(address, original);
        }
        self.unpatch(address, &original)
    }

    pub(crate) fn remove_all_traps(&mut self) -> Result<()> {
        std::mem::take(&mut self.traps)
            .iter()
            .try_for_each(|(&address, original)| self.unpatch(address, original))
    }

    fn unpatch(&self, address: LoadAddress, original: &Patch) -> Result<()> {
        if self.read_patch(address) == Some(TRAP) { self.write_raw(address, original) } else { Ok(()) }
    }
}

/// Where a trap that touches these bytes could start.
fn overlapping(start: LoadAddress, length: usize) -> std::ops::Range<LoadAddress> {
    LoadAddress(start.0.saturating_sub(TRAP.len() as u64 - 1))
        ..LoadAddress(start.0.saturating_add(length as u64))
}

/// The bytes that a trap and a buffer share, as an index into each.
fn shared_bytes(
    trap: LoadAddress,
    start: LoadAddress,
    length: usize,
) -> impl Iterator<Item = (usize, usize)> {
    (0..TRAP.len())
        .map(move |index| (index, (trap + index as u64 - start) as usize))
        .filter(move |&(_, offset)| offset < length)
}
