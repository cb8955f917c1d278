//! Rust's own convention. It is not a promise, so this follows what rustc does, and the tests check it.
//!
//! The compiler keeps each type as one scalar, as a pair of scalars, or as bytes in memory. The debug
//! information does not say which, but the layout does. Scalars travel as C's would, each half of a pair
//! on its own. Bytes travel as one integer if they fit, and otherwise by address.

use scry_symbols::{CompositeKind, Field, Type, TypeKind, VariantPart};

use super::shape::Form;
use super::{Kind, Leaf};
use crate::error::bail;
use crate::types::{DEPTH_LIMIT, Machine, TypeExt, spelled};
use crate::{Context, Result, declarations};

pub(super) fn form(cx: &mut dyn Context, ty: &Type, size: u64) -> Result<Form> {
    let machine = cx.machine();
    let fits_word = size <= machine.pointer_size();
    let mut leaves = scalars(machine, ty, 0);
    // `repr(C)` makes bytes of a structure with one field. That is all the same to a lone integer.
    if let Some(found) = leaves.take_if(|leaves| !(fits_word && leaves.len() == 1 && leaves[0].is_integer()))
    {
        let answers: Vec<_> = wrappers(ty, 0).iter().map(|it| declarations::is_repr_c(cx, it)).collect();
        if found.len() == 1 && answers.contains(&None) {
            bail!("only the source, which is missing, says whether `{}' is repr(C)", spelled(ty));
        }
        leaves = (!answers.contains(&Some(true))).then_some(found);
    }
    Ok(match leaves {
        Some(leaves) => Form::Scalars(leaves),
        None if fits_word => Form::Scalars(vec![Leaf::bytes(0, size)]),
        None => Form::Reference,
    })
}

/// Whether a path leads into Rust's own library.
pub(crate) fn is_standard(path: &str) -> bool {
    ["core::", "alloc::", "std::"].iter().any(|name| path.starts_with(name))
}

/// Whether `ty` was declared with `struct`, outside Rust's own library.
pub(crate) fn is_own_structure(ty: &Type) -> bool {
    let is_declared =
        ty.name().is_some_and(|name| name.starts_with(|first: char| first.is_alphabetic() || first == '_'));
    matches!(ty.shape(), TypeKind::Composite(CompositeKind::Struct))
        && ty.members().variants.is_none()
        && is_declared
        && !is_standard(ty.full_name())
}

/// The structures with one field that `ty`, which is kept as scalars, is or holds.
fn wrappers(ty: &Type, depth: usize) -> Vec<Type> {
    let members = ty.stripped().members();
    let variants = members.variants.iter().flat_map(|part| &part.variants);
    let fields =
        sized(&members.fields).chain(variants.flat_map(|variant| sized(&variant.field.ty.members().fields)));
    let own = (is_own_structure(ty) && sized(&members.fields).count() == 1).then(|| ty.clone());
    own.into_iter()
        .chain(fields.filter(|_| depth < DEPTH_LIMIT).flat_map(|field| wrappers(&field.ty, depth + 1)))
        .collect()
}

/// The one or two scalars that the compiler keeps `ty` as, in order.
fn scalars(machine: Machine, ty: &Type, depth: usize) -> Option<Vec<Leaf>> {
    if let Some(leaf) = Leaf::of(machine, ty, 0) {
        return (leaf.kind != Kind::Vector).then(|| vec![leaf]);
    }
    let (TypeKind::Composite(kind), size) = (ty.shape(), ty.size()?) else { return None };
    if depth == DEPTH_LIMIT || size > 32 {
        return None;
    }
    let members = ty.stripped().members();
    let leaves = match &members.variants {
        Some(part) => of_enum(machine, part, size, depth + 1)?,
        None if *kind == CompositeKind::Union => {
            let mut each = sized(&members.fields).map(|field| of_field(machine, field, depth + 1));
            let first = each.next()??;
            each.all(|other| other.as_ref() == Some(&first)).then(|| any_bits(first))?
        }
        None => of_fields(machine, &members.fields, depth + 1)?,
    };
    // Packing, extra alignment or a gap makes it bytes again.
    let (first, last) = (leaves.first()?, leaves.last()?);
    let alignment_of = |leaf: &Leaf| machine.alignment(&machine.c_integer(leaf.size, false));
    let second_at = if leaves.len() == 1 { 0 } else { first.size.next_multiple_of(alignment_of(last)) };
    let alignment = alignment_of(first).max(alignment_of(last));
    let natural = first.offset == 0 && last.offset == second_at && machine.alignment(ty) <= alignment;
    (natural && size == (second_at + last.size).next_multiple_of(alignment)).then_some(leaves)
}

fn sized(fields: &[Field]) -> impl Iterator<Item = &Field> {
    fields.iter().filter(|field| field.ty.size() != Some(0))
}

fn of_field(machine: Machine, field: &Field, depth: usize) -> Option<Vec<Leaf>> {
    let moved = |leaf: Leaf| Leaf { offset: leaf.offset + field.offset(), ..leaf };
    Some(scalars(machine, &field.ty, depth)?.into_iter().map(moved).collect())
}

fn of_fields(machine: Machine, fields: &[Field], depth: usize) -> Option<Vec<Leaf>> {
    let mut leaves = Vec::new();
    for field in sized(fields) {
        leaves.extend(of_field(machine, field, depth)?);
        if leaves.len() > 2 {
            return None;
        }
    }
    leaves.sort_by_key(|leaf| leaf.offset);
    Some(leaves)
}

fn of_enum(machine: Machine, part: &VariantPart, size: u64, depth: usize) -> Option<Vec<Leaf>> {
    let payloads = part.variants.iter().map(|variant| &variant.field.ty.members().fields);
    let mut payloads = payloads.filter(|fields| sized(fields).next().is_some());
    let has_niche = part.variants.iter().any(|variant| variant.discriminant.is_none());
    let Some(tag) = part.discriminant.as_ref().filter(|_| !has_niche) else {
        // The one variant with data has room for the others among its invalid values.
        let leaves = of_fields(machine, payloads.next()?, depth).filter(|_| payloads.next().is_none())?;
        let niche = part.discriminant.as_ref().map(Field::offset);
        let widen = |leaf: Leaf| if Some(leaf.offset) == niche { any_bits(vec![leaf]) } else { vec![leaf] };
        return Some(leaves.into_iter().flat_map(widen).collect());
    };
    let mut tag = Leaf::of(machine, &tag.ty, tag.offset())?;
    if tag.size == size {
        return Some(vec![tag]);
    }
    if tag.size == 1 && part.variants.iter().all(|variant| variant.discriminant <= Some(1)) {
        tag.kind = Kind::Flag;
    }
    let mut common = None;
    for fields in payloads {
        let [leaf] = any_bits(of_fields(machine, fields, depth)?)[..] else { return None };
        let first = *common.get_or_insert(leaf);
        // Integers of either sign and pointers can share the second scalar.
        if (first.offset, first.size, first.kind == Kind::Float)
            != (leaf.offset, leaf.size, leaf.kind == Kind::Float)
        {
            return None;
        }
    }
    Some(vec![tag, common?])
}

/// The same scalars where every bit pattern may turn up, so that none is a truth value.
fn any_bits(leaves: Vec<Leaf>) -> Vec<Leaf> {
    let widen = |leaf: Leaf| if leaf.kind == Kind::Flag { Leaf::bytes(leaf.offset, leaf.size) } else { leaf };
    leaves.into_iter().map(widen).collect()
}
