//! Setting threads going, halting them, and waiting for what they do.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use scry_target_api::{
    Error, Event, ExitStatus, Motion, Pid, Result, Resume, Signal, Stop, StopReason, ThreadId, darwin,
};

use crate::NativeDarwin;
use crate::kernel::Kernel;
use crate::message::Message;
use crate::process::Process;

/// Nothing announces a thread's end. While some threads are held, we look this often whether all the
/// others have ended.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// How many exceptions may be handled in a row before `wait` looks at its descriptor and its clock.
const BURST: usize = 64;

/// Darwin's number for a signal that the caller wants delivered.
pub(crate) fn number_of(signal: Signal) -> Result<u8> {
    darwin::signal_number(signal).ok_or_else(|| Error::Other(format!("macOS has no signal {signal}.")))
}

fn exit_status(status: i32) -> ExitStatus {
    match darwin::signal((status & 0x7f) as u64) {
        Some(signal) => ExitStatus::Signal(signal),
        None => ExitStatus::Code(status >> 8 & 0xff),
    }
}

impl Process {
    /// Gives a thread a motion for the next thaw, unless it has one or has a stop that the caller has yet
    /// to see.
    pub(crate) fn start(&mut self, kernel: &dyn Kernel, tid: u64, motion: Motion, signal: Option<Signal>) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        if thread.motion.is_some() || thread.unreported {
            return;
        }
        thread.motion = Some(motion);
        // This fails only for a thread that has ended.
        let _ = thread.arm(kernel, self.slots.as_ref());
        if thread.dismiss(kernel, signal.and_then(darwin::signal_number)) {
            self.injected.extend(signal);
        }
    }

    pub(crate) fn start_all(&mut self, kernel: &dyn Kernel) {
        for tid in self.threads.keys().copied().collect::<Vec<_>>() {
            self.start(kernel, tid, Motion::Continue, None);
        }
    }

    fn runs_in_part(&self) -> bool {
        !self.frozen && self.threads.values().any(|thread| thread.motion.is_none())
    }
}

impl NativeDarwin {
    pub(crate) fn resume_threads(&mut self, resume: &Resume) -> Result<()> {
        for action in &resume.actions {
            self.stopped_thread(action.thread)?;
            action.signal.map(number_of).transpose()?;
        }
        if self.processes.values().all(|process| process.frozen) {
            self.interrupt = None;
        }
        let kernel = &*self.kernel;
        for process in self.processes.values_mut() {
            let pid = process.pid;
            let mut actions = resume.actions.iter().filter(|action| action.thread.pid == pid).peekable();
            if actions.peek().is_none() && !resume.others.contains(&pid) {
                continue;
            }
            process.freeze(kernel);
            for action in actions {
                process.start(kernel, action.thread.tid, action.motion.clone(), action.signal);
            }
            if resume.others.contains(&pid) {
                process.start_all(kernel);
            }
            process.thaw(kernel);
        }
        Ok(())
    }

    /// Handles some of the exceptions that have come, or else the ends of processes. False if there was
    /// nothing to handle.
    pub(crate) fn poll(&mut self) -> bool {
        let messages: Vec<_> = std::iter::from_fn(|| Message::receive(&*self.kernel)).take(BURST).collect();
        if !messages.is_empty() {
            messages.into_iter().for_each(|message| self.handle(message));
            return true;
        }
        self.released.retain(|&pid| self.kernel.reap(pid).is_none());
        let ended = self.processes.keys().find_map(|&pid| Some((pid, self.kernel.reap(pid)?)));
        let Some((pid, status)) = ended else { return false };
        self.forget(pid);
        self.events.push(Event::Exited(pid, exit_status(status)));
        if !self.processes.is_empty() && self.processes.values().all(|process| process.frozen) {
            self.events.push(Event::NoneRunning);
        }
        true
    }

    /// Drops a process, and its stops that the caller has not collected.
    pub(crate) fn forget(&mut self, pid: Pid) {
        self.withdraw_stops(pid);
        if let Some(process) = self.processes.remove(&pid) {
            process.release(&*self.kernel);
        }
    }

