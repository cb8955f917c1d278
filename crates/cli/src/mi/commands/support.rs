//! Requests about the debugger itself, and the program's surroundings.

use std::path::Path;

use super::Handler::{Console, Own};
use super::{Channel, Fields, Request, Table};
use crate::app::App;
use crate::error::{Result, file_error};
use crate::mi::Dialect;
use crate::{commands, completion, settings};

pub(super) const COMMANDS: Table = &[
    ("complete", Own(complete)),
    // The library views are always on, and there are no frame filters to turn on.
    ("enable-frame-filters", Own(|_, _, _| Ok(Fields::new()))),
    ("enable-pretty-printing", Own(|_, _, _| Ok(Fields::new()))),
    ("environment-cd", Own(change_directory)),
    ("environment-directory", Own(source_directories)),
    ("environment-path", Own(search_path)),
    ("environment-pwd", Own(|_, _, _| Ok(Fields::new().text("cwd", std::env::current_dir()?.display())))),
    (
        "fix-breakpoint-script-output",
        Own(|channel, _, _| fix(channel, |dialect| dialect.lists_scripts = true)),
    ),
    (
        "fix-multi-location-breakpoint-output",
        Own(|channel, _, _| fix(channel, |dialect| dialect.nests_locations = true)),
    ),
    ("gdb-exit", Own(exit)),
    ("gdb-set", Console("set")),
    ("gdb-show", Own(show)),
    ("gdb-version", Console("show version")),
    ("inferior-tty-set", Own(set_terminal)),
    ("inferior-tty-show", Own(show_terminal)),
    ("info-gdb-mi-command", Own(command_exists)),
    ("interpreter-exec", Own(interpreter_exec)),
    ("list-features", Own(|_, _, _| Ok(Fields::new().texts("features", FEATURES)))),
    (
        "list-target-features",
        Own(|_, app, _| Ok(Fields::new().texts("features", app.settings.mi_async.then_some("async")))),
    ),
];

const FEATURES: [&str; 11] = [
    "frozen-varobjs",
    "pending-breakpoints",
    "thread-info",
    "data-read-memory-bytes",
    "breakpoint-notifications",
    "language-option",
    "info-gdb-mi-command",
    "undefined-command-error-code",
    "exec-run-start-option",
    "data-disassemble-a-option",
    "simple-values-ref-types",
];

fn fix(channel: &Channel, correct: fn(&mut Dialect)) -> Result<Fields> {
    let mut dialect = channel.dialect.get();
    correct(&mut dialect);
    channel.dialect.set(dialect);
    Ok(Fields::new())
}

fn exit(_: &Channel, app: &mut App, _: &mut Request) -> Result<Fields> {
    app.exit(0);
    Ok(Fields::new())
}

fn show(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    match settings::find(request.text) {
        Ok((setting, _)) => Ok(Fields::new().text("value", setting.get(app))),
        Err(_) => app.execute(&format!("show {}", request.text)).map(|()| Fields::new()),
    }
}

fn change_directory(_: &Channel, _: &mut App, request: &mut Request) -> Result<Fields> {
    let directory: String = request.required("directory")?;
    std::env::set_current_dir(&directory).map_err(|error| file_error(&directory, &error))?;
    Ok(Fields::new())
}

fn source_directories(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    if request.flag("-r")? {
        settings::set(app, "directories")?;
    }
    for directory in request.rest()?.iter().rev() {
        commands::add_directory(app, Path::new(directory))?;
    }
    let added =
        app.debugger.settings.sources.directories.iter().map(|directory| format!("{}:", directory.display()));
    Ok(Fields::new().text("source-path", added.collect::<String>() + "$cdir:$cwd"))
}

/// Puts directories at the front of the program's `PATH`. `-r` first goes back to Scry's own.
fn search_path(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let (resets, launch) = (request.flag("-r")?, &mut app.debugger.settings.launch);
    let old = match launch.environment.iter().rfind(|(name, _)| name == "PATH").filter(|_| !resets) {
        Some((_, value)) => value.clone(),
        None => std::env::var_os("PATH").filter(|_| resets || !launch.clear_environment),
    };
    let mut parts = request.rest()?;
    let changes = resets || !parts.is_empty();
    parts.extend(old.map(|old| old.display().to_string()));
    let path = parts.join(":");
    launch.environment.extend(changes.then(|| ("PATH".into(), Some(path.clone().into()))));
    Ok(Fields::new().text("path", path))
}

fn set_terminal(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    app.debugger.settings.launch.terminal = request.optional()?;
    Ok(Fields::new())
}

fn show_terminal(_: &Channel, app: &mut App, _: &mut Request) -> Result<Fields> {
    Ok(Fields::new().maybe(
        "inferior_tty_terminal",
        app.debugger.settings.launch.terminal.as_ref().map(|path| path.display()),
    ))
}

fn command_exists(_: &Channel, _: &mut App, request: &mut Request) -> Result<Fields> {
    let exists = super::find(request.required::<String>("name")?.trim_start_matches('-')).is_some();
    Ok(Fields::new().tuple("command", Fields::new().text("exists", exists)))
}

fn interpreter_exec(channel: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let interpreter: String = request.required("interpreter")?;
    let is_mi = Dialect::named(&interpreter).is_ok();
    if !is_mi && interpreter != "console" {
        bail!("-interpreter-exec: could not find interpreter \"{interpreter}\"");
    }
    // The selection that `--thread` and `--frame` made is the client's own doing.
    channel.notice_changes(app, false);
    for line in [request.required("command")?].into_iter().chain(request.rest()?) {
        if is_mi {
            let (class, fields) = channel.carry_out(app, line.trim())?;
            channel.wire.record(&format!("^{class}"), &fields);
        } else {
            channel.console(app, &line)?;
        }
    }
    Ok(Fields::new())
}

fn complete(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let line: String = request.required("command")?;
    let found = completion::complete(app, &line);
    let matches: Vec<_> = found.words.iter().map(|word| format!("{}{word}", &line[..found.start])).collect();
    // The matches are sorted, so the first and the last differ soonest.
    let common = matches.first().zip(matches.last()).map(|(first, last)| {
        first.chars().zip(last.chars()).take_while(|(a, b)| a == b).map(|(same, _)| same).collect::<String>()
    });
    let is_cut = app.settings.max_completions == Some(matches.len());
    Ok(Fields::new()
        .maybe("completion", common)
        .texts("matches", matches)
        .flag("max_completions_reached", is_cut))
}
