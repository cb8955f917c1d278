//! Where values are while compiled code runs: finding, reading and writing them.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use cranelift_frontend::Variable;
use scry_symbols::Type;
use scry_target_api::LoadAddress;

use super::control::Lowering;
use super::unit::Source;
use crate::error::bail;
use crate::ir::{Filling, Node, Op, Slot};
use crate::types::TypeExt;
use crate::{Result, Value};

/// What a node yields.
#[derive(Clone, Copy)]
pub(super) enum Place {
    /// No value, because it is void or because control never gets here.
    Nowhere,
    Number(clif::Value),
    /// A local number whose address is never taken.
    Variable(Variable),
    Memory(Memory),
}

/// Whose some memory is, which decides what may be done with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Program,
    /// A variable of the expression's, or the capture of a `$` variable.
    Local,
    /// The capture of something that has no address.
    Register,
    /// A value that cannot be assigned to.
    Temporary,
}

#[derive(Clone, Copy)]
pub(super) struct Memory {
    pub base: clif::Value,
    pub offset: u64,
    /// For a bit-field, how many bits of its first byte come before it, and how many it has.
    pub bits: Option<(u32, u32)>,
    pub owner: Owner,
}

impl Memory {
    pub(super) fn at(base: clif::Value, owner: Owner) -> Memory {
        Memory { base, offset: 0, bits: None, owner }
    }

    pub(super) fn after(self, bytes: u64) -> Memory {
        Memory { offset: self.offset.wrapping_add(bytes), bits: None, ..self }
    }

    fn part(self, bit_offset: u64, bit_size: Option<u64>) -> Result<Memory> {
        let skipped = bit_offset % 8;
        let bits = match bit_size {
            _ if self.bits.is_some() => bail!("Compiled code cannot take a bit-field apart."),
            Some(size) if size > 0 && size <= 128 - skipped => Some((skipped as u32, size as u32)),
            None if skipped == 0 => None,
            _ => bail!("Compiled code cannot reach a bit-field of this width."),
        };
        Ok(Memory { bits, ..self.after(bit_offset / 8) })
    }
}

impl Lowering<'_, '_> {
    pub(super) fn place(&mut self, node: &Node) -> Result<Place> {
        let memory = match &node.op {
            Op::Constant(_) | Op::Dollar(_) if node.ty.is_void() => return Ok(Place::Nowhere),
            Op::Constant(value) => return self.constant(value, &node.ty),
            Op::Variable(variable) => {
                let (symbol, scope) = (&variable.symbol, variable.owner.as_ref().map(|(_, scope)| scope));
                let value = self.unit.cx.variable_value(variable)?;
                self.outside(format!("{} in {scope:?}", symbol.name), value, &node.ty)?
            }
            Op::Register(view) => {
                let value = Value::of_register(self.unit.cx, node.ty.clone(), view)?;
                self.outside(format!("{view:?}"), value, &node.ty)?
            }
            Op::Dollar(name) => self.dollar(name, &node.ty, false)?,
            Op::SetDollar(name, value) => {
                let (from, to) = (self.lower(value)?, self.dollar(name, &node.ty, true)?);
                self.assign(Place::Memory(to), from, &node.ty)?;
                let one = self.integer(types::I8, 1);
                self.store(to.after(node.ty.known_size()?), one);
                to
            }
            Op::Local(slot) => match self.slots.get(slot) {
                Some(place) => return Ok(*place),
                None => bail!("The variable is used outside its function."),
            },
            Op::Bind(slot, value) => {
                let place = self.lower(value)?;
                self.slots.insert(*slot, place);
                return Ok(Place::Nowhere);
            }
            Op::Declare(slot, value) => {
                match (&value.op, self.declare(*slot, &value.ty)?) {
                    (Op::Aggregate(fillings), Place::Memory(to)) => self.fill(to, fillings, &value.ty)?,
                    (_, to) => self.lower(value).and_then(|from| self.assign(to, from, &value.ty))?,
                }
                return Ok(Place::Nowhere);
            }
            Op::Assign(target, value) => {
                let from = self.lower(value).and_then(|from| self.settled(from, &value.ty))?;
                let to = self.lower(target)?;
                if matches!(to, Place::Number(_) | Place::Memory(Memory { owner: Owner::Temporary, .. })) {
                    bail!("Left operand of assignment is not an lvalue.");
                }
                return self.assign(to, from, &target.ty).map(|()| to);
            }
            Op::Part { object, bit_offset, bit_size } => self.object(object)?.part(*bit_offset, *bit_size)?,
            Op::Element(array, index) => self.element(array, index, &node.ty)?,
            Op::Deref(pointer) => Memory::at(self.number_as_word(pointer)?, Owner::Program),
            Op::AddressOf(object) => return self.address_of(object).map(Place::Number),
            Op::InMemory(object) => match self.object(object)? {
                memory if memory.owner == Owner::Register => Memory { owner: Owner::Local, ..memory },
                memory => memory,
            },
            Op::Aggregate(fillings) => {
                let room = self.temporary(node.ty.known_size()?);
                self.fill(room, fillings, &node.ty).map(|()| room)?
            }
            _ => bail!("Compiled code can only call a $ function, or take its address."),
        };
        Ok(Place::Memory(memory))
    }

    fn constant(&mut self, value: &Value, ty: &Type) -> Result<Place> {
        Ok(match (value.address(), self.numeric(ty)) {
            (Some(address), _) => Place::Memory(self.fixed(address, Owner::Program)),
            (None, Some(numeric)) => {
                let bits = value.to_bits(self.unit.cx)?;
                Place::Number(self.integer(numeric.ty, bits))
            }
            (None, None) => {
                let bytes = value.bytes(self.unit.cx)?;
                let address = self.unit.place_bytes(bytes)?;
                Place::Memory(self.fixed(address, Owner::Temporary))
            }
        })
    }

