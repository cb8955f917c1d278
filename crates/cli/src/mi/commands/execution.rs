//! `-exec-*` and `-target-*`.

use super::Handler::{Console, Own};
use super::{Channel, Fields, Request, Table};
use crate::app::App;
use crate::commands::board::firmware;
use crate::error::Result;
use crate::mi::describe;

pub(super) const COMMANDS: Table = &[
    ("exec-abort", Console("kill")),
    ("exec-arguments", Console("set args")),
    ("exec-continue", Own(continue_running)),
    ("exec-finish", Own(|channel, app, request| resume(channel, app, request, "finish"))),
    ("exec-interrupt", Own(interrupt)),
    ("exec-jump", Own(|channel, app, request| resume(channel, app, request, "jump"))),
    ("exec-next", Own(|channel, app, request| resume(channel, app, request, "next"))),
    ("exec-next-instruction", Own(|channel, app, request| resume(channel, app, request, "nexti"))),
    ("exec-return", Own(return_now)),
    ("exec-run", Own(run)),
    ("exec-show-arguments", Console("show args")),
    ("exec-step", Own(|channel, app, request| resume(channel, app, request, "step"))),
    ("exec-step-instruction", Own(|channel, app, request| resume(channel, app, request, "stepi"))),
    ("exec-until", Own(|channel, app, request| resume(channel, app, request, "until"))),
    ("target-attach", Console("attach")),
    ("target-compare-sections", Console("compare-sections")),
    ("target-detach", Own(|_, app, _| app.execute("detach").map(|()| Fields::new()))),
    ("target-disconnect", Console("disconnect")),
    ("target-download", Own(download)),
    ("target-file-delete", Console("remote delete")),
    ("target-file-get", Console("remote get")),
    ("target-file-put", Console("remote put")),
    ("target-flash-erase", Console("flash-erase")),
    ("target-select", Own(select_target)),
];

fn resume(channel: &Channel, app: &mut App, request: &mut Request, command: &str) -> Result<Fields> {
    if request.flag("--reverse")? {
        bail!("Scry cannot run a program backwards.");
    }
    let pace = if app.settings.mi_async { " &" } else { "" };
    channel.moved_quietly.set(true);
    app.execute(&format!("{command} {}{pace}", request.rest()?.join(" ")))?;
    Ok(Fields::new())
}

fn run(channel: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let command = if request.flag("--start")? { "start" } else { "run" };
    resume(channel, app, request, command)
}

fn continue_running(channel: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    resume(channel, app, request, if request.all { "continue -a" } else { "continue" })
}

fn interrupt(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let thread = app.debugger.selected_thread().filter(|_| app.debugger.settings.non_stop && !request.all);
    app.debugger.interrupt(thread)?;
    Ok(Fields::new())
}

/// A core's frame is in the result, since a client awaits no stop of a program that cannot run.
fn select_target(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    app.execute(&format!("target {}", request.text))?;
    let is_core = app.debugger.process().is_some_and(|process| !process.live);
    let id = app.debugger.selected_frame().ok().filter(|_| is_core);
    let frame = id.and_then(|id| describe::numbered_frame(app, id, true).ok());
    Ok(frame.map_or_else(Fields::new, |frame| Fields::new().tuple("frame", frame)))
}

/// GDB's progress records hold a tuple with no name, and its clients expect that.
fn download(channel: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let (firmware, rate) = firmware::load(app, request.text, &mut |firmware, progress| {
        let sent = |count| Some(count).filter(|_| progress.section_sent > 0);
        let fields = Fields::new()
            .text("section", &progress.section.name)
            .maybe("section-sent", sent(progress.section_sent))
            .text("section-size", progress.section.bytes.len())
            .maybe("total-sent", sent(progress.total_sent))
            .text("total-size", firmware.size());
        channel.wire.record(&format!("+download,{{{fields}}}"), &Fields::new());
    })?;
    let result = Fields::new().maybe("address", firmware.entry).text("load-size", firmware.size());
    Ok(result.text("transfer-rate", rate.saturating_mul(8)))
}

fn return_now(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    app.debugger.pop_frame(request.optional::<String>()?.as_deref())?;
    let frame = describe::selected_frame(app)?;
    Ok(Fields::new().tuple("frame", describe::numbered_frame(app, frame, true)?))
}
