//! Showing whole stacks.

use std::collections::HashMap;
use std::ops::Range;

use scry_debugger_core::{FrameKind, Provenance, ThreadInfo, ThreadNumber};

use super::arguments::{plural, split_word, take_flag};
use super::frames::{Variables, counted_levels, show_variables};
use super::symbols::Filter;
use super::{Command, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::output::Style;
use crate::report::folding::{Fold, Outline, folds};
use crate::report::numbered_frame;
use crate::settings;

pub(super) const COMMANDS: &[Command] = &[
    command("backtrace", "[full] [-raw] [N | -N]", backtrace)
        .aliases(&["bt", "where"])
        .completes(Completer::Words(&["full", "all", "unique", "-raw", "-past-main", "-frame-arguments"]))
        .help(
            "Show the calls that led here, innermost first.\n\
             N limits them to the innermost N, and -N to the outermost. `full` adds local variables, \
             `all` shows every thread, and `unique` each different stack once. On a terminal, library frames \
             and recursion are folded and long names shortened, unless `-raw` is given. `-past-main` and \
             `-frame-arguments WHICH` override those settings.",
        )
        .examples(&["backtrace 5", "bt full", "bt -raw", "bt all"]),
    command("info stack", "[N | -N]", backtrace)
        .aliases(&["s"])
        .help("Show the calls that led here, as `backtrace` does."),
];

fn backtrace(app: &mut App, mut arguments: &str) -> Result<()> {
    let (mut full, mut all, mut unique) = (false, false, false);
    let mut overrides = Vec::new();
    let mut count = "";
    loop {
        if take_flag(&mut arguments, &["full", "ful", "fu", "f", "-full"]) {
            full = true;
        } else if take_flag(&mut arguments, &["all"]) {
            all = true;
        } else if take_flag(&mut arguments, &["unique"]) {
            unique = true;
        } else if take_flag(&mut arguments, &["-raw", "no-filters", "-no-filters"]) {
            overrides.push(("backtrace fold".to_owned(), "off"));
        } else if take_flag(&mut arguments, &["-past-main", "-past-entry"]) {
            overrides.push((
                "backtrace past-main".to_owned(),
                if take_flag(&mut arguments, &["off"]) { "off" } else { "on" },
            ));
            take_flag(&mut arguments, &["on"]);
        } else if take_flag(&mut arguments, &["-frame-arguments"]) {
            let (which, rest) = split_word(arguments);
            overrides.push(("print frame-arguments".to_owned(), which));
            arguments = rest;
        } else if take_flag(&mut arguments, &["-c", "--count"]) {
            (count, arguments) = split_word(arguments);
        } else if !take_flag(&mut arguments, &["hide", "-hide", "--"]) {
            break;
        }
    }
    let arguments = if arguments.is_empty() { count } else { arguments };
    settings::with(app, &overrides, |app| {
        if unique {
            return super::threads::info_threads(app, "-grouped");
        } else if all {
            let full = if full { "full " } else { "" };
            return app.run_line(&format!("thread apply all -ascending backtrace {full}{arguments}"));
        }
        let levels = if arguments.is_empty() {
            0..usize::MAX
        } else {
            app.integer(arguments).and_then(|count| counted_levels(app, count))?
        };
        let thread = app.debugger.selected_frame()?.thread;
        show_frames(app, thread, levels, full)
    })
}

fn outline(app: &mut App, thread: ThreadNumber, levels: Range<usize>) -> Result<Vec<Outline>> {
    let (mut frames, selected) = (Vec::new(), app.debugger.selected_frame().ok());
    for level in levels {
        let frame = app.debugger.frame_id(thread, level)?;
        let Some(info) = app.debugger.frame_info(frame)? else { break };
        frames.push(Outline {
            pc: info.pc,
            is_library: app.debugger.provenance(frame)? != Provenance::User,
            is_kept: frames.is_empty() || selected == Some(frame) || info.kind == FrameKind::Signal,
        });
        app.check_interrupt()?;
    }
    Ok(frames)
}

fn show_fold(app: &mut App, first: usize, fold: &Fold) {
    let count = fold.frames.len();
    let what = match fold.cycle {
        None => format!("{count} library frames"),
        Some(1) => format!("the same call {count} more times"),
        Some(cycle) => format!("the same {cycle} calls {} more times", count / cycle),
    };
    outln!(app, "{}", Style::Faint.of(format_args!("#{first}-#{} {what}", first + count - 1)));
}

fn show_frames(app: &mut App, thread: ThreadNumber, levels: Range<usize>, full: bool) -> Result<()> {
    let folded = if app.folds_frames() { folds(&outline(app, thread, levels.clone())?) } else { Vec::new() };
    let (mut level, mut pending) = (levels.start, folded.iter().peekable());
    loop {
        if let Some(fold) = pending.next_if(|fold| levels.start + fold.frames.start == level) {
            show_fold(app, level, fold);
            level += fold.frames.len();
            continue;
        }
        let frame = app.debugger.frame_id(thread, level)?;
        let Some(info) = app.debugger.frame_info(frame)? else { break };
        if level == levels.end {
            if app.is_interactive() {
                outln!(app, "(More stack frames follow...)");
            }
            return Ok(());
        }
        outln!(app, "{}", numbered_frame(app, frame, &info)?);
        if full && !info.has_debug_info {
            outln!(app, "No symbol table info available.");
        } else if full && show_variables(app, frame, Variables::Locals, &Filter::default(), "        ")? == 0
        {
            outln!(app, "No locals.");
        }
        app.check_interrupt()?;
        level += 1;
    }
    let end = app.debugger.stack_end(thread)?;
    if end.is_error() {
        outln!(app, "Backtrace stopped: {end}");
    }
    if !folded.is_empty() && !std::mem::replace(&mut app.has_explained_folds, true) {
        outln!(app, "{}", Style::Faint.of("\"backtrace -raw\" shows every frame."));
    }
    Ok(())
}

/// Shows each different stack once, the rarest first, since the odd one out is what is looked for.
pub(super) fn show_grouped(app: &mut App, threads: &[ThreadInfo]) -> Result<()> {
    let mut by_stack: HashMap<Vec<_>, Vec<ThreadNumber>> = HashMap::new();
    for thread in threads {
        let frames = if thread.running { Vec::new() } else { outline(app, thread.number, 0..usize::MAX)? };
        by_stack.entry(frames.iter().map(|frame| frame.pc).collect()).or_default().push(thread.number);
    }
    let mut groups: Vec<_> = by_stack.into_iter().map(|(stack, group)| (group, stack.is_empty())).collect();
    groups.sort_by_key(|(group, _)| (group.len(), group[0]));
    for (group, is_running) in groups {
        let runs = group.chunk_by(|a, b| a.0 + 1 == b.0).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        outln!(
            app,
            "\n{} thread{}: {}",
            group.len(),
            plural(group.len()),
            runs.collect::<Vec<_>>().join(", ")
        );
        if is_running {
            outln!(app, "(running)");
            continue;
        }
        // The threads of a group differ in their arguments.
        let shared = [("print frame-arguments".to_owned(), "presence")];
        let overrides = if group.len() > 1 { &shared[..] } else { &[] };
        settings::with(app, overrides, |app| show_frames(app, group[0], 0..usize::MAX, false))?;
    }
    Ok(())
}
