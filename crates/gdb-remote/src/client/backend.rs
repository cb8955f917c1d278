//! The seam's methods, each handed to the module that knows its packets.

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::codec::{encode_call, encode_detour};
use scry_target_api::{
    Backend, BreakpointKind, CallNote, Capabilities, Detour, Error, Event, Exception, Image, LaunchConfig,
    LoadAddress, MapEntry, MemoryRegion, Permissions, Pid, RegisterId, Result, Resume, Signal, Stop,
    StopFilter, SyscallFilter, TargetDescription, Term, ThreadId, Watchpoint,
};

use super::Client;
use super::features::Dialect;
use super::objects::SIGNAL_INFO;

impl Backend for Client {
    fn capabilities(&self) -> Capabilities {
        let non_stop = self.offers_non_stop();
        Capabilities { live: true, launch: self.extended, native: false, thread_events: false, non_stop }
    }

    fn initial_stop(&mut self) -> Result<Option<Stop>> {
        Ok(self.initial_stop)
    }

    fn was_attached(&mut self, pid: Pid) -> bool {
        let process = if self.features.multiprocess { format!(":{:x}", pid.0) } else { String::new() };
        !self.channel.request(format!("qAttached{process}")).is_ok_and(|reply| reply == b"0")
    }

    fn lost(&self) -> Option<&str> {
        self.channel.failure.as_deref()
    }

    fn launch(&mut self, config: &LaunchConfig) -> Result<ThreadId> {
        self.launch_program(config)
    }

    fn attach(&mut self, pid: Pid) -> Result<ThreadId> {
        self.start(&format!("vAttach;{:x}", pid.0), "attaching", &format!("Cannot attach to process {pid}"))
    }

    fn detach(&mut self, pid: Pid, signals: &[(ThreadId, Signal)]) -> Result<()> {
        self.detach_process(pid, signals)
    }

    fn kill(&mut self, pid: Pid) -> Result<()> {
        self.kill_process(pid)
    }

    fn description(&mut self, pid: Pid) -> Result<Arc<TargetDescription>> {
        Ok(Arc::clone(&self.layout(pid)?.description))
    }

    fn threads(&mut self, pid: Pid) -> Result<Vec<ThreadId>> {
        self.list_threads(pid)
    }

    fn thread_name(&mut self, thread: ThreadId) -> Option<String> {
        self.name_of(thread).ok()?
    }

    fn resume(&mut self, resume: &Resume) -> Result<()> {
        self.resume_threads(resume)
    }

    fn pass_breakpoint(&mut self, thread: ThreadId) -> Result<()> {
        if self.features.dialect != Dialect::Scry || self.non_stop {
            return Err(Error::Unsupported("passing breakpoints"));
        }
        self.passing = Some(thread);
        Ok(())
    }

    fn interrupt(&mut self, thread: Option<ThreadId>) -> Result<()> {
        self.interrupt_threads(thread)
    }

    fn wait(&mut self, wake: Option<BorrowedFd<'_>>, timeout: Option<Duration>) -> Result<Vec<Event>> {
        self.wait_for_events(wake, timeout)
    }

    fn set_non_stop(&mut self, non_stop: bool) -> Result<()> {
        self.switch_mode(non_stop)
    }

    fn set_stop_filter(&mut self, filter: &StopFilter) -> Result<()> {
        if filter.syscalls != SyscallFilter::None && !self.features.has("QCatchSyscalls") {
            return Err(Error::Unsupported("catching system calls"));
        }
        self.filter = filter.clone();
        Ok(())
    }

    fn read_register(&mut self, thread: ThreadId, register: RegisterId) -> Result<Option<Vec<u8>>> {
        self.register(thread, register)
    }

    fn write_register(&mut self, thread: ThreadId, register: RegisterId, bytes: &[u8]) -> Result<()> {
        self.set_registers(thread, &[(register, bytes.to_vec())])
    }

    fn write_registers(&mut self, thread: ThreadId, values: &[(RegisterId, Vec<u8>)]) -> Result<()> {
        self.set_registers(thread, values)
    }

    fn save_registers(&mut self, thread: ThreadId) -> Result<Vec<u8>> {
        self.save_thread(thread)
    }

    fn restore_registers(&mut self, thread: ThreadId, saved: &[u8]) -> Result<()> {
        self.restore_thread(thread, saved)
    }

    fn read_memory(&mut self, pid: Pid, address: LoadAddress, buffer: &mut [u8]) -> Result<usize> {
        let bytes = self.read(pid, address, buffer.len())?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }

    fn write_memory(&mut self, pid: Pid, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        self.write(pid, address, bytes)
    }

    fn memory_regions(&mut self, pid: Pid) -> Result<Vec<MemoryRegion>> {
        self.regions(pid)
    }

    fn memory_map(&mut self, pid: Pid) -> Result<Vec<MapEntry>> {
        self.read_memory_map(pid)
    }

