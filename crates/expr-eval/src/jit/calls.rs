//! Calls of the program's functions.
//!
//! Cranelift knows only scalars, which it gives to the registers of their kind in order and then to the
//! stack. So the convention's layout cuts each argument into pieces, and those are what Cranelift passes.

use cranelift_codegen::ir::{self as clif, AbiParam, ArgumentPurpose, InstBuilder, Signature, types};
use scry_symbols::Type;
use scry_target_api::LoadAddress;

use super::control::Lowering;
use super::places::{Memory, Owner, Place};
use crate::abi::{self, Home, Kind, Leaf, Passing};
use crate::error::bail;
use crate::ir::{Node, Op};
use crate::types::TypeExt;
use crate::{Code, Result};

/// Cranelift aligns the stack no further.
const STACK_ALIGNMENT: u64 = 16;

/// Each word on the stack is an operand of the call, and too many make compiling slow.
const MOST_STACK: u64 = 4096;

type Operand = (clif::Value, ArgumentPurpose);

/// The type of the register that a piece travels in.
fn carrier(piece: &Leaf) -> Result<clif::Type> {
    Ok(match piece.kind {
        Kind::Unsigned | Kind::Signed | Kind::Flag => types::I64,
        Kind::Float if piece.size <= 8 => types::F64,
        Kind::Float | Kind::Vector => types::I8X16,
        Kind::X87 => bail!("Compiled code cannot receive a long double."),
    })
}

impl Lowering<'_, '_> {
    pub(super) fn call(&mut self, function: &Node, arguments: &[Node], result: &Type) -> Result<Place> {
        if let Some(routine) = self.routine_of(function) {
            return self.call_routine(&routine, arguments);
        }
        let (code, target) = self.callee(function)?;
        let parameters: Vec<_> = arguments.iter().map(|argument| argument.ty.clone()).collect();
        let plan = abi::plan(self.unit.cx, &code, &function.ty, &parameters, result)?;
        if plan.arguments.iter().chain([&plan.result]).any(|shape| plan.is_object(shape))
            || parameters.iter().any(|ty| plan.consumes(self.unit.cx, ty))
        {
            bail!("Compiled code cannot pass or receive an object that has a destructor.");
        }
        if plan.layout.stack_alignment > STACK_ALIGNMENT || plan.layout.stack_size > MOST_STACK {
            bail!("Compiled code cannot pass arguments so large or so aligned.");
        }

        let (stack, answer) = (self.temporary(plan.layout.stack_size), self.temporary(plan.result.size));
        let mut registers = Vec::new();
        let mut put = |this: &mut Self, home: Home, value| match home {
            Home::Register(name) => registers.push((name, value)),
            Home::Stack(offset) => this.store(stack.after(offset), value),
        };
        let mut returns = Vec::new();
        match &plan.layout.result {
            Passing::Direct(pieces) => returns.extend(pieces.iter().map(|(piece, _)| *piece)),
            Passing::Indirect(home) => put(self, *home, answer.base),
        }
        for (argument, passing) in arguments.iter().zip(&plan.layout.arguments) {
            let copy = self.lower(argument).and_then(|place| self.copy_of(place, &argument.ty))?;
            let pieces = match passing {
                Passing::Direct(pieces) => &pieces[..],
                Passing::Indirect(home) => {
                    put(self, *home, copy.base);
                    &[]
                }
            };
            for (piece, home) in pieces {
                match *home {
                    Home::Stack(offset) if piece.size > 8 => {
                        self.copy(stack.after(offset), Some(copy.after(piece.offset)), piece.size);
                    }
                    home => self.load_piece(copy, piece).map(|value| put(self, home, value))?,
                }
            }
        }
        let operands = self.operands(&registers, stack, plan.layout.stack_size);

        // The type of a function with no debug information may be the user's guess.
        let is_open = code.symbol.is_some() && code.function.is_none()
            || function
                .ty
                .signature()
                .is_none_or(|signature| signature.is_variadic || !signature.is_prototyped);
        let needs_thunk = is_open && self.unit.backend.variadic_thunk.is_some();
        let target = if needs_thunk { self.through_thunk(target)? } else { target };
        self.emit_call(target, &operands, &returns, answer)?;
        Ok(if result.is_void() { Place::Nowhere } else { Place::Memory(answer) })
    }

