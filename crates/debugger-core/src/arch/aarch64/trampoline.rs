//! The code that a patched breakpoint jumps to.
//!
//! ```text
//!         sub   sp, sp, #256
//!         stp   each pair of registers, and the flags beside x30
//!         mov   x21, sp
//!         bl    condition
//!         cbnz  x0, holds
//! restore the flags; ldp each pair of registers
//!         add   sp, sp, #256
//!         the displaced instruction
//!         b     back
//! holds   nop                        has a breakpoint; without one the program just goes on
//!         mov   sp, x21              so that a thread can be sent here from within the condition
//!         b     restore
//! ```
//!
//! An instruction that depends on its own address becomes several. Each such sequence changes only what the
//! instruction itself overwrites, so a thread that is stopped inside one can start the instruction again.

use scry_target_api::LoadAddress;

use crate::arch::bits::{bits, is_set, signed};
use crate::arch::{Decoded, Decoder, Displaced, Flow, Patching, Stage, Trampoline};

pub(super) const PATCHING: Patching = Patching {
    jump_length: 4,
    // Half of what a branch can span, which leaves the rest for the target of a displaced one.
    reach: 1 << 26,
    landing_mark: |code| if word_of(code).is_some_and(is_bti) { 4 } else { 0 },
    atomic_span: 128,
    saved: &SAVED,
    saved_flags: 0xf000_0000,
    area_register: "x21",
    area_depth: AREA_SIZE as u64,
    can_displace,
    embedded_address: |_| None,
    build,
};

#[rustfmt::skip]
const SAVED: [&str; 32] = [
    "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15", "x16",
    "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "cpsr",
];
const AREA_SIZE: u32 = 8 * SAVED.len() as u32;

const LR: u32 = 30;
/// As a base this is the stack pointer, and as a destination nothing.
const SP: u32 = 31;

const NOP: u32 = 0xd503_201f;
const B: u32 = 0x1400_0000;
const BL: u32 = 0x9400_0000;
const BR: u32 = 0xd61f_0000;
const BLR: u32 = 0xd63f_0000;
const CBNZ: u32 = 0xb500_0000;
const ADD: u32 = 0x9100_0000;
const SUB: u32 = 0xd100_0000;
const STP: u32 = 0xa900_0000;
const LDP: u32 = 0xa940_0000;
const LDR_LITERAL: u32 = 0x5800_0000;
const READ_FLAGS: u32 = 0xd53b_4200;
const WRITE_FLAGS: u32 = 0xd51b_4200;
/// `ldr w`, `ldr x` and `ldrsw` from a register, in the order in which their literal forms are numbered.
const LOADS: [u32; 3] = [0xb940_0000, 0xf940_0000, 0xb980_0000];
/// `paciasp` and `pacibsp`, which a branch may land on as it may on `bti c`.
const SIGNING: [u32; 2] = [0xd503_233f, 0xd503_237f];

fn word_of(code: &[u8]) -> Option<u32> {
    code.first_chunk().copied().map(u32::from_le_bytes)
}

fn is_bti(word: u32) -> bool {
    word & !0xc0 == 0xd503_241f
}

/// What must be done for an instruction to run from another address.
enum Move {
    Copy,
    Jump(LoadAddress),
    /// A conditional branch, with the mask of the field that holds its distance.
    Branch(u32, LoadAddress),
    Call(LoadAddress),
    CallThrough(u32),
    /// Puts an address in a register, and then perhaps loads from there with this instruction.
    Address(u32, LoadAddress, Option<u32>),
}

fn plan(word: u32, address: LoadAddress, decoded: &Decoded) -> Option<Move> {
    let (register, source) = (bits(word, 4, 0), bits(word, 9, 5));
    Some(match (decoded.flow, decoded.target) {
        (Flow::Jump, Some(target)) => Move::Jump(target),
        // tbz and tbnz have the number of a bit where the others have more distance.
        (Flow::ConditionalJump, Some(target)) if word & 0x7e00_0000 == 0x3600_0000 => {
            Move::Branch(0x3fff << 5, target)
        }
        (Flow::ConditionalJump, Some(target)) => Move::Branch(0x7_ffff << 5, target),
        (Flow::Call, Some(target)) => Move::Call(target),
        (Flow::Call, None) if word == BLR | source << 5 && source != LR => Move::CallThrough(source),
        (Flow::Return | Flow::IndirectJump, _) => Move::Copy,
        // adr and adrp
        (Flow::Other, _) if word & 0x1f00_0000 == 0x1000_0000 => {
            let distance = signed(bits(word, 23, 5) << 2 | bits(word, 30, 29), 21).cast_unsigned();
            let named = if is_set(word, 31) {
                LoadAddress(address.0 & !0xfff) + (distance << 12)
            } else {
                address + distance
            };
            Move::Address(register, named, None)
        }
        (Flow::Other, _) if word & 0x3b00_0000 == 0x1800_0000 => {
            // Only an integer register can hold the address first.
            let load =
                LOADS.get(bits(word, 31, 30) as usize).filter(|_| !is_set(word, 26) && register != SP)?;
            Move::Address(register, decoded.reference?, Some(load | register << 5 | register))
        }
        (Flow::Other, _) if !is_bti(word) && !SIGNING.contains(&word) => Move::Copy,
        // A thread must not sleep, or get a signal of its own making, at an address that is not the program's.
        _ => return None,
    })
}

