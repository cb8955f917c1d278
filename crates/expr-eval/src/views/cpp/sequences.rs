//! Arrays, vectors, deques and lists, and the adaptors over them.

use crate::ir::Node;
use crate::syntax::ast::BinaryOp;
use crate::types::TypeExt;
use crate::views::collection::{Collection, Kind};
use crate::views::cursors::{Bits, Blocks, Chain, Links, Payload};

use crate::views::probe::{Probe, Word, numeric_argument};
use crate::views::span::Span;
use crate::views::{Title, View, Wording, ensure};

const END_OF_STORAGE: &[&str] = &["_M_end_of_storage", "__end_cap_", "__cap_"];

pub(super) fn array(probe: &mut Probe, object: &Node) -> Option<View> {
    let length = numeric_argument(&object.ty, 1)?;
    let elements = object.clone().at(0, probe.argument(&object.ty, 0)?.array(length));
    Some(Span::inline(elements, probe.constant(length))?.titled(Title::new("std::array", Wording::Bare)))
}

pub(super) fn vector(probe: &mut Probe, object: &Node) -> Option<View> {
    let element = probe.argument(&object.ty, 0)?;
    if element.is_bool() {
        return bit_vector(probe, object);
    }
    let size = element.size().filter(|&size| size > 0)?;
    let start = probe.word(object, &["_M_start", "__begin_"])?;
    let used = probe.word(object, &["_M_finish", "__end_"])? - start.clone();
    let room = probe.word(object, END_OF_STORAGE)? - start.clone();
    let invariants = vec![(used.clone() % size).is_zero(), (room.clone() % size).is_zero()];
    let capacity = room / size;
    let span =
        Span { capacity: Some(capacity.clone()), invariants, ..Span::new(start, element, used / size) };
    Some(span.titled(Title::new("std::vector", Wording::Length)).with(&["capacity"], capacity.node))
}

fn bit_vector(probe: &mut Probe, object: &Node) -> Option<View> {
    let start = probe.word(object, &["_M_start", "__begin_"])?;
    let (length, capacity) = match probe.part(object, &["_M_finish"]) {
        Some(finish) => {
            let whole_words = (probe.word(&finish, &["_M_p"])? - start.clone()) * 8;
            let capacity = (probe.word(object, END_OF_STORAGE)? - start.clone()) * 8;
            (whole_words + probe.word(&finish, &["_M_offset"])?, capacity)
        }
        None => {
            let words = probe.word(object, &["__cap_alloc_", "__cap_"])?;
            (probe.word(object, &["__size_"])?, words * (8 * probe.word_size()))
        }
    };
    let view = bits(probe, [start, length, capacity.clone()], "std::vector<bool>");
    Some(view.with(&["capacity"], capacity.node))
}

pub(super) fn bitset(probe: &mut Probe, object: &Node) -> Option<View> {
    let length = probe.constant(numeric_argument(&object.ty, 0)?);
    Some(bits(probe, [probe.address_of(object.clone()), length.clone(), length], "std::bitset"))
}

fn bits(probe: &Probe, roots: [Word; 3], name: &str) -> View {
    let bits = Collection::new(Kind::Sequence, probe.machine.named("bool"), roots, |memory, roots| {
        let [words, length, capacity] = roots;
        ensure(length <= capacity && (words != 0 || capacity == 0), "its fields contradict each other")?;
        Bits { words }.open(memory, length)
    });
    bits.titled(Title::new(name, Wording::Length))
}

/// A pointer with a length, an end, or a length that is part of the type.
pub(super) fn borrowed(probe: &mut Probe, object: &Node) -> Option<Span> {
    const START: &[&str] = &["_M_str", "_M_ptr", "_M_array", "_M_data", "__data_", "__data", "__begin_"];
    const LENGTH: &[&str] = &["_M_len", "_M_extent_value", "_M_size", "__size_", "__size"];
    let pointer = probe.scalar(object, START)?;
    let element = probe.pointee(&pointer)?.ty;
    let (start, size) = (Word::of(probe.machine, pointer), element.size().filter(|&size| size > 0)?);
    let length = match (probe.word(object, LENGTH), probe.word(object, &["__end_"])) {
        (Some(length), _) => length,
        (None, Some(end)) => (end - start.clone()) / size,
        (None, None) => probe.constant(numeric_argument(&object.ty, 1)?),
    };
    Some(Span::new(start, element, length))
}

pub(super) fn span(probe: &mut Probe, object: &Node, name: &str) -> Option<View> {
    Some(borrowed(probe, object)?.titled(Title::new(format!("std::{name}"), Wording::Length)))
}

