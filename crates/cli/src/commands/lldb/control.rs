//! `target`, `process`, `thread`, `settings` and `command`.

use super::options::Options;
use crate::app::App;
use crate::commands::arguments::{path, required, split_word, take_flag};
use crate::commands::{Command, command, load_program, prefix};
use crate::completion::Completer;
use crate::error::Result;
use crate::settings::parse_switch;

/// A command that is another under a different name.
macro_rules! same_as {
    ($name:literal, $usage:literal, $other:literal) => {
        command($name, $usage, |app, text| app.execute(&format!("{} {text}", $other)))
            .help(concat!("As `", $other, "`."))
    };
}
pub(in crate::commands) use same_as;

pub(in crate::commands) const COMMANDS: &[Command] = &[
    command("target create", "[-c CORE] PROGRAM", create_target)
        .completes(Completer::File)
        .once()
        .help("As `file`."),
    prefix("process").aliases(&["pro"]).help("Start, stop and end the program."),
    command(
        "process launch",
        "[-s] [-E NAME=VALUE] [-w DIRECTORY] [-i FILE] [-o FILE] [-e FILE] [--] [ARGUMENT...]",
        launch,
    )
    .once()
    .help("As `run`, or with `-s` as `starti`.")
    .examples(&["process launch -i input.txt -- --verbose"]),
    command("process attach", "-p PID | -n NAME", attach).once().help("As `attach`."),
    same_as!("process continue", "", "continue"),
    same_as!("process detach", "", "detach"),
    same_as!("process kill", "", "kill"),
    same_as!("process interrupt", "", "interrupt"),
    same_as!("process signal", "SIGNAL", "signal"),
    same_as!("process status", "", "info program"),
    command("process handle", "SIGNAL... [-s BOOLEAN] [-n BOOLEAN] [-p BOOLEAN]", handle)
        .completes(Completer::Signal)
        .help("As `handle`, where `-s` is stop, `-n` print and `-p` pass."),
    same_as!("thread backtrace", "[-c COUNT] [all]", "backtrace"),
    same_as!("thread list", "", "info threads"),
    same_as!("thread select", "THREAD", "thread"),
    same_as!("thread info", "", "info threads $_thread"),
    same_as!("thread continue", "", "continue"),
    same_as!("thread step-in", "", "step"),
    same_as!("thread step-over", "", "next"),
    same_as!("thread step-out", "", "finish"),
    same_as!("thread step-inst", "", "stepi"),
    same_as!("thread step-inst-over", "", "nexti"),
    same_as!("thread until", "LINE", "until"),
    same_as!("thread return", "[EXPRESSION]", "return"),
    prefix("settings").help("Work with settings."),
    command("settings set", "NAME VALUE", |app, text| setting(app, "set", text))
        .help("As `set`, for LLDB's settings that have a counterpart.")
        .examples(&["settings set target.run-args a b", "settings set target.source-map /build ~/src"]),
    command("settings show", "NAME", |app, text| setting(app, "show", text)).help("As `show`."),
    same_as!("env", "NAME=VALUE", "set environment"),
    same_as!("command", "[NUMBER...]", "commands").block(),
    same_as!("command source", "FILE", "source").completes(Completer::File),
    command("command alias", "NAME COMMAND", alias).help("As `alias`."),
    same_as!("version", "", "show version"),
];

/// LLDB's settings, and ours.
const SETTINGS: &[(&str, &str)] = &[
    ("prompt", "prompt"),
    ("stop-line-count-after", "stop-context"),
    ("stop-line-count-before", "stop-context"),
    ("target.debug-file-search-paths", "debug-file-directory"),
    ("target.disable-aslr", "disable-randomization"),
    ("target.env-vars", "environment"),
    ("target.exec-search-paths", "solib-search-path"),
    ("target.max-children-count", "print elements"),
    ("target.max-children-depth", "print max-depth"),
    ("target.max-string-summary-length", "print elements"),
    ("target.process.follow-fork-mode", "follow-fork-mode"),
    ("target.run-args", "args"),
    ("target.source-map", "substitute-path"),
    ("target.x86-disassembly-flavor", "disassembly-flavor"),
    ("use-color", "style enabled"),
];

fn setting(app: &mut App, verb: &str, mut text: &str) -> Result<()> {
    take_flag(&mut text, &["--"]);
    let (name, value) = split_word(required(text, "a setting's name")?);
    if name == "auto-confirm" {
        let confirm = if parse_switch(value)? { "off" } else { "on" };
        return app.execute(&format!("{verb} confirm {confirm}"));
    }
    let Some((_, ours)) = SETTINGS.iter().find(|setting| setting.0 == name) else {
        app.out.warn(format_args!("LLDB's setting \"{name}\" has no counterpart in Scry."));
        return Ok(());
    };
    app.execute(&format!("{verb} {ours} {value}"))
}

fn alias(app: &mut App, text: &str) -> Result<()> {
    let (name, expansion) = split_word(text);
    app.execute(&format!("alias {name} = {expansion}"))
}

fn create_target(app: &mut App, text: &str) -> Result<()> {
    let given = Options::parse(text, &["c core=", "d no-dependents", "a arch="])?;
    if !given.has("core") || !given.operands.is_empty() {
        load_program(app, &path(&shlex::try_quote(required(&given.rest(), "a program")?)?))?;
    }
    given.get("core").map_or(Ok(()), |core| app.execute(&format!("core-file {}", shlex::try_quote(core)?)))
}

fn launch(app: &mut App, text: &str) -> Result<()> {
    let known = [
        "s stop-at-entry",
        "m stop-at-user-entry",
        "E environment=",
        "w working-dir=",
        "i stdin=",
        "o stdout=",
        "e stderr=",
        "A disable-aslr=",
    ];
    let given = Options::parse(text, &known)?;
    for (option, setting) in
        [("environment", "environment"), ("working-dir", "cwd"), ("disable-aslr", "disable-randomization")]
    {
        given.all(option).try_for_each(|value| app.execute(&format!("set {setting} {value}")))?;
    }
    let mut arguments = shlex::try_join(given.operands.iter().map(String::as_str))?;
    for (option, operator) in [("stdin", "<"), ("stdout", ">"), ("stderr", "2>")] {
        if let Some(file) = given.get(option) {
            arguments += &format!(" {operator} {}", shlex::try_quote(file)?);
        }
    }
    let name = match () {
        () if given.has("stop-at-entry") => "starti",
        () if given.has("stop-at-user-entry") => "start",
        () => "run",
    };
    app.execute(&format!("{name} {arguments}"))
}

fn attach(app: &mut App, text: &str) -> Result<()> {
    let given = Options::parse(text, &["p pid=", "n name="])?;
    app.execute(&format!("attach {}", given.get("pid").or(given.get("name")).unwrap_or(&given.rest())))
}

fn handle(app: &mut App, text: &str) -> Result<()> {
    let given = Options::parse(text, &["s stop=", "n notify=", "p pass="])?;
    let mut line = format!("handle {}", given.rest());
    for (option, action) in [("notify", "print"), ("stop", "stop"), ("pass", "pass")] {
        if let Some(on) = given.boolean(option)? {
            line += &format!(" {}{action}", if on { "" } else { "no" });
        }
    }
    app.execute(&line)
}
