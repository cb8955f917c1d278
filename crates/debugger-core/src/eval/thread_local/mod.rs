//! Finds a thread's block of a module's thread-local storage, without running the program.
//!
//! The linker puts the executable's block at a fixed distance from the thread pointer. Where a library's
//! is, only the tables of the C library say, and each C library has a file here.

mod bionic;
mod darwin;
mod glibc;

use scry_target_api::{Arch, LoadAddress, RegisterRole};

use crate::target::{LoadedModule, Role, Target};
use crate::{Error, Result, ThreadNumber};

impl Target {
    pub(crate) fn thread_local_block(
        &mut self,
        thread: ThreadNumber,
        loaded: &LoadedModule,
    ) -> Result<LoadAddress> {
        if loaded.module.os() == scry_target_api::Os::Windows {
            return self.windows_thread_local_block(thread, loaded);
        }
        let (pointer, arch) = (self.thread_pointer(thread)?, self.arch()?);
        let block = match loaded.role {
            _ if pointer.0 == 0 => None,
            Role::Executable => executable_block(arch, pointer, loaded),
            _ if self.modules.executable().is_some_and(|it| crate::android::is_for_android(&it.module)) => {
                self.bionic_block(pointer, loaded)?
            }
            _ => self.glibc_block(pointer, loaded)?,
        };
        block.ok_or_else(|| unallocated(thread, loaded))
    }

    fn thread_pointer(&mut self, thread: ThreadNumber) -> Result<LoadAddress> {
        let register = self.description()?.by_role(RegisterRole::ThreadPointer);
        match register.map(|register| self.register(thread, register)).transpose()?.flatten() {
            Some(bytes) => Ok(LoadAddress(self.byte_order().decode(&bytes) as u64)),
            None => self.glibc_thread_pointer(thread).ok().flatten().ok_or_else(|| {
                Error::other(
                    "Cannot find thread-local variables: the target does not show the thread pointer, \
                     and the C library does not list this thread.",
                )
            }),
        }
    }
}

pub(crate) fn unallocated(thread: ThreadNumber, loaded: &LoadedModule) -> Error {
    let path = loaded.path.display();
    Error::Other(format!("Thread {thread} has not yet allocated the thread-local variables of {path}."))
}

/// The block keeps the alignment that its template has in the file.
fn executable_block(arch: Arch, pointer: LoadAddress, executable: &LoadedModule) -> Option<LoadAddress> {
    let (range, alignment) = executable.module.tls_segment()?;
    let (header, alignment) = (arch.thread_header_size(), alignment.max(1));
    Some(match arch.has_thread_blocks_below() {
        true => pointer - (range.end - range.start) - range.end.0.wrapping_neg() % alignment,
        false => pointer + header + range.start.0.wrapping_sub(header) % alignment,
    })
}
