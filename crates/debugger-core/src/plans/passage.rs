//! Running through library code until it returns, or calls some code of the user's.
//!
//! Single steps would take for ever in a long sort, and a trap on each of the user's functions would in a
//! large program. So the thread runs freely, and the library is explored as it goes: on entering a function
//! for the first time, its instructions are read, and a trap goes wherever control can leave it for code not
//! yet seen. The cost grows with the code that is run, and not with how often it is.
//!
//! A system library is not read. It is taken to call only the functions that it is given as arguments,
//! and those whose addresses were taken on the way.

use std::collections::{BTreeSet, HashMap, HashSet};

use scry_target_api::{LoadAddress, Motion};

use super::interest::{Interest, Judge};
use super::trampoline::{Trampoline, is_trampoline};
use super::{Cause, FrameKey, Place, Plan, Resumption, RunTo, Verdict, Walker};
use crate::provenance::home_of;
use crate::{Flow, Result};

/// A computed call that has led nowhere new this many times in a row is no longer watched.
const PATIENCE: u32 = 64;

/// The frame in which a passage begins, when what it passes is a long-running line of the user's.
pub(super) struct Home {
    pub(super) frame: FrameKey,
    /// Whether the line is over at a place in that frame.
    pub(super) is_end: Box<dyn Fn(&Place) -> bool>,
    pub(super) watches_calls: bool,
}

pub(super) struct Passage {
    judge: Judge,
    home: Option<Home>,
    way_back: RunTo,
    /// Places that have not been reached yet, and computed branches.
    lookouts: BTreeSet<LoadAddress>,
    /// For each computed branch, how many times in a row it has led nowhere new.
    computed: HashMap<LoadAddress, u32>,
    /// The instructions that have been read, and the system's functions that have been entered.
    seen: HashSet<LoadAddress>,
    /// The computed branch being stepped.
    branching: Option<LoadAddress>,
}

impl Passage {
    /// It is done when the thread is `back`, or else is shown in the user's code.
    pub(super) fn new(judge: Judge, back: Resumption) -> Passage {
        let (lookouts, computed, seen) = Default::default();
        Passage {
            judge,
            home: None,
            way_back: RunTo::resumption(back),
            lookouts,
            computed,
            seen,
            branching: None,
        }
    }

    /// It is done also when the thread comes to the end of the line that it is in.
    pub(super) fn through_line(judge: Judge, back: Resumption, home: Home) -> Passage {
        Passage { home: Some(home), ..Passage::new(judge, back) }
    }

    /// The home, if `place` is in its function.
    fn home_at(&self, place: &Place) -> Option<&Home> {
        self.home.as_ref().filter(|home| home.frame.function == place.entry())
    }

    /// Stops at `address` if the thread gets there and it is the user's, and otherwise explores from there.
    pub(super) fn look_out_for(&mut self, address: LoadAddress) {
        if !self.seen.contains(&address) {
            self.lookouts.insert(address);
        }
    }

    /// The thread is at an instruction that it may not have been at before.
    fn visit(&mut self, thread: &mut Walker<'_>) -> Result<Verdict> {
        let pc = thread.pc()?;
        if !self.seen.contains(&pc) && is_trampoline(thread.target, pc) {
            self.seen.insert(pc);
            self.lookouts.remove(&pc);
            return Ok(Verdict::push(Trampoline));
        }
        let place = self.judge.look_at(thread.target, pc);
        if let Some(home) = self.home_at(&place).filter(|_| place.entry() != Some(pc)) {
            if !(home.is_end)(&place) {
                self.explore(thread, &place);
            } else if thread.innermost()?.cfa == home.frame.cfa {
                return Ok(Verdict::Done);
            }
            self.branching = self.is_watched_branch(pc).then_some(pc);
            return Ok(Verdict::GoOn);
        }
        if !self.computed.contains_key(&pc) {
            self.lookouts.remove(&pc);
        }
        if place.function.is_none() {
            self.seen.insert(pc);
            self.expect_callbacks(thread);
            return Ok(Verdict::GoOn);
        }
        match self.judge.first_stop(thread.settings, &place, 0) {
            Some(depth) => match place.after_prologue().filter(|&body| depth == 0 && body > pc) {
                Some(body) if place.entry() == Some(pc) => drop(self.lookouts.insert(body)),
                _ => return thread.show_depth(&place, depth).map(|()| Verdict::Done),
            },
            None if self.judge.of(thread.settings, &place, 0) == Interest::Over => drop(self.seen.insert(pc)),
            None => self.explore(thread, &place),
        }
        self.branching = self.is_watched_branch(pc).then_some(pc);
        Ok(Verdict::GoOn)
    }

    fn is_watched_branch(&self, address: LoadAddress) -> bool {
        self.computed.contains_key(&address) && self.lookouts.contains(&address)
    }

