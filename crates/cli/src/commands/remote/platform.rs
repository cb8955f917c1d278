//! LLDB's `platform` commands: another machine, through a daemon that runs there.

use std::path::Path;

use scry_debugger_core::Pid;
use scry_gdb_remote::adb::{Agent, Device};
use scry_gdb_remote::client::Client;
use scry_gdb_remote::link::{Address, Link};
use scry_gdb_remote::platform::PlatformClient;

use super::processes::{describe_processes, list_processes};
use super::{android, local_path, log, open_client, open_link, operands, timeout};
use crate::app::App;
use crate::commands::arguments::{required, take_flag, words};
use crate::commands::lldb::control::same_as;
use crate::commands::lldb::options::Options;
use crate::commands::{Command, command, prefix};
use crate::completion::Completer;
use crate::error::{Error, Result};

pub(in crate::commands) const COMMANDS: &[Command] = &[
    prefix("platform").help("Work with another machine, through `scry-server platform` or `lldb-server platform`."),
    command("platform connect", "ADDRESS", connect)
        .once()
        .help(
            "Connect to a platform daemon, or with adb://[SERIAL] start one on an Android device.\n\
             From then on `run` copies the program there, unless `set remote exec-file` names one, and `attach` takes\n\
             that machine's processes, by number, by name or by an app's package.",
        )
        .examples(&["platform connect adb://", "platform connect connect://board:1234", "platform connect unix-connect:///tmp/scry.socket"]),
    command("platform disconnect", "", disconnect).once().help("Leave the platform daemon."),
    command("platform select", "NAME", select).help("Accept `remote-linux`, or with `host` return to this machine.\nAfter `remote-android`, LLDB's addresses are those of a device."),
    command("platform status", "", status).help("Describe the platform's machine."),
    command("platform settings", "-w DIRECTORY", settings).help("Change the platform's working directory."),
    command("platform shell", "COMMAND", shell).once().help("Run a command on the platform, for up to a minute."),
    command("platform mkdir", "DIRECTORY", make_directory).once().help("Make a directory on the platform."),
    command("platform put-file", "LOCAL [REMOTE]", put).completes(Completer::File).once().help("Copy a file to the platform."),
    command("platform get-file", "REMOTE LOCAL", get).once().help("Copy a file from the platform."),
    prefix("platform process").help("Work with the platform's processes."),
    command("platform process list", "[-x] [-n NAME] [-s START] [-e END] [-c TEXT] [-r REGEX] [-p PID] [-P PARENT]", list_processes)
        .help("List the platform's processes, with `-x` those of every user.")
        .examples(&["platform process list -c server"]),
    command("platform process info", "PID...", describe_processes).help("Describe some of the platform's processes."),
    same_as!("platform process attach", "-p PID | -n NAME", "process attach"),
    same_as!("platform process launch", "[ARGUMENT...]", "process launch"),
];

pub(super) struct Platform {
    pub(super) client: PlatformClient,
    /// The debugger's backend is one of its debug servers.
    pub(super) holds_backend: bool,
    route: Route,
}

/// How a platform's servers are reached.
enum Route {
    /// At their addresses.
    Direct,
    /// At their addresses on an Android device.
    Device(Device),
    /// Scry starts each on an Android device, and talks on its standard streams.
    Agent(Agent),
}

impl Route {
    fn device(&self) -> Option<&Device> {
        match self {
            Route::Direct => None,
            Route::Device(device) => Some(device),
            Route::Agent(agent) => Some(agent.device()),
        }
    }
}

fn connected(app: &App) -> Result<&Platform> {
    app.remote.platform.as_ref().ok_or_else(not_connected)
}

fn not_connected() -> Error {
    failure!("No platform is connected.  Try \"platform connect\".")
}

pub(super) fn client(app: &mut App) -> Result<&mut PlatformClient> {
    app.remote.platform.as_mut().map(|platform| &mut platform.client).ok_or_else(not_connected)
}

pub(super) fn is_device(app: &App) -> bool {
    connected(app).is_ok_and(|platform| platform.route.device().is_some())
}

/// Whether the platform is where programs run.
pub(super) fn is_in_use(app: &mut App) -> bool {
    let has_stub = super::client(app).is_ok();
    app.remote.platform.as_ref().is_some_and(|platform| !has_stub || platform.holds_backend)
}

/// Connects the debugger to a fresh debug server, and says whether the platform is where programs run.
/// Unless the server is for `attaching` to a process, the program is copied there.
pub(in crate::commands) fn start_debug_server(app: &mut App, attaching: Option<Pid>) -> Result<bool> {
    if !is_in_use(app) {
        return Ok(false);
    }
    // A program cannot be overwritten while it runs.
    if app.debugger.process().is_some_and(|process| process.live && !process.attached) {
        app.debugger.kill()?;
    }
    let mut uploaded = None;
    if attaching.is_none() && app.debugger.settings.launch.program.as_os_str().is_empty() {
        let local = app.debugger.program_path().map(Path::to_owned);
        let local =
            local.ok_or_else(|| failure!("No executable file specified.\nUse the \"file\" command."))?;
        uploaded = Some(client(app)?.install(&local)?);
    }
    let mut stub = open_debug_server(app, attaching)?;
    uploaded.into_iter().for_each(|program| stub.set_default_program(program));
    app.debugger.connect(Box::new(stub))?;
    app.remote.platform.iter_mut().for_each(|platform| platform.holds_backend = true);
    Ok(true)
}

