//! The terminal that a launched program uses: one of our making, or the server's own.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::termios;
use nix::unistd;
use scry_target_api::Pid;

/// A terminal holds less than these many reads. The limit keeps a program that never stops writing
/// from keeping us.
const READS_AT_ONCE: usize = 32;
const READ_SIZE: usize = 4096;

/// A pseudo-terminal, whose traffic the server relays to the client.
pub(super) struct RelayedTerminal {
    master: File,
    /// Held open, or the master would report a hang-up whenever the program had closed its side.
    slave: OwnedFd,
}

impl RelayedTerminal {
    /// With `raw`, bytes pass unchanged.
    pub(super) fn open(raw: bool) -> io::Result<RelayedTerminal> {
        let nix::pty::OpenptyResult { master, slave } = nix::pty::openpty(None, None)?;
        for side in [&master, &slave] {
            fcntl(side, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        if raw {
            let mut settings = termios::tcgetattr(&slave)?;
            termios::cfmakeraw(&mut settings);
            termios::tcsetattr(&slave, termios::SetArg::TCSANOW, &settings)?;
        }
        Ok(RelayedTerminal { master: master.into(), slave })
    }

    pub(super) fn path(&self) -> io::Result<PathBuf> {
        Ok(unistd::ttyname(&self.slave)?)
    }

    /// What the program has written, in pieces that each fit a packet.
    pub(super) fn take_output(&mut self) -> Vec<Vec<u8>> {
        let read = || {
            let mut buffer = [0; READ_SIZE];
            self.master
                .read(&mut buffer)
                .ok()
                .filter(|&count| count > 0)
                .map(|count| buffer[..count].to_vec())
        };
        std::iter::from_fn(read).take(READS_AT_ONCE).collect()
    }

    pub(super) fn send_input(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.master.write_all(bytes)
    }
}

impl AsFd for RelayedTerminal {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.master.as_fd()
    }
}

/// The server's terminal, lent to a program so that it can read from it. Dropping takes it back.
pub(super) struct Foreground(());

impl Foreground {
    /// `None` if the terminal is not ours to lend.
    pub(super) fn lend(pid: Pid) -> Option<Foreground> {
        let is_ours = unistd::tcgetpgrp(io::stdin()) == Ok(unistd::getpgrp());
        (is_ours && set_foreground(unistd::Pid::from_raw(pid.0 as i32)).is_ok()).then(|| Foreground(()))
    }
}

impl Drop for Foreground {
    fn drop(&mut self) {
        let _ = set_foreground(unistd::getpgrp());
    }
}

fn set_foreground(group: unistd::Pid) -> nix::Result<()> {
    // From the background, this call would otherwise stop us.
    let mask = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let result = unistd::tcsetpgrp(io::stdin(), group);
    mask.thread_set_mask().and(result)
}
