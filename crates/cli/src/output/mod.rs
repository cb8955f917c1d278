//! Where the text of commands goes: to a stack of sinks, and perhaps to a log.

mod style;
mod table;

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::rc::Rc;

pub(crate) use style::{Style, drives_terminal};
pub(crate) use table::Table;

/// Writes formatted text to an `App`'s output.
macro_rules! out {
    ($app:expr, $($text:tt)*) => {{
        let text = format!($($text)*);
        $app.out.write(&text)
    }};
}

/// Writes a formatted line to an `App`'s output.
macro_rules! outln {
    ($app:expr, $($text:tt)*) => {{
        let text = format!($($text)*) + "\n";
        $app.out.write(&text)
    }};
}

/// The kinds of text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stream {
    /// Results and reports.
    Normal,
    /// Errors and warnings.
    Error,
}

/// Takes finished text.
pub(crate) trait Sink {
    fn write(&mut self, stream: Stream, text: &str);

    /// Takes output of the program that a remote target passed on.
    fn relay(&mut self, bytes: &[u8]) {
        self.write(Stream::Normal, &String::from_utf8_lossy(bytes));
    }

    fn flush(&mut self) {}

    /// Whether it is the process's standard output and error.
    fn is_standard(&self) -> bool {
        false
    }

    /// Whether a person reads the stream on a terminal.
    fn is_terminal(&self, _stream: Stream) -> bool {
        false
    }
}

/// The process's standard output, buffered, and its standard error.
pub(crate) struct StandardStreams {
    stdout: BufWriter<Box<dyn Write>>,
    terminals: [bool; 2],
}

impl StandardStreams {
    /// With `silent`, only errors are written.
    pub(crate) fn new(silent: bool) -> StandardStreams {
        let stdout: Box<dyn Write> = if silent { Box::new(io::sink()) } else { Box::new(io::stdout()) };
        let terminals = [io::stdout().is_terminal(), io::stderr().is_terminal()];
        StandardStreams { stdout: BufWriter::with_capacity(1 << 15, stdout), terminals }
    }

    /// A reader that has gone, as in `scry ... | head`, is a request to exit.
    fn check(written: io::Result<()>) {
        if written.is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            crate::signals::request_exit(libc::SIGPIPE);
        }
    }
}

impl Sink for StandardStreams {
    fn write(&mut self, stream: Stream, text: &str) {
        match stream {
            Stream::Normal => self.relay(text.as_bytes()),
            Stream::Error => {
                self.flush();
                Self::check(io::stderr().write_all(text.as_bytes()));
            }
        }
    }

    fn relay(&mut self, bytes: &[u8]) {
        Self::check(self.stdout.write_all(bytes));
        // A person sees each line as it comes, also when the next takes a while.
        if self.is_terminal(Stream::Normal) && bytes.ends_with(b"\n") {
            self.flush();
        }
    }

    fn flush(&mut self) {
        Self::check(self.stdout.flush());
    }

    fn is_standard(&self) -> bool {
        true
    }

    fn is_terminal(&self, stream: Stream) -> bool {
        self.terminals[stream as usize]
    }
}

/// Collects both streams. Its clones share the text.
#[derive(Clone, Default)]
pub(crate) struct Capture(Rc<RefCell<String>>);

impl Capture {
    pub(crate) fn take(&self) -> String {
        self.0.take()
    }
}

impl Sink for Capture {
    fn write(&mut self, _stream: Stream, text: &str) {
        self.0.borrow_mut().push_str(text);
    }
}

/// A file that gets a copy of the output.
pub(crate) struct Log {
    pub(crate) file: BufWriter<File>,
    /// It gets the only copy.
    pub(crate) redirect: bool,
}

struct State {
    base: Box<dyn Sink>,
    /// Sinks that stand in for `base` for a while, the current one last.
    diversions: Vec<Box<dyn Sink>>,
    log: Option<Log>,
    colour: bool,
    /// The last text shown did not end in a newline.
    mid_line: bool,
}

impl State {
    fn sink(&mut self) -> &mut dyn Sink {
        self.diversions.last_mut().unwrap_or(&mut self.base).as_mut()
    }

