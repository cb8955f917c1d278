//! The server's side of a link.

use std::net::TcpListener;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use nix::unistd::{Uid, geteuid};

use super::{Address, Link, abstract_socket, first_resolved, serial};

/// Waits for clients at exactly one address.
#[derive(Debug)]
pub struct Listener {
    address: Address,
    socket: Socket,
}

#[derive(Debug)]
enum Socket {
    Tcp(TcpListener),
    Unix(UnixListener),
    /// A serial device or the standard streams, which have their client already.
    None,
}

impl Listener {
    /// Starts listening. Port 0 takes a free one.
    pub fn bind(address: &Address) -> io::Result<Listener> {
        let mut address = address.clone();
        let socket = match &address {
            Address::Tcp(host, port) => {
                let listener = first_resolved(host, *port, |at| TcpListener::bind(at))?;
                let bound = listener.local_addr()?;
                address = Address::Tcp(bound.ip().to_string(), bound.port());
                Socket::Tcp(listener)
            }
            Address::Path(path) if serial::is_device(path) => Socket::None,
            Address::Path(path) => {
                remove_abandoned_socket(path);
                Socket::Unix(UnixListener::bind(path)?)
            }
            Address::Abstract(name) => Socket::Unix(UnixListener::bind_addr(&abstract_socket(name)?)?),
            Address::Stdio => Socket::None,
            Address::Command(_) => {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidInput,
                    "a server cannot listen on a command",
                ));
            }
        };
        Ok(Listener { address, socket })
    }

    /// Where it listens, with the host and port as they were bound.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The descriptor that is readable when a client waits. A device has none.
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        match &self.socket {
            Socket::Tcp(listener) => Some(listener.as_fd()),
            Socket::Unix(listener) => Some(listener.as_fd()),
            Socket::None => None,
        }
    }

    /// Waits for a client, and says where it is. On a Unix socket, one that is neither this user nor
    /// root is turned away with `PermissionDenied`, and the listener stays good.
    pub fn accept(&self) -> io::Result<(Link, Address)> {
        match &self.socket {
            Socket::Tcp(listener) => {
                let (stream, peer) = listener.accept()?;
                Ok((Link::from_fd(stream.into())?, Address::Tcp(peer.ip().to_string(), peer.port())))
            }
            Socket::Unix(listener) => {
                let (stream, _) = listener.accept()?;
                let user = peer_user(&stream)?;
                if user != geteuid() && !user.is_root() {
                    let message = format!("refused a connection from user {user}");
                    return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
                }
                Ok((Link::from_fd(stream.into())?, self.address.clone()))
            }
            Socket::None => Ok((Link::connect(&self.address, Duration::ZERO, None)?, self.address.clone())),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let (Socket::Unix(_), Address::Path(path)) = (&self.socket, &self.address) {
            let _ = fs::remove_file(path);
        }
    }
}

/// A server that was killed leaves its socket's file behind.
fn remove_abandoned_socket(path: &Path) {
    let is_socket = path.symlink_metadata().is_ok_and(|metadata| metadata.file_type().is_socket());
    let refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    // A datagram probe tells a live stream socket (wrong type) from a dead one without becoming its client.
    let probe = || std::os::unix::net::UnixDatagram::unbound()?.connect(path);
    if is_socket && probe().is_err_and(refused) {
        let _ = fs::remove_file(path);
    }
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn peer_user(stream: &UnixStream) -> io::Result<Uid> {
    use nix::sys::socket::{getsockopt, sockopt};
    Ok(getsockopt(stream, sockopt::PeerCredentials)?.uid().into())
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn peer_user(stream: &UnixStream) -> io::Result<Uid> {
    Ok(nix::unistd::getpeereid(stream)?.0)
}
