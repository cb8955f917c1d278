//! Running the program in one of the client's terminals.
//!
//! The client can only run a command there, and the program must be the debugger's own child. So the
//! command is another `scry`, which reports the name of its terminal and then waits, keeping the shell
//! from reading, until the debugger closes the connection.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use super::Adapter;
use crate::app::App;
use crate::error::Result;

const PATIENCE: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The device of a new terminal of this `kind`, and the connection that holds it.
pub(super) fn borrow(adapter: &Adapter, app: &mut App, kind: &str) -> Result<(PathBuf, UnixStream)> {
    if !adapter.traits.get().runs_in_terminal {
        bail!("This client cannot open a terminal: set \"console\" to internalConsole.");
    }
    let folder = tempfile::tempdir()?;
    let socket = folder.path().join("terminal");
    let listener = UnixListener::bind(&socket)?;
    listener.set_nonblocking(true)?;
    let words =
        [std::env::current_exe()?, "--lend-terminal".into(), socket].map(|word| word.display().to_string());
    let directory = std::env::current_dir()?.display().to_string();
    adapter
        .client
        .request("runInTerminal", json!({"kind": kind, "title": "Scry", "cwd": directory, "args": words}));

    let deadline = Instant::now() + PATIENCE;
    let mut lease = loop {
        if let Ok((lease, _)) = listener.accept() {
            break lease;
        } else if let Some(why) = adapter.inbox.take_refusal() {
            bail!("The client opened no terminal: {why}");
        } else if Instant::now() > deadline {
            bail!("The client's terminal did not answer within {} seconds.", PATIENCE.as_secs());
        }
        app.check_interrupt()?;
        thread::sleep(POLL_INTERVAL);
    };
    let mut device = Vec::new();
    lease.set_read_timeout(Some(PATIENCE))?;
    lease.read_to_end(&mut device)?;
    if device.is_empty() {
        bail!("The client ran the command without a terminal.");
    }
    Ok((OsString::from_vec(device).into(), lease))
}

/// The command in the terminal: lends it to the debugger that listens on `socket`.
pub(crate) fn lend_terminal(socket: &Path) -> Result<()> {
    let mut debugger = UnixStream::connect(socket)?;
    debugger.write_all(nix::unistd::ttyname(io::stdin())?.as_os_str().as_bytes())?;
    debugger.shutdown(Shutdown::Write)?;
    debugger.read_to_end(&mut Vec::new())?;
    Ok(())
}
