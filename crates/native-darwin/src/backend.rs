//! [`Backend`] for [`NativeDarwin`].

use std::io;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use scry_target_api::darwin::ThreadState;
use scry_target_api::{
    Backend, BreakpointKind, Capabilities, Error, Event, LaunchConfig, LoadAddress, MemoryRegion, Os,
    Permissions, Pid, RegisterId, Result, Resume, Signal, StopFilter, SyscallFilter, TargetDescription,
    ThreadId, TrapForm, Watchpoint,
};

use crate::{NativeDarwin, os_error};

fn thread_error(thread: ThreadId, action: &str) -> impl FnOnce(io::Error) -> Error {
    os_error(format!("Cannot {action} of thread {}", thread.tid))
}

impl Backend for NativeDarwin {
    fn capabilities(&self) -> Capabilities {
        Capabilities { live: true, launch: true, native: true, ..Capabilities::default() }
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
        Ok(self.process(pid)?.1.description.clone())
    }

    fn threads(&mut self, pid: Pid) -> Result<Vec<ThreadId>> {
        let (kernel, process) = self.process(pid)?;
        if !process.frozen {
            process.list_threads(kernel);
        }
        Ok(process.threads.values().map(|thread| thread.id).collect())
    }

    fn thread_name(&mut self, thread: ThreadId) -> Option<String> {
        let port = self.processes.get(&thread.pid)?.threads.get(&thread.tid)?.port;
        self.kernel.thread_name(port).ok().filter(|name| !name.is_empty())
    }

    fn resume(&mut self, resume: &Resume) -> Result<()> {
        self.resume_threads(resume)
    }

    fn interrupt(&mut self, thread: Option<ThreadId>) -> Result<()> {
        self.interrupt = Some(thread);
        Ok(())
    }

    fn wait(&mut self, wake: Option<BorrowedFd<'_>>, timeout: Option<Duration>) -> Result<Vec<Event>> {
        Ok(self.next_events(wake, timeout))
    }

    fn set_stop_filter(&mut self, filter: &StopFilter) -> Result<()> {
        if filter.syscalls != SyscallFilter::None {
            return Err(Error::Unsupported("catching system calls"));
        }
        self.filter.clone_from(filter);
        Ok(())
    }

    fn read_register(&mut self, id: ThreadId, register: RegisterId) -> Result<Option<Vec<u8>>> {
        let (kernel, float, thread) = self.stopped_thread(id)?;
        thread.read_register(kernel, float, register).map_err(thread_error(id, "read a register"))
    }

    fn write_register(&mut self, id: ThreadId, register: RegisterId, bytes: &[u8]) -> Result<()> {
        let (kernel, float, thread) = self.stopped_thread(id)?;
        thread.write_register(kernel, float, register, bytes).map_err(thread_error(id, "write a register"))
    }

    fn save_registers(&mut self, id: ThreadId) -> Result<Vec<u8>> {
        let (kernel, float, thread) = self.stopped_thread(id)?;
        let saved = thread.prepare_for_change(kernel).and_then(|()| {
            Ok([thread.state(kernel, ThreadState::general(kernel.arch()))?, thread.state(kernel, float)?]
                .concat())
        });
        saved.map_err(thread_error(id, "save the registers"))
    }

    fn restore_registers(&mut self, id: ThreadId, saved: &[u8]) -> Result<()> {
        let (kernel, float, thread) = self.stopped_thread(id)?;
        let general = ThreadState::general(kernel.arch());
        if saved.len() != general.size + float.size {
            return Err(Error::Other("These are not the saved registers of such a thread.".into()));
        }
        let restored = thread.prepare_for_change(kernel).and_then(|()| {
            thread.set_state(kernel, general, &saved[..general.size])?;
            thread.set_state(kernel, float, &saved[general.size..])
        });
        restored.map_err(thread_error(id, "restore the registers"))
    }

    fn read_memory(&mut self, pid: Pid, address: LoadAddress, buffer: &mut [u8]) -> Result<usize> {
        let (kernel, process) = self.process(pid)?;
        Ok(process.traps.read(&mut process.memory(kernel), address, buffer))
    }

    fn write_memory(&mut self, pid: Pid, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        let (kernel, process) = self.process(pid)?;
        process.while_frozen(kernel, |it| it.traps.write(&mut it.memory(kernel), address, bytes))
    }

    fn memory_regions(&mut self, pid: Pid) -> Result<Vec<MemoryRegion>> {
        let (kernel, process) = self.process(pid)?;
        Ok(process.regions(kernel))
    }

    fn allocate_memory(&mut self, pid: Pid, size: u64, permissions: Permissions) -> Result<LoadAddress> {
        let (kernel, process) = self.process(pid)?;
        process.allocate(kernel, size, permissions)
    }

    fn free_memory(&mut self, pid: Pid, address: LoadAddress) -> Result<()> {
        let (kernel, process) = self.process(pid)?;
        process.free(kernel, address)
    }

    fn insert_breakpoint(&mut self, pid: Pid, address: LoadAddress, kind: BreakpointKind) -> Result<()> {
        let (kernel, process) = self.process(pid)?;
        match kind {
            BreakpointKind::Software => {
                let trap = TrapForm::Full.bytes(kernel.arch(), Os::Darwin);
                process.while_frozen(kernel, |it| it.traps.insert(&mut it.memory(kernel), address, trap))
            }
            BreakpointKind::Hardware => {
                process.change_slots(kernel, |slots| slots.insert_breakpoint(address))
            }
        }
    }

    fn remove_breakpoint(&mut self, pid: Pid, address: LoadAddress, kind: BreakpointKind) -> Result<()> {
        let (kernel, process) = self.process(pid)?;
        match kind {
            // Every trap is remembered, since a child that we do not know of may have a copy.
            BreakpointKind::Software => {
                process.while_frozen(kernel, |it| it.traps.remove(&mut it.memory(kernel), address, true))
            }
            BreakpointKind::Hardware => process.change_slots(kernel, |slots| {
                slots.remove_breakpoint(address);
                Ok(())
            }),
        }
    }

    fn insert_watchpoint(&mut self, pid: Pid, watchpoint: Watchpoint) -> Result<()> {
        let (kernel, process) = self.process(pid)?;
        process.change_slots(kernel, |slots| slots.insert_watchpoint(watchpoint))
    }

    fn remove_watchpoint(&mut self, pid: Pid, watchpoint: Watchpoint) -> Result<()> {
        let (kernel, process) = self.process(pid)?;
        process.change_slots(kernel, |slots| slots.remove_watchpoint(watchpoint))
    }

    fn dyld_info(&mut self, pid: Pid) -> Result<LoadAddress> {
        let (kernel, process) = self.process(pid)?;
        let address = kernel.dyld_info(process.task).map(LoadAddress);
        address.map_err(os_error(format!("Cannot find dyld in process {pid}")))
    }

    fn executable_path(&mut self, pid: Pid) -> Result<PathBuf> {
        self.kernel
            .executable_path(pid)
            .map_err(os_error(format!("Cannot find the executable of process {pid}")))
    }

    fn as_any(&mut self) -> &mut dyn std::any::Any {
        self
    }
}
