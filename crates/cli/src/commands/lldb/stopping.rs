//! `breakpoint` and `watchpoint`.

use scry_debugger_core::{BreakpointOptions, Catch, Disposition, LocationSpec, Trigger};

use super::options::{Options, split_raw};
use crate::app::App;
use crate::commands::arguments::split_word;
use crate::commands::breakpoint_list::change;
use crate::commands::stepping::location;
use crate::commands::threads::existing_thread;
use crate::commands::{Command, breakpoints, command, prefix};
use crate::completion::Completer;
use crate::error::Result;

pub(in crate::commands) const COMMANDS: &[Command] = &[
    prefix("breakpoint").help("Work with breakpoints."),
    command("br", "SUBCOMMAND | LOCATION", either_break)
        .completes(Completer::Location)
        .help("`breakpoint` before one of its subcommands, and otherwise `break`.")
        .examples(&["br s -n main", "br main"]),
    command("breakpoint set", "-n NAME | [-f FILE] -l LINE | -a ADDRESS | -r REGEX | -E c++ [OPTIONS]", set)
        .completes(Completer::Location)
        .help(
            "As `break`, pending if the place is unknown.\n\
             The options are `-c CONDITION`, `-i IGNORE-COUNT`, `-o true` for one shot, `-x THREAD`, `-C \
             COMMAND`, `-G true` to continue after the commands, `-d` for disabled and `-H` for hardware.",
        )
        .examples(&["breakpoint set --file main.c --line 12", "breakpoint set -n visit -c 'i == 3'"]),
    command("breakpoint list", "[NUMBER...]", |app, text| forward(app, "info breakpoints", text))
        .help("As `info breakpoints`."),
    command("breakpoint delete", "[NUMBER...]", |app, text| forward(app, "delete", text))
        .help("As `delete`."),
    command("breakpoint enable", "[NUMBER...]", |app, text| forward(app, "enable", text))
        .help("As `enable`."),
    command("breakpoint disable", "[NUMBER...]", |app, text| forward(app, "disable", text))
        .help("As `disable`."),
    command("breakpoint modify", "[OPTIONS] [NUMBER...]", modify)
        .help("Change breakpoints, with the options of `breakpoint set`."),
    prefix("breakpoint command").help("Work with breakpoints' commands."),
    command("breakpoint command add", "[-o COMMAND]... [NUMBER...]", add_commands).help("As `commands`."),
    command("breakpoint command delete", "NUMBER...", |app, text| {
        change(app, text, |options| options.commands.clear())
    })
    .help("Take breakpoints' commands away."),
    prefix("watchpoint").help("Work with watchpoints."),
    prefix("watchpoint set").help("Set a watchpoint."),
    command("watchpoint set variable", "[-w read | write | read_write] NAME", |app, text| {
        watch(app, text, false)
    })
    .completes(Completer::Expression)
    .help("As `watch`."),
    command("watchpoint set expression", "[-w ACCESS] [-s SIZE] -- ADDRESS", |app, text| {
        watch(app, text, true)
    })
    .completes(Completer::Expression)
    .help("Watch the memory at an address."),
    command("watchpoint list", "", |app, text| forward(app, "info watchpoints", text))
        .help("As `info watchpoints`."),
    command("watchpoint delete", "[NUMBER...]", |app, text| on_watchpoints(app, "delete", text))
        .help("As `delete`."),
    command("watchpoint enable", "[NUMBER...]", |app, text| on_watchpoints(app, "enable", text))
        .help("As `enable`."),
    command("watchpoint disable", "[NUMBER...]", |app, text| on_watchpoints(app, "disable", text))
        .help("As `disable`."),
    command("watchpoint modify", "[-c CONDITION] [NUMBER...]", modify).help("As `breakpoint modify`."),
];

const OPTIONS: &[&str] = &[
    "n name=",
    "b basename=",
    "F fullname=",
    "M method=",
    "f file=",
    "l line=",
    "a address=",
    "r func-regex=",
    "E language-exception=",
    "c condition=",
    "i ignore-count=",
    "o one-shot=",
    "x thread-index=",
    "C command=",
    "G auto-continue=",
    "d disable",
    "e enable",
    "H hardware",
];

/// GDB's users mean `break` by this, and LLDB's `breakpoint`. A function's name settles it in GDB's favour.
fn either_break(app: &mut App, text: &str) -> Result<()> {
    let (word, rest) = split_word(text);
    let is_subcommand = !word.is_empty()
        && ["set", "list", "delete", "enable", "disable", "modify", "command"]
            .iter()
            .any(|name| name.starts_with(word));
    let is_function =
        || app.debugger.function_entries(&format!("::{word}")).is_ok_and(|entries| !entries.is_empty());
    let name =
        if is_subcommand && (rest.starts_with('-') || !is_function()) { "breakpoint" } else { "break" };
    app.execute(&format!("{name} {text}"))
}

/// Passes numbers on, without the flags that only choose how much LLDB says or asks.
fn forward(app: &mut App, name: &str, text: &str) -> Result<()> {
    let options = Options::parse(text, &["f force", "f full", "b brief", "v verbose"])?;
    app.execute(&format!("{name} {}", options.rest()))
}

