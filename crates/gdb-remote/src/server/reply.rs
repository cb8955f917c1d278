//! What a request comes to: a reply, or a failure that becomes an error reply.

use std::io;

use scry_target_api::Error;

use crate::codec::Malformed;

pub(super) type Outcome<T = Reply> = Result<T, Failure>;

pub(super) enum Reply {
    Packet(Vec<u8>),
    /// None now. A stop reply may follow.
    Later,
}

pub(super) fn reply(payload: impl Into<Vec<u8>>) -> Outcome {
    Ok(Reply::Packet(payload.into()))
}

pub(super) fn ok() -> Outcome {
    reply("OK")
}

/// The empty reply, which declines a packet.
pub(super) fn unsupported() -> Outcome {
    reply("")
}

/// The number in an error reply. GDB gives them no meaning, so these are the ones that lldb-server uses.
#[derive(Clone, Copy, Debug)]
pub(super) enum Code {
    General = 0x01,
    NotAlive = 0x02,
    IllFormed = 0x03,
    Memory = 0x08,
    Unset = 0x0e,
    Thread = 0x15,
    AlreadyRunning = 0x37,
    NoProcess = 0x44,
    NoRegister = 0x45,
    NotHeld = 0xff,
}

#[derive(Debug)]
pub(super) struct Failure {
    pub(super) code: Code,
    pub(super) message: String,
}

impl Code {
    pub(super) fn because(self, message: impl Into<String>) -> Failure {
        Failure { code: self, message: message.into() }
    }
}

impl From<Malformed> for Failure {
    fn from(malformed: Malformed) -> Self {
        Code::IllFormed.because(malformed.to_string())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Memory(_) => Code::Memory,
            Error::NoThread(_) | Error::Running(_) => Code::Thread,
            _ => Code::General,
        };
        code.because(error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Code::General.because(error.to_string())
    }
}
