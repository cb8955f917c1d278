//! Keeps breakpoints' locations, and their traps, in step with the modules and the process.

use std::sync::Arc;

use scry_target_api::{BreakpointKind, LoadAddress};

use super::resolve::{StandIn, find_in, nearest_line};
use super::{Breakpoint, BreakpointLocation, BreakpointNumber, CodeLocation, LocationSpec, Trigger};
use crate::plans::Place;
use crate::target::LoadedModule;
use crate::{Debugger, Error, Event, Result};

/// How a breakpoint finds its locations in a module that loads.
#[derive(Clone)]
pub(super) enum Binding {
    /// By searching the module.
    Search(LocationSpec),
    /// At the first instruction of the function with this linker name.
    Entry(&'static str),
    /// At the same offset as before, if it is the same file. A rebuilt file gets the expression afresh.
    Address { first: CodeLocation, expression: LocationSpec },
}

impl Breakpoint {
    fn add_locations(&mut self, places: Vec<CodeLocation>) {
        for place in places {
            let enabled = self.disabled.is_empty() || !self.disabled.contains(&place.key());
            self.locations.push(BreakpointLocation { place, enabled, armed: false, condition: None });
        }
    }

    fn kind(&self) -> BreakpointKind {
        if self.is_hardware() { BreakpointKind::Hardware } else { BreakpointKind::Software }
    }
}

impl Debugger {
    pub(super) fn prepare_code_breakpoint(&mut self, breakpoint: &mut Breakpoint) -> Result<()> {
        let Trigger::Code { spec, .. } = &mut breakpoint.trigger else { return Ok(()) };
        *spec = self.pin_location(spec)?;
        let found = self.find_everywhere(spec)?;
        breakpoint.binding = Some(match (&spec, found.first()) {
            (LocationSpec::Address(_), Some(first)) => {
                Binding::Address { first: first.clone(), expression: spec.clone() }
            }
            (_, None) if !breakpoint.options.allow_pending => return Err(self.explain_unresolved(spec)),
            _ => Binding::Search(spec.clone()),
        });
        breakpoint.add_locations(found);
        Ok(())
    }

    pub(super) fn bind_to_entry(&self, breakpoint: &mut Breakpoint, function: &'static str) {
        breakpoint.binding = Some(Binding::Entry(function));
        breakpoint.add_locations(self.find_entries(function, self.target.modules.iter()));
    }

    /// Gives every breakpoint its locations in modules that have just been added.
    pub(crate) fn bind_breakpoints(&mut self, added: &[LoadedModule]) {
        for number in self.breakpoints.numbers() {
            if let Err(error) =
                self.bind_breakpoint(number, added).and_then(|()| self.update_insertion(number))
            {
                self.warn(format!("Breakpoint {number}: {error}"));
            }
        }
    }

    fn bind_breakpoint(&mut self, number: BreakpointNumber, added: &[LoadedModule]) -> Result<()> {
        let breakpoint = self.breakpoint(number)?;
        let bound = || breakpoint.locations.iter().map(|location| &location.place);
        let is_pending = bound().all(|place| place.stand_in == Some(StandIn::Stub));
        let found = match &breakpoint.binding {
            None => return Ok(()),
            Some(Binding::Entry(function)) => self.find_entries(function, added.iter()),
            Some(Binding::Search(spec)) => {
                let found = find_in(spec, added, breakpoint.locations.is_empty())?;
                // A file's code may be in several modules, and only the nearest line of all is meant.
                let is_line = matches!(spec, LocationSpec::Line { .. }) && !is_pending;
                if is_line && nearest_line(&found) > nearest_line(bound()) { Vec::new() } else { found }
            }
            Some(Binding::Address { first, expression }) => {
                let Some(old) = &first.module else { return Ok(()) };
                match added.iter().find(|new| new.path == old.path) {
                    None => return Ok(()),
                    Some(new) if Arc::ptr_eq(&new.module, &old.module) => {
                        vec![self.describe_address(first.address.in_file(old.bias).loaded(new.bias))]
                    }
                    Some(_) => self.find_everywhere(&expression.clone())?,
                }
            }
        };
        if !found.is_empty() {
            self.remove_locations(number, |place| place.stand_in == Some(StandIn::Stub));
            self.breakpoints.get_mut(number)?.add_locations(found);
            self.events.push(Event::BreakpointChanged(number));
        }
        Ok(())
    }

