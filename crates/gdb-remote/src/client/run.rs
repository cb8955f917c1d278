//! Resuming, interrupting and waiting, in all-stop and non-stop mode.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use scry_target_api::{
    Arch, Error, Event, Motion, Os, Pid, Result, Resume, Signal, SyscallFilter, ThreadAction, ThreadId,
};

use super::Client;
use super::channel::{accepted, error_text};
use super::features::Dialect;
use super::memory::ExpeditedMemory;
use super::registers::RegisterCache;
use super::state::Order;
use crate::codec::{ResumeAction, ResumeKind, Selector, StopReply, ThreadSpec};
use crate::link::deadline_after;

/// Where an interrupt stands in all-stop mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Interruption {
    None,
    /// Sent at this time, and no stop has come since.
    Awaited(Instant),
    /// One was sent earlier. gdbserver makes each a SIGINT, which stays pending if another stop came first.
    Past,
}

impl Client {
    pub(super) fn resume_threads(&mut self, resume: &Resume) -> Result<()> {
        let resume = &*self.suit_to_wine(resume)?;
        let (mut orders, passing) = (Vec::new(), self.passing.take());
        for action in &resume.actions {
            self.stopped_thread(action.thread)?;
            orders.push((action.thread, self.order_for(action)?));
        }
        resume.others.iter().try_for_each(|&pid| self.process(pid).map(drop))?;
        let steps = orders.iter().any(|(_, order)| *order != Order::Continue);
        if !self.non_stop && self.report_late_stops(resume)? {
            self.events.splice(..0, passing.map(Event::NotPassed));
            return Ok(());
        }
        self.remove_unwanted()?;
        self.rearm_new_threads()?;
        self.send_filter(steps)?;
        self.channel.forget_answers();
        if let Some(thread) = passing {
            self.channel.anticipate(self.pass_request(thread))?;
        }
        self.send_actions(&self.actions_for(resume))?;
        self.passing = passing;

        for (&pid, process) in &mut self.processes {
            process.others_run |= resume.others.contains(&pid);
            process.thread_list = None;
        }
        let others =
            self.threads.iter().filter(|(id, thread)| !thread.running && resume.others.contains(&id.pid));
        for (id, order) in others.map(|(&id, _)| (id, Order::Continue)).chain(orders).collect::<Vec<_>>() {
            let thread = self.thread(id);
            (thread.running, thread.order, thread.signal) = (true, order, None);
            thread.registers = RegisterCache::default();
        }
        self.threads.values_mut().for_each(|thread| thread.name = None);
        self.names_current = false;
        self.expedited = ExpeditedMemory::default();
        self.last_resume = resume.clone();
        self.last_resume.actions.iter_mut().for_each(|action| action.signal = None);
        Ok(())
    }

    /// Linux cannot step 32-bit ARM and RISC-V, so a stub for those must say that it can.
    pub(super) fn stub_steps(&mut self, pid: Pid) -> bool {
        let Ok(layout) = self.layout(pid) else { return true };
        match layout.description.arch {
            Arch::X86_64 | Arch::X86 => true,
            _ if self.features.resumes_with(b'c') => self.features.resumes_with(b's'),
            arch => arch == Arch::Aarch64 || layout.description.os != Os::Linux,
        }
    }

    pub(super) fn pass_request(&self, thread: ThreadId) -> String {
        format!("QScryPass:{}", self.spec(thread))
    }

    pub(super) fn order_for(&mut self, action: &ThreadAction) -> Result<Order> {
        Ok(match action.motion {
            Motion::Continue => Order::Continue,
            // An exception ends single-stepping.
            _ if self.features.is_wine && action.signal.is_some() => Order::Continue,
            _ if self.features.has("swbreak") => Order::Step(None),
            _ => Order::Step(Some(self.pc(action.thread)?)),
        })
    }

    /// What to send for one thread. Only Scry's server takes more than one range.
    fn kinds_for(&self, action: &ThreadAction) -> Vec<ResumeKind> {
        let signal = action.signal.map(|signal| self.features.signals.encode(signal));
        let takes = |letter| signal.is_none() && self.features.resumes_with(letter);
        match &action.motion {
            Motion::Continue => vec![ResumeKind::Continue(signal)],
            Motion::StepWithin(ranges) if takes(b'r') && !ranges.is_empty() => {
                let taken = if self.features.dialect == Dialect::Scry { ranges } else { &ranges[..1] };
                taken.iter().map(|range| ResumeKind::Range(range.start, range.end)).collect()
            }
            Motion::StepHoldingSignals if takes(b'h') => vec![ResumeKind::StepHoldingSignals],
            _ => vec![ResumeKind::Step(signal)],
        }
    }

    fn actions_for(&self, resume: &Resume) -> Vec<ResumeAction> {
        let is_implied = |action: &&ThreadAction| {
            action.motion == Motion::Continue
                && action.signal.is_none()
                && resume.others.contains(&action.thread.pid)
        };
        let own = resume.actions.iter().filter(|action| !is_implied(action)).flat_map(|action| {
            let threads = (!self.threadless).then(|| self.spec(action.thread));
            self.kinds_for(action).into_iter().map(move |kind| ResumeAction { kind, threads })
        });
        let everyone = |&pid| ResumeAction {
            kind: ResumeKind::Continue(None),
            threads: self.features.multiprocess.then(|| ThreadSpec::all_of(pid, true)),
        };
        own.chain(resume.others.iter().map(everyone)).collect()
    }

