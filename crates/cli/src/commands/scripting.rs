//! Command files, control flow, and output for scripts.

use std::fs::OpenOptions;
use std::io::BufWriter;

use super::arguments::{path, required, take_flag};
use super::{Command, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::{Error, Result, file_error};
use crate::output::Log;
use crate::script::with_depths;

pub(super) const COMMANDS: &[Command] = &[
    command("source", "[-v] FILE", source)
        .completes(Completer::File)
        .help("Run the commands in a file, up to the first that fails.\nWith `-v`, print each as it runs."),
    command("new-ui", "INTERPRETER TERMINAL", crate::mi::new_ui)
        .once()
        .help(
            "Speak GDB/MI on another terminal, beside this console.\n\
             The interpreter is `mi`, `mi2`, `mi3` or `mi4`.",
        )
        .examples(&["new-ui mi /dev/pts/4"]),
    command("if", "EXPRESSION", run_if)
        .block()
        .completes(Completer::Expression)
        .help("Run the lines that follow, up to `else` or `end`, if the expression is true."),
    command("while", "EXPRESSION", run_while)
        .block()
        .completes(Completer::Expression)
        .help("Run the lines that follow, up to `end`, for as long as the expression is true.")
        .examples(&["while $node != 0"]),
    command("loop_break", "", |_, _| Err(Error::LoopBreak)).help("Leave the innermost `while`."),
    command("loop_continue", "", |_, _| Err(Error::LoopContinue))
        .help("Go on to the next round of the innermost `while`."),
    command("end", "", |_, _| Err(failure!("This command cannot be used at the top level.")))
        .help("End a list of commands."),
    command("echo", "TEXT", echo)
        .help("Print text, with C's escapes and no newline of its own.")
        .examples(&["echo done\\n"]),
    command("eval", "\"FORMAT\", EXPRESSION...", eval)
        .completes(Completer::Expression)
        .help("Format a line as `printf` does, and run it.")
        .examples(&["eval \"x/%dxb buffer\", length"]),
    command("ignore-errors", "COMMAND", ignore_errors)
        .completes(Completer::Command)
        .help("Run a command, and go on with the script even if it fails."),
    command("python", "[CODE]", python)
        .aliases(&["py"])
        .once()
        .help("Fail: Scry has no Python. Its views of library types are built in."),
];

fn source(app: &mut App, mut arguments: &str) -> Result<()> {
    let verbose = take_flag(&mut arguments, &["-v"]);
    if arguments.is_empty() {
        bail!("source command requires file name of file to source.");
    }
    let file = path(arguments);
    if file.extension().is_some_and(|extension| extension == "py") {
        bail!("{}: {NO_PYTHON}", file.display());
    }
    let traced = app.settings.trace_commands;
    app.settings.trace_commands |= verbose;
    let result = app.source(&file);
    if verbose {
        app.settings.trace_commands = traced;
    }
    result
}

fn run_if(app: &mut App, condition: &str) -> Result<()> {
    if condition.is_empty() {
        bail!("if command requires an argument.");
    }
    let lines = app.read_block()?;
    let split = with_depths(&lines).position(|(depth, line)| depth == 0 && line == "else");
    let (then, otherwise) =
        split.map_or((&lines[..], &[][..]), |index| (&lines[..index], &lines[index + 1..]));
    let chosen = if app.truth(condition)? { then } else { otherwise };
    app.run_script(chosen)
}

fn run_while(app: &mut App, condition: &str) -> Result<()> {
    if condition.is_empty() {
        bail!("while command requires an argument.");
    }
    let lines = app.read_block()?;
    while app.truth(condition)? {
        match app.run_script(&lines) {
            Ok(()) | Err(Error::LoopContinue) => app.check_interrupt()?,
            Err(Error::LoopBreak) => break,
            Err(other) => return Err(other),
        }
    }
    Ok(())
}

fn echo(app: &mut App, text: &str) -> Result<()> {
    app.out.write_verbatim(&unescape(text));
    Ok(())
}

/// Replaces C's escapes. A backslash at the end only marks where the text ends, after spaces.
pub(crate) fn unescape(text: &str) -> String {
    let mut bytes = Vec::new();
    let mut rest = text.bytes().peekable();
    while let Some(byte) = rest.next() {
        bytes.extend(if byte != b'\\' {
            Some(byte)
        } else {
            rest.next().map(|escape| match escape {
                b'a' => 7,
                b'b' => 8,
                b'e' => 27,
                b'f' => 12,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                b'v' => 11,
                b'0'..=b'7' => std::iter::from_fn(|| rest.next_if(|digit| matches!(digit, b'0'..=b'7')))
                    .take(2)
                    .fold(escape - b'0', |value, digit| value << 3 | (digit - b'0')),
                other => other,
            })
        });
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn eval(app: &mut App, arguments: &str) -> Result<()> {
    let line = app.printf(required(arguments, "format-control string and values to print")?)?;
    app.execute(&app.user_commands.with_arguments(&line))
}

fn ignore_errors(app: &mut App, line: &str) -> Result<()> {
    match app.run_line(line) {
        Err(Error::Failed(message)) => app.out.error(message),
        other => other?,
    }
    Ok(())
}

const NO_PYTHON: &str = "Scripting in the \"Python\" language is not supported in Scry.";

fn python(app: &mut App, code: &str) -> Result<()> {
    if code.is_empty() {
        app.read_text(&["end"])?;
    }
    bail!("{NO_PYTHON}")
}

/// Starts or stops copying the output to the log file.
pub(crate) fn set_logging(app: &mut App, enabled: bool) -> Result<()> {
    let logging = &app.settings.logging;
    let file = path(&logging.file);
    if enabled == app.out.is_logging() {
        return Ok(());
    }
    let mut log = None;
    if enabled {
        let mut options = OpenOptions::new();
        options.create(true).write(true).truncate(logging.overwrite).append(!logging.overwrite);
        let opened = options.open(&file).map_err(|error| file_error(&file, &error))?;
        log = Some(Log { file: BufWriter::new(opened), redirect: logging.redirect });
    }
    app.out.set_log(None);
    if app.is_interactive() {
        let action = match (enabled, logging.redirect) {
            (false, _) => "Done logging",
            (true, false) => "Copying output",
            (true, true) => "Redirecting output",
        };
        outln!(app, "{action} to {}.", file.display());
    }
    app.out.set_log(log);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_those_of_c() {
        assert_eq!(unescape(r"\ a\tb\1011\e\303\251\\ \"), " a\tbA1\x1bé\\ ");
    }
}
