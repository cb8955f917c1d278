//! What the engine tells its front ends.

use std::path::PathBuf;

use scry_expr_eval::Value;
use scry_target_api::{Access, ExitStatus, Pid, Signal, ThreadId};

use crate::{BreakpointNumber, Catch, ModuleInfo, ThreadNumber};

/// Something that the user may want to know.
#[derive(Clone)]
pub enum Event {
    /// The program, or in non-stop mode one thread, has stopped and awaits commands.
    Stopped(Stop),
    /// This thread, or with `None` every thread, is about to run.
    Running(Option<ThreadNumber>),
    /// A process is now being debugged.
    ProcessStarted(Pid),
    /// The process ended by itself.
    Exited {
        /// The process.
        pid: Pid,
        /// How it ended.
        status: ExitStatus,
    },
    /// The process was let go.
    Detached(Pid),
    /// The process was killed.
    Killed(Pid),
    /// The link to the target was lost, for this reason.
    Disconnected(String),
    /// A thread appeared.
    ThreadCreated(ThreadNumber, ThreadId),
    /// A thread ended, and its process lives on.
    ThreadExited(ThreadNumber, ThreadId),
    /// A library was mapped.
    ModuleLoaded(ModuleInfo),
    /// A library was unmapped.
    ModuleUnloaded(ModuleInfo),
    /// The process forked, and one of the two was let go.
    Forked {
        /// The process that forked.
        parent: Pid,
        /// The new process.
        child: Pid,
        /// Whether they share memory.
        vfork: bool,
        /// Whether the child is the one still being debugged.
        followed_child: bool,
    },
    /// The process now runs another program.
    Executed {
        /// The process.
        pid: Pid,
        /// Its new program.
        program: PathBuf,
    },
    /// A signal that is set to print, but not to stop, arrived.
    SignalPassed {
        /// The thread that got it.
        thread: ThreadNumber,
        /// The signal.
        signal: Signal,
    },
    /// A breakpoint was made.
    BreakpointAdded(BreakpointNumber),
    /// A breakpoint's options, locations or hit count changed. It may have been deleted since.
    BreakpointChanged(BreakpointNumber),
    /// A breakpoint was deleted.
    BreakpointDeleted(BreakpointNumber),
    /// What a `dprintf` breakpoint printed.
    Printed(String),
    /// The program's own output, from a target that relays it.
    Output(Vec<u8>),
    /// Something went wrong that stops nothing.
    Warning(String),
}

/// A stop that awaits the user.
#[derive(Clone)]
pub struct Stop {
    /// The thread that caused it.
    pub thread: ThreadNumber,
    /// Why.
    pub cause: StopCause,
    /// The breakpoints, watchpoints and catchpoints that asked for it, by number.
    pub hits: Vec<Hit>,
    /// Whether this ends a step in the frame where it began.
    pub same_frame: bool,
    /// Whether every thread is stopped.
    pub all_stopped: bool,
}

/// Why a thread awaits the user.
#[derive(Clone)]
pub enum StopCause {
    /// See [`Stop::hits`].
    Breakpoint,
    /// A step is complete.
    Stepped,
    /// The frame being finished is gone.
    Finished {
        /// What it returned, or why that cannot be known. `None` where there is no value.
        returned: Option<Result<Value, String>>,
    },
    /// `until` or `advance` reached its location or left its frame.
    LocationReached,
    /// A signal is about to be delivered.
    Signal(Signal),
    /// A Rust panic is about to unwind the stack.
    Panic,
    /// A sanitizer has reported an error.
    SanitizerReport,
    /// The user asked.
    Interrupted,
    /// The program was stopped when Scry got it: an attach, a dump, a connection or `starti`.
    Opened,
    /// The list of libraries changed.
    LibraryEvent,
    /// Every thread that was allowed to run has ended.
    ThreadEnded,
    /// The program could not be moved as asked, for this reason.
    Failed(String),
}

/// One breakpoint's part in a stop.
#[derive(Clone, Debug)]
pub struct Hit {
    /// The breakpoint.
    pub number: BreakpointNumber,
    /// The index of the location, if it has several.
    pub location: Option<usize>,
    /// Whether this hit deletes it.
    pub temporary: bool,
    /// Its commands, which the front end runs.
    pub commands: Vec<String>,
    /// What happened.
    pub detail: HitDetail,
}

/// What set a breakpoint off.
#[derive(Clone, Debug)]
pub enum HitDetail {
    /// A thread reached its address.
    Code,
    /// A watched value changed.
    Changed {
        /// What is watched.
        expression: String,
        /// The accesses that are watched for.
        access: Access,
        /// The value before.
        old: String,
        /// The value now.
        new: String,
    },
    /// A watched value was touched and is the same.
    Accessed {
        /// What is watched.
        expression: String,
        /// The accesses that are watched for.
        access: Access,
        /// The value.
        value: String,
    },
    /// The frame that a watched expression belongs to is gone, and the watchpoint with it.
    ScopeEnded,
    /// A C++ exception is being thrown, rethrown or caught.
    Exception(Catch),
    /// The process forked.
    Fork {
        /// The new process.
        child: Pid,
        /// Whether they share memory.
        vfork: bool,
    },
    /// The process now runs this program.
    Exec(PathBuf),
    /// A thread is entering or leaving a system call.
    Syscall {
        /// Its number.
        number: u32,
        /// Its name, where known.
        name: Option<String>,
        /// Whether the call is yet to be made.
        entry: bool,
    },
    /// A signal is about to be delivered.
    Signal(Signal),
    /// A library came or went.
    Library {
        /// The library.
        path: PathBuf,
        /// Whether it came.
        loaded: bool,
    },
}
