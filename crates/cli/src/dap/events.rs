//! The engine's events, as the protocol's.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use scry_debugger_core::{
    Effort, Event, Exception, ExitStatus, HitDetail, Interrupter, Progress, Stop, StopCause,
};
use serde_json::{Value, json};

use super::wire::Client;
use super::{Adapter, breakpoints, sources, stepping};
use crate::app::App;
use crate::error::Result;

pub(super) fn forward(adapter: &Adapter, app: &mut App, event: &Event) {
    let has_begun = adapter.run.borrow().has_begun;
    match event {
        Event::Stopped(stop) if has_begun && !stepping::is_on_the_way(adapter, app, stop) => {
            announce_stop(adapter, app, stop)
        }
        Event::Running(thread) => {
            adapter.forget_handles();
            // A client knows that its own request resumes the program, but not that a command does.
            if has_begun && !adapter.step_targets.borrow_mut().take_expected_run() {
                let number = thread.or(app.debugger.selected_thread()).map_or(1, |thread| thread.0);
                adapter
                    .emit("continued", json!({"threadId": number, "allThreadsContinued": thread.is_none()}));
            }
        }
        Event::Exited { status, .. } => {
            adapter.program_output.drain();
            let code = match *status {
                ExitStatus::Code(code) => code,
                ExitStatus::Signal(signal) => {
                    adapter.client.output("console", &format!("The program was ended by {signal}.\n"));
                    128 + i32::from(signal.0)
                }
            };
            adapter.emit("exited", json!({"exitCode": code}));
            announce_end(adapter);
        }
        Event::Disconnected(why) => {
            adapter.client.output("important", &format!("The connection was lost: {why}\n"));
            announce_end(adapter);
        }
        Event::Killed(_) | Event::Detached(_) => announce_end(adapter),
        Event::ThreadCreated(number, _) => {
            adapter.run.borrow_mut().threads.insert(number.0);
            adapter.emit("thread", json!({"reason": "started", "threadId": number.0}))
        }
        Event::ThreadExited(number, _) => {
            adapter.run.borrow_mut().threads.remove(&number.0);
            adapter.emit("thread", json!({"reason": "exited", "threadId": number.0}))
        }
        Event::ModuleLoaded(module) => {
            adapter.emit("module", json!({"reason": "new", "module": sources::module(module)}))
        }
        Event::ModuleUnloaded(module) => {
            adapter.emit("module", json!({"reason": "removed", "module": sources::module(module)}))
        }
        Event::BreakpointAdded(number)
        | Event::BreakpointChanged(number)
        | Event::BreakpointDeleted(number) => {
            breakpoints::announce(adapter, app, *number);
        }
        Event::Printed(text) => {
            adapter.program_output.drain();
            adapter.client.output("console", text);
        }
        Event::Output(_)
        | Event::Warning(_)
        | Event::SignalPassed { .. }
        | Event::Forked { .. }
        | Event::Executed { .. } => {
            crate::report::event(app, event);
        }
        Event::Stopped(_) | Event::ProcessStarted(_) => {}
    }
}

impl Adapter {
    fn forget_handles(&self) {
        self.frames.borrow_mut().clear();
        self.containers.borrow_mut().clear();
    }
}

fn announce_end(adapter: &Adapter) {
    adapter.forget_handles();
    adapter.program_output.drain();
    for thread in std::mem::take(&mut adapter.run.borrow_mut().threads) {
        adapter.emit("thread", json!({"reason": "exited", "threadId": thread}));
    }
    if adapter.run.borrow().has_begun {
        adapter.emit("terminated", Value::Null);
    }
}

