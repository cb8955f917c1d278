//! The registers of x86-64 Linux, under GDB's names and in its order, and where the kernel keeps them.
//!
//! `ptrace` and core files hand out the same two blocks of bytes, here called [`Area`]s.

use std::sync::LazyLock;

use crate::{
    Arch, ByteOrder, Os, RegisterEncoding, RegisterGroup, RegisterId, RegisterInfo, RegisterRole,
    TargetDescription,
};

/// The size of `user_regs_struct`.
pub const GENERAL_SIZE: usize = 27 * 8;

const FXSAVE_STATUS: usize = 2;
const FXSAVE_TAGS: usize = 4;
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

/// A block of registers, as the kernel lays it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// `user_regs_struct`, the registers in `NT_PRSTATUS`.
    General,
    /// The XSAVE image (`NT_X86_XSTATE`), or just its start, the FXSAVE image (`NT_FPREGSET`).
    Extended,
}

/// One register's place in its area.
struct Slot {
    info: RegisterInfo,
    offset: usize,
    /// The bytes that the area holds. The register may be wider, and is then zero-extended.
    stored: usize,
    area: Area,
}

static SLOTS: LazyLock<Vec<Slot>> = LazyLock::new(slots);

fn slots() -> Vec<Slot> {
    use RegisterEncoding::{Float, Integer, Vector};
    let slot = |name: &str, size, dwarf, encoding, group, offset, stored| {
        let role = match name {
            "rip" => Some(RegisterRole::Pc),
            "rsp" => Some(RegisterRole::Sp),
            "rbp" => Some(RegisterRole::Fp),
            "eflags" => Some(RegisterRole::Flags),
            "fs_base" => Some(RegisterRole::ThreadPointer),
            _ => None,
        };
        let area = match group {
            RegisterGroup::General | RegisterGroup::System => Area::General,
            RegisterGroup::Float | RegisterGroup::Vector => Area::Extended,
        };
        let info = RegisterInfo { name: name.to_owned(), size, dwarf, role, encoding, group };
        Slot { info, offset, stored, area }
    };
    let general = |(name, size, dwarf, word): (&str, usize, u16, usize)| {
        slot(name, size, Some(dwarf), Integer, RegisterGroup::General, word * 8, size)
    };
    let stack = |n: u16| {
        let offset = FXSAVE_STACK + usize::from(n) * 16;
        slot(&format!("st{n}"), 10, Some(33 + n), Float, RegisterGroup::Float, offset, 10)
    };
    let control =
        |(name, dwarf, offset, stored)| slot(name, 4, dwarf, Integer, RegisterGroup::Float, offset, stored);
    let vector = |name: String, dwarf, start, n: u16| {
        slot(&name, 16, dwarf, Vector, RegisterGroup::Vector, start + usize::from(n) * 16, 16)
    };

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
    // Name, DWARF number, offset and size in the FXSAVE image.
    #[rustfmt::skip]
    let controls = [
        ("fctrl", Some(65), 0, 2), ("fstat", Some(66), FXSAVE_STATUS, 2), ("ftag", None, FXSAVE_TAGS, 1),
        ("fiseg", None, 12, 4), ("fioff", None, 8, 4), ("foseg", None, 20, 4), ("fooff", None, 16, 4),
        ("fop", None, 6, 2),
    ];
    let mut slots = Vec::from(integers.map(general));
    slots.extend((0..8).map(stack));
    slots.extend(controls.map(control));
    slots.extend((0..16).map(|n| vector(format!("xmm{n}"), Some(17 + n), FXSAVE_XMM, n)));
    slots.push(slot("mxcsr", 4, Some(64), Integer, RegisterGroup::Vector, FXSAVE_MXCSR, 4));
    slots.push(slot("orig_rax", 8, None, Integer, RegisterGroup::System, 15 * 8, 8));
    slots.extend([("fs_base", 8, 58, 21), ("gs_base", 8, 59, 22)].map(general));
    slots.extend((0..16).map(|n| vector(format!("ymm{n}h"), None, XSAVE_YMM_HIGH, n)));
    slots
}

