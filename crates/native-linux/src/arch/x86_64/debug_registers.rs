//! DR0 to DR7: four addresses shared by hardware breakpoints and watchpoints.

use std::io;
use std::mem::offset_of;

use scry_target_api::{Access, Error, LoadAddress, Result, StopReason, Watchpoint};

use crate::ptrace::{self, Tid};

const STATUS: usize = 6;
const CONTROL: usize = 7;

/// The values are DR7's R/W field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Trigger {
    Execute = 0b00,
    Write = 0b01,
    ReadWrite = 0b11,
}

/// What one address register watches: 1, 2, 4 or 8 bytes, aligned to their number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Slot {
    address: LoadAddress,
    length: u64,
    trigger: Trigger,
}

impl Slot {
    fn breakpoint(address: LoadAddress) -> Slot {
        Slot { address, length: 1, trigger: Trigger::Execute }
    }

    fn control_bits(self, index: usize) -> u64 {
        let length = if self.length == 8 { 0b10 } else { self.length - 1 };
        1 << (2 * index) | (length << 2 | self.trigger as u64) << (16 + 4 * index)
    }
}

/// What a process wants in its threads' debug registers, or what one thread has there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct DebugRegisters {
    slots: [Option<Slot>; 4],
    users: [u32; 4],
}

impl DebugRegisters {
    fn find(&self, slot: Option<Slot>) -> Option<usize> {
        self.slots.iter().position(|held| *held == slot)
    }

    fn acquire(&mut self, slot: Slot) -> Result<()> {
        let index = self.find(Some(slot)).or_else(|| self.find(None)).ok_or_else(|| {
            Error::Other(
                "The processor's 4 debug registers, of up to 8 aligned bytes each, are not enough.".into(),
            )
        })?;
        self.slots[index] = Some(slot);
        self.users[index] += 1;
        Ok(())
    }

    fn release(&mut self, slot: Slot) {
        if let Some(index) = self.find(Some(slot)) {
            self.users[index] -= 1;
            self.slots[index].take_if(|_| self.users[index] == 0);
        }
    }

    pub(crate) fn insert_breakpoint(&mut self, address: LoadAddress) -> Result<()> {
        let slot = Slot::breakpoint(address);
        if self.find(Some(slot)).is_some() { Ok(()) } else { self.acquire(slot) }
    }

    pub(crate) fn remove_breakpoint(&mut self, address: LoadAddress) -> Result<()> {
        self.release(Slot::breakpoint(address));
        Ok(())
    }

    /// May leave a part inserted when it fails, so work on a copy.
    pub(crate) fn insert_watchpoint(&mut self, watchpoint: Watchpoint) -> Result<()> {
        split(watchpoint)?.into_iter().try_for_each(|slot| self.acquire(slot))
    }

    pub(crate) fn remove_watchpoint(&mut self, watchpoint: Watchpoint) -> Result<()> {
        let slots = split(watchpoint)?;
        if slots.iter().all(|&slot| self.find(Some(slot)).is_some()) {
            slots.into_iter().for_each(|slot| self.release(slot));
        }
        Ok(())
    }

    /// Changes a stopped thread's registers, which `self` mirrors, to `wanted`.
    pub(crate) fn install(&mut self, tid: Tid, wanted: &DebugRegisters) -> io::Result<()> {
        if self.slots == wanted.slots {
            return Ok(());
        }
        // The kernel checks a new address against the slot's old length, unless that is cleared first.
        write(tid, CONTROL, 0)?;
        *self = DebugRegisters::default();
        let mut control = 0;
        for (index, slot) in wanted.slots.iter().enumerate() {
            if let Some(slot) = slot {
                write(tid, index, slot.address.0)?;
                control |= slot.control_bits(index);
            }
        }
        write(tid, CONTROL, control)?;
        *self = *wanted;
        Ok(())
    }

    /// Which of a thread's slots, if any, caused its debug exception.
    pub(crate) fn take_hit(&self, tid: Tid) -> io::Result<Option<StopReason>> {
        if self.slots == [None; 4] {
            return Ok(None);
        }
        let status = ptrace::peek_user(tid, offset(STATUS))?;
        let Some(slot) = (0..4).filter(|index| status >> index & 1 != 0).find_map(|index| self.slots[index])
        else {
            return Ok(None);
        };
        write(tid, STATUS, 0)?;
        Ok(Some(match slot.trigger {
            Trigger::Execute => StopReason::HardwareBreakpoint,
            Trigger::Write | Trigger::ReadWrite => StopReason::Watchpoint(slot.address),
        }))
    }
}

fn offset(register: usize) -> usize {
    offset_of!(libc::user, u_debugreg) + register * 8
}

fn write(tid: Tid, register: usize, value: u64) -> io::Result<()> {
    ptrace::poke_user(tid, offset(register), value)
}

/// Covers a range exactly with aligned pieces. It gives up at five, which can never fit.
fn split(watchpoint: Watchpoint) -> Result<Vec<Slot>> {
    let trigger = match watchpoint.access {
        Access::Write => Trigger::Write,
        Access::ReadWrite => Trigger::ReadWrite,
        Access::Read => return Err(Error::Unsupported("watching for reads alone")),
    };
    let Watchpoint { mut address, length: mut left, .. } = watchpoint;
    if left == 0 {
        return Err(Error::Other("A watchpoint must cover at least one byte.".into()));
    }
    let mut slots = Vec::new();
    while left > 0 && slots.len() <= 4 {
        let length = 1 << address.0.trailing_zeros().min(left.ilog2()).min(3);
        slots.push(Slot { address, length, trigger });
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
        let pieces: Vec<_> =
            split(watchpoint).unwrap().iter().map(|slot| (slot.address.0, slot.length)).collect();
        assert_eq!(pieces, [(0x1003, 1), (0x1004, 4), (0x1008, 8), (0x1010, 2)]);
    }
}