    /// Copies text to the log, and says whether it is to be shown as well.
    fn log(&mut self, text: &str) -> bool {
        if !self.diversions.is_empty() || text.is_empty() {
            return !text.is_empty();
        }
        self.mid_line = !text.ends_with('\n');
        let Some(log) = &mut self.log else { return true };
        log.file.write_all(style::render(text, false).as_bytes()).is_err() || !log.redirect
    }
}

/// The debugger's output. Its clones are the same output.
#[derive(Clone)]
pub(crate) struct Output(Rc<RefCell<State>>);

impl Output {
    pub(crate) fn new(base: Box<dyn Sink>) -> Output {
        let set = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let colour = set("NO_COLOR").is_none() && set("TERM").is_some_and(|term| term != "dumb");
        Output(Rc::new(RefCell::new(State {
            base,
            diversions: Vec::new(),
            log: None,
            colour,
            mid_line: false,
        })))
    }

    /// Writes text. Control characters other than newline and tab are escaped.
    pub(crate) fn write(&self, text: &str) {
        self.write_to(Stream::Normal, text);
    }

    /// Writes text that the user spelled out, control characters and all.
    pub(crate) fn write_verbatim(&self, text: &str) {
        let state = &mut *self.0.borrow_mut();
        if state.log(text) {
            state.sink().write(Stream::Normal, text);
        }
    }

    /// Writes an error message, and a newline.
    pub(crate) fn error(&self, message: impl std::fmt::Display) {
        self.write_to(Stream::Error, &format!("{}\n", Style::Error.of(message)));
    }

    /// Writes `warning: `, a message and a newline.
    pub(crate) fn warn(&self, message: impl std::fmt::Display) {
        self.write_to(Stream::Error, &format!("{} {message}\n", Style::Strong.of("warning:")));
    }

    fn write_to(&self, stream: Stream, text: &str) {
        let state = &mut *self.0.borrow_mut();
        if state.log(text) {
            let colour = state.colour && state.sink().is_terminal(stream);
            state.sink().write(stream, &style::render(text, colour));
        }
    }

    /// Passes on the program's own output.
    pub(crate) fn relay(&self, bytes: &[u8]) {
        self.0.borrow_mut().sink().relay(bytes);
    }

    /// Ends a line that a command such as `echo` left open.
    pub(crate) fn finish_line(&self) {
        if self.0.borrow().mid_line {
            self.write("\n");
        }
    }

    /// Whether text goes to the process's own streams, so that a child process may write there too.
    pub(crate) fn is_standard(&self) -> bool {
        self.0.borrow_mut().sink().is_standard()
    }

    pub(crate) fn flush(&self) {
        let state = &mut *self.0.borrow_mut();
        state.base.flush();
        state.diversions.iter_mut().for_each(|sink| sink.flush());
        if let Some(log) = &mut state.log {
            let _ = log.file.flush();
        }
    }

    /// Whether a person is reading on a terminal, rather than a program from a pipe.
    pub(crate) fn is_terminal(&self) -> bool {
        self.0.borrow_mut().sink().is_terminal(Stream::Normal)
    }

    pub(crate) fn has_colour(&self) -> bool {
        self.0.borrow().colour
    }

    pub(crate) fn set_colour(&self, colour: bool) {
        self.0.borrow_mut().colour = colour;
    }

    pub(crate) fn is_logging(&self) -> bool {
        self.0.borrow().log.is_some()
    }

    pub(crate) fn set_log(&self, log: Option<Log>) {
        self.0.borrow_mut().log = log;
    }

    /// Changes where text goes when it is not diverted, and returns the old sink.
    pub(crate) fn replace_base(&self, sink: Box<dyn Sink>) -> Box<dyn Sink> {
        self.flush();
        std::mem::replace(&mut self.0.borrow_mut().base, sink)
    }

    /// Sends text to `sink` until the result is dropped.
    pub(crate) fn divert(&self, sink: Box<dyn Sink>) -> Diversion {
        self.0.borrow_mut().diversions.push(sink);
        Diversion(self.clone())
    }
}

/// Ends a diversion when dropped.
pub(crate) struct Diversion(Output);

impl Drop for Diversion {
    fn drop(&mut self) {
        if let Some(mut sink) = self.0.0.borrow_mut().diversions.pop() {
            sink.flush();
        }
    }
}
