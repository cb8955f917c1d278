//! Stepping a board whose probe lets interrupts in, so that a step may end in a handler.

use scry_target_api::LoadAddress;

use super::Pace;
use crate::plans::{Resumption, RunTo};
use crate::stack::TRAP_MODES;
use crate::{Debugger, Flow, Result, ThreadNumber};

/// A Cortex-M's exceptions that no instruction causes: NMI, and all from PendSV on.
const NMI: u64 = 2;
const PEND_SV: u64 = 14;

#[derive(Default)]
pub(super) struct Interrupts {
    /// Where the thread was last resumed, and the number of the exception that it was handling.
    origin: Option<(LoadAddress, u64)>,
    /// Where an interrupt came before the thread could step. Coming back there is not another hit.
    pub(super) thwarted: Option<Resumption>,
}

impl Debugger {
    pub(super) fn note_origin(&mut self, thread: ThreadNumber) -> Result<()> {
        let exception = if self.target.board.is_cortex_m { self.target.active_exception(thread) } else { 0 };
        self.control(thread)?.interrupts.origin = Some((self.target.pc(thread)?, exception));
        Ok(())
    }

    /// If a step has ended in an interrupt's handler, arranges for that to run unseen, and says so.
    pub(super) fn wait_out_interrupt(&mut self, thread: ThreadNumber, pace: Pace) -> Result<bool> {
        let Some((from, exception)) = self.control(thread)?.interrupts.origin.take() else {
            return Ok(false);
        };
        let is_new = match self.target.board.is_cortex_m {
            true => self.has_cortex_m_interrupted(thread, exception)?,
            false => self.target.is_riscv() && self.has_riscv_interrupted(thread, from)?,
        };
        let frame = if is_new { self.target.innermost_exception(thread)? } else { None };
        let Some(back) = frame.as_deref().map(Resumption::of) else { return Ok(false) };
        // With nothing known of the interrupted code, there is nowhere to wait.
        if frame.is_some_and(|frame| frame.pc == back.pc) {
            return Ok(false);
        }
        let has_moved = back.pc != from;
        if !has_moved {
            self.control(thread)?.interrupts.thwarted = Some(back);
        }
        if pace == Pace::Stepping {
            self.push_plan(
                thread,
                Box::new(if has_moved { RunTo::resumption(back) } else { RunTo::detour(back) }),
            )?;
        }
        Ok(true)
    }

    /// Whether a thread that has come to `pc` is only back from an interrupt.
    pub(super) fn is_back_from_interrupt(&mut self, thread: ThreadNumber, pc: LoadAddress) -> Result<bool> {
        let Some(back) = self.control(thread)?.interrupts.thwarted.filter(|back| back.pc == pc) else {
            return Ok(false);
        };
        let is_back = self.target.sp(thread)? == back.sp;
        if is_back {
            self.control(thread)?.interrupts = Interrupts::default();
        }
        Ok(is_back)
    }

    fn has_cortex_m_interrupted(&mut self, thread: ThreadNumber, before: u64) -> Result<bool> {
        let now = self.target.active_exception(thread);
        if now == before || now != NMI && now < PEND_SV {
            return Ok(false);
        }
        // The number also changes on the way back from one handler to another.
        let Some(frame) = self.target.innermost_exception(thread)? else { return Ok(false) };
        let Some(interrupted) = self.target.machine_frame(thread, frame.index + 1)? else { return Ok(false) };
        let Some(xpsr) = self.target.description()?.by_name("xpsr") else { return Ok(false) };
        let status = self.target.frame_register(thread, &interrupted, xpsr)?;
        Ok(status.is_some_and(|bytes| self.target.byte_order().decode(&bytes) as u64 & 0x1ff == before))
    }

    fn has_riscv_interrupted(&mut self, thread: ThreadNumber, from: LoadAddress) -> Result<bool> {
        let pc = self.target.pc(thread)?;
        // Most steps are accounted for without asking the target for anything.
        let is_expected = self.target.static_instruction(from).is_some_and(|instruction| {
            instruction.target == Some(pc)
                || instruction.flow != Flow::Jump && from + instruction.length == pc
        });
        Ok(!is_expected
            && TRAP_MODES.iter().any(|mode| {
                self.target.trap_entry(thread, mode) == Some(pc)
                    && self.target.trap_cause(thread, mode).is_some_and(|(_, is_interrupt)| is_interrupt)
            }))
    }
}
