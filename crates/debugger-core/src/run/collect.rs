//! Takes in what the backend reports, and keeps the list of threads.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use scry_target_api::{Event as TargetEvent, Stop, StopReason, ThreadId};

use super::{Pace, Solo};
use crate::{Debugger, Error, Event, Flow, Result, StopCause, ThreadNumber};

/// How long threads get to stop. One that takes longer is stuck in the kernel, or behind a dead link.
const PAUSE_TIMEOUT: Duration = Duration::from_secs(10);

impl Debugger {
    /// Waits for the backend's next events, a wake or the timeout.
    pub(super) fn collect(&mut self, timeout: Option<Duration>) -> Result<()> {
        let events = self.target.link()?.0.wait(Some(self.interrupter.fd()), timeout)?;
        self.absorb(events)
    }

    /// The same, deaf to wakes.
    pub(super) fn collect_undisturbed(&mut self, timeout: Duration) -> Result<()> {
        let events = self.target.link()?.0.wait(None, Some(timeout))?;
        self.absorb(events)
    }

    /// Stops every executing thread. They still count as running, and the next `drive` carries on.
    pub(crate) fn pause_threads(&mut self) -> Result<()> {
        if !self.is_executing() {
            return Ok(());
        }
        self.stop_singly(false)?;
        self.target.link()?.0.interrupt(None)?;
        let deadline = Instant::now() + PAUSE_TIMEOUT;
        while self.is_executing() {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                return Err(Error::Other(format!("The program did not stop within {PAUSE_TIMEOUT:?}.")));
            };
            self.collect_undisturbed(left)?;
        }
        Ok(())
    }

    fn absorb(&mut self, events: Vec<TargetEvent>) -> Result<()> {
        let (mut any_stopped, mut none_running, mut replaced) = (false, false, false);
        for event in events {
            let Some(pid) = self.process().map(|process| process.pid) else { break };
            match event {
                TargetEvent::Stopped(stop) if stop.thread.pid == pid => {
                    any_stopped = true;
                    replaced |= stop.reason == StopReason::Exec;
                    self.queue_stop(stop)?;
                }
                TargetEvent::ThreadCreated(id) if id.pid == pid => drop(self.thread_number(id)?),
                TargetEvent::ThreadExited(id) => {
                    let was_running = self.is_running() && !self.is_calling();
                    self.remove_thread(id)?;
                    let others_usable = self.run.non_stop && self.target.threads().next().is_some();
                    self.run.winding_down |= was_running && !self.is_running() && !others_usable;
                }
                TargetEvent::Exited(ended, status) if ended == pid => {
                    self.release_vfork_parent()?;
                    self.end_process(Event::Exited { pid, status });
                }
                TargetEvent::NotPassed(id) => {
                    let thread = self.thread_number(id)?;
                    let pc = self.target.pc(thread).ok();
                    let control = self.control(thread)?;
                    (control.arrived_at, control.pass_refused) = (pc, true);
                }
                TargetEvent::NoneRunning => none_running = true,
                TargetEvent::Output(bytes) => self.events.push(Event::Output(bytes)),
                // The other side of a fork, which is only being held.
                TargetEvent::Stopped(_) | TargetEvent::ThreadCreated(_) | TargetEvent::Exited(..) => {}
            }
        }
        if none_running || replaced || any_stopped && !self.run.stops_singly {
            self.target.threads_mut().for_each(|thread| thread.control.executing = None);
            if let Some(solo) = self.run.solo.as_ref().filter(|solo| solo.passed_address().is_some()) {
                self.end_solo(solo.thread())?;
            }
        }
        let in_motion = self.target.threads().any(|thread| thread.control.executing.is_some());
        if none_running || any_stopped {
            self.run.all_execute = false;
            self.run.new_threads_execute &= in_motion;
        }
        self.target.in_motion = in_motion || self.run.new_threads_execute;
        self.bury_threads();
        let survivor = self.target.threads().next().map(|thread| thread.number);
        match survivor {
            Some(thread) if none_running && std::mem::take(&mut self.run.winding_down) => {
                self.stop(thread, StopCause::ThreadEnded, Vec::new())
            }
            _ => Ok(()),
        }
    }

    fn queue_stop(&mut self, Stop { thread: id, reason }: Stop) -> Result<()> {
        let thread = self.thread_number(id)?;
        let reason = self.interpret_stop(thread, reason);
        let control = self.control(thread)?;
        let pace = control.executing.take().unwrap_or(Pace::Free);
        control.enters_syscall |= matches!(reason, StopReason::SyscallEntry(_));
        if reason == StopReason::Exec {
            // The traps are gone, and must not be put back into the new program.
            self.run.solo = None;
            self.forget_traps();
        }
        if let Some(solo) = self.run.solo.as_ref().filter(|solo| solo.thread() == thread)
            && let Some(address) = solo.passed_address()
        {
            if let Solo::OutOfLine(_, copied) = solo {
                self.rehome_fault(thread, &copied.clone(), reason)?;
            }
            self.end_solo(thread)?;
            if self.has_passed(thread, address, reason) {
                self.control(thread)?.arrived_at = None;
            }
        }
        // A thread that only stepped to get past a breakpoint has nothing to say.
        let is_idle = (reason, pace) == (StopReason::Stepped, Pace::Free) && !self.target.board.is_bare;
        if reason != StopReason::Interrupted && !is_idle {
            self.control(thread)?.queued = true;
            self.run.queue.push_back((thread, reason, pace));
        }
        Ok(())
    }

    /// Whether the instruction under a breakpoint has run to its end.
    fn has_passed(
        &mut self,
        thread: ThreadNumber,
        address: scry_target_api::LoadAddress,
        reason: StopReason,
    ) -> bool {
        // The pc stays put after a jump to itself, and during an x86 `rep` instruction.
        self.target.pc(thread).ok() != Some(address)
            || reason == StopReason::Stepped
                && self
                    .target
                    .instruction_at(address)
                    .is_ok_and(|instruction| instruction.flow != Flow::Other)
    }

    /// Undoes what was done to the program's code for `thread`'s sake, if anything was.
    pub(super) fn end_solo(&mut self, thread: ThreadNumber) -> Result<()> {
        match self.run.solo.take_if(|solo| solo.thread() == thread) {
            // This fails only if the process is dying, and the rest of the batch of events must not be lost.
            Some(Solo::OutOfLine(_, copied)) => self.leave_copy(thread, &copied).or(Ok(())),
            Some(lifted) => self.set_traps_inserted(lifted.passed_address(), true),
            None => Ok(()),
        }
    }

    /// Counts a thread that has been killed as executing, so that its end is waited for.
    pub(super) fn await_end_of(&mut self, id: ThreadId) -> bool {
        let thread = self.target.threads_mut().find(|thread| thread.id == id);
        let was_paused = thread.is_some_and(|thread| thread.control.executing.replace(Pace::Free).is_none());
        self.target.in_motion |= was_paused;
        was_paused
    }

    /// The number of a thread, which is announced if it is new.
    pub(crate) fn thread_number(&mut self, id: ThreadId) -> Result<ThreadNumber> {
        let threads = &mut self.target.process.as_mut().ok_or(Error::NoProcess)?.threads;
        if let Some(number) = threads.number_of(id) {
            return Ok(number);
        }
        let thread = threads.add(id, self.run.generation);
        thread.control.running = self.run.new_threads_run;
        thread.control.executing = self.run.new_threads_execute.then_some(Pace::Free);
        self.events.push(Event::ThreadCreated(thread.number, id));
        Ok(thread.number)
    }

    pub(super) fn remove_thread(&mut self, id: ThreadId) -> Result<()> {
        let Some(number) = self.target.process.as_ref().and_then(|process| process.threads.number_of(id))
        else {
            return Ok(());
        };
        let Some(thread) = self.target.process.as_mut().and_then(|process| process.threads.remove(number))
        else {
            return Ok(());
        };
        self.events.push(Event::ThreadExited(number, id));
        if thread.control.queued {
            self.run.queue.retain(|&(queued, ..)| queued != number);
        }
        self.end_solo(number)?;
        self.run.departed.push((number, thread.control.plans));
        Ok(())
    }

    /// Clears up after threads that have been removed. This may pause the program, so it cannot be done
    /// in the middle of a batch of events.
    pub(super) fn bury_threads(&mut self) {
        while let Some((number, plans)) = self.run.departed.pop() {
            self.release_plans(plans);
            self.forget_thread_breakpoints(number);
        }
    }

    /// Catches up with a backend that does not announce threads.
    pub(crate) fn refresh_threads(&mut self) -> Result<()> {
        let askable = self.target.process.is_some() && (self.run.non_stop || !self.is_executing());
        let known = self.run.threads_listed && !self.is_executing();
        if askable && !known && !self.target.capabilities().thread_events {
            self.list_threads()?;
        }
        Ok(())
    }

    pub(crate) fn list_threads(&mut self) -> Result<()> {
        let (backend, pid) = self.target.link()?;
        let listed = backend.threads(pid)?;
        let living: HashSet<_> = listed.iter().collect();
        let gone: Vec<_> =
            self.target.threads().map(|thread| thread.id).filter(|id| !living.contains(id)).collect();
        for id in gone {
            self.remove_thread(id)?;
        }
        for id in listed {
            self.thread_number(id)?;
        }
        self.bury_threads();
        self.run.threads_listed = true;
        Ok(())
    }
}
