//! Decoding A64 instructions. What they do is read from their bits, so that those of extensions which
//! capstone does not know are still passed over rightly. Only their text comes from capstone.

use std::cell::OnceCell;

use capstone::arch::arm64::ArchMode;
use capstone::prelude::*;
use scry_target_api::LoadAddress;

use super::{FP, LR, PC, SP};
use crate::Result;
use crate::arch::bits::{bits, is_set, signed};
use crate::arch::{Decoded, Decoder, Effect, Exclusive, Flavor, Flow, text};

/// In most operands, the number of the stack pointer means zero.
const ZERO: u16 = SP;

#[derive(Default)]
struct A64Decoder(OnceCell<Option<Capstone>>);

pub(super) fn new() -> Result<Box<dyn Decoder>> {
    Ok(Box::new(A64Decoder::default()))
}

impl Decoder for A64Decoder {
    fn decode(&self, bytes: &[u8], address: LoadAddress) -> Option<Decoded> {
        let word = u32::from_le_bytes(*bytes.first_chunk()?);
        address.0.is_multiple_of(4).then(|| branch(word, address).unwrap_or_else(|| operation(word, address)))
    }

    fn text(&self, bytes: &[u8], address: LoadAddress, _: Flavor) -> Option<String> {
        let capstone = self.0.get_or_init(|| Capstone::new().arm64().mode(ArchMode::Arm).build().ok());
        let instructions = capstone.as_ref()?.disasm_count(bytes, address.0, 1).ok()?;
        let target = self.decode(bytes, address)?.target;
        match instructions.first() {
            Some(instruction) => text::of(instruction, target),
            None => Some(text::raw(".inst", &bytes[..4])),
        }
    }
}

fn register(word: u32, low: u32) -> u16 {
    bits(word, low + 4, low) as u16
}

fn branch(word: u32, address: LoadAddress) -> Option<Decoded> {
    let relative =
        |high, low| Some(address + (4 * signed(bits(word, high, low), high - low + 1)).cast_unsigned());
    let (flow, target, mut effects) = match word >> 24 {
        0x14..=0x17 => (Flow::Jump, relative(25, 0), Vec::new()),
        0x94..=0x97 => (Flow::Call, relative(25, 0), Vec::new()),
        // b.cond, cbz and cbnz
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => (Flow::ConditionalJump, relative(23, 5), Vec::new()),
        // tbz and tbnz
        0x36 | 0x37 | 0xb6 | 0xb7 => (Flow::ConditionalJump, relative(18, 5), Vec::new()),
        0xd4 if bits(word, 23, 21) == 0 => (Flow::Syscall, None, vec![Effect::Clobber(0)]),
        0xd4 | 0x00 => (Flow::Trap, None, Vec::new()),
        0xd6 | 0xd7 => {
            let to = |base| vec![Effect::Set { register: PC, base, offset: 0 }];
            match bits(word, 23, 21) {
                0 => (Flow::IndirectJump, None, to(register(word, 5))),
                1 => (Flow::Call, None, to(register(word, 5))),
                // retaa and retab name no register.
                2 => (Flow::Return, None, to(if is_set(word, 11) { LR } else { register(word, 5) })),
                _ => (Flow::IndirectJump, None, Vec::new()),
            }
        }
        _ => return None,
    };
    if flow == Flow::Call {
        effects.extend((0..=18).chain([LR]).map(Effect::Clobber));
    }
    Some(Decoded { target, effects, ..Decoded::new(4, flow) })
}

fn operation(word: u32, address: LoadAddress) -> Decoded {
    let is_literal_load = word & 0x3b00_0000 == 0x1800_0000;
    let is_exclusive = word & 0x3f80_0000 == 0x0800_0000 && (is_set(word, 31) || !is_set(word, 21));
    let is_memory_access = word & 0x0a00_0000 == 0x0800_0000;
    Decoded {
        reference: is_literal_load.then(|| address + (4 * signed(bits(word, 23, 5), 19)).cast_unsigned()),
        exclusive: is_exclusive.then(|| if is_set(word, 22) { Exclusive::Load } else { Exclusive::Store }),
        effects: if is_memory_access { access(word) } else { arithmetic(word).into_iter().collect() },
        ..Decoded::new(4, Flow::Other)
    }
}

