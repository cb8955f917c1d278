//! Reading, writing and capturing a value's bytes.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use scry_symbols::Unavailable;
use scry_target_api::{LoadAddress, RegisterId};

use super::{Value, bits};
use crate::error::bail;
use crate::types::{Scalar, TypeExt};
use crate::{Context, Error, Result};

/// The most bytes of one value that the debugger holds. Printing reads larger ones piece by piece.
pub(crate) const SIZE_LIMIT: u64 = 16 << 20;

#[derive(Clone, Debug)]
pub(super) enum Storage {
    Memory(LoadAddress),
    Held(Rc<Held>),
}

/// Bytes that the debugger holds.
#[derive(Debug)]
pub(super) struct Held {
    pub bytes: RefCell<Vec<u8>>,
    /// The address that they were all read from.
    pub origin: Option<LoadAddress>,
    /// What more is known of them. Bits in no run are present and have no home.
    pub runs: Vec<Run>,
}

#[derive(Clone, Debug)]
pub(super) struct Run {
    pub bits: Range<u64>,
    pub home: Home,
}

/// Where a run of held bits lives, and so where an assignment to them goes.
#[derive(Clone, Debug)]
pub(super) enum Home {
    /// Starting `bit` bits after an address.
    Memory { address: LoadAddress, bit: u64 },
    /// Starting `bit` bits into a register.
    Register { register: RegisterId, bit: u64 },
    /// In the debugger, as a convenience variable does.
    Debugger,
    /// Nowhere: the bits are a pointer that was optimised away, to this object.
    PointerTo(Value),
    /// Nowhere.
    Missing(Unavailable),
}

impl Held {
    pub(super) fn temporary(bytes: Vec<u8>) -> Held {
        Held { bytes: RefCell::new(bytes), origin: None, runs: Vec::new() }
    }
}

impl Home {
    /// The home of the bits that start `skipped` bits into this one.
    fn after(&self, skipped: u64) -> Home {
        match self.clone() {
            Home::Memory { address, bit } => Home::Memory { address, bit: bit + skipped },
            Home::Register { register, bit } => Home::Register { register, bit: bit + skipped },
            Home::Missing(Unavailable::Memory(address)) => {
                Home::Missing(Unavailable::Memory(address + skipped / 8))
            }
            other => other,
        }
    }

    /// Writes `count` bits of `from`, leaving the bits around them as they are.
    fn write(&self, cx: &mut dyn Context, from: &[u8], from_bit: u64, count: u64) -> Result<()> {
        let order = cx.target().byte_order;
        match *self {
            Home::Memory { address, bit } => {
                let (address, bit) = (address + bit / 8, bit % 8);
                let length = (bit + count).div_ceil(8);
                let whole_bytes = bit == 0 && count.is_multiple_of(8);
                let mut bytes =
                    if whole_bytes { vec![0; length as usize] } else { read_exact(cx, address, length)? };
                bits::copy(order, &mut bytes, bit, from, from_bit, count);
                cx.write_memory(address, &bytes)
            }
            Home::Register { register, bit } => {
                let mut bytes = cx.read_register(register)?.ok_or(Unavailable::NotSaved)?;
                bits::copy(order, &mut bytes, bit, from, from_bit, count);
                cx.write_register(register, &bytes)
            }
            _ => Ok(()),
        }
    }
}

pub(crate) fn read_exact(cx: &mut dyn Context, address: LoadAddress, length: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    let count = cx.read_memory(address, &mut bytes);
    if count == bytes.len() { Ok(bytes) } else { Err(Error::memory(address + count as u64)) }
}

impl Value {
    fn bit_length(&self) -> u64 {
        self.bit_size.unwrap_or_else(|| self.ty.size().unwrap_or(0).saturating_mul(8))
    }

    /// Whether the debugger holds the first `size` bytes.
    pub(super) fn holds(&self, size: u64) -> bool {
        let Storage::Held(held) = &self.storage else { return false };
        let known = held.runs.iter().map(|run| run.bits.end / 8).max().unwrap_or(0);
        (self.bit_offset / 8).saturating_add(size) <= known.max(held.bytes.borrow().len() as u64)
    }

    /// The runs that overlap the value, cut to it and counted from its start.
    fn runs(&self) -> impl Iterator<Item = Run> {
        let (start, end) = (self.bit_offset, self.bit_offset.saturating_add(self.bit_length().max(1)));
        let runs = if let Storage::Held(held) = &self.storage { &held.runs[..] } else { &[] };
        runs.iter().filter(move |run| run.bits.start < end && start < run.bits.end).map(move |run| {
            let first = run.bits.start.max(start);
            Run {
                bits: first - start..run.bits.end.min(end) - start,
                home: run.home.after(first - run.bits.start),
            }
        })
    }

