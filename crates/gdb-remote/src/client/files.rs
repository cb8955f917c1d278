//! The client's side of `vFile`.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use scry_target_api::{Error, Progress, Result, Task};

use super::channel::{Channel, accepted};
use crate::codec::{FileReply, Malformed, OpenFlags, encode_text, fitting_prefix};

/// The most that is read into memory.
const MAX_READ: u64 = 64 << 20;
/// The most that one request moves, so that a slow link answers it within the timeout.
pub(super) const MAX_PIECE: u64 = 64 << 10;
/// How many requests are in flight once a file has proved long, and the link fast.
const MAX_AHEAD: u64 = 64;
/// How long those should take at most, since only between them can a transfer be cancelled.
const BATCH_TIME: Duration = Duration::from_millis(400);
/// Room for `vFile:pwrite:fd,offset,`.
const WRITE_HEADER: usize = 40;
const FEATURE: &str = "file transfer";

/// The files of the machine that a server runs on.
pub struct RemoteFiles<'a>(pub(crate) &'a mut Channel);

pub(super) fn file_error(path: &Path) -> impl Fn(io::Error) -> Error {
    move |source| Error::Os { context: path.display().to_string(), source }
}

pub(super) fn outcome(reply: Vec<u8>, path: &Path) -> Result<FileReply> {
    match FileReply::parse(&accepted(reply, FEATURE)?)? {
        FileReply::Failed(errno) => {
            Err(Error::Os { context: format!("Remote file {}", path.display()), source: errno.into() })
        }
        reply => Ok(reply),
    }
}

/// How many requests to send together, after `ahead` of them that were sent at `started`.
pub(super) fn next_batch(ahead: u64, started: Instant) -> u64 {
    let fitting = u128::from(ahead) * BATCH_TIME.as_micros() / started.elapsed().as_micros().max(1);
    fitting.clamp(1, MAX_AHEAD.min(ahead * 4).into()) as u64
}

/// What a transfer is called while it lasts.
pub(crate) fn task_name(verb: &str, path: &Path) -> String {
    format!("{verb} {}", path.file_name().unwrap_or_default().display())
}

impl RemoteFiles<'_> {
    /// Chooses who hears how far each transfer of this connection is, and can cancel it.
    pub fn set_progress(&mut self, progress: Option<Arc<dyn Progress>>) {
        self.0.progress = progress;
    }

    /// Copies `remote` to `local`, which is replaced only once all of it has come.
    pub fn get(&mut self, remote: &Path, local: &Path) -> Result<()> {
        self.with_file(remote, |file| file.save(local))
    }

    /// Copies `local` to `remote`. A new file gets the same permissions.
    pub fn put(&mut self, local: &Path, remote: &Path) -> Result<()> {
        let mut file = File::open(local).map_err(file_error(local))?;
        let metadata = file.metadata().map_err(file_error(local))?;
        if metadata.is_dir() {
            return Err(file_error(local)(io::ErrorKind::IsADirectory.into()));
        }
        let flags = OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::TRUNCATE;
        let fd = self.open(remote, flags, metadata.permissions().mode() & 0o777)?;
        let progress = self.0.progress.clone();
        let task = Task::start(progress.as_deref(), task_name("Sending", local), Some(metadata.len()));
        let piece = MAX_PIECE.min(self.0.packet_size as u64);
        let mut upload = || {
            let (mut offset, mut ahead, mut block) = (0, 2, Vec::new());
            while (&mut file).take(piece * ahead).read_to_end(&mut block).map_err(file_error(local))? > 0 {
                task.advance(offset)?;
                let started = Instant::now();
                self.write(fd, offset, &block, remote)?;
                (offset, ahead) = (offset + block.len() as u64, next_batch(ahead, started));
                block.clear();
            }
            Ok(())
        };
        let uploaded = upload().and(self.number(format!("vFile:close:{fd:x}"), remote).map(drop));
        if matches!(uploaded, Err(Error::Cancelled)) {
            // Half a program must not be taken for the program.
            self.delete(remote)?;
        }
        uploaded
    }

    /// Removes a file.
    pub fn delete(&mut self, remote: &Path) -> Result<()> {
        self.number(format!("vFile:unlink:{}", encode_text(remote)), remote).map(drop)
    }

    pub(super) fn read_link(&mut self, remote: &Path) -> Result<Vec<u8>> {
        match outcome(self.0.request(format!("vFile:readlink:{}", encode_text(remote)))?, remote)? {
            FileReply::Data(target) => Ok(target),
            _ => Err(Malformed("a link's target").into()),
        }
    }

    /// All of a small file.
    pub(super) fn read(&mut self, remote: &Path) -> Result<Vec<u8>> {
        self.with_file(remote, |file| file.read_part(0..MAX_READ))
    }

    fn number(&mut self, request: String, path: &Path) -> Result<u64> {
        match outcome(self.0.request(request)?, path)? {
            FileReply::Value(value) => Ok(value),
            _ => Err(Malformed("a file reply with no data").into()),
        }
    }

    pub(super) fn open(&mut self, path: &Path, flags: OpenFlags, mode: u32) -> Result<u64> {
        let name = encode_text(path);
        self.number(format!("vFile:open:{name},{:x},{mode:x}", flags.0), path)
    }

    fn write(&mut self, fd: u64, mut offset: u64, mut data: &[u8], path: &Path) -> Result<()> {
        while !data.is_empty() {
            let (mut lengths, mut requests, mut done) = (Vec::new(), Vec::new(), 0);
            while done < data.len() {
                let piece = fitting_prefix(&data[done..], self.0.packet_size - WRITE_HEADER);
                requests.push(
                    [format!("vFile:pwrite:{fd:x},{:x},", offset + done as u64).as_bytes(), piece].concat(),
                );
                lengths.push(piece.len() as u64);
                done += piece.len();
            }
            for (reply, length) in self.0.requests(&requests)?.into_iter().zip(lengths) {
                let written = match outcome(reply, path)? {
                    FileReply::Value(written) if (1..=length).contains(&written) => written,
                    _ => return Err(file_error(path)(io::ErrorKind::WriteZero.into())),
                };
                (offset, data) = (offset + written, &data[written as usize..]);
                if written < length {
                    break;
                }
            }
        }
        Ok(())
    }
}
