//! Attaching, detaching and killing.

use scry_target_api::{ExitStatus, Motion, Pid, Signal, ThreadAction};

use super::reply::{Code, Outcome, Reply, ok, reply};
use super::session::Session;
use super::target::{Cause, Report};
use crate::codec::{Malformed, parse_hex};

impl Session<'_> {
    /// A process that the client names, or else the selected one.
    fn held_process(&self, pid: Option<&[u8]>) -> Outcome<Pid> {
        // Without the multiprocess feature, GDB makes up a pid.
        let is_real = self.is_lldb() || self.client.offers("multiprocess+");
        match pid.map(parse_hex).transpose()?.map(Pid).filter(|_| is_real) {
            None => self.pid(),
            Some(pid) if self.target.processes.contains_key(&pid) => Ok(pid),
            Some(pid) => Err(Code::NotHeld.because(format!("Process {pid} is not being debugged."))),
        }
    }

    /// `vAttach`
    pub(super) fn attach(&mut self, pid: &[u8]) -> Outcome {
        self.attach_to(Pid(parse_hex(pid)?))
    }

    pub(super) fn attach_to(&mut self, pid: Pid) -> Outcome {
        let first = self.target.attach(pid)?;
        (self.selected, self.to_resume) = (Some(first), None);
        if !self.target.is_independent() {
            return self.announce_stop(first);
        }
        // In non-stop mode GDB takes the threads to be running, and expects one of them to stop.
        let run = |thread| ThreadAction { thread, motion: Motion::Continue, signal: None };
        self.target.resume(self.target.threads_of(pid).map(run).collect());
        self.target.request_stop(first, Cause::None)?;
        ok()
    }

    /// `qAttached`
    pub(super) fn was_attached(&mut self, pid: &[u8]) -> Outcome {
        let pid = self.held_process(Some(pid).filter(|pid| !pid.is_empty()))?;
        reply(if self.target.processes[&pid].attached { "1" } else { "0" })
    }

    /// `D`. Without a pid, LLDB means every process.
    pub(super) fn detach(&mut self, rest: &[u8]) -> Outcome {
        let pid = match rest {
            [] => None,
            [b';', pid @ ..] => Some(pid),
            _ => return Err(Malformed("D or D;PID").into()),
        };
        let (named, everything) = (self.held_process(pid)?, pid.is_none() && self.is_lldb());
        for pid in if everything { self.target.visible_processes().collect() } else { vec![named] } {
            self.target.detach(pid)?;
            self.after_removal(pid);
        }
        ok()
    }

    /// `vKill`
    pub(super) fn kill(&mut self, pid: &[u8]) -> Outcome {
        let pid = self.held_process(Some(pid))?;
        self.target.kill(pid)?;
        self.after_removal(pid);
        ok()
    }

    /// `k`. GDB expects no reply, and LLDB the news of each death.
    pub(super) fn kill_all(&mut self) -> Outcome {
        let killed = self.kill_every_process()?;
        if !self.is_lldb() {
            self.quitting = !self.client.extended;
            return Ok(Reply::Later);
        }
        if self.client.non_stop || killed.is_empty() {
            self.connection.queue(b"OK");
        }
        for report in killed.into_iter().map(|pid| Report::Exited(pid, ExitStatus::Signal(Signal::SIGKILL))) {
            if self.client.non_stop {
                self.notify_stop(report)?;
            } else {
                let payload = self.render(report);
                self.connection.queue(payload.as_bytes());
            }
        }
        Ok(Reply::Later)
    }

    pub(super) fn kill_every_process(&mut self) -> Outcome<Vec<Pid>> {
        let pids: Vec<Pid> = self.target.visible_processes().collect();
        for &pid in &pids {
            self.target.kill(pid)?;
            self.after_removal(pid);
        }
        Ok(pids)
    }

    fn after_removal(&mut self, pid: Pid) {
        self.notifications.discard(pid);
        self.loader_symbols.remove(&pid);
        self.awaiting_stop &= self.target.threads.values().any(|thread| thread.motion.is_some());
    }
}
