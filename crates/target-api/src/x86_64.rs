//! The registers of x86-64 Linux, under GDB's names and in its order.

use std::sync::LazyLock;

use crate::RegisterRole::{Flags, Fp, Pc, Sp, ThreadPointer};
use crate::kernel::{Area, KernelLayout, Slot};
use crate::{Arch, RegisterGroup, TargetDescription, x86};

pub use crate::x86::has_avx;

/// The size of `user_regs_struct`.
pub(crate) const GENERAL_SIZE: usize = 27 * 8;

pub(crate) static LAYOUT: LazyLock<KernelLayout> = LazyLock::new(|| {
    // Name, size, DWARF number, index in `user_regs_struct`.
    #[rustfmt::skip]
    let integers = [
        ("rax", 8, 0, 10), ("rbx", 8, 3, 5), ("rcx", 8, 2, 11), ("rdx", 8, 1, 12),
        ("rsi", 8, 4, 13), ("rdi", 8, 5, 14), ("rbp", 8, 6, 4), ("rsp", 8, 7, 19),
        ("r8", 8, 8, 9), ("r9", 8, 9, 8), ("r10", 8, 10, 7), ("r11", 8, 11, 6),
        ("r12", 8, 12, 3), ("r13", 8, 13, 2), ("r14", 8, 14, 1), ("r15", 8, 15, 0),
        ("rip", 8, 16, 16), ("eflags", 4, 49, 18), ("cs", 4, 51, 17), ("ss", 4, 52, 20),
        ("ds", 4, 53, 23), ("es", 4, 50, 24), ("fs", 4, 54, 25), ("gs", 4, 55, 26),
    ];
    let general = |(name, size, dwarf, word): (_, _, _, usize)| {
        Slot::new(name, size, Some(dwarf), Area::General, word * 8)
    };
    let mut slots = Vec::from(integers.map(general));
    slots.extend(x86::fxsave_slots(16, x86::Numbers { st0: 33, fctrl: 65, xmm0: 17, mxcsr: 64 }));
    slots.push(Slot::new("orig_rax", 8, None, Area::General, 15 * 8).listed_in(RegisterGroup::System));
    slots.extend([("fs_base", 8, 58, 21), ("gs_base", 8, 59, 22)].map(general));
    let roles = [("rip", Pc), ("rsp", Sp), ("rbp", Fp), ("eflags", Flags), ("fs_base", ThreadPointer)];
    KernelLayout::new(Arch::X86_64, GENERAL_SIZE, slots, x86::avx_slots(16), &roles)
});

/// The machine, with or without the upper halves of the AVX registers.
pub fn description(avx: bool) -> TargetDescription {
    LAYOUT.description(avx)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RegisterId;

    #[test]
    fn registers_are_numbered_as_gdb_numbers_them() {
        let machine = description(true);
        for (name, number) in [("rsi", 4), ("rip", 16), ("st0", 24), ("xmm0", 40), ("orig_rax", 57)] {
            assert_eq!(machine.by_name(name), Some(RegisterId(number)));
        }
        assert_eq!((description(false).registers.len(), machine.registers.len()), (60, 76));
    }
}
