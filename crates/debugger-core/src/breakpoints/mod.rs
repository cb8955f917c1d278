//! Breakpoints, watchpoints and catchpoints: one numbered table, with the same options for all.
//!
//! A code breakpoint keeps what the user asked for ([`LocationSpec`]) and is bound afresh to each module
//! that loads, so it may have any number of locations, and with none it is pending.

mod bind;
mod catch;
mod cleanup;
mod hit;
mod model;
mod resolve;
mod spec;
mod watch;

use std::collections::{BTreeMap, HashMap};

use scry_expr_eval::Program;
use scry_target_api::LoadAddress;

pub(crate) use self::catch::Occurrence;
pub use self::model::{
    Breakpoint, BreakpointLocation, BreakpointNumber, BreakpointOptions, Catch, Disposition, Trigger,
};
pub use self::resolve::CodeLocation;
pub use self::spec::LocationSpec;
use crate::{Debugger, Error, Event, Result, ThreadNumber};

#[derive(Default)]
pub(crate) struct Breakpoints {
    table: BTreeMap<BreakpointNumber, Breakpoint>,
    last_number: u32,
    /// The temporary breakpoints that the latest hits deleted.
    spent: Vec<Breakpoint>,
    /// The breakpoints that have a trap at each address.
    armed: HashMap<LoadAddress, Vec<BreakpointNumber>>,
    /// The watchpoints and catchpoints, which are looked at far more often than they are many.
    monitors: Vec<BreakpointNumber>,
    /// Whether nothing may be inserted, because modules are being moved.
    held: bool,
}

impl Breakpoints {
    fn get_mut(&mut self, number: BreakpointNumber) -> Result<&mut Breakpoint> {
        self.table.get_mut(&number).ok_or(Error::NoBreakpoint(number))
    }

    fn numbers(&self) -> Vec<BreakpointNumber> {
        self.table.keys().copied().collect()
    }

    /// The compiled conditions of the breakpoints at `address`, if each of them has one.
    pub(crate) fn conditions_at(&self, address: LoadAddress) -> Option<Vec<Program>> {
        let condition = |number: &BreakpointNumber| {
            let breakpoint = self.table.get(number).filter(|breakpoint| breakpoint.is_plain())?;
            breakpoint.locations.iter().find(|location| location.place.address == address)?.condition.clone()
        };
        self.armed.get(&address)?.iter().map(condition).collect()
    }

    /// Whether this breakpoint, and all others that are inserted at `address`, wait for a condition.
    pub(crate) fn are_all_conditional(&self, number: BreakpointNumber, address: LoadAddress) -> bool {
        let mut numbers = self.armed.get(&address).into_iter().flatten().chain([&number]);
        numbers.all(|number| self.table[number].is_plain() && self.table[number].options.condition.is_some())
    }

    fn enabled_monitors(&self) -> impl Iterator<Item = &Breakpoint> {
        self.monitors.iter().map(|number| &self.table[number]).filter(|monitor| monitor.options.enabled)
    }
}

impl Debugger {
    /// Every breakpoint, watchpoint and catchpoint, by number.
    pub fn breakpoints(&self) -> impl Iterator<Item = &Breakpoint> {
        self.breakpoints.table.values()
    }

    /// One of them.
    pub fn breakpoint(&self, number: BreakpointNumber) -> Result<&Breakpoint> {
        self.breakpoints.table.get(&number).ok_or(Error::NoBreakpoint(number))
    }

    /// A temporary breakpoint as it was at its hit, while the events of that hit are being delivered.
    pub fn spent_breakpoint(&self, number: BreakpointNumber) -> Option<&Breakpoint> {
        self.breakpoints.spent.iter().find(|spent| spent.number == number)
    }

    /// Makes a breakpoint, or fails with nothing changed. A location that names no code is
    /// [`Error::Unresolved`], unless the options allow a pending breakpoint.
    pub fn add_breakpoint(
        &mut self,
        trigger: Trigger,
        options: BreakpointOptions,
    ) -> Result<BreakpointNumber> {
        let number = BreakpointNumber(self.breakpoints.last_number + 1);
        let mut breakpoint = Breakpoint::new(number, trigger, options);
        match &breakpoint.trigger {
            Trigger::Code { .. } => self.prepare_code_breakpoint(&mut breakpoint)?,
            Trigger::Watch { .. } => self.prepare_watchpoint(&mut breakpoint)?,
            Trigger::Catch(_) => self.prepare_catchpoint(&mut breakpoint)?,
        }
        self.check_options(&breakpoint.options, &breakpoint.places())?;
        if !matches!(breakpoint.trigger, Trigger::Code { .. }) {
            self.breakpoints.monitors.push(number);
        }
        self.breakpoints.table.insert(number, breakpoint);
        if self.is_linked() {
            self.bind_indirect_functions(number);
        }
        if let Err(error) = self.update_insertion(number) {
            self.discard_breakpoint(number)?;
            return Err(error);
        }
        self.breakpoints.last_number = number.0;
        self.events.push(Event::BreakpointAdded(number));
        Ok(number)
    }

