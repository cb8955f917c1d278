//! Looking at a frame, and moving about in the stack.

use regex_lite::Regex;
use scry_debugger_core::{FrameId, FrameKind, LoadAddress, RegisterRole};
use scry_expr_eval::{self as expr, Context, Value, format_or_error, type_name};

use super::arguments::{Selection, required, split_word, take_flag};
use super::symbols::Filter;
use super::{Command, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::{Error, Result};
use crate::output::Style;
use crate::report::{self, frame_info, numbered_frame, show_selected_frame};
use crate::settings;

pub(super) const COMMANDS: &[Command] = &[
    command("frame", "[LEVEL]", frame)
        .aliases(&["f"])
        .help("Show the selected frame, or select one.")
        .examples(&["frame 2"]),
    command("frame level", "LEVEL", frame).help("Select a frame by its number."),
    command("frame function", "NAME", |app, name| frame(app, &format!("function {name}")))
        .completes(Completer::Location)
        .help("Select the innermost frame of a function."),
    command("select-frame", "[LEVEL | function NAME]", select_frame)
        .help("Select a frame without showing it."),
    command("up", "[N]", |app, count| climb(app, count, 1).and_then(|()| show_selected_frame(app)))
        .help("Select the frame that called this one."),
    command("down", "[N]", |app, count| climb(app, count, -1).and_then(|()| show_selected_frame(app)))
        .aliases(&["do", "dwn"])
        .help("Select the frame that this one called."),
    command("up-silently", "[N]", |app, count| climb(app, count, 1))
        .help("As `up`, without showing the frame."),
    command("down-silently", "[N]", |app, count| climb(app, count, -1))
        .help("As `down`, without showing the frame."),
    command("frame apply", "all | N | -N | level LEVEL... [-q] [-c | -s] COMMAND", frame_apply)
        .help(
            "Run a command in several frames.\n\
             `-q` leaves out the headings. `-c` goes on after an error, and `-s` skips errors and empty \
             results.",
        )
        .examples(&["frame apply all -s print this", "frame apply level 2-4 info args"]),
    command("faas", "COMMAND", |app, line| frame_apply(app, &format!("all -s {line}")))
        .completes(Completer::Command)
        .help("Run a command in every frame where it works."),
    command("info frame", "[LEVEL]", info_frame)
        .aliases(&["f"])
        .help("Show where a frame is, and where it saved its registers."),
    command("info args", "[-q] [-t TYPE-REGEX] [REGEX]", |app, text| {
        info_variables(app, text, Variables::Arguments)
    })
    .help("Show the selected frame's arguments."),
    command("info locals", "[-q] [-t TYPE-REGEX] [REGEX]", |app, text| {
        info_variables(app, text, Variables::Locals)
    })
    .aliases(&["lo"])
    .help("Show the selected frame's local variables."),
];

fn at_level(app: &App, level: usize) -> Result<FrameId> {
    Ok(app.debugger.frame_id(app.debugger.selected_frame()?.thread, level)?)
}

fn depth(app: &mut App, limit: Option<usize>) -> Result<usize> {
    Ok(app.debugger.stack_depth(app.debugger.selected_frame()?.thread, limit)?)
}

/// The innermost `count` levels, or the outermost if it is negative.
pub(super) fn counted_levels(app: &mut App, count: i64) -> Result<std::ops::Range<usize>> {
    let size = count.unsigned_abs() as usize;
    Ok(if count < 0 { depth(app, None)?.saturating_sub(size)..usize::MAX } else { 0..size })
}

/// The frame that `LEVEL`, `level LEVEL` or `function NAME` means, or the selected one.
fn find_frame(app: &mut App, mut text: &str) -> Result<FrameId> {
    let selected = app.debugger.selected_frame()?;
    if take_flag(&mut text, &["function"]) {
        let name = required(text, "function name")?;
        for level in 0.. {
            let frame = at_level(app, level)?;
            let Some(info) = app.debugger.frame_info(frame)? else { break };
            let matches = |function: &str| {
                function.strip_suffix(name).is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
            };
            if info.function.as_deref().is_some_and(matches) {
                return Ok(frame);
            }
        }
        bail!("No frame for function \"{name}\".");
    }
    take_flag(&mut text, &["level"]);
    if text.is_empty() {
        return Ok(selected);
    }
    match usize::try_from(app.integer(text)?) {
        Ok(level) if level < depth(app, Some(level + 1))? => at_level(app, level),
        _ => bail!("No frame at level {text}."),
    }
}

fn select_frame(app: &mut App, text: &str) -> Result<()> {
    let frame = find_frame(app, text)?;
    Ok(app.debugger.select_frame(frame)?)
}

fn frame(app: &mut App, text: &str) -> Result<()> {
    select_frame(app, text)?;
    show_selected_frame(app)
}

/// Moves towards the callers, or with a negative `direction` away from them. A count goes as far as it can.
fn climb(app: &mut App, count: &str, direction: i64) -> Result<()> {
    let from = app.debugger.selected_frame()?.level;
    let distance = if count.is_empty() { 1 } else { app.integer(count)? }.saturating_mul(direction);
    let wanted = from.saturating_add_signed(distance as isize);
    let level = wanted.min(depth(app, Some(wanted + 1))?.saturating_sub(1));
    if level == from && count.is_empty() {
        bail!(
            "{}",
            if direction > 0 {
                "Initial frame selected; you cannot go up."
            } else {
                "Bottom (innermost) frame selected; you cannot go down."
            }
        );
    }
    Ok(app.debugger.select_frame(at_level(app, level)?)?)
}

/// The flags and the command of `frame apply` or `thread apply`.
pub(super) struct Application<'a> {
    quiet: bool,
    go_on: bool,
    silent: bool,
    line: &'a str,
}

