//! Compiles a breakpoint's condition into a function that a patch in the program can call.

use cranelift_codegen::Context as Compilation;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Block, InstBuilder, MemFlagsData, Type, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use scry_target_api::{Arch, Operator, RegisterId, Term};

use super::machine::{Backend, failed};
use crate::{Error, Result};

/// Below this are null pointers and their members.
const LOWEST_ADDRESS: i64 = 1 << 16;

/// Where a patch has put one of the program's registers, measured from its save area.
#[derive(Clone, Copy, Debug)]
pub enum SavedRegister {
    /// In memory at this offset.
    At(i32),
    /// Nowhere, but its value is the address at this offset. So it is with the stack pointer.
    Is(i32),
}

/// Position-independent code for a C function of no arguments that gives 1 where `condition` holds or
/// cannot be finished, and 0 otherwise. It uses only integer registers, and calls nothing.
///
/// It finds the save area in Cranelift's pinned register (`r15` on x86-64, `x21` on aarch64) and leaves
/// that alone, so the program's state can be recovered from any of its instructions.
pub fn compile_condition(
    arch: Arch,
    condition: &Term,
    saved: &dyn Fn(RegisterId) -> Option<SavedRegister>,
) -> Result<Vec<u8>> {
    let isa = Backend::with_flags(arch, &[("enable_pinned_reg", "true")])?.isa;
    let (mut compilation, mut scratch) = (Compilation::new(), FunctionBuilderContext::new());
    compilation.func.signature.call_conv = isa.default_call_conv();
    compilation.func.signature.returns.push(AbiParam::new(I64));
    let mut builder = FunctionBuilder::new(&mut compilation.func, &mut scratch);
    let (entry, holds) = (builder.create_block(), builder.create_block());
    builder.switch_to_block(entry);
    let mut emitter = Emitter { arch, builder, holds, saved };
    let result = emitter.term(condition)?;
    emitter.give_up_if(result);
    let mut builder = emitter.builder;
    for (block, answer) in [(None, 0), (Some(holds), 1)] {
        block.into_iter().for_each(|block| builder.switch_to_block(block));
        let answer = builder.ins().iconst(I64, answer);
        builder.ins().return_(&[answer]);
    }
    builder.seal_all_blocks();
    builder.finalize(isa.frontend_config());
    let code =
        compilation.compile(&*isa, &mut ControlPlane::default()).map_err(|error| failed(error.inner))?;
    Ok(code.code_buffer().to_vec())
}

struct Emitter<'a> {
    arch: Arch,
    builder: FunctionBuilder<'a>,
    holds: Block,
    saved: &'a dyn Fn(RegisterId) -> Option<SavedRegister>,
}

