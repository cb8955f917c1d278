//! Reduces a type to what calling conventions care about.

use scry_symbols::{BaseOffset, Encoding, Language, Type, TypeKind};

use super::{cpp, rust};
use crate::error::bail;
use crate::float::FloatFormat;
use crate::types::{DEPTH_LIMIT, Machine, Scalar, TypeExt, completed, spelled};
use crate::value::storage::SIZE_LIMIT;
use crate::{Context, Result};

/// No convention passes an aggregate larger than this in registers.
const LARGEST_IN_REGISTERS: u64 = 64;

/// How many of a type's parts are looked at. Only a corrupt type has more in so few bytes.
const VISIT_LIMIT: usize = 10_000;

/// What some bytes hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// An unsigned integer, a pointer, or bytes with no one meaning.
    Unsigned,
    Signed,
    /// A truth value. Only its lowest bit is sure to be set in a register.
    Flag,
    Float,
    /// The 80-bit format of x86.
    X87,
    Vector,
}

/// A run of a value's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Leaf {
    pub offset: u64,
    pub size: u64,
    pub kind: Kind,
}

impl Leaf {
    pub(super) fn bytes(offset: u64, size: u64) -> Leaf {
        Leaf { offset, size, kind: Kind::Unsigned }
    }

    /// The leaf that is all of `ty`, if it is one number or one vector.
    pub(super) fn of(machine: Machine, ty: &Type, offset: u64) -> Option<Leaf> {
        let kind = match machine.scalar(ty) {
            _ if ty.is_bool() => Kind::Flag,
            Some(Scalar::Integer { signed: true, .. }) => Kind::Signed,
            Some(Scalar::Integer { .. }) => Kind::Unsigned,
            Some(Scalar::Float(FloatFormat::X87)) => Kind::X87,
            Some(Scalar::Float(_)) => Kind::Float,
            None if ty.encoding() == Some(Encoding::DecimalFloat) => Kind::Float,
            None if ty.as_array()?.is_vector => Kind::Vector,
            None => return None,
        };
        Some(Leaf { offset, size: ty.size()?, kind })
    }
}

#[derive(Clone, Debug)]
pub(super) enum Form {
    /// Numbers, each of which travels as it would alone.
    Scalars(Vec<Leaf>),
    /// A small aggregate with these numbers in it, none of them misaligned.
    Aggregate(Vec<Leaf>),
    /// An aggregate that no register can take.
    Bulk,
    /// The language wants it passed by its address.
    Reference,
}

/// A type, as a convention sees it.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub size: u64,
    pub alignment: u64,
    pub(super) form: Form,
}

impl Shape {
    /// A pointer, or an integer as wide as one.
    pub(super) fn word(size: u64) -> Shape {
        Shape { size, alignment: size, form: Form::Scalars(vec![Leaf::bytes(0, size)]) }
    }

    /// The shape that `ty` has as a parameter or a result of a function that follows `language`'s rules.
    pub(super) fn of(cx: &mut dyn Context, ty: &Type, language: Language) -> Result<Shape> {
        if ty.is_void() {
            return Ok(Shape { size: 0, alignment: 1, form: Form::Scalars(Vec::new()) });
        }
        let (machine, ty) = (Machine::of(cx), completed(cx, ty));
        let size = ty.known_size()?;
        if size > SIZE_LIMIT {
            bail!("A value of {size} bytes is too large for a call; the limit is {SIZE_LIMIT}.");
        }
        let form = match Leaf::of(machine, &ty, 0) {
            _ if size == 0 => Form::Scalars(Vec::new()),
            _ if language == Language::Rust => rust::form(machine, &ty, size),
            Some(leaf) => Form::Scalars(vec![leaf]),
            None if cpp::is_passed_by_reference(cx, &ty) => Form::Reference,
            None if size > LARGEST_IN_REGISTERS => Form::Bulk,
            None => {
                let mut walk = Walk { cx, machine, leaves: Vec::new(), is_packed: false, visits: 0 };
                walk.visit(&ty, 0, 0)?;
                match walk.leaves.first() {
                    _ if walk.is_packed || walk.leaves.iter().any(|leaf| leaf.offset + leaf.size > size) => {
                        Form::Bulk
                    }
                    Some(Leaf { kind: Kind::X87, .. }) if ty.is_complex() => Form::Scalars(walk.leaves),
                    _ => Form::Aggregate(walk.leaves),
                }
            }
        };
        Ok(Shape { size, alignment: ty.alignment(), form })
    }
}

/// Collects the numbers in an aggregate.
struct Walk<'a> {
    cx: &'a mut dyn Context,
    machine: Machine,
    leaves: Vec<Leaf>,
    is_packed: bool,
    visits: usize,
}

impl Walk<'_> {
    fn visit(&mut self, ty: &Type, offset: u64, depth: usize) -> Result<()> {
        self.visits += 1;
        if self.visits > VISIT_LIMIT || depth > DEPTH_LIMIT || offset > LARGEST_IN_REGISTERS {
            bail!("The description of type `{}' is corrupt.", spelled(ty));
        }
        let ty = completed(self.cx, ty);
        if let Some(leaf) = Leaf::of(self.machine, &ty, offset) {
            self.is_packed |= !offset.is_multiple_of(ty.stripped().alignment());
            self.leaves.extend((leaf.size > 0).then_some(leaf));
            return Ok(());
        }
        let (element, count) = match ty.shape() {
            TypeKind::Array(array) => (array.element.clone(), ty.length().unwrap_or(0)),
            _ if ty.is_complex() => (self.machine.complex_part(&ty), 2),
            _ => return self.members(&ty, offset, depth),
        };
        let stride = completed(self.cx, &element).known_size()?;
        let count = if stride == 0 { 0 } else { count };
        (0..count).try_for_each(|index| self.visit(&element, offset + index * stride, depth + 1))
    }

    fn members(&mut self, ty: &Type, offset: u64, depth: usize) -> Result<()> {
        ty.known_size()?;
        let members = ty.stripped().members();
        for base in &members.bases {
            if let BaseOffset::Fixed(within) = base.offset {
                self.visit(&base.ty, offset.saturating_add(within), depth + 1)?;
            }
        }
        let variants = members.variants.iter().flat_map(|part| {
            part.discriminant.iter().chain(part.variants.iter().map(|variant| &variant.field))
        });
        for field in members.fields.iter().chain(variants) {
            let start = offset.saturating_add(field.offset());
            match field.bit_size {
                Some(bits) => {
                    self.leaves.push(Leaf::bytes(start, (field.bit_offset % 8 + bits.min(128)).div_ceil(8)))
                }
                None => self.visit(&field.ty, start, depth + 1)?,
            }
        }
        Ok(())
    }
}
