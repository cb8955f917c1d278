//! `qLaunchGDBServer`: a debug server of its own for each program.
//!
//! The daemon listens for the second connection itself, just where it listens for the first and with
//! the same checks. It starts the server once that has come, so none is ever left waiting.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Duration;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::PollFlags;

use super::daemon::Daemon;
use crate::codec::encode_text;
use crate::link::{Address, Link, Listener, deadline_after, wait_for};

/// How long a client may take to make the second connection.
const PATIENCE: Duration = Duration::from_secs(60);

/// A server that is not started if this is dropped before its client connects.
pub(super) struct Invitation {
    _cancel: PipeWriter,
}

/// Prepares a debug server that runs in `directory`, and returns the reply that says where it is.
pub(super) fn invite(daemon: &Daemon, directory: &Path) -> io::Result<(String, Invitation)> {
    let listener = listen_beside(daemon)?;
    let reply = match listener.address() {
        Address::Tcp(_, port) => format!("pid:0;port:{port};"),
        Address::Path(path) => format!("pid:0;port:0;socket_name:{};", encode_text(path)),
        Address::Abstract(name) => format!("pid:0;port:0;socket_name:{};", encode_text(name)),
        Address::Command(_) | Address::Stdio => return Err(io::ErrorKind::Unsupported.into()),
    };
    let (cancelled, cancel) = io::pipe()?;
    let (program, directory) = (daemon.options.debug_server.clone(), directory.to_owned());
    let announce = daemon.options.announce;
    thread::Builder::new().spawn(move || {
        let started = await_client(listener, &cancelled, announce)
            .and_then(|link| link.map_or(Ok(()), |link| run(program, &directory, link)));
        if let Err(error) = started {
            announce(&format!("Cannot start a debug server: {error}"));
        }
    })?;
    Ok((reply, Invitation { _cancel: cancel }))
}

fn listen_beside(daemon: &Daemon) -> io::Result<Listener> {
    static SOCKETS: AtomicU32 = AtomicU32::new(0);
    let unique = format!("{}-{}", std::process::id(), SOCKETS.fetch_add(1, Ordering::Relaxed));
    match &daemon.address {
        Address::Tcp(host, _) => {
            let mut ports = daemon.options.debug_ports.clone();
            let listener = ports.find_map(|port| Listener::bind(&Address::Tcp(host.clone(), port)).ok());
            listener
                .ok_or_else(|| io::Error::new(io::ErrorKind::AddrInUse, "no port for a debug server is free"))
        }
        Address::Path(path) => {
            Listener::bind(&Address::Path(std::path::absolute(path)?.with_added_extension(unique)))
        }
        Address::Abstract(name) => Listener::bind(&Address::Abstract(format!("{name}.{unique}"))),
        Address::Command(_) | Address::Stdio => Err(io::Error::other("a debug server needs a socket")),
    }
}

fn await_client(listener: Listener, cancelled: &PipeReader, announce: fn(&str)) -> io::Result<Option<Link>> {
    let deadline = deadline_after(Some(PATIENCE));
    while let Some(fd) = listener.fd()
        && wait_for(fd, PollFlags::POLLIN, Some(cancelled.as_fd()), deadline)?
    {
        match listener.accept() {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => announce(&error.to_string()),
            accepted => return Ok(Some(accepted?.0)),
        }
    }
    Ok(None)
}

/// Returns when the server has ended, which it does when its client goes.
fn run(program: PathBuf, directory: &Path, link: Link) -> io::Result<()> {
    let fd = link.as_fd().as_raw_fd();
    let mut server = Command::new(program);
    server
        .args(["gdbserver", "--native-regs", &format!("--fd={fd}")])
        .current_dir(directory)
        .stdin(Stdio::null());
    let inherit = move || {
        // SAFETY: `link` keeps the descriptor open until the server has started.
        let socket = unsafe { BorrowedFd::borrow_raw(fd) };
        Ok(fcntl(socket, FcntlArg::F_SETFD(FdFlag::empty())).map(drop)?)
    };
    // SAFETY: `fcntl` is async-signal-safe.
    let mut server = unsafe { server.pre_exec(inherit) }.spawn()?;
    drop(link);
    server.wait().map(drop)
}
