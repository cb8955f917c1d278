//! Tells the node that marks a container's end from those that hold elements, given only the node.

use scry_symbols::Type;
use scry_target_api::LoadAddress;

use crate::ir::Node;
use crate::types::{Machine, TypeExt};
use crate::{Context, Result, Value};

/// The longest list that is counted. An iterator into a longer one is taken to be at an element.
const LONGEST_LIST: u64 = 100_000;

/// Whether `node`, which an iterator of the template called `iterator` holds, has an `element` in it.
pub(super) fn is_element(machine: Machine, iterator: &str, node: Node, element: &Type) -> Option<Node> {
    let word = machine.pointer_size();
    let node_size = (2 * word).next_multiple_of(machine.alignment(element)).saturating_add(element.size()?);
    let is_end: fn(&mut dyn Context, LoadAddress, u64) -> Result<bool> = match iterator {
        _ if iterator.starts_with("_Rb_tree") => |cx, node, _| is_gnu_tree_end(cx, node),
        _ if iterator.starts_with("__tree") => |cx, node, _| is_llvm_tree_end(cx, node),
        _ if iterator.starts_with("_List") => {
            |cx, node, size| Ok(gnu_lists_count(cx)? && is_list_end(cx, node, size)?)
        }
        _ if iterator.starts_with("__list") => is_list_end,
        _ => return None,
    };
    let truth = machine.named("bool");
    Some(Node::intrinsic(truth.clone(), vec![node], move |cx, node| {
        let node = node[0].to_address(cx)?;
        Ok(Value::integer(machine, truth.clone(), (!is_end(cx, node, node_size)?).into()))
    }))
}

/// The word that is `index` words from the start of `node`.
fn word(cx: &mut dyn Context, node: LoadAddress, index: i64) -> Result<LoadAddress> {
    let machine = cx.machine();
    Value::in_memory(machine.word(false), node + index.cast_unsigned().wrapping_mul(machine.pointer_size()))
        .to_address(cx)
}

/// libstdc++'s header is the only red node that is its own grandparent.
fn is_gnu_tree_end(cx: &mut dyn Context, node: LoadAddress) -> Result<bool> {
    let is_red = !Value::in_memory(cx.machine().named("int"), node).truth(cx)?;
    let parent = word(cx, node, 1)?;
    Ok(is_red && (parent.0 == 0 || word(cx, parent, 1)? == node))
}

/// libc++'s end has only a left child. What lies where its right child and its parent would is not linked to it.
fn is_llvm_tree_end(cx: &mut dyn Context, node: LoadAddress) -> Result<bool> {
    let (right, parent) = (word(cx, node, 1)?, word(cx, node, 2)?);
    let mut leads_back = |from, index| word(cx, from, index).is_ok_and(|to| to == node);
    Ok(!((right.0 == 0 || leads_back(right, 2)) && (leads_back(parent, 0) || leads_back(parent, 1))))
}

/// In libstdc++'s old ABI a list does not know its size.
fn gnu_lists_count(cx: &mut dyn Context) -> Result<bool> {
    Ok(cx
        .lookup_type("::std::__detail::_List_node_header", None)?
        .is_some_and(|it| it.field("_M_size").is_some()))
}

/// A list is a ring, and its end holds the number of the other nodes where they hold an element.
fn is_list_end(cx: &mut dyn Context, node: LoadAddress, node_size: u64) -> Result<bool> {
    let (count, mut others, mut next) = (word(cx, node, 2)?, Vec::new(), word(cx, node, 0)?);
    while next != node {
        if count.0 > LONGEST_LIST || others.len() as u64 == count.0 {
            return Ok(false);
        }
        others.push(next);
        next = word(cx, next, 0)?;
    }
    if others.len() as u64 != count.0 {
        return Ok(false);
    }
    // An element may equal that number too. Then the end is the one that is not a block from glibc's `malloc`.
    let rivals: Vec<_> =
        others.into_iter().filter(|&other| word(cx, other, 2).is_ok_and(|it| it == count)).collect();
    let block_size = node_size.saturating_add(cx.machine().pointer_size());
    let mut is_block = |at| word(cx, at, -1).is_ok_and(|size| (size.0 & !7).wrapping_sub(block_size) < 32);
    Ok(rivals.is_empty() || !is_block(node) && rivals.into_iter().all(is_block))
}
