//! Smart pointers, cells, locks and small values.

use std::time::Duration;

use scry_symbols::{Field, Type, TypeKind};

use crate::Value;
use crate::ir::{Filling, Node, Op};
use crate::present::{Contents, Presentation};
use crate::types::TypeExt;
use crate::value::wide::wide_target;
use crate::views::operate::require;
use crate::views::probe::{Probe, Word};
use crate::views::{ADDRESS_SPACE, View, ensure, number_of, value_of};

/// `Rc`, `Arc`, or the `Weak` of either. The value follows the two counts in one allocation.
pub(super) fn counted(probe: &mut Probe, object: &Node, name: &str) -> Option<View> {
    let pointer = probe.part(object, &["pointer"])?;
    let thin = probe.first(&pointer, |ty| ty.pointee().is_some())?;
    let block = probe.pointee(&thin)?;
    let (strong, weak) = (probe.word(&block, &["strong"])?, probe.word(&block, &["weak"])?);
    let inner = block.ty.field("value").or(block.ty.field("data"))?.clone();
    let start = Word::of(probe.machine, thin);
    let target = match pointer.ty.is_composite() {
        true => tail_reference(probe, &pointer, &inner)?,
        false => block.field(&inner),
    };
    // Together the strong references count as one more weak one.
    let observers = weak.clone() - Word::of(probe.machine, strong.is_set());
    let counts = [&strong, &observers].map(|count| count.clone().converted(probe.machine.named("usize")));
    let (is_weak, shown) = (name == "Weak", target.clone());
    let view = View::wrapper(name, move |cx, name| {
        let nothing = Contents::Parts(Vec::new());
        if is_weak && number_of(cx, &(start + 1).node)? == 0 {
            return Ok(Presentation::new("Weak(dangling)", nothing));
        }
        let (strong, weak) = (number_of(cx, &strong.node)?, number_of(cx, &weak.node)?);
        let is_sound =
            (1..ADDRESS_SPACE).contains(&weak) && (u64::from(!is_weak)..ADDRESS_SPACE).contains(&strong);
        ensure(is_sound, "its counts are impossible")?;
        let heading = format!("{name}(strong={strong}, weak={})", number_of(cx, &observers.node)?);
        // A weak reference usually points back to its owner, so following it would go round in circles.
        Ok(Presentation::new(heading, if is_weak { nothing } else { Contents::Inner(value_of(cx, &shown)?) }))
    });
    let [strong, weak] = counts;
    let view = view.with(&["strong_count"], strong).with(&["weak_count"], weak);
    Some(if is_weak { view } else { view.leading_to(target) })
}

/// A reference to the slice, string or trait object that is the field `tail` of what `pointer` points to.
/// That is a generic structure, whose one argument is the tail's type.
fn tail_reference(probe: &mut Probe, pointer: &Node, tail: &Field) -> Option<Node> {
    let word = probe.word_size();
    let thin = probe.first(pointer, |ty| ty.pointee().is_some())?;
    let start = Word::of(probe.machine, thin);
    let (ty, start, metadata) = match probe.part(pointer, &["vtable"]) {
        Some(vtable) => {
            let alignment = (Word::of(probe.machine, vtable.clone()) + 2 * word).load();
            let offset = (alignment.clone() + tail.offset() - 1) / alignment.clone() * alignment;
            let fields = vec![
                Field::new("pointer", probe.machine.pointer_to(&tail.ty), 0),
                Field::new("vtable", vtable.ty.clone(), word),
            ];
            (Type::structure(&format!("&{}", tail.ty.full_name()), 2 * word, fields), start + offset, vtable)
        }
        None => {
            let target = pointer.ty.full_name().split_once('<')?.1.strip_suffix('>')?;
            let ty = probe.machine.rust_slice(&format!("&{target}"), &tail.ty);
            (ty, start + tail.offset(), probe.part(pointer, &["length"])?)
        }
    };
    Some(Node::new(Op::Aggregate(vec![Filling::at(0, start.node), Filling::at(word, metadata)]), ty))
}

/// The value inside the `UnsafeCell` that is the field `name` of `object`.
fn interior(object: &Node, name: &str) -> Option<Node> {
    let cell = object.clone().field(object.ty.field(name)?);
    let is_cell = super::standard_name(&cell.ty) == Some("UnsafeCell");
    Some(match cell.ty.field("value").filter(|_| is_cell).cloned() {
        Some(value) => cell.field(&value),
        None => cell,
    })
}

pub(super) fn cell(probe: &mut Probe, object: &Node, name: &str) -> Option<View> {
    let inner = match name {
        "OnceCell" => interior(object, "inner")?,
        _ => object.clone().at(0, probe.argument(&object.ty, 0)?),
    };
    let view = View::holding(name, inner.clone()).leading_to(inner.clone());
    // Any `get` of a `ManuallyDrop` is that of its value.
    Some(if name == "ManuallyDrop" { view } else { view.with(&["get"], inner) })
}

pub(super) fn ref_cell(probe: &mut Probe, object: &Node) -> Option<View> {
    let (inner, borrows) = (interior(object, "value")?, probe.scalar(object, &["borrow"])?);
    let shown = inner.clone();
    let view = View::wrapper("RefCell", move |cx, name| {
        let heading = match value_of(cx, &borrows)?.to_integer(cx)? {
            0 => name.to_owned(),
            count @ 1.. => format!("{name}(borrow={count})"),
            count => format!("{name}(borrow_mut={})", -count),
        };
        Ok(Presentation::new(heading, Contents::Inner(value_of(cx, &shown)?)))
    });
    Some(view.leading_to(inner.clone()).with(&["borrow", "borrow_mut"], inner))
}

