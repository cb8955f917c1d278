//! The System V convention for x86-64, from section 3.2 of its processor supplement.

use std::slice::Iter;

use scry_target_api::LoadAddress;

use super::cpu::Registers;
use super::placing::Stack;
use super::shape::{Contents, Form};
use super::{Convention, Cpu, Home, Kind, Layout, Leaf, Passing, Prototype, Shape, x86};
use crate::Result;
use crate::error::bail;

const INTEGER_ARGUMENTS: &[&str] = &["rdi", "rsi", "rdx", "rcx", "r8", "r9"];
const VECTOR_ARGUMENTS: &[&str] = &["xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7"];

pub(super) struct SystemV;

/// The class of eight bytes of an aggregate. Where several meet, the greatest wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Padding,
    /// The upper half of a vector.
    SseUp,
    Sse,
    X87Up,
    X87,
    Integer,
    Memory,
}

impl Class {
    fn merge(self, other: Class) -> Class {
        match (self.min(other), self.max(other)) {
            (low, high) if low == high || low == Class::Padding => high,
            (_, Class::X87 | Class::X87Up) => Class::Memory,
            (_, high) => high,
        }
    }

    /// The classes of a leaf's first eight bytes, and of those after them.
    fn of(leaf: &Leaf) -> (Class, Class) {
        match leaf.kind {
            Kind::X87 => (Class::X87, Class::X87Up),
            Kind::Float => (Class::Sse, Class::SseUp),
            Kind::Vector if leaf.size >= 8 => (Class::Sse, Class::SseUp),
            _ => (Class::Integer, Class::Integer),
        }
    }
}

/// Cuts `whole`, which holds `leaves`, into pieces of one register each. `None` means memory.
fn classify(whole: Leaf, leaves: &[Leaf]) -> Result<Option<Vec<Leaf>>> {
    if whole.size > 16 {
        if !leaves.is_empty()
            && leaves.iter().all(|leaf| leaf.kind == Kind::Vector && leaf.size == whole.size)
        {
            bail!("Where a vector of {} bytes travels depends on the compiler's options.", whole.size);
        }
        return Ok(None);
    }
    let mut classes = [Class::Padding; 2];
    for leaf in leaves {
        let (start, (first, rest)) = (leaf.offset - whole.offset, Class::of(leaf));
        for index in start / 8..(start + leaf.size).div_ceil(8) {
            let class = &mut classes[index as usize];
            *class = class.merge(if index == start / 8 { first } else { rest });
        }
    }
    let half = |index: u64, class| {
        let kind = match class {
            Class::Padding => return None,
            Class::Integer if whole.size < 8 && matches!(whole.kind, Kind::Signed | Kind::Flag) => whole.kind,
            Class::Integer => Kind::Unsigned,
            _ => Kind::Float,
        };
        Some(Leaf { offset: whole.offset + index * 8, size: (whole.size - index * 8).min(8), kind })
    };
    Ok(match classes {
        [Class::X87, Class::X87Up] => Some(vec![Leaf { size: 10, kind: Kind::X87, ..whole }]),
        [Class::Sse, Class::SseUp] => Some(vec![Leaf { kind: Kind::Vector, ..whole }]),
        [Class::Memory | Class::X87, _] | [_, Class::Memory | Class::X87Up] => None,
        [low, high] => Some(half(0, low).into_iter().chain(half(1, high)).collect()),
    })
}

/// The registers that are still free.
#[derive(Clone)]
struct Free {
    integer: Iter<'static, &'static str>,
    vector: Iter<'static, &'static str>,
    x87: Iter<'static, &'static str>,
}

impl Free {
    /// Takes a register for every piece, or none at all.
    fn take(&mut self, pieces: Vec<Leaf>) -> Option<Vec<(Leaf, Home)>> {
        let mut left = self.clone();
        let place = |piece: Leaf| {
            let bank = match piece.kind {
                Kind::X87 => &mut left.x87,
                Kind::Float | Kind::Vector => &mut left.vector,
                Kind::Unsigned | Kind::Signed | Kind::Flag => &mut left.integer,
            };
            Some((piece, Home::Register(bank.next()?)))
        };
        let placed = pieces.into_iter().map(place).collect::<Option<_>>()?;
        *self = left;
        Some(placed)
    }
}

/// The parts of a shape that are placed each on its own, with the pieces that registers could take.
fn units(shape: &Shape) -> Result<Vec<(Leaf, Option<Vec<Leaf>>)>> {
    let whole = shape.whole();
    let each = |leaves: &[Leaf]| leaves.iter().map(|&leaf| Ok((leaf, classify(leaf, &[leaf])?))).collect();
    match &shape.form {
        Form::Scalars(leaves) => each(leaves),
        Form::Aggregate(Contents { leaves, is_complex: true, .. })
            if leaves.iter().any(|leaf| leaf.kind == Kind::X87) =>
        {
            each(leaves)
        }
        Form::Aggregate(Contents { leaves, is_packed: false, .. }) => {
            Ok(vec![(whole, classify(whole, leaves)?)])
        }
        Form::Aggregate(_) | Form::Bulk | Form::Reference => Ok(vec![(whole, None)]),
    }
}

