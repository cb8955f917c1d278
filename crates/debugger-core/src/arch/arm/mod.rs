//! 32-bit ARM, with both its instruction sets and the AAPCS calling convention.
//!
//! Nothing in an instruction says whether it is ARM or Thumb code. A pointer to Thumb code has its lowest
//! bit set, and the processor keeps that bit in its status register. Addresses in the engine never have it.

mod conditions;
mod decoder;
mod effects;

use scry_symbols::unwind::{Formula, Plan};
use syscalls::arm::Sysno;

pub(crate) use self::conditions::{IT_BITS, LONGEST_IT_BLOCK};
use super::{Architecture, FLAGS, SignalReturn, frames};

const FP: u16 = 11;
const SP: u16 = 13;
const LR: u16 = 14;
const PC: u16 = 15;
const D0: u16 = 256;
const TPIDRURO: u16 = 320;

/// The ways to spell "call the kernel with this number in r7".
macro_rules! signal_returns {
    ($(($number:literal, $context:literal)),*) => {
        &[$(
            // mov r7,#number; svc 0
            SignalReturn { code: &[(0, &[$number, 0x70, 0xa0, 0xe3]), (4, &[0, 0, 0, 0xef])], plan: || signal_plan($context) },
            // The kernel's own, which serves the old ABI too.
            SignalReturn { code: &[(0, &[$number, 0x70, 0xa0, 0xe3]), (4, &[$number, 0, 0x90, 0xef])], plan: || signal_plan($context) },
            // In Thumb code, with movs and with mov.w.
            SignalReturn { code: &[(0, &[$number, 0x27]), (2, &[0, 0xdf])], plan: || signal_plan($context) },
            SignalReturn { code: &[(0, &[0x4f, 0xf0, $number, 0x07]), (4, &[0, 0xdf])], plan: || signal_plan($context) },
        )*]
    };
}

pub(super) static ARCHITECTURE: Architecture = Architecture {
    exception_selector_register: "r1",
    syscall_restart_register: None,
    stack_pointer: SP,
    frame_pointer: FP,
    program_counter: PC,
    link_register: Some(LR),
    // r4 to r11, and d8 to d15.
    callee_saved: &[4, 5, 6, 7, 8, 9, 10, FP, 264, 265, 266, 267, 268, 269, 270, 271],
    callee_saved_size: 8,
    thread_wide: &[TPIDRURO],
    call_pushes: 0,
    shortest_instruction: 4,
    longest_instruction: 4,
    call_lengths: 2..=4,
    // SYS_sigreturn, and SYS_rt_sigreturn, whose frame starts with a `siginfo_t`.
    signal_returns: signal_returns![(119, 0), (173, 128)],
    frame_pointer_plan: || frames::chained(&ARCHITECTURE, 8, -4, -8),
    usual_registers: scry_target_api::arm::description,
    new_decoder: decoder::new,
    patching: None,
    syscall_name: |number| Sysno::new(number as usize).map(|call| call.name()),
    syscall_number: |name| name.parse::<Sysno>().ok().map(|call| call.id() as u32),
};

/// A `ucontext_t` is `context` bytes above the stack pointer.
fn signal_plan(context: i64) -> Plan {
    let integers = frames::in_a_row((0..=PC).chain([FLAGS]), SP, context + 32, 4);
    // The coprocessors' records follow the signal mask, and each starts with a tag and a size.
    let floats = frames::in_a_row(D0..D0 + 32, SP, context + 232 + 8, 8);
    frames::interrupted(Formula::Register(SP, 8), PC, integers.chain(floats))
}
