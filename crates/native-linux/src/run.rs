//! Setting threads going, halting them, and waiting for what they do.

use std::collections::HashSet;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use scry_target_api::{DebugSlots, Event, Motion, Pid, Result, Resume, Signal, StopReason, ThreadId};

use crate::arch::debug;
use crate::ptrace::{self, Tid};
use crate::thread::{Halt, Thread, Vfork};
use crate::waiter::{Scan, Waiter};
use crate::{NativeLinux, os_error, procfs};

/// How many statuses may be handled in a row before `wait` looks at its descriptor and its clock.
const BURST: u32 = 64;
/// Each this many threads put the next scan off by a millisecond, which keeps scans near 1% of the time.
const THREADS_PER_MILLISECOND: usize = 250;

impl NativeLinux {
    pub(crate) fn resume_threads(&mut self, resume: &Resume) -> Result<()> {
        for action in &resume.actions {
            self.stopped_thread(action.thread)?;
        }
        if self.running.is_empty() {
            self.interrupt = None;
        }
        let mut named = HashSet::new();
        for action in resume.actions.iter().filter(|action| named.insert(action.thread)) {
            let thread = self.stopped_thread(action.thread)?;
            thread.offspring_run = resume.others.contains(&action.thread.pid);
            self.start(action.thread.tid as Tid, action.motion.clone(), action.signal);
        }
        for tid in resume.others.iter().flat_map(|&pid| self.tids(pid)).collect::<Vec<_>>() {
            if let Some(thread) = self.threads.get_mut(&tid) {
                thread.offspring_run = true;
                self.start(tid, Motion::Continue, None);
            }
        }
        Ok(())
    }

    /// Resumes a thread, unless it runs already or has a stop that the caller has yet to see.
    pub(crate) fn start(&mut self, tid: Tid, motion: Motion, signal: Option<Signal>) {
        if self.threads.get(&tid).is_some_and(|thread| !thread.unreported) && self.running.insert(tid) {
            self.note_activity(tid);
            // This fails only for a thread that has been killed, and we will hear of that.
            let _ = self.leave_stop(tid, motion, signal);
        }
    }

    fn leave_stop(&mut self, tid: Tid, motion: Motion, signal: Option<Signal>) -> io::Result<()> {
        let Some(thread) = self.threads.get_mut(&tid) else { return Ok(()) };
        let Some(process) = self.processes.get(&thread.id.pid) else { return Ok(()) };
        thread.motion = motion;
        thread.caller.iter_mut().for_each(|caller| caller.has_started = true);
        let signal = thread.arrange_signal(signal)?;
        match thread.vfork {
            Some(Vfork::Waiting) => return Ok(()),
            Some(Vfork::Done(status)) => {
                self.handle(tid, status);
                return Ok(());
            }
            Some(Vfork::Announced) | None => {}
        }
        // Another thread has accepted these values. Should this one not, it must still run.
        let _ = thread.arm(process.debug_slots.as_ref());
        if thread.motion == Motion::StepHoldingSignals
            && signal.is_none()
            && thread.step_is_private(&process.memory.borrow()).unwrap_or(false)
        {
            thread.hold_signals()?;
        }
        thread.proceed(signal, &self.filter)
    }

    /// Asks a running thread to stop.
    pub(crate) fn request_halt(&mut self, tid: Tid, halt: Halt) {
        let Some(thread) = self.threads.get_mut(&tid).filter(|_| self.running.contains(&tid)) else { return };
        if thread.halt != Halt::Reporting {
            thread.halt = halt;
        }
        if thread.vfork == Some(Vfork::Waiting) {
            self.come_to_rest(tid, None);
        } else {
            let _ = ptrace::interrupt(tid);
        }
    }

    /// Stops every thread of one process, or of all. Returns those that were running.
    pub(crate) fn halt(&mut self, only: Option<Pid>) -> Vec<Tid> {
        let mut halted = Vec::new();
        loop {
            let in_scope = |tid: &&Tid| only.is_none_or(|pid| self.threads[*tid].id.pid == pid);
            let batch: Vec<Tid> = self.running.iter().filter(in_scope).copied().collect();
            if batch.is_empty() && !self.notice_killed_threads() {
                return halted;
            }
            for &tid in &batch {
                self.request_halt(tid, Halt::Quietly);
            }
            halted.extend(&batch);
            self.await_rest(batch);
        }
    }

