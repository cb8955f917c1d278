//! `-stack-*`.

use std::ops::Range;

use scry_debugger_core::FrameId;
use scry_expr_eval::{Context, Style, Value, format_or_error, type_name};

use super::Handler::Own;
use super::{Channel, Fields, PrintValues, Request, Table};
use crate::app::App;
use crate::error::Result;
use crate::mi::describe::{self, frame_at, selected_frame};

pub(super) const COMMANDS: Table = &[
    ("stack-info-depth", Own(depth)),
    ("stack-info-frame", Own(info_frame)),
    ("stack-list-arguments", Own(list_arguments)),
    ("stack-list-frames", Own(list_frames)),
    ("stack-list-locals", Own(|_, app, request| list(app, request, "locals", Which::Locals))),
    ("stack-list-variables", Own(|_, app, request| list(app, request, "variables", Which::Both))),
    ("stack-select-frame", Own(select_frame)),
];

fn depth(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let limit = request.optional::<i64>()?.and_then(|limit| limit.try_into().ok());
    Ok(Fields::new().text("depth", app.debugger.stack_depth(selected_frame(app)?.thread, limit)?))
}

fn info_frame(_: &Channel, app: &mut App, _: &mut Request) -> Result<Fields> {
    Ok(Fields::new().tuple("frame", describe::numbered_frame(app, selected_frame(app)?, false)?))
}

fn select_frame(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let frame = frame_at(app, request.required("framenum")?)?;
    app.debugger.select_frame(frame)?;
    Ok(Fields::new())
}

/// Describes the frames from the request's first bound to its second, or all. A bound of -1 is none.
fn each_frame(
    app: &mut App,
    request: &mut Request,
    describe: impl Fn(&mut App, FrameId) -> Result<Fields>,
) -> Result<Vec<Fields>> {
    let mut bound = || {
        Ok::<_, crate::error::Error>(request.optional::<i64>()?.and_then(|bound| usize::try_from(bound).ok()))
    };
    let (low, high) = (bound()?.unwrap_or(0), bound()?);
    request.end()?;
    let thread = selected_frame(app)?.thread;
    let levels: Range<usize> = low..app.debugger.stack_depth(thread, high.map(|high| high.max(low) + 1))?;
    if levels.is_empty() {
        bail!("-{}: Not enough frames in stack.", request.name);
    }
    let described = levels.filter(|&level| high.is_none_or(|high| level <= high)).map(|level| {
        app.check_interrupt()?;
        describe(app, app.debugger.frame_id(thread, level)?)
    });
    described.collect()
}

fn list_frames(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    request.flag("--no-frame-filters")?;
    let frames = each_frame(app, request, |app, frame| describe::numbered_frame(app, frame, false))?;
    Ok(Fields::new().tuples("stack", "frame", frames))
}

fn print_values(request: &mut Request) -> Result<PrintValues> {
    while request.flag("--no-frame-filters")? || request.flag("--skip-unavailable")? {}
    request.take(PrintValues::named)?.ok_or_else(|| {
        failure!(
            "Unknown value for PRINT_VALUES: must be: 0 or \"--no-values\", 1 or \"--all-values\", 2 or \"--simple-values\""
        )
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Which {
    Arguments,
    Locals,
    Both,
}

fn variables(app: &mut App, frame: FrameId, which: Which, values: PrintValues) -> Result<Fields> {
    let options = app.format_options(Style::Nested);
    let mut scope = app.debugger.scope(Some(frame))?;
    let arguments = if which == Which::Locals { Vec::new() } else { scope.arguments() };
    let locals = if which == Which::Arguments { Vec::new() } else { scope.locals() };
    let (argument_count, mut list) = (arguments.len(), Fields::new());
    for (index, (name, value)) in arguments.into_iter().chain(locals).enumerate() {
        let fields = Fields::new()
            .text("name", name)
            .maybe("arg", (which == Which::Both && index < argument_count).then_some(1));
        list = match values {
            PrintValues::None if which != Which::Both => list.and(fields),
            PrintValues::None => list.tuple("", fields),
            PrintValues::All => {
                list.tuple("", fields.text("value", format_or_error(&mut scope, &value, &options)))
            }
            PrintValues::Simple => {
                let ty = value.as_ref().ok().map(|value| type_name(value.ty(), scope.language()));
                let is_simple = !value.as_ref().is_ok_and(Value::is_aggregate);
                let text = is_simple.then(|| format_or_error(&mut scope, &value, &options));
                list.tuple("", fields.maybe("type", ty).maybe("value", text))
            }
        };
    }
    Ok(list)
}

fn list_arguments(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let values = print_values(request)?;
    let frames = each_frame(app, request, |app, frame| {
        Ok(Fields::new()
            .text("level", frame.level)
            .list("args", variables(app, frame, Which::Arguments, values)?))
    })?;
    Ok(Fields::new().tuples("stack-args", "frame", frames))
}

fn list(app: &mut App, request: &mut Request, name: &str, which: Which) -> Result<Fields> {
    let values = print_values(request)?;
    request.end()?;
    Ok(Fields::new().list(name, variables(app, selected_frame(app)?, which, values)?))
}
