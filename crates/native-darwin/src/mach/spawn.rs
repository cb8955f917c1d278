//! `posix_spawn`.

use std::ffi::CString;
use std::io;
use std::ptr::null_mut;

use libc::{c_char, c_int, posix_spawn_file_actions_t, posix_spawnattr_t};
use scry_target_api::Pid;

use crate::launch::Spawn;

// Flags of `<sys/spawn.h>` that the `libc` crate lacks.
const DISABLE_ASLR: c_int = 0x100;
const SETSID: c_int = 0x400;

fn check(error: c_int) -> io::Result<()> {
    if error == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(error)) }
}

fn pointers(strings: &[CString]) -> Vec<*mut c_char> {
    strings.iter().map(|string| string.as_ptr().cast_mut()).chain([null_mut()]).collect()
}

/// Both are pointers to what the C library allocates, or null.
struct Settings {
    attributes: posix_spawnattr_t,
    actions: posix_spawn_file_actions_t,
}

impl Drop for Settings {
    fn drop(&mut self) {
        // SAFETY: each is initialised, or null, which these calls refuse.
        unsafe {
            libc::posix_spawnattr_destroy(&mut self.attributes);
            libc::posix_spawn_file_actions_destroy(&mut self.actions);
        }
    }
}

pub(super) fn spawn(spawn: &Spawn) -> io::Result<Pid> {
    let mut settings = Settings { attributes: null_mut(), actions: null_mut() };
    let Settings { attributes, actions } = &mut settings;
    let flags = libc::POSIX_SPAWN_START_SUSPENDED
        | libc::POSIX_SPAWN_SETSIGDEF
        | libc::POSIX_SPAWN_SETSIGMASK
        | if spawn.new_session { SETSID } else { libc::POSIX_SPAWN_SETPGROUP }
        | if spawn.disable_aslr { DISABLE_ASLR } else { 0 };
    // SAFETY: the attributes are initialised first, and the signal sets, which are plain words, are copied.
    unsafe {
        check(libc::posix_spawnattr_init(attributes))?;
        check(libc::posix_spawnattr_setflags(attributes, flags as _))?;
        check(libc::posix_spawnattr_setsigdefault(attributes, &!0))?;
        check(libc::posix_spawnattr_setsigmask(attributes, &0))?;
    }
    // SAFETY: the actions are initialised first, and the directory's name is terminated.
    unsafe {
        check(libc::posix_spawn_file_actions_init(actions))?;
        if let Some(directory) = &spawn.directory {
            check(libc::posix_spawn_file_actions_addchdir_np(actions, directory.as_ptr()))?;
        }
        for &(from, to) in &spawn.duplications {
            check(libc::posix_spawn_file_actions_adddup2(actions, from, to))?;
        }
    }
    let (mut pid, arguments, environment) = (0, pointers(&spawn.arguments), pointers(&spawn.environment));
    let program = spawn.program.as_ptr();
    // SAFETY: every string and array is terminated, and outlives the call.
    check(unsafe {
        libc::posix_spawn(&mut pid, program, actions, attributes, arguments.as_ptr(), environment.as_ptr())
    })?;
    Ok(Pid(pid as u32))
}
