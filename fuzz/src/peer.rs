//! The fuzzer's end of a gdb-remote link.

use std::io::{BufReader, Bytes, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use scry_gdb_remote::codec::{Decoder, Frame, Role};

pub(crate) struct Peer<'a> {
    link: &'a UnixStream,
    incoming: Bytes<BufReader<&'a UnixStream>>,
    decoder: Decoder,
}

impl Peer<'_> {
    pub(crate) fn new(link: &UnixStream, role: Role, patience: Duration) -> Peer<'_> {
        link.set_read_timeout(Some(patience)).and(link.set_write_timeout(Some(patience))).unwrap();
        Peer { link, incoming: BufReader::new(link).bytes(), decoder: Decoder::new(role) }
    }

    /// The other end may have gone, which the next `receive` shows.
    pub(crate) fn write(&mut self, bytes: &[u8]) {
        let _ = self.link.write_all(bytes);
    }

    /// Sends a payload as it is, so that its escapes and repeat counts are the input's.
    pub(crate) fn send(&mut self, opening: u8, payload: &[u8]) {
        let checksum = format!("#{:02x}", payload.iter().copied().fold(0, u8::wrapping_add));
        self.write(&[&[opening], payload, checksum.as_bytes()].concat());
    }

    /// The next packet or interrupt, or `None` after a silence. What Scry sends must be well formed.
    pub(crate) fn receive(&mut self) -> Option<Vec<u8>> {
        loop {
            match self.decoder.push(self.incoming.next()?.ok()?) {
                Some(Frame::Packet(payload)) => return Some(payload),
                Some(Frame::Interrupt) => return Some(vec![scry_gdb_remote::codec::INTERRUPT]),
                Some(Frame::Damaged(damage)) => panic!("{damage}"),
                _ => {}
            }
        }
    }
}
