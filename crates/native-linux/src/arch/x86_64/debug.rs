//! DR0 to DR7: four addresses shared by hardware breakpoints and watchpoints.

use std::io;
use std::mem::offset_of;

use scry_target_api::{Access, Error, Result, StopReason};

use crate::arch::Abi;
use crate::debug_registers::Slot;
use crate::ptrace::{self, SignalInfo, Tid};

const STATUS: usize = 6;
const CONTROL: usize = 7;

pub(crate) const TELLS_READS_APART: bool = false;

/// Whether a slot may be other than 1, 2, 4 or 8 bytes, aligned to their number.
pub(crate) fn selects_bytes(_: &Abi) -> bool {
    false
}

pub(crate) fn check_room(_: Tid, slots: &[Slot]) -> Result<()> {
    let lack = "The processor's 4 debug registers, of up to 8 aligned bytes each, are not enough.";
    if slots.len() <= 4 { Ok(()) } else { Err(Error::Other(lack.into())) }
}

pub(crate) fn replace(tid: Tid, _old: &[Slot], new: &[Slot]) -> io::Result<()> {
    // The kernel checks a new address against the slot's old length, unless that is cleared first.
    write(tid, CONTROL, 0)?;
    let mut control = 0;
    for (index, slot) in new.iter().enumerate() {
        write(tid, index, slot.address.0)?;
        control |= control_bits(slot, index);
    }
    write(tid, CONTROL, control)
}

fn control_bits(slot: &Slot, index: usize) -> u64 {
    let length = if slot.length == 8 { 0b10 } else { slot.length - 1 };
    let trigger = match slot.access {
        None => 0b00,
        Some(Access::Write) => 0b01,
        Some(Access::Read | Access::ReadWrite) => 0b11,
    };
    1 << (2 * index) | (length << 2 | trigger) << (16 + 4 * index)
}

pub(crate) fn take_hit(tid: Tid, slots: &[Slot], info: &SignalInfo) -> io::Result<Option<StopReason>> {
    if !matches!(info.code(), libc::TRAP_TRACE | libc::TRAP_HWBKPT) {
        return Ok(None);
    }
    let status = ptrace::peek_user(tid, offset(STATUS))?;
    let Some((_, slot)) = slots.iter().enumerate().find(|(index, _)| status >> index & 1 != 0) else {
        return Ok(None);
    };
    write(tid, STATUS, 0)?;
    Ok(Some(slot.access.map_or(StopReason::HardwareBreakpoint, |_| StopReason::Watchpoint(slot.address))))
}

fn offset(register: usize) -> usize {
    offset_of!(libc::user, u_debugreg) + register * 8
}

fn write(tid: Tid, register: usize, value: u64) -> io::Result<()> {
    ptrace::poke_user(tid, offset(register), value)
}
