//! What the user types: watch expressions, hovers, and the debug console, which takes commands too.

use scry_debugger_core::FrameId;
use scry_expr_eval::{self as expr, CompileOptions, Program, Style};
use serde_json::{Value, json};

use super::Adapter;
use super::request::Fields;
use super::variables::{self, Variable};
use crate::app::App;
use crate::error::Result;
use crate::{commands, completion, names};

/// What marks a line as a command even if it could be an expression, in the two spellings that other
/// adapters have taught.
const COMMAND_MARKS: [&str; 2] = ["`", "-exec "];

fn marked_command(line: &str) -> Option<&str> {
    COMMAND_MARKS.iter().find_map(|mark| line.strip_prefix(mark))
}

/// A variable called `next` wins over the command.
fn is_command(app: &mut App, frame: Option<FrameId>, line: &str) -> bool {
    let compiles = |mut scope| Program::compile(&mut scope, line, CompileOptions::default()).is_ok();
    let found = names::look_up(commands::names(&app.user_commands), line);
    !found.path.is_empty() && !app.debugger.scope(frame).is_ok_and(compiles)
}

pub(super) fn evaluate(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    let text: String = arguments.required("expression")?;
    let (frame, context) = (adapter.frame(arguments)?, arguments.or_default::<String>("context")?);
    if context == "repl" {
        adapter.invalidate_variables();
        if let Some(line) = marked_command(&text).or_else(|| is_command(app, frame, &text).then_some(&text)) {
            return run_command(app, frame, line);
        }
    }
    let value = match context.as_str() {
        "hover" => variables::peek(app, frame, &text)?,
        _ => expr::evaluate(&mut app.debugger.scope(frame)?, &text)
            .map_err(|error| app.explain(&text, &error))?,
    };
    let style =
        if matches!(context.as_str(), "repl" | "clipboard") { Style::Nested } else { Style::Collapsed };
    let options = variables::format_options(app, arguments, style);
    // A value that cannot be read at all is a failure, not a result that holds an error's text.
    expr::format_value(&mut app.debugger.scope(frame)?, &value, &options)?;
    let variable = Variable { name: text.clone(), path: Some(text), value: Ok(value) };
    variables::render(adapter, app, frame, &variable, &options, "result")
}

fn run_command(app: &mut App, frame: Option<FrameId>, line: &str) -> Result<Value> {
    if let Some(frame) = frame {
        app.debugger.select_frame(frame)?;
    }
    let (result, text) = app.capture(|app| app.execute(line));
    if result.is_err() && !text.is_empty() {
        app.out.write_verbatim(&text);
    }
    result.map(|()| json!({"result": text.trim_end(), "variablesReference": 0}))
}

pub(super) fn completions(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    if let Some(frame) = adapter.frame(arguments)? {
        app.debugger.select_frame(frame)?;
    }
    // Columns count UTF-16 code units.
    let first_column = adapter.client_column(1) as usize;
    let text: String = arguments.required("text")?;
    let units = text.encode_utf16().take(arguments.required::<usize>("column")?.saturating_sub(first_column));
    let typed = String::from_utf16_lossy(&units.collect::<Vec<_>>());

    let command = marked_command(&typed);
    let lines =
        [Some(command.unwrap_or(&typed).to_owned()), command.is_none().then(|| format!("print {typed}"))];
    let mut targets = Vec::new();
    for line in lines.into_iter().flatten() {
        let completion::Completions { start, words, .. } = completion::complete(app, &line);
        let length = line.get(start..).unwrap_or_default().encode_utf16().count();
        for word in words {
            let target = json!({"label": word, "length": length});
            if !targets.contains(&target) {
                targets.push(target);
            }
        }
    }
    Ok(json!({"targets": targets}))
}
