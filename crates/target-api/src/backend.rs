//! The [`Backend`] trait.
//!
//! **Running.** [`Backend::resume`] returns at once and [`Backend::wait`] collects what happened. By
//! default a backend is all-stop: once `wait` returns a stop, every thread of every process is stopped.
//! Threads that had something to report meanwhile are in the same batch, or (from a stub that holds
//! them back) come as soon as they are resumed. In non-stop mode only the reporting thread stops.
//!
//! **Breakpoints.** A thread resumed on an inserted breakpoint, software or hardware, hits it at once.
//! Stepping over it is the caller's job, unless [`Backend::pass_breakpoint`] takes that on.
//! Reads and writes see memory as if no trap were there.
//!
//! **Signals.** A signal that is passed on with the first resume after its stop keeps its `siginfo`.

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::{
    CallNote, Detour, Error, Event, Exception, Image, LaunchConfig, LoadAddress, MapEntry, Pid, RegisterId,
    Result, Signal, Stop, TargetDescription, Term, ThreadId, TrapForm,
};

/// What a backend can do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Capabilities {
    /// Threads can be resumed. False for a dump.
    pub live: bool,
    /// It can launch and attach, so it stays of use after its process ends.
    pub launch: bool,
    /// The program is a process of this machine, and may share the debugger's terminal.
    pub native: bool,
    /// Every thread's creation and end is announced. Otherwise ask [`Backend::threads`] at a stop.
    pub thread_events: bool,
    /// [`Backend::set_non_stop`] works.
    pub non_stop: bool,
}

/// How far a resumed thread goes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Motion {
    /// Until something happens.
    Continue,
    /// One instruction. With a signal that has a handler, it stops at the handler's first instruction.
    Step,
    /// One instruction, with asynchronous signals left pending in the kernel, so that a storm of them
    /// cannot starve it. Where that is impossible or visible (a system call), this is `Step`.
    StepHoldingSignals,
    /// At least one instruction, and on while the pc is in one of the ranges. All but the first may be
    /// ignored, or it may be treated as `Step`.
    StepWithin(Vec<Range<LoadAddress>>),
}

/// What one thread is to do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ThreadAction {
    /// A stopped thread.
    pub thread: ThreadId,
    /// How far it goes.
    pub motion: Motion,
    /// The signal to deliver first.
    pub signal: Option<Signal>,
}

/// Which threads run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Resume {
    /// Threads with an action of their own.
    pub actions: Vec<ThreadAction>,
    /// Processes whose other stopped threads continue, as do the threads that they go on to create.
    /// In any other process, those stay stopped.
    pub others: Vec<Pid>,
}

/// Which system calls stop a thread.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum SyscallFilter {
    /// None do.
    #[default]
    None,
    /// All do.
    All,
    /// Those with these numbers do.
    Only(Vec<u32>),
}

/// What the caller wants to hear of.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct StopFilter {
    /// Signals that may be delivered unreported. A stepping thread still reports them.
    pub pass_signals: Vec<Signal>,
    /// System calls to report.
    pub syscalls: SyscallFilter,
    /// Whether a reported `SIGINT` is the program's, and so is delivered if the caller dies.
    pub owes_interrupts: bool,
}

/// How a breakpoint is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum BreakpointKind {
    /// A trap instruction in memory.
    Software,
    /// A debug register, in every present and future thread.
    Hardware,
}

/// The accesses that trigger a watchpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Access {
    /// Writes.
    Write,
    /// Reads. Hardware that cannot tell them apart (x86) answers [`Error::Unsupported`].
    Read,
    /// Both.
    ReadWrite,
}

/// A range of memory watched by hardware, in every present and future thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Watchpoint {
    /// The first byte. The backend splits an unaligned range over as many registers as it needs.
    pub address: LoadAddress,
    /// The number of bytes.
    pub length: u64,
    /// The accesses that trigger it.
    pub access: Access,
}

/// What a program may do with some memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Permissions {
    /// It may read.
    pub read: bool,
    /// It may write.
    pub write: bool,
    /// It may execute.
    pub execute: bool,
}

/// One mapping in a process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryRegion {
    /// Its addresses.
    pub range: Range<LoadAddress>,
    /// What the program may do with it.
    pub permissions: Permissions,
    /// The mapped file, or a label such as `[stack]`.
    pub name: Option<PathBuf>,
    /// Where in that file it starts.
    pub file_offset: u64,
}