impl Emitter<'_> {
    fn constant(&mut self, number: i64) -> Value {
        self.builder.ins().iconst(I64, number)
    }

    fn give_up_if(&mut self, condition: Value) {
        let rest = self.builder.create_block();
        self.builder.ins().brif(condition, self.holds, &[], rest, &[]);
        self.builder.switch_to_block(rest);
    }

    /// A fault is harmless unless the thread blocks SIGSEGV, so the usual ones are not risked.
    fn give_up_unless_plausible(&mut self, pointer: Value) {
        // An aarch64 pointer may have a tag in its top byte.
        let (significant, end) =
            if self.arch == Arch::Aarch64 { ((1 << 56) - 1, 1 << 48) } else { (-1, 1 << 47) };
        let [significant, lowest, span] =
            [significant, LOWEST_ADDRESS, end - LOWEST_ADDRESS].map(|it| self.constant(it));
        let address = self.builder.ins().band(pointer, significant);
        let distance = self.builder.ins().isub(address, lowest);
        let is_outside = self.compare(IntCC::UnsignedGreaterThanOrEqual, distance, span);
        self.give_up_if(is_outside);
    }

    fn term(&mut self, term: &Term) -> Result<Value> {
        Ok(match term {
            &Term::Constant(number) => self.constant(number as i64),
            &Term::Register(register) => {
                let saved = (self.saved)(register)
                    .ok_or_else(|| Error::new("A patch does not save that register."))?;
                let (SavedRegister::At(offset) | SavedRegister::Is(offset)) = saved;
                let (area, offset) = (self.builder.ins().get_pinned_reg(I64), self.constant(offset.into()));
                let address = self.builder.ins().iadd(area, offset);
                if let SavedRegister::At(_) = saved { self.load(address, 8) } else { address }
            }
            Term::Load(address, size) => {
                let address = self.term(address)?;
                self.give_up_unless_plausible(address);
                self.load(address, *size)
            }
            Term::SignExtend(word, bits) | Term::ZeroExtend(word, bits) => {
                let (word, spare) = (self.term(word)?, self.constant(64 - i64::from(*bits)));
                let raised = self.builder.ins().ishl(word, spare);
                match term {
                    Term::SignExtend(..) => self.builder.ins().sshr(raised, spare),
                    _ => self.builder.ins().ushr(raised, spare),
                }
            }
            Term::Binary(operator, left, right) => {
                let (left, right) = (self.term(left)?, self.term(right)?);
                self.operation(*operator, left, right)
            }
            Term::Select(condition, then, otherwise) => {
                let (condition, result) = (self.term(condition)?, self.builder.declare_var(I64));
                let [first, second, join] = [(); 3].map(|()| self.builder.create_block());
                self.builder.ins().brif(condition, first, &[], second, &[]);
                for (block, arm) in [(first, then), (second, otherwise)] {
                    self.builder.switch_to_block(block);
                    let value = self.term(arm)?;
                    self.builder.def_var(result, value);
                    self.builder.ins().jump(join, &[]);
                }
                self.builder.switch_to_block(join);
                self.builder.use_var(result)
            }
        })
    }

    fn load(&mut self, address: Value, size: u8) -> Value {
        let ty = Type::int_with_byte_size(size.into()).unwrap_or(I64);
        let value = self.builder.ins().load(ty, MemFlagsData::new(), address, 0);
        if ty == I64 { value } else { self.builder.ins().uextend(I64, value) }
    }

    fn compare(&mut self, code: IntCC, left: Value, right: Value) -> Value {
        let truth = self.builder.ins().icmp(code, left, right);
        self.builder.ins().uextend(I64, truth)
    }

    fn operation(&mut self, operator: Operator, left: Value, right: Value) -> Value {
        use Operator::*;
        // The machine would trap on dividing by 0, and on the one signed quotient that overflows.
        let dangerous: &[i64] = match operator {
            DivideSigned | RemainderSigned => &[0, -1],
            DivideUnsigned | RemainderUnsigned => &[0],
            _ => &[],
        };
        for &divisor in dangerous {
            let divisor = self.constant(divisor);
            let is_it = self.compare(IntCC::Equal, right, divisor);
            self.give_up_if(is_it);
        }
        match operator {
            Add => self.builder.ins().iadd(left, right),
            Subtract => self.builder.ins().isub(left, right),
            Multiply => self.builder.ins().imul(left, right),
            DivideSigned => self.builder.ins().sdiv(left, right),
            DivideUnsigned => self.builder.ins().udiv(left, right),
            RemainderSigned => self.builder.ins().srem(left, right),
            RemainderUnsigned => self.builder.ins().urem(left, right),
            And => self.builder.ins().band(left, right),
            Or => self.builder.ins().bor(left, right),
            Xor => self.builder.ins().bxor(left, right),
            ShiftLeft => self.builder.ins().ishl(left, right),
            ShiftRightSigned => self.builder.ins().sshr(left, right),
            ShiftRightUnsigned => self.builder.ins().ushr(left, right),
            Equal => self.compare(IntCC::Equal, left, right),
            LessSigned => self.compare(IntCC::SignedLessThan, left, right),
            LessUnsigned => self.compare(IntCC::UnsignedLessThan, left, right),
        }
    }
}
