//! One client's connection: its state, and the loop that serves it.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use scry_target_api::{Pid, ThreadId};

use super::features::Client;
use super::launcher::Launcher;
use super::reply::{Code, Failure, Outcome, Reply};
use super::reporting::Notifications;
use super::target::Target;
use super::thread_locals::LoaderSymbols;
use super::wakeup::{Wakeup, is_readable};
use super::{Dialect, Ending, Options, Server};
use crate::codec::{Role, ThreadSpec};
use crate::link::Link;
use crate::platform::queries::HostQueries;
use crate::{Connection, Incoming};

/// How long GDB has to hang up once its only program has ended. A serial line never does.
const FAREWELL: Duration = Duration::from_secs(2);

pub(super) struct Session<'a> {
    pub(super) target: &'a mut Target,
    pub(super) launcher: &'a mut Launcher,
    pub(super) options: &'a mut Options,
    pub(super) connection: Connection,
    pub(super) client: Client,
    pub(super) host: HostQueries,
    /// The thread that register and memory requests are about, chosen with `Hg`.
    pub(super) selected: Option<ThreadId>,
    /// The threads that `c` and `s` are about, chosen with `Hc`.
    pub(super) to_resume: Option<ThreadSpec>,
    /// In all-stop mode, the client has resumed the program and waits for a stop reply.
    pub(super) awaiting_stop: bool,
    /// An interrupt came while the program was stopped, and applies to the next resume.
    pub(super) interrupt_queued: bool,
    pub(super) notifications: Notifications,
    /// The rest of a thread list that did not fit one reply.
    pub(super) unlisted_threads: Vec<ThreadId>,
    /// The `qXfer` object being read in pieces, and its name.
    pub(super) document: (Vec<u8>, Vec<u8>),
    pub(super) saved_registers: BTreeMap<u64, Vec<u8>>,
    pub(super) loader_symbols: HashMap<Pid, LoaderSymbols>,
    pub(super) quitting: bool,
}

impl<'a> Session<'a> {
    pub(super) fn new(server: &'a mut Server, link: Link) -> Self {
        let mut session = Session {
            client: Client::new(server.options.dialect),
            selected: server.target.last_stopped,
            target: &mut server.target,
            launcher: &mut server.launcher,
            options: &mut server.options,
            connection: Connection::new(link, Role::Server),
            host: HostQueries::default(),
            to_resume: None,
            awaiting_stop: false,
            interrupt_queued: false,
            notifications: Notifications::default(),
            unlisted_threads: Vec::new(),
            document: Default::default(),
            saved_registers: BTreeMap::new(),
            loader_symbols: HashMap::new(),
            quitting: false,
        };
        session.log_packets(session.options.log_packets);
        session
    }

    pub(super) fn log_packets(&mut self, enabled: bool) {
        self.options.log_packets = enabled;
        self.connection.set_log(enabled.then(|| Box::new(self.options.log) as _));
    }

    pub(super) fn run(&mut self) -> io::Result<Ending> {
        let wakeup = Wakeup::new()?;
        let mut had_process = false;
        while !self.quitting {
            let has_process = !self.target.processes.is_empty();
            had_process |= has_process;
            let expects_events = self.awaiting_stop || self.client.non_stop && has_process;
            let is_over = had_process && !has_process && !self.client.extended && !self.is_lldb();
            let patience = if expects_events { Some(Duration::ZERO) } else { is_over.then_some(FAREWELL) };
            match self.connection.receive(self.options.quit.as_ref().map(AsFd::as_fd), patience)? {
                Some(Incoming::Packet(packet)) => self.answer(&packet),
                Some(Incoming::Interrupt) => self.interrupt().map_err(io::Error::other)?,
                Some(Incoming::Notification(_)) => {}
                None if self.must_quit() => break,
                None if expects_events => self.await_events(&wakeup)?,
                None if is_over => return Ok(Ending::Finished),
                None => {}
            }
            self.report()?;
        }
        self.connection.flush()?;
        Ok(Ending::Quit)
    }

    pub(super) fn must_quit(&self) -> bool {
        self.options.quit.as_ref().is_some_and(|quit| is_readable(quit.as_fd()))
    }

    /// Waits for the program, its output, the client or the order to quit.
    fn await_events(&mut self, wakeup: &Wakeup) -> io::Result<()> {
        let quit = self.options.quit.as_ref().map(AsFd::as_fd);
        let terminal = self.launcher.terminal.as_ref().map(AsFd::as_fd);
        [Some(self.connection.as_fd()), quit, terminal]
            .into_iter()
            .flatten()
            .try_for_each(|it| wakeup.watch(it))?;
        self.target.collect_events(Some(wakeup.as_fd())).map_err(io::Error::other)?;
        self.relay_output()
    }

    fn answer(&mut self, packet: &[u8]) {
        self.client.recognize(packet);
        match self.dispatch(packet) {
            Ok(Reply::Packet(payload)) => self.connection.queue(&payload),
            Ok(Reply::Later) => {}
            Err(failure) => self.connection.queue(self.error_reply(packet, &failure).as_bytes()),
        }
    }

    fn error_reply(&self, request: &[u8], failure: &Failure) -> String {
        let Failure { code, message } = failure;
        // Before it could announce it, GDB already took text in answer to these two.
        let takes_text = request.starts_with(b"vAttach;") || request.starts_with(b"vRun;");
        if self.client.error_strings {
            format!("E{:02x};{}", *code as u8, hex::encode(message))
        } else if !self.is_lldb() && (takes_text || self.client.offers("error-message+")) {
            format!("E.{}", message.replace(['$', '#', '}', '*'], "?"))
        } else {
            format!("E{:02x}", *code as u8)
        }
    }

    pub(super) fn is_lldb(&self) -> bool {
        self.client.dialect == Dialect::Lldb
    }

    pub(super) fn is_disabled(&self, part: &str) -> bool {
        self.options.disabled.iter().any(|disabled| disabled == part)
    }

    pub(super) fn spec(&self, thread: ThreadId) -> ThreadSpec {
        ThreadSpec::of(thread, self.client.offers("multiprocess+"))
    }

    /// The selected thread's process, or failing that any.
    pub(super) fn pid(&self) -> Outcome<Pid> {
        let selected = self.selected.map(|thread| thread.pid).filter(|&pid| self.target.shows(pid));
        selected
            .or_else(|| self.target.visible_processes().next())
            .ok_or_else(|| Code::NoProcess.because("No program is running."))
    }

    /// The selected thread, or failing that any of its process.
    pub(super) fn thread(&self) -> Outcome<ThreadId> {
        let pid = self.pid()?;
        let selected = self.selected.filter(|thread| self.target.threads.contains_key(thread));
        selected
            .or_else(|| self.target.threads_of(pid).next())
            .ok_or_else(|| Code::Thread.because("No thread is left."))
    }
}
