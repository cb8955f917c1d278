//! Commands that move a stopped program on.

use scry_debugger_core::{LocationSpec, Run};

use super::arguments::{required, take_flag};
use super::{Command, breakpoint_list, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::motion::Pace;
use crate::report;

pub(super) const COMMANDS: &[Command] = &[
    command("continue", "[-a] [N] [&]", continue_running).aliases(&["c", "cont", "fg"]).help(
        "Let the program run on.\n\
             With N, the breakpoint that it stopped at is passed N-1 more times. In non-stop mode only \
             the selected thread runs, or with `-a` all.",
    ),
    command("next", "[N]", |app, count| step(app, count, Run::Next))
        .aliases(&["n"])
        .help("Run to the next line, over any calls.")
        .examples(&["next 5"]),
    command("step", "[N | FUNCTION]", step_in)
        .aliases(&["s"])
        .completes(Completer::Location)
        .help(
            "Run to the next line, into any call of your own code.\n\
             It passes through the standard libraries, but stops in your code that they call. With FUNCTION \
             it enters only the line's call of that function, which may be a library's.",
        )
        .examples(&["step", "step parse"]),
    command("nexti", "[N]", |app, count| step(app, count, Run::NextInstruction))
        .aliases(&["ni"])
        .help("Run one instruction, over a call."),
    command("stepi", "[N]", |app, count| step(app, count, Run::StepInstruction))
        .aliases(&["si"])
        .help("Run one instruction."),
    command("finish", "", finish)
        .aliases(&["fin"])
        .help("Run until the selected frame returns, and show its result."),
    command("until", "[LOCATION]", until)
        .aliases(&["u"])
        .completes(Completer::Location)
        .help(
            "Run to a later line, or to a location in this frame.\n\
             This leaves a loop. It also stops when the frame returns.",
        )
        .examples(&["until", "until 42"]),
    command("advance", "LOCATION", advance)
        .completes(Completer::Location)
        .help("Run to a location in any frame, or until this frame returns."),
    command("jump", "LOCATION", jump)
        .aliases(&["j"])
        .completes(Completer::Location)
        .once()
        .help(
            "Run on from another place, skipping what lies between.\n\
             It stops at once only if a breakpoint is there.",
        )
        .examples(&["jump +2"]),
    command("return", "[EXPRESSION]", return_now)
        .aliases(&["ret"])
        .completes(Completer::Expression)
        .once()
        .help("Make the selected frame return now, without running the rest of it.")
        .examples(&["return -1"]),
];

/// Takes a final `&` off a command's arguments.
pub(super) fn take_pace(arguments: &mut &str) -> Pace {
    let Some(rest) = arguments.strip_suffix('&').filter(|rest| !rest.ends_with('\\')) else {
        return Pace::Foreground;
    };
    *arguments = rest.trim_end();
    Pace::Background
}

pub(super) fn require_process(app: &App) -> Result<()> {
    if !app.debugger.process().is_some_and(|process| process.live) {
        bail!("The program is not being run.");
    }
    Ok(())
}

/// A location that takes up all of `text`.
pub(super) fn location(text: &str) -> Result<LocationSpec> {
    match LocationSpec::parse(text)? {
        (spec, "") => Ok(spec),
        (_, junk) => bail!("Junk at end of arguments: {junk}"),
    }
}

fn continue_running(app: &mut App, mut arguments: &str) -> Result<()> {
    let pace = take_pace(&mut arguments);
    require_process(app)?;
    let all = take_flag(&mut arguments, &["-a"]) || !app.debugger.settings.non_stop;
    if !arguments.is_empty() {
        let passes = app.integer(arguments)?.saturating_sub(1);
        let hit = app.motion.last_stop.iter().flat_map(|stop| &stop.hits).find(|hit| !hit.temporary);
        match hit.map(|hit| hit.number) {
            Some(number) => out!(app, "{}  ", breakpoint_list::set_ignore_count(app, number, passes)?),
            None => outln!(app, "Not stopped at any breakpoint; argument ignored."),
        }
    }
    if app.is_interactive() || !arguments.is_empty() {
        outln!(app, "Continuing.");
    }
    app.resume(if all { Run::Continue } else { Run::ContinueThread }, 1, pace)
}

fn step(app: &mut App, mut arguments: &str, how: Run) -> Result<()> {
    let pace = take_pace(&mut arguments);
    require_process(app)?;
    let count = if arguments.is_empty() { 1 } else { app.integer(arguments)? };
    if matches!(how, Run::Step | Run::Next) {
        let info = report::frame_info(app, app.debugger.selected_frame()?)?;
        if let (None, Some(function)) = (&info.source, &info.function) {
            outln!(
                app,
                "Single stepping until exit from function {function},\nwhich has no line number information."
            );
        }
    }
    if count > 0 { app.resume(how, count.unsigned_abs(), pace) } else { Ok(()) }
}

fn step_in(app: &mut App, text: &str) -> Result<()> {
    let mut name = text;
    let pace = take_pace(&mut name);
    require_process(app)?;
    if !name.starts_with(|first: char| first.is_alphabetic() || "_:~<'".contains(first)) {
        return step(app, text, Run::Step);
    }
    let callee = location(name).and_then(|spec| Ok(app.debugger.resolve_location(&spec).map(|_| spec)?));
    match callee {
        Ok(spec) => app.resume(Run::StepInto(Some(spec)), 1, pace),
        // As in GDB, the count may be any expression.
        Err(_) if app.integer(name).is_ok() => step(app, text, Run::Step),
        Err(error) => Err(error),
    }
}

fn finish(app: &mut App, mut arguments: &str) -> Result<()> {
    let pace = take_pace(&mut arguments);
    require_process(app)?;
    if !arguments.is_empty() {
        bail!("The \"finish\" command does not take any arguments.");
    }
    let frame = app.debugger.selected_frame()?;
    if app.debugger.stack_depth(frame.thread, Some(frame.level + 2))? < frame.level + 2 {
        bail!("\"finish\" not meaningful in the outermost frame.");
    }
    if app.is_interactive() {
        let info = report::frame_info(app, frame)?;
        outln!(app, "Run till exit from {}", report::numbered_frame(app, frame, &info)?);
    }
    app.resume(Run::Finish, 1, pace)
}

fn until(app: &mut App, mut arguments: &str) -> Result<()> {
    let pace = take_pace(&mut arguments);
    require_process(app)?;
    app.resume(
        if arguments.is_empty() { Run::UntilNextLine } else { Run::Until(location(arguments)?) },
        1,
        pace,
    )
}

fn advance(app: &mut App, mut arguments: &str) -> Result<()> {
    let pace = take_pace(&mut arguments);
    require_process(app)?;
    app.resume(Run::Advance(location(required(arguments, "a location")?)?), 1, pace)
}

fn jump(app: &mut App, mut arguments: &str) -> Result<()> {
    let pace = take_pace(&mut arguments);
    require_process(app)?;
    let spec = location(required(arguments, "starting address")?)?;
    if app.is_interactive()
        && let [target] = &app.debugger.resolve_location(&spec)?[..]
    {
        let here = report::frame_info(app, app.debugger.selected_frame()?)?;
        if let (Some(function), Some(source)) = (here.function, &target.source)
            && target.function.as_deref() != Some(&function)
        {
            app.confirm(&format!("Line {} is not in `{function}'.  Jump anyway? ", source.line))?;
        }
        outln!(app, "Continuing at {}.", target.address);
    }
    app.resume(Run::Jump(spec), 1, pace)
}

fn return_now(app: &mut App, value: &str) -> Result<()> {
    let info = report::frame_info(app, app.debugger.selected_frame()?)?;
    app.confirm(&format!(
        "Make {} return now? ",
        info.function.as_deref().unwrap_or("selected stack frame")
    ))?;
    app.debugger.pop_frame(Some(value).filter(|value| !value.is_empty()))?;
    report::show_selected_frame(app)
}
