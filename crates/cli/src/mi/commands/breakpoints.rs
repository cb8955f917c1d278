//! `-break-*`, `-catch-*` and `-dprintf-insert`.

use scry_debugger_core::{
    Access, BreakpointNumber, BreakpointOptions, Catch, Disposition, LocationSpec, ThreadNumber, Trigger,
};

use super::Handler::{Console, Own};
use super::{Channel, Fields, Request, Table, table};
use crate::app::App;
use crate::error::Result;
use crate::mi::describe;
use crate::mi::record::quoted;

pub(super) const COMMANDS: Table = &[
    ("break-after", Console("ignore")),
    ("break-commands", Own(set_commands)),
    ("break-condition", Own(condition)),
    ("break-delete", Console("delete")),
    ("break-disable", Console("disable")),
    ("break-enable", Console("enable")),
    ("break-info", Own(list)),
    ("break-insert", Own(insert)),
    ("break-list", Own(list)),
    ("break-watch", Own(watch)),
    ("catch-catch", Own(|channel, app, request| catch(channel, app, request, Catch::Catch))),
    ("catch-load", Own(|channel, app, request| catch(channel, app, request, Catch::Load))),
    ("catch-rethrow", Own(|channel, app, request| catch(channel, app, request, Catch::Rethrow))),
    ("catch-throw", Own(|channel, app, request| catch(channel, app, request, Catch::Throw))),
    ("catch-unload", Own(|channel, app, request| catch(channel, app, request, Catch::Unload))),
    ("dprintf-insert", Own(insert)),
];

fn add(app: &mut App, trigger: Trigger, options: BreakpointOptions) -> Result<BreakpointNumber> {
    let number = app.debugger.add_breakpoint(trigger, options)?;
    app.last_breakpoint = Some(number);
    app.set_variable("bpnum", Some(number.0.into()))?;
    Ok(number)
}

fn insert(channel: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let (mut options, mut hardware) = (BreakpointOptions::default(), false);
    let (mut file, mut function, mut line) = (None, None, None);
    while let Some(option) = request.option()? {
        match option.as_str() {
            "-t" => options.disposition = Disposition::Delete,
            "-h" => hardware = true,
            "-f" => options.allow_pending = true,
            "-d" => options.enabled = false,
            "-c" => options.condition = Some(request.required("condition")?),
            "-i" => options.ignore = request.required("ignore-count")?,
            "-p" => options.thread = Some(ThreadNumber(request.required("thread-id")?)),
            "-g" => drop(request.required::<String>("thread-group")?),
            "--source" => file = Some(request.required("file")?),
            "--function" => function = Some(request.required("function")?),
            "--line" => line = Some(request.required("line")?),
            "--force-condition" => options.force_condition = true,
            "--qualified" => {}
            "-a" => bail!("Scry has no tracepoints."),
            _ => return Err(request.unknown(&option)),
        }
    }
    let parts = [
        ("source", file.clone()),
        ("function", function.clone()),
        ("line", line.as_ref().map(u32::to_string)),
    ];
    let parts = parts.into_iter().filter_map(|(name, value)| Some(format!("-{name} {}", value?)));
    options.spelling = parts.reduce(|all, part| format!("{all} {part}"));
    let spec = match (line, function) {
        (Some(line), _) => LocationSpec::Line { file, line },
        (None, Some(name)) => LocationSpec::Function { name, file },
        _ if file.is_some() => {
            bail!("-{}: --source option requires --function, --label, or --line", request.name)
        }
        _ => {
            let text: String = request.required("location")?;
            let (spec, clauses) = LocationSpec::parse(&text)?;
            crate::commands::parse_clauses(app, clauses, &mut options)?;
            spec
        }
    };
    if request.name == "dprintf-insert" {
        let format = quoted(request.required::<String>("format")?.as_bytes());
        options.printf = Some([format].into_iter().chain(request.rest()?).collect::<Vec<_>>().join(","));
    } else if !request.rest()?.is_empty() {
        bail!("-break-insert: Garbage following <location>");
    }
    let number = add(app, Trigger::Code { spec, hardware }, options)?;
    describe::breakpoint(app, number, channel.dialect.get())
}

fn watch(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let access = match (request.flag("-a")?, request.flag("-r")?) {
        (true, _) => Access::ReadWrite,
        (_, true) => Access::Read,
        _ => Access::Write,
    };
    let expression: String = request.required("expression")?;
    let fields = |number| Fields::new().text("number", number).text("exp", &expression);
    let place = ["-l ", "-location "].iter().find_map(|flag| expression.strip_prefix(flag));
    let trigger = Trigger::Watch {
        expression: place.unwrap_or(&expression).to_owned(),
        access,
        by_location: place.is_some(),
    };
    Ok(Fields::new()
        .tuple(describe::watch_label(access), fields(add(app, trigger, BreakpointOptions::default())?)))
}

fn catch(
    channel: &Channel,
    app: &mut App,
    request: &mut Request,
    event: fn(Option<String>) -> Catch,
) -> Result<Fields> {
    let (mut options, mut pattern) = (BreakpointOptions::default(), None);
    while let Some(option) = request.option()? {
        match option.as_str() {
            "-t" => options.disposition = Disposition::Delete,
            "-d" => options.enabled = false,
            "-r" => pattern = Some(request.required("regexp")?),
            _ => return Err(request.unknown(&option)),
        }
    }
    let number = add(app, Trigger::Catch(event(pattern.or(request.optional()?))), options)?;
    describe::breakpoint(app, number, channel.dialect.get())
}

fn condition(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let force = request.flag("--force")?;
    let number = BreakpointNumber(request.required("number")?);
    // Clients send the expression bare as often as in quotes, and then its own strings must keep theirs.
    let condition = match &request.rest()?[..] {
        [] => None,
        [only] => Some(only.clone()).filter(|only| !only.is_empty()),
        _ => request.text.split_once(&number.to_string()).map(|(_, written)| written.trim().to_owned()),
    };
    app.debugger.change_breakpoint(number, |options| {
        (options.condition, options.force_condition) = (condition, force)
    })?;
    Ok(Fields::new())
}

fn set_commands(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let (number, commands) = (BreakpointNumber(request.required("number")?), request.rest()?);
    app.debugger.change_breakpoint(number, |options| options.commands = commands)?;
    Ok(Fields::new())
}

fn list(channel: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let wanted = request.rest()?;
    let all = app.debugger.breakpoints().map(|breakpoint| breakpoint.number);
    let numbers: Vec<_> =
        all.filter(|number| wanted.is_empty() || wanted.contains(&number.to_string())).collect();
    let mut body = Fields::new();
    for &number in &numbers {
        body = body.and(describe::breakpoint(app, number, channel.dialect.get())?);
    }
    let address_width = if numbers.is_empty() { 10 } else { 2 + 2 * app.debugger.pointer_size() };
    let columns = [
        ("number", "Num", 7, -1),
        ("type", "Type", 14, -1),
        ("disp", "Disp", 4, -1),
        ("enabled", "Enb", 3, -1),
        ("addr", "Address", address_width, -1),
        ("what", "What", 40, 2),
    ];
    Ok(Fields::new().tuple("BreakpointTable", table(&columns, numbers.len(), body)))
}
