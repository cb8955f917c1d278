//! Requests that move the program.

use scry_debugger_core::{Flow, LoadAddress, LocationSpec, Run, Stop, StopCause, ThreadNumber};
use serde_json::{Value, json};

use super::Adapter;
use super::handles::Handles;
use super::request::Fields;
use crate::app::App;
use crate::error::Result;
use crate::motion::Pace;

/// Stepping into a chosen call is two moves: to the call instruction, and then a step.
#[derive(Default)]
pub(super) struct Targets {
    /// The call instructions that the client was offered.
    offered: Handles<LoadAddress>,
    heading_for: Option<LoadAddress>,
    has_arrived: bool,
    /// The next run is one that the client asked for.
    expects_run: bool,
}

impl Targets {
    pub(super) fn take_expected_run(&mut self) -> bool {
        std::mem::take(&mut self.expects_run)
    }
}

/// Makes the request's thread the selected one, at its innermost frame.
fn select_thread(app: &mut App, arguments: &Value) -> Result<()> {
    let thread = ThreadNumber(arguments.required("threadId")?);
    app.debugger.frame_id(thread, 0)?;
    Ok(app.debugger.select_thread(thread)?)
}

fn go(adapter: &Adapter, app: &mut App, how: Run) -> Result<Value> {
    app.resume(how, 1, Pace::Foreground)?;
    let mut targets = adapter.step_targets.borrow_mut();
    targets.offered.clear();
    targets.expects_run = true;
    Ok(Value::Null)
}

pub(super) fn resume(adapter: &Adapter, app: &mut App, _: &Value) -> Result<Value> {
    go(adapter, app, Run::Continue)?;
    Ok(json!({"allThreadsContinued": true}))
}

pub(super) fn next(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    select_thread(app, arguments)?;
    go(adapter, app, if arguments["granularity"] == "instruction" { Run::NextInstruction } else { Run::Next })
}

pub(super) fn step_in(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    select_thread(app, arguments)?;
    if let Some(handle) = arguments.optional("targetId")? {
        let call = adapter.step_targets.borrow().offered.get(handle)?;
        if selected_pc(app) != Some(call) {
            go(adapter, app, Run::Until(LocationSpec::Address(call.to_string())))?;
            adapter.step_targets.borrow_mut().heading_for = Some(call);
            return Ok(Value::Null);
        }
        return go(adapter, app, Run::StepInto(None));
    }
    go(adapter, app, if arguments["granularity"] == "instruction" { Run::StepInstruction } else { Run::Step })
}

pub(super) fn step_out(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    select_thread(app, arguments)?;
    go(adapter, app, Run::Finish)
}

pub(super) fn pause(adapter: &Adapter, app: &mut App) -> Result<()> {
    if !adapter.run.borrow().has_begun {
        return Ok(());
    }
    if app.debugger.is_running() {
        app.debugger.interrupt(None)?;
    } else if let Some(thread) = app.debugger.selected_thread() {
        // A client waits for this after every pause.
        adapter.emit("stopped", json!({"reason": "pause", "threadId": thread.0, "allThreadsStopped": true}));
    }
    Ok(())
}

fn selected_pc(app: &mut App) -> Option<LoadAddress> {
    let frame = app.debugger.selected_frame().ok()?;
    Some(app.debugger.frame_info(frame).ok()??.pc)
}

/// Whether a stop is only the first half of a step into a chosen call.
pub(super) fn is_on_the_way(adapter: &Adapter, app: &mut App, stop: &Stop) -> bool {
    let mut targets = adapter.step_targets.borrow_mut();
    let Some(call) = targets.heading_for.take() else { return false };
    targets.has_arrived = matches!(stop.cause, StopCause::LocationReached)
        && stop.hits.is_empty()
        && selected_pc(app) == Some(call);
    targets.has_arrived
}

/// Makes the second half of such a step, if it is due.
pub(super) fn enter_target(adapter: &Adapter, app: &mut App) -> bool {
    let is_due = std::mem::take(&mut adapter.step_targets.borrow_mut().has_arrived);
    if is_due && let Err(error) = go(adapter, app, Run::StepInto(None)) {
        app.out.error(error);
        let stopped = app.debugger.report_stop();
        app.report(stopped.map_err(Into::into));
    }
    is_due
}

/// The calls that the current line has yet to make.
pub(super) fn step_in_targets(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    let frame = adapter.frames.borrow().get(arguments.required("frameId")?)?;
    let info = app.debugger.frame_info(frame)?.filter(|info| info.level == 0);
    let Some((pc, line)) = info.and_then(|info| Some((info.pc, info.source?))) else {
        return Ok(json!({"targets": []}));
    };
    let code = app.debugger.function_extent(pc)?.ranges.into_iter().find(|range| range.contains(&pc));
    let mut targets = Vec::new();
    for call in app.debugger.disassemble(pc..code.map_or(pc, |code| code.end))? {
        let Some(at) = call
            .source
            .filter(|at| call.flow == Flow::Call && (&at.file, at.line) == (&line.file, line.line))
        else {
            continue;
        };
        let callee = call.target.and_then(|target| app.debugger.symbol_offset(target));
        targets.push(json!({
            "id": adapter.step_targets.borrow_mut().offered.add(call.address),
            "label": callee.map_or(call.text, |callee| callee.name.trim_end_matches("@plt").to_owned()),
            "line": adapter.client_line(at.line),
            "column": adapter.client_column(at.column),
        }));
    }
    number_repeated_labels(&mut targets);
    Ok(json!({"targets": targets}))
}

/// Tells calls of one function apart, by their order in the code.
fn number_repeated_labels(targets: &mut [Value]) {
    let labels: Vec<_> =
        targets.iter().map(|target| target["label"].as_str().unwrap_or("").to_owned()).collect();
    for (index, label) in labels.iter().enumerate() {
        let count_in = |labels: &[String]| labels.iter().filter(|&other| other == label).count();
        if count_in(&labels) > 1 {
            targets[index]["label"] = format!("{label} #{}", count_in(&labels[..=index])).into();
        }
    }
}
