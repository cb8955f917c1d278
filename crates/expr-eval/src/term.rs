//! Lowers a condition to a [`Term`], which a target can test without the debugger.
//!
//! Only what is pure, bounded and made of integers can be lowered. Every word holds its value extended
//! to 64 bits as its type demands, so that words compare as the values do.

use std::collections::HashMap;

use scry_symbols::Type;
use scry_target_api::{ByteOrder, Operator, RegisterRole, Term};

use crate::ir::{Node, Op, Slot};
use crate::syntax::ast::BinaryOp;
use crate::types::{Machine, Scalar, TypeExt};
use crate::{Context, Variable};

/// A slot's term is repeated at each use, so a short text could otherwise lower to a huge one.
const MOST_NODES: usize = 500;

/// Where a variable is when a thread reaches the breakpoint.
#[derive(Clone, Debug)]
pub enum Whereabouts {
    /// In memory, at this address.
    Memory(Term),
    /// In the low bits of this word.
    Word(Term),
}

impl Whereabouts {
    fn map(self, change: impl FnOnce(Term) -> Term) -> Whereabouts {
        match self {
            Whereabouts::Memory(address) => Whereabouts::Memory(change(address)),
            Whereabouts::Word(word) => Whereabouts::Word(change(word)),
        }
    }
}

pub(crate) type Locate<'a> = &'a dyn Fn(&Variable) -> Option<Whereabouts>;

pub(crate) fn lower(cx: &mut dyn Context, condition: &Node, locate: Locate<'_>) -> Option<Term> {
    let machine = cx.machine();
    let mut lowering = Lowering { cx, machine, locate, slots: HashMap::new(), budget: MOST_NODES };
    // A reference is true by what it refers to, and bit-fields are counted from the low end.
    let is_plain = machine.order == ByteOrder::Little && condition.ty.referent().is_none();
    is_plain.then(|| lowering.word(condition))?
}

struct Lowering<'a, 'b> {
    cx: &'a mut dyn Context,
    machine: Machine,
    locate: Locate<'a>,
    slots: HashMap<Slot, &'b Node>,
    budget: usize,
}

