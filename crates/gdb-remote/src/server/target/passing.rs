//! Takes a thread past a breakpoint for Scry's client, which sends the resume that follows without waiting.
//!
//! Whatever ends the step is held back like any other report. So that resume goes on from there if it
//! can, and otherwise reports at once.

use scry_target_api::{
    Arch, BreakpointKind, InstructionStart, LoadAddress, Motion, RegisterRole, Result, StopReason,
    ThreadAction, ThreadId, arm,
};

use super::{Cause, Report, Target};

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
        // A system call that the thread is still in, or that was interrupted, is just before the pc.
        let Some(next) = self.instruction(id, pc) else { return Ok(false) };
        let length = if next.thumb || matches!(next.arch, Arch::X86_64 | Arch::X86) { 2 } else { 4 };
        let may_wait = self.instruction(id, pc - length).is_some_and(InstructionStart::is_system_call);
        Ok(is_plain && !may_wait && can_step_alone(next))
    }

    /// What is at `address`, in the instruction set that the thread runs.
    pub(super) fn instruction(&mut self, id: ThreadId, address: LoadAddress) -> Option<InstructionStart> {
        let (arch, mut bytes) = (self.backend.description(id.pid).ok()?.arch, [0; 4]);
        let thumb = arch == Arch::Arm && self.register(id, RegisterRole::Flags).ok()?.0 & arm::THUMB != 0;
        self.backend.read_memory(id.pid, address, &mut bytes).ok()?;
        Some(InstructionStart { arch, thumb, bytes })
    }
}

/// A system call may wait for the very threads that a step holds, and a step spoils an exclusive load.
pub(super) fn can_step_alone(instruction: InstructionStart) -> bool {
    !instruction.is_system_call() && !instruction.is_exclusive_load()
}
