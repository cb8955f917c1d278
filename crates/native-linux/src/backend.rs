//! [`Backend`] for [`NativeLinux`].

use std::fs;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use scry_target_api::{
    Backend, BreakpointKind, CallNote, Capabilities, Detour, Error, Event, LaunchConfig, LoadAddress,
    MemoryRegion, Permissions, Pid, RegisterId, Result, Resume, Signal, StopFilter, TargetDescription,
    ThreadId, TrapForm, Watchpoint,
};

use crate::ptrace::{self, SignalInfo, Tid};
use crate::thread::Halt;
use crate::{NativeLinux, arch, os_error, procfs, thread_error};

impl NativeLinux {
    /// The register whose value the kernel hides for as long as the thread stays where it is.
    fn borrowed_register(&mut self, id: ThreadId) -> Result<Option<RegisterId>> {
        Ok(if self.stopped_thread(id)?.at_syscall_stop {
            arch::borrowed_register(self.abi(id.pid)?)
        } else {
            None
        })
    }
}

impl Backend for NativeLinux {
    fn capabilities(&self) -> Capabilities {
        Capabilities { live: true, launch: true, native: true, thread_events: true, non_stop: true }
    }

    fn launch(&mut self, config: &LaunchConfig) -> Result<ThreadId> {
        self.launch_process(config)
    }

    fn attach(&mut self, pid: Pid) -> Result<ThreadId> {
        self.attach_process(pid)
    }

    fn detach(&mut self, pid: Pid, signals: &[(ThreadId, Signal)]) -> Result<()> {
        self.detach_process(pid, signals)
    }

    fn kill(&mut self, pid: Pid) -> Result<()> {
        self.kill_process(pid)
    }

    fn description(&mut self, pid: Pid) -> Result<Arc<TargetDescription>> {
        static MACHINES: [OnceLock<Arc<TargetDescription>>; 2] = [const { OnceLock::new() }; 2];
        // Of a process that is gone, we can only say what the machine is.
        let abi = self.abi(pid).unwrap_or(arch::ABIS[0]);
        let describe = || Arc::new(abi.layout().description(arch::has_optional_registers()));
        Ok(MACHINES[usize::from(abi.is_32_bit())].get_or_init(describe).clone())
    }

    fn threads(&mut self, pid: Pid) -> Result<Vec<ThreadId>> {
        Ok(self.process(pid)?.threads.values().map(|&tid| ThreadId { pid, tid: tid as u64 }).collect())
    }

    fn thread_name(&mut self, thread: ThreadId) -> Option<String> {
        procfs::thread_name(thread.tid as Tid)
    }

    fn blocks_fault_handler(&mut self, pid: Pid) -> bool {
        let status = |thread: ThreadId| std::fs::read(procfs::path(thread.tid as Tid, "status")).ok();
        scry_target_api::blocks_fault_handler(self.threads(pid).unwrap_or_default(), status)
    }

    fn resume(&mut self, resume: &Resume) -> Result<()> {
        self.resume_threads(resume)
    }

    fn interrupt(&mut self, thread: Option<ThreadId>) -> Result<()> {
        if !self.non_stop {
            self.interrupt = Some(thread);
            return Ok(());
        }
        let tids = thread.map_or_else(|| self.running.iter().copied().collect(), |id| vec![id.tid as Tid]);
        for tid in tids {
            self.request_halt(tid, Halt::Reporting);
        }
        Ok(())
    }

    fn wait(&mut self, wake: Option<BorrowedFd<'_>>, timeout: Option<Duration>) -> Result<Vec<Event>> {
        Ok(self.next_events(wake, timeout))
    }

    fn set_non_stop(&mut self, non_stop: bool) -> Result<()> {
        self.non_stop = non_stop;
        Ok(())
    }

    fn set_stop_filter(&mut self, filter: &StopFilter) -> Result<()> {
        self.filter.clone_from(filter);
        Ok(())
    }

    fn set_clone_stop(&mut self, thread: ThreadId, stops: bool) -> Result<()> {
        self.threads.get_mut(&(thread.tid as Tid)).ok_or(Error::NoThread(thread))?.stops_at_clone = stops;
        Ok(())
    }

    fn read_register(&mut self, thread: ThreadId, register: RegisterId) -> Result<Option<Vec<u8>>> {
        if self.borrowed_register(thread)? == Some(register) {
            return Ok(None);
        }
        self.stopped_thread(thread)?.registers.read(register).map_err(thread_error(thread, "read a register"))
    }

    fn write_register(&mut self, thread: ThreadId, register: RegisterId, bytes: &[u8]) -> Result<()> {
        let written = self.stopped_thread(thread)?.registers.write(register, bytes);
        written.map_err(thread_error(thread, "write a register"))
    }

    fn save_registers(&mut self, thread: ThreadId) -> Result<Vec<u8>> {
        if self.borrowed_register(thread)?.is_some() {
            self.leave_syscall_stop(thread).map_err(thread_error(thread, "save the registers"))?;
        }
        self.stopped_thread(thread)?.registers.save().map_err(thread_error(thread, "save the registers"))
    }

    fn restore_registers(&mut self, thread: ThreadId, saved: &[u8]) -> Result<()> {
        if self.stopped_thread(thread)?.caller.as_ref().is_some_and(|caller| caller.has_started) {
            // The result of a system call that it is abandoned in would overwrite a register.
            self.leave_syscall_stop(thread).map_err(thread_error(thread, "restore the registers"))?;
        }
        let stopped = self.stopped_thread(thread)?;
        if let Some(caller) = stopped.caller.take() {
            // The signal that a call put aside is owed again.
            stopped.stop_signal = caller.held_signal().or(stopped.stop_signal);
            caller.restore_mask(stopped).map_err(thread_error(thread, "restore the signal mask"))?;
        }
        stopped.registers.restore(saved).map_err(thread_error(thread, "restore the registers"))
    }