    fn find_entries<'a>(
        &self,
        function: &str,
        modules: impl Iterator<Item = &'a LoadedModule>,
    ) -> Vec<CodeLocation> {
        let entries = modules.filter_map(|loaded| loaded.find_function(function));
        entries.map(|address| self.describe_address(address)).collect()
    }

    /// Drops the locations in modules that are gone.
    pub(crate) fn unbind_breakpoints(&mut self, removed: &[LoadedModule]) {
        for number in self.breakpoints.numbers() {
            if self.remove_locations(number, |place| removed.iter().any(|loaded| place.is_in(loaded))) {
                self.events.push(Event::BreakpointChanged(number));
            }
        }
        removed.iter().for_each(|loaded| self.forget_watched_expressions(Some(loaded.range())));
        self.forget_compiled_conditions();
    }

    /// Moves the locations in the executable to where it now is. No trap is set meanwhile.
    pub(crate) fn move_breakpoints(&mut self, old: &LoadedModule, new: &LoadedModule) {
        for breakpoint in self.breakpoints.table.values_mut() {
            let mut moved = false;
            for place in breakpoint
                .locations
                .iter_mut()
                .map(|location| &mut location.place)
                .filter(|place| place.is_in(old))
            {
                let shift = |address: LoadAddress| address.in_file(old.bias).loaded(new.bias);
                (place.address, place.module) = (shift(place.address), Some(new.clone()));
                if let Some(StandIn::Resolver(entry)) = &mut place.stand_in {
                    *entry = shift(*entry);
                }
                moved = old.bias != new.bias;
            }
            self.events.extend(moved.then_some(Event::BreakpointChanged(breakpoint.number)));
        }
        self.forget_watched_expressions(None);
        self.forget_compiled_conditions();
    }

    /// They hold addresses, which no longer mean what they did.
    fn forget_compiled_conditions(&mut self) {
        let locations = self.breakpoints.table.values_mut().flat_map(|breakpoint| &mut breakpoint.locations);
        locations.for_each(|location| location.condition = None);
    }

    /// Returns whether there were any.
    fn remove_locations(
        &mut self,
        number: BreakpointNumber,
        unwanted: impl Fn(&CodeLocation) -> bool,
    ) -> bool {
        let Ok(breakpoint) = self.breakpoints.get_mut(number) else { return false };
        let kind = breakpoint.kind();
        let removed: Vec<_> =
            breakpoint.locations.extract_if(.., |location| unwanted(&location.place)).collect();
        for location in removed.iter().filter(|location| location.armed) {
            self.disarm(number, location.place.address, kind);
        }
        !removed.is_empty()
    }

    /// Replaces ifunc resolvers among a breakpoint's locations with the functions that they choose.
    /// It calls them, which is safe once the dynamic loader would.
    pub(crate) fn bind_indirect_functions(&mut self, number: BreakpointNumber) {
        let Ok(breakpoint) = self.breakpoint(number) else { return };
        let stand_ins: Vec<_> =
            breakpoint.locations.iter().filter_map(|location| location.place.stand_in).collect();
        for stand_in in stand_ins {
            let StandIn::Resolver(entry) = stand_in else { continue };
            let Ok(chosen) = self.call_resolver(entry) else { continue };
            let chosen = self.target.instruction_address(chosen);
            let chosen =
                self.describe_address(Place::at(&self.target, chosen).after_prologue().unwrap_or(chosen));
            self.remove_locations(number, |place| {
                place.stand_in == Some(stand_in) || place.address == chosen.address
            });
            if let Ok(breakpoint) = self.breakpoints.get_mut(number) {
                breakpoint.add_locations(vec![chosen]);
            }
            if let Err(error) = self.update_insertion(number) {
                self.warn(format!("Breakpoint {number}: {error}"));
            }
        }
    }

