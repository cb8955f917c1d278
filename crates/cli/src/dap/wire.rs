//! The protocol's framing: JSON bodies, each after a `Content-Length` header.

use std::io::{self, BufRead, Read, Write};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::{Value, json};

/// Far above any real request, of which the largest write memory.
const MAX_BODY: u64 = 64 << 20;
const MAX_HEADER_LINE: u64 = 1024;

/// What came from the client.
#[derive(Debug, PartialEq)]
pub(super) enum Frame {
    Message(Value),
    /// Something that is no message, and why not. The next message can still be found.
    Malformed(String),
    /// The client has gone, or is no debugging client.
    End,
}

pub(super) fn read_frame(input: &mut impl BufRead) -> io::Result<Frame> {
    let mut length = None;
    let mut has_header = false;
    loop {
        let mut line = Vec::new();
        if input.take(MAX_HEADER_LINE).read_until(b'\n', &mut line)? == 0 {
            return Ok(Frame::End);
        }
        let line = String::from_utf8_lossy(&line).trim().to_ascii_lowercase();
        // A web page can make a browser post to a local port, with a body that looks like a request.
        if line.ends_with(" http/1.1") || line.starts_with("host:") {
            return Ok(Frame::End);
        }
        // After a length that was too short, the rest of that body precedes the header.
        if let Some((_, number)) = line.rsplit_once("content-length:") {
            length = number.trim().parse::<u64>().ok();
        } else if line.is_empty() && has_header {
            break;
        }
        has_header |= !line.is_empty();
    }
    let length = match length {
        None => return Ok(Frame::Malformed("A message has no valid Content-Length header.".into())),
        Some(length) if length > MAX_BODY => {
            return Ok(Frame::Malformed(format!(
                "A message of {length} bytes is over the limit of {MAX_BODY}."
            )));
        }
        Some(length) => length,
    };
    let mut body = Vec::new();
    if input.take(length).read_to_end(&mut body)? as u64 != length {
        return Ok(Frame::End);
    }
    Ok(serde_json::from_slice(&body)
        .map_or_else(|error| Frame::Malformed(format!("A message is not JSON: {error}.")), Frame::Message))
}

/// The way to the client. Its clones are the same way, and any thread may send.
#[derive(Clone)]
pub(super) struct Client(Arc<Mutex<Outgoing>>);

struct Outgoing {
    stream: Box<dyn Write + Send>,
    sent: u64,
}

impl Client {
    pub(super) fn new(stream: Box<dyn Write + Send>) -> Client {
        Client(Arc::new(Mutex::new(Outgoing { stream, sent: 0 })))
    }

    pub(super) fn event(&self, event: &str, body: Value) {
        self.send(json!({"type": "event", "event": event, "body": body}));
    }

    pub(super) fn output(&self, category: &str, text: &str) {
        self.event("output", json!({"category": category, "output": text}));
    }

    pub(super) fn request(&self, command: &str, arguments: Value) {
        self.send(json!({"type": "request", "command": command, "arguments": arguments}));
    }

    pub(super) fn respond(&self, seq: i64, command: &str, result: Result<Value, String>) {
        let mut response =
            json!({"type": "response", "request_seq": seq, "command": command, "success": result.is_ok()});
        match result {
            Ok(body) => response["body"] = body,
            Err(message) => (response["message"], response["body"]) = (message.into(), json!({})),
        }
        self.send(response);
    }

    fn send(&self, mut message: Value) {
        drop_nulls(&mut message);
        let mut outgoing = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        outgoing.sent += 1;
        message["seq"] = outgoing.sent.into();
        let body = message.to_string();
        let frame = format!("Content-Length: {}\r\n\r\n{body}", body.len());
        if outgoing.stream.write_all(frame.as_bytes()).is_err() {
            crate::signals::request_exit(libc::SIGPIPE);
        }
    }
}

/// The protocol's optional fields are left out, never null. A null `dataId` is its one exception.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, field| !field.is_null() || name == "dataId");
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(mut input: &[u8]) -> Vec<Frame> {
        std::iter::from_fn(|| read_frame(&mut input).ok().filter(|frame| *frame != Frame::End)).collect()
    }

    #[test]
    fn the_next_message_is_found_after_a_bad_one() {
        for bad in [
            "Content-Length: 2\r\n\r\n{\"a\": 1}",
            "Content-Length: x\r\n\r\n{}",
            "Content-Length: 99999999999\r\n\r\n",
        ] {
            let read = frames(format!("{bad}Content-Length: 3\r\n\r\n[1]").as_bytes());
            assert!(
                matches!(&read[..], [Frame::Malformed(_), Frame::Message(next)] if *next == json!([1])),
                "{read:?}"
            );
        }
    }

    #[test]
    fn a_browser_is_not_listened_to() {
        assert_eq!(frames(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}"), []);
    }
}
