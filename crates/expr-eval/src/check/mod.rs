//! The checker: gives names their meaning and lowers the syntax tree to typed IR.
//!
//! Most types follow from the text. A few follow from values: the live variant of a Rust enum, an
//! object's dynamic type, the length of `array@count`. For those the checker *peeks*, running the part
//! that it has lowered so far with side effects refused. IR that rests on a peek is right for now only,
//! so its [`Program`](crate::Program) is checked again at each run.

mod access;
mod builtins;
mod callees;
mod calls;
mod classes;
mod coerce;
mod constructors;
mod convert;
mod lanes;
mod literals;
mod methods;
mod names;
mod operators;
mod overflow;
mod overloads;
mod routines;
mod rust;
mod statements;
mod type_names;
mod variants;

use std::collections::HashMap;

use scry_symbols::{Language, Type};

use crate::error::bail;
use crate::interpret::Interpreter;
use crate::ir::{Node, Op, Slot};
use crate::syntax::ast::{Expr, ExprKind, Name, TypeOrExpr};
use crate::syntax::{Classifier, Dialect, NameClass};
use crate::types::{self, Machine, TypeExt};
use crate::{Binding, Context, Reach, Result, Value};

/// An argument may be lowered once for each use that it is tried for, which multiplies as calls nest.
const WORK_LIMIT: usize = 200_000;

pub(crate) struct Checker<'a> {
    pub cx: &'a mut dyn Context,
    pub machine: Machine,
    pub dialect: Dialect,
    /// Whether the IR rests on a value that may change.
    pub peeked: bool,
    /// Whether the IR names a local or a register.
    pub uses_frame: bool,
    /// The variables that statements have declared, outermost first.
    locals: Vec<(String, Node)>,
    /// The types that the expression itself gives to convenience variables.
    dollars: HashMap<String, Type>,
    routines: routines::Routines,
    slot_count: usize,
    /// How many more parts of the tree may be lowered.
    budget: usize,
    loop_depth: usize,
}

pub(crate) fn dialect_of(language: Language) -> Dialect {
    match language {
        Language::Cpp => Dialect::Cpp,
        Language::Rust => Dialect::Rust,
        _ => Dialect::C,
    }
}

impl<'a> Checker<'a> {
    pub(crate) fn new(cx: &'a mut dyn Context) -> Self {
        Checker {
            machine: cx.machine(),
            dialect: dialect_of(cx.language()),
            cx,
            peeked: false,
            uses_frame: false,
            locals: Vec::new(),
            dollars: HashMap::new(),
            routines: routines::Routines::default(),
            slot_count: 0,
            budget: WORK_LIMIT,
            loop_depth: 0,
        }
    }

    pub(crate) fn is_rust(&self) -> bool {
        self.dialect == Dialect::Rust
    }