    /// Looks out for the functions that the function being entered has as arguments.
    fn expect_callbacks(&mut self, thread: &mut Walker<'_>) {
        const MOST_ARGUMENTS: usize = 6;
        for index in 0..MOST_ARGUMENTS {
            let Ok(word) = thread.target.argument(thread.number, index) else { break };
            self.expect_call(thread, LoadAddress(word));
        }
    }

    /// Looks out for what `pointer` leads to, if that is a function outside the system's libraries.
    fn expect_call(&mut self, thread: &mut Walker<'_>, pointer: LoadAddress) {
        let address = thread.target.instruction_address(pointer);
        let is_own = thread.target.modules.at(address).is_some_and(|loaded| !loaded.is_system());
        if is_own
            && thread.target.is_module_code(address)
            && Place::at(thread.target, address).entry() == Some(address)
        {
            self.look_out_for(address);
        }
    }

    /// Reads what can be reached from `place` within its function, and looks out at each way to other code.
    fn explore(&mut self, thread: &mut Walker<'_>, place: &Place) {
        let (Some(loaded), Some(function)) = (&place.module, &place.function) else { return };
        if self.seen.contains(&place.address) {
            return;
        }
        let is_home = self.home_at(place).is_some();
        let watches_calls = self.home.as_ref().is_none_or(|home| home.watches_calls);
        for (_, scope) in function.scopes().filter(|_| !is_home) {
            let Some((call, first)) = scope.inlined.as_ref().zip(scope.ranges.first()) else { continue };
            let start = if scope.contains(call.entry) { call.entry } else { first.start };
            let row = call.callee.declared_at.is_none().then(|| loaded.module.line_at(start)).flatten();
            let home = home_of(Some(&call.callee), row.as_ref().map(|row| &row.position));
            if self.judge.of_function(thread.settings, Some(&call.callee), home) == Interest::Stop {
                self.lookouts.insert(start.loaded(loaded.bias));
            }
        }
        let is_inside = |address: LoadAddress| function.contains(address.in_file(loaded.bias));
        let mut pending = vec![place.address];
        while let Some(address) = pending.pop() {
            if !is_inside(address) || self.seen.contains(&address) {
                continue;
            } else if self
                .home_at(place)
                .is_some_and(|home| (home.is_end)(&Place::at(thread.target, address)))
            {
                self.lookouts.insert(address);
                continue;
            }
            self.seen.insert(address);
            let Some(instruction) = thread.target.static_instruction(address) else { continue };
            let leaves = matches!(instruction.flow, Flow::Call | Flow::IndirectJump);
            // `std::call_once` leaves its callback in a variable for the shared library.
            if let Some(taken) = instruction.reference.filter(|_| watches_calls && !leaves && !is_home) {
                self.expect_call(thread, taken);
            }
            // A call through the global offset table always goes to the same place.
            let slot = instruction.reference.filter(|_| leaves && instruction.target.is_none());
            let through_slot = slot.and_then(|slot| thread.target.read_pointer(slot).ok()).map(LoadAddress);
            match instruction.target.or(through_slot.filter(|&to| thread.target.is_module_code(to))) {
                _ if instruction.flow == Flow::Call && !watches_calls => {}
                Some(target) if is_inside(target) && place.entry() != Some(target) => pending.push(target),
                Some(target) if watches_calls => self.look_out_for(target),
                Some(_) => {}
                None if leaves => {
                    self.computed.insert(address, 0);
                    self.lookouts.insert(address);
                }
                None => {}
            }
            let ends =
                matches!(instruction.flow, Flow::Return | Flow::Jump | Flow::IndirectJump | Flow::Trap);
            if !ends || instruction.is_conditional {
                pending.push(address + instruction.length);
            }
        }
    }

    /// The thread has stepped the computed branch at `site`.
    fn count_branch(&mut self, site: LoadAddress, to: LoadAddress) {
        let repeats = self.computed.entry(site).or_default();
        *repeats = if self.seen.contains(&to) { *repeats + 1 } else { 0 };
        // The way out of a line must not be missed, as a callback may be.
        if *repeats >= PATIENCE && self.home.is_none() {
            self.lookouts.remove(&site);
        }
    }
}

impl Plan for Passage {
    fn motion(&self) -> Motion {
        if self.branching.is_some() { Motion::Step } else { Motion::Continue }
    }

    fn traps(&self) -> Vec<LoadAddress> {
        self.way_back.traps()
    }

    fn lookouts(&self) -> Option<&BTreeSet<LoadAddress>> {
        Some(&self.lookouts)
    }

    fn decide(&mut self, thread: &mut Walker<'_>, cause: Cause) -> Result<Verdict> {
        let (pc, site) = (thread.pc()?, self.branching.take());
        site.into_iter().for_each(|site| self.count_branch(site, pc));
        let is_news = site.is_some() || cause != Cause::Moved || self.lookouts.contains(&pc);
        match self.way_back.decide(thread, cause)? {
            Verdict::GoOn if is_news => self.visit(thread),
            verdict => Ok(verdict),
        }
    }
}
