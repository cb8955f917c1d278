//! Settings of the console itself.

use super::{Field, Setting, choice, setting};
use crate::commands::{path, set_logging, unescape};

const SWITCH: &[&str] = &["off", "on"];
const LOGGING: Field =
    Field::Choice(SWITCH, |app| app.out.is_logging().into(), |app, index| set_logging(app, index == 1));

pub(super) const SETTINGS: &[Setting] = &[
    setting(
        "prompt",
        "The prompt",
        Field::Custom(
            |app| app.settings.prompt.clone(),
            |app, text| {
                app.settings.prompt = unescape(text);
                Ok(())
            },
        ),
    ),
    setting(
        "confirm",
        "Whether to confirm potentially dangerous operations",
        Field::Switch(|app| &mut app.settings.confirm),
    ),
    setting(
        "breakpoint pending",
        "Keeping a breakpoint whose place is unknown, for a later library,",
        choice!(|app| app.settings.pending_breakpoints,
            "auto" => None, "on" => Some(true), "off" => Some(false)),
    ),
    setting(
        "listsize",
        "Number of source lines that are listed by default",
        Field::Limit(|app| &mut app.settings.list_size),
    ),
    setting(
        "stop-context",
        "Number of source lines shown on each side of a stop, on a terminal,",
        Field::Custom(
            |app| app.settings.stop_context.to_string(),
            |app, text| {
                app.settings.stop_context = app.integer(text)?.clamp(0, 1000) as u32;
                Ok(())
            },
        ),
    ),
    setting(
        "style enabled",
        "Colour on a terminal",
        Field::Choice(
            SWITCH,
            |app| app.out.has_colour().into(),
            |app, index| {
                app.out.set_colour(index == 1);
                Ok(())
            },
        ),
    ),
    setting(
        "max-completions",
        "Maximum number of completion candidates",
        Field::Limit(|app| &mut app.settings.max_completions),
    ),
    setting(
        "trace-commands",
        "Printing of each command before it runs",
        Field::Switch(|app| &mut app.settings.trace_commands),
    ),
    setting(
        "history save",
        "Saving of typed commands for later runs",
        Field::Switch(|app| &mut app.settings.history.save),
    ),
    setting(
        "history size",
        "The size of the command history",
        Field::Limit(|app| &mut app.settings.history.size),
    ),
    setting(
        "history filename",
        "The file in which to record the command history",
        Field::Custom(
            |app| app.settings.history.file.display().to_string(),
            |app, text| {
                app.settings.history.file = std::path::absolute(path(text))?;
                Ok(())
            },
        ),
    ),
    setting("logging", "Copying of output to the logfile, in its older spelling,", LOGGING),
    setting("logging enabled", "Copying of output to the logfile", LOGGING),
    setting("logging file", "The current logfile", Field::Text(|app| &mut app.settings.logging.file)),
    setting(
        "logging overwrite",
        "Whether logging starts the logfile afresh",
        Field::Switch(|app| &mut app.settings.logging.overwrite),
    ),
    setting(
        "logging redirect",
        "Whether output goes only to the logfile",
        Field::Switch(|app| &mut app.settings.logging.redirect),
    ),
];
