//! Runs the IR in the debugger. It needs no code to run in the program, so it serves dumps too.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use scry_symbols::{Language, Type};

use crate::abi::{self, Argument};
use crate::error::bail;
use crate::ir::{Filling, Node, Op, Routine, Slot};
use crate::ownership::copies_an_owner;
use crate::survey::Survey;
use crate::types::{Machine, TypeExt};
use crate::value::number::Number;
use crate::value::storage::SIZE_LIMIT;
use crate::{Context, Error, ErrorKind, Result, Value};

/// How many nodes may be under way at once, each of which takes room on the debugger's own stack.
const DEPTH_LIMIT: usize = 1000;

/// Why a node yielded no value.
enum Exit {
    Break,
    Continue,
    Return(Value),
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
    /// The locals that must be in the program's memory.
    addressed: HashSet<Slot>,
    routine: Option<Rc<Routine>>,
    depth: usize,
    /// It gives up when this many loops have gone round or routines been called.
    pub fuel: u64,
    /// Whether a value that lives in a register has been used.
    pub read_registers: bool,
}

impl<'a> Interpreter<'a> {
    pub(crate) fn new(cx: &'a mut dyn Context, pure: bool) -> Self {
        Interpreter {
            machine: cx.machine(),
            cx,
            pure,
            slots: HashMap::new(),
            addressed: HashSet::new(),
            routine: None,
            depth: 0,
            fuel: u64::MAX,
            read_registers: false,
        }
    }

    /// Readies it for IR that may take the addresses of its own locals.
    pub(crate) fn knowing(self, survey: &Survey) -> Self {
        Interpreter { addressed: survey.addressed.clone(), ..self }
    }

    pub(crate) fn run(&mut self, node: &Node) -> Result<Value> {
        match self.eval(node) {
            Ok(value) => Ok(value),
            Err(Exit::Error(error)) => Err(error),
            Err(_) => bail!("There is no loop or function to leave."),
        }
    }

