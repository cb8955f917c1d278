//! ARM's exception tables, `.ARM.exidx` and `.ARM.extab`, as its EHABI defines them.
//!
//! An entry is a little program that undoes a function's whole prologue, so it holds only in the body.
//! It does not tell where functions start either: linkers merge neighbours that are alike.

use scry_target_api::{Arch, FileAddress};

use super::{Formula, Plan, PlanSource, Rule};
use crate::Module;

const SP: u16 = 13;
const LR: u16 = 14;
const PC: u16 = 15;
const D0: u16 = 256;
/// In place of a program: the function has none.
const CANNOT_UNWIND: u32 = 1;
/// The bit that marks a word as part of a program, where it could be the offset of something else.
const COMPACT: u32 = 1 << 31;

/// The address that a word at `place` gives by a signed offset of 31 bits.
fn relative(place: FileAddress, word: u32) -> FileAddress {
    FileAddress((place.0 as u32).wrapping_add_signed((word << 1).cast_signed() >> 1).into())
}

impl Module {
    /// How ARM's exception tables unwind from a call at `address`.
    pub fn call_plan(&self, address: FileAddress) -> Option<Plan> {
        let table = (self.arch() == Arch::Arm).then(|| self.section_data(".ARM.exidx"))??;
        let word = |bytes: &[u8]| self.byte_order().decode(&bytes[..4]) as u32;
        let entries = table.bytes.as_chunks::<8>().0;
        let place =
            |entry: &[u8; 8]| table.address + (entry.as_ptr().addr() - table.bytes.as_ptr().addr()) as u64;
        // The offset of a Thumb function may have its lowest bit set.
        let count = entries.partition_point(|entry| relative(place(entry), word(entry)).0 & !1 <= address.0);
        let entry =
            entries[..count].last().filter(|_| self.section_at(address).is_some_and(|it| it.executable))?;
        let program = match word(&entry[4..]) {
            CANNOT_UNWIND => return None,
            inline @ COMPACT.. => program([inline].into_iter())?,
            offset => program(self.bytes_at(relative(place(entry) + 4, offset))?.chunks_exact(4).map(word))?,
        };
        run(&program)
    }
}

/// The bytes of the program in an entry.
fn program(mut words: impl Iterator<Item = u32>) -> Option<Vec<u8>> {
    let (mut bytes, more) = match words.next()?.to_be_bytes() {
        [0x80, rest @ ..] => (rest.to_vec(), 0),
        [0x81 | 0x82, more, rest @ ..] => (rest.to_vec(), more),
        // The offset of a personality routine. Those of C, C++ and Rust all keep a program after it.
        [..0x80, ..] => {
            let [more, rest @ ..] = words.next()?.to_be_bytes();
            (rest.to_vec(), more)
        }
        _ => return None,
    };
    for _ in 0..more {
        bytes.extend(words.next()?.to_be_bytes());
    }
    Some(bytes)
}

/// The stack pointer as it is being unwound, and the registers that have been popped.
struct Stack {
    base: u16,
    offset: i64,
    rules: Vec<(u16, Rule)>,
}

impl Stack {
    fn pop(&mut self, registers: impl Iterator<Item = u16>, size: i64) {
        for register in registers {
            self.rules.retain(|&(other, _)| other != register);
            self.rules.push((register, Rule::At(Formula::Register(self.base, self.offset))));
            self.offset += size;
        }
    }

    fn pop_masked(&mut self, mask: u16) {
        self.pop((0..16).filter(|bit| mask >> bit & 1 == 1), 4);
    }

    /// `range` has the first register in its high half, and in its low half how many more there are.
    fn pop_doubles(&mut self, bank: u16, range: u8, padding: i64) {
        let first = D0 + bank + u16::from(range >> 4);
        self.pop(first..=first + u16::from(range & 0xf), 8);
        self.offset += padding;
    }

    fn has_popped(&self, register: u16) -> bool {
        self.rules.iter().any(|&(other, _)| other == register)
    }
}

fn run(program: &[u8]) -> Option<Plan> {
    let mut stack = Stack { base: SP, offset: 0, rules: Vec::new() };
    let mut bytes = program.iter().copied();
    while let Some(byte) = bytes.next() {
        let low = u16::from(byte & 0xf);
        match byte {
            0x00..=0x3f => stack.offset += 4 * i64::from(byte) + 4,
            0x40..=0x7f => stack.offset -= 4 * i64::from(byte & 0x3f) + 4,
            // An empty mask refuses to unwind.
            0x80..=0x8f => {
                stack.pop_masked(Some(low << 12 | u16::from(bytes.next()?) << 4).filter(|&it| it != 0)?)
            }
            0x90..=0x9c | 0x9e if !stack.has_popped(low) => (stack.base, stack.offset) = (low, 0),
            0xa0..=0xaf => stack.pop((4..=4 + (low & 7)).chain((low >= 8).then_some(LR)), 4),
            0xb0 => break,
            0xb1 => stack.pop_masked(bytes.next().filter(|mask| (1..16).contains(mask))?.into()),
            0xb2 => {
                let mut amount = 0;
                for shift in [0, 7, 14, 21, 28] {
                    let byte = bytes.next()?;
                    amount |= i64::from(byte & 0x7f) << shift;
                    if byte < 0x80 {
                        break;
                    }
                }
                stack.offset += 0x204 + 4 * amount;
            }
            // `fstmx` stores a word after the registers.
            0xb3 => stack.pop_doubles(0, bytes.next()?, 4),
            // The code that authenticates the return address, and what it was made with.
            0xb4 => stack.offset += 4,
            0xb5 => {}
            0xb8..=0xbf => stack.pop_doubles(8, byte & 7, 4),
            0xc8 => stack.pop_doubles(16, bytes.next()?, 0),
            0xc9 => stack.pop_doubles(0, bytes.next()?, 0),
            0xd0..=0xd7 => stack.pop_doubles(8, byte & 7, 0),
            _ => return None,
        }
    }
    let return_address = if stack.has_popped(PC) { PC } else { LR };
    let cfa = Formula::Register(stack.base, stack.offset);
    Some(Plan {
        source: PlanSource::ArmExidx,
        cfa,
        return_address,
        rules: stack.rules,
        is_signal_frame: false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unwound(words: &[u32]) -> Option<String> {
        let plan = run(&program(words.iter().copied())?)?;
        let rules = plan.rules.iter().map(|(register, rule)| format!(" {register}:{rule:?}"));
        Some(format!("{:?}{}", plan.cfa, rules.collect::<String>()).replace("Register", ""))
    }

    #[test]
    fn programs_undo_prologues() {
        // push {r4,lr}; vpush {d8}; sub sp,#8
        let expected = "(13, 24) 264:At((13, 8)) 4:At((13, 16)) 14:At((13, 20))";
        assert_eq!(unwound(&[0x8001_d0a8]).unwrap(), expected);
        // push {r7,lr}; add r7,sp,#4, in the long form
        assert_eq!(unwound(&[0x8101_9740, 0x8408_b0b0]).unwrap(), "(7, 4) 7:At((7, -4)) 14:At((7, 0))");
        // sub sp,#0x1000, after a personality routine
        assert_eq!(unwound(&[0x1234, 0x00b2_ff06]).unwrap(), "(13, 4096)");
    }

    #[test]
    fn a_refusal_and_a_cut_program_give_no_plan() {
        for words in [&[0x8080_00b0][..], &[0x8102_b0b0, 0], &[0x8000_00b1], &[0x83b0_b0b0], &[0x80b2_ffff]] {
            assert_eq!(unwound(words), None, "{words:x?}");
        }
    }
}
