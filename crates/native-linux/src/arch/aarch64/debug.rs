//! The two banks of debug registers, one for breakpoints and one for watchpoints.
//!
//! A watchpoint stops a thread before its access, and stops it again for as long as it stays inserted.

use std::io;
use std::sync::OnceLock;

use libc::c_int;
use scry_target_api::{Access, Error, LoadAddress, Result, StopReason};

use super::untagged;
use crate::arch::Abi;
use crate::debug_registers::Slot;
use crate::os_error;
use crate::ptrace::{self, SignalInfo, Tid};

const NT_ARM_HW_BREAK: c_int = 0x402;
const NT_ARM_HW_WATCH: c_int = 0x403;
/// A `user_hwdebug_state` starts with this many bytes, the first of which counts the bank's registers.
const HEADER: usize = 8;
/// In a control word: enabled, and for user code.
const ARMED: u64 = 0b101;

pub(crate) const TELLS_READS_APART: bool = true;

/// Whether a slot may be other than 1, 2, 4 or 8 bytes, aligned to their number.
pub(crate) fn selects_bytes(abi: &Abi) -> bool {
    !abi.is_32_bit()
}

fn in_bank(bank: c_int, slots: &[Slot]) -> impl Iterator<Item = &Slot> {
    slots.iter().filter(move |slot| slot.access.is_some() == (bank == NT_ARM_HW_WATCH))
}

pub(crate) fn check_room(tid: Tid, slots: &[Slot]) -> Result<()> {
    static SIZES: [OnceLock<u8>; 2] = [const { OnceLock::new() }; 2];
    let banks = [
        (NT_ARM_HW_BREAK, "breakpoint registers"),
        (NT_ARM_HW_WATCH, "watchpoint registers, of up to 8 aligned bytes each,"),
    ];
    for ((bank, name), size) in banks.into_iter().zip(&SIZES) {
        let needed = in_bank(bank, slots).count();
        if needed > 0 && size.get().is_none() {
            let header = ptrace::register_set(tid, bank, HEADER);
            let _ = size.set(header.map_err(os_error("This kernel offers no debug registers"))?[0]);
        }
        if let Some(size) = size.get().filter(|&&size| needed > size.into()) {
            return Err(Error::Other(format!("The processor's {size} {name} are not enough.")));
        }
    }
    Ok(())
}

pub(crate) fn replace(tid: Tid, old: &[Slot], new: &[Slot]) -> io::Result<()> {
    let write = |slots: &[Slot], bank| {
        let count = in_bank(bank, old).count().max(in_bank(bank, new).count());
        let mut state = vec![0; HEADER];
        state.extend(in_bank(bank, slots).flat_map(register_pair).flat_map(u64::to_ne_bytes));
        state.resize(HEADER + 16 * count, 0);
        if count == 0 { Ok(()) } else { ptrace::set_register_set(tid, bank, &state) }
    };
    let banks = [NT_ARM_HW_BREAK, NT_ARM_HW_WATCH];
    let written = banks.into_iter().try_for_each(|bank| write(new, bank));
    written.inspect_err(|_| banks.into_iter().for_each(|bank| drop(write(&[], bank))))
}

/// An aligned address, and a control word that selects bytes from there on.
fn register_pair(slot: &Slot) -> [u64; 2] {
    // An instruction of any set is matched by its first two bytes.
    let (alignment, length, kind) = match slot.access {
        None => (4, 2, 0b00),
        Some(Access::Read) => (8, slot.length, 0b01),
        Some(Access::Write) => (8, slot.length, 0b10),
        Some(Access::ReadWrite) => (8, slot.length, 0b11),
    };
    let address = untagged(slot.address).0;
    let selected = ((1 << length) - 1) << (address % alignment);
    [address - address % alignment, selected << 5 | kind << 3 | ARMED]
}

pub(crate) fn take_hit(_: Tid, slots: &[Slot], info: &SignalInfo) -> io::Result<Option<StopReason>> {
    let address = untagged(LoadAddress(info.first_word()));
    Ok(match info.code() {
        libc::TRAP_HWBKPT if in_bank(NT_ARM_HW_BREAK, slots).any(|slot| slot.address == address) => {
            Some(StopReason::HardwareBreakpoint)
        }
        libc::TRAP_HWBKPT => watched_byte(slots, address).map(StopReason::Watchpoint),
        _ => None,
    })
}

/// The watched byte that an access at `address` has touched, with the tag that its watchpoint was given.
/// The processor may name any byte of a wide access, but nearly always names the first.
fn watched_byte(slots: &[Slot], address: LoadAddress) -> Option<LoadAddress> {
    /// `ld4` and `dc zva` reach this far.
    const WIDEST_ACCESS: u64 = 64;
    let nearest = in_bank(NT_ARM_HW_WATCH, slots).map(|slot| {
        let start = untagged(slot.address).0;
        let byte = address.0.clamp(start, start.saturating_add(slot.length - 1));
        let handicap = if byte < address.0 { WIDEST_ACCESS } else { 0 };
        (byte.abs_diff(address.0).saturating_add(handicap), slot.address + (byte - start))
    });
    nearest.min().map(|(_, byte)| byte)
}
