//! A gdb-remote server that drives any [`Backend`], for GDB, LLDB and Scry alike.
//!
//! A [`Server`] outlives its clients. It owns the `target`, which knows what runs and what has yet to
//! be told, and the `launcher`, which remembers how to start the program. Each connection is a
//! `session`, which learns the client's dialect from its first packets and passes each request through
//! `dispatch` to the module of its family.
//!
//! A request that fails gets an error reply. Only a broken link ends a session.

mod breakpoints;
mod dispatch;
mod features;
mod launch;
mod launcher;
mod libraries;
mod memory;
mod monitor;
mod processes;
mod register_layout;
mod registers;
mod reply;
mod reporting;
mod run;
mod session;
mod stop_reply;
mod system;
mod target;
mod terminal;
mod thread_locals;
mod threads;
mod transfer;
mod undo;
mod wakeup;
mod xml;

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use scry_target_api::{Backend, Error, Pid, Result};

use crate::link::Link;
use launcher::{Arguments, Launcher};
use session::Session;
use target::Target;

/// Whose variant of the protocol a client speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// What gdbserver speaks. Scry's client uses it too.
    Gdb,
    /// What lldb-server speaks.
    Lldb,
}

/// How a server behaves, until a client says otherwise.
#[derive(Debug)]
pub struct Options {
    /// The dialect of a client that does not show its own, and of a launch before any client.
    pub dialect: Dialect,
    /// A command that is given each program and its arguments, and ends by executing it.
    pub wrapper: Vec<OsString>,
    /// Launch with address space randomisation off.
    pub disable_aslr: bool,
    /// Let a shell expand arguments that come as one unsplit line.
    pub use_shell: bool,
    /// The standard streams carry the protocol, so programs must be kept off them.
    pub stdio_is_link: bool,
    /// Parts of the protocol to do without, as old stubs do: `vCont`, `T`, `Tthread`, `qC`, `qfThreadInfo`.
    pub disabled: Vec<String>,
    /// Takes each line that whoever started the server should see.
    pub announce: fn(&str),
    /// Takes each line of the packet log.
    pub log: fn(&str),
    /// Whether packets are logged.
    pub log_packets: bool,
    /// Becomes readable when the server must finish.
    pub quit: Option<OwnedFd>,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            dialect: Dialect::Gdb,
            wrapper: Vec::new(),
            disable_aslr: true,
            use_shell: true,
            stdio_is_link: false,
            disabled: Vec::new(),
            announce: |_| {},
            log: |_| {},
            log_packets: false,
            quit: None,
        }
    }
}

/// How a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The peer never sent a valid packet, and nothing has changed.
    NoClient,
    /// The client has gone, and there is reason to wait for another: a launched program is left, or
    /// the client asked for extended mode.
    Suspended,
    /// The client has gone, and so have all programs.
    Finished,
    /// The client or [`Options::quit`] told the server to finish.
    Quit,
}

/// Serves one client after another. Dropping it drops the backend, and so ends its hold on programs.
pub struct Server {
    target: Target,
    launcher: Launcher,
    options: Options,
}

impl Server {
    /// A server with no program yet.
    pub fn new(backend: Box<dyn Backend>, options: Options) -> Server {
        Server { target: Target::new(backend, options.announce), launcher: Launcher::new(&options), options }
    }

    /// Starts a program, which waits for a client before its first instruction. With `expand`, the
    /// arguments are joined into one line for the shell.
    pub fn launch(&mut self, program: OsString, arguments: Vec<OsString>, expand: bool) -> Result<()> {
        self.launcher.program = Some(program.into());
        self.launcher.arguments = Arguments::from_command_line(arguments, expand && self.options.use_shell);
        self.launcher.launch(&mut self.target, &self.options, self.options.dialect).map(drop)
    }

    /// Attaches to a process, which stays stopped until a client resumes it.
    pub fn attach(&mut self, pid: Pid) -> Result<()> {
        self.target.attach(pid).map(drop)
    }

    /// Attaches to the only process whose executable has this name or path.
    pub fn attach_named(&mut self, name: &Path) -> Result<()> {
        let refusal = |problem| Err(Error::Other(format!("{problem} named {}.", name.display())));
        match Vec::from_iter(system::named(name)?)[..] {
            [pid] => self.attach(pid),
            [] => refusal("No process is"),
            _ => refusal("Several processes are"),
        }
    }

    /// Serves one connection to its end. Then the programs that it had attached to are released, and
    /// those that it had launched are stopped and cleared of its breakpoints.
    pub fn serve(&mut self, link: Link) -> Ending {
        let mut session = Session::new(self, link);
        let outcome = session.run();
        let (has_spoken, extended) = (session.client.has_spoken, session.client.extended);
        drop(session);
        match &outcome {
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                (self.options.announce)(&format!("The connection failed: {error}"));
            }
            _ => {}
        }
        if has_spoken {
            self.target.forget_client();
            self.launcher.forget_client();
        }
        match outcome {
            Ok(ending) => ending,
            Err(_) if !has_spoken => Ending::NoClient,
            Err(_) if extended || !self.target.processes.is_empty() => Ending::Suspended,
            Err(_) => Ending::Finished,
        }
    }
}
