//! Room in the program for string literals, temporaries and compiled code.
//!
//! It is mapped, never taken from `malloc`, whose lock a stopped thread may hold. The program may keep
//! any address that it is given, so nothing is reused. Where nothing can be mapped, as on bare metal, data
//! goes on the free part of the thread's stack, and lasts for one expression.

use std::ops::Range;

use scry_expr_eval::Call;
use scry_target_api::{Error as TargetError, LoadAddress, Os, Permissions};

use super::Calls;
use super::cpu::ThreadCpu;
use crate::{Debugger, Error, Result, ThreadNumber};

/// Untouched pages cost nothing, so one mapping serves most sessions.
const SMALLEST_MAPPING: u64 = 1 << 20;

/// The largest alignment that a type has without asking.
const ALIGNMENT: u64 = 64;

/// QEMU refuses writes to a page from which it has translated code, so no two pieces of code share one.
const CODE_ALIGNMENT: u64 = 4096;

/// How much of a stack one expression may borrow. A microcontroller's is small, and has no guard.
const MOST_STACK: u64 = 1024;
const STACK_ALIGNMENT: u64 = 16;

/// `MAP_PRIVATE | MAP_ANONYMOUS`.
const LINUX_PRIVATE_ANONYMOUS: u64 = 0x22;
const DARWIN_PRIVATE_ANONYMOUS: u64 = 0x1002;

/// `MEM_COMMIT | MEM_RESERVE`, `PAGE_READWRITE` and `PAGE_EXECUTE_READWRITE`.
const WINDOWS_COMMIT: u64 = 0x3000;
const WINDOWS_DATA: u64 = 0x4;
const WINDOWS_CODE: u64 = 0x40;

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
    /// The thread whose stack the present expression has borrowed from, and how many bytes.
    borrowed: Option<(ThreadNumber, u64)>,
    has_warned: bool,
}

impl Calls {
    /// Ends the life of what the last expression put on a stack.
    pub(crate) fn take_back_stack(&mut self) {
        self.arenas.borrowed = None;
    }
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
        let alignment = if purpose == Purpose::Code { CODE_ALIGNMENT } else { ALIGNMENT };
        let taken = size.max(1).next_multiple_of(alignment);
        let (mut start, mut room) = self.run.calls.arenas.free[purpose as usize];
        if room < taken {
            room = taken.max(SMALLEST_MAPPING);
            start = match self.map_memory(thread, room, purpose)? {
                Some(start) => start,
                None if purpose == Purpose::Data => return self.borrow_stack(thread, size),
                None => return Err(no_memory()),
            };
            self.run.calls.arenas.mapped.push(start..start + room);
        }
        self.run.calls.arenas.free[purpose as usize] = (start + taken, room - taken);
        Ok(start)
    }

    /// Where a call's frame may begin.
    pub(super) fn free_stack(&mut self, thread: ThreadNumber) -> Result<LoadAddress> {
        let end = Call::stack_end(&mut ThreadCpu::new(&mut self.target, thread)?)?;
        Ok(LoadAddress(end.0 & !(STACK_ALIGNMENT - 1)) - self.borrowed_from(thread))
    }

    fn borrowed_from(&self, thread: ThreadNumber) -> u64 {
        self.run.calls.arenas.borrowed.filter(|(lender, _)| *lender == thread).map_or(0, |(_, size)| size)
    }

    fn borrow_stack(&mut self, thread: ThreadNumber, size: u64) -> Result<LoadAddress> {
        let total = self.borrowed_from(thread) + size.max(1).next_multiple_of(STACK_ALIGNMENT);
        if total > MOST_STACK {
            let why = format!("{} At most {MOST_STACK} bytes of its stack are used instead.", no_memory());
            return Err(Error::Other(why));
        }
        self.run.calls.arenas.borrowed = Some((thread, total));
        let start = self.free_stack(thread)?;
        self.target.write(start, &vec![0; size as usize])?;
        if !std::mem::replace(&mut self.run.calls.arenas.has_warned, true) {
            self.warn(
                "This program cannot map memory, so strings and temporaries go on its stack. \
                 They last for one expression, and the program must not keep their addresses.",
            );
        }
        Ok(start)
    }

    /// `None` if there is no way to.
    fn map_memory(
        &mut self,
        thread: ThreadNumber,
        size: u64,
        purpose: Purpose,
    ) -> Result<Option<LoadAddress>> {
        self.pause_threads()?;
        self.target.forget_state();
        let execute = purpose == Purpose::Code;
        let (backend, pid) = self.target.link()?;
        match backend.allocate_memory(pid, size, Permissions { read: true, write: !execute, execute }) {
            Err(TargetError::Unsupported(_)) => self.map_by_call(thread, size, execute),
            mapped => Ok(Some(mapped?)),
        }
    }

    /// Has the program map the memory. It is always writable, since not every stub can write otherwise.
    fn map_by_call(&mut self, thread: ThreadNumber, size: u64, execute: bool) -> Result<Option<LoadAddress>> {
        let mmap = |flags| ("mmap", vec![0, size, if execute { 0b111 } else { 0b011 }, flags, u64::MAX, 0]);
        let (name, words) = match self.target.machine().os {
            Os::Windows => (
                "VirtualAlloc",
                vec![0, size, WINDOWS_COMMIT, if execute { WINDOWS_CODE } else { WINDOWS_DATA }],
            ),
            Os::Darwin => mmap(DARWIN_PRIVATE_ANONYMOUS),
            _ => mmap(LINUX_PRIVATE_ANONYMOUS),
        };
        let Some(function) = self.runtime_function(name) else { return Ok(None) };
        let address = self.call_words(thread, function, &words)?;
        // Failure is 0 or -1, and no mapping starts at an odd address.
        if address == 0 || address % 2 == 1 {
            return Err(Error::Other(format!("The program could not map {size} bytes.")));
        }
        Ok(Some(LoadAddress(address)))
    }
}

fn no_memory() -> Error {
    Error::other("This needs memory in the program, which neither the target nor an mmap function offers.")
}
