//! The Debug Adapter Protocol, which VS Code, Neovim and others speak: `scry --interpreter=dap`.
//!
//! Each request is a function from its arguments to its body, listed in [`HANDLERS`]. Like every front
//! end, this one only renders what the engine gives it.

mod breakpoints;
mod console;
mod events;
mod handles;
mod inbox;
mod launch;
mod memory;
mod request;
mod sources;
mod stack;
mod stepping;
mod streams;
mod terminal;
mod variables;
mod wire;

pub(crate) use terminal::lend_terminal;

use std::cell::{Cell, RefCell};
use std::io::Read;
use std::rc::Rc;

use scry_debugger_core::{Event, FrameId};
use serde_json::{Value, json};

use self::handles::Handles;
use self::inbox::{Inbox, Task};
use self::request::{Fields, Request};
use self::streams::OutputEvents;
use self::wire::Client;
use crate::app::{App, FrontEnd};
use crate::error::{Error, Result};
use crate::output::Sink;
use crate::relay::Relay;

type Handler = fn(&Adapter, &mut App, &Value) -> Result<Value>;

/// `pause` and `cancel` are answered by the [`Inbox`].
const HANDLERS: &[(&str, Handler)] = &[
    ("initialize", initialize),
    ("launch", launch::launch),
    ("attach", launch::attach),
    ("configurationDone", launch::configuration_done),
    ("restart", launch::restart),
    ("terminate", launch::terminate),
    ("disconnect", launch::disconnect),
    ("setBreakpoints", breakpoints::set_lines),
    ("setFunctionBreakpoints", breakpoints::set_functions),
    ("setInstructionBreakpoints", breakpoints::set_instructions),
    ("setExceptionBreakpoints", breakpoints::set_exceptions),
    ("dataBreakpointInfo", breakpoints::data_info),
    ("setDataBreakpoints", breakpoints::set_data),
    ("continue", stepping::resume),
    ("next", stepping::next),
    ("stepIn", stepping::step_in),
    ("stepOut", stepping::step_out),
    ("stepInTargets", stepping::step_in_targets),
    ("threads", stack::threads),
    ("stackTrace", stack::stack_trace),
    ("exceptionInfo", events::exception_info),
    ("scopes", variables::scopes),
    ("variables", variables::variables),
    ("setVariable", variables::set_variable),
    ("setExpression", variables::set_expression),
    ("evaluate", console::evaluate),
    ("completions", console::completions),
    ("disassemble", memory::disassemble),
    ("readMemory", memory::read),
    ("writeMemory", memory::write),
    ("modules", sources::modules),
    ("loadedSources", sources::loaded_sources),
    ("source", sources::source_text),
];

const CAPABILITIES: &[&str] = &[
    "supportTerminateDebuggee",
    "supportsCancelRequest",
    "supportsClipboardContext",
    "supportsCompletionsRequest",
    "supportsConditionalBreakpoints",
    "supportsConfigurationDoneRequest",
    "supportsDataBreakpoints",
    "supportsDelayedStackTraceLoading",
    "supportsDisassembleRequest",
    "supportsEvaluateForHovers",
    "supportsExceptionFilterOptions",
    "supportsExceptionInfoRequest",
    "supportsFunctionBreakpoints",
    "supportsHitConditionalBreakpoints",
    "supportsInstructionBreakpoints",
    "supportsLoadedSourcesRequest",
    "supportsLogPoints",
    "supportsModulesRequest",
    "supportsReadMemoryRequest",
    "supportsRestartRequest",
    "supportsSetExpression",
    "supportsSetVariable",
    "supportsStepInTargetsRequest",
    "supportsSteppingGranularity",
    "supportsTerminateRequest",
    "supportsValueFormattingOptions",
    "supportsWriteMemoryRequest",
];

/// What the client said of itself.
#[derive(Clone, Copy, Default)]
struct ClientTraits {
    lines_from_zero: bool,
    columns_from_zero: bool,
    runs_in_terminal: bool,
    takes_invalidated: bool,
}

