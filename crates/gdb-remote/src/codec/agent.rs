//! Agent expressions: GDB's stack bytecode, in which a stub tests a breakpoint's condition itself.

use std::fmt;

use scry_target_api::{LoadAddress, Operator, RegisterId, Term};

use super::{Fields, Malformed, parse_hex_bytes};

/// The most instructions that one evaluation runs, since bytecode may loop.
const MAX_STEPS: usize = 1 << 16;

const LOG_NOT: u8 = 0x0e;
const BIT_NOT: u8 = 0x12;
const SIGN_EXTEND: u8 = 0x16;
/// `ref8` to `ref64`, which load 1, 2, 4 and 8 bytes.
const LOAD_8: u8 = 0x17;
const LOAD_64: u8 = 0x1a;
const IF_GOTO: u8 = 0x20;
const GOTO: u8 = 0x21;
/// `const8` to `const64`, followed by 1, 2, 4 and 8 bytes.
const CONSTANT_8: u8 = 0x22;
const CONSTANT_64: u8 = 0x25;
const REGISTER: u8 = 0x26;
const END: u8 = 0x27;
const DUPLICATE: u8 = 0x28;
const POP: u8 = 0x29;
const ZERO_EXTEND: u8 = 0x2a;
const SWAP: u8 = 0x2b;
const PICK: u8 = 0x32;
const ROTATE: u8 = 0x33;

const OPERATORS: [(u8, Operator); 16] = [
    (0x02, Operator::Add),
    (0x03, Operator::Subtract),
    (0x04, Operator::Multiply),
    (0x05, Operator::DivideSigned),
    (0x06, Operator::DivideUnsigned),
    (0x07, Operator::RemainderSigned),
    (0x08, Operator::RemainderUnsigned),
    (0x09, Operator::ShiftLeft),
    (0x0a, Operator::ShiftRightSigned),
    (0x0b, Operator::ShiftRightUnsigned),
    (0x0f, Operator::And),
    (0x10, Operator::Or),
    (0x11, Operator::Xor),
    (0x13, Operator::Equal),
    (0x14, Operator::LessSigned),
    (0x15, Operator::LessUnsigned),
];

/// What an expression may look at. `None` is a value that cannot be had.
pub trait AgentContext {
    /// The register with this number on the wire.
    fn register(&mut self, number: usize) -> Option<u64>;
    /// The unsigned integer of `size` bytes at `address`.
    fn load(&mut self, address: LoadAddress, size: usize) -> Option<u64>;
}

/// One expression. `Display` gives the form that follows a `Z` packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AgentExpression(Vec<u8>);

impl AgentExpression {
    /// Reads the conditions after a `Z` packet's kind. Commands, which may come next, are not read.
    pub fn parse_list(text: &[u8]) -> Result<Vec<Self>, Malformed> {
        let (mut fields, mut expressions) = (Fields::new(text), Vec::new());
        while !fields.is_empty() && !fields.eat("cmds:") {
            let wrong = Malformed("a condition of the stated length");
            let length: u16 = if fields.eat("X") { fields.hex(b',')? } else { return Err(wrong) };
            let (digits, rest) = fields.rest().split_at_checked(2 * usize::from(length)).ok_or(wrong)?;
            expressions.push(AgentExpression(parse_hex_bytes(digits)?));
            fields = Fields::new(rest);
            fields.eat(";");
        }
        Ok(expressions)
    }

    /// Compiles a term, given each register's number on the wire. `None` if one has no number, or the
    /// code outgrows its 16-bit jumps.
    pub fn compile(term: &Term, number_of: &dyn Fn(RegisterId) -> Option<usize>) -> Option<Self> {
        let mut code = Vec::new();
        emit(term, number_of, &mut code)?;
        code.push(END);
        u16::try_from(code.len()).ok().map(|_| AgentExpression(code))
    }

