//! The registers of 32-bit x86 Linux, under GDB's names and in its order.

use std::sync::LazyLock;

use crate::RegisterRole::{Flags, Fp, Pc, Sp, ThreadPointer};
use crate::kernel::{Area, KernelLayout, Slot};
use crate::{Arch, RegisterGroup, TargetDescription, x86};

/// The size of `user_regs_struct`.
pub(crate) const GENERAL_SIZE: usize = 17 * 4;

const FS: usize = 9;
const GS: usize = 10;

pub(crate) static LAYOUT: LazyLock<KernelLayout> = LazyLock::new(|| {
    // Name, DWARF number, index in `user_regs_struct`.
    #[rustfmt::skip]
    let integers = [
        ("eax", 0, 6), ("ecx", 1, 1), ("edx", 2, 2), ("ebx", 3, 0),
        ("esp", 4, 15), ("ebp", 5, 5), ("esi", 6, 3), ("edi", 7, 4),
        ("eip", 8, 12), ("eflags", 9, 14), ("cs", 41, 13), ("ss", 42, 16),
        ("ds", 43, 7), ("es", 40, 8), ("fs", 44, FS), ("gs", 45, GS),
    ];
    let general =
        |(name, dwarf, word): (_, _, usize)| Slot::new(name, 4, Some(dwarf), Area::General, word * 4);
    let mut slots = Vec::from(integers.map(general));
    slots.extend(x86::fxsave_slots(8, x86::Numbers { st0: 11, fctrl: 37, xmm0: 21, mxcsr: 39 }));
    slots.push(Slot::new("orig_eax", 4, None, Area::General, 11 * 4).listed_in(RegisterGroup::System));
    slots.push(Slot::new("fs_base", 4, Some(93), Area::ThreadPointer, 0));
    slots.push(Slot::new("gs_base", 4, Some(94), Area::ThreadPointer, 4));
    let roles = [("eip", Pc), ("esp", Sp), ("ebp", Fp), ("eflags", Flags), ("gs_base", ThreadPointer)];
    KernelLayout::new(Arch::X86, GENERAL_SIZE, slots, x86::avx_slots(8), &roles)
});

/// The machine, with or without the upper halves of the AVX registers.
pub fn description(avx: bool) -> TargetDescription {
    LAYOUT.description(avx)
}

/// The bytes of [`Area::ThreadPointer`]: where `fs` and `gs` start. The kernel gives only the selectors,
/// and in `NT_386_TLS` the `descriptors` that they select. Any other segment starts at 0.
pub fn segment_bases(general: &[u8], descriptors: &[u8]) -> Option<Vec<u8>> {
    let base = |register: usize| {
        let entry = selected_entry(general, register)?;
        // A `user_desc` has four words, and starts with its entry's number and its base.
        let mut described = descriptors.as_chunks::<4>().0.chunks_exact(4);
        Some(described.find(|words| words[0] == entry).map_or([0; 4], |words| words[1]))
    };
    Some([base(FS)?, base(GS)?].concat())
}

/// The reverse of [`segment_bases`]: descriptors for those of the two segments that do not start at 0.
pub fn segment_descriptors(general: &[u8], bases: &[u8]) -> Vec<u8> {
    /// The limit and the flags of a usable 32-bit segment that spans 4 GiB.
    const EXTENT: [[u8; 4]; 2] = [0xf_ffff_u32.to_le_bytes(), 0x51_u32.to_le_bytes()];
    let describe = |(register, &base)| Some([selected_entry(general, register)?, base, EXTENT[0], EXTENT[1]]);
    let used = [FS, GS].into_iter().zip(bases.as_chunks().0).filter(|(_, base)| **base != [0; 4]);
    used.filter_map(describe).flatten().flatten().collect()
}

fn selected_entry(general: &[u8], register: usize) -> Option<[u8; 4]> {
    Some((u32::from_le_bytes(*general.as_chunks().0.get(register)?) >> 3 & 0x1fff).to_le_bytes())
}
