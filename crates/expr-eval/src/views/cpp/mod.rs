//! libstdc++ and libc++. The first calls its members `_M_name`, and the second `__name_`.

mod associative;
mod ends;
mod function;
mod iterators;
mod sequences;
mod strings;
mod wrappers;

pub(super) use iterators::Iteration;
use scry_symbols::Type;
pub(crate) use strings::standard_definition;

use super::View;
use super::probe::Probe;
use crate::ir::Node;
use crate::types::TypeExt;

/// The name of a standard class or template, without its namespaces and arguments.
fn standard_name(ty: &Type) -> Option<&str> {
    let (scopes, name) = ty.full_name().split('<').next()?.rsplit_once("::")?;
    // A class inside a template has the template's name before the first bracket.
    let is_outermost = ty.stripped().name()?.split('<').next()?.rsplit("::").next()? == name;
    let mut scopes = scopes.split("::");
    let is_standard = matches!(scopes.next()?, "std" | "__gnu_cxx" | "__gnu_debug")
        && scopes.all(|scope| scope == "filesystem" || scope.starts_with("__"));
    (is_standard && is_outermost).then_some(name)
}

/// Whether what a library type gives access to is `const`.
/// What a pointer or a span refers to is no part of it.
pub(super) fn has_const_contents(ty: &Type) -> bool {
    standard_name(ty).is_some_and(|name| {
        // The iterator that a view makes is marked `const` to stand for a `const_iterator`.
        let refers =
            name.ends_with("_ptr") || name.contains("_iter") || matches!(name, "span" | "reference_wrapper");
        name.contains("const_iterator")
            || name.ends_with("set")
            || name == "initializer_list"
            || ty.is_const() && !refers
    })
}

/// Whether a type is built only from the language's own types and the library's.
pub(super) fn is_wholly_standard(ty: &Type) -> bool {
    const VISIT_LIMIT: usize = 10_000;
    let mut pending = vec![ty];
    for _ in 0..VISIT_LIMIT {
        match pending.pop() {
            None => return true,
            Some(ty) if ty.is_composite() && standard_name(ty).is_none() => return false,
            Some(ty) => {
                pending.extend(ty.stripped().members().template_arguments.iter().map(|each| &each.ty))
            }
        }
    }
    false
}

pub(super) fn recognise(probe: &mut Probe, object: &Node) -> Option<View> {
    let name = standard_name(&object.ty)?;
    match name {
        "basic_string" => strings::string(probe, object),
        "basic_string_view" => strings::string_view(probe, object),
        "path" => {
            let text = probe.part(object, &["_M_pathname", "__pn_"])?;
            strings::string(probe, &text)
        }

        "array" => sequences::array(probe, object),
        "vector" => sequences::vector(probe, object),
        "span" | "initializer_list" | "valarray" => sequences::span(probe, object, name),
        "bitset" => sequences::bitset(probe, object),
        "deque" => sequences::deque(probe, object),
        "list" => sequences::list(probe, object),
        "forward_list" => sequences::forward_list(probe, object),
        "stack" | "queue" | "priority_queue" => sequences::adaptor(probe, object, name),

        "map" | "multimap" | "set" | "multiset" => associative::ordered(probe, object, name),
        "unordered_map" | "unordered_multimap" | "unordered_set" | "unordered_multiset" => {
            associative::unordered(probe, object, name)
        }

        "pair" => wrappers::pair(probe, object),
        "tuple" => wrappers::tuple(probe, object),
        "optional" => wrappers::optional(probe, object),
        "variant" => wrappers::variant(probe, object),
        "unique_ptr" => wrappers::unique_pointer(probe, object),
        "shared_ptr" | "weak_ptr" => wrappers::shared_pointer(probe, object, name),
        "reference_wrapper" => wrappers::reference(probe, object),
        "atomic" => wrappers::atomic(probe, object),
        "function" => function::function(probe, object),
        // In libstdc++'s debug mode, an iterator derives from the plain one.
        "_Safe_iterator" => {
            let plain = probe
                .first(object, |ty| standard_name(ty).is_some_and(|name| !name.starts_with("_Safe_")))?;
            iterators::iterator(probe, &plain, standard_name(&plain.ty)?)
        }
        _ => iterators::iterator(probe, object, name),
    }
}
