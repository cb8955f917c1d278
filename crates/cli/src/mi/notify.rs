//! Events as asynchronous records.

use std::collections::BTreeSet;

use scry_debugger_core::{
    Access, Event, ExitStatus, Hit, HitDetail, LoadAddress, Signal, Stop, StopCause, ThreadNumber,
};
use scry_expr_eval::{Style, format_or_error};

use super::Channel;
use super::describe::{self, GROUP};
use super::record::Fields;
use crate::app::App;
use crate::error::Result;
use crate::{report, settings};

/// What the client has been told, for the changes that have no event of their own.
pub(super) struct Known {
    has_process: bool,
    threads: BTreeSet<ThreadNumber>,
    selection: Option<(ThreadNumber, usize)>,
    settings: Vec<String>,
    /// A step with a count is between two of its steps, which is no stop to the client.
    between_steps: bool,
    /// The libraries that have come (`added`) or gone (`removed`) since the program was resumed.
    libraries: Vec<(&'static str, String)>,
}

fn selection(app: &App) -> Option<(ThreadNumber, usize)> {
    Some((app.debugger.selected_thread()?, app.debugger.selected_frame().map_or(0, |frame| frame.level)))
}

fn setting_values(app: &mut App) -> Vec<String> {
    settings::all().map(|setting| setting.get(app)).collect()
}

impl Known {
    pub(super) fn of(app: &mut App) -> Known {
        let threads =
            app.debugger.threads().unwrap_or_default().into_iter().map(|thread| thread.number).collect();
        let has_process = app.debugger.process().is_some();
        Known {
            has_process,
            threads,
            selection: selection(app),
            settings: setting_values(app),
            between_steps: false,
            libraries: Vec::new(),
        }
    }

    fn note_libraries(&mut self, event: &Event) {
        let (change, module) = match event {
            Event::Running(_) => return self.libraries.clear(),
            Event::ModuleLoaded(module) => ("added", module),
            Event::ModuleUnloaded(module) => ("removed", module),
            _ => return,
        };
        if describe::library_names(module).is_some() {
            self.libraries.push((change, module.path.display().to_string()));
        }
    }

    fn library_changes(&self) -> Fields {
        ["removed", "added"].into_iter().fold(Fields::new(), |all, wanted| {
            let paths = self.libraries.iter().filter(|(change, _)| *change == wanted).map(|(_, path)| path);
            let paths = Fields::repeated("library", paths);
            if paths.is_empty() { all } else { all.list(wanted, paths) }
        })
    }
}

fn reason(reason: &str) -> Fields {
    Fields::new().text("reason", reason)
}

fn signal(why: &str, signal: Signal) -> Fields {
    reason(why).text("signal-name", signal).text("signal-meaning", signal.meaning())
}

impl Channel {
    /// Catches up with the selection and the settings. The client is told, unless it changed them itself.
    pub(super) fn notice_changes(&self, app: &mut App, tell: bool) {
        if app.debugger.process().is_none() {
            self.end_process(None);
        }
        let (selected, values) = (selection(app), setting_values(app));
        let known = &mut *self.known.borrow_mut();
        let changed =
            settings::all().zip(&values).zip(&known.settings).filter(|((_, new), old)| tell && new != old);
        for ((setting, value), _) in changed {
            self.wire.record(
                "=cmd-param-changed",
                &Fields::new().text("param", setting.name).text("value", value),
            );
        }
        if let Some((thread, _)) = selected.filter(|_| tell && selected != known.selection) {
            let frame = app
                .debugger
                .selected_frame()
                .ok()
                .and_then(|id| describe::numbered_frame(app, id, true).ok());
            let fields = Fields::new().text("id", thread.0);
            self.wire.record(
                "=thread-selected",
                &frame.into_iter().fold(fields, |all, frame| all.tuple("frame", frame)),
            );
        }
        (known.selection, known.settings) = (selected, values);
    }

