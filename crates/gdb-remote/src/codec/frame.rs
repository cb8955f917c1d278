//! Framing: `$payload#sum`, acks, escapes and run-length encoding.

/// The most bytes that one payload may have, on the wire or decoded.
pub const MAX_PAYLOAD: usize = 4 << 20;

/// The byte that asks a server to stop its program. It travels outside any packet.
pub const INTERRUPT: u8 = 0x03;

const ESCAPE: u8 = b'}';
const ESCAPE_MASK: u8 = 0x20;
const REPEAT: u8 = b'*';
/// A repeat count is sent as this much more than itself.
const REPEAT_BIAS: u8 = 29;
/// The counts that are then sent as no byte with a meaning of its own.
const SAFE_REPEATS: std::ops::RangeInclusive<u8> = 17..=95;

/// Which end of a connection something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The debugger.
    Client,
    /// The stub.
    Server,
}

/// One unit of the byte stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    /// `+`
    Ack,
    /// `-`
    Nak,
    /// [`INTERRUPT`]
    Interrupt,
    /// A request or a reply.
    Packet(Vec<u8>),
    /// A `%` packet, which is never acknowledged.
    Notification(Vec<u8>),
    /// A packet that must not be acted on.
    Damaged(Damage),
    /// The stream opened as an HTTP request, so a web page may be writing it. Nothing follows.
    Http,
}

/// What is wrong with a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    /// The checksum does not match.
    #[error("a packet has a wrong checksum")]
    Checksum,
    /// It exceeds [`MAX_PAYLOAD`].
    #[error("a packet is longer than {MAX_PAYLOAD} bytes")]
    Oversized,
    /// An escape or a repeat count is incomplete.
    #[error("a packet has a broken escape or repeat count")]
    Encoding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// Nothing but this many capital letters has come, which may be an HTTP method.
    Opening(u8),
    Between,
    Payload,
    FirstDigit,
    SecondDigit(u8),
    Refused,
}

/// Cuts a byte stream into frames. Noise between them is skipped.
#[derive(Debug)]
pub struct Decoder {
    role: Role,
    state: State,
    payload: Vec<u8>,
    sum: u8,
    notification: bool,
    sum_optional: bool,
}

impl Decoder {
    /// A decoder for what `role` receives. Only replies may be run-length encoded or be notifications.
    pub fn new(role: Role) -> Self {
        let state = if role == Role::Server { State::Opening(0) } else { State::Between };
        Self { role, state, payload: Vec::new(), sum: 0, notification: false, sum_optional: false }
    }

    /// Accepts `#00` in place of a checksum, as LLDB's tools send it once acks are off.
    pub(crate) fn accept_zero_checksum(&mut self) {
        self.sum_optional = true;
    }

    /// Takes the next byte, and returns the frame that it completes.
    pub fn push(&mut self, byte: u8) -> Option<Frame> {
        match (self.state, byte) {
            (State::Refused, _) => {}
            (State::Opening(letters), b'A'..=b'Z') => self.state = State::Opening(letters.saturating_add(1)),
            (State::Opening(3..), b' ') => {
                self.state = State::Refused;
                return Some(Frame::Http);
            }
            (State::Opening(_), _) => {
                self.state = State::Between;
                return self.push(byte);
            }
            // `$` is escaped inside a payload, so it always starts afresh and drops a cut-off packet.
            (_, b'$') => self.begin(false),
            (State::Between, b'%') if self.role == Role::Client => self.begin(true),
            (State::Between, b'+') => return Some(Frame::Ack),
            (State::Between, b'-') => return Some(Frame::Nak),
            (State::Between, INTERRUPT) => return Some(Frame::Interrupt),
            (State::Between, _) => {}
            (State::Payload, b'#') => self.state = State::FirstDigit,
            (State::Payload, _) => {
                self.sum = self.sum.wrapping_add(byte);
                if self.payload.len() <= MAX_PAYLOAD {
                    self.payload.push(byte);
                }
            }
            (State::FirstDigit, _) => self.state = State::SecondDigit(byte),
            (State::SecondDigit(first), _) => {
                self.state = State::Between;
                return match (self.finish([first, byte]), self.notification) {
                    (Ok(payload), false) => Some(Frame::Packet(payload)),
                    (Ok(payload), true) => Some(Frame::Notification(payload)),
                    (Err(damage), false) => Some(Frame::Damaged(damage)),
                    (Err(_), true) => None,
                };
            }
        }
        None
    }

