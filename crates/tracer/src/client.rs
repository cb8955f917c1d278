//! The debugger's end: a [`Backend`] that forwards each call.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::Arc;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use scry_target_api::{
    Backend, BreakpointKind, CallNote, Capabilities, Detour, Error, Event, LoadAddress, MemoryRegion,
    Permissions, Pid, RegisterId, Result, Resume, Signal, StopFilter, TargetDescription, ThreadId, TrapForm,
    Watchpoint,
};
use serde::de::DeserializeOwned;

use crate::wire::{Failure, Region, Registers, Request, Wire};

const LOST: &str = "the process that traces the program for Scry has ended.";

/// A native backend that runs in another process. It attaches, and does not launch.
pub struct Tracer {
    wire: Wire,
    process: Option<Child>,
    capabilities: Capabilities,
    is_lost: bool,
    /// Values that hold until the next request that may change something.
    registers: HashMap<(ThreadId, RegisterId), Option<Vec<u8>>>,
}

impl Tracer {
    /// Talks to [`serve`](crate::serve) at the other end of `socket`. Dropping it waits for `process` to end.
    pub fn connect(socket: UnixStream, process: Option<Child>) -> Result<Tracer> {
        let (wire, capabilities) = (Wire::new(socket), Capabilities::default());
        let mut tracer = Tracer { wire, process, capabilities, is_lost: false, registers: HashMap::new() };
        tracer.capabilities = Capabilities { launch: false, ..tracer.over_wire(Wire::receive)? };
        Ok(tracer)
    }

    fn over_wire<T>(&mut self, talk: impl FnOnce(&mut Wire) -> io::Result<T>) -> Result<T> {
        let outcome = talk(&mut self.wire);
        self.is_lost |= outcome.is_err();
        outcome.map_err(|_| Error::Disconnected(LOST.to_owned()))
    }

    fn answer<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(self.over_wire(Wire::receive::<std::result::Result<T, Failure>>)??)
    }

    /// A request that changes no register.
    fn ask<T: DeserializeOwned>(&mut self, request: Request) -> Result<T> {
        self.over_wire(|wire| wire.send(&request))?;
        self.answer()
    }

    fn order<T: DeserializeOwned>(&mut self, request: Request) -> Result<T> {
        self.registers.clear();
        self.ask(request)
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        // Whoever drops a backend may count on the program being free afterwards.
        let _ = self.wire.finish();
        let _ = self.process.as_mut().map(Child::wait);
    }
}

impl Backend for Tracer {
    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    fn lost(&self) -> Option<&str> {
        self.is_lost.then_some(LOST)
    }

    fn attach(&mut self, pid: Pid) -> Result<ThreadId> {
        if pid.0 == std::process::id() {
            return Err(Error::Other(format!(
                "Cannot attach to process {pid}: that is the debugger itself."
            )));
        }
        self.order(Request::Attach(pid))
    }

    fn detach(&mut self, pid: Pid, signals: &[(ThreadId, Signal)]) -> Result<()> {
        self.order(Request::Detach(pid, signals.to_vec()))
    }

    fn kill(&mut self, pid: Pid) -> Result<()> {
        self.order(Request::Kill(pid))
    }

    fn description(&mut self, pid: Pid) -> Result<Arc<TargetDescription>> {
        self.ask(Request::Description(pid)).map(Arc::new)
    }

    fn threads(&mut self, pid: Pid) -> Result<Vec<ThreadId>> {
        self.ask(Request::Threads(pid))
    }

    fn thread_name(&mut self, thread: ThreadId) -> Option<String> {
        self.ask(Request::ThreadName(thread)).ok()?
    }

    fn resume(&mut self, resume: &Resume) -> Result<()> {
        self.order(Request::Resume(resume.clone()))
    }

    fn interrupt(&mut self, thread: Option<ThreadId>) -> Result<()> {
        self.order(Request::Interrupt(thread))
    }

    fn wait(&mut self, wake: Option<BorrowedFd<'_>>, timeout: Option<Duration>) -> Result<Vec<Event>> {
        self.registers.clear();
        self.over_wire(|wire| {
            wire.send(&Request::Wait(timeout))?;
            let Some(wake) = wake else { return Ok(()) };
            let mut watched = [wire.fd(), wake].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            while poll(&mut watched, PollTimeout::NONE) == Err(nix::Error::EINTR) {}
            if watched[0].any() == Some(true) { Ok(()) } else { wire.send(&Request::Wake) }
        })?;
        self.answer()
    }

    fn set_non_stop(&mut self, non_stop: bool) -> Result<()> {
        self.ask(Request::SetNonStop(non_stop))
    }

    fn set_stop_filter(&mut self, filter: &StopFilter) -> Result<()> {
        self.ask(Request::SetStopFilter(filter.clone()))
    }

    fn set_clone_stop(&mut self, thread: ThreadId, stops: bool) -> Result<()> {
        self.ask(Request::SetCloneStop(thread, stops))
    }

