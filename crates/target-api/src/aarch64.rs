//! The registers of aarch64 Linux, under GDB's names and in its order.

use std::sync::LazyLock;

use crate::RegisterRole::{Flags, Fp, Pc, ReturnAddress, Sp, ThreadPointer};
use crate::kernel::{Area, KernelLayout, Slot};
use crate::{Arch, LoadAddress, TargetDescription};

/// The size of `user_pt_regs`.
pub(crate) const GENERAL_SIZE: usize = 34 * 8;

pub(crate) static LAYOUT: LazyLock<KernelLayout> = LazyLock::new(|| {
    let general = |name: &str, n: u16| Slot::new(name, 8, Some(n), Area::General, usize::from(n) * 8);
    let vector =
        |n: u16| Slot::new(&format!("v{n}"), 16, Some(64 + n), Area::Extended, usize::from(n) * 16).vector();
    let mut slots: Vec<_> = (0..31).map(|n| general(&format!("x{n}"), n)).collect();
    slots.extend([general("sp", 31), general("pc", 32), Slot::new("cpsr", 4, None, Area::General, 33 * 8)]);
    slots.extend((0..32).map(vector));
    slots.push(Slot::new("fpsr", 4, None, Area::Extended, 512));
    slots.push(Slot::new("fpcr", 4, None, Area::Extended, 516));
    slots.push(Slot::new("tpidr", 8, Some(36), Area::ThreadPointer, 0));
    let masks = [("pauth_dmask", 0), ("pauth_cmask", 8)];
    let masks = masks.map(|(name, offset)| Slot::new(name, 8, None, Area::PointerMasks, offset));
    #[rustfmt::skip]
    let roles = [
        ("pc", Pc), ("sp", Sp), ("x29", Fp), ("x30", ReturnAddress), ("cpsr", Flags), ("tpidr", ThreadPointer),
    ];
    KernelLayout::new(Arch::Aarch64, GENERAL_SIZE, slots, masks.into(), &roles)
});

/// The machine, with or without the masks of pointer authentication.
pub fn description(pauth: bool) -> TargetDescription {
    LAYOUT.description(pauth)
}

/// An address without the bits that the processor ignores: its top byte, unless it is the kernel's.
pub fn untagged(address: LoadAddress) -> LoadAddress {
    if address.0 >> 55 & 1 == 0 { LoadAddress(address.0 << 8 >> 8) } else { address }
}
