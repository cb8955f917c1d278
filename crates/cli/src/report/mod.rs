//! Events as the console words them. Programs that drive GDB match on these lines, so they follow its.

pub(crate) mod folding;
mod frame;

use scry_debugger_core::{
    Access, BreakpointNumber, Catch, Effort, Event, Exception, ExitStatus, Hit, HitDetail, Signal, Stop,
    StopCause, ThreadId, ThreadInfo, ThreadNumber,
};
use scry_expr_eval::{self as expr, format_or_error};

pub(crate) use self::frame::{
    describe_frame, frame_arguments, frame_info, function_name, numbered_frame, padded_address, show_frame,
    show_selected_frame, symbolic_address,
};
use crate::app::App;
use crate::commands::board::fault;
use crate::commands::{examine_instruction, show_displays};
use crate::error::Result;
use crate::output::Style;

/// Writes what the console says about an event.
pub(crate) fn event(app: &mut App, event: &Event) {
    let announce_threads = app.settings.thread_events;
    match event {
        // Of the steps of `next 5`, only the last is shown, and those that change the frame.
        Event::Stopped(stopped) if stopped.same_frame && app.motion.has_more_steps() => {}
        Event::Stopped(stopped) => {
            let result = stop(app, stopped);
            app.report(result);
        }
        Event::Exited { pid, status } => match status {
            ExitStatus::Code(0) => outln!(app, "[Inferior 1 (process {pid}) exited normally]"),
            // Only Windows has such codes. An exception that ends a program leaves its own.
            ExitStatus::Code(code @ (..0 | 256..)) => {
                let name = Exception::name_of(code.cast_unsigned()).map(|name| format!(" ({name})"));
                outln!(
                    app,
                    "[Inferior 1 (process {pid}) exited with code {code:#x}{}]",
                    name.unwrap_or_default()
                )
            }
            ExitStatus::Code(code) => outln!(app, "[Inferior 1 (process {pid}) exited with code 0{code:o}]"),
            ExitStatus::Signal(signal) => {
                outln!(
                    app,
                    "\nProgram terminated with signal {}.\nThe program no longer exists.",
                    signal_text(*signal)
                );
            }
        },
        Event::Detached(pid) => outln!(app, "[Inferior 1 (process {pid}) detached]"),
        Event::Disconnected(reason) => app.out.error(reason),
        Event::ThreadCreated(number, id) if announce_threads && number.0 > 1 => {
            outln!(app, "[New {}]", target_id(*id))
        }
        Event::ThreadExited(_, id) if announce_threads && app.debugger.process().is_some() => {
            outln!(app, "[{} exited]", target_id(*id));
        }
        Event::Forked { parent, child, vfork, followed_child } if app.settings.inferior_events => {
            let call = if *vfork { "vfork" } else { "fork" };
            if *followed_child {
                outln!(app, "[Attaching after process {parent} {call} to child process {child}]");
            } else {
                outln!(app, "[Detaching after {call} from child process {child}]");
            }
        }
        Event::Executed { pid, program } => {
            outln!(app, "process {pid} is executing new program: {}", Style::File.of(program.display()));
        }
        Event::SignalPassed { thread, signal } => signal_received(app, *thread, *signal),
        Event::Printed(text) => app.out.write(text),
        Event::Output(bytes) => app.out.relay(bytes),
        Event::Warning(text) => app.out.warn(text),
        _ => {}
    }
}

/// What the target calls a thread.
pub(crate) fn target_id(id: ThreadId) -> String {
    format!("Thread {}.{}", id.pid, id.tid)
}

/// A thread's name in quotes after a space, or nothing.
pub(crate) fn quoted_name(thread: &ThreadInfo) -> String {
    thread.name.as_ref().map(|name| format!(" \"{name}\"")).unwrap_or_default()
}

pub(crate) fn signal_text(signal: Signal) -> String {
    format!("{signal}, {}", signal.meaning())
}

/// `Thread 2 "name"`, once the program has had more than one.
fn thread_subject(app: &mut App, number: ThreadNumber) -> Option<String> {
    if !app.motion.has_had_threads {
        return None;
    }
    let name = app.debugger.thread(number).map(|thread| quoted_name(&thread)).unwrap_or_default();
    Some(format!("Thread {}{name}", number.0))
}

