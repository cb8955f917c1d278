//! Takes a thread past a breakpoint for Scry's client, which sends the resume that follows without waiting.
//!
//! Whatever ends the step is held back like any other report. So that resume goes on from there if it
//! can, and otherwise reports at once.

use scry_target_api::{
    Arch, BreakpointKind, LoadAddress, Motion, Pid, RegisterRole, Result, StopReason, ThreadAction, ThreadId,
};

use super::{Cause, Report, Target};

/// `syscall`, `sysenter` and `int $0x80`.
const X86_SYSTEM_CALLS: [[u8; 2]; 3] = [[0x0f, 0x05], [0x0f, 0x34], [0xcd, 0x80]];

impl Target {
    /// Whether the thread has left its pc. If not, it has a report waiting, so that nothing runs yet.
    pub(in crate::server) fn pass_breakpoint(&mut self, id: ThreadId) -> Result<bool> {
        let pc = self.register(id, RegisterRole::Pc)?;
        if self.can_pass(id, pc)? {
            self.backend.remove_breakpoint(id.pid, pc, BreakpointKind::Software)?;
            self.resume(vec![ThreadAction { thread: id, motion: Motion::StepHoldingSignals, signal: None }]);
            while !self.ready.is_empty() || !self.running.is_empty() {
                self.start_ready()?;
                self.collect_events(None)?;
            }
            self.settle(None);
            // If either fails, the process has been killed, and the report of that is on its way.
            let _ = self.backend.insert_breakpoint(id.pid, pc, BreakpointKind::Software);
            if self.register(id, RegisterRole::Pc).ok() != Some(pc) {
                return Ok(true);
            }
            self.pending.retain(|&report| report != Report::Stop(id, Cause::Event(StopReason::Stepped)));
        }
        if !self.pending.iter().any(|report| report.thread() == Some(id)) {
            self.pending.push_back(Report::Stop(id, Cause::None));
        }
        Ok(false)
    }

    /// The client is not listened to during the step, so that must not be able to wait for anything.
    fn can_pass(&mut self, id: ThreadId, pc: LoadAddress) -> Result<bool> {
        let has = |kind| self.processes.get(&id.pid).is_some_and(|it| it.breakpoints.contains(&(pc, kind)));
        let is_plain = has(BreakpointKind::Software)
            && !has(BreakpointKind::Hardware)
            && !self.independent
            && self.threads.get(&id).is_some_and(|thread| thread.owed.is_empty())
            && self.pending.iter().all(|report| report.thread() != Some(id));
        // A system call that was interrupted starts again from just before the pc.
        let may_wait = self.calls_system(id.pid, pc) || self.calls_system(id.pid, pc - 2);
        Ok(is_plain && !may_wait && self.backend.description(id.pid)?.arch == Arch::X86_64)
    }

    /// Whether there is a system call at `address`. One may wait for the very threads that a step holds.
    pub(super) fn calls_system(&mut self, pid: Pid, address: LoadAddress) -> bool {
        let mut code = [0; 2];
        self.backend.read_memory(pid, address, &mut code).is_ok() && X86_SYSTEM_CALLS.contains(&code)
    }
}
