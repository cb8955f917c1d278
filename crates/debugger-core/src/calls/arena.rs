//! Room in the program for string literals, temporaries and compiled code.
//!
//! It is mapped, never taken from `malloc`, whose lock a stopped thread may hold. The program may keep
//! any address that it is given, so nothing is reused.

use std::ops::Range;

use scry_target_api::{Error as TargetError, LoadAddress, Permissions};

use crate::{Debugger, Error, Result, ThreadNumber};

/// Untouched pages cost nothing, so one mapping serves most sessions.
const SMALLEST_MAPPING: u64 = 1 << 20;

/// The largest alignment that a type has without asking.
const ALIGNMENT: u64 = 64;

/// Linux's `MAP_PRIVATE | MAP_ANONYMOUS`.
const PRIVATE_ANONYMOUS: u64 = 0x22;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Data,
    Code,
}

#[derive(Default)]
pub(super) struct Arenas {
    /// For each purpose, where its free room starts and how large that is.
    free: [(LoadAddress, u64); 2],
    mapped: Vec<Range<LoadAddress>>,
}

impl Debugger {
    /// Whether `address` is in room that the debugger has mapped for itself.
    pub(crate) fn is_own_memory(&self, address: LoadAddress) -> bool {
        self.run.calls.arenas.mapped.iter().any(|range| range.contains(&address))
    }

    /// Finds `size` bytes of zeros.
    pub(super) fn allocate(
        &mut self,
        thread: ThreadNumber,
        size: u64,
        purpose: Purpose,
    ) -> Result<LoadAddress> {
        let size = size.max(1).next_multiple_of(ALIGNMENT);
        let (mut start, mut room) = self.run.calls.arenas.free[purpose as usize];
        if room < size {
            room = size.max(SMALLEST_MAPPING);
            start = self.map_memory(thread, room, purpose)?;
            self.run.calls.arenas.mapped.push(start..start + room);
        }
        self.run.calls.arenas.free[purpose as usize] = (start + size, room - size);
        Ok(start)
    }

    fn map_memory(&mut self, thread: ThreadNumber, size: u64, purpose: Purpose) -> Result<LoadAddress> {
        self.pause_threads()?;
        self.target.forget_state();
        let execute = purpose == Purpose::Code;
        let (backend, pid) = self.target.link()?;
        match backend.allocate_memory(pid, size, Permissions { read: true, write: !execute, execute }) {
            Err(TargetError::Unsupported(_)) => self.call_mmap(thread, size, execute),
            mapped => Ok(mapped?),
        }
    }

    /// Has the program map the memory. It is always writable, since not every stub can write otherwise.
    fn call_mmap(&mut self, thread: ThreadNumber, size: u64, execute: bool) -> Result<LoadAddress> {
        let missing = || {
            Error::other(
                "This needs memory in the program, which neither the target nor an mmap function offers.",
            )
        };
        let mmap = self.runtime_function("mmap").ok_or_else(missing)?;
        let protection = if execute { 0b111 } else { 0b011 };
        let address =
            self.call_words(thread, mmap, &[0, size, protection, PRIVATE_ANONYMOUS, u64::MAX, 0])?;
        // Failure is -1, and no mapping starts at an odd address.
        if address % 2 == 1 {
            return Err(Error::Other(format!("The program could not map {size} bytes.")));
        }
        Ok(LoadAddress(address))
    }
}
