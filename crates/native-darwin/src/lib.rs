//! [`NativeDarwin`], the backend for processes of this Mac.
//!
//! Darwin splits a debugger's work in two. Mach gives it the *task*: memory, threads and their states.
//! `ptrace` only makes it the process's parent, and has signals raised as Mach exceptions. A thread
//! that raises an exception waits in the kernel until we answer, and stopping the others is our job.
//!
//! We take two kinds of exception: breakpoints, and the software kind that carries signals. A fault goes
//! to the program's own handlers as it would without us, and we see the signal that the kernel makes of it.
//!
//! Every call into the system is a method of `kernel::Kernel`, which `mach` implements. All else is
//! plain logic, and is tested on any system against the scripted kernel in `tests`.

#![cfg(any(target_os = "macos", test))]

mod attach;
mod backend;
mod exceptions;
mod kernel;
mod launch;
#[cfg(target_os = "macos")]
mod mach;
mod memory;
mod message;
mod process;
mod run;
#[cfg(test)]
mod tests;
mod thread;

use std::collections::BTreeMap;
use std::io;

use scry_target_api::{Error, Event, Pid, StopFilter, ThreadId};

use crate::kernel::Kernel;
use crate::process::Process;

/// Debugs processes of this Mac.
///
/// Dropping it kills the programs that it launched and releases those that it attached to.
pub struct NativeDarwin {
    kernel: Box<dyn Kernel>,
    processes: BTreeMap<Pid, Process>,
    /// Processes that we started and then detached from. Nobody else will reap them.
    released: Vec<Pid>,
    /// What the next `wait` returns.
    events: Vec<Event>,
    filter: StopFilter,
    /// An interrupt that `wait` has yet to answer, and the thread that it prefers.
    interrupt: Option<Option<ThreadId>>,
}

impl NativeDarwin {
    /// A backend with no process yet.
    #[cfg(target_os = "macos")]
    pub fn new() -> scry_target_api::Result<NativeDarwin> {
        Ok(NativeDarwin::on(Box::new(mach::Mach::new().map_err(os_error("Cannot open an exception port"))?)))
    }

    fn on(kernel: Box<dyn Kernel>) -> NativeDarwin {
        NativeDarwin {
            kernel,
            processes: BTreeMap::new(),
            released: Vec::new(),
            events: Vec::new(),
            filter: StopFilter::default(),
            interrupt: None,
        }
    }
}

impl Drop for NativeDarwin {
    fn drop(&mut self) {
        self.abandon_all();
    }
}

fn os_error(context: impl Into<String>) -> impl FnOnce(io::Error) -> Error {
    |source| Error::Os { context: context.into(), source }
}