fn on_watchpoints(app: &mut App, name: &str, text: &str) -> Result<()> {
    let watchpoints = app.debugger.breakpoints().filter(|each| matches!(each.trigger, Trigger::Watch { .. }));
    let all: String = watchpoints.map(|each| format!(" {}", each.number)).collect();
    match text {
        "" | "-f" if all.is_empty() => bail!("No watchpoints."),
        "" | "-f" => app.execute(&format!("{name}{all}")),
        _ => forward(app, name, text),
    }
}

/// What the options change in a breakpoint.
fn changes(app: &mut App, given: &Options) -> Result<impl Fn(&mut BreakpointOptions) + use<>> {
    let condition = given.get("condition").map(str::to_owned);
    let ignore = given.get("ignore-count").map(|count| app.integer(count)).transpose()?;
    let thread = given
        .get("thread-index")
        .map(|word| existing_thread(app, word))
        .transpose()?
        .map(|thread| thread.number);
    let (one_shot, goes_on) = (given.boolean("one-shot")?, given.boolean("auto-continue")? == Some(true));
    let commands: Vec<_> =
        given.all("command").chain(goes_on.then_some("continue")).map(str::to_owned).collect();
    let (enable, disable) = (given.has("enable"), given.has("disable"));
    Ok(move |options: &mut BreakpointOptions| {
        options.condition =
            condition.clone().or(options.condition.take()).filter(|condition| !condition.is_empty());
        options.ignore = ignore.map_or(options.ignore, i64::unsigned_abs);
        options.thread = thread.or(options.thread);
        options.commands.extend(commands.clone());
        options.enabled = (options.enabled || enable) && !disable;
        if let Some(one_shot) = one_shot {
            options.disposition = if one_shot { Disposition::Delete } else { Disposition::Keep };
        }
    })
}

fn set(app: &mut App, text: &str) -> Result<()> {
    let given = Options::parse(text, OPTIONS)?;
    let file = given.get("file").map(str::to_owned);
    let mut specs = Vec::new();
    for name in ["name", "basename", "fullname", "method"].into_iter().flat_map(|option| given.all(option)) {
        specs.push(LocationSpec::Function { name: name.to_owned(), file: file.clone() });
    }
    if let Some(line) = given.get("line") {
        specs.push(LocationSpec::Line {
            file: file.clone(),
            line: line.parse().map_err(|_| failure!("Invalid line number \"{line}\"."))?,
        });
    }
    specs.extend(given.get("address").map(|address| location(&format!("*{address}"))).transpose()?);
    specs.extend(
        given.get("func-regex").map(|pattern| LocationSpec::Regex { pattern: pattern.to_owned(), file }),
    );
    let mut triggers: Vec<_> =
        specs.into_iter().map(|spec| Trigger::Code { spec, hardware: given.has("hardware") }).collect();
    triggers.extend(given.get("language-exception").map(|_| Trigger::Catch(Catch::Throw(None))));
    if triggers.is_empty() {
        bail!("Say where to stop, with --name, --line, --address or --func-regex.");
    }
    let mut options = BreakpointOptions { allow_pending: true, ..Default::default() };
    changes(app, &given)?(&mut options);
    triggers.into_iter().try_for_each(|trigger| breakpoints::add(app, trigger, options.clone()))
}

/// The breakpoints that were named, or else the last one set.
fn numbers(given: &Options) -> String {
    if given.operands.is_empty() { "$bpnum".to_owned() } else { given.rest() }
}

fn modify(app: &mut App, text: &str) -> Result<()> {
    let given = Options::parse(text, OPTIONS)?;
    let changes = changes(app, &given)?;
    change(app, &numbers(&given), changes)
}

fn add_commands(app: &mut App, text: &str) -> Result<()> {
    let given = Options::parse(text, &["o one-liner="])?;
    let mut lines: Vec<_> = given.all("one-liner").map(str::to_owned).collect();
    if lines.is_empty() {
        lines = app.read_text(&["end", "DONE"])?;
    }
    change(app, &numbers(&given), |options| options.commands.clone_from(&lines))
}

fn watch(app: &mut App, text: &str, at_address: bool) -> Result<()> {
    let (options, raw) = if at_address { split_raw(text) } else { (text, "") };
    let given = Options::parse(options, &["w watch=", "s size="])?;
    let name = match given.get("watch").unwrap_or("write") {
        "write" | "modify" => "watch",
        "read" => "rwatch",
        "read_write" => "awatch",
        other => bail!("Unknown access \"{other}\"."),
    };
    let expression = match given.get("size") {
        _ if !at_address => given.rest(),
        None => format!("*(unsigned long *) {}", app.address(raw)?),
        Some("4") => format!("*(unsigned int *) {}", app.address(raw)?),
        Some(size) => format!("*(unsigned char (*)[{size}]) {}", app.address(raw)?),
    };
    app.execute(&format!("{name} {expression}"))
}