    fn begin(&mut self, notification: bool) {
        self.state = State::Payload;
        self.payload.clear();
        self.sum = 0;
        self.notification = notification;
    }

    fn finish(&mut self, digits: [u8; 2]) -> Result<Vec<u8>, Damage> {
        let mut sent = [0];
        hex::decode_to_slice(digits, &mut sent).map_err(|_| Damage::Checksum)?;
        if sent[0] != self.sum && !(self.sum_optional && sent[0] == 0) {
            return Err(Damage::Checksum);
        }
        if self.payload.len() > MAX_PAYLOAD {
            return Err(Damage::Oversized);
        }
        match self.role {
            Role::Client if self.payload.contains(&REPEAT) => unescape(&expand_runs(&self.payload)?),
            _ => unescape(&self.payload),
        }
    }
}

/// Runs repeat bytes of the wire, so they are expanded before escapes are undone.
fn expand_runs(wire: &[u8]) -> Result<Vec<u8>, Damage> {
    let mut expanded = Vec::with_capacity(wire.len());
    let mut bytes = wire.iter().copied();
    while let Some(byte) = bytes.next() {
        if byte != REPEAT {
            expanded.push(byte);
            continue;
        }
        let count = bytes.next().and_then(|count| count.checked_sub(REPEAT_BIAS));
        let (Some(count), Some(&repeated)) = (count, expanded.last()) else {
            return Err(Damage::Encoding);
        };
        expanded.resize(expanded.len() + usize::from(count), repeated);
        if expanded.len() > MAX_PAYLOAD {
            return Err(Damage::Oversized);
        }
    }
    Ok(expanded)
}

fn unescape(escaped: &[u8]) -> Result<Vec<u8>, Damage> {
    if !escaped.contains(&ESCAPE) {
        return Ok(escaped.to_vec());
    }
    let mut plain = Vec::with_capacity(escaped.len());
    let mut bytes = escaped.iter().copied();
    while let Some(byte) = bytes.next() {
        plain.push(if byte == ESCAPE { bytes.next().ok_or(Damage::Encoding)? ^ ESCAPE_MASK } else { byte });
    }
    Ok(plain)
}

fn needs_escape(byte: u8) -> bool {
    matches!(byte, b'$' | b'#' | ESCAPE | REPEAT)
}

/// The longest start of `data` that takes at most `room` bytes once escaped.
pub fn fitting_prefix(data: &[u8], room: usize) -> &[u8] {
    let mut used = 0;
    let overflow = data.iter().position(|&byte| {
        used += 1 + usize::from(needs_escape(byte));
        used > room
    });
    &data[..overflow.unwrap_or(data.len())]
}

/// Appends `$payload#sum` to `wire`.
pub fn encode_packet(payload: &[u8], wire: &mut Vec<u8>) {
    encode(b'$', payload, false, wire);
}

/// The same for a reply, which may be run-length encoded. That pays only in bulk, as when GDB writes a core file.
pub fn encode_reply(payload: &[u8], wire: &mut Vec<u8>) {
    const BULK: usize = 8 << 10;
    encode(b'$', payload, payload.len() >= BULK, wire);
}

/// Appends `%payload#sum` to `wire`.
pub fn encode_notification(payload: &[u8], wire: &mut Vec<u8>) {
    encode(b'%', payload, false, wire);
}

fn encode(lead: u8, mut payload: &[u8], has_runs: bool, wire: &mut Vec<u8>) {
    wire.push(lead);
    let start = wire.len();
    while let Some(&byte) = payload.split_off_first() {
        if needs_escape(byte) {
            wire.extend([ESCAPE, byte ^ ESCAPE_MASK]);
            continue;
        }
        wire.push(byte);
        let longest = if has_runs { usize::from(*SAFE_REPEATS.end()) } else { 0 };
        let repeats = payload.iter().take(longest).take_while(|&&next| next == byte).count() as u8;
        if SAFE_REPEATS.contains(&repeats) {
            wire.extend([REPEAT, repeats + REPEAT_BIAS]);
            payload = &payload[repeats.into()..];
        }
    }
    let sum = wire[start..].iter().fold(0u8, |sum, &byte| sum.wrapping_add(byte));
    wire.extend(format!("#{sum:02x}").bytes());
}