pub(super) fn deque(probe: &mut Probe, object: &Node) -> Option<View> {
    let element = probe.argument(&object.ty, 0)?;
    let size = element.size().filter(|&size| size > 0)?;
    let (per_block, roots) = match probe.part(object, &["_M_start"]) {
        Some(start) => {
            let per_block = (512 / size).max(1);
            let finish = probe.part(object, &["_M_finish"])?;
            let mut position = |iterator: &Node| {
                let (block, first) =
                    (probe.word(iterator, &["_M_node"])?, probe.word(iterator, &["_M_first"])?);
                let is_sound = block.clone().load().compare(BinaryOp::Eq, first.clone());
                Some((block, (probe.word(iterator, &["_M_cur"])? - first) / size, is_sound))
            };
            let ((map, unused, is_sound), (last_block, used, _)) = (position(&start)?, position(&finish)?);
            let length = (last_block - map.clone()) / probe.word_size() * per_block + used - unused.clone();
            (per_block, [map, unused, length, Word::of(probe.machine, is_sound)])
        }
        None => {
            let per_block = if size < 256 { 4096 / size } else { 16 };
            let blocks = probe.part(object, &["__map_"])?;
            let (map, unused) = (probe.word(&blocks, &["__begin_"])?, probe.word(object, &["__start_"])?);
            let length = probe.word(object, &["__size_"])?;
            let room = (probe.word(&blocks, &["__end_"])? - map.clone()) / probe.word_size() * per_block;
            let is_sound = (unused.clone() + length.clone()).compare(BinaryOp::Le, room);
            (per_block, [map, unused, length, Word::of(probe.machine, is_sound)])
        }
    };
    let deque = Collection::new(Kind::Sequence, element.clone(), roots, move |memory, roots| {
        let [map, unused, length, is_sound] = roots;
        ensure(is_sound != 0, "its fields contradict each other")?;
        Blocks { element: element.clone(), map, per_block, unused }.open(memory, length)
    });
    Some(deque.titled(Title::new("std::deque", Wording::Elements)))
}

/// Which of the two words at the start of a list's node is which.
fn list_links(is_gnu: bool) -> Links {
    if is_gnu { Links { next: 0, previous: Some(1) } } else { Links { next: 1, previous: Some(0) } }
}

pub(super) fn list(probe: &mut Probe, object: &Node) -> Option<View> {
    let element = probe.argument(&object.ty, 0)?;
    let sentinel = probe.part(object, &["_M_node", "__end_"])?;
    let links = list_links(probe.field(&sentinel.ty, &["_M_next"]).is_some());
    let first = probe.word(&sentinel, &["_M_next", "__next_"])?;
    // Before C++11 a list did not keep its size.
    let length = probe.word(object, &["_M_size", "__size_alloc_", "__size_"]);
    let is_counted = length.is_some();
    let roots = [first, probe.address_of(sentinel), length.unwrap_or(probe.constant(0))];
    let payload = Payload::element(probe.machine, element.clone(), 2 * probe.word_size());
    let iteration = super::Iteration::new(probe.machine, &payload, roots[1].clone());
    let list = Collection::new(Kind::Sequence, element, roots, move |memory, [first, end, length]| {
        Chain::open(memory, links, &payload, (first, end), is_counted.then_some(length))
    });
    Some(list.iterated(iteration).titled(Title::new("std::list", Wording::Elements)))
}

pub(super) fn forward_list(probe: &mut Probe, object: &Node) -> Option<View> {
    let element = probe.argument(&object.ty, 0)?;
    let first = probe.word(object, &["_M_head", "__before_begin_"])?;
    let payload = Payload::element(probe.machine, element.clone(), probe.word_size());
    let list = Collection::new(Kind::Sequence, element, [first], move |memory, [first]| {
        Chain::open(memory, Links { next: 0, previous: None }, &payload, (first, 0), None)
    });
    Some(list.titled(Title::new("std::forward_list", Wording::Elements)))
}

pub(super) fn adaptor(probe: &mut Probe, object: &Node, name: &str) -> Option<View> {
    let container = probe.part(object, &["c"])?;
    let is_adaptor =
        matches!(super::standard_name(&container.ty), Some("stack" | "queue" | "priority_queue"));
    let mut view = if is_adaptor { None } else { super::recognise(probe, &container) }?;
    view.title.name = format!("std::{name} wrapping: {}", view.title.name);
    view.synonym = match name {
        "stack" => Some(("top", "back")),
        "priority_queue" => Some(("top", "front")),
        _ => None,
    };
    Some(view)
}
