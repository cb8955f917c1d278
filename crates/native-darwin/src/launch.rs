//! Starting a program under our control.

use std::ffi::{CString, OsStr};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use scry_target_api::{Error, LaunchConfig, Redirect, Result, ThreadId};

use crate::process::Origin;
use crate::{NativeDarwin, os_error};

/// The arguments of `posix_spawn`.
pub(crate) struct Spawn {
    pub(crate) program: CString,
    pub(crate) arguments: Vec<CString>,
    pub(crate) environment: Vec<CString>,
    pub(crate) directory: Option<CString>,
    /// Calls of `dup2`, in order: from, to.
    pub(crate) duplications: Vec<(RawFd, RawFd)>,
    /// A session of its own, rather than only a process group.
    pub(crate) new_session: bool,
    pub(crate) disable_aslr: bool,
    /// `posix_spawn` could open these itself, but would not say which one failed.
    _files: Vec<OwnedFd>,
}

fn c_string(text: impl AsRef<OsStr>) -> Result<CString> {
    let text = text.as_ref();
    CString::new(text.as_bytes())
        .map_err(|_| Error::Other(format!("{text:?} has a NUL, which a program cannot be given.")))
}

/// Opens a file as a descriptor from `lowest` up.
fn open_above(lowest: RawFd, path: &Path, options: &mut OpenOptions) -> io::Result<OwnedFd> {
    let file = options.custom_flags(libc::O_NOCTTY).open(path)?;
    // SAFETY: the call takes no pointer, and what it returns is a new descriptor that nothing else owns.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: as above.
        copy => Ok(unsafe { OwnedFd::from_raw_fd(copy) }),
    }
}

impl Spawn {
    pub(crate) fn plan(config: &LaunchConfig) -> Result<Spawn> {
        let directory = config.directory.as_deref().unwrap_or(Path::new("."));
        let refused = os_error(format!("Cannot change to the directory {}", directory.display()));
        directory.join(".").metadata().map_err(refused)?;

        // Our files must not be where a redirection would replace them before they are used.
        let named = config.redirects.iter().map(|redirect| match *redirect {
            Redirect::Read(fd, _) | Redirect::Write(fd, _) | Redirect::Append(fd, _) => fd,
            Redirect::Duplicate(fd, other) => fd.max(other),
        });
        let lowest = named.fold(2, RawFd::max).saturating_add(1);
        let mut files = Vec::new();
        let mut open = |what: &str, path: &Path, base: &Path, options: &mut OpenOptions| {
            let file = open_above(lowest, &base.join(path), options);
            let file = file.map_err(os_error(format!("Cannot open {what}{}", path.display())))?;
            let number = file.as_raw_fd();
            files.push(file);
            Ok::<_, Error>(number)
        };
        let mut duplications = Vec::new();
        if let Some(terminal) = &config.terminal {
            let file =
                open("the terminal ", terminal, Path::new(""), File::options().read(true).write(true))?;
            duplications.extend([0, 1, 2].map(|stream| (file, stream)));
        }
        for redirect in &config.redirects {
            let mut options = File::options();
            let (fd, path, options) = match redirect {
                Redirect::Read(fd, path) => (fd, path, options.read(true)),
                Redirect::Write(fd, path) => (fd, path, options.write(true).create(true).truncate(true)),
                Redirect::Append(fd, path) => (fd, path, options.append(true).create(true)),
                Redirect::Duplicate(fd, other) => {
                    duplications.push((*other, *fd));
                    continue;
                }
            };
            duplications.push((open("", path, directory, options)?, *fd));
        }

        // The path is relative to our directory, not to the program's.
        let program =
            std::path::absolute(&config.program).map_err(os_error("Cannot find the program to run"))?;
        Ok(Spawn {
            program: c_string(program)?,
            arguments: config.words().map(c_string).collect::<Result<_>>()?,
            environment: config.variables().map(c_string).collect::<Result<_>>()?,
            directory: config.directory.as_ref().map(c_string).transpose()?,
            duplications,
            new_session: config.terminal.is_some(),
            disable_aslr: config.disable_aslr,
            _files: files,
        })
    }
}

impl NativeDarwin {
    pub(crate) fn launch_process(&mut self, config: &LaunchConfig) -> Result<ThreadId> {
        let spawn = Spawn::plan(config)?;
        let refused = os_error(format!("Cannot run {}", spawn.program.to_string_lossy()));
        let pid = self.kernel.spawn(&spawn).map_err(refused)?;
        self.take_over(pid, Origin::Launched).inspect_err(|_| {
            if self.kernel.watch_exit(pid).is_ok() {
                self.kill_child(pid);
            }
        })
    }
}
