//! Testing breakpoint conditions without stopping the program.
//!
//! Every conditional breakpoint starts as a trap, with its condition tested here. One that keeps being
//! false is handed on: compiled and patched into the program where that is safe, or else sent to a stub
//! that tests conditions. Either way only the false hits are spared. A true one, and one that faults,
//! still comes here to be tested and counted, so the tiers cannot disagree about a stop.
//!
//! Patches exist only while every thread runs freely. They come out, and threads are led out of their
//! trampolines, before a stop is reported, a thread steps, or a trap is set among the displaced bytes.
//! Likewise a thread is led out before it gets a signal. So no other part of the engine, and no signal
//! handler or unwinder in the program, ever sees a patch.

mod arena;
mod displace;
mod patch;
mod terms;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use scry_expr_eval::Program;
use scry_target_api::{LoadAddress, Operator, Term};

use self::arena::Arena;
use self::displace::Entries;
use self::patch::Patch;
use crate::{BreakpointNumber, Debugger, Result, ThreadNumber};

/// How many false hits in a row make a condition worth handing on.
const WARM_UP: u32 = 4;

/// The most false hits between one attempt to hand it on and the next.
const LONGEST_WAIT: u32 = 1024;

/// After how many hits a stub gets a condition that could be patched in. It then hides the hits at which
/// the patch would be tried again.
const PATCH_PATIENCE: u32 = 256;

/// Where a breakpoint's condition is tested, once it has been false a few times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConditionTier {
    /// By compiled code that is patched into the program.
    Program,
    /// By the remote stub, with no round trip.
    Stub,
    /// By Scry, at a trap.
    Host,
}

#[derive(Default)]
pub(crate) struct Conditions {
    /// How often each trap has been hit to no purpose since it was last handed on.
    false_hits: HashMap<LoadAddress, u32>,
    /// The latest trampoline for each breakpoint address, in use or not.
    patches: BTreeMap<LoadAddress, Rc<Patch>>,
    /// The patches that are in the program, by their trampolines' addresses.
    applied: BTreeMap<LoadAddress, Rc<Patch>>,
    /// The addresses whose conditions the stub has.
    in_stub: Vec<LoadAddress>,
    arenas: Vec<Arena>,
    /// Whether the target has refused to change code, as QEMU does for a process.
    is_code_read_only: bool,
    /// The breakpoints from which no trampoline could be reached.
    out_of_reach: Vec<LoadAddress>,
    /// Where control can enter each function that has been studied, by its entry.
    entries: HashMap<LoadAddress, Option<Rc<Entries>>>,
}

impl Conditions {
    pub(crate) fn any_patched(&self) -> bool {
        !self.applied.is_empty()
    }
}

impl Debugger {
    /// Where a breakpoint's condition is tested at each of its locations. Empty if it has no condition.
    pub fn condition_tiers(&mut self, number: BreakpointNumber) -> Result<Vec<ConditionTier>> {
        let breakpoint = self.breakpoint(number)?;
        let Some(text) = breakpoint.options.condition.clone() else { return Ok(Vec::new()) };
        let addresses: Vec<_> = breakpoint.locations.iter().map(|location| location.place.address).collect();
        let mut tiers = Vec::new();
        for address in addresses {
            let program = Program::compile(&mut self.scope_at(address)?, &text, Default::default()).ok();
            let term = program.and_then(|program| self.term_at(address, &program));
            tiers.push(match term.filter(|_| self.breakpoints.are_all_conditional(number, address)) {
                Some(term) if self.can_patch(address, &term) => ConditionTier::Program,
                Some(_) if self.can_use_stub() => ConditionTier::Stub,
                _ => ConditionTier::Host,
            });
        }
        Ok(tiers)
    }

    /// Notes that a thread has hit the breakpoints at `address` and is going on.
    pub(crate) fn note_idle_hit(&mut self, thread: ThreadNumber, address: LoadAddress) -> Result<()> {
        let hits = self.run.conditions.false_hits.entry(address).or_default();
        *hits = hits.saturating_add(1);
        // What stands in the way may pass, so it is tried again, ever more seldom.
        let is_due = *hits >= WARM_UP && hits.is_power_of_two() || hits.is_multiple_of(LONGEST_WAIT);
        // A stub reports simultaneous hits one by one, and only at the first is no thread just past the trap.
        let (is_early, is_overdue) = ((WARM_UP..PATCH_PATIENCE).contains(hits), *hits >= PATCH_PATIENCE);
        let is_due = is_due || is_early && !self.target.capabilities().native;
        if !is_due || self.is_calling() || self.patch_at(address).is_some() {
            return Ok(());
        }

        let Some(term) = self.joint_condition(address) else { return Ok(()) };
        if self.try_patch(thread, address, &term)? {
            self.run.conditions.false_hits.remove(&address);
        } else if !self.run.conditions.in_stub.contains(&address)
            && self.can_use_stub()
            && (is_overdue || !self.can_patch(address, &term))
        {
            self.prepare_for_change()?;
            let (backend, pid) = self.target.link()?;
            backend.set_condition(pid, address, Some(&term))?;
            self.run.conditions.in_stub.push(address);
        }
        Ok(())
    }

    fn can_use_stub(&mut self) -> bool {
        self.settings.fastest_tier <= ConditionTier::Stub
            && self.backend().is_some_and(|backend| backend.tests_conditions())
    }

    /// What must hold for anyone to be interested in the trap at `address`.
    fn joint_condition(&mut self, address: LoadAddress) -> Option<Term> {
        let programs = self.breakpoints.conditions_at(address)?;
        if programs.len() != self.run.traps.software_users(address) {
            return None;
        }
        let terms: Option<Vec<Term>> =
            programs.iter().map(|program| self.term_at(address, program)).collect();
        terms?.into_iter().reduce(|left, right| Term::Binary(Operator::Or, left.into(), right.into()))
    }

    /// Makes `address` an ordinary place again, because its traps or their conditions are changing.
    pub(crate) fn take_back_condition(&mut self, address: LoadAddress) -> Result<()> {
        self.run.conditions.false_hits.remove(&address);
        if let Some(patch) = self.patch_over(address) {
            self.remove_patch(&patch)?;
        }
        if let Some(index) = self.run.conditions.in_stub.iter().position(|&other| other == address) {
            self.run.conditions.in_stub.swap_remove(index);
            self.prepare_for_change()?;
            let (backend, pid) = self.target.link()?;
            backend.set_condition(pid, address, None)?;
        }
        Ok(())
    }

    /// Takes back every condition, and forgets what is known of the code, because modules have gone.
    pub(crate) fn reset_conditions(&mut self) -> Result<()> {
        self.remove_patches()?;
        for address in self.run.conditions.in_stub.clone() {
            self.take_back_condition(address)?;
        }
        let conditions = &mut self.run.conditions;
        conditions.entries.clear();
        conditions.out_of_reach.clear();
        conditions.patches.retain(|&address, _| self.target.modules.at(address).is_some());
        Ok(())
    }
}
