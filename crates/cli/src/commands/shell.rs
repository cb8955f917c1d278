//! Commands that reach the system around the debugger.

use std::io::{self, IsTerminal, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::arguments::{path, split_word, take_flag};
use super::{Command, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::{Error, Result, file_error};

const INTERRUPT_CHECK_PERIOD: Duration = Duration::from_millis(20);
/// How long an interrupted command has to clean up, as `make` does, before it is killed.
const CLEAN_UP_TIME: Duration = Duration::from_millis(500);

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
    // At a terminal, Ctrl-C reaches the command by itself. An editor's interrupt has to be passed on.
    let is_out_of_reach = !app.out.is_standard() && !io::stdin().is_terminal();
    if is_out_of_reach {
        shell.process_group(0);
    }
    let mut child = shell.spawn()?;
    if let Some((mut stdin, input)) = child.stdin.take().zip(input.map(str::to_owned)) {
        // A filter such as `head` need not read it all.
        thread::spawn(move || stdin.write_all(input.as_bytes()));
    }
    let process::Output { status, stdout, stderr } =
        if is_out_of_reach { wait_unless_interrupted(app, child)? } else { child.wait_with_output()? };
    app.out.write_verbatim(&String::from_utf8_lossy(&[stdout, stderr].concat()));
    // Ctrl-C was meant for the shell.
    app.debugger.take_interrupt();
    app.set_variable("_shell_exitcode", status.code().map(i64::from))?;
    app.set_variable("_shell_exitsignal", status.signal().map(i64::from))
}

/// Waits for the leader of a process group. An interrupt ends the whole group.
fn wait_unless_interrupted(app: &App, leader: Child) -> Result<process::Output> {
    let group = Pid::from_raw(leader.id().cast_signed());
    let (sender, ended) = mpsc::channel();
    thread::spawn(move || sender.send(leader.wait_with_output()));
    while !app.debugger.take_interrupt() {
        match ended.recv_timeout(INTERRUPT_CHECK_PERIOD) {
            Ok(output) => return Ok(output?),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        // This fails only if they have all gone already.
        let _ = killpg(group, signal);
        let _ = ended.recv_timeout(CLEAN_UP_TIME);
    }
    Err(Error::Quit)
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
