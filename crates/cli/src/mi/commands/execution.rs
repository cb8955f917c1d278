//! `-exec-*` and `-target-*`.

use super::Handler::{Console, Own};
use super::{Channel, Fields, Request, Table};
use crate::app::App;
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
    ("exec-step", Own(|channel, app, request| resume(channel, app, request, "step"))),
    ("exec-step-instruction", Own(|channel, app, request| resume(channel, app, request, "stepi"))),
    ("exec-until", Own(|channel, app, request| resume(channel, app, request, "until"))),
    ("target-attach", Console("attach")),
    ("target-detach", Own(|_, app, _| app.execute("detach").map(|()| Fields::new()))),
    ("target-disconnect", Console("disconnect")),
    ("target-download", Own(|_, _, _| bail!("Scry cannot load a program into a target."))),
    ("target-select", Console("target")),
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

fn return_now(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    app.debugger.pop_frame(request.optional::<String>()?.as_deref())?;
    let frame = describe::selected_frame(app)?;
    Ok(Fields::new().tuple("frame", describe::numbered_frame(app, frame, true)?))
}
