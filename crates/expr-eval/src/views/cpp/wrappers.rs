//! Classes that hold one value or a few, or point to one.

use scry_symbols::{Field, Type};

use super::standard_name;
use crate::ir::Node;
use crate::present::{Contents, Presentation};
use crate::syntax::ast::BinaryOp;
use crate::types::{DEPTH_LIMIT, TypeExt, spelled};

use crate::views::operate::require;
use crate::views::probe::{Probe, Word, numeric_argument};
use crate::views::{View, corrupt, ensure, number_of, value_of};

/// `std::name<T>`, with only the first of the template's arguments.
fn short_name(ty: &Type, name: &str) -> Option<String> {
    Some(format!("std::{name}<{}>", spelled(&ty.stripped().members().template_arguments.first()?.ty)))
}

fn one_part(cx: &mut dyn crate::Context, label: &str, part: &Node) -> crate::Result<Contents> {
    Ok(Contents::Parts(vec![(label.to_owned(), value_of(cx, part)?)]))
}

pub(super) fn pair(probe: &mut Probe, object: &Node) -> Option<View> {
    let parts = ["first", "second"].map(|name| Some((name.to_owned(), probe.part(object, &[name])?)));
    Some(View::record("", parts.into_iter().collect::<Option<_>>()?))
}

/// Each element of a tuple lies in a base of its own, whose first template argument is its index.
fn tuple_elements(probe: &mut Probe, tuple: &Node) -> Option<Vec<Node>> {
    const VISIT_LIMIT: usize = 4096;
    let mut elements = Vec::new();
    let mut pending = vec![Field::new("", tuple.ty.clone(), 0)];
    for _ in 0..VISIT_LIMIT {
        let Some(part) = pending.pop() else { break };
        if matches!(standard_name(&part.ty), Some("_Head_base" | "__tuple_leaf")) {
            let leaf = probe.completed(&part.ty);
            elements.push((
                numeric_argument(&leaf, 0)?,
                tuple.clone().at(part.offset(), probe.argument(&leaf, 1)?),
            ));
        } else {
            pending.extend(probe.children(&part));
        }
    }
    elements.sort_by_key(|(index, _)| *index);
    Some(elements.into_iter().map(|(_, element)| element).collect())
}

pub(super) fn tuple(probe: &mut Probe, object: &Node) -> Option<View> {
    let elements = tuple_elements(probe, object)?;
    let name = if elements.is_empty() { "empty std::tuple" } else { "std::tuple containing" };
    let labelled = |label: fn(usize) -> String| {
        elements.iter().cloned().enumerate().map(|(index, element)| (label(index), element)).collect()
    };
    let view = View::record(name, labelled(|index| format!("[{index}]")));
    Some(View { accessors: labelled(|index| format!("get<{index}>")), ..view })
}

pub(super) fn optional(probe: &mut Probe, object: &Node) -> Option<View> {
    let engaged = probe.word(object, &["_M_engaged", "__engaged_"])?;
    let inner = object.clone().at(0, probe.argument(&object.ty, 0)?);
    let (truth, name) = (engaged.is_set(), short_name(&object.ty, "optional")?);
    let checked = require(truth.clone(), "The std::optional is empty.", inner.clone());
    let view = View::wrapper(name, move |cx, name| match number_of(cx, &engaged.node)? {
        0 => Ok(Presentation::new(format!("{name} [no contained value]"), Contents::Parts(Vec::new()))),
        1 => Ok(Presentation::new(name, one_part(cx, "[contained value]", &inner)?)),
        _ => Err(corrupt("its flag is neither true nor false")),
    });
    Some(
        view.leading_to(checked.clone())
            .true_if(truth.clone())
            .with(&["value"], checked)
            .with(&["has_value"], truth),
    )
}

/// A variant's storage is a union of its first alternative and a union of the rest.
fn alternatives(probe: &mut Probe, object: &Node) -> Option<Vec<Type>> {
    let union = probe.field(&object.ty, &["_M_u", "__data"])?.ty;
    let unions = std::iter::successors(Some(union), |union| {
        Some(union.field("_M_rest").or(union.field("__tail"))?.ty.clone())
    });
    let mut alternatives = Vec::new();
    for union in unions.take(16 * DEPTH_LIMIT) {
        match (union.field("_M_first"), union.field("__head")) {
            (Some(first), _) => alternatives.push(probe.argument(&first.ty, 0)?),
            (_, Some(head)) => alternatives.push(probe.argument(&head.ty, 1)?),
            _ => break,
        }
    }
    Some(alternatives)
}

