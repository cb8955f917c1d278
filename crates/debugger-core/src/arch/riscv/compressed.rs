//! Each 16-bit instruction of the C extension is short for a 32-bit one.

use super::decoder::opcode::{BRANCH, JAL, JALR, LOAD, LOAD_FP, LUI, OP, OP_32, OP_IMM, OP_IMM_32};
use super::decoder::opcode::{STORE, STORE_FP};
use crate::arch::bits::{bits, is_set, signed};

const RA: u32 = 1;
const SP: u32 = 2;
const EBREAK: u32 = 0x0010_0073;

/// The instruction that `short` stands for, where registers have 64 bits if `is_wide`.
pub(super) fn expand(short: u16, is_wide: bool) -> Option<u32> {
    let short = u32::from(short);
    // A constant's bits are scattered. These say where they go: from bit 12 down, and from bit 6 down.
    let split = |high: &[u32], low: &[u32]| {
        let places = high.iter().zip((7..=12).rev()).chain(low.iter().zip((2..=6).rev()));
        places.map(|(to, from)| (short >> from & 1) << to).sum::<u32>()
    };
    let extended = |value, width| signed(value, width) as u32;
    let (rd, rs2) = (bits(short, 11, 7), bits(short, 6, 2));
    let (upper, lower) = (8 + (rd & 7), 8 + (rs2 & 7));
    let six_bits = split(&[5], &[4, 3, 2, 1, 0]);
    let small = extended(six_bits, 6);
    let distance = || extended(split(&[11, 4, 9, 8, 10, 6], &[7, 3, 2, 1, 5]), 12);
    let function = bits(short, 15, 13);
    // For loads and stores: whether they move a float, and 8 bytes.
    let is_float = function & 3 == 1 || function & 3 == 3 && !is_wide;
    let is_double = function & 3 == 1 || function & 3 == 3 && is_wide;
    let (load, store) = if is_float { (LOAD_FP, STORE_FP) } else { (LOAD, STORE) };
    let width = 2 + u32::from(is_double);

    Some(match (short & 3, function) {
        (0, 0) => {
            let amount = split(&[5, 4, 9, 8, 7, 6], &[2, 3]);
            (amount != 0).then(|| immediate(OP_IMM, 0, lower, SP, amount))?
        }
        (0, 4) => return None,
        (0, _) => {
            let offset = split(&[5, 4, 3], if is_double { &[7, 6] } else { &[2, 6] });
            match function < 4 {
                true => immediate(load, width, lower, upper, offset),
                false => to_memory(store, width, lower, upper, offset),
            }
        }
        (1, 0) => immediate(OP_IMM, 0, rd, rd, small),
        (1, 1) if is_wide => immediate(OP_IMM_32, 0, rd, rd, small),
        (1, 1) => jump(RA, distance()),
        (1, 2) => immediate(OP_IMM, 0, rd, 0, small),
        (1, 3) if rd == SP => immediate(OP_IMM, 0, SP, SP, extended(split(&[9], &[4, 6, 8, 7, 5]), 10)),
        (1, 3) => (small != 0).then_some(small << 12 | rd << 7 | LUI)?,
        (1, 4) => match (bits(short, 11, 10), is_set(short, 12), bits(short, 6, 5)) {
            (0, ..) => immediate(OP_IMM, 5, upper, upper, six_bits),
            (1, ..) => immediate(OP_IMM, 5, upper, upper, six_bits | 0x400),
            (2, ..) => immediate(OP_IMM, 7, upper, upper, small),
            (_, false, 0) => immediate(OP, 0, upper, upper, lower | 0x400),
            (_, false, which) => immediate(OP, [4, 6, 7][which as usize - 1], upper, upper, lower),
            (_, true, 0) if is_wide => immediate(OP_32, 0, upper, upper, lower | 0x400),
            (_, true, 1) if is_wide => immediate(OP_32, 0, upper, upper, lower),
            _ => return None,
        },
        (1, 5) => jump(0, distance()),
        (1, _) => branch(function & 1, upper, extended(split(&[8, 4, 3], &[7, 6, 2, 1, 5]), 9)),
        (2, 0) => immediate(OP_IMM, 1, rd, rd, six_bits),
        (2, 1..=3) => {
            let offset = split(&[5], if is_double { &[4, 3, 8, 7, 6] } else { &[4, 3, 2, 7, 6] });
            immediate(load, width, rd, SP, offset)
        }
        (2, 4) => match (is_set(short, 12), rd, rs2) {
            (false, 0, 0) => return None,
            (true, 0, 0) => EBREAK,
            (links, _, 0) => immediate(JALR, 0, u32::from(links) * RA, rd, 0),
            (false, ..) => immediate(OP_IMM, 0, rd, rs2, 0),
            (true, ..) => immediate(OP, 0, rd, rd, rs2),
        },
        (2, _) => {
            let offset = split(if is_double { &[5, 4, 3, 8, 7, 6] } else { &[5, 4, 3, 2, 7, 6] }, &[]);
            to_memory(store, width, rs2, SP, offset)
        }
        _ => return None,
    })
}

/// An instruction with a constant. One with a second register has that in the constant's place.
fn immediate(opcode: u32, function: u32, to: u32, from: u32, constant: u32) -> u32 {
    constant << 20 | from << 15 | function << 12 | to << 7 | opcode
}

fn to_memory(opcode: u32, width: u32, value: u32, base: u32, offset: u32) -> u32 {
    immediate(opcode, width, offset & 31, base, offset & !31 | value)
}

/// Compares a register with zero.
fn branch(function: u32, tested: u32, distance: u32) -> u32 {
    let low = bits(distance, 4, 1) << 1 | bits(distance, 11, 11);
    immediate(BRANCH, function, low, tested, bits(distance, 12, 12) << 11 | bits(distance, 10, 5) << 5)
}

fn jump(link: u32, distance: u32) -> u32 {
    let high = bits(distance, 20, 20) << 11 | bits(distance, 10, 1) << 1 | bits(distance, 11, 11);
    high << 20 | bits(distance, 19, 12) << 12 | link << 7 | JAL
}
