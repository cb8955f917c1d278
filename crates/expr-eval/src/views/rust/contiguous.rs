//! Vectors, slices and strings.

use scry_symbols::Type;

use super::{is_variant, payload};
use crate::ir::Node;
use crate::types::TypeExt;
use crate::value::rust::Slice;

use crate::views::probe::{Probe, Word};
use crate::views::span::Span;
use crate::views::{Shape, Title, View, Wording};

/// The elements of the `Vec` in `object`.
fn elements(probe: &mut Probe, object: &Node, element: Type) -> Option<Span> {
    let (start, length) = (probe.word(object, &["ptr"])?, probe.word(object, &["len"])?);
    // Elements that take no room leave the capacity at zero.
    let capacity = probe.word(object, &["cap"]).filter(|_| element.size() != Some(0));
    Some(Span { capacity, invariants: vec![start.is_set()], ..Span::new(start, element, length) })
}

fn with_capacity(span: Span, title: Title, probe: &Probe) -> View {
    let capacity = span.capacity.clone().unwrap_or(probe.constant(u64::MAX));
    span.titled(title).with(&["capacity"], capacity.converted(probe.machine.named("usize")))
}

pub(super) fn vector(probe: &mut Probe, object: &Node, name: &str) -> Option<View> {
    let element = probe.argument(&object.ty, 0)?;
    let view = with_capacity(elements(probe, object, element)?, Title::new(name, Wording::Size), probe);
    Some(View { synonym: (name == "BinaryHeap").then_some(("peek", "first")), ..view })
}

pub(super) fn string(probe: &mut Probe, object: &Node, name: &str) -> Option<View> {
    let bytes = elements(probe, object, probe.machine.named("u8"))?;
    Some(with_capacity(bytes.text(), Title::new(name, Wording::Bare), probe))
}

/// The bytes behind a pointer with a length, less the last `terminator` of them.
fn text(probe: &mut Probe, pointer: &Node, name: &str, terminator: u64) -> Option<View> {
    let (start, length) = (probe.word(pointer, &["data_ptr"])?, probe.word(pointer, &["length"])?);
    Some(
        Span::new(start, probe.machine.named("u8"), length - terminator)
            .text()
            .titled(Title::new(name, Wording::Bare)),
    )
}

pub(super) fn c_string(probe: &mut Probe, pointer: &Node) -> Option<View> {
    text(probe, pointer, "CStr", 1)
}

/// A reference to a slice or to some kind of string, or a box of one.
pub(super) fn wide_pointer(probe: &mut Probe, object: &Node) -> Option<View> {
    if object.ty.full_name().starts_with('*') {
        return None;
    }
    if let Some(slice) = Slice::of(&object.ty) {
        let [start, length] =
            [slice.pointer, slice.length].map(|field| Word::of(probe.machine, object.clone().field(field)));
        let span = Span { is_text: slice.is_text, ..Span::new(start, slice.element.clone(), length) };
        return Some(span.titled(Title::new("slice", Wording::Bare)));
    }
    match super::standard_name(object.ty.field("data_ptr")?.ty.pointee()?)? {
        name @ ("Path" | "OsStr") => text(probe, object, name, 0),
        "CStr" => c_string(probe, object),
        _ => None,
    }
}

/// A `Cow` of a string or a slice, which is shown as that whether it is borrowed or owned.
pub(super) fn cow(probe: &mut Probe, object: &Node) -> Option<View> {
    let mut span_of = |variant| {
        let inner =
            payload(object, variant).filter(|inner| super::standard_name(&inner.ty) != Some("Cow"))?;
        match super::recognise(probe, &inner)?.shape {
            Shape::Span(span) => Some(span),
            _ => None,
        }
    };
    let (borrowed, owned) = (span_of("Borrowed")?, span_of("Owned")?);
    let is_owned = is_variant(probe, object, "Owned");
    let start =
        Word::choice(is_owned.clone(), probe.address_of(owned.array), probe.address_of(borrowed.array));
    let span = Span::new(start, owned.element, Word::choice(is_owned, owned.length, borrowed.length));
    let wording = if owned.is_text { Wording::Bare } else { Wording::Size };
    Some(Span { is_text: owned.is_text, ..span }.titled(Title::new("Cow", wording)))
}
