//! 32-bit x86, with the System V calling convention.

use scry_symbols::unwind::{Formula, Plan};
use syscalls::x86::Sysno;

use super::{Architecture, SignalReturn, frames, x86_64};

const ESP: u16 = 4;
const EBP: u16 = 5;
const EIP: u16 = 8;
const EFLAGS: u16 = 9;

pub(super) static ARCHITECTURE: Architecture = Architecture {
    exception_selector_register: "edx",
    syscall_restart_register: Some("orig_eax"),
    stack_pointer: ESP,
    frame_pointer: EBP,
    program_counter: EIP,
    link_register: None,
    // ebx, ebp, esi and edi.
    callee_saved: &[3, EBP, 6, 7],
    callee_saved_size: 4,
    // The x87 control word, the segment registers, and the bases of fs and gs.
    thread_wide: &[37, 40, 41, 42, 43, 44, 45, 93, 94],
    call_pushes: 4,
    shortest_instruction: 1,
    longest_instruction: 15,
    call_lengths: 2..=7,
    signal_returns: &[
        // pop %eax, which takes the signal's number off the stack, and then the next sequence.
        SignalReturn { code: &[(0, &[0x58, 0xb8, 0x77, 0, 0, 0, 0xcd, 0x80])], plan: || signal_plan(8, 4) },
        // mov $SYS_sigreturn,%eax; int $0x80
        SignalReturn { code: &[(0, &[0xb8, 0x77, 0, 0, 0]), (5, &[0xcd, 0x80])], plan: || signal_plan(4, 0) },
        // With SYS_rt_sigreturn, three arguments and a `siginfo_t` come before a `ucontext_t`.
        SignalReturn {
            code: &[(0, &[0xb8, 0xad, 0, 0, 0]), (5, &[0xcd, 0x80])],
            plan: || signal_plan(4, 12 + 128 + 20),
        },
    ],
    frame_pointer_plan: || frames::chained(&ARCHITECTURE, 8, -4, -8),
    usual_registers: || scry_target_api::i386::description(true),
    new_decoder: || x86_64::decoder::new(&ARCHITECTURE),
    patching: None,
    syscall_name: |number| Sysno::new(number as usize).map(|call| call.name()),
    syscall_number: |name| name.parse::<Sysno>().ok().map(|call| call.id() as u32),
};

/// A `sigcontext` is `context` bytes above the stack pointer.
fn signal_plan(cfa: i64, context: i64) -> Plan {
    // After the four segment registers: edi, esi, ebp, esp, ebx, edx, ecx and eax.
    let integers = frames::in_a_row((0..8).rev(), ESP, context + 16, 4);
    // After the trap's number and its error code, with cs between them.
    let others = frames::in_a_row([EIP, EFLAGS], ESP, context + 56, 8);
    frames::interrupted(Formula::Register(ESP, cfa), EIP, integers.chain(others))
}