fn signal_received(app: &mut App, thread: ThreadNumber, signal: Signal) {
    let subject = thread_subject(app, thread).unwrap_or_else(|| "Program".to_owned());
    outln!(app, "\n{subject} received signal {}.", signal_text(signal));
}

fn stop(app: &mut App, stop: &Stop) -> Result<()> {
    let is_silent = |hit: &Hit| hit.commands.first().is_some_and(|line| line == "silent");
    let frame = app.debugger.frame_id(stop.thread, 0)?;
    let info = frame_info(app, frame)?;
    if let Some(position) = &info.source {
        app.listing.centre_on(position);
    }
    if !stop.hits.is_empty() && stop.hits.iter().all(is_silent) {
        return Ok(());
    }
    let is_live = app.debugger.process().is_some_and(|process| process.live);
    match &stop.cause {
        StopCause::Signal(signal) if !is_live => {
            outln!(app, "Program terminated with signal {}.", signal_text(*signal))
        }
        StopCause::Signal(signal) => signal_received(app, stop.thread, *signal),
        StopCause::Interrupted if stop.all_stopped => signal_received(app, stop.thread, Signal::SIGINT),
        StopCause::Interrupted => {
            outln!(app, "\n{} stopped.", thread_subject(app, stop.thread).unwrap_or("Program".into()))
        }
        StopCause::LibraryEvent => outln!(app, "Stopped due to shared library event"),
        StopCause::ThreadEnded => outln!(app, "The thread that was running has ended."),
        StopCause::Failed(reason) => app.out.error(reason),
        _ => {}
    }
    if matches!(stop.cause, StopCause::Signal(_))
        && let Some(exception) = app.debugger.exception(stop.thread)
    {
        outln!(app, "{exception}.");
    }
    if stop.all_stopped && app.motion.resumed_thread.is_some_and(|resumed| resumed != stop.thread) {
        outln!(app, "[Switching to {}]", target_id(app.debugger.thread(stop.thread)?.id));
    }
    if matches!(stop.cause, StopCause::Panic | StopCause::SanitizerReport) {
        return alarm(app, stop);
    }
    let (watches, others): (Vec<_>, Vec<_>) =
        stop.hits.iter().filter(|hit| !is_silent(hit)).partition(|hit| is_watch(hit));
    // Several breakpoints at one place make one stop, under the lowest number.
    for hit in watches.into_iter().chain(others.into_iter().take(1)) {
        let subject =
            thread_subject(app, stop.thread).filter(|_| !matches!(hit.detail, HitDetail::ScopeEnded));
        out!(app, "\n{}{}", subject.map(|subject| subject + " hit ").unwrap_or_default(), hit_text(app, hit));
    }
    let only_line = stop.same_frame && stop.hits.is_empty() && info.source.is_some();
    if !is_live {
        outln!(app, "{}", numbered_frame(app, frame, &info)?);
    } else if !only_line {
        outln!(app, "{}", describe_frame(app, frame, &info)?);
    }
    frame::show_source(app, &info, only_line);
    // Where the line says nothing of a step's progress, the instruction does.
    if app.is_decorated()
        && matches!(stop.cause, StopCause::Stepped)
        && (info.source.is_none() || only_line && !info.at_line_start)
    {
        examine_instruction(app, info.pc)?;
    }
    // A step within a handler is no news of its fault.
    if !stop.same_frame
        && let Some(fault) = fault::summary(app, stop.thread)
    {
        outln!(app, "{fault}");
    } else if matches!(stop.cause, StopCause::Signal(_))
        && let Some(explanation) = app.debugger.explain(stop, Effort::Glance)?
    {
        outln!(app, "{}", Style::Strong.of(explanation.summary));
    }
    show_displays(app);
    if let StopCause::Finished { returned: Some(returned) } = &stop.cause {
        returned_value(app, returned)?;
    }
    Ok(())
}

