//! Packets over a link, with acks, resends and logging, for either end.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use crate::codec::{self, Damage, Decoder, Frame, Role};
use crate::link::{Link, deadline_after};

/// How often one packet is sent again, so that two confused ends cannot keep each other busy.
const MAX_RESENDS: u32 = 10;
/// How much of a payload the log shows.
const LOGGED_BYTES: usize = 512;
const READ_SIZE: usize = 64 << 10;

/// Takes one line, free of control characters, for each packet.
pub type PacketLog = Box<dyn FnMut(&str)>;

/// What the peer sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Incoming {
    /// A request or a reply.
    Packet(Vec<u8>),
    /// A notification. Only a client gets them.
    Notification(Vec<u8>),
    /// A request to stop the program.
    Interrupt,
}

/// One end of a conversation.
///
/// Acks and damaged packets are dealt with here and never reach the caller. A server answers a damaged
/// packet with a NAK or an error, and carries on. After an error the connection is of no further use.
pub struct Connection {
    link: Link,
    role: Role,
    decoder: Decoder,
    read_buffer: Box<[u8]>,
    frames: VecDeque<Frame>,
    outgoing: Vec<u8>,
    acks: bool,
    /// The last packet and how often it may yet be resent, until the peer acknowledges it.
    unacknowledged: Option<(Vec<u8>, u32)>,
    write_timeout: Option<Duration>,
    log: Option<PacketLog>,
}

impl Connection {
    /// Starts a conversation, with acks on.
    pub fn new(link: Link, role: Role) -> Self {
        Self {
            link,
            role,
            decoder: Decoder::new(role),
            read_buffer: vec![0; READ_SIZE].into(),
            frames: VecDeque::new(),
            outgoing: Vec::new(),
            acks: true,
            unacknowledged: None,
            write_timeout: None,
            log: None,
        }
    }

    /// Turns acks off. Call it after sending or receiving the `OK` to `QStartNoAckMode`.
    pub fn stop_acks(&mut self) {
        self.acks = false;
        self.unacknowledged = None;
        self.decoder.accept_zero_checksum();
    }

    /// Whether packets are still acknowledged.
    pub(crate) fn uses_acks(&self) -> bool {
        self.acks
    }

    /// Limits how long the peer may refuse to take bytes. At first there is no limit.
    pub fn set_write_timeout(&mut self, timeout: Option<Duration>) {
        self.write_timeout = timeout;
    }

    /// Starts or stops logging.
    pub fn set_log(&mut self, log: Option<PacketLog>) {
        self.log = log;
    }

    /// Sends a packet now, after any that are queued.
    pub fn send(&mut self, payload: &[u8]) -> io::Result<()> {
        self.queue(payload);
        self.flush()
    }

    /// Holds a packet back until the next send, flush or wait for input.
    pub fn queue(&mut self, payload: &[u8]) {
        self.record("sent", payload);
        let start = self.outgoing.len();
        let encode = if self.role == Role::Server { codec::encode_reply } else { codec::encode_packet };
        encode(payload, &mut self.outgoing);
        if self.acks {
            self.unacknowledged = Some((self.outgoing[start..].to_vec(), MAX_RESENDS));
        }
    }

    /// Sends a notification, such as `Stop:T05...`.
    pub fn notify(&mut self, payload: &[u8]) -> io::Result<()> {
        self.record("notified", payload);
        codec::encode_notification(payload, &mut self.outgoing);
        self.flush()
    }

    /// Sends the interrupt byte.
    pub fn interrupt(&mut self) -> io::Result<()> {
        self.record("sent", &[codec::INTERRUPT]);
        self.outgoing.push(codec::INTERRUPT);
        self.flush()
    }

    /// Sends whatever is queued.
    pub fn flush(&mut self) -> io::Result<()> {
        let result = self.link.write(&self.outgoing, self.write_timeout);
        self.outgoing.clear();
        result
    }

    /// The next thing that the peer sent, or `None` once `wake` is readable or `timeout` has passed.
    ///
    /// Input is buffered, so before waiting on [`AsFd::as_fd`] elsewhere, call this with a zero
    /// timeout until it gives `None`.
    pub fn receive(
        &mut self,
        wake: Option<BorrowedFd<'_>>,
        timeout: Option<Duration>,
    ) -> io::Result<Option<Incoming>> {
        let deadline = deadline_after(timeout);
        let mut expired = false;
        loop {
            while let Some(frame) = self.frames.pop_front() {
                if let Some(incoming) = self.accept(frame)? {
                    return Ok(Some(incoming));
                }
            }
            self.flush()?;
            // Endless noise must not put the deadline off.
            if expired {
                return Ok(None);
            }
            let count = self.link.read(&mut self.read_buffer, wake, deadline)?;
            expired = count == 0 || deadline.is_some_and(|deadline| deadline <= std::time::Instant::now());
            self.frames.extend(self.read_buffer[..count].iter().filter_map(|&byte| self.decoder.push(byte)));
        }
    }

    fn accept(&mut self, frame: Frame) -> io::Result<Option<Incoming>> {
        match frame {
            Frame::Packet(payload) => {
                self.record("received", &payload);
                self.acknowledge()?;
                return Ok(Some(Incoming::Packet(payload)));
            }
            Frame::Notification(payload) => {
                self.record("notification", &payload);
                return Ok(Some(Incoming::Notification(payload)));
            }
            Frame::Interrupt => {
                self.record("received", &[codec::INTERRUPT]);
                return Ok(Some(Incoming::Interrupt));
            }
            Frame::Ack => self.unacknowledged = None,
            Frame::Nak => {
                if let Some((packet, resends @ 1..)) = &mut self.unacknowledged {
                    *resends -= 1;
                    self.outgoing.extend_from_slice(packet);
                }
            }
            Frame::Damaged(Damage::Checksum) if self.acks => self.outgoing.push(b'-'),
            Frame::Damaged(damage) => {
                self.record("refused", damage.to_string().as_bytes());
                if self.role == Role::Client {
                    return Err(io::Error::new(io::ErrorKind::InvalidData, damage));
                }
                self.acknowledge()?;
                self.queue(b"E01");
            }
            Frame::Http => {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "the other end speaks HTTP"));
            }
        }
        Ok(None)
    }

    fn acknowledge(&mut self) -> io::Result<()> {
        if !self.acks {
            return Ok(());
        }
        self.outgoing.push(b'+');
        match self.flush() {
            // A stub may hang up right after its last packet, which still counts.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result,
        }
    }

    fn record(&mut self, verb: &str, payload: &[u8]) {
        let Some(log) = &mut self.log else { return };
        match payload.split_at_checked(LOGGED_BYTES) {
            Some((shown, omitted)) if !omitted.is_empty() => {
                log(&format!("{verb}: {} [{} more bytes]", shown.escape_ascii(), omitted.len()));
            }
            _ => log(&format!("{verb}: {}", payload.escape_ascii())),
        }
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.link.as_fd()
    }
}
