//! x86-64, with the System V calling convention.

pub(super) mod decoder;
mod trampoline;

use scry_symbols::unwind::{Formula, Plan, Rule};
use syscalls::x86_64::Sysno;

pub(super) use self::trampoline::copy_for_step;
use super::{Architecture, SignalReturn, frames};

const RBP: u16 = 6;
const RSP: u16 = 7;
const RIP: u16 = 16;
const XMM0: u16 = 17;
const EFLAGS: u16 = 49;
/// rbx, rbp and r12 to r15.
const CALLEE_SAVED: &[u16] = &[3, RBP, 12, 13, 14, 15];

pub(super) static ARCHITECTURE: Architecture = Architecture {
    exception_selector_register: "rdx",
    syscall_restart_register: Some("orig_rax"),
    stack_pointer: RSP,
    frame_pointer: RBP,
    program_counter: RIP,
    link_register: None,
    callee_saved: CALLEE_SAVED,
    callee_saved_size: 16,
    // The segment registers, the bases of fs and gs, and the x87 control word.
    thread_wide: &[50, 51, 52, 53, 54, 55, 58, 59, 65],
    call_pushes: 8,
    shortest_instruction: 1,
    longest_instruction: 15,
    call_lengths: 2..=7,
    // mov $SYS_rt_sigreturn,%rax; syscall
    signal_returns: &[SignalReturn {
        code: &[(0, &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0]), (7, &[0x0f, 0x05])],
        plan: signal_plan,
    }],
    frame_pointer_plan: || frames::chained(&ARCHITECTURE, 16, -8, -16),
    usual_registers: || scry_target_api::x86_64::description(true),
    new_decoder: || decoder::new(&ARCHITECTURE),
    patching: Some(trampoline::PATCHING),
    syscall_name: |number| Sysno::new(number as usize).map(|call| call.name()),
    syscall_number: |name| name.parse::<Sysno>().ok().map(|call| call.id() as u32),
};

/// The stack pointer is at a `ucontext_t`.
fn signal_plan() -> Plan {
    const GREGS_OFFSET: i64 = 40;
    const FPREGS_POINTER_OFFSET: i64 = 224;
    const XMM_OFFSET: i64 = 160;
    // r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, eflags.
    const GREGS: [u16; 18] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, RBP, 3, 1, 0, 2, RSP, RIP, EFLAGS];
    let vector = |n: u16| {
        (XMM0 + n, Rule::At(Formula::Pointer(RSP, FPREGS_POINTER_OFFSET, XMM_OFFSET + 16 * i64::from(n))))
    };
    let integers = frames::in_a_row(GREGS, RSP, GREGS_OFFSET, 8);
    frames::interrupted(Formula::Register(RSP, 8), RIP, integers.chain((0..16).map(vector)))
}