    pub(super) fn notify(&self, app: &mut App, event: &Event) -> Result<()> {
        self.narrate(app, event);
        self.known.borrow_mut().note_libraries(event);
        let is_own_doing = self.current.borrow().as_ref().is_some_and(|current| current.changes_breakpoints);
        let breakpoint = |app: &mut App, number| describe::breakpoint(app, number, self.dialect.get()).ok();
        let (head, fields) = match event {
            Event::Running(thread) => {
                self.running(*thread);
                return Ok(());
            }
            Event::Stopped(_) if app.motion.has_more_steps() => {
                self.known.borrow_mut().between_steps = true;
                return Ok(());
            }
            Event::Stopped(stop) => {
                let fields = stop_fields(app, stop, &self.known.borrow())?;
                self.stopped(app, &fields);
                return Ok(());
            }
            Event::Exited { status, .. } => {
                let (code, fields) = match *status {
                    ExitStatus::Code(0) => (Some("0".to_owned()), reason("exited-normally")),
                    ExitStatus::Code(code) => {
                        let octal = format!("0{code:o}");
                        (Some(octal.clone()), reason("exited").text("exit-code", octal))
                    }
                    ExitStatus::Signal(fatal) => (None, signal("exited-signalled", fatal)),
                };
                self.end_process(code);
                self.stopped(app, &fields);
                return Ok(());
            }
            Event::Detached(_) | Event::Killed(_) | Event::Disconnected(_) => {
                self.end_process(None);
                return Ok(());
            }
            Event::ProcessStarted(pid) => {
                self.end_process(None);
                self.known.borrow_mut().has_process = true;
                ("=thread-group-started", Some(Fields::new().text("id", GROUP).text("pid", pid)))
            }
            Event::ThreadCreated(number, _) => {
                self.known.borrow_mut().threads.insert(*number);
                ("=thread-created", Some(thread_fields(*number)))
            }
            Event::ThreadExited(number, _) => {
                ("=thread-exited", self.known.borrow_mut().threads.take(number).map(thread_fields))
            }
            Event::ModuleLoaded(module) => ("=library-loaded", describe::library(app, module)),
            Event::ModuleUnloaded(module) => (
                "=library-unloaded",
                describe::library_names(module).map(|names| names.text("thread-group", GROUP)),
            ),
            _ if is_own_doing => return Ok(()),
            Event::BreakpointAdded(number) => ("=breakpoint-created", breakpoint(app, *number)),
            Event::BreakpointChanged(number) => ("=breakpoint-modified", breakpoint(app, *number)),
            Event::BreakpointDeleted(number) => {
                ("=breakpoint-deleted", Some(Fields::new().text("id", number)))
            }
            _ => return Ok(()),
        };
        if let Some(fields) = fields {
            self.wire.record(head, &fields);
        }
        // A thread that appears in a running program is running, which clients do not assume.
        if let Event::ThreadCreated(number, _) = event
            && self.current.borrow().is_none()
            && app.debugger.thread(*number).is_ok_and(|thread| thread.running)
        {
            self.wire.record("*running", &Fields::new().text("thread-id", number.0));
        }
        Ok(())
    }

    pub(super) fn notify_write(&self, app: &App, start: LoadAddress, length: usize) {
        if !self.current.borrow().as_ref().is_some_and(|current| current.writes_memory) {
            let fields =
                Fields::new().text("thread-group", GROUP).text("addr", describe::address(app, start));
            self.wire.record("=memory-changed", &fields.text("len", format!("{length:#x}")));
        }
    }

    /// Writes the console's words for an event, if this channel stands in for the console.
    fn narrate(&self, app: &mut App, event: &Event) {
        if self.relay.is_none() {
            return;
        }
        self.flush_program_output();
        let was_asked_for = |stop: &Stop| {
            stop.hits.is_empty()
                && matches!(
                    stop.cause,
                    StopCause::Stepped | StopCause::Finished { .. } | StopCause::LocationReached
                )
        };
        match event {
            Event::Stopped(stop) if self.moved_quietly.get() && was_asked_for(stop) => {
                app.capture(|app| report::event(app, event));
            }
            _ => report::event(app, event),
        }
    }

    fn running(&self, thread: Option<ThreadNumber>) {
        if let Some(current) = self.current.borrow_mut().as_mut().filter(|current| !current.answered) {
            current.answered = true;
            self.wire.record(&format!("{}^running", current.token), &Fields::new());
        }
        if !std::mem::take(&mut self.known.borrow_mut().between_steps) {
            let which = thread.map_or("all".to_owned(), |thread| thread.0.to_string());
            self.wire.record("*running", &Fields::new().text("thread-id", which));
        }
    }

    fn stopped(&self, app: &App, fields: &Fields) {
        self.known.borrow_mut().selection = selection(app);
        self.wire.record("*stopped", fields);
        if self.blocked.get() && self.current.borrow().is_none() {
            self.wire.prompt();
        }
    }

