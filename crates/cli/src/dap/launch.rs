//! Getting a program, and letting go of it.
//!
//! `launch` and `attach` leave the program stopped. It moves once `configurationDone` has come as well,
//! in either order, so that no breakpoint is late.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use scry_debugger_core::{
    BreakpointNumber, BreakpointOptions, Disposition, LaunchConfig, LocationSpec, Run, Signal, SignalPolicy,
    Trigger,
};
use serde_json::{Value, json};

use super::request::Fields;
use super::{Adapter, breakpoints, events, terminal};
use crate::app::App;
use crate::commands::ensure_backend;
use crate::error::Result;
use crate::motion::Pace;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Launch,
    Attach,
}

/// How far the program has got.
#[derive(Default)]
pub(super) struct RunState {
    configuration: Option<(Kind, Value)>,
    breakpoints_are_set: bool,
    /// The program has been let go, so its stops and its end are news to the client.
    pub(super) has_begun: bool,
    /// The client asked for `noDebug`.
    pub(super) runs_freely: bool,
    /// The threads that the client believes to be alive.
    pub(super) threads: BTreeSet<u32>,
    /// The breakpoint that serves `stopAtMain`.
    pub(super) at_main: Option<BreakpointNumber>,
    /// The client's terminal is the program's for as long as this is open.
    terminal: Option<UnixStream>,
}

pub(super) fn launch(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    open(adapter, app, Kind::Launch, arguments)
}

pub(super) fn attach(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    open(adapter, app, Kind::Attach, arguments)
}

fn open(adapter: &Adapter, app: &mut App, kind: Kind, arguments: &Value) -> Result<Value> {
    if app.debugger.process().is_some() {
        bail!("A program is being debugged already.");
    }
    adapter.run.borrow_mut().has_begun = false;
    let runs_freely = kind == Kind::Launch && arguments.or_default("noDebug")?;
    adapter.run.borrow_mut().runs_freely = runs_freely;
    if runs_freely {
        breakpoints::withdraw_all(adapter, app)?;
        pass_signals(app);
    }
    run_commands(app, arguments, "initCommands")?;
    for (from, to) in arguments.or_default::<BTreeMap<String, String>>("sourceMap")? {
        app.run_line(&format!("set substitute-path {} {}", quoted(&from)?, quoted(&to)?))?;
    }
    if let Some(folders) = arguments.optional::<Vec<PathBuf>>("symbolSearchPath")? {
        app.debugger.set_symbol_folders(folders)?;
    }
    let directory = arguments.text("cwd")?.map(PathBuf::from);
    if let Some(program) = arguments.text("program")? {
        app.debugger.load_program(&directory.clone().unwrap_or_default().join(program))?;
    }
    if let Some(file) = arguments.text("svdFile")? {
        app.debugger.describe_chip(Some(&directory.clone().unwrap_or_default().join(file)))?;
    }
    let loads: bool = arguments.or_default("load")?;
    if let Some(target) = arguments.text("target")? {
        let command = if kind == Kind::Launch && !loads { "extended-remote" } else { "remote" };
        app.run_line(&format!("target {command} {target}"))?;
    }
    run_commands(app, arguments, "postConnectCommands")?;
    if loads {
        app.run_line("load")?;
        run_commands(app, arguments, "postLoadCommands")?;
    }
    if let Some(core) = arguments.text("coreFile")? {
        app.run_line(&format!("core-file {}", quoted(&core)?))?;
    } else if kind == Kind::Launch && !loads {
        let launch = &mut app.debugger.settings.launch;
        launch.directory = directory.or(launch.directory.take());
        start_process(adapter, app, arguments)?;
    } else if app.debugger.process().is_none() {
        // A process picker gives the number as text.
        let pid = arguments["pid"].as_u64().or_else(|| arguments["pid"].as_str()?.trim().parse().ok());
        let process = pid.map(|pid| pid.to_string()).or(arguments.text("processName")?).ok_or_else(|| {
            failure!("Attaching needs a \"pid\", a \"coreFile\" or a \"target\", and on a device a \"processName\".")
        })?;
        app.run_line(&format!("attach {process}"))?;
    }
    app.deliver_events();
    if let Some(process) = app.debugger.process() {
        let name = app.debugger.program_path().map(|path| path.display().to_string()).unwrap_or_default();
        let how = if kind == Kind::Launch { "launch" } else { "attach" };
        let body = json!({"name": name, "systemProcessId": process.pid.0, "isLocalProcess": process.native, "startMethod": how});
        adapter.emit("process", body);
    }
    adapter.run.borrow_mut().configuration = Some((kind, arguments.clone()));
    begin_if_ready(adapter, app)
}

/// Lets signals reach the program without a stop, other than the two that debugging itself uses.
fn pass_signals(app: &mut App) {
    for signal in Signal::all().filter(|signal| ![Signal::SIGINT, Signal::SIGTRAP].contains(signal)) {
        app.debugger.set_signal_policy(signal, SignalPolicy { stop: false, print: false, pass: true });
    }
}

fn quoted(word: &str) -> Result<String> {
    Ok(shlex::try_quote(word)?.into_owned())
}

fn run_commands(app: &mut App, arguments: &Value, name: &str) -> Result<()> {
    for line in arguments.or_default::<Vec<String>>(name)? {
        app.run_line(&line)
            .map_err(|error| failure!("The command \"{line}\" of \"{name}\" failed: {error}"))?;
    }
    Ok(())
}

