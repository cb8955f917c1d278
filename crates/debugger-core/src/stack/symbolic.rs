//! Registers and memory as a path of instructions leaves them, in symbols in place of numbers.

use crate::arch::{Architecture, Effect};

/// A number, in terms of the registers and memory at the start of the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value {
    Unknown,
    Number(i64),
    /// A register plus an offset.
    Sum(u16, i64),
    /// The memory at a register plus an offset.
    Contents(u16, i64),
}

/// What a path has changed.
#[derive(Clone, Default)]
pub(super) struct State {
    registers: Vec<(u16, Value)>,
    memory: Vec<((u16, i64), Value)>,
}

fn get<K: PartialEq>(table: &[(K, Value)], key: K) -> Option<Value> {
    table.iter().find(|(other, _)| *other == key).map(|&(_, value)| value)
}

fn put<K: PartialEq>(table: &mut Vec<(K, Value)>, key: K, value: Value) {
    table.retain(|(other, _)| *other != key);
    table.push((key, value));
}

impl State {
    pub(super) fn register(&self, number: u16) -> Value {
        get(&self.registers, number).unwrap_or(Value::Sum(number, 0))
    }

    pub(super) fn address(&self, base: u16, offset: i64) -> Option<(u16, i64)> {
        match self.register(base) {
            Value::Sum(origin, start) => Some((origin, start.wrapping_add(offset))),
            _ => None,
        }
    }

    fn sum(&self, base: u16, offset: i64) -> Value {
        match self.register(base) {
            Value::Number(number) => Value::Number(number.wrapping_add(offset)),
            Value::Sum(origin, start) => Value::Sum(origin, start.wrapping_add(offset)),
            Value::Unknown | Value::Contents(..) => Value::Unknown,
        }
    }

    pub(super) fn load(&self, base: u16, offset: i64) -> Value {
        self.address(base, offset).map_or(Value::Unknown, |address| {
            get(&self.memory, address).unwrap_or(Value::Contents(address.0, address.1))
        })
    }

    pub(super) fn apply(&mut self, effect: Effect) {
        let (register, value) = match effect {
            Effect::Set { register, base, offset: 0 } => (register, self.register(base)),
            Effect::Set { register, base, offset } => (register, self.sum(base, offset)),
            Effect::Add { register, base, other, subtracts } => match self.register(other) {
                Value::Number(amount) if subtracts => (register, self.sum(base, amount.wrapping_neg())),
                Value::Number(amount) => (register, self.sum(base, amount)),
                _ => (register, Value::Unknown),
            },
            Effect::Constant { register, value } => (register, Value::Number(value)),
            Effect::Load { register, base, offset } => (register, self.load(base, offset)),
            Effect::Clobber(register) => (register, Value::Unknown),
            Effect::Store { register, base, offset } => {
                if let Some(address) = self.address(base, offset) {
                    let value = self.register(register);
                    put(&mut self.memory, address, value);
                }
                return;
            }
        };
        put(&mut self.registers, register, value);
    }

    /// Whether the link register has been taken off the stack, as only an epilogue does.
    pub(super) fn has_popped_link(&self, arch: &Architecture) -> bool {
        match (arch.link_register.map(|link| self.register(link)), self.address(arch.stack_pointer, 0)) {
            (Some(Value::Contents(base, slot)), Some((origin, top))) => base == origin && slot < top,
            _ => false,
        }
    }

    /// Where the path first stored the value that `register` started with.
    pub(super) fn saved_at(&self, register: u16) -> Option<(u16, i64)> {
        self.memory.iter().find(|(_, value)| *value == Value::Sum(register, 0)).map(|&(address, _)| address)
    }
}
