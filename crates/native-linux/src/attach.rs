//! Taking hold of a running process, and letting go of one.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{fs, io};

use scry_target_api::{Backend, Error, Pid, Result, Signal, StopReason, ThreadId};

use crate::memory::AddressSpace;
use crate::process::{Leader, Origin, Process, forked_child};
use crate::procfs::{self, TaskStatus};
use crate::ptrace::{self, Restart, Tid};
use crate::thread::{Halt, Vfork};
use crate::{NativeLinux, os_error};

/// Until every thread is stopped, new ones are found through `/proc` rather than announced.
const OPTIONS_WHILE_ATTACHING: libc::c_int = libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACEEXIT;

/// A vforked child almost always executes its program at once.
const VFORK_PATIENCE: Duration = Duration::from_secs(2);

const LEADER_LOOK_INTERVAL: Duration = Duration::from_millis(10);

impl NativeLinux {
    pub(crate) fn attach_process(&mut self, pid: Pid) -> Result<ThreadId> {
        let leader = pid.0 as Tid;
        let status = TaskStatus::read(leader).map_err(|_| refusal(pid, "there is no such process."))?;
        if status.process != leader {
            return Err(refusal(pid, &format!("it is a thread. Attach to process {}.", status.process)));
        }
        if self.processes.contains_key(&pid) {
            return Err(refusal(pid, "it is being debugged here already."));
        }
        let process = Process::new(Origin::Attached, AddressSpace::open(leader).shared());
        self.processes.insert(pid, Process { attaching: true, leader: Leader::Untraced, ..process });
        let seized = self.seize_threads(pid);
        self.withdraw_events(pid);
        let tids = self.tids(pid);
        let first = seized.and_then(|()| tids.first().copied().ok_or_else(|| refusal(pid, "it has exited.")));
        let first = first.inspect_err(|_| drop(self.detach_process(pid, &[])))?;
        for tid in tids {
            let _ = ptrace::set_options(tid, Origin::Attached.options(tid == leader));
        }
        let process = self.process(pid)?;
        process.attaching = false;
        process.memory = AddressSpace::open(first).shared();
        let _ = self.abi(pid);
        Ok(ThreadId { pid, tid: first as u64 })
    }

    /// Stops every listed thread, and lists them again, until no thread is left that could start another.
    fn seize_threads(&mut self, pid: Pid) -> Result<()> {
        let leader = pid.0 as Tid;
        let mut previous = Vec::new();
        loop {
            let listed = procfs::tasks(leader).unwrap_or_default();
            let mut settled = listed == previous;
            for &tid in &listed {
                if self.threads.contains_key(&tid) {
                    continue;
                }
                match ptrace::seize(tid, OPTIONS_WHILE_ATTACHING) {
                    Ok(()) => {
                        if tid == leader {
                            self.process(pid)?.leader = Leader::Alive;
                        }
                        self.add_thread(pid, tid);
                        self.request_halt(tid, Halt::Quietly);
                        if tid == leader {
                            self.await_leader(pid);
                        }
                        settled = false;
                    }
                    Err(error) => match TaskStatus::read(tid) {
                        Ok(status) if !status.dead => return Err(explain_refusal(pid, &status, error)),
                        _ => {}
                    },
                }
            }
            self.halt(Some(pid));
            if settled || !self.processes.contains_key(&pid) {
                return Ok(());
            }
            previous = listed;
        }
    }

    /// A leader that was seized in the last steps of its exit neither stops nor reports its death.
    fn await_leader(&mut self, pid: Pid) {
        let leader = pid.0 as Tid;
        while self.running.contains(&leader) && !self.poll_thread(leader) {
            if TaskStatus::read(leader).is_ok_and(|status| status.dead) && !self.poll_thread(leader) {
                self.processes.entry(pid).and_modify(|process| process.leader = Leader::Exited);
                return self.remove_thread(leader);
            }
            self.waiter.sleep(None, Some(LEADER_LOOK_INTERVAL));
        }
    }

