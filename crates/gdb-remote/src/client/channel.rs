//! Requests and their replies, pipelined where the link allows it.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use scry_target_api::{Error, Progress, Result};

use crate::codec::{Fields, Role, StopReply, parse_hex_bytes};
use crate::link::{Link, deadline_after};
use crate::{Connection, Incoming, PacketLog};

/// How many requests may await their replies. Few enough that neither end's buffers fill both ways.
const WINDOW: usize = 64;
/// How many stop replies are kept that nobody asked for.
const MAX_UNSOLICITED: usize = 1 << 16;
/// GDB assumes as much of a stub that names no size.
const DEFAULT_PACKET_SIZE: usize = 400;

pub(crate) struct Channel {
    pub(crate) connection: Connection,
    /// The longest payload that the stub takes.
    pub(crate) packet_size: usize,
    /// Whether each request must wait for the reply to the one before.
    pub(crate) in_lockstep: bool,
    /// Whether the stub owes a stop reply, and so answers nothing else.
    pub(crate) busy: bool,
    /// Who hears how far the copying of a file is.
    pub(crate) progress: Option<Arc<dyn Progress>>,
    timeout: Option<Duration>,
    /// When the latest resume was sent.
    resumed_at: Instant,
    /// Requests that went ahead and whose replies are still to come: each in full if its reply is wanted.
    posted: VecDeque<Option<Vec<u8>>>,
    /// The replies to those.
    answers: HashMap<Vec<u8>, Vec<u8>>,
    /// Stop replies that came while another reply was due.
    pub(crate) unsolicited: VecDeque<Vec<u8>>,
    /// A stop notification that has not been acknowledged.
    pub(crate) notification: Option<Vec<u8>>,
    /// Why the link is of no more use.
    pub(super) failure: Option<String>,
}

impl Channel {
    pub(crate) fn new(link: Link, timeout: Option<Duration>, log: Option<PacketLog>) -> Self {
        let mut channel = Self {
            connection: Connection::new(link, Role::Client),
            packet_size: DEFAULT_PACKET_SIZE,
            in_lockstep: false,
            busy: false,
            progress: None,
            timeout,
            resumed_at: Instant::now(),
            posted: VecDeque::new(),
            answers: HashMap::new(),
            unsolicited: VecDeque::new(),
            notification: None,
            failure: None,
        };
        channel.configure(timeout, log);
        channel
    }

    pub(crate) fn configure(&mut self, timeout: Option<Duration>, log: Option<PacketLog>) {
        self.set_timeout(timeout);
        self.connection.set_log(log);
    }

