//! Maps and sets.

use scry_symbols::Type;

use super::{Iteration, is_wholly_standard, standard_name};
use crate::ir::Node;
use crate::types::TypeExt;
use crate::views::collection::{Collection, Keys, Kind};
use crate::views::cursors::{Chain, Links, Payload, Tree, TreeLayout};
use crate::views::probe::Probe;
use crate::views::{Title, View, Wording, ensure};

/// How many bytes of a tree's node come before its value. libstdc++ has a colour and then three links.
/// libc++ has the links first, and puts a small value in the padding after the colour.
pub(super) fn tree_node_header(probe: &Probe, is_gnu: bool) -> u64 {
    if is_gnu { 4 * probe.word_size() } else { 3 * probe.word_size() + 1 }
}

/// How many bytes of a hash table's node come before its value: a link, and in libc++ the hash.
pub(super) fn hash_node_header(probe: &Probe, is_gnu: bool) -> u64 {
    if is_gnu { probe.word_size() } else { 2 * probe.word_size() }
}

/// What a container holds, in nodes that start with `header` bytes, and what a key is converted to.
/// `skipped` is how many of its template's arguments come between those types and the function that compares keys.
fn contents(
    probe: &mut Probe,
    ty: &Type,
    name: &str,
    header: u64,
    skipped: usize,
) -> Option<(Kind, Payload, Option<Type>)> {
    let is_map = name.ends_with("map");
    let key = probe.argument(ty, 0)?;
    let comparison = ty.stripped().members().template_arguments.get(1 + usize::from(is_map) + skipped)?;

    let keys = match standard_name(&comparison.ty).filter(|_| is_wholly_standard(&key)) {
        Some("less") if key.pointee().is_none() => Keys::Ascending,
        Some("less" | "greater" | "equal_to") => Keys::Plain,
        _ => Keys::Custom,
    };
    // `less<>` takes any two types as they are.
    let converted = (!comparison.ty.full_name().ends_with("<void>")).then(|| key.clone());
    Some(match is_map {
        true => {
            (Kind::Map(keys), Payload::pair(probe.machine, key, probe.argument(ty, 1)?, header), converted)
        }
        false => (Kind::Set(keys), Payload::element(probe.machine, key, header), converted),
    })
}

pub(super) fn ordered(probe: &mut Probe, object: &Node, name: &str) -> Option<View> {
    let tree = probe.part(object, &["_M_t", "__tree_"])?;
    let is_gnu = probe.field(&tree.ty, &["_M_header"]).is_some();
    let (kind, payload, key) = contents(probe, &object.ty, name, tree_node_header(probe, is_gnu), 0)?;
    let layout = match is_gnu {
        true => TreeLayout { parent: 1, left: 2, right: 3 },
        false => TreeLayout { left: 0, right: 1, parent: 2 },
    };
    let header = probe.part(&tree, &["_M_header", "__pair1_", "__end_node_"])?;
    let root = probe.word(&header, &["_M_parent", "__left_"])?;
    let leftmost = probe.word(&tree, &["_M_left", "__begin_node_"])?;
    let length = probe.word(&tree, &["_M_node_count", "__pair3_", "__size_"])?;
    let header = probe.address_of(header);
    let iteration = Iteration::new(probe.machine, &payload, header.clone());
    let roots = [header, root, leftmost, length];
    let element = payload.value.ty.clone();
    let tree = Collection::new(kind, element, roots, move |memory, roots| {
        Tree::open(memory, layout, &payload, roots)
    });
    Some(tree.iterated(iteration).keyed_by(key).titled(Title::new(format!("std::{name}"), Wording::Elements)))
}

pub(super) fn unordered(probe: &mut Probe, object: &Node, name: &str) -> Option<View> {
    let table = probe.part(object, &["_M_h", "__table_"])?;
    let is_gnu = probe.field(&table.ty, &["_M_buckets"]).is_some();
    let (kind, payload, key) = contents(probe, &object.ty, name, hash_node_header(probe, is_gnu), 1)?;
    let roots = [
        probe.word(&table, &["_M_before_begin", "__p1_", "__first_node_"])?,
        probe.word(&table, &["_M_element_count", "__p2_", "__size_"])?,
        probe.word(&table, &["_M_buckets", "__bucket_list_"])?,
    ];
    let element = payload.value.ty.clone();
    let iteration = Iteration::new(probe.machine, &payload, probe.constant(0));
    let table = Collection::new(kind, element, roots, move |memory, [first, length, buckets]| {
        // Only libc++ does without buckets, and only until the first insertion.
        match buckets {
            0 => ensure(!is_gnu && length == 0, "it has no buckets")?,
            _ => drop(memory.word(buckets, 0)?),
        }
        Chain::open(memory, Links { next: 0, previous: None }, &payload, (first, 0), Some(length))
    });
    Some(
        table.iterated(iteration).keyed_by(key).titled(Title::new(format!("std::{name}"), Wording::Elements)),
    )
}
