//! Breakpoints. A client states a whole set at a time: a file's, or all those of one other kind.

use std::collections::HashMap;

use scry_debugger_core::{
    Access, BreakpointNumber, BreakpointOptions, Catch, Disposition, FrameId, LocationSpec, Trigger,
};
use serde_json::{Value, json};

use super::request::Fields;
use super::{Adapter, sources, variables};
use crate::app::App;
use crate::error::Result;

const NOT_DEBUGGING: &str = "The program runs without debugging.";

const PANIC_FILTER: &str = "rust_panic";

struct ExceptionFilter {
    name: &'static str,
    label: &'static str,
    trigger: fn() -> Trigger,
}

const EXCEPTION_FILTERS: &[ExceptionFilter] = &[
    ExceptionFilter { name: "cpp_throw", label: "C++ throw", trigger: || Trigger::Catch(Catch::Throw(None)) },
    ExceptionFilter { name: "cpp_catch", label: "C++ catch", trigger: || Trigger::Catch(Catch::Catch(None)) },
    ExceptionFilter {
        name: PANIC_FILTER,
        label: "Rust panic",
        trigger: || code(LocationSpec::Function { name: "rust_panic".into(), file: None }),
    },
];

fn exception_filter(wish: &Value) -> Result<&'static ExceptionFilter> {
    let known = EXCEPTION_FILTERS.iter().find(|filter| wish["filterId"] == filter.name);
    known.ok_or_else(|| failure!("There is no exception filter {}.", wish["filterId"]))
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Set {
    File(String),
    Functions,
    Instructions,
    Data,
    Exceptions,
}

#[derive(Default)]
pub(super) struct Sets {
    /// Each breakpoint, with what the client said to get it.
    sets: HashMap<Set, Vec<(Value, BreakpointNumber)>>,
    /// What the client last heard of each.
    announced: HashMap<BreakpointNumber, Value>,
}

impl Sets {
    fn find(&self, set: &Set, number: BreakpointNumber) -> Option<&Value> {
        self.sets.get(set)?.iter().find(|(_, other)| *other == number).map(|(wish, _)| wish)
    }

    pub(super) fn stop_reason(&self, number: BreakpointNumber) -> &'static str {
        if self.find(&Set::Functions, number).is_some() {
            "function breakpoint"
        } else if self.find(&Set::Instructions, number).is_some() {
            "instruction breakpoint"
        } else {
            "breakpoint"
        }
    }

    pub(super) fn exception_label(&self, number: BreakpointNumber) -> Option<&'static str> {
        Some(exception_filter(self.find(&Set::Exceptions, number)?).ok()?.label)
    }
}

fn code(spec: LocationSpec) -> Trigger {
    Trigger::Code { spec, hardware: false }
}

pub(super) fn exception_filters() -> Value {
    let offer = |filter: &ExceptionFilter| {
        let is_default = filter.name == PANIC_FILTER;
        json!({"filter": filter.name, "label": filter.label, "default": is_default, "supportsCondition": true})
    };
    EXCEPTION_FILTERS.iter().map(offer).collect()
}

pub(super) fn set_lines(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    let path: String = arguments["source"].required("path")?;
    let wishes = match arguments.optional("breakpoints")? {
        Some(wishes) => wishes,
        None => arguments.or_default::<Vec<u32>>("lines")?.iter().map(|line| json!({"line": line})).collect(),
    };
    replace(adapter, app, Set::File(path.clone()), wishes, &|_, wish| {
        let line = wish.required::<u32>("line")?.saturating_add(adapter.traits.get().lines_from_zero.into());
        Ok(code(LocationSpec::Line { file: Some(path.clone()), line }))
    })
}

pub(super) fn set_functions(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    replace(adapter, app, Set::Functions, arguments.required("breakpoints")?, &|_, wish| {
        match LocationSpec::parse(&wish.required::<String>("name")?)? {
            (spec, "") => Ok(code(spec)),
            (_, rest) => bail!("\"{rest}\" is not part of a function's name."),
        }
    })
}

pub(super) fn set_instructions(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    replace(adapter, app, Set::Instructions, arguments.required("breakpoints")?, &|_, wish| {
        Ok(code(LocationSpec::Address(wish.address("instructionReference")?.to_string())))
    })
}