/// Whatever runs or holds a program. All calls come from one thread.
///
/// A method with a default is one that some targets cannot offer.
pub trait Backend {
    /// What this backend can do.
    fn capabilities(&self) -> Capabilities;

    /// The stop that the target was in when the backend was opened: a dump's fatal signal, or where a
    /// stub's program waits. `None` if there is no process yet.
    fn initial_stop(&mut self) -> Result<Option<Stop>> {
        Ok(None)
    }

    /// Whether the process of the initial stop was there before the target took it, and so should
    /// outlive the debugger.
    fn was_attached(&mut self, _pid: Pid) -> bool {
        true
    }

    /// Why the backend is of no further use, once some call has failed with [`Error::Disconnected`], or
    /// a dump's file has changed.
    fn lost(&self) -> Option<&str> {
        None
    }

    /// Starts a program, stopped before its first instruction. A native program gets a process group
    /// of its own.
    fn launch(&mut self, _config: &LaunchConfig) -> Result<ThreadId> {
        Err(Error::Unsupported("starting programs"))
    }

    /// Attaches to every thread of a process and stops them. Returns one of them.
    fn attach(&mut self, _pid: Pid) -> Result<ThreadId> {
        Err(Error::Unsupported("attaching"))
    }

    /// Removes the process's breakpoints and watchpoints and lets it run, delivering the `signals`
    /// that its threads are owed.
    fn detach(&mut self, pid: Pid, signals: &[(ThreadId, Signal)]) -> Result<()>;

    /// Ends a process, running or not, and waits until it is gone. No event follows.
    fn kill(&mut self, _pid: Pid) -> Result<()> {
        Err(Error::Unsupported("killing"))
    }

    /// The machine that a process runs on. It may change at an exec.
    fn description(&mut self, pid: Pid) -> Result<Arc<TargetDescription>>;

    /// The living threads of a process, oldest first.
    fn threads(&mut self, pid: Pid) -> Result<Vec<ThreadId>>;

    /// The name that the program gave a thread.
    fn thread_name(&mut self, _thread: ThreadId) -> Option<String> {
        None
    }

    /// Sets threads running, and returns at once.
    fn resume(&mut self, _resume: &Resume) -> Result<()> {
        Err(Error::Unsupported("running"))
    }

    /// Has the next resume first take `thread`, alone, past the breakpoint at its pc. That instruction is
    /// the first of its motion. A target offers this only to save round trips, and may yet answer with
    /// [`Event::NotPassed`].
    fn pass_breakpoint(&mut self, _thread: ThreadId) -> Result<()> {
        Err(Error::Unsupported("passing breakpoints"))
    }

    /// Asks running threads to stop, and returns at once. In all-stop mode `wait` then gives at least
    /// one stop, and `thread` is only a preference. In non-stop mode it gives one for `thread`, or for
    /// every running thread. The reason is `Interrupted` unless something else came first.
    fn interrupt(&mut self, _thread: Option<ThreadId>) -> Result<()> {
        Err(Error::Unsupported("running"))
    }

    /// Every pending event, in order. Blocks until there is one, or returns none once `wake` is
    /// readable or `timeout` has passed.
    fn wait(&mut self, _wake: Option<BorrowedFd<'_>>, _timeout: Option<Duration>) -> Result<Vec<Event>> {
        Err(Error::Unsupported("running"))
    }

    /// Chooses whether one thread's stop leaves the others running.
    fn set_non_stop(&mut self, _non_stop: bool) -> Result<()> {
        Err(Error::Unsupported("non-stop mode"))
    }

    /// Chooses what stops a thread, from the next resume on.
    fn set_stop_filter(&mut self, _filter: &StopFilter) -> Result<()> {
        Ok(())
    }

    /// Chooses whether a thread stops when it creates another. A caller that steps a copy of the
    /// system call instruction needs this, to move the new thread out of the copy.
    fn set_clone_stop(&mut self, _thread: ThreadId, _stops: bool) -> Result<()> {
        Err(Error::Unsupported("stopping at thread creation"))
    }

    /// A stopped thread's register, in the target's byte order, or `None` if the target lacks its value.
    /// Backends fetch registers in groups and keep them until the thread runs, so this is cheap.
    fn read_register(&mut self, thread: ThreadId, register: RegisterId) -> Result<Option<Vec<u8>>>;

    /// Changes a stopped thread's register, and nothing else: a caller that moves the pc out of an
    /// interrupted system call also clears `orig_rax`.
    fn write_register(&mut self, _thread: ThreadId, _register: RegisterId, _bytes: &[u8]) -> Result<()> {
        Err(Error::Unsupported("changing registers"))
    }

