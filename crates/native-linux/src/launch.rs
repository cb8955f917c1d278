//! Starting a program under our control.
//!
//! The child must be seized between `fork` and `execve`, which `std::process` has no room for. It may
//! not allocate there, so everything that it will do is prepared as a list of [`Step`]s.

use std::ffi::{CString, OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;

use libc::{c_char, c_int};
use scry_target_api::{Error, LaunchConfig, Pid, Redirect, Result, ThreadId};

use crate::memory::AddressSpace;
use crate::process::{Origin, Process};
use crate::ptrace::{self, Restart, Tid, check};
use crate::waiter::Status;
use crate::{NativeLinux, os_error};

/// One thing that the child does.
enum Step {
    NewGroup,
    /// A new session, with this as its terminal and standard input.
    Terminal(CString),
    Directory(CString),
    Open(RawFd, CString, c_int),
    Duplicate(RawFd, RawFd),
    DisableAslr,
    Execute(CString, StringArray, StringArray),
}

/// An `argv` or `envp`.
struct StringArray {
    pointers: Vec<*const c_char>,
    _owner: Vec<CString>,
}

impl StringArray {
    fn new(words: impl Iterator<Item = OsString>) -> Result<StringArray> {
        let strings = words.map(c_string).collect::<Result<Vec<_>>>()?;
        let pointers = strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect();
        Ok(StringArray { pointers, _owner: strings })
    }
}

fn c_string(text: impl AsRef<OsStr>) -> Result<CString> {
    let text = text.as_ref();
    CString::new(text.as_bytes())
        .map_err(|_| Error::Other(format!("{text:?} has a NUL, which a program cannot be given.")))
}

fn plan(config: &LaunchConfig) -> Result<Vec<Step>> {
    let mut steps = match &config.terminal {
        Some(terminal) => {
            vec![Step::Terminal(c_string(terminal)?), Step::Duplicate(1, 0), Step::Duplicate(2, 0)]
        }
        None => vec![Step::NewGroup],
    };
    if let Some(directory) = &config.directory {
        steps.push(Step::Directory(c_string(directory)?));
    }
    for redirect in &config.redirects {
        let create = libc::O_WRONLY | libc::O_CREAT;
        steps.push(match redirect {
            Redirect::Read(fd, path) => Step::Open(*fd, c_string(path)?, libc::O_RDONLY),
            Redirect::Write(fd, path) => Step::Open(*fd, c_string(path)?, create | libc::O_TRUNC),
            Redirect::Append(fd, path) => Step::Open(*fd, c_string(path)?, create | libc::O_APPEND),
            Redirect::Duplicate(fd, other) => Step::Duplicate(*fd, *other),
        });
    }
    steps.extend(config.disable_aslr.then_some(Step::DisableAslr));

    // The path is relative to our directory, not to the program's.
    let program = std::path::absolute(&config.program).map_err(os_error("Cannot find the program to run"))?;
    steps.push(Step::Execute(
        c_string(program)?,
        StringArray::new(config.words())?,
        StringArray::new(config.variables())?,
    ));
    Ok(steps)
}

impl Step {
    fn perform(&self) -> io::Result<()> {
        // SAFETY: every pointer is to a terminated string or array that `self` owns, and every call is
        // async-signal-safe.
        unsafe {
            match self {
                Step::NewGroup => check(libc::setpgid(0, 0))?,
                Step::Terminal(path) => {
                    check(libc::setsid())?;
                    open_as(0, path, libc::O_RDWR)?;
                    // This fails if a shell holds the terminal, which still serves for input and output.
                    libc::ioctl(0, libc::TIOCSCTTY, 0)
                }
                Step::Directory(path) => check(libc::chdir(path.as_ptr()))?,
                Step::Open(fd, path, flags) => open_as(*fd, path, *flags | libc::O_NOCTTY)?,
                // One that closes at `execve` is the debugger's own, which a shell would not have.
                Step::Duplicate(_, other) if libc::fcntl(*other, libc::F_GETFD) != 0 => {
                    return Err(io::Error::from_raw_os_error(libc::EBADF));
                }
                Step::Duplicate(fd, other) => check(libc::dup2(*other, *fd))?,
                // Containers often forbid this. The program is no worse for it.
                Step::DisableAslr => {
                    libc::personality((libc::personality(0xffff_ffff) | libc::ADDR_NO_RANDOMIZE) as _)
                }
                Step::Execute(path, arguments, environment) => check(libc::execve(
                    path.as_ptr(),
                    arguments.pointers.as_ptr(),
                    environment.pointers.as_ptr(),
                ))?,
            };
        }
        Ok(())
    }

    fn failure(&self) -> String {
        match self {
            Step::NewGroup | Step::DisableAslr => "Cannot set up the program's process".to_owned(),
            Step::Terminal(path) => format!("Cannot open the terminal {}", path.to_string_lossy()),
            Step::Directory(path) => format!("Cannot change to the directory {}", path.to_string_lossy()),
            Step::Open(_, path, _) => format!("Cannot open {}", path.to_string_lossy()),
            Step::Duplicate(fd, other) => format!("Cannot redirect {fd}>&{other}"),
            Step::Execute(path, ..) => format!("Cannot run {}", path.to_string_lossy()),
        }
    }
}

fn open_as(fd: RawFd, path: &CString, flags: c_int) -> io::Result<RawFd> {
    // SAFETY: the path is terminated, and in the child nothing else owns these descriptors.
    unsafe {
        let opened = check(libc::open(path.as_ptr(), flags, 0o666))?;
        if opened != fd {
            check(libc::dup2(opened, fd))?;
            libc::close(opened);
        }
    }
    Ok(fd)
}

/// Undoes what the debugger, or whatever started it, did to its signals. Only `nohup`'s work is kept.
fn reset_signals() {
    // The C library would refuse to touch the signals that it reserves, so ask the kernel. In its
    // layout too, the handler comes first, and zeroes are the default action and the empty set.
    let (zeroes, mut hang_up) = ([0usize; 4], [0usize; 4]);
    // SAFETY: the kernel reads at most `zeroes`, and writes at most `hang_up`.
    unsafe {
        libc::syscall(libc::SYS_rt_sigaction, libc::SIGHUP, 0usize, &mut hang_up, 8usize);
        for signal in (1..=64).filter(|&signal| signal != libc::SIGHUP || hang_up[0] != libc::SIG_IGN) {
            libc::syscall(libc::SYS_rt_sigaction, signal, &zeroes, 0usize, 8usize);
        }
        libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &zeroes, 0usize, 8usize);
    }
}

