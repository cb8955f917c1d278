//! 64-bit ARM, with the AAPCS64 calling convention.

mod decoder;
mod trampoline;

use scry_symbols::unwind::{Formula, Plan};
use syscalls::aarch64::Sysno;

use super::{Architecture, FLAGS, SignalReturn, frames};

const FP: u16 = 29;
const LR: u16 = 30;
const SP: u16 = 31;
const PC: u16 = 32;
const TPIDR: u16 = 36;
const V0: u16 = 64;
/// x19 to x29, and v8 to v15.
const CALLEE_SAVED: &[u16] = &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, FP, 72, 73, 74, 75, 76, 77, 78, 79];

pub(super) static ARCHITECTURE: Architecture = Architecture {
    exception_selector_register: "x1",
    syscall_restart_register: None,
    stack_pointer: SP,
    frame_pointer: FP,
    program_counter: PC,
    link_register: Some(LR),
    callee_saved: CALLEE_SAVED,
    callee_saved_size: 8,
    thread_wide: &[TPIDR],
    call_pushes: 0,
    shortest_instruction: 4,
    longest_instruction: 4,
    call_lengths: 4..=4,
    // mov x8,#SYS_rt_sigreturn; svc #0
    signal_returns: &[SignalReturn {
        code: &[(0, &[0x68, 0x11, 0x80, 0xd2]), (4, &[0x01, 0, 0, 0xd4])],
        plan: signal_plan,
    }],
    frame_pointer_plan: || frames::chained(&ARCHITECTURE, 16, -8, -16),
    usual_registers: || scry_target_api::aarch64::description(false),
    new_decoder: decoder::new,
    patching: Some(trampoline::PATCHING),
    syscall_name: |number| Sysno::new(number as usize).map(|call| call.name()),
    syscall_number: |name| name.parse::<Sysno>().ok().map(|call| call.id() as u32),
};

/// The stack pointer is at a `siginfo_t`, which a `ucontext_t` follows.
fn signal_plan() -> Plan {
    const CONTEXT: i64 = 128 + 176;
    const INTEGERS: i64 = CONTEXT + 8;
    // The kernel puts the record of these first among those that extend the context.
    const VECTORS: i64 = CONTEXT + 288 + 16;
    let integers = frames::in_a_row((0..=PC).chain([FLAGS]), SP, INTEGERS, 8);
    let vectors = frames::in_a_row(V0..V0 + 32, SP, VECTORS, 16);
    frames::interrupted(Formula::Register(SP, 16), PC, integers.chain(vectors))
}
