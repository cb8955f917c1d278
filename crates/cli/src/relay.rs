//! Keeps the program off the standard streams while those carry a protocol.
//!
//! The protocol moves to private descriptors. What the program and shell commands then inherit is an
//! empty input, and for output a pseudo-terminal that a thread passes on. So nothing that they write can
//! pass for a message, and they cannot take a request.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{OutputFlags, SetArg, tcgetattr, tcsetattr};
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout};

use crate::error::Result;

/// More than a pseudo-terminal buffers, so that one drain ends even if the program never stops writing.
const DRAIN_LIMIT: u64 = 1 << 17;

type Deliver = Box<dyn FnMut(&[u8]) + Send>;

/// Passes on what is written to the standard output and error.
#[derive(Clone)]
pub(crate) struct Relay {
    terminal: Arc<File>,
    deliver: Arc<Mutex<Deliver>>,
}

/// Copies of the standard input and output that no child inherits.
pub(crate) fn private_streams() -> Result<(File, File)> {
    Ok((io::stdin().as_fd().try_clone_to_owned()?.into(), io::stdout().as_fd().try_clone_to_owned()?.into()))
}

impl Relay {
    /// Replaces the standard streams. `deliver` is called on any thread, in the order of the output.
    pub(crate) fn start(deliver: impl FnMut(&[u8]) + Send + 'static) -> Result<Relay> {
        let pty = nix::pty::openpty(None, None)?;
        fcntl(&pty.master, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        fcntl(&pty.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let mut modes = tcgetattr(&pty.slave)?;
        modes.output_flags.remove(OutputFlags::OPOST);
        tcsetattr(&pty.slave, SetArg::TCSANOW, &modes)?;
        dup2_stdin(File::open("/dev/null")?)?;
        dup2_stdout(&pty.slave)?;
        dup2_stderr(&pty.slave)?;

        let relay =
            Relay { terminal: Arc::new(pty.master.into()), deliver: Arc::new(Mutex::new(Box::new(deliver))) };
        let pump = relay.clone();
        std::thread::Builder::new().name("relay".into()).spawn(move || {
            loop {
                // A signal only makes it look again.
                let _ = poll(&mut [PollFd::new(pump.terminal.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE);
                pump.drain();
            }
        })?;
        Ok(relay)
    }

    /// Delivers what has been written so far, so that it comes before the report of a stop.
    pub(crate) fn drain(&self) {
        let Ok(mut deliver) = self.deliver.lock() else { return };
        let mut bytes = Vec::new();
        // This ends with `WouldBlock`, and keeps what it has read.
        let _ = (&*self.terminal).take(DRAIN_LIMIT).read_to_end(&mut bytes);
        if !bytes.is_empty() {
            deliver(&bytes);
        }
    }
}