fn can_displace(bytes: &[u8], decoded: &Decoded) -> bool {
    word_of(bytes).and_then(|word| plan(word, LoadAddress(0), decoded)).is_some()
}

/// The distance in instructions, in a field of `width` bits.
fn distance(from: LoadAddress, to: LoadAddress, width: u32) -> Option<u32> {
    let (count, limit) = ((to - from).cast_signed() / 4, 1 << (width - 1));
    (-limit..limit).contains(&count).then_some(count as u32 & ((1 << width) - 1))
}

/// Two registers, and the two words of the save area from the `slot`th on.
fn pair(opcode: u32, first: u32, second: u32, slot: u32) -> u32 {
    opcode | slot << 15 | second << 10 | SP << 5 | first
}

fn add_to_sp(opcode: u32, result: u32, amount: u32) -> u32 {
    opcode | amount << 10 | SP << 5 | result
}

struct Assembler {
    start: LoadAddress,
    code: Vec<u8>,
    stages: Vec<(LoadAddress, Stage)>,
}

impl Assembler {
    fn here(&self) -> LoadAddress {
        self.start + self.code.len() as u64
    }

    fn emit(&mut self, stage: Stage, word: u32) {
        self.stages.push((self.here(), stage));
        self.code.extend(word.to_le_bytes());
    }

    fn branch(&mut self, stage: Stage, opcode: u32, target: LoadAddress) -> Option<()> {
        let word = opcode | distance(self.here(), target, 26)?;
        self.emit(stage, word);
        Some(())
    }

    /// Loads the constant that is at `slot`.
    fn load(&mut self, stage: Stage, register: u32, slot: LoadAddress) -> Option<()> {
        let word = LDR_LITERAL | distance(self.here(), slot, 19)? << 5 | register;
        self.emit(stage, word);
        Some(())
    }

    /// `slot` holds the address that the instruction works out, or else the one after it.
    fn displace(&mut self, one: &Displaced, word: u32, planned: Move, slot: LoadAddress) -> Option<()> {
        let (stage, back) = (Stage::Displaced { pc: one.address, pushed: 0 }, one.address + 4);
        let done = Stage::Displaced { pc: back, pushed: 0 };
        match planned {
            Move::Copy => self.emit(stage, word),
            Move::Jump(target) => return self.branch(stage, B, target),
            Move::Branch(field, target) => {
                self.emit(stage, word & !field | 2 << 5);
                self.branch(done, B, back)?;
                return self.branch(stage, B, target);
            }
            // The callee must find the program's own return address, to unwind by.
            Move::Call(target) => {
                self.load(stage, LR, slot)?;
                return self.branch(stage, B, target);
            }
            Move::CallThrough(register) => {
                self.load(stage, LR, slot)?;
                self.emit(stage, BR | register << 5);
            }
            Move::Address(register, _, load) => {
                self.load(stage, register, slot)?;
                load.into_iter().for_each(|load| self.emit(stage, load));
            }
        }
        self.branch(done, B, back)
    }
}

