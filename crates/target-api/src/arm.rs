//! The registers of 32-bit ARM Linux with VFP, under GDB's names and in its order.

use std::sync::LazyLock;

use crate::RegisterRole::{Flags, Fp, Pc, ReturnAddress, Sp, ThreadPointer};
use crate::kernel::{Area, KernelLayout, Slot};
use crate::{Arch, TargetDescription};

/// The size of `pt_regs`, which ends with the first argument of the system call in progress.
pub(crate) const GENERAL_SIZE: usize = 18 * 4;

/// The bit of `cpsr` that is set while Thumb code runs.
pub const THUMB: u64 = 1 << 5;

pub(crate) static LAYOUT: LazyLock<KernelLayout> = LazyLock::new(|| {
    let general = |name: &str, n: u16| Slot::new(name, 4, Some(n), Area::General, usize::from(n) * 4);
    let double =
        |n: u16| Slot::new(&format!("d{n}"), 8, Some(256 + n), Area::Extended, usize::from(n) * 8).float();
    let mut slots: Vec<_> = (0..13).map(|n| general(&format!("r{n}"), n)).collect();
    slots.extend([general("sp", 13), general("lr", 14), general("pc", 15)]);
    slots.push(Slot::new("cpsr", 4, None, Area::General, 16 * 4));
    slots.extend((0..32).map(double));
    slots.push(Slot::new("fpscr", 4, None, Area::Extended, 32 * 8));
    slots.push(Slot::new("tpidruro", 4, Some(320), Area::ThreadPointer, 0));
    // Thumb code keeps its frame pointer in r7 instead.
    #[rustfmt::skip]
    let roles = [
        ("pc", Pc), ("sp", Sp), ("r11", Fp), ("lr", ReturnAddress), ("cpsr", Flags), ("tpidruro", ThreadPointer),
    ];
    KernelLayout::new(Arch::Arm, GENERAL_SIZE, slots, Vec::new(), &roles)
});

/// The machine.
pub fn description() -> TargetDescription {
    LAYOUT.description(false)
}
