//! What x86-64 and i386 share: the FXSAVE and XSAVE images.

use crate::kernel::{Area, Slot};
use crate::{ByteOrder, RegisterGroup};

const FXSAVE_STATUS: usize = 2;
pub(crate) const FXSAVE_TAGS: usize = 4;
const FXSAVE_MXCSR: usize = 24;
const FXSAVE_STACK: usize = 32;
const FXSAVE_XMM: usize = 160;
/// Linux stores XCR0, the components that the machine has, in bytes that FXSAVE leaves to software.
const XSAVE_ENABLED: usize = 464;
/// XSTATE_BV: the components that are not in their initial state.
const XSAVE_IN_USE: usize = 512;
const XSAVE_YMM_HIGH: usize = 576;
const X87_AND_SSE: u8 = 0b011;
const AVX: u8 = 0b100;

/// The DWARF numbers of the registers in the FXSAVE image.
pub(crate) struct Numbers {
    pub(crate) st0: u16,
    pub(crate) fctrl: u16,
    pub(crate) xmm0: u16,
    pub(crate) mxcsr: u16,
}

/// The x87 registers, `vectors` SSE registers, and `mxcsr`.
pub(crate) fn fxsave_slots(vectors: u16, dwarf: Numbers) -> Vec<Slot> {
    let stack = |n: u16| {
        let offset = FXSAVE_STACK + usize::from(n) * 16;
        Slot::new(&format!("st{n}"), 10, Some(dwarf.st0 + n), Area::Extended, offset).float()
    };
    // Name, DWARF number, offset and size in the FXSAVE image.
    #[rustfmt::skip]
    let controls = [
        ("fctrl", Some(dwarf.fctrl), 0, 2), ("fstat", Some(dwarf.fctrl + 1), FXSAVE_STATUS, 2),
        ("ftag", None, FXSAVE_TAGS, 1), ("fiseg", None, 12, 4), ("fioff", None, 8, 4),
        ("foseg", None, 20, 4), ("fooff", None, 16, 4), ("fop", None, 6, 2),
    ];
    let control =
        |(name, dwarf, offset, stored)| Slot::new(name, 4, dwarf, Area::Extended, offset).stored_in(stored);
    let mxcsr = Slot::new("mxcsr", 4, Some(dwarf.mxcsr), Area::Extended, FXSAVE_MXCSR);
    let mut slots: Vec<_> = (0..8).map(stack).chain(controls.map(control)).collect();
    slots.extend((0..vectors).map(|n| vector(&format!("xmm{n}"), Some(dwarf.xmm0 + n), FXSAVE_XMM, n)));
    slots.push(mxcsr.listed_in(RegisterGroup::Vector));
    slots
}

/// The upper halves of the AVX registers.
pub(crate) fn avx_slots(vectors: u16) -> Vec<Slot> {
    (0..vectors).map(|n| vector(&format!("ymm{n}h"), None, XSAVE_YMM_HIGH, n)).collect()
}

fn vector(name: &str, dwarf: Option<u16>, start: usize, n: u16) -> Slot {
    Slot::new(name, 16, dwarf, Area::Extended, start + usize::from(n) * 16).vector()
}

/// Whether an extended area holds the AVX registers.
pub fn has_avx(extended: &[u8]) -> bool {
    extended.len() >= XSAVE_YMM_HIGH + 16 * 16 && extended[XSAVE_ENABLED] & AVX != 0
}

/// What an image needs beyond the bytes of the register that has been stored at `offset`.
pub(crate) fn finish_write(image: &mut [u8], offset: usize, value: &[u8]) {
    if offset == FXSAVE_TAGS {
        let tags = u16::from_le_bytes([value[0], value[1]]);
        image[offset] = (0..8).filter(|n| tags >> (2 * n) & 3 != TAG_EMPTY).fold(0, |bits, n| bits | 1 << n);
    }
    // The kernel resets any component that is not marked as in use.
    if let Some(in_use) = image.get_mut(XSAVE_IN_USE) {
        *in_use |= if offset < XSAVE_YMM_HIGH { X87_AND_SSE } else { AVX };
    }
}

const TAG_VALID: u16 = 0;
const TAG_ZERO: u16 = 1;
const TAG_SPECIAL: u16 = 2;
const TAG_EMPTY: u16 = 3;

/// FXSAVE keeps one bit for each physical x87 register. The two-bit tags follow from the values.
pub(crate) fn full_tag_word(image: &[u8]) -> Option<u16> {
    let fxsave = image.get(..FXSAVE_XMM)?;
    let top = usize::from(fxsave[FXSAVE_STATUS + 1] >> 3 & 7);
    let tag = |physical: usize| {
        let start = FXSAVE_STACK + (physical + 8 - top) % 8 * 16;
        let value = ByteOrder::Little.decode(&fxsave[start..start + 10]);
        match (value >> 64 & 0x7fff, value as u64) {
            _ if fxsave[FXSAVE_TAGS] >> physical & 1 == 0 => TAG_EMPTY,
            (0, 0) => TAG_ZERO,
            (1..0x7fff, significand) if significand >> 63 == 1 => TAG_VALID,
            _ => TAG_SPECIAL,
        }
    };
    Some((0..8).fold(0, |word, physical| word | tag(physical) << (2 * physical)))
}

#[cfg(test)]
mod tests {
    use crate::{Arch, KernelLayout};

    #[test]
    fn the_tag_word_follows_the_x87_stack() {
        let layout = KernelLayout::of(Arch::X86_64);
        let machine = layout.description(false);
        let id = |name| machine.by_name(name).unwrap();
        let mut fxsave = [0; 512];
        // As after `fld1; fldz`: the top is physical register 6.
        layout.write(id("fstat"), &mut fxsave, &[0, 6 << 3, 0, 0]).unwrap();
        layout.write(id("st1"), &mut fxsave, &[0, 0, 0, 0, 0, 0, 0, 0x80, 0xff, 0x3f]).unwrap();
        layout.write(id("ftag"), &mut fxsave, &[0xff, 0x0f, 0, 0]).unwrap();
        assert_eq!(layout.read(id("ftag"), &fxsave), Some(vec![0xff, 0x1f, 0, 0]));
    }
}
