//! Stopping at events rather than places.

use scry_debugger_core::{BreakpointOptions, Catch, Disposition, Signal, Trigger};

use super::arguments::{plural, split_word};
use super::breakpoints::{add, parse_clauses, split_clauses};
use super::signals::parse_signal;
use super::{Command, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::names::{self, Named};

const EVENTS: &[&str] =
    &["throw", "rethrow", "catch", "fork", "vfork", "exec", "syscall", "signal", "load", "unload"];

pub(super) const COMMANDS: &[Command] = &[
    command("catch", "EVENT [if CONDITION]", |app, text| catch(app, text, Disposition::Keep))
        .completes(Completer::Words(EVENTS))
        .help(
            "Stop the program when something happens.\n\
             The events are `throw`, `rethrow` and `catch` of a C++ exception, with an optional regular \
             expression for its type; `fork`, `vfork` and `exec`; `syscall` and `signal`, with optional \
             names or numbers; and `load` and `unload` of a library, with an optional regular expression \
             for its path.",
        )
        .examples(&["catch throw std::out_of_range", "catch syscall openat write", "catch load libssl"]),
    command("tcatch", "EVENT [if CONDITION]", |app, text| catch(app, text, Disposition::Delete))
        .completes(Completer::Words(EVENTS))
        .help("Set a catchpoint that is deleted when it is hit."),
];

fn catch(app: &mut App, text: &str, disposition: Disposition) -> Result<()> {
    if text.is_empty() {
        bail!("Catch requires an event name.");
    }
    let events = EVENTS.iter().map(|name| Named { name, aliases: &[] });
    let found = names::look_up(events.clone(), text);
    let (detail, clauses) = split_clauses(found.rest);
    let pattern = Some(detail.to_owned()).filter(|pattern| !pattern.is_empty());
    let catch = match found.path {
        "throw" => Catch::Throw(pattern),
        "rethrow" => Catch::Rethrow(pattern),
        "catch" => Catch::Catch(pattern),
        "load" => Catch::Load(pattern),
        "unload" => Catch::Unload(pattern),
        "syscall" => Catch::Syscall(detail.split_whitespace().map(str::to_owned).collect()),
        "signal" if split_word(detail).0 == "all" => Catch::Signal(Signal::all().collect()),
        "signal" => Catch::Signal(detail.split_whitespace().map(parse_signal).collect::<Result<_>>()?),
        "" => return Err(names::unknown("catch", &found, events)),
        _ if pattern.is_some() => bail!("Junk at end of arguments: {detail}"),
        "fork" => Catch::Fork,
        "vfork" => Catch::Vfork,
        _ => Catch::Exec,
    };
    let mut options = BreakpointOptions { disposition, ..Default::default() };
    parse_clauses(app, clauses, &mut options)?;
    add(app, Trigger::Catch(catch), options)
}

/// How a new catchpoint is announced.
pub(super) fn summary(app: &App, catch: &Catch) -> String {
    match catch {
        Catch::Syscall(words) if words.is_empty() => "any syscall".to_owned(),
        Catch::Syscall(words) => {
            words.iter().fold(format!("syscall{}", plural(words.len())), |text, word| {
                match app.debugger.syscall(word) {
                    Some((name, number)) => format!("{text} '{name}' [{number}]"),
                    None => format!("{text} {word}"),
                }
            })
        }
        Catch::Signal(signals) if signals.is_empty() => "standard signals".to_owned(),
        Catch::Signal(_) => spelling(catch).replace("signal all", "any signal"),
        _ => split_word(&spelling(catch)).0.to_owned(),
    }
}

/// What the list of breakpoints says that a catchpoint is for.
pub(crate) fn subject(catch: &Catch) -> String {
    let spelling = spelling(catch);
    match (catch, split_word(&spelling)) {
        (Catch::Throw(_) | Catch::Rethrow(_) | Catch::Catch(_), (event, "")) => format!("exception {event}"),
        (Catch::Throw(_) | Catch::Rethrow(_) | Catch::Catch(_), (event, pattern)) => {
            format!("exception {event} matching {pattern}")
        }
        (Catch::Load(_) | Catch::Unload(_), (event, "")) => format!("{event} of library"),
        (Catch::Load(_) | Catch::Unload(_), (event, pattern)) => {
            format!("{event} of library matching {pattern}")
        }
        (Catch::Syscall(_), (_, "")) => "syscall \"<any syscall>\"".to_owned(),
        (Catch::Signal(_), (_, "")) => "<standard signals>".to_owned(),
        (_, (event, "")) => event.to_owned(),
        (_, (event, details)) => format!("{event} \"{details}\""),
    }
}

/// What follows `catch` to make this catchpoint.
pub(crate) fn spelling(catch: &Catch) -> String {
    let (event, details) = match catch {
        Catch::Throw(pattern) => ("throw", Vec::from_iter(pattern.clone())),
        Catch::Rethrow(pattern) => ("rethrow", Vec::from_iter(pattern.clone())),
        Catch::Catch(pattern) => ("catch", Vec::from_iter(pattern.clone())),
        Catch::Load(pattern) => ("load", Vec::from_iter(pattern.clone())),
        Catch::Unload(pattern) => ("unload", Vec::from_iter(pattern.clone())),
        Catch::Syscall(names) => ("syscall", names.clone()),
        Catch::Signal(signals) if signals.len() == Signal::all().count() => ("signal all", Vec::new()),
        Catch::Signal(signals) => ("signal", signals.iter().map(Signal::to_string).collect()),
        Catch::Fork => ("fork", Vec::new()),
        Catch::Vfork => ("vfork", Vec::new()),
        Catch::Exec => ("exec", Vec::new()),
    };
    details.iter().fold(event.to_owned(), |text, detail| format!("{text} {detail}"))
}