    fn read_register(&mut self, thread: ThreadId, register: RegisterId) -> Result<Option<Vec<u8>>> {
        if !self.registers.contains_key(&(thread, register)) {
            let values: Registers = self.ask(Request::ReadRegisters(thread, register))?;
            self.registers.extend(values.into_iter().map(|(register, value)| ((thread, register), value)));
        }
        Ok(self.registers.get(&(thread, register)).cloned().flatten())
    }

    fn write_register(&mut self, thread: ThreadId, register: RegisterId, bytes: &[u8]) -> Result<()> {
        self.write_registers(thread, &[(register, bytes.to_vec())])
    }

    fn write_registers(&mut self, thread: ThreadId, values: &[(RegisterId, Vec<u8>)]) -> Result<()> {
        self.order(Request::WriteRegisters(thread, values.to_vec()))
    }

    fn save_registers(&mut self, thread: ThreadId) -> Result<Vec<u8>> {
        self.order(Request::SaveRegisters(thread))
    }

    fn restore_registers(&mut self, thread: ThreadId, saved: &[u8]) -> Result<()> {
        self.order(Request::RestoreRegisters(thread, saved.to_vec()))
    }

    fn read_memory(&mut self, pid: Pid, address: LoadAddress, buffer: &mut [u8]) -> Result<usize> {
        let bytes: Vec<u8> = self.ask(Request::ReadMemory(pid, address, buffer.len()))?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }

    fn write_memory(&mut self, pid: Pid, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        self.ask(Request::WriteMemory(pid, address, bytes.to_vec()))
    }

    fn memory_regions(&mut self, pid: Pid) -> Result<Vec<MemoryRegion>> {
        let regions: Vec<Region> = self.ask(Request::MemoryRegions(pid))?;
        let whole = |(range, permissions, name, file_offset): Region| MemoryRegion {
            range,
            permissions,
            name: name.map(PathBuf::from),
            file_offset,
        };
        Ok(regions.into_iter().map(whole).collect())
    }

    fn allocate_memory(&mut self, pid: Pid, size: u64, permissions: Permissions) -> Result<LoadAddress> {
        self.order(Request::AllocateMemory(pid, size, permissions))
    }

    fn free_memory(&mut self, pid: Pid, address: LoadAddress) -> Result<()> {
        self.order(Request::FreeMemory(pid, address))
    }

    fn set_trap_form(&mut self, pid: Pid, address: LoadAddress, form: TrapForm) {
        let _ = self.ask::<()>(Request::SetTrapForm(pid, address, form));
    }

    fn insert_breakpoint(&mut self, pid: Pid, address: LoadAddress, kind: BreakpointKind) -> Result<()> {
        self.ask(Request::InsertBreakpoint(pid, address, kind))
    }

    fn remove_breakpoint(&mut self, pid: Pid, address: LoadAddress, kind: BreakpointKind) -> Result<()> {
        self.ask(Request::RemoveBreakpoint(pid, address, kind))
    }

    fn insert_watchpoint(&mut self, pid: Pid, watchpoint: Watchpoint) -> Result<()> {
        self.ask(Request::InsertWatchpoint(pid, watchpoint))
    }

    fn remove_watchpoint(&mut self, pid: Pid, watchpoint: Watchpoint) -> Result<()> {
        self.ask(Request::RemoveWatchpoint(pid, watchpoint))
    }

    fn note_detour(&mut self, pid: Pid, detour: &Detour) -> Result<()> {
        self.ask(Request::NoteDetour(pid, detour.clone()))
    }

    fn note_call(&mut self, thread: ThreadId, call: CallNote) -> Result<()> {
        self.order(Request::NoteCall(thread, call))
    }

    fn signal_info(&mut self, thread: ThreadId) -> Result<Vec<u8>> {
        self.ask(Request::SignalInfo(thread))
    }

    fn set_signal_info(&mut self, thread: ThreadId, info: &[u8]) -> Result<()> {
        self.ask(Request::SetSignalInfo(thread, info.to_vec()))
    }

    fn blocks_fault_handler(&mut self, pid: Pid) -> bool {
        self.ask(Request::BlocksFaultHandler(pid)).unwrap_or(false)
    }

    fn auxiliary_vector(&mut self, pid: Pid) -> Result<Vec<u8>> {
        self.ask(Request::AuxiliaryVector(pid))
    }

    fn dyld_info(&mut self, pid: Pid) -> Result<LoadAddress> {
        self.ask(Request::DyldInfo(pid))
    }

    fn executable_path(&mut self, pid: Pid) -> Result<PathBuf> {
        self.ask::<OsString>(Request::ExecutablePath(pid)).map(PathBuf::from)
    }

    fn local_file(&mut self, pid: Pid, path: &Path, _build_id: Option<&[u8]>) -> Result<PathBuf> {
        self.ask::<OsString>(Request::LocalFile(pid, path.into())).map(PathBuf::from)
    }

    fn as_any(&mut self) -> &mut dyn std::any::Any {
        self
    }
}
