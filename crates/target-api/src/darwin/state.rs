//! The registers of Darwin's machines, and the thread states that hold them.

use std::sync::LazyLock;

use crate::RegisterRole::{Flags, Fp, Pc, Sp, ThreadPointer};
use crate::kernel::{Area, KernelLayout, Slot};
use crate::{Arch, Os, TargetDescription, aarch64, x86};

/// One of the structures that `thread_get_state` fills and `LC_THREAD` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadState {
    /// Its number in `<mach/thread_status.h>`.
    pub flavor: u32,
    /// Its size in bytes.
    pub size: usize,
}

impl ThreadState {
    /// `x86_AVX_STATE64`, which starts as the floating-point state does.
    pub const AVX: ThreadState = ThreadState { flavor: 17, size: 844 };

    fn of(arch: Arch, x86_64: (u32, usize), arm64: (u32, usize)) -> ThreadState {
        let (flavor, size) = if arch == Arch::X86_64 { x86_64 } else { arm64 };
        ThreadState { flavor, size }
    }

    /// `x86_THREAD_STATE64` or `ARM_THREAD_STATE64`, which is [`Area::General`].
    pub fn general(arch: Arch) -> ThreadState {
        ThreadState::of(arch, (4, 168), (6, 272))
    }

    /// `x86_FLOAT_STATE64` or `ARM_NEON_STATE64`. See [`extended_area`].
    pub fn float(arch: Arch) -> ThreadState {
        ThreadState::of(arch, (5, 524), (17, 528))
    }

    /// `x86_EXCEPTION_STATE64` or `ARM_EXCEPTION_STATE64`: why the thread last entered the kernel.
    pub fn exception(arch: Arch) -> ThreadState {
        ThreadState::of(arch, (6, 16), (7, 16))
    }

    /// `x86_DEBUG_STATE64` or `ARM_DEBUG_STATE64`.
    pub fn debug(arch: Arch) -> ThreadState {
        ThreadState::of(arch, (11, 64), (15, 520))
    }
}

static X86_64: LazyLock<KernelLayout> = LazyLock::new(|| {
    // Name, size, DWARF number, index in `x86_thread_state64_t`.
    #[rustfmt::skip]
    let integers = [
        ("rax", 8, 0, 0), ("rbx", 8, 3, 1), ("rcx", 8, 2, 2), ("rdx", 8, 1, 3),
        ("rsi", 8, 4, 5), ("rdi", 8, 5, 4), ("rbp", 8, 6, 6), ("rsp", 8, 7, 7),
        ("r8", 8, 8, 8), ("r9", 8, 9, 9), ("r10", 8, 10, 10), ("r11", 8, 11, 11),
        ("r12", 8, 12, 12), ("r13", 8, 13, 13), ("r14", 8, 14, 14), ("r15", 8, 15, 15),
        ("rip", 8, 16, 16), ("eflags", 4, 49, 17), ("cs", 4, 51, 18), ("fs", 4, 54, 19), ("gs", 4, 55, 20),
    ];
    let mut slots: Vec<_> = (integers.iter())
        .map(|&(name, size, dwarf, word)| Slot::new(name, size, Some(dwarf), Area::General, word * 8))
        .collect();
    slots.extend(x86::fxsave_slots(16, x86::Numbers { st0: 33, fctrl: 65, xmm0: 17, mxcsr: 64 }));
    slots.push(Slot::new("gs_base", 8, Some(59), Area::ThreadPointer, 0));
    let roles = [("rip", Pc), ("rsp", Sp), ("rbp", Fp), ("eflags", Flags), ("gs_base", ThreadPointer)];
    let general_size = ThreadState::general(Arch::X86_64).size;
    KernelLayout::new(Arch::X86_64, general_size, slots, x86::avx_slots(16), &roles)
});

/// Where the registers are. [`Area::ThreadPointer`] is the address of the thread's specific data,
/// which no thread state holds.
pub fn layout(arch: Arch) -> &'static KernelLayout {
    // Apple's arm64 structures are laid out as Linux's are.
    if arch == Arch::X86_64 { &X86_64 } else { &aarch64::LAYOUT }
}

/// An x86-64 machine, with or without AVX, or else an arm64 one.
pub fn description(arch: Arch, avx: bool) -> TargetDescription {
    TargetDescription { os: Os::Darwin, ..layout(arch).description(avx && arch == Arch::X86_64) }
}

/// Each part of x86-64's state: where it is there, where it is in the XSAVE image, and its size.
const XSAVE_PARTS: [(usize, usize, usize); 2] = [(8, 0, 512), (588, 576, 256)];

/// [`Area::Extended`], given the floating-point or the AVX state.
pub fn extended_area(arch: Arch, state: &[u8]) -> Vec<u8> {
    if arch != Arch::X86_64 {
        return state.to_vec();
    }
    let mut image = Vec::new();
    for (in_state, in_image, size) in XSAVE_PARTS {
        if let Some(part) = state.get(in_state..in_state + size) {
            image.resize(in_image, 0);
            image.extend(part);
        }
    }
    image
}

/// Puts what [`extended_area`] took from `state` back into it.
pub fn store_extended_area(arch: Arch, area: &[u8], state: &mut [u8]) {
    if arch != Arch::X86_64 {
        return state.copy_from_slice(area);
    }
    for (in_state, in_image, size) in XSAVE_PARTS {
        if let Some(part) = area.get(in_image..in_image + size) {
            state[in_state..in_state + size].copy_from_slice(part);
        }
    }
}
