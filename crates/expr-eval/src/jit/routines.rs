//! The user's `$` functions.
//!
//! Numbers travel as they do in C, so the program can call a function that takes and gives only those.
//! Anything else travels by address, the result's first.

use std::rc::Rc;

use cranelift_codegen::ir::{self as clif, AbiParam, InstBuilder, Signature};
use scry_symbols::Type;

use super::control::Lowering;
use super::places::{Memory, Owner, Place};
use super::unit::Unit;
use crate::Result;
use crate::error::bail;
use crate::ir::{Node, Op, Routine};
use crate::types::TypeExt;

impl Unit<'_> {
    fn travels_by_address(&self, ty: &Type) -> bool {
        !ty.is_void() && self.numeric(ty).is_none()
    }

    pub(super) fn signature_of(&self, routine: &Routine) -> Signature {
        let parameter = |ty: &Type| match self.numeric(ty) {
            Some(numeric) if numeric.ty.bits() >= 32 => AbiParam::new(numeric.ty),
            Some(numeric) if numeric.signed => AbiParam::new(numeric.ty).sext(),
            Some(numeric) => AbiParam::new(numeric.ty).uext(),
            None => AbiParam::new(self.backend.isa.pointer_type()),
        };
        let mut signature = Signature::new(self.backend.isa.default_call_conv());
        if self.travels_by_address(&routine.result) {
            signature.params.push(parameter(&routine.result));
        } else if !routine.result.is_void() {
            signature.returns.push(parameter(&routine.result));
        }
        signature.params.extend(routine.parameters.iter().map(|(_, ty)| parameter(ty)));
        signature
    }
}

impl Lowering<'_, '_> {
    /// Makes this function the code of `routine`.
    pub(super) fn routine(&mut self, routine: &Rc<Routine>) -> Result<()> {
        let mut incoming =
            self.b.current_block().map(|entry| self.b.block_params(entry).to_vec()).unwrap_or_default();
        let answer = self
            .unit
            .travels_by_address(&routine.result)
            .then(|| Memory::at(incoming.remove(0), Owner::Local));
        self.routine = Some((Rc::clone(routine), answer));
        for ((slot, ty), value) in routine.parameters.iter().zip(incoming) {
            let by_address = self.unit.travels_by_address(ty);
            let from = if by_address {
                Place::Memory(Memory::at(value, Owner::Temporary))
            } else {
                Place::Number(value)
            };
            let to = self.declare(*slot, ty)?;
            self.assign(to, from, ty)?;
        }
        // A body that must return a value ends in a failure, so nothing reaches this return.
        self.lower(&routine.body)?;
        self.leave(Place::Nowhere)
    }

    pub(super) fn return_from_routine(&mut self, value: &Node) -> Result<()> {
        self.lower(value).and_then(|result| self.leave(result))
    }

    fn leave(&mut self, result: Place) -> Result<()> {
        let Some((routine, answer)) = self.routine.clone() else { bail!("There is no function to leave.") };
        let number = match answer {
            Some(answer) => self.assign(Place::Memory(answer), result, &routine.result).map(|()| None)?,
            None if routine.result.is_void() => None,
            None => Some(self.read(result, &routine.result)?),
        };
        self.b.ins().return_(number.as_slice());
        Ok(())
    }

    pub(super) fn routine_of(&self, node: &Node) -> Option<Rc<Routine>> {
        match &node.op {
            Op::Routine(routine) => Some(Rc::clone(routine)),
            Op::Recursion => self.routine.as_ref().map(|(routine, _)| Rc::clone(routine)),
            _ => None,
        }
    }

    fn routine_address(&mut self, routine: &Rc<Routine>) -> Result<clif::Value> {
        let pointer = self.unit.routine_pointer(routine)?;
        let pointer = self.fixed(pointer, Owner::Local);
        Ok(self.load(pointer, self.word_type()))
    }

    /// The address at which the program can call `node`, if that is a routine.
    pub(super) fn routine_for_the_program(&mut self, node: &Node) -> Result<Option<clif::Value>> {
        let Some(routine) = self.routine_of(node) else { return Ok(None) };
        if routine
            .parameters
            .iter()
            .map(|(_, ty)| ty)
            .chain([&routine.result])
            .any(|ty| self.unit.travels_by_address(ty))
        {
            bail!("The program can call a $ function only if it takes and gives numbers and pointers.");
        }
        self.routine_address(&routine).map(Some)
    }

    pub(super) fn call_routine(&mut self, routine: &Rc<Routine>, arguments: &[Node]) -> Result<Place> {
        let by_address = self.unit.travels_by_address(&routine.result);
        let answer =
            by_address.then(|| routine.result.known_size().map(|size| self.temporary(size))).transpose()?;
        let mut operands = Vec::from_iter(answer.map(|answer| answer.base));
        for argument in arguments {
            operands.push(match self.unit.travels_by_address(&argument.ty) {
                true => self.lower(argument).and_then(|place| self.copy_of(place, &argument.ty))?.base,
                false => self.number(argument)?,
            });
        }
        let (signature, target) =
            (self.b.import_signature(self.unit.signature_of(routine)), self.routine_address(routine)?);
        let call = self.b.ins().call_indirect(signature, target, &operands);
        let number = self.b.inst_results(call).first().copied().map(Place::Number);
        Ok(number.or(answer.map(Place::Memory)).unwrap_or(Place::Nowhere))
    }
}
