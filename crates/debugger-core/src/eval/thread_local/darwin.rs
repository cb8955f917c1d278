//! Darwin's thread-local variables. Each has a descriptor of three words: a function, a key and an offset.
//! The key, which dyld fills in, is that of the module's block among the thread's specific data.

use scry_target_api::{FileAddress, LoadAddress};

use crate::target::{LoadedModule, Target};
use crate::{Error, Result, ThreadNumber};

impl Target {
    pub(crate) fn darwin_thread_local(
        &mut self,
        thread: ThreadNumber,
        loaded: &LoadedModule,
        descriptor: FileAddress,
    ) -> Result<LoadAddress> {
        // Newer versions of dyld pack the descriptor anew, and keep only the key where it was.
        let offset = loaded.module.descriptor_offset(descriptor);
        let offset =
            offset.ok_or_else(|| Error::other("The variable's descriptor is not in its module's file."))?;
        let specific_data = self.thread_pointer(thread)?;
        let block = match self.read_integer(descriptor.loaded(loaded.bias) + 8, 4)? {
            key @ 1.. if specific_data.0 != 0 => self.read_pointer(specific_data + 8 * key)?,
            _ => 0,
        };
        match block {
            0 => Err(super::unallocated(thread, loaded)),
            _ => Ok(LoadAddress(block) + offset),
        }
    }
}
