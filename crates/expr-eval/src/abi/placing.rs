//! What conventions have in common when they hand out registers and stack.

use super::shape::Form;
use super::{Home, Kind, Layout, Leaf, Passing, Shape};
use crate::Result;
use crate::error::bail;

pub(super) type Pieces = Vec<(Leaf, Home)>;

/// Registers that are handed out in order.
#[derive(Clone, Copy)]
pub(super) struct Bank {
    names: &'static [&'static str],
    used: usize,
}

impl Bank {
    pub(super) fn new(names: &'static [&'static str]) -> Bank {
        Bank { names, used: 0 }
    }

    pub(super) fn left(&self) -> usize {
        self.names.len() - self.used
    }

    pub(super) fn next(&mut self) -> Option<Home> {
        let name = self.names.get(self.used)?;
        self.used += 1;
        Some(Home::Register(name))
    }

    /// Skips a register if need be, so that the next has an even number.
    pub(super) fn align(&mut self) {
        self.used = self.used.next_multiple_of(2);
    }

    /// Takes a register for every piece. If too few are left, nothing later may have them either.
    pub(super) fn take_or_close(&mut self, pieces: Vec<Leaf>) -> Option<Pieces> {
        pieces.into_iter().map(|piece| Some((piece, self.next()?))).collect()
    }
}

/// The arguments on the stack.
pub(super) struct Stack {
    /// No argument takes less room than this, or is less aligned.
    slot: u64,
    size: u64,
    alignment: u64,
}

impl Stack {
    pub(super) fn new(slot: u64, alignment: u64) -> Stack {
        Stack { slot, size: 0, alignment }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.size == 0
    }

    pub(super) fn push(&mut self, size: u64, alignment: u64) -> Home {
        self.push_tightly(size.next_multiple_of(self.slot), alignment.max(self.slot))
    }

    pub(super) fn push_tightly(&mut self, size: u64, alignment: u64) -> Home {
        let offset = self.size.next_multiple_of(alignment);
        (self.size, self.alignment) = (offset + size, self.alignment.max(alignment));
        Home::Stack(offset)
    }

    pub(super) fn into_layout(self, arguments: Vec<Passing>, result: Passing) -> Layout {
        let stack_size = self.size.next_multiple_of(self.slot);
        Layout { arguments, result, stack_size, stack_alignment: self.alignment }
    }
}

impl Leaf {
    pub(super) fn is_integer(&self) -> bool {
        matches!(self.kind, Kind::Unsigned | Kind::Signed | Kind::Flag)
    }

    /// Cuts it into pieces for integer registers of `word` bytes.
    pub(super) fn words(self, word: u64) -> Vec<Leaf> {
        if self.size <= word && self.is_integer() {
            return vec![self];
        }
        let piece = |start: u64| Leaf::bytes(self.offset + start, (self.size - start).min(word));
        (0..self.size).step_by(word as usize).map(piece).collect()
    }
}

impl Shape {
    pub(super) fn whole(&self) -> Leaf {
        Leaf::bytes(0, self.size)
    }

    /// The parts that are placed each on its own, and the alignment of each: that of a number is its size.
    pub(super) fn units(&self, alignment: u64) -> Vec<(Leaf, u64)> {
        match &self.form {
            Form::Scalars(leaves) => {
                leaves.iter().map(|&leaf| (leaf, leaf.size.next_power_of_two())).collect()
            }
            _ => vec![(self.whole(), alignment)],
        }
    }

    /// The members of what ARM calls a homogeneous aggregate: up to four floats, or vectors of 8 or 16
    /// bytes, that are of one size and fill it.
    pub(super) fn homogeneous_members(&self) -> Option<Vec<Leaf>> {
        let Form::Aggregate(contents) = &self.form else { return None };
        let first = *contents.leaves.first().filter(|leaf| leaf.suits_arm_vector_register())?;
        let members: Vec<_> =
            (0..self.size / first.size).map(|index| Leaf { offset: index * first.size, ..first }).collect();
        // The members of a union lie over each other.
        let is_exact = contents.leaves.iter().all(|leaf| members.contains(leaf))
            && members.iter().all(|member| contents.leaves.contains(member));
        (is_exact && members.len() <= 4 && self.size.is_multiple_of(first.size)).then_some(members)
    }

    /// Whether it is a C++ class with no data, which has a size all the same.
    pub(super) fn is_empty_class(&self) -> bool {
        matches!(&self.form, Form::Aggregate(contents) if contents.leaves.is_empty())
    }
}

impl Leaf {
    pub(super) fn suits_arm_vector_register(&self) -> bool {
        self.kind == Kind::Float || self.kind == Kind::Vector && matches!(self.size, 8 | 16)
    }
}

/// On 32-bit ARM and x86, gcc gives an empty class a word and clang gives it nothing.
pub(super) fn refuse_empty_class_before_data(arguments: &[Shape]) -> Result<()> {
    if !arguments.iter().skip_while(|shape| !shape.is_empty_class()).all(Shape::is_empty_class) {
        bail!("Compilers disagree on where the arguments after an empty class go.");
    }
    Ok(())
}
