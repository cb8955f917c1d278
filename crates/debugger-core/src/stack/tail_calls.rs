//! Recovering the functions that left by a tail call.
//!
//! When a caller's call site names one function and the frame inside it belongs to another, tail calls
//! led from the first to the second. The records of tail calls form a graph. Only the jumps that every
//! route through it must take are shown: those at its start, and those at its end.

use std::rc::Rc;

use scry_symbols::{CallSite, CallTarget};
use scry_target_api::LoadAddress;

use super::saved::FrameState;
use super::{Code, MachineFrame};
use crate::ThreadNumber;
use crate::arch::Architecture;
use crate::target::{LoadedModule, Target};

/// A graph with more functions than this is not searched.
const MAX_FUNCTIONS: usize = 256;

/// A call, by its return address, and the function that turned out to be running inside it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Gap {
    return_address: LoadAddress,
    /// Where the call went, if that depends on the frame.
    computed: Option<LoadAddress>,
    callee: LoadAddress,
}

/// A tail call. Functions go by their entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Jump {
    from: LoadAddress,
    /// The address after the instruction.
    pc: Option<LoadAddress>,
    to: Option<LoadAddress>,
}

impl Target {
    /// The address after each jump that certainly lies between `caller` and `callee`, first to last.
    pub(super) fn tail_calls(
        &mut self,
        thread: ThreadNumber,
        arch: &'static Architecture,
        callee: &Code,
        machine: &MachineFrame,
        caller: &Code,
    ) -> Option<Rc<[LoadAddress]>> {
        let (loaded, function) = (caller.module.as_ref()?, caller.function.as_ref()?);
        let site = function.call_site(machine.pc.in_file(loaded.bias)).filter(|_| machine.follows_call)?;
        let computed = match &site.target {
            CallTarget::Computed(address) => {
                let mut state =
                    FrameState { target: self, arch, thread, registers: &machine.registers, pc: machine.pc };
                Some(LoadAddress(address.evaluate_address(&mut state).ok()?))
            }
            _ => None,
        };
        let gap = Gap { return_address: machine.pc, computed, callee: callee.entry? };
        if let Some(known) = self.modules.unwinding.tail_calls.get(&gap) {
            return Some(Rc::clone(known));
        }
        let called =
            computed.or_else(|| self.fixed_target(loaded, site)).filter(|&called| called != gap.callee);
        let graph = called.and_then(|called| self.jumps_from(called, gap.callee));
        let chain =
            called.zip(graph).map_or_else(Vec::new, |(called, graph)| certain(&graph, called, gap.callee));
        Some(Rc::clone(self.modules.unwinding.tail_calls.entry(gap).or_insert(chain.into())))
    }

    /// Where a call made in `loaded` goes, if that is the same each time.
    pub(crate) fn fixed_target(&self, loaded: &LoadedModule, site: &CallSite) -> Option<LoadAddress> {
        match &site.target {
            CallTarget::Address(entry) => Some(entry.loaded(loaded.bias)),
            CallTarget::Named(name) => {
                let exported =
                    |at: &LoadedModule| Some(at.module.exported_symbol(name)?.address.loaded(at.bias));
                let own = || Some(loaded.module.symbols_named(name).first()?.address.loaded(loaded.bias));
                self.modules.iter().find_map(exported).or_else(own)
            }
            CallTarget::Computed(_) | CallTarget::Unknown => None,
        }
    }

