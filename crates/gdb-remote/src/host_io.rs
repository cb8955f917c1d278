//! The server's side of `vFile`: a client's access to this machine's files.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

use crate::codec::{Fields, FileReply, FileStat, MAX_PAYLOAD, Malformed, OpenFlags, parse_hex_path};

/// The most that one read returns, so that its reply fits a packet however it is escaped.
const MAX_READ: usize = MAX_PAYLOAD / 4;

impl From<Malformed> for io::Error {
    fn from(malformed: Malformed) -> Self {
        io::Error::new(io::ErrorKind::InvalidInput, malformed)
    }
}

/// The files that one client has open. It can reach no other descriptor of the server's.
#[derive(Debug, Default)]
pub struct HostIo {
    files: HashMap<RawFd, File>,
    /// The root of the process chosen with `vFile:setfs`, if it sees other files than we do.
    root: Option<PathBuf>,
    /// What relative paths start from, if not the server's own directory.
    pub(crate) directory: Option<PathBuf>,
}

impl HostIo {
    /// The reply to a `vFile` request, or `None` if `packet` is not one that is known.
    pub fn handle(&mut self, packet: &[u8]) -> Option<Vec<u8>> {
        let mut fields = Fields::new(packet.strip_prefix(b"vFile:")?);
        let reply = match fields.until(b':') {
            b"open" => self.open(fields),
            b"close" => self.close(fields),
            b"pread" => self.read(fields),
            b"pwrite" => self.write(fields),
            b"setfs" => self.choose_root(fields),
            b"symlink" => self.symlink(fields),
            b"fstat" => self.file(&mut fields).and_then(File::metadata).map(status),
            b"stat" => self.path(&mut fields).and_then(fs::metadata).map(status),
            b"lstat" => self.path(&mut fields).and_then(fs::symlink_metadata).map(status),
            b"size" => self.number(fields, Metadata::len),
            b"mode" => self.number(fields, |metadata| (metadata.mode() & 0o7777).into()),
            b"unlink" => self.path(&mut fields).and_then(fs::remove_file).map(|()| FileReply::Value(0)),
            b"readlink" => self
                .path(&mut fields)
                .and_then(fs::read_link)
                .map(|target| FileReply::Data(target.into_os_string().into_vec())),
            // LLDB's last two have replies of their own form.
            b"exists" => {
                let exists = self.path(&mut fields).is_ok_and(|path| path.exists());
                return Some(format!("F,{}", u8::from(exists)).into());
            }
            b"MD5" => {
                let digest = self.path(&mut fields).and_then(|path| md5_of(&path));
                return Some(digest.map_or("F,x".into(), |digest| md5_reply(digest).into()));
            }
            _ => return None,
        };
        Some(reply.unwrap_or_else(|error| FileReply::Failed(error.into())).encode())
    }

    /// Where this machine has the file that the client calls `path`.
    fn resolve(&self, path: PathBuf) -> PathBuf {
        match (path.strip_prefix("/"), &self.root, &self.directory) {
            (Ok(inside), Some(root), _) => root.join(inside),
            (Err(_), _, Some(directory)) => directory.join(path),
            _ => path,
        }
    }

    fn path(&self, fields: &mut Fields<'_>) -> io::Result<PathBuf> {
        Ok(self.resolve(parse_hex_path(fields.until(b','))?))
    }

    fn file(&self, fields: &mut Fields<'_>) -> io::Result<&File> {
        Ok(self.files.get(&fields.hex(b',')?).ok_or(Errno::EBADF)?)
    }

    fn number(&self, mut fields: Fields<'_>, pick: fn(&Metadata) -> u64) -> io::Result<FileReply> {
        Ok(FileReply::Value(pick(&self.path(&mut fields)?.metadata()?)))
    }

    fn open(&mut self, mut fields: Fields<'_>) -> io::Result<FileReply> {
        let path = self.path(&mut fields)?;
        let flags = OpenFlags(fields.hex(b',')?).to_host().ok_or(Errno::EINVAL)?;
        let flags = OFlag::from_bits_retain(flags) | OFlag::O_CLOEXEC | OFlag::O_NOCTTY;
        let file = File::from(open(&path, flags, Mode::from_bits_truncate(fields.hex(b',')?))?);
        let fd = file.as_raw_fd();
        self.files.insert(fd, file);
        Ok(FileReply::Value(fd.unsigned_abs().into()))
    }

    fn close(&mut self, mut fields: Fields<'_>) -> io::Result<FileReply> {
        self.files.remove(&fields.hex(b',')?).ok_or(Errno::EBADF)?;
        Ok(FileReply::Value(0))
    }

    fn read(&self, mut fields: Fields<'_>) -> io::Result<FileReply> {
        let file = self.file(&mut fields)?;
        let mut data = vec![0; MAX_READ.min(fields.hex(b',')?)];
        let count = file.read_at(&mut data, fields.hex(b',')?)?;
        data.truncate(count);
        Ok(FileReply::Data(data))
    }

    fn write(&self, mut fields: Fields<'_>) -> io::Result<FileReply> {
        let file = self.file(&mut fields)?;
        let offset = fields.hex(b',')?;
        Ok(FileReply::Value(file.write_at(fields.rest(), offset)? as u64))
    }

    fn symlink(&self, mut fields: Fields<'_>) -> io::Result<FileReply> {
        let target = parse_hex_path(fields.until(b','))?;
        std::os::unix::fs::symlink(target, self.path(&mut fields)?)?;
        Ok(FileReply::Value(0))
    }

    fn choose_root(&mut self, mut fields: Fields<'_>) -> io::Result<FileReply> {
        let pid: u32 = fields.hex(b',')?;
        let mounts = |process: &str| fs::read_link(format!("/proc/{process}/ns/mnt"));
        let differs = mounts(&pid.to_string()).is_ok_and(|theirs| Some(theirs) != mounts("self").ok());
        self.root = differs.then(|| format!("/proc/{pid}/root").into());
        Ok(FileReply::Value(0))
    }
}

fn status(metadata: Metadata) -> FileReply {
    FileReply::Data(FileStat::from(metadata).encode())
}

impl From<Metadata> for FileStat {
    fn from(metadata: Metadata) -> FileStat {
        FileStat {
            dev: metadata.dev(),
            ino: metadata.ino(),
            mode: metadata.mode().into(),
            nlink: metadata.nlink(),
            uid: metadata.uid().into(),
            gid: metadata.gid().into(),
            rdev: metadata.rdev(),
            size: metadata.size(),
            blksize: metadata.blksize(),
            blocks: metadata.blocks(),
            atime: metadata.atime() as u64,
            mtime: metadata.mtime() as u64,
            ctime: metadata.ctime() as u64,
        }
    }
}

pub(crate) fn md5_of(path: &Path) -> io::Result<md5::Digest> {
    let file = File::open(path)?;
    // A device such as /dev/zero has no length, and no end either.
    let length = file.metadata()?.len();
    let mut context = md5::Context::new();
    io::copy(&mut file.take(length), &mut context)?;
    Ok(context.finalize())
}

/// LLDB takes the digest for two little-endian numbers.
pub(crate) fn md5_reply(digest: md5::Digest) -> String {
    let number = u128::from_le_bytes(digest.0);
    format!("F,{:016x}{:016x}", number as u64, number >> 64)
}
