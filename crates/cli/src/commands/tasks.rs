//! Listing Rust's asynchronous tasks.

use scry_expr_eval::{self as expr, TaskState, Value, await_chain, format_or_error, is_being_polled};

use super::arguments::take_flag;
use super::{Command, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::output::Style;
use crate::report::function_name;

pub(super) const COMMANDS: &[Command] =
    &[command("info tasks", "[full]", info_tasks).completes(Completer::Words(&["full"])).help(
        "List a tokio runtime's tasks, each with its chain of awaits.\n\
         The outermost future comes first. `full` adds the variables that each one keeps.",
    )];

fn info_tasks(app: &mut App, mut arguments: &str) -> Result<()> {
    let full = take_flag(&mut arguments, &["full", "-full"]);
    if !arguments.is_empty() {
        bail!("Junk at end of arguments: {arguments}");
    }
    app.debugger.selected_frame()?;
    let tasks = app.debugger.tasks()?;
    for (thread, future) in app.debugger.blocked_on()? {
        let is_idle = is_being_polled(&mut app.scope()?, &future) == Some(false);
        outln!(app, "Thread {thread} in block_on{}", if is_idle { ", waiting" } else { "" });
        show_chain(app, &future, is_idle, full)?;
    }
    if tasks.is_empty() {
        outln!(app, "No tasks.");
    }
    for task in tasks {
        let state = match task.state {
            TaskState::Running => "running",
            TaskState::Ready => "ready to run",
            TaskState::Waiting => "waiting",
            TaskState::Finished => "finished",
        };
        outln!(app, "Task {}, {state}", task.id);
        if let Some(future) = &task.future {
            show_chain(app, future, task.state != TaskState::Running, full)?;
        }
        app.check_interrupt()?;
    }
    Ok(())
}

/// Of a future that is being polled, only the name can be trusted. A backtrace has the rest.
fn show_chain(app: &mut App, future: &Value, is_idle: bool, full: bool) -> Result<()> {
    let options = app.format_options(expr::Style::Nested);
    let chain = await_chain(&mut app.scope()?, future)?;
    for link in chain.into_iter().take(if is_idle { usize::MAX } else { 1 }) {
        out!(app, "    {}", Style::Function.of(function_name(app, &link.name)));
        if is_idle && !matches!(link.state, "" | "suspended") {
            out!(app, ", {},", link.state);
        }
        if let Some(at) = link.position.filter(|_| is_idle) {
            out!(app, " at {}:{}", app.file_name(&at.file), at.line);
        }
        outln!(app, "");
        for (name, value) in link.variables.into_iter().filter(|_| full && is_idle) {
            let text = format_or_error(&mut app.scope()?, &Ok(value), &options).replace('\n', "\n        ");
            outln!(app, "        {} = {text}", Style::Variable.of(name));
        }
    }
    Ok(())
}
