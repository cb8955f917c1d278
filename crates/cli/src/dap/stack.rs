//! Threads and their frames.

use scry_debugger_core::{FrameInfo, FrameKind, Provenance, ThreadNumber};
use serde_json::{Value, json};

use super::request::Fields;
use super::{Adapter, sources};
use crate::app::App;
use crate::error::Result;

pub(super) fn threads(_: &Adapter, app: &mut App, _: &Value) -> Result<Value> {
    let threads = app.debugger.threads()?.into_iter().map(|thread| {
        let name = format!("{} ({})", thread.name.as_deref().unwrap_or("Thread"), thread.id.tid);
        json!({"id": thread.number.0, "name": name})
    });
    Ok(json!({"threads": threads.collect::<Value>()}))
}

/// Unwinds only as far as the page goes. The total is given once the end has been seen.
pub(super) fn stack_trace(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    let thread = ThreadNumber(arguments.required("threadId")?);
    let page = arguments.page("startFrame", "levels")?;
    let mut frames = Vec::new();
    for level in page.start..=page.end {
        app.check_interrupt()?;
        let id = app.debugger.frame_id(thread, level)?;
        match app.debugger.frame_info(id)? {
            Some(_) if level == page.end => break,
            Some(info) => {
                let handle = adapter.frames.borrow_mut().add(id);
                let is_library = app.debugger.provenance(id)? != Provenance::User;
                frames.push(frame(adapter, app, handle, &info, is_library));
            }
            None => {
                let end = app.debugger.stack_end(thread)?;
                if end.is_error() && !frames.is_empty() {
                    app.out.warn(format_args!("The stack of thread {thread} is cut short: {end}"));
                }
                return Ok(
                    json!({"stackFrames": frames, "totalFrames": app.debugger.stack_depth(thread, None)?}),
                );
            }
        }
    }
    Ok(json!({"stackFrames": frames}))
}

fn frame(adapter: &Adapter, app: &mut App, handle: usize, info: &FrameInfo, is_library: bool) -> Value {
    let function = info.function.as_deref().map_or_else(|| info.pc.to_string(), str::to_owned);
    let (name, hint) = match info.kind {
        FrameKind::Signal => ("<signal handler called>".to_owned(), Some("label")),
        FrameKind::TailCall => (format!("{function} [tail call]"), Some("subtle")),
        FrameKind::Normal | FrameKind::Inline => (function, is_library.then_some("subtle")),
    };
    json!({
        "id": handle,
        "name": name,
        "presentationHint": hint,
        "source": info.source.as_ref().map(|at| sources::source(app, &at.file)),
        "line": info.source.as_ref().map_or(0, |at| adapter.client_line(at.line)),
        "column": info.source.as_ref().map_or(0, |at| adapter.client_column(at.column)),
        "instructionPointerReference": info.pc.to_string(),
        "moduleId": info.module.as_ref().map(|path| path.to_string_lossy()),
    })
}