    /// Reads `text` with one of the parsers in [`crate::syntax`].
    pub(crate) fn parse<T>(
        &mut self,
        text: &str,
        parser: fn(&str, Dialect, Classifier<'_>) -> Result<T>,
    ) -> Result<T> {
        let (dialect, uses_frame) = (self.dialect, self.uses_frame);
        let tree = parser(text, dialect, &mut |name| self.classify(name));
        self.uses_frame = uses_frame;
        tree
    }

    /// Answers the parser. The cheap places are searched first.
    fn classify(&mut self, name: &str) -> NameClass {
        if matches!(self.nearby(name), Ok(Some(names::Meaning::Value(_))))
            || self.named_constant(name).is_some()
        {
            return NameClass::Variable;
        }
        if self.machine.c_type(name).is_some() {
            return NameClass::Type;
        }
        match self.cx.lookup(name, Reach::Enclosing).unwrap_or_default().first() {
            Some(Binding::Function(_)) if !self.names_constructor(name) => NameClass::Function,
            Some(Binding::Variable(_) | Binding::Value(_)) => NameClass::Variable,
            _ if matches!(
                self.find_type(&Name { path: name.to_owned(), global: false, within: None }, None),
                Ok(Some(_))
            ) =>
            {
                NameClass::Type
            }
            _ => NameClass::Unknown,
        }
    }

    pub(crate) fn expression(&mut self, expr: &Expr) -> Result<Node> {
        self.expecting(expr, None)
    }

    /// Lowers `expr`. The type that its use wants settles what a list, a Rust number or a variant means.
    fn expecting(&mut self, expr: &Expr, wanted: Option<&Type>) -> Result<Node> {
        self.budget =
            self.budget.checked_sub(1).ok_or_else(|| crate::Error::new("The expression is too complex."))?;
        if self.cx.cancelled() {
            return Err(crate::Error::cancelled());
        }
        let mut node = self.lower(expr, wanted).map_err(|error| error.at(&expr.span))?;
        node.span = Some(expr.span.clone());
        Ok(node)
    }

    /// Lowers `expr` and converts it as an assignment does.
    pub(crate) fn converted(&mut self, expr: &Expr, ty: &Type) -> Result<Node> {
        let node = self.expecting(expr, Some(ty))?;
        self.convert(node, ty).map_err(|error| error.at(&expr.span))
    }

    /// The same, but in Rust only as far as Rust would.
    pub(crate) fn coerced(&mut self, expr: &Expr, ty: &Type) -> Result<Node> {
        let node = self.expecting(expr, Some(ty))?;
        self.coerce(node, ty).map_err(|error| error.at(&expr.span))
    }

    fn lower(&mut self, expr: &Expr, wanted: Option<&Type>) -> Result<Node> {
        if let Some(node) = self.variant_constructor(expr, wanted)? {
            return Ok(node);
        }
        match &expr.kind {
            ExprKind::Literal(literal) => self.literal(literal, wanted),
            ExprKind::Name(name) => self.name(name, wanted),
            ExprKind::Dollar(name) => self.dollar(name),
            ExprKind::Entry(name) => self.entry_value(name),
            ExprKind::Unary(op, operand) => self.unary(*op, operand, wanted),
            ExprKind::Binary(op, left, right) => self.binary_expression(*op, left, right),
            ExprKind::And(left, right) => self.logical(true, left, right),
            ExprKind::Or(left, right) => self.logical(false, left, right),
            ExprKind::Assign(op, target, value) => self.assignment(*op, target, value),
            ExprKind::Step { op, postfix, target } => self.step(*op, *postfix, target),
            ExprKind::Conditional(condition, then, otherwise) => self.conditional(condition, then, otherwise),
            ExprKind::Comma(first, second) => self.sequence(first, second),
            ExprKind::Member { object, arrow, name, name_span } => {
                self.member_value(object, *arrow, name, name_span)
            }
            ExprKind::ThroughMember(object, pointer) => self.through_member(object, pointer),
            ExprKind::Index(object, index) => self.subscript(object, index),
            ExprKind::Slice { object, start, end, inclusive } => self.slice(object, [start, end], *inclusive),
            ExprKind::Call(function, arguments) => self.call(function, arguments, None),
            ExprKind::Cast(kind, ty, operand) => self.cast_expression(*kind, ty, operand),
            ExprKind::ObjectAt(ty, address) => self.object_at(ty, address),
            ExprKind::Repeat(first, count) => self.repeat(first, count),
            ExprKind::SizeOf(operand) => self.measure(operand, size_of),
            ExprKind::AlignOf(operand) => {
                let machine = self.machine;
                self.measure(operand, |ty| Ok(machine.alignment(ty)))
            }
            ExprKind::List(items) => self.list(items, wanted),
            ExprKind::Filled(value, count) => self.filled(value, count, wanted),
            ExprKind::Tuple(items) => self.tuple(items, wanted),
            ExprKind::Record(name, fields) => self.record(name, fields, &expr.span),
        }
    }

    fn sequence(&mut self, first: &Expr, second: &Expr) -> Result<Node> {
        Ok(Node::block(vec![self.expression(first)?, self.expression(second)?]))
    }

    fn measure(&mut self, operand: &TypeOrExpr, measure: impl Fn(&Type) -> Result<u64>) -> Result<Node> {
        let (ty, _) = self.type_of(operand)?;
        let ty = types::completed(self.cx, ty.referent().unwrap_or(&ty));
        Ok(self.size_constant(measure(&ty)?))
    }

    /// The value that `node` has now.
    pub(crate) fn peek(&mut self, node: &Node) -> Result<Value> {
        self.peeked |= !matches!(&node.op, Op::Constant(value) if value.address().is_none());
        Interpreter::new(self.cx, true).run(node)
    }

    /// The value that a count has now.
    fn count(&mut self, expr: &Expr) -> Result<u64> {
        let node = self.expression(expr)?;
        let node = self.integer_operand(node)?;
        match u64::try_from(self.peek(&node)?.to_integer(self.cx)?) {
            Ok(count) => Ok(count),
            Err(_) => bail!("A length cannot be negative."),
        }
    }

    /// Host work whose type is known only by doing it.
    fn computed(
        &mut self,
        arguments: Vec<Node>,
        work: impl Fn(&mut dyn Context, &[Value]) -> Result<Value> + 'static,
    ) -> Result<Node> {
        let mut node = Node::intrinsic(Type::void(), arguments, work);
        node.ty = self.peek(&node)?.ty().clone();
        Ok(node)
    }

    fn slot(&mut self) -> Slot {
        self.slot_count += 1;
        Slot(self.slot_count - 1)
    }

    /// Evaluates `node` once, and lets `body` use the result any number of times.
    pub(crate) fn sharing(
        &mut self,
        node: Node,
        body: impl FnOnce(&mut Self, Node) -> Result<Node>,
    ) -> Result<Node> {
        if matches!(node.op, Op::Constant(_) | Op::Local(_) | Op::Variable(_)) {
            return body(self, node);
        }
        let slot = self.slot();
        let result = body(self, Node::new(Op::Local(slot), node.ty.clone()))?;
        Ok(Node::block(vec![Node::statement(Op::Bind(slot, Box::new(node))), result]))
    }

    pub(crate) fn integer(&self, ty: &Type, value: i128) -> Node {
        Node::constant(Value::integer(self.machine, ty.clone(), value as u128))
    }

    /// C's name or Rust's, as the language asks.
    fn either(&self, c: &'static str, rust: &'static str) -> Type {
        self.machine.named(if self.is_rust() { rust } else { c })
    }

    pub(crate) fn size_type(&self) -> Type {
        if self.is_rust() { self.machine.named("usize") } else { self.machine.word(false) }
    }

    fn size_constant(&self, size: u64) -> Node {
        self.integer(&self.size_type(), size.into())
    }

    /// The type of a comparison.
    pub(crate) fn truth_type(&self) -> Type {
        self.machine.named(if self.dialect == Dialect::C { "int" } else { "bool" })
    }

    /// Host work that answers yes or no.
    pub(crate) fn predicate(
        &self,
        arguments: Vec<Node>,
        test: impl Fn(&mut dyn Context, &[Value]) -> Result<bool> + 'static,
    ) -> Node {
        let (machine, ty) = (self.machine, self.truth_type());
        Node::intrinsic(ty.clone(), arguments, move |cx, values| {
            Ok(Value::integer(machine, ty.clone(), test(cx, values)?.into()))
        })
    }
}

/// As in GNU C, `void` and functions take one byte.
fn size_of(ty: &Type) -> Result<u64> {
    if ty.is_void() || ty.signature().is_some() { Ok(1) } else { ty.known_size() }
}
