//! The protocol's syntax, free of I/O and shared by client and server.
//!
//! Escapes and run-length encoding end at [`Decoder`] and [`encode_packet`]. Everywhere else a payload
//! is plain bytes.

mod agent;
mod fields;
mod file;
mod frame;
mod redirect;
mod resume;
mod signal;
mod stop;
mod thread;
mod undo;

pub use agent::{AgentContext, AgentExpression};
pub(crate) use fields::value_of;
pub use fields::{
    Fields, Malformed, encode_text, key_values, parse_decimal, parse_hex, parse_hex_bytes, parse_hex_path,
};
pub use file::{FileErrno, FileReply, FileStat, OpenFlags};
pub use frame::{
    Damage, Decoder, Frame, INTERRUPT, MAX_PAYLOAD, Role, encode_notification, encode_packet, encode_reply,
    fitting_prefix,
};
pub use redirect::{encode_redirects, parse_redirects};
pub use resume::{ResumeAction, ResumeKind};
pub use signal::SignalNumbering;
pub use stop::{StopCause, StopReply, ThreadStop};
pub use thread::{Selector, ThreadSpec};
pub use undo::{encode_call, encode_detour, parse_call, parse_detour};

/// The checksum of `qCRC`: CRC-32 with the most significant bit first, and not inverted at the end.
pub(crate) static GDB_CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_MPEG_2);
