//! This Mac's processes, from `libproc` and `sysctl`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;

use scry_target_api::Pid;

use super::ProcessInfo;

pub(super) fn pids() -> Vec<u32> {
    // Darwin's ids are below this, so there are no more processes.
    let mut pids = vec![0u32; 100_000];
    // SAFETY: the size is the buffer's.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32) };
    pids.truncate(count.max(0) as usize);
    pids
}

/// `KERN_PROCARGS2`: a count, the executable's path, some padding, and then the arguments.
fn command_line(pid: Pid) -> Option<Vec<u8>> {
    let (mut name, mut bytes) = ([libc::CTL_KERN, libc::KERN_PROCARGS2, pid.0 as i32], vec![0u8; 1 << 20]);
    let mut size = bytes.len();
    // SAFETY: the name has three parts, and `size` is the buffer's.
    let result =
        unsafe { libc::sysctl(name.as_mut_ptr(), 3, bytes.as_mut_ptr().cast(), &mut size, null_mut(), 0) };
    bytes.truncate(size);
    (result == 0).then_some(bytes)
}

impl ProcessInfo {
    /// A living process of this machine.
    pub(crate) fn read(pid: Pid) -> Option<ProcessInfo> {
        // SAFETY: zeroes are valid for its plain numbers.
        let mut info: libc::proc_bsdshortinfo = unsafe { std::mem::zeroed() };
        let (flavor, size) = (libc::PROC_PIDT_SHORTBSDINFO, size_of_val(&info) as i32);
        // SAFETY: the size is the structure's.
        if unsafe { libc::proc_pidinfo(pid.0 as i32, flavor, 0, (&raw mut info).cast(), size) } != size {
            return None;
        }
        let mut path = [0u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
        // SAFETY: the size is the buffer's.
        if unsafe { libc::proc_pidpath(pid.0 as i32, path.as_mut_ptr().cast(), path.len() as u32) } <= 0 {
            path[..info.pbsi_comm.len()].copy_from_slice(&info.pbsi_comm.map(i8::cast_unsigned));
        }
        // Another user's arguments are not shown.
        let line = command_line(pid).unwrap_or_default();
        let (count, strings) = line.split_first_chunk().unwrap_or((&[0; 4], &[]));
        let words = strings.split(|&byte| byte == 0).skip(1).skip_while(|word| word.is_empty());
        Some(ProcessInfo {
            pid,
            parent: Pid(info.pbsi_ppid),
            program: OsStr::from_bytes(path.split(|&byte| byte == 0).next()?).into(),
            arguments: words
                .take(u32::from_ne_bytes(*count) as usize)
                .map(|it| OsStr::from_bytes(it).into())
                .collect(),
            users: [info.pbsi_ruid, info.pbsi_uid],
            groups: [info.pbsi_rgid, info.pbsi_gid],
        })
    }
}
