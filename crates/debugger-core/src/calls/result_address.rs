//! Finds where a function has put its result, on machines whose functions do not say.
//!
//! The caller worked the address out just before the call, usually from its stack pointer. That, and
//! the other registers that a callee must preserve, are as they were once the call has returned. So the
//! instructions that lead straight to the call are followed, to relate the address to one of them.

use std::collections::{HashMap, HashSet};

use scry_expr_eval::Code;
use scry_target_api::{Arch, LoadAddress};

use crate::arch::{Decoded, Effect};
use crate::target::Target;
use crate::{Flow, ThreadNumber};

/// A number that is not known itself.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// What a register held before the first instruction.
    Register(u16),
    /// What the effect with this index computed.
    Effect(usize),
}

/// An origin, plus a constant.
type Sum = (Origin, i64);

#[derive(Default)]
struct Relations {
    registers: HashMap<u16, Sum>,
    /// The place that each origin was loaded from, while that has not been written.
    loaded: Vec<(Origin, Sum)>,
}

impl Relations {
    fn of(&self, register: u16, offset: i64) -> Sum {
        let (origin, known) =
            self.registers.get(&register).copied().unwrap_or((Origin::Register(register), 0));
        (origin, known.wrapping_add(offset))
    }

    fn follow(instructions: &[Decoded]) -> Relations {
        let mut known = Relations::default();
        let effects =
            instructions.iter().flat_map(|one| one.effects.iter().map(|it| (*it, one.is_conditional)));
        for (index, (effect, may_be_skipped)) in effects.enumerate() {
            let fresh = (Origin::Effect(index), 0);
            let (register, value) = match effect {
                Effect::Store { base, offset, .. } => {
                    let place = known.of(base, offset);
                    known.loaded.retain(|(_, from)| *from != place);
                    continue;
                }
                Effect::Set { register, base, offset } if !may_be_skipped => {
                    (register, known.of(base, offset))
                }
                Effect::Load { register, base, offset } if !may_be_skipped => {
                    known.loaded.push((fresh.0, known.of(base, offset)));
                    (register, fresh)
                }
                Effect::Set { register, .. }
                | Effect::Load { register, .. }
                | Effect::Add { register, .. }
                | Effect::Constant { register, .. }
                | Effect::Clobber(register) => (register, fresh),
            };
            known.registers.insert(register, value);
        }
        known
    }
}

impl Target {
    /// What the register called `name` held at the call of `callee` from which `thread` has just returned.
    pub(super) fn register_at_call(
        &mut self,
        thread: ThreadNumber,
        callee: &Code,
        name: &str,
    ) -> Option<LoadAddress> {
        let (description, back) = (self.description().ok()?, self.pc(thread).ok()?);
        let arch = crate::arch::of(description.arch).ok()?;
        let mut instructions = self.straight_run_before(back)?;
        instructions.pop().filter(|call| call.flow == Flow::Call && self.is_call_of(call, callee))?;
        let known = Relations::follow(&instructions);
        let wanted = known.of(description.registers[description.by_name(name)?.0].dwarf?, 0);
        let value_of = |target: &mut Target, (origin, offset): Sum, anchors: &[u16]| {
            let &anchor = anchors.iter().find(|&&anchor| known.of(anchor, 0).0 == origin)?;
            let bytes = target.register(thread, description.by_dwarf(anchor)?).ok()??;
            let now = LoadAddress(description.byte_order.decode(&bytes) as u64);
            Some(now + offset.wrapping_sub(known.of(anchor, 0).1).cast_unsigned())
        };
        value_of(self, wanted, &[&[arch.stack_pointer], arch.callee_saved].concat()).or_else(|| {
            // The caller may have kept it in its own frame, which the callee leaves alone.
            let &(_, slot) = known.loaded.iter().find(|(origin, _)| *origin == wanted.0)?;
            let slot = value_of(self, slot, &[arch.stack_pointer, arch.frame_pointer])?;
            let frame = self.machine_frame(thread, 0).ok()??;
            let kept = (frame.sp..frame.cfa?).contains(&slot).then(|| self.read_pointer(slot).ok())??;
            Some(LoadAddress(kept) + wanted.1.cast_unsigned())
        })
    }

    /// A function that was reached by a tail call may have been given another address.
    fn is_call_of(&self, call: &Decoded, callee: &Code) -> bool {
        // aarch64 keeps a register for this, so a caller that has set it up means it for the final result.
        let Some(target) = call.target else { return self.arch().is_ok_and(|arch| arch == Arch::Aarch64) };
        let stub = || self.modules.at(target).and_then(|it| it.module.symbol_at(target.in_file(it.bias)));
        target == callee.address
            || stub().is_some_and(|stub| {
                stub.name.strip_suffix("@plt").is_some_and(|it| Some(it) == callee.symbol.as_deref())
            })
    }

    /// The instructions that are sure to have run, one after another, up to `end`.
    fn straight_run_before(&mut self, end: LoadAddress) -> Option<Vec<Decoded>> {
        let loaded = self.modules.at(end - 1)?.clone();
        let function = loaded.module.function_at((end - 1).in_file(loaded.bias))?;
        let (mut all, mut entries) = (Vec::new(), HashSet::new());
        for range in function.ranges() {
            let (mut at, last) = (range.start.loaded(loaded.bias), range.end.loaded(loaded.bias));
            entries.insert(at);
            while at < last {
                let decoded = self.instruction_at(at).ok()?;
                // Only an optimiser lets a jump table lead between a call and the setting up of its arguments.
                if decoded.flow == Flow::IndirectJump && function.is_optimized {
                    return None;
                }
                entries.extend(decoded.target);
                at = at + decoded.length;
                all.push((at, decoded));
            }
        }
        let call = all.iter().position(|(after, _)| *after == end)?;
        let ends_run =
            |(after, one): &(LoadAddress, Decoded)| one.flow != Flow::Other || entries.contains(after);
        let first = all[..call].iter().rposition(ends_run).map_or(0, |index| index + 1);
        Some(all.drain(first..=call).map(|(_, decoded)| decoded).collect())
    }
}
