//! Reading one instruction, with the decoder that fits its address.

use std::rc::Rc;

use scry_symbols::Content;
use scry_target_api::{Arch, LoadAddress};

use crate::Result;
use crate::arch::{self, Decoded, Decoder, Effect, Flow, LONGEST_IT_BLOCK};
use crate::target::Target;

/// Enough instructions for the loop that is being stepped through.
const MOST_REMEMBERED: usize = 4096;

impl Target {
    /// The decoder of the architecture's main instruction set.
    pub(crate) fn decoder(&mut self) -> Result<Rc<dyn Decoder>> {
        let decoder = match self.modules.unwinding.decoder.take() {
            Some(decoder) => decoder,
            None => (arch::of(self.arch()?)?.new_decoder)()?.into(),
        };
        Ok(Rc::clone(self.modules.unwinding.decoder.insert(decoder)))
    }

    /// The decoder for the instruction at `address`, or `None` if there is data there.
    pub(crate) fn decoder_at(&mut self, address: LoadAddress) -> Result<Option<Rc<dyn Decoder>>> {
        let decoder = self.decoder()?;
        Ok(match self.content_at(address) {
            Content::Code => Some(decoder),
            Content::Thumb => decoder.for_thumb(&self.thumb_code_before(address)),
            Content::Data => None,
        })
    }

    /// Enough of the code that leads to `end` to hold an `it`, and to find where instructions start before that.
    fn thumb_code_before(&mut self, end: LoadAddress) -> Vec<u8> {
        let distances = (2..=2 * LONGEST_IT_BLOCK as u64).step_by(2);
        let is_same_code = |&distance: &u64| {
            distance <= end.0
                && self.modules.at(end - distance).is_some() == self.modules.at(end).is_some()
                && self.content_at(end - distance) == Content::Thumb
        };
        let length = distances.take_while(is_same_code).last().unwrap_or(0) as usize;
        let code = self.code_bytes(end - length as u64, length);
        // A `nop` in front shows that an instruction starts where the code does.
        let start: &[u8] = if length < 2 * LONGEST_IT_BLOCK { &[0, 0xbf] } else { &[] };
        if code.len() == length { [start, &code].concat() } else { Vec::new() }
    }

    /// Up to `length` bytes of code. A module's file is asked first, which spares a remote target.
    pub(crate) fn code_bytes(&mut self, address: LoadAddress, length: usize) -> Vec<u8> {
        let in_file = self.modules.at(address).and_then(|at| at.module.bytes_at(address.in_file(at.bias)));
        if let Some(bytes) = in_file {
            return bytes[..length.min(bytes.len())].to_vec();
        }
        let mut bytes = vec![0; length];
        let count = if self.is_device(address) { 0 } else { self.read(address, &mut bytes).unwrap_or(0) };
        bytes.truncate(count);
        bytes
    }

    /// The instruction at `address` as its module's file has it, if it is in one.
    pub(crate) fn static_instruction(&mut self, address: LoadAddress) -> Option<Decoded> {
        let decoded = self.lone_instruction(address)?;
        Some(self.with_far_target(decoded, address))
    }

    fn lone_instruction(&mut self, address: LoadAddress) -> Option<Decoded> {
        let bytes = self.code_bytes(address, arch::of(self.arch().ok()?).ok()?.longest_instruction);
        // A Thumb instruction depends on those before it.
        if self.content_at(address) != Content::Code {
            return self.decoder_at(address).ok()??.decode(&bytes, address);
        }
        if let Some((_, decoded)) =
            self.modules.unwinding.decoded.get(&address).filter(|(from, _)| *from == bytes)
        {
            return Some(decoded.clone());
        }
        let decoded = self.decoder().ok()?.decode(&bytes, address)?;
        let recent = &mut self.modules.unwinding.decoded;
        if recent.len() == MOST_REMEMBERED {
            recent.clear();
        }
        recent.insert(address, (bytes, decoded.clone()));
        Some(decoded)
    }

    /// RISC-V reaches far with two long instructions, of which the first sets the register for the second.
    fn with_far_target(&mut self, branch: Decoded, address: LoadAddress) -> Decoded {
        if matches!(branch.flow, Flow::Call | Flow::IndirectJump)
            && branch.length == 4
            && self.is_riscv()
            && let Some(&Effect::Set { base, offset, .. }) = branch.effects.first()
            && let Some(before) = self.lone_instruction(address - 4).filter(|before| before.length == 4)
            && let [Effect::Constant { register, value }] = before.effects[..]
            && register == base
        {
            let mask = if self.arch().ok() == Some(Arch::Riscv32) { u32::MAX.into() } else { u64::MAX };
            let target = Some(LoadAddress(value.wrapping_add(offset).cast_unsigned() & mask));
            let flow = if branch.flow == Flow::Call { Flow::Call } else { Flow::Jump };
            return Decoded { flow, target, ..branch };
        }
        branch
    }

    /// Enough bytes for any instruction, or as many as can be read: at least one.
    pub(super) fn instruction_bytes(&mut self, address: LoadAddress) -> Result<Vec<u8>> {
        let mut bytes = vec![0; arch::of(self.arch()?)?.longest_instruction];
        match self.read(address, &mut bytes)? {
            0 => return Err(scry_target_api::Error::Memory(address).into()),
            count => bytes.truncate(count),
        }
        Ok(bytes)
    }

    /// What the instruction at `address` does. An invalid one is a trap of one byte, and data one of a word.
    pub(crate) fn instruction_at(&mut self, address: LoadAddress) -> Result<Decoded> {
        let bytes = self.instruction_bytes(address)?;
        let Some(decoder) = self.decoder_at(address)? else {
            let fits = |&length: &u64| {
                address.0.is_multiple_of(length)
                    && length <= bytes.len() as u64
                    && self.content_at(address + (length - 1)) == Content::Data
            };
            return Ok(Decoded::new([4, 2].into_iter().find(fits).unwrap_or(1), Flow::Trap));
        };
        let decoded = decoder.decode(&bytes, address).unwrap_or(Decoded::new(1, Flow::Trap));
        Ok(self.with_far_target(decoded, address))
    }
}