    /// Changes several registers in order. A debugger that dies meanwhile leaves all changed, or none.
    fn write_registers(&mut self, thread: ThreadId, values: &[(RegisterId, Vec<u8>)]) -> Result<()> {
        values.iter().try_for_each(|(register, bytes)| self.write_register(thread, *register, bytes))
    }

    /// All of a thread's register state, in a form that only `restore_registers` understands.
    fn save_registers(&mut self, _thread: ThreadId) -> Result<Vec<u8>> {
        Err(Error::Unsupported("changing registers"))
    }

    /// Puts back what `save_registers` returned. Each saved state is restored at most once.
    fn restore_registers(&mut self, _thread: ThreadId, _saved: &[u8]) -> Result<()> {
        Err(Error::Unsupported("changing registers"))
    }

    /// Reads up to the first byte that cannot be read, and returns how many it read: perhaps none.
    fn read_memory(&mut self, pid: Pid, address: LoadAddress, buffer: &mut [u8]) -> Result<usize>;

    /// The same into a new buffer, of at most `length` bytes.
    fn read_bytes(&mut self, pid: Pid, address: LoadAddress, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let count = self.read_memory(pid, address, &mut bytes)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    /// Writes all of `bytes`, to read-only mappings too.
    fn write_memory(&mut self, _pid: Pid, _address: LoadAddress, _bytes: &[u8]) -> Result<()> {
        Err(Error::Unsupported("changing memory"))
    }

    /// The process's mappings, in address order.
    fn memory_regions(&mut self, _pid: Pid) -> Result<Vec<MemoryRegion>> {
        Err(Error::Unsupported("listing memory regions"))
    }

    /// What a board has at each address, in address order. It is empty if the target does not say.
    fn memory_map(&mut self, _pid: Pid) -> Result<Vec<MapEntry>> {
        Ok(Vec::new())
    }

    /// Erases whole blocks of flash, by the time that `finish_flash` returns.
    fn erase_flash(&mut self, _pid: Pid, _blocks: Range<LoadAddress>) -> Result<()> {
        Err(Error::Unsupported("erasing flash"))
    }

    /// Writes to erased flash, by the time that `finish_flash` returns. Addresses must rise until then.
    fn write_flash(&mut self, _pid: Pid, _address: LoadAddress, _bytes: &[u8]) -> Result<()> {
        Err(Error::Unsupported("writing flash"))
    }

    /// Completes the erasures and writes so far. Any register may have changed afterwards.
    fn finish_flash(&mut self, _pid: Pid) -> Result<()> {
        Err(Error::Unsupported("programming flash"))
    }

    /// Whether memory holds `bytes`, if the target can tell without their being read.
    fn memory_equals(&mut self, _pid: Pid, _address: LoadAddress, _bytes: &[u8]) -> Result<Option<bool>> {
        Ok(None)
    }

    /// Maps fresh memory into a stopped process.
    fn allocate_memory(&mut self, _pid: Pid, _size: u64, _permissions: Permissions) -> Result<LoadAddress> {
        Err(Error::Unsupported("allocating memory"))
    }

    /// Unmaps what `allocate_memory` returned.
    fn free_memory(&mut self, _pid: Pid, _address: LoadAddress) -> Result<()> {
        Err(Error::Unsupported("allocating memory"))
    }

    /// Says what kind of instruction is at `address`, before a breakpoint is inserted there. This outlasts
    /// a removal and reinsertion. Where it has not been said, the form is [`TrapForm::Full`].
    fn set_trap_form(&mut self, _pid: Pid, _address: LoadAddress, _form: TrapForm) {}

    /// Whether a thread can be moved by one instruction. If not, every [`Motion`] must be `Continue`.
    fn can_step(&mut self, _pid: Pid) -> bool {
        true
    }

    /// Inserts a breakpoint. Inserting one that is there already does nothing.
    fn insert_breakpoint(&mut self, _pid: Pid, _address: LoadAddress, _kind: BreakpointKind) -> Result<()> {
        Err(Error::Unsupported("breakpoints"))
    }

    /// Removes a breakpoint. If its memory was unmapped or replaced meanwhile, it is only forgotten.
    fn remove_breakpoint(&mut self, _pid: Pid, _address: LoadAddress, _kind: BreakpointKind) -> Result<()> {
        Err(Error::Unsupported("breakpoints"))
    }

    /// Whether [`Backend::set_condition`] spares the caller any stops.
    fn tests_conditions(&self) -> bool {
        false
    }

    /// Lets freely running threads pass an inserted software breakpoint unreported where `condition` is
    /// false, or with `None` stops that. The condition outlasts a removal and reinsertion of the breakpoint.
    fn set_condition(&mut self, _pid: Pid, _address: LoadAddress, _condition: Option<&Term>) -> Result<()> {
        Ok(())
    }

    /// Inserts a watchpoint, or fails with nothing changed.
    fn insert_watchpoint(&mut self, _pid: Pid, _watchpoint: Watchpoint) -> Result<()> {
        Err(Error::Unsupported("hardware watchpoints"))
    }

    /// Removes a watchpoint. One that was inserted twice must be removed twice.
    fn remove_watchpoint(&mut self, _pid: Pid, _watchpoint: Watchpoint) -> Result<()> {
        Err(Error::Unsupported("hardware watchpoints"))
    }

    /// Says what is about to be written, so that a detach or [`Backend::undo`] can take it out.
    fn note_detour(&mut self, _pid: Pid, _detour: &Detour) -> Result<()> {
        Ok(())
    }

    /// Says that a thread whose registers have just been saved is about to make a call. Until they are
    /// restored, a detach or [`Backend::undo`] lets the call finish, and then puts the thread back as it is now.
    fn note_call(&mut self, _thread: ThreadId, _call: CallNote) -> Result<()> {
        Ok(())
    }

    /// Undoes the detours and calls that have been noted of a stopped process. Returns the threads that this
    /// changed, each with the signal that it is now stopped with. Their earlier stops no longer hold.
    fn undo(&mut self, _pid: Pid) -> Vec<(ThreadId, Option<Signal>)> {
        Vec::new()
    }

    /// The raw `siginfo_t` of the signal that a thread is stopped with.
    fn signal_info(&mut self, _thread: ThreadId) -> Result<Vec<u8>> {
        Err(Error::Unsupported("signal information"))
    }

    /// Replaces the `siginfo_t` that goes with the signal passed on at the next resume.
    fn set_signal_info(&mut self, _thread: ThreadId, _info: &[u8]) -> Result<()> {
        Err(Error::Unsupported("signal information"))
    }

    /// Whether some thread is known to block a signal for bad accesses that the program has a handler for.
    /// Linux forgets the handler when such a thread faults, even if the debugger then drops the signal.
    fn blocks_fault_handler(&mut self, _pid: Pid) -> bool {
        false
    }

    /// The Windows exception behind the signal that a thread is stopped with, if the target knows it.
    fn exception(&mut self, _thread: ThreadId) -> Option<Exception> {
        None
    }

    /// Whether it is a dump that leaves out most memory, so that a pointer which cannot be read may be sound.
    fn omits_memory(&self) -> bool {
        false
    }

    /// Where a Windows thread's environment block (TEB) is.
    fn environment_block(&mut self, _thread: ThreadId) -> Result<LoadAddress> {
        Err(Error::Unsupported("finding a thread's environment block"))
    }

    /// The raw ELF auxiliary vector.
    fn auxiliary_vector(&mut self, _pid: Pid) -> Result<Vec<u8>> {
        Err(Error::Unsupported("the auxiliary vector"))
    }

    /// What the process has loaded, from a target that keeps the list itself: a Windows stub, or a
    /// minidump. A live one announces each change with [`crate::StopReason::Libraries`].
    fn images(&mut self, _pid: Pid) -> Result<Vec<Image>> {
        Err(Error::Unsupported("listing libraries"))
    }

    /// The address of `dyld_all_image_infos`, where Darwin's loader lists what it has loaded.
    fn dyld_info(&mut self, _pid: Pid) -> Result<LoadAddress> {
        Err(Error::Unsupported("finding dyld"))
    }

    /// The executable's path on the target.
    fn executable_path(&mut self, _pid: Pid) -> Result<PathBuf> {
        Err(Error::Unsupported("naming its executable"))
    }

    /// A file of this machine with the contents that `path` has for the process. Where the target's
    /// files are elsewhere, this downloads it or finds it in a cache.
    fn local_file(&mut self, _pid: Pid, path: &Path, _build_id: Option<&[u8]>) -> Result<PathBuf> {
        Ok(path.to_owned())
    }

    /// For commands that belong to one kind of backend, such as `monitor`.
    fn as_any(&mut self) -> &mut dyn std::any::Any;
}
