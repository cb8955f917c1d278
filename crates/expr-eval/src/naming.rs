//! Naming the part of a variable that is at some address.

use std::collections::{HashSet, VecDeque};

use scry_symbols::{BaseOffset, Language, Type};
use scry_target_api::LoadAddress;

use crate::types::TypeExt;
use crate::value::rust::field_label;
use crate::{Context, Value};

/// How many parts of one variable are looked at, and through how many pointers in a row.
const MOST_PARTS: usize = 2000;
const MOST_POINTERS: usize = 3;

struct Part {
    value: Value,
    path: String,
    /// Whether the path names a pointer to it.
    is_pointed_to: bool,
    pointers: usize,
}

/// A library's members mean nothing to its user, and are left out of a path.
fn is_library(ty: &Type) -> bool {
    const STARTS: [&str; 6] = ["std::", "core::", "alloc::", "pthread_", "sem_t", "__"];
    [ty, ty.stripped()].iter().any(|ty| STARTS.iter().any(|start| ty.full_name().starts_with(start)))
}

/// The expression for the member or element at `address` of what `name` holds or leads to: `bank->accounts[1].lock`.
pub fn path_to(cx: &mut dyn Context, name: &str, value: &Value, address: LoadAddress) -> Option<String> {
    let first = Part { value: value.clone(), path: name.to_owned(), is_pointed_to: false, pointers: 0 };
    let (mut pending, mut seen, mut best) = (VecDeque::from([first]), HashSet::new(), None);
    for _ in 0..MOST_PARTS {
        let Some(Part { value, path, is_pointed_to, pointers }) = pending.pop_front() else { break };
        let ty = value.ty().stripped().clone();
        let offset = value.address().map(|start| address - start).filter(|&offset| Some(offset) < ty.size());
        if offset.is_some() {
            // From here on only its own parts matter.
            pending.clear();
            best = Some(path.clone());
        } else if best.is_some() {
            continue;
        }
        let mut add = |value, path, is_pointed_to, pointers| {
            pending.push_back(Part { value, path, is_pointed_to, pointers })
        };
        if let Some(target) =
            ty.pointee().or(ty.referent()).filter(|_| pointers < MOST_POINTERS && best.is_none())
        {
            let object =
                value.deref_as(cx, target.clone()).ok().filter(|object| seen.insert(object.address()));
            object
                .into_iter()
                .for_each(|object| add(object, path.clone(), ty.referent().is_none(), pointers + 1));
        } else if let Some((array, offset)) = ty.as_array().zip(offset) {
            let size = array.element.size().unwrap_or(1).max(1);
            if array.element.is_composite() || array.element.as_array().is_some() {
                add(
                    value.at(offset - offset % size, array.element.clone()),
                    format!("{path}[{}]", offset / size),
                    false,
                    pointers,
                );
            }
        } else if ty.is_composite() && !(offset.is_some() && is_library(value.ty()) && is_lock(value.ty())) {
            let is_hidden = is_library(value.ty());
            let joint = if is_pointed_to && cx.language() != Language::Rust { "->" } else { "." };
            let value = value.variant(cx).and_then(Result::ok).map_or(value, |(_, fields)| fields);
            let members = value.ty().stripped().members();
            for base in &members.bases {
                if let BaseOffset::Fixed(at) = base.offset {
                    add(value.at(at, base.ty.clone()), path.clone(), is_pointed_to, pointers);
                }
            }
            for field in &members.fields {
                // C's lock types are unions with no names, and only reserved names for members.
                let is_reserved = field.name.starts_with("__") && cx.language() != Language::Rust;
                match is_hidden || is_reserved || field.name.is_empty() {
                    true => add(value.field(field), path.clone(), is_pointed_to, pointers),
                    false => add(
                        value.field(field),
                        format!("{path}{joint}{}", field_label(field)),
                        false,
                        pointers,
                    ),
                }
            }
        }
    }
    best
}

/// Whether a library's type is itself something to wait for, and not a container of such things.
fn is_lock(ty: &Type) -> bool {
    let name = ty.full_name().split('<').next().unwrap_or_default().to_lowercase();
    ["mutex", "lock", "cond", "barrier", "sem"].iter().any(|part| name.contains(part))
}
