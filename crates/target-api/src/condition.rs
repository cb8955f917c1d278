//! Breakpoint conditions in a form that needs no symbols, so that the target can test them itself.

use crate::RegisterId;

/// A computation on 64-bit words, with no side effects and no loops. As a condition it holds unless it is 0.
///
/// One that cannot be finished, by a bad address or a division by zero, counts as holding. The caller
/// then finds out why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Term {
    /// This number.
    Constant(u64),
    /// An integer register, as it is when the thread reaches the breakpoint.
    Register(RegisterId),
    /// The unsigned integer of 1, 2, 4 or 8 bytes at an address.
    Load(Box<Term>, u8),
    /// The low bits of a word, of which there are 1 to 63, with the top one repeated.
    SignExtend(Box<Term>, u8),
    /// The same with zeros above them.
    ZeroExtend(Box<Term>, u8),
    /// An operation on two words, the left one first.
    Binary(Operator, Box<Term>, Box<Term>),
    /// The second unless the first is 0, and otherwise the third. The other is not evaluated.
    Select(Box<Term>, Box<Term>, Box<Term>),
}

/// An operation on two words. Arithmetic wraps, a shift is by less than 64, and a comparison gives 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    DivideSigned,
    DivideUnsigned,
    RemainderSigned,
    RemainderUnsigned,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRightSigned,
    ShiftRightUnsigned,
    Equal,
    LessSigned,
    LessUnsigned,
}
