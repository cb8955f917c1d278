//! Getting past a module whose file is missing, by searching the stack for a return address.
//!
//! What it finds may be left over from a call that has returned, so it is done only on request.

use scry_symbols::unwind::{Formula, Plan, PlanSource, Rule};
use scry_target_api::LoadAddress;

use crate::Debugger;
use crate::arch::{Architecture, Flow};
use crate::target::Target;

/// How far above a frame's stack pointer the search goes.
const MOST_BYTES: i64 = 64 << 10;

impl Target {
    /// The plan that leads to the nearest call, from a module that is known, into another module.
    pub(super) fn scanned_plan(&mut self, arch: &Architecture, sp: LoadAddress) -> Option<Plan> {
        for offset in (0..MOST_BYTES).step_by(arch.call_pushes.try_into().ok().filter(|&word| word > 0)?) {
            let word = LoadAddress(self.read_pointer(sp + offset.unsigned_abs()).ok()?);
            if self.is_module_code(word) && self.follows_outward_call(arch, word) {
                let mut rules: Vec<_> = arch.callee_saved.iter().map(|&saved| (saved, Rule::Lost)).collect();
                rules.push((arch.program_counter, Rule::At(Formula::Register(arch.stack_pointer, offset))));
                return Some(Plan {
                    source: PlanSource::Scan,
                    cfa: Formula::Register(arch.stack_pointer, offset + arch.call_pushes),
                    return_address: arch.program_counter,
                    rules,
                    is_signal_frame: false,
                });
            }
        }
        None
    }

    /// Only a call through a pointer or a stub can have reached another module.
    fn follows_outward_call(&mut self, arch: &Architecture, address: LoadAddress) -> bool {
        arch.call_lengths.clone().any(|length| {
            let call = self.static_instruction(address - length);
            call.filter(|call| call.flow == Flow::Call && call.length == length).is_some_and(|call| {
                let is_jump = |first: crate::arch::Decoded| first.flow == Flow::IndirectJump;
                call.target
                    .is_none_or(|to| self.is_stub(to) || self.static_instruction(to).is_some_and(is_jump))
            })
        })
    }
}

impl Debugger {
    /// Whether a backtrace guesses its way past a module whose file is missing.
    pub fn scans_stacks(&self) -> bool {
        self.target.scans_stacks
    }

    /// See [`Debugger::scans_stacks`].
    pub fn set_scans_stacks(&mut self, scans: bool) {
        self.target.scans_stacks = scans;
        self.target.forget_state();
    }
}
