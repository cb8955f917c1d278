//! Stop replies: what a server sends when its program stops, ends or prints.

use std::fmt;

use std::path::PathBuf;

use scry_target_api::{Access, LoadAddress, Pid};

use super::{
    Fields, Malformed, ThreadSpec, encode_text, key_values, parse_hex, parse_hex_bytes, parse_hex_path,
};

/// A stop reply. `Display` gives its payload. Signals are numbers of the wire.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StopReply {
    /// `T` or `S`
    Stopped(ThreadStop),
    /// `W`: a process exited with this code.
    Exited(u32, Option<Pid>),
    /// `X`: this signal ended a process.
    Killed(u8, Option<Pid>),
    /// `w`: a thread exited with this code.
    ThreadExited(u8, ThreadSpec),
    /// `N`: no resumed thread is left.
    NoneRunning,
    /// `O`: the program's output. It runs on.
    Output(Vec<u8>),
}

/// The contents of a `T` reply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ThreadStop {
    /// The signal, or 0.
    pub signal: u8,
    /// The thread.
    pub thread: Option<ThreadSpec>,
    /// Why it stopped, if the signal does not say it all.
    pub cause: Option<StopCause>,
    /// Registers sent ahead, by their numbers on the wire.
    pub registers: Vec<(usize, Vec<u8>)>,
    /// Every other entry in order, such as `core` or LLDB's `reason` and `threads`.
    pub extra: Vec<(String, String)>,
}

/// The stop reasons of GDB's dialect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StopCause {
    /// `swbreak`
    SoftwareBreakpoint,
    /// `hwbreak`
    HardwareBreakpoint,
    /// `watch`, `rwatch` or `awatch`
    Watchpoint(Access, LoadAddress),
    /// `fork`, with the child.
    Fork(ThreadSpec),
    /// `vfork`, with the child.
    Vfork(ThreadSpec),
    /// `vforkdone`
    VforkDone,
    /// `exec`, with the new program.
    Exec(PathBuf),
    /// `syscall_entry`
    SyscallEntry(u32),
    /// `syscall_return`
    SyscallReturn(u32),
    /// `create`: the thread is new.
    Created,
    /// `clone`, with the new thread.
    Cloned(ThreadSpec),
}

impl StopReply {
    /// Reads a whole payload.
    pub fn parse(payload: &[u8]) -> Result<Self, Malformed> {
        let (kind, rest) = payload.split_first().ok_or(Malformed("a stop reply"))?;
        let mut fields = Fields::new(rest);
        Ok(match kind {
            b'S' | b'T' => StopReply::Stopped(ThreadStop::parse(rest)?),
            b'W' => StopReply::Exited(fields.hex::<u64>(b';')? as u32, process(fields)?),
            b'X' => StopReply::Killed(fields.hex(b';')?, process(fields)?),
            b'w' => StopReply::ThreadExited(exit_code(&mut fields)?, ThreadSpec::parse(fields.until(b';'))?),
            b'N' if rest.is_empty() => StopReply::NoneRunning,
            b'O' => StopReply::Output(parse_hex_bytes(rest)?),
            _ => return Err(Malformed("a stop reply")),
        })
    }
}

/// Some stubs send a whole `int`, of which a parent sees the low byte.
fn exit_code(fields: &mut Fields<'_>) -> Result<u8, Malformed> {
    Ok(fields.hex::<u64>(b';')? as u8)
}

fn process(mut fields: Fields<'_>) -> Result<Option<Pid>, Malformed> {
    fields.eat("process:").then(|| fields.hex(b';').map(Pid)).transpose()
}

impl ThreadStop {
    /// The value of an entry in [`ThreadStop::extra`].
    pub fn get(&self, key: &str) -> Option<&str> {
        self.extra.iter().find(|entry| entry.0 == key).map(|entry| entry.1.as_str())
    }

