//! Scopes, variables and their children, which are read only when the client opens them.

use std::ops::Range;

use scry_debugger_core::{FrameId, RegisterGroup, StopCause};
use scry_expr_eval::{self as expr, CompileOptions, Context, FormatOptions, Program, Style};
use serde_json::{Value, json};

use super::Adapter;
use super::request::Fields;
use crate::app::App;
use crate::error::Result;

/// The most children that one answer holds. A client that pages can reach the rest.
const MAX_CHILDREN: usize = 10_000;
const RETURNED: &str = "(returned)";

/// What a `variablesReference` stands for.
#[derive(Clone)]
pub(super) enum Container {
    Locals(FrameId),
    Registers(FrameId),
    Peripherals(FrameId),
    Children { frame: Option<FrameId>, value: expr::Value, path: Option<String> },
}

/// One row of the client's tree.
pub(super) struct Variable {
    pub(super) name: String,
    /// An expression that gives it.
    pub(super) path: Option<String>,
    pub(super) value: expr::Result<expr::Value>,
}

impl Container {
    fn frame(&self) -> Option<FrameId> {
        match self {
            Container::Locals(frame) | Container::Registers(frame) | Container::Peripherals(frame) => {
                Some(*frame)
            }
            Container::Children { frame, .. } => *frame,
        }
    }

    fn list(&self, app: &mut App, page: Range<usize>, options: &FormatOptions) -> Result<Vec<Variable>> {
        let all = match self {
            Container::Locals(frame) => locals(app, *frame)?,
            Container::Registers(frame) => registers(app, *frame)?,
            Container::Peripherals(frame) => peripherals(app, *frame)?,
            Container::Children { frame, value, path } => {
                let mut scope = app.debugger.scope(*frame)?;
                let range = page.start as u64..page.end.min(page.start.saturating_add(MAX_CHILDREN)) as u64;
                let children =
                    expr::children(&mut scope, value, path.as_deref().unwrap_or(""), range, options)?;
                let row = |child: expr::Child| Variable {
                    name: child.name,
                    path: child.path.filter(|_| path.is_some()),
                    value: child.value,
                };
                return Ok(children.into_iter().map(row).collect());
            }
        };
        Ok(all.into_iter().skip(page.start).take(page.len()).collect())
    }

    fn find(&self, app: &mut App, name: &str) -> Result<Variable> {
        // An element can be reached without listing those before it.
        let index = name.strip_prefix('[').and_then(|name| name.strip_suffix(']')?.parse::<usize>().ok());
        let options = app.format_options(Style::Collapsed);
        for page in
            [index.map(|index| index..index.saturating_add(1)), Some(0..usize::MAX)].into_iter().flatten()
        {
            if let Some(found) = self.list(app, page, &options)?.into_iter().find(|row| row.name == name) {
                return Ok(found);
            }
        }
        bail!("There is no variable \"{name}\" here.")
    }
}

fn locals(app: &mut App, frame: FrameId) -> Result<Vec<Variable>> {
    let mut rows = Vec::new();
    if let Some(stop) = &app.motion.last_stop
        && let StopCause::Finished { returned: Some(returned) } = &stop.cause
        && (stop.thread, 0) == (frame.thread, frame.level)
    {
        rows.push(Variable {
            name: RETURNED.into(),
            path: None,
            value: returned.clone().map_err(expr::Error::new),
        });
    }
    let mut scope = app.debugger.scope(Some(frame))?;
    let (arguments, locals) = (scope.arguments(), scope.locals());
    let first_argument = rows.len();
    // The innermost variable of a name comes first, and is the one that the name stands for.
    let mut seen = std::collections::HashMap::<String, usize>::new();
    let argument_count = arguments.len();
    for (name, value) in locals.into_iter().chain(arguments) {
        let count = seen.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        rows.push(match *count {
            1 => Variable { path: Some(name.clone()), name, value },
            count => Variable { name: format!("{name} #{count}"), path: None, value },
        });
    }
    rows[first_argument..].rotate_right(argument_count);
    Ok(rows)
}

fn registers(app: &mut App, frame: FrameId) -> Result<Vec<Variable>> {
    let names = app.debugger.register_names()?;
    let mut scope = app.debugger.scope(Some(frame))?;
    let row = |(name, _)| dollar_row(&mut scope, name);
    Ok(names.into_iter().filter(|(_, group)| *group != RegisterGroup::System).map(row).collect())
}

fn peripherals(app: &mut App, frame: FrameId) -> Result<Vec<Variable>> {
    let names = crate::commands::board::peripherals::names(app, "");
    let mut scope = app.debugger.scope(Some(frame))?;
    Ok(names.into_iter().map(|name| dollar_row(&mut scope, name)).collect())
}

fn dollar_row(scope: &mut dyn Context, name: String) -> Variable {
    let path = format!("${name}");
    Variable { name, value: expr::evaluate(scope, &path), path: Some(path) }
}

/// Evaluates `text`, refusing anything that would change the program.
pub(super) fn peek(app: &mut App, frame: Option<FrameId>, text: &str) -> Result<expr::Value> {
    let mut scope = app.debugger.scope(frame)?;
    let options = CompileOptions { pure: true, ..Default::default() };
    Ok(Program::compile(&mut scope, text, options)?.run(&mut scope)?)
}