pub(super) fn set_exceptions(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    let names: Vec<String> = arguments.or_default("filters")?;
    let mut wishes: Vec<_> = names.iter().map(|name| json!({"filterId": name})).collect();
    wishes.extend(arguments.or_default::<Vec<Value>>("filterOptions")?);
    // From now on the client's filter decides.
    app.debugger.settings.stop_on_panic &= wishes.iter().any(|wish| wish["filterId"] == PANIC_FILTER);
    replace(adapter, app, Set::Exceptions, wishes, &|_, wish| Ok((exception_filter(wish)?.trigger)()))
}

/// A variable's `dataId` is the handle of its frame, or 0, and then its expression.
pub(super) fn data_info(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    let name: String = arguments.required("name")?;
    let (frame, expression) = match arguments.optional("variablesReference")?.filter(|&handle| handle > 0) {
        Some(handle) => variables::expression_of(adapter, app, handle, &name)?,
        None => (adapter.frame(arguments)?, Some(name.clone())),
    };
    let is_in_memory =
        |text: &String| variables::peek(app, frame, text).is_ok_and(|value| value.address().is_some());
    let Some(expression) = expression.filter(is_in_memory) else {
        return Ok(json!({"dataId": null, "description": format!("{name} is not in memory.")}));
    };
    let handle = frame.map_or(0, |frame| adapter.frames.borrow_mut().add(frame));
    Ok(json!({
        "dataId": format!("{handle}:{expression}"),
        "description": expression,
        "accessTypes": ["write", "read", "readWrite"],
        "canPersist": false,
    }))
}

pub(super) fn set_data(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    replace(adapter, app, Set::Data, arguments.required("breakpoints")?, &|app, wish| {
        let id: String = wish.required("dataId")?;
        let parts = id.split_once(':').and_then(|(handle, text)| Some((handle.parse::<usize>().ok()?, text)));
        let (handle, expression) =
            parts.ok_or_else(|| failure!("\"{id}\" did not come from dataBreakpointInfo."))?;
        if handle > 0 {
            let frame: FrameId = adapter.frames.borrow().get(handle)?;
            app.debugger.select_frame(frame)?;
        }
        let access = match wish.text("accessType")?.as_deref() {
            Some("read") => Access::Read,
            Some("readWrite") => Access::ReadWrite,
            _ => Access::Write,
        };
        Ok(Trigger::Watch { expression: expression.to_owned(), access, by_location: true })
    })
}

/// Makes `set` hold what is wished for. A breakpoint that stays keeps its number and its count of hits.
fn replace(
    adapter: &Adapter,
    app: &mut App,
    set: Set,
    wishes: Vec<Value>,
    trigger: &dyn Fn(&mut App, &Value) -> Result<Trigger>,
) -> Result<Value> {
    let mut old = adapter.breakpoints.borrow_mut().sets.remove(&set).unwrap_or_default();
    old.retain(|&(_, number)| app.debugger.breakpoint(number).is_ok());
    let mut take_old = |wish: &Value| Some(old.remove(old.iter().position(|(other, _)| other == wish)?).1);
    let kept: Vec<_> = wishes.iter().map(&mut take_old).collect();
    // These go first, since they may hold debug registers that the new ones need.
    for (_, number) in old {
        adapter.breakpoints.borrow_mut().announced.remove(&number);
        app.debugger.delete_breakpoint(number)?;
    }
    let mut answers = Vec::new();
    for (wish, kept) in wishes.into_iter().zip(kept) {
        let mut add = || -> Result<_> {
            if adapter.run.borrow().runs_freely {
                bail!("{NOT_DEBUGGING}");
            }
            let trigger = trigger(app, &wish)?;
            Ok(app.debugger.add_breakpoint(trigger, options(&wish)?)?)
        };
        answers.push(match kept.map_or_else(&mut add, Ok) {
            Ok(number) => {
                let state = describe(adapter, app, number)?;
                let mut sets = adapter.breakpoints.borrow_mut();
                sets.sets.entry(set.clone()).or_default().push((wish, number));
                sets.announced.insert(number, state.clone());
                state
            }
            Err(error) => json!({"verified": false, "reason": "failed", "message": error.to_string()}),
        });
    }
    Ok(json!({"breakpoints": answers}))
}

