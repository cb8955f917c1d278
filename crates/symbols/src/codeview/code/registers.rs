//! CodeView's numbers for registers, as DWARF's.

use scry_target_api::Arch;

/// On x86, what stands for the address of a function's return address.
pub(super) const VIRTUAL_FRAME: u16 = 30006;
pub(super) const X86_FRAME_POINTER: u16 = 22;

/// A register, or a run of its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::codeview) struct Register {
    /// Its DWARF number.
    pub number: u16,
    pub offset: u64,
    /// How many bytes of it are meant, which the name of a vector register does not tell.
    pub size: Option<u64>,
}

pub(super) fn register(arch: Arch, code: u16) -> Option<Register> {
    let (number, offset, size) = match arch {
        Arch::Aarch64 => aarch64(code)?,
        _ => x86(code, arch == Arch::X86_64)?,
    };
    Some(Register { number, offset, size })
}

/// The register that `S_FRAMEPROC` means by two of its bits.
pub(super) fn frame_register(arch: Arch, bits: u32) -> Option<u16> {
    let choices = match arch {
        Arch::X86_64 => [335, 334, 341],
        Arch::Aarch64 => [81, 79, 69],
        _ => [VIRTUAL_FRAME, X86_FRAME_POINTER, 20],
    };
    Some(choices[(bits as usize & 3).checked_sub(1)?])
}

fn x86(code: u16, is_64_bit: bool) -> Option<(u16, u64, Option<u64>)> {
    // The older registers are in the order of their encoding, which only 32-bit DWARF keeps.
    let general = |index: u16| if is_64_bit { [0, 2, 1, 3, 7, 6, 4, 5][usize::from(index)] } else { index };
    let (xmm, st) = if is_64_bit { (17, 33) } else { (21, 11) };
    let lane = |first: u16, index: u16| (first + index / 4, u64::from(index % 4) * 4, Some(4));
    Some(match code {
        1..=4 => (general(code - 1), 0, Some(1)),
        5..=8 => (general(code - 5), 1, Some(1)),
        9..=16 => (general(code - 9), 0, Some(2)),
        17..=24 => (general(code - 17), 0, Some(4)),
        128..=135 => (st + code - 128, 0, None),
        154..=161 => (xmm + code - 154, 0, None),
        162..=193 => lane(xmm, code - 162),
        194..=201 => (xmm + code - 194, 0, Some(8)),
        202..=209 => (xmm + code - 202, 8, Some(8)),
        _ if !is_64_bit => return None,
        252..=259 => (xmm + 8 + code - 252, 0, None),
        260..=291 => lane(xmm + 8, code - 260),
        292..=299 => (xmm + 8 + code - 292, 0, Some(8)),
        300..=307 => (xmm + 8 + code - 300, 8, Some(8)),
        324..=327 => (4 + code - 324, 0, Some(1)),
        328..=331 => ([0, 3, 2, 1][usize::from(code - 328)], 0, Some(8)),
        332..=343 => (4 + code - 332, 0, Some(8)),
        344..=351 => (8 + code - 344, 0, Some(1)),
        352..=359 => (8 + code - 352, 0, Some(2)),
        360..=367 => (8 + code - 360, 0, Some(4)),
        368..=383 => (xmm + code - 368, 0, None),
        _ => return None,
    })
}

fn aarch64(code: u16) -> Option<(u16, u64, Option<u64>)> {
    let (number, size) = match code {
        10..=40 => (code - 10, Some(4)),
        50..=81 => (code - 50, Some(8)),
        100..=131 => (64 + code - 100, Some(4)),
        140..=171 => (64 + code - 140, Some(8)),
        180..=211 => (64 + code - 180, None),
        220..=251 => (64 + code - 220, Some(1)),
        270..=301 => (64 + code - 270, Some(2)),
        310..=341 => (64 + code - 310, None),
        _ => return None,
    };
    Some((number, 0, size))
}
