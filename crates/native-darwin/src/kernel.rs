//! Everything that the backend asks of Darwin. Each method is one call, or the few that make one request.

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::time::Duration;

use scry_target_api::darwin::ThreadState;
use scry_target_api::{Arch, DebugSlots, Pid};

use crate::launch::Spawn;

/// Our name for a right to a task, a thread or a message queue. Each one that the kernel hands us is a
/// reference, which [`Kernel::release`] gives back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Port(pub(crate) u32);

pub(crate) const READ: i32 = 1;
pub(crate) const WRITE: i32 = 2;
pub(crate) const EXECUTE: i32 = 4;
/// `VM_PROT_COPY` makes a private copy, which may be written to whatever the mapping's maximum says.
pub(crate) const COPY: i32 = 0x10;

/// Where a task sends some kinds of exception.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Handler {
    pub(crate) mask: u32,
    pub(crate) port: Port,
    pub(crate) behavior: i32,
    pub(crate) flavor: i32,
}

/// A request to `ptrace`. The last two need a thread to be waiting with a signal, and give it the one
/// with this number instead, or with 0 none.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Trace {
    /// `PT_ATTACHEXC`, which sends `SIGSTOP` and undoes one suspension of the task.
    Attach,
    /// `PT_THUPDATE`
    Update(Port, u8),
    /// `PT_DETACH`
    Detach(u8),
}

/// One mapping.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    pub(crate) range: Range<u64>,
    pub(crate) protection: i32,
    pub(crate) offset: u64,
}

/// `THREAD_IDENTIFIER_INFO`
#[derive(Clone, Copy, Debug)]
pub(crate) struct Identity {
    /// Unique in the system, and rising with time.
    pub(crate) id: u64,
    /// The address of its thread-specific data.
    pub(crate) specific_data: u64,
}

/// Signals have Darwin's numbers here. A call on a thread or a task that has ended fails.
pub(crate) trait Kernel {
    fn arch(&self) -> Arch;
    /// The processor's debug registers, empty.
    fn debug_slots(&self) -> DebugSlots;

    /// Starts a program, suspended before its first instruction.
    fn spawn(&self, spawn: &Spawn) -> io::Result<Pid>;
    fn ptrace(&self, pid: Pid, request: Trace) -> io::Result<()>;
    fn signal_process(&self, pid: Pid, number: u8) -> io::Result<()>;
    /// Has [`Kernel::sleep`] return when the process ends.
    fn watch_exit(&self, pid: Pid) -> io::Result<()>;
    /// The wait status of a child that has ended.
    fn reap(&self, pid: Pid) -> Option<i32>;
    fn executable_path(&self, pid: Pid) -> io::Result<PathBuf>;
    /// Whether it is x86-64 code that Rosetta runs.
    fn is_translated(&self, pid: Pid) -> bool;

    fn task_for_pid(&self, pid: Pid) -> io::Result<Port>;
    fn pid_for_task(&self, task: Port) -> io::Result<Pid>;
    /// Makes one more reference.
    fn retain(&self, port: Port);
    fn release(&self, port: Port);
    /// Suspensions are counted, and a task's apart from its threads'.
    fn suspend_task(&self, task: Port) -> io::Result<()>;
    fn resume_task(&self, task: Port) -> io::Result<()>;
    /// Sets the debug state that threads start with from now on.
    fn set_task_state(&self, task: Port, kind: ThreadState, state: &[u8]) -> io::Result<()>;
    /// The address of `dyld_all_image_infos`.
    fn dyld_info(&self, task: Port) -> io::Result<u64>;

    /// Directs the exceptions in `mask` to us, and returns where they went before. Forked children and
    /// new programs inherit this.
    fn take_exceptions(&self, task: Port, mask: u32) -> io::Result<Vec<Handler>>;
    fn set_handler(&self, task: Port, handler: Handler) -> io::Result<()>;
    /// The next message that has come for us, if there is one.
    fn receive(&self) -> Option<Vec<u8>>;
    fn send(&self, message: &[u8]);
    /// Blocks until a message has come, a watched process has ended, `wake` is readable or the time is
    /// up. It may return sooner. True if `wake` is readable.
    fn sleep(&self, wake: Option<BorrowedFd<'_>>, timeout: Option<Duration>) -> bool;

    fn threads(&self, task: Port) -> io::Result<Vec<Port>>;
    fn identity(&self, thread: Port) -> io::Result<Identity>;
    fn thread_name(&self, thread: Port) -> io::Result<String>;
    fn suspend_thread(&self, thread: Port) -> io::Result<()>;
    fn resume_thread(&self, thread: Port) -> io::Result<()>;
    /// Takes a thread out of the system call that it waits in, if that can be interrupted.
    fn abort_system_call(&self, thread: Port) -> io::Result<()>;
    fn signal_thread(&self, thread: Port, number: u8) -> io::Result<()>;
    fn state(&self, thread: Port, kind: ThreadState) -> io::Result<Vec<u8>>;
    fn set_state(&self, thread: Port, kind: ThreadState, state: &[u8]) -> io::Result<()>;

    /// Reads all of `buffer` or nothing.
    fn read(&self, task: Port, address: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// Unlike Linux's, this obeys the memory's protection.
    fn write(&self, task: Port, address: u64, bytes: &[u8]) -> io::Result<()>;
    fn protect(&self, task: Port, range: Range<u64>, protection: i32) -> io::Result<()>;
    /// Makes the processor's instruction cache agree with memory.
    fn flush(&self, task: Port, range: Range<u64>) -> io::Result<()>;
    /// The mapping that holds `address`, or else the next one.
    fn region(&self, task: Port, address: u64) -> Option<Region>;
    /// The file that is mapped at `address`.
    fn mapped_file(&self, pid: Pid, address: u64) -> Option<PathBuf>;
    /// Maps memory that may be read and written.
    fn allocate(&self, task: Port, size: u64) -> io::Result<u64>;
    fn deallocate(&self, task: Port, range: Range<u64>) -> io::Result<()>;
}
