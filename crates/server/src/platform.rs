//! `scry-server platform`: the daemon that LLDB's and Scry's `platform connect` reach.

use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use scry_gdb_remote::link::Address;
use scry_gdb_remote::platform::{self, DaemonOptions};

use crate::messages::{self, announce};
use crate::serve::{self, Result};

pub(crate) struct PlatformSettings {
    pub(crate) address: Address,
    pub(crate) persistent: bool,
    pub(crate) debug_ports: RangeInclusive<u16>,
    /// Where to write the port or the socket's name.
    pub(crate) socket_file: Option<PathBuf>,
    pub(crate) log_packets: bool,
    pub(crate) log_file: Option<PathBuf>,
}

pub(crate) fn run(settings: PlatformSettings) -> Result<()> {
    let listener = serve::bind(&settings.address)?;
    if let Some(path) = &settings.log_file {
        messages::log_to(path)?;
    }
    let id = serve::publish(listener.address());
    if let Some(path) = &settings.socket_file {
        // Whoever waits for the file must not find it empty.
        let partial = path.with_added_extension("partial");
        let written = fs::write(&partial, id).and_then(|()| fs::rename(&partial, path));
        written.map_err(|error| format!("Cannot write {}: {error}", path.display()))?;
    }
    serve::announce_listening(listener.address());
    let options = DaemonOptions {
        persistent: settings.persistent,
        debug_server: std::env::current_exe()?,
        debug_ports: settings.debug_ports,
        announce,
        log: settings.log_packets.then_some(messages::log),
    };
    Ok(platform::serve(listener, options)?)
}