fn environment(arguments: &Value) -> Result<Vec<(OsString, Option<OsString>)>> {
    let variables: BTreeMap<String, Option<String>> = arguments.or_default("env")?;
    Ok(variables.into_iter().map(|(name, value)| (name.into(), value.map(Into::into))).collect())
}

/// Takes back what a launch configuration gave the program, and keeps what commands have given it.
fn withdraw(config: &mut LaunchConfig, arguments: &Value) -> Result<()> {
    let variables = environment(arguments)?;
    config.environment.retain(|variable| !variables.contains(variable));
    if arguments["args"].is_array() {
        config.arguments.clear();
    }
    if arguments.text("cwd")?.is_some() {
        config.directory = None;
    }
    Ok(())
}

fn start_process(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<()> {
    if app.debugger.program_path().is_none() {
        bail!("The argument \"program\" is missing.");
    }
    let config = &mut app.debugger.settings.launch;
    if let Some(words) = arguments.optional::<Vec<String>>("args")? {
        config.arguments = words.into_iter().map(Into::into).collect();
    } else if let Some(text) = &app.settings.typed_arguments {
        crate::program_arguments::apply(text, config)?;
    }
    config.environment.extend(environment(arguments)?);
    let kind = match arguments.text("console")?.as_deref() {
        None | Some("internalConsole") => None,
        Some("integratedTerminal") => Some("integrated"),
        Some("externalTerminal") => Some("external"),
        Some(other) => bail!(
            "\"{other}\" is no \"console\": use internalConsole, integratedTerminal or externalTerminal."
        ),
    };
    if let Some(kind) = kind.filter(|_| adapter.run.borrow().terminal.is_none()) {
        let (device, lease) = terminal::borrow(adapter, app, kind)?;
        app.debugger.settings.launch.terminal = Some(device);
        adapter.run.borrow_mut().terminal = Some(lease);
    }
    ensure_backend(app, None)?;
    Ok(app.debugger.launch()?)
}

pub(super) fn configuration_done(adapter: &Adapter, app: &mut App, _: &Value) -> Result<Value> {
    adapter.run.borrow_mut().breakpoints_are_set = true;
    begin_if_ready(adapter, app)
}

fn begin_if_ready(adapter: &Adapter, app: &mut App) -> Result<Value> {
    let ready = {
        let run = adapter.run.borrow();
        run.configuration.clone().filter(|_| run.breakpoints_are_set && !run.has_begun)
    };
    let Some((_, arguments)) = ready else { return Ok(Value::Null) };
    run_commands(app, &arguments, "preRunCommands")?;
    adapter.run.borrow_mut().has_begun = true;
    let runs_freely = adapter.run.borrow().runs_freely;
    let is_live = app.debugger.process().ok_or_else(|| failure!("The program has gone."))?.live;
    if let Some(stop) = app.motion.last_stop.clone().filter(|_| !is_live) {
        events::announce_stop(adapter, app, &stop);
    } else if runs_freely {
        app.resume(Run::Continue, 1, Pace::Foreground)?;
    } else if arguments.or_default("stopOnEntry")? {
        app.debugger.report_stop()?;
    } else {
        if arguments.or_default("stopAtMain")? || arguments.or_default("stopAtBeginningOfMainSubprogram")? {
            let name = app.debugger.main_function_name();
            let trigger =
                Trigger::Code { spec: LocationSpec::Function { name, file: None }, hardware: false };
            let options = BreakpointOptions { disposition: Disposition::Delete, ..Default::default() };
            adapter.run.borrow_mut().at_main = Some(app.debugger.add_breakpoint(trigger, options)?);
        }
        app.resume(Run::Continue, 1, Pace::Foreground)?;
    }
    Ok(Value::Null)
}

/// Ends the process, or with `kill` false lets it go. By default only a launched one is ended.
fn release(app: &mut App, kill: Option<bool>) -> Result<()> {
    match app.debugger.process() {
        Some(process) if process.live && kill.unwrap_or(!process.attached) => app.debugger.kill()?,
        Some(_) => app.debugger.detach()?,
        None => {}
    }
    app.deliver_events();
    Ok(())
}

pub(super) fn restart(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    let configuration = adapter.run.borrow().configuration.clone();
    let (kind, old) = configuration.ok_or_else(|| failure!("There is no program to restart."))?;
    adapter.run.borrow_mut().has_begun = false;
    release(app, None)?;
    if kind == Kind::Launch {
        withdraw(&mut app.debugger.settings.launch, &old)?;
    }
    let mut arguments = Some(&arguments["arguments"]).filter(|new| new.is_object()).unwrap_or(&old).clone();
    // What they did is still in force.
    for done in ["initCommands", "preRunCommands", "sourceMap"] {
        arguments[done] = Value::Null;
    }
    open(adapter, app, kind, &arguments).inspect_err(|_| adapter.emit("terminated", Value::Null))
}

pub(super) fn terminate(_: &Adapter, app: &mut App, _: &Value) -> Result<Value> {
    release(app, Some(true))?;
    Ok(Value::Null)
}

pub(super) fn disconnect(_: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    release(app, arguments.optional("terminateDebuggee")?)?;
    app.exit(0);
    Ok(Value::Null)
}
