//! Decoding RISC-V instructions. What they do is read from their bits, and their text comes from capstone.

use std::cell::OnceCell;

use capstone::arch::riscv::ArchMode;
use capstone::prelude::*;
use scry_target_api::LoadAddress;

use self::opcode::{AMO, AUIPC, BRANCH, JAL, JALR, LOAD, LOAD_FP, LUI, OP, OP_32, OP_FP, OP_IMM, OP_IMM_32};
use self::opcode::{STORE, STORE_FP, SYSTEM};
use super::compressed::expand;
use super::{CALLEE_SAVED, F0, PC, RA};
use crate::arch::bits::{bits, is_set, signed};
use crate::arch::{Decoded, Decoder, Effect, Exclusive, Flavor, Flow, text};

/// The low seven bits of an instruction.
pub(super) mod opcode {
    pub(crate) const LOAD: u32 = 0x03;
    pub(crate) const LOAD_FP: u32 = 0x07;
    pub(crate) const OP_IMM: u32 = 0x13;
    pub(crate) const AUIPC: u32 = 0x17;
    pub(crate) const OP_IMM_32: u32 = 0x1b;
    pub(crate) const STORE: u32 = 0x23;
    pub(crate) const STORE_FP: u32 = 0x27;
    pub(crate) const AMO: u32 = 0x2f;
    pub(crate) const OP: u32 = 0x33;
    pub(crate) const LUI: u32 = 0x37;
    pub(crate) const OP_32: u32 = 0x3b;
    pub(crate) const OP_FP: u32 = 0x53;
    pub(crate) const BRANCH: u32 = 0x63;
    pub(crate) const JALR: u32 = 0x67;
    pub(crate) const JAL: u32 = 0x6f;
    pub(crate) const SYSTEM: u32 = 0x73;
}

/// The link register of the routines that save and restore registers for other functions.
const T0: u16 = 5;

struct RiscvDecoder {
    is_wide: bool,
    capstone: OnceCell<Option<Capstone>>,
}

pub(super) fn new(is_wide: bool) -> Box<dyn Decoder> {
    Box::new(RiscvDecoder { is_wide, capstone: OnceCell::new() })
}

impl Decoder for RiscvDecoder {
    fn decode(&self, bytes: &[u8], address: LoadAddress) -> Option<Decoded> {
        let (length, word) = self.fetch(bytes).filter(|_| address.0.is_multiple_of(2))?;
        let Some(word) = word else {
            return Some(Decoded::new(length, if bytes[..2] == [0, 0] { Flow::Trap } else { Flow::Other }));
        };
        let (flow, distance) = flow(word);
        let exclusive = match (word & 0x7f, word >> 27) {
            (AMO, 2) => Some(Exclusive::Load),
            (AMO, 3) => Some(Exclusive::Store),
            _ => None,
        };
        let mut effects = self.effects(word, address);
        if flow == Flow::Call && bits(word, 11, 7) == u32::from(RA) {
            effects.extend((T0..F0).filter(|number| !CALLEE_SAVED.contains(number)).map(Effect::Clobber));
        }
        let target = distance.map(|distance| address + distance.cast_unsigned());
        Some(Decoded { target, effects, exclusive, ..Decoded::new(length, flow) })
    }

    fn text(&self, bytes: &[u8], address: LoadAddress, _: Flavor) -> Option<String> {
        let mode = if self.is_wide { ArchMode::RiscV64 } else { ArchMode::RiscV32 };
        let capstone =
            self.capstone.get_or_init(|| Capstone::new().riscv().mode(mode).build().ok()).as_ref()?;
        let (length, word) = self.fetch(bytes)?;
        let target = self.decode(bytes, address)?.target;
        // Like the GNU tools, show a compressed instruction as the one that it stands for.
        let instructions =
            word.and_then(|word| capstone.disasm_count(&word.to_le_bytes(), address.0, 1).ok());
        let known = instructions.and_then(|instructions| text::of(instructions.first()?, target));
        known.or_else(|| Some(text::raw(".insn", &bytes[..length as usize])))
    }
}

