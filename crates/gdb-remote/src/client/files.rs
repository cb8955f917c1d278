//! The client's side of `vFile`.

use std::fs::{self, File};
use std::io::{self, Read, Write};

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use scry_target_api::{Error, Result};

use super::channel::{Channel, accepted};
use crate::codec::{FileReply, Malformed, OpenFlags, encode_text, fitting_prefix};

/// The most that is read into memory.
const MAX_READ: u64 = 64 << 20;
/// The most that is downloaded, so that a device such as `/dev/zero` cannot fill the disk.
const MAX_DOWNLOAD: u64 = 32 << 30;
/// How many reads are in flight once a file has proved long.
const MAX_AHEAD: u64 = 32;
/// Room for `vFile:pwrite:fd,offset,`.
const WRITE_HEADER: usize = 40;
const FEATURE: &str = "file transfer";

/// The files of the machine that a server runs on.
pub struct RemoteFiles<'a>(pub(crate) &'a mut Channel);

pub(super) fn file_error(path: &Path) -> impl Fn(io::Error) -> Error {
    move |source| Error::Os { context: path.display().to_string(), source }
}

fn outcome(reply: Vec<u8>, path: &Path) -> Result<FileReply> {
    match FileReply::parse(&accepted(reply, FEATURE)?)? {
        FileReply::Failed(errno) => {
            Err(Error::Os { context: format!("Remote file {}", path.display()), source: errno.into() })
        }
        reply => Ok(reply),
    }
}

impl RemoteFiles<'_> {
    /// Copies `remote` to `local`, which is replaced only once all of it has come.
    pub fn get(&mut self, remote: &Path, local: &Path) -> Result<()> {
        let partial = local.with_added_extension(format!("{}.partial", std::process::id()));
        let mut file = File::create(&partial).map_err(file_error(local))?;
        let copied =
            self.copy(remote, MAX_DOWNLOAD + 1, |data| file.write_all(data).map_err(file_error(local)));
        let result = copied.and_then(|size| match size > MAX_DOWNLOAD {
            true => Err(file_error(remote)(io::ErrorKind::FileTooLarge.into())),
            false => file.sync_data().and_then(|()| fs::rename(&partial, local)).map_err(file_error(local)),
        });
        result.inspect_err(|_| drop(fs::remove_file(&partial)))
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
        let mut upload = || {
            let (mut offset, mut block) = (0, Vec::new());
            let block_size = self.0.packet_size as u64 * MAX_AHEAD;
            while (&mut file).take(block_size).read_to_end(&mut block).map_err(file_error(local))? > 0 {
                self.write(fd, offset, &block, remote)?;
                offset += block.len() as u64;
                block.clear();
            }
            Ok(())
        };
        upload().and(self.number(format!("vFile:close:{fd:x}"), remote).map(drop))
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
        self.read_start(remote, MAX_READ)
    }

    /// A file's first `length` bytes, or all that it has.
    pub(super) fn read_start(&mut self, remote: &Path, length: u64) -> Result<Vec<u8>> {
        let mut contents = Vec::new();
        self.copy(remote, length, |data| contents.write_all(data).map_err(file_error(remote)))?;
        Ok(contents)
    }

    fn number(&mut self, request: String, path: &Path) -> Result<u64> {
        match outcome(self.0.request(request)?, path)? {
            FileReply::Value(value) => Ok(value),
            _ => Err(Malformed("a file reply with no data").into()),
        }
    }

    fn open(&mut self, path: &Path, flags: OpenFlags, mode: u32) -> Result<u64> {
        let name = encode_text(path);
        self.number(format!("vFile:open:{name},{:x},{mode:x}", flags.0), path)
    }

    /// Hands `sink` the file's contents up to `limit`, and returns their size.
    fn copy(&mut self, path: &Path, limit: u64, mut sink: impl FnMut(&[u8]) -> Result<()>) -> Result<u64> {
        let fd = self.open(path, OpenFlags::READ, 0)?;
        // With half a packet each, replies fit however they are escaped, so the next offsets are known.
        let size = (self.0.packet_size as u64 / 2 - 8).min(limit);
        let mut copy = || {
            let (mut offset, mut ahead) = (0, 2);
            while offset < limit {
                let starts = (offset..limit).step_by(size as usize).take(ahead as usize);
                let requests: Vec<_> =
                    starts.map(|start| format!("vFile:pread:{fd:x},{size:x},{start:x}")).collect();
                ahead = MAX_AHEAD.min(ahead * 4);
                for reply in self.0.requests(&requests)? {
                    let data = match outcome(reply, path)? {
                        FileReply::Data(data) if !data.is_empty() => data,
                        _ => return Ok(offset),
                    };
                    sink(&data)?;
                    offset += data.len() as u64;
                    // A file of `/proc` comes in short pieces, and starts over if it is read out of order.
                    if data.len() as u64 != size {
                        ahead = 1;
                        break;
                    }
                }
            }
            Ok(offset)
        };
        let copied = copy();
        self.0.post(format!("vFile:close:{fd:x}"))?;
        copied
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
