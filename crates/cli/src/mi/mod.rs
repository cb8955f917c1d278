//! GDB/MI, the protocol that most editors drive GDB with.
//!
//! A [`Channel`] is one conversation: on the standard streams, or beside a console on a terminal that
//! `new-ui` names. It runs one request at a time on the main loop, and renders the engine's answers and
//! events as records. Where GDB implements a request with a console command, so does this.
//!
//! | Module | Job |
//! |---|---|
//! | `request`, `record`, `wire` | Text in and out |
//! | `commands` | The requests, by family |
//! | `notify` | Events as asynchronous records |
//! | `describe` | The frames, threads and breakpoints that both of those contain |
//! | `variables` | Variable objects |

mod commands;
mod describe;
mod notify;
mod record;
mod request;
mod variables;
mod wire;

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::rc::Rc;

use scry_debugger_core::{Event, LoadAddress, ThreadNumber};

use self::commands::Handler;
use self::notify::Known;
use self::record::Fields;
use self::request::Request;
use self::variables::Variables;
use self::wire::{Lines, Wire};
use crate::app::{App, FrontEnd};
use crate::error::{Error, Result, file_error};
use crate::relay::{self, Relay};
use crate::script::{Input, Script};

/// The corrections that later versions of the protocol make, and that a client can also ask for.
#[derive(Clone, Copy)]
struct Dialect {
    /// A breakpoint's locations are a list inside it, rather than nameless tuples after it.
    nests_locations: bool,
    /// A breakpoint's commands are a list, rather than a tuple.
    lists_scripts: bool,
}

impl Dialect {
    fn named(interpreter: &str) -> Result<Dialect> {
        let version = match interpreter {
            "mi2" => 2,
            "mi3" => 3,
            "mi4" | "mi" => 4,
            _ => bail!("Interpreter `{interpreter}' unrecognized"),
        };
        Ok(Dialect { nests_locations: version >= 3, lists_scripts: version >= 4 })
    }
}

/// The request that is being carried out.
struct Current {
    token: String,
    /// `^running` has been sent, which stands for its result.
    answered: bool,
    /// It is about breakpoints, and its client needs no notice of what it asked for.
    changes_breakpoints: bool,
    /// The same for memory.
    writes_memory: bool,
}

struct Channel {
    wire: Wire,
    lines: Rc<Lines>,
    /// Only the channel on the standard streams has this. It also carries the console's text.
    relay: Option<Relay>,
    dialect: Cell<Dialect>,
    current: RefCell<Option<Current>>,
    /// It resumed the program without `mi-async`, so its next request waits for the stop.
    blocked: Cell<bool>,
    /// The program was last resumed by an MI request, whose end needs no words on the console.
    moved_quietly: Cell<bool>,
    known: RefCell<Known>,
    variables: RefCell<Variables>,
    /// The registers at the last `-data-list-changed-registers`.
    registers: RefCell<Vec<Option<Vec<u8>>>>,
}

/// A debugger whose standard streams speak MI, and the front end for them.
pub(crate) fn on_standard_streams(interpreter: &str, batch: bool) -> Result<(App, Rc<dyn FrontEnd>)> {
    let dialect = Dialect::named(interpreter)?;
    let (input, output) = relay::private_streams()?;
    let wire = Wire::new(output, true);
    let program_wire = wire.clone();
    let relay = Relay::start(move |bytes| program_wire.stream('@', bytes))?;
    let mut app = App::new(Box::new(wire.clone()), batch)?;
    let channel = Channel::new(&mut app, input, wire, Some(relay), dialect);
    Ok((app, channel))
}

/// `new-ui INTERPRETER TERMINAL`
pub(crate) fn new_ui(app: &mut App, arguments: &str) -> Result<()> {
    let Some((interpreter, terminal)) = arguments.split_once(' ') else {
        bail!("Usage: new-ui INTERPRETER TTY")
    };
    let dialect = Dialect::named(interpreter)?;
    let path = Path::new(terminal.trim_start());
    let opened = File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path);
    let terminal = opened.map_err(|error| file_error(path, &error))?;
    let wire = Wire::new(terminal.try_clone()?, false);
    let channel = Channel::new(app, terminal, wire, None, dialect);
    app.add_front_end(channel.clone());
    channel.listen(app)?;
    outln!(app, "New UI allocated");
    Ok(())
}

impl Channel {
    fn new(app: &mut App, input: File, wire: Wire, relay: Option<Relay>, dialect: Dialect) -> Rc<Channel> {
        wire.record("=thread-group-added", &Fields::new().text("id", describe::GROUP));
        Rc::new(Channel {
            lines: Rc::new(Lines::new(input, wire.clone())),
            wire,
            relay,
            dialect: Cell::new(dialect),
            current: RefCell::new(None),
            blocked: Cell::new(false),
            moved_quietly: Cell::new(false),
            known: RefCell::new(Known::of(app)),
            variables: RefCell::default(),
            registers: RefCell::default(),
        })
    }

    /// Passes on what the program has written.
    fn flush_program_output(&self) {
        self.relay.iter().for_each(Relay::drain);
    }

