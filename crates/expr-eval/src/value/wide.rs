//! Rust's pointers to trait objects, and to structures that end in a trait object or a slice.
//!
//! rustc describes such a structure as if its tail were empty. Only the pointer says what the tail is, and
//! so where it starts. Following one makes the sized type that the value had when it was created.

use scry_symbols::{Field, TemplateArgument, Type};
use scry_target_api::LoadAddress;

use super::Value;
use super::rust::{Slice, is_box};
use crate::error::bail;
use crate::types::{self, DEPTH_LIMIT, TypeExt, spelled};
use crate::{Context, Result};

/// The argument that a type gains when it is found behind a trait object. Its value is the vtable's address.
const VTABLE: &str = "{vtable}";

/// What a pointer with a vtable or a length points to, as rustc describes that. A slice is not one of these.
pub(crate) fn wide_target(pointer: &Type) -> Option<&Type> {
    let address = |name, metadata| pointer.field(metadata).and(pointer.field(name));
    let is_pointer = pointer.full_name().starts_with(['&', '*']) || is_box(pointer);
    let address = address("pointer", "vtable").or_else(|| address("data_ptr", "length"))?;
    address.ty.pointee().filter(|_| is_pointer && Slice::of(pointer).is_none())
}

pub(crate) fn is_dyn(ty: &Type) -> bool {
    ty.full_name().trim_start_matches('(').starts_with("dyn ")
}

/// The code of the methods of the trait object that a value of this type was found behind.
pub(crate) fn dynamic_methods(cx: &mut dyn Context, ty: &Type) -> Result<Vec<LoadAddress>> {
    let mark = ty.members().template_arguments.iter().rfind(|argument| argument.name == VTABLE);
    let Some(TemplateArgument { ty, value: Some(address), .. }) = mark else { return Ok(Vec::new()) };
    let vtable = Value::in_memory(ty.clone(), LoadAddress(*address as u64));
    let methods = ty.members().fields.iter().filter(|field| field.name.starts_with("__method"));
    methods.map(|field| Ok(LoadAddress(vtable.field(field).to_bits(cx)? as u64))).collect()
}

impl Value {
    /// What a pointer with a [`wide_target`] points to.
    pub(crate) fn deref_wide(&self, cx: &mut dyn Context) -> Result<Value> {
        let Some(target) = wide_target(&self.ty) else { bail!("The value is not a pointer.") };
        let target = types::completed(cx, target);
        let (address, ty) = match self.field_named("vtable") {
            Ok(vtable) => ("pointer", with_object(cx, &target, &vtable)?),
            Err(_) => ("data_ptr", with_elements(&target, self.field_named("length")?.to_bits(cx)? as u64)?),
        };
        self.field_named(address)?.deref_as(cx, ty)
    }
}

fn last_field(ty: &Type) -> Option<&Field> {
    ty.members().fields.last()
}

/// A type, that of its last field, and so on.
fn tails(ty: &Type) -> impl Iterator<Item = &Type> {
    std::iter::successors(Some(ty), |ty| Some(&last_field(ty)?.ty)).take(DEPTH_LIMIT)
}

fn with_object(cx: &mut dyn Context, target: &Type, vtable: &Value) -> Result<Type> {
    let address = LoadAddress(vtable.to_bits(cx)? as u64);
    let table = cx.vtable_type(address);
    let Some((concrete, table)) = table.as_ref().and_then(|it| it.members().vtable_for.clone()).zip(table)
    else {
        bail!("The debug information does not say which type the vtable at {address} is for.");
    };
    let mut members = concrete.members().clone();
    let mark = TemplateArgument { name: VTABLE.to_owned(), ty: table, value: Some(address.0.into()) };
    members.template_arguments.push(mark);
    let object = concrete.altered(str::to_owned, concrete.size(), members);
    let chain: Vec<_> = tails(target).collect();
    let Some((erased, outer)) = chain.split_last().filter(|(last, _)| is_dyn(last)) else {
        bail!("The debug information does not say where the trait object in `{}' is.", spelled(target));
    };
    if outer.is_empty() {
        return Ok(object);
    }
    let machine = cx.machine();
    let alignment =
        Value::in_memory(machine.word(false), address + 2 * machine.pointer_size()).to_bits(cx)?;
    if !alignment.is_power_of_two() || alignment >> 32 != 0 {
        bail!("The vtable at {address} has an impossible alignment.");
    }
    let rename = |name: &str| match name.rsplit_once(erased.full_name()) {
        Some((before, after)) => format!("{before}{}{after}", spelled(&concrete)),
        None => name.to_owned(),
    };
    let sized = with_tail(outer, object, alignment as u64, &rename)?;
    // Only `ManuallyDrop` can be the tail of a packed structure, and packing is not recorded.
    for (holder, laid_out) in outer.iter().zip(tails(&sized)) {
        let offset = |ty: &Type| last_field(ty).map(Field::offset);
        let may_be_packed =
            last_field(holder).is_some_and(|tail| tail.ty.full_name().starts_with(MANUALLY_DROP));
        if may_be_packed
            && offset(holder) != offset(laid_out)
            && cx
                .lookup_type(laid_out.full_name(), None)?
                .is_none_or(|real| offset(&real) != offset(laid_out))
        {
            bail!("`{}' may be packed, so the place of its last field is not known.", spelled(holder));
        }
    }
    Ok(sized)
}

const MANUALLY_DROP: &str = "core::mem::manually_drop::ManuallyDrop<";

/// rustc describes a slice at the end of a structure as one element, which takes no room there.
fn with_elements(target: &Type, length: u64) -> Result<Type> {
    let room = |ty: &Type| ty.size()?.checked_sub(last_field(ty)?.offset());
    let overhangs = |ty: &Type| last_field(ty).is_some_and(|tail| room(ty) < tail.ty.size());
    let mut outer = Vec::new();
    for holder in tails(target) {
        let Some(Field { ty: tail, .. }) = last_field(holder) else { break };
        outer.push(holder);
        let is_named_so = holder.full_name().contains(&format!("[{}]", tail.full_name()));
        if overhangs(holder) || last_field(tail).is_none() || is_named_so {
            return with_tail(&outer, tail.array(length), 1, &str::to_owned);
        }
        // What fits in the padding may be a small element as well as another such structure.
        if room(holder) < Some(holder.alignment()) && !tails(tail).any(overhangs) {
            break;
        }
    }
    bail!("The debug information does not say where the slice in `{}' is.", spelled(target))
}

/// The first of `outer`, each of which ends in the next, when the last ends in `tail`.
fn with_tail(
    outer: &[&Type],
    mut tail: Type,
    alignment: u64,
    rename: &dyn Fn(&str) -> String,
) -> Result<Type> {
    let mut replaced = Vec::new();
    for holder in outer.iter().rev() {
        let mut members = holder.members().clone();
        let Some(field) = members.fields.last_mut() else { break };
        // rustc has already allowed for the alignment of all but the trait object.
        let offset = field.offset().next_multiple_of(alignment);
        let end = offset.checked_add(tail.known_size()?);
        let size = end.and_then(|end| end.checked_next_multiple_of(alignment.max(holder.alignment())));
        replaced.push((field.ty.clone(), tail.clone()));
        (field.ty, field.bit_offset) = (tail, offset.wrapping_mul(8));
        for argument in &mut members.template_arguments {
            if let Some((_, sized)) = replaced.iter().find(|(old, _)| types::same(old, &argument.ty)) {
                argument.ty = sized.clone();
            }
        }
        tail = holder.altered(rename, size, members);
    }
    Ok(tail)
}
