//! Turns the signals that would end the server into a request to finish, so that an attached program
//! is not left with traps in it.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::OnceLock;

static REQUESTS: OnceLock<PipeWriter> = OnceLock::new();

extern "C" fn request(_signal: libc::c_int) {
    if let Some(mut pipe) = REQUESTS.get() {
        let _ = pipe.write(&[0]);
    }
}

/// A pipe that is readable once a signal has come. The same signal again ends the server at once.
pub(crate) fn watch_signals() -> io::Result<PipeReader> {
    let (reader, writer) = io::pipe()?;
    REQUESTS.get_or_init(|| writer);
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        // SAFETY: zeroes are a valid `sigaction`, and `request` is async-signal-safe.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            // One that is ignored, as under `nohup`, stays so.
            if action.sa_sigaction != libc::SIG_IGN {
                action.sa_sigaction = request as extern "C" fn(libc::c_int) as usize;
                action.sa_flags = libc::SA_RESTART | libc::SA_RESETHAND;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
    Ok(reader)
}

/// Waits until `awaited` is readable. False if a signal came first.
pub(crate) fn wait_for(awaited: BorrowedFd<'_>, signals: &PipeReader) -> bool {
    let mut watched = [awaited, signals.as_fd()].map(|fd| libc::pollfd {
        fd: fd.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    });
    // SAFETY: the array has the stated length. It fails only when a signal interrupts it.
    while unsafe { libc::poll(watched.as_mut_ptr(), 2, -1) } < 0 {}
    watched[1].revents == 0
}
