//! How processes come under the server's control, and leave it.

use scry_target_api::{
    Error, Event, ExitStatus, LaunchConfig, Motion, Pid, Result, Resume, Signal, Stop, StopFilter,
    StopReason, ThreadAction, ThreadId,
};

use super::{Cause, Interests, Process, Report, Target, Thread};

impl Target {
    /// Launches, and runs through `preludes` programs that each execute the next, such as a shell.
    pub(in crate::server) fn launch(&mut self, config: &LaunchConfig, preludes: usize) -> Result<ThreadId> {
        let first = self.backend.launch(config)?;
        for _ in 0..preludes {
            self.run_to_exec(first)?;
        }
        self.adopt(first, false)
    }

    fn run_to_exec(&mut self, first: ThreadId) -> Result<()> {
        let mut resume = Some(Resume { actions: Vec::new(), others: vec![first.pid] });
        loop {
            if let Some(resume) = resume.take() {
                self.backend.resume(&resume)?;
            }
            let (mut outcome, mut foreign) = (None, Vec::new());
            for event in self.backend.wait(None, None)? {
                match event {
                    Event::Stopped(Stop { thread, reason }) if thread.pid == first.pid => {
                        let resume = resume
                            .get_or_insert_with(|| Resume { actions: Vec::new(), others: vec![first.pid] });
                        match reason {
                            StopReason::Exec => outcome = Some(Ok(())),
                            StopReason::Fork(child) | StopReason::Vfork(child) => {
                                self.backend.detach(child.pid, &[])?
                            }
                            StopReason::Signal(signal) => {
                                resume.actions.push(ThreadAction {
                                    thread,
                                    motion: Motion::Continue,
                                    signal: Some(signal),
                                });
                            }
                            _ => {}
                        }
                    }
                    Event::Exited(pid, status) if pid == first.pid => {
                        outcome = Some(Err(startup_failure(status)))
                    }
                    Event::ThreadCreated(thread) | Event::ThreadExited(thread) if thread.pid == first.pid => {
                    }
                    Event::NoneRunning => {}
                    event => foreign.push(event),
                }
            }
            if resume.is_some() && !self.independent {
                self.ready.append(&mut self.running);
            }
            self.absorb(foreign);
            // These threads will simply hit their breakpoints again.
            self.false_hits.clear();
            if let Some(outcome) = outcome {
                return outcome;
            }
        }
    }

    pub(in crate::server) fn attach(&mut self, pid: Pid) -> Result<ThreadId> {
        let first = self.backend.attach(pid)?;
        (self.announce)(&format!("Attached; pid = {pid}"));
        self.adopt(first, true)
    }

    fn adopt(&mut self, first: ThreadId, attached: bool) -> Result<ThreadId> {
        self.threads.extend(self.backend.threads(first.pid)?.into_iter().map(|id| (id, Thread::default())));
        self.threads.insert(first, Thread { cause: Cause::Start, ..Thread::default() });
        self.processes.insert(first.pid, Process { attached, ..Process::default() });
        self.last_stopped = Some(first);
        Ok(first)
    }

    /// Lets a process go, with the signals that it has been sent and not yet seen.
    pub(in crate::server) fn detach(&mut self, pid: Pid) -> Result<()> {
        (self.announce)(&format!("Detaching from process {pid}"));
        let keeps = |signal: &Signal| match &self.program_signals {
            Some(kept) => kept.contains(signal),
            None => !matches!(*signal, Signal::SIGINT | Signal::SIGTRAP | Signal::SIGSTOP),
        };
        let signal_of = |cause| match cause {
            Cause::Event(StopReason::Signal(signal)) => Some(signal),
            _ => None,
        };
        let told = self.threads_of(pid).filter_map(|id| {
            let thread = &self.threads[&id];
            Some((id, thread.owed.front().copied().or(signal_of(thread.cause).filter(keeps))?))
        });
        let untold = self.pending.iter().filter_map(|report| match *report {
            Report::Stop(id, cause) if id.pid == pid => Some((id, signal_of(cause)?)),
            _ => None,
        });
        let signals: Vec<_> = told.chain(untold).collect();
        let detached = self.backend.detach(pid, &signals);
        self.forget_process(pid);
        self.dispose_of_hidden_children(pid, Target::detach);
        detached
    }

