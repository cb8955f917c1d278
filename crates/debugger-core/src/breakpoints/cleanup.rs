//! The code of a Rust function that runs only while a panic unwinds it.
//!
//! Without optimisation rustc mixes that in with the rest, and gives it the lines of the closing braces. It
//! often comes first, and a breakpoint that is put there is never hit.

use std::collections::HashSet;

use scry_symbols::{Function, Language, Module};
use scry_target_api::{Arch, FileAddress};

use crate::{Flow, arch};

/// The instructions that follow from `function`'s landing pads. Some may be missed.
pub(super) fn cleanup_code(module: &Module, function: &Function) -> HashSet<FileAddress> {
    let mut reached = HashSet::new();
    // 32-bit ARM has other tables, and two sets of instructions.
    if function.subprogram.language != Language::Rust || function.is_optimized || module.arch() == Arch::Arm {
        return reached;
    }
    let Ok(decoder) = arch::of(module.arch()).and_then(|arch| (arch.new_decoder)()) else { return reached };
    let mut pending = module.landing_pads(function.entry).unwrap_or_default();
    while let Some(address) = pending.pop() {
        let bytes =
            module.bytes_at(address).filter(|_| function.contains(address) && reached.insert(address));
        let Some(instruction) = bytes.and_then(|bytes| decoder.decode(bytes, address.loaded(0))) else {
            continue;
        };
        let (next, target) = (address + instruction.length, instruction.target.map(|it| it.in_file(0)));
        match instruction.flow {
            Flow::Other => pending.push(next),
            Flow::Jump => pending.extend(target),
            Flow::ConditionalJump => pending.extend(target.into_iter().chain([next])),
            // The last call never returns, and is followed by some other line's code.
            Flow::Call if module.line_at(address).is_some_and(|row| row.range.contains(&next)) => {
                pending.push(next)
            }
            _ => {}
        }
    }
    reached
}