    /// The same for every breakpoint, once the program has been linked.
    pub(crate) fn bind_all_indirect_functions(&mut self) {
        self.breakpoints.numbers().into_iter().for_each(|number| self.bind_indirect_functions(number));
    }

    fn call_resolver(&mut self, entry: LoadAddress) -> Result<LoadAddress> {
        let paused = self.target.threads().find(|thread| thread.control.executing.is_none());
        self.resolve_indirect(paused.ok_or(Error::Running)?.number, entry)
    }

    /// Inserts or removes whatever a breakpoint should or should not have in the program. It does all that
    /// it can, and returns the first failure.
    pub(super) fn update_insertion(&mut self, number: BreakpointNumber) -> Result<()> {
        let possible = self.target.is_live() && !self.breakpoints.held;
        let breakpoint = self.breakpoints.get_mut(number)?;
        let (wanted, kind) = (possible && breakpoint.options.enabled, breakpoint.kind());
        if breakpoint.watch.is_some() {
            return self.update_watchpoint(number, wanted);
        } else if matches!(breakpoint.trigger, Trigger::Catch(_))
            && breakpoint.locations.is_empty()
            && possible
        {
            // The backend learns what to catch at the next resume.
            return self.pause_threads();
        }
        let mut outcome = Ok(());
        for index in 0..breakpoint.locations.len() {
            let Some(location) = self.breakpoints.get_mut(number)?.locations.get_mut(index) else { break };
            let (address, arm) = (location.place.address, wanted && location.enabled);
            if arm == location.armed {
                continue;
            }
            let changed = if arm {
                self.arm(number, address, kind)
            } else {
                self.disarm(number, address, kind);
                Ok(())
            };
            self.breakpoints.get_mut(number)?.locations[index].armed = arm && changed.is_ok();
            outcome = outcome.and(changed);
        }
        outcome
    }

    fn arm(&mut self, number: BreakpointNumber, address: LoadAddress, kind: BreakpointKind) -> Result<()> {
        self.acquire_trap(address, kind)
            .map_err(|error| Error::Other(format!("Cannot insert breakpoint {number}. {error}")))?;
        self.breakpoints.armed.entry(address).or_default().push(number);
        Ok(())
    }

    fn disarm(&mut self, number: BreakpointNumber, address: LoadAddress, kind: BreakpointKind) {
        if let Some(numbers) = self.breakpoints.armed.get_mut(&address) {
            numbers.retain(|&other| other != number);
        }
        self.release_trap(address, kind);
    }

    /// Takes every breakpoint out of the program, until `release_breakpoints`.
    pub(crate) fn hold_breakpoints(&mut self) {
        self.breakpoints.held = true;
        for number in self.breakpoints.numbers() {
            let _ = self.update_insertion(number);
        }
    }

    pub(crate) fn release_breakpoints(&mut self) {
        self.breakpoints.held = false;
        for number in self.breakpoints.numbers() {
            if let Err(error) = self.update_insertion(number) {
                self.warn(error);
            }
        }
    }

    /// Fails unless every enabled breakpoint is in the program. One that did not fit before may fit now.
    pub(crate) fn insert_missing_breakpoints(&mut self) -> Result<()> {
        let is_missing = |location: &BreakpointLocation| location.enabled && !location.armed;
        let lacking =
            self.breakpoints().filter(|it| it.options.enabled && it.locations.iter().any(is_missing));
        let numbers: Vec<_> = lacking.map(|breakpoint| breakpoint.number).collect();
        numbers.into_iter().try_for_each(|number| self.update_insertion(number))
    }

    /// Notes that the program's traps and watchpoints have gone with the program.
    pub(crate) fn forget_armed_breakpoints(&mut self) {
        self.breakpoints.armed.clear();
        let locations = self.breakpoints.table.values_mut().flat_map(|breakpoint| &mut breakpoint.locations);
        locations.for_each(|location| location.armed = false);
        self.forget_watched_memory();
    }
}