    fn answer(&self, app: &mut App, line: &str) {
        let (token, text) = request::split_token(line);
        self.current.replace(Some(Current {
            token: token.to_owned(),
            answered: false,
            changes_breakpoints: false,
            writes_memory: false,
        }));
        let repeat = app.repeat.clone();
        let reply = {
            let _diversion = self.relay.is_none().then(|| app.out.divert(Box::new(self.wire.clone())));
            app.guarded(|app| self.carry_out(app, text))
        };
        app.repeat = repeat;
        app.deliver_events();
        self.flush_program_output();
        self.notice_changes(app, false);
        if !app.debugger.is_running() {
            app.debugger.take_interrupt();
        }
        let answered = self.current.take().is_some_and(|current| current.answered);
        self.blocked.set(answered && !app.settings.mi_async && app.is_waiting());
        match reply {
            _ if app.exit_status().is_some() => {
                return self.wire.record(&format!("{token}^exit"), &Fields::new());
            }
            Ok(_) if answered => {}
            Ok((class, fields)) => self.wire.record(&format!("{token}^{class}"), &fields),
            Err(error) => self.wire.record(&format!("{token}^error"), &Fields::new().text("msg", error)),
        }
        self.wire.prompt();
    }

    /// The class of the result, and its fields.
    fn carry_out(&self, app: &mut App, text: &str) -> Result<(&'static str, Fields)> {
        let Some(text) = text.strip_prefix('-') else {
            self.wire.stream('&', format!("{text}\n").as_bytes());
            return self.console(app, text).map(|()| ("done", Fields::new()));
        };
        let (name, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let Some(handler) = commands::find(name) else {
            let message = format!("Undefined MI command: {name}");
            return Ok(("error", Fields::new().text("msg", message).text("code", "undefined-command")));
        };
        let mut request = Request::parse(name, rest)?;
        if let Some(current) = &mut *self.current.borrow_mut() {
            current.changes_breakpoints =
                ["break-", "catch-", "dprintf-"].iter().any(|family| name.starts_with(family));
            current.writes_memory = name.starts_with("data-write-memory") || name == "var-assign";
        }
        let fields = in_context(app, &mut request, |app, request| {
            app.with_input(Input::Script(Script::default()), |app| match handler {
                Handler::Console(command) => {
                    app.execute(&format!("{command} {}", request.text)).map(|()| Fields::new())
                }
                Handler::Own(handler) => handler(self, app, request),
            })
        })?;
        Ok((if name == "target-select" { "connected" } else { "done" }, fields))
    }

    /// Runs a line that the user typed, and tells the client what that changed.
    fn console(&self, app: &mut App, line: &str) -> Result<()> {
        let was_running = app.debugger.is_running();
        let result = app.with_input(Input::Person(self.lines.clone()), |app| {
            app.execute(line.strip_prefix("server ").unwrap_or(line))
        });
        if !was_running && app.debugger.is_running() {
            self.moved_quietly.set(false);
        }
        if let Err(error @ Error::Failed(_)) = &result {
            app.out.error(error);
        }
        self.notice_changes(app, true);
        result
    }
}

/// Runs `work` in the thread, frame and language that the request names, and then goes back.
fn in_context(
    app: &mut App,
    request: &mut Request,
    work: impl FnOnce(&mut App, &mut Request) -> Result<Fields>,
) -> Result<Fields> {
    let (thread, frame) = (app.debugger.selected_thread(), app.debugger.selected_frame().ok());
    let language = Vec::from_iter(request.language.take());
    let language: Vec<_> = language.iter().map(|name| ("language".to_owned(), name.as_str())).collect();
    let mut fields = Fields::new();
    let result = crate::settings::with(app, &language, |app| {
        if let Some(number) = request.thread {
            app.debugger
                .select_thread(ThreadNumber(number))
                .map_err(|_| failure!("Invalid thread id: {number}"))?;
        }
        if let Some(level) = request.frame {
            let frame = describe::frame_at(app, level).map_err(|_| failure!("Invalid frame id: {level}"))?;
            app.debugger.select_frame(frame)?;
        }
        fields = work(app, request)?;
        Ok(())
    });
    let selects =
        matches!(request.name, "thread-select" | "stack-select-frame" | "interpreter-exec" | "exec-return");
    if (request.thread.is_some() || request.frame.is_some()) && !(selects && result.is_ok()) {
        // The thread may have run since, or ended.
        let _ = thread.map(|thread| app.debugger.select_thread(thread));
        let _ = frame.map(|frame| app.debugger.select_frame(frame));
    }
    result.map(|()| fields)
}

impl FrontEnd for Channel {
    fn listen(&self, app: &mut App) -> Result<()> {
        self.notice_changes(app, false);
        self.wire.prompt();
        self.lines.start(app.debugger.interrupter())
    }

    fn serve(&self, app: &mut App) -> bool {
        // A request that waits for the program, as `source` may, turns the loop meanwhile.
        if self.current.borrow().is_some() || app.exit_status().is_some() {
            return false;
        }
        if !app.debugger.is_running() {
            self.notice_changes(app, true);
        }
        let is_blocked = self.blocked.get() && app.is_waiting();
        if let Some(line) = self.lines.take_if(|line| !is_blocked || request::is_interrupt(line)) {
            self.answer(app, &line);
            return true;
        }
        if self.relay.is_some() && self.lines.has_ended(is_blocked) {
            app.exit(0);
        }
        false
    }

    fn event(&self, app: &mut App, event: &Event) {
        let notified = self.notify(app, event);
        app.report(notified);
    }

    fn memory_written(&self, app: &App, start: LoadAddress, length: usize) {
        self.notify_write(app, start, length);
    }
}