    /// Takes the uncollected stops of one process out of the queue.
    pub(crate) fn withdraw_stops(&mut self, pid: Pid) -> Vec<Stop> {
        let stop_of = |event: &Event| match *event {
            Event::Stopped(stop) if stop.thread.pid == pid => Some(stop),
            _ => None,
        };
        let stops: Vec<Stop> = self.events.iter().filter_map(stop_of).collect();
        self.events.retain(|event| stop_of(event).is_none());
        self.mark_reported(&stops);
        stops
    }

    fn mark_reported(&mut self, stops: &[Stop]) {
        for Stop { thread, .. } in stops {
            if let Some(thread) =
                self.processes.get_mut(&thread.pid).and_then(|it| it.threads.get_mut(&thread.tid))
            {
                thread.unreported = false;
            }
        }
    }

    /// Stops every thread of one process, or of all, and collects the exceptions that they had raised.
    /// Returns those that were running and have nothing to report, oldest first.
    pub(crate) fn halt(&mut self, only: Option<Pid>) -> Vec<ThreadId> {
        let in_scope = |process: &&mut Process| only.is_none_or(|pid| pid == process.pid);
        // An exec brings a new task, which must be frozen in its turn.
        loop {
            self.processes.values_mut().filter(in_scope).for_each(|process| process.freeze(&*self.kernel));
            match Message::receive(&*self.kernel) {
                Some(message) => self.handle(message),
                None => break,
            }
        }
        let threads = self.processes.values_mut().filter(in_scope).flat_map(|it| it.threads.values_mut());
        let running = threads.filter(|thread| thread.motion.is_some()).map(|thread| {
            thread.forget_states();
            thread.come_to_rest(&*self.kernel);
            thread.id
        });
        running.collect()
    }

    pub(crate) fn next_events(
        &mut self,
        wake: Option<BorrowedFd<'_>>,
        timeout: Option<Duration>,
    ) -> Vec<Event> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let remaining = || deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let mut leaving = false;
        loop {
            let found = self.poll();
            if !found {
                self.notice_ended_threads();
            }
            self.conclude();
            if !self.events.is_empty() || leaving {
                break;
            }
            let look = self.processes.values().any(Process::runs_in_part).then_some(LOOK_INTERVAL);
            let patience = [found.then_some(Duration::ZERO), look, remaining()].into_iter().flatten().min();
            leaving = self.kernel.sleep(wake, patience) || remaining() == Some(Duration::ZERO);
        }
        let events = std::mem::take(&mut self.events);
        let stop = |event: &Event| if let Event::Stopped(stop) = event { Some(*stop) } else { None };
        self.mark_reported(&events.iter().filter_map(stop).collect::<Vec<_>>());
        events
    }

    /// Says so if every thread that was resumed has ended, and others remain.
    fn notice_ended_threads(&mut self) {
        let (kernel, mut stalled) = (&*self.kernel, false);
        for process in self.processes.values_mut().filter(|process| process.runs_in_part()) {
            process.list_threads(kernel);
            // With no thread at all the process is ending, or in an exec.
            if !process.threads.is_empty() && process.threads.values().all(|thread| thread.motion.is_none()) {
                process.freeze(kernel);
                stalled = true;
            }
        }
        if stalled && self.events.is_empty() && self.processes.values().all(|process| process.frozen) {
            self.events.push(Event::NoneRunning);
        }
    }

    /// Completes the batch of events: once one thread has stopped or an interrupt is due, all stop.
    fn conclude(&mut self) {
        let has_stop = |events: &[Event]| events.iter().any(|event| matches!(event, Event::Stopped(_)));
        if self.interrupt.is_none() && !has_stop(&self.events) {
            return;
        }
        let halted = self.halt(None);
        // The threads of a process that is ending are gone before its status comes.
        let Some(preferred) = self.interrupt.take().filter(|_| !has_stop(&self.events)) else { return };
        let oldest = || self.processes.values().find_map(|process| Some(process.threads.values().next()?.id));
        let bearer =
            preferred.filter(|thread| halted.contains(thread)).or(halted.first().copied()).or_else(oldest);
        self.events
            .extend(bearer.map(|thread| Event::Stopped(Stop { thread, reason: StopReason::Interrupted })));
    }
}
