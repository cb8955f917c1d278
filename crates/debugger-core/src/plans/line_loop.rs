//! Running through a loop that lies within one line, on a board.
//!
//! Each step there takes milliseconds, and most probes hold interrupts off meanwhile. So stepping through
//! `while (!ready);` might never end.

use std::ops::Range;

use scry_target_api::LoadAddress;

use super::{Calls, Resumption, RunTo, Walker};
use crate::Flow;

/// A plan that runs until the thread leaves `pieces`, if they hold a loop and all their ways out are known.
pub(super) fn run_through(
    thread: &mut Walker<'_>,
    pieces: &[Range<LoadAddress>],
    calls: Calls,
) -> Option<RunTo> {
    let is_inside = |address: &LoadAddress| pieces.iter().any(|piece| piece.contains(address));
    let (pc, sp) = (thread.pc().ok()?, thread.sp().ok()?);
    let (mut pending, mut seen, mut exits, mut loops) = (vec![pc], Vec::new(), Vec::new(), false);
    while let Some(address) = pending.pop() {
        if seen.contains(&address) {
            continue;
        }
        seen.push(address);
        let instruction = is_inside(&address).then(|| thread.target.static_instruction(address)).flatten();
        let next = address + instruction.as_ref().map_or(0, |instruction| instruction.length);
        match instruction.map(|instruction| (instruction.flow, instruction.target)) {
            Some((Flow::Other, _)) => pending.push(next),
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
    loops.then_some(RunTo::locations(exits, resumption, thread.innermost().ok()?.cfa))
}
