//! Running a board, whose code may be in flash and whose hardware breakpoints are few.

use scry_target_api::{BreakpointKind, Error as TargetError, LoadAddress};

use crate::selection::Selection;
use crate::{Debugger, Error, Result};

impl Debugger {
    /// Sets a trap, in hardware if it cannot be written to memory.
    pub(super) fn acquire_board_trap(&mut self, address: LoadAddress, kind: BreakpointKind) -> Result<()> {
        if kind == BreakpointKind::Hardware {
            return self.acquire_slot(address, "");
        }
        if !self.run.promoted.contains_key(&address) && !self.target.region_at(address).is_read_only() {
            match self.add_trap_user(address, kind) {
                // With no memory map, a refusal is the only sign of flash.
                Err(Error::Target(TargetError::Memory(_))) => {}
                other => return other,
            }
        }
        self.acquire_slot(
            address,
            &format!("The code at {address} cannot be written, so it takes a hardware breakpoint. "),
        )?;
        *self.run.promoted.entry(address).or_default() += 1;
        Ok(())
    }

    /// The kind of trap that was really set for a user who asked for `kind`, and now gives it up.
    pub(super) fn kind_of_released(&mut self, address: LoadAddress, kind: BreakpointKind) -> BreakpointKind {
        let promoted = &mut self.run.promoted;
        if kind == BreakpointKind::Hardware || promoted.is_empty() {
            return kind;
        }
        let Some(users) = promoted.remove(&address) else { return kind };
        promoted.extend((users > 1).then(|| (address, users - 1)));
        BreakpointKind::Hardware
    }

    fn acquire_slot(&mut self, address: LoadAddress, why: &str) -> Result<()> {
        let mut outcome = self.add_trap_user(address, BreakpointKind::Hardware);
        // The traps on `longjmp` and on exceptions have only the slots that nothing else wants.
        if outcome.is_err() && self.run.exits.addresses().any(|exit| self.run.promoted.contains_key(&exit)) {
            self.watch_for_exits(false);
            outcome = self.add_trap_user(address, BreakpointKind::Hardware);
        }
        let refusal = match (outcome, self.run.traps.in_hardware()) {
            (Err(Error::Target(TargetError::Other(_) | TargetError::Unsupported(_))), 0) => {
                "The target sets none there.".to_owned()
            }
            (Err(Error::Target(TargetError::Other(_))), used) => {
                format!("The target has no more than the {used} in use: delete or disable a breakpoint.")
            }
            (other, _) => return other,
        };
        Err(Error::NoHardwareBreakpoint(format!("{why}{refusal}")))
    }

    /// Forgets what the threads were in the middle of, after a reset or a download has put them elsewhere.
    pub(crate) fn note_threads_moved(&mut self) {
        self.run.generation += 1;
        self.run.threads_listed = false;
        self.run.queue.clear();
        for thread in self.target.threads_mut() {
            (thread.generation, thread.hidden_inlines) = (self.run.generation, 0);
            thread.control = Default::default();
        }
        self.selection = Selection { thread: self.selection.thread, ..Selection::default() };
    }
}
