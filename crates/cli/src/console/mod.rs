//! The console: a prompt on standard input, and events as text.

mod reader;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::mpsc::Sender;

use scry_debugger_core::Event;

use self::reader::{Reader, Reply, Request};
use crate::app::{App, FrontEnd};
use crate::error::{Error, Result};
use crate::output::{Sink, Stream};
use crate::script::{Input, Person};
use crate::{completion, report};

/// The front end for people.
#[derive(Default)]
pub(crate) struct Console {
    prompter: RefCell<Option<Rc<Prompter>>>,
    /// One of its commands is under way, and is letting other front ends be served.
    busy: Cell<bool>,
}

impl Console {
    fn obey(app: &mut App, mut line: String, person: &dyn Person) -> Result<()> {
        while line.ends_with('\\') && !line.ends_with("\\\\") {
            line.pop();
            line += &person.ask(app, "")?.unwrap_or_default();
        }
        if line.trim().is_empty() {
            line = app.repeat.clone();
        }
        // Editors put `server` before their own commands, so that Enter goes on repeating the user's.
        if let Some(command) = line.strip_prefix("server ") {
            let repeat = app.repeat.clone();
            let result = app.execute(command);
            app.repeat = repeat;
            return result;
        }
        app.repeat.clone_from(&line);
        app.execute(&line)
    }
}

impl FrontEnd for Console {
    fn listen(&self, app: &mut App) -> Result<()> {
        let reader = Reader::start(app.debugger.interrupter(), app.settings.history.clone())?;
        let prompter = Prompter { reader, showing: Cell::new(false), usual_sink: RefCell::new(None) };
        self.prompter.replace(Some(Rc::new(prompter)));
        Ok(())
    }

    fn serve(&self, app: &mut App) -> bool {
        let Some(prompter) = self.prompter.borrow().clone().filter(|_| !self.busy.get()) else {
            return false;
        };
        if !prompter.showing.get() {
            if app.is_waiting() {
                return false;
            }
            let prompt = app.settings.prompt.clone();
            prompter.show(app, prompt, true);
        }
        let Some(reply) = prompter.take_reply(app) else {
            // Without the line editor, Ctrl-C at the prompt comes as a signal, and the read goes on.
            if prompter.reader.printer.is_none() && app.check_interrupt().is_err() {
                app.report(Err(Error::Quit));
                app.out.write_verbatim(&app.settings.prompt);
            }
            return false;
        };
        self.busy.set(true);
        let result = app.guarded(|app| {
            app.with_input(Input::Person(prompter.clone()), |app| match reply? {
                Some(line) => Console::obey(app, line, &*prompter),
                None => {
                    outln!(app, "quit");
                    app.execute("quit")
                }
            })
        });
        self.busy.set(false);
        app.report(result);
        true
    }

    fn event(&self, app: &mut App, event: &Event) {
        report::event(app, event);
    }
}

/// The main thread's side of the conversation with the thread that reads.
struct Prompter {
    reader: Reader,
    /// A prompt is waiting for its answer.
    showing: Cell<bool>,
    /// Where output goes once the line editor is off the screen.
    usual_sink: RefCell<Option<Box<dyn Sink>>>,
}

impl Prompter {
    fn show(&self, app: &mut App, prompt: String, is_command: bool) {
        app.terminal.reserve(true);
        if let Some(printer) = &self.reader.printer {
            // The editor clears the line that it starts on.
            app.out.finish_line();
            let above = AbovePrompt { printer: printer.clone(), text: String::new() };
            self.usual_sink.replace(Some(app.out.replace_base(Box::new(above))));
        } else {
            app.out.write_verbatim(&prompt);
            app.out.flush();
        }
        self.showing.set(true);
        self.reader.request(Request { prompt, history: is_command.then(|| app.settings.history.clone()) });
    }

    /// The answer to the prompt, if it has come: a line, the end of input, or Ctrl-C.
    fn take_reply(&self, app: &mut App) -> Option<Result<Option<String>>> {
        let answer = loop {
            match self.reader.take_reply()? {
                Reply::Line(line) => break Ok(Some(line)),
                Reply::End => break Ok(None),
                Reply::Interrupted => break Err(Error::Quit),
                Reply::Complete(line, answer) => {
                    let _ = answer
                        .send(app.guarded(|app| Ok(completion::complete(app, &line))).unwrap_or_default());
                }
            }
        };
        self.showing.set(false);
        if let Some(sink) = self.usual_sink.take() {
            app.out.replace_base(sink);
        }
        app.terminal.reserve(false);
        if !app.debugger.is_running() {
            app.debugger.take_interrupt();
        }
        Some(answer)
    }
}

impl Person for Prompter {
    fn ask(&self, app: &mut App, prompt: &str) -> Result<Option<String>> {
        self.show(app, prompt.to_owned(), false);
        loop {
            if let Some(answer) = self.take_reply(app) {
                return answer;
            }
            if app.exit_status().is_some() {
                return Err(Error::Quit);
            }
            app.debugger.wait_for_wake();
        }
    }

    fn is_at_terminal(&self) -> bool {
        self.reader.is_terminal
    }
}

/// Shows text that comes while the user is typing, as from a program in the background.
struct AbovePrompt {
    printer: Sender<String>,
    text: String,
}

impl Sink for AbovePrompt {
    fn write(&mut self, _stream: Stream, text: &str) {
        self.text.push_str(text);
    }

    fn flush(&mut self) {
        if !self.text.is_empty() {
            let _ = self.printer.send(std::mem::take(&mut self.text));
        }
    }

    fn is_terminal(&self, _stream: Stream) -> bool {
        true
    }
}
