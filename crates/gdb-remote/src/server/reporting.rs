//! Tells the client what has happened: in a stop reply, or in non-stop mode in notifications.
//!
//! In GDB's non-stop mode each thread stops by itself. In LLDB's a process still stops as a whole,
//! and every one of its threads is then notified.

use std::collections::{HashSet, VecDeque};
use std::io;

use scry_target_api::{Pid, ThreadId};

use super::reply::{Code, Outcome, ok, reply};
use super::session::Session;
use super::target::{Cause, Report};
use crate::codec::StopReply;

/// The most output that waits for a client which does not collect it. More is dropped.
const OUTPUT_BACKLOG: usize = 4096;

/// Two queues whose heads the client has been sent, but has not acknowledged.
#[derive(Default)]
pub(super) struct Notifications {
    stops: VecDeque<(Report, String)>,
    output: VecDeque<String>,
}

impl Notifications {
    /// The threads that have stopped, although the client may not know it yet.
    pub(super) fn unacknowledged(&self) -> HashSet<ThreadId> {
        let threads = self.stops.iter().flat_map(|&(report, _)| match report {
            Report::Stop(thread, _) => [Some(thread), report.offspring()],
            _ => [None, None],
        });
        threads.flatten().collect()
    }

    /// Drops what is queued about a process. The head stays, since its acknowledgement is still to come.
    pub(super) fn discard(&mut self, pid: Pid) {
        let mut is_head = true;
        self.stops.retain(|(report, _)| std::mem::take(&mut is_head) || report.pid() != Some(pid));
    }
}

impl Session<'_> {
    /// Tells the client what it is waiting to hear, and lets the threads that it has resumed run.
    pub(super) fn report(&mut self) -> io::Result<()> {
        while (self.awaiting_stop || self.client.non_stop) && self.target.has_report() {
            if !self.target.is_independent() {
                self.target.halt().map_err(io::Error::other)?;
            }
            let Some(report) = self.target.take_report() else { break };
            self.relay_output()?;
            if self.client.non_stop {
                self.notify_stop(report)?;
            } else {
                self.target.settle(None);
                self.awaiting_stop = false;
                let payload = self.tell(report);
                self.connection.queue(payload.as_bytes());
            }
        }
        self.target.start_ready().map_err(io::Error::other)
    }

    /// The reply for a report that the client gets now.
    fn tell(&mut self, report: Report) -> String {
        let report = self.adapt(report);
        if let Report::Stop(thread, _) = report
            && !self.target.is_independent()
        {
            self.selected = Some(thread);
        }
        self.target.delivered(report);
        self.render(report)
    }

    pub(super) fn notify_stop(&mut self, report: Report) -> io::Result<()> {
        if report == Report::NoneRunning && !self.client.offers("no-resumed+") {
            return Ok(());
        }
        let was_empty = self.notifications.stops.is_empty();
        let whole_process = report.pid().filter(|_| !self.target.is_independent());
        if let Some(pid) = whole_process {
            self.target.settle(Some(pid));
            self.target.disclose(pid);
        }
        let payload = self.tell(report);
        self.notifications.stops.push_back((report, payload));
        if let (Report::Stop(first, _), Some(pid)) = (report, whole_process) {
            let others = self.target.list_threads(Some(pid)).into_iter().filter(|&thread| thread != first);
            self.queue_stops(others);
        }
        if was_empty {
            self.connection.notify(format!("Stop:{}", self.notifications.stops[0].1).as_bytes())?;
        }
        Ok(())
    }

    fn queue_stops(&mut self, threads: impl Iterator<Item = ThreadId>) {
        for thread in threads {
            let report = self.last_report(thread);
            let payload = self.render(report);
            self.notifications.stops.push_back((report, payload));
        }
    }

    pub(super) fn last_report(&self, thread: ThreadId) -> Report {
        Report::Stop(thread, self.target.threads.get(&thread).map_or(Cause::None, |thread| thread.cause))
    }

    /// `?`
    pub(super) fn stop_status(&mut self) -> Outcome {
        let last = self.target.last_stopped.filter(|thread| self.target.threads.contains_key(thread));
        if self.client.non_stop {
            self.notifications.stops.retain(|(report, _)| matches!(report, Report::Exited(..)));
            let mut stopped = self.target.list_threads(None);
            stopped.retain(|&thread| !self.target.is_resumed(thread));
            if self.is_lldb() {
                stopped.sort_by_key(|&thread| Some(thread) != last);
            }
            self.queue_stops(stopped.into_iter());
            return self.notifications.stops.front().map_or_else(ok, |(_, payload)| reply(payload.clone()));
        }
        match last.map_or_else(|| self.thread(), Ok) {
            Ok(thread) => self.announce_stop(thread),
            Err(failure) if self.is_lldb() => Err(Code::NotAlive.because(failure.message)),
            Err(_) => reply(StopReply::Exited(0, None).to_string()),
        }
    }

    /// Selects a stopped thread, and replies with why it is stopped.
    pub(super) fn announce_stop(&mut self, thread: ThreadId) -> Outcome {
        self.selected = Some(thread);
        reply(self.render(self.last_report(thread)))
    }

    /// `vStopped`
    pub(super) fn next_stop_notification(&mut self) -> Outcome {
        if self.notifications.stops.pop_front().is_none() && self.is_lldb() {
            return Err(Code::NotHeld.because("No notification is outstanding."));
        }
        self.notifications.stops.front().map_or_else(ok, |(_, payload)| reply(payload.clone()))
    }

    /// `vStdio`
    pub(super) fn next_output_notification(&mut self) -> Outcome {
        self.notifications
            .output
            .pop_front()
            .ok_or_else(|| Code::NotHeld.because("No notification is outstanding."))?;
        self.notifications.output.front().map_or_else(ok, |payload| reply(payload.clone()))
    }

    /// Passes on what the program has written to the terminal that we gave it.
    pub(super) fn relay_output(&mut self) -> io::Result<()> {
        let Some(terminal) = &mut self.launcher.terminal else { return Ok(()) };
        for bytes in terminal.take_output() {
            let payload = StopReply::Output(bytes).to_string();
            if !self.client.non_stop {
                self.connection.queue(payload.as_bytes());
                continue;
            }
            if self.notifications.output.is_empty() {
                self.connection.notify(format!("Stdio:{payload}").as_bytes())?;
            }
            // Scry acknowledges no output.
            if self.notifications.output.len() < OUTPUT_BACKLOG && !self.client.offers("scry+") {
                self.notifications.output.push_back(payload);
            }
        }
        Ok(())
    }
}
