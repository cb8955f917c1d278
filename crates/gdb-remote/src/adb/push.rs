//! Copying a file to a device with adb's `sync:` service, whose frames are a tag and a little-endian number.

use std::io::Write;

use scry_target_api::{Error, Result, Task};

use super::stream::{Stream, broken, garbled};
use super::{Device, printable};

/// The most that a frame may hold.
const MAX_DATA: usize = 64 << 10;
const EXECUTABLE_FILE: u32 = 0o100_755;

fn send(stream: &mut Stream, tag: &[u8; 4], data: &[u8]) -> std::io::Result<()> {
    stream.write_all(&[tag, &(data.len() as u32).to_le_bytes(), data].concat())
}

impl Device {
    /// Makes `remote` a program with these contents. The device removes a file that was left unfinished.
    pub(super) fn push(&self, contents: &[u8], remote: &str, task: &Task<'_>) -> Result<()> {
        let refusal =
            |why| Error::Other(format!("Cannot write {remote} on the device {}: {why}", self.serial()));
        let mut stream = self.open("sync:")?.map_err(refusal)?;
        let mut sent = send(&mut stream, b"SEND", format!("{remote},{EXECUTABLE_FILE}").as_bytes());
        for (index, piece) in contents.chunks(MAX_DATA).enumerate() {
            task.advance((index * MAX_DATA) as u64)?;
            sent = sent.and_then(|()| send(&mut stream, b"DATA", piece));
        }
        // The number in this frame is the time of modification, which nothing looks at.
        let sent = sent.and_then(|()| send(&mut stream, b"DONE", &[]));
        // A device that refuses may hang up at once, and its reason says more than the failed write.
        let [a, b, c, d, length @ ..] =
            stream.array::<8>().map_err(|error| broken(sent.err().unwrap_or(error)))?;
        match (&[a, b, c, d], u32::from_le_bytes(length) as usize) {
            (b"OKAY", _) => send(&mut stream, b"QUIT", &[]).map_err(broken),
            (b"FAIL", length @ ..=MAX_DATA) => {
                Err(refusal(printable(&stream.bytes(length).map_err(broken)?)))
            }
            _ => Err(broken(garbled())),
        }
    }
}
