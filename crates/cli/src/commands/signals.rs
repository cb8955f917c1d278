//! What happens to the program's signals.

use scry_debugger_core::{Run, Signal};

use super::arguments::required;
use super::stepping::{require_process, take_pace};
use super::{Command, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;

pub(super) const COMMANDS: &[Command] = &[
    command("handle", "SIGNAL... [ACTION...]", handle)
        .completes(Completer::Signal)
        .help(
            "Choose what happens when the program gets a signal.\n\
             The actions are `stop`, `print` and `pass`, and each with `no` before it. `all` stands for \
             every signal but SIGINT and SIGTRAP.",
        )
        .examples(&["handle SIGPIPE nostop noprint pass"]),
    command("info signals", "[SIGNAL]", info_signals)
        .aliases(&["handle"])
        .completes(Completer::Signal)
        .help("Show what happens when the program gets each signal."),
    command("signal", "SIGNAL", signal)
        .completes(Completer::Signal)
        .once()
        .help("Let the program run on with a signal.\n`signal 0` drops the one that it stopped with.")
        .examples(&["signal SIGUSR1", "signal 0"]),
];

/// A signal's name or its number.
pub(super) fn parse_signal(word: &str) -> Result<Signal> {
    let numbered = || Signal::all().find(|signal| word.parse() == Ok(signal.0));
    let named = || Signal::from_name(&word.to_uppercase());
    named()
        .or_else(numbered)
        .ok_or_else(|| failure!("Unknown signal \"{word}\". Use \"info signals\" for a list."))
}

fn handle(app: &mut App, arguments: &str) -> Result<()> {
    let mut signals = Vec::new();
    let (mut stop, mut print, mut pass) = (None, None, None);
    for word in required(arguments, "signal to handle")?.split_whitespace() {
        let is = |action: &str, least: usize| word.len() >= least && action.starts_with(word);
        if is("all", 1) {
            signals.extend(
                Signal::all().filter(|&signal| signal != Signal::SIGINT && signal != Signal::SIGTRAP),
            );
        } else if is("stop", 1) {
            (stop, print) = (Some(true), Some(true));
        } else if is("nostop", 3) {
            stop = Some(false);
        } else if is("print", 2) {
            print = Some(true);
        } else if is("noprint", 4) {
            (stop, print) = (Some(false), Some(false));
        } else if is("pass", 2) || is("noignore", 3) {
            pass = Some(true);
        } else if is("nopass", 4) || is("ignore", 1) {
            pass = Some(false);
        } else {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            let (Ok(first), Ok(last)) = (parse_signal(first), parse_signal(last)) else {
                bail!("Unrecognized or ambiguous flag word: \"{word}\".");
            };
            signals.extend((first.0.min(last.0)..=last.0.max(first.0)).map(Signal));
        }
    }
    for &signal in &signals {
        let mut policy = app.debugger.signal_policy(signal);
        policy.stop = stop.unwrap_or(policy.stop);
        policy.print = print.unwrap_or(policy.print);
        policy.pass = pass.unwrap_or(policy.pass);
        app.debugger.set_signal_policy(signal, policy);
    }
    if app.is_interactive() && !signals.is_empty() {
        show_policies(app, &signals);
    }
    Ok(())
}

fn show_policies(app: &mut App, signals: &[Signal]) {
    outln!(app, "Signal        Stop\tPrint\tPass to program\tDescription");
    for &signal in signals {
        let policy = app.debugger.signal_policy(signal);
        let [stop, print, pass] =
            [policy.stop, policy.print, policy.pass].map(|on| if on { "Yes" } else { "No" });
        outln!(app, "{signal:<14}{stop}\t{print}\t{pass}\t\t{}", signal.meaning());
    }
}

fn info_signals(app: &mut App, word: &str) -> Result<()> {
    if word.is_empty() {
        show_policies(app, &Signal::all().collect::<Vec<_>>());
        outln!(app, "\nUse the \"handle\" command to change these tables.");
    } else {
        show_policies(app, &[parse_signal(word)?]);
    }
    Ok(())
}

fn signal(app: &mut App, mut word: &str) -> Result<()> {
    let pace = take_pace(&mut word);
    require_process(app)?;
    let signal = if required(word, "signal number")? == "0" { None } else { Some(parse_signal(word)?) };
    if app.is_interactive() {
        outln!(
            app,
            "Continuing with {}.",
            signal.map_or("no signal".to_owned(), |signal| format!("signal {signal}"))
        );
    }
    app.resume(Run::Signal(signal), 1, pace)
}
