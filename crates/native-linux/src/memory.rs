//! A process's memory and the traps in it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use scry_target_api::{Arch, Error, LoadAddress, Os, Pid, Result, TrapForm};

use crate::arch::untagged;
use crate::ptrace::{self, Tid};
use crate::thread::Vfork;
use crate::{NativeLinux, procfs};

const LONGEST_TRAP: usize = 4;

#[derive(Clone, Copy)]
struct Trap {
    instruction: &'static [u8],
    /// Starts with the bytes that it replaced.
    original: [u8; LONGEST_TRAP],
}

pub(crate) struct AddressSpace {
    /// `/proc/TID/mem`, which stays valid for as long as any thread uses this memory. A program that
    /// its user may run but not read has none.
    file: Option<File>,
    /// A stopped thread, through which `ptrace` can write what the file cannot.
    stopped: Option<Tid>,
    /// That has been necessary: some kernels, Android's among them, keep the file from changing code.
    needs_ptrace: Cell<bool>,
    traps: BTreeMap<LoadAddress, Trap>,
    /// Traps removed while threads ran. We may yet hear of a hit, or of a fork that copied them.
    lifted: BTreeMap<LoadAddress, Trap>,
    /// The instructions for which the usual trap does not do.
    forms: BTreeMap<LoadAddress, TrapForm>,
}

impl NativeLinux {
    /// Runs something that writes to a process's memory, with a thread stopped if the kernel demands it.
    pub(crate) fn change_memory(
        &mut self,
        pid: Pid,
        change: impl FnOnce(&mut AddressSpace) -> Result<()>,
    ) -> Result<()> {
        let memory = self.process(pid)?.memory.clone();
        let must_halt = memory.borrow().needs_ptrace.get() && self.stopped_user(&memory).is_none();
        let halted = if must_halt { self.halt(Some(pid)) } else { Vec::new() };
        memory.borrow_mut().stopped = self.stopped_user(&memory);
        let outcome = change(&mut memory.borrow_mut());
        if !halted.is_empty() {
            self.unhalt(&halted);
        }
        outcome
    }

    fn stopped_user(&self, memory: &Rc<RefCell<AddressSpace>>) -> Option<Tid> {
        let users = self.processes.values().filter(|process| Rc::ptr_eq(&process.memory, memory));
        let mut tids = users.flat_map(|process| process.threads.values().copied());
        tids.find(|tid| !self.running.contains(tid) && self.threads[tid].vfork != Some(Vfork::Waiting))
    }
}

impl AddressSpace {
    pub(crate) fn open(tid: Tid) -> AddressSpace {
        let path = procfs::path(tid, "mem");
        AddressSpace {
            file: File::options().read(true).write(true).open(&path).or_else(|_| File::open(&path)).ok(),
            stopped: None,
            needs_ptrace: Cell::new(false),
            traps: BTreeMap::new(),
            lifted: BTreeMap::new(),
            forms: BTreeMap::new(),
        }
    }

    pub(crate) fn shared(self) -> Rc<RefCell<AddressSpace>> {
        Rc::new(RefCell::new(self))
    }

    /// The copy that a forked child has. The child is stopped.
    pub(crate) fn forked(&self, child: Tid) -> AddressSpace {
        let copy = AddressSpace {
            stopped: Some(child),
            needs_ptrace: self.needs_ptrace.clone(),
            traps: self.traps.clone(),
            forms: self.forms.clone(),
            ..AddressSpace::open(child)
        };
        for (&address, trap) in self.lifted.iter().filter(|(address, _)| !self.has_trap(**address)) {
            let _ = copy.unpatch(address, trap);
        }
        copy
    }

    /// Reads memory as it is, traps included.
    pub(crate) fn read_raw(&self, address: LoadAddress, buffer: &mut [u8]) -> usize {
        // The kernel stops at the first page that it cannot read, and fails if that is the first of all.
        self.file.as_ref().and_then(|file| file.read_at(buffer, address.0).ok()).unwrap_or(0)
    }

    fn write_raw(&self, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        let mut done = self.file.as_ref().and_then(|file| file.write_at(bytes, address.0).ok()).unwrap_or(0);
        while done < bytes.len() {
            let place = address + done as u64;
            let poked = self.stopped.and_then(|tid| ptrace::poke_bytes(tid, place, &bytes[done..]).ok());
            done += poked.ok_or(Error::Memory(place))?;
            self.needs_ptrace.set(true);
        }
        Ok(())
    }

