//! RISC-V, with 32-bit or 64-bit registers.

mod compressed;
mod decoder;

use scry_symbols::unwind::{Formula, Plan};
use scry_target_api::riscv;

use super::{Architecture, SignalReturn, frames};

const RA: u16 = 1;
const SP: u16 = 2;
const FP: u16 = 8;
const F0: u16 = 32;
/// DWARF has no number for it. This one is kept for the return addresses of signal frames.
const PC: u16 = 64;
/// s0 to s11, and fs0 to fs11.
const CALLEE_SAVED: &[u16] =
    &[FP, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 40, 41, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59];
/// li a7,SYS_rt_sigreturn; ecall
const SIGNAL_RETURN: &[(u64, &[u8])] = &[(0, &[0x93, 0x08, 0xb0, 0x08]), (4, &[0x73, 0, 0, 0])];

const WIDE: Architecture = Architecture {
    exception_selector_register: "a1",
    syscall_restart_register: None,
    stack_pointer: SP,
    frame_pointer: FP,
    program_counter: PC,
    link_register: Some(RA),
    callee_saved: CALLEE_SAVED,
    callee_saved_size: 8,
    // zero, gp and tp.
    thread_wide: &[0, 3, 4],
    call_pushes: 0,
    shortest_instruction: 4,
    longest_instruction: 4,
    call_lengths: 2..=4,
    signal_returns: &[SignalReturn { code: SIGNAL_RETURN, plan: || signal_plan(8, 176) }],
    frame_pointer_plan: || frames::chained(&ARCHITECTURE_64, 0, -8, -16),
    usual_registers: riscv::description_64,
    new_decoder: || Ok(decoder::new(true)),
    patching: None,
    syscall_name: |number| syscalls::riscv64::Sysno::new(number as usize).map(|call| call.name()),
    syscall_number: |name| name.parse::<syscalls::riscv64::Sysno>().ok().map(|call| call.id() as u32),
};

pub(super) static ARCHITECTURE_64: Architecture = WIDE;

pub(super) static ARCHITECTURE_32: Architecture = Architecture {
    signal_returns: &[SignalReturn { code: SIGNAL_RETURN, plan: || signal_plan(4, 160) }],
    frame_pointer_plan: || frames::chained(&ARCHITECTURE_32, 0, -4, -8),
    usual_registers: riscv::description_32,
    new_decoder: || Ok(decoder::new(false)),
    syscall_name: |number| syscalls::riscv32::Sysno::new(number as usize).map(|call| call.name()),
    syscall_number: |name| name.parse::<syscalls::riscv32::Sysno>().ok().map(|call| call.id() as u32),
    ..WIDE
};

/// The stack pointer is at a `siginfo_t`. The registers are `context` bytes into the `ucontext_t` after it.
fn signal_plan(word: i64, context: i64) -> Plan {
    let start = 128 + context;
    let integers = frames::in_a_row([PC].into_iter().chain(1..32), SP, start, word);
    let floats = frames::in_a_row(F0..F0 + 32, SP, start + 32 * word, 8);
    frames::interrupted(Formula::Register(SP, 16), PC, integers.chain(floats))
}
