//! The breakpoints that are really in the program. Users' breakpoints, plans and the loader share them.

use std::collections::HashMap;

use scry_target_api::{BreakpointKind, LoadAddress};

use super::Solo;
use crate::plans::Exits;
use crate::{Debugger, Result};

const KINDS: [BreakpointKind; 2] = [BreakpointKind::Software, BreakpointKind::Hardware];

/// How many users each trap has.
#[derive(Default)]
pub(crate) struct Traps(HashMap<(LoadAddress, BreakpointKind), usize>);

impl Traps {
    /// How many want the trap instruction at `address`, unless a hardware breakpoint is there too.
    pub(crate) fn software_users(&self, address: LoadAddress) -> usize {
        let users = |kind| self.0.get(&(address, kind)).copied().unwrap_or(0);
        if users(BreakpointKind::Hardware) == 0 { users(BreakpointKind::Software) } else { 0 }
    }

    pub(super) fn in_hardware(&self) -> usize {
        self.0.keys().filter(|(_, kind)| *kind == BreakpointKind::Hardware).count()
    }

    pub(crate) fn contains(&self, address: LoadAddress) -> bool {
        KINDS.iter().any(|&kind| self.0.contains_key(&(address, kind)))
    }
}

impl Debugger {
    pub(crate) fn acquire_trap(&mut self, address: LoadAddress, kind: BreakpointKind) -> Result<()> {
        if self.target.board.is_bare {
            self.acquire_board_trap(address, kind)
        } else {
            self.add_trap_user(address, kind)
        }
    }

    pub(super) fn add_trap_user(&mut self, address: LoadAddress, kind: BreakpointKind) -> Result<()> {
        self.take_back_condition(address)?;
        if !self.run.traps.0.contains_key(&(address, kind)) {
            self.prepare_for_change()?;
            let form = self.target.trap_form(address);
            let (backend, pid) = self.target.link()?;
            form.into_iter().for_each(|form| backend.set_trap_form(pid, address, form));
            if kind == BreakpointKind::Software && matches!(self.run.solo, Some(Solo::UntilVforkDone(_))) {
                // It would kill the child, and so goes in with the others when that is done.
                self.target.read_exact(address, &mut [0])?;
            } else {
                backend.insert_breakpoint(pid, address, kind)?;
            }
        }
        *self.run.traps.0.entry((address, kind)).or_default() += 1;
        Ok(())
    }

    pub(crate) fn release_trap(&mut self, address: LoadAddress, kind: BreakpointKind) {
        let kind = self.kind_of_released(address, kind);
        // If the process is gone or the link is down, the next request will say so.
        let _ = self.take_back_condition(address);
        let Some(users) = self.run.traps.0.get_mut(&(address, kind)) else { return };
        *users -= 1;
        if *users == 0 {
            self.run.traps.0.remove(&(address, kind));
            self.forget_arrivals(address);
            let _ = self.prepare_for_change().and_then(|()| self.set_inserted(&[(address, kind)], false));
        }
    }

    /// Pauses the program if it must be for its traps or watchpoints to change. The next `drive` carries on.
    pub(crate) fn prepare_for_change(&mut self) -> Result<()> {
        // Only a non-stop backend takes requests while threads move.
        let traps_are_in = matches!(self.run.solo, None | Some(Solo::OutOfLine(..)));
        if self.run.stops_singly && traps_are_in { Ok(()) } else { self.pause_threads() }
    }

    /// Takes the traps at one address, or all traps, out of the program for a while, or puts them back.
    pub(super) fn set_traps_inserted(&mut self, at: Option<LoadAddress>, inserted: bool) -> Result<()> {
        let traps = &self.run.traps.0;
        let chosen: Vec<_> = match at {
            Some(address) => {
                KINDS.map(|kind| (address, kind)).into_iter().filter(|key| traps.contains_key(key)).collect()
            }
            None => traps.keys().copied().collect(),
        };
        self.set_inserted(&chosen, inserted)
    }

    /// Leaves the program with none of Scry's traps and watchpoints.
    pub(crate) fn remove_all_traps(&mut self) {
        if self.target.is_live() && self.pause_threads().is_ok() {
            self.hold_breakpoints();
            let _ = self.set_traps_inserted(None, false);
        }
    }

    /// Forgets the traps of a program that an exec has replaced.
    pub(super) fn forget_traps(&mut self) {
        self.run.traps = Traps::default();
        self.run.exits = Exits::default();
        self.run.alarms = Default::default();
        self.run.software_steps = Default::default();
        self.run.conditions = Default::default();
        self.target.masked.clear();
        self.run.calls = Default::default();
        self.forget_armed_breakpoints();
    }

    /// Sets or clears the traps that catch a `longjmp` or an exception during a step.
    pub(crate) fn watch_for_exits(&mut self, wanted: bool) {
        if wanted && self.run.exits.is_current() {
            return;
        }
        let mut new = if wanted { Exits::find(&self.target) } else { Exits::default() };
        // Without one of these traps a step merely loses a thread that jumps.
        new.retain(|address| self.acquire_trap(address, BreakpointKind::Software).is_ok());
        for address in std::mem::replace(&mut self.run.exits, new).addresses() {
            self.release_trap(address, BreakpointKind::Software);
        }
    }

    fn set_inserted(&mut self, traps: &[(LoadAddress, BreakpointKind)], inserted: bool) -> Result<()> {
        let (backend, pid) = self.target.link()?;
        for &(address, kind) in traps {
            if inserted {
                backend.insert_breakpoint(pid, address, kind)?;
            } else {
                backend.remove_breakpoint(pid, address, kind)?;
            }
        }
        Ok(())
    }
}
