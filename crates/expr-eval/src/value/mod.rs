//! Values.
//!
//! A value is a type and a window onto some storage. The storage is either the program's memory, which
//! is read only when asked, or bytes held by the debugger. Held bytes remember, run by run, where they
//! came from, so that a structure spread over two registers can be assigned to, and which of them are
//! missing, so that the rest can still be shown. Members and elements share their object's storage.

pub(crate) mod bits;
pub(crate) mod compare;
pub(crate) mod device;
mod dynamic;
pub(crate) mod locate;
pub(crate) mod member_pointer;
pub(crate) mod number;
pub(crate) mod rust;
pub(crate) mod storage;
pub(crate) mod text;
pub(crate) mod wide;

use std::rc::Rc;

use scry_symbols::{Base, BaseOffset, Field, LocationContext, Type, TypeKind, Unavailable};
use scry_target_api::LoadAddress;
use storage::{Held, Storage};

use crate::error::bail;
use crate::types::{Machine, TypeExt};
use crate::{Context, Error, Result};

/// A typed value, in the program or in the debugger. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Value {
    ty: Type,
    storage: Storage,
    /// How many bits of the storage come before it.
    bit_offset: u64,
    /// Its width, if it is a bit-field.
    bit_size: Option<u64>,
}

impl Value {
    fn whole(ty: Type, storage: Storage) -> Value {
        Value { ty, storage, bit_offset: 0, bit_size: None }
    }

    /// The object at `address`.
    pub fn in_memory(ty: Type, address: LoadAddress) -> Value {
        Value::whole(ty, Storage::Memory(address))
    }

    /// A temporary with these bytes.
    pub fn from_bytes(ty: Type, bytes: Vec<u8>) -> Value {
        Value::whole(ty, Storage::Held(Rc::new(Held::temporary(bytes))))
    }

    /// The value of an expression that has none.
    pub fn void() -> Value {
        Value::from_bytes(Type::void(), Vec::new())
    }

    /// An `int`, or a 64-bit integer if `number` needs one.
    pub fn int(cx: &dyn Context, number: i64) -> Value {
        let machine = cx.machine();
        let size = if i32::try_from(number).is_ok() { 4 } else { 8 };
        Value::integer(machine, machine.c_integer(size, true), number as u128)
    }

    /// A `void *`.
    pub fn pointer(cx: &dyn Context, address: LoadAddress) -> Value {
        let machine = cx.machine();
        Value::integer(machine, machine.pointer_to(&Type::void()), address.0.into())
    }

    /// An array of `char` with a terminator.
    pub fn text(cx: &dyn Context, text: &str) -> Value {
        let bytes: Vec<_> = text.bytes().chain([0]).collect();
        Value::from_bytes(cx.machine().named("char").array(bytes.len() as u64), bytes)
    }

    /// An integer, an enumeration or a pointer with as many of these bits as it has room for.
    pub fn from_bits(cx: &dyn Context, ty: Type, bits: u128) -> Value {
        Value::integer(cx.machine(), ty, bits)
    }

    pub(crate) fn integer(machine: Machine, ty: Type, bits: u128) -> Value {
        let bytes = machine.order.encode(bits, ty.size().unwrap_or(0).min(16) as usize);
        Value::from_bytes(ty, bytes)
    }

    /// Its type.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// Whether it is of type `void`.
    pub fn is_void(&self) -> bool {
        self.ty.is_void()
    }

    /// Whether it is a pointer.
    pub fn is_pointer(&self) -> bool {
        matches!(self.ty.stripped().kind(), TypeKind::Pointer { .. })
    }

    /// Whether it is an array, a structure or a union, or a C++ reference to one.
    pub fn is_aggregate(&self) -> bool {
        let ty = self.ty.referent().unwrap_or(&self.ty);
        ty.is_composite() || ty.as_array().is_some()
    }

    /// Whether it is an array of characters, or a C++ reference to one.
    pub fn is_character_array(&self) -> bool {
        let ty = self.ty.referent().unwrap_or(&self.ty);
        ty.as_array().is_some_and(|array| array.element.is_character() && !array.is_vector)
    }

    /// The same bytes as another type.
    pub(crate) fn with_type(&self, ty: Type) -> Value {
        Value { ty, ..self.clone() }
    }

    /// The part that starts `offset` bytes in. It may lie outside the object if that is in memory.
    pub(crate) fn at(&self, offset: u64, ty: Type) -> Value {
        let inside = offset.checked_add(ty.size().unwrap_or(u64::MAX)).is_some_and(|end| self.holds(end));
        match self.address() {
            Some(address) if !inside => Value::in_memory(ty, address + offset),
            _ => {
                let bit_offset = self.bit_offset.saturating_add(offset.saturating_mul(8));
                Value { ty, storage: self.storage.clone(), bit_offset, bit_size: None }
            }
        }
    }