/// The conversation with one client.
struct Adapter {
    client: Client,
    inbox: Inbox,
    /// What the client sends, until the inbox takes it over.
    input: Cell<Option<Box<dyn Read + Send>>>,
    program_output: Relay,
    traits: Cell<ClientTraits>,
    /// Events that must follow the response to the request under way. `None` between requests.
    held_events: RefCell<Option<Vec<(&'static str, Value)>>>,
    run: RefCell<launch::RunState>,
    breakpoints: RefCell<breakpoints::Sets>,
    frames: RefCell<Handles<FrameId>>,
    containers: RefCell<Handles<variables::Container>>,
    step_targets: RefCell<stepping::Targets>,
}

/// A debugger for the client that connects to `port`, or for the one on the standard streams.
pub(crate) fn connect(port: Option<&str>) -> Result<(App, Rc<dyn FrontEnd>)> {
    let (input, output) = streams::open(port)?;
    let client = Client::new(output);
    let mut program_events = OutputEvents::new(&client);
    let program_output = Relay::start(move |bytes| program_events.relay(bytes))?;
    let app = App::new(Box::new(OutputEvents::new(&client)), false)?;
    let adapter = Adapter {
        program_output,
        inbox: Inbox::default(),
        input: Cell::new(Some(input)),
        client,
        traits: Cell::default(),
        held_events: RefCell::default(),
        run: RefCell::default(),
        breakpoints: RefCell::default(),
        frames: RefCell::default(),
        containers: RefCell::default(),
        step_targets: RefCell::default(),
    };
    Ok((app, Rc::new(adapter)))
}

impl FrontEnd for Adapter {
    fn listen(&self, app: &mut App) -> Result<()> {
        if let Some(input) = self.input.take() {
            self.inbox.fill_from(input, self.client.clone(), app.debugger.interrupter());
        }
        Ok(())
    }

    fn serve(&self, app: &mut App) -> bool {
        if stepping::enter_target(self, app) {
            return true;
        }
        let Some(task) = self.inbox.next() else { return false };
        if !app.debugger.is_running() {
            // One that came too late for the last request is not meant for this one.
            app.debugger.take_interrupt();
        }
        match task {
            Task::Answer(request) => self.answer(app, &request),
            Task::Pause => {
                let result = stepping::pause(self, app);
                app.report(result);
            }
            Task::Exit => app.exit(0),
        }
        true
    }

    fn event(&self, app: &mut App, event: &Event) {
        events::forward(self, app, event);
    }
}

impl Adapter {
    fn answer(&self, app: &mut App, request: &Request) {
        let outer = self.held_events.replace(Some(Vec::new()));
        let result = match HANDLERS.iter().find(|(command, _)| *command == request.command) {
            Some((_, handler)) => app.guarded(|app| handler(self, app, &request.arguments)),
            None => Err(failure!("Scry does not know the request \"{}\".", request.command)),
        };
        app.deliver_events();
        let is_cancelled = self.inbox.finish();
        let reason = |error: Error| {
            if is_cancelled || error == Error::Quit { "cancelled".to_owned() } else { error.to_string() }
        };
        self.client.respond(request.seq, &request.command, result.map_err(reason));
        for (event, body) in self.held_events.replace(outer).unwrap_or_default() {
            self.client.event(event, body);
        }
    }

    fn emit(&self, event: &'static str, body: Value) {
        match &mut *self.held_events.borrow_mut() {
            Some(held) => held.push((event, body)),
            None => self.client.event(event, body),
        }
    }

    /// Tells the client that the values which it shows may have changed.
    fn invalidate_variables(&self) {
        if self.traits.get().takes_invalidated {
            self.emit("invalidated", json!({"areas": ["variables"]}));
        }
    }

    /// The frame that a request names, if it names one.
    fn frame(&self, arguments: &Value) -> Result<Option<FrameId>> {
        arguments.optional("frameId")?.map(|handle| self.frames.borrow().get(handle)).transpose()
    }

    fn client_line(&self, line: u32) -> u32 {
        line.saturating_sub(self.traits.get().lines_from_zero.into())
    }

    fn client_column(&self, column: u32) -> u32 {
        column.max(1) - u32::from(self.traits.get().columns_from_zero)
    }
}

fn initialize(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    adapter.traits.set(ClientTraits {
        lines_from_zero: arguments.optional("linesStartAt1")? == Some(false),
        columns_from_zero: arguments.optional("columnsStartAt1")? == Some(false),
        runs_in_terminal: arguments.or_default("supportsRunInTerminalRequest")?,
        takes_invalidated: arguments.or_default("supportsInvalidatedEvent")?,
    });
    if arguments.or_default("supportsProgressReporting")? {
        events::report_progress(adapter, app);
    }
    adapter.emit("initialized", Value::Null);
    let mut capabilities: Value = CAPABILITIES.iter().map(|&name| (name, true)).collect();
    capabilities["exceptionBreakpointFilters"] = breakpoints::exception_filters();
    capabilities["completionTriggerCharacters"] = json!([".", ">", ":"]);
    Ok(capabilities)
}