    fn end_process(&self, exit_code: Option<String>) {
        let known = &mut *self.known.borrow_mut();
        for thread in std::mem::take(&mut known.threads) {
            self.wire.record("=thread-exited", &thread_fields(thread));
        }
        if std::mem::take(&mut known.has_process) {
            self.wire.record(
                "=thread-group-exited",
                &Fields::new().text("id", GROUP).maybe("exit-code", exit_code),
            );
        }
    }
}

fn thread_fields(number: ThreadNumber) -> Fields {
    Fields::new().text("id", number.0).text("group-id", GROUP)
}

fn stop_fields(app: &mut App, stop: &Stop, known: &Known) -> Result<Fields> {
    let mut fields = match &stop.cause {
        // Of several breakpoints at one place, clients expect only the first.
        _ if !stop.hits.is_empty() => {
            let first_in_code = stop.hits.iter().position(|hit| matches!(hit.detail, HitDetail::Code));
            let hits = stop.hits.iter().enumerate();
            let hits = hits.filter(|(index, hit)| {
                !matches!(hit.detail, HitDetail::Code) || Some(*index) == first_in_code
            });
            hits.fold(Fields::new(), |all, (_, hit)| all.and(hit_fields(hit)))
        }
        StopCause::Stepped => reason("end-stepping-range"),
        StopCause::Finished { .. } => reason("function-finished"),
        StopCause::LocationReached => reason("location-reached"),
        StopCause::Signal(received) => signal("signal-received", *received),
        StopCause::Interrupted if stop.all_stopped && !app.debugger.settings.non_stop => {
            signal("signal-received", Signal::SIGINT)
        }
        StopCause::Interrupted => {
            reason("signal-received").text("signal-name", 0).text("signal-meaning", "Signal 0")
        }
        StopCause::Panic | StopCause::SanitizerReport => reason("exception-received"),
        StopCause::LibraryEvent => reason("solib-event").and(known.library_changes()),
        StopCause::ThreadEnded => reason("no-resumed"),
        StopCause::Breakpoint | StopCause::Opened | StopCause::Failed(_) => Fields::new(),
    };
    // The client must hear of the stop even if there is no frame to show.
    if let Some(frame) =
        app.debugger.frame_id(stop.thread, 0).ok().and_then(|id| describe::frame(app, id, true).ok())
    {
        fields = fields.tuple("frame", frame);
    }
    if let (StopCause::Finished { returned: Some(Ok(value)) }, Some(number)) =
        (&stop.cause, app.motion.returned)
    {
        let options = app.format_options(Style::Print);
        let value = format_or_error(&mut app.scope()?, &Ok(value.clone()), &options);
        fields = fields.text("gdb-result-var", format!("${number}")).text("return-value", value);
    }
    fields = fields.text("thread-id", stop.thread.0);
    Ok(match app.debugger.settings.non_stop && app.debugger.process().is_some_and(|process| process.live) {
        true => fields.texts("stopped-threads", [stop.thread.0]),
        false => fields.text("stopped-threads", "all"),
    })
}

fn hit_fields(hit: &Hit) -> Fields {
    let caught =
        |why| reason(why).text("disp", if hit.temporary { "del" } else { "keep" }).text("bkptno", hit.number);
    let watched = |access, expression: &str, value| {
        let why = match access {
            Access::Write => "watchpoint-trigger",
            Access::Read => "read-watchpoint-trigger",
            Access::ReadWrite => "access-watchpoint-trigger",
        };
        let watchpoint = Fields::new().text("number", hit.number).text("exp", expression);
        reason(why).tuple(describe::watch_label(access), watchpoint).tuple("value", value)
    };
    match &hit.detail {
        HitDetail::Code => caught("breakpoint-hit").maybe("locno", hit.location.map(|index| index + 1)),
        HitDetail::Exception(_) => caught("breakpoint-hit"),
        HitDetail::Changed { expression, access, old, new } => {
            watched(*access, expression, Fields::new().text("old", old).text("new", new))
        }
        HitDetail::Accessed { expression, access, value } => watched(
            *access,
            expression,
            Fields::new().text(if *access == Access::Read { "value" } else { "new" }, value),
        ),
        HitDetail::ScopeEnded => reason("watchpoint-scope").text("wpnum", hit.number),
        HitDetail::Fork { child, vfork } => {
            caught(if *vfork { "vfork" } else { "fork" }).text("newpid", child)
        }
        HitDetail::Exec(program) => caught("exec").text("new-exec", program.display()),
        HitDetail::Syscall { number, name, entry } => {
            caught(if *entry { "syscall-entry" } else { "syscall-return" })
                .text("syscall-number", number)
                .maybe("syscall-name", name.as_ref())
        }
        HitDetail::Signal(received) => signal("signal-received", *received).text("bkptno", hit.number),
        HitDetail::Library { path, loaded } => caught("solib-event")
            .list(if *loaded { "added" } else { "removed" }, Fields::new().text("library", path.display())),
    }
}
