//! This machine's processes, from `/proc`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use scry_target_api::Pid;

use super::ProcessInfo;

pub(super) fn pids() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

impl ProcessInfo {
    /// A living process of this machine.
    pub(crate) fn read(pid: Pid) -> Option<ProcessInfo> {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let number = |name, index| field(name)?.split_whitespace().nth(index)?.parse().ok();
        field("State:").filter(|state| !state.starts_with('Z'))?;
        let words = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        let words = words.strip_suffix(b"\0").into_iter().flat_map(|words| words.split(|&byte| byte == 0));
        Some(ProcessInfo {
            pid,
            parent: Pid(number("PPid:", 0)?),
            program: fs::read_link(format!("/proc/{pid}/exe")).ok().or(field("Name:").map(PathBuf::from))?,
            arguments: words.map(|word| OsStr::from_bytes(word).into()).collect(),
            users: [number("Uid:", 0)?, number("Uid:", 1)?],
            groups: [number("Gid:", 0)?, number("Gid:", 1)?],
        })
    }
}
