//! Microsoft's convention for x86-64. Each argument has one slot, and the first four slots are registers.

use scry_target_api::LoadAddress;

use super::placing::{Bank, Pieces, Stack};
use super::shape::Form;
use super::{Convention, Cpu, Home, Kind, Layout, Leaf, Passing, Prototype, Shape, x86};
use crate::Result;
use crate::error::bail;

pub(super) struct X64;

struct Slots {
    integers: Bank,
    floats: Bank,
    stack: Stack,
}

impl Slots {
    fn new() -> Slots {
        let mut stack = Stack::new(8, 16);
        // The callee may store the four registers here.
        stack.push(32, 8);
        let floats = Bank::new(&["xmm0", "xmm1", "xmm2", "xmm3"]);
        Slots { integers: Bank::new(&["rcx", "rdx", "r8", "r9"]), floats, stack }
    }

    /// The next slot's home for an integer, and its other register if it has one.
    fn next(&mut self) -> (Home, Option<Home>) {
        (self.integers.next().unwrap_or_else(|| self.stack.push(8, 8)), self.floats.next())
    }

    fn place(&mut self, shape: &Shape) -> Result<Passing> {
        let Some(units) = in_slots(shape)? else { return Ok(Passing::Indirect(self.next().0)) };
        let mut placed = Vec::new();
        for unit in units {
            let (home, float) = self.next();
            placed.push((unit, home));
            // A variadic function looks for a float in the integer register, and no other minds it there.
            placed.extend(float.filter(|_| unit.kind == Kind::Float).map(|float| (unit, float)));
        }
        Ok(Passing::Direct(placed))
    }
}

/// What takes a slot each, or `None` if the value travels by address.
fn in_slots(shape: &Shape) -> Result<Option<Vec<Leaf>>> {
    let units: Vec<_> = shape.units(1).into_iter().map(|(unit, _)| unit).collect();
    if units
        .iter()
        .any(|unit| unit.kind == Kind::Vector && unit.size != 16 || shape.is_rust && unit.size == 16)
        && matches!(shape.form, Form::Scalars(_))
    {
        bail!("Compilers disagree on where such a value of {} bytes travels.", shape.size);
    }
    let fits = |unit: &Leaf| shape.is_rust || matches!(unit.size, 1 | 2 | 4 | 8);
    Ok((!matches!(shape.form, Form::Bulk | Form::Reference) && units.iter().all(fits)).then_some(units))
}

/// `None` if it is returned in memory.
fn result_pieces(shape: &Shape) -> Result<Option<Pieces>> {
    // Only Rust returns two numbers.
    let (mut integers, mut floats) = (Bank::new(&["rax", "rdx"]), Bank::new(&["xmm0", "xmm1"]));
    let place = |unit: Leaf| Some((unit, if unit.is_integer() { integers.next() } else { floats.next() }?));
    Ok(match (in_slots(shape)?, &shape.form) {
        (Some(units), _) => units.into_iter().map(place).collect(),
        (None, Form::Scalars(leaves)) if leaves[0].kind == Kind::Float => {
            bail!("Compilers disagree on where a 128-bit float is returned.");
        }
        (None, Form::Scalars(leaves)) if leaves[0].kind != Kind::X87 => {
            Some(vec![(leaves[0], Home::Register("xmm0"))])
        }
        (None, _) => None,
    })
}

impl Convention for X64 {
    fn lay_out(&self, call: Prototype<'_>) -> Result<Layout> {
        let mut slots = Slots::new();
        let (this, rest) = call.arguments.split_at(call.arguments.len().min(call.is_this_first.into()));
        let mut arguments: Vec<_> = this.iter().map(|shape| slots.place(shape)).collect::<Result<_>>()?;
        let result =
            result_pieces(call.result)?.map_or_else(|| Passing::Indirect(slots.next().0), Passing::Direct);
        for shape in rest {
            arguments.push(slots.place(shape)?);
        }
        Ok(slots.stack.into_layout(arguments, result))
    }

    fn pushed_by_call(&self) -> u64 {
        8
    }

    fn enter(&self, cpu: &mut dyn Cpu, sp: LoadAddress, back: LoadAddress) -> Result<()> {
        x86::enter(cpu, sp, back)
    }

    fn leave(&self, cpu: &mut dyn Cpu) -> Result<()> {
        x86::leave(cpu)
    }

    fn result_address(&self) -> Option<&'static str> {
        Some("rax")
    }
}
