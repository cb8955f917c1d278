//! Loads, stores and copies, none of which touches a byte that it need not.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    self as clif, BlockArg, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, types,
};

use super::control::Lowering;
use super::numbers::Numeric;
use super::places::{Memory, Owner};

/// A longer copy is a loop. Cranelift's own would call the C library.
const LONGEST_UNROLLED: u64 = 128;

impl Lowering<'_, '_> {
    /// Room on the stack, with a spare word so that a piece at its end can be moved as a whole register.
    pub(super) fn temporary(&mut self, size: u64) -> Memory {
        let size = u32::try_from(size.saturating_add(8)).unwrap_or(u32::MAX);
        let slot = self.b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, size, 4));
        let word = self.word_type();
        Memory::at(self.b.ins().stack_addr(word, slot, 0), Owner::Temporary)
    }

    pub(super) fn address(&mut self, memory: Memory) -> clif::Value {
        let offset = self.word(memory.offset);
        self.b.ins().iadd(memory.base, offset)
    }

    pub(super) fn load(&mut self, memory: Memory, ty: clif::Type) -> clif::Value {
        let address = self.address(memory);
        self.b.ins().load(ty, MemFlagsData::new(), address, 0)
    }

    pub(super) fn load_number(&mut self, memory: Memory, numeric: Numeric) -> clif::Value {
        let Some((skipped, count)) = memory.bits else { return self.load(memory, numeric.ty) };
        let (around, wide) = self.load_around(memory, skipped + count);
        let [up, down] =
            [skipped + count, count].map(|bits| self.integer(types::I32, (wide.bits() - bits).into()));
        let top = self.b.ins().ishl(around, up);
        let value = if numeric.signed { self.b.ins().sshr(top, down) } else { self.b.ins().ushr(top, down) };
        self.resize(value, numeric.signed, numeric.ty)
    }

    /// The bytes that hold the first `bits`, as one integer.
    fn load_around(&mut self, memory: Memory, bits: u32) -> (clif::Value, clif::Type) {
        let wide = if bits > 64 { types::I128 } else { types::I64 };
        let mut whole = self.integer(wide, 0);
        for index in 0..bits.div_ceil(8) {
            let byte = self.load(memory.after(index.into()), types::I8);
            let (byte, up) = (self.resize(byte, false, wide), self.integer(types::I32, (index * 8).into()));
            let byte = self.b.ins().ishl(byte, up);
            whole = self.b.ins().bor(whole, byte);
        }
        (whole, wide)
    }

    pub(super) fn store(&mut self, memory: Memory, value: clif::Value) {
        let Some((skipped, count)) = memory.bits else {
            let address = self.address(memory);
            self.b.ins().store(MemFlagsData::new(), value, address, 0);
            return;
        };
        let (around, wide) = self.load_around(memory, skipped + count);
        let mask = u128::MAX >> (128 - count) << skipped;
        let (inside, outside) = (self.integer(wide, mask), self.integer(wide, !mask));
        let (value, up) = (self.resize(value, false, wide), self.integer(types::I32, skipped.into()));
        let value = self.b.ins().ishl(value, up);
        let (value, kept) = (self.b.ins().band(value, inside), self.b.ins().band(around, outside));
        let whole = self.b.ins().bor(value, kept);
        for index in 0..(skipped + count).div_ceil(8) {
            let down = self.integer(types::I32, (index * 8).into());
            let byte = self.b.ins().ushr(whole, down);
            let byte = self.resize(byte, false, types::I8);
            self.store(memory.after(index.into()), byte);
        }
    }

    /// Copies `size` bytes, or with no source writes zeros.
    pub(super) fn copy(&mut self, to: Memory, from: Option<Memory>, size: u64) {
        let mut done = 0;
        if size > LONGEST_UNROLLED {
            done = size / 8 * 8;
            let (pass, after) = (self.b.create_block(), self.b.create_block());
            let (zero, eight, end) = (self.word(0), self.word(8), self.word(done));
            self.b.ins().jump(pass, &[BlockArg::from(zero)]);
            self.b.switch_to_block(pass);
            let offset = self.b.append_block_param(pass, self.word_type());
            let mut moved =
                |memory: Memory| Memory { base: self.b.ins().iadd(memory.base, offset), ..memory };
            let (to, from) = (moved(to), from.map(moved));
            self.move_piece(to, from, types::I64);
            let next = self.b.ins().iadd(offset, eight);
            let more = self.b.ins().icmp(IntCC::UnsignedLessThan, next, end);
            self.b.ins().brif(more, pass, &[BlockArg::from(next)], after, &[]);
            self.b.switch_to_block(after);
        }
        for ty in [types::I64, types::I32, types::I16, types::I8] {
            while size - done >= ty.bytes().into() {
                self.move_piece(to.after(done), from.map(|from| from.after(done)), ty);
                done += u64::from(ty.bytes());
            }
        }
    }

    fn move_piece(&mut self, to: Memory, from: Option<Memory>, ty: clif::Type) {
        let piece = match from {
            Some(from) => self.load(from, ty),
            None => self.integer(ty, 0),
        };
        self.store(to, piece);
    }
}
