//! Expressions that are shown at every stop.

use std::sync::Arc;

use scry_debugger_core::LoadAddress;
use scry_expr_eval::{self as expr, CompileOptions, FormatOptions, Program, format_or_error};

use super::arguments::{Selection, take_format};
use super::memory::{Format, examine};
use super::{Command, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::output::Style;

pub(super) const COMMANDS: &[Command] = &[
    command("display", "[/FORMAT] [EXPRESSION]", display)
        .aliases(&["disp"])
        .completes(Completer::Expression)
        .once()
        .help(
            "Show an expression whenever the program stops, or show them all now.\n\
             One that uses local variables is shown only in its own function.",
        )
        .examples(&["display total", "display/i $pc"]),
    command("undisplay", "[NUMBER...]", undisplay).once().help("Stop showing expressions."),
    command("delete display", "[NUMBER...]", undisplay)
        .once()
        .help("Stop showing expressions, as `undisplay` does."),
    command("disable display", "[NUMBER...]", |app, text| switch(app, text, false))
        .help("Stop showing expressions for now."),
    command("enable display", "[NUMBER...]", |app, text| switch(app, text, true))
        .help("Show expressions again."),
    command("info display", "", info_display).help("List the expressions that are shown at every stop."),
];

#[derive(Clone)]
struct Display {
    number: u32,
    /// The format as it was typed, without its slash.
    letters: String,
    expression: String,
    /// The function whose local variables it uses.
    function: Option<Arc<str>>,
    /// Where it was typed, if it uses no locals: a name goes on meaning what it meant there.
    origin: Option<LoadAddress>,
    enabled: bool,
}

/// The expressions that are shown at every stop.
#[derive(Default)]
pub(crate) struct Displays {
    all: Vec<Display>,
    made: u32,
}

fn current_function(app: &mut App) -> Option<Arc<str>> {
    app.debugger.frame_info(app.debugger.selected_frame().ok()?).ok()??.function
}

fn display(app: &mut App, mut text: &str) -> Result<()> {
    let letters = take_format(&mut text).to_owned();
    Format::parse(&letters)?;
    if text.is_empty() {
        show_displays(app);
        return Ok(());
    }
    let compiled = Program::compile(&mut app.scope()?, text, CompileOptions::default());
    let uses_frame = compiled.map_err(|error| app.explain(text, &error))?.uses_frame();
    // Registers are a frame's too, but every frame has them.
    let is_local = uses_frame
        && Program::compile(&mut app.debugger.scope(None)?, text, CompileOptions::default())
            .map_or(true, |global| !global.uses_frame());
    let function = if is_local { current_function(app) } else { None };
    let frame = app.debugger.selected_frame().and_then(|frame| app.debugger.frame_info(frame)).ok().flatten();
    let origin = frame.filter(|_| !uses_frame).map(|frame| frame.pc - u64::from(frame.level > 0));
    app.displays.made += 1;
    let display = Display {
        number: app.displays.made,
        letters,
        expression: text.to_owned(),
        function,
        origin,
        enabled: true,
    };
    app.displays.all.push(display.clone());
    show(app, &display)
}

/// Shows the displays that apply in the selected frame.
pub(crate) fn show_displays(app: &mut App) {
    for display in app.displays.all.clone() {
        if display.enabled && is_in_scope(app, &display) {
            let shown = show(app, &display);
            app.report(shown);
        }
    }
}

fn is_in_scope(app: &mut App, display: &Display) -> bool {
    let compiles = |app: &mut App| {
        app.scope().is_ok_and(|mut scope| {
            Program::compile(&mut scope, &display.expression, CompileOptions::default()).is_ok()
        })
    };
    display.function.is_none() || display.function == current_function(app) && compiles(app)
}

fn show(app: &mut App, Display { number, letters, expression, origin, .. }: &Display) -> Result<()> {
    let format = Format::parse(letters)?;
    if format.size.is_some() || matches!(format.letter, Some('i' | 's')) {
        let is_short = format.letter == Some('s') && format.count.is_none();
        out!(
            app,
            "{number}: x/{letters} {}{}",
            Style::Variable.of(expression),
            if is_short { "  " } else { "\n" }
        );
        let address = value_of(app, expression, *origin)??.to_address(&mut app.scope()?)?;
        return examine(app, address, format);
    }
    let usual = app.format_options(expr::Style::Print);
    let options =
        FormatOptions { letter: format.letter.or(usual.letter), raw: usual.raw || format.raw, ..usual };
    let value = value_of(app, expression, *origin)?;
    let mut scope = app.scope()?;
    let text = format_or_error(&mut scope, &value, &options);
    outln!(app, "{number}: {}{} = {text}", slashed(letters), Style::Variable.of(expression));
    Ok(())
}

fn value_of(app: &mut App, text: &str, origin: Option<LoadAddress>) -> Result<expr::Result<expr::Value>> {
    let bound = origin.and_then(|at| {
        Program::compile(&mut app.debugger.scope_at(at).ok()?, text, CompileOptions::default()).ok()
    });
    // After a rebuild, other code with other locals may be at that address.
    Ok(match bound.filter(|program| !program.uses_frame()) {
        Some(program) => program.run(&mut app.scope()?),
        None => expr::evaluate(&mut app.scope()?, text),
    })
}

fn slashed(letters: &str) -> String {
    if letters.is_empty() { String::new() } else { format!("/{letters} ") }
}

fn chosen(app: &mut App, text: &str) -> Result<Selection> {
    let wanted = Selection::parse(app, text)?;
    for number in wanted.missing(&app.displays.all.iter().map(|display| display.number).collect::<Vec<_>>()) {
        outln!(app, "No display number {number}.");
    }
    Ok(wanted)
}

fn undisplay(app: &mut App, text: &str) -> Result<()> {
    if text.is_empty() {
        app.confirm("Delete all auto-display expressions? ")?;
    }
    let wanted = chosen(app, text)?;
    app.displays.all.retain(|display| !wanted.contains(display.number));
    Ok(())
}

fn switch(app: &mut App, text: &str, enabled: bool) -> Result<()> {
    let wanted = chosen(app, text)?;
    app.displays
        .all
        .iter_mut()
        .filter(|display| wanted.contains(display.number))
        .for_each(|display| display.enabled = enabled);
    Ok(())
}

fn info_display(app: &mut App, _: &str) -> Result<()> {
    if app.displays.all.is_empty() {
        outln!(app, "There are no auto-display expressions now.");
        return Ok(());
    }
    outln!(app, "Auto-display expressions now in effect:\nNum Enb Expression");
    for display in app.displays.all.clone() {
        let note =
            if is_in_scope(app, &display) { "" } else { " (cannot be evaluated in the current context)" };
        let enabled = if display.enabled { 'y' } else { 'n' };
        outln!(
            app,
            "{}:   {enabled}  {}{}{note}",
            display.number,
            slashed(&display.letters),
            display.expression
        );
    }
    Ok(())
}
