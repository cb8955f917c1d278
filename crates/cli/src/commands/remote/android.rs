//! Android devices: the addresses that name one, and the servers that Scry starts there.

use std::path::PathBuf;

use scry_gdb_remote::adb::{AdbServer, Agent, AgentOptions, Complaints, Device, Url};
use scry_gdb_remote::link::{Address, Link};

use super::timeout;
use crate::app::App;
use crate::commands::path;
use crate::error::Result;
use crate::settings::{Field, Setting, optional_path, setting};

const DEFAULT_DIRECTORY: &str = "/data/local/tmp/scry";

pub(crate) const SETTINGS: &[Setting] = &[
    setting(
        "android server",
        "The scry-server for Android devices, or a folder of them,",
        optional_path!(|app| app.remote.android.server),
    ),
    setting(
        "android directory",
        "The device's folder for the server and for programs",
        Field::Custom(
            |app| app.remote.android.directory().to_owned(),
            |app, text| {
                app.remote.android.directory = (!text.is_empty()).then(|| text.to_owned());
                Ok(())
            },
        ),
    ),
];

/// The settings for devices.
#[derive(Default)]
pub(super) struct Android {
    /// `platform select remote-android` has made LLDB's addresses a device's.
    pub(super) is_selected: bool,
    server: Option<PathBuf>,
    directory: Option<String>,
}

impl Android {
    fn directory(&self) -> &str {
        self.directory.as_deref().unwrap_or(DEFAULT_DIRECTORY)
    }
}

/// The device that `text` names, if it names one, and where on it a server already waits.
pub(super) fn resolve(app: &App, text: &str) -> Result<Option<(Device, Option<Address>)>> {
    let Some(url) = Url::parse(text, app.remote.android.is_selected) else { return Ok(None) };
    app.out.flush();
    Ok(Some(url.resolve(AdbServer::connect(timeout(app))?)?))
}

/// Makes sure that the device has Scry's server.
pub(super) fn install(app: &App, device: Device) -> Result<Agent> {
    let server = match &app.remote.android.server {
        Some(server) => server.clone(),
        None => std::env::current_exe()?.with_file_name(""),
    };
    let (directory, progress) =
        (app.remote.android.directory(), app.debugger.settings.symbols.progress.as_deref());
    Ok(Agent::install(device, &AgentOptions { server: &server, directory, progress })?)
}

/// Greets a server that was just started. If it does not answer, what it printed says why.
pub(super) fn greet<T>(
    (link, complaints): (Link, Complaints),
    greet: impl FnOnce(Link) -> Result<T>,
) -> Result<T> {
    greet(link).map_err(|error| {
        let why = Some(complaints.text()).filter(|text| !text.is_empty()).unwrap_or_else(|| error.to_string());
        failure!(
            "scry-server does not start on the device: {why}\n\
             It must be built for the device's architecture, statically or with the NDK.  See docs/android.md."
        )
    })
}
