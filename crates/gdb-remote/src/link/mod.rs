//! Byte streams between a debugger and a stub: TCP, Unix sockets, pipes and serial devices.

mod address;
mod listener;
mod serial;

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{self, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, killpg};
use nix::sys::socket::{setsockopt, sockopt};

pub use address::Address;
pub use listener::Listener;

/// How long a refused connection is tried again, since a stub is often still starting.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(3);
/// How long a command may take to end by itself once its link is closed.
const COMMAND_PATIENCE: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(5);

/// A two-way byte stream.
#[derive(Debug)]
pub struct Link {
    input: File,
    output: File,
    /// Declared last, so that the command sees its streams close before it is waited for.
    command: Option<LinkCommand>,
}

#[derive(Debug)]
struct LinkCommand(Child);

impl Drop for LinkCommand {
    fn drop(&mut self) {
        let deadline = Instant::now() + COMMAND_PATIENCE;
        while matches!(self.0.try_wait(), Ok(None)) && Instant::now() < deadline {
            thread::sleep(RETRY_INTERVAL);
        }
        // The shell leads a group, and may only be waiting for the stub.
        if matches!(self.0.try_wait(), Ok(None)) {
            let _ = killpg(nix::unistd::Pid::from_raw(self.0.id() as i32), Signal::SIGKILL);
        }
        let _ = self.0.wait();
    }
}

impl Link {
    /// Connects to `address` within `timeout`. `baud` sets a serial device's speed.
    pub fn connect(address: &Address, timeout: Duration, baud: Option<u32>) -> io::Result<Link> {
        let deadline = Instant::now() + timeout.min(REFUSAL_PATIENCE);
        loop {
            match Self::connect_once(address, timeout, baud) {
                Err(error)
                    if error.kind() == io::ErrorKind::ConnectionRefused && Instant::now() < deadline =>
                {
                    thread::sleep(RETRY_INTERVAL);
                }
                result => return result,
            }
        }
    }

    pub(crate) fn connect_once(address: &Address, timeout: Duration, baud: Option<u32>) -> io::Result<Link> {
        match address {
            Address::Tcp(host, port) => Self::from_fd(
                first_resolved(host, *port, |at| TcpStream::connect_timeout(at, timeout))?.into(),
            ),
            Address::Path(path) if serial::is_device(path) => Self::from_fd(serial::open(path, baud)?.into()),
            Address::Path(path) => Self::from_fd(UnixStream::connect(path)?.into()),
            Address::Abstract(name) => {
                Self::from_fd(UnixStream::connect_addr(&abstract_socket(name)?)?.into())
            }
            Address::Command(command) => Self::spawn(command),
            Address::Stdio => Ok(Link {
                input: io::stdin().as_fd().try_clone_to_owned()?.into(),
                output: io::stdout().as_fd().try_clone_to_owned()?.into(),
                command: None,
            }),
        }
    }

    /// Takes over a connected socket or an open device. Programs started later do not inherit it.
    pub fn from_fd(fd: OwnedFd) -> io::Result<Link> {
        use nix::fcntl::{FcntlArg, OFlag, fcntl};
        // These fail on anything but TCP, where they do not matter.
        let _ = setsockopt(&fd, sockopt::TcpNoDelay, &true);
        let _ = setsockopt(&fd, sockopt::KeepAlive, &true);
        fcntl(&fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Link { input: fd.try_clone()?.into(), output: fd.try_clone()?.into(), command: None })
    }

    fn spawn(command: &str) -> io::Result<Link> {
        let (ours, theirs) = UnixStream::pair()?;
        let theirs = OwnedFd::from(theirs);
        let mut shell = Command::new(crate::system_shell());
        shell.arg("-c").arg(command).stdin(theirs.try_clone()?).stdout(theirs);
        // In a session of its own, the command does not get the Ctrl-C that is meant for the program.
        // SAFETY: `setsid` is async-signal-safe.
        unsafe { shell.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
        let mut link = Self::from_fd(ours.into())?;
        link.command = Some(LinkCommand(shell.spawn()?));
        Ok(link)
    }

    /// Reads at least one byte, or none once `wake` is readable or `deadline` has passed. The end of
    /// the stream is an error.
    pub(crate) fn read(
        &mut self,
        buffer: &mut [u8],
        wake: Option<BorrowedFd<'_>>,
        deadline: Option<Instant>,
    ) -> io::Result<usize> {
        while wait_for(self.input.as_fd(), PollFlags::POLLIN, wake, deadline)? {
            match self.input.read(buffer) {
                Ok(0) => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the other end hung up")),
                Err(error) if is_transient(&error) => {}
                result => return result,
            }
        }
        Ok(0)
    }

    /// Writes all of `bytes`, unless the peer takes none for as long as `patience`.
    pub(crate) fn write(&mut self, mut bytes: &[u8], patience: Option<Duration>) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.output.write(bytes) {
                Ok(count) => bytes = &bytes[count..],
                Err(error) if is_transient(&error) => {
                    if !wait_for(self.output.as_fd(), PollFlags::POLLOUT, None, deadline_after(patience))? {
                        return Err(io::Error::new(io::ErrorKind::TimedOut, "the other end stopped reading"));
                    }
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// The descriptor that is readable when bytes have come.
impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.input.as_fd()
    }
}

pub(crate) fn deadline_after(timeout: Option<Duration>) -> Option<Instant> {
    Instant::now().checked_add(timeout?)
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

/// Whether `fd` became ready before `wake` did and before `deadline`.
pub(crate) fn wait_for(
    fd: BorrowedFd<'_>,
    readiness: PollFlags,
    wake: Option<BorrowedFd<'_>>,
    deadline: Option<Instant>,
) -> io::Result<bool> {
    let mut fds = vec![PollFd::new(fd, readiness)];
    fds.extend(wake.map(|wake| PollFd::new(wake, PollFlags::POLLIN)));
    loop {
        let timeout = deadline.map_or(PollTimeout::NONE, |deadline| {
            let millis = deadline.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000);
            PollTimeout::try_from(millis).unwrap_or(PollTimeout::MAX)
        });
        match poll(&mut fds, timeout) {
            Ok(_) => return Ok(fds[0].any().unwrap_or(true)),
            Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
}

/// Tries each of a host's addresses, IPv4 first, so that both ends agree on what `localhost` is.
fn first_resolved<T>(host: &str, port: u16, open: impl Fn(&SocketAddr) -> io::Result<T>) -> io::Result<T> {
    let mut addresses: Vec<_> = (host, port).to_socket_addrs()?.collect();
    addresses.sort_by_key(SocketAddr::is_ipv6);
    let mut first_error = None;
    for address in &addresses {
        match open(address) {
            Ok(opened) => return Ok(opened),
            Err(error) => first_error.get_or_insert(error),
        };
    }
    Err(first_error.unwrap_or_else(|| io::ErrorKind::AddrNotAvailable.into()))
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn abstract_socket(name: &str) -> io::Result<net::SocketAddr> {
    #[cfg(target_os = "android")]
    use std::os::android::net::SocketAddrExt;
    #[cfg(target_os = "linux")]
    use std::os::linux::net::SocketAddrExt;
    net::SocketAddr::from_abstract_name(name)
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn abstract_socket(_name: &str) -> io::Result<net::SocketAddr> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "only Linux has abstract sockets"))
}
