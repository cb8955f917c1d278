//! What the conventions of 32-bit and 64-bit x86 share: the call instruction and the x87 stack.

use scry_target_api::{ByteOrder, LoadAddress, Os};

use super::cpu::Registers;
use super::{Cpu, Leaf};
use crate::Result;
use crate::error::bail;
use crate::float::{Float, FloatFormat};

const DIRECTION_FLAG: u64 = 1 << 10;
/// The field of the x87 status word that says which register is the top of the stack.
const X87_TOP: u64 = 7 << 11;
/// The x87 tag word when every register is empty.
const X87_EMPTY: u64 = 0xffff;
const X87_SIZE: usize = 10;

pub(super) fn enter(cpu: &mut dyn Cpu, sp: LoadAddress, back: LoadAddress) -> Result<()> {
    let word = cpu.description().arch.pointer_size();
    let sp = sp - word as u64;
    cpu.write_memory(sp, &back.0.to_le_bytes()[..word])?;
    cpu.set_word("sp", sp.0)?;
    // The thread may have stopped in the middle of a backward copy, or of `long double` arithmetic.
    let flags = cpu.word("eflags")?;
    cpu.set_word("eflags", flags & !DIRECTION_FLAG)?;
    // Windows leaves the x87 out of its convention, and its tag word has another form.
    if cpu.machine().os != Os::Windows && cpu.word("ftag").is_ok() {
        cpu.set_word("ftag", X87_EMPTY)
    } else {
        Ok(())
    }
}

pub(super) fn leave(cpu: &mut dyn Cpu) -> Result<()> {
    let (sp, word) = (cpu.word("sp")?, cpu.description().arch.pointer_size() as u64);
    let back = cpu.read_memory(LoadAddress(sp), word)?;
    cpu.set_word("sp", sp.wrapping_add(word))?;
    cpu.set_low("pc", &back)
}

/// QEMU calls every register full, which none is after a return, and may number them from the wrong end.
pub(super) fn check_x87(cpu: &mut dyn Cpu) -> Result<()> {
    if cpu.word("ftag").is_ok_and(|tags| tags == 0) {
        bail!("it is on the x87 stack, which this stub does not show truly");
    }
    Ok(())
}

/// Readies the x87 stack to hold `count` results.
pub(super) fn push_x87(cpu: &mut dyn Cpu, count: u64) -> Result<()> {
    let status = cpu.word("fstat")?;
    cpu.set_word("fstat", status & !X87_TOP | (8 - count) << X87_TOP.trailing_zeros())?;
    cpu.set_word("ftag", X87_EMPTY >> (2 * count))
}

/// The format of a piece that an x87 register holds as a longer number.
fn format_of(piece: &Leaf) -> FloatFormat {
    match piece.size {
        4 => FloatFormat::Single,
        8 => FloatFormat::Double,
        _ => FloatFormat::X87,
    }
}

fn convert(bytes: &[u8], from: FloatFormat, to: FloatFormat, size: usize) -> Vec<u8> {
    let bits = ByteOrder::Little.decode(bytes);
    let bits = if from == to { bits } else { Float::from_bits(from, bits).convert(to).bits() };
    bits.to_le_bytes()[..size].to_vec()
}

pub(super) fn read_x87(cpu: &mut dyn Cpu, name: &str, piece: &Leaf) -> Result<Vec<u8>> {
    check_x87(cpu)?;
    let mut bytes = cpu.bytes(name)?;
    bytes.truncate(X87_SIZE);
    Ok(convert(&bytes, FloatFormat::X87, format_of(piece), piece.size as usize))
}

pub(super) fn write_x87(cpu: &mut dyn Cpu, name: &str, piece: &Leaf, value: &[u8]) -> Result<()> {
    cpu.set_low(name, &convert(&piece.cut_from(value), format_of(piece), FloatFormat::X87, X87_SIZE))
}
