//! What unwinding must know where there is no system: exceptions, and the reset that everything starts from.

use std::rc::Rc;

use scry_symbols::unwind::PlanSource;
use scry_target_api::LoadAddress;

use super::cortex_m::RESET_RETURN;
use super::machine::Activation;
use super::plans::Site;
use super::saved::FrameState;
use super::{MachineFrame, StackEnd};
use crate::arch::Architecture;
use crate::target::Target;
use crate::{Result, ThreadNumber};

/// How far out an exception is looked for. A handler calls no deeper.
const DEEPEST_HANDLER: usize = 64;

impl Target {
    /// The frame that `this` is, if it stands for an exception. Its caller is the interrupted code.
    pub(super) fn exception_frame(
        &mut self,
        thread: ThreadNumber,
        arch: &'static Architecture,
        index: usize,
        this: &Activation,
    ) -> Option<MachineFrame> {
        let (pc, sp) = (this.position.pc, this.sp);
        let mut state = FrameState { target: self, arch, thread, registers: &this.registers, pc };
        let caller = match state.target.is_riscv() {
            true => Ok(state.interrupted_on_riscv(sp)?),
            false => state.target.is_exception_return(pc).then(|| state.interrupted_on_cortex_m(sp))?,
        };
        Some(MachineFrame {
            index,
            pc,
            sp,
            cfa: None,
            function_start: None,
            is_signal_trampoline: true,
            follows_call: false,
            registers: this.registers.clone(),
            unwound_by: Some(PlanSource::ExceptionState),
            caller,
        })
    }

    /// Corrects the caller of a frame that the processor itself started.
    pub(super) fn amend_bare_frame(
        &mut self,
        thread: ThreadNumber,
        arch: &'static Architecture,
        site: &Site,
        frame: &mut MachineFrame,
    ) {
        // After a download, the link register still holds whatever the old program left in it.
        if frame.function_start.is_some_and(|start| self.is_module_entry(start))
            || self.board.is_cortex_m
                && frame.caller.as_ref().is_ok_and(|caller| caller.position.pc == RESET_RETURN)
        {
            frame.caller = Err(StackEnd::Outermost);
        } else if self.is_riscv() && !frame.is_signal_trampoline {
            let mut state =
                FrameState { target: self, arch, thread, registers: &frame.registers, pc: frame.pc };
            if let Some((cfa, trap)) = state.trap_behind(site, frame.sp) {
                (frame.cfa, frame.caller) = (cfa, trap);
            }
        }
    }

    /// The innermost frame that stands for an exception.
    pub(crate) fn innermost_exception(&mut self, thread: ThreadNumber) -> Result<Option<Rc<MachineFrame>>> {
        for index in 0..DEEPEST_HANDLER {
            match self.machine_frame(thread, index)? {
                Some(frame) if !frame.is_signal_trampoline => {}
                found => return Ok(found),
            }
        }
        Ok(None)
    }
}

impl MachineFrame {
    /// Its pc and stack pointer once everything inside it has returned. No code runs in an exception's frame.
    pub(crate) fn goes_on_at(&self) -> (LoadAddress, LoadAddress) {
        match &self.caller {
            Ok(interrupted) if self.unwound_by == Some(PlanSource::ExceptionState) => {
                (interrupted.position.pc, interrupted.sp)
            }
            _ => (self.pc, self.sp),
        }
    }
}