    pub(crate) fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    pub(crate) fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.timeout = timeout;
        self.connection.set_write_timeout(timeout);
    }

    /// Turns acks off if the stub agrees.
    pub(crate) fn stop_acks(&mut self) -> Result<()> {
        if self.request("QStartNoAckMode")? == b"OK" {
            self.connection.stop_acks();
        }
        Ok(())
    }

    /// Sends a request and returns its reply.
    pub(crate) fn request(&mut self, request: impl AsRef<[u8]>) -> Result<Vec<u8>> {
        let request = request.as_ref();
        if self.posted.iter().flatten().any(|early| early == request) {
            self.settle()?;
        }
        match self.answer(request) {
            Some(answer) => Ok(answer),
            None => self.send(request).and_then(|()| self.reply()),
        }
    }

    /// The replies to several requests, in one round trip where that is safe.
    pub(crate) fn requests(&mut self, requests: &[impl AsRef<[u8]>]) -> Result<Vec<Vec<u8>>> {
        self.pipeline(requests, Self::reply)
    }

    /// The same, for requests that are answered with stop replies.
    pub(crate) fn request_stops(&mut self, requests: &[impl AsRef<[u8]>]) -> Result<Vec<Vec<u8>>> {
        self.pipeline(requests, Self::packet)
    }

    fn pipeline(
        &mut self,
        requests: &[impl AsRef<[u8]>],
        collect: fn(&mut Self) -> Result<Vec<u8>>,
    ) -> Result<Vec<Vec<u8>>> {
        let mut replies = Vec::with_capacity(requests.len());
        for (sent, request) in requests.iter().enumerate() {
            if sent - replies.len() >= self.window() {
                replies.push(collect(self)?);
            }
            self.send(request.as_ref())?;
        }
        while replies.len() < requests.len() {
            replies.push(collect(self)?);
        }
        Ok(replies)
    }

    /// Sends a request that is answered with `OK`. `feature` is what an empty reply means is missing.
    pub(crate) fn command(&mut self, request: impl AsRef<[u8]>, feature: &'static str) -> Result<()> {
        accepted(self.request(request)?, feature).map(drop)
    }

    /// Sends a request ahead of the next one, and ignores its reply.
    pub(crate) fn post(&mut self, request: impl AsRef<[u8]>) -> Result<()> {
        self.send(request.as_ref())?;
        self.posted.push_back(None);
        Ok(())
    }

    /// Sends a request ahead of the next one, and keeps the reply for when it is asked for.
    pub(crate) fn anticipate(&mut self, request: impl Into<Vec<u8>>) -> Result<()> {
        let request = request.into();
        self.send(&request)?;
        self.posted.push_back(Some(request));
        Ok(())
    }

    /// The reply to an anticipated request, if it has come.
    pub(crate) fn answer(&mut self, request: &[u8]) -> Option<Vec<u8>> {
        self.answers.remove(request)
    }

    /// Drops the anticipated replies, once they may no longer hold.
    pub(crate) fn forget_answers(&mut self) {
        self.answers.clear();
        self.posted.iter_mut().for_each(|request| *request = None);
    }

    /// Whether a request costs nothing more by going with others.
    pub(crate) fn pipelines(&self) -> bool {
        self.window() > 1
    }

    /// Sends a request that is answered with a stop reply, which is returned unread.
    pub(crate) fn request_stop(&mut self, request: impl AsRef<[u8]>) -> Result<Vec<u8>> {
        self.send(request.as_ref())?;
        self.packet()
    }

    /// Queues a request whose reply the caller collects.
    pub(crate) fn send(&mut self, request: &[u8]) -> Result<()> {
        self.check()?;
        if self.busy {
            return Err(Error::Other("The target is running, and answers nothing until it stops.".into()));
        }
        if self.posted.len() >= self.window() {
            self.settle()?;
        }
        self.connection.queue(request);
        Ok(())
    }

    /// Sends a request that lets the program run, and is answered only by its next stop.
    pub(crate) fn resume(&mut self, request: &str) -> Result<()> {
        // A stalled stub looks like a running program, unless it owes some answer at once.
        if self.pipelines() && self.posted.is_empty() {
            self.post("vMustReplyEmpty")?;
        }
        self.send(request.as_bytes())?;
        (self.busy, self.resumed_at) = (true, Instant::now());
        self.flush()
    }

    /// When the requests that went ahead of a resume must have been answered, if any has not been.
    pub(crate) fn answers_due(&self) -> Option<Instant> {
        self.resumed_at.checked_add(self.timeout.filter(|_| self.busy && !self.posted.is_empty())?)
    }

    /// The reply to the oldest request that was not posted.
    pub(crate) fn reply(&mut self) -> Result<Vec<u8>> {
        self.settle()?;
        self.plain_reply()
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.connection.flush().map_err(|error| self.fail(&error))
    }

    pub(crate) fn interrupt(&mut self) -> Result<()> {
        self.check()?;
        self.connection.interrupt().map_err(|error| self.fail(&error))
    }

    /// The next packet that answers no posted request. `None` at a notification, a wake-up or `deadline`.
    pub(crate) fn poll(
        &mut self,
        wake: Option<BorrowedFd<'_>>,
        deadline: Option<Instant>,
    ) -> Result<Option<Vec<u8>>> {
        loop {
            match self.receive(wake, deadline)? {
                Some(Incoming::Packet(reply)) if !self.posted.is_empty() && !is_stop_reply(&reply) => {
                    self.file(reply)
                }
                Some(Incoming::Packet(packet)) => return Ok(Some(packet)),
                _ => return Ok(None),
            }
        }
    }

    /// Gives the link up, since a reply that came after all would be taken for the next one.
    pub(crate) fn stalled(&mut self) -> Error {
        let seconds = self.timeout.unwrap_or_default().as_secs_f64();
        self.fail(&io::Error::other(format!("the server gave no answer in {seconds} seconds")))
    }

    fn window(&self) -> usize {
        // A stub that waits for an ack takes whatever else arrives for noise.
        if self.connection.uses_acks() || self.in_lockstep { 1 } else { WINDOW }
    }

    /// Collects the replies to posted requests.
    pub(crate) fn settle(&mut self) -> Result<()> {
        while !self.posted.is_empty() {
            let reply = self.plain_reply()?;
            self.file(reply);
        }
        Ok(())
    }

    fn file(&mut self, reply: Vec<u8>) {
        self.answers.extend(self.posted.pop_front().flatten().map(|request| (request, reply)));
    }

    fn plain_reply(&mut self) -> Result<Vec<u8>> {
        loop {
            let packet = self.next_packet()?;
            if !is_stop_reply(&packet) {
                return Ok(packet);
            }
            if self.unsolicited.len() >= MAX_UNSOLICITED {
                return Err(self.fail(&io::Error::other("the server sends stop replies without end")));
            }
            self.unsolicited.push_back(packet);
        }
    }

    /// Like [`Channel::reply`], where the reply may be a stop reply or output.
    pub(crate) fn packet(&mut self) -> Result<Vec<u8>> {
        self.settle()?;
        self.next_packet()
    }

    fn next_packet(&mut self) -> Result<Vec<u8>> {
        let deadline = deadline_after(self.timeout);
        loop {
            match self.receive(None, deadline)? {
                Some(Incoming::Packet(packet)) => return Ok(packet),
                Some(_) if deadline.is_none_or(|deadline| Instant::now() < deadline) => {}
                _ => return Err(self.stalled()),
            }
        }
    }

    fn receive(
        &mut self,
        wake: Option<BorrowedFd<'_>>,
        deadline: Option<Instant>,
    ) -> Result<Option<Incoming>> {
        self.check()?;
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let incoming = self.connection.receive(wake, timeout).map_err(|error| self.fail(&error))?;
        if let Some(Incoming::Notification(payload)) = &incoming {
            if let Some(stop) = payload.strip_prefix(b"Stop:") {
                self.notification = Some(stop.to_vec());
            } else if let Some(output) = payload.strip_prefix(b"Stdio:")
                && self.unsolicited.len() < MAX_UNSOLICITED
            {
                self.unsolicited.push_back(output.to_vec());
            }
        }
        Ok(incoming)
    }

    pub(super) fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), |why| Err(Error::Disconnected(why)))
    }

    fn fail(&mut self, error: &io::Error) -> Error {
        Error::Disconnected(self.failure.get_or_insert_with(|| error.to_string()).clone())
    }
}

fn is_stop_reply(packet: &[u8]) -> bool {
    packet != b"O" && StopReply::parse(packet).is_ok()
}

/// What an error reply says. It has a number, a text or both.
pub(crate) fn error_text(reply: &[u8]) -> Option<String> {
    let mut fields = Fields::new(reply.strip_prefix(b"E")?);
    let text = if fields.eat(".") {
        fields.rest().to_vec()
    } else {
        // Hexadecimal data can start with `E` too, but has an even length.
        let number = Some(fields.until(b';')).filter(|number| number.len() == 2)?;
        let described = parse_hex_bytes(fields.rest()).ok().filter(|text| !text.is_empty());
        described.unwrap_or_else(|| [b"remote failure reply E", number].concat())
    };
    Some(String::from_utf8_lossy(text.trim_ascii_end()).into_owned())
}

/// The reply, unless it is an error or the empty one by which a stub declines `feature`.
pub(crate) fn accepted(reply: Vec<u8>, feature: &'static str) -> Result<Vec<u8>> {
    match error_text(&reply) {
        Some(text) => Err(Error::Other(format!("The server refused {feature}: {text}"))),
        None if reply.is_empty() => Err(Error::Unsupported(feature)),
        None => Ok(reply),
    }
}
