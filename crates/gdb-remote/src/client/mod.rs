//! A [`Backend`](scry_target_api::Backend) for any stub: gdbserver, lldb-server, `scry-server`, an
//! emulator or a board.
//!
//! Round trips are what a remote target costs, so the client saves them wherever it can. It keeps what
//! stop replies bring, asks for nothing until it is needed, and sends independent requests together.
//! Requests whose answers cannot matter travel ahead of the next one.

#[cfg(feature = "android")]
mod archive;
mod backend;
mod breakpoints;
mod cache;
pub(crate) mod channel;
mod conditions;
mod darwin;
mod download;
mod features;
pub(crate) mod files;
mod flash;
mod hardware;
mod images;
mod launch;
mod layout;
mod memory;
mod objects;
mod processes;
mod registers;
mod run;
mod semihosting;
mod state;
mod stops;
mod threads;
mod windows;
mod wine_stops;
mod xml;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use scry_target_api::{Error, Event, Pid, Result, Resume, Signal, Stop, StopFilter, ThreadId};

use crate::PacketLog;
use crate::codec::{StopReply, parse_hex_bytes};
use crate::link::Link;
use channel::{Channel, accepted};
use features::{Dialect, Features};
pub use files::RemoteFiles;
use memory::ExpeditedMemory;
use registers::RegisterCache;
use run::Interruption;
pub use semihosting::HostAccess;
use semihosting::Semihosting;
use state::{Process, Thread};

/// How to talk to a stub.
pub struct ClientOptions {
    /// Keep the stub when its program ends, and let it launch and attach.
    pub extended: bool,
    /// How long the stub may take to answer before it is given up.
    pub timeout: Option<Duration>,
    /// The folder for downloaded programs and libraries. Without one, none is downloaded.
    pub cache: Option<PathBuf>,
    /// Where packets are logged.
    pub log: Option<PacketLog>,
}

/// A connection to a stub. Dropping it takes our traps out of a stopped program and leaves it to the stub.
pub struct Client {
    channel: Channel,
    features: Features,
    extended: bool,
    cache: Option<PathBuf>,
    default_program: PathBuf,
    initial_stop: Option<Stop>,

    processes: BTreeMap<Pid, Process>,
    threads: HashMap<ThreadId, Thread>,
    /// The process that a thread id is in if it names none.
    current: Option<Pid>,
    /// The thread that the stub takes requests to be about.
    selected: Option<ThreadId>,
    /// The process that was last chosen with `Hg` or by starting it.
    chosen_process: Option<Pid>,
    /// The stub has no thread ids.
    threadless: bool,
    /// Every thread's name has been fetched since the last resume.
    names_current: bool,
    expedited: ExpeditedMemory,
    /// Whether a stub that gives no stop reasons was seen to leave the pc after a breakpoint's trap.
    pc_passes_trap: Option<bool>,

    non_stop: bool,
    filter: StopFilter,
    /// What the stub was last told to pass.
    passed_signals: Vec<Signal>,
    /// What the stub was last told of [`StopFilter::owes_interrupts`].
    owes_interrupts: bool,
    /// When an interrupt that has had no answer is to be sent again.
    reminder: Option<std::time::Instant>,
    /// Without its signals, so that it can be repeated.
    last_resume: Resume,
    interruption: Interruption,
    /// The thread that the stub is to take past a breakpoint, until its next stop.
    passing: Option<ThreadId>,
    events: Vec<Event>,
    semihosting: Semihosting,
}

impl Client {
    /// Greets the stub at the other end of `link`.
    pub fn connect(link: Link, options: ClientOptions) -> Result<Client> {
        let mut channel = Channel::new(link, options.timeout, options.log);
        let (features, status) = Features::negotiate(&mut channel, options.extended)?;
        let mut client = Client {
            channel,
            features,
            extended: options.extended,
            cache: options.cache,
            default_program: PathBuf::new(),
            initial_stop: None,
            processes: BTreeMap::new(),
            threads: HashMap::new(),
            current: None,
            selected: None,
            chosen_process: None,
            threadless: false,
            names_current: false,
            expedited: ExpeditedMemory::default(),
            pc_passes_trap: None,
            non_stop: false,
            filter: StopFilter::default(),
            passed_signals: Vec::new(),
            owes_interrupts: false,
            reminder: None,
            last_resume: Resume::default(),
            interruption: Interruption::None,
            passing: None,
            events: Vec::new(),
            semihosting: Semihosting::default(),
        };
        client.initial_stop = client.find_program(&status)?;
        if client.initial_stop.is_none() && !client.extended {
            return Err(Error::Other("The server has no program: try \"target extended-remote\".".into()));
        }
        Ok(client)
    }

    /// Changes the timeout and the log of [`ClientOptions`].
    pub fn configure(&mut self, timeout: Option<Duration>, log: Option<PacketLog>) {
        self.channel.configure(timeout, log);
    }

    /// Chooses what a launch starts if it names no program. At first the stub chooses.
    pub fn set_default_program(&mut self, program: PathBuf) {
        self.default_program = program;
    }

    /// The files of the stub's machine.
    pub fn files(&mut self) -> RemoteFiles<'_> {
        RemoteFiles(&mut self.channel)
    }

    /// Runs one of the stub's own commands, and hands what it prints to `output`.
    pub fn monitor(&mut self, command: &str, output: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.forget_target_state()?;
        let mut reply = self.channel.request_stop(format!("qRcmd,{}", hex::encode(command)))?;
        while let Ok(StopReply::Output(text)) = StopReply::parse(&reply) {
            output(&text);
            reply = self.channel.packet()?;
        }
        if reply != b"OK" {
            output(&parse_hex_bytes(&accepted(reply, "that monitor command")?)?);
        }
        Ok(())
    }

    /// Sends any payload, and returns the reply as it is.
    pub fn raw_request(&mut self, payload: &[u8]) -> Result<Vec<u8>> {
        self.forget_target_state()?;
        self.selected = None;
        self.channel.request_stop(payload)
    }

    /// Before a request that may change anything.
    fn forget_target_state(&mut self) -> Result<()> {
        self.channel.forget_answers();
        self.expedited = ExpeditedMemory::default();
        self.threads.values_mut().for_each(|thread| thread.registers = RegisterCache::default());
        self.processes.values_mut().for_each(|process| process.thread_list = None);
        self.remove_unwanted()
    }

    fn try_request(&mut self, name: &'static str, arguments: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        self.features.try_request(&mut self.channel, name, arguments)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        for pid in self.processes.keys().copied().collect::<Vec<_>>() {
            // lldb-server takes no second client, and would leave what it started running.
            let orphaned = self.features.dialect == Dialect::Lldb
                && self.process(pid).is_ok_and(|process| process.launched);
            let _ =
                if orphaned { self.kill_process(pid) } else { self.halt(pid).and_then(|()| self.clean(pid)) };
        }
        // Closing with replies unread would reset the link, and the stub might drop what we last sent.
        let _ = self.channel.settle();
    }
}