    pub(in crate::server) fn kill(&mut self, pid: Pid) -> Result<()> {
        self.backend.kill(pid)?;
        self.forget_process(pid);
        self.dispose_of_hidden_children(pid, Target::kill);
        Ok(())
    }

    fn dispose_of_hidden_children(&mut self, parent: Pid, dispose: fn(&mut Target, Pid) -> Result<()>) {
        let of_parent = |report: &Report| report.pid() == Some(parent);
        let children: Vec<_> =
            self.pending.iter().copied().filter(of_parent).filter_map(Report::forked_child).collect();
        self.pending.retain(|report| !of_parent(report));
        for child in children {
            let _ = dispose(self, child.pid);
        }
    }

    pub(super) fn forget_thread(&mut self, id: ThreadId) {
        self.threads.remove(&id);
        self.running.remove(&id);
        self.ready.remove(&id);
        self.pending.retain(|report| report.thread() != Some(id) || report.forked_child().is_some());
    }

    pub(super) fn forget_process(&mut self, pid: Pid) {
        for id in self.threads_of(pid).collect::<Vec<_>>() {
            self.forget_thread(id);
        }
        self.processes.remove(&pid);
    }

    /// Undoes all that a client has done. Nothing can be told of a failure, so this carries on.
    pub(in crate::server) fn forget_client(&mut self) {
        let _ = self.halt().and_then(|()| self.set_independent(false));
        self.settle(None);
        let to_release = self.processes.iter().filter(|(_, process)| process.attached || process.hidden);
        for pid in to_release.map(|(&pid, _)| pid).collect::<Vec<_>>() {
            let _ = self.detach(pid);
        }
        for pid in self.processes.keys().copied().collect::<Vec<_>>() {
            for (id, signal) in self.backend.undo(pid) {
                self.pending.retain(|report| report.thread() != Some(id));
                let cause = signal.map_or(Cause::None, |signal| Cause::Event(StopReason::Signal(signal)));
                self.threads.entry(id).and_modify(|thread| thread.cause = cause);
            }
        }
        for (&pid, process) in &mut self.processes {
            for (address, kind) in process.breakpoints.drain() {
                let _ = self.backend.remove_breakpoint(pid, address, kind);
            }
            process.conditions.clear();
            for watchpoint in process.watchpoints.drain(..) {
                let _ = self.backend.remove_watchpoint(pid, watchpoint);
            }
        }
        for (&id, thread) in &mut self.threads {
            (thread.reports_exit, thread.hidden) = (false, false);
            let _ = self.backend.set_clone_stop(id, false);
        }
        // Only a signal would mean anything to the next client.
        let is_signal = |cause| matches!(cause, Cause::Event(StopReason::Signal(_)));
        self.pending.retain(|report| matches!(*report, Report::Stop(_, cause) if is_signal(cause)));
        for (&id, thread) in self.threads.iter_mut().filter(|(_, thread)| !is_signal(thread.cause)) {
            thread.cause = if self.last_stopped == Some(id) { Cause::Start } else { Cause::None };
        }
        (self.interests, self.filter, self.program_signals) =
            (Interests::default(), StopFilter::default(), None);
        let _ = self.backend.set_stop_filter(&self.filter);
    }
}

fn startup_failure(status: ExitStatus) -> Error {
    Error::Other(match status {
        ExitStatus::Code(code) => format!("During startup program exited with code {code}."),
        ExitStatus::Signal(signal) => {
            format!("During startup program terminated with signal {signal}, {}.", signal.meaning())
        }
    })
}
