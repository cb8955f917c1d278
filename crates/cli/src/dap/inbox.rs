//! The thread that reads requests.
//!
//! Requests are handled in order on the main thread, which may be busy for long: loading symbols, or
//! running a function that an expression called. So `pause` and `cancel` are answered here.

use std::collections::VecDeque;
use std::io::{BufReader, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use scry_debugger_core::Interrupter;
use serde_json::Value;

use super::request::Request;
use super::wire::{Client, Frame, read_frame};

/// How long the requests that a client left behind may take, once it has gone.
const LAST_REQUESTS_TIME: Duration = Duration::from_secs(2);

/// The next thing for the main thread to do.
pub(super) enum Task {
    Answer(Request),
    /// Stop the program. The request has been answered.
    Pause,
    Exit,
}

struct UnderWay {
    seq: i64,
    /// It may run the program, for ever.
    evaluates: bool,
    is_cancelled: bool,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Task>,
    /// The innermost last.
    under_way: Vec<UnderWay>,
    /// Why the client refused the last request made of it.
    refusal: Option<String>,
}

#[derive(Clone, Default)]
pub(super) struct Inbox(Arc<Mutex<State>>);

impl Inbox {
    pub(super) fn fill_from(&self, input: Box<dyn Read + Send>, client: Client, interrupter: Interrupter) {
        let reader = Reader { inbox: self.clone(), client, interrupter };
        thread::spawn(move || reader.run(input));
    }

    /// Takes the next task. A request is under way until [`Inbox::finish`].
    pub(super) fn next(&self) -> Option<Task> {
        let mut state = self.state();
        let task = state.tasks.pop_front()?;
        if let Task::Answer(request) = &task {
            let evaluates = matches!(request.command.as_str(), "evaluate" | "setExpression" | "setVariable");
            state.under_way.push(UnderWay { seq: request.seq, evaluates, is_cancelled: false });
        }
        Some(task)
    }

    /// Returns whether the client cancelled the request meanwhile.
    pub(super) fn finish(&self) -> bool {
        self.state().under_way.pop().is_some_and(|request| request.is_cancelled)
    }

    pub(super) fn take_refusal(&self) -> Option<String> {
        self.state().refusal.take()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Reader {
    inbox: Inbox,
    client: Client,
    interrupter: Interrupter,
}

impl Reader {
    fn run(&self, input: Box<dyn Read + Send>) {
        let mut input = BufReader::new(input);
        loop {
            match read_frame(&mut input).unwrap_or(Frame::End) {
                Frame::Message(message) => self.take(message),
                Frame::Malformed(why) => self.client.respond(0, "", Err(why)),
                Frame::End => break,
            }
        }
        self.post(Task::Exit);
        thread::sleep(LAST_REQUESTS_TIME);
        crate::signals::request_exit(libc::SIGHUP);
    }

    fn take(&self, message: Value) {
        if message["type"] == "response" {
            let why = message["message"].as_str().unwrap_or("no reason given");
            self.inbox.state().refusal = (message["success"] != true).then(|| why.to_owned());
            return;
        }
        let request = match Request::parse(message) {
            Ok(request) => request,
            Err((seq, why)) => return self.client.respond(seq, "", Err(why)),
        };
        match request.command.as_str() {
            "pause" => {
                self.client.respond(request.seq, &request.command, Ok(Value::Null));
                self.interrupt_evaluation();
                self.post(Task::Pause);
            }
            "cancel" => {
                self.cancel(&request);
                self.client.respond(request.seq, &request.command, Ok(Value::Null));
            }
            "disconnect" | "terminate" | "restart" => {
                self.interrupt_evaluation();
                self.post(Task::Answer(request));
            }
            _ => self.post(Task::Answer(request)),
        }
    }

    fn post(&self, task: Task) {
        self.inbox.state().tasks.push_back(task);
        self.interrupter.wake();
    }

    /// Other requests end by themselves, and must not be cut short: a breakpoint would be lost.
    fn interrupt_evaluation(&self) {
        if self.inbox.state().under_way.last().is_some_and(|request| request.evaluates) {
            self.interrupter.interrupt();
        }
    }

    fn cancel(&self, cancel: &Request) {
        let seq = cancel.arguments["requestId"].as_i64();
        let mut state = self.inbox.state();
        let is_it = |task: &Task| matches!(task, Task::Answer(request) if Some(request.seq) == seq);
        if let Some(index) = state.tasks.iter().position(is_it)
            && let Some(Task::Answer(request)) = state.tasks.remove(index)
        {
            self.client.respond(request.seq, &request.command, Err("cancelled".into()));
        } else if let Some(request) = state.under_way.iter_mut().find(|request| Some(request.seq) == seq) {
            request.is_cancelled = true;
            self.interrupter.interrupt();
        } else if cancel.arguments["progressId"].is_string() {
            self.interrupter.interrupt();
        }
    }
}