fn build(
    _: &dyn Decoder,
    start: LoadAddress,
    displaced: &[Displaced],
    condition: &[u8],
) -> Option<Trampoline> {
    let [one] = displaced else { return None };
    let word = word_of(&one.bytes)?;
    let planned = plan(word, one.address, &one.decoded)?;
    let mut out = Assembler { start, code: condition.to_vec(), stages: vec![(start, Stage::Testing)] };
    // What is jumped to from the main path comes before it, so that no address is needed before it is known.
    out.code.resize(condition.len().next_multiple_of(8), 0);
    let slot = out.here();
    let constant = if let Move::Address(_, address, _) = planned { address } else { one.address + 4 };
    out.code.extend(constant.0.to_le_bytes());
    let trap = out.here();
    out.emit(Stage::Testing, NOP);
    out.emit(Stage::Testing, ADD | 21 << 5 | SP);
    let way_back = out.here();
    out.emit(Stage::Testing, B);

    let (entry, whole) = (out.here(), Stage::Restoring { popped: 0 });
    out.emit(Stage::Saving { pushed: 0 }, add_to_sp(SUB, SP, AREA_SIZE));
    let pairs = (0..LR).step_by(2);
    for first in pairs.clone().chain([LR]) {
        out.emit(Stage::Saving { pushed: AREA_SIZE.into() }, pair(STP, first, first + 1, first));
    }
    // The flags can be reached only through a register.
    out.emit(Stage::SavingFlags, READ_FLAGS);
    out.emit(Stage::SavingFlags, pair(STP, LR, 0, LR));
    out.emit(whole, add_to_sp(ADD, 21, 0));
    out.branch(Stage::Testing, BL, start)?;
    out.emit(Stage::Testing, CBNZ | distance(out.here(), trap, 19)? << 5);
    let to_restore = B | distance(way_back, out.here(), 26)?;
    out.code[(way_back - start) as usize..][..4].copy_from_slice(&to_restore.to_le_bytes());
    out.emit(whole, pair(LDP, LR, 0, LR));
    out.emit(whole, WRITE_FLAGS);
    pairs.for_each(|first| out.emit(whole, pair(LDP, first, first + 1, first)));
    out.emit(whole, add_to_sp(ADD, SP, AREA_SIZE));

    let bypass = out.here();
    out.displace(one, word, planned, slot)?;
    let jump = (B | distance(one.address, entry, 26)?).to_le_bytes().to_vec();
    let skip_condition = (B | distance(start, trap, 26)?).to_le_bytes().to_vec();
    Some(Trampoline { start, code: out.code, stages: out.stages, trap, bypass, jump, skip_condition })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SITE: LoadAddress = LoadAddress(0x1000_1004);
    const RET: u32 = 0xd65f_03c0;

    /// Where each branch among the instructions that stand for `word` goes, and the constant that they load.
    fn moved(word: u32, start: u64) -> Option<(Vec<u64>, Option<u64>)> {
        let (decoder, bytes) = (super::super::decoder::new().unwrap(), word.to_le_bytes().to_vec());
        let one = Displaced { address: SITE, decoded: decoder.decode(&bytes, SITE).unwrap(), bytes };
        let built = build(&*decoder, LoadAddress(start), &[one], &RET.to_le_bytes())?;
        let at = |address: LoadAddress| &built.code[(address - built.start) as usize..];
        let addresses = built.stages.iter().map(|&(address, _)| address).filter(|&it| it >= built.bypass);
        let decoded: Vec<_> =
            addresses.map(|address| decoder.decode(at(address), address).unwrap()).collect();
        let constant = decoded[0].reference.map(|slot| u64::from_le_bytes(*at(slot).first_chunk().unwrap()));
        let targets = decoded.iter().filter(|it| it.flow == Flow::Jump).filter_map(|it| Some(it.target?.0));
        Some((targets.collect(), constant))
    }

    #[test]
    fn what_depends_on_the_pc_keeps_its_meaning() {
        let (near, back) = (0x0f00_0000, SITE.0 + 4);
        // adrp x3, one page down; adr x3, .+5; ldr w3, .-8
        assert_eq!(moved(0xf0ff_ffe3, near), Some((vec![back], Some(0x1000_0000))));
        assert_eq!(moved(0x3000_0023, near), Some((vec![back], Some(SITE.0 + 5))));
        assert_eq!(moved(0x18ff_ffc3, near), Some((vec![back], Some(SITE.0 - 8))));
        // tbnz x1, #63, .-16; bl .+64
        assert_eq!(moved(0xb7ff_ff81, near), Some((vec![back, SITE.0 - 16], None)));
        assert_eq!(moved(0x9400_0010, near), Some((vec![SITE.0 + 64], Some(back))));
    }

    #[test]
    fn what_cannot_move_or_cannot_reach_is_refused() {
        // svc #0; paciasp; blr x30; ldr d0, .+8
        for word in [0xd400_0001, SIGNING[0], BLR | LR << 5, 0x5c00_0040] {
            assert_eq!(moved(word, 0x0f00_0000), None, "{word:x}");
        }
        assert_eq!(moved(NOP, 0x0100_0000), None);
    }
}