    pub(crate) fn detach_process(&mut self, pid: Pid, signals: &[(ThreadId, Signal)]) -> Result<()> {
        self.process(pid)?;
        let mut owed: HashMap<ThreadId, Signal> = signals.iter().copied().collect();
        for (thread, signal) in self.undo(pid) {
            owed.remove(&thread);
            owed.extend(
                signal.filter(|&signal| self.is_for_the_program(signal)).map(|signal| (thread, signal)),
            );
        }
        for stop in self.withdraw_events(pid) {
            if let StopReason::Signal(signal) = stop.reason {
                owed.insert(stop.thread, signal);
            } else if let Some(child) = forked_child(&stop) {
                let _ = self.detach_process(child, &[]);
            }
        }
        // It may have ended while it was being halted.
        let cleaned = self.change_memory(pid, AddressSpace::remove_all_traps);
        let Some(process) = self.processes.get(&pid) else { return Ok(()) };
        if process.origin == Origin::Launched {
            self.waiter.reap_later(pid.0 as Tid);
        }
        // A vforked child that we still hold will not let its parent go on.
        if Rc::strong_count(&process.memory) == 1 {
            self.await_vforks(pid);
        }
        for tid in self.tids(pid) {
            let Some(thread) = self.threads.get_mut(&tid) else { continue };
            // A thread that refuses is dying or inside `vfork`. The waiter lets it go when it reports.
            let _ = thread.arm(None);
            // If the fault was the program's own it comes again, and if a detour's it must not.
            let signal = owed.remove(&thread.id).filter(|&it| Some(it) != thread.repeatable_fault());
            let signal = thread.arrange_signal(signal).unwrap_or(None);
            let _ = ptrace::restart(tid, Restart::Detach, signal);
        }
        self.remove_process(pid);
        cleaned
    }

    /// Gives threads that wait for a vforked child the time to reach a stop, where they can be detached.
    fn await_vforks(&mut self, pid: Pid) {
        let deadline = Instant::now() + VFORK_PATIENCE;
        for tid in self.tids(pid) {
            while self.threads.get(&tid).is_some_and(|thread| thread.vfork == Some(Vfork::Waiting))
                && let Some(remaining) = deadline.checked_duration_since(Instant::now())
            {
                if !self.poll_thread(tid) {
                    self.waiter.sleep(None, Some(remaining));
                }
            }
        }
    }

    pub(crate) fn kill_process(&mut self, pid: Pid) -> Result<()> {
        self.process(pid)?;
        ptrace::kill(pid.0 as Tid).map_err(os_error(format!("Cannot kill process {pid}")))?;
        while self.processes.contains_key(&pid) {
            let tids = self.tids(pid);
            self.running.extend(&tids);
            self.await_rest(tids);
        }
        for child in self.withdraw_events(pid).iter().filter_map(forked_child) {
            let _ = self.kill_process(child);
        }
        Ok(())
    }

    /// Kills what we launched, and releases the rest with the signals that they were about to get.
    pub(crate) fn abandon_all(&mut self) {
        while let Some((&pid, process)) = self.processes.last_key_value() {
            let _ = if process.origin == Origin::Launched {
                self.kill_process(pid)
            } else {
                let stopped =
                    self.threads.values().filter_map(|thread| Some((thread.id, thread.stop_signal?)));
                let owed = stopped.filter(|&(_, signal)| self.is_for_the_program(signal));
                self.detach_process(pid, &owed.collect::<Vec<_>>())
            };
            self.remove_process(pid);
        }
    }

    /// The other two are how a user gets the debugger's attention.
    fn is_for_the_program(&self, signal: Signal) -> bool {
        signal != Signal::SIGTRAP && (signal != Signal::SIGINT || self.filter.owes_interrupts)
    }
}

fn refusal(pid: Pid, cause: &str) -> Error {
    Error::Other(format!("Cannot attach to process {pid}: {cause}"))
}

fn explain_refusal(pid: Pid, status: &TaskStatus, error: io::Error) -> Error {
    // SAFETY: `geteuid` has no preconditions.
    let user = unsafe { libc::geteuid() };
    let yama = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let cause = if pid.0 == std::process::id() {
        "that is the debugger itself.".to_owned()
    } else if let Some(tracer) = status.tracer {
        let name = procfs::thread_name(tracer).unwrap_or_default();
        let tracer = TaskStatus::read(tracer).map_or(tracer, |tracer| tracer.process);
        format!("it is already traced by process {tracer} ({}). Detach that first.", name.escape_debug())
    } else if yama.trim() == "3" {
        "kernel.yama.ptrace_scope is 3, which forbids all tracing until the next boot.".to_owned()
    } else if user != 0 && user != status.user {
        format!("it belongs to user {}. Run the debugger as that user or as root.", status.user)
    } else if user != 0 && matches!(yama.trim(), "1" | "2") {
        format!(
            "kernel.yama.ptrace_scope is {}. Run the debugger as root, or allow attaching with \
             `sudo sysctl kernel.yama.ptrace_scope=0`.",
            yama.trim()
        )
    } else {
        format!(
            "{error}. It may be a kernel thread, or have more privileges than the debugger. Run as root, \
             and give a container CAP_SYS_PTRACE."
        )
    };
    refusal(pid, &cause)
}
