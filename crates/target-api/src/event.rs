//! What a target reports.

use crate::{LoadAddress, Pid, Signal, ThreadId};

/// Something that happened on the target.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Event {
    /// A thread stopped. In all-stop mode so has every other.
    Stopped(Stop),
    /// A thread appeared. This stops nothing: it runs or waits as [`crate::Resume::others`] says.
    /// A stub may not announce threads at all; see [`crate::Capabilities::thread_events`].
    ThreadCreated(ThreadId),
    /// A thread ended while its process lives on. This stops nothing.
    ThreadExited(ThreadId),
    /// Every resumed thread has ended, and the rest are stopped, so no other event can come.
    NoneRunning,
    /// [`crate::Backend::pass_breakpoint`] left this thread where it was. A stop follows.
    NotPassed(ThreadId),
    /// A process ended.
    Exited(Pid, ExitStatus),
    /// The program's output, from a target that relays it.
    Output(Vec<u8>),
}

/// A thread that has stopped, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Stop {
    /// The thread.
    pub thread: ThreadId,
    /// The cause.
    pub reason: StopReason,
}

/// Why a thread stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum StopReason {
    /// It reached an inserted software breakpoint. The pc is already back on the breakpoint's address.
    /// A trap compiled into the program is `Signal(SIGTRAP)` instead, with the pc where the CPU left it.
    Breakpoint,
    /// It reached a hardware breakpoint.
    HardwareBreakpoint,
    /// It touched the watchpoint that covers this address. On x86 the instruction has completed, also
    /// where the thread was stepping. A stub for another processor may report it before the access.
    Watchpoint(LoadAddress),
    /// It finished a step. A range step may end early, at any instruction.
    Stepped,
    /// A signal is about to be delivered. It is dropped unless the next resume passes it on.
    Signal(Signal),
    /// [`crate::Backend::interrupt`], a launch or an attach stopped it. No signal is owed.
    Interrupted,
    /// It is creating this thread, which is stopped. See [`crate::Backend::set_clone_stop`].
    Cloned(ThreadId),
    /// It forked. The child is traced and stopped, and has a copy of every software breakpoint.
    Fork(ThreadId),
    /// It forked, and the traced, stopped child shares its memory until [`StopReason::VforkDone`].
    /// Both processes then share one set of software breakpoints.
    Vfork(ThreadId),
    /// Its vforked child no longer shares its memory.
    VforkDone,
    /// Its process runs a new program. Other threads, breakpoints and watchpoints are gone.
    Exec,
    /// It loaded or unloaded a library, so [`crate::Backend::images`] has changed. No signal is owed.
    Libraries,
    /// It is entering this system call.
    SyscallEntry(u32),
    /// It is leaving this system call.
    SyscallExit(u32),
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum ExitStatus {
    /// It exited with this code.
    Code(i32),
    /// This signal killed it.
    Signal(Signal),
}
