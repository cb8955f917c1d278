//! The tuples that both results and notifications contain.

use scry_debugger_core::{
    Access, BreakpointNumber, Catch, CodeLocation, FrameId, FrameInfo, FrameKind, LoadAddress, LocationSpec,
    ModuleInfo, SourceFile, SourcePosition, ThreadInfo, Trigger,
};
use scry_expr_eval::{Style, format_or_error};

use super::Dialect;
use super::record::Fields;
use crate::app::App;
use crate::commands::{architecture_name, breakpoint_kind, catch_spelling, catch_subject, disposition_name};
use crate::error::Result;
use crate::report::{frame_info, target_id};
use crate::settings::FrameArguments;

/// The only thread group, since Scry debugs one process at a time.
pub(super) const GROUP: &str = "i1";

/// An address, padded to the size of the target's pointers.
pub(super) fn address(app: &App, address: LoadAddress) -> String {
    format!("{:#0width$x}", address.0, width = 2 + 2 * app.debugger.pointer_size())
}

pub(super) fn full_name(app: &mut App, file: &SourceFile) -> String {
    app.debugger.locate_source(file).unwrap_or_else(|| file.path.clone()).display().to_string()
}

pub(super) fn file(app: &mut App, file: &SourceFile) -> Fields {
    Fields::new().text("file", file.name.display()).text("fullname", full_name(app, file))
}

fn position(app: &mut App, position: &SourcePosition) -> Fields {
    file(app, &position.file).text("line", position.line)
}

/// The selected frame, or GDB's words for why there is none.
pub(super) fn selected_frame(app: &App) -> Result<FrameId> {
    app.debugger.process().ok_or_else(|| failure!("No registers."))?;
    Ok(app.debugger.selected_frame()?)
}

/// A frame of the selected thread.
pub(super) fn frame_at(app: &mut App, level: usize) -> Result<FrameId> {
    let frame = app.debugger.frame_id(selected_frame(app)?.thread, level)?;
    frame_info(app, frame).map(|_| frame)
}

/// A frame without its level.
pub(super) fn frame(app: &mut App, id: FrameId, with_arguments: bool) -> Result<Fields> {
    let info = frame_info(app, id)?;
    let function = if info.kind == FrameKind::Signal {
        Some("<signal handler called>")
    } else {
        info.function.as_deref()
    };
    let mut fields = Fields::new().text("addr", address(app, info.pc)).text("func", function.unwrap_or("??"));
    if with_arguments {
        fields = fields.tuples("args", "", arguments(app, id, &info)?);
    }
    fields = match (&info.source, &info.module) {
        (Some(source), _) => fields.and(position(app, source)),
        (None, module) => {
            fields.maybe("from", module.as_ref().filter(|_| !info.in_executable).map(|path| path.display()))
        }
    };
    Ok(fields.text("arch", architecture_name(app)?))
}

pub(super) fn numbered_frame(app: &mut App, id: FrameId, with_arguments: bool) -> Result<Fields> {
    Ok(Fields::new().text("level", id.level).and(frame(app, id, with_arguments)?))
}

fn arguments(app: &mut App, id: FrameId, info: &FrameInfo) -> Result<Vec<Fields>> {
    let wanted = app.settings.frame_arguments;
    let options =
        app.format_options(if wanted == FrameArguments::All { Style::Nested } else { Style::Argument });
    let mut scope = app.debugger.scope(Some(id))?;
    let arguments = if info.has_debug_info { scope.arguments() } else { Vec::new() };
    let described = arguments.into_iter().map(|(name, value)| {
        let value = match wanted {
            FrameArguments::All | FrameArguments::Scalars => format_or_error(&mut scope, &value, &options),
            FrameArguments::None | FrameArguments::Presence => "...".to_owned(),
        };
        Fields::new().text("name", name).text("value", value)
    });
    Ok(described.collect())
}

pub(super) fn thread(app: &mut App, thread: &ThreadInfo) -> Fields {
    let fields = Fields::new().text("id", thread.number.0).text("target-id", target_id(thread.id));
    let fields = fields.maybe("name", thread.name.as_ref());
    // One thread whose stack cannot be read must not hide the others.
    let innermost =
        app.debugger.frame_id(thread.number, 0).ok().and_then(|id| numbered_frame(app, id, true).ok());
    let fields = innermost.into_iter().fold(fields, |fields, frame| fields.tuple("frame", frame));
    fields.text("state", if thread.running { "running" } else { "stopped" })
}

/// The names of a library, unless it is one that has no file, as the kernel's is.
pub(super) fn library_names(module: &ModuleInfo) -> Option<Fields> {
    let (target, host) = (module.path.display(), module.local_path.display());
    let fields = Fields::new().text("id", &target).text("target-name", &target).text("host-name", host);
    (!module.is_executable && (module.path.is_absolute() || module.local_path.exists())).then_some(fields)
}

