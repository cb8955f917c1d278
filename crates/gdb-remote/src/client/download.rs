//! Reading a file of the stub's machine, many requests at a time.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use scry_target_api::{Result, Task};

use super::channel::Channel;
use super::files::{MAX_PIECE, RemoteFiles, file_error, next_batch, outcome, task_name};
use crate::codec::{FileReply, FileStat, OpenFlags};

/// The most that is downloaded, so that a device such as `/dev/zero` cannot fill the disk.
const MAX_DOWNLOAD: u64 = 32 << 30;

/// A file that is open for reading.
pub(super) struct OpenFile<'a> {
    channel: &'a mut Channel,
    fd: u64,
    path: &'a Path,
    /// The bytes that count, where the file is an archive and one entry is meant.
    entry: Option<Range<u64>>,
}

impl RemoteFiles<'_> {
    /// Opens a file, or the entry that Android calls `ARCHIVE!/ENTRY`, for as long as `work` takes.
    pub(super) fn with_file<T>(
        &mut self,
        path: &Path,
        work: impl FnOnce(&mut OpenFile<'_>) -> Result<T>,
    ) -> Result<T> {
        let opened = self.open(path, OpenFlags::READ, 0).map(|fd| (fd, None));
        #[cfg(feature = "android")]
        let opened: Result<_> = opened.or_else(|error| {
            let (archive, name) = super::archive::split(path).ok_or(error)?;
            let fd = self.open(archive, OpenFlags::READ, 0)?;
            let file = &mut OpenFile { channel: self.0, fd, path: archive, entry: None };
            Ok((fd, Some(super::archive::locate(file, archive, name))))
        });
        let (fd, entry): (u64, Option<Result<_>>) = opened?;
        let result =
            entry.transpose().and_then(|entry| work(&mut OpenFile { channel: self.0, fd, path, entry }));
        self.0.post(format!("vFile:close:{fd:x}"))?;
        result
    }
}

impl OpenFile<'_> {
    /// Its length, if the stub tells.
    pub(super) fn size(&mut self) -> Result<Option<u64>> {
        if let Some(entry) = &self.entry {
            return Ok(Some(entry.end - entry.start));
        }
        Ok(match outcome(self.channel.request(format!("vFile:fstat:{:x}", self.fd))?, self.path) {
            // The files of `/proc` claim to be empty.
            Ok(FileReply::Data(status)) => {
                FileStat::parse(&status).ok().map(|it| it.size).filter(|&it| it > 0)
            }
            _ => None,
        })
    }

    /// The bytes that it has in `range`.
    pub(super) fn read_part(&mut self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut contents = Vec::new();
        self.copy(range, |data| {
            contents.extend(data);
            Ok(())
        })?;
        Ok(contents)
    }

    /// Copies it to `local`, which is replaced only once all of it has come.
    pub(super) fn save(&mut self, local: &Path) -> Result<()> {
        let progress = self.channel.progress.clone();
        let task = Task::start(progress.as_deref(), task_name("Downloading", self.path), self.size()?);
        task.advance(0)?;
        let partial = local.with_added_extension(format!("{}.partial", std::process::id()));
        let mut file = File::create(&partial).map_err(file_error(local))?;
        let mut done = 0;
        let copied = self.copy(0..MAX_DOWNLOAD + 1, |data| {
            file.write_all(data).map_err(file_error(local))?;
            done += data.len() as u64;
            task.advance(done)
        });
        let result = copied.and_then(|()| match done > MAX_DOWNLOAD {
            true => Err(file_error(self.path)(io::ErrorKind::FileTooLarge.into())),
            false => file.sync_data().and_then(|()| fs::rename(&partial, local)).map_err(file_error(local)),
        });
        result.inspect_err(|_| drop(fs::remove_file(&partial)))
    }

    /// Hands `sink` the bytes that it has in `range`.
    fn copy(&mut self, range: Range<u64>, mut sink: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let Range { start, end } = self.entry.clone().unwrap_or(0..u64::MAX);
        let (mut offset, end) = (start.saturating_add(range.start), start.saturating_add(range.end).min(end));
        // With half a packet each, replies fit however they are escaped, so the next offsets are known.
        let piece = MAX_PIECE.min(self.channel.packet_size as u64 / 2 - 8);
        let size_at = |offset: u64| piece.min(end - offset);
        let mut ahead = 2;
        while offset < end {
            let starts = (offset..end).step_by(piece as usize).take(ahead as usize);
            let requests: Vec<_> = starts
                .map(|start| format!("vFile:pread:{:x},{:x},{start:x}", self.fd, size_at(start)))
                .collect();
            let started = Instant::now();
            let replies = self.channel.requests(&requests)?;
            ahead = next_batch(ahead, started);
            for reply in replies {
                let wanted = size_at(offset);
                let mut data = match outcome(reply, self.path)? {
                    FileReply::Data(data) if !data.is_empty() => data,
                    _ => return Ok(()),
                };
                data.truncate(wanted as usize);
                sink(&data)?;
                offset += data.len() as u64;
                // A file of `/proc` comes in short pieces, and starts over if it is read out of order.
                if data.len() as u64 != wanted {
                    ahead = 1;
                    break;
                }
            }
        }
        Ok(())
    }
}
