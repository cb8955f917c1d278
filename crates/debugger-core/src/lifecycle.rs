//! Getting a program to debug, and letting go of it.

use std::path::Path;

use scry_target_api::{Backend, Pid, StopReason, ThreadId};

use crate::target::{Process, Threads};
use crate::{Debugger, Error, Event, ProcessInfo, Result, StopCause};

impl Debugger {
    /// Makes `path` the program. If there is a process, it is taken to be running that program.
    pub fn load_program(&mut self, path: &Path) -> Result<()> {
        let path = crate::loader::absolute(path)?;
        let module = self.open_module(&path)?;
        self.loader.program = Some(path);
        self.target.board.firmware = None;
        if self.target.process.is_none() {
            self.set_executable(Some(module));
            return Ok(());
        }
        self.hold_breakpoints();
        self.set_executable(Some(module));
        self.locate_modules()
    }

    /// Forgets the program and its symbols.
    pub fn unload_program(&mut self) {
        (self.loader.program, self.target.board.firmware) = (None, None);
        self.set_executable(None);
    }

    /// The program that `launch` would start.
    pub fn program_path(&self) -> Option<&Path> {
        self.loader.program.as_deref()
    }

    /// The process being debugged.
    pub fn process(&self) -> Option<ProcessInfo> {
        self.target.process.as_ref().map(|process| process.info)
    }

    /// The backend in use.
    pub fn backend(&mut self) -> Option<&mut dyn Backend> {
        Some(self.target.backend.as_mut()?.as_mut())
    }

    /// Uses `backend` from now on, after letting go of any process. If it holds a process, that one is
    /// now being debugged.
    pub fn connect(&mut self, mut backend: Box<dyn Backend>) -> Result<()> {
        let initial = backend.initial_stop()?;
        let attached = initial.is_some_and(|stop| backend.was_attached(stop.thread.pid));
        self.release_process()?;
        self.target.backend = Some(backend);
        let Some(stop) = initial else { return Ok(()) };
        self.adopt_process(stop.thread, attached)?;
        match stop.reason {
            StopReason::Signal(signal) if !self.target.is_live() => self.report(StopCause::Signal(signal)),
            _ => self.report_stop(),
        }
    }

    /// Leaks the frames that have been unwound. For a caller about to exit, since a deep stack is slow to free.
    pub fn leak_stacks(&mut self) {
        self.target.threads_mut().for_each(|thread| std::mem::forget(std::mem::take(&mut thread.stack)));
    }

    /// Drops the backend, and leaves its process as it is, without Scry's breakpoints.
    pub fn disconnect(&mut self) {
        self.remove_all_traps();
        self.forget_process();
        self.target.backend = None;
    }

    /// Starts the program afresh, and leaves it stopped before its first instruction.
    pub fn launch(&mut self) -> Result<()> {
        if self.target.is_live() {
            self.kill()?;
        }
        let mut config = self.settings.launch.clone();
        if let Some(path) = self.loader.program.clone() {
            // Reopening notices a rebuild, and undoes an exec.
            self.load_program(&path)?;
            if self.target.capabilities().native {
                config.program = path;
            }
        } else if self.target.capabilities().native {
            return Err(Error::other("No executable file specified.\nUse the \"file\" command."));
        }
        let thread = self.backend().ok_or(Error::NoProcess)?.launch(&config)?;
        self.adopt_process(thread, false)
    }

    /// Debugs a running process.
    pub fn attach(&mut self, pid: Pid) -> Result<()> {
        self.release_process()?;
        let thread = self.backend().ok_or(Error::NoProcess)?.attach(pid)?;
        if self.loader.program.is_none() {
            // It was the last process's, and this one may run another.
            self.set_executable(None);
        }
        self.adopt_process(thread, true)?;
        self.report_stop()
    }

    /// Queues a stop for a program that has been launched and not yet resumed.
    pub fn report_stop(&mut self) -> Result<()> {
        self.report(StopCause::Opened)
    }

    /// Lets the process run on its own, with every signal that it is owed.
    pub fn detach(&mut self) -> Result<()> {
        let pid = self.process().ok_or(Error::NoProcess)?.pid;
        if self.target.is_live() {
            self.pause_threads()?;
            self.remove_patches()?;
        }
        if self.target.process.is_none() {
            return Ok(()); // It ended while being paused.
        }
        let signals = self.owed_signals();
        self.release_held_processes()?;
        self.target.link()?.0.detach(pid, &signals)?;
        self.end_process(Event::Detached(pid));
        Ok(())
    }

    /// Ends the process.
    pub fn kill(&mut self) -> Result<()> {
        if !self.target.is_live() {
            return Err(Error::NoProcess);
        }
        let held = self.take_held_processes();
        let (backend, pid) = self.target.link()?;
        for (other, _) in held {
            backend.kill(other)?;
        }
        backend.kill(pid)?;
        self.end_process(Event::Killed(pid));
        Ok(())
    }

    /// Kills a process that Scry started, and detaches from any other.
    pub(crate) fn release_process(&mut self) -> Result<()> {
        match self.process() {
            None => Ok(()),
            Some(process) if process.attached => self.detach(),
            Some(_) => self.kill(),
        }
    }

    /// Says why the process is no longer being debugged, and forgets it.
    pub(crate) fn end_process(&mut self, why: Event) {
        self.events.push(why);
        self.forget_process();
        if !self.target.capabilities().launch {
            self.target.backend = None;
        }
    }

    fn forget_process(&mut self) {
        (self.target.process, self.target.in_motion) = (None, false);
        self.target.forget_state();
        self.target.board.forget_process();
        self.selection.thread = None;
        self.run.reset();
        self.target.masked.clear();
        self.forget_armed_breakpoints();
        self.host.program_stopped();
    }

    fn adopt_process(&mut self, thread: ThreadId, attached: bool) -> Result<()> {
        let capabilities = self.target.capabilities();
        let backend = self.backend().ok_or(Error::NoProcess)?;
        let description = backend.description(thread.pid)?;
        let info =
            ProcessInfo { pid: thread.pid, attached, live: capabilities.live, native: capabilities.native };
        self.target.process =
            Some(Process { info, description, threads: Threads::default(), windows_hooks: Vec::new() });
        self.target.forget_state();
        self.events.push(Event::ProcessStarted(thread.pid));
        if capabilities.live {
            self.choose_stop_mode()?;
        }
        self.survey_board()?;
        self.list_threads()?;
        let number = self.thread_number(thread)?;
        self.select_thread(number)?;
        self.reset_hit_counts();
        self.locate_modules()
    }

    fn report(&mut self, cause: StopCause) -> Result<()> {
        let thread = self.selected_thread().ok_or(Error::NoProcess)?;
        self.stop(thread, cause, Vec::new())
    }
}
