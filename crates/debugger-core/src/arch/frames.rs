//! Unwind plans that have the same form on every architecture.

use scry_symbols::unwind::{Formula, Plan, PlanSource, Rule};

use super::Architecture;

/// The code to which a signal handler returns.
pub(crate) struct SignalReturn {
    /// Its instructions, each with its offset.
    pub code: &'static [(u64, &'static [u8])],
    /// The plan for any of them.
    pub plan: fn() -> Plan,
}

/// Rules for registers that are saved `size` bytes apart, from `start` bytes past `base` on.
pub(super) fn in_a_row(
    registers: impl IntoIterator<Item = u16>,
    base: u16,
    start: i64,
    size: i64,
) -> impl Iterator<Item = (u16, Rule)> {
    let rule = move |(register, index)| (register, Rule::At(Formula::Register(base, start + size * index)));
    registers.into_iter().zip(0i64..).map(rule)
}

/// The plan for a frame that holds the context of interrupted code.
pub(super) fn interrupted(cfa: Formula, pc: u16, rules: impl Iterator<Item = (u16, Rule)>) -> Plan {
    let (source, rules) = (PlanSource::SignalContext, rules.collect());
    Plan { source, cfa, return_address: pc, rules, is_signal_frame: true }
}

/// The plan for a function whose frame pointer is `depth` below its CFA, and which has saved its return
/// address and its caller's frame pointer at these offsets from the CFA.
pub(super) fn chained(arch: &Architecture, depth: i64, return_address: i64, caller: i64) -> Plan {
    let (pc, fp) = (arch.program_counter, arch.frame_pointer);
    let mut rules = vec![(pc, Rule::At(Formula::Cfa(return_address))), (fp, Rule::At(Formula::Cfa(caller)))];
    // The function may have saved the others anywhere, and then changed them.
    rules.extend(arch.callee_saved.iter().filter(|&&saved| saved != fp).map(|&saved| (saved, Rule::Lost)));
    let cfa = Formula::Register(fp, depth);
    Plan { source: PlanSource::FramePointer, cfa, return_address: pc, rules, is_signal_frame: false }
}
