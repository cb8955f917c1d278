//! LLDB's `platform` commands: another machine, through a daemon that runs there.

use std::path::Path;

use scry_debugger_core::Pid;
use scry_gdb_remote::platform::{PlatformClient, ProcessInfo};

use super::{local_path, log, open_client, open_link, operands, timeout};
use crate::app::App;
use crate::commands::arguments::{required, take_flag, words};
use crate::commands::lldb::control::same_as;
use crate::commands::lldb::options::Options;
use crate::commands::{Command, command, prefix};
use crate::completion::Completer;
use crate::error::Result;
use crate::output::Table;

pub(in crate::commands) const COMMANDS: &[Command] = &[
    prefix("platform").help("Work with another machine, through `scry-server platform` or `lldb-server platform`."),
    command("platform connect", "ADDRESS", connect)
        .once()
        .help(
            "Connect to a platform daemon.\n\
             From then on `run` copies the program there, unless `set remote exec-file` names one, and `attach` takes\n\
             that machine's processes.",
        )
        .examples(&["platform connect connect://board:1234", "platform connect unix-connect:///tmp/scry.socket"]),
    command("platform disconnect", "", disconnect).once().help("Leave the platform daemon."),
    command("platform select", "NAME", select).help("Accept `remote-linux`, or with `host` return to this machine."),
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
    same_as!("platform process attach", "-p PID", "process attach"),
    same_as!("platform process launch", "[ARGUMENT...]", "process launch"),
];

pub(super) struct Platform {
    pub(super) client: PlatformClient,
    /// The debugger's backend is one of its debug servers.
    pub(super) holds_backend: bool,
}

pub(super) fn client(app: &mut App) -> Result<&mut PlatformClient> {
    let platform = app.remote.platform.as_mut();
    platform
        .map(|platform| &mut platform.client)
        .ok_or_else(|| failure!("No platform is connected.  Try \"platform connect\"."))
}

/// Connects the debugger to a fresh debug server, and says whether the platform is where programs run.
/// With `launching`, the program is copied there.
pub(in crate::commands) fn start_debug_server(app: &mut App, launching: bool) -> Result<bool> {
    let has_stub = super::client(app).is_ok();
    if app.remote.platform.as_ref().is_none_or(|platform| has_stub && !platform.holds_backend) {
        return Ok(false);
    }
    // A program cannot be overwritten while it runs.
    if app.debugger.process().is_some_and(|process| process.live && !process.attached) {
        app.debugger.kill()?;
    }
    let mut uploaded = None;
    if launching && app.debugger.settings.launch.program.as_os_str().is_empty() {
        let local = app.debugger.program_path().map(Path::to_owned);
        let local =
            local.ok_or_else(|| failure!("No executable file specified.\nUse the \"file\" command."))?;
        uploaded = Some(client(app)?.install(&local)?);
    }
    let address = client(app)?.launch_debug_server()?;
    let mut stub = open_client(app, &address, true)?;
    uploaded.into_iter().for_each(|program| stub.set_default_program(program));
    app.debugger.connect(Box::new(stub))?;
    app.remote.platform.iter_mut().for_each(|platform| platform.holds_backend = true);
    Ok(true)
}

fn connect(app: &mut App, text: &str) -> Result<()> {
    let address = required(text, "the daemon's address")?.parse()?;
    leave(app)?;
    let client = PlatformClient::connect(open_link(app, &address)?, address, timeout(app), log(app))?;
    app.remote.platform = Some(Platform { client, holds_backend: false });
    status(app, "")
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
    let address = client(app)?.address().clone();
    leave(app)?;
    outln!(app, "Disconnected from \"{address}\"");
    Ok(())
}

fn select(app: &mut App, text: &str) -> Result<()> {
    let given = Options::parse(text, &["S sysroot="])?;
    match given.rest().as_str() {
        "host" => leave(app)?,
        "remote-linux" | "remote-gdb-server" => {}
        other => bail!("Unknown platform \"{other}\".  The platforms are host and remote-linux."),
    }
    if let Some(sysroot) = given.get("sysroot") {
        app.debugger.settings.sysroot = Some(local_path(sysroot)?);
    }
    Ok(())
}

fn status(app: &mut App, _: &str) -> Result<()> {
    let Ok(client) = client(app) else {
        outln!(app, "  Platform: host");
        return Ok(());
    };
    let mut lines =
        vec![("Platform", "remote-linux".to_owned()), ("Connected", client.address().to_string())];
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

fn list_processes(app: &mut App, text: &str) -> Result<()> {
    let known = [
        "x all-users",
        "n name=",
        "s starts-with=",
        "e ends-with=",
        "c contains=",
        "r regex=",
        "p pid=",
        "P parent=",
        "A show-args",
        "v verbose",
    ];
    let given = Options::parse(text, &known)?;
    let pattern = given.get("regex").map(regex_lite::Regex::new).transpose()?;
    let mut processes = client(app)?.processes(given.has("all-users"))?;
    processes.retain(|process| {
        let name = name_of(process);
        given.all("name").all(|wanted| name == wanted)
            && given.all("starts-with").all(|start| name.starts_with(start))
            && given.all("ends-with").all(|end| name.ends_with(end))
            && given.all("contains").all(|part| name.contains(part))
            && given.all("pid").all(|pid| pid == process.pid.to_string())
            && given.all("parent").all(|pid| pid == process.parent.to_string())
            && pattern.iter().all(|pattern| pattern.is_match(&name))
    });
    if processes.is_empty() {
        bail!("No process on the platform matches.");
    }
    show_processes(app, &processes)
}

fn describe_processes(app: &mut App, text: &str) -> Result<()> {
    let describe = |word: &str| {
        Ok(client(app)?.process(Pid(word.parse().map_err(|_| failure!("Illegal process-id: {word}."))?))?)
    };
    let processes =
        required(text, "process-id")?.split_whitespace().map(describe).collect::<Result<Vec<_>>>()?;
    show_processes(app, &processes)
}

fn name_of(process: &ProcessInfo) -> String {
    process.program.file_name().unwrap_or_default().display().to_string()
}

fn show_processes(app: &mut App, processes: &[ProcessInfo]) -> Result<()> {
    let mut table = Table::new(&[("PID", 6), ("PARENT", 6), ("USER", 6), ("NAME", 0), ("ARGUMENTS", 0)]);
    for process in processes {
        let arguments: Vec<_> = process
            .arguments
            .iter()
            .skip(1)
            .map(|word| word.to_string_lossy().replace('\n', "\\n"))
            .collect();
        let numbers = [process.pid.0, process.parent.0, process.users[1]].map(|number| number.to_string());
        table.row(numbers.into_iter().chain([name_of(process), arguments.join(" ")]).collect());
    }
    app.out.write(&table.render());
    Ok(())
}