    fn eval(&mut self, node: &Node) -> Outcome<Value> {
        self.depth += 1;
        let outcome = match &node.op {
            Op::Block(_) | Op::If(..) | Op::Loop { .. } | Op::Break | Op::Continue | Op::Return(_) => {
                self.control(node)
            }
            Op::Call(function, arguments) if matches!(function.op, Op::Routine(_) | Op::Recursion) => {
                self.call_routine(function, arguments)
            }
            Op::Assign(..) | Op::SetDollar(..) | Op::Call(..) | Op::Construct(..) | Op::InMemory(_) => {
                self.effect(node)
            }
            Op::Convert(_) | Op::Negate(_) | Op::Binary(..) | Op::Offset(..) => self.arithmetic(node),
            _ => self.place(node),
        };
        self.depth -= 1;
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
            Op::Routine(_) | Op::Recursion => self.routine_of(node)?.text.clone(),
            Op::AddressOf(object) if matches!(object.op, Op::Routine(_) | Op::Recursion) => {
                return Err(Error::new("A $ function has an address only when it is compiled.").into());
            }
            Op::AddressOf(object) => {
                let address = self.eval(object)?.address_in_memory()?;
                let is_code = object.ty.signature().is_some();
                let pointer = if is_code { self.cx.function_pointer(address) } else { address };
                Value::integer(self.machine, ty, pointer.0.into())
            }
            Op::Aggregate(fillings) => self.aggregate(node, fillings)?,
            Op::Intrinsic(work, arguments) | Op::Fail(work, arguments) => {
                let arguments = self.all(arguments)?;
                work(self.cx, &arguments)?
            }
            Op::Bind(slot, value) | Op::Declare(slot, value) => {
                let value = self.eval(value)?;
                let value =
                    if matches!(node.op, Op::Bind(..)) { value } else { self.variable(*slot, &value)? };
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

    /// The variable for a slot, starting as a copy of `value`.
    fn variable(&mut self, slot: Slot, value: &Value) -> Result<Value> {
        if self.pure || !self.addressed.contains(&slot) || self.cx.runner().is_err() {
            return self.copy(value);
        }
        // A declaration in a loop keeps its place.
        match self.slots.get(&slot).cloned() {
            Some(place) => {
                value.bytes(self.cx).and_then(|bytes| place.store(self.cx, &bytes)).map(|()| place)
            }
            None => value.copied_to_program(self.cx),
        }
    }

    fn may_go_on(&mut self) -> bool {
        self.fuel = self.fuel.saturating_sub(1);
        self.fuel > 0 && !self.cx.cancelled()
    }

    fn routine_of(&self, node: &Node) -> Result<Rc<Routine>> {
        let routine = if let Op::Routine(routine) = &node.op { Some(routine) } else { self.routine.as_ref() };
        routine.cloned().ok_or_else(|| Error::new("The function is not running."))
    }

    fn call_routine(&mut self, function: &Node, arguments: &[Node]) -> Outcome<Value> {
        let routine = self.routine_of(function)?;
        if !self.may_go_on() {
            return Err(Error::cancelled().into());
        } else if self.depth > DEPTH_LIMIT {
            return Err(Error::new("The $ functions recurse too deeply for the interpreter.").into());
        }
        let arguments: Vec<_> =
            arguments.iter().map(|node| Ok(self.argument(node)?.value)).collect::<Outcome<_>>()?;
        let outer = (std::mem::take(&mut self.slots), self.routine.replace(Rc::clone(&routine)));
        let outcome = self.run_routine(&routine, &arguments);
        (self.slots, self.routine) = outer;
        // The place of an error is in the function's text, which the user may not have just typed.
        Ok(outcome.map_err(Error::unplaced)?)
    }

    fn run_routine(&mut self, routine: &Routine, arguments: &[Value]) -> Result<Value> {
        for ((slot, _), argument) in routine.parameters.iter().zip(arguments) {
            let parameter = self.variable(*slot, argument)?;
            self.slots.insert(*slot, parameter);
        }
        match self.eval(&routine.body) {
            Err(Exit::Return(value)) if !value.is_void() => {
                Ok(Value::from_bytes(routine.result.clone(), value.bytes(self.cx)?))
            }
            Err(Exit::Error(error)) => Err(error),
            _ => Ok(Value::void()),
        }
    }

    /// An argument as it is now. A later one may change what it was read from.
    fn argument(&mut self, node: &Node) -> Outcome<Argument> {
        let value = self.eval(node)?;
        let value = if self.machine.scalar(&node.ty).is_some() { self.copy(&value)? } else { value };
        let is_written_out = node.ty.language() == Language::Rust
            && value.address().is_none()
            && !copies_an_owner(self.cx, node);
        Ok(Argument { value, is_temporary: node.is_call_result() || is_written_out })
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
                // A register need not give back what it was given, and reading it may act.
                if place.is_harmless(self.cx) { place } else { Value::from_bytes(place.ty().clone(), bytes) }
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
                value.with_type(node.ty.clone()).copied_to_program(self.cx)?
            }
            Op::Call(function, arguments) => {
                self.permit_effect()?;
                let code = self.eval(function)?.with_type(function.ty.clone());
                let arguments: Vec<_> =
                    arguments.iter().map(|node| self.argument(node)).collect::<Outcome<_>>()?;
                abi::invoke(self.cx, &code, &arguments, &node.ty)?
            }
            Op::Construct(function, nodes) => {
                self.permit_effect()?;
                let (code, address) = (self.eval(function)?, self.cx.allocate(node.ty.known_size()?)?);
                let mut arguments =
                    vec![Argument { value: Value::pointer(self.cx, address), is_temporary: true }];
                for node in nodes {
                    arguments.push(self.argument(node)?);
                }
                abi::invoke(self.cx, &code, &arguments, &Type::void())?;
                Value::in_memory(node.ty.clone(), address)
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
                while self.may_go_on() {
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
            Op::Return(value) => Err(Exit::Return(self.eval(value)?)),
            Op::Break => Err(Exit::Break),
            _ => Err(Exit::Continue),
        }
    }
}
