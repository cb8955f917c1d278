//! The debugger's one loop.
//!
//! One thread owns the engine and serves every front end. Each turn of the loop lets the front ends handle
//! the input that has arrived, then blocks in the engine until the program does something or a reader
//! thread wakes it. A command that sets the program going returns at once. Whoever must wait for the stop,
//! such as a command file, turns the loop meanwhile, so the other front ends are never locked out.

use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::Mutex;

use scry_debugger_core::{BreakpointNumber, Debugger, Debuginfod, Event, LoadAddress};

use crate::commands::remote::Remote;
use crate::commands::{Displays, Examined, Listing, Skips, UserCommands};
use crate::error::{Error, Result};
use crate::motion::Motion;
use crate::output::{Capture, Output, Sink};
use crate::script::Input;
use crate::settings::Settings;
use crate::terminal::{Handover, Terminal};
use crate::{progress, signals};

/// A way for a person or a program to drive the debugger.
///
/// Its methods can be re-entered through any call into [`App`], which is why they take `&self`.
pub(crate) trait FrontEnd {
    /// Starts taking input. Until then it only reports.
    fn listen(&self, app: &mut App) -> Result<()>;

    /// Handles input that has arrived, without blocking. Returns whether there was any.
    fn serve(&self, app: &mut App) -> bool;

    /// Hears of something that happened, whichever front end caused it.
    fn event(&self, app: &mut App, event: &Event);

    /// Hears that the user has written to the program's memory.
    fn memory_written(&self, _app: &App, _start: LoadAddress, _length: usize) {}
}

/// The engine, and all that the front ends share.
pub(crate) struct App {
    pub(crate) debugger: Debugger,
    pub(crate) out: Output,
    pub(crate) terminal: Rc<Terminal>,
    pub(crate) settings: Settings,
    pub(crate) batch: bool,
    pub(crate) motion: Motion,
    /// The breakpoint that was set last.
    pub(crate) last_breakpoint: Option<BreakpointNumber>,
    pub(crate) displays: Displays,
    pub(crate) skips: Skips,
    pub(crate) examined: Examined,
    pub(crate) listing: Listing,
    pub(crate) remote: Remote,
    pub(crate) user_commands: UserCommands,
    /// Where the commands under way came from, the innermost last.
    pub(crate) inputs: Vec<Input>,
    /// How many commands are under way, one inside another.
    pub(crate) depth: usize,
    /// The commands of the command line are being run.
    pub(crate) running_flags: bool,
    /// The user has been told how to see the frames that a backtrace folds.
    pub(crate) has_explained_folds: bool,
    /// What an empty line at the prompt stands for.
    pub(crate) repeat: String,
    front_ends: Vec<Rc<dyn FrontEnd>>,
    exit: Option<u8>,
}

/// What the last panic said, and where.
static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