    fn send_actions(&mut self, actions: &[ResumeAction]) -> Result<()> {
        let Some(first) = actions.first() else {
            self.events.extend((!self.non_stop).then_some(Event::NoneRunning));
            return Ok(());
        };
        if self.non_stop {
            return self.channel.command(ResumeAction::packet(actions), "resuming");
        }
        if self.features.resumes_with(b'c') {
            self.channel.resume(&ResumeAction::packet(actions))
        } else {
            // The older packets have one action, so only the thread that steps or takes a signal is sure to run.
            let special = actions.iter().find(|action| action.kind != ResumeKind::Continue(None));
            let action = special.or(actions.last()).unwrap_or(first);
            let everyone = ThreadSpec { pid: None, tid: Selector::All };
            let threads =
                action.threads.filter(|_| special.is_some() || actions.len() == 1).unwrap_or(everyone);
            if !self.threadless {
                self.channel.post(format!("Hc{threads}"))?;
            }
            self.channel.resume(&action.kind.to_string())
        }
    }

    /// Tells the stub whatever has changed in the filter.
    fn send_filter(&mut self, steps: bool) -> Result<()> {
        // From other stubs, interrupts and traps arrive as these.
        // lldb-server would pass a signal to a stepping thread too.
        let ours = [Signal::SIGINT, Signal::SIGTRAP, Signal::SIGSTOP];
        let mut passed = self.filter.pass_signals.clone();
        let may_pass = !steps || self.features.dialect != Dialect::Lldb;
        passed
            .retain(|signal| may_pass && (self.features.dialect == Dialect::Scry || !ours.contains(signal)));
        if passed != self.passed_signals && self.features.has("QPassSignals") {
            self.channel.post(format!("QPassSignals:{}", self.signal_list(passed.iter().copied())))?;
            self.passed_signals = passed;
        }
        let owes = self.filter.owes_interrupts;
        if self.features.dialect == Dialect::Scry
            && std::mem::replace(&mut self.owes_interrupts, owes) != owes
        {
            let kept =
                Signal::all().filter(|signal| !ours.contains(signal) || owes && *signal == Signal::SIGINT);
            self.channel.post(format!("QProgramSignals:{}", self.signal_list(kept)))?;
        }
        let wanted = self.filter.syscalls.clone();
        let stale = self.processes.iter().filter(|(_, process)| process.syscalls != wanted);
        for pid in stale.map(|(&pid, _)| pid).collect::<Vec<_>>() {
            self.select_process(pid)?;
            let choice = match &wanted {
                SyscallFilter::None => "0".to_owned(),
                SyscallFilter::All => "1".to_owned(),
                SyscallFilter::Only(numbers) if numbers.is_empty() => "0".to_owned(),
                SyscallFilter::Only(numbers) => {
                    numbers.iter().fold("1".to_owned(), |list, n| format!("{list};{n:x}"))
                }
            };
            self.channel.command(format!("QCatchSyscalls:{choice}"), "catching system calls")?;
            self.process(pid)?.syscalls = wanted.clone();
        }
        Ok(())
    }

    /// Signals in rising order of the stub's numbers, as its packets list them.
    pub(super) fn signal_list(&self, signals: impl Iterator<Item = Signal>) -> String {
        let mut numbers: Vec<_> = signals.map(|signal| self.features.signals.encode(signal)).collect();
        numbers.sort_unstable();
        numbers.iter().map(|number| format!("{number:x}")).collect::<Vec<_>>().join(";")
    }

    /// Deals with stop replies that came after the stop. Returns whether one stands in for `resume`.
    fn report_late_stops(&mut self, resume: &Resume) -> Result<bool> {
        while !self.channel.busy
            && let Some(packet) = self.channel.poll(None, Some(Instant::now()))?
        {
            self.channel.unsolicited.push_back(packet);
        }
        let delivers = resume.actions.iter().any(|action| action.signal.is_some());
        while let Some(packet) = self.channel.unsolicited.pop_front() {
            match StopReply::parse(&packet)? {
                // The answer to an interrupt that crossed a stop, or a stub's greeting.
                StopReply::Stopped(stop) if delivers || self.is_routine(&stop) => {}
                output @ StopReply::Output(_) => self.report(output)?,
                reply => return self.report(reply).map(|()| true),
            }
        }
        Ok(false)
    }

    pub(super) fn interrupt_threads(&mut self, thread: Option<ThreadId>) -> Result<()> {
        if self.non_stop {
            let action =
                ResumeAction { kind: ResumeKind::Stop, threads: thread.map(|thread| self.spec(thread)) };
            return self.channel.command(ResumeAction::packet(&[action]), "interrupting");
        }
        if self.channel.busy && !matches!(self.interruption, Interruption::Awaited(_)) {
            self.interruption = Interruption::Awaited(Instant::now());
            // winedbg overlooks one that it reads together with the resume.
            self.reminder = self.features.is_wine.then(|| Instant::now() + Duration::from_secs(3));
            // A target that waits for input learns of it from the answer to its read.
            if self.semihosting.reading.is_none() {
                self.channel.interrupt()?;
            }
        }
        Ok(())
    }

