//! Debugging through a stub.

pub(crate) mod android;
pub(super) mod platform;
pub(super) mod processes;

use std::time::Duration;

use scry_gdb_remote::PacketLog;
use scry_gdb_remote::adb::Device;
use scry_gdb_remote::client::{Client, ClientOptions, HostAccess, RemoteFiles};
use scry_gdb_remote::link::{Address, Link};

use super::arguments::{path, required, words};
use super::{Command, command, prefix};
use crate::app::App;
use crate::completion::Completer;
use crate::error::{Result, file_error};
use crate::settings::{Field, Setting, setting, user_directory};

pub(super) const COMMANDS: &[Command] = &[
    command("target remote", "ADDRESS", |app, text| connect(app, text, false))
        .completes(Completer::File)
        .once()
        .help(
            "Debug the program that a stub holds.\n\
             The address is HOST:PORT, the path of a Unix socket or a serial device, @NAME for an abstract socket,\n\
             `| COMMAND` to talk to a command's standard streams, or adb://[SERIAL]:PORT for a port of an Android device.\n\
             adb://[SERIAL] is as for `platform connect`.",
        )
        .examples(&["target remote board:2345", "target remote | ssh board scry-server - ./app", "target remote /dev/ttyUSB0"]),
    command("target extended-remote", "ADDRESS", |app, text| connect(app, text, true))
        .completes(Completer::File)
        .once()
        .help("As `target remote`, but the stub stays, and `run` and `attach` go through it.\n`set remote exec-file` names the program there."),
    command("gdb-remote", "[HOST:]PORT", |app, text| connect(app, text, true)).once().help("As `target extended-remote`."),
    command("process connect", "ADDRESS", |app, text| connect(app, text, true)).once().help("As `target extended-remote`."),
    command("disconnect", "", disconnect).once().help("Leave the stub, and its program stopped, for another debugger to take up."),
    command("monitor", "COMMAND", monitor).aliases(&["mon"]).help("Send the stub one of its own commands.").examples(&["monitor help"]),
    prefix("remote").help("Work with the files of the stub's machine."),
    command("remote put", "LOCAL REMOTE", put).completes(Completer::File).once().help("Copy a file to the stub's machine."),
    command("remote get", "REMOTE LOCAL", get).completes(Completer::File).once().help("Copy a file from the stub's machine."),
    command("remote delete", "REMOTE", delete).once().help("Remove a file from the stub's machine."),
    prefix("maintenance").aliases(&["mt"]).help("Look under the debugger."),
    command("maintenance packet", "TEXT", packet).help("Send the stub a packet, and show its reply.").examples(&["maintenance packet qC"]),
];

pub(crate) const SETTINGS: &[Setting] = &[
    setting(
        "remote exec-file",
        "The remote exec-file",
        Field::Custom(
            |app| app.debugger.settings.launch.program.display().to_string(),
            |app, text| {
                app.debugger.settings.launch.program = text.into();
                Ok(())
            },
        ),
    ),
    setting(
        "remotetimeout",
        "How many seconds a stub may take to answer",
        Field::Limit(|app| &mut app.remote.timeout),
    ),
    setting("serial baud", "Baud rate for remote serial I/O", Field::Limit(|app| &mut app.remote.baud)),
    setting("debug remote", "Debugging of remote protocol", Field::Switch(|app| &mut app.remote.logs)),
];

/// The settings for stubs, and the connection to a platform.
pub(crate) struct Remote {
    timeout: Option<usize>,
    baud: Option<usize>,
    logs: bool,
    pub(super) host_access: HostAccess,
    platform: Option<platform::Platform>,
    android: android::Android,
}

impl Default for Remote {
    fn default() -> Self {
        let host_access = HostAccess { files: true, shell: false };
        Remote {
            timeout: Some(20),
            baud: None,
            logs: false,
            host_access,
            platform: None,
            android: Default::default(),
        }
    }
}

/// Makes the connections follow the settings.
pub(crate) fn apply_settings(app: &mut App) {
    let (timeout, for_stub, for_platform) = (timeout(app), log(app), log(app));
    let host_access = app.remote.host_access;
    if let Ok(client) = client(app) {
        client.set_host_access(host_access);
        client.configure(timeout, for_stub);
    }
    if let Ok(client) = platform::client(app) {
        client.configure(timeout, for_platform);
    }
}

fn timeout(app: &App) -> Option<Duration> {
    app.remote.timeout.map(|seconds| Duration::from_secs(seconds as u64))
}

fn log(app: &App) -> Option<PacketLog> {
    let out = app.out.clone();
    app.remote.logs.then(|| Box::new(move |line: &str| out.write(&format!("[remote] {line}\n"))) as PacketLog)
}

