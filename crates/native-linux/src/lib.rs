//! [`NativeLinux`], the backend for processes of this machine, built on `ptrace`.
//!
//! Every thread is seized, so it can be stopped without a signal that the program could see. The
//! kernel tells of a thread through wait statuses. `waiter` collects them, and `events` decides for
//! each whether the caller hears of it or the thread goes on. `run` sets threads going and halts them.
//!
//! Two rules keep the races in hand:
//!
//! - Any thread may be killed at any moment. A request that fails for that reason leaves the thread
//!   counted as running, and its death arrives as a status like any other.
//! - A halted thread owes nothing. A trap that it had already taken is collected before it counts as
//!   stopped, so no stale step or breakpoint can surface after the next resume.

#![cfg(any(target_os = "linux", target_os = "android"))]

mod arch;
mod attach;
mod backend;
mod events;
mod inject;
mod launch;
mod memory;
mod process;
mod procfs;
mod ptrace;
mod registers;
mod run;
mod signal_info;
mod thread;
mod undo;
mod waiter;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::time::Instant;

use scry_target_api::{Error, Event, Pid, Result, StopFilter, ThreadId};

use crate::process::Process;
use crate::ptrace::Tid;
use crate::thread::Thread;
use crate::waiter::Waiter;

/// Debugs processes of this machine.
///
/// Only the thread that creates it can use it, as `ptrace` demands. It installs a handler for
/// `SIGCHLD`, and leaves the host's other children for their owners to reap. Dropping it kills the
/// programs that it launched and releases those that it attached to.
pub struct NativeLinux {
    waiter: Waiter,
    processes: BTreeMap<Pid, Process>,
    threads: HashMap<Tid, Thread>,
    /// The threads from which a status is due, the dying among them.
    running: BTreeSet<Tid>,
    /// What the next `wait` returns.
    events: Vec<Event>,
    filter: StopFilter,
    non_stop: bool,
    /// An all-stop interrupt that `wait` has yet to answer, and the thread that it prefers.
    interrupt: Option<Option<ThreadId>>,
    /// A thread has died since the stopped ones were last seen to be alive.
    recent_death: bool,
    /// The threads that were last started or heard from.
    recently_active: [Tid; 4],
    /// Until then, only those are asked for a status.
    next_scan: Option<Instant>,
    /// Counts threads, to order them by age.
    births: u64,
}

impl NativeLinux {
    /// A backend with no process yet.
    pub fn new() -> Result<NativeLinux> {
        Ok(NativeLinux {
            waiter: Waiter::new().map_err(os_error("Cannot watch for child processes"))?,
            processes: BTreeMap::new(),
            threads: HashMap::new(),
            running: BTreeSet::new(),
            events: Vec::new(),
            filter: StopFilter::default(),
            non_stop: false,
            interrupt: None,
            recent_death: false,
            recently_active: [0; 4],
            next_scan: None,
            births: 0,
        })
    }
}

impl Drop for NativeLinux {
    fn drop(&mut self) {
        self.abandon_all();
    }
}

fn os_error(context: impl Into<String>) -> impl FnOnce(io::Error) -> Error {
    |source| Error::Os { context: context.into(), source }
}

/// Explains a failed `ptrace` request on a stopped thread.
fn thread_error(thread: ThreadId, action: &'static str) -> impl FnOnce(io::Error) -> Error {
    move |source| match source.raw_os_error() {
        Some(libc::ESRCH) => Error::NoThread(thread),
        _ => Error::Os { context: format!("Cannot {action} of thread {}", thread.tid), source },
    }
}