    /// What is known of the code that `function` yields, and its address.
    fn callee(&mut self, function: &Node) -> Result<(Code, clif::Value)> {
        if let Op::Constant(value) = &function.op {
            let code = self.unit.cx.runner()?.code_at(value.address_in_memory()?)?;
            let address = self.word(code.address.0);
            return Ok((code, address));
        }
        let Place::Memory(memory @ Memory { owner: Owner::Program, .. }) = self.lower(function)? else {
            bail!("The function is not in the program's memory.");
        };
        Ok((Code { address: LoadAddress(0), symbol: None, function: None }, self.address(memory)))
    }

    fn load_piece(&mut self, whole: Memory, piece: &Leaf) -> Result<clif::Value> {
        let (register, memory) = (carrier(piece)?, whole.after(piece.offset));
        Ok(match clif::Type::int_with_byte_size(piece.size as u16).filter(|_| register.is_int()) {
            Some(exact) => {
                let value = self.load(memory, exact);
                self.resize(value, piece.kind == Kind::Signed, register)
            }
            None => self.load(memory, register),
        })
    }

    /// Fills the integer registers that the layout skips, and all of them if words are to go on the stack.
    fn operands(
        &mut self,
        registers: &[(&str, clif::Value)],
        stack: Memory,
        stack_size: u64,
    ) -> Vec<Operand> {
        let integers = self.unit.backend.integer_registers;
        let given =
            |wanted: &&str| registers.iter().find(|(name, _)| name == wanted).map(|&(_, value)| value);
        let used = integers.iter().rposition(|name| stack_size > 0 || given(name).is_some());
        let mut operands = Vec::new();
        for name in &integers[..used.map_or(0, |last| last + 1)] {
            operands.push((given(name).unwrap_or_else(|| self.word(0)), ArgumentPurpose::Normal));
        }
        for &(_, value) in registers.iter().filter(|(name, _)| !integers.contains(name)) {
            // The only other integer register is the one that aarch64 keeps for a result's address.
            let is_address = self.b.func.dfg.value_type(value).is_int();
            operands.push((
                value,
                if is_address { ArgumentPurpose::StructReturn } else { ArgumentPurpose::Normal },
            ));
        }
        for offset in (0..stack_size).step_by(8) {
            operands.push((self.load(stack.after(offset), types::I64), ArgumentPurpose::Normal));
        }
        operands
    }

    fn through_thunk(&mut self, target: clif::Value) -> Result<clif::Value> {
        let (thunk, destination) = self.unit.thunk_pointers()?;
        let (thunk, destination) = (self.fixed(thunk, Owner::Local), self.fixed(destination, Owner::Local));
        self.store(destination, target);
        Ok(self.load(thunk, self.word_type()))
    }

    fn emit_call(
        &mut self,
        target: clif::Value,
        operands: &[Operand],
        returns: &[Leaf],
        answer: Memory,
    ) -> Result<()> {
        let mut signature = Signature::new(self.unit.backend.isa.default_call_conv());
        signature.params = operands
            .iter()
            .map(|&(value, purpose)| AbiParam::special(self.b.func.dfg.value_type(value), purpose))
            .collect();
        signature.returns =
            returns.iter().map(|piece| carrier(piece).map(AbiParam::new)).collect::<Result<_>>()?;
        let signature = self.b.import_signature(signature);
        let values: Vec<_> = operands.iter().map(|&(value, _)| value).collect();
        let call = self.b.ins().call_indirect(signature, target, &values);
        // The pieces are in order, so each covers what the register before it spilled over.
        for (piece, mut value) in returns.iter().zip(self.b.inst_results(call).to_vec()) {
            if piece.kind == Kind::Flag {
                let one = self.integer(types::I64, 1);
                value = self.b.ins().band(value, one);
            }
            self.store(answer.after(piece.offset), value);
        }
        Ok(())
    }
}