    pub(super) fn wait_for_events(
        &mut self,
        wake: Option<BorrowedFd<'_>>,
        timeout: Option<Duration>,
    ) -> Result<Vec<Event>> {
        let deadline = deadline_after(timeout);
        let has_passed = |limit: Option<Instant>| limit.is_some_and(|limit| limit <= Instant::now());
        while self.events.is_empty() {
            if let Some(stop) = self.channel.notification.take() {
                self.drain_stops(stop)?;
                continue;
            }
            if self.semihosting.reading.is_some() && !self.await_input(wake, deadline)? {
                break;
            }
            let patience = match self.interruption {
                Interruption::Awaited(since) => {
                    self.channel.timeout().and_then(|limit| since.checked_add(limit))
                }
                _ => None,
            };
            let reminder = self.reminder.filter(|_| matches!(self.interruption, Interruption::Awaited(_)));
            let due = self.channel.answers_due();
            let packet = match self.channel.unsolicited.pop_front() {
                Some(packet) => Some(packet),
                None => self
                    .channel
                    .poll(wake, deadline.into_iter().chain(patience).chain(reminder).chain(due).min())?,
            };
            match packet {
                Some(packet) => self.take_packet(&packet)?,
                None if self.channel.notification.is_some() || !self.channel.unsolicited.is_empty() => {}
                None if has_passed(patience) || has_passed(self.channel.answers_due()) => {
                    return Err(self.channel.stalled());
                }
                None if has_passed(reminder) => {
                    self.reminder = None;
                    self.channel.interrupt()?;
                }
                // The answers came in time, and the program runs on.
                None if has_passed(due) => {}
                None => break,
            }
        }
        Ok(std::mem::take(&mut self.events))
    }

    fn take_packet(&mut self, packet: &[u8]) -> Result<()> {
        match StopReply::parse(packet) {
            Ok(reply) => self.report(reply),
            Err(_) if packet.starts_with(b"F") => self.serve_call(&packet[1..]),
            // Some stubs confirm a resume before they report its stop.
            Err(_) if packet == b"OK" => Ok(()),
            Err(malformed) => {
                self.all_stopped();
                match error_text(packet).is_some() || packet.is_empty() {
                    true => accepted(packet.to_vec(), "resuming in that way").map(drop),
                    false => Err(malformed.into()),
                }
            }
        }
    }

    /// Collects the stops that the stub has queued behind a notification.
    ///
    /// This happens only when they can all be handed on, since the stub lets a resume of "every
    /// stopped thread" pass over those whose stops we have not acknowledged.
    fn drain_stops(&mut self, mut packet: Vec<u8>) -> Result<()> {
        let mut replies = Vec::new();
        while packet != b"OK" {
            replies.push(StopReply::parse(&packet)?);
            packet = self.channel.request_stop("vStopped")?;
        }
        replies.into_iter().try_for_each(|reply| self.report(reply))
    }

    pub(super) fn is_running(&self, pid: Pid) -> bool {
        self.channel.busy || self.threads.iter().any(|(id, thread)| id.pid == pid && thread.running)
    }

    /// Stops a process, keeping whatever it reports for the next wait.
    pub(super) fn halt(&mut self, pid: Pid) -> Result<()> {
        let mut events = std::mem::take(&mut self.events);
        while self.is_running(pid) {
            if self.non_stop {
                let threads = Some(ThreadSpec::all_of(pid, self.features.multiprocess));
                let action = ResumeAction { kind: ResumeKind::Stop, threads };
                self.channel.command(ResumeAction::packet(&[action]), "interrupting")?;
            } else {
                self.interrupt_threads(None)?;
            }
            let more = self.wait_for_events(None, self.channel.timeout())?;
            if more.is_empty() {
                return Err(self.channel.stalled());
            }
            events.extend(more);
            if self.non_stop && self.processes.contains_key(&pid) {
                self.list_threads(pid)?;
            }
        }
        self.events = events;
        Ok(())
    }

    pub(super) fn switch_mode(&mut self, non_stop: bool) -> Result<()> {
        if non_stop == self.non_stop {
            return Ok(());
        }
        if !self.offers_non_stop() {
            return Err(Error::Unsupported("non-stop mode"));
        }
        self.remove_unwanted()?;
        self.channel.command(format!("QNonStop:{}", u8::from(non_stop)), "non-stop mode")?;
        self.non_stop = non_stop;
        self.expedited = ExpeditedMemory::default();
        if !non_stop {
            self.all_stopped();
        }
        Ok(())
    }

    /// lldb-server speaks the protocol's non-stop mode, but still stops every thread.
    pub(super) fn offers_non_stop(&self) -> bool {
        self.features.has("QNonStop") && self.features.dialect != Dialect::Lldb
    }
}