/// The runtime's own frames would say nothing, so the stop is shown in the frame that has been selected.
fn alarm(app: &mut App, stop: &Stop) -> Result<()> {
    let summary = app.debugger.explain(stop, Effort::Glance)?.map(|explanation| explanation.summary);
    outln!(app, "\n{}", Style::Strong.of(summary.as_deref().unwrap_or("The program has reported an error.")));
    let selected = app.debugger.selected_frame().ok().filter(|frame| frame.thread == stop.thread);
    show_frame(app, selected.map_or_else(|| app.debugger.frame_id(stop.thread, 0), Ok)?)?;
    show_displays(app);
    Ok(())
}

fn returned_value(app: &mut App, returned: &std::result::Result<expr::Value, String>) -> Result<()> {
    match (returned, app.motion.returned) {
        (Ok(value), Some(number)) => {
            let options = app.format_options(expr::Style::Print);
            let text = match app.settings.print_finish {
                true => format_or_error(&mut app.scope()?, &Ok(value.clone()), &options),
                false => "<not displayed>".to_owned(),
            };
            outln!(app, "Value returned is {} = {text}", Style::Variable.of(format_args!("${number}")));
        }
        (Ok(_), None) => {}
        (Err(reason), _) => outln!(app, "Value returned cannot be determined: {reason}"),
    }
    Ok(())
}

fn is_watch(hit: &Hit) -> bool {
    matches!(hit.detail, HitDetail::Changed { .. } | HitDetail::Accessed { .. } | HitDetail::ScopeEnded)
}

/// What a watchpoint is called.
pub(crate) fn watch_kind(app: &App, number: BreakpointNumber, access: Access) -> &'static str {
    match access {
        Access::Write
            if app.debugger.breakpoint(number).is_ok_and(|watchpoint| !watchpoint.is_hardware()) =>
        {
            "Watchpoint"
        }
        Access::Write => "Hardware watchpoint",
        Access::Read => "Hardware read watchpoint",
        Access::ReadWrite => "Hardware access (read/write) watchpoint",
    }
}

/// What comes before the frame at a hit.
fn hit_text(app: &App, hit: &Hit) -> String {
    let number = hit.number.0;
    let caught = |what: String| {
        format!("{} {number} ({what}), ", if hit.temporary { "Temporary catchpoint" } else { "Catchpoint" })
    };
    match &hit.detail {
        HitDetail::Code => {
            let location = hit.location.map(|index| format!(".{}", index + 1)).unwrap_or_default();
            format!(
                "{} {number}{location}, ",
                if hit.temporary { "Temporary breakpoint" } else { "Breakpoint" }
            )
        }
        HitDetail::Changed { expression, access, old, new } => {
            format!(
                "{} {number}: {expression}\n\nOld value = {old}\nNew value = {new}\n",
                watch_kind(app, hit.number, *access)
            )
        }
        HitDetail::Accessed { expression, access, value } => {
            format!("{} {number}: {expression}\n\nValue = {value}\n", watch_kind(app, hit.number, *access))
        }
        HitDetail::ScopeEnded => format!(
            "Watchpoint {number} deleted because the program has left the block in\n\
             which its expression is valid.\n"
        ),
        HitDetail::Exception(Catch::Throw(_)) => caught("exception thrown".into()),
        HitDetail::Exception(Catch::Rethrow(_)) => caught("exception rethrown".into()),
        HitDetail::Exception(_) => caught("exception caught".into()),
        HitDetail::Fork { child, vfork } => {
            caught(format!("{} process {child}", if *vfork { "vforked" } else { "forked" }))
        }
        HitDetail::Exec(program) => caught(format!("exec'd {}", program.display())),
        HitDetail::Syscall { number, name, entry } => {
            let name = name.clone().unwrap_or_else(|| number.to_string());
            caught(format!("{} syscall {name}", if *entry { "call to" } else { "returned from" }))
        }
        HitDetail::Signal(signal) => caught(format!("signal {signal}")),
        HitDetail::Library { path, loaded } => {
            format!(
                "Catchpoint {number}\n  Inferior {} {}\n",
                if *loaded { "loaded" } else { "unloaded" },
                path.display()
            )
        }
    }
}