impl Application<'_> {
    pub(super) fn parse(mut line: &str) -> Result<Application<'_>> {
        let (mut quiet, mut go_on, mut silent) = (false, false, false);
        loop {
            let (word, rest) = split_word(line);
            match word {
                "-q" => quiet = true,
                "-c" => go_on = true,
                "-s" => silent = true,
                "--" => {}
                "" => bail!("Please specify a command to apply."),
                _ => return Ok(Application { quiet, go_on, silent, line }),
            }
            line = rest;
        }
    }

    /// Runs the command once, under a heading.
    pub(super) fn run(&self, app: &mut App, heading: &str) -> Result<()> {
        let heading = if self.quiet { "" } else { heading };
        let result = if self.silent {
            let (result, text) = app.capture(|app| app.run_line(self.line));
            if result.is_ok() && !text.is_empty() {
                out!(app, "{heading}{text}");
            }
            result
        } else {
            app.out.write(heading);
            app.run_line(self.line)
        };
        match result {
            Err(Error::Failed(_)) if self.silent => {}
            Err(Error::Failed(message)) if self.go_on => outln!(app, "{message}"),
            other => other?,
        }
        Ok(())
    }
}

/// Splits the numbers and ranges at the start of `text` from what follows.
pub(super) fn split_numbers(text: &str) -> (&str, &str) {
    let mut rest = text;
    while rest.starts_with(|c: char| c.is_ascii_digit() || c == '$') {
        rest = split_word(rest).1;
    }
    (&text[..text.len() - rest.len()], rest)
}

fn frame_apply(app: &mut App, arguments: &str) -> Result<()> {
    let original = app.debugger.selected_frame()?;
    let (which, mut rest) = split_word(arguments);
    let levels: Vec<usize> = match which {
        "" => bail!("Missing COUNT argument."),
        "all" | "al" | "a" => (0..depth(app, None)?).collect(),
        "level" => {
            let (numbers, after) = split_numbers(rest);
            rest = after;
            let ranges = Selection::parse(app, required(numbers, "levels")?)?.0;
            for range in &ranges {
                find_frame(app, &range.end().to_string())?;
            }
            ranges.into_iter().flatten().map(|level| level as usize).collect()
        }
        count => {
            let levels = app.integer(count).and_then(|count| counted_levels(app, count))?;
            (levels.start..depth(app, Some(levels.end))?).collect()
        }
    };
    let application = Application::parse(rest)?;
    let result = levels.into_iter().try_for_each(|level| {
        let frame = at_level(app, level)?;
        app.debugger.select_frame(frame)?;
        let info = frame_info(app, frame)?;
        let heading = numbered_frame(app, frame, &info)? + "\n";
        application.run(app, &heading)
    });
    // The command may have moved the program, and then the old frame is gone.
    if let Ok(frame) = app.debugger.frame_id(original.thread, original.level) {
        let _ = app.debugger.select_frame(frame);
    }
    result
}