    /// Changes a breakpoint's options, or fails with nothing changed.
    pub fn change_breakpoint(
        &mut self,
        number: BreakpointNumber,
        change: impl FnOnce(&mut BreakpointOptions),
    ) -> Result<()> {
        let breakpoint = self.breakpoint(number)?;
        let (old, places) = (breakpoint.options.clone(), breakpoint.places());
        let mut new = old.clone();
        change(&mut new);
        if (&new.condition, new.thread) != (&old.condition, old.thread) {
            self.check_options(&new, &places)?;
        }
        let addresses: Vec<_> =
            self.breakpoint(number)?.locations.iter().map(|it| it.place.address).collect();
        addresses.into_iter().try_for_each(|address| self.take_back_condition(address))?;
        let breakpoint = self.breakpoints.get_mut(number)?;
        breakpoint.options = new;
        breakpoint.locations.iter_mut().for_each(|location| location.condition = None);
        if let Err(error) = self.update_insertion(number) {
            self.breakpoints.get_mut(number)?.options = old;
            return self.update_insertion(number).and(Err(error));
        }
        self.events.push(Event::BreakpointChanged(number));
        Ok(())
    }

    /// Turns one of a breakpoint's locations on or off.
    pub fn enable_location(&mut self, number: BreakpointNumber, index: usize, enabled: bool) -> Result<()> {
        let breakpoint = self.breakpoints.get_mut(number)?;
        let missing = || Error::Other(format!("Breakpoint {number} has no location {}.", index + 1));
        let location = breakpoint.locations.get_mut(index).ok_or_else(missing)?;
        location.enabled = enabled;
        let key = location.place.key();
        breakpoint.disabled.retain(|disabled| *disabled != key);
        breakpoint.disabled.extend((!enabled).then_some(key));
        self.events.push(Event::BreakpointChanged(number));
        self.update_insertion(number)
    }

    /// Deletes a breakpoint.
    pub fn delete_breakpoint(&mut self, number: BreakpointNumber) -> Result<()> {
        self.discard_breakpoint(number)?;
        self.events.push(Event::BreakpointDeleted(number));
        Ok(())
    }

    /// Deletes a temporary breakpoint that has been hit, and keeps it for [`Self::spent_breakpoint`].
    fn spend_breakpoint(&mut self, number: BreakpointNumber) -> Result<()> {
        let mut breakpoint = self.discard_breakpoint(number)?;
        breakpoint.options.enabled = true;
        self.breakpoints.spent.retain(|spent| {
            self.events
                .iter()
                .any(|event| matches!(event, Event::BreakpointDeleted(it) if *it == spent.number))
        });
        self.breakpoints.spent.push(breakpoint);
        self.events.push(Event::BreakpointDeleted(number));
        Ok(())
    }

    fn discard_breakpoint(&mut self, number: BreakpointNumber) -> Result<Breakpoint> {
        self.breakpoints.get_mut(number)?.options.enabled = false;
        self.update_insertion(number)?;
        let mut breakpoint = self.breakpoints.table.remove(&number).ok_or(Error::NoBreakpoint(number))?;
        if let Some(watch) = breakpoint.watch.take() {
            self.release_watch_scope(&watch);
        }
        self.breakpoints.monitors.retain(|&monitor| monitor != number);
        Ok(breakpoint)
    }

    /// A condition must make sense at one of the places, if there are any yet.
    fn check_options(&mut self, options: &BreakpointOptions, places: &[LoadAddress]) -> Result<()> {
        if let Some(thread) = options.thread {
            self.refresh_threads()?;
            self.target.thread(thread)?;
        }
        let Some(text) = options.condition.as_ref().filter(|_| !options.force_condition) else {
            return Ok(());
        };
        let mut first_error = None;
        for &address in places {
            match Program::compile(&mut self.scope_at(address)?, text, Default::default()) {
                Ok(_) => return Ok(()),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        first_error.map_or(Ok(()), |error| Err(error.into()))
    }

    pub(crate) fn reset_hit_counts(&mut self) {
        self.breakpoints.table.values_mut().for_each(|breakpoint| breakpoint.hits = 0);
    }

    /// Deletes what belonged to a thread that has ended.
    pub(crate) fn forget_thread_breakpoints(&mut self, thread: ThreadNumber) {
        let owned = self.breakpoints().filter(|breakpoint| breakpoint.owner() == Some(thread));
        for number in owned.map(|breakpoint| breakpoint.number).collect::<Vec<_>>() {
            self.warn(format!("Breakpoint {number} deleted, because thread {thread} has ended."));
            let _ = self.delete_breakpoint(number);
        }
    }

    /// Hands what belonged to a forking thread to its copy in the child.
    pub(crate) fn move_thread_breakpoints(&mut self, from: ThreadNumber, to: ThreadNumber) {
        for breakpoint in self.breakpoints.table.values_mut() {
            let scope = breakpoint.watch.as_mut().and_then(|watch| watch.scope.as_mut());
            let threads = breakpoint.options.thread.iter_mut().chain(scope.map(|scope| &mut scope.thread));
            threads.filter(|thread| **thread == from).for_each(|thread| *thread = to);
        }
    }
}
