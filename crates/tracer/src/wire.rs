//! The messages between a debugger and its tracer.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, BufReader, Read, Write};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use scry_target_api::{
    BreakpointKind, CallNote, Detour, Error, LoadAddress, Permissions, Pid, RegisterId, Resume, Signal,
    StopFilter, ThreadId, TrapForm, Watchpoint,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A method of `Backend` with its arguments. The answer is a `Result` of what the method gives, and a [`Failure`].
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Attach(Pid),
    Detach(Pid, Vec<(ThreadId, Signal)>),
    Kill(Pid),
    Description(Pid),
    Threads(Pid),
    ThreadName(ThreadId),
    Resume(Resume),
    Interrupt(Option<ThreadId>),
    Wait(Option<Duration>),
    /// Ends a `Wait` that is under way, and has no answer.
    Wake,
    SetNonStop(bool),
    SetStopFilter(StopFilter),
    SetCloneStop(ThreadId, bool),
    /// The answer has [`Registers`]: the one that was asked for, and others that are likely to be.
    ReadRegisters(ThreadId, RegisterId),
    WriteRegisters(ThreadId, Vec<(RegisterId, Vec<u8>)>),
    SaveRegisters(ThreadId),
    RestoreRegisters(ThreadId, Vec<u8>),
    ReadMemory(Pid, LoadAddress, usize),
    WriteMemory(Pid, LoadAddress, Vec<u8>),
    /// The answer is a list of [`Region`]s.
    MemoryRegions(Pid),
    AllocateMemory(Pid, u64, Permissions),
    FreeMemory(Pid, LoadAddress),
    SetTrapForm(Pid, LoadAddress, TrapForm),
    InsertBreakpoint(Pid, LoadAddress, BreakpointKind),
    RemoveBreakpoint(Pid, LoadAddress, BreakpointKind),
    InsertWatchpoint(Pid, Watchpoint),
    RemoveWatchpoint(Pid, Watchpoint),
    NoteDetour(Pid, Detour),
    NoteCall(ThreadId, CallNote),
    SignalInfo(ThreadId),
    SetSignalInfo(ThreadId, Vec<u8>),
    BlocksFaultHandler(Pid),
    AuxiliaryVector(Pid),
    DyldInfo(Pid),
    // Paths travel as `OsString`s, which need not be UTF-8.
    ExecutablePath(Pid),
    LocalFile(Pid, OsString),
}

pub(crate) type Registers = Vec<(RegisterId, Option<Vec<u8>>)>;

/// The fields of a `MemoryRegion`.
pub(crate) type Region = (Range<LoadAddress>, Permissions, Option<OsString>, u64);

/// An [`Error`], with the kinds that callers tell apart.
#[derive(Serialize, Deserialize)]
pub(crate) enum Failure {
    Memory(LoadAddress),
    NoThread(ThreadId),
    Running(ThreadId),
    Unsupported(String),
    Other(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        match error {
            Error::Memory(address) => Failure::Memory(address),
            Error::NoThread(thread) => Failure::NoThread(thread),
            Error::Running(thread) => Failure::Running(thread),
            Error::Unsupported(feature) => Failure::Unsupported(feature.to_owned()),
            other => Failure::Other(other.to_string()),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        match failure {
            Failure::Memory(address) => Error::Memory(address),
            Failure::NoThread(thread) => Error::NoThread(thread),
            Failure::Running(thread) => Error::Running(thread),
            Failure::Unsupported(feature) => Error::Unsupported(interned(feature)),
            Failure::Other(text) => Error::Other(text),
        }
    }
}

/// A backend has only a few such texts, each a literal at the other end.
fn interned(text: String) -> &'static str {
    static KNOWN: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let text = known.get(text.as_str()).copied().unwrap_or_else(|| text.leak());
    known.insert(text);
    text
}

/// A socket that carries whole messages, each after its length.
pub(crate) struct Wire(BufReader<UnixStream>);

impl Wire {
    pub(crate) fn new(socket: UnixStream) -> Wire {
        Wire(BufReader::new(socket))
    }

    pub(crate) fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        const HEADER: usize = size_of::<usize>();
        let mut bytes = postcard::to_extend(message, vec![0; HEADER]).map_err(io::Error::other)?;
        let length = bytes.len() - HEADER;
        bytes[..HEADER].copy_from_slice(&length.to_ne_bytes());
        self.0.get_mut().write_all(&bytes)
    }

    pub(crate) fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut length = [0; size_of::<usize>()];
        self.0.read_exact(&mut length)?;
        let mut bytes = vec![0; usize::from_ne_bytes(length)];
        self.0.read_exact(&mut bytes)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }

    /// Whether a message has been read ahead, which the descriptor no longer shows.
    pub(crate) fn has_more(&self) -> bool {
        !self.0.buffer().is_empty()
    }

    pub(crate) fn fd(&self) -> BorrowedFd<'_> {
        self.0.get_ref().as_fd()
    }

    /// Tells the other end that no more will come, and waits until it has closed the socket.
    pub(crate) fn finish(&mut self) -> io::Result<()> {
        self.0.get_ref().shutdown(std::net::Shutdown::Write)?;
        io::copy(&mut self.0, &mut io::sink()).map(drop)
    }
}