    /// Handles statuses until none of these threads is running.
    ///
    /// Each is asked by id, which keeps the work linear. We never block on one, since it may itself be
    /// waiting (in `execve`, or as a dead leader) for us to reap another.
    pub(crate) fn await_rest(&mut self, mut tids: Vec<Tid>) {
        loop {
            for &tid in &tids {
                if self.running.contains(&tid) {
                    self.poll_thread(tid);
                }
            }
            tids.retain(|tid| self.running.contains(tid));
            if tids.is_empty() {
                return;
            }
            if !self.poll_any() {
                self.waiter.sleep(None, None);
            }
        }
    }

    /// Resumes what `halt` stopped, except for threads that turned out to have something to report.
    pub(crate) fn unhalt(&mut self, halted: &[Tid]) {
        let newborn = self.events.iter().filter_map(|event| match event {
            Event::ThreadCreated(id) => {
                self.threads.get(&(id.tid as Tid)).filter(|thread| thread.offspring_run)
            }
            _ => None,
        });
        let newborn: Vec<Tid> = newborn.map(|thread| thread.tid()).collect();
        for tid in halted.iter().chain(&newborn) {
            if let Some(thread) = self.threads.get(tid) {
                self.start(*tid, thread.motion.clone(), None);
            }
        }
    }

    /// After a death, checks whether it took stopped threads with it, and if so counts them as running.
    fn notice_killed_threads(&mut self) -> bool {
        if !std::mem::take(&mut self.recent_death) {
            return false;
        }
        let mut noticed = false;
        for pid in self.processes.keys().copied().collect::<Vec<_>>() {
            let is_stopped = |tid: &&Tid| !self.running.contains(*tid) && self.threads[*tid].vfork.is_none();
            let Some(&witness) = self.processes.get(&pid).and_then(|it| it.threads.values().find(is_stopped))
            else {
                continue;
            };
            // A killed thread has either left its stop or reached another, to announce its exit.
            if ptrace::event_thread(witness).is_err() || self.poll_thread(witness) {
                self.running.extend(self.tids(pid));
                noticed = true;
            }
        }
        noticed
    }

    pub(crate) fn poll_thread(&mut self, tid: Tid) -> bool {
        self.waiter.poll(tid).map(|status| self.handle(tid, status)).is_some()
    }

    /// Handles a status of any thread. False if there was none.
    fn poll_any(&mut self) -> bool {
        let known =
            |tid: Tid| self.threads.contains_key(&tid) || self.processes.contains_key(&Pid(tid as u32));
        match self.waiter.scan(known) {
            Scan::Nothing => false,
            Scan::Found(tid, status) => {
                self.handle(tid, status);
                true
            }
            Scan::Obstructed => self.poll_each(),
        }
    }

    /// The slow way to find a status: asks every thread of every process.
    fn poll_each(&mut self) -> bool {
        let mut found = false;
        for pid in self.processes.keys().map(|pid| pid.0 as Tid).collect::<Vec<_>>() {
            for tid in procfs::tasks(pid).unwrap_or_default() {
                if tid == pid || self.threads.contains_key(&tid) {
                    found |= self.poll_thread(tid);
                } else {
                    self.waiter.collect_stranger(tid);
                }
            }
        }
        found
    }

    /// Like `poll_any`, at a cost that does not grow with the number of threads.
    ///
    /// After a scan of very many has found nothing, the next is put off for a moment, and meanwhile we
    /// ask only the thread that last raised `SIGCHLD` and, as those signals merge, the last few active ones.
    fn poll_thriftily(&mut self) -> bool {
        if self.scan_delay().is_some() {
            let mut likely = [Waiter::last_to_ring()].into_iter().chain(self.recently_active);
            return likely.any(|tid| self.running.contains(&tid) && self.poll_thread(tid));
        }
        let found = self.poll_any();
        let pause = (self.threads.len() / THREADS_PER_MILLISECOND) as u64;
        self.next_scan = (!found && pause > 0).then(|| Instant::now() + Duration::from_millis(pause));
        found
    }

    fn scan_delay(&self) -> Option<Duration> {
        self.next_scan?.checked_duration_since(Instant::now())
    }

    pub(crate) fn note_activity(&mut self, tid: Tid) {
        let recent = &mut self.recently_active;
        let place = recent.iter().position(|&it| it == tid).unwrap_or(recent.len() - 1);
        recent[..=place].rotate_right(1);
        recent[0] = tid;
    }