impl<'b> Lowering<'_, 'b> {
    /// The width and signedness of an integer type that fits in a word.
    fn integer(&self, ty: &Type) -> Option<(u32, bool)> {
        match self.machine.scalar(ty)? {
            Scalar::Integer { bits: bits @ (8 | 16 | 32 | 64), signed } => Some((bits, signed)),
            _ => None,
        }
    }

    fn word(&mut self, node: &'b Node) -> Option<Term> {
        let (bits, signed) = self.integer(&node.ty)?;
        let raw = match self.place(node)? {
            Whereabouts::Memory(address) => Term::Load(address.into(), (bits / 8) as u8),
            Whereabouts::Word(word) => word,
        };
        Some(extend(raw, bits, signed))
    }

    fn address(&mut self, node: &'b Node) -> Option<Term> {
        match self.place(node)? {
            Whereabouts::Memory(address) => Some(address),
            Whereabouts::Word(_) => None,
        }
    }

    fn place(&mut self, node: &'b Node) -> Option<Whereabouts> {
        use Whereabouts::{Memory, Word};
        self.budget = self.budget.checked_sub(1)?;
        Some(match &node.op {
            Op::Constant(value) => match value.address() {
                Some(address) => Memory(Term::Constant(address.0)),
                None => Word(Term::Constant(self.integer(&node.ty).and(value.to_bits(self.cx).ok())? as u64)),
            },
            Op::Variable(variable) => (self.locate)(variable)?,
            Op::Register(view) => {
                let [(register, bytes)] = &view.parts[..] else { return None };
                // Inside a patch these two are not what the program has.
                let role = self.cx.target().registers.get(register.0)?.role;
                let is_steady =
                    !matches!(role, Some(RegisterRole::Pc | RegisterRole::Flags)) && bytes.end <= 8;
                Word(shift_down(Term::Register(is_steady.then_some(*register)?), bytes.start as u64 * 8))
            }
            Op::Local(slot) => self.place(self.slots.get(slot).copied()?)?,
            Op::Part { object, bit_offset, bit_size } => self.part(node, object, *bit_offset, *bit_size)?,
            Op::Element(array, index) => {
                let distance = binary(Operator::Multiply, self.word(index)?, Term::Constant(node.ty.size()?));
                Memory(binary(Operator::Add, self.address(array)?, distance))
            }
            Op::Deref(pointer) => Memory(self.word(pointer)?),
            Op::AddressOf(object) => Word(self.address(object)?),
            Op::Convert(operand) if node.ty.is_bool() => Word(not(not(self.word(operand)?))),
            Op::Convert(operand) => Word(self.word(operand)?),
            Op::Negate(operand) => Word(binary(Operator::Subtract, Term::Constant(0), self.word(operand)?)),
            Op::Binary(op, left, right) => Word(self.operation(*op, left, right)?),
            Op::Offset(pointer, distance) => {
                Word(binary(Operator::Add, self.word(pointer)?, self.word(distance)?))
            }
            Op::If(condition, then, otherwise) => self.choice(node, condition, then, otherwise)?,
            Op::Block(nodes) => self.block(nodes)?,
            Op::Bind(slot, value) | Op::Declare(slot, value) => {
                self.slots.insert(*slot, value);
                Word(Term::Constant(0))
            }
            // The target gives up, and the debugger finds the words.
            Op::Fail(..) => Memory(binary(Operator::DivideUnsigned, Term::Constant(0), Term::Constant(0))),
            _ => return None,
        })
    }

    fn part(
        &mut self,
        node: &Node,
        object: &'b Node,
        offset: u64,
        width: Option<u64>,
    ) -> Option<Whereabouts> {
        let (word, offset) = match (self.place(object)?, width) {
            (Whereabouts::Memory(address), None) if offset.is_multiple_of(8) => {
                return Some(Whereabouts::Memory(binary(Operator::Add, address, Term::Constant(offset / 8))));
            }
            (Whereabouts::Memory(address), Some(width)) => {
                // Reading more bytes than hold the field may fault, which only hands over to the debugger.
                let size = (offset % 8 + width).div_ceil(8).next_power_of_two();
                let address = binary(Operator::Add, address, Term::Constant(offset / 8));
                (Term::Load(address.into(), (size <= 8).then_some(size as u8)?), offset % 8)
            }
            (Whereabouts::Word(word), _) if offset + width.unwrap_or(node.ty.size()? * 8) <= 64 => {
                (word, offset)
            }
            _ => return None,
        };
        let word = shift_down(word, offset);
        Some(Whereabouts::Word(match width {
            Some(width) => {
                extend(word, u32::try_from(width).ok().filter(|&bits| bits > 0)?, self.integer(&node.ty)?.1)
            }
            None => word,
        }))
    }

    fn choice(
        &mut self,
        node: &Node,
        condition: &'b Node,
        then: &'b Node,
        otherwise: &'b Node,
    ) -> Option<Whereabouts> {
        let condition = Box::new(self.word(condition)?);
        let select = |then: Term, otherwise: Term| Term::Select(condition, then.into(), otherwise.into());
        Some(match (self.place(then)?, self.place(otherwise)?) {
            (Whereabouts::Memory(then), Whereabouts::Memory(otherwise)) => {
                Whereabouts::Memory(select(then, otherwise))
            }
            (then, otherwise) if node.ty.is_void() => {
                Whereabouts::Word(select(inner(then), inner(otherwise)))
            }
            _ => Whereabouts::Word(select(self.word(then)?, self.word(otherwise)?)),
        })
    }

    /// The earlier nodes yield nothing, but may fail, as a check of an index does.
    fn block(&mut self, nodes: &'b [Node]) -> Option<Whereabouts> {
        let Some((last, earlier)) = nodes.split_last() else {
            return Some(Whereabouts::Word(Term::Constant(0)));
        };
        let mut checks = Term::Constant(0);
        for node in earlier {
            checks = binary(Operator::And, checks, inner(self.place(node)?));
        }
        Some(self.place(last)?.map(|result| binary(Operator::Or, checks, result)))
    }

    fn operation(&mut self, op: BinaryOp, left: &'b Node, right: &'b Node) -> Option<Term> {
        use Operator::*;
        let signed = self.integer(&left.ty)?.1;
        let (left, right) = (self.word(left)?, self.word(right)?);
        let by_sign = |if_signed, if_unsigned| if signed { if_signed } else { if_unsigned };
        let less = by_sign(LessSigned, LessUnsigned);
        let operator = match op {
            BinaryOp::Add => Add,
            BinaryOp::Sub => Subtract,
            BinaryOp::Mul => Multiply,
            BinaryOp::Div => by_sign(DivideSigned, DivideUnsigned),
            BinaryOp::Rem => by_sign(RemainderSigned, RemainderUnsigned),
            BinaryOp::BitAnd => And,
            BinaryOp::BitOr => Or,
            BinaryOp::BitXor => Xor,
            BinaryOp::Eq => Equal,
            BinaryOp::Lt => less,
            BinaryOp::Ne => return Some(not(binary(Equal, left, right))),
            BinaryOp::Gt => return Some(binary(less, right, left)),
            BinaryOp::Le => return Some(not(binary(less, right, left))),
            BinaryOp::Ge => return Some(not(binary(less, left, right))),
            BinaryOp::Shl | BinaryOp::Shr => {
                let operator = if op == BinaryOp::Shl {
                    ShiftLeft
                } else {
                    by_sign(ShiftRightSigned, ShiftRightUnsigned)
                };
                // A count past the width of a word is left to the debugger.
                let fits = binary(LessUnsigned, right.clone(), Term::Constant(64));
                self.budget /= 2;
                return Some(binary(operator, left, binary(DivideUnsigned, right, fits)));
            }
        };
        Some(binary(operator, left, right))
    }
}

fn inner(place: Whereabouts) -> Term {
    let (Whereabouts::Memory(term) | Whereabouts::Word(term)) = place;
    term
}

fn binary(operator: Operator, left: Term, right: Term) -> Term {
    Term::Binary(operator, left.into(), right.into())
}

fn not(term: Term) -> Term {
    binary(Operator::Equal, term, Term::Constant(0))
}

fn shift_down(word: Term, bits: u64) -> Term {
    if bits == 0 { word } else { binary(Operator::ShiftRightUnsigned, word, Term::Constant(bits)) }
}

fn extend(word: Term, bits: u32, signed: bool) -> Term {
    match (bits, signed) {
        (64.., _) => word,
        (_, true) => Term::SignExtend(word.into(), bits as u8),
        (_, false) => Term::ZeroExtend(word.into(), bits as u8),
    }
}
