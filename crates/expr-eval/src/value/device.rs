//! Values in a device's registers, where each access may act and its size matters.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::ops::Range;
use std::rc::Rc;

use scry_symbols::{BaseOffset, Qualifier, Type, TypeKind, Unavailable};
use scry_target_api::LoadAddress;

use super::storage::{Held, Home, Run, Storage, read_exact};
use super::{Value, bits};
use crate::error::bail;
use crate::types::{self, TypeExt};
use crate::{Context, Result};

/// The most types that are looked at to find one value's registers.
const MOST_PARTS: usize = 1 << 16;
const DEEPEST_PART: usize = 32;
/// A larger value is not a block of registers.
const LARGEST_BLOCK: u64 = 1 << 20;

/// What reading an address may do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Nature {
    /// Nothing: it is memory.
    Memory,
    /// Nobody has said. It is taken for a device where the program's types say `volatile`.
    Unknown,
    /// It belongs to a device, and perhaps to a register that has been described.
    Device(Option<Hazards>),
}

/// What accessing one register may set off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hazards {
    /// The register's addresses.
    pub register: Range<LoadAddress>,
    /// Why it must not be read as a part of something else.
    pub why_unread: Option<&'static str>,
    /// The bits on which writing a one acts, as it does on a flag that it clears.
    pub ones_act: u64,
    /// The bits on which writing a zero acts.
    pub zeros_act: u64,
}

/// The scalars that a type is made of.
#[derive(Default)]
struct Parts {
    /// The offset and size of each. A bit-field stands for the whole integer that it is in.
    accesses: Vec<(u64, u64)>,
    any_volatile: bool,
    visited: usize,
}

impl Parts {
    fn of(ty: &Type) -> Parts {
        let mut parts = Parts::default();
        parts.add(ty, 0, 0);
        parts.accesses.sort_by_key(|&(offset, size)| (offset, Reverse(size)));
        parts
    }

    fn add(&mut self, ty: &Type, offset: u64, depth: usize) {
        self.visited += 1;
        self.any_volatile |= is_volatile(ty);
        let size = ty.size().unwrap_or(0);
        match ty.shape() {
            _ if self.visited > MOST_PARTS || depth > DEEPEST_PART => {}
            TypeKind::Array(array) => {
                let stride = array.element.size().unwrap_or(0);
                for index in 0..ty.length().unwrap_or(0).min((MOST_PARTS - self.visited) as u64) {
                    self.add(&array.element, offset.wrapping_add(index.wrapping_mul(stride)), depth + 1);
                }
            }
            TypeKind::Composite(_) if ty.stripped().members().variants.is_none() => {
                let members = ty.stripped().members();
                for base in &members.bases {
                    if let BaseOffset::Fixed(start) = base.offset {
                        self.add(&base.ty, offset.wrapping_add(start), depth + 1);
                    }
                }
                for field in &members.fields {
                    let unit = field.bit_size.and(field.ty.size()).unwrap_or(1).max(1);
                    self.add(&field.ty, offset.wrapping_add(field.offset() / unit * unit), depth + 1);
                }
            }
            _ => self.accesses.extend((size > 0).then_some((offset, size))),
        }
    }
}

fn is_volatile(ty: &Type) -> bool {
    types::layers(ty).any(|layer| matches!(layer.kind(), TypeKind::Qualified(Qualifier::Volatile, _)))
        || ty.name().is_some_and(|name| name.starts_with("VolatileCell<"))
}

impl Value {
    /// The address of its first byte, and what is there, if it has yet to be read.
    fn site(&self, cx: &dyn Context) -> Option<(LoadAddress, Nature)> {
        let Storage::Memory(address) = self.storage else { return None };
        let address = address + self.bit_offset / 8;
        Some((address, cx.nature(address)))
    }

    /// Whether reading it may act on a device.
    pub(crate) fn is_in_device(&self, cx: &dyn Context) -> bool {
        match self.site(cx) {
            None | Some((_, Nature::Memory)) => false,
            Some((_, Nature::Unknown)) => Parts::of(&self.ty).any_volatile,
            Some((_, Nature::Device(_))) => true,
        }
    }

    /// Whether it is sure to do no harm to read it again, or to read past its end.
    pub(crate) fn is_harmless(&self, cx: &dyn Context) -> bool {
        matches!(self.site(cx), None | Some((_, Nature::Memory)))
    }

