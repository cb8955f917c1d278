//! Decoding ARM and Thumb instructions with capstone.

use std::cell::OnceCell;
use std::rc::Rc;

use capstone::arch::arm::{ArchExtraMode, ArchMode};
use capstone::prelude::*;
use capstone::{Insn, InsnDetail};
use scry_target_api::LoadAddress;

use super::PC;
use super::conditions::{ALWAYS, Block, holds, thumb_length};
use super::effects::Operation;
use crate::Result;
use crate::arch::{Cpu, Decoded, Decoder, FLAGS, Flavor, Flow, text};

/// No one mode of capstone knows every instruction, so each of these is tried in turn.
const THUMB_MODES: [Option<ArchExtraMode>; 3] = [Some(ArchExtraMode::MClass), None, Some(ArchExtraMode::V8)];
const ARM_MODES: [Option<ArchExtraMode>; 2] = [None, Some(ArchExtraMode::V8)];

#[derive(Default)]
struct Engines {
    arm: [OnceCell<Option<Capstone>>; ARM_MODES.len()],
    thumb: [OnceCell<Option<Capstone>>; THUMB_MODES.len()],
}

#[derive(Default)]
struct ArmDecoder {
    engines: Rc<Engines>,
    /// `None` for ARM code.
    thumb: Option<Block>,
}

pub(super) fn new() -> Result<Box<dyn Decoder>> {
    Ok(Box::new(ArmDecoder::default()))
}

impl ArmDecoder {
    fn length(&self, bytes: &[u8], address: LoadAddress) -> Option<usize> {
        let (length, alignment) = match self.thumb {
            Some(_) => (thumb_length(u16::from_le_bytes(*bytes.first_chunk()?)), 2),
            None => (4, 4),
        };
        (length <= bytes.len() && address.0.is_multiple_of(alignment)).then_some(length)
    }

    /// What `look` makes of an instruction, if capstone knows it.
    fn examine<T>(
        &self,
        bytes: &[u8],
        address: LoadAddress,
        look: impl Fn(&Capstone, &Insn<'_>, &InsnDetail<'_>) -> Option<T>,
    ) -> Option<T> {
        let (engines, mode, extras) = match self.thumb {
            Some(_) => (&self.engines.thumb[..], ArchMode::Thumb, &THUMB_MODES[..]),
            None => (&self.engines.arm[..], ArchMode::Arm, &ARM_MODES[..]),
        };
        // capstone learns of a condition only from an `it` that it has just decoded.
        let it = self.thumb.and_then(Block::condition).map(|condition| [condition << 4 | 8, 0xbf]);
        let it = it.as_ref().map_or(&[][..], |it| it);
        let code = [it, &bytes[..self.length(bytes, address)?]].concat();
        engines.iter().zip(extras).find_map(|(engine, extra)| {
            let build =
                || Capstone::new().arm().mode(mode).extra_mode(extra.iter().copied()).detail(true).build();
            let capstone = engine.get_or_init(|| build().ok()).as_ref()?;
            let instructions = capstone.disasm_all(&code, (address - it.len() as u64).0).ok()?;
            let instruction = instructions.get(it.len() / 2)?;
            look(capstone, instruction, &capstone.insn_detail(instruction).ok()?)
        })
    }

    fn operation(&self, bytes: &[u8], address: LoadAddress) -> Option<Operation> {
        self.examine(bytes, address, |capstone, instruction, detail| {
            Operation::new(capstone, instruction, detail, self.thumb.is_some())
        })
    }

    fn in_block(&self, block: Block) -> ArmDecoder {
        ArmDecoder { engines: Rc::clone(&self.engines), thumb: Some(block) }
    }
}

impl Decoder for ArmDecoder {
    fn decode(&self, bytes: &[u8], address: LoadAddress) -> Option<Decoded> {
        let length = self.length(bytes, address)? as u64;
        Some(
            self.operation(bytes, address).map_or(Decoded::new(length, Flow::Other), |it| it.decoded(length)),
        )
    }

    fn text(&self, bytes: &[u8], address: LoadAddress, _: Flavor) -> Option<String> {
        let Decoded { length, target, .. } = self.decode(bytes, address)?;
        let known = self.examine(bytes, address, |_, instruction, _| text::of(instruction, target));
        known.or_else(|| {
            let mut bytes = bytes[..length as usize].to_vec();
            // The first half of a long Thumb instruction is its high one.
            bytes.rotate_left(if self.thumb.is_some() { 2 } else { 0 });
            Some(text::raw(".inst", &bytes))
        })
    }

    fn for_thumb(&self, before: &[u8]) -> Option<Rc<dyn Decoder>> {
        Some(Rc::new(self.in_block(Block::following(before))))
    }

    fn successors(&self, bytes: &[u8], address: LoadAddress, cpu: &mut dyn Cpu) -> Option<Vec<u64>> {
        let status = cpu.register(FLAGS)? as u32;
        let mut block = Block::of_status(status);
        let exact = self.thumb.map(|_| self.in_block(block));
        let operation = exact.as_ref().unwrap_or(self).operation(bytes, address);
        let condition = operation.as_ref().map_or(ALWAYS, |operation| operation.condition);
        let mut next = Vec::new();
        if let Some(operation) = operation.filter(|it| it.writes(PC) && holds(condition, status)) {
            next.push(operation.destination(cpu)?);
            if !operation.tests_register() {
                return Some(next);
            }
        }
        if self.thumb.is_none() {
            next.push(address.0 + 4);
            return Some(next);
        }
        // A trap in an IT block may be skipped like the instruction that it replaces, so all the rest get one.
        let mut offset = 0;
        loop {
            let first = u16::from_le_bytes(*bytes.get(offset..)?.first_chunk()?);
            (offset, block) = (offset + thumb_length(first), block.after(first));
            next.push((address.0 + offset as u64) | 1);
            if block.condition().is_none() {
                return Some(next);
            }
        }
    }
}