/// Connects to an address of this machine's, or of an Android device's.
fn open_link(app: &App, device: Option<&Device>, address: &Address) -> Result<Link> {
    if let Some(device) = device {
        return Ok(device.connect(address)?);
    }
    if *address == Address::Stdio {
        bail!("The debugger's own streams cannot lead to a stub.  Try \"| COMMAND\".");
    }
    app.out.flush();
    let baud = app.remote.baud.and_then(|baud| baud.try_into().ok());
    Link::connect(address, timeout(app).unwrap_or(Duration::MAX), baud)
        .map_err(|error| file_error(address.to_string(), &error))
}

fn open_client(app: &App, link: Link, extended: bool) -> Result<Client> {
    let cache = user_directory("XDG_CACHE_HOME", ".cache").map(|folder| folder.join("remote"));
    let options = ClientOptions { extended, timeout: timeout(app), cache, log: log(app) };
    let mut client = Client::connect(link, options)?;
    client.files().set_progress(app.debugger.settings.symbols.progress.clone());
    client.set_host_access(app.remote.host_access);
    Ok(client)
}

fn client(app: &mut App) -> Result<&mut Client> {
    let client = app.debugger.backend().and_then(|backend| backend.as_any().downcast_mut());
    client.ok_or_else(|| failure!("That takes a remote target.  Try \"target remote\"."))
}

fn connect(app: &mut App, text: &str, extended: bool) -> Result<()> {
    let text = required(text, "HOST:PORT, a socket, a serial device or | COMMAND")?;
    let (device, address) = match android::resolve(app, text)? {
        Some((device, None)) => return platform::start_on_device(app, device),
        Some((device, Some(address))) => (Some(device), address),
        None => (None, text.parse()?),
    };
    super::process::abandon(app)?;
    // A stub serves one client at a time, and this may be the one that we hold.
    app.debugger.disconnect();
    app.remote.platform.iter_mut().for_each(|platform| platform.holds_backend = false);
    if app.is_interactive() {
        outln!(app, "Remote debugging using {text}");
    }
    let client = open_client(app, open_link(app, device.as_ref(), &address)?, extended)?;
    Ok(app.debugger.connect(Box::new(client))?)
}

fn disconnect(app: &mut App, _: &str) -> Result<()> {
    client(app)?;
    app.debugger.disconnect();
    if app.is_interactive() {
        outln!(app, "Ending remote debugging.");
    }
    Ok(())
}

fn monitor(app: &mut App, text: &str) -> Result<()> {
    let out = app.out.clone();
    let mut show = |bytes: &[u8]| {
        out.write(&String::from_utf8_lossy(bytes).replace("\r\n", "\n"));
        out.flush();
    };
    Ok(unsettling(app, |client| client.monitor(text, &mut show))??)
}

/// Makes a request that may reset the board, or write to it.
fn unsettling<T>(app: &mut App, request: impl FnOnce(&mut Client) -> T) -> Result<T> {
    client(app)?;
    let outcome = app.debugger.through_backend(|backend| backend.as_any().downcast_mut().map(request))?;
    outcome.ok_or_else(|| failure!("The remote target is gone."))
}

fn packet(app: &mut App, text: &str) -> Result<()> {
    let payload = required(text, "the packet's text")?;
    client(app)?;
    outln!(app, "sending: {payload}");
    let reply = unsettling(app, |client| client.raw_request(payload.as_bytes()))?;
    outln!(app, "received: \"{}\"", reply?.escape_ascii());
    Ok(())
}

/// The stub's files, or else the platform's.
fn files(app: &mut App) -> Result<RemoteFiles<'_>> {
    if app.remote.platform.is_some() && client(app).is_err() {
        return Ok(platform::client(app)?.files());
    }
    Ok(client(app)?.files())
}

fn operands<const N: usize>(text: &str, usage: &str) -> Result<[String; N]> {
    words(text)?.try_into().map_err(|_| failure!("Usage: {usage}"))
}

/// One word as a path of this machine.
fn local_path(word: &str) -> Result<std::path::PathBuf> {
    Ok(path(&shlex::try_quote(word)?))
}

fn put(app: &mut App, text: &str) -> Result<()> {
    let [local, remote] = operands(text, "remote put LOCAL REMOTE")?;
    files(app)?.put(&local_path(&local)?, remote.as_ref())?;
    confirm_transfer(app, "sent", &local)
}

fn get(app: &mut App, text: &str) -> Result<()> {
    let [remote, local] = operands(text, "remote get REMOTE LOCAL")?;
    files(app)?.get(remote.as_ref(), &local_path(&local)?)?;
    confirm_transfer(app, "fetched", &remote)
}

fn delete(app: &mut App, text: &str) -> Result<()> {
    let [remote] = operands(text, "remote delete REMOTE")?;
    files(app)?.delete(remote.as_ref())?;
    confirm_transfer(app, "deleted", &remote)
}

fn confirm_transfer(app: &mut App, verb: &str, name: &str) -> Result<()> {
    if app.is_interactive() {
        outln!(app, "Successfully {verb} file \"{name}\".");
    }
    Ok(())
}
