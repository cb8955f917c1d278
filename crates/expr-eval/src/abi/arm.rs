//! The procedure call standard for 32-bit ARM (AAPCS), with or without floating-point registers.

use scry_target_api::LoadAddress;

use super::cpu::Registers;
use super::placing::{Bank, Pieces, Stack, refuse_empty_class_before_data};
use super::shape::Form;
use super::{Convention, Cpu, Home, Layout, Leaf, Passing, Prototype, Shape};
use crate::Result;

const INTEGERS: &[&str] = &["r0", "r1", "r2", "r3"];
const SINGLES: [&str; 16] =
    ["s0", "s1", "s2", "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11", "s12", "s13", "s14", "s15"];
const DOUBLES: [&str; 8] = ["d0", "d1", "d2", "d3", "d4", "d5", "d6", "d7"];

/// The two fields of the flags that say which of the next instructions an `it` has made conditional.
const IF_THEN: u64 = 0x3 << 25 | 0x3f << 10;
/// The flag for Thumb state in `cpsr`, and in the `xpsr` of a Cortex-M.
const THUMB: u64 = 1 << 5;
const M_PROFILE_THUMB: u64 = 1 << 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Aapcs {
    /// Floats travel as integers do.
    Base,
    Vfp,
}

struct Placer {
    variant: Aapcs,
    integers: Bank,
    /// A bit for each of [`SINGLES`] that is taken. A float fills a gap that a double has left.
    singles: u32,
    stack: Stack,
}

impl Placer {
    fn new(variant: Aapcs) -> Placer {
        Placer { variant, integers: Bank::new(INTEGERS), singles: 0, stack: Stack::new(4, 8) }
    }

    /// What of `whole` would go in floating-point registers, if it is that kind of value.
    fn floats(&self, shape: &Shape, whole: Leaf) -> Option<Vec<Leaf>> {
        let alone = || whole.suits_arm_vector_register().then(|| vec![whole]);
        shape.homogeneous_members().or_else(alone).filter(|_| self.variant == Aapcs::Vfp)
    }

    fn in_floats(&mut self, members: &[Leaf]) -> Option<Pieces> {
        let each = members[0].size.div_ceil(4) as usize;
        let count = each * members.len();
        let run = |first: usize| ((1 << count) - 1) << first;
        let free = (0..=SINGLES.len() - count).step_by(each).find(|&first| self.singles & run(first) == 0);
        // Once one has gone to the stack, no gap is filled.
        self.singles |= free.map_or(u32::MAX, run);
        let (names, width) = if each == 1 { (&SINGLES[free?..], 4) } else { (&DOUBLES[free? / 2..], 8) };
        let pieces = members.iter().flat_map(|member| member.words(width));
        Some(pieces.zip(names).map(|(piece, name)| (piece, Home::Register(name))).collect())
    }

    fn in_integers(&mut self, whole: Leaf, alignment: u64) -> Pieces {
        if alignment == 8 {
            self.integers.align();
        }
        let in_registers = match whole.size.div_ceil(4) as usize {
            // It is split between registers and stack only if it is the first to reach the stack.
            count if count > self.integers.left() && !self.stack.is_empty() => 0,
            count => count.min(self.integers.left()),
        };
        let head = Leaf { size: whole.size.min(4 * in_registers as u64), ..whole };
        let mut placed = match in_registers {
            0 => Vec::new(),
            _ => self.integers.take_or_close(head.words(4)).unwrap_or_default(),
        };
        if head.size < whole.size {
            self.integers = Bank::new(&[]);
            let tail = Leaf { offset: whole.offset + head.size, size: whole.size - head.size, ..whole };
            placed.push((tail, self.stack.push(tail.size, alignment)));
        }
        placed
    }

    fn address(&mut self) -> Passing {
        Passing::Indirect(self.integers.next().unwrap_or_else(|| self.stack.push(4, 4)))
    }

    fn argument(&mut self, shape: &Shape) -> Passing {
        if matches!(shape.form, Form::Reference) {
            return self.address();
        }
        let mut placed = Vec::new();
        for (whole, alignment) in shape.units(shape.natural_alignment) {
            let alignment = alignment.min(8);
            placed.extend(match self.floats(shape, whole) {
                Some(members) => self
                    .in_floats(&members)
                    .unwrap_or_else(|| vec![(whole, self.stack.push(whole.size, alignment))]),
                None => self.in_integers(whole, alignment),
            });
        }
        Passing::Direct(placed)
    }

    fn returns_in_registers(&self, shape: &Shape) -> bool {
        match shape.form {
            Form::Scalars(_) => shape.size <= 16,
            Form::Aggregate(_) => shape.size <= 4 || self.floats(shape, shape.whole()).is_some(),
            Form::Bulk | Form::Reference => false,
        }
    }
}

impl Convention for Aapcs {
    fn lay_out(&self, call: Prototype<'_>) -> Result<Layout> {
        refuse_empty_class_before_data(call.arguments)?;
        // A variadic function uses no floating-point register, even for its result.
        let variant = if call.named.is_some() { Aapcs::Base } else { *self };
        let mut placer = Placer::new(variant);
        let result = match placer.returns_in_registers(call.result) {
            true => Placer::new(variant).argument(call.result),
            false => placer.address(),
        };
        let arguments = call.arguments.iter().map(|shape| placer.argument(shape)).collect();
        Ok(placer.stack.into_layout(arguments, result))
    }

    fn enter(&self, cpu: &mut dyn Cpu, sp: LoadAddress, back: LoadAddress) -> Result<()> {
        cpu.set_word("sp", sp.0)?;
        let back = cpu.function_pointer(back);
        cpu.set_word("lr", back.0)
    }

    fn leave(&self, cpu: &mut dyn Cpu) -> Result<()> {
        let back = cpu.word("lr")?;
        self.jump(cpu, LoadAddress(back))
    }

    fn jump(&self, cpu: &mut dyn Cpu, function: LoadAddress) -> Result<()> {
        let (pointer, flags) = (cpu.function_pointer(function).0, cpu.word("ps")? & !IF_THEN);
        let flags = match cpu.description().by_name("xpsr") {
            Some(_) => flags | M_PROFILE_THUMB,
            None if pointer & 1 == 1 => flags | THUMB,
            None => flags & !THUMB,
        };
        cpu.set_word("ps", flags)?;
        cpu.set_word("pc", pointer & !1)
    }
}
