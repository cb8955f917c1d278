//! The data of `vFile`: error numbers, open flags, `struct stat` and `F` replies.

use std::io;
use std::ops::BitOr;

use super::{Fields, Malformed};

/// The protocol's number for each host error that it knows.
const ERRNOS: [(u32, i32); 21] = [
    (1, libc::EPERM),
    (2, libc::ENOENT),
    (4, libc::EINTR),
    (5, libc::EIO),
    (9, libc::EBADF),
    (13, libc::EACCES),
    (14, libc::EFAULT),
    (16, libc::EBUSY),
    (17, libc::EEXIST),
    (19, libc::ENODEV),
    (20, libc::ENOTDIR),
    (21, libc::EISDIR),
    (22, libc::EINVAL),
    (23, libc::ENFILE),
    (24, libc::EMFILE),
    (27, libc::EFBIG),
    (28, libc::ENOSPC),
    (29, libc::ESPIPE),
    (30, libc::EROFS),
    (88, libc::ENOSYS),
    (91, libc::ENAMETOOLONG),
];

/// An error number of the protocol, which is not the host's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileErrno(pub u32);

impl FileErrno {
    const UNKNOWN: FileErrno = FileErrno(9999);
}

impl From<io::Error> for FileErrno {
    fn from(error: io::Error) -> Self {
        let invalid = (error.kind() == io::ErrorKind::InvalidInput).then_some(libc::EINVAL);
        let host = error.raw_os_error().or(invalid);
        ERRNOS.iter().find(|entry| Some(entry.1) == host).map_or(Self::UNKNOWN, |entry| Self(entry.0))
    }
}

impl From<FileErrno> for io::Error {
    fn from(errno: FileErrno) -> Self {
        match ERRNOS.iter().find(|entry| entry.0 == errno.0) {
            Some(entry) => io::Error::from_raw_os_error(entry.1),
            None => io::Error::other(format!("remote error {}", errno.0)),
        }
    }
}

/// The flags of `vFile:open`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenFlags(pub u32);

impl OpenFlags {
    /// For reading only.
    pub const READ: Self = Self(0);
    /// For writing only.
    pub const WRITE: Self = Self(1);
    /// Create the file if it is missing.
    pub(crate) const CREATE: Self = Self(0x200);
    /// Empty the file.
    pub(crate) const TRUNCATE: Self = Self(0x400);

    const ACCESS_MASK: u32 = 3;
    /// The last three are LLDB's own.
    const OPTIONS: [(u32, i32); 7] = [
        (0x8, libc::O_APPEND),
        (Self::CREATE.0, libc::O_CREAT),
        (Self::TRUNCATE.0, libc::O_TRUNC),
        (0x800, libc::O_EXCL),
        (1 << 28, libc::O_NONBLOCK),
        (1 << 29, libc::O_NOFOLLOW),
        (1 << 30, libc::O_CLOEXEC),
    ];

    /// The flags for this host's `open`, or `None` if one is not defined.
    pub fn to_host(self) -> Option<i32> {
        let access = [libc::O_RDONLY, libc::O_WRONLY, libc::O_RDWR];
        let mut host = *access.get((self.0 & Self::ACCESS_MASK) as usize)?;
        let mut left = self.0 & !Self::ACCESS_MASK;
        for (bit, flag) in Self::OPTIONS {
            if left & bit != 0 {
                host |= flag;
                left &= !bit;
            }
        }
        (left == 0).then_some(host)
    }
}

impl BitOr for OpenFlags {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The protocol's `struct stat`. Fields are cut to its widths when sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields are those of POSIX")]
pub struct FileStat {
    pub dev: u64,
    pub ino: u64,
    pub mode: u64,
    pub nlink: u64,
    pub uid: u64,
    pub gid: u64,
    pub rdev: u64,
    pub size: u64,
    pub blksize: u64,
    pub blocks: u64,
    pub atime: u64,
    pub mtime: u64,
    pub ctime: u64,
}

impl FileStat {
    /// Each field in order, with its width in bytes.
    fn layout(&mut self) -> [(&mut u64, usize); 13] {
        [
            (&mut self.dev, 4),
            (&mut self.ino, 4),
            (&mut self.mode, 4),
            (&mut self.nlink, 4),
            (&mut self.uid, 4),
            (&mut self.gid, 4),
            (&mut self.rdev, 4),
            (&mut self.size, 8),
            (&mut self.blksize, 8),
            (&mut self.blocks, 8),
            (&mut self.atime, 4),
            (&mut self.mtime, 4),
            (&mut self.ctime, 4),
        ]
    }

    /// Its 64 big-endian bytes.
    pub fn encode(mut self) -> Vec<u8> {
        let fields = self.layout().into_iter();
        fields.flat_map(|(field, width)| field.to_be_bytes().into_iter().skip(8 - width)).collect()
    }

    /// Reads what [`FileStat::encode`] gives.
    pub fn parse(mut bytes: &[u8]) -> Result<Self, Malformed> {
        let mut stat = Self::default();
        for (field, width) in stat.layout() {
            let value = bytes.split_off(..width).ok_or(Malformed("a file's status"))?;
            *field = scry_target_api::ByteOrder::Big.decode(value) as u64;
        }
        Ok(stat)
    }
}

/// The reply to a `vFile` request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileReply {
    /// `Fresult`
    Value(u64),
    /// `Flength;data`
    Data(Vec<u8>),
    /// `F-1,errno`
    Failed(FileErrno),
}

impl FileReply {
    /// Its payload.
    pub fn encode(&self) -> Vec<u8> {
        match self {
            FileReply::Value(value) => format!("F{value:x}").into(),
            FileReply::Data(data) => [format!("F{:x};", data.len()).as_bytes(), data].concat(),
            FileReply::Failed(errno) => format!("F-1,{:x}", errno.0).into(),
        }
    }

    /// Reads a whole payload.
    pub fn parse(payload: &[u8]) -> Result<Self, Malformed> {
        let mut fields = Fields::new(payload);
        if !fields.eat("F") {
            return Err(Malformed("a file reply"));
        }
        let mut head = Fields::new(fields.until(b';'));
        if head.eat("-") {
            head.until(b',');
            return Ok(FileReply::Failed(head.hex(b',').map_or(FileErrno::UNKNOWN, FileErrno)));
        }
        let value = head.hex(b',')?;
        match fields.rest() {
            _ if !payload.contains(&b';') => Ok(FileReply::Value(value)),
            data if data.len() as u64 == value => Ok(FileReply::Data(data.to_vec())),
            _ => Err(Malformed("as many bytes as the file reply counts")),
        }
    }
}
