//! The procedure call standard for 64-bit ARM (AAPCS64), and the ways in which Apple departs from it.

use scry_target_api::LoadAddress;

use super::cpu::Registers;
use super::placing::{Bank, Pieces, Stack};
use super::shape::Form;
use super::{Convention, Cpu, Home, Layout, Leaf, Passing, Prototype, Shape};
use crate::Result;

const INTEGERS: &[&str] = &["x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7"];
const VECTORS: &[&str] = &["v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7"];
const RESULT_ADDRESS: Home = Home::Register("x8");

/// The field of the flags that says what kind of branch has just been taken, for BTI to check.
const BRANCH_TYPE: u64 = 3 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Aapcs64 {
    Standard,
    Apple,
}

struct Placer {
    variant: Aapcs64,
    integers: Bank,
    vectors: Bank,
    stack: Stack,
}

fn is_indirect(shape: &Shape) -> bool {
    matches!(shape.form, Form::Reference) || shape.size > 16 && shape.homogeneous_members().is_none()
}

impl Placer {
    fn new(variant: Aapcs64) -> Placer {
        let stack = Stack::new(8, 16);
        Placer { variant, integers: Bank::new(INTEGERS), vectors: Bank::new(VECTORS), stack }
    }

    fn argument(&mut self, shape: &Shape, is_unnamed: bool) -> Passing {
        let is_stacked = is_unnamed && self.variant == Aapcs64::Apple;
        if is_indirect(shape) {
            let register = if is_stacked { None } else { self.integers.next() };
            return Passing::Indirect(register.unwrap_or_else(|| self.stack.push(8, 8)));
        }
        Passing::Direct(self.direct(shape, is_stacked))
    }

    fn direct(&mut self, shape: &Shape, is_stacked: bool) -> Pieces {
        let is_apple = self.variant == Aapcs64::Apple;
        if is_apple && shape.is_empty_class() {
            return Vec::new();
        }
        let (mut placed, members) = (Vec::new(), shape.homogeneous_members());
        for (whole, alignment) in
            shape.units(if is_apple { shape.alignment } else { shape.natural_alignment })
        {
            let in_registers = match members.clone() {
                _ if is_stacked => None,
                Some(members) => self.vectors.take_or_close(members),
                None if whole.suits_arm_vector_register() => self.vectors.take_or_close(vec![whole]),
                None => self.in_integers(whole, alignment),
            };
            placed.extend(in_registers.unwrap_or_else(|| {
                let is_packed = is_apple && !is_stacked;
                let home = match (&members, &shape.form) {
                    (Some(members), _) if is_packed => self.stack.push_tightly(whole.size, members[0].size),
                    (_, Form::Scalars(_)) if is_packed => self.stack.push_tightly(whole.size, alignment),
                    _ => self.stack.push(whole.size, alignment.min(16)),
                };
                vec![(whole, home)]
            }));
        }
        placed
    }

    fn in_integers(&mut self, whole: Leaf, alignment: u64) -> Option<Pieces> {
        if alignment >= 16 && self.variant == Aapcs64::Standard {
            self.integers.align();
        }
        self.integers.take_or_close(whole.words(8))
    }
}

impl Convention for Aapcs64 {
    fn lay_out(&self, call: Prototype<'_>) -> Result<Layout> {
        let result = match is_indirect(call.result) {
            true => Passing::Indirect(RESULT_ADDRESS),
            false => Placer::new(*self).argument(call.result, false),
        };
        let mut placer = Placer::new(*self);
        let arguments = call.each_argument().map(|(shape, is_unnamed)| placer.argument(shape, is_unnamed));
        let arguments = arguments.collect();
        Ok(placer.stack.into_layout(arguments, result))
    }

    fn red_zone(&self) -> u64 {
        if *self == Aapcs64::Apple { 128 } else { 0 }
    }

    fn enter(&self, cpu: &mut dyn Cpu, sp: LoadAddress, back: LoadAddress) -> Result<()> {
        cpu.set_word("sp", sp.0)?;
        cpu.set_word("x30", back.0)?;
        let flags = cpu.word("ps")?;
        cpu.set_word("ps", flags & !BRANCH_TYPE)
    }

    fn leave(&self, cpu: &mut dyn Cpu) -> Result<()> {
        let back = cpu.word("x30")?;
        cpu.set_word("pc", back)
    }
}

#[cfg(test)]
mod tests {
    use super::super::Kind::{Float, Signed};
    use super::super::testing::{aggregate, homes, scalar};
    use super::*;

    fn apple(arguments: &[Shape], named: Option<usize>) -> Vec<String> {
        let call = Prototype { named, ..Prototype::new(arguments, &arguments[0]) };
        Aapcs64::Apple.lay_out(call).unwrap().arguments.iter().map(homes).collect()
    }

    #[test]
    fn apple_packs_numbers_on_the_stack_but_not_structures() {
        let mut arguments = vec![Shape::word(8); 8];
        arguments.extend([1, 1, 4, 2].map(|size| scalar(size, Signed)));
        arguments.extend([aggregate(2, &[(0, 2, Signed)]), scalar(1, Signed)]);
        assert_eq!(apple(&arguments, None)[8..], ["0", "1", "4", "8", "16", "24"]);
    }

    #[test]
    fn apple_puts_variadic_arguments_on_the_stack() {
        let arguments = [Shape::word(8), scalar(4, Signed), scalar(8, Float), scalar(4, Signed)];
        assert_eq!(apple(&arguments, Some(1)), ["x0", "0", "8", "16"]);
    }

    #[test]
    fn apple_starts_a_128_bit_integer_in_any_register_and_skips_an_empty_class() {
        let arguments = [Shape::word(8), aggregate(1, &[]), scalar(16, Signed)];
        assert_eq!(apple(&arguments, None), ["x0", "", "x1 x2"]);
    }
}
