//! Setting the program going, and what follows its stop: further steps, and breakpoints' commands.

use scry_debugger_core::{Event, ExitStatus, Run, Stop, StopCause, ThreadNumber};

use crate::app::App;
use crate::commands::run_hook;
use crate::error::{Error, Result};
use crate::script::{Input, Script};

/// Whether the next command waits for the program to stop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    Foreground,
    Background,
}

/// The run that is under way, or the last one.
#[derive(Default)]
pub(crate) struct Motion {
    /// No stop has come since the program was resumed.
    moving: bool,
    background: bool,
    /// The step to repeat, and how many more times.
    more_steps: Option<(Run, u64)>,
    /// The commands of the breakpoints that were just hit, yet to be run.
    due_commands: Option<Vec<String>>,
    running_commands: bool,
    /// How many times the program has been resumed.
    resumes: u64,
    /// The thread that was selected when it was last resumed.
    pub(crate) resumed_thread: Option<ThreadNumber>,
    /// The process has had more than one thread.
    pub(crate) has_had_threads: bool,
    pub(crate) last_stop: Option<Stop>,
    pub(crate) last_exit: Option<ExitStatus>,
    /// The history number of the value that the last `finish` returned.
    pub(crate) returned: Option<usize>,
}

impl Motion {
    /// Makes the next command wait for the stop of a program in the background.
    pub(crate) fn bring_to_foreground(&mut self) {
        (self.moving, self.background) = (true, false);
    }

    /// Whether the last stop only ends one of several steps.
    pub(crate) fn has_more_steps(&self) -> bool {
        self.more_steps.is_some()
    }

    /// Notes that nothing runs, so that no stop can come. Returns whether one was expected.
    pub(crate) fn give_up_waiting(&mut self) -> bool {
        std::mem::take(&mut self.moving)
    }
}

impl App {
    /// Sets the program going, `count` times over if it is a step, and returns at once.
    pub(crate) fn resume(&mut self, how: Run, count: u64, pace: Pace) -> Result<()> {
        self.deliver_events();
        self.debugger.resume(how.clone())?;
        let motion = &mut self.motion;
        motion.more_steps = (count > 1).then(|| (how, count - 1));
        motion.moving = true;
        motion.resumed_thread = self.debugger.selected_thread();
        motion.resumes += 1;
        // A breakpoint's commands carry on the run that hit it.
        if !motion.running_commands {
            motion.background = pace == Pace::Background;
        }
        Ok(())
    }

    /// Whether the program runs in the foreground, so that the next command must wait.
    pub(crate) fn is_waiting(&self) -> bool {
        self.motion.moving && !self.motion.background
    }

    /// Serves the front ends until the program, if it runs in the foreground, has stopped.
    pub(crate) fn wait_for_stop(&mut self) -> Result<()> {
        if !self.motion.moving {
            self.act_on_stop()?;
        }
        while self.is_waiting() {
            self.turn()?;
            if self.exit_status().is_some() {
                return Err(Error::Quit);
            }
        }
        Ok(())
    }

    /// Keeps track of an event, before any front end hears of it.
    pub(crate) fn note(&mut self, event: &Event) {
        let noted = match event {
            Event::Stopped(stop) => self.note_stop(stop),
            Event::ProcessStarted(_) => self.note_exit(None),
            Event::Exited { status, .. } => self.note_exit(Some(*status)),
            Event::ThreadCreated(number, _) => {
                self.motion.has_had_threads = number.0 > 1;
                Ok(())
            }
            _ => Ok(()),
        };
        self.report(noted);
    }

    fn note_stop(&mut self, stop: &Stop) -> Result<()> {
        self.motion.moving = false;
        self.motion.last_stop = Some(stop.clone());
        self.motion.returned = None;
        let more_steps = self.motion.more_steps.take();
        self.motion.due_commands = None;
        if let Some(hit) = stop.hits.first() {
            self.set_variable("_hit_bpnum", Some(hit.number.0.into()))?;
            self.set_variable("_hit_locno", Some(hit.location.map_or(1, |index| index as i64 + 1)))?;
        }
        if let StopCause::Finished { returned: Some(Ok(value)) } = &stop.cause {
            self.motion.returned = Some(self.scope()?.record(value)?);
        }
        // What follows the stop is only scheduled now, or the hook would set it off.
        let hooked = run_hook(self, "hook", "stop");
        self.motion.more_steps =
            more_steps.filter(|_| matches!(stop.cause, StopCause::Stepped) && stop.hits.is_empty());
        self.motion.due_commands = Some(stop.hits.iter().flat_map(|hit| hit.commands.clone()).collect());
        hooked
    }

    fn note_exit(&mut self, status: Option<ExitStatus>) -> Result<()> {
        self.motion.last_exit = status;
        self.motion.last_stop = None;
        self.motion.resumed_thread = None;
        self.motion.more_steps = None;
        let (code, signal) = match status {
            Some(ExitStatus::Code(code)) => (Some(code.into()), None),
            Some(ExitStatus::Signal(signal)) => (None, Some(signal.0.into())),
            None => (None, None),
        };
        self.set_variable("_exitcode", code)?;
        self.set_variable("_exitsignal", signal)
    }

    /// Takes the next step, or runs the commands of the breakpoints that were hit.
    pub(crate) fn act_on_stop(&mut self) -> Result<()> {
        if !self.motion.moving
            && let Some((how, count)) = self.motion.more_steps.take()
        {
            self.motion.due_commands = None;
            let pace = if self.motion.background { Pace::Background } else { Pace::Foreground };
            return self.resume(how, count, pace);
        }
        // A stop that comes while commands run waits for its turn, so that hits do not nest.
        while !self.motion.running_commands
            && let Some(lines) = self.motion.due_commands.take()
        {
            self.motion.running_commands = true;
            let result = self.with_input(Input::Script(Script::new(lines)), App::run_until_resumed);
            self.motion.running_commands = false;
            result?;
        }
        Ok(())
    }

    /// Runs a breakpoint's commands. Those after one that resumes the program would be out of place.
    fn run_until_resumed(&mut self) -> Result<()> {
        let resumes = self.motion.resumes;
        while self.motion.resumes == resumes
            && let Some(line) = self.next_script_line()
        {
            if line != "silent" {
                self.check_interrupt()?;
                self.execute(&line)?;
            }
        }
        Ok(())
    }
}