    /// The part that starts `bit_offset` bits in, as a bit-field if it has a `bit_size`.
    pub(crate) fn part(&self, ty: Type, bit_offset: u64, bit_size: Option<u64>) -> Value {
        if bit_size.is_none() && bit_offset.is_multiple_of(8) {
            return self.at(bit_offset / 8, ty);
        }
        Value {
            ty,
            storage: self.storage.clone(),
            bit_offset: self.bit_offset.saturating_add(bit_offset),
            bit_size,
        }
    }

    pub(crate) fn field(&self, field: &Field) -> Value {
        if field.computed_offset.is_some() {
            return Value::unavailable(
                field.ty.clone(),
                Unavailable::Other("its offset is not known".into()),
            );
        }
        self.part(field.ty.clone(), field.bit_offset, field.bit_size)
    }

    /// The direct field called `name`.
    pub(crate) fn field_named(&self, name: &str) -> Result<Value> {
        let field =
            self.ty.field(name).ok_or_else(|| Error::new(format!("There is no member named {name}.")))?;
        Ok(self.field(field))
    }

    pub(crate) fn base(&self, cx: &mut dyn Context, base: &Base) -> Result<Value> {
        let offset = match &base.offset {
            BaseOffset::Fixed(offset) => *offset,
            BaseOffset::Virtual(location) => {
                let address = self.address_in_memory()?;
                location.evaluate_from(&mut MemoryOnly(cx), address.0)?.wrapping_sub(address.0)
            }
        };
        Ok(self.at(offset, crate::types::completed(cx, &base.ty)))
    }

    /// An element of an array. As in C, one in memory may be indexed past its ends.
    pub(crate) fn element(&self, index: i128) -> Result<Value> {
        let Some(array) = self.ty.as_array() else { bail!("The value is not an array.") };
        if self.address().is_none() && !(0..self.ty.length().unwrap_or(0).into()).contains(&index) {
            bail!("no such vector element");
        }
        Ok(self.at((index as u64).wrapping_mul(array.element.known_size()?), array.element.clone()))
    }

    /// What a pointer or a reference leads to, as a `ty`.
    pub(crate) fn deref_as(&self, cx: &mut dyn Context, ty: Type) -> Result<Value> {
        match self.implicit_target() {
            Some(target) => Ok(target.at(0, ty)),
            None => Ok(Value::in_memory(ty, LoadAddress(self.to_bits(cx)? as u64))),
        }
    }

    /// What a pointer or a reference leads to.
    pub(crate) fn deref(&self, cx: &mut dyn Context) -> Result<Value> {
        let Some(target) = self.ty.pointee().or(self.ty.referent()) else {
            bail!("Attempt to take contents of a non-pointer value.");
        };
        let target = crate::types::completed(cx, target);
        self.deref_as(cx, target)
    }

    /// The value, or what it refers to if it is a C++ reference.
    pub(crate) fn referent(&self, cx: &mut dyn Context) -> Result<Value> {
        if self.ty.referent().is_some() { self.deref(cx) } else { Ok(self.clone()) }
    }

    pub(crate) fn address_in_memory(&self) -> Result<LoadAddress> {
        self.address().ok_or_else(|| match self.missing() {
            Some(reason) => reason.into(),
            None if self.is_in_register() => {
                Error::new("Address requested for a value that is in a register.")
            }
            None => Error::new("Attempt to take address of value not located in memory."),
        })
    }

    /// The address that commands such as `x` take it for: a number's value, or else where it is.
    pub fn to_address(&self, cx: &mut dyn Context) -> Result<LoadAddress> {
        let value = self.referent(cx)?;
        if let Some(slice) = rust::Slice::of(&value.ty) {
            return value.field(slice.pointer).to_address(cx);
        }
        match value.ty.shape() {
            TypeKind::Array(_) | TypeKind::Function(_) | TypeKind::Composite(_) | TypeKind::Unknown(_) => {
                value.address_in_memory()
            }
            _ => {
                let width = cx.machine().pointer_size() as u32 * 8;
                Ok(LoadAddress(bits::extend(value.to_integer(cx)? as u128, width, false) as u64))
            }
        }
    }
}

/// The context for locations that need no frame: those of virtual bases and of constants.
pub(crate) struct MemoryOnly<'a>(pub &'a mut dyn Context);

impl LocationContext for MemoryOnly<'_> {
    fn load_bias(&mut self) -> u64 {
        0
    }

    fn read_memory(
        &mut self,
        address: LoadAddress,
        buffer: &mut [u8],
    ) -> std::result::Result<(), Unavailable> {
        let count = self.0.read_memory(address, buffer);
        if count == buffer.len() { Ok(()) } else { Err(Unavailable::Memory(address + count as u64)) }
    }
}

impl From<Unavailable> for Error {
    fn from(reason: Unavailable) -> Error {
        let message = match reason {
            Unavailable::Memory(address) => return Error::memory(address),
            Unavailable::OptimizedOut => "value has been optimized out".to_owned(),
            Unavailable::NotSaved => "value was in a register that was not saved".to_owned(),
            Unavailable::Other(why) => why,
        };
        Error::of_kind(crate::ErrorKind::Unavailable, message)
    }
}