/// The frame of the variable called `name` in a container, and an expression for it.
pub(super) fn expression_of(
    adapter: &Adapter,
    app: &mut App,
    handle: usize,
    name: &str,
) -> Result<(Option<FrameId>, Option<String>)> {
    let container = adapter.containers.borrow().get(handle)?;
    Ok((container.frame(), container.find(app, name)?.path))
}

pub(super) fn format_options(app: &App, arguments: &Value, style: Style) -> FormatOptions {
    let letter = (arguments["format"]["hex"] == true).then_some('x');
    FormatOptions { letter, pretty: false, ..app.format_options(style) }
}

/// The fields that variables and results have in common. The text goes in the field `text_field`.
pub(super) fn render(
    adapter: &Adapter,
    app: &mut App,
    frame: Option<FrameId>,
    variable: &Variable,
    options: &FormatOptions,
    text_field: &str,
) -> Result<Value> {
    let mut scope = app.debugger.scope(frame)?;
    // Its text says more than its length, and its children give the numbers.
    let as_text = FormatOptions { style: Style::Nested, letter: None, radix: None, ..options.clone() };
    let is_text = variable.value.as_ref().is_ok_and(expr::Value::is_character_array);
    let text = expr::format_or_error(&mut scope, &variable.value, if is_text { &as_text } else { options });
    let mut row = json!({text_field: text, "variablesReference": 0});
    let Ok(value) = &variable.value else { return Ok(row) };
    row["type"] = expr::type_name(value.ty(), scope.language()).into();
    // The memory that one wants to see of a pointer is what it points to.
    let memory = if value.is_pointer() { value.to_address(&mut scope).ok() } else { value.address() };
    row["memoryReference"] = memory.map(|address| address.to_string()).into();
    if let Ok(children) = expr::count_children(&mut scope, value, options)
        && children.count > 0
    {
        let container = Container::Children { frame, value: value.clone(), path: variable.path.clone() };
        row["variablesReference"] = adapter.containers.borrow_mut().add(container).into();
        // The protocol's counts have 31 bits.
        row[if children.indexed { "indexedVariables" } else { "namedVariables" }] =
            children.count.min(i32::MAX as u64).into();
    }
    Ok(row)
}

pub(super) fn scopes(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    let frame = adapter.frames.borrow().get(arguments.required("frameId")?)?;
    let scope = |name: &str, container| {
        let handle = adapter.containers.borrow_mut().add(container);
        json!({"name": name, "presentationHint": name.to_lowercase(), "variablesReference": handle, "expensive": false})
    };
    let mut scopes =
        vec![scope("Locals", Container::Locals(frame)), scope("Registers", Container::Registers(frame))];
    scopes.extend(app.debugger.chip().map(|_| scope("Peripherals", Container::Peripherals(frame))));
    Ok(json!({"scopes": scopes}))
}

pub(super) fn variables(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    let container = adapter.containers.borrow().get(arguments.required("variablesReference")?)?;
    let mut options = format_options(app, arguments, Style::Collapsed);
    let is_indexed = match &container {
        Container::Children { frame, value, .. } => {
            expr::count_children(&mut app.debugger.scope(*frame)?, value, &options)?.indexed
        }
        _ => false,
    };
    let mut rows = Vec::new();
    if arguments["filter"] == if is_indexed { "named" } else { "indexed" } {
        return Ok(json!({"variables": rows}));
    }
    if matches!(container, Container::Registers(_)) {
        options.letter = Some('x');
    }
    for variable in container.list(app, arguments.page("start", "count")?, &options)? {
        app.check_interrupt()?;
        let mut row = render(adapter, app, container.frame(), &variable, &options, "value")?;
        (row["name"], row["evaluateName"]) = (variable.name.into(), variable.path.into());
        rows.push(row);
    }
    Ok(json!({"variables": rows}))
}

pub(super) fn set_variable(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    let container = adapter.containers.borrow().get(arguments.required("variablesReference")?)?;
    let variable = container.find(app, &arguments.required::<String>("name")?)?;
    assign(adapter, app, container.frame(), variable, arguments)
}

pub(super) fn set_expression(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    let (frame, text) = (adapter.frame(arguments)?, arguments.required::<String>("expression")?);
    let value = expr::evaluate(&mut app.debugger.scope(frame)?, &text);
    assign(adapter, app, frame, Variable { name: text.clone(), path: Some(text), value }, arguments)
}

fn assign(
    adapter: &Adapter,
    app: &mut App,
    frame: Option<FrameId>,
    mut variable: Variable,
    arguments: &Value,
) -> Result<Value> {
    let text: String = arguments.required("value")?;
    variable.value = Ok(variable.value?.assign(&mut app.debugger.scope(frame)?, &text)?);
    // Other rows may show the same memory.
    adapter.invalidate_variables();
    let options = format_options(app, arguments, Style::Collapsed);
    render(adapter, app, frame, &variable, &options, "value")
}
