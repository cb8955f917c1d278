//! From the names in a PDB to those of the source, spelled as DWARF has them.

use crate::{
    Language,
    names::{Query, list_items, outside_brackets},
};

/// Names that nest deeper than this are left as they are from there on.
const MAX_DEPTH: usize = 64;

pub(super) fn source_name(name: &str, language: Language) -> String {
    if language == Language::Rust { rust_name(name, 0) } else { cpp_name(name) }
}

/// The language that a name must be from, where nothing else tells.
pub(super) fn evident_language(name: &str) -> Language {
    let is_marked =
        name.as_bytes().windows(2).any(|pair| matches!(pair, [b'$', b'<' | b'>' | b',' | b'0'..=b'9']));
    if is_marked && !name.contains('`') { Language::Rust } else { Language::Cpp }
}

/// The last component of a qualified name.
pub(super) fn own_name(qualified: &str) -> String {
    Query::parse_type(qualified).last().to_owned()
}

/// Whether a type's name is one that a compiler made up for a type with none.
pub(super) fn is_unnamed(name: &str) -> bool {
    let own = name.rsplit("::").next().unwrap_or(name);
    let is_whole = own.matches('<').count() == own.matches('>').count();
    own.is_empty()
        || is_whole && ["<unnamed-", "<anonymous-", "__unnamed"].iter().any(|start| own.starts_with(start))
}

pub(crate) fn cpp_name(name: &str) -> String {
    let (mut result, mut rest) = (String::with_capacity(name.len()), name);
    while let Some(at) = rest.find([',', '`', '<']) {
        result += &rest[..at];
        let (mark, after) = rest[at..].split_at(1);
        let follows_operator = result.trim_end_matches(['<', ' ']).ends_with("operator");
        let starts_component =
            result.is_empty() || result.ends_with([':', '<', ' ', '(']) && !follows_operator;
        rest = match (mark, after.split_once(if mark == "`" { '\'' } else { '>' })) {
            (",", _) => {
                result += ", ";
                after.trim_start()
            }
            ("`", Some(("anonymous namespace" | "anonymous-namespace", after))) => {
                result += "(anonymous namespace)";
                after
            }
            // Microsoft's compiler quotes the function around a local name, and numbers the block.
            ("`", Some((block, after))) if block.parse::<u32>().is_ok() => {
                after.strip_prefix("::").unwrap_or(after)
            }
            ("`", Some((function, after))) if after.starts_with("::`") && !function.contains('`') => {
                result += function;
                after
            }
            // After `::`, the brackets of `<lambda_1>` would be read as Rust's template arguments.
            ("<", Some((made_up, after))) if starts_component && !made_up.contains('<') => {
                result.extend(["{", made_up, "}"]);
                after
            }
            _ => {
                result += mark;
                after
            }
        };
    }
    result + rest
}

/// rustc spells what C++ has no syntax for as templates whose names end in `$`.
fn rust_name(name: &str, depth: usize) -> String {
    if depth > MAX_DEPTH {
        return name.to_owned();
    }
    let name = name.trim();
    let list = |text| list_items(text).map(|item| rust_name(item, depth + 1)).collect::<Vec<_>>();
    if let Some(at) = outside_brackets(name).find(|&at| name[at..].starts_with("(*)("))
        && let Some(parameters) = name[at + 4..].strip_suffix(')')
    {
        let result = rust_name(&name[..at], depth + 1);
        let arrow = if result == "void" { String::new() } else { format!(" -> {result}") };
        return format!("fn({}){arrow}", list(parameters).join(", "));
    }
    let component = |text| {
        let (head, arguments) = match str::split_once(text, '<') {
            Some((head, rest)) => (head, list(rest.strip_suffix('>').unwrap_or(rest))),
            None => (text, Vec::new()),
        };
        rust_component(head, &arguments)
    };
    crate::names::split(name).into_iter().map(component).collect::<Vec<_>>().join("::")
}

fn rust_component(head: &str, arguments: &[String]) -> String {
    match (head, arguments) {
        ("enum2$", [name]) => name.clone(),
        ("tuple$", elements) => format!("({})", elements.join(", ")),
        ("ref$", [target]) => format!("&{target}"),
        ("ref_mut$", [target]) => format!("&mut {target}"),
        ("ptr_const$", [target]) => format!("*const {target}"),
        ("ptr_mut$", [target]) => format!("*mut {target}"),
        ("slice2$", [element]) => format!("[{element}]"),
        ("array$", [element, length]) => format!("[{element}; {length}]"),
        ("str$", []) => "str".into(),
        ("never$", []) => "!".into(),
        ("dyn$", [only]) => format!("dyn {only}"),
        ("dyn$", traits) => format!("(dyn {})", traits.join(" + ")),
        ("assoc$", [name, ty]) => format!("{name}={ty}"),
        ("impl$", [ty, of_trait]) => format!("<{ty} as {of_trait}>"),
        _ => {
            let name = match head.split_once('$') {
                Some((word, "")) => format!("{{{word}}}"),
                Some((word, number)) => format!("{{{word}#{number}}}"),
                None => head.to_owned(),
            };
            if arguments.is_empty() { name } else { format!("{name}<{}>", arguments.join(", ")) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpp_names_lose_microsofts_marks() {
        for (recorded, expected) in [
            ("a::`anonymous namespace'::B<int,C<char> >", "a::(anonymous namespace)::B<int, C<char> >"),
            ("`visit'::`2'::Note", "visit::Note"),
            ("visit::<lambda_1>::operator()", "visit::{lambda_1}::operator()"),
            ("std::operator<<<std::char_traits<char> >", "std::operator<<<std::char_traits<char> >"),
            ("operator< <int>", "operator< <int>"),
            ("A::`scalar deleting destructor'", "A::`scalar deleting destructor'"),
        ] {
            assert_eq!(cpp_name(recorded), expected);
        }
    }

    #[test]
    fn rust_names_are_decoded() {
        for (recorded, expected) in [
            ("enum2$<a::Option<ref$<slice2$<u8> > > >::Some", "a::Option<&[u8]>::Some"),
            ("tuple$<array$<i32,3>,ptr_mut$<str$>,tuple$<> >", "([i32; 3], *mut str, ())"),
            ("a::impl$2::f::closure_env$0<never$>", "a::{impl#2}::f::{closure_env#0}<!>"),
            ("Box<dyn$<Fn<tuple$<u8>,assoc$<Output,u8> >,Send> >", "Box<(dyn Fn<(u8), Output=u8> + Send)>"),
            ("Vec<u64 (*)(ref$<str$>, u8)>", "Vec<fn(&str, u8) -> u64>"),
            ("impl$<a::B, a::C>::vtable$", "<a::B as a::C>::{vtable}"),
        ] {
            assert_eq!(source_name(recorded, Language::Rust), expected);
        }
    }
}
