//! Runs the IR in the debugger. It needs no code to run in the program, so it serves dumps too.

use std::collections::HashMap;

use crate::error::bail;
use crate::ir::{Filling, Node, Op, Slot};
use crate::types::{Machine, TypeExt};
use crate::value::number::Number;
use crate::value::storage::SIZE_LIMIT;
use crate::{Context, Error, ErrorKind, Result, Value};

/// Why a node yielded no value.
enum Exit {
    Break,
    Continue,
    Error(Error),
}

impl From<Error> for Exit {
    fn from(error: Error) -> Exit {
        Exit::Error(error)
    }
}

type Outcome<T> = std::result::Result<T, Exit>;

pub(crate) struct Interpreter<'a> {
    cx: &'a mut dyn Context,
    machine: Machine,
    /// Whether to refuse to change the program or the debugger's variables.
    pure: bool,
    slots: HashMap<Slot, Value>,
    /// Whether a value that lives in a register has been used.
    pub read_registers: bool,
}

impl<'a> Interpreter<'a> {
    pub(crate) fn new(cx: &'a mut dyn Context, pure: bool) -> Self {
        Interpreter { machine: Machine::of(cx), cx, pure, slots: HashMap::new(), read_registers: false }
    }

    pub(crate) fn run(&mut self, node: &Node) -> Result<Value> {
        match self.eval(node) {
            Ok(value) => Ok(value),
            Err(Exit::Error(error)) => Err(error),
            Err(Exit::Break | Exit::Continue) => bail!("There is no loop to leave."),
        }
    }

    fn eval(&mut self, node: &Node) -> Outcome<Value> {
        let outcome = match &node.op {
            Op::Block(_) | Op::If(..) | Op::Loop { .. } | Op::Break | Op::Continue => self.control(node),
            Op::Assign(..) | Op::SetDollar(..) | Op::Call(..) | Op::InMemory(_) => self.effect(node),
            Op::Convert(_) | Op::Negate(_) | Op::Binary(..) | Op::Offset(..) => self.arithmetic(node),
            _ => self.place(node),
        };
        outcome.map_err(|exit| match (exit, &node.span) {
            (Exit::Error(error), Some(span)) => Exit::Error(error.at(span)),
            (exit, _) => exit,
        })
    }

    fn number(&mut self, node: &Node) -> Outcome<Number> {
        let value = self.eval(node)?;
        Ok(value.number(self.cx).map_err(|error| match &node.span {
            Some(span) => error.at(span),
            None => error,
        })?)
    }

    fn integer(&mut self, node: &Node) -> Outcome<i128> {
        Ok(self.eval(node)?.to_integer(self.cx)?)
    }

    fn all(&mut self, nodes: &[Node]) -> Outcome<Vec<Value>> {
        nodes.iter().map(|node| self.eval(node)).collect()
    }

    fn place(&mut self, node: &Node) -> Outcome<Value> {
        let ty = node.ty.clone();
        let value = match &node.op {
            Op::Constant(value) => value.clone(),
            Op::Variable(variable) => self.cx.variable_value(variable)?,
            Op::Register(view) => Value::of_register(self.cx, ty, view)?,
            Op::Dollar(name) => self.cx.dollar(name)?,
            Op::Local(slot) => self.slots.get(slot).cloned().ok_or_else(|| {
                Error::new("The type of this expression depends on a value that is not known until it runs.")
            })?,
            Op::Part { object, bit_offset, bit_size } => self.eval(object)?.part(ty, *bit_offset, *bit_size),
            Op::VirtualBase(object, base) => self.eval(object)?.base(self.cx, base)?,
            Op::Element(array, index) => self.eval(array)?.element(self.integer(index)?)?.with_type(ty),
            Op::Deref(pointer) => self.eval(pointer)?.deref_as(self.cx, ty)?,
            Op::AddressOf(object) => {
                Value::integer(self.machine, ty, self.eval(object)?.address_in_memory()?.0.into())
            }
            Op::Aggregate(fillings) => self.aggregate(node, fillings)?,
            Op::Intrinsic(work, arguments) => {
                let arguments = self.all(arguments)?;
                work(self.cx, &arguments)?
            }
            Op::Bind(slot, value) | Op::Declare(slot, value) => {
                let value = self.eval(value)?;
                let value = if matches!(node.op, Op::Bind(..)) { value } else { self.copy(&value)? };
                self.slots.insert(*slot, value);
                Value::void()
            }
            _ => unreachable!("`eval` sends other nodes elsewhere"),
        };
        self.read_registers |= value.is_in_register();
        Ok(value)
    }

