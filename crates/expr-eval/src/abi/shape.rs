//! Reduces a type to what calling conventions care about.

use scry_symbols::{BaseOffset, CompositeKind, Encoding, Type, TypeKind};
use scry_target_api::Arch;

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

/// What is in a small aggregate.
#[derive(Clone, Debug, Default)]
pub(super) struct Contents {
    pub leaves: Vec<Leaf>,
    /// Whether a number in it is misaligned.
    pub is_packed: bool,
    pub is_complex: bool,
    pub has_union: bool,
    pub has_pointer: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Form {
    /// Numbers, each of which travels as it would alone.
    Scalars(Vec<Leaf>),
    Aggregate(Contents),
    /// An aggregate that is too large, or not plain enough, to be given registers by what is in it.
    Bulk,
    /// The language wants it passed by its address.
    Reference,
}

/// Whose rules a function follows, beside the machine's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rules {
    /// Those of C, and the Itanium ABI's for C++.
    Usual,
    /// Microsoft's for C++.
    Microsoft,
    Rust,
}

/// A type, as a convention sees it.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub size: u64,
    pub alignment: u64,
    /// The alignment that its members give it, before any that is asked for it as a whole.
    pub(super) natural_alignment: u64,
    pub(super) form: Form,
    pub(super) is_rust: bool,
}

impl Shape {
    /// A pointer, or an integer as wide as one.
    pub(super) fn word(size: u64) -> Shape {
        let form = Form::Scalars(vec![Leaf::bytes(0, size)]);
        Shape { size, alignment: size, natural_alignment: size, form, is_rust: false }
    }

    /// The shape that `ty` has as a parameter.
    pub(super) fn of(cx: &mut dyn Context, ty: &Type, rules: Rules) -> Result<Shape> {
        if ty.is_void() {
            return Ok(Shape { size: 0, form: Form::Scalars(Vec::new()), ..Shape::word(1) });
        }
        let (machine, ty) = (cx.machine(), completed(cx, ty));
        let size = ty.known_size()?;
        if size > SIZE_LIMIT {
            bail!("A value of {size} bytes is too large for a call; the limit is {SIZE_LIMIT}.");
        }
        let form = match Leaf::of(machine, &ty, 0) {
            _ if size == 0 => Form::Scalars(Vec::new()),
            _ if rules == Rules::Rust => rust::form(cx, &ty, size)?,
            Some(leaf) => Form::Scalars(vec![leaf]),
            None if cpp::is_argument_by_reference(cx, &ty, rules) => Form::Reference,
            None if size > LARGEST_IN_REGISTERS => Form::Bulk,
            None => {
                let found = Contents { is_complex: ty.is_complex(), ..Contents::default() };
                let mut walk = Walk { cx, machine, found, visits: 0 };
                walk.visit(&ty, 0, 0)?;
                let overflows = walk.found.leaves.iter().any(|leaf| leaf.offset + leaf.size > size);
                if overflows { Form::Bulk } else { Form::Aggregate(walk.found) }
            }
        };
        let leaves = match &form {
            Form::Scalars(leaves) | Form::Aggregate(Contents { leaves, .. }) => &leaves[..],
            Form::Bulk | Form::Reference => &[],
        };
        if machine.arch == Arch::Arm
            && !machine.uses_neon
            && leaves.iter().any(|leaf| leaf.kind == Kind::Vector)
        {
            bail!("Compilers disagree on where a vector travels in a program built without NEON.");
        }
        let (alignment, natural_alignment) = match (machine.alignment(&ty), &form) {
            (alignment, Form::Aggregate(Contents { is_packed: true, .. })) if alignment <= 8 => (1, 1),
            (alignment, _) => (alignment, alignment_of_members(machine, &ty).min(alignment)),
        };
        Ok(Shape { size, alignment, natural_alignment, form, is_rust: rules == Rules::Rust })
    }

    /// The shape that `ty` has as the result of a function, which may be a member of a class.
    pub(super) fn of_result(cx: &mut dyn Context, ty: &Type, rules: Rules, has_this: bool) -> Result<Shape> {
        let (shape, ty) = (Shape::of(cx, ty, rules)?, completed(cx, ty));
        let form = match rules {
            Rules::Rust if shape.size > 2 * cx.machine().pointer_size() => Form::Reference,
            Rules::Microsoft if cpp::is_passed_by_reference(cx, &ty) => Form::Reference,
            Rules::Microsoft if ty.is_composite() && (has_this || !cpp::is_plain_for_microsoft(&ty)) => {
                Form::Bulk
            }
            _ => shape.form,
        };
        Ok(Shape { form, ..shape })
    }
}

fn alignment_of_members(machine: Machine, ty: &Type) -> u64 {
    let members = ty.stripped().members();
    let parts = members.bases.iter().map(|base| &base.ty).chain(members.fields.iter().map(|field| &field.ty));
    parts.map(|part| machine.alignment(part)).max().unwrap_or_else(|| machine.alignment(ty.stripped()))
}

/// Collects the numbers in an aggregate.
struct Walk<'a> {
    cx: &'a mut dyn Context,
    machine: Machine,
    found: Contents,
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
            self.found.is_packed |= !offset.is_multiple_of(self.machine.alignment(ty.stripped()));
            self.found.has_pointer |= leaf.is_integer() && !ty.is_integral();
            self.found.leaves.extend((leaf.size > 0).then_some(leaf));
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
        self.found.has_union |=
            matches!(ty.shape(), TypeKind::Composite(CompositeKind::Union)) && !members.fields.is_empty();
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
                Some(bits) => self
                    .found
                    .leaves
                    .push(Leaf::bytes(start, (field.bit_offset % 8 + bits.min(128)).div_ceil(8))),
                None => self.visit(&field.ty, start, depth + 1)?,
            }
        }
        Ok(())
    }
}
