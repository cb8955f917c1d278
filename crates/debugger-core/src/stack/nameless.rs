//! Guesses about code that has no table and no symbol, and never returns, on machines with a link register.
//! The stripped C libraries of 32-bit ARM start every thread in such code.

use std::ops::Range;

use scry_target_api::LoadAddress;

use super::analysis::Text;
use crate::arch::{Architecture, Decoded, Effect, Flow};

/// How many bytes before a call are searched for a prologue.
const LONGEST_FUNCTION: u64 = 4096;

fn grows_stack(arch: &Architecture, instruction: &Decoded) -> bool {
    let sp = arch.stack_pointer;
    let grows = |effect: &Effect| matches!(*effect, Effect::Set { register, base, offset: ..0 } if (register, base) == (sp, sp));
    instruction.effects.iter().any(grows)
}

/// The function that holds the call before `return_address`, from where it must have pushed the link register.
pub(super) fn calling_function(
    arch: &Architecture,
    text: &mut dyn Text,
    return_address: LoadAddress,
) -> Option<Range<LoadAddress>> {
    let link = arch.link_register?;
    let saves_link = |effect: &Effect| matches!(*effect, Effect::Store { register, .. } if register == link);
    let mut earlier =
        (2..LONGEST_FUNCTION.min(return_address.0)).step_by(2).map(|back| return_address - back);
    let push = earlier.find(|&address| {
        text.decode(address).is_some_and(|it| grows_stack(arch, &it) && it.effects.iter().any(saves_link))
    })?;
    // A variadic function first pushes its arguments.
    let is_push = |&length: &u64| {
        text.decode(push - length).is_some_and(|it| it.length == length && grows_stack(arch, &it))
    };
    Some(push - [4, 2].into_iter().find(is_push).unwrap_or(0)..return_address)
}

/// Whether the code at `address` only makes the system call that ends a thread.
pub(super) fn ends_thread(arch: &Architecture, text: &mut dyn Text, address: LoadAddress) -> bool {
    let Some((first, exit)) = text.decode(address).zip(arch.syscall_number("exit")) else { return false };
    matches!(first.effects[..], [Effect::Constant { value, .. }] if value == i64::from(exit))
        && text.decode(address + first.length).is_some_and(|second| second.flow == Flow::Syscall)
}