/// Where an instruction sends control, and how far if that is fixed.
fn flow(word: u32) -> (Flow, Option<i64>) {
    let is_link = |low| matches!(bits(word, low + 4, low) as u16, RA | T0);
    match word & 0x7f {
        JAL => {
            let high = bits(word, 31, 31) << 20 | bits(word, 19, 12) << 12 | bits(word, 20, 20) << 11;
            let distance = signed(high | bits(word, 30, 21) << 1, 21);
            (if is_link(7) { Flow::Call } else { Flow::Jump }, Some(distance))
        }
        JALR if is_link(7) => (Flow::Call, None),
        JALR if bits(word, 19, 15) == u32::from(RA) => (Flow::Return, None),
        JALR => (Flow::IndirectJump, None),
        BRANCH => {
            let high = bits(word, 31, 31) << 12 | bits(word, 7, 7) << 11 | bits(word, 30, 25) << 5;
            (Flow::ConditionalJump, Some(signed(high | bits(word, 11, 8) << 1, 13)))
        }
        SYSTEM => match word {
            0x0000_0073 => (Flow::Syscall, None),
            // ebreak and unimp
            0x0010_0073 | 0xc000_1073 => (Flow::Trap, None),
            // sret and mret
            0x1020_0073 | 0x3020_0073 => (Flow::IndirectJump, None),
            _ => (Flow::Other, None),
        },
        _ => (Flow::Other, None),
    }
}

impl RiscvDecoder {
    /// An instruction's length, and its 32-bit form if it has one.
    fn fetch(&self, bytes: &[u8]) -> Option<(u64, Option<u32>)> {
        match u16::from_le_bytes(*bytes.first_chunk()?) {
            low if low & 3 == 3 => Some((4, Some(u32::from_le_bytes(*bytes.first_chunk()?)))),
            short => Some((2, expand(short, self.is_wide))),
        }
    }

    fn effects(&self, word: u32, address: LoadAddress) -> Vec<Effect> {
        let [register, base, other] = [7, 15, 20].map(|low| bits(word, low + 4, low) as u16);
        let (opcode, function, offset) = (word & 0x7f, bits(word, 14, 12), signed(word >> 20, 12));
        let stored_at = signed(word >> 25 << 5 | bits(word, 11, 7), 12);
        let is_whole = function == if self.is_wide { 3 } else { 2 };
        let clobber = (register != 0).then_some(Effect::Clobber(register));
        let effect = match opcode {
            JALR => return [Effect::Set { register: PC, base, offset }].into_iter().chain(clobber).collect(),
            STORE if is_whole => Effect::Store { register: other, base, offset: stored_at },
            STORE_FP if matches!(function, 2 | 3) => {
                Effect::Store { register: F0 + other, base, offset: stored_at }
            }
            LOAD_FP if matches!(function, 2 | 3) => Effect::Load { register: F0 + register, base, offset },
            _ if register == 0 => return Vec::new(),
            LOAD if is_whole => Effect::Load { register, base, offset },
            LUI => Effect::Constant { register, value: signed(word & !0xfff, 32) },
            AUIPC => Effect::Constant {
                register,
                value: signed(word & !0xfff, 32).wrapping_add_unsigned(address.0),
            },
            OP_IMM if function == 0 && base == 0 => Effect::Constant { register, value: offset },
            OP_IMM if function == 0 => Effect::Set { register, base, offset },
            // Compilers finish a large constant with `addiw`, and never use that on an address.
            OP_IMM_32 if function == 0 && base == register => Effect::Set { register, base, offset },
            OP if function == 0 && word >> 25 & !0x20 == 0 => {
                Effect::Add { register, base, other, subtracts: is_set(word, 30) }
            }
            // Comparisons, conversions and moves to an integer register.
            OP_FP if matches!(word >> 27, 0x14 | 0x18 | 0x1c) => Effect::Clobber(register),
            LOAD | OP_IMM | OP_IMM_32 | OP | OP_32 | AMO | JAL | SYSTEM => Effect::Clobber(register),
            _ => return Vec::new(),
        };
        vec![effect]
    }
}