struct Arguments {
    free: Free,
    stack: Stack,
}

impl Arguments {
    fn address(&mut self) -> Passing {
        Passing::Indirect(
            self.free.integer.next().map_or_else(|| self.stack.push(8, 8), |name| Home::Register(name)),
        )
    }

    fn place(&mut self, shape: &Shape) -> Result<Passing> {
        if matches!(shape.form, Form::Reference) {
            return Ok(self.address());
        }
        let mut placed = Vec::new();
        for (whole, pieces) in units(shape)? {
            let is_scalar = matches!(shape.form, Form::Scalars(_));
            let is_wide_integer =
                is_scalar && whole.size == 16 && matches!(whole.kind, Kind::Signed | Kind::Unsigned);
            if is_wide_integer && self.free.integer.len() == 1 {
                bail!("Compilers disagree on where a 128-bit integer goes when one register is left for it.");
            }
            let alignment = if is_scalar { whole.size } else { shape.alignment };
            let in_registers = pieces.and_then(|pieces| self.free.take(pieces));
            placed.extend(
                in_registers.unwrap_or_else(|| vec![(whole, self.stack.push(whole.size, alignment))]),
            );
        }
        Ok(Passing::Direct(placed))
    }
}

impl Convention for SystemV {
    fn lay_out(&self, call: Prototype<'_>) -> Result<Layout> {
        let free =
            Free { integer: INTEGER_ARGUMENTS.iter(), vector: VECTOR_ARGUMENTS.iter(), x87: [].iter() };
        let mut placer = Arguments { free, stack: Stack::new(8, 16) };
        let mut free = Free {
            integer: ["rax", "rdx"].iter(),
            vector: ["xmm0", "xmm1"].iter(),
            x87: ["st0", "st1"].iter(),
        };
        let pieces: Option<Vec<_>> = units(call.result)?.into_iter().map(|(_, pieces)| pieces).collect();
        let result = pieces
            .and_then(|pieces| free.take(pieces.concat()))
            .map_or_else(|| placer.address(), Passing::Direct);
        let arguments = call.arguments.iter().map(|shape| placer.place(shape)).collect::<Result<_>>()?;
        Ok(placer.stack.into_layout(arguments, result))
    }

    fn red_zone(&self) -> u64 {
        128
    }

    fn pushed_by_call(&self) -> u64 {
        8
    }

    fn enter(&self, cpu: &mut dyn Cpu, sp: LoadAddress, back: LoadAddress) -> Result<()> {
        x86::enter(cpu, sp, back)?;
        // A variadic function wants an upper bound on the vector registers in use. Others ignore it.
        cpu.set_word("rax", VECTOR_ARGUMENTS.len() as u64)
    }

    fn leave(&self, cpu: &mut dyn Cpu) -> Result<()> {
        x86::leave(cpu)
    }

    fn result_address(&self) -> Option<&'static str> {
        Some("rax")
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{aggregate, homes};
    use super::*;

    #[test]
    fn an_integer_beside_a_float_claims_their_eight_bytes() {
        let mixed = aggregate(16, &[(0, 8, Kind::Float), (8, 4, Kind::Float), (12, 4, Kind::Signed)]);
        let layout = SystemV.lay_out(Prototype::new(&[], &mixed)).unwrap();
        assert_eq!(homes(&layout.result), "xmm0 rax");
    }

    #[test]
    fn an_aggregate_that_does_not_fit_leaves_the_last_register_to_a_later_argument() {
        let mut arguments = vec![Shape::word(8); 5];
        arguments.extend([aggregate(16, &[(0, 8, Kind::Signed), (8, 8, Kind::Signed)]), Shape::word(8)]);
        let layout = SystemV.lay_out(Prototype::new(&arguments, &Shape::word(8))).unwrap();
        assert_eq!(homes(&layout.arguments[5]), "0");
        assert_eq!(homes(&layout.arguments[6]), "r9");
    }

    #[test]
    fn a_union_with_a_long_double_is_returned_in_memory() {
        let union = aggregate(16, &[(0, 16, Kind::X87), (0, 4, Kind::Signed)]);
        let layout = SystemV.lay_out(Prototype::new(&[Shape::word(8)], &union)).unwrap();
        assert_eq!(homes(&layout.result), "*rdi");
        assert_eq!(homes(&layout.arguments[0]), "rsi");
    }
}