pub(super) fn lock(probe: &mut Probe, object: &Node, name: &str) -> Option<View> {
    let inner = interior(object, "data")?;
    let system = probe.part(object, &["inner"])?;
    // Only the futex-based locks keep their state where it can be read.
    let flags =
        [("locked", probe.word(&system, &["futex", "state"])), ("poisoned", probe.word(object, &["poison"]))];
    let shown = inner.clone();
    let view = View::wrapper(name, move |cx, name| {
        let mut states = Vec::new();
        for (state, flag) in flags {
            if flag.map(|flag| number_of(cx, &flag.node)).transpose()?.is_some_and(|flag| flag != 0) {
                states.push(state);
            }
        }
        let heading =
            if states.is_empty() { name.to_owned() } else { format!("{name}({})", states.join(", ")) };
        Ok(Presentation::new(heading, Contents::Inner(value_of(cx, &shown)?)))
    });
    Some(view.leading_to(inner))
}

/// A borrow of a cell, or a held lock.
pub(super) fn guard(probe: &mut Probe, object: &Node, name: &str) -> Option<View> {
    let holder = ["lock", "value", "data"].into_iter().find_map(|name| object.ty.field(name))?;
    let mut pointer = object.clone().field(holder);
    if holder.name != "lock" {
        pointer = probe.part(&pointer, &["pointer"])?;
    }
    let inner = match probe.pointee(&pointer) {
        Some(lock) if holder.name == "lock" => interior(&lock, "data")?,
        Some(target) => target,
        None if holder.name == "lock" => {
            let cell = wide_target(&pointer.ty)?.field("data")?;
            tail_reference(
                probe,
                &pointer,
                &Field { ty: cell.ty.field("value")?.ty.clone(), ..cell.clone() },
            )?
        }
        None => {
            let ty = &pointer.ty;
            let as_reference = |name: &str| name.replacen("*const ", "&", 1);
            pointer.clone().at(0, ty.altered(as_reference, ty.size(), ty.members().clone()))
        }
    };
    Some(View::holding(name, inner.clone()).leading_to(inner))
}

/// What `thread_local!` keeps a value in, if that is made on first use or must be dropped.
pub(super) fn thread_local(probe: &mut Probe, object: &Node) -> Option<View> {
    let place = object.ty.field("value").or(object.ty.field("val"))?;
    let inner = object.clone().at(place.offset(), probe.argument(&object.ty, 0)?);
    // A constant is there from the start.
    let is_constant = place.name == "val";
    let state = interior(&object.clone().field(object.ty.field("state")?), "value")?;
    let truth = probe.machine.named("bool");
    let is_alive = Node::intrinsic(truth.clone(), vec![state], move |cx, state| {
        let name = match state[0].ty().shape() {
            TypeKind::Enum(states) => {
                let number = state[0].to_integer(cx)?;
                states.enumerators.iter().find(|each| each.value == number).map(|each| each.name.clone())
            }
            _ => state[0].variant(cx).transpose()?.map(|(name, _)| name),
        };
        let is_alive = name.is_some_and(|name| name == "Alive" || is_constant && name == "Initial");
        Ok(Value::from_bits(cx, truth.clone(), is_alive.into()))
    });
    let target =
        require(is_alive.clone(), "The thread-local variable has no value in this thread.", inner.clone());
    let view = View::wrapper("LocalKey", move |cx, name| {
        Ok(match number_of(cx, &is_alive)? {
            0 => Presentation::new(format!("{name}(no value in this thread)"), Contents::Parts(Vec::new())),
            _ => Presentation::new("", Contents::Inner(value_of(cx, &inner)?)),
        })
    });
    Some(view.leading_to(target))
}

pub(super) fn pin(probe: &mut Probe, object: &Node) -> Option<View> {
    let pointer = object.clone().field(object.ty.members().fields.first()?);
    let target = probe.pointee(&pointer).unwrap_or_else(|| pointer.clone());
    Some(View::holding("Pin", pointer).leading_to(target))
}

/// A number or a pointer in a wrapper.
pub(super) fn number(probe: &mut Probe, object: &Node, name: &str) -> Option<View> {
    let inner = match probe.argument(&object.ty, 0).filter(|_| name != "AtomicPtr") {
        Some(ty) => object.clone().at(0, ty),
        None if name == "AtomicBool" => object.clone().at(0, probe.machine.named("bool")),
        None => probe.scalar(object, &["v", "p"])?,
    };
    Some(View::holding(name, inner.clone()).leading_to(inner.clone()).with(&["get", "load"], inner))
}

pub(super) fn duration(probe: &mut Probe, object: &Node) -> Option<View> {
    let (seconds, nanoseconds) = (probe.scalar(object, &["secs"])?, probe.scalar(object, &["nanos"])?);
    let parts = [seconds.clone(), nanoseconds.clone()];
    let view = View::wrapper("Duration", move |cx, _| {
        let (seconds, nanoseconds) = (number_of(cx, &parts[0])?, number_of(cx, &parts[1])?);
        ensure(nanoseconds < 1_000_000_000, "its nanoseconds are more than a second")?;
        let duration = Duration::new(seconds, nanoseconds as u32);
        Ok(Presentation::new(format!("{duration:?}"), Contents::Parts(Vec::new())))
    });
    Some(view.with(&["as_secs"], seconds).with(&["subsec_nanos"], nanoseconds))
}
