//! Thread ids: `TID` or `pPID.TID`, where `-1` is all and `0` is any.

use std::fmt;

use scry_target_api::{Pid, ThreadId};

use super::{Fields, Malformed, parse_hex};

/// One half of a thread id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selector {
    /// `-1`
    All,
    /// `0`
    Any,
    /// A process or a thread.
    One(u64),
}

impl Selector {
    fn parse(text: &[u8]) -> Result<Self, Malformed> {
        if text == b"-1" {
            return Ok(Selector::All);
        }
        Ok(match parse_hex(text).map_err(|_| Malformed("a thread id"))? {
            0 => Selector::Any,
            id => Selector::One(id),
        })
    }

    fn matches(self, id: u64) -> bool {
        !matches!(self, Selector::One(wanted) if wanted != id)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Selector::All => f.write_str("-1"),
            Selector::Any => f.write_str("0"),
            Selector::One(id) => write!(f, "{id:x}"),
        }
    }
}

/// A thread id as a packet has it. `Display` gives that form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadSpec {
    /// The process, in the multiprocess form.
    pub pid: Option<Selector>,
    /// The thread.
    pub tid: Selector,
}

impl ThreadSpec {
    /// Names one thread.
    pub fn of(thread: ThreadId, multiprocess: bool) -> Self {
        Self { tid: Selector::One(thread.tid), ..Self::all_of(thread.pid, multiprocess) }
    }

    /// Names every thread of a process.
    pub fn all_of(pid: Pid, multiprocess: bool) -> Self {
        Self { pid: multiprocess.then_some(Selector::One(pid.0.into())), tid: Selector::All }
    }

    /// Reads an id that fills `text`.
    pub fn parse(text: &[u8]) -> Result<Self, Malformed> {
        let mut fields = Fields::new(text);
        if !fields.eat("p") {
            return Ok(Self { pid: None, tid: Selector::parse(text)? });
        }
        let pid = Selector::parse(fields.until(b'.'))?;
        let tid = if text.contains(&b'.') { Selector::parse(fields.rest())? } else { Selector::All };
        match (pid, tid) {
            (Selector::All, Selector::One(_)) => Err(Malformed("one process for one thread")),
            (Selector::One(pid), _) if u32::try_from(pid).is_err() => Err(Malformed("a 32-bit process id")),
            _ => Ok(Self { pid: Some(pid), tid }),
        }
    }

    /// The one process that it names.
    pub fn process(self) -> Option<Pid> {
        match self.pid? {
            Selector::One(pid) => pid.try_into().ok().map(Pid),
            Selector::All | Selector::Any => None,
        }
    }

    /// The one thread that it names, taken to be in `default_pid` if it names no process.
    pub fn thread(self, default_pid: Pid) -> Option<ThreadId> {
        let Selector::One(tid) = self.tid else { return None };
        Some(ThreadId { pid: self.process().unwrap_or(default_pid), tid })
    }

    /// Whether `thread` is among those that it allows.
    pub fn matches(self, thread: ThreadId) -> bool {
        self.pid.is_none_or(|pid| pid.matches(thread.pid.0.into())) && self.tid.matches(thread.tid)
    }
}

impl fmt::Display for ThreadSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(pid) = self.pid {
            write!(f, "p{pid}.")?;
        }
        self.tid.fmt(f)
    }
}