    fn erase_flash(&mut self, pid: Pid, blocks: Range<LoadAddress>) -> Result<()> {
        self.erase_blocks(pid, blocks)
    }

    fn write_flash(&mut self, _: Pid, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        self.program_flash(address, bytes)
    }

    fn finish_flash(&mut self, _: Pid) -> Result<()> {
        self.commit_flash()
    }

    fn memory_equals(&mut self, pid: Pid, address: LoadAddress, bytes: &[u8]) -> Result<Option<bool>> {
        self.checksum_matches(pid, address, bytes)
    }

    fn allocate_memory(&mut self, pid: Pid, size: u64, permissions: Permissions) -> Result<LoadAddress> {
        self.allocate(pid, size, permissions)
    }

    fn free_memory(&mut self, pid: Pid, address: LoadAddress) -> Result<()> {
        self.free(pid, address)
    }

    fn set_trap_form(&mut self, pid: Pid, address: LoadAddress, form: scry_target_api::TrapForm) {
        // The insertion that follows will fail in the same way.
        let _ = self.choose_trap(pid, address, form);
    }

    fn can_step(&mut self, pid: Pid) -> bool {
        self.stub_steps(pid)
    }

    fn insert_breakpoint(&mut self, pid: Pid, address: LoadAddress, kind: BreakpointKind) -> Result<()> {
        match kind {
            BreakpointKind::Software => self.insert_software(pid, address),
            BreakpointKind::Hardware => self.insert_hardware_breakpoint(pid, address),
        }
    }

    fn remove_breakpoint(&mut self, pid: Pid, address: LoadAddress, kind: BreakpointKind) -> Result<()> {
        match kind {
            BreakpointKind::Software => self.remove_software(pid, address),
            BreakpointKind::Hardware => self.remove_hardware_breakpoint(pid, address),
        }
    }

    fn blocks_fault_handler(&mut self, pid: Pid) -> bool {
        let Ok(tasks) = self.proc_path(pid, "task") else { return false };
        let threads = self.threads(pid).unwrap_or_default();
        let status = |thread: ThreadId| self.files().read(&tasks.join(format!("{}/status", thread.tid))).ok();
        scry_target_api::blocks_fault_handler(threads, status)
    }

    fn tests_conditions(&self) -> bool {
        self.stub_tests_conditions()
    }

    fn set_condition(&mut self, pid: Pid, address: LoadAddress, condition: Option<&Term>) -> Result<()> {
        self.change_condition(pid, address, condition)
    }

    fn insert_watchpoint(&mut self, pid: Pid, watchpoint: Watchpoint) -> Result<()> {
        self.watch(pid, watchpoint)
    }

    fn remove_watchpoint(&mut self, pid: Pid, watchpoint: Watchpoint) -> Result<()> {
        self.unwatch(pid, watchpoint)
    }

    fn note_detour(&mut self, pid: Pid, detour: &Detour) -> Result<()> {
        if self.features.dialect != Dialect::Scry || detour.thread.is_some() {
            return Ok(());
        }
        self.select_process(pid)?;
        self.channel.post(format!("QScryDetour:{}", encode_detour(detour)))
    }

    fn note_call(&mut self, thread: ThreadId, call: CallNote) -> Result<()> {
        if self.features.dialect != Dialect::Scry {
            return Ok(());
        }
        self.select_thread(thread)?;
        self.channel.post(format!("QScryCall:{}", encode_call(call)))
    }

    fn signal_info(&mut self, thread: ThreadId) -> Result<Vec<u8>> {
        self.read_signal_info(thread)
    }

    fn set_signal_info(&mut self, thread: ThreadId, info: &[u8]) -> Result<()> {
        self.stopped_thread(thread)?;
        self.select_thread(thread)?;
        self.channel.command([b"qXfer:siginfo:write::0:", info].concat(), SIGNAL_INFO)
    }

    fn exception(&mut self, thread: ThreadId) -> Option<Exception> {
        self.raised_exception(thread).ok()?
    }

    fn environment_block(&mut self, thread: ThreadId) -> Result<LoadAddress> {
        self.find_environment_block(thread)
    }

    fn auxiliary_vector(&mut self, pid: Pid) -> Result<Vec<u8>> {
        self.select_process(pid)?;
        self.read_object("auxv", "", "the auxiliary vector")
    }

    fn images(&mut self, pid: Pid) -> Result<Vec<Image>> {
        self.list_images(pid)
    }

    fn dyld_info(&mut self, pid: Pid) -> Result<LoadAddress> {
        self.image_list_address(pid)
    }

    fn executable_path(&mut self, pid: Pid) -> Result<PathBuf> {
        self.program_path(pid)
    }

    fn local_file(&mut self, pid: Pid, path: &Path, build_id: Option<&[u8]>) -> Result<PathBuf> {
        self.fetch(pid, path, build_id)
    }

    fn as_any(&mut self) -> &mut dyn std::any::Any {
        self
    }
}