    /// A variable that shares nothing with `value`, not even its address.
    fn copy(&mut self, value: &Value) -> Result<Value> {
        Value::from_bytes(value.ty().clone(), value.bytes(self.cx)?).to_variable(self.cx)
    }

    fn aggregate(&mut self, node: &Node, fillings: &[Filling]) -> Outcome<Value> {
        let size = node.ty.known_size()?;
        if size > SIZE_LIMIT {
            return Err(Error::new(format!("A temporary cannot be larger than {SIZE_LIMIT} bytes.")).into());
        }
        let whole = Value::from_bytes(node.ty.clone(), vec![0; size as usize]).to_variable(self.cx)?;
        for filling in fillings {
            let bytes = self.eval(&filling.value)?.bytes(self.cx)?;
            if !bytes.is_empty() {
                whole
                    .part(filling.value.ty.clone(), filling.bit_offset, filling.bit_size)
                    .store(self.cx, &bytes)?;
            }
        }
        Ok(whole.frozen(self.cx)?)
    }

    fn arithmetic(&mut self, node: &Node) -> Outcome<Value> {
        let number = match &node.op {
            Op::Convert(operand) => {
                let value = self.eval(operand)?;
                match value.implicit_target() {
                    Some(_) if node.ty.pointee().is_some() => return Ok(value.with_type(node.ty.clone())),
                    _ => value.number(self.cx)?,
                }
            }
            Op::Negate(operand) => self.number(operand)?.negated(),
            Op::Binary(op, left, right) => self.number(left)?.apply(*op, self.number(right)?)?,
            Op::Offset(pointer, distance) => {
                let (pointer, distance) = (self.eval(pointer)?, self.integer(distance)?);
                if let Some(target) = pointer.implicit_target() {
                    let moved = target.at(distance as u64, target.ty().clone());
                    return Ok(Value::implicit_pointer(node.ty.clone(), moved));
                }
                Number::Integer {
                    value: pointer.to_bits(self.cx)?.wrapping_add_signed(distance),
                    signed: false,
                }
            }
            _ => unreachable!("`eval` sends other nodes elsewhere"),
        };
        Ok(Value::from_number(self.machine, &node.ty, number)?)
    }

    fn permit_effect(&self) -> Result<()> {
        let refusal = || {
            Error::of_kind(
                ErrorKind::SideEffect,
                "The expression has side effects, which are not allowed here.",
            )
        };
        if self.pure { Err(refusal()) } else { Ok(()) }
    }

    fn effect(&mut self, node: &Node) -> Outcome<Value> {
        Ok(match &node.op {
            Op::Assign(place, value) => {
                self.permit_effect()?;
                let bytes = self.eval(value)?.bytes(self.cx)?;
                let place = self.eval(place)?;
                place.store(self.cx, &bytes)?;
                place
            }
            Op::SetDollar(name, value) => {
                self.permit_effect()?;
                let value = self.eval(value)?.to_variable(self.cx)?;
                self.cx.set_dollar(name, value.clone())?;
                value
            }
            Op::InMemory(value) => {
                let value = self.eval(value)?;
                if value.address().is_some() {
                    return Ok(value);
                }
                self.permit_effect()?;
                let bytes = value.bytes(self.cx)?;
                let address = self.cx.allocate(bytes.len() as u64)?;
                self.cx.write_memory(address, &bytes)?;
                Value::in_memory(node.ty.clone(), address)
            }
            Op::Call(function, arguments) => {
                self.permit_effect()?;
                let (function, _arguments) = (self.eval(function)?, self.all(arguments)?);
                let address = function.address_in_memory()?;
                return Err(
                    Error::new(format!("Cannot call the function at {address} on this target.")).into()
                );
            }
            _ => unreachable!("`eval` sends other nodes elsewhere"),
        })
    }

    fn control(&mut self, node: &Node) -> Outcome<Value> {
        match &node.op {
            Op::Block(nodes) => nodes.iter().try_fold(Value::void(), |_, node| self.eval(node)),
            Op::If(condition, then, otherwise) => {
                let holds = self.eval(condition)?.truth(self.cx)?;
                let value = self.eval(if holds { then } else { otherwise })?;
                Ok(if node.ty.is_void() { Value::void() } else { value })
            }
            Op::Loop { body, step } => {
                while !self.cx.cancelled() {
                    let pass = match self.eval(body) {
                        Ok(_) | Err(Exit::Continue) => self.eval(step),
                        exit => exit,
                    };
                    match pass {
                        Err(Exit::Break) => return Ok(Value::void()),
                        pass => pass?,
                    };
                }
                Err(Error::cancelled().into())
            }
            Op::Break => Err(Exit::Break),
            _ => Err(Exit::Continue),
        }
    }
}