pub(super) fn announce_stop(adapter: &Adapter, app: &mut App, stop: &Stop) {
    adapter.program_output.drain();
    let at_main = adapter.run.borrow().at_main;
    let first_hit = stop.hits.iter().find(|hit| Some(hit.number) != at_main);
    let (exception, description) = exception(adapter, app, stop, Effort::Glance).unzip();
    let (reason, text) = match (first_hit, &stop.cause) {
        _ if exception.is_some() => ("exception", exception),
        (Some(hit), _) => match &hit.detail {
            HitDetail::Changed { old, new, .. } => {
                ("data breakpoint", Some(format!("Changed from {old} to {new}")))
            }
            HitDetail::Accessed { value, .. } => {
                ("data breakpoint", Some(format!("Accessed, and is {value}")))
            }
            HitDetail::ScopeEnded => ("data breakpoint", Some("The watched variable has gone".to_owned())),
            _ => (adapter.breakpoints.borrow().stop_reason(hit.number), None),
        },
        (None, StopCause::Breakpoint | StopCause::Opened) => ("entry", None),
        (None, StopCause::Stepped | StopCause::Finished { .. } | StopCause::LocationReached) => {
            ("step", None)
        }
        (None, StopCause::Failed(why)) => {
            app.out.error(why);
            ("pause", Some(why.clone()))
        }
        (None, _) => ("pause", None),
    };
    let hits: Vec<_> =
        stop.hits.iter().map(|hit| hit.number).filter(|&hit| Some(hit) != at_main).map(|hit| hit.0).collect();
    let body = json!({
        "reason": reason,
        "text": text,
        "description": description,
        "threadId": stop.thread.0,
        "allThreadsStopped": stop.all_stopped,
        "hitBreakpointIds": (!hits.is_empty()).then_some(hits),
    });
    adapter.emit("stopped", body);
}

/// The name and description of the signal, exception or panic that caused a stop.
fn exception(adapter: &Adapter, app: &mut App, stop: &Stop, effort: Effort) -> Option<(String, String)> {
    if !matches!(stop.cause, StopCause::Stepped | StopCause::Finished { .. })
        && let Some(fault) = crate::commands::board::fault::summary(app, stop.thread)
    {
        return fault.split_once(": ").map(|(name, why)| (name.to_owned(), why.to_owned()));
    }
    let label = stop.hits.iter().find_map(|hit| adapter.breakpoints.borrow().exception_label(hit.number));
    let record = app.debugger.exception(stop.thread).filter(|_| matches!(stop.cause, StopCause::Signal(_)));
    let (name, plain) = match stop.cause {
        _ if let Some(exception) = &record => {
            let name =
                Exception::name_of(exception.code).map_or(format!("{:#010x}", exception.code), str::to_owned);
            (Some(name), exception.to_string())
        }
        StopCause::Signal(signal) => (Some(signal.to_string()), signal.meaning()),
        StopCause::Panic | StopCause::SanitizerReport => {
            (None, "The program has reported an error".to_owned())
        }
        _ => (None, format!("Stopped at a {}", label?)),
    };
    Some(match app.debugger.explain(stop, effort).ok().flatten() {
        Some(found) => {
            let details =
                found.details.iter().chain(record.map(|_| &plain)).filter(|_| effort == Effort::Study);
            (name.unwrap_or(found.name), details.fold(found.summary, |text, line| text + "\n" + line))
        }
        None => (name.unwrap_or_else(|| label.unwrap_or("error").to_owned()), plain),
    })
}

pub(super) fn exception_info(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    let stop = app.motion.last_stop.clone().filter(|stop| arguments["threadId"] == stop.thread.0);
    let stop = stop.filter(|_| !app.debugger.is_running());
    let found = stop.and_then(|stop| exception(adapter, app, &stop, Effort::Study));
    let (name, description) = found.ok_or_else(|| failure!("That thread is not stopped at an exception."))?;
    Ok(json!({"exceptionId": name, "description": description, "breakMode": "always"}))
}

struct ProgressEvents {
    client: Client,
    interrupter: Interrupter,
    started: Mutex<HashSet<String>>,
}

pub(super) fn report_progress(adapter: &Adapter, app: &mut App) {
    let events = ProgressEvents {
        client: adapter.client.clone(),
        interrupter: app.debugger.interrupter(),
        started: Mutex::default(),
    };
    app.debugger.settings.symbols.progress = Some(Arc::new(events));
}

impl Progress for ProgressEvents {
    fn report(&self, task: &str, done: u64, total: Option<u64>) {
        let percentage = total
            .filter(|&total| total > 0)
            .map(|total| u128::from(done.min(total)) * 100 / u128::from(total));
        let mut started = self.started.lock().unwrap_or_else(PoisonError::into_inner);
        if started.insert(task.to_owned()) {
            let body =
                json!({"progressId": task, "title": task, "cancellable": true, "percentage": percentage});
            self.client.event("progressStart", body);
        } else {
            self.client.event("progressUpdate", json!({"progressId": task, "percentage": percentage}));
        }
    }

    fn finish(&self, task: &str) {
        if self.started.lock().unwrap_or_else(PoisonError::into_inner).remove(task) {
            self.client.event("progressEnd", json!({"progressId": task}));
        }
    }

    fn is_cancelled(&self) -> bool {
        self.interrupter.is_interrupted()
    }
}