    /// A variable or a register of the frame. All that have one `name` share a capture.
    fn outside(&mut self, name: String, value: Value, ty: &Type) -> Result<Memory> {
        if let Some(address) = value.address() {
            return Ok(self.fixed(address, Owner::Program));
        }
        let owner = if value.is_assignable() { Owner::Register } else { Owner::Temporary };
        let index = self.unit.capture(name, Source::Place(value.clone()), &value, ty)?;
        Ok(self.fixed(self.unit.captures[index].address, owner))
    }

    fn dollar(&mut self, name: &str, ty: &Type, is_set_here: bool) -> Result<Memory> {
        let value = self.unit.cx.dollar(name)?;
        let owner = if is_set_here || value.is_void() || value.is_assignable() {
            Owner::Local
        } else {
            Owner::Temporary
        };
        let index = self.unit.capture(format!("${name}"), Source::Dollar(name.to_owned()), &value, ty)?;
        Ok(self.fixed(self.unit.captures[index].address, owner))
    }

    /// Makes room for a local. Outside a routine it outlives the run, since the result may point to it.
    pub(super) fn declare(&mut self, slot: Slot, ty: &Type) -> Result<Place> {
        let place = match self.numeric(ty).filter(|_| !self.unit.survey.addressed.contains(&slot)) {
            Some(numeric) => Place::Variable(self.b.declare_var(numeric.ty)),
            None if self.routine.is_some() => {
                Place::Memory(Memory { owner: Owner::Local, ..self.temporary(ty.known_size()?) })
            }
            None => {
                let address = self.unit.room(ty)?.address_in_memory()?;
                Place::Memory(self.fixed(address, Owner::Local))
            }
        };
        self.slots.insert(slot, place);
        Ok(place)
    }

    fn object(&mut self, node: &Node) -> Result<Memory> {
        self.lower(node).and_then(|place| self.in_memory(place, &node.ty))
    }

    fn element(&mut self, array: &Node, index: &Node, ty: &Type) -> Result<Memory> {
        let (memory, index) = (self.object(array)?, self.number_as_word(index)?);
        if memory.owner != Owner::Program {
            let length = self.word(array.ty.length().unwrap_or(0));
            let inside = self.b.ins().icmp(IntCC::UnsignedLessThan, index, length);
            self.fail_unless(inside, "no such vector element")?;
        }
        let stride = self.word(ty.known_size()?);
        let distance = self.b.ins().imul(index, stride);
        Ok(Memory { base: self.b.ins().iadd(memory.base, distance), ..memory })
    }

    fn address_of(&mut self, object: &Node) -> Result<clif::Value> {
        if let Some(address) = self.routine_for_the_program(object)? {
            return Ok(address);
        }
        match self.lower(object)? {
            Place::Memory(memory) if memory.bits.is_none() && memory.owner != Owner::Register => {
                Ok(self.address(memory))
            }
            _ => bail!("Attempt to take address of value not located in memory."),
        }
    }

    fn fill(&mut self, whole: Memory, fillings: &[Filling], ty: &Type) -> Result<()> {
        self.copy(whole, None, ty.known_size()?);
        for Filling { bit_offset, bit_size, value } in fillings {
            let from = self.lower(value)?;
            self.assign(Place::Memory(whole.part(*bit_offset, *bit_size)?), from, &value.ty)?;
        }
        Ok(())
    }

    /// The place itself if it is whole bytes of memory, and otherwise a copy that is.
    pub(super) fn in_memory(&mut self, place: Place, ty: &Type) -> Result<Memory> {
        match place {
            Place::Memory(memory) if memory.bits.is_none() => Ok(memory),
            _ => self.copy_of(place, ty),
        }
    }

    pub(super) fn copy_of(&mut self, place: Place, ty: &Type) -> Result<Memory> {
        let copy = self.temporary(ty.known_size()?);
        self.assign(Place::Memory(copy), place, ty).map(|()| copy)
    }

    /// A number read now, so that later code cannot change it. Anything else stays where it is.
    pub(super) fn settled(&mut self, place: Place, ty: &Type) -> Result<Place> {
        if self.numeric(ty).is_some() { self.read(place, ty).map(Place::Number) } else { Ok(place) }
    }

    pub(super) fn read(&mut self, place: Place, ty: &Type) -> Result<clif::Value> {
        let numeric = self.require_numeric(ty)?;
        let value = match place {
            Place::Nowhere => self.integer(numeric.ty, 0),
            Place::Number(value) => value,
            Place::Variable(variable) => self.b.use_var(variable),
            Place::Memory(memory) => return Ok(self.load_number(memory, numeric)),
        };
        // The checker may give a node another type of the same kind.
        match self.b.func.dfg.value_type(value) {
            actual if actual == numeric.ty => Ok(value),
            _ => bail!("Compiled code cannot read a value as another type."),
        }
    }

    pub(super) fn assign(&mut self, to: Place, from: Place, ty: &Type) -> Result<()> {
        match (to, from) {
            (Place::Variable(variable), _) => {
                let value = self.read(from, ty)?;
                self.b.def_var(variable, value);
            }
            (Place::Memory(to), _) if self.numeric(ty).is_some() => {
                let value = self.read(from, ty)?;
                self.store(to, value);
            }
            (Place::Memory(to), Place::Memory(from)) => self.copy(to, Some(from), ty.known_size()?),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn fixed(&mut self, address: LoadAddress, owner: Owner) -> Memory {
        Memory::at(self.word(address.0), owner)
    }
}
