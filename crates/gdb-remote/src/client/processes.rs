//! How processes come and go: the first stop, attaching, forks, execs, detaching and killing.

use std::time::Duration;

use scry_target_api::{
    Error, Event, Motion, Pid, Result, Resume, Signal, Stop, StopReason, ThreadAction, ThreadId,
};

use super::Client;
use super::channel::{accepted, error_text};
use super::features::Dialect;
use super::memory::ExpeditedMemory;
use super::run::Interruption;
use super::state::Process;
use crate::codec::{Malformed, Selector, StopReply, ThreadSpec, ThreadStop, key_values, parse_hex};

/// What stands for the only thread of a stub that numbers none.
const ONLY_THREAD: ThreadId = ThreadId { pid: Pid(1), tid: 1 };
/// How long a thread may take to step into the handler of a signal that it is owed.
const DELIVERY_PATIENCE: Duration = Duration::from_millis(500);

impl Client {
    /// Where the stub's program waits, if the reply to `?` says that it has one.
    pub(super) fn find_program(&mut self, status: &[u8]) -> Result<Option<Stop>> {
        // A stub that was running greets a new client with a stop reply of its own.
        self.channel.unsolicited.clear();
        let Ok(StopReply::Stopped(stop)) = StopReply::parse(status) else { return Ok(None) };
        let thread = self.adopt(&stop)?;
        let signal = self.features.signals.decode(stop.signal).filter(|_| !self.is_routine(&stop));
        let signal = match super::darwin::is_raised(&stop)
            .then(|| self.explain_exception(thread, &stop))
            .transpose()?
        {
            Some(StopReason::Signal(fault)) => Some(fault),
            _ => signal,
        };
        let signal = signal.filter(|&signal| signal != Signal::SIGTRAP);
        self.thread(thread).signal = signal;

        Ok(Some(Stop { thread, reason: signal.map_or(StopReason::Interrupted, StopReason::Signal) }))
    }

    /// Takes on the process whose first stop this is.
    fn adopt(&mut self, stop: &ThreadStop) -> Result<ThreadId> {
        let mut spec = stop.thread;
        if spec.is_none() {
            let current = self.try_request("qC", "")?.unwrap_or_default();
            spec = current.strip_prefix(b"QC").and_then(|id| ThreadSpec::parse(id).ok());
        }
        if spec.is_none() {
            spec = self.query_threads()?.first().copied();
        }
        if spec.is_none() && self.features.has("qXfer:threads:read") {
            spec = self.described_threads()?.first().map(|described| described.0);
        }
        let thread = match spec.map(|spec| (spec.process(), spec.tid)) {
            Some((Some(pid), Selector::One(tid))) => ThreadId { pid, tid },
            Some((None, Selector::One(tid))) => {
                ThreadId { pid: self.ask_pid()?.unwrap_or(Pid(tid as u32)), tid }
            }
            _ => {
                self.threadless = true;
                ONLY_THREAD
            }
        };
        self.chosen_process = Some(thread.pid);
        self.absorb(thread, stop)?;
        self.anticipate_objects()?;
        Ok(thread)
    }

    fn ask_pid(&mut self) -> Result<Option<Pid>> {
        if self.features.dialect != Dialect::Lldb {
            return Ok(None);
        }
        let info = self.channel.request("qProcessInfo")?;
        Ok(key_values(&info)
            .find(|entry| entry.0 == b"pid")
            .and_then(|entry| parse_hex(entry.1).ok())
            .map(Pid))
    }

    /// Sends `vRun` or `vAttach`. `failure` says what could not be done if the stub refuses.
    pub(super) fn start(&mut self, request: &str, feature: &'static str, failure: &str) -> Result<ThreadId> {
        if !self.extended {
            return Err(Error::Other(format!("{failure}: that takes \"target extended-remote\".")));
        }
        // In all-stop mode every stub answers with one stop, and with every thread stopped.
        let non_stop = self.non_stop;
        self.switch_mode(false)?;
        let started = self.first_stop(request, feature, failure);
        self.switch_mode(non_stop)?;
        started
    }

    fn first_stop(&mut self, request: &str, feature: &'static str, failure: &str) -> Result<ThreadId> {
        let mut reply = self.channel.request_stop(request)?;
        self.selected = None;
        loop {
            if let Some(text) = error_text(&reply) {
                let cause = text.strip_prefix(&format!("{failure}: ")).unwrap_or(&text);
                return Err(Error::Other(format!("{failure}: {cause}")));
            }
            match StopReply::parse(&accepted(reply, feature)?)? {
                StopReply::Stopped(stop) => return self.adopt(&stop),
                StopReply::Output(bytes) => self.events.push(Event::Output(bytes)),
                _ => return Err(Error::Other(format!("{failure}: it ended at once."))),
            }
            reply = self.channel.packet()?;
        }
    }

    pub(super) fn adopt_child(
        &mut self,
        parent: ThreadId,
        child: ThreadSpec,
        shares: bool,
    ) -> Result<ThreadId> {
        let child = child.process().and_then(|pid| child.thread(pid)).ok_or(Malformed("a child process"))?;
        let mut process = Process::new(child);
        process.thread_list = Some(vec![child]);
        process.layout = Some(self.layout(parent.pid)?);
        if shares {
            process.memory_owner = self.process(parent.pid)?.memory_owner;
        } else {
            process.breakpoints = self.breakpoints(parent.pid)?.clone();
        }
        self.processes.insert(child.pid, process);
        self.thread(child);
        // gdbserver copies the debug registers, which the kernel and the seam do not.
        let inherited: Vec<_> = self.process(parent.pid)?.hardware_traps.keys().copied().collect();
        self.clear_hardware(child.pid, inherited)?;
        Ok(child)
    }

