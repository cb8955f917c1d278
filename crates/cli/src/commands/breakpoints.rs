//! Setting breakpoints and watchpoints.

use std::collections::HashSet;
use std::path::Path;

use scry_debugger_core::{
    Access, BreakpointNumber, BreakpointOptions, DebugSymbol, Disposition, Error as EngineError,
    LocationSpec, NameKind, SymbolQuery, Trigger,
};

use super::arguments::{pattern, required, split_word, take_flag};
use super::threads::existing_thread;
use super::{Command, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::output::Style;
use crate::report;

const CODE_USAGE: &str = "[LOCATION] [thread THREAD] [if CONDITION]";
const WATCH_USAGE: &str = "[-l] EXPRESSION [thread THREAD] [if CONDITION]";

pub(super) const COMMANDS: &[Command] = &[
    command("break", CODE_USAGE, set_breakpoint)
        .aliases(&["b"])
        .completes(Completer::Location)
        .help(
            "Stop the program when it reaches a place.\n\
             A location is a function, `FILE:LINE`, `FILE:FUNCTION`, a line, `+N`, `-N` or `*ADDRESS`. \
             Without one, it is where the selected frame is. A C++ or Rust function may leave out the \
             start of its qualified name, and stands for all its overloads, template instances and \
             inlined copies.",
        )
        .examples(&[
            "break main",
            "break parser.c:120 if depth > 3",
            "break Parser::next thread 2",
            "break *0x401136",
        ]),
    command("tbreak", CODE_USAGE, |app, text| at_location(app, text, Disposition::Delete, false))
        .aliases(&["tb"])
        .completes(Completer::Location)
        .help("Set a breakpoint that is deleted when it is hit."),
    command("hbreak", CODE_USAGE, |app, text| at_location(app, text, Disposition::Keep, true))
        .completes(Completer::Location)
        .help("Set a hardware breakpoint, which leaves the code unchanged."),
    command("thbreak", CODE_USAGE, |app, text| at_location(app, text, Disposition::Delete, true))
        .completes(Completer::Location)
        .help("Set a hardware breakpoint that is deleted when it is hit."),
    command("rbreak", "[FILE:]REGEX", break_on_matches)
        .help(
            "Set a breakpoint on each function whose name matches.\n\
             Those without debug information count only if no other does.",
        )
        .examples(&["rbreak ^parse_", "rbreak lexer.c:."]),
    command("dprintf", "LOCATION,\"FORMAT\", EXPRESSION...", dprintf)
        .completes(Completer::Location)
        .help("Print a message whenever the program reaches a place, without stopping it.")
        .examples(&["dprintf insert,\"key=%d\\n\", key"]),
    command("watch", WATCH_USAGE, |app, text| watch(app, text, Access::Write))
        .completes(Completer::Expression)
        .help(
            "Stop the program when an expression's value changes.\n\
             A watchpoint on a local variable ends with its frame. With `-l`, the memory that the \
             expression refers to now is watched instead.",
        )
        .examples(&["watch total", "watch -l node->next", "watch count if count > 10"]),
    command("rwatch", WATCH_USAGE, |app, text| watch(app, text, Access::Read))
        .completes(Completer::Expression)
        .help("Stop the program when it reads a value."),
    command("awatch", WATCH_USAGE, |app, text| watch(app, text, Access::ReadWrite))
        .completes(Completer::Expression)
        .help("Stop the program when it reads or writes a value."),
];

/// Reads `thread N` and `if CONDITION` into `options`.
pub(crate) fn parse_clauses(app: &mut App, mut text: &str, options: &mut BreakpointOptions) -> Result<()> {
    while !text.is_empty() {
        if take_flag(&mut text, &["thread"]) {
            let (word, rest) = split_word(text);
            options.thread = Some(existing_thread(app, word)?.number);
            text = rest;
        } else if let Some(rest) =
            text.strip_prefix("if").filter(|rest| !rest.starts_with(char::is_alphanumeric))
        {
            let (condition, after) = split_before_thread(rest.trim_start());
            options.condition = Some(required(condition, "boolean expression")?.to_owned());
            text = after;
        } else if !take_flag(&mut text, &["-force-condition"]) {
            bail!("Junk at end of arguments: {text}");
        }
    }
    Ok(())
}

/// Splits a final `thread N` off an expression. A variable may well be called `thread`.
fn split_before_thread(text: &str) -> (&str, &str) {
    match text.rsplit_once(" thread ") {
        Some((before, number)) if number.trim().chars().all(|c| c.is_ascii_digit() || c == '.') => {
            (before.trim_end(), &text[before.len() + 1..])
        }
        _ => (text, ""),
    }
}

/// Splits a final `if CONDITION` or `thread N` off text that has no grammar of its own to end it.
pub(super) fn split_clauses(text: &str) -> (&str, &str) {
    let is_keyword = |&(index, _): &(usize, &str)| {
        (index == 0 || text[..index].ends_with(char::is_whitespace))
            && text[index + 2..].starts_with([' ', '\t', '('])
    };
    let start = text.match_indices("if").find(is_keyword).map_or(text.len(), |(index, _)| index);
    let (subject, _) = split_before_thread(text[..start].trim_end());
    (subject, text[subject.len()..].trim_start())
}

fn set_breakpoint(app: &mut App, text: &str) -> Result<()> {
    at_location(app, text, Disposition::Keep, false)
}

fn at_location(app: &mut App, text: &str, disposition: Disposition, hardware: bool) -> Result<()> {
    let (spec, clauses) = LocationSpec::parse(text)?;
    let mut options = BreakpointOptions { disposition, ..Default::default() };
    parse_clauses(app, clauses, &mut options)?;
    add(app, Trigger::Code { spec, hardware }, options)
}

fn break_on_matches(app: &mut App, text: &str) -> Result<()> {
    let file = text
        .split_once(':')
        .filter(|(file, rest)| !file.is_empty() && !rest.starts_with(':') && !file.contains('['));
    let pattern = pattern(file.map_or(text, |(_, pattern)| pattern.trim()))?;
    let files = file.map(|(file, _)| app.debugger.find_source_files(Path::new(file.trim())));
    let query = SymbolQuery {
        kind: NameKind::Function,
        name: &|name| pattern.is_match(name),
        without_debug_info: files.is_none(),
    };
    let listing = app.debugger.search_symbols(&query)?;
    let is_in_file = |symbol: &DebugSymbol| {
        files.as_ref().is_none_or(|files| {
            files.iter().any(|file| symbol.position.as_ref().is_some_and(|at| at.file.path == file.path))
        })
    };
    let described =
        listing.described.into_iter().filter(is_in_file).map(|symbol| (symbol.name, symbol.declaration));
    let mut functions: Vec<_> = described.collect();
    // A loose pattern would otherwise plant thousands of breakpoints in the C library.
    if functions.is_empty() {
        let others = listing.others.into_iter().filter(|(_, name)| !name.contains('@'));
        functions
            .extend(others.map(|(_, name)| (name.clone(), format!("<function, no debug info> {name};"))));
    }
    let mut seen = HashSet::new();
    functions.retain(|(name, _)| seen.insert(name.clone()));
    if functions.is_empty() {
        bail!("No function matches \"{text}\".");
    }
    for (name, declaration) in functions {
        let spec = LocationSpec::Function {
            name: format!("::{name}"),
            file: file.map(|(file, _)| file.trim().to_owned()),
        };
        add(app, Trigger::Code { spec, hardware: false }, BreakpointOptions::default())?;
        outln!(app, "{declaration}");
        app.check_interrupt()?;
    }
    Ok(())
}

fn dprintf(app: &mut App, text: &str) -> Result<()> {
    let (spec, rest) = LocationSpec::parse(text)?;
    let format = rest.strip_prefix(',').unwrap_or(rest).trim_start();
    if !format.starts_with('"') {
        bail!("{}", if format.is_empty() { "Format string required" } else { "Bad format string" });
    }
    add(
        app,
        Trigger::Code { spec, hardware: false },
        BreakpointOptions { printf: Some(format.to_owned()), ..Default::default() },
    )
}

fn watch(app: &mut App, mut text: &str, access: Access) -> Result<()> {
    let by_location = take_flag(&mut text, &["-l", "-location"]);
    let (expression, clauses) = split_clauses(text);
    let expression = required(expression, "expression to compute")?.to_owned();
    let mut options = BreakpointOptions::default();
    parse_clauses(app, clauses, &mut options)?;
    add(app, Trigger::Watch { expression, access, by_location }, options)
}

/// Makes a breakpoint of any kind and announces it. If its place is unknown, it may be left pending.
pub(super) fn add(app: &mut App, trigger: Trigger, mut options: BreakpointOptions) -> Result<()> {
    let number = match app.debugger.add_breakpoint(trigger.clone(), options.clone()) {
        Err(error @ EngineError::Unresolved { .. }) if app.settings.pending_breakpoints != Some(false) => {
            app.out.error(error);
            let question = "Make breakpoint pending on future shared library load? ";
            if app.settings.pending_breakpoints.is_none() && !app.query(question, Some(false))? {
                return Ok(());
            }
            options.allow_pending = true;
            app.debugger.add_breakpoint(trigger, options)?
        }
        other => other?,
    };
    app.last_breakpoint = Some(number);
    app.set_variable("bpnum", Some(number.0.into()))?;
    if app.is_interactive() {
        note_twins(app, number)?;
    }
    outln!(app, "{}", announcement(app, number)?);
    Ok(())
}

/// Mentions the other breakpoints that are at the same place as a new one.
fn note_twins(app: &mut App, number: BreakpointNumber) -> Result<()> {
    let Some(address) =
        app.debugger.breakpoint(number)?.locations.first().map(|location| location.place.address)
    else {
        return Ok(());
    };
    let twins = app.debugger.breakpoints().filter(|other| {
        other.number != number
            && matches!(other.trigger, Trigger::Code { .. })
            && other.locations.iter().any(|location| location.place.address == address)
    });
    let names: Vec<_> = twins
        .map(|twin| format!("{}{}", twin.number.0, if twin.options.enabled { "" } else { " (disabled)" }))
        .collect();
    match &names[..] {
        [] => {}
        [only] => outln!(app, "Note: breakpoint {only} also set at pc {address}."),
        [others @ .., last] => {
            outln!(app, "Note: breakpoints {} and {last} also set at pc {address}.", others.join(", "))
        }
    }
    Ok(())
}

fn announcement(app: &App, number: BreakpointNumber) -> Result<String> {
    let breakpoint = app.debugger.breakpoint(number)?;
    let number = number.0;
    let temporary = breakpoint.options.disposition == Disposition::Delete;
    let (spec, hardware) = match &breakpoint.trigger {
        Trigger::Code { spec, hardware } => (spec, *hardware),
        Trigger::Watch { expression, access, by_location } => {
            return Ok(format!(
                "{} {number}: {}{expression}",
                report::watch_kind(app, breakpoint.number, *access),
                if *by_location { "-location " } else { "" }
            ));
        }
        Trigger::Catch(catch) => {
            let kind = if temporary { "Temporary catchpoint" } else { "Catchpoint" };
            return Ok(format!("{kind} {number} ({})", super::catchpoints::summary(app, catch)));
        }
    };
    let kind = match () {
        () if breakpoint.options.printf.is_some() => "Dprintf",
        () if hardware => "Hardware assisted breakpoint",
        () if temporary => "Temporary breakpoint",
        () => "Breakpoint",
    };
    let Some(first) = breakpoint.locations.first().map(|first| &first.place) else {
        return Ok(format!("{kind} {number} ({spec}) pending."));
    };
    let place = match (&first.source, breakpoint.locations.len()) {
        (Some(source), 1) => {
            format!(": file {}, line {}.", app.file_name(&source.file), source.line)
        }
        (None, 1) => String::new(),
        (_, count) => format!(": {}. ({count} locations)", spec.to_string().trim_start_matches("::")),
    };
    Ok(format!("{kind} {number} at {}{place}", Style::Address.of(first.address)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clauses_start_at_whole_keywords() {
        assert_eq!(split_clauses("diff + motif if(x)"), ("diff + motif", "if(x)"));
        assert_eq!(split_clauses("a thread 2 if b"), ("a", "thread 2 if b"));
        assert_eq!(split_clauses("1 + thread * 2"), ("1 + thread * 2", ""));
    }
}
