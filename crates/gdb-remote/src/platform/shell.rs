//! `qPlatform_shell`: a command run for a client.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::poll::PollFlags;
use nix::sys::signal::{Signal, killpg};

use crate::codec::{Fields, MAX_PAYLOAD, parse_hex_path};
use crate::link::{deadline_after, wait_for};

/// The most output that is kept, so that the reply fits a packet however it is escaped.
const MAX_OUTPUT: usize = MAX_PAYLOAD / 4;
/// How often the shell is looked at. Its output need not end with it, if it left a job running.
const TICK: Duration = Duration::from_millis(10);

/// Runs `command,seconds[,directory]`. It is killed when its time is up or `client` hangs up.
pub(super) fn run(mut fields: Fields<'_>, directory: &Path, client: BorrowedFd<'_>) -> io::Result<Vec<u8>> {
    let command = parse_hex_path(fields.until(b','))?;
    let seconds = fields.hex(b',').ok().filter(|&seconds| seconds != 0);
    let directory = directory.join(parse_hex_path(fields.rest())?);
    let (reader, writer) = io::pipe()?;
    let mut shell = Command::new(crate::system_shell())
        .arg("-c")
        .arg(command)
        .current_dir(directory)
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()?;
    let mut output = Vec::new();
    let deadline = deadline_after(seconds.map(Duration::from_secs));
    let status = match collect(&mut shell, reader, &mut output, deadline, client) {
        Ok(Some(status)) => status,
        Ok(None) | Err(_) => {
            let _ = killpg(nix::unistd::Pid::from_raw(shell.id() as i32), Signal::SIGKILL);
            shell.wait()?
        }
    };
    let head = format!("F,{:08x},{:08x},", status.code().unwrap_or(-1), status.signal().unwrap_or(0));
    Ok([head.into_bytes(), output].concat())
}

/// `None` if the shell has to be stopped.
fn collect(
    shell: &mut Child,
    mut reader: PipeReader,
    output: &mut Vec<u8>,
    deadline: Option<Instant>,
    client: BorrowedFd<'_>,
) -> io::Result<Option<ExitStatus>> {
    let readable =
        |fd: BorrowedFd<'_>, patience| wait_for(fd, PollFlags::POLLIN, None, deadline_after(Some(patience)));
    let mut buffer = vec![0; MAX_OUTPUT];
    loop {
        let status = shell.try_wait()?;
        let mut idle = Duration::ZERO;
        if readable(reader.as_fd(), if status.is_some() { Duration::ZERO } else { TICK })? {
            let count = reader.read(&mut buffer)?;
            output.extend(&buffer[..count.min(MAX_OUTPUT - output.len())]);
            idle = if count == 0 { TICK } else { idle };
        }
        // A client that awaits its reply sends nothing, so anything from it is its hang-up.
        if status.is_some()
            || deadline.is_some_and(|deadline| deadline <= Instant::now())
            || readable(client, idle)?
        {
            return Ok(status);
        }
    }
}
