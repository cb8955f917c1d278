//! A process's memory and the traps in it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use scry_target_api::{Arch, Detour, Error, LoadAddress, Os, Pid, RawMemory, Result, TrapForm, TrapTable};

use crate::arch::untagged;
use crate::ptrace::{self, Tid};
use crate::thread::Vfork;
use crate::{NativeLinux, procfs};

pub(crate) struct AddressSpace {
    raw: Raw,
    traps: TrapTable,
    /// The instructions for which the usual trap does not do.
    forms: BTreeMap<LoadAddress, TrapForm>,
    detours: BTreeMap<LoadAddress, Detour>,
}

/// The ways into a process's memory.
struct Raw {
    /// `/proc/TID/mem`, which stays valid for as long as any thread uses this memory. A program that
    /// its user may run but not read has none.
    file: Option<File>,
    /// A stopped thread, through which `ptrace` can write what the file cannot.
    stopped: Option<Tid>,
    /// That has been necessary: some kernels, Android's among them, keep the file from changing code.
    needs_ptrace: Cell<bool>,
}

impl RawMemory for &Raw {
    fn read_raw(&mut self, address: LoadAddress, buffer: &mut [u8]) -> usize {
        // The kernel stops at the first page that it cannot read, and fails if that is the first of all.
        self.file.as_ref().and_then(|file| file.read_at(buffer, address.0).ok()).unwrap_or(0)
    }

    fn write_raw(&mut self, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        let mut done = self.file.as_ref().and_then(|file| file.write_at(bytes, address.0).ok()).unwrap_or(0);
        while done < bytes.len() {
            let place = address + done as u64;
            let poked = self.stopped.and_then(|tid| ptrace::poke_bytes(tid, place, &bytes[done..]).ok());
            done += poked.ok_or(Error::Memory(place))?;
            self.needs_ptrace.set(true);
        }
        Ok(())
    }
}

impl NativeLinux {
    /// Runs something that writes to a process's memory, with a thread stopped if the kernel demands it.
    pub(crate) fn change_memory(
        &mut self,
        pid: Pid,
        change: impl FnOnce(&mut AddressSpace) -> Result<()>,
    ) -> Result<()> {
        let memory = self.process(pid)?.memory.clone();
        let must_halt = memory.borrow().raw.needs_ptrace.get() && self.stopped_user(&memory).is_none();
        let halted = if must_halt { self.halt(Some(pid)) } else { Vec::new() };
        memory.borrow_mut().raw.stopped = self.stopped_user(&memory);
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
        let file = File::options().read(true).write(true).open(&path).or_else(|_| File::open(&path)).ok();
        let raw = Raw { file, stopped: None, needs_ptrace: Cell::new(false) };
        AddressSpace { raw, traps: TrapTable::default(), forms: BTreeMap::new(), detours: BTreeMap::new() }
    }

    pub(crate) fn shared(self) -> Rc<RefCell<AddressSpace>> {
        Rc::new(RefCell::new(self))
    }

    /// The copy that a forked child has. The child is stopped.
    pub(crate) fn forked(&self, child: Tid) -> AddressSpace {
        let needs_ptrace = self.raw.needs_ptrace.clone();
        let raw = Raw { stopped: Some(child), needs_ptrace, ..AddressSpace::open(child).raw };
        AddressSpace {
            traps: self.traps.forked(&mut &raw),
            raw,
            forms: self.forms.clone(),
            detours: self.detours.clone(),
        }
    }

    /// Reads memory as it is, traps included.
    pub(crate) fn read_raw(&self, address: LoadAddress, buffer: &mut [u8]) -> usize {
        (&self.raw).read_raw(address, buffer)
    }

    pub(crate) fn read(&self, address: LoadAddress, buffer: &mut [u8]) -> usize {
        self.traps.read(&mut &self.raw, untagged(address), buffer)
    }

    pub(crate) fn write(&mut self, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        self.traps.write(&mut &self.raw, untagged(address), bytes)
    }

    pub(crate) fn holds(&self, address: LoadAddress, bytes: &[u8]) -> bool {
        let mut present = vec![0; bytes.len()];
        self.read(address, &mut present) == bytes.len() && present == bytes
    }

    pub(crate) fn note_detour(&mut self, detour: Detour) {
        self.detours.insert(detour.address, detour);
    }

    pub(crate) fn detours_in_force(&self) -> Vec<Detour> {
        self.detours.values().filter(|detour| self.holds(detour.address, &detour.written)).cloned().collect()
    }

    pub(crate) fn has_trap(&self, address: LoadAddress) -> bool {
        self.traps.has(address)
    }

    /// Whether a trap of ours was here while threads ran, and none of the program's own is now.
    pub(crate) fn was_lifted(&self, address: LoadAddress) -> bool {
        self.traps.was_lifted(&mut &self.raw, address)
    }

    pub(crate) fn set_trap_form(&mut self, address: LoadAddress, form: TrapForm) {
        self.forms.remove(&address);
        self.forms.extend((form != TrapForm::Full).then_some((address, form)));
    }

    pub(crate) fn insert_trap(&mut self, arch: Arch, address: LoadAddress) -> Result<()> {
        let form = self.forms.get(&address).copied().unwrap_or_default();
        self.traps.insert(&mut &self.raw, address, form.bytes(arch, Os::Linux))
    }

    /// While threads run, we may yet hear of a hit, or of a fork that copied the trap.
    pub(crate) fn remove_trap(&mut self, address: LoadAddress, threads_run: bool) -> Result<()> {
        self.traps.remove(&mut &self.raw, address, threads_run)
    }

    pub(crate) fn remove_all_traps(&mut self) -> Result<()> {
        self.traps.remove_all(&mut &self.raw)
    }
}
