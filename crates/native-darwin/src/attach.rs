//! Taking a process over, and letting it go or ending it.

use std::io;
use std::time::{Duration, Instant};

use scry_target_api::{Error, Event, Motion, Pid, Result, Signal, StopReason, ThreadId};

use crate::exceptions::MASK;
use crate::kernel::Trace;
use crate::message::Message;
use crate::process::{Origin, OwnStop, Process};
use crate::run::number_of;
use crate::{NativeDarwin, os_error};

/// A process takes a signal at once, unless someone else keeps it suspended or it is stuck in the kernel.
const PATIENCE: Duration = Duration::from_secs(if cfg!(test) { 1 } else { 10 });
const SIGKILL: u8 = 9;
const SIGSTOP: u8 = 17;

fn task_refused(pid: Pid) -> Error {
    let us = std::env::current_exe().map_or_else(|_| "scry".into(), |path| path.display().to_string());
    Error::Other(format!(
        "macOS refuses access to process {pid} (task_for_pid failed). It needs all of these:\n\
         - This debugger runs as root, or is signed with the entitlement com.apple.security.cs.debugger:\n    \
         codesign --force --sign - --entitlements scripts/macos/debugger.entitlements '{us}'\n\
         - You may debug: run `sudo DevToolsSecurity -enable`, and be in the group _developer.\n\
         - The program is not one of the system's, and if it has the hardened runtime, it is signed with \
         com.apple.security.get-task-allow."
    ))
}

fn trace_refused(pid: Pid, source: io::Error) -> Error {
    let hint = match source.raw_os_error() {
        Some(libc::EBUSY) => " (it is already traced, or has denied all debuggers)",
        Some(libc::ESRCH) => " (there is no such process)",
        Some(libc::EPERM) => " (it is another user's, or the system protects it)",
        _ => "",
    };
    Error::Os { context: format!("Cannot attach to process {pid}{hint}"), source }
}

impl NativeDarwin {
    pub(crate) fn attach_process(&mut self, pid: Pid) -> Result<ThreadId> {
        // To `kill`, zero and negative numbers mean groups of processes.
        if pid.0.cast_signed() <= 0 || pid.0 == std::process::id() || self.processes.contains_key(&pid) {
            return Err(trace_refused(pid, io::Error::from_raw_os_error(libc::EINVAL)));
        }
        self.kernel.signal_process(pid, 0).map_err(|error| trace_refused(pid, error))?;
        self.take_over(pid, Origin::Attached)
    }

    /// Starts to trace a process, which may be running, and stops it.
    pub(crate) fn take_over(&mut self, pid: Pid, origin: Origin) -> Result<ThreadId> {
        let kernel = &*self.kernel;
        if kernel.is_translated(pid) {
            return Err(Error::Other(format!("Process {pid} runs under Rosetta, which Scry cannot debug.")));
        }
        let task = kernel.task_for_pid(pid).map_err(|_| task_refused(pid))?;
        let mut process = Process::new(kernel, pid, origin, task);
        let traced = kernel.watch_exit(pid).and_then(|()| {
            process.former_handlers = kernel.take_exceptions(task, MASK)?;
            kernel.ptrace(pid, Trace::Attach)
        });
        if let Err(error) = traced {
            let _ = process.restore_handlers(kernel, task);
            process.release(kernel);
            return Err(trace_refused(pid, error));
        }
        process.own_stop = OwnStop::Awaited;
        self.processes.insert(pid, process);
        self.await_own_stop(pid);
        let ended = || Error::Other(format!("Process {pid} ended before it could be stopped."));
        Ok(self.processes.get(&pid).and_then(|process| process.threads.values().next()).ok_or_else(ended)?.id)
    }

    /// Lets a process run until it takes our `SIGSTOP`, and halts it. If it ends instead, no event follows.
    fn await_own_stop(&mut self, pid: Pid) {
        let deadline = Instant::now() + PATIENCE;
        while let Some(process) = self.processes.get_mut(&pid).filter(|it| it.own_stop == OwnStop::Awaited) {
            let patience = deadline.checked_duration_since(Instant::now());
            if patience.is_none() {
                process.own_stop = OwnStop::Late;
            } else if !self.poll() {
                self.kernel.sleep(None, patience);
            }
        }
        self.halt(Some(pid));
        self.events.retain(|event| !matches!(event, Event::Exited(ended, _) if *ended == pid));
    }