fn arithmetic(word: u32) -> Option<Effect> {
    let (to, base, other) = (register(word, 0), register(word, 5), register(word, 16));
    let (is_wide, subtracts, sets_flags) = (is_set(word, 31), is_set(word, 30), is_set(word, 29));
    let writes_integer = match word {
        _ if word & 0x1f80_0000 == 0x1100_0000 && is_wide && !sets_flags => {
            let amount = i64::from(bits(word, 21, 10)) << (12 * bits(word, 22, 22));
            return Some(Effect::Set {
                register: to,
                base,
                offset: if subtracts { -amount } else { amount },
            });
        }
        _ if word & 0xbfe0_fc00 == 0x8b20_6000 => {
            return Some(Effect::Add { register: to, base, other, subtracts });
        }
        // A logical operation with a constant, which may align the stack.
        _ if word & 0x1f80_0000 == 0x1200_0000 && bits(word, 30, 29) != 3 => true,
        // addvl and addpl, which make room for scalable vectors.
        _ if word & 0xffa0_f800 == 0x0420_5000 => true,
        _ if to == ZERO => false,
        // mov
        _ if word & 0xffe0_ffe0 == 0xaa00_03e0 && other != ZERO => {
            return Some(Effect::Set { register: to, base: other, offset: 0 });
        }
        // movz
        _ if word & 0x7f80_0000 == 0x5280_0000 => {
            let value = i64::from(bits(word, 20, 5)) << (16 * bits(word, 22, 21));
            return Some(Effect::Constant { register: to, value });
        }
        // ccmp has flags where others have a destination.
        _ if word & 0x1fe0_0000 == 0x1a40_0000 => false,
        // Signing a return address, or undoing that, leaves it the same address.
        _ if word & 0xffff_8000 == 0xdac1_0000 && to == LR => false,
        _ if word & 0x1c00_0000 == 0x1000_0000 || word & 0x0e00_0000 == 0x0a00_0000 => true,
        // From a floating-point register.
        _ if word & 0x5f20_fc00 == 0x1e20_0000 => !matches!(bits(word, 18, 16), 2 | 3 | 7),
        // mrs, smov and umov
        _ => word & 0xfff0_0000 == 0xd530_0000 || word & 0xbfe0_ec00 == 0x0e00_2c00,
    };
    writes_integer.then_some(Effect::Clobber(to))
}

/// A load or a store.
fn access(word: u32) -> Vec<Effect> {
    let (first, base, is_vector) = (register(word, 0), register(word, 5), is_set(word, 26));
    let (size, is_load, offset, indexing, second);
    if word & 0x3a00_0000 == 0x2800_0000 {
        is_load = is_set(word, 22);
        size = match bits(word, 31, 30) {
            scale if is_vector => 4 << scale,
            2 => 8,
            // stgp
            1 if !is_load => 16,
            _ => 4,
        };
        (offset, indexing) = (size * signed(bits(word, 21, 15), 7), bits(word, 24, 23));
        second = Some(register(word, 10));
    } else if word & 0x3b00_0000 == 0x3900_0000 || word & 0x3b20_0000 == 0x3800_0000 {
        let is_prefetch = !is_vector && bits(word, 31, 30) == 3 && is_set(word, 23);
        if is_prefetch {
            return Vec::new();
        }
        size = if is_vector && is_set(word, 23) { 16 } else { 1 << bits(word, 31, 30) };
        is_load = is_set(word, 22) || !is_vector && is_set(word, 23);
        (offset, indexing) = match is_set(word, 24) {
            true => (size * i64::from(bits(word, 21, 10)), 0),
            false => (signed(bits(word, 20, 12), 9), bits(word, 11, 10)),
        };
        second = None;
    } else {
        // No other form builds a frame. Which of them load is not worth telling for a scratch register.
        let may_load = !is_vector && first != ZERO && (first < FP || is_set(word, 22));
        return Vec::from_iter(may_load.then_some(Effect::Clobber(first)));
    }
    let (is_post_indexed, writes_back) = (indexing == 1, indexing & 1 == 1);
    let transfer = |(number, index): (u16, i64)| {
        let register = if is_vector { super::V0 + number } else { number };
        let offset = index * size + if is_post_indexed { 0 } else { offset };
        match (is_load, size >= 8) {
            _ if register == ZERO => None,
            (true, true) => Some(Effect::Load { register, base, offset }),
            (true, false) => Some(Effect::Clobber(register)),
            (false, is_whole) => is_whole.then_some(Effect::Store { register, base, offset }),
        }
    };
    let mut effects: Vec<_> = [first].into_iter().chain(second).zip(0..).filter_map(transfer).collect();
    // Both addresses are worked out before either register changes.
    if is_load && first == base {
        effects.reverse();
    }
    effects.extend(writes_back.then_some(Effect::Set { register: base, base, offset }));
    effects
}