/// The machine, with or without the upper halves of the AVX registers. They come last, so a register
/// has the same id in both.
pub fn description(avx: bool) -> TargetDescription {
    let present = SLOTS.iter().filter(|slot| avx || slot.offset < XSAVE_YMM_HIGH);
    TargetDescription {
        arch: Arch::X86_64,
        os: Os::Linux,
        byte_order: ByteOrder::Little,
        registers: present.map(|slot| slot.info.clone()).collect(),
    }
}

/// Whether an extended area holds the AVX registers.
pub fn has_avx(extended: &[u8]) -> bool {
    extended.len() >= XSAVE_YMM_HIGH + 16 * 16 && extended[XSAVE_ENABLED] & AVX != 0
}

/// The area that holds a register of [`description`].
pub fn area(register: RegisterId) -> Option<Area> {
    SLOTS.get(register.0).map(|slot| slot.area)
}

/// A register's value, given the bytes of its [`area`]. `None` if they do not reach that far.
pub fn read(register: RegisterId, area: &[u8]) -> Option<Vec<u8>> {
    let slot = SLOTS.get(register.0)?;
    let mut value = area.get(slot.offset..slot.offset + slot.stored)?.to_vec();
    if slot.is_tag_word() {
        value = full_tag_word(area.get(..FXSAVE_XMM)?).to_le_bytes().to_vec();
    }
    value.resize(slot.info.size, 0);
    Some(value)
}

/// Stores a register in the bytes of its [`area`]. `None` if they lack it or `value` has the wrong size.
pub fn write(register: RegisterId, area: &mut [u8], value: &[u8]) -> Option<()> {
    let slot = SLOTS.get(register.0).filter(|slot| slot.info.size == value.len())?;
    let place = area.get_mut(slot.offset..slot.offset + slot.stored)?;
    if slot.is_tag_word() {
        let tags = u16::from_le_bytes([value[0], value[1]]);
        place[0] = (0..8).filter(|n| tags >> (2 * n) & 3 != TAG_EMPTY).fold(0, |bits, n| bits | 1 << n);
    } else {
        place.copy_from_slice(&value[..slot.stored]);
    }
    // The kernel resets any component that is not marked as in use.
    if let (Area::Extended, Some(in_use)) = (slot.area, area.get_mut(XSAVE_IN_USE)) {
        *in_use |= if slot.offset < XSAVE_YMM_HIGH { X87_AND_SSE } else { AVX };
    }
    Some(())
}

impl Slot {
    fn is_tag_word(&self) -> bool {
        self.area == Area::Extended && self.offset == FXSAVE_TAGS
    }
}

const TAG_VALID: u16 = 0;
const TAG_ZERO: u16 = 1;
const TAG_SPECIAL: u16 = 2;
const TAG_EMPTY: u16 = 3;

/// FXSAVE keeps one bit for each physical x87 register. The two-bit tags follow from the values.
fn full_tag_word(fxsave: &[u8]) -> u16 {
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
    (0..8).fold(0, |word, physical| word | tag(physical) << (2 * physical))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registers_are_numbered_as_gdb_numbers_them() {
        let machine = description(true);
        for (name, number) in [("rsi", 4), ("rip", 16), ("st0", 24), ("xmm0", 40), ("orig_rax", 57)] {
            assert_eq!(machine.by_name(name), Some(RegisterId(number)));
        }
        assert_eq!((description(false).registers.len(), machine.registers.len()), (60, 76));
    }

    #[test]
    fn the_tag_word_follows_the_x87_stack() {
        let machine = description(false);
        let id = |name| machine.by_name(name).unwrap();
        let mut fxsave = [0; 512];
        // As after `fld1; fldz`: the top is physical register 6.
        write(id("fstat"), &mut fxsave, &[0, 6 << 3, 0, 0]).unwrap();
        write(id("st1"), &mut fxsave, &[0, 0, 0, 0, 0, 0, 0, 0x80, 0xff, 0x3f]).unwrap();
        write(id("ftag"), &mut fxsave, &[0xff, 0x0f, 0, 0]).unwrap();
        assert_eq!(read(id("ftag"), &fxsave), Some(vec![0xff, 0x1f, 0, 0]));
    }
}