    fn holds(&self, address: LoadAddress, instruction: &[u8]) -> bool {
        let bytes = &mut [0; LONGEST_TRAP][..instruction.len()];
        self.read_raw(address, bytes) == bytes.len() && bytes == instruction
    }

    pub(crate) fn read(&self, address: LoadAddress, buffer: &mut [u8]) -> usize {
        let address = untagged(address);
        let count = self.read_raw(address, buffer);
        for (&place, trap) in self.traps.range(overlapping(address, count)) {
            let shared = trap.shared_bytes(place, address, count);
            // The program may have replaced the code since, and then its bytes are the truth.
            if shared.clone().all(|(index, offset)| buffer[offset] == trap.instruction[index]) {
                shared.for_each(|(index, offset)| buffer[offset] = trap.original[index]);
            }
        }
        count
    }

    pub(crate) fn write(&mut self, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        let (address, mut patched) = (untagged(address), bytes.to_vec());
        for (&place, trap) in self.traps.range_mut(overlapping(address, bytes.len())) {
            for (index, offset) in trap.shared_bytes(place, address, bytes.len()) {
                trap.original[index] = std::mem::replace(&mut patched[offset], trap.instruction[index]);
            }
        }
        self.write_raw(address, &patched)
    }

    pub(crate) fn has_trap(&self, address: LoadAddress) -> bool {
        self.traps.contains_key(&address)
    }

    /// Whether a trap of ours was here while threads ran, and none of the program's own is now.
    pub(crate) fn was_lifted(&self, address: LoadAddress) -> bool {
        self.lifted.get(&address).is_some_and(|trap| !self.holds(address, trap.instruction))
    }

    pub(crate) fn set_trap_form(&mut self, address: LoadAddress, form: TrapForm) {
        self.forms.remove(&address);
        self.forms.extend((form != TrapForm::Full).then_some((address, form)));
    }

    pub(crate) fn insert_trap(&mut self, arch: Arch, address: LoadAddress) -> Result<()> {
        if self.traps.get(&address).is_some_and(|trap| self.holds(address, trap.instruction)) {
            return Ok(());
        }
        let instruction = self.forms.get(&address).copied().unwrap_or_default().bytes(arch, Os::Linux);
        let mut original = [0; LONGEST_TRAP];
        if self.read_raw(address, &mut original[..instruction.len()]) < instruction.len() {
            return Err(Error::Memory(address));
        }
        self.write_raw(address, instruction)?;
        self.traps.insert(address, Trap { instruction, original });
        Ok(())
    }

    pub(crate) fn remove_trap(&mut self, address: LoadAddress, threads_run: bool) -> Result<()> {
        let Some(trap) = self.traps.remove(&address) else { return Ok(()) };
        if threads_run {
            self.lifted.insert(address, trap);
        }
        self.unpatch(address, &trap)
    }

    pub(crate) fn remove_all_traps(&mut self) -> Result<()> {
        std::mem::take(&mut self.traps).iter().try_for_each(|(&address, trap)| self.unpatch(address, trap))
    }

    fn unpatch(&self, address: LoadAddress, trap: &Trap) -> Result<()> {
        if !self.holds(address, trap.instruction) {
            return Ok(());
        }
        self.write_raw(address, &trap.original[..trap.instruction.len()])
    }
}

/// Where a trap that touches these bytes could start.
fn overlapping(start: LoadAddress, length: usize) -> Range<LoadAddress> {
    LoadAddress(start.0.saturating_sub(LONGEST_TRAP as u64 - 1))
        ..LoadAddress(start.0.saturating_add(length as u64))
}

impl Trap {
    /// The bytes that it shares, when at `place`, with a buffer: as an index into each.
    fn shared_bytes(
        &self,
        place: LoadAddress,
        start: LoadAddress,
        length: usize,
    ) -> impl Iterator<Item = (usize, usize)> + Clone + use<> {
        (0..self.instruction.len())
            .map(move |index| (index, (place + index as u64 - start) as usize))
            .filter(move |&(_, offset)| offset < length)
    }
}