    /// Every tail call that can follow a call to `start`, short of those that `goal` makes.
    fn jumps_from(&self, start: LoadAddress, goal: LoadAddress) -> Option<Vec<Jump>> {
        let goal_bias = self.modules.at(goal)?.bias;
        let mut jumps = Vec::new();
        let mut functions = vec![start];
        let mut done = 0;
        while let Some(&from) = functions.get(done) {
            done += 1;
            if done > MAX_FUNCTIONS {
                return None;
            }
            // A side road is no reason to load the debug file of a system library.
            let loaded = self.modules.at(from).filter(|at| at.bias == goal_bias || !at.is_system());
            let function = loaded.and_then(|at| at.module.function_at(from.in_file(at.bias)));
            let (Some(loaded), Some(function)) = (loaded, function) else {
                jumps.push(Jump { from, pc: None, to: None });
                continue;
            };
            if function.is_optimized && !function.lists_all_tail_calls {
                jumps.push(Jump { from, pc: None, to: None });
            }
            for site in function.call_sites.iter().filter(|site| site.is_tail_call) {
                let to = self.fixed_target(loaded, site);
                jumps.push(Jump { from, pc: Some(site.return_address.loaded(loaded.bias)), to });
                functions.extend(to.filter(|to| *to != goal && !functions.contains(to)));
            }
        }
        Some(jumps)
    }
}

/// The jumps with which every route from `start` to `goal` begins, and those with which every one ends.
fn certain(graph: &[Jump], start: LoadAddress, goal: LoadAddress) -> Vec<LoadAddress> {
    // With no known route, what is running may not have been reached by tail calls at all.
    if !leading_to(graph, goal, false).contains(&start) {
        return Vec::new();
    }
    let leading = leading_to(graph, goal, true);
    let useful: Vec<_> = graph.iter().filter(|jump| jump.to.is_none_or(|to| leading.contains(&to))).collect();
    let only = |wanted: &dyn Fn(&Jump) -> bool| {
        let mut matching = useful.iter().filter(|jump| wanted(jump));
        matching.next().filter(|_| matching.next().is_none()).map(|jump| **jump)
    };

    let mut first = Vec::new();
    let mut reached = start;
    while let Some(Jump { pc: Some(pc), to: Some(to), .. }) = only(&|jump| jump.from == reached) {
        first.push(pc);
        reached = to;
    }
    let mut last = Vec::new();
    let mut left = goal;
    while left != reached
        && let Some(Jump { from, pc: Some(pc), to: Some(_) }) =
            only(&|jump| jump.to.is_none_or(|to| to == left))
    {
        last.push(pc);
        left = from;
    }
    first.extend(last.into_iter().rev());
    first
}

/// `goal` and the functions from which jumps lead to it. A jump to an unknown place may, if `perhaps`.
fn leading_to(graph: &[Jump], goal: LoadAddress, perhaps: bool) -> Vec<LoadAddress> {
    let mut found = vec![goal];
    while let Some(jump) = graph
        .iter()
        .find(|jump| !found.contains(&jump.from) && jump.to.map_or(perhaps, |to| found.contains(&to)))
    {
        found.push(jump.from);
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The certain jumps from function 1 to function 9, by their index. A jump to 0 has no known target.
    fn chain(jumps: &[(u64, u64)]) -> Vec<u64> {
        let jump = |(&(from, to), pc)| Jump {
            from: LoadAddress(from),
            pc: Some(LoadAddress(pc)),
            to: (to != 0).then_some(LoadAddress(to)),
        };
        let graph: Vec<_> = jumps.iter().zip(0..).map(jump).collect();
        certain(&graph, LoadAddress(1), LoadAddress(9)).into_iter().map(|pc| pc.0).collect()
    }

    #[test]
    fn a_single_route_is_shown_whole() {
        assert_eq!(chain(&[(1, 2), (1, 3), (2, 9)]), [0, 2]);
    }

    #[test]
    fn where_routes_part_only_their_common_ends_are_shown() {
        assert_eq!(chain(&[(1, 2), (2, 3), (2, 4), (3, 5), (4, 5), (5, 9)]), [0, 5]);
        assert_eq!(chain(&[(1, 2), (2, 1), (2, 9)]), [0, 2]);
    }

    #[test]
    fn a_jump_to_an_unknown_place_proves_nothing() {
        assert_eq!(chain(&[(1, 0)]), []);
        assert_eq!(chain(&[(1, 2), (2, 0), (2, 9)]), [0]);
    }
}