    /// The value, for a caller that will look at it more than once. A device is read here, and only here.
    pub fn read_once(&self, cx: &mut dyn Context) -> Result<Value> {
        let is_small = self.ty.size().is_some_and(|size| (1..=LARGEST_BLOCK).contains(&size));
        if is_small && !self.is_harmless(cx) { self.frozen(cx) } else { Ok(self.clone()) }
    }

    /// A part of a value that the user has not asked for by itself, or why that is not read.
    pub(crate) fn unless_hazardous(self, cx: &dyn Context) -> Value {
        match self.site(cx) {
            Some((_, Nature::Device(Some(Hazards { why_unread: Some(why), .. }))))
                if !self.is_aggregate() =>
            {
                Value::unavailable(self.ty, unread(why))
            }
            _ => self,
        }
    }

    /// For a bit-field outside plain memory: the address and size of the integer that it is in, and its
    /// first bit there.
    pub(super) fn container(&self, cx: &dyn Context) -> Option<(LoadAddress, u64, u64)> {
        let count = self.bit_size?;
        let (address, _) = self.site(cx).filter(|site| site.1 != Nature::Memory)?;
        let size = self.ty.size().filter(|size| matches!(size, 1 | 2 | 4 | 8))?;
        let bit = address.0 % size * 8 + self.bit_offset % 8;
        (bit + count <= size * 8).then_some((address - address.0 % size, size, bit))
    }

    /// What [`Value::loaded`] gives in a device: each register is read once, by an access of its own size.
    pub(super) fn loaded_from_device(&self, cx: &mut dyn Context) -> Option<Value> {
        let (start, size, bit_offset, accesses) = match self.container(cx) {
            Some((start, size, bit)) => (start, size, bit, vec![(0, size)]),
            None if self.is_aggregate() && self.is_in_device(cx) => {
                let size = self.ty.size().filter(|&size| size <= LARGEST_BLOCK)?;
                let parts = Some(Parts::of(&self.ty)).filter(|parts| parts.visited <= MOST_PARTS)?;
                (self.site(cx)?.0, size, 0, parts.accesses)
            }
            None => return None,
        };
        let (mut bytes, mut runs, mut done) = (vec![0; size as usize], Vec::new(), 0);
        for (offset, length) in accesses {
            // The members of a union share one access.
            let range = offset.max(done)..offset.saturating_add(length).min(size);
            if range.is_empty() {
                continue;
            }
            let (address, room) = (start + range.start, &mut bytes[range.start as usize..range.end as usize]);
            let missing = match cx.nature(address) {
                Nature::Device(Some(Hazards { why_unread: Some(why), register, .. }))
                    if register.end - register.start < size =>
                {
                    Some(unread(why))
                }
                _ => (cx.cancelled() || cx.read_memory(address, room) < room.len())
                    .then_some(Unavailable::Memory(address)),
            };
            runs.extend(
                missing.map(|why| Run { bits: range.start * 8..range.end * 8, home: Home::Missing(why) }),
            );
            done = range.end;
        }
        let held = Held { bytes: RefCell::new(bytes), origin: Some(start), runs };
        Some(Value { storage: Storage::Held(Rc::new(held)), bit_offset, ..self.clone() })
    }

    /// Changes a bit-field by one read and one write of its container, in which no other flag is cleared.
    pub(super) fn store_in_container(
        &self,
        cx: &mut dyn Context,
        (address, size, bit): (LoadAddress, u64, u64),
        from: &[u8],
        from_bit: u64,
    ) -> Result<()> {
        let (order, mut acting) = (cx.target().byte_order, (0, 0));
        if let Nature::Device(Some(hazards)) = cx.nature(address) {
            if let Some(why) = hazards.why_unread {
                bail!("Changing one field would read the register, and {why}. Assign to the whole register.");
            }
            let skipped = 8 * (address - hazards.register.start);
            acting = (hazards.ones_act >> skipped, hazards.zeros_act >> skipped);
        }
        let old = order.decode(&read_exact(cx, address, size)?) as u64;
        let mut bytes = order.encode((old & !acting.0 | acting.1).into(), size as usize);
        bits::copy(order, &mut bytes, bit, from, from_bit, self.bit_size.unwrap_or(0));
        cx.write_memory(address, &bytes)
    }
}

fn unread(why: &str) -> Unavailable {
    Unavailable::Other(format!("not read, since {why}"))
}
