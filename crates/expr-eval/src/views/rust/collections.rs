//! Deques, lists, maps and sets.

use scry_symbols::Field;

use super::{payload, standard_name};
use crate::ir::Node;
use crate::types::TypeExt;
use crate::views::collection::{Collection, Keys, Kind};
use crate::views::cursors::{BTree, BTreeLayout, Chain, Links, Payload, Ring, SwissTable};
use crate::views::probe::{Probe, Word};
use crate::views::{Title, View, Wording};

pub(super) fn deque(probe: &mut Probe, object: &Node) -> Option<View> {
    let element = probe.argument(&object.ty, 0)?;
    let [buffer, capacity, head, length] =
        ["ptr", "cap", "head", "len"].map(|name| probe.word(object, &[name]));
    let roots = [buffer?, capacity?, head?, length?];
    let deque = Collection::new(Kind::Sequence, element.clone(), roots, move |memory, roots| {
        let [buffer, capacity, head, length] = roots;
        Ring { element: element.clone(), buffer, capacity, head }.open(memory, length)
    });
    Some(deque.titled(Title::new("VecDeque", Wording::Size)))
}

pub(super) fn list(probe: &mut Probe, object: &Node) -> Option<View> {
    let head = payload(&probe.part(object, &["head"])?, "Some")?;
    let head = probe.scalar(&head, &["pointer"])?;
    let node = head.ty.pointee()?;
    let link = |name| Some(node.field(name)?.offset() / probe.word_size());
    let links = Links { next: link("next")?, previous: Some(link("prev")?) };
    let payload = Payload { key: None, value: node.field("element")?.clone() };
    let roots = [Word::of(probe.machine, head), probe.word(object, &["len"])?];
    let list =
        Collection::new(Kind::Sequence, payload.value.ty.clone(), roots, move |memory, [first, length]| {
            Chain::open(memory, links, &payload, (first, 0), Some(length))
        });
    Some(list.titled(Title::new("LinkedList", Wording::Size)))
}

pub(super) fn hashed(probe: &mut Probe, object: &Node, name: &str) -> Option<View> {
    let table = probe.first(object, |ty| standard_name(ty) == Some("RawTable"))?;
    let bucket = probe.argument(&table.ty, 0)?;
    let (key, value, size) = (bucket.field("__0")?.clone(), bucket.field("__1")?.clone(), bucket.size()?);
    let (kind, payload) = match name {
        "HashMap" => (Kind::Map(Keys::Plain), Payload { key: Some(key), value }),
        _ => (Kind::Set(Keys::Plain), Payload { key: None, value: key }),
    };
    let [control, mask, length, spare] =
        ["ctrl", "bucket_mask", "items", "growth_left"].map(|name| probe.word(&table, &[name]));
    let roots = [control?, mask?, length?, spare?];
    let table = Collection::new(kind, payload.value.ty.clone(), roots, move |memory, roots| {
        SwissTable::open(memory, &payload, size, roots)
    });
    Some(table.titled(Title::new(name, Wording::Size)))
}

pub(super) fn ordered(probe: &mut Probe, object: &Node, name: &str) -> Option<View> {
    let map = probe.first(object, |ty| standard_name(ty) == Some("BTreeMap"))?;
    // `None` is a null node.
    let root = payload(&probe.part(&map, &["root"])?, "Some")?;
    let node = probe.scalar(&root, &["node"])?;
    let leaf = node.ty.pointee()?.clone();
    let mut first_of = |array, argument| {
        Some(Field::new("", probe.argument(&map.ty, argument)?, leaf.field(array)?.offset()))
    };
    let (keys, values) = (first_of("keys", 0)?, first_of("vals", 1)?);
    let (kind, element, values) = match name {
        "BTreeMap" => (Kind::Map(Keys::Ascending), values.ty.clone(), Some(values)),
        _ => (Kind::Set(Keys::Ascending), keys.ty.clone(), None),
    };
    let layout = BTreeLayout {
        parent: leaf.field("parent")?.offset(),
        count: leaf.field("len")?.clone(),
        capacity: leaf.field("keys")?.ty.length()?,
        keys,
        values,
        edges: leaf.size()?.next_multiple_of(probe.word_size()),
    };
    let node = Word::of(probe.machine, node);
    let height = Word::choice(node.is_set(), probe.word(&root, &["height"])?, probe.constant(0));
    let roots = [node, height, probe.word(&map, &["length"])?];
    let tree =
        Collection::new(kind, element, roots, move |memory, roots| BTree::open(memory, &layout, roots));
    Some(tree.titled(Title::new(name, Wording::Size)))
}
