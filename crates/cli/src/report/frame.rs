//! A stack frame as text.

use std::borrow::Cow;
use std::fmt::Write;

use scry_debugger_core::{FrameId, FrameInfo, FrameKind, LoadAddress, SourceFile};
use scry_expr_eval::{self as expr, format_or_error};

use crate::app::App;
use crate::error::{Error, Result};
use crate::output::Style;
use crate::settings::FrameArguments;

/// An address, padded to the size of the target's pointers.
pub(crate) fn padded_address(app: &App, address: LoadAddress) -> String {
    let unused = (address.0.leading_zeros() as usize / 8).min(8 - app.debugger.pointer_size());
    Style::Address.around(&["0x", &hex::encode(&address.0.to_be_bytes()[unused..])].concat())
}

/// An address, and the symbol that it is in: `0x401136 <main+4>`.
pub(crate) fn symbolic_address(app: &mut App, address: LoadAddress) -> String {
    match app.debugger.symbol_offset(address) {
        Some(symbol) => format!("{} <{}>", Style::Address.of(address), Style::Function.of(symbol)),
        None => Style::Address.of(address).to_string(),
    }
}

pub(crate) fn frame_info(app: &mut App, frame: FrameId) -> Result<FrameInfo> {
    app.debugger.frame_info(frame)?.ok_or_else(|| failure!("No frame at level {}.", frame.level))
}

/// A function's name, shortened if a person is reading.
pub(crate) fn function_name<'a>(app: &App, name: &'a str) -> Cow<'a, str> {
    if app.folds_frames() { super::folding::shortened(name) } else { name.into() }
}

/// `0x... in function (arguments) at file:line`.
pub(crate) fn describe_frame(app: &mut App, frame: FrameId, info: &FrameInfo) -> Result<String> {
    if info.kind == FrameKind::Signal {
        return Ok(Style::Faint.of("<signal handler called>").to_string());
    }
    let mut text = String::with_capacity(256);
    if !info.at_line_start && app.settings.print.addresses {
        write!(text, "{} in ", padded_address(app, info.pc))?;
    }
    let arguments = if info.has_debug_info { frame_arguments(app, frame)? } else { String::new() };
    let name = function_name(app, info.function.as_deref().unwrap_or("??"));
    write!(text, "{} ({arguments})", Style::Function.of(name))?;
    match (&info.source, &info.module) {
        (Some(source), _) => write!(text, " at {}:{}", app.file_name(&source.file), source.line)?,
        (None, Some(module)) if !info.in_executable => {
            write!(text, " from {}", Style::File.of(module.display()))?
        }
        _ => {}
    }
    Ok(text)
}

/// A frame's line in a backtrace.
pub(crate) fn numbered_frame(app: &mut App, frame: FrameId, info: &FrameInfo) -> Result<String> {
    Ok(format!("#{:<2} {}", info.level, describe_frame(app, frame, info)?))
}

/// A frame's arguments, as far as `print frame-arguments` allows.
pub(crate) fn frame_arguments(app: &mut App, frame: FrameId) -> Result<String> {
    let wanted = app.settings.frame_arguments;
    let mut options = app.format_options(if wanted == FrameArguments::All {
        expr::Style::Nested
    } else {
        expr::Style::Argument
    });
    options.pretty = false;
    let mut scope = app.debugger.scope(Some(frame))?;
    let mut shown = String::with_capacity(64);
    for (index, (name, value)) in scope.arguments().into_iter().enumerate() {
        let value = match wanted {
            FrameArguments::Presence => return Ok("...".to_owned()),
            FrameArguments::None => "...".to_owned(),
            FrameArguments::All | FrameArguments::Scalars => format_or_error(&mut scope, &value, &options),
        };
        if index > 0 {
            shown.push_str(", ");
        }
        if !name.is_empty() {
            write!(shown, "{}=", Style::Variable.of(name))?;
        }
        shown.push_str(&value);
    }
    Ok(shown)
}

/// Shows the selected frame with its number and its source, as `frame` does.
pub(crate) fn show_selected_frame(app: &mut App) -> Result<()> {
    show_frame(app, app.debugger.selected_frame()?)
}

pub(crate) fn show_frame(app: &mut App, frame: FrameId) -> Result<()> {
    let info = frame_info(app, frame)?;
    outln!(app, "{}", numbered_frame(app, frame, &info)?);
    show_source(app, &info, false);
    Ok(())
}

/// What stands in for the line of a file that cannot be read. The reason is given once.
fn without_source(app: &mut App, file: &SourceFile, reason: &Error) -> String {
    match (app.listing.unreadable.insert(file.path.clone()), app.is_decorated()) {
        (false, _) => format!("in {}", app.file_name(file)),
        (true, false) => reason.to_string(),
        (true, true) => {
            let advice =
                format!("It was compiled as {}. See \"help set substitute-path\".", file.path.display());
            format!("{reason}\n{}", Style::Faint.of(advice))
        }
    }
}

/// Shows the line that a frame is at, among its neighbours if a person is reading.
pub(super) fn show_source(app: &mut App, info: &FrameInfo, with_address: bool) {
    let Some(position) = &info.source else { return };
    app.listing.centre_on(position);
    let line = position.line;
    let address = match with_address && !info.at_line_start && app.settings.print.addresses {
        true => padded_address(app, info.pc) + "\t",
        false => String::new(),
    };
    let text = match app.source_text(&position.file) {
        Ok(text) => text,
        Err(reason) => {
            return outln!(app, "{address}{line}\t{}", without_source(app, &position.file, &reason));
        }
    };
    let Some(current) = text.line(line) else {
        return outln!(
            app,
            "Line number {line} out of range; {} has {} lines.",
            position.file.name.display(),
            text.line_count()
        );
    };
    let context = if app.is_decorated() { app.settings.stop_context } else { 0 };
    if context == 0 {
        return outln!(app, "{address}{line}\t{current}");
    }
    for number in line.saturating_sub(context)..=line.saturating_add(context) {
        match text.line(number) {
            Some(_) if number == line => {
                outln!(app, "{}", Style::Strong.of(format_args!("=> {line}\t{current}")))
            }
            Some(other) => outln!(app, "   {}\t{other}", Style::Faint.of(number)),
            None => {}
        }
    }
}
