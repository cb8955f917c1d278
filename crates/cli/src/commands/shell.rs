//! Commands that reach the system around the debugger.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Stdio};

use super::arguments::{path, split_word, take_flag};
use super::{Command, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::{Result, file_error};

pub(super) const COMMANDS: &[Command] = &[
    command("shell", "[COMMAND]", shell)
        .aliases(&["!"])
        .completes(Completer::File)
        .help("Run a shell command, or a shell.\nIts status is kept in `$_shell_exitcode`.")
        .examples(&["!ls"]),
    command("make", "[ARGUMENTS]", |app, arguments| shell(app, &format!("make {arguments}")))
        .completes(Completer::File)
        .help("Run `make`. The next `run` picks up the rebuilt program."),
    command("pipe", "[-d DELIMITER] COMMAND | SHELL-COMMAND", pipe)
        .aliases(&["|"])
        .completes(Completer::Command)
        .help("Send a command's output through a shell command.")
        .examples(&["pipe info functions | grep parse", "| -d XX print a|b XX wc"]),
    command("cd", "[DIRECTORY]", change_directory)
        .completes(Completer::File)
        .once()
        .help("Change the debugger's working directory."),
    command("pwd", "", print_directory).help("Print the debugger's working directory."),
    command("quit", "[STATUS]", quit)
        .aliases(&["q", "exit"])
        .once()
        .help("Exit. A program that Scry started is killed, and one that it attached to is let go."),
];

/// A command line for the user's shell.
pub(crate) fn shell_command(line: &str) -> process::Command {
    let mut shell = process::Command::new(std::env::var_os("SHELL").unwrap_or_else(|| "/bin/sh".into()));
    if !line.is_empty() {
        shell.args(["-c", line]);
    }
    shell
}

fn shell(app: &mut App, line: &str) -> Result<()> {
    run_shell(app, line, None)
}

/// Runs a shell command to its end. Its output goes wherever the debugger's does.
fn run_shell(app: &mut App, line: &str, input: Option<&str>) -> Result<()> {
    app.out.flush();
    let mut shell = shell_command(line);
    if !app.out.is_standard() {
        shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    }
    if input.is_some() {
        shell.stdin(Stdio::piped());
    }
    let mut child = shell.spawn()?;
    let feed = child.stdin.take().zip(input);
    let process::Output { status, stdout, stderr } = std::thread::scope(|scope| {
        // A filter such as `head` need not read it all.
        scope.spawn(|| feed.map(|(mut stdin, input)| stdin.write_all(input.as_bytes())));
        child.wait_with_output()
    })?;
    app.out.write_verbatim(&String::from_utf8_lossy(&[stdout, stderr].concat()));
    // Ctrl-C was meant for the shell.
    app.debugger.take_interrupt();
    app.set_variable("_shell_exitcode", status.code().map(i64::from))?;
    app.set_variable("_shell_exitsignal", status.signal().map(i64::from))
}

fn pipe(app: &mut App, mut arguments: &str) -> Result<()> {
    let mut delimiter = "|";
    if take_flag(&mut arguments, &["-d"]) {
        (delimiter, arguments) = split_word(arguments);
    }
    if arguments.is_empty() {
        bail!("Missing COMMAND");
    }
    let Some((line, filter)) = arguments.split_once(delimiter) else {
        bail!("Missing delimiter before SHELL_COMMAND");
    };
    if filter.trim().is_empty() {
        bail!("Missing SHELL_COMMAND");
    }
    let (result, text) = app.capture(|app| app.run_line(line));
    result?;
    run_shell(app, filter, Some(&text))
}

fn change_directory(app: &mut App, directory: &str) -> Result<()> {
    let directory = path(if directory.is_empty() { "~" } else { directory });
    std::env::set_current_dir(&directory).map_err(|error| file_error(&directory, &error))?;
    if app.is_interactive() { print_directory(app, "") } else { Ok(()) }
}

fn print_directory(app: &mut App, _: &str) -> Result<()> {
    outln!(app, "Working directory {}.", std::env::current_dir()?.display());
    Ok(())
}

fn quit(app: &mut App, status: &str) -> Result<()> {
    let status = if status.is_empty() { 0 } else { app.integer(status)? as u8 };
    if let Some(process) = app.debugger.process().filter(|process| process.live) {
        let fate = if process.attached { "detached" } else { "killed" };
        let pid = process.pid;
        app.confirm(&format!(
            "A debugging session is active.\n\n\tInferior 1 [process {pid}] will be {fate}.\n\nQuit anyway? "
        ))?;
    }
    app.exit(status);
    Ok(())
}
