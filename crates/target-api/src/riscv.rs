//! The registers of RISC-V Linux with double-precision floats, under GDB's names and in its order.

use std::sync::LazyLock;

use crate::RegisterRole::{Fp, Pc, ReturnAddress, Sp, ThreadPointer};
use crate::kernel::{Area, KernelLayout, Slot};
use crate::{Arch, TargetDescription};

const INTEGERS: &str = "zero ra sp gp tp t0 t1 t2 fp s1 a0 a1 a2 a3 a4 a5 a6 a7 \
                        s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6";
const FLOATS: &str = "ft0 ft1 ft2 ft3 ft4 ft5 ft6 ft7 fs0 fs1 fa0 fa1 fa2 fa3 fa4 fa5 fa6 fa7 \
                      fs2 fs3 fs4 fs5 fs6 fs7 fs8 fs9 fs10 fs11 ft8 ft9 ft10 ft11";

pub(crate) static LAYOUT_64: LazyLock<KernelLayout> = LazyLock::new(|| layout(Arch::Riscv64));
pub(crate) static LAYOUT_32: LazyLock<KernelLayout> = LazyLock::new(|| layout(Arch::Riscv32));

fn layout(arch: Arch) -> KernelLayout {
    let word = arch.pointer_size();
    // The kernel keeps the pc in the place of `zero`.
    let integer = |(n, name): (u16, &str)| {
        let slot = Slot::new(name, word, Some(n), Area::General, usize::from(n) * word);
        if n == 0 { slot.stored_in(0) } else { slot }
    };
    let float =
        |(n, name): (u16, &str)| Slot::new(name, 8, Some(32 + n), Area::Extended, usize::from(n) * 8).float();
    let mut slots: Vec<_> = (0..).zip(INTEGERS.split(' ')).map(integer).collect();
    slots.push(Slot::new("pc", word, None, Area::General, 0));
    slots.extend((0..).zip(FLOATS.split(' ')).map(float));
    slots.push(Slot::new("fcsr", 4, None, Area::Extended, 32 * 8));
    let roles = [("pc", Pc), ("sp", Sp), ("fp", Fp), ("ra", ReturnAddress), ("tp", ThreadPointer)];
    KernelLayout::new(arch, 32 * word, slots, Vec::new(), &roles)
}

/// The 64-bit machine.
pub fn description_64() -> TargetDescription {
    LAYOUT_64.description(false)
}

/// The 32-bit machine.
pub fn description_32() -> TargetDescription {
    LAYOUT_32.description(false)
}
