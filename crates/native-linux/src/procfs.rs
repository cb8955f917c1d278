//! What `/proc` says of a process.
//!
//! A thread's id names a directory there too. Callers pass a living thread's, because most of a
//! leader's files are empty once it has exited.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::{fs, io};

use scry_target_api::MemoryRegion;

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
    // One read gets it all, and this is called for every thread.
    let mut name = [0; 64];
    let length = File::open(path(tid, "comm")).ok()?.read(&mut name).ok()?;
    Some(String::from_utf8_lossy(name[..length].strip_suffix(b"\n")?).into_owned())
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
    Ok(fs::read(path(tid, "maps"))?
        .split(|&byte| byte == b'\n')
        .filter_map(MemoryRegion::from_maps_line)
        .collect())
}
