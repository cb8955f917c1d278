//! The two directions of a channel.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use scry_debugger_core::Interrupter;

use super::record::{Fields, quoted};
use super::request::is_interrupt;
use crate::app::App;
use crate::error::{Error, Result};
use crate::output::{Sink, Stream};
use crate::script::Person;
use crate::signals;

/// The longest request. The rest of a longer line is dropped, and the request refused.
const LINE_LIMIT: u64 = 16 << 20;
/// How long `-exec-interrupt` waits for its turn before it cancels the request that is ahead of it.
const PATIENCE: Duration = Duration::from_millis(500);
/// How long the last request of an input that has ended may take, so that a piped script sees its last stop.
const GRACE_MS: u16 = 2000;
/// How often an input that has ended is checked for requests that are still waiting.
const RECHECK_MS: u16 = 100;

/// Where records go. Each is written whole, whichever thread writes it.
#[derive(Clone)]
pub(super) struct Wire {
    file: Arc<File>,
    turn: Arc<Mutex<()>>,
    /// The debugger has no purpose without this client.
    is_vital: bool,
}

impl Wire {
    pub(super) fn new(file: File, is_vital: bool) -> Wire {
        Wire { file: Arc::new(file), turn: Arc::default(), is_vital }
    }

    fn line(&self, line: String) {
        let _turn = self.turn.lock();
        if (&*self.file).write_all((line + "\n").as_bytes()).is_err() {
            self.lose_client();
        }
    }

    fn lose_client(&self) {
        if self.is_vital {
            signals::request_exit(libc::SIGHUP);
        }
    }

    /// Whether the client stops listening within `timeout`.
    fn hangs_up(&self, timeout: PollTimeout) -> bool {
        poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::empty())], timeout) == Ok(1)
    }

    pub(super) fn record(&self, head: &str, fields: &Fields) {
        self.line(if fields.is_empty() { head.to_owned() } else { format!("{head},{fields}") });
    }

    /// Text from the console (`~`), the log (`&`) or the program (`@`), a line to a record.
    pub(super) fn stream(&self, kind: char, text: &[u8]) {
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            self.line(format!("{kind}{}", quoted(line)));
        }
    }

    pub(super) fn prompt(&self) {
        self.line("(gdb) ".to_owned());
    }
}

impl Sink for Wire {
    fn write(&mut self, stream: Stream, text: &str) {
        self.stream(if stream == Stream::Error { '&' } else { '~' }, text.as_bytes());
    }

    fn relay(&mut self, bytes: &[u8]) {
        self.stream('@', bytes);
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Supply {
    #[default]
    Open,
    Ended,
    /// It ended, and the time of grace is over.
    Abandoned,
}

#[derive(Default)]
struct Queue {
    lines: VecDeque<String>,
    supply: Supply,
}

#[derive(Default)]
struct Inbox {
    queue: Mutex<Queue>,
    taken: Condvar,
}

impl Inbox {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn fill(&self, input: File, wire: &Wire, interrupter: &Interrupter) {
        let mut input = BufReader::new(input);
        let mut bytes = Vec::new();
        while input.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut bytes).is_ok_and(|count| count > 0) {
            if bytes.len() as u64 == LINE_LIMIT && !bytes.ends_with(b"\n") {
                let _ = input.skip_until(b'\n');
                bytes = format!("-<a line of more than {LINE_LIMIT} bytes>").replace(' ', "-").into_bytes();
            }
            let line = String::from_utf8_lossy(&std::mem::take(&mut bytes)).into_owned();
            let is_urgent = is_interrupt(&line);
            self.queue().lines.push_back(line);
            interrupter.wake();
            let is_behind = |queue: &mut Queue| is_urgent && !queue.lines.is_empty();
            if self
                .taken
                .wait_timeout_while(self.queue(), PATIENCE, is_behind)
                .is_ok_and(|(_, wait)| wait.timed_out())
            {
                interrupter.interrupt();
            }
        }
        self.wind_down(wire, interrupter);
        wire.lose_client();
    }

    /// Gives the requests that are left their time. Returns once the client stops listening.
    fn wind_down(&self, wire: &Wire, interrupter: &Interrupter) {
        self.queue().supply = Supply::Ended;
        interrupter.wake();
        while !self.queue().lines.is_empty() && !wire.hangs_up(RECHECK_MS.into()) {}
        if wire.hangs_up(GRACE_MS.into()) {
            return;
        }
        self.queue().supply = Supply::Abandoned;
        // Nobody is left to cancel a call that never returns.
        if wire.is_vital {
            interrupter.interrupt()
        } else {
            interrupter.wake()
        }
        wire.hangs_up(PollTimeout::NONE);
    }
}

/// The lines that a client has sent, which a thread reads ahead.
pub(super) struct Lines {
    unread: RefCell<Option<File>>,
    inbox: Arc<Inbox>,
    wire: Wire,
}

impl Lines {
    pub(super) fn new(input: File, wire: Wire) -> Lines {
        Lines { unread: RefCell::new(Some(input)), inbox: Arc::default(), wire }
    }

    pub(super) fn start(&self, interrupter: Interrupter) -> Result<()> {
        if let Some(input) = self.unread.take() {
            let (inbox, wire) = (self.inbox.clone(), self.wire.clone());
            std::thread::Builder::new()
                .name("mi".into())
                .spawn(move || inbox.fill(input, &wire, &interrupter))?;
        }
        Ok(())
    }

    pub(super) fn take_if(&self, is_due: impl FnOnce(&str) -> bool) -> Option<String> {
        self.inbox.queue().lines.pop_front_if(|line| is_due(line)).inspect(|_| self.inbox.taken.notify_one())
    }

    /// Whether no line is left or will come. A client that `awaits_stop` is given a little longer.
    pub(super) fn has_ended(&self, awaits_stop: bool) -> bool {
        let queue = self.inbox.queue();
        queue.lines.is_empty()
            && (queue.supply == Supply::Abandoned || queue.supply == Supply::Ended && !awaits_stop)
    }
}

/// The body of a block, such as that of `commands`, comes as plain lines.
impl Person for Lines {
    fn ask(&self, app: &mut App, prompt: &str) -> Result<Option<String>> {
        self.wire.stream('~', prompt.as_bytes());
        loop {
            if let Some(line) = self.take_if(|_| true) {
                return Ok(Some(line.trim_end().to_owned()));
            } else if self.has_ended(false) {
                return Ok(None);
            } else if app.check_interrupt().is_err() {
                return Err(Error::Quit);
            }
            app.debugger.wait_for_wake();
        }
    }

    fn is_at_terminal(&self) -> bool {
        false
    }
}
