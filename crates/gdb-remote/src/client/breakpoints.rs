//! Software breakpoints: the stub's `Z0` where it has that, and else traps that we write ourselves.
//!
//! A removal waits for the next resume, so that taking a breakpoint out and putting it back costs nothing.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

use scry_target_api::{Arch, Error, LoadAddress, Os, Pid, Result, TrapForm};

use super::Client;
use super::channel::error_text;
use super::features::Dialect;
use super::memory::PAGE;

/// How many removed breakpoints are remembered, for a stub that reports a hit late.
const RETIRED: usize = 256;
const LONGEST_TRAP: u64 = 4;

/// The breakpoint instruction for one address.
#[derive(Clone, Copy)]
pub(super) struct Trap {
    /// What `Z0` calls it.
    pub(super) kind: usize,
    pub(super) bytes: &'static [u8],
}

/// Whether `code` starts with a breakpoint instruction, whatever number that holds.
pub(super) fn is_trap(arch: Arch, code: &[u8]) -> bool {
    let forms = [TrapForm::Full, TrapForm::Thumb, TrapForm::ThumbWide, TrapForm::Compressed];
    match (arch, code) {
        // brk
        (Arch::Aarch64, &[low, _, high, 0xd4]) => low & 0x1f == 0 && high & 0xe0 == 0x20,
        // bkpt, in Thumb and in ARM code
        (Arch::Arm, [_, 0xbe, ..] | [0x70..=0x7f, _, 0x20..=0x2f, 0xe1]) => true,
        _ => forms.iter().any(|form| code.starts_with(form.bytes(arch, Os::Linux))),
    }
}

/// The software breakpoints in one address space.
#[derive(Clone, Default)]
pub(super) struct SoftwareBreakpoints {
    /// Those in the target, each with the bytes under it if we wrote the trap.
    sites: BTreeMap<LoadAddress, Option<Vec<u8>>>,
    /// The sites that go before anything runs.
    unwanted: BTreeSet<LoadAddress>,
    retired: VecDeque<LoadAddress>,
    /// What follows the `Z0` at an address, whether or not it is inserted now.
    pub(super) conditions: BTreeMap<LoadAddress, String>,
    /// The kind of instruction at an address, whether or not a trap is there now.
    forms: BTreeMap<LoadAddress, TrapForm>,
    /// Pages in which the stub has set a breakpoint, and so can set another.
    proven_pages: HashSet<u64>,
}

impl SoftwareBreakpoints {
    pub(super) fn contains(&self, address: LoadAddress) -> bool {
        self.sites.contains_key(&address)
    }

    pub(super) fn was_removed(&self, address: LoadAddress) -> bool {
        self.retired.contains(&address)
    }

    pub(super) fn overlapping(
        &self,
        address: LoadAddress,
        length: usize,
    ) -> impl Iterator<Item = LoadAddress> {
        let first = LoadAddress(address.0.saturating_sub(LONGEST_TRAP - 1));
        let end = LoadAddress(address.0.saturating_add(length as u64));
        self.sites.range(first..end).map(|(&site, _)| site)
    }

    /// Puts the program's own bytes where `bytes`, read at `address`, show our traps.
    pub(super) fn hide(&self, address: LoadAddress, bytes: &mut [u8]) {
        for site in self.overlapping(address, bytes.len()) {
            for (offset, &original) in (0..).zip(self.sites[&site].iter().flatten()) {
                if let Some(byte) = bytes.get_mut((site + offset - address) as usize) {
                    *byte = original;
                }
            }
        }
    }
}

impl Client {
    pub(super) fn trap(&mut self, pid: Pid, address: LoadAddress) -> Result<Trap> {
        let machine = &self.layout(pid)?.description;
        let form = self.breakpoints(pid)?.forms.get(&address).copied().unwrap_or_default();
        // lldb-server goes by the trap's length, and has only a short one for Thumb code.
        let is_short = form == TrapForm::ThumbWide && self.features.dialect == Dialect::Lldb;
        let kind = if is_short { TrapForm::Thumb } else { form }.kind(machine.arch);
        Ok(Trap { kind, bytes: form.bytes(machine.arch, machine.os) })
    }

    /// How far past a trap the processor leaves the pc.
    pub(super) fn trap_advance(&mut self, pid: Pid) -> Result<u64> {
        Ok(matches!(self.layout(pid)?.description.arch, Arch::X86_64 | Arch::X86).into())
    }

