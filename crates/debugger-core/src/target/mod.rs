//! The program as it can be inspected: modules, memory, threads and registers. Nothing here runs it.

mod machine;
mod memory;
mod modules;
mod pointers;
mod signal_info;
mod threads;

use std::collections::BTreeMap;
use std::sync::Arc;

use scry_target_api::{
    Arch, Backend, ByteOrder, Capabilities, LoadAddress, Os, Pid, RegisterId, RegisterRole, TargetDescription,
};

pub(crate) use self::modules::{LoadedModule, ModuleList, Role, is_system_path};
pub use self::modules::{ModuleInfo, UnreadModule};
pub(crate) use self::pointers::SeenSets;
pub(crate) use self::signal_info::SignalInfo;
pub use self::threads::ThreadNumber;
pub(crate) use self::threads::{Thread, Threads};
use crate::{Error, Result};

/// The process being debugged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProcessInfo {
    /// Its id.
    pub pid: Pid,
    /// Whether it was there before Scry, and so should outlive it.
    pub attached: bool,
    /// Whether it can run. False for a dump.
    pub live: bool,
    /// Whether it is a process of this machine.
    pub native: bool,
}

pub(crate) struct Process {
    pub(crate) info: ProcessInfo,
    pub(crate) description: Arc<TargetDescription>,
    pub(crate) threads: Threads,
    pub(crate) windows_hooks: Vec<(LoadAddress, crate::windows::Hook)>,
}

#[derive(Default)]
pub(crate) struct Target {
    pub(crate) backend: Option<Box<dyn Backend>>,
    pub(crate) process: Option<Process>,
    pub(crate) modules: ModuleList,
    /// The program's own bytes under each jump that has been patched in, which reads give instead.
    pub(crate) masked: BTreeMap<LoadAddress, Vec<u8>>,
    /// Whether any thread is executing, so that memory may change under a read.
    pub(crate) in_motion: bool,
    pub(crate) board: crate::board::Board,
    pub(crate) scans_stacks: bool,
    memory: memory::Cache,
}

impl Target {
    pub(crate) fn capabilities(&self) -> Capabilities {
        self.backend.as_ref().map(|backend| backend.capabilities()).unwrap_or_default()
    }

    pub(crate) fn omits_memory(&self) -> bool {
        self.backend.as_ref().is_some_and(|backend| backend.omits_memory())
    }

    /// The backend, and the process that it holds.
    pub(crate) fn link(&mut self) -> Result<(&mut dyn Backend, Pid)> {
        match (&mut self.backend, &self.process) {
            (Some(backend), Some(process)) => Ok((backend.as_mut(), process.info.pid)),
            _ => Err(Error::NoProcess),
        }
    }

