//! The conventions of RISC-V's ELF psABI: ILP32 and LP64, each with no, single or double float registers.

use scry_target_api::LoadAddress;

use super::cpu::Registers;
use super::placing::{Bank, Pieces, Stack};
use super::shape::Form;
use super::{Convention, Cpu, Kind, Layout, Leaf, Passing, Prototype, Shape};
use crate::Result;

const INTEGERS: &[&str] = &["a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7"];
const FLOATS: &[&str] = &["fa0", "fa1", "fa2", "fa3", "fa4", "fa5", "fa6", "fa7"];
const STACK_ALIGNMENT: u64 = 16;

#[derive(Clone, Copy)]
pub(super) struct Psabi {
    /// The size of an integer register.
    pub word: u64,
    /// The size of the largest number that travels in a floating-point register.
    pub float: u64,
}

struct Placer {
    sizes: Psabi,
    integers: Bank,
    floats: Bank,
    stack: Stack,
}

impl Placer {
    fn new(sizes: Psabi) -> Placer {
        let stack = Stack::new(sizes.word, STACK_ALIGNMENT);
        Placer { sizes, integers: Bank::new(INTEGERS), floats: Bank::new(FLOATS), stack }
    }

    /// Places a float, two floats, or a float and an integer, if each finds a register of its own kind.
    fn flattened(&mut self, leaves: &[Leaf]) -> Option<Pieces> {
        let (mut integers, mut floats) = (self.integers, self.floats);
        if leaves.len() > 2 || leaves.iter().all(Leaf::is_integer) {
            return None;
        }
        let place = |&leaf: &Leaf| match leaf.kind {
            Kind::Float if leaf.size <= self.sizes.float => Some((leaf, floats.next()?)),
            _ if leaf.is_integer() && leaf.size <= self.sizes.word => Some((leaf, integers.next()?)),
            _ => None,
        };
        let placed = leaves.iter().map(place).collect::<Option<_>>()?;
        (self.integers, self.floats) = (integers, floats);
        Some(placed)
    }

    fn in_integers(&mut self, whole: Leaf, alignment: u64, is_unnamed: bool) -> Pieces {
        let word = self.sizes.word;
        if is_unnamed && alignment == 2 * word {
            self.integers.align();
        }
        if self.integers.left() == 0 {
            return vec![(whole, self.stack.push(whole.size, alignment.min(STACK_ALIGNMENT)))];
        }
        let place = |piece| (piece, self.integers.next().unwrap_or_else(|| self.stack.push(word, word)));
        whole.words(word).into_iter().map(place).collect()
    }

    /// `None` if it travels by address.
    fn direct(&mut self, shape: &Shape, is_unnamed: bool) -> Option<Pieces> {
        if let Form::Aggregate(contents) = &shape.form
            && !(is_unnamed || contents.has_union || contents.has_pointer)
            && let Some(placed) = self.flattened(&contents.leaves)
        {
            return Some(placed);
        }
        let units = shape.units(shape.alignment);
        if matches!(shape.form, Form::Reference)
            || units.iter().any(|(unit, _)| unit.size > 2 * self.sizes.word)
        {
            return None;
        }
        let place = |(whole, alignment)| {
            let in_float = if is_unnamed { None } else { self.flattened(&[whole]) };
            in_float.unwrap_or_else(|| self.in_integers(whole, alignment, is_unnamed))
        };
        Some(units.into_iter().flat_map(place).collect())
    }

    fn address(&mut self) -> Passing {
        let word = self.sizes.word;
        Passing::Indirect(self.integers.next().unwrap_or_else(|| self.stack.push(word, word)))
    }
}

impl Convention for Psabi {
    fn lay_out(&self, call: Prototype<'_>) -> Result<Layout> {
        let mut placer = Placer::new(*self);
        let result = Placer::new(*self).direct(call.result, false);
        let result = result.map_or_else(|| placer.address(), Passing::Direct);
        let place = |(shape, is_unnamed)| {
            placer.direct(shape, is_unnamed).map_or_else(|| placer.address(), Passing::Direct)
        };
        let arguments = call.each_argument().map(place).collect();
        Ok(placer.stack.into_layout(arguments, result))
    }

    fn enter(&self, cpu: &mut dyn Cpu, sp: LoadAddress, back: LoadAddress) -> Result<()> {
        cpu.set_word("sp", sp.0)?;
        cpu.set_word("ra", back.0)
    }

    fn leave(&self, cpu: &mut dyn Cpu) -> Result<()> {
        let back = cpu.word("ra")?;
        cpu.set_word("pc", back)
    }

    /// Even an unsigned 32-bit integer is sign-extended, and a narrow float is the payload of a wide NaN.
    fn widen(&self, piece: &Leaf, value: &[u8]) -> Vec<u8> {
        let mut bytes = piece.cut_from(value);
        if piece.kind == Kind::Float {
            bytes.truncate(piece.size as usize);
            bytes.resize(bytes.len().max(8), 0xff);
        } else if bytes.len() == 4 {
            bytes.resize(self.word as usize, if bytes[3] & 0x80 == 0 { 0 } else { 0xff });
        }
        bytes
    }
}
