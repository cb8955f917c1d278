//! Running through a line with traps at its ways out, in place of single steps.
//!
//! On this machine a trap costs less than a step, so this pays from two instructions on. On a board it pays
//! for a loop: each step there takes milliseconds, and most probes hold interrupts off meanwhile, so stepping
//! through `while (!ready);` might never end. Other remote targets step through a range by themselves.

use std::collections::BTreeSet;
use std::ops::Range;

use scry_target_api::LoadAddress;

use super::helper::is_helper;
use super::{Calls, Resumption, RunTo, Walker};
use crate::Flow;

/// A plan that runs until the thread leaves `pieces`, if that is better than stepping.
pub(super) fn run_through(
    thread: &mut Walker<'_>,
    pieces: &[Range<LoadAddress>],
    calls: Calls,
) -> Option<RunTo> {
    let (is_native, is_bare) = (thread.target.capabilities().native, thread.target.board.is_bare);
    // A step follows a signal into its handler.
    if !is_native && !is_bare || thread.target.thread(thread.number).ok()?.control.is_owed_signal() {
        return None;
    }
    let is_inside = |address: &LoadAddress| pieces.iter().any(|piece| piece.contains(address));
    let (pc, sp) = (thread.pc().ok()?, thread.sp().ok()?);
    let (mut pending, mut seen, mut exits, mut loops) = (vec![pc], BTreeSet::new(), Vec::new(), false);
    while let Some(address) = pending.pop() {
        if !seen.insert(address) {
            continue;
        }
        let instruction = is_inside(&address).then(|| thread.target.static_instruction(address)).flatten();
        let next = address + instruction.as_ref().map_or(0, |instruction| instruction.length);
        match instruction.map(|instruction| (instruction.flow, instruction.target)) {
            Some((Flow::Other, _)) => pending.push(next),
            Some((Flow::Call, Some(target))) if is_helper(thread.target, target) => exits.push(address),
            Some((Flow::Call, _)) if calls == Calls::Skip => pending.push(next),
            Some((flow @ (Flow::Jump | Flow::ConditionalJump), Some(target))) => {
                loops |= target <= address && is_inside(&target);
                pending.push(target);
                pending.extend((flow == Flow::ConditionalJump).then_some(next));
            }
            // Anything else is stepped once the thread has come to it.
            _ => exits.push(address),
        }
    }
    // One exit serves as the place at which this frame goes on, by which a `longjmp` past it is noticed.
    let resumption = exits.first().map(|&pc| Resumption { pc, sp });
    let pays = loops || is_native && seen.len() >= exits.len() + 2;
    pays.then(|| Some(RunTo::in_frame(exits, resumption, thread.innermost().ok()?.cfa)))?
}