    pub(crate) fn next_events(
        &mut self,
        wake: Option<BorrowedFd<'_>>,
        timeout: Option<Duration>,
    ) -> Vec<Event> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let remaining = || deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let (mut streak, mut slept, mut leaving) = (0, false, false);
        loop {
            self.conclude();
            if !self.events.is_empty() || leaving && !slept {
                break;
            }
            let is_thorough = leaving || self.scan_delay().is_none();
            let found = if leaving { self.poll_any() } else { self.poll_thriftily() };
            streak = if found { streak + 1 } else { 0 };
            slept = !leaving && (!found || streak % BURST == 0);
            if slept {
                let until_scan = (!is_thorough).then(|| self.scan_delay().unwrap_or_default());
                let patience =
                    [found.then_some(Duration::ZERO), until_scan, remaining()].into_iter().flatten().min();
                leaving = self.waiter.sleep(wake, patience) || remaining() == Some(Duration::ZERO);
            }
        }
        let events = std::mem::take(&mut self.events);
        self.mark_reported(events.iter().filter_map(|event| match event {
            Event::Stopped(stop) => Some(stop),
            _ => None,
        }));
        events
    }

    /// Completes the batch of events: halts everything if all-stop demands it, and says if nothing runs.
    fn conclude(&mut self) {
        let has_stop = |events: &[Event]| events.iter().any(|event| matches!(event, Event::Stopped(_)));
        if !self.non_stop && (self.interrupt.is_some() || has_stop(&self.events)) {
            let halted = self.halt(None);
            let interrupt = self.interrupt.take();
            if has_stop(&self.events) {
                return;
            }
            match interrupt.and_then(|preferred| self.interrupt_bearer(preferred, &halted)) {
                Some(tid) => return self.come_to_rest(tid, Some(StopReason::Interrupted)),
                // The thread that had stopped died before we could say so.
                None => self.unhalt(&halted),
            }
        }
        let ended = matches!(self.events.last(), Some(Event::ThreadExited(_) | Event::Exited(..)));
        let stalled = ended && self.running.is_empty() && !self.notice_killed_threads();
        if stalled && !self.threads.is_empty() && !has_stop(&self.events) {
            self.events.push(Event::NoneRunning);
        }
    }

    /// The thread that reports an interrupt: the preferred one, else the oldest of those that ran.
    fn interrupt_bearer(&self, preferred: Option<ThreadId>, halted: &[Tid]) -> Option<Tid> {
        let ran: HashSet<&Tid> = halted.iter().collect();
        let rank = |(tid, thread): &(&Tid, &Thread)| {
            (!ran.contains(tid), Some(thread.id) != preferred, thread.birth)
        };
        self.threads.iter().min_by_key(rank).map(|(&tid, _)| tid)
    }

    /// Changes what a process has in its debug registers, or fails with nothing changed.
    pub(crate) fn change_debug_registers(
        &mut self,
        pid: Pid,
        change: impl FnOnce(&mut DebugSlots) -> Result<()>,
    ) -> Result<()> {
        // Threads take up the change when they are resumed, so those that run must pause for it.
        let halted = self.halt(Some(pid));
        let outcome = self.change_halted_debug_registers(pid, change);
        if !halted.is_empty() {
            self.unhalt(&halted);
        }
        outcome
    }

    fn change_halted_debug_registers(
        &mut self,
        pid: Pid,
        change: impl FnOnce(&mut DebugSlots) -> Result<()>,
    ) -> Result<()> {
        let (arch, sample) = (self.abi(pid)?.arch, self.any_tid(pid)?);
        let mut slots = match self.process(pid)?.debug_slots.clone() {
            Some(slots) => slots,
            None => debug::empty_slots(arch, sample).map_err(os_error("Cannot count the debug registers"))?,
        };
        change(&mut slots)?;
        let wanted = Some(slots).filter(|slots| slots.iter().next().is_some());
        if let Some(thread) = self.threads.get_mut(&sample).filter(|thread| thread.vfork.is_none()) {
            thread
                .arm(wanted.as_ref())
                .map_err(os_error("The kernel refuses this use of the debug registers"))?;
        }
        self.process(pid).map(|process| process.debug_slots = wanted)
    }
}