pub(super) fn variant(probe: &mut Probe, object: &Node) -> Option<View> {
    let tag = probe.scalar(object, &["_M_index", "__index"])?;
    let valueless = u64::MAX.unbounded_shr(64u32.checked_sub(8 * tag.ty.size()? as u32)?);
    let (alternatives, whole) = (alternatives(probe, object)?, object.clone());
    let name = format!("std::variant<{}>", alternatives.iter().map(spelled).collect::<Vec<_>>().join(", "));
    let index = Word::of(probe.machine, tag.clone());
    let checked = |(position, ty): (u64, &Type)| {
        let holds = index.clone().compare(BinaryOp::Eq, position);
        (
            format!("get<{position}>"),
            require(holds, "The std::variant holds another alternative.", object.clone().at(0, ty.clone())),
        )
    };
    let accessors = (0..).zip(&alternatives).map(checked).collect();
    let view = View::wrapper(name, move |cx, name| {
        let index = number_of(cx, &tag)?;
        if index == valueless {
            return Ok(Presentation::new(
                format!("{name} [no contained value]"),
                Contents::Parts(Vec::new()),
            ));
        }
        let ty = alternatives.get(index as usize).ok_or_else(|| corrupt("its index is out of range"))?;
        let inner = value_of(cx, &whole)?.at(0, ty.clone());
        Ok(Presentation::new(format!("{name} [index {index}]"), Contents::Inner(inner)))
    });
    Some(View { accessors, ..view }.with(&["index"], index.node))
}

/// Makes a view behave as `pointer` does.
pub(super) fn pointing(probe: &mut Probe, view: View, pointer: Node) -> Option<View> {
    Some(view.leading_to(probe.pointee(&pointer)?).converting_to(pointer.clone()).with(&["get"], pointer))
}

pub(super) fn unique_pointer(probe: &mut Probe, object: &Node) -> Option<View> {
    let pointer = match probe.first(object, |ty| standard_name(ty) == Some("tuple")) {
        Some(tuple) if probe.field(&object.ty, &["__ptr_"]).is_none() => {
            tuple_elements(probe, &tuple)?.into_iter().next()?
        }
        _ => probe.scalar(object, &["__ptr_"])?,
    };
    let view =
        View::record(short_name(&object.ty, "unique_ptr")?, vec![("get()".to_owned(), pointer.clone())]);
    pointing(probe, view, pointer)
}

pub(super) fn shared_pointer(probe: &mut Probe, object: &Node, name: &str) -> Option<View> {
    let pointer = probe.scalar(object, &["_M_ptr", "__ptr_"])?;
    let block = probe.word(object, &["_M_refcount", "__cntrl_"])?;
    // The counts follow the block's vtable pointer. libc++ keeps one less than each.
    let is_gnu = probe.field(&object.ty, &["_M_refcount"]).is_some();
    let (counter, bias) = if is_gnu { ("int", 0) } else { ("long", 1) };
    let counter = probe.machine.named(counter);
    let count = |index: u64| {
        let stored = (block.clone() + (probe.word_size() + index * counter.size()?)).place(counter.clone());
        Some(Word::choice(block.is_set(), Word::of(probe.machine, stored) + bias, probe.constant(0)))
    };
    let (owners, observers) = (count(0)?, count(1)?);
    let (use_count, expired) = (owners.clone().converted(probe.machine.named("long")), owners.is_zero());
    let shown = pointer.clone();
    let view = View::wrapper(short_name(&object.ty, name)?, move |cx, name| {
        let (owners, observers) = (number_of(cx, &owners.node)?, number_of(cx, &observers.node)?);
        // Together the owners count as one more observer.
        let state = match (number_of(cx, &block.node)?, owners) {
            (0, _) if number_of(cx, &shown)? == 0 => "empty".to_owned(),
            (0, _) => "no owner, so perhaps uninitialised".to_owned(),
            (_, 0) => format!("expired, weak count {observers}"),
            _ => format!("use count {owners}, weak count {}", observers.wrapping_sub(1)),
        };
        let possible = 1..=i32::MAX as u64;
        let is_sound =
            number_of(cx, &block.node)? == 0 || possible.contains(&observers) && owners <= *possible.end();
        ensure(is_sound, "its counts are impossible")?;
        Ok(Presentation::new(format!("{name} ({state})"), one_part(cx, "get()", &shown)?))
    });
    let view = view.with(&["use_count"], use_count);
    if name == "weak_ptr" { Some(view.with(&["expired"], expired)) } else { pointing(probe, view, pointer) }
}

pub(super) fn reference(probe: &mut Probe, object: &Node) -> Option<View> {
    let pointer = probe.scalar(object, &["_M_data", "__f_"])?;
    let target = probe.pointee(&pointer)?;
    Some(
        View::holding(short_name(&object.ty, "reference_wrapper")?, target.clone())
            .converting_to(target.clone())
            .with(&["get"], target),
    )
}

pub(super) fn atomic(probe: &mut Probe, object: &Node) -> Option<View> {
    let inner = object.clone().at(0, probe.argument(&object.ty, 0)?);
    Some(
        View::holding(short_name(&object.ty, "atomic")?, inner.clone())
            .converting_to(inner.clone())
            .with(&["load"], inner),
    )
}
