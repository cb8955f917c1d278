//! Where Windows uses an instruction set otherwise than Linux does.

use scry_symbols::unwind::{Formula, Plan};
use scry_target_api::Arch;

use super::{Architecture, frames, x86_64};

const RSP: u16 = 7;
const RIP: u16 = 16;
const XMM0: u16 = 17;
const EFLAGS: u16 = 49;

pub(super) static X64: Architecture = Architecture {
    // rbx, rsi, rdi, rbp, r12 to r15, and xmm6 to xmm15.
    callee_saved: &[3, 4, 5, 6, 12, 13, 14, 15, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32],
    callee_saved_size: 16,
    call_lengths: 2..=7,
    signal_returns: &[],
    frame_pointer_plan: || frames::chained(&X64, 16, -8, -16),
    patching: None,
    ..x86_64::ARCHITECTURE
};

/// The plan for `KiUserExceptionDispatcher`, which is started with the stack pointer at the `CONTEXT` of
/// the code that had the exception. Its own table lists only the registers that a call preserves.
pub(crate) fn exception_dispatcher_plan(arch: Arch) -> Option<Plan> {
    // rax, rcx, rdx, rbx, rsp, rbp, rsi and rdi come in the order of their encoding.
    let integers = frames::in_a_row([0, 2, 1, 3, RSP, 6, 4, 5].into_iter().chain(8..=RIP), RSP, 0x78, 8);
    let others =
        frames::in_a_row([EFLAGS], RSP, 0x44, 4).chain(frames::in_a_row(XMM0..XMM0 + 16, RSP, 0x1a0, 16));
    (arch == Arch::X86_64)
        .then(|| frames::interrupted(Formula::Register(RSP, 8), RIP, integers.chain(others)))
}