/// The child's life: waits to be seized, performs the steps, and tells the parent which one failed.
fn run_child(steps: &[Step], mut link: &UnixStream) -> ! {
    reset_signals();
    let mut report = link.as_raw_fd();
    if link.read_exact(&mut [0]).is_ok() {
        for (index, step) in steps.iter().enumerate() {
            if matches!(step, Step::Open(fd, ..) | Step::Duplicate(fd, _) if *fd == report) {
                // SAFETY: this takes no pointer. It moves our link out of the redirection's way.
                report = unsafe { libc::fcntl(report, libc::F_DUPFD_CLOEXEC, report + 1) };
            }
            if let Err(error) = step.perform() {
                let message = [index as i32, error.raw_os_error().unwrap_or(0)];
                // SAFETY: the length is the message's.
                unsafe { libc::write(report, message.as_ptr().cast(), size_of_val(&message)) };
                break;
            }
        }
    }
    // SAFETY: `_exit` runs none of the parent's destructors.
    unsafe { libc::_exit(127) }
}

/// Why a child ended without running the program.
fn explain_failure(steps: &[Step], mut link: &UnixStream) -> Error {
    let mut message = [[0; 4]; 2];
    let received = link.set_nonblocking(true).and_then(|()| link.read_exact(message.as_flattened_mut()));
    let [index, errno] = message.map(i32::from_ne_bytes);
    match steps.get(index as usize).filter(|_| received.is_ok()) {
        Some(step) => Error::Os { context: step.failure(), source: io::Error::from_raw_os_error(errno) },
        None => Error::Other("The program was killed before it could start.".into()),
    }
}

impl NativeLinux {
    pub(crate) fn launch_process(&mut self, config: &LaunchConfig) -> Result<ThreadId> {
        let steps = plan(config)?;
        let (mut link, child_link) = UnixStream::pair().map_err(os_error("Cannot start a process"))?;
        // SAFETY: the child makes only async-signal-safe calls, and never returns.
        let child: Tid = check(unsafe { libc::fork() }).map_err(os_error("Cannot start a process"))?;
        if child == 0 {
            drop(link);
            run_child(&steps, &child_link);
        }
        if let Err(source) =
            ptrace::seize(child, Origin::Launched.options(true)).and_then(|()| link.write_all(&[0]))
        {
            let _ = ptrace::kill(child);
            self.waiter.reap_later(child);
            let context = "Cannot trace the program (does a sandbox, Yama or an outer tracer forbid ptrace?)";
            return Err(Error::Os { context: context.into(), source });
        }
        if !self.await_first_instruction(child) {
            return Err(explain_failure(&steps, &link));
        }
        let pid = Pid(child as u32);
        self.processes.insert(pid, Process::new(Origin::Launched, AddressSpace::open(child).shared()));
        let id = self.add_thread(pid, child).id;
        self.come_to_rest(child, None);
        let _ = self.abi(pid);
        Ok(id)
    }

    /// Runs a new child through `execve` and out of it. False if it ended instead.
    fn await_first_instruction(&mut self, child: Tid) -> bool {
        let mut executed = false;
        loop {
            let signal = match self.waiter.expect(child) {
                None | Some(Status::Ended(_)) => return false,
                Some(Status::Paused(_)) if executed => return true,
                Some(Status::Event(libc::PTRACE_EVENT_EXEC)) => {
                    executed = true;
                    let _ = ptrace::interrupt(child);
                    None
                }
                Some(Status::Signal(signal)) => Some(signal),
                Some(_) => None,
            };
            let _ = ptrace::restart(child, Restart::Continue, signal);
        }
    }
}