    /// Its value. `None` if it faults, runs too long, or uses floating point or tracing.
    pub fn evaluate(&self, context: &mut dyn AgentContext) -> Option<u64> {
        let (mut stack, mut next) = (Vec::<u64>::new(), 0);
        for _ in 0..MAX_STEPS {
            let mut fetch = |size: usize| {
                next += size;
                Some(
                    self.0
                        .get(next - size..next)?
                        .iter()
                        .fold(0, |value, &byte| value << 8 | u64::from(byte)),
                )
            };
            let result = match fetch(1)? as u8 {
                END => return stack.pop(),
                opcode @ CONSTANT_8..=CONSTANT_64 => fetch(1 << (opcode - CONSTANT_8))?,
                opcode @ LOAD_8..=LOAD_64 => {
                    context.load(LoadAddress(stack.pop()?), 1 << (opcode - LOAD_8))?
                }
                REGISTER => context.register(fetch(2)? as usize)?,
                LOG_NOT => u64::from(stack.pop()? == 0),
                BIT_NOT => !stack.pop()?,
                opcode @ (SIGN_EXTEND | ZERO_EXTEND) => {
                    let unused = 64 - fetch(1)?.min(64) as u32;
                    let raised = stack.pop()?.checked_shl(unused)?;
                    if opcode == SIGN_EXTEND { (raised as i64 >> unused) as u64 } else { raised >> unused }
                }
                DUPLICATE => *stack.last()?,
                PICK => *stack.iter().nth_back(fetch(1)? as usize)?,
                opcode @ (GOTO | IF_GOTO) => {
                    let target = fetch(2)? as usize;
                    if opcode == GOTO || stack.pop()? != 0 {
                        next = target;
                    }
                    continue;
                }
                opcode @ (POP | SWAP | ROTATE) => {
                    match opcode {
                        POP => stack.truncate(stack.len().checked_sub(1)?),
                        SWAP => stack.last_chunk_mut::<2>()?.rotate_right(1),
                        _ => stack.last_chunk_mut::<3>()?.rotate_right(1),
                    }
                    continue;
                }
                opcode => {
                    let (right, left) = (stack.pop()?, stack.pop()?);
                    apply(OPERATORS.iter().find(|entry| entry.0 == opcode)?.1, left, right)?
                }
            };
            stack.push(result);
        }
        None
    }
}

fn apply(operator: Operator, left: u64, right: u64) -> Option<u64> {
    let shift = || u32::try_from(right).ok();
    Some(match operator {
        Operator::Add => left.wrapping_add(right),
        Operator::Subtract => left.wrapping_sub(right),
        Operator::Multiply => left.wrapping_mul(right),
        Operator::DivideSigned => (left as i64).checked_div(right as i64)? as u64,
        Operator::DivideUnsigned => left.checked_div(right)?,
        Operator::RemainderSigned => (left as i64).checked_rem(right as i64)? as u64,
        Operator::RemainderUnsigned => left.checked_rem(right)?,
        Operator::And => left & right,
        Operator::Or => left | right,
        Operator::Xor => left ^ right,
        Operator::ShiftLeft => left.checked_shl(shift()?)?,
        Operator::ShiftRightSigned => (left as i64).checked_shr(shift()?)? as u64,
        Operator::ShiftRightUnsigned => left.checked_shr(shift()?)?,
        Operator::Equal => u64::from(left == right),
        Operator::LessSigned => u64::from((left as i64) < right as i64),
        Operator::LessUnsigned => u64::from(left < right),
    })
}

