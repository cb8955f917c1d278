//! The typed intermediate representation.
//!
//! The checker leaves nothing of the source language in it. Names are resolved, every conversion is
//! explicit, pointers are scaled, overloads are chosen, and complex and vector arithmetic is spelled out
//! lane by lane. An executor needs to know only numbers, places and control flow.
//!
//! A node yields a *place* (something with a location: `Variable`, `Register`, `Local`, `Part`,
//! `Element`, `Deref`, or a `Constant` that is in memory) or a temporary. A place is read by whichever
//! node uses it as an operand.

use std::rc::Rc;

use scry_symbols::{Base, Type};
use scry_target_api::RegisterView;

use crate::error::Span;
use crate::syntax::ast::BinaryOp;
use crate::{Context, Result, Value, Variable};

#[derive(Clone)]
pub(crate) struct Node {
    pub op: Op,
    pub ty: Type,
    /// The text that it came from, for errors at run time.
    pub span: Option<Span>,
}

/// Names a local of the expression itself. Each is bound or declared by exactly one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slot(pub usize);

/// Work that only the debugger can do, such as searching a hash table. It changes nothing.
pub(crate) type Intrinsic = Rc<dyn Fn(&mut dyn Context, &[Value]) -> Result<Value>>;

#[derive(Clone)]
pub(crate) enum Op {
    /// A literal, or a function or object at a fixed address.
    Constant(Value),
    Variable(Variable),
    Register(RegisterView),
    /// A history entry or a convenience variable.
    Dollar(String),
    Local(Slot),

    /// A member, a base at a fixed offset, or with no offset the same bytes as another type.
    Part {
        object: Box<Node>,
        bit_offset: u64,
        bit_size: Option<u64>,
    },
    VirtualBase(Box<Node>, Base),
    /// An element of an array, which need not be in memory.
    Element(Box<Node>, Box<Node>),
    /// What a pointer or a reference leads to.
    Deref(Box<Node>),
    AddressOf(Box<Node>),
    /// The operand if it is in memory, or else a copy of it placed in the program's memory.
    InMemory(Box<Node>),

    /// From one scalar type to another.
    Convert(Box<Node>),
    Negate(Box<Node>),
    /// Both operands have one scalar type, except that a shift's count may be any integer.
    Binary(BinaryOp, Box<Node>, Box<Node>),
    /// A pointer moved by a signed number of bytes.
    Offset(Box<Node>, Box<Node>),
    /// A temporary of zeros with these parts filled in.
    Aggregate(Vec<Filling>),

    /// Stores a value of the place's type, and yields the place.
    Assign(Box<Node>, Box<Node>),
    /// Gives a convenience variable a value and that value's type.
    SetDollar(String, Box<Node>),
    /// Calls the function that the first node yields. The arguments have its parameters' types, or
    /// past those are promoted. A reference is passed as a pointer.
    Call(Box<Node>, Vec<Node>),
    /// A new object in the program, made by calling a constructor with its address and then these.
    Construct(Box<Node>, Vec<Node>),
    Intrinsic(Intrinsic, Vec<Node>),
    /// An intrinsic that always fails, so that compiled code can stop and leave the words to it.
    Fail(Intrinsic, Vec<Node>),
    /// A function that the user defined.
    Routine(Rc<Routine>),
    /// The routine whose body this is in.
    Recursion,

    /// Makes a slot another name for a place or a temporary, so that it is evaluated once.
    Bind(Slot, Box<Node>),
    /// Makes a slot a new variable that starts as a copy.
    Declare(Slot, Box<Node>),
    /// Yields what its last node does.
    Block(Vec<Node>),
    /// Chooses by whether a scalar is other than zero.
    If(Box<Node>, Box<Node>, Box<Node>),
    /// Runs `body` and then `step` until a `Break`. `Continue` skips to `step`.
    Loop {
        body: Box<Node>,
        step: Box<Node>,
    },
    Break,
    Continue,
    /// Leaves a routine with this result.
    Return(Box<Node>),
}

/// A function that the user defined. Its body uses no slots but its own.
pub(crate) struct Routine {
    pub parameters: Vec<(Slot, Type)>,
    pub result: Type,
    pub body: Node,
    /// Its definition, which is what it prints as.
    pub text: Value,
}

/// One part of an [`Op::Aggregate`].
#[derive(Clone)]
pub(crate) struct Filling {
    pub bit_offset: u64,
    pub bit_size: Option<u64>,
    pub value: Node,
}

