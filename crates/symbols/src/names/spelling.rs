//! Taking names apart, and spelling them so that those that mean the same compare equal.

use super::{OPERATOR, is_identifier, is_operator};
use crate::{Qualifier, Type, TypeKind};

/// The length of `operator` and its symbol at the start of `text`, whose brackets need not balance.
fn operator_length(text: &str) -> Option<usize> {
    const SYMBOLS: [&str; 12] = ["()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<"];
    let rest = text.get(OPERATOR.len()..).filter(|_| is_operator(text.as_bytes()))?.trim_start();
    let symbol = SYMBOLS.into_iter().chain([">"]).find(|symbol| rest.starts_with(symbol));
    Some(text.len() - rest.len() + symbol.map_or(0, str::len))
}

/// The offsets of the characters that are outside all brackets, and of the outermost opening ones.
pub(crate) fn outside_brackets(text: &str) -> impl Iterator<Item = usize> {
    let (bytes, mut depth, mut resume) = (text.as_bytes(), 0usize, 0);
    text.char_indices().filter_map(move |(offset, character)| {
        let (is_outside, previous) = (depth == 0, offset.checked_sub(1).map(|before| bytes[before]));
        match character {
            _ if offset < resume => return None,
            '<' | '(' | '[' | '{' => depth += 1,
            '>' if previous == Some(b'-') => {}
            '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
            'o' if !previous.is_some_and(is_identifier) => {
                resume = offset + operator_length(&text[offset..]).unwrap_or(0);
            }
            _ => {}
        }
        is_outside.then_some(offset)
    })
}

/// The components of a qualified name. Rust's `::<T>` stays with the component before it.
pub(crate) fn split(text: &str) -> Vec<&str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for offset in outside_brackets(text) {
        let Some(rest) = text[offset..].strip_prefix("::").filter(|_| offset >= start) else { continue };
        let is_turbofish = rest.starts_with('<') && !rest.starts_with("<impl ");
        let is_conversion = text[start..].starts_with("operator ") && !text[start..offset].contains('(');
        if !is_turbofish && !is_conversion {
            parts.push(text[start..offset].trim());
            start = offset + 2;
        }
    }
    parts.push(text[start..].trim());
    parts
}

/// The items of a list with commas.
pub(crate) fn list_items(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let ends = outside_brackets(text).filter(|&at| text[at..].starts_with(',')).chain([text.len()]);
    ends.map(move |end| text[std::mem::replace(&mut start, end + 1)..end].trim())
        .filter(|item| !item.is_empty())
}

/// A component's name and its template arguments, without any ABI tag or parameter list.
pub(crate) fn split_arguments(component: &str) -> (&str, Option<&str>) {
    let mut brackets =
        outside_brackets(component).filter(|&at| at > 0 && component[at..].starts_with(['<', '[', '(']));
    let Some(first) = brackets.next().filter(|_| !component.starts_with(['&', '*'])) else {
        return (component, None);
    };
    let arguments = [first].into_iter().chain(brackets).find(|&at| component[at..].starts_with('<'));
    (component[..first].trim_end_matches([' ', ':']), arguments.map(|at| &component[at..]))
}

/// A function's name, and its parameter list with whatever follows.
pub(super) fn split_parameters(text: &str) -> (&str, Option<&str>) {
    let last = outside_brackets(text).filter(|&at| at > 0 && text[at..].starts_with('(')).last();
    // Brackets before a `::` belong to an enclosing function or an anonymous namespace.
    match last.filter(|&at| split(&text[at..]).len() == 1) {
        Some(at) => (text[..at].trim_end(), Some(&text[at..])),
        None => (text, None),
    }
}

/// One spelling for the many that compilers and people give to a type or a list of them.
pub(super) fn canonical(text: &str) -> String {
    let (mut result, mut integer_words, mut consts) = (String::new(), Vec::new(), 0);
    let words = text.as_bytes().chunk_by(|&a, &b| is_identifier(a) && is_identifier(b));
    for word in words.filter_map(|word| str::from_utf8(word).ok()).chain([""]) {
        match word {
            " " | "struct" | "class" | "union" | "enum" | "__cxx11" | "__1" | ":" => {}
            // It may come before or after what it qualifies.
            "const" => consts += 1,
            "unsigned" | "signed" | "long" | "short" | "int" | "char" => integer_words.push(word),
            _ => {
                if integer_words.len() > 1 {
                    integer_words.retain(|&word| word != "int");
                }
                integer_words.sort_unstable();
                result.extend(integer_words.drain(..));
                let is_number = word.starts_with(|first: char| first.is_ascii_digit());

                if matches!(word, "," | ")" | "") {
                    result.extend(std::iter::repeat_n('!', std::mem::take(&mut consts)));
                }
                result += if is_number { word.trim_end_matches(['u', 'U', 'l', 'L']) } else { word };
            }
        }
    }
    result.replace("(void)", "()")
}

/// A parameter's type with its typedefs kept, as far as it can be written without a declarator.
pub(super) fn spell(ty: &Type, is_qualified: bool) -> String {
    let (mut ty, mut suffix) = (ty, String::new());
    for _ in 0..64 {
        let (text, inner) = match ty.kind() {
            TypeKind::Pointer(inner) => ("*", inner),
            TypeKind::Reference(inner) => ("&", inner),
            TypeKind::RvalueReference(inner) => ("&&", inner),
            // A parameter's own qualifiers are no part of the function's type.
            TypeKind::Qualified(Qualifier::Const, inner) if !suffix.is_empty() => (" const", inner),
            TypeKind::Qualified(_, inner) => ("", inner),
            _ => break,
        };
        suffix.insert_str(0, text);
        ty = inner;
    }
    format!("{}{suffix}", if is_qualified { ty.qualified_name() } else { ty.name() }.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_only_outside_brackets() {
        assert_eq!(split("a::b<c::d>::operator<"), ["a", "b<c::d>", "operator<"]);
        assert_eq!(
            split("<a::B as c::D<fn() -> e::F>>::g::<h::I>"),
            ["<a::B as c::D<fn() -> e::F>>", "g::<h::I>"]
        );
        assert_eq!(split("A::operator std::string"), ["A", "operator std::string"]);
        assert_eq!(split("A::operator>>(B)::C"), ["A", "operator>>(B)", "C"]);
    }

    #[test]
    fn tells_arguments_from_operators() {
        assert_eq!(split_arguments("operator<< <int>"), ("operator<<", Some("<int>")));
        assert_eq!(split_arguments("name[abi:cxx11]"), ("name", None));
        assert_eq!(split_parameters("A::operator()"), ("A::operator()", None));
        assert_eq!(split_parameters("A::operator()(int) const"), ("A::operator()", Some("(int) const")));
        assert_eq!(split_parameters("a::(anonymous namespace)::f"), ("a::(anonymous namespace)::f", None));
    }

    #[test]
    fn spellings_of_one_type_agree() {
        assert_eq!(canonical("(const char *, long unsigned int)"), canonical("(char const*,unsigned long)"));
        assert_eq!(canonical("<std::array<int, 3UL> >"), canonical("<std::array<int,3>>"));
        assert_ne!(canonical("(const A &)"), canonical("(A &) const"));
    }
}
