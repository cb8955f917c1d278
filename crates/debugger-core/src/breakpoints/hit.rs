//! Decides whether a breakpoint that has been set off stops the program.

use scry_expr_eval::Program;
use scry_target_api::LoadAddress;

use super::resolve::StandIn;
use super::{BreakpointNumber, Disposition, Trigger};
use crate::plans::Place;
use crate::{Debugger, Event, Hit, HitDetail, Result, ThreadNumber};

impl Debugger {
    /// The breakpoints at `pc` that stop a thread which has just arrived there.
    pub(crate) fn check_breakpoints(&mut self, thread: ThreadNumber, pc: LoadAddress) -> Result<Vec<Hit>> {
        if self.is_calling() {
            return Ok(Vec::new());
        }
        let mut hits = self.check_watch_scopes(thread, pc)?;
        let mut shown = None;
        for number in self.breakpoints.armed.get(&pc).cloned().unwrap_or_default() {
            // An earlier breakpoint's condition may have made a call that changed things.
            let Ok(breakpoint) = self.breakpoint(number) else { continue };
            let Some(index) = breakpoint.locations.iter().position(|location| location.place.address == pc)
            else {
                continue;
            };
            let place = &breakpoint.locations[index].place;
            if let Some(StandIn::Resolver(_)) = place.stand_in {
                self.bind_indirect_functions(number);
                continue;
            }
            let depth = place.inline_depth;
            let detail = match breakpoint.trigger.clone() {
                Trigger::Catch(catch) if !self.exception_matches(thread, number, &catch) => continue,
                Trigger::Catch(catch) => HitDetail::Exception(catch),
                _ => HitDetail::Code,
            };
            // The condition is read in the frame that the user meant, which may be an inlined call or its caller.
            let place = Place::at(&self.target, pc);
            let depth = depth.unwrap_or_else(|| place.entered_depth());
            self.walker(thread).show_depth(&place, depth)?;
            if let Some(hit) = self.consider(thread, number, Some(index), detail)? {
                hits.push(hit);
                shown = shown.max(Some(depth));
            }
        }
        if let Some(depth) = shown {
            let place = Place::at(&self.target, pc);
            self.walker(thread).show_depth(&place, depth)?;
        } else if let Ok(thread) = self.target.thread_mut(thread) {
            thread.hidden_inlines = 0;
        }
        Ok(hits)
    }

    /// Applies a breakpoint's options to one occasion, and counts it.
    pub(super) fn consider(
        &mut self,
        thread: ThreadNumber,
        number: BreakpointNumber,
        location: Option<usize>,
        detail: HitDetail,
    ) -> Result<Option<Hit>> {
        if self.breakpoint(number)?.options.thread.is_some_and(|only| only != thread) {
            return Ok(None);
        }
        // A condition that cannot be decided stops the program, since it might have been true.
        let undecided = match self.condition_holds(thread, number, location) {
            Ok(false) => return Ok(None),
            Ok(true) => false,
            Err(error) => {
                self.warn(format!("Error in testing condition for breakpoint {number}:\n{error}"));
                true
            }
        };
        self.events.push(Event::BreakpointChanged(number));
        let breakpoint = self.breakpoints.get_mut(number)?;
        breakpoint.hits += 1;
        if breakpoint.options.ignore > 0 && !undecided {
            breakpoint.options.ignore -= 1;
            return Ok(None);
        }
        let hit = Hit {
            number,
            location: location
                .filter(|_| breakpoint.locations.len() > 1 && matches!(detail, HitDetail::Code)),
            temporary: breakpoint.options.disposition == Disposition::Delete,
            commands: breakpoint.options.commands.clone(),
            detail,
        };
        let Some(arguments) = breakpoint.options.printf.clone().filter(|_| !undecided) else {
            return Ok(Some(hit));
        };
        let frame = self.paused_frame_id(thread, 0)?;
        let printed = scry_expr_eval::printf(&mut self.scope(Some(frame))?, &arguments);
        self.events.push(
            printed.map_or_else(|error| Event::Warning(format!("dprintf {number}: {error}")), Event::Printed),
        );
        self.retire_breakpoints(&[hit]);
        Ok(None)
    }

    fn condition_holds(
        &mut self,
        thread: ThreadNumber,
        number: BreakpointNumber,
        location: Option<usize>,
    ) -> Result<bool> {
        let breakpoint = self.breakpoint(number)?;
        let Some(text) = breakpoint.options.condition.clone() else { return Ok(true) };
        let compiled = location.and_then(|index| breakpoint.locations[index].condition.clone());
        // A watchpoint's condition speaks of the frame that its expression does.
        let frame = self.watch_frame(number)?.map_or_else(|| self.paused_frame_id(thread, 0), Ok)?;
        let mut scope = self.scope(Some(frame))?;
        let program = compiled.map_or_else(|| Program::compile(&mut scope, &text, Default::default()), Ok)?;
        let holds = program.holds(&mut scope);
        let locations = &mut self.breakpoints.get_mut(number)?.locations;
        if let Some(location) = location.and_then(|index| locations.get_mut(index)) {
            location.condition = Some(program);
        }
        Ok(holds?)
    }

    /// Deletes or disables the breakpoints that were meant for one stop.
    pub(crate) fn retire_breakpoints(&mut self, hits: &[Hit]) {
        for hit in hits {
            let Ok(breakpoint) = self.breakpoint(hit.number) else { continue };
            let retired = match breakpoint.options.disposition {
                _ if hit.temporary => self.spend_breakpoint(hit.number),
                Disposition::Disable => self.change_breakpoint(hit.number, |options| options.enabled = false),
                _ => Ok(()),
            };
            if let Err(error) = retired {
                self.warn(error);
            }
        }
    }
}