    /// Where it lives, if that is in memory. A bit-field has no address.
    pub fn address(&self) -> Option<LoadAddress> {
        let origin = match &self.storage {
            Storage::Memory(address) => Some(*address),
            Storage::Held(held) => held.origin,
        };
        let (address, bit) = match origin {
            Some(origin) => (origin, self.bit_offset),
            None => self.runs().find_map(|run| match run.home {
                Home::Memory { address, bit } if run.bits == (0..self.bit_length()) => Some((address, bit)),
                _ => None,
            })?,
        };
        (self.bit_size.is_none() && bit.is_multiple_of(8)).then(|| address + bit / 8)
    }

    /// Whether any of it lives in a register.
    pub(crate) fn is_in_register(&self) -> bool {
        self.runs().any(|run| matches!(run.home, Home::Register { .. }))
    }

    /// Why some of it is known to be missing. Memory that has not been read yet is not.
    pub(crate) fn missing(&self) -> Option<Unavailable> {
        self.runs().filter(|_| self.ty.size() != Some(0)).find_map(|run| match run.home {
            Home::Missing(reason) => Some(reason),
            Home::PointerTo(_) => Some(Unavailable::OptimizedOut),
            _ => None,
        })
    }

    /// Why all of it is known to be missing.
    pub(crate) fn wholly_missing(&self) -> Option<Unavailable> {
        let missing = self.runs().filter(|run| matches!(run.home, Home::Missing(_)));
        let count: u64 = missing.map(|run| run.bits.end - run.bits.start).sum();
        self.missing().filter(|_| count >= self.bit_length())
    }

    /// The object behind a pointer that was optimised away.
    pub(crate) fn implicit_target(&self) -> Option<Value> {
        self.runs().find_map(|run| match run.home {
            Home::PointerTo(target) if run.bits == (0..self.bit_length()) => Some(target),
            _ => None,
        })
    }

    /// Its bytes in the target's order. A bit-field is widened to its type.
    pub fn bytes(&self, cx: &mut dyn Context) -> Result<Vec<u8>> {
        if let Some(reason) = self.missing() {
            return Err(reason.into());
        }
        let size = self.ty.known_size()?;
        if size > SIZE_LIMIT {
            bail!("value requires {size} bytes, which is more than the limit of {SIZE_LIMIT}");
        }
        if self.container(cx).is_some() {
            return self.loaded(cx).bytes(cx);
        }
        let machine = cx.machine();
        let count = self.bit_length().min(size * 8);
        let mut bytes = vec![0; size as usize];
        let start = bits::low_end(machine.order, bytes.len(), count);
        match &self.storage {
            Storage::Memory(address) => {
                let bit = self.bit_offset % 8;
                let around = read_exact(cx, *address + self.bit_offset / 8, (bit + count).div_ceil(8))?;
                bits::copy(machine.order, &mut bytes, start, &around, bit, count);
            }
            Storage::Held(held) => {
                let held = held.bytes.borrow();
                if count > 0 && self.bit_offset.saturating_add(count) > held.len() as u64 * 8 {
                    bail!("The access lies outside the value.");
                }
                bits::copy(machine.order, &mut bytes, start, &held, self.bit_offset, count);
            }
        }
        if let (Some(_), Some(Scalar::Integer { signed: true, .. })) =
            (self.bit_size, machine.scalar(&self.ty))
        {
            bytes = machine
                .order
                .encode(bits::extend(machine.order.decode(&bytes), count as u32, true), bytes.len());
        }
        Ok(bytes)
    }

    /// Whether it can be assigned to.
    pub fn is_assignable(&self) -> bool {
        let homes = self.runs().filter(|run| !matches!(run.home, Home::Missing(_) | Home::PointerTo(_)));
        let housed: u64 = homes.map(|run| run.bits.end - run.bits.start).sum();
        matches!(self.storage, Storage::Memory(_)) || housed >= self.bit_length().max(1)
    }

