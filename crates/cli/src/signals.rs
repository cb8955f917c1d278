//! The signals that the debugger itself gets.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use scry_debugger_core::Interrupter;

const GRACE_SECONDS: u32 = 5;

static INTERRUPTER: OnceLock<Interrupter> = OnceLock::new();
static EXIT_SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Makes Ctrl-C interrupt, and turns a hang-up or a termination into an orderly exit: dying on the spot
/// would leave breakpoints in an attached program.
pub(crate) fn install(interrupter: Interrupter) {
    INTERRUPTER.get_or_init(|| interrupter);
    let action = SigAction::new(SigHandler::Handler(handle), SaFlags::SA_RESTART, SigSet::empty());
    for signal in [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGHUP] {
        // SAFETY: the handler only touches atomics, and calls `write` and `alarm`.
        let previous = unsafe { sigaction(signal, &action) };
        // Under `nohup` the program must inherit the ignored hang-up, as it would alone.
        if let Ok(previous) = previous
            && signal == Signal::SIGHUP
            && matches!(previous.handler(), SigHandler::SigIgn)
        {
            // SAFETY: ignoring a signal runs no code.
            let _ = unsafe { sigaction(signal, &previous) };
        }
    }
}

extern "C" fn handle(signal: libc::c_int) {
    if signal == libc::SIGTERM || signal == libc::SIGHUP {
        // If the orderly exit gets stuck, the alarm ends the process.
        nix::unistd::alarm::set(GRACE_SECONDS);
        request_exit(signal);
    } else {
        interrupt();
    }
}

fn interrupt() {
    if let Some(interrupter) = INTERRUPTER.get() {
        interrupter.interrupt();
    }
}

/// Abandons the current command and exits, because of `signal`.
pub(crate) fn request_exit(signal: libc::c_int) {
    EXIT_SIGNAL.store(signal, Ordering::Relaxed);
    interrupt();
}

/// The status to exit with, if a signal has asked for that.
pub(crate) fn requested_exit() -> Option<u8> {
    u8::try_from(EXIT_SIGNAL.load(Ordering::Relaxed))
        .ok()
        .filter(|&signal| signal != 0)
        .map(|signal| 128 + signal)
}
