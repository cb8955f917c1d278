//! Commands on a device, through version 2 of adb's shell protocol, which Android has had since 7.0.
//!
//! A packet is a kind, a little-endian length of four bytes, and the data. So a command's output, its
//! errors and its exit code stay apart, and no terminal alters a byte.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::thread;

use nix::sys::socket;
use scry_target_api::{Error, Result};

use super::stream::{Stream, broken, garbled};
use super::{Device, printable};
use crate::link::Link;

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const EXIT: u8 = 3;
/// adb's own limit on a packet.
const MAX_PACKET: usize = 1 << 20;
/// The most that is kept of what a command prints.
const MAX_TEXT: usize = 4096;

/// What a command that serves a link has written to its standard error.
#[derive(Clone, Debug, Default)]
pub struct Complaints(Arc<Mutex<Vec<u8>>>);

impl Complaints {
    /// All that came before the link last broke or answered.
    pub fn text(&self) -> String {
        self.0.lock().map(|bytes| printable(&bytes)).unwrap_or_default()
    }
}

/// `text` as one word of a shell command.
pub(super) fn quote(text: &str) -> Result<String> {
    let quoted = shlex::try_quote(text).map_err(|error| Error::Other(format!("{text:?}: {error}")))?;
    Ok(quoted.into_owned())
}

fn keep(text: &mut Vec<u8>, data: &[u8]) {
    text.extend(data.iter().take(MAX_TEXT - text.len()));
}

fn read_packet(stream: &mut Stream) -> io::Result<(u8, Vec<u8>)> {
    let [kind, length @ ..] = stream.array::<5>()?;
    match u32::from_le_bytes(length) as usize {
        length @ ..=MAX_PACKET => Ok((kind, stream.bytes(length)?)),
        _ => Err(garbled()),
    }
}

impl Device {
    fn open_shell(&self, command: &str) -> Result<Stream> {
        self.open(&format!("shell,v2,raw:{command}"))?.map_err(|why| {
            Error::Other(format!(
                "The device {} gives no shell (adb says: {why}).  Scry needs Android 7.0 or later.",
                self.serial()
            ))
        })
    }

    /// Runs a command to its end, and gives its output. If it fails, the inner error is what it complained of.
    pub(super) fn run(&self, command: &str) -> Result<std::result::Result<String, String>> {
        let mut stream = self.open_shell(command)?;
        let (mut output, mut errors) = (Vec::new(), Vec::new());
        loop {
            match read_packet(&mut stream).map_err(broken)? {
                (STDOUT, data) => keep(&mut output, &data),
                (STDERR, data) => keep(&mut errors, &data),
                (EXIT, code) if code == [0] => return Ok(Ok(printable(&output))),
                (EXIT, _) => return Ok(Err(printable(&[errors, output].join(&b' ')))),
                _ => return Err(broken(garbled())),
            }
        }
    }

    /// Starts a command whose standard input and output are the link. Closing that hangs the command up.
    pub(super) fn spawn(&self, command: &str) -> Result<(Link, Complaints)> {
        let shell = self.open_shell(command)?.link;
        let complaints = Complaints::default();
        let relay = || {
            let (ours, theirs) = UnixStream::pair()?;
            let sender = Stream { link: Link::from_fd(shell.as_fd().try_clone_to_owned()?)?, timeout: None };
            let (input, complaints) = (theirs.try_clone()?, complaints.clone());
            thread::Builder::new().spawn(move || send_input(input, sender))?;
            let receiver = Stream { link: shell, timeout: None };
            thread::Builder::new().spawn(move || receive_output(receiver, theirs, &complaints))?;
            Link::from_fd(ours.into())
        };
        Ok((relay().map_err(broken)?, complaints))
    }
}

fn send_input(mut input: UnixStream, mut shell: Stream) {
    let mut data = vec![0; MAX_PACKET / 16];
    loop {
        let count = match input.read(&mut data) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => break,
            Ok(count) => count,
        };
        if shell.write_all(&[&[STDIN][..], &(count as u32).to_le_bytes(), &data[..count]].concat()).is_err() {
            // The other thread finds the stream's end too, after the command's last words.
            return;
        }
    }
    let _ = socket::shutdown(shell.link.as_fd().as_raw_fd(), socket::Shutdown::Both);
}

fn receive_output(mut shell: Stream, mut output: UnixStream, complaints: &Complaints) {
    loop {
        match read_packet(&mut shell) {
            Ok((STDOUT, data)) if output.write_all(&data).is_ok() => {}
            Ok((STDERR, data)) => complaints.0.lock().iter_mut().for_each(|text| keep(text, &data)),
            _ => break,
        }
    }
    let _ = output.shutdown(Shutdown::Both);
}