    pub(super) fn choose_trap(&mut self, pid: Pid, address: LoadAddress, form: TrapForm) -> Result<()> {
        let breakpoints = self.breakpoints(pid)?;
        let changes = breakpoints.forms.get(&address) != Some(&form);
        // A trap must be taken out as what it was put in as.
        if changes && breakpoints.contains(address) {
            self.remove_unwanted()?;
        }
        if !self.breakpoints(pid)?.contains(address) && !self.has_hardware_breakpoint(pid, address)? {
            self.breakpoints(pid)?.forms.insert(address, form);
        }
        Ok(())
    }

    pub(super) fn breakpoints(&mut self, pid: Pid) -> Result<&mut SoftwareBreakpoints> {
        let owner = self.process(pid)?.memory_owner;
        Ok(&mut self.process(owner)?.breakpoints)
    }

    pub(super) fn insert_software(&mut self, pid: Pid, address: LoadAddress) -> Result<()> {
        let owner = self.process(pid)?.memory_owner;
        let breakpoints = self.breakpoints(owner)?;
        breakpoints.unwanted.remove(&address);
        if breakpoints.contains(address) {
            return Ok(());
        }
        let proven = breakpoints.proven_pages.contains(&(address.0 / PAGE));
        let condition = breakpoints.conditions.get(&address).cloned().unwrap_or_default();
        let trap = self.trap(owner, address)?;
        let arguments = format!(",{:x},{}{condition}", address.0, trap.kind);
        self.select_process(owner)?;
        // Under Linux this fails only if the page has gone, and then nothing can reach the address.
        let original = if proven && self.layout(owner)?.description.os == Os::Linux && !self.non_stop {
            self.channel.post(format!("Z0{arguments}"))?;
            None
        } else if let Some(reply) = self.try_request("Z0", arguments)? {
            if error_text(&reply).is_some() {
                return Err(Error::Memory(address));
            }
            self.breakpoints(owner)?.proven_pages.insert(address.0 / PAGE);
            None
        } else {
            Some(self.patch(owner, address, trap)?)
        };
        self.breakpoints(owner)?.sites.insert(address, original);
        Ok(())
    }

    fn patch(&mut self, pid: Pid, address: LoadAddress, trap: Trap) -> Result<Vec<u8>> {
        let bytes = trap.bytes;
        let original = self.read(pid, address, bytes.len())?;
        if original.len() < bytes.len() {
            return Err(Error::Memory(address));
        }
        self.write_raw(pid, address, bytes)?;
        // A write to ROM may be ignored without a word.
        if self.read(pid, address, bytes.len())? != bytes {
            return Err(Error::Memory(address));
        }
        Ok(original)
    }

    pub(super) fn remove_software(&mut self, pid: Pid, address: LoadAddress) -> Result<()> {
        let breakpoints = self.breakpoints(pid)?;
        if breakpoints.contains(address) {
            breakpoints.unwanted.insert(address);
        }
        if self.non_stop { self.remove_unwanted() } else { Ok(()) }
    }

    /// Carries out the removals that have waited.
    pub(super) fn remove_unwanted(&mut self) -> Result<()> {
        for pid in self.processes.keys().copied().collect::<Vec<_>>() {
            for address in std::mem::take(&mut self.process(pid)?.breakpoints.unwanted) {
                self.lift(pid, address)?;
            }
        }
        Ok(())
    }

    pub(super) fn remove_all_software(&mut self, pid: Pid) -> Result<()> {
        let breakpoints = self.breakpoints(pid)?;
        breakpoints.unwanted = breakpoints.sites.keys().copied().collect();
        self.remove_unwanted()
    }

    fn lift(&mut self, owner: Pid, address: LoadAddress) -> Result<()> {
        let trap = self.trap(owner, address)?;
        self.select_process(owner)?;
        let breakpoints = self.breakpoints(owner)?;
        breakpoints.retired.truncate(RETIRED - 1);
        breakpoints.retired.push_front(address);
        match breakpoints.sites.remove(&address).flatten() {
            None => self.channel.post(format!("z0,{:x},{}", address.0, trap.kind)),
            Some(original) if self.read(owner, address, original.len())?.as_slice() == trap.bytes => {
                self.write_raw(owner, address, &original)
            }
            // Its memory was unmapped or replaced.
            Some(_) => Ok(()),
        }
    }

    /// Writes as if no breakpoint were there. Not every stub sees to that itself.
    pub(super) fn write(&mut self, pid: Pid, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        let owner = self.process(pid)?.memory_owner;
        self.remove_unwanted()?;
        let covered: Vec<_> = self.breakpoints(owner)?.overlapping(address, bytes.len()).collect();
        covered.iter().try_for_each(|&site| self.lift(owner, site))?;
        let written = self.write_raw(pid, address, bytes);
        covered.iter().try_for_each(|&site| self.insert_software(owner, site))?;
        written
    }
}
