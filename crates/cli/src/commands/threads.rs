//! Listing and choosing threads.

use scry_debugger_core::{ThreadInfo, ThreadNumber};

use super::arguments::{Selection, number, required, take_flag};
use super::frames::{Application, split_numbers};
use super::{Command, arguments, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::output::{Style, Table};
use crate::report::{self, quoted_name, target_id};

pub(super) const COMMANDS: &[Command] = &[
    command("info threads", "[-grouped] [THREAD...]", info_threads)
        .aliases(&["th"])
        .completes(Completer::Words(&["-grouped"]))
        .help(
            "List the program's threads, and where each is.\n\
             A thread in a library is shown with the frame of your own code that called it. `-grouped` shows \
             each different stack once, with the threads that have it.",
        ),
    command("thread", "[THREAD]", thread)
        .aliases(&["t"])
        .help("Select a thread, or say which is selected.")
        .examples(&["thread 2"]),
    command("thread apply", "all [-ascending] | THREAD... [-q] [-c | -s] COMMAND", thread_apply)
        .completes(Completer::Words(&["all"]))
        .help("Run a command in several threads.\nThe flags are those of `frame apply`.")
        .examples(&["thread apply all backtrace", "thread apply 2 4-6 print errno"]),
    command("taas", "COMMAND", |app, line| thread_apply(app, &format!("all -s {line}")))
        .completes(Completer::Command)
        .help("Run a command in every thread where it works."),
    command("tfaas", "COMMAND", |app, line| thread_apply(app, &format!("all -s frame apply all -s {line}")))
        .completes(Completer::Command)
        .help("Run a command in every frame of every thread where it works."),
    command("thread name", "[NAME]", name_thread)
        .help("Name the selected thread, or restore the name that the program gave it."),
    command("thread find", "REGEX", find_threads).help("List the threads whose name or id matches."),
];

/// Thread numbers without the `1.` of the only inferior.
fn selection(app: &mut App, text: &str) -> Result<Selection> {
    let plain: Vec<_> = text.split_whitespace().map(|word| word.strip_prefix("1.").unwrap_or(word)).collect();
    Selection::parse(app, &plain.join(" ").replace('*', &format!("1-{}", u32::MAX)))
}

/// The living thread that `word` names.
pub(super) fn existing_thread(app: &mut App, word: &str) -> Result<ThreadInfo> {
    let number = number(app, word.strip_prefix("1.").unwrap_or(word))
        .map_err(|_| failure!("Invalid thread ID: {word}"))?;
    app.debugger.thread(ThreadNumber(number)).map_err(|_| failure!("Unknown thread {word}."))
}

fn all_threads(app: &mut App) -> Result<Vec<ThreadInfo>> {
    Ok(if app.debugger.process().is_some() { app.debugger.threads()? } else { Vec::new() })
}

fn selected(app: &App) -> Result<ThreadNumber> {
    app.debugger.selected_thread().ok_or_else(|| failure!("No thread selected"))
}

fn whereabouts(app: &mut App, thread: &ThreadInfo) -> Result<String> {
    if thread.running {
        return Ok("(running)".to_owned());
    }
    let frame = app.debugger.frame_id(thread.number, 0)?;
    let own = app.debugger.first_user_frame(thread.number)?.filter(|own| own.level > 0);
    let mut describe = |frame| {
        let info = report::frame_info(app, frame)?;
        report::describe_frame(app, frame, &info)
    };
    let Some(own) = own else { return describe(frame) };
    let (innermost, caller) = (describe(frame)?, describe(own)?);
    if !app.folds_frames() {
        return Ok(format!("{innermost}, under #{} {caller}", own.level));
    }
    let called = report::frame_info(app, app.debugger.frame_id(thread.number, own.level - 1)?)?;
    let called = report::function_name(app, called.function.as_deref().unwrap_or("??"));
    Ok(format!("#{} {caller}{}", own.level, Style::Faint.of(format_args!(", in {called}"))))
}

pub(super) fn info_threads(app: &mut App, mut text: &str) -> Result<()> {
    let grouped = take_flag(&mut text, &["-grouped", "-group", "-unique"]);
    // Scry's numbers are global already.
    take_flag(&mut text, &["-gid"]);
    let wanted = selection(app, text)?;
    let mut threads = all_threads(app)?;
    threads.retain(|thread| wanted.contains(thread.number.0));
    if threads.is_empty() {
        outln!(
            app,
            "No threads{}.",
            if text.is_empty() { String::new() } else { format!(" match '{text}'") }
        );
        return Ok(());
    }
    if grouped {
        return super::backtrace::show_grouped(app, &threads);
    }
    let mut table = Table::new(&[("", 1), ("Id", 4), ("Target Id", 17), ("Frame ", 0)]);
    for thread in threads {
        let mark = if app.debugger.selected_thread() == Some(thread.number) { "*" } else { "" };
        let frame = whereabouts(app, &thread).unwrap_or_else(|error| format!("<error: {error}>"));
        table.row(vec![
            mark.into(),
            thread.number.0.to_string(),
            target_id(thread.id) + &quoted_name(&thread),
            frame,
        ]);
        app.check_interrupt()?;
    }
    app.out.write(&table.render());
    Ok(())
}

fn thread(app: &mut App, word: &str) -> Result<()> {
    if word.is_empty() {
        let thread = app.debugger.thread(selected(app)?)?;
        outln!(app, "[Current thread is {} ({})]", thread.number.0, target_id(thread.id));
        return Ok(());
    }
    let thread = existing_thread(app, word)?;
    app.debugger.select_thread(thread.number)?;
    let state = if thread.running { "(running)" } else { "" };
    outln!(app, "[Switching to thread {} ({})]{state}", thread.number.0, target_id(thread.id));
    if thread.running { Ok(()) } else { report::show_selected_frame(app) }
}

fn thread_apply(app: &mut App, mut arguments: &str) -> Result<()> {
    let mut threads = all_threads(app)?;
    if take_flag(&mut arguments, &["all", "al", "a"]) {
        if !take_flag(&mut arguments, &["-ascending"]) {
            threads.reverse();
        }
    } else {
        let (numbers, rest) = split_numbers(arguments);
        if numbers.is_empty() {
            bail!("Please specify a thread ID list");
        }
        arguments = rest;
        let wanted = selection(app, numbers)?;
        for number in wanted.missing(&threads.iter().map(|thread| thread.number.0).collect::<Vec<_>>()) {
            app.out.warn(format_args!("Unknown thread {number}"));
        }
        let within = |range: std::ops::RangeInclusive<u32>| {
            threads.iter().filter(move |thread| range.contains(&thread.number.0))
        };
        threads = wanted.0.into_iter().flat_map(within).cloned().collect();
    }
    let application = Application::parse(arguments)?;
    let original = app.debugger.selected_thread();
    let original_level = app.debugger.selected_frame().map_or(0, |frame| frame.level);
    let result = threads.iter().try_for_each(|thread| {
        if app.debugger.select_thread(thread.number).is_err() {
            return Ok(());
        }
        application.run(
            app,
            &format!("\nThread {} ({}{}):\n", thread.number.0, target_id(thread.id), quoted_name(thread)),
        )
    });
    // The command may have moved the program, and then the old thread or frame may be gone.
    if let Some(thread) = original
        && app.debugger.select_thread(thread).is_ok()
        && let Ok(frame) = app.debugger.frame_id(thread, original_level)
    {
        let _ = app.debugger.select_frame(frame);
    }
    result
}

fn name_thread(app: &mut App, name: &str) -> Result<()> {
    Ok(app.debugger.rename_thread(selected(app)?, Some(name.to_owned()).filter(|name| !name.is_empty()))?)
}

fn find_threads(app: &mut App, text: &str) -> Result<()> {
    let pattern = arguments::pattern(required(text, "a regular expression")?)?;
    let mut found = false;
    for thread in all_threads(app)? {
        for (what, text) in [("target name", thread.name), ("target id", Some(target_id(thread.id)))] {
            if let Some(text) = text.filter(|text| pattern.is_match(text)) {
                outln!(app, "Thread {} has {what} '{text}'", thread.number.0);
                found = true;
            }
        }
    }
    if !found {
        outln!(app, "No threads match '{text}'");
    }
    Ok(())
}
