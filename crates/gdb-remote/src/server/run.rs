//! Resuming and interrupting, and what is to stop a thread.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use scry_target_api::{Error, LoadAddress, Motion, Result, Signal, SyscallFilter, ThreadAction, ThreadId};

use super::features::parse_switch;
use super::reply::{Code, Outcome, Reply, ok, reply};
use super::reporting::Notifications;
use super::session::Session;
use super::target::{Cause, Report};
use crate::codec::{Fields, Malformed, ResumeAction, ResumeKind, Selector, ThreadSpec, parse_hex};

/// The bits of `QThreadOptions`.
const CLONE_OPTION: u8 = 1;
const EXIT_OPTION: u8 = 2;

impl Session<'_> {
    /// `vCont`
    pub(super) fn resume(&mut self, actions: &[u8]) -> Outcome {
        self.perform(&ResumeAction::parse_list(actions)?)
    }

    /// `c`, `C`, `s` and `S`, each perhaps with the address to resume at.
    pub(super) fn resume_selected(&mut self, letter: u8, mut fields: Fields<'_>) -> Outcome {
        let signal = letter.is_ascii_uppercase().then(|| fields.hex(b';')).transpose()?;
        let address = (!fields.is_empty()).then(|| parse_hex(fields.rest())).transpose()?;
        let steps = letter.eq_ignore_ascii_case(&b's');
        let scope =
            self.to_resume.filter(|spec| self.target.threads.keys().any(|&thread| spec.matches(thread)));
        let current = self.thread()?;
        let in_scope = |thread: &ThreadId| scope.is_none_or(|scope| scope.matches(*thread));
        let subject =
            [current].iter().chain(self.target.threads.keys()).copied().find(in_scope).unwrap_or(current);

        let kind = if steps { ResumeKind::Step(signal) } else { ResumeKind::Continue(signal) };
        let mut actions = vec![ResumeAction { kind, threads: Some(ThreadSpec::of(subject, true)) }];
        let names_one = scope.is_some_and(|scope| matches!(scope.tid, Selector::One(_)));
        let others = if self.is_lldb() {
            (!steps).then_some(Some(ThreadSpec::all_of(subject.pid, true)))
        } else {
            (!names_one).then_some(scope)
        };
        actions.extend(others.map(|threads| ResumeAction { kind: ResumeKind::Continue(None), threads }));
        if let Some(address) = address {
            self.target.set_pc(subject, LoadAddress(address))?;
        }
        self.perform(&actions)
    }

    fn perform(&mut self, actions: &[ResumeAction]) -> Outcome {
        let assigned =
            self.assign(&actions.iter().map(|action| (action.threads, action.kind)).collect::<Vec<_>>());
        if self.awaiting_stop {
            return Err(Code::AlreadyRunning.because("The program is running."));
        }
        if self.is_lldb() {
            self.check_whole_processes(actions, &assigned)?;
        }
        // The client may have sent a wildcard before it learned that a thread had stopped.
        let unacknowledged = if self.target.is_independent() {
            self.notifications.unacknowledged()
        } else {
            Default::default()
        };
        let (mut to_start, mut to_stop) = (Vec::new(), Vec::new());
        for (thread, kind) in assigned {
            let (motion, signal) = match kind {
                ResumeKind::Continue(signal) => (Motion::Continue, signal),
                ResumeKind::Step(signal) => (Motion::Step, signal),
                ResumeKind::StepHoldingSignals => (Motion::StepHoldingSignals, None),
                ResumeKind::Range(start, end) => {
                    (Motion::StepWithin(self.ranges(thread, start..end, actions)), None)
                }
                ResumeKind::Stop => {
                    to_stop.push(thread);
                    continue;
                }
            };
            let signal =
                signal.filter(|&number| number != 0).map(|number| self.parse_signal(number)).transpose()?;
            if !self.target.is_resumed(thread) && !unacknowledged.contains(&thread) {
                to_start.push(ThreadAction { thread, motion, signal });
            }
        }
        if to_start.is_empty() && !self.client.non_stop && !self.target.has_report() {
            if !self.client.offers("no-resumed+") || self.target.processes.is_empty() {
                return Err(Code::Thread.because("There is no such thread to resume."));
            }
            return Ok(Reply::Packet(self.render(Report::NoneRunning).into()));
        }
        self.target.resume(to_start);
        if !self.client.non_stop {
            self.awaiting_stop = true;
            if std::mem::take(&mut self.interrupt_queued) {
                self.interrupt()?;
            }
            return Ok(Reply::Later);
        }
        if !self.target.is_independent() && !to_stop.is_empty() {
            self.target.halt()?;
            to_stop.retain(|&thread| self.target.is_resumed(thread));
            to_stop.dedup_by_key(|thread| thread.pid);
        }
        to_stop.into_iter().try_for_each(|thread| self.target.request_stop(thread, Cause::None))?;
        ok()
    }

    /// A thread takes only its first action, except that Scry's client may name it in several ranges.
    fn ranges(
        &self,
        thread: ThreadId,
        first: Range<LoadAddress>,
        actions: &[ResumeAction],
    ) -> Vec<Range<LoadAddress>> {
        let named = actions
            .iter()
            .filter(|action| self.client.offers("scry+") && action.threads == Some(self.spec(thread)));
        let more = named.skip(1).filter_map(|action| match action.kind {
            ResumeKind::Range(start, end) => Some(start..end),
            _ => None,
        });
        [first].into_iter().chain(more).collect()
    }

    /// `QScryPass`
    pub(super) fn pass_breakpoint(&mut self, thread: &[u8]) -> Outcome {
        let thread = ThreadSpec::parse(thread)?.thread(self.pid()?).ok_or(Malformed("one thread"))?;
        if self.awaiting_stop {
            return Err(Code::AlreadyRunning.because("The program is running."));
        }
        reply(if self.target.pass_breakpoint(thread)? { "1" } else { "0" })
    }

    /// Gives each thread the value of the first entry that matches it, in time that is linear even if
    /// each is named. An entry with no thread id matches all.
    fn assign<T: Copy>(&self, entries: &[(Option<ThreadSpec>, T)]) -> Vec<(ThreadId, T)> {
        let (mut named, mut wildcards) = (HashMap::<u64, Vec<usize>>::new(), Vec::new());
        for (index, (threads, _)) in entries.iter().enumerate() {
            match threads.map(|spec| spec.tid) {
                Some(Selector::One(tid)) => named.entry(tid).or_default().push(index),
                _ => wildcards.push(index),
            }
        }
        let choose = |thread: ThreadId| {
            let candidates = named.get(&thread.tid).into_iter().flatten().chain(&wildcards);
            let first = candidates
                .filter(|&&index| entries[index].0.is_none_or(|spec| spec.matches(thread)))
                .min()?;
            Some((thread, entries[*first].1))
        };
        let known =
            self.target.threads.iter().filter(|(id, thread)| self.target.shows(id.pid) && !thread.hidden);
        known.filter_map(|(&id, _)| choose(id)).collect()
    }

    /// In LLDB's dialect a process runs or is stopped as a whole, and in all-stop mode only one runs.
    fn check_whole_processes(
        &self,
        actions: &[ResumeAction],
        assigned: &[(ThreadId, ResumeKind)],
    ) -> Outcome<()> {
        let stops_one = |action: &ResumeAction| {
            action.kind == ResumeKind::Stop
                && action.threads.is_some_and(|spec| matches!(spec.tid, Selector::One(_)))
        };
        if self.client.non_stop && actions.iter().any(stops_one) {
            return Err(Code::IllFormed.because("Only a whole process can be stopped."));
        }
        let resumed: BTreeSet<_> =
            assigned.iter().filter(|it| it.1 != ResumeKind::Stop).map(|it| it.0.pid).collect();
        if resumed.len() > 1 && !self.client.non_stop {
            return Err(Code::IllFormed.because("Only one process can be resumed in all-stop mode."));
        }
        if resumed
            .iter()
            .flat_map(|&pid| self.target.threads_of(pid))
            .any(|thread| self.target.is_resumed(thread))
        {
            return Err(Code::AlreadyRunning.because("The process is running."));
        }
        Ok(())
    }

    fn parse_signal(&self, number: u8) -> Outcome<Signal> {
        let unknown = || Code::General.because(format!("This system has no signal {number:#x}."));
        self.client.signals().decode(number).ok_or_else(unknown)
    }

    /// The interrupt byte, and `vCtrlC`.
    pub(super) fn interrupt(&mut self) -> Result<()> {
        if !self.awaiting_stop && !self.client.non_stop {
            // For the other clients it has merely crossed a stop reply.
            self.interrupt_queued = self.client.has_spoken && !self.is_lldb() && !self.client.offers("scry+");
            return Ok(());
        }
        if !self.target.is_independent() {
            self.target.halt()?;
            if self.target.has_report() {
                return Ok(());
            }
        }
        let mut candidates = self.selected.into_iter().chain(self.target.list_threads(None));
        match candidates.find(|&thread| self.target.is_resumed(thread)) {
            Some(thread) => self.target.request_stop(thread, Cause::Interrupt),
            None => Ok(()),
        }
    }

    /// `QNonStop`
    pub(super) fn set_non_stop(&mut self, switch: &[u8]) -> Outcome {
        let non_stop = parse_switch(switch)?;
        self.target.set_independent(non_stop && !self.is_lldb())?;
        if self.client.non_stop && !non_stop {
            self.target.halt()?;
            self.target.settle(None);
            self.notifications = Notifications::default();
        }
        self.client.non_stop = non_stop;
        self.awaiting_stop &= !non_stop;
        ok()
    }

    /// Signals that this system lacks are left out, since GDB lists all that it knows.
    fn parse_signals(&self, list: &[u8]) -> Outcome<Vec<Signal>> {
        let entries =
            list.split(|&byte| byte == b';').map(<[u8]>::trim_ascii).filter(|entry| !entry.is_empty());
        let numbers = entries.map(parse_hex).collect::<std::result::Result<Vec<u8>, _>>()?;
        Ok(numbers.into_iter().filter_map(|number| self.client.signals().decode(number)).collect())
    }

    /// `QPassSignals`
    pub(super) fn set_pass_signals(&mut self, list: &[u8]) -> Outcome {
        self.target.filter.pass_signals = self.parse_signals(list)?;
        self.target.backend.set_stop_filter(&self.target.filter)?;
        ok()
    }

    /// `QProgramSignals`
    pub(super) fn set_program_signals(&mut self, list: &[u8]) -> Outcome {
        self.target.program_signals = Some(self.parse_signals(list)?);
        ok()
    }

    /// `QCatchSyscalls`
    pub(super) fn set_syscall_filter(&mut self, mut fields: Fields<'_>) -> Outcome {
        self.target.filter.syscalls = match (parse_switch(fields.until(b';'))?, fields.rest()) {
            (false, []) => SyscallFilter::None,
            (false, _) => return Err(Malformed("no system calls after 0").into()),
            (true, []) => SyscallFilter::All,
            (true, list) => SyscallFilter::Only(
                list.split(|&byte| byte == b';').map(parse_hex).collect::<std::result::Result<_, _>>()?,
            ),
        };
        self.target.backend.set_stop_filter(&self.target.filter)?;
        ok()
    }

    /// `QThreadEvents`
    pub(super) fn set_thread_events(&mut self, switch: &[u8]) -> Outcome {
        self.target.interests.threads = parse_switch(switch)?;
        ok()
    }

    /// `QThreadOptions`. Unlike in `vCont`, the last entry that matches a thread counts.
    pub(super) fn set_thread_options(&mut self, list: &[u8]) -> Outcome {
        let parse = |entry| {
            let mut fields = Fields::new(entry);
            let options: u8 = fields.hex(b':')?;
            if options & !(CLONE_OPTION | EXIT_OPTION) != 0 {
                return Err(Malformed("the options that were announced"));
            }
            Ok(((!fields.is_empty()).then(|| ThreadSpec::parse(fields.rest())).transpose()?, options))
        };
        let entries =
            list.rsplit(|&byte| byte == b';').map(parse).collect::<std::result::Result<Vec<_>, _>>()?;
        for (id, options) in self.assign(&entries) {
            self.target
                .threads
                .entry(id)
                .and_modify(|thread| thread.reports_exit = options & EXIT_OPTION != 0);
            match self.target.backend.set_clone_stop(id, options & CLONE_OPTION != 0) {
                Ok(()) | Err(Error::NoThread(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        ok()
    }
}