fn info_frame(app: &mut App, text: &str) -> Result<()> {
    let frame = find_frame(app, text)?;
    let details = app.debugger.frame_details(frame)?;
    let info = &details.frame;
    let known = |address: Option<LoadAddress>| {
        address.map_or("<unavailable>".to_owned(), |address| address.to_string())
    };
    let pc = app
        .scope()?
        .target()
        .registers
        .iter()
        .find(|register| register.role == Some(RegisterRole::Pc))
        .map_or("pc".to_owned(), |register| register.name.clone());
    if text.is_empty() {
        outln!(app, "Stack level {}, frame at {}:", info.level, known(details.cfa));
    } else {
        outln!(app, "Stack frame at {}:", known(details.cfa));
    }
    out!(app, " {pc} = {}", info.pc);
    if let Some(function) = &info.function {
        out!(app, " in {}", Style::Function.of(function));
    }
    if let Some(source) = &info.source {
        out!(app, " ({}:{})", app.file_name(&source.file), source.line);
    }
    outln!(
        app,
        "; saved {pc} = {}",
        details.return_address.map_or("<not saved>".to_owned(), |address| address.to_string())
    );
    let caller = match info.kind {
        FrameKind::Inline => Some(format!("inlined into frame {}", info.level + 1)),
        FrameKind::TailCall => Some("tail call frame".to_owned()),
        _ => details.caller_cfa.map(|cfa| format!("called by frame at {cfa}")),
    };
    let relatives: Vec<_> =
        caller.into_iter().chain(details.callee_cfa.map(|cfa| format!("caller of frame at {cfa}"))).collect();
    if !relatives.is_empty() {
        outln!(app, " {}", relatives.join(", "));
    }
    if let Some(language) = info.language {
        outln!(app, " source language {}.", settings::language_name(language));
    }
    let arguments = if info.has_debug_info { report::frame_arguments(app, frame)? } else { String::new() };
    outln!(app, " Arglist at {}, args: {arguments}", known(details.cfa));
    let sp = app.debugger.register(frame, "sp")?.hex;
    outln!(app, " Locals at {sp}, Previous frame's sp is {}", known(details.cfa));
    if !details.saved_registers.is_empty() {
        let saved: Vec<_> =
            details.saved_registers.iter().map(|(name, address)| format!("{name} at {address}")).collect();
        outln!(app, " Saved registers:\n  {}", saved.join(", "));
    }
    if let Some(source) = details.unwound_by.filter(|_| app.is_decorated()) {
        outln!(app, " Unwound by {source}.");
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Variables {
    Arguments,
    Locals,
}

fn info_variables(app: &mut App, text: &str, which: Variables) -> Result<()> {
    let filter = Filter::parse(text)?;
    let frame = app.debugger.selected_frame().map_err(|error| match app.debugger.process() {
        Some(_) => error.into(),
        None => failure!("No frame selected."),
    })?;
    if !frame_info(app, frame)?.has_debug_info {
        if !filter.quiet {
            outln!(app, "No symbol table info available.");
        }
    } else if show_variables(app, frame, which, &filter, "")? == 0 && !filter.quiet {
        let matching = if filter.name.is_some() || filter.ty.is_some() { "matching " } else { "" };
        outln!(app, "No {matching}{}.", if which == Variables::Locals { "locals" } else { "arguments" });
    }
    Ok(())
}

/// Shows a frame's variables, one on a line, and returns how many.
pub(super) fn show_variables(
    app: &mut App,
    frame: FrameId,
    which: Variables,
    filter: &Filter,
    margin: &str,
) -> Result<usize> {
    let options = app.format_options(expr::Style::Nested);
    let mut scope = app.debugger.scope(Some(frame))?;
    let mut variables = if which == Variables::Locals { scope.locals() } else { scope.arguments() };
    let allows =
        |pattern: &Option<Regex>, text: &str| pattern.as_ref().is_none_or(|pattern| pattern.is_match(text));
    let type_of = |value: &Value| type_name(value.ty(), value.ty().language());
    variables.retain(|(name, value)| {
        allows(&filter.name, name)
            && (filter.ty.is_none() || value.as_ref().is_ok_and(|value| allows(&filter.ty, &type_of(value))))
    });
    for (name, value) in &variables {
        let text = format_or_error(&mut scope, value, &options).replace('\n', &format!("\n{margin}"));
        outln!(app, "{margin}{} = {text}", Style::Variable.of(name));
    }
    Ok(variables.len())
}
