//! The two banks of debug registers, one for breakpoints and one for watchpoints.
//!
//! A watchpoint stops a thread before its access, and stops it again for as long as it stays inserted.

use std::io;

use libc::c_int;
use scry_target_api::{Arch, DebugSlot, DebugSlots, LoadAddress, StopReason};

use crate::ptrace::{self, SignalInfo, Tid};

const NT_ARM_HW_BREAK: c_int = 0x402;
const NT_ARM_HW_WATCH: c_int = 0x403;
/// A `user_hwdebug_state` starts with this many bytes, the first of which counts the bank's registers.
const HEADER: usize = 8;
/// Then it has an address and a control word for each.
const PAIR: usize = 16;

/// The processor's registers, all free. `tid` is a stopped thread.
pub(crate) fn empty_slots(arch: Arch, tid: Tid) -> io::Result<DebugSlots> {
    let count = |bank| ptrace::register_set(tid, bank, HEADER).map(|header| usize::from(header[0]));
    Ok(DebugSlots::new(arch, count(NT_ARM_HW_BREAK)?, count(NT_ARM_HW_WATCH)?))
}

fn in_bank(bank: c_int, slots: Option<&DebugSlots>) -> impl Iterator<Item = (usize, DebugSlot)> {
    let all = slots.into_iter().flat_map(DebugSlots::iter);
    all.filter(move |(_, slot)| slot.access.is_some() == (bank == NT_ARM_HW_WATCH))
}

/// Changes a stopped thread's registers. A failure leaves them empty.
pub(crate) fn replace(tid: Tid, old: Option<&DebugSlots>, new: Option<&DebugSlots>) -> io::Result<()> {
    let write = |bank, slots| {
        let Some(last) = in_bank(bank, old).chain(in_bank(bank, new)).map(|(index, _)| index).max() else {
            return Ok(());
        };
        let mut state = vec![0; HEADER + (last + 1) * PAIR];
        for (index, slot) in in_bank(bank, slots) {
            let (address, control) = slot.aarch64_words();
            let pair = [address, control.into()].map(u64::to_ne_bytes);
            state[HEADER + index * PAIR..][..PAIR].copy_from_slice(pair.as_flattened());
        }
        ptrace::set_register_set(tid, bank, &state)
    };
    let banks = [NT_ARM_HW_BREAK, NT_ARM_HW_WATCH];
    let written = banks.into_iter().try_for_each(|bank| write(bank, new));
    written.inspect_err(|_| banks.into_iter().for_each(|bank| drop(write(bank, None))))
}

/// Which of a thread's slots, if any, raised this `SIGTRAP`.
pub(crate) fn take_hit(_: Tid, slots: &DebugSlots, info: &SignalInfo) -> io::Result<Option<StopReason>> {
    let address = info.first_word();
    Ok(match info.code() {
        libc::TRAP_HWBKPT if slots.has_breakpoint(LoadAddress(address)) => {
            Some(StopReason::HardwareBreakpoint)
        }
        libc::TRAP_HWBKPT => slots.watched_near(address).map(StopReason::Watchpoint),
        _ => None,
    })
}