    /// Whether there is a process that can run.
    pub(crate) fn is_live(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.info.live)
    }

    fn known_arch(&self) -> Option<Arch> {
        let of_process = self.process.as_ref().map(|process| process.description.arch);
        of_process.or_else(|| Some(self.modules.iter().next()?.module.arch()))
    }

    pub(crate) fn arch(&self) -> Result<Arch> {
        self.known_arch()
            .ok_or_else(|| Error::other("No executable file is loaded. Use the \"file\" command."))
    }

    pub(crate) fn os(&self) -> Os {
        let of_program = self.modules.executable().map(|loaded| loaded.module.os());
        match self.process.as_ref().map(|process| process.description.os) {
            // An emulator may not know what it runs.
            Some(os) if os != Os::Unknown && of_program != Some(Os::Windows) => os,
            _ => of_program.unwrap_or(Os::Unknown),
        }
    }

    /// The instruction set, with the conventions of the program's system.
    pub(crate) fn architecture(&self) -> Result<&'static crate::arch::Architecture> {
        crate::arch::under(self.os(), self.arch()?)
    }

    pub(crate) fn byte_order(&self) -> ByteOrder {
        let of_process = self.process.as_ref().map(|process| process.description.byte_order);
        let order = of_process.or_else(|| Some(self.modules.iter().next()?.module.byte_order()));
        order.unwrap_or(ByteOrder::Little)
    }

    pub(crate) fn description(&self) -> Result<Arc<TargetDescription>> {
        let description = self.process.as_ref().map(|process| process.description.clone());
        description.ok_or_else(|| Error::other("The program has no registers now."))
    }

    pub(crate) fn entry_point(&self) -> Option<LoadAddress> {
        self.modules.executable().map(|loaded| loaded.module.entry().loaded(loaded.bias))
    }

    pub(crate) fn thread(&self, number: ThreadNumber) -> Result<&Thread> {
        self.process.as_ref().and_then(|process| process.threads.get(number)).ok_or(Error::NoThread(number))
    }

    pub(crate) fn thread_mut(&mut self, number: ThreadNumber) -> Result<&mut Thread> {
        let thread = self.process.as_mut().and_then(|process| process.threads.get_mut(number));
        thread.ok_or(Error::NoThread(number))
    }

    pub(crate) fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.process.iter().flat_map(|process| process.threads.iter())
    }

    pub(crate) fn threads_mut(&mut self) -> impl Iterator<Item = &mut Thread> {
        self.process.iter_mut().flat_map(|process| process.threads.iter_mut())
    }

    /// A register of the innermost frame, or `None` if the target lacks its value.
    pub(crate) fn register(&mut self, thread: ThreadNumber, register: RegisterId) -> Result<Option<Vec<u8>>> {
        let id = self.thread(thread)?.id;
        Ok(self.link()?.0.read_register(id, register)?)
    }

    pub(crate) fn set_register(
        &mut self,
        thread: ThreadNumber,
        register: RegisterId,
        bytes: &[u8],
    ) -> Result<()> {
        let id = self.thread(thread)?.id;
        self.forget_state();
        let description = self.description()?;
        let (is_pc, order) =
            (description.registers[register.0].role == Some(RegisterRole::Pc), description.byte_order);
        if is_pc && description.arch == Arch::Arm {
            let pc = self.enter_instruction_set(thread, order.decode(bytes) as u64)?;
            return Ok(self.link()?.0.write_register(
                id,
                register,
                &order.encode(pc.0.into(), bytes.len()),
            )?);
        }
        self.link()?.0.write_register(id, register, bytes)?;
        // The kernel would move the new pc back to restart an interrupted system call.
        if is_pc
            && let Some(name) = crate::arch::of(description.arch)?.syscall_restart_register
            && let Some(restart) = description.by_name(name)
        {
            let none = vec![0xff; description.registers[restart.0].size];
            self.link()?.0.write_register(id, restart, &none)?;
        }
        Ok(())
    }

    /// Sets the pc or the stack pointer.
    pub(crate) fn set_role(
        &mut self,
        thread: ThreadNumber,
        role: RegisterRole,
        value: LoadAddress,
    ) -> Result<()> {
        let (register, bytes) = self.role_value(role, value)?;
        self.set_register(thread, register, &bytes)
    }

    /// The register with a role, and the bytes with which it holds an address.
    pub(crate) fn role_value(&self, role: RegisterRole, value: LoadAddress) -> Result<(RegisterId, Vec<u8>)> {
        let description = self.description()?;
        let register = description.by_role(role).ok_or(Error::NoStack)?;
        Ok((register, description.byte_order.encode(value.0.into(), description.registers[register.0].size)))
    }

    pub(crate) fn pc(&mut self, thread: ThreadNumber) -> Result<LoadAddress> {
        let register = self.description()?.by_role(RegisterRole::Pc);
        let pc = LoadAddress(self.integer_register(thread, register, "pc")?);
        self.note_position(thread, pc);
        Ok(pc)
    }

    pub(crate) fn sp(&mut self, thread: ThreadNumber) -> Result<LoadAddress> {
        let register = self.description()?.by_role(RegisterRole::Sp);
        self.integer_register(thread, register, "sp").map(LoadAddress)
    }

    pub(crate) fn named_register(&mut self, thread: ThreadNumber, name: &str) -> Result<u64> {
        let register = self.description()?.by_name(name);
        self.integer_register(thread, register, name)
    }

    fn integer_register(
        &mut self,
        thread: ThreadNumber,
        register: Option<RegisterId>,
        name: &str,
    ) -> Result<u64> {
        let bytes = register.map(|register| self.register(thread, register)).transpose()?.flatten();
        let bytes =
            bytes.ok_or_else(|| Error::Other(format!("The target does not give register {name}.")))?;
        Ok(self.byte_order().decode(&bytes) as u64)
    }

    /// Drops all that was read from the program, because it has run or been written to.
    pub(crate) fn forget_state(&mut self) {
        self.memory.clear();
        self.threads_mut().for_each(|thread| thread.stack = Default::default());
    }
}
