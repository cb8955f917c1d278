//! Starts the process that traces an attached program, and is that process.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::sys::signal::{SigSet, Signal};
#[cfg(target_os = "macos")]
pub(crate) use scry_native_darwin::NativeDarwin as Native;
#[cfg(not(target_os = "macos"))]
pub(crate) use scry_native_linux::NativeLinux as Native;
use scry_tracer::Tracer;

use crate::error::Result;

/// It does not contain "scry", so that whoever kills every process of that name spares the tracer.
const NAME: &std::ffi::CStr = c"ptrace-keeper";

/// A backend for attaching, whose program outlives this process.
pub(crate) fn start() -> Result<Tracer> {
    // Unlike a path, the link leads to this very build even after an upgrade.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let (ours, theirs) = UnixStream::pair()?;
    let process = Command::new(program)
        .arg0(&*NAME.to_string_lossy())
        .arg("--tracer")
        .stdin(OwnedFd::from(theirs))
        // Whoever reads our output must see it end with us.
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .map_err(|error| failure!("Cannot start the process that would trace the program: {error}"))?;
    Ok(Tracer::connect(ours, Some(process))?)
}

/// The tracer's whole life. It ends when the debugger does, so signals that are meant for both pass it by.
pub(crate) fn serve() -> Result<()> {
    let _ = nix::unistd::setsid();
    let _ =
        SigSet::from_iter([Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM]).thread_block();
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_name(NAME);
    scry_tracer::serve(io::stdin().as_fd().try_clone_to_owned()?.into(), Box::new(Native::new()?));
    Ok(())
}
