//! Programs that a client starts through the platform without debugging them.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use scry_target_api::Pid;

use crate::codec::{Fields, Malformed, parse_hex_path};

/// They end with the session.
#[derive(Default)]
pub(super) struct Programs {
    environment: Vec<(OsString, OsString)>,
    /// The files for the next program's standard streams.
    pub(super) streams: [Option<PathBuf>; 3],
    running: Vec<Child>,
    pub(super) latest: Option<Pid>,
}

impl Programs {
    /// Takes `NAME=VALUE` for the next program.
    pub(super) fn set_variable(&mut self, assignment: &[u8]) {
        let mut fields = Fields::new(assignment);
        self.environment
            .push((OsStr::from_bytes(fields.until(b'=')).into(), OsStr::from_bytes(fields.rest()).into()));
    }

    /// Starts the program of an `A` packet, which has `length,index,word` for each word.
    pub(super) fn launch(&mut self, words: &[u8], directory: &Path) -> io::Result<()> {
        self.latest = None;
        let words: Vec<_> = words
            .split(|&byte| byte == b',')
            .skip(2)
            .step_by(3)
            .map(parse_hex_path)
            .collect::<Result<_, _>>()?;
        let (program, arguments) = words.split_first().ok_or(Malformed("a program"))?;
        let [input, output, errors] = std::mem::take(&mut self.streams);
        let stream = |path: Option<PathBuf>, open: fn(PathBuf) -> io::Result<File>| match path {
            Some(path) => open(directory.join(path)).map(Stdio::from),
            None => Ok(Stdio::null()),
        };
        let child = Command::new(directory.join(program))
            .args(arguments)
            .envs(self.environment.drain(..))
            .current_dir(directory)
            .stdin(stream(input, File::open)?)
            .stdout(stream(output, File::create)?)
            .stderr(stream(errors, File::create)?)
            .spawn()?;
        self.latest = Some(Pid(child.id()));
        self.running.push(child);
        Ok(())
    }

    /// Ends a program that this session started, and no other process.
    pub(super) fn kill(&mut self, pid: Pid) -> io::Result<()> {
        let index =
            self.running.iter().position(|child| child.id() == pid.0).ok_or(nix::errno::Errno::ESRCH)?;
        let mut child = self.running.remove(index);
        child.kill().and_then(|()| child.wait()).map(drop)
    }

    /// Reaps those that have ended, and says whether any is left.
    pub(super) fn reap(&mut self) -> bool {
        self.running.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
        !self.running.is_empty()
    }
}

impl Drop for Programs {
    fn drop(&mut self) {
        while let Some(child) = self.running.last() {
            let _ = self.kill(Pid(child.id()));
        }
    }
}