pub(super) fn library(app: &App, module: &ModuleInfo) -> Option<Fields> {
    let range = module.text.as_ref().unwrap_or(&module.range);
    let range = Fields::new().text("from", address(app, range.start)).text("to", address(app, range.end));
    Some(library_names(module)?.flag("symbols-loaded", true).text("thread-group", GROUP).tuples(
        "ranges",
        "",
        [range],
    ))
}

/// What a watchpoint's tuple is called.
pub(super) fn watch_label(access: Access) -> &'static str {
    match access {
        Access::Write => "wpt",
        Access::Read => "hw-rwpt",
        Access::ReadWrite => "hw-awpt",
    }
}

fn yes_no(on: bool) -> char {
    if on { 'y' } else { 'n' }
}

fn code_location(app: &mut App, place: &CodeLocation) -> Fields {
    let fields = Fields::new().text("addr", address(app, place.address));
    let fields = match &place.source {
        Some(source) => fields.maybe("func", place.function.as_ref()).and(position(app, source)),
        None => {
            fields.maybe("at", app.debugger.symbol_offset(place.address).map(|symbol| format!("<{symbol}>")))
        }
    };
    fields.texts("thread-groups", [GROUP])
}

fn catchpoint(catch: &Catch) -> Fields {
    let event = catch_spelling(catch).split(' ').next().map(str::to_owned);
    let what = match catch {
        Catch::Syscall(calls) if calls.is_empty() => "<any syscall>".to_owned(),
        Catch::Syscall(calls) => calls.join(", "),
        _ => catch_subject(catch),
    };
    Fields::new().text("what", what).maybe("catch-type", event).texts("thread-groups", [GROUP])
}

/// `bkpt={...}`, and in the oldest dialect the locations after it.
pub(super) fn breakpoint(app: &mut App, number: BreakpointNumber, dialect: Dialect) -> Result<Fields> {
    let breakpoint =
        app.debugger.spent_breakpoint(number).map_or_else(|| app.debugger.breakpoint(number), Ok)?;
    let (trigger, options, hits) = (breakpoint.trigger.clone(), breakpoint.options.clone(), breakpoint.hits);
    let mut fields = Fields::new()
        .text("number", number)
        .text("type", breakpoint_kind(breakpoint))
        .text("disp", disposition_name(options.disposition))
        .text("enabled", yes_no(options.enabled));
    let places: Vec<_> = breakpoint.locations.iter().map(|each| (each.place.clone(), each.enabled)).collect();
    let mut locations = Vec::new();
    let written = |spec: &LocationSpec| match (&options.spelling, spec) {
        (Some(spelling), _) => spelling.clone(),
        (None, LocationSpec::Function { name, file: None }) if name.starts_with("::") => {
            format!("-qualified {}", &name[2..])
        }
        (None, _) => spec.to_string(),
    };
    let (subject, original) = match (&trigger, &places[..]) {
        (Trigger::Code { spec, .. }, []) => {
            (Fields::new().text("addr", "<PENDING>").text("pending", written(spec)), Some(written(spec)))
        }
        (Trigger::Code { spec, .. }, [(only, true)]) => (code_location(app, only), Some(written(spec))),
        (Trigger::Code { spec, .. }, _) => {
            for (index, (place, enabled)) in (1..).zip(&places) {
                let head = Fields::new()
                    .text("number", format!("{number}.{index}"))
                    .text("enabled", yes_no(*enabled));
                locations.push(head.and(code_location(app, place)));
            }
            (Fields::new().text("addr", "<MULTIPLE>"), Some(written(spec)))
        }
        (Trigger::Watch { expression, by_location, .. }, _) => {
            let what = format!("{}{expression}", if *by_location { "-location " } else { "" });
            (Fields::new().text("what", &what).texts("thread-groups", [GROUP]), Some(what))
        }
        (Trigger::Catch(catch), _) => (catchpoint(catch), None),
    };
    fields = fields
        .and(subject)
        .maybe("cond", options.condition)
        .maybe("thread", options.thread.map(|thread| thread.0))
        .text("times", hits)
        .maybe("ignore", Some(options.ignore).filter(|&count| count > 0));
    let script =
        options.printf.map(|arguments| format!("printf {arguments}")).into_iter().chain(options.commands);
    fields = match Fields::repeated("", script) {
        script if script.is_empty() => fields,
        script if dialect.lists_scripts => fields.list("script", script),
        script => fields.tuple("script", script),
    };
    fields = fields.maybe("original-location", original);
    if dialect.nests_locations && !locations.is_empty() {
        fields = fields.tuples("locations", "", std::mem::take(&mut locations));
    }
    Ok(locations
        .into_iter()
        .fold(Fields::new().tuple("bkpt", fields), |all, location| all.tuple("", location)))
}
