//! What `/proc` says of a process.
//!
//! A thread's id names a directory there too. Callers pass a living thread's, because most of a
//! leader's files are empty once it has exited.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, io};

use scry_target_api::{LoadAddress, MemoryRegion, Permissions};

use crate::ptrace::Tid;

pub(crate) fn path(tid: Tid, file: &str) -> PathBuf {
    format!("/proc/{tid}/{file}").into()
}

/// The threads of a process, oldest first.
pub(crate) fn tasks(pid: Tid) -> io::Result<Vec<Tid>> {
    let entries = fs::read_dir(path(pid, "task"))?;
    Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}

pub(crate) fn thread_name(tid: Tid) -> Option<String> {
    let name = fs::read(path(tid, "comm")).ok()?;
    Some(String::from_utf8_lossy(name.strip_suffix(b"\n")?).into_owned())
}

/// The fields of `status` that decide whether a thread can be traced.
pub(crate) struct TaskStatus {
    pub(crate) process: Tid,
    pub(crate) tracer: Option<Tid>,
    pub(crate) user: libc::uid_t,
    pub(crate) dead: bool,
}

impl TaskStatus {
    pub(crate) fn read(tid: Tid) -> io::Result<TaskStatus> {
        let bytes = fs::read(path(tid, "status"))?;
        let text = String::from_utf8_lossy(&bytes);
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
        let parse = || {
            Some(TaskStatus {
                process: field("Tgid:")?.parse().ok()?,
                tracer: field("TracerPid:")?.parse().ok().filter(|&tracer| tracer != 0),
                user: field("Uid:")?.parse().ok()?,
                dead: matches!(field("State:")?, "Z" | "X"),
            })
        };
        parse().ok_or_else(|| io::ErrorKind::InvalidData.into())
    }

    /// Whether the calling thread is the tracer.
    pub(crate) fn is_ours(&self) -> bool {
        // SAFETY: `gettid` has no preconditions.
        self.tracer == Some(unsafe { libc::gettid() })
    }
}

pub(crate) fn memory_regions(tid: Tid) -> io::Result<Vec<MemoryRegion>> {
    Ok(fs::read(path(tid, "maps"))?.split(|&byte| byte == b'\n').filter_map(parse_region).collect())
}

fn parse_region(line: &[u8]) -> Option<MemoryRegion> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let ((start, end), modes, offset) = (text()?.split_once('-')?, text()?, text()?);
    let name = fields.nth(2).map(<[u8]>::trim_ascii_start).filter(|name| !name.is_empty());
    Some(MemoryRegion {
        range: LoadAddress(hex(start)?)..LoadAddress(hex(end)?),
        permissions: Permissions {
            read: modes.contains('r'),
            write: modes.contains('w'),
            execute: modes.contains('x'),
        },
        name: name.map(|name| OsStr::from_bytes(name).into()),
        file_offset: hex(offset)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapped_file_keeps_the_spaces_in_its_name() {
        let region = parse_region("1000-3000 r-xp 00002000 fe:00 77      /a b/é.so".as_bytes()).unwrap();
        assert_eq!(region.name, Some("/a b/é.so".into()));
        assert_eq!((region.range.end, region.file_offset), (LoadAddress(0x3000), 0x2000));
        assert_eq!(parse_region(b"1000-3000 rw-p 00000000 00:00 0 ").unwrap().name, None);
    }
}
