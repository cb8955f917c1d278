//! Iterators: the program's, and those that `begin`, `end` and `find` give in an expression.
//!
//! Each converts to a pointer to its element, or to where an element would be in the node that marks
//! the end. So the two kinds can be compared.

use scry_symbols::{Field, Type};

use super::associative::{hash_node_header, tree_node_header};
use super::wrappers::pointing;
use super::{ends, standard_name};
use crate::ir::Node;
use crate::types::{Machine, TypeExt};
use crate::views::View;
use crate::views::cursors::Payload;
use crate::views::operate::require;
use crate::views::probe::{Probe, Word};
use crate::{Context, Value};

/// How to make iterators over one container.
#[derive(Clone)]
pub(in crate::views) struct Iteration {
    /// An iterator's type: a pointer, and the pointer that the end has.
    pub ty: Type,
    pub end: Node,
    /// How far into an element a map's value is.
    value_offset: u64,
}

impl Iteration {
    /// For nodes with this `payload`, of which the one at `end_node` marks the end.
    pub(super) fn new(machine: Machine, payload: &Payload, end_node: Word) -> Iteration {
        let start = payload.key.as_ref().unwrap_or(&payload.value).offset();
        let (value, value_offset) = (payload.value.ty.clone(), payload.value.offset() - start);
        let element = match &payload.key {
            Some(key) => {
                let size = value_offset + value.size().unwrap_or(0);
                let fields =
                    vec![Field::new("first", key.ty.clone(), 0), Field::new("second", value, value_offset)];
                Type::structure("std::pair", size, fields)
            }
            None => value,
        };
        let (pointer, word) = (machine.pointer_to(&element), machine.pointer_size());
        let fields = vec![Field::new("_M_current", pointer.clone(), 0), Field::new("end", pointer, word)];
        Iteration {
            ty: Type::structure("std::iterator", 2 * word, fields),
            end: (end_node + start).node,
            value_offset,
        }
    }

    /// An iterator at an element or a map's value, or with `None` at the end.
    pub(in crate::views) fn at(&self, cx: &dyn Context, value: Option<Value>, end: u64) -> Value {
        let machine = cx.machine();
        let current =
            value.and_then(|value| value.address()).map_or(end, |address| (address - self.value_offset).0);
        let words =
            [current, end].map(|word| machine.order.encode(word.into(), machine.pointer_size() as usize));
        Value::from_bytes(self.ty.clone(), words.concat())
    }
}

/// An iterator is shown as a pointer, because nothing says whether it is at the end.
pub(super) fn iterator(probe: &mut Probe, object: &Node, name: &str) -> Option<View> {
    let is_gnu = !name.starts_with("__");
    let header = match name {
        "iterator" | "__normal_iterator" | "__wrap_iter" | "_Deque_iterator" | "__deque_iterator" => None,
        "_List_iterator" | "_List_const_iterator" | "__list_iterator" | "__list_const_iterator" => {
            Some(2 * probe.word_size())
        }
        "_Rb_tree_iterator" | "_Rb_tree_const_iterator" | "__tree_iterator" | "__tree_const_iterator" => {
            Some(tree_node_header(probe, is_gnu))
        }
        "_Node_iterator" | "_Node_const_iterator" | "__hash_iterator" | "__hash_const_iterator" => {
            Some(hash_node_header(probe, is_gnu))
        }
        "__map_iterator" | "__map_const_iterator" | "__hash_map_iterator" | "__hash_map_const_iterator" => {
            let inner = probe.part(object, &["__i_"]).filter(|inner| inner.ty.size() <= object.ty.size())?;
            return iterator(probe, &inner, standard_name(&inner.ty).filter(|name| !name.contains("map"))?);
        }
        "reverse_iterator" => return reversed(probe, object),
        _ => return None,
    };
    let mut pointer = probe.scalar(object, &["_M_current", "_M_cur", "__i_", "__i", "__ptr_", "__node_"]);
    let mut is_inside = None;
    if let Some(header) = header {
        let node = Word::of(probe.machine, pointer.or_else(|| probe.scalar(object, &["_M_node"]))?);
        let element = node_element(probe, &object.ty)?;
        is_inside = ends::is_element(probe.machine, name, node.clone().node, &element);
        pointer = Some(
            (node + Payload::element(probe.machine, element.clone(), header).value.offset())
                .pointer_to(&element),
        );
    }
    let pointer = pointer?;
    let view = View::record("std::iterator", vec![("operator->()".to_owned(), pointer.clone())]);
    let view = pointing(probe, view, pointer.clone())?;
    let view =
        if matches!(name, "__normal_iterator" | "__wrap_iter") { view } else { view.moving_its_own_way() };
    let before_end =
        probe.word(object, &["end"]).map(|end| (Word::of(probe.machine, pointer.clone()) - end).is_set());
    Some(match before_end.or(is_inside) {
        Some(is_inside) => {
            view.leading_to(require(is_inside, "The iterator is at the end.", probe.pointee(&pointer)?))
        }
        None => view,
    })
}

/// A reverse iterator over contiguous elements, which holds the place after its own.
fn reversed(probe: &mut Probe, object: &Node) -> Option<View> {
    let forward = probe.part(object, &["current"])?;
    let after = match standard_name(&forward.ty) {
        Some("__normal_iterator" | "__wrap_iter") => {
            probe.scalar(&forward, &["_M_current", "__i_", "__i"])?
        }
        _ => forward,
    };
    let element = after.ty.pointee()?.clone();
    let pointer = (Word::of(probe.machine, after) - Word::constant(probe.machine, element.size()?))
        .pointer_to(&element);
    let view = View::record("std::reverse_iterator", vec![("operator->()".to_owned(), pointer.clone())]);
    pointing(probe, view.moving_its_own_way(), pointer)
}

/// The type of the elements that an iterator over nodes leads to.
fn node_element(probe: &mut Probe, iterator: &Type) -> Option<Type> {
    // gcc leaves out the arguments of a template that was first declared without their names.
    let referent = || {
        iterator
            .stripped()
            .members()
            .types
            .iter()
            .find(|ty| ty.name() == Some("reference"))?
            .referent()
            .cloned()
    };
    let mut element = probe.argument(iterator, 0).or_else(referent)?;
    // libc++'s hash iterators are named for a pointer to the node, and its maps wrap their pairs.
    if standard_name(iterator)?.starts_with("__hash") {
        element = probe.argument(element.pointee()?, 0)?;
    }
    if matches!(standard_name(&element), Some("__value_type" | "__hash_value_type")) {
        element = probe.field(&element, &["__cc_", "__cc"])?.ty;
    }
    Some(element)
}
