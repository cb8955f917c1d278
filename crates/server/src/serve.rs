//! Gets hold of the program, and then serves one client after another.
//!
//! The announcements keep gdbserver's wording, since IDEs and scripts wait for them.

use std::error::Error;
use std::fs::File;
use std::io::{self, PipeReader, Write};
use std::net::IpAddr;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::time::Duration;

use scry_gdb_remote::link::{Address, Link, Listener};
use scry_gdb_remote::server::{Ending, Options, Server};
#[cfg(target_os = "macos")]
use scry_native_darwin::NativeDarwin as Native;
#[cfg(not(target_os = "macos"))]
use scry_native_linux::NativeLinux as Native;

use crate::command_line::{Flags, Settings, Subject, Transport};
use crate::messages::{self, announce};
use crate::shutdown;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) type Result<T> = std::result::Result<T, Box<dyn Error>>;

enum Rendezvous {
    /// With where to write its port.
    Listening(Listener, Vec<File>),
    Connected(Link),
}

pub(crate) fn run(Settings { transport, subject, flags, options }: Settings) -> Result<()> {
    if flags.new_session {
        // SAFETY: `setsid` has no preconditions. It fails only if we lead a group, and then we stay in it.
        unsafe { libc::setsid() };
    }
    // This comes first, so that a busy port does not disturb the program.
    let rendezvous = prepare(transport, &flags)?;
    if let Some(path) = &flags.log_file {
        messages::log_to(path)?;
    }
    let signals = shutdown::watch_signals()?;
    let options =
        Options { announce, log: messages::log, quit: Some(signals.try_clone()?.into()), ..options };
    if options.stdio_is_link {
        announce("stdin/stdout redirected");
    }
    let mut server = Server::new(Box::new(Native::new()?), options);
    match subject {
        Subject::None => {}
        Subject::Program(program, arguments) => server.launch(program, arguments, flags.expand_arguments)?,
        Subject::Process(pid) => server.attach(pid)?,
        Subject::NamedProcess(name) => server.attach_named(&name)?,
    }
    match rendezvous {
        Rendezvous::Connected(link) => drop(server.serve(link)),
        Rendezvous::Listening(listener, pipes) => {
            let id = publish(listener.address()) + "\0";
            pipes.into_iter().try_for_each(|mut pipe| pipe.write_all(id.as_bytes()))?;
            accept_clients(&mut server, &listener, &flags, &signals)?;
        }
    }
    Ok(())
}

fn prepare(transport: Transport, flags: &Flags) -> Result<Rendezvous> {
    Ok(match transport {
        Transport::Inherited(descriptor) => Rendezvous::Connected(Link::from_fd(inherit(descriptor)?)?),
        Transport::Connect(address) => {
            let link = Link::connect(&address, CONNECT_TIMEOUT, None);
            Rendezvous::Connected(link.map_err(|error| format!("Cannot connect to {address}: {error}"))?)
        }
        Transport::Listen(address) => {
            let mut pipes = Vec::from_iter(flags.pipe.map(inherit).transpose()?.map(File::from));
            if let Some(path) = &flags.named_pipe {
                let pipe = File::options().write(true).open(path);
                pipes.push(pipe.map_err(|error| format!("Cannot open {}: {error}", path.display()))?);
            }
            Rendezvous::Listening(bind(&address)?, pipes)
        }
    })
}

pub(crate) fn bind(address: &Address) -> Result<Listener> {
    Ok(Listener::bind(address).map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => "Can't bind address: Address already in use.".to_owned(),
        _ => format!("Can't bind address {address}: {error}"),
    })?)
}

/// Takes over a descriptor that our parent left open, and keeps it from the programs that we start.
fn inherit(descriptor: RawFd) -> Result<OwnedFd> {
    // SAFETY: `fcntl` shows that it is open, and this runs before we open anything of our own.
    unsafe {
        if libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) < 0 {
            return Err(format!("Descriptor {descriptor} is not open.").into());
        }
        Ok(OwnedFd::from_raw_fd(descriptor))
    }
}

/// Tells the user who can reach us, and returns the port or the socket's name.
pub(crate) fn publish(address: &Address) -> String {
    match address {
        Address::Tcp(host, port) => {
            announce(&if host.parse().is_ok_and(|host: IpAddr| host.is_loopback()) {
                format!(
                    "Only this machine can connect. From another, tunnel with `ssh -L {port}:{address} HOST`, \
                     or on a network that you trust, start the server on 0.0.0.0:{port}."
                )
            } else {
                format!("Whoever can reach {address} can run anything as this user.")
            });
            port.to_string()
        }
        Address::Abstract(name) => name.clone(),
        other => other.to_string(),
    }
}

pub(crate) fn announce_listening(address: &Address) {
    announce(&match address {
        Address::Tcp(_, port) => format!("Listening on port {port}"),
        other => format!("Listening on {other}"),
    });
}

fn accept_clients(
    server: &mut Server,
    listener: &Listener,
    flags: &Flags,
    signals: &PipeReader,
) -> Result<()> {
    loop {
        if let Some(socket) = listener.fd() {
            announce_listening(listener.address());
            if !shutdown::wait_for(socket, signals) {
                return Ok(());
            }
        }
        let (link, peer) = match listener.accept() {
            Ok(accepted) => accepted,
            Err(error) if listener.fd().is_some() && is_peers_fault(&error) => {
                announce(&error.to_string());
                continue;
            }
            Err(error) => return Err(format!("Cannot open {}: {error}", listener.address()).into()),
        };
        announce(&match &peer {
            Address::Tcp(host, port) => format!("Remote debugging from host {host}, port {port}"),
            other => format!("Remote debugging using {other}"),
        });
        let stays = match server.serve(link) {
            _ if peer == Address::Stdio => false,
            Ending::NoClient => listener.fd().is_some(),
            Ending::Suspended => !flags.once,
            Ending::Finished => flags.multi && !flags.once,
            Ending::Quit => false,
        };
        if !stays {
            return Ok(());
        }
        announce("Remote side has terminated connection.  The server will reopen the connection.");
    }
}

fn is_peers_fault(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ConnectionAborted)
}
