//! Conditional execution. Any ARM instruction may have a condition, and `it` gives one to each of the up
//! to four Thumb instructions that follow it.

use crate::arch::bits::{bits, is_set};

/// The bits of `cpsr` and `xpsr` that say how much of an IT block is left.
pub(crate) const IT_BITS: u64 = 0x0600_fc00;
/// The most bytes that `it` and its block take.
pub(crate) const LONGEST_IT_BLOCK: usize = 18;

pub(super) const ALWAYS: u8 = 14;

/// Whether the flags in a status register meet a condition.
pub(super) fn holds(condition: u8, status: u32) -> bool {
    let [negative, zero, carry, overflow] = [31, 30, 29, 28].map(|bit| is_set(status, bit));
    let plain = match condition >> 1 {
        0 => zero,
        1 => carry,
        2 => negative,
        3 => overflow,
        4 => carry && !zero,
        5 => negative == overflow,
        6 => negative == overflow && !zero,
        _ => return true,
    };
    plain != (condition & 1 == 1)
}

/// The length of the Thumb instruction that starts with `first`.
pub(super) fn thumb_length(first: u16) -> usize {
    if first >= 0xe800 { 4 } else { 2 }
}

/// The rest of an IT block: the next instruction's condition, and a mask that shifts out those of the others.
#[derive(Clone, Copy, Default)]
pub(super) struct Block(u8);

impl Block {
    pub(super) fn of_status(status: u32) -> Block {
        Block((bits(status, 15, 10) << 2 | bits(status, 26, 25)) as u8)
    }

    /// The block that the code `before` an instruction leaves it in.
    pub(super) fn following(before: &[u8]) -> Block {
        let halves: Vec<_> = before.as_rchunks().1.iter().map(|&half| u16::from_le_bytes(half)).collect();
        // Whatever cannot start a long instruction ends one, so the next starts after it.
        let known = halves.iter().position(|&half| thumb_length(half) == 2);
        let (mut index, mut block) = (known.map_or(halves.len(), |index| index + 1), Block::default());
        while let Some(&first) = halves.get(index) {
            (index, block) = (index + thumb_length(first) / 2, block.after(first));
        }
        if index == halves.len() { block } else { Block::default() }
    }

    /// The condition of the next instruction, if that is in the block.
    pub(super) fn condition(self) -> Option<u8> {
        (self.0 & 0xf != 0).then_some(self.0 >> 4)
    }

    /// What is left after the instruction that starts with `first`.
    pub(super) fn after(self, first: u16) -> Block {
        match self.0 & 7 {
            _ if first >> 8 == 0xbf && first & 0xf != 0 => Block(first as u8),
            0 => Block::default(),
            _ => Block(self.0 & 0xe0 | self.0 << 1 & 0x1f),
        }
    }
}
