//! Calls of the program's functions.
//!
//! Cranelift knows only scalars, which it gives to the registers of their kind in order and then to the
//! stack. So the convention's layout cuts each argument into pieces, and those are what Cranelift passes.

use cranelift_codegen::ir::{self as clif, AbiParam, InstBuilder, Signature, types};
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

/// The type of the register that a piece travels in.
fn carrier(piece: &Leaf) -> Result<clif::Type> {
    Ok(match piece.kind {
        Kind::Unsigned | Kind::Signed | Kind::Flag => types::I64,
        Kind::Float => types::F64,
        Kind::Vector => types::I8X16,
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
            || parameters.iter().any(|ty| plan.consumes(ty))
        {
            bail!("Compiled code cannot pass or receive an object that has a destructor.");
        }
        if plan.layout.stack_alignment > STACK_ALIGNMENT || plan.layout.stack_size > MOST_STACK {
            bail!("Compiled code cannot pass arguments so large or so aligned.");
        }

        let (stack, answer) = (self.temporary(plan.layout.stack_size), self.temporary(plan.result.size));
        let mut operands = Vec::new();
        let mut put = |this: &mut Self, home: Home, value| match home {
            Home::Register(_) => operands.push(value),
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
        self.add_stack_words(&mut operands, stack, plan.layout.stack_size);

        let is_open =
            function.ty.signature().is_none_or(|signature| signature.is_variadic || !signature.is_prototyped);
        let target = if is_open { self.through_thunk(target)? } else { target };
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

    /// Uses up the integer registers, so that the words that follow go on the stack.
    fn add_stack_words(&mut self, operands: &mut Vec<clif::Value>, stack: Memory, size: u64) {
        let used = operands.iter().filter(|&&operand| self.b.func.dfg.value_type(operand).is_int()).count();
        if size > 0 {
            operands.extend((used..self.unit.backend.integer_registers).map(|_| self.word(0)));
            operands.extend((0..size).step_by(8).map(|offset| self.load(stack.after(offset), types::I64)));
        }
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
        operands: &[clif::Value],
        returns: &[Leaf],
        answer: Memory,
    ) -> Result<()> {
        let mut signature = Signature::new(self.unit.backend.isa.default_call_conv());
        signature.params =
            operands.iter().map(|&operand| AbiParam::new(self.b.func.dfg.value_type(operand))).collect();
        signature.returns =
            returns.iter().map(|piece| carrier(piece).map(AbiParam::new)).collect::<Result<_>>()?;
        let signature = self.b.import_signature(signature);
        let call = self.b.ins().call_indirect(signature, target, operands);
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