    /// No other process uses the memory of `owner` any longer.
    pub(super) fn end_sharing(&mut self, owner: Pid) {
        for (&pid, process) in self.processes.iter_mut().filter(|(_, process)| process.memory_owner == owner)
        {
            process.memory_owner = pid;
        }
    }

    pub(super) fn start_new_program(&mut self, thread: ThreadId) -> Result<()> {
        self.end_sharing(thread.pid);
        let old = self.process(thread.pid)?;
        *old = Process { syscalls: old.syscalls.clone(), launched: old.launched, ..Process::new(thread) };
        self.set_thread_list(thread.pid, vec![thread]).map(drop)
    }

    pub(super) fn forget_process(&mut self, pid: Pid) {
        self.channel.forget_answers();
        self.end_sharing(pid);
        self.processes.remove(&pid);
        self.threads.retain(|thread, _| thread.pid != pid);
        self.events.retain(|event| !matches!(event, Event::Stopped(stop) if stop.thread.pid == pid));
        self.expedited = ExpeditedMemory::default();
        (self.selected, self.chosen_process) = (None, None);
        if self.processes.is_empty() {
            self.interruption = Interruption::None;
        }
    }

    /// Takes every trap of ours out of a stopped process.
    pub(super) fn clean(&mut self, pid: Pid) -> Result<()> {
        self.remove_all_software(pid)?;
        let traps = std::mem::take(&mut self.process(pid)?.hardware_traps);
        self.clear_hardware(pid, traps.into_keys())
    }

    pub(super) fn detach_process(&mut self, pid: Pid, signals: &[(ThreadId, Signal)]) -> Result<()> {
        self.process(pid)?;
        self.halt(pid)?;
        let mut owed = signals.to_vec();
        for event in self.events.clone() {
            match event {
                Event::Stopped(Stop { thread, reason }) if thread.pid == pid => match reason {
                    StopReason::Signal(signal) => owed.push((thread, signal)),
                    StopReason::Fork(child) | StopReason::Vfork(child) => {
                        self.detach_process(child.pid, &[])?
                    }
                    _ => {}
                },
                _ => {}
            }
        }
        if self.processes.contains_key(&pid) {
            self.clean(pid)?;
            self.arrange_signals(pid, &owed)?;
        }
        // It may have ended meanwhile.
        if self.processes.contains_key(&pid) {
            let request = if self.names_processes() { format!("D;{:x}", pid.0) } else { "D".to_owned() };
            self.channel.command(request, "detaching")?;
        }
        self.forget_process(pid);
        self.events.retain(|event| !matches!(event, Event::Exited(ended, _) if *ended == pid));
        Ok(())
    }

    /// `D` has no place for signals. It delivers those that threads are stopped with, if the stub takes
    /// them for the program's. Any other is delivered by stepping into its handler.
    fn arrange_signals(&mut self, pid: Pid, owed: &[(ThreadId, Signal)]) -> Result<()> {
        let filters = self.features.has("QProgramSignals");
        for &(thread, signal) in owed {
            let Ok(state) = self.stopped_thread(thread) else { continue };
            if !filters || state.signal != Some(signal) {
                let step = ThreadAction { thread, motion: Motion::Step, signal: Some(signal) };
                let earlier = std::mem::take(&mut self.events);
                self.resume_threads(&Resume { actions: vec![step], others: Vec::new() })?;
                self.events = [earlier, self.wait_for_events(None, Some(DELIVERY_PATIENCE))?].concat();
                self.halt(pid)?;
            }
        }
        if filters {
            let held = self.threads.iter().filter(|(id, _)| id.pid == pid);
            let held = held.filter_map(|(&id, thread)| Some((id, thread.signal?)));
            let mut dropped = vec![Signal::SIGTRAP, Signal::SIGINT];
            dropped.extend(held.map(|(_, signal)| signal));
            dropped.retain(|signal| owed.iter().all(|entry| entry.1 != *signal));
            let kept = Signal::all().filter(|signal| !dropped.contains(signal));
            self.channel.post(format!("QProgramSignals:{}", self.signal_list(kept)))?;
        }
        Ok(())
    }

    pub(super) fn kill_process(&mut self, pid: Pid) -> Result<()> {
        self.process(pid)?;
        if !self.non_stop {
            self.halt(pid)?;
        }
        if self.processes.contains_key(&pid) {
            match self.send_kill(pid) {
                // A stub may go with its program.
                Ok(()) | Err(Error::Disconnected(_)) => {}
                Err(error) => return Err(error),
            }
        }
        self.forget_process(pid);
        self.channel.unsolicited.clear();
        self.events.retain(|event| !matches!(event, Event::Exited(ended, _) if *ended == pid));
        Ok(())
    }

    /// Whether requests may carry a pid, which a made-up one must never be.
    fn names_processes(&self) -> bool {
        self.features.multiprocess && !self.threadless
    }

    fn send_kill(&mut self, pid: Pid) -> Result<()> {
        if self.names_processes()
            && let Some(reply) = self.try_request("vKill", format!(";{:x}", pid.0))?
        {
            return accepted(reply, "killing").map(drop);
        }
        self.channel.send(b"k")?;
        // Only lldb-server is sure to answer it.
        if self.features.dialect == Dialect::Lldb {
            self.channel.packet().map(drop)
        } else {
            self.channel.flush()
        }
    }
}