    /// Overwrites it with the bytes of another value of its type.
    pub(crate) fn store(&self, cx: &mut dyn Context, bytes: &[u8]) -> Result<()> {
        if !self.is_assignable() {
            return Err(self
                .missing()
                .map_or(Error::new("Left operand of assignment is not an lvalue."), Error::from));
        }
        let order = cx.target().byte_order;
        let count = self.bit_length().min(bytes.len() as u64 * 8);
        let start = bits::low_end(order, bytes.len(), count);
        if let Some(container) = self.container(cx) {
            return self.store_in_container(cx, container, bytes, start);
        }
        match &self.storage {
            Storage::Memory(address) => {
                Home::Memory { address: *address, bit: self.bit_offset }.write(cx, bytes, start, count)
            }
            Storage::Held(held) => {
                for run in self.runs() {
                    run.home.write(cx, bytes, start + run.bits.start, run.bits.end - run.bits.start)?;
                }
                bits::copy(order, &mut held.bytes.borrow_mut(), self.bit_offset, bytes, start, count);
                Ok(())
            }
        }
    }

    /// A copy in fresh memory of the program.
    pub(crate) fn copied_to_program(&self, cx: &mut dyn Context) -> Result<Value> {
        let bytes = self.bytes(cx)?;
        let address = cx.allocate(bytes.len() as u64)?;
        cx.write_memory(address, &bytes)?;
        Ok(Value::in_memory(self.ty.clone(), address))
    }

    /// The value with its bytes read in one go. What cannot be read is marked as missing.
    pub(crate) fn loaded(&self, cx: &mut dyn Context) -> Value {
        let (Storage::Memory(address), Some(size)) = (&self.storage, self.ty.size()) else {
            return self.clone();
        };
        if let Some(loaded) = self.loaded_from_device(cx) {
            return loaded;
        }
        let (address, bit) = (*address + self.bit_offset / 8, self.bit_offset % 8);
        let size = self.bit_size.map_or(size, |bits| bit.saturating_add(bits).div_ceil(8));
        let mut bytes = vec![0; size.min(SIZE_LIMIT) as usize];
        let read = cx.read_memory(address, &mut bytes) as u64;
        let mut runs = vec![Run { bits: 0..read * 8, home: Home::Memory { address, bit: 0 } }];
        if read < size {
            let too_large =
                || Unavailable::Other(format!("only the first {SIZE_LIMIT} bytes of a value are kept"));
            let reason = if read < SIZE_LIMIT { Unavailable::Memory(address + read) } else { too_large() };
            runs.push(Run { bits: read * 8..size.saturating_mul(8), home: Home::Missing(reason) });
        }
        let held = Held { bytes: RefCell::new(bytes), origin: Some(address), runs };
        Value { storage: Storage::Held(Rc::new(held)), bit_offset: bit, ..self.clone() }
    }

    /// A copy of its contents now, which later changes to the program leave alone. It keeps its address.
    pub fn frozen(&self, cx: &mut dyn Context) -> Result<Value> {
        self.captured(cx, None)
    }

    /// A frozen copy that assignment changes, leaving the program alone.
    pub(crate) fn to_variable(&self, cx: &mut dyn Context) -> Result<Value> {
        self.captured(cx, Some(Home::Debugger))
    }

    fn captured(&self, cx: &mut dyn Context, home: Option<Home>) -> Result<Value> {
        let loaded = self.loaded(cx);
        let Storage::Held(held) = &loaded.storage else { return Ok(loaded) };
        if let Some(Unavailable::Memory(address)) = loaded.wholly_missing() {
            return Err(Error::memory(address));
        }
        let mut runs: Vec<_> =
            loaded.runs().filter(|run| matches!(run.home, Home::Missing(_) | Home::PointerTo(_))).collect();
        let bytes = if runs.is_empty() && self.bit_size.is_some() {
            loaded.bytes(cx)?
        } else {
            let mut bytes = vec![0; self.ty.size().unwrap_or(0).min(SIZE_LIMIT) as usize];
            bits::copy(
                cx.target().byte_order,
                &mut bytes,
                0,
                &held.bytes.borrow(),
                loaded.bit_offset,
                self.bit_length(),
            );
            bytes
        };
        runs.extend(
            home.filter(|_| runs.is_empty()).map(|home| Run { bits: 0..bytes.len() as u64 * 8, home }),
        );
        let held = Held { bytes: RefCell::new(bytes), origin: self.address(), runs };
        Ok(Value::whole(self.ty.clone(), Storage::Held(Rc::new(held))))
    }

    /// Whether two frozen values have the same bytes, and lack the same ones.
    pub fn same_contents(&self, other: &Value) -> bool {
        let gaps = |value: &Value| {
            value
                .runs()
                .filter(|run| matches!(run.home, Home::Missing(_)))
                .map(|run| run.bits)
                .collect::<Vec<_>>()
        };
        match (&self.storage, &other.storage) {
            (Storage::Held(a), Storage::Held(b)) => a.bytes == b.bytes && gaps(self) == gaps(other),
            _ => self.address() == other.address(),
        }
    }
}
