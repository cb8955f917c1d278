//! Sharing one terminal with the program.
//!
//! While the program runs it is the terminal's foreground job, with the modes that it last chose. So it
//! can read the keyboard, and Ctrl-C reaches it as a signal, which stops it. A program that is attached,
//! remote or on another terminal never gets ours: then Ctrl-C comes to the debugger, which interrupts it.

use std::cell::{Cell, RefCell};
use std::io::stdin;
use std::rc::Rc;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};
use nix::unistd::{Pid, getpgrp, getsid, tcgetpgrp, tcsetpgrp};
use scry_debugger_core::{Host, ProcessInfo};

use crate::output::Output;

/// What a program may change about a terminal.
#[derive(Clone)]
struct Modes {
    termios: Termios,
    /// Non-blocking mode is kept here, and shared by all who have the terminal open.
    flags: OFlag,
}

impl Modes {
    fn current() -> Option<Modes> {
        let flags = OFlag::from_bits_retain(fcntl(stdin(), FcntlArg::F_GETFL).ok()?);
        Some(Modes { termios: tcgetattr(stdin()).ok()?, flags })
    }

    fn apply(&self) {
        let _ = tcsetattr(stdin(), SetArg::TCSADRAIN, &self.termios);
        let _ = fcntl(stdin(), FcntlArg::F_SETFL(self.flags));
    }
}

/// The terminal as a program left it.
struct Job {
    process: Pid,
    /// The foreground group, which is another than the program's own if that is a shell.
    group: Pid,
    modes: Modes,
}

/// The terminal on standard input, if there is one.
pub(crate) struct Terminal {
    own_modes: Option<Modes>,
    job: RefCell<Option<Job>>,
    lent: Cell<bool>,
    /// The user is at the prompt, so a running program is in the background.
    reserved: Cell<bool>,
}

impl Terminal {
    pub(crate) fn new() -> Terminal {
        let own_modes = Modes::current();
        Terminal { own_modes, job: RefCell::new(None), lent: Cell::new(false), reserved: Cell::new(false) }
    }

    /// Keeps the terminal from the program, or stops doing so.
    pub(crate) fn reserve(&self, reserved: bool) {
        self.take_back();
        self.reserved.set(reserved);
    }

    fn lend(&self, process: Pid) {
        let Some(own_modes) = &self.own_modes else { return };
        if self.lent.get() || self.reserved.get() || !is_foreground() || getsid(Some(process)) != getsid(None)
        {
            return;
        }
        let mut job = self.job.borrow_mut();
        job.take_if(|job| job.process != process);
        let job = job.get_or_insert_with(|| Job {
            process,
            group: nix::unistd::getpgid(Some(process)).unwrap_or(process),
            modes: own_modes.clone(),
        });
        // A background job that touches its terminal is stopped, unless it blocks this signal.
        let _ = SigSet::from(Signal::SIGTTOU).thread_block();
        job.modes.apply();
        let _ = tcsetpgrp(stdin(), job.group);
        self.lent.set(true);
    }

    /// Makes the debugger the foreground job again.
    pub(crate) fn take_back(&self) {
        if !self.lent.replace(false) {
            return;
        }
        if let Some(job) = &mut *self.job.borrow_mut()
            && let (Ok(group), Some(modes)) = (tcgetpgrp(stdin()), Modes::current())
        {
            (job.group, job.modes) = (group, modes);
        }
        let _ = tcsetpgrp(stdin(), getpgrp());
        self.restore_modes();
        let _ = SigSet::from(Signal::SIGTTOU).thread_unblock();
    }

    /// Puts back the modes that the terminal had at start-up.
    pub(crate) fn restore_modes(&self) {
        if let Some(modes) = self.own_modes.as_ref().filter(|_| is_foreground()) {
            modes.apply();
        }
    }
}

fn is_foreground() -> bool {
    tcgetpgrp(stdin()) == Ok(getpgrp())
}

/// What the engine calls around each run of the program.
pub(crate) struct Handover {
    pub(crate) terminal: Rc<Terminal>,
    pub(crate) out: Output,
}

impl Host for Handover {
    fn program_runs(&mut self, process: ProcessInfo) {
        self.out.flush();
        if process.native && !process.attached {
            self.terminal.lend(Pid::from_raw(process.pid.0.cast_signed()));
        }
    }

    fn program_stopped(&mut self) {
        self.terminal.take_back();
    }
}