    pub(crate) fn detach_process(&mut self, pid: Pid, signals: &[(ThreadId, Signal)]) -> Result<()> {
        self.process(pid)?;
        signals.iter().try_for_each(|&(_, signal)| number_of(signal).map(drop))?;
        self.halt(Some(pid));
        let mut owed = signals.to_vec();
        self.collect_owed(pid, &mut owed);
        let (kernel, process) = self.process(pid)?;
        process.traps.remove_all(&mut process.memory(kernel))?;
        if process.slots.is_some() {
            process.change_slots(kernel, |slots| {
                *slots = kernel.debug_slots();
                Ok(())
            })?;
        }
        // `PT_DETACH` works only while a thread waits with a signal.
        if process.signal_bearer().is_none() || process.own_stop == OwnStop::Late {
            for (thread, signal) in owed.drain(..) {
                process.start(kernel, thread.tid, Motion::Continue, Some(signal));
            }
            process.start_all(kernel);
            process.own_stop = OwnStop::Awaited;
            kernel
                .signal_process(pid, SIGSTOP)
                .map_err(os_error(format!("Cannot detach from process {pid}")))?;
            process.thaw(kernel);
            self.await_own_stop(pid);
            self.collect_owed(pid, &mut owed);
        }
        // What it was owed may have ended it.
        let Ok((kernel, process)) = self.process(pid) else { return Ok(()) };
        let stuck = || Error::Other(format!("Cannot detach from process {pid}, because it takes no signal."));
        let bearer = process.signal_bearer().ok_or_else(stuck)?;
        let its_signal =
            owed.iter().find(|(thread, _)| *thread == bearer).map(|&(_, signal)| number_of(signal));
        let detached = kernel.ptrace(pid, Trace::Detach(its_signal.transpose()?.unwrap_or(0)));
        detached.map_err(os_error(format!("Cannot detach from process {pid}")))?;
        let restored = process.restore_handlers(kernel, process.task);
        if let Some(message) = process.threads.get_mut(&bearer.tid).and_then(|thread| thread.exception.take())
        {
            message.answer(kernel, true);
        }
        for (thread, signal) in owed.into_iter().filter(|(thread, _)| *thread != bearer) {
            process.start(kernel, thread.tid, Motion::Continue, Some(signal));
        }
        process.threads.values_mut().for_each(|thread| thread.accessing = None);
        process.start_all(kernel);
        process.thaw(kernel);
        if process.origin == Origin::Launched {
            self.released.push(pid);
        }
        self.forget(pid);
        restored.map_err(os_error(format!("Cannot give process {pid} its exception handlers back")))
    }

    /// Adds the signals that the caller has not heard of.
    fn collect_owed(&mut self, pid: Pid, owed: &mut Vec<(ThreadId, Signal)>) {
        for stop in self.withdraw_stops(pid) {
            if let StopReason::Signal(signal) = stop.reason {
                owed.push((stop.thread, signal));
            }
        }
    }

    pub(crate) fn kill_process(&mut self, pid: Pid) -> Result<()> {
        self.process(pid)?;
        self.kill_child(pid);
        Ok(())
    }

    /// Even `SIGKILL` is first shown to the tracer, by a thread that must be free to run.
    pub(crate) fn kill_child(&mut self, pid: Pid) {
        self.halt(Some(pid));
        if let Ok((kernel, process)) = self.process(pid) {
            // While a thread waits with a signal, the kernel wakes no thread for another.
            process.threads.values_mut().for_each(|thread| _ = thread.dismiss(kernel, None));
        }
        let _ = self.kernel.signal_process(pid, SIGKILL);
        self.forget(pid);
        let (deadline, mut trapped) = (Instant::now() + PATIENCE, Vec::new());
        while self.kernel.reap(pid).is_none() {
            let Some(patience) = deadline.checked_duration_since(Instant::now()) else {
                self.released.push(pid);
                break;
            };
            match Message::receive(&*self.kernel) {
                None => _ = self.kernel.sleep(None, Some(patience)),
                Some(other) if self.kernel.pid_for_task(other.task).ok() != Some(pid) => self.handle(other),
                Some(trap) if trap.exception.soft_signal().is_none() => trapped.push(trap),
                Some(signal) => {
                    let _ = self.kernel.ptrace(pid, Trace::Update(signal.thread, SIGKILL));
                    signal.answer(&*self.kernel, true);
                }
            }
        }
        trapped.into_iter().for_each(|message| message.answer(&*self.kernel, true));
    }

    pub(crate) fn abandon_all(&mut self) {
        for (pid, origin) in self.processes.values().map(|it| (it.pid, it.origin)).collect::<Vec<_>>() {
            let _ = match origin {
                Origin::Launched => self.kill_process(pid),
                Origin::Attached => self.detach_process(pid, &[]),
            };
        }
    }
}

impl Process {
    /// The thread that waits with a signal. The kernel lets only one do so at a time.
    fn signal_bearer(&self) -> Option<ThreadId> {
        self.threads.values().find(|thread| thread.waiting_signal().is_some()).map(|thread| thread.id)
    }
}
