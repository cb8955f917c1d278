//! Signals, numbered as Linux numbers them on x86 and ARM. Other backends translate.

use std::fmt;

/// A signal in Linux's numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Signal(pub u8);

macro_rules! named_signals {
    ($($number:literal $name:ident $meaning:literal,)*) => {
        impl Signal {
            $(#[doc = $meaning] pub const $name: Signal = Signal($number);)*
        }
        const NAMED: &[(Signal, &str, &str)] = &[$((Signal::$name, stringify!($name), $meaning),)*];
    };
}

named_signals! {
    1 SIGHUP "Hangup", 2 SIGINT "Interrupt", 3 SIGQUIT "Quit", 4 SIGILL "Illegal instruction",
    5 SIGTRAP "Trace/breakpoint trap", 6 SIGABRT "Aborted", 7 SIGBUS "Bus error",
    8 SIGFPE "Arithmetic exception", 9 SIGKILL "Killed", 10 SIGUSR1 "User defined signal 1",
    11 SIGSEGV "Segmentation fault", 12 SIGUSR2 "User defined signal 2", 13 SIGPIPE "Broken pipe",
    14 SIGALRM "Alarm clock", 15 SIGTERM "Terminated", 16 SIGSTKFLT "Stack fault",
    17 SIGCHLD "Child status changed", 18 SIGCONT "Continued", 19 SIGSTOP "Stopped (signal)",
    20 SIGTSTP "Stopped (user)", 21 SIGTTIN "Stopped (tty input)", 22 SIGTTOU "Stopped (tty output)",
    23 SIGURG "Urgent I/O condition", 24 SIGXCPU "CPU time limit exceeded",
    25 SIGXFSZ "File size limit exceeded", 26 SIGVTALRM "Virtual timer expired",
    27 SIGPROF "Profiling timer expired", 28 SIGWINCH "Window size changed", 29 SIGIO "I/O possible",
    30 SIGPWR "Power fail/restart", 31 SIGSYS "Bad system call",
}

impl Signal {
    /// Every signal, real-time ones included.
    pub fn all() -> impl Iterator<Item = Signal> {
        (1..=64).map(Signal)
    }

    /// The signal that prints as `name`, such as `SIGINT` or `SIG40`.
    pub fn from_name(name: &str) -> Option<Signal> {
        Signal::all().find(|signal| signal.to_string() == name)
    }

    /// A few words on what the signal means.
    pub fn meaning(self) -> String {
        self.entry().map_or_else(|| format!("Real-time event {}", self.0), |entry| entry.2.to_owned())
    }

    fn entry(self) -> Option<&'static (Signal, &'static str, &'static str)> {
        NAMED.iter().find(|entry| entry.0 == self)
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.entry() {
            Some(entry) => f.pad(entry.1),
            None => f.pad(&format!("SIG{}", self.0)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cover_classic_and_real_time_signals() {
        assert_eq!(Signal::from_name("SIGSEGV"), Some(Signal(11)));
        assert_eq!(Signal::from_name("SIG40"), Some(Signal(40)));
        assert_eq!(Signal::from_name("SIG11"), None);
        assert_eq!(Signal(40).meaning(), "Real-time event 40");
    }
}
