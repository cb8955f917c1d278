//! A variable object's expression, and the frame that it belongs to.

use std::sync::Arc;

use scry_debugger_core::{FrameId, LoadAddress, Pid, ThreadNumber};
use scry_expr_eval::{self as expr, CompileOptions, Program, Value};

use crate::app::App;
use crate::error::Result;
use crate::mi::describe::frame_at;

/// The frame that a client asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::mi) enum Anchor {
    Selected,
    /// Whichever is selected at each update.
    Floating,
    /// The one with this canonical frame address.
    Address(LoadAddress),
}

/// Tells one call from every other, across stops.
#[derive(PartialEq)]
struct Call {
    thread: ThreadNumber,
    cfa: Option<LoadAddress>,
    function: Option<Arc<str>>,
}

impl Call {
    fn of(app: &mut App, frame: FrameId) -> Option<Call> {
        app.debugger.frame_info(frame).ok()??;
        let details = app.debugger.frame_details(frame).ok()?;
        Some(Call { thread: frame.thread, cfa: details.cfa, function: details.frame.function })
    }
}

/// The innermost of a thread's frames that passes `test`.
fn find_frame(app: &mut App, thread: ThreadNumber, test: impl Fn(&Call) -> bool) -> Option<FrameId> {
    let frames = (0..).map_while(|level| {
        let frame = app.debugger.frame_id(thread, level).ok()?;
        Some((frame, Call::of(app, frame)?))
    });
    frames.into_iter().find(|(_, call)| test(call)).map(|(frame, _)| frame)
}

pub(super) struct Root {
    pub name: String,
    pub is_floating: bool,
    /// Whether it had a value at the last update.
    pub in_scope: bool,
    program: Program,
    /// The process whose addresses `program` has.
    process: Option<Pid>,
    /// The call whose locals it names.
    call: Option<Call>,
}

fn compile(app: &mut App, frame: Option<FrameId>, text: &str) -> Result<Program> {
    Ok(Program::compile(&mut app.debugger.scope(frame)?, text, CompileOptions::default())?)
}

fn process(app: &App) -> Option<Pid> {
    app.debugger.process().map(|process| process.pid)
}

impl Root {
    /// A root, its frame and its first value.
    pub(super) fn new(
        app: &mut App,
        name: String,
        anchor: Anchor,
        text: &str,
    ) -> Result<(Root, Option<FrameId>, expr::Result<Value>)> {
        let frame = match anchor {
            Anchor::Address(cfa) => {
                let thread = frame_at(app, 0)?.thread;
                let found = find_frame(app, thread, |call| call.cfa == Some(cfa));
                Some(found.ok_or_else(|| failure!("Failed to find the specified frame"))?)
            }
            _ => app.debugger.selected_frame().ok(),
        };
        // Clients match on this message, so the reason goes to the log.
        let program = compile(app, frame, text).map_err(|reason| {
            app.out.error(reason);
            failure!("-var-create: unable to create variable object")
        })?;
        let is_floating = anchor == Anchor::Floating;
        let call =
            frame.filter(|_| program.uses_frame() && !is_floating).and_then(|frame| Call::of(app, frame));
        let value = program.run(&mut app.debugger.scope(frame)?);
        Ok((Root { name, is_floating, in_scope: true, program, process: process(app), call }, frame, value))
    }

    pub(super) fn thread(&self) -> Option<ThreadNumber> {
        self.call.as_ref().map(|call| call.thread)
    }

    /// The frame to read it in, if it needs one, or `None` if its call has returned.
    pub(super) fn frame(&self, app: &mut App) -> Option<Option<FrameId>> {
        match &self.call {
            Some(call) => find_frame(app, call.thread, |other| other == call).map(Some),
            None => Some(app.debugger.selected_frame().ok()),
        }
    }

    /// Its frame and its value now, or `None` if it is out of scope.
    pub(super) fn evaluate(&mut self, app: &mut App) -> Option<(Option<FrameId>, expr::Result<Value>)> {
        let frame = self.frame(app)?;
        let is_stale = self.is_floating || self.process != process(app);
        // Compiling again shows whether a local's block has been left. The old program is still the one to
        // run, since an inner block may now hide the name.
        if is_stale || self.call.is_some() {
            let is_global = !self.is_floating && self.call.is_none();
            let program = compile(app, frame.filter(|_| !is_global), self.program.text()).ok()?;
            if is_stale {
                (self.program, self.process) = (program, process(app));
            }
        }
        Some((frame, self.program.run(&mut app.debugger.scope(frame).ok()?)))
    }
}