impl App {
    pub(crate) fn new(sink: Box<dyn Sink>, batch: bool) -> Result<App> {
        let out = Output::new(sink);
        let terminal = Rc::new(Terminal::new());
        let mut debugger =
            Debugger::new(Box::new(Handover { terminal: terminal.clone(), out: out.clone() }))?;
        signals::install(debugger.interrupter());
        progress::install(&mut debugger);
        debugger.settings.symbols.debuginfod = Debuginfod::from_env();
        let usual_hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if let Ok(mut last) = LAST_PANIC.lock() {
                *last = panic.to_string().replace('\n', " ");
            }
            if std::env::var_os("RUST_BACKTRACE").is_some() {
                usual_hook(panic);
            }
        }));
        Ok(App {
            debugger,
            settings: Settings::new(batch),
            out,
            terminal,
            batch,
            motion: Motion::default(),
            last_breakpoint: None,
            displays: Displays::default(),
            examined: Examined::default(),
            listing: Listing::default(),
            remote: Remote::default(),
            user_commands: UserCommands::default(),
            inputs: Vec::new(),
            depth: 0,
            running_flags: false,
            has_explained_folds: false,
            skips: Skips::default(),
            repeat: String::new(),
            front_ends: Vec::new(),
            exit: None,
        })
    }

    pub(crate) fn add_front_end(&mut self, front_end: Rc<dyn FrontEnd>) {
        self.front_ends.push(front_end);
    }

    /// Serves the front ends until one asks to exit.
    pub(crate) fn serve(&mut self) {
        while self.exit_status().is_none() {
            let result = self.guarded(App::turn);
            self.report(result);
        }
    }

    /// One turn of the loop.
    pub(crate) fn turn(&mut self) -> Result<()> {
        self.debugger.notice_overwritten_files();
        let mut served = false;
        for front_end in self.front_ends.clone() {
            served |= front_end.serve(self);
        }
        if served || self.exit_status().is_some() {
            self.deliver_events();
        } else {
            self.out.flush();
            let events = self.debugger.poll();
            if events.is_empty() && !self.debugger.is_running() && !self.motion.give_up_waiting() {
                self.debugger.wait_for_wake();
            }
            self.deliver(events);
        }
        self.act_on_stop()
    }

    /// Tells the front ends of the events that the engine has queued.
    pub(crate) fn deliver_events(&mut self) {
        let events = self.debugger.take_events();
        self.deliver(events);
    }

    fn deliver(&mut self, events: Vec<Event>) {
        for (start, length) in self.debugger.take_writes() {
            self.front_ends.iter().for_each(|front_end| front_end.memory_written(self, start, length));
        }
        for event in events {
            self.note(&event);
            for front_end in self.front_ends.clone() {
                front_end.event(self, &event);
            }
        }
    }

    /// Runs one line, and waits for the program to stop if the line set it going.
    pub(crate) fn run_line(&mut self, line: &str) -> Result<()> {
        self.execute(line)?;
        self.wait_for_stop()?;
        self.check_interrupt()
    }

    /// Fails if the user has pressed Ctrl-C, or the debugger is exiting. Long loops call this.
    pub(crate) fn check_interrupt(&mut self) -> Result<()> {
        let interrupted = !self.debugger.is_running() && self.debugger.take_interrupt();
        if interrupted || self.exit_status().is_some() { Err(Error::Quit) } else { Ok(()) }
    }

    /// Runs `work`, and returns what it printed instead of showing it.
    pub(crate) fn capture<T>(&mut self, work: impl FnOnce(&mut App) -> T) -> (T, String) {
        let capture = Capture::default();
        let _diversion = self.out.divert(Box::new(capture.clone()));
        (work(self), capture.take())
    }

    /// Runs `work`, turning a panic into a failure: a bug must not cost the user their stopped program.
    pub(crate) fn guarded<T>(&mut self, work: impl FnOnce(&mut App) -> Result<T>) -> Result<T> {
        let (inputs, depth) = (self.inputs.len(), self.depth);
        panic::catch_unwind(AssertUnwindSafe(|| work(self))).unwrap_or_else(|_| {
            self.inputs.truncate(inputs);
            self.depth = depth;
            self.motion = Motion::default();
            self.terminal.take_back();
            let panic = LAST_PANIC.lock().map(|last| last.clone()).unwrap_or_default();
            bail!("Internal error in Scry, which {panic}\nThe command was abandoned. Please report this bug.")
        })
    }

    /// Prints a failure. Returns whether there was none.
    pub(crate) fn report(&mut self, result: Result<()>) -> bool {
        if result.is_err() && !self.debugger.is_running() {
            // If Ctrl-C caused the failure, it has now been acted on.
            self.debugger.take_interrupt();
        }
        match &result {
            Err(Error::Quit) if self.exit_status().is_some() => {}
            Err(error) => self.out.error(error),
            Ok(()) => {}
        }
        result.is_ok()
    }

    /// Ends the loop once the current command returns.
    pub(crate) fn exit(&mut self, status: u8) {
        self.exit = Some(status);
    }

    /// Kills a program that was launched, lets go of one that was attached to, and tidies the terminal.
    pub(crate) fn shut_down(mut self) {
        self.out.flush();
        self.debugger.leak_stacks();
        if let Some(process) = self.debugger.process().filter(|process| process.live) {
            let released = if process.attached { self.debugger.detach() } else { self.debugger.kill() };
            self.deliver_events();
            self.report(released.map_err(Error::from));
        }
        self.out.flush();
        self.terminal.take_back();
        self.terminal.restore_modes();
        // Freeing the symbols of a large program would only delay the exit.
        self.debugger.disconnect();
        std::mem::forget(self);
    }

    /// The status to exit with, once that has been asked for.
    pub(crate) fn exit_status(&self) -> Option<u8> {
        self.exit.or_else(signals::requested_exit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_ends_one_command_and_leaves_the_rest_as_it_was() {
        let shown = Capture::default();
        let mut app = App::new(Box::new(shown.clone()), true).unwrap();
        app.run_line("set $kept = 7").unwrap();
        let result: Result<()> = app.guarded(|app| app.nested(|app| app.capture(|_| panic!("on purpose")).0));
        assert!(result.unwrap_err().to_string().contains("on purpose"));
        app.run_line("print $kept").unwrap();
        assert_eq!((shown.take().as_str(), app.depth), ("$1 = 7\n", 0));
    }
}