fn emit(term: &Term, number_of: &dyn Fn(RegisterId) -> Option<usize>, code: &mut Vec<u8>) -> Option<()> {
    match term {
        Term::Constant(value) => {
            let size = (value.checked_ilog2().unwrap_or(0) as usize / 8 + 1).next_power_of_two();
            code.push(CONSTANT_8 + size.ilog2() as u8);
            code.extend(&value.to_be_bytes()[8 - size..]);
        }
        Term::Register(register) => {
            code.push(REGISTER);
            code.extend(u16::try_from(number_of(*register)?).ok()?.to_be_bytes());
        }
        Term::Load(address, size) => {
            emit(address, number_of, code)?;
            code.push(LOAD_8 + size.checked_ilog2()? as u8);
        }
        Term::SignExtend(value, bits) | Term::ZeroExtend(value, bits) => {
            emit(value, number_of, code)?;
            code.extend([
                if matches!(term, Term::SignExtend(..)) { SIGN_EXTEND } else { ZERO_EXTEND },
                *bits,
            ]);
        }
        Term::Binary(operator, left, right) => {
            emit(left, number_of, code)?;
            emit(right, number_of, code)?;
            code.push(OPERATORS.iter().find(|entry| entry.1 == *operator)?.0);
        }
        Term::Select(test, then, otherwise) => {
            emit(test, number_of, code)?;
            let to_then = jump(IF_GOTO, code);
            emit(otherwise, number_of, code)?;
            let to_end = jump(GOTO, code);
            land(to_then, code)?;
            emit(then, number_of, code)?;
            land(to_end, code)?;
        }
    }
    Some(())
}

/// Appends a jump, and returns where its target is to be filled in.
fn jump(opcode: u8, code: &mut Vec<u8>) -> usize {
    code.extend([opcode, 0, 0]);
    code.len() - 2
}

/// Makes a jump lead to the next instruction to be appended.
fn land(operand: usize, code: &mut [u8]) -> Option<()> {
    let target = u16::try_from(code.len()).ok()?;
    code[operand..operand + 2].copy_from_slice(&target.to_be_bytes());
    Some(())
}

impl fmt::Display for AgentExpression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "X{:x},{}", self.0.len(), hex::encode(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each register holds its number, and memory holds ones except at address 0.
    struct Machine;

    impl AgentContext for Machine {
        fn register(&mut self, number: usize) -> Option<u64> {
            Some(number as u64)
        }

        fn load(&mut self, address: LoadAddress, size: usize) -> Option<u64> {
            (address.0 != 0).then(|| u64::MAX >> (64 - 8 * size))
        }
    }

    fn run(digits: &str) -> Option<u64> {
        AgentExpression(hex::decode(digits.replace(' ', "")).unwrap()).evaluate(&mut Machine)
    }

    #[test]
    fn stack_operations_follow_the_manual() {
        // 1 2 3 rot leaves 3 1 2.
        assert_eq!(run("2201 2202 2203 33 03 03 27"), Some(4));
        assert_eq!(run("2205 2201 2b 03 27"), Some(-4i64 as u64));
        assert_eq!(run("2207 2201 3201 28 04 27"), Some(49));
        assert_eq!(run("2207 2201 29 12 0e 27"), Some(0));
    }

    #[test]
    fn faulty_code_has_no_value() {
        for code in
            ["", "27", "02 27", "210000", "2201 2200 05 27", "2200 17 27", "2201 1600 27", "25ff", "01"]
        {
            assert_eq!(run(code), None, "{code}");
        }
    }

    #[test]
    fn a_term_survives_the_wire_and_skips_the_other_branch() {
        let constant = |value| Box::new(Term::Constant(value));
        let minus_one = Term::SignExtend(Box::new(Term::Load(constant(0x1_0000_0000), 2)), 16);
        let sum = Term::Binary(Operator::Add, Box::new(minus_one), constant(0x1_0000));
        let term = Term::Select(
            Box::new(Term::Register(RegisterId(0))),
            Box::new(sum),
            Box::new(Term::Load(constant(0), 8)),
        );
        let value = |register: usize| {
            let wire = AgentExpression::compile(&term, &|_| Some(register)).unwrap().to_string().repeat(2);
            AgentExpression::parse_list(wire.as_bytes()).unwrap()[1].evaluate(&mut Machine)
        };
        assert_eq!((value(300), value(0)), (Some(0xffff), None));
    }
}
