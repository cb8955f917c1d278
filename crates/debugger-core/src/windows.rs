//! What only Windows threads have: an environment block and exceptions. And what Wine needs help with.

use scry_target_api::{Arch, BreakpointKind, Exception, LoadAddress, Os};

use crate::target::{LoadedModule, Role, Target};
use crate::{Debugger, Error, Result, ThreadNumber};

/// Where Windows sends a thread that has had an exception.
pub(crate) const DISPATCHER: &str = "KiUserExceptionDispatcher";
/// The outermost function of every thread.
pub(crate) const THREAD_START: &str = "RtlUserThreadStart";
/// The index of `ThreadLocalStoragePointer` among the words of an environment block.
const BLOCKS_WORD: u64 = 11;

/// Where a `CONTEXT` of x64 has `rbp`.
const CONTEXT_RBP: u64 = 0xa0;
/// The number of `SIGABRT` in Microsoft's C runtime.
const CRT_SIGABRT: u32 = 22;

/// A function of the system's at which a live process stops, mostly unseen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hook {
    /// Windows does not step a thread into the dispatcher, and would let it run on instead.
    Dispatcher,
    /// winedbg gives a watchpoint only to the threads that it has seen stopped with it.
    ThreadStart,
    /// `abort` and failed assertions come here, and then exit with no exception to stop for.
    Raise,
}

impl Target {
    /// Whether a DLL exports `name` at `address`.
    pub(crate) fn is_exported_as(&self, address: LoadAddress, name: &str) -> bool {
        let dll =
            self.modules.at(address).filter(|it| it.module.os() == Os::Windows && it.role == Role::Library);
        dll.is_some_and(|dll| dll.find_function(name) == Some(address))
    }

    pub(crate) fn environment_block(&mut self, thread: ThreadNumber) -> Result<LoadAddress> {
        let id = self.thread(thread)?.id;
        Ok(self.link()?.0.environment_block(id)?)
    }

    /// Where the `longjmp` that a thread has just entered will go.
    pub(crate) fn windows_longjmp_target(&mut self, thread: ThreadNumber) -> Result<LoadAddress> {
        let offset_in_buffer = match self.arch()? {
            Arch::X86 => 0x14,
            Arch::Aarch64 => 0x68,
            _ => 0x50,
        };
        let buffer = LoadAddress(self.argument(thread, 0)?);
        self.read_pointer(buffer + offset_in_buffer).map(LoadAddress)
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
        match find() {
            Ok(0) => Err(crate::eval::unallocated(thread, loaded)),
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

    /// Traps the function of `hook` in every system DLL that has it, unless that has been done.
    pub(crate) fn set_windows_hook(&mut self, hook: Hook) {
        if self.target.os() != Os::Windows || !self.target.is_live() {
            return;
        }
        let name = match hook {
            Hook::Dispatcher => DISPATCHER,
            Hook::ThreadStart => THREAD_START,
            Hook::Raise => "raise",
        };
        let system = self.target.modules.iter().filter(|loaded| loaded.is_system());
        for address in system.filter_map(|loaded| loaded.find_function(name)).collect::<Vec<_>>() {
            if self.windows_hook_at(address).is_none()
                && self.acquire_trap(address, BreakpointKind::Software).is_ok()
                && let Some(process) = &mut self.target.process
            {
                process.windows_hooks.push((address, hook));
            }
        }
    }

    /// Forgets the hooks in DLLs that have been unloaded.
    pub(crate) fn drop_stale_windows_hooks(&mut self) {
        let Some(process) = &mut self.target.process else { return };
        let is_stale = |&mut (address, _): &mut _| self.target.modules.at(address).is_none();
        for (address, _) in process.windows_hooks.extract_if(.., is_stale).collect::<Vec<_>>() {
            self.release_trap(address, BreakpointKind::Software);
        }
    }

    fn windows_hook_at(&self, address: LoadAddress) -> Option<Hook> {
        self.target.process.as_ref()?.windows_hooks.iter().find(|hook| hook.0 == address).map(|hook| hook.1)
    }

    /// Acts on a thread's coming to a trap at `pc`. Returns whether the program is about to abort.
    pub(crate) fn pass_windows_hook(&mut self, thread: ThreadNumber, pc: LoadAddress) -> Result<bool> {
        match self.windows_hook_at(pc) {
            Some(Hook::Dispatcher) => self.mend_dispatch(thread).map(|()| false),
            Some(Hook::Raise) => Ok(self.target.argument(thread, 0)? as u32 == CRT_SIGABRT),
            Some(Hook::ThreadStart) | None => Ok(false),
        }
    }

    /// Under a debugger, Wine 8 starts the dispatcher of a raised exception with garbage in `rbp`, and then
    /// unwinds with it and crashes. The value that it meant to put there is in the `CONTEXT` on the stack.
    fn mend_dispatch(&mut self, thread: ThreadNumber) -> Result<()> {
        let Some(rbp) = self.target.description()?.by_name("rbp") else { return Ok(()) };
        let context = self.target.sp(thread)?;
        let value = self.target.read_pointer(context + CONTEXT_RBP)?;
        self.target.set_register(thread, rbp, &value.to_le_bytes())
    }
}
