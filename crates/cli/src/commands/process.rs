//! Starting and ending the program, and its surroundings.

use std::collections::BTreeMap;
use std::ffi::OsString;

use scry_debugger_core::{BreakpointOptions, Disposition, LocationSpec, Pid, Run, Trigger};

use super::arguments::{required, split_word, take_flag};
use super::remote::{platform, processes};
use super::stepping::take_pace;
use super::{Command, breakpoints, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::motion::Pace;
use crate::output::Style;
use crate::tracer::{self, Native};
use crate::{program_arguments, settings};

pub(super) const COMMANDS: &[Command] = &[
    command("run", "[ARGUMENTS] [&]", run)
        .aliases(&["r"])
        .completes(Completer::File)
        .once()
        .help(
            "Start the program.\n\
             The arguments are read as a shell would, with quotes, wildcards and redirections. Without \
             any, those of the last run are used. With `&`, here and on other commands that resume, the \
             prompt returns at once.",
        )
        .examples(&["run --verbose 'two words' *.txt < input 2> errors"]),
    command("start", "[ARGUMENTS]", start)
        .completes(Completer::File)
        .once()
        .help("Start the program, and stop in its main function."),
    command("starti", "[ARGUMENTS]", start_at_first_instruction)
        .completes(Completer::File)
        .once()
        .help("Start the program, and stop at its first instruction."),
    command("attach", "PID|NAME [&]", attach)
        .aliases(&["at"])
        .once()
        .help("Debug a process that is running.\nOn a platform it can be named, and an Android app by its package.")
        .examples(&["attach 4711", "attach com.example.app"]),
    command("target native", "", use_this_machine)
        .once()
        .help("Run programs on this machine, as `run` does by default."),
    command("detach", "", detach).once().help("Let the program run on without the debugger."),
    command("kill", "", kill).aliases(&["k"]).once().help("End the program."),
    command("interrupt", "[-a]", interrupt).once().help(
        "Stop a program that runs in the background.\n\
             In non-stop mode this stops the selected thread, or with `-a` all.",
    ),
    command("tty", "[DEVICE]", |app, device| settings::set(app, &format!("inferior-tty {device}")))
        .completes(Completer::File)
        .help("Give the program another terminal, from its next run on.")
        .examples(&["tty /dev/pts/4"]),
    command("set environment", "NAME [=] VALUE", set_environment)
        .help("Set an environment variable for the program's next run.")
        .examples(&["set environment RUST_LOG=debug"]),
    command("unset environment", "[NAME]", unset_environment)
        .help("Keep an environment variable from the program, or all of them."),
    command("show environment", "[NAME]", show_environment)
        .help("Show the environment that the program will get."),
];

/// Makes sure of a backend that can start programs: this machine's, unless a remote one can.
pub(crate) fn ensure_backend(app: &mut App, attaching: Option<Pid>) -> Result<()> {
    if platform::start_debug_server(app, attaching)? {
        return Ok(());
    }
    let capabilities = app.debugger.backend().map(|backend| backend.capabilities()).unwrap_or_default();
    if capabilities.launch && !(capabilities.native && attaching.is_some()) {
        return Ok(());
    }
    if is_live(app) && !capabilities.native {
        bail!("This target cannot start programs.  Try \"continue\", or \"target extended-remote\".");
    }
    if attaching.is_some() {
        return Ok(app.debugger.connect(Box::new(tracer::start()?))?);
    }
    if is_live(app) {
        app.debugger.kill()?;
    }
    Ok(app.debugger.connect(Box::new(Native::new()?))?)
}

fn is_live(app: &App) -> bool {
    app.debugger.process().is_some_and(|process| process.live)
}

/// Makes way for another target. As on quitting, a program that was attached to is let go.
pub(super) fn abandon(app: &mut App) -> Result<()> {
    match app.debugger.process().filter(|process| process.live) {
        Some(process) if process.attached => {
            app.confirm("A program is being debugged already.  Detach from it? ")?;
            Ok(app.debugger.detach()?)
        }
        Some(_) => {
            app.confirm("A program is being debugged already.  Kill it? ")?;
            Ok(app.debugger.kill()?)
        }
        None => Ok(()),
    }
}

/// Settles the arguments of a new run, and asks before the last one is abandoned.
fn prepare(app: &mut App, arguments: &str) -> Result<()> {
    if is_live(app) {
        app.confirm("The program being debugged has been started already.\nStart it from the beginning? ")?;
    }
    if !arguments.is_empty() {
        app.settings.typed_arguments = Some(arguments.to_owned());
    }
    if let Some(text) = &app.settings.typed_arguments {
        program_arguments::apply(text, &mut app.debugger.settings.launch)?;
    }
    ensure_backend(app, None)
}

/// Starts the program, stopped before its first instruction.
fn launch(app: &mut App) -> Result<()> {
    if app.is_interactive()
        && let Some(program) = app.debugger.program_path()
    {
        outln!(app, "Starting program: {} {}", Style::File.of(program.display()), settings::arguments(app));
    }
    app.out.flush();
    Ok(app.debugger.launch()?)
}

fn run(app: &mut App, mut arguments: &str) -> Result<()> {
    let pace = take_pace(&mut arguments);
    prepare(app, arguments)?;
    launch(app)?;
    app.resume(Run::Continue, 1, pace)
}

fn start(app: &mut App, mut arguments: &str) -> Result<()> {
    let pace = take_pace(&mut arguments);
    if app.debugger.program_path().is_none() {
        bail!("No symbol table loaded.  Use the \"file\" command.");
    }
    prepare(app, arguments)?;
    let trigger = Trigger::Code {
        spec: LocationSpec::Function { name: app.debugger.main_function_name(), file: None },
        hardware: false,
    };
    breakpoints::add(
        app,
        trigger,
        BreakpointOptions { disposition: Disposition::Delete, ..Default::default() },
    )?;
    launch(app)?;
    app.resume(Run::Continue, 1, pace)
}

fn start_at_first_instruction(app: &mut App, arguments: &str) -> Result<()> {
    prepare(app, arguments)?;
    launch(app)?;
    outln!(app, "\nProgram stopped.");
    Ok(app.debugger.report_stop()?)
}

fn attach(app: &mut App, mut arguments: &str) -> Result<()> {
    let pace = take_pace(&mut arguments);
    let text = required(arguments, "process-id to attach")?;
    let pid = if text.starts_with('$') { u32::try_from(app.integer(text)?).ok() } else { text.parse().ok() };
    let pid = match pid {
        Some(pid) => Pid(pid),
        None => processes::find_process(app, text)?.ok_or_else(|| failure!("Illegal process-id: {text}."))?,
    };
    abandon(app)?;
    ensure_backend(app, Some(pid))?;
    if app.is_interactive() {
        match app.debugger.program_path() {
            Some(program) => outln!(app, "Attaching to program: {}, process {pid}", program.display()),
            None => outln!(app, "Attaching to process {pid}"),
        }
    }
    app.debugger.attach(pid)?;
    if pace == Pace::Background {
        app.resume(Run::Continue, 1, pace)?;
    }
    Ok(())
}

fn use_this_machine(app: &mut App, _: &str) -> Result<()> {
    abandon(app)?;
    Ok(app.debugger.connect(Box::new(Native::new()?))?)
}

fn running_pid(app: &App) -> Result<Pid> {
    app.debugger.process().map(|process| process.pid).ok_or_else(|| failure!("The program is not being run."))
}

fn detach(app: &mut App, _: &str) -> Result<()> {
    let pid = running_pid(app)?;
    if app.is_interactive() && is_live(app) {
        let program = app.debugger.program_path().map(|path| path.display().to_string()).unwrap_or_default();
        outln!(app, "Detaching from program: {program}, process {pid}");
    }
    app.out.flush();
    Ok(app.debugger.detach()?)
}

fn kill(app: &mut App, _: &str) -> Result<()> {
    let pid = running_pid(app)?;
    app.confirm("Kill the program being debugged? ")?;
    app.debugger.kill()?;
    outln!(app, "[Inferior 1 (process {pid}) killed]");
    Ok(())
}

fn interrupt(app: &mut App, mut arguments: &str) -> Result<()> {
    running_pid(app)?;
    let non_stop = app.debugger.settings.non_stop;
    let thread = app.debugger.selected_thread().filter(|_| non_stop && !take_flag(&mut arguments, &["-a"]));
    if app.debugger.is_running() {
        app.debugger.interrupt(thread)?;
        if !non_stop {
            app.motion.bring_to_foreground();
        }
    }
    Ok(())
}

fn set_environment(app: &mut App, arguments: &str) -> Result<()> {
    let text = required(arguments, "environment variable and value")?;
    let (name, rest) =
        text.split_at(text.find(|c: char| c == '=' || c.is_whitespace()).unwrap_or(text.len()));
    let value = rest.trim_start().strip_prefix('=').unwrap_or(rest).trim_start();
    required(name, "environment variable to set")?;
    if value.is_empty() {
        outln!(app, "Setting environment variable \"{name}\" to null value.");
    }
    app.debugger.settings.launch.environment.push((name.into(), Some(value.into())));
    Ok(())
}

fn unset_environment(app: &mut App, arguments: &str) -> Result<()> {
    let (name, _) = split_word(arguments);
    if name.is_empty() {
        app.confirm("Delete all environment variables? ")?;
        app.debugger.settings.launch.clear_environment = true;
        app.debugger.settings.launch.environment.clear();
    } else {
        app.debugger.settings.launch.environment.push((name.into(), None));
    }
    Ok(())
}

fn show_environment(app: &mut App, wanted: &str) -> Result<()> {
    let launch = &app.debugger.settings.launch;
    let inherited =
        std::env::vars_os().filter(|_| !launch.clear_environment).map(|(name, value)| (name, Some(value)));
    let variables: BTreeMap<OsString, _> = inherited.chain(launch.environment.iter().cloned()).collect();
    if wanted.is_empty() {
        for (name, value) in variables.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
            outln!(app, "{}={}", name.display(), value.display());
        }
    } else if let Some(Some(value)) = variables.get(&OsString::from(wanted)) {
        outln!(app, "{wanted} = {}", value.display());
    } else {
        outln!(app, "Environment variable \"{wanted}\" not defined.");
    }
    Ok(())
}