/// Takes back the breakpoints that the client set before it asked for a run without debugging.
pub(super) fn withdraw_all(adapter: &Adapter, app: &mut App) -> Result<()> {
    for number in adapter.breakpoints.take().announced.into_keys() {
        app.debugger.delete_breakpoint(number)?;
        // A client that heard "removed" would forget the user's breakpoint.
        let state = json!({"id": number.0, "verified": false, "reason": "failed", "message": NOT_DEBUGGING});
        adapter.emit("breakpoint", json!({"reason": "changed", "breakpoint": state}));
    }
    Ok(())
}

fn options(wish: &Value) -> Result<BreakpointOptions> {
    let mut options = BreakpointOptions {
        condition: wish.text("condition")?,
        printf: wish.text("logMessage")?.map(|message| log_format(&message)).transpose()?,
        allow_pending: true,
        ..Default::default()
    };
    if let Some(text) = wish.text("hitCondition")? {
        let (test, count) = text.split_at(text.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
        (options.ignore, options.disposition) = match (test.trim(), count.trim().parse::<u64>()) {
            ("" | ">=", Ok(count)) => (count.saturating_sub(1), Disposition::Keep),
            (">", Ok(count)) => (count, Disposition::Keep),
            ("=" | "==", Ok(count @ 1..)) => (count - 1, Disposition::Disable),
            _ => bail!("\"{text}\" is no hit count. Write it as 5, >=5, >5 or ==5."),
        };
    }
    Ok(options)
}

/// Turns `x is {x}` into the arguments of a `dprintf`.
fn log_format(message: &str) -> Result<String> {
    let (mut format, mut arguments, mut depth) = (String::new(), String::new(), 0_usize);
    for character in message.chars() {
        match (character, depth) {
            ('{', 0) => {
                format += "%T";
                arguments += ", \"";
            }
            ('}', 1) => arguments.push('"'),
            ('"' | '\\' | '\n', 1..) => arguments.extend(character.escape_default()),
            (_, 1..) => arguments.push(character),
            ('%', _) => format += "%%",
            ('"' | '\\' | '\n', _) => format.extend(character.escape_default()),
            _ => format.push(character),
        }
        depth = (depth + usize::from(character == '{')).saturating_sub((character == '}').into());
    }
    if depth > 0 {
        bail!("The log message has a {{ with no }}.");
    }
    Ok(format!("\"{format}\\n\"{arguments}"))
}

fn describe(adapter: &Adapter, app: &mut App, number: BreakpointNumber) -> Result<Value> {
    let breakpoint = app.debugger.breakpoint(number)?;
    let place = breakpoint.locations.first().map(|location| location.place.clone());
    if place.is_none() && matches!(breakpoint.trigger, Trigger::Code { .. }) {
        let message = "No code that is loaded matches this breakpoint yet.";
        return Ok(json!({"id": number.0, "verified": false, "reason": "pending", "message": message}));
    }
    let position = place.as_ref().and_then(|place| place.source.as_ref());
    Ok(json!({
        "id": number.0,
        "verified": true,
        "source": position.map(|at| sources::source(app, &at.file)),
        "line": position.map(|at| adapter.client_line(at.line)),
        "instructionReference": place.as_ref().map(|place| place.address.to_string()),
    }))
}

/// Tells the client of a breakpoint that is not as it last heard, or that a command made or deleted.
pub(super) fn announce(adapter: &Adapter, app: &mut App, number: BreakpointNumber) {
    if adapter.run.borrow().at_main == Some(number) {
        return;
    }
    let now = describe(adapter, app, number).ok();
    let announced = &mut adapter.breakpoints.borrow_mut().announced;
    let (reason, state) = match (announced.remove(&number), &now) {
        (before, now) if before == *now => (None, Value::Null),
        (_, None) => (Some("removed"), json!({"id": number.0, "verified": false})),
        (before, Some(now)) => (Some(if before.is_some() { "changed" } else { "new" }), now.clone()),
    };
    announced.extend(now.map(|now| (number, now)));
    if let Some(reason) = reason {
        adapter.emit("breakpoint", json!({"reason": reason, "breakpoint": state}));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_message_stays_text_outside_its_braces() {
        assert_eq!(log_format(r#"100% "{a[1]}" }"#).unwrap(), r#""100%% \"%T\" }\n", "a[1]""#);
        assert_eq!(log_format("{{int}p}").unwrap(), r#""%T\n", "{int}p""#);
        assert!(log_format("{x").is_err());
    }
}