impl Filling {
    pub(crate) fn at(offset: u64, value: Node) -> Filling {
        Filling { bit_offset: offset.saturating_mul(8), bit_size: None, value }
    }
}

impl Node {
    pub(crate) fn new(op: Op, ty: Type) -> Node {
        Node { op, ty, span: None }
    }

    pub(crate) fn constant(value: Value) -> Node {
        let ty = value.ty().clone();
        Node::new(Op::Constant(value), ty)
    }

    /// A node that yields nothing.
    pub(crate) fn statement(op: Op) -> Node {
        Node::new(op, Type::void())
    }

    pub(crate) fn block(nodes: Vec<Node>) -> Node {
        let ty = nodes.last().map_or_else(Type::void, |last| last.ty.clone());
        Node::new(Op::Block(nodes), ty)
    }

    pub(crate) fn choice(condition: Node, then: Node, otherwise: Node) -> Node {
        let ty = then.ty.clone();
        Node::new(Op::If(Box::new(condition), Box::new(then), Box::new(otherwise)), ty)
    }

    pub(crate) fn binary(op: BinaryOp, left: Node, right: Node, ty: Type) -> Node {
        Node::new(Op::Binary(op, Box::new(left), Box::new(right)), ty)
    }

    pub(crate) fn intrinsic(
        ty: Type,
        arguments: Vec<Node>,
        work: impl Fn(&mut dyn Context, &[Value]) -> Result<Value> + 'static,
    ) -> Node {
        Node::new(Op::Intrinsic(Rc::new(work), arguments), ty)
    }

    /// A node that stands where a `ty` would, and fails with the error of `complain`.
    pub(crate) fn failure(
        ty: Type,
        arguments: Vec<Node>,
        complain: impl Fn(&mut dyn Context, &[Value]) -> Result<Value> + 'static,
    ) -> Node {
        Node::new(Op::Fail(Rc::new(complain), arguments), ty)
    }

    /// The nodes directly beneath it. A routine's body is not among them.
    pub(crate) fn operands(&self) -> Vec<&Node> {
        use Op::*;
        match &self.op {
            Constant(_) | Variable(_) | Register(_) | Dollar(_) | Local(_) => Vec::new(),
            Routine(_) | Recursion | Break | Continue => Vec::new(),
            Part { object: one, .. } | VirtualBase(one, _) | Deref(one) | AddressOf(one) | InMemory(one) => {
                vec![one]
            }
            Convert(one) | Negate(one) | SetDollar(_, one) | Bind(_, one) | Declare(_, one) | Return(one) => {
                vec![one]
            }
            Element(a, b) | Binary(_, a, b) | Offset(a, b) | Assign(a, b) | Loop { body: a, step: b } => {
                vec![a, b]
            }
            If(condition, then, otherwise) => vec![condition, then, otherwise],
            Aggregate(fillings) => fillings.iter().map(|filling| &filling.value).collect(),
            Call(function, arguments) | Construct(function, arguments) => {
                std::iter::once(&**function).chain(arguments).collect()
            }
            Intrinsic(_, nodes) | Fail(_, nodes) | Block(nodes) => nodes.iter().collect(),
        }
    }

    /// Whether it is what a call has just made, so that nothing else has a claim on it.
    pub(crate) fn is_call_result(&self) -> bool {
        match &self.op {
            Op::Part { object, bit_offset: 0, .. } => {
                crate::types::same(&object.ty, &self.ty) && object.is_call_result()
            }
            Op::Block(nodes) => nodes.last().is_some_and(Node::is_call_result),
            op => matches!(op, Op::Call(..) | Op::Construct(..)),
        }
    }

    /// The same, but `const` if `is_const`.
    pub(crate) fn const_if(self, is_const: bool) -> Node {
        if is_const { Node { ty: crate::types::constant(&self.ty), ..self } } else { self }
    }

    /// Makes this the operand of `op`.
    pub(crate) fn wrap(self, op: fn(Box<Node>) -> Op, ty: Type) -> Node {
        Node::new(op(Box::new(self)), ty)
    }

    /// The part that starts `offset` bytes in.
    pub(crate) fn at(self, offset: u64, ty: Type) -> Node {
        Node::new(Op::Part { object: Box::new(self), bit_offset: offset.wrapping_mul(8), bit_size: None }, ty)
    }

    pub(crate) fn field(self, field: &scry_symbols::Field) -> Node {
        let op = Op::Part { object: Box::new(self), bit_offset: field.bit_offset, bit_size: field.bit_size };
        Node::new(op, field.ty.clone())
    }
}
