//! Following a process through fork, vfork and exec.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use scry_target_api::{Pid, Signal, StopReason, ThreadId};

use super::Solo;
use crate::{Debugger, Error, Event, FollowFork, Result, ThreadNumber};

/// A process, and the signals that its threads are owed.
pub(super) type HeldProcess = (Pid, Vec<(ThreadId, Signal)>);

#[derive(Clone, Copy)]
pub(super) struct Fork {
    pub(super) child: ThreadId,
    pub(super) vfork: bool,
}

impl Debugger {
    /// Lets one side of a fork go, without Scry's traps.
    pub(super) fn follow_fork(&mut self, thread: ThreadNumber, fork: Fork) -> Result<()> {
        let followed_child = self.settings.follow_fork == FollowFork::Child && !self.is_calling();
        if followed_child || fork.vfork {
            self.pause_threads()?;
            self.reset_conditions()?;
        }
        self.remove_inherited_patches(fork.child.pid)?;
        let (parent, child) = (self.target.link()?.1, fork.child.pid);
        self.events.push(Event::Forked { parent, child, vfork: fork.vfork, followed_child });
        if followed_child {
            return self.follow_child(thread, fork);
        }
        if fork.vfork {
            // The child runs in the parent's memory, where no trap may be until it is done.
            self.set_traps_inserted(None, false)?;
            self.run.solo = Some(Solo::UntilVforkDone(thread));
        } else if let Some(call) = &self.run.call {
            // The child has nowhere to return to, and would run the program again from its entry point.
            let (back, machine) = (call.back, self.target.description()?);
            let trap = self.target.trap_form(back).unwrap_or_default().bytes(machine.arch, machine.os);
            self.target.link()?.0.write_memory(child, back, trap)?;
        }
        Ok(self.target.link()?.0.detach(child, &[])?)
    }

    /// Waits a moment for any vfork of another thread's, so that `caller` can have traps for a call.
    pub(super) fn await_vfork(&mut self, caller: ThreadNumber) -> Result<()> {
        const PATIENCE: Duration = Duration::from_secs(3);
        let Some(Solo::UntilVforkDone(forker)) = self.run.solo else { return Ok(()) };
        if forker == caller {
            return Ok(());
        }
        if !self.control(forker)?.queued {
            self.resume_alone(forker)?;
            let deadline = Instant::now() + PATIENCE;
            while self.is_executing()
                && let Some(left) = deadline.checked_duration_since(Instant::now())
            {
                self.collect_undisturbed(left)?;
            }
            self.pause_threads()?;
            if !self.is_running() {
                self.host.program_stopped();
            }
        }
        self.end_finished_vfork(forker).map(drop)
    }

    /// Sees to the end of a vfork, if that has been reported, for a thread whose stops are not being dispatched.
    pub(super) fn end_finished_vfork(&mut self, forker: ThreadNumber) -> Result<bool> {
        let is_done =
            |stop: &(ThreadNumber, StopReason, _)| (stop.0, stop.1) == (forker, StopReason::VforkDone);
        let Some(index) = self.run.queue.iter().position(is_done) else { return Ok(false) };
        self.run.queue.remove(index);
        self.control(forker)?.queued = false;
        self.end_solo(forker).map(|()| true)
    }

    /// Whether a thread has made a child that has yet to be let go, or that it still waits for in vfork.
    pub(super) fn is_forking(&mut self, thread: ThreadNumber) -> bool {
        let forks = |reason| matches!(reason, StopReason::Fork(_) | StopReason::Vfork(_));
        matches!(self.run.solo, Some(Solo::UntilVforkDone(forker)) if forker == thread)
            || self.run.queue.iter().any(|stop| stop.0 == thread && forks(stop.1))
            || self.control(thread).is_ok_and(|control| control.fork.is_some())
    }

    fn follow_child(&mut self, forker: ThreadNumber, fork: Fork) -> Result<()> {
        // Debug registers are not inherited, so they are cleared here and set again in the child.
        self.set_watchpoints_inserted(false);
        let signals = self.owed_signals();
        self.release_held_processes()?;
        let (backend, parent) = self.target.link()?;
        if fork.vfork {
            self.run.vfork_parent = Some((parent, signals));
        } else {
            backend.detach(parent, &signals)?;
        }
        self.target.process.as_mut().ok_or(Error::NoProcess)?.info.pid = fork.child.pid;
        self.target.forget_state();
        // The child is a copy of the forking thread, so it carries on with that thread's step.
        let control = std::mem::take(self.control(forker)?);
        let child = self.thread_number(fork.child)?;
        *self.control(child)? = control;
        self.move_thread_breakpoints(forker, child);
        self.keep_only(child)?;
        self.set_traps_inserted(None, true)?;
        self.set_watchpoints_inserted(true);
        Ok(())
    }

    /// Starts afresh with the program that the process now runs, and returns its path.
    pub(super) fn follow_exec(&mut self, thread: ThreadNumber) -> Result<PathBuf> {
        self.release_vfork_parent()?;
        self.keep_only(thread)?;
        let control = self.control(thread)?;
        *control = super::Control { running: control.running, ..Default::default() };
        let (backend, pid) = self.target.link()?;
        let (description, program) =
            (backend.description(pid)?, backend.executable_path(pid).unwrap_or_default());
        self.target.process.as_mut().ok_or(Error::NoProcess)?.description = description;
        self.events.push(Event::Executed { pid, program: program.clone() });
        self.set_executable(None);
        self.locate_modules()?;
        Ok(program)
    }

    fn keep_only(&mut self, survivor: ThreadNumber) -> Result<()> {
        let others = self.target.threads().filter(|thread| thread.number != survivor);
        for id in others.map(|thread| thread.id).collect::<Vec<_>>() {
            self.remove_thread(id)?;
        }
        self.bury_threads();
        self.select_thread(survivor)
    }

    /// Lets a vfork's parent go, now that its memory is its own again.
    pub(super) fn release_vfork_parent(&mut self) -> Result<()> {
        match self.run.vfork_parent.take() {
            Some((parent, signals)) => Ok(self.target.link()?.0.detach(parent, &signals)?),
            None => Ok(()),
        }
    }

    pub(crate) fn release_held_processes(&mut self) -> Result<()> {
        for (pid, signals) in self.take_held_processes() {
            self.remove_inherited_patches(pid)?;
            self.target.link()?.0.detach(pid, &signals)?;
        }
        Ok(())
    }

    /// The other sides of forks, which are traced and stopped. The caller must let them go or kill them.
    pub(crate) fn take_held_processes(&mut self) -> Vec<HeldProcess> {
        let reported =
            self.target.threads_mut().filter_map(|thread| Some(thread.control.fork.take()?.child.pid));
        let queued = self.run.queue.iter().filter_map(|(_, reason, _)| match reason {
            StopReason::Fork(child) | StopReason::Vfork(child) => Some(child.pid),
            _ => None,
        });
        reported.chain(queued).map(|pid| (pid, Vec::new())).chain(self.run.vfork_parent.take()).collect()
    }
}