fn open_debug_server(app: &mut App, attaching: Option<Pid>) -> Result<Client> {
    let platform = app.remote.platform.as_mut().ok_or_else(not_connected)?;
    let Route::Agent(agent) = &platform.route else {
        let address = platform.client.launch_debug_server()?;
        return open_client(app, open_link(app, connected(app)?.route.device(), &address)?, true);
    };
    let server = match attaching {
        Some(pid) => agent.start_debug_server_for(&platform.client.process(pid)?)?,
        None => agent.start_debug_server(&platform.client.working_directory()?)?,
    };
    android::greet(server, |link| open_client(app, link, true))
}

fn connect(app: &mut App, text: &str) -> Result<()> {
    let text = required(text, "the daemon's address")?;
    let (route, address) = match android::resolve(app, text)? {
        Some((device, None)) => return start_on_device(app, device),
        Some((device, Some(address))) => (Route::Device(device), address),
        None => (Route::Direct, text.parse()?),
    };
    leave(app)?;
    let client = greet(app, open_link(app, route.device(), &address)?, address)?;
    enter(app, client, route)
}

/// Makes an Android device the platform, with a daemon of Scry's own.
pub(super) fn start_on_device(app: &mut App, device: Device) -> Result<()> {
    leave(app)?;
    let agent = android::install(app, device)?;
    let client = android::greet(agent.start_platform()?, |link| greet(app, link, Address::Stdio))?;
    enter(app, client, Route::Agent(agent))
}

fn greet(app: &App, link: Link, address: Address) -> Result<PlatformClient> {
    let mut client = PlatformClient::connect(link, address, timeout(app), log(app))?;
    client.files().set_progress(app.debugger.settings.symbols.progress.clone());
    Ok(client)
}

fn enter(app: &mut App, client: PlatformClient, route: Route) -> Result<()> {
    app.remote.platform = Some(Platform { client, holds_backend: false, route });
    status(app, "")
}

/// Where the platform is, for the user.
fn place(app: &App) -> Result<String> {
    let Platform { client, route, .. } = connected(app)?;
    Ok(match (route, client.address()) {
        (Route::Direct, address) => address.to_string(),
        (Route::Device(device), Address::Tcp(_, port)) => format!("adb://{}:{port}", device.serial()),
        (Route::Device(device), address) => format!("{address} on adb://{}", device.serial()),
        (Route::Agent(agent), _) => format!("adb://{}", agent.device().serial()),
    })
}

fn leave(app: &mut App) -> Result<()> {
    if app.remote.platform.as_ref().is_some_and(|platform| platform.holds_backend)
        && super::client(app).is_ok()
    {
        crate::commands::process::abandon(app)?;
        app.debugger.disconnect();
    }
    app.remote.platform = None;
    Ok(())
}

fn disconnect(app: &mut App, _: &str) -> Result<()> {
    let address = place(app)?;
    leave(app)?;
    outln!(app, "Disconnected from \"{address}\"");
    Ok(())
}

fn select(app: &mut App, text: &str) -> Result<()> {
    let given = Options::parse(text, &["S sysroot="])?;
    match given.rest().as_str() {
        "host" => leave(app)?,
        "remote-linux" | "remote-gdb-server" | "remote-android" => {}
        other => {
            bail!("Unknown platform \"{other}\".  The platforms are host, remote-linux and remote-android.")
        }
    }
    app.remote.android.is_selected = given.rest() == "remote-android";
    if let Some(sysroot) = given.get("sysroot") {
        app.debugger.settings.sysroot = Some(local_path(sysroot)?);
    }
    Ok(())
}

fn status(app: &mut App, _: &str) -> Result<()> {
    let Ok(place) = place(app) else {
        outln!(app, "  Platform: host");
        return Ok(());
    };
    let name = if is_device(app) { "remote-android" } else { "remote-linux" };
    let mut lines = vec![("Platform", name.to_owned()), ("Connected", place)];
    let client = client(app)?;
    let facts =
        [("Triple", "triple"), ("OS Version", "os_build"), ("Hostname", "hostname"), ("Kernel", "os_kernel")];
    lines.extend(facts.into_iter().filter_map(|(label, key)| Some((label, client.host_text(key)?))));
    lines.push(("WorkingDir", client.working_directory()?.display().to_string()));
    lines.iter().for_each(|(label, text)| outln!(app, "{label:>10}: {text}"));
    Ok(())
}

fn settings(app: &mut App, text: &str) -> Result<()> {
    let given = Options::parse(text, &["w working-dir="])?;
    let directory = required(given.get("working-dir").unwrap_or_default(), "-w DIRECTORY")?;
    Ok(client(app)?.set_working_directory(directory.as_ref())?)
}

fn shell(app: &mut App, mut text: &str) -> Result<()> {
    take_flag(&mut text, &["--"]);
    let Ok(client) = client(app) else { return app.execute(&format!("shell {text}")) };
    let outcome = client.shell(required(text, "a command")?)?;
    app.out.write(&String::from_utf8_lossy(&outcome.output));
    match (outcome.code, outcome.signal) {
        (0, 0) => Ok(()),
        (code, 0) => bail!("The command exited with code {code}."),
        (_, signal) => bail!("The command was ended by signal {signal}."),
    }
}

fn make_directory(app: &mut App, text: &str) -> Result<()> {
    let [directory] = operands(text, "platform mkdir DIRECTORY")?;
    Ok(client(app)?.make_directory(directory.as_ref())?)
}

fn put(app: &mut App, text: &str) -> Result<()> {
    match &words(text)?[..] {
        [local] => drop(client(app)?.install(&local_path(local)?)?),
        [local, remote] => client(app)?.files().put(&local_path(local)?, remote.as_ref())?,
        _ => bail!("Usage: platform put-file LOCAL [REMOTE]"),
    }
    Ok(())
}

fn get(app: &mut App, text: &str) -> Result<()> {
    let [remote, local] = operands(text, "platform get-file REMOTE LOCAL")?;
    Ok(client(app)?.files().get(remote.as_ref(), &local_path(&local)?)?)
}