    fn read_memory(&mut self, pid: Pid, address: LoadAddress, buffer: &mut [u8]) -> Result<usize> {
        Ok(self.process(pid)?.memory.borrow().read(address, buffer))
    }

    fn write_memory(&mut self, pid: Pid, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        self.change_memory(pid, |memory| memory.write(address, bytes))
    }

    fn memory_regions(&mut self, pid: Pid) -> Result<Vec<MemoryRegion>> {
        procfs::memory_regions(self.any_tid(pid)?)
            .map_err(os_error(format!("Cannot list the memory of process {pid}")))
    }

    fn allocate_memory(&mut self, pid: Pid, size: u64, permissions: Permissions) -> Result<LoadAddress> {
        self.map_memory(pid, size, permissions)
    }

    fn free_memory(&mut self, pid: Pid, address: LoadAddress) -> Result<()> {
        self.unmap_memory(pid, address)
    }

    fn set_trap_form(&mut self, pid: Pid, address: LoadAddress, form: TrapForm) {
        if let Ok(process) = self.process(pid) {
            process.memory.borrow_mut().set_trap_form(address, form);
        }
    }

    fn insert_breakpoint(&mut self, pid: Pid, address: LoadAddress, kind: BreakpointKind) -> Result<()> {
        let arch = self.abi(pid)?.arch;
        match kind {
            BreakpointKind::Software => self.change_memory(pid, |memory| memory.insert_trap(arch, address)),
            BreakpointKind::Hardware => self.change_debug_registers(pid, |it| it.insert_breakpoint(address)),
        }
    }

    fn remove_breakpoint(&mut self, pid: Pid, address: LoadAddress, kind: BreakpointKind) -> Result<()> {
        let threads_run = !self.running.is_empty();
        match kind {
            BreakpointKind::Software => {
                self.change_memory(pid, |memory| memory.remove_trap(address, threads_run))
            }
            BreakpointKind::Hardware => self.change_debug_registers(pid, |it| {
                it.remove_breakpoint(address);
                Ok(())
            }),
        }
    }

    fn insert_watchpoint(&mut self, pid: Pid, watchpoint: Watchpoint) -> Result<()> {
        self.change_debug_registers(pid, |registers| registers.insert_watchpoint(watchpoint))
    }

    fn remove_watchpoint(&mut self, pid: Pid, watchpoint: Watchpoint) -> Result<()> {
        self.change_debug_registers(pid, |registers| registers.remove_watchpoint(watchpoint))
    }

    fn note_detour(&mut self, pid: Pid, detour: &Detour) -> Result<()> {
        self.process(pid).map(|process| process.memory.borrow_mut().note_detour(detour.clone()))
    }

    fn note_call(&mut self, thread: ThreadId, call: CallNote) -> Result<()> {
        self.remember_caller(thread, call)
    }

    fn undo(&mut self, pid: Pid) -> Vec<(ThreadId, Option<Signal>)> {
        let changed = self.undo_noted(pid).into_iter();
        changed.filter_map(|id| Some((id, self.stopped_thread(id).ok()?.stop_signal))).collect()
    }

    fn signal_info(&mut self, thread: ThreadId) -> Result<Vec<u8>> {
        let info = ptrace::signal_info(self.stopped_thread(thread)?.tid());
        let info = info.map_err(thread_error(thread, "read the signal information"))?;
        Ok(if self.abi(thread.pid)?.is_32_bit() { info.to_32_bit() } else { info }.0.to_vec())
    }

    fn set_signal_info(&mut self, thread: ThreadId, info: &[u8]) -> Result<()> {
        let info =
            info.try_into().map_err(|_| Error::Other("Signal information must be 128 bytes long.".into()))?;
        let info =
            if self.abi(thread.pid)?.is_32_bit() { SignalInfo(info).to_64_bit() } else { SignalInfo(info) };
        if self.stopped_thread(thread)?.caller.is_some() {
            self.reach_signal_stop(thread).map_err(thread_error(thread, "write the signal information"))?;
        }
        let written = ptrace::set_signal_info(self.stopped_thread(thread)?.tid(), info);
        written.map_err(thread_error(thread, "write the signal information"))
    }

    fn auxiliary_vector(&mut self, pid: Pid) -> Result<Vec<u8>> {
        let vector = fs::read(procfs::path(self.any_tid(pid)?, "auxv"));
        vector.map_err(os_error(format!("Cannot read the auxiliary vector of process {pid}")))
    }

    fn executable_path(&mut self, pid: Pid) -> Result<PathBuf> {
        let path = fs::read_link(procfs::path(self.any_tid(pid)?, "exe"));
        path.map_err(os_error(format!("Cannot find the executable of process {pid}")))
    }

    /// The process may run a file that has since been replaced, or live in a container.
    fn local_file(&mut self, pid: Pid, path: &Path, _build_id: Option<&[u8]>) -> Result<PathBuf> {
        let Ok(tid) = self.any_tid(pid) else { return Ok(path.to_owned()) };
        let theirs = if self.executable_path(pid).is_ok_and(|executable| executable == path) {
            procfs::path(tid, "exe")
        } else {
            let base = if path.is_absolute() { "root" } else { "cwd" };
            procfs::path(tid, base).join(path.strip_prefix("/").unwrap_or(path))
        };
        let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let differs = identity(&theirs).is_some_and(|theirs| Some(theirs) != identity(path));
        Ok(if differs { theirs } else { path.to_owned() })
    }

    fn as_any(&mut self) -> &mut dyn std::any::Any {
        self
    }
}
