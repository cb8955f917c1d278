//! The bookkeeping of hardware breakpoints and watchpoints. `arch::debug` knows the registers themselves.

use std::io;

use scry_target_api::{Access, Error, LoadAddress, Result, StopReason, Watchpoint};

use crate::arch::{Abi, debug};
use crate::ptrace::{SignalInfo, Tid};

/// No processor has more registers of a kind.
const MAX_SLOTS: usize = 16;

/// What one debug register watches: up to 8 bytes, within an aligned 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub(crate) address: LoadAddress,
    pub(crate) length: u64,
    /// `None` for a breakpoint.
    pub(crate) access: Option<Access>,
}

impl Slot {
    fn breakpoint(address: LoadAddress) -> Slot {
        Slot { address, length: 1, access: None }
    }
}

/// What a process wants in its threads' debug registers, or what one thread has there.
#[derive(Clone, Debug, Default)]
pub(crate) struct DebugRegisters {
    slots: Vec<Slot>,
    users: Vec<u32>,
}

impl DebugRegisters {
    fn find(&self, slot: Slot) -> Option<usize> {
        self.slots.iter().position(|&held| held == slot)
    }

    fn acquire(&mut self, slot: Slot) {
        if let Some(index) = self.find(slot) {
            self.users[index] += 1;
        } else {
            self.slots.push(slot);
            self.users.push(1);
        }
    }

    fn release(&mut self, slot: Slot) {
        let Some(index) = self.find(slot) else { return };
        self.users[index] -= 1;
        if self.users[index] == 0 {
            self.slots.remove(index);
            self.users.remove(index);
        }
    }

    pub(crate) fn insert_breakpoint(&mut self, address: LoadAddress) -> Result<()> {
        if self.find(Slot::breakpoint(address)).is_none() {
            self.acquire(Slot::breakpoint(address));
        }
        Ok(())
    }

    pub(crate) fn remove_breakpoint(&mut self, address: LoadAddress) -> Result<()> {
        self.release(Slot::breakpoint(address));
        Ok(())
    }

    pub(crate) fn insert_watchpoint(&mut self, abi: &Abi, watchpoint: Watchpoint) -> Result<()> {
        split(abi, watchpoint)?.into_iter().for_each(|slot| self.acquire(slot));
        Ok(())
    }

    pub(crate) fn remove_watchpoint(&mut self, abi: &Abi, watchpoint: Watchpoint) -> Result<()> {
        let slots = split(abi, watchpoint)?;
        if slots.iter().all(|&slot| self.find(slot).is_some()) {
            slots.into_iter().for_each(|slot| self.release(slot));
        }
        Ok(())
    }

    /// Fails if the processor, on which `tid` is a stopped thread, has too few registers.
    pub(crate) fn check_room(&self, tid: Tid) -> Result<()> {
        debug::check_room(tid, &self.slots)
    }

    /// Changes a stopped thread's registers, which `self` mirrors, to `wanted`. A failure leaves them empty.
    pub(crate) fn install(&mut self, tid: Tid, wanted: &DebugRegisters) -> io::Result<()> {
        if self.slots != wanted.slots {
            debug::replace(tid, &std::mem::take(self).slots, &wanted.slots)?;
            self.clone_from(wanted);
        }
        Ok(())
    }

    /// Which of a thread's slots, if any, raised this `SIGTRAP`.
    pub(crate) fn take_hit(&self, tid: Tid, info: &SignalInfo) -> io::Result<Option<StopReason>> {
        if self.slots.is_empty() { Ok(None) } else { debug::take_hit(tid, &self.slots, info) }
    }
}

/// Covers a range exactly. It gives up at a number of pieces that can never fit.
fn split(abi: &Abi, watchpoint: Watchpoint) -> Result<Vec<Slot>> {
    let Watchpoint { mut address, length: mut left, access } = watchpoint;
    if access == Access::Read && !debug::TELLS_READS_APART {
        return Err(Error::Unsupported("watching for reads alone"));
    }
    if left == 0 {
        return Err(Error::Other("A watchpoint must cover at least one byte.".into()));
    }
    let mut slots = Vec::new();
    while left > 0 && slots.len() <= MAX_SLOTS {
        let length = match debug::selects_bytes(abi) {
            true => left.min(8 - address.0 % 8),
            false => 1 << address.0.trailing_zeros().min(left.ilog2()).min(3),
        };
        slots.push(Slot { address, length, access: Some(access) });
        address = address + length;
        left -= length;
    }
    Ok(slots)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unaligned_range_is_covered_exactly() {
        let watchpoint = Watchpoint { address: LoadAddress(0x1003), length: 15, access: Access::Write };
        let slots = split(crate::arch::ABIS[1], watchpoint).unwrap();
        let pieces: Vec<_> = slots.iter().map(|slot| (slot.address.0, slot.length)).collect();
        assert_eq!(pieces, [(0x1003, 1), (0x1004, 4), (0x1008, 8), (0x1010, 2)]);
    }
}
