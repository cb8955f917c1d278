//! The thread that reads standard input. It reads only when asked, so the rest is left to the program.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor, ExternalPrinter};
use scry_debugger_core::Interrupter;

use crate::completion::Completions;
use crate::error::Result;
use crate::settings::History;

/// Asks for one line.
pub(super) struct Request {
    pub(super) prompt: String,
    /// How to remember the line. An answer to a question is not remembered.
    pub(super) history: Option<History>,
}

pub(super) enum Reply {
    Line(String),
    End,
    Interrupted,
    /// The user pressed Tab after this text, and the line is still to come.
    Complete(String, Sender<Completions>),
}

pub(super) struct Reader {
    requests: Sender<Request>,
    replies: Receiver<Reply>,
    /// Prints above the line being edited. Without it there is no editor, and the caller writes the prompt.
    pub(super) printer: Option<Sender<String>>,
    pub(super) is_terminal: bool,
}

impl Reader {
    pub(super) fn start(interrupter: Interrupter, history: History) -> Result<Reader> {
        let (requests, requested) = channel();
        let (sender, replies) = channel();
        let replier = Replier { sender, interrupter };
        let config = Config::builder()
            .completion_type(CompletionType::List)
            .max_history_size(history.size.unwrap_or(usize::MAX))?
            .build();
        let mut editor = Editor::<Replier, FileHistory>::with_config(config)?;
        let printer = editor.create_external_printer().ok().map(|mut external| {
            // Printing blocks until the editor takes the text, and the editor may be waiting for us.
            let (printer, texts) = channel();
            thread::spawn(move || texts.into_iter().try_for_each(|text| external.print(text)));
            printer
        });
        if printer.is_some() {
            editor.set_helper(Some(replier.clone()));
            thread::spawn(move || edit_lines(editor, &history, &requested, &replier));
        } else {
            let stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
            thread::spawn(move || read_lines(stdin, &requested, &replier));
        }
        Ok(Reader { requests, replies, printer, is_terminal: io::stdin().is_terminal() })
    }

    pub(super) fn request(&self, request: Request) {
        let _ = self.requests.send(request);
    }

    pub(super) fn take_reply(&self) -> Option<Reply> {
        self.replies.try_recv().ok()
    }
}

fn edit_lines(
    mut editor: Editor<Replier, FileHistory>,
    history: &History,
    requests: &Receiver<Request>,
    replier: &Replier,
) {
    let _ = editor.load_history(&history.file);
    for request in requests {
        let line = loop {
            match editor.readline(&request.prompt) {
                Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => continue,
                other => break other,
            }
        };
        if let Ok(line) = &line
            && let Some(history) = request.history
            && !line.starts_with("server ")
            && editor.add_history_entry(line.as_str()).unwrap_or(false)
            && history.save
        {
            let _ = history.file.parent().map(std::fs::create_dir_all);
            let _ = editor.append_history(&history.file);
        }
        replier.send(match line {
            Ok(line) => Reply::Line(line),
            Err(ReadlineError::Interrupted) => Reply::Interrupted,
            Err(_) => Reply::End,
        });
    }
}

fn read_lines(stdin: File, requests: &Receiver<Request>, replier: &Replier) {
    let mut stdin = BufReader::with_capacity(1, stdin);
    for _ in requests {
        let mut bytes = Vec::new();
        replier.send(match stdin.read_until(b'\n', &mut bytes) {
            Ok(0) | Err(_) => Reply::End,
            Ok(_) => {
                Reply::Line(encoding_rs::UTF_8.decode(&bytes).0.trim_end_matches(['\n', '\r']).to_owned())
            }
        });
    }
}

#[derive(Clone)]
struct Replier {
    sender: Sender<Reply>,
    interrupter: Interrupter,
}

impl Replier {
    fn send(&self, reply: Reply) {
        let _ = self.sender.send(reply);
        self.interrupter.wake();
    }
}

impl rustyline::completion::Completer for Replier {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let (answer, answered) = channel();
        self.send(Reply::Complete(line[..cursor].to_owned(), answer));
        let Ok(Completions { start, mut words, ends_word }) = answered.recv() else {
            return Ok((cursor, Vec::new()));
        };
        if let [only] = &mut words[..]
            && ends_word
            && !only.ends_with('/')
        {
            only.push(' ');
        }
        Ok((start, words))
    }
}

impl rustyline::hint::Hinter for Replier {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Replier {}
impl rustyline::validate::Validator for Replier {}
impl rustyline::Helper for Replier {}
