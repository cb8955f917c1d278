//! What only Windows threads have: an environment block, and exceptions.

use scry_target_api::{Exception, LoadAddress};

use crate::target::{LoadedModule, Target};
use crate::{Debugger, Error, Result, ThreadNumber};

/// The index of `ThreadLocalStoragePointer` among the words of an environment block.
const BLOCKS_WORD: u64 = 11;

impl Target {
    pub(crate) fn environment_block(&mut self, thread: ThreadNumber) -> Result<LoadAddress> {
        let id = self.thread(thread)?.id;
        Ok(self.link()?.0.environment_block(id)?)
    }

    /// A thread has an array of blocks, and the loader writes each module's index into the module.
    pub(crate) fn windows_thread_local_block(
        &mut self,
        thread: ThreadNumber,
        loaded: &LoadedModule,
    ) -> Result<LoadAddress> {
        let (environment, word) = (self.environment_block(thread)?, self.arch()?.pointer_size() as u64);
        let mut find = || -> Result<u64> {
            let Some(index) = loaded.module.tls_index_address() else { return Ok(0) };
            let index = self.read_integer(index.loaded(loaded.bias), 4)?;
            match self.read_pointer(environment + BLOCKS_WORD * word)? {
                0 => Ok(0),
                blocks => self.read_pointer(LoadAddress(blocks) + index * word),
            }
        };
        let path = loaded.path.display();
        match find() {
            Ok(0) => Err(Error::Other(format!(
                "Thread {thread} has not yet allocated the thread-local variables of {path}."
            ))),
            Err(_) if !self.is_live() => Err(Error::other("The dump does not hold thread-local variables.")),
            block => block.map(LoadAddress),
        }
    }
}

impl Debugger {
    /// The Windows exception behind the signal that stopped a thread, if the target knows it.
    pub fn exception(&mut self, thread: ThreadNumber) -> Option<Exception> {
        let id = self.target.thread(thread).ok()?.id;
        self.backend()?.exception(id)
    }
}
