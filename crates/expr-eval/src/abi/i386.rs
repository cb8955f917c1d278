//! The System V convention for 32-bit x86, in which every argument is on the stack.

use scry_target_api::LoadAddress;

use super::placing::{Bank, Pieces, Stack, refuse_empty_class_before_data};
use super::shape::Form;
use super::{Convention, Cpu, Home, Kind, Layout, Leaf, Passing, Prototype, Shape, x86};
use crate::Result;
use crate::error::bail;

pub(super) struct SystemV;

/// `None` if it is returned in memory.
fn result_pieces(shape: &Shape) -> Result<Option<Pieces>> {
    let words = match &shape.form {
        Form::Scalars(leaves) if leaves.iter().all(Leaf::is_integer) => {
            leaves.iter().flat_map(|leaf| leaf.words(4)).collect()
        }
        Form::Scalars(_) if shape.is_rust => {
            bail!("Where rustc returns a float on x86 depends on its version.")
        }
        Form::Scalars(leaves) => {
            let in_x87 =
                |size| Some(vec![(Leaf { offset: 0, size, kind: Kind::X87 }, Home::Register("st0"))]);
            return Ok(match (leaves[0].kind, shape.size) {
                (Kind::X87, _) => in_x87(10),
                (Kind::Float, size @ (4 | 8)) => in_x87(size),
                (Kind::Float, 16) => None,
                _ => bail!("Where a vector or a 16-bit float is returned depends on the compiler's options."),
            });
        }
        Form::Aggregate(contents) if contents.is_complex => shape.whole().words(4),
        Form::Aggregate(_) if shape.is_empty_class() => {
            bail!("Compilers disagree on how an empty class is returned.")
        }
        Form::Aggregate(_) | Form::Bulk | Form::Reference => return Ok(None),
    };
    Ok(Bank::new(&["eax", "edx"]).take_or_close(words))
}

fn place(stack: &mut Stack, shape: &Shape) -> Result<Passing> {
    match &shape.form {
        Form::Reference => return Ok(Passing::Indirect(stack.push(4, 4))),
        Form::Scalars(leaves) if leaves.iter().any(|leaf| leaf.kind == Kind::Vector) => {
            bail!("Where a vector travels depends on the compiler's options.");
        }
        _ if shape.natural_alignment >= 16 && !shape.is_rust => {
            bail!("Compilers disagree on where an argument that is aligned to 16 bytes goes.");
        }
        _ => {}
    }
    let place = |(whole, _): (Leaf, u64)| (whole, stack.push(whole.size, 4));
    Ok(Passing::Direct(shape.units(4).into_iter().map(place).collect()))
}

impl Convention for SystemV {
    fn lay_out(&self, call: Prototype<'_>) -> Result<Layout> {
        refuse_empty_class_before_data(call.arguments)?;
        let mut stack = Stack::new(4, 16);
        // The callee pops this address. That does no harm, since its caller is never resumed.
        let result =
            result_pieces(call.result)?.map_or_else(|| Passing::Indirect(stack.push(4, 4)), Passing::Direct);
        let arguments = call.arguments.iter().map(|shape| place(&mut stack, shape)).collect::<Result<_>>()?;
        Ok(stack.into_layout(arguments, result))
    }

    fn pushed_by_call(&self) -> u64 {
        4
    }

    fn enter(&self, cpu: &mut dyn Cpu, sp: LoadAddress, back: LoadAddress) -> Result<()> {
        x86::enter(cpu, sp, back)
    }

    fn leave(&self, cpu: &mut dyn Cpu) -> Result<()> {
        x86::leave(cpu)
    }

    fn result_address(&self) -> Option<&'static str> {
        Some("eax")
    }
}