    fn parse(text: &[u8]) -> Result<Self, Malformed> {
        let (signal, entries) = text.split_at_checked(2).ok_or(Malformed("a signal number"))?;
        let mut stop = ThreadStop { signal: parse_hex(signal)?, ..ThreadStop::default() };
        for (key, value) in key_values(entries) {
            if key == b"thread" {
                stop.thread = Some(ThreadSpec::parse(value)?);
            } else if let Some(cause) = StopCause::parse(key, value)? {
                stop.cause = Some(cause);
            } else if let Ok(number) = parse_hex(key) {
                // A register whose value is unavailable is sent as `xx`.
                stop.registers.extend(parse_hex_bytes(value).map(|bytes| (number, bytes)));
            } else {
                stop.extra.push((String::from_utf8_lossy(key).into(), String::from_utf8_lossy(value).into()));
            }
        }
        Ok(stop)
    }
}

impl StopCause {
    fn parse(key: &[u8], value: &[u8]) -> Result<Option<Self>, Malformed> {
        let watchpoint = |access| Ok(StopCause::Watchpoint(access, LoadAddress(parse_hex(value)?)));
        Ok(Some(match key {
            b"swbreak" => StopCause::SoftwareBreakpoint,
            b"hwbreak" => StopCause::HardwareBreakpoint,
            b"watch" => watchpoint(Access::Write)?,
            b"rwatch" => watchpoint(Access::Read)?,
            b"awatch" => watchpoint(Access::ReadWrite)?,
            b"fork" => StopCause::Fork(ThreadSpec::parse(value)?),
            b"vfork" => StopCause::Vfork(ThreadSpec::parse(value)?),
            b"vforkdone" => StopCause::VforkDone,
            b"exec" => StopCause::Exec(parse_hex_path(value)?),
            b"syscall_entry" => StopCause::SyscallEntry(parse_hex(value)?),
            b"syscall_return" => StopCause::SyscallReturn(parse_hex(value)?),
            b"create" => StopCause::Created,
            b"clone" => StopCause::Cloned(ThreadSpec::parse(value)?),
            _ => return Ok(None),
        }))
    }
}

impl fmt::Display for StopCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            StopCause::SoftwareBreakpoint => f.write_str("swbreak:"),
            StopCause::HardwareBreakpoint => f.write_str("hwbreak:"),
            StopCause::Watchpoint(Access::Write, address) => write!(f, "watch:{:x}", address.0),
            StopCause::Watchpoint(Access::Read, address) => write!(f, "rwatch:{:x}", address.0),
            StopCause::Watchpoint(Access::ReadWrite, address) => write!(f, "awatch:{:x}", address.0),
            StopCause::Fork(child) => write!(f, "fork:{child}"),
            StopCause::Vfork(child) => write!(f, "vfork:{child}"),
            StopCause::VforkDone => f.write_str("vforkdone:"),
            StopCause::Exec(path) => write!(f, "exec:{}", encode_text(path)),
            StopCause::SyscallEntry(number) => write!(f, "syscall_entry:{number:x}"),
            StopCause::SyscallReturn(number) => write!(f, "syscall_return:{number:x}"),
            StopCause::Created => f.write_str("create:"),
            StopCause::Cloned(thread) => write!(f, "clone:{thread}"),
        }
    }
}

/// The thread comes first, since LLDB's tools expect it there.
impl fmt::Display for ThreadStop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "T{:02x}", self.signal)?;
        if let Some(thread) = self.thread {
            write!(f, "thread:{thread};")?;
        }
        for (number, bytes) in &self.registers {
            write!(f, "{number:02x}:{};", hex::encode(bytes))?;
        }
        for (key, value) in &self.extra {
            write!(f, "{key}:{value};")?;
        }
        self.cause.as_ref().map_or(Ok(()), |cause| write!(f, "{cause};"))
    }
}

impl fmt::Display for StopReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, number, pid) = match self {
            StopReply::Stopped(stop) => return stop.fmt(f),
            StopReply::ThreadExited(code, thread) => return write!(f, "w{code:02x};{thread}"),
            StopReply::NoneRunning => return f.write_str("N"),
            StopReply::Output(bytes) => return write!(f, "O{}", hex::encode(bytes)),
            StopReply::Exited(code, pid) => ('W', *code, pid),
            StopReply::Killed(signal, pid) => ('X', u32::from(*signal), pid),
        };
        write!(f, "{kind}{number:02x}")?;
        pid.map_or(Ok(()), |pid| write!(f, ";process:{:x}", pid.0))
    }
}
