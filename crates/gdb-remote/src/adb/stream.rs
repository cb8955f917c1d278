//! One connection to the adb server. A request is its length in four hexadecimal digits and then its text.

use std::io::{self, Read, Write};
use std::time::Duration;

use scry_target_api::{Error, Result};

use super::printable;
use crate::codec::parse_hex;
use crate::link::{Link, deadline_after};

pub(super) struct Stream {
    pub(super) link: Link,
    /// How long one read or write may wait.
    pub(super) timeout: Option<Duration>,
}

/// Why a connection broke.
pub(super) fn broken(source: io::Error) -> Error {
    Error::Os { context: "The connection through adb failed".into(), source }
}

pub(super) fn garbled() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the answer is not in adb's protocol")
}

impl Stream {
    /// Sends a request. The inner error is the reason that it was refused with.
    pub(super) fn request(&mut self, request: &str) -> Result<std::result::Result<(), String>> {
        let length = u16::try_from(request.len())
            .map_err(|_| Error::Other(format!("adb takes no request of over {} bytes.", u16::MAX)))?;
        self.write_all(format!("{length:04x}{request}").as_bytes()).map_err(broken)?;
        match &self.array().map_err(broken)? {
            b"OKAY" => Ok(Ok(())),
            b"FAIL" => Ok(Err(printable(&self.text()?))),
            _ => Err(broken(garbled())),
        }
    }

    /// A text that is framed as a request is.
    pub(super) fn text(&mut self) -> Result<Vec<u8>> {
        let length: u16 = parse_hex(&self.array::<4>().map_err(broken)?).map_err(|_| broken(garbled()))?;
        self.bytes(length.into()).map_err(broken)
    }

    pub(super) fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_exact(&mut bytes).map(|()| bytes)
    }

    pub(super) fn bytes(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read_exact(&mut bytes).map(|()| bytes)
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.link.read(buffer, None, deadline_after(self.timeout))? {
            0 => {
                let seconds = self.timeout.unwrap_or_default().as_secs_f64();
                Err(io::Error::new(io::ErrorKind::TimedOut, format!("no answer came in {seconds} seconds")))
            }
            count => Ok(count),
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.link.write(bytes, self.timeout).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
