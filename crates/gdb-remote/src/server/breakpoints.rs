//! `Z0` to `Z4` and their removal. Repeating a request changes nothing, as the protocol demands.

use scry_target_api::{Access, Arch, BreakpointKind, Error, LoadAddress, Pid, Result, TrapForm, Watchpoint};

use super::reply::{Outcome, ok, reply, unsupported};
use super::session::Session;
use crate::codec::{AgentExpression, Fields};

/// The number of debug registers on x86, and of those for watchpoints on nearly every ARM.
const WATCHPOINTS: usize = 4;

impl Session<'_> {
    pub(super) fn change_breakpoint(&mut self, mut fields: Fields<'_>, insert: bool) -> Outcome {
        let (kind, address, length) =
            (fields.hex::<u8>(b',')?, LoadAddress(fields.hex(b',')?), fields.hex(b';')?);
        let (conditions, pid) = (AgentExpression::parse_list(fields.rest())?, self.pid()?);
        let watchpoint = |access| Watchpoint { address, length, access };
        let arch = self.target.backend.description(pid)?.arch;
        if kind == 0 && insert {
            self.target.backend.set_trap_form(pid, address, TrapForm::of_kind(arch, length as usize));
        }
        let changed = match kind {
            0 => self
                .change_trap(pid, address, BreakpointKind::Software, insert)
                .map(|()| self.set_conditions(pid, address, if insert { conditions } else { Vec::new() })),
            1 => self.change_trap(pid, address, BreakpointKind::Hardware, insert),
            2 => self.change_watchpoint(pid, watchpoint(Access::Write), insert),
            // Where reads alone cannot be watched GDB falls back to `Z4`, but LLDB leaves that to us.
            3 if !(self.is_lldb() && matches!(arch, Arch::X86_64 | Arch::X86)) => {
                self.change_watchpoint(pid, watchpoint(Access::Read), insert)
            }
            3 | 4 => self.change_watchpoint(pid, watchpoint(Access::ReadWrite), insert),
            _ => return unsupported(),
        };
        match changed {
            Ok(()) => ok(),
            Err(Error::Unsupported(_)) => unsupported(),
            Err(error) => Err(error.into()),
        }
    }

    fn change_trap(
        &mut self,
        pid: Pid,
        address: LoadAddress,
        kind: BreakpointKind,
        insert: bool,
    ) -> Result<()> {
        let Some(process) = self.target.processes.get_mut(&pid) else { return Ok(()) };
        if insert {
            self.target.backend.insert_breakpoint(pid, address, kind)?;
            process.breakpoints.insert((address, kind));
        } else {
            self.target.backend.remove_breakpoint(pid, address, kind)?;
            process.breakpoints.remove(&(address, kind));
        }
        Ok(())
    }

    /// Other kinds go without their conditions. That costs only time, since a client tests them too.
    fn set_conditions(&mut self, pid: Pid, address: LoadAddress, conditions: Vec<AgentExpression>) {
        let Some(process) = self.target.processes.get_mut(&pid) else { return };
        process.conditions.remove(&address);
        process.conditions.extend((!conditions.is_empty()).then_some((address, conditions)));
    }

    fn change_watchpoint(&mut self, pid: Pid, watchpoint: Watchpoint, insert: bool) -> Result<()> {
        let Some(process) = self.target.processes.get_mut(&pid) else { return Ok(()) };
        match (insert, process.watchpoints.iter().position(|&inserted| inserted == watchpoint)) {
            (true, None) => {
                self.target.backend.insert_watchpoint(pid, watchpoint)?;
                process.watchpoints.push(watchpoint);
            }
            (false, Some(index)) => {
                self.target.backend.remove_watchpoint(pid, watchpoint)?;
                process.watchpoints.remove(index);
            }
            _ => {}
        }
        Ok(())
    }

    /// `qWatchpointSupportInfo`
    pub(super) fn watchpoint_support(&mut self) -> Outcome {
        self.pid()?;
        reply(format!("num:{WATCHPOINTS};"))
    }
}
