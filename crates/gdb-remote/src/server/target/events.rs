//! Sorts the backend's events into those for the client and those that the server deals with itself.

use std::os::fd::BorrowedFd;

use scry_target_api::{BreakpointKind, Event, ExitStatus, Motion, Result, Stop, StopReason, ThreadId};

use super::{Cause, Process, Report, Target, Thread};

impl Target {
    /// Waits for the backend's next events, or until `wake` is readable.
    pub(in crate::server) fn collect_events(&mut self, wake: Option<BorrowedFd<'_>>) -> Result<()> {
        self.absorb_next(wake)?;
        self.pass_false_hits()
    }

    pub(super) fn absorb_next(&mut self, wake: Option<BorrowedFd<'_>>) -> Result<()> {
        let events = self.backend.wait(wake, None)?;
        self.absorb(events);
        Ok(())
    }

    pub(super) fn absorb(&mut self, events: Vec<Event>) {
        if !self.independent && events.iter().any(|event| matches!(event, Event::Stopped(_))) {
            self.ready.append(&mut self.running);
        }
        let mut process_ended = false;
        for event in events {
            match event {
                Event::Stopped(stop) => self.on_stop(stop),
                Event::ThreadCreated(id) => {
                    self.threads.insert(id, Thread { motion: Some(Motion::Continue), ..Thread::default() });
                    self.ready.insert(id);
                    self.hold_or_release(id, self.interests.threads.then_some(Cause::Birth));
                }
                Event::ThreadExited(id) => {
                    let asked = self.threads.get(&id).is_some_and(|thread| thread.reports_exit);
                    self.forget_thread(id);
                    self.pending
                        .extend((asked || self.interests.threads).then_some(Report::ThreadExited(id)));
                }
                Event::Exited(pid, status) => {
                    (self.announce)(&match status {
                        ExitStatus::Code(code) => format!("\nChild exited with status {code}"),
                        ExitStatus::Signal(signal) => {
                            format!("\nChild terminated with signal = {:#x} ({signal})", signal.0)
                        }
                    });
                    self.forget_process(pid);
                    self.pending.push_back(Report::Exited(pid, status));
                    process_ended = true;
                }
                Event::NoneRunning if self.ready.is_empty() && !process_ended => {
                    self.pending.push_back(Report::NoneRunning);
                }
                Event::NoneRunning | Event::NotPassed(_) | Event::Output(_) => {}
            }
        }
    }

    fn on_stop(&mut self, Stop { thread: id, reason }: Stop) {
        let is_wanted = match reason {
            StopReason::Interrupted => false,
            StopReason::Breakpoint => {
                self.false_hit(id).map(|address| self.false_hits.push((id, address))).is_none()
            }
            StopReason::Cloned(child) => {
                // This report takes the place of the child's own.
                self.forget_thread(child);
                self.threads.insert(child, Thread { hidden: true, ..Thread::default() });
                true
            }
            StopReason::Fork(child) => self.on_fork(id, child, self.interests.forks),
            StopReason::Vfork(child) => self.on_fork(id, child, self.interests.vforks),
            StopReason::VforkDone if !self.interests.vforks => {
                // Releasing the child took the traps out of the memory that it shared.
                for &(address, kind) in self.processes.get(&id.pid).into_iter().flat_map(|it| &it.breakpoints)
                {
                    let _ = self.backend.insert_breakpoint(id.pid, address, kind);
                }
                false
            }
            StopReason::Exec => {
                let attached = self.processes.get(&id.pid).is_some_and(|process| process.attached);
                self.forget_process(id.pid);
                self.processes.insert(id.pid, Process { attached, ..Process::default() });
                self.threads.insert(id, Thread { motion: Some(Motion::Continue), ..Thread::default() });
                true
            }
            _ => true,
        };
        self.hold_or_release(id, is_wanted.then_some(Cause::Event(reason)));
    }

    /// Keeps the child if the client wants to hear of it, and says whether it does.
    fn on_fork(&mut self, parent: ThreadId, child: ThreadId, is_wanted: bool) -> bool {
        let Some(parent) = self.processes.get(&parent.pid).filter(|_| is_wanted) else {
            let _ = self.backend.detach(child.pid, &[]);
            return false;
        };
        let breakpoints =
            parent.breakpoints.iter().copied().filter(|it| it.1 == BreakpointKind::Software).collect();
        let process = Process { attached: parent.attached, hidden: true, breakpoints, ..Process::default() };
        self.processes.insert(child.pid, process);
        self.threads.insert(child, Thread::default());
        true
    }

    /// A thread has stopped. It waits to be reported if there is cause, and is otherwise ready to go on.
    fn hold_or_release(&mut self, id: ThreadId, cause: Option<Cause>) {
        let was_resumed = self.running.remove(&id) | self.ready.remove(&id);
        match cause.or(self.threads.get_mut(&id).and_then(|thread| thread.stop_request.take())) {
            Some(cause) => self.pending.push_back(Report::Stop(id, cause)),
            None if was_resumed => drop(self.ready.insert(id)),
            None => {}
        }
    }
}
