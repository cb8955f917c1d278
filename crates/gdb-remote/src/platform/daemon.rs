//! Accepting clients, each of which gets a thread.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;
use std::{io, thread};

use super::session::Session;
use crate::link::{Address, Link, Listener};

/// How long to wait when the system has no descriptor or thread to spare.
const BACK_OFF: Duration = Duration::from_millis(100);

/// How a platform daemon behaves.
#[derive(Clone, Debug)]
pub struct DaemonOptions {
    /// Serve any number of clients at once, rather than one and then return.
    pub persistent: bool,
    /// The program that is run as `gdbserver --native-regs --fd=N` for each debugging session.
    pub debug_server: PathBuf,
    /// The TCP ports that those sessions may use. Port 0 is any that is free.
    pub debug_ports: RangeInclusive<u16>,
    /// Takes a line about something that went wrong.
    pub announce: fn(&str),
    /// Takes a line for each packet.
    pub log: Option<fn(&str)>,
}

pub(super) struct Daemon {
    pub(super) address: Address,
    pub(super) options: DaemonOptions,
}

/// Serves the clients that come to `listener`.
pub fn serve(listener: Listener, options: DaemonOptions) -> io::Result<()> {
    let announce = options.announce;
    let daemon = &Daemon { address: listener.address().clone(), options };
    if !daemon.options.persistent || listener.fd().is_none() {
        let link = accept(&listener, announce)?;
        drop(listener);
        return Session::new(daemon, link).run();
    }
    thread::scope(|scope| {
        loop {
            let converse = |link| {
                if let Err(error) = Session::new(daemon, link).run() {
                    announce(&format!("Dropped a client: {error}"));
                }
            };
            let started = accept(&listener, announce)
                .and_then(|link| thread::Builder::new().spawn_scoped(scope, move || converse(link)));
            if let Err(error) = started {
                announce(&format!("Cannot take a client: {error}"));
                thread::sleep(BACK_OFF);
            }
        }
    })
}

fn accept(listener: &Listener, announce: fn(&str)) -> io::Result<Link> {
    loop {
        match listener.accept() {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => announce(&error.to_string()),
            accepted => return Ok(accepted?.0),
        }
    }
}
