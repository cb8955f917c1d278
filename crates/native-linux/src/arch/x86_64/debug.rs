//! DR0 to DR7: four addresses shared by hardware breakpoints and watchpoints.

use std::io;
use std::mem::offset_of;

use scry_target_api::{Arch, DebugSlots, StopReason};

use crate::ptrace::{self, SignalInfo, Tid};

const STATUS: usize = 6;
const CONTROL: usize = 7;

/// The processor's registers, all free. `tid` is a stopped thread.
pub(crate) fn empty_slots(arch: Arch, _tid: Tid) -> io::Result<DebugSlots> {
    Ok(DebugSlots::new(arch, 0, 0))
}

/// Changes a stopped thread's registers. A failure leaves them empty.
pub(crate) fn replace(tid: Tid, _old: Option<&DebugSlots>, new: Option<&DebugSlots>) -> io::Result<()> {
    // The kernel checks a new address against the slot's old length, unless that is cleared first.
    write(tid, CONTROL, 0)?;
    let mut control = 0;
    for (index, slot) in new.into_iter().flat_map(DebugSlots::iter) {
        write(tid, index, slot.address.0)?;
        control |= slot.x86_control(index);
    }
    write(tid, CONTROL, control)
}

/// Which of a thread's slots, if any, raised this `SIGTRAP`.
pub(crate) fn take_hit(tid: Tid, slots: &DebugSlots, info: &SignalInfo) -> io::Result<Option<StopReason>> {
    if !matches!(info.code(), libc::TRAP_TRACE | libc::TRAP_HWBKPT) {
        return Ok(None);
    }
    let status = ptrace::peek_user(tid, offset(STATUS))?;
    let Some((_, slot)) = slots.iter().find(|(index, _)| status >> index & 1 != 0) else { return Ok(None) };
    write(tid, STATUS, 0)?;
    Ok(Some(slot.access.map_or(StopReason::HardwareBreakpoint, |_| StopReason::Watchpoint(slot.address))))
}

fn offset(register: usize) -> usize {
    offset_of!(libc::user, u_debugreg) + register * 8
}

fn write(tid: Tid, register: usize, value: u64) -> io::Result<()> {
    ptrace::poke_user(tid, offset(register), value)
}
