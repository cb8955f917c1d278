//! A name that the user gave, and what it matches.

use super::{
    Component, demangle, is_identifier,
    spelling::{canonical, outside_brackets, spell, split, split_arguments, split_parameters},
    stem_length, symbol_name,
};
use crate::{Language, Subprogram, TypeKind};

/// The last components of a qualified name, or all of them if it starts with `::`.
pub(crate) struct Query {
    /// Never empty.
    parts: Vec<String>,
    is_anchored: bool,
    parameters: Option<String>,
}

impl Query {
    pub(crate) fn parse(text: &str) -> Query {
        let (name, parameters) = split_parameters(text.trim());
        Query { parameters: parameters.map(canonical), ..Query::parse_type(name) }
    }

    /// As [`parse`](Self::parse), but brackets are not a parameter list.
    pub(crate) fn parse_type(text: &str) -> Query {
        let (name, is_anchored) =
            text.trim().strip_prefix("::").map_or((text.trim(), false), |name| (name, true));
        // Rust's references, trait objects and vtables have whole paths within their one name.
        let is_whole =
            name.starts_with(['&', '*']) || name.starts_with("dyn ") || name.ends_with("::{vtable}");
        let parts = if is_whole { vec![name] } else { split(name) };
        // The debug information's names have no ABI tags, though the demangler's do.
        let untagged = |part: &str| match part.split_once("[abi:").filter(|(name, _)| !name.contains('<')) {
            Some((name, rest)) => format!("{name}{}", rest.split_once(']').map_or("", |(_, after)| after)),
            None => part.to_owned(),
        };
        Query { parts: parts.into_iter().map(untagged).collect(), is_anchored, parameters: None }
    }

    pub(crate) fn last(&self) -> &str {
        self.parts.last().map_or("", String::as_str)
    }

    /// What every matching name starts with.
    pub(crate) fn stem(&self) -> &str {
        self.last()[..stem_length(self.last().as_bytes())].trim_end_matches([' ', ':'])
    }

    /// Text that every matching linker's name holds, whether or not it is mangled.
    pub(crate) fn mangled_fragment(&self) -> &str {
        let is_word =
            |part: &&str| !part.is_empty() && *part != "operator" && part.bytes().all(is_identifier);
        let stems =
            self.parts.iter().rev().map(|part| part[..stem_length(part.as_bytes())].trim_start_matches('~'));
        let operator = || match self.last().split_whitespace().nth(1) {
            Some("new") => "_Znw",
            Some("new[]") => "_Zna",
            Some("delete") => "_Zdl",
            Some("delete[]") => "_Zda",
            _ => self.stem(),
        };
        stems.into_iter().find(is_word).unwrap_or_else(operator)
    }

    fn ends_with(&self, name: &str) -> bool {
        part_matches(self.last(), name)
    }

    /// Whether it matches a name whose components come innermost first. Only those needed are read.
    pub(crate) fn matches<'a>(&self, mut outward: impl Iterator<Item = Component<'a>>) -> bool {
        outward.next().is_some_and(|own| self.ends_with(&own.name))
            && self.outer_matches(&self.parts[..self.parts.len() - 1], &mut outward)
    }

    /// Whether it matches a qualified name, which may be one of those that Rust does not divide.
    pub(crate) fn matches_name(&self, qualified: &str) -> bool {
        self.matches(Query::parse_type(qualified).parts.iter().rev().map(|part| Component::named(part)))
    }

    fn matches_text(&self, qualified: &str) -> bool {
        self.matches(Component::outward(qualified))
    }

    fn outer_matches(
        &self,
        mut parts: &[String],
        mut outward: &mut dyn Iterator<Item = Component<'_>>,
    ) -> bool {
        while let Some((part, outer_parts)) = parts.split_last() {
            let Some(component) = outward.next() else { return false };
            if let Some(sides) = impl_sides(&component.name) {
                return self.impl_matches(parts, sides);
            } else if part_matches(part, &component.name) {
                parts = outer_parts;
            } else if !component.is_optional {
                return false;
            }
        }
        !self.is_anchored || Iterator::all(&mut outward, |component| component.is_optional)
    }

    /// A Rust method goes by its type's name, its trait's, or both.
    fn impl_matches(&self, parts: &[String], (ty, of_trait): (&str, Option<&str>)) -> bool {
        let names = |wanted: &str, name: &str| Query::parse_type(wanted).matches_text(name);
        match parts.last().and_then(|part| impl_sides(part)) {
            Some((wanted, wanted_trait)) => {
                names(wanted, ty) && wanted_trait.is_none_or(|w| of_trait.is_some_and(|name| names(w, name)))
            }
            None => [Some(ty), of_trait].into_iter().flatten().any(|name| {
                // Dropping any brackets in front ends the recursion.
                self.outer_matches(parts, &mut Component::outward(name.trim_start_matches(['<', '&'])))
            }),
        }
    }

    /// Whether it names a Rust function by the type or the trait of its `impl` block, which only the
    /// function's displayed name has.
    pub(crate) fn matches_displayed(&self, language: Language, name: impl FnOnce() -> String) -> bool {
        language == Language::Rust && self.parts.len() > 1 && self.matches_text(&name())
    }

    pub(crate) fn matches_subprogram(&self, function: &Subprogram) -> bool {
        self.ends_with(&function.name)
            && (self.matches(function.components.iter().rev().cloned())
                || self.matches_displayed(function.language, || function.qualified_name.clone()))
            && (self.accepts_parameters_of(function.linkage_name.as_deref().unwrap_or_default())
                || self.accepts_signature(function))
    }

    pub(crate) fn matches_symbol(&self, linker_name: &str) -> bool {
        // A suffix such as `.cold` or `.isra.0` marks a compiler's copy, and only some are whole functions.
        let (name, suffix) = match linker_name.starts_with("_ZN") && linker_name.contains("17h") {
            true => (linker_name, ""),
            false => linker_name.split_once('.').unwrap_or((linker_name, "")),
        };
        !suffix.contains("cold")
            && !suffix.contains("part")
            && !name.starts_with("_ZT")
            && self.matches_text(&symbol_name(name))
            && self.accepts_parameters_of(name)
    }

    fn accepts_parameters_of(&self, linker_name: &str) -> bool {
        self.parameters.as_ref().is_none_or(|wanted| {
            let demangled = demangle(linker_name).unwrap_or_default();
            split_parameters(&demangled).1.is_some_and(|list| accepts(wanted, list))
        })
    }

    /// The linker's name knows no typedefs, and C has none to go by.
    fn accepts_signature(&self, function: &Subprogram) -> bool {
        let (Some(wanted), TypeKind::Function(signature)) = (&self.parameters, function.ty.kind()) else {
            return false;
        };
        let (this, parameters) = signature.parameters.split_at(signature.has_this.into());
        let suffix = if this.iter().any(|ty| spell(ty, false).ends_with("const*")) { " const" } else { "" };
        [true, false].into_iter().any(|is_qualified| {
            let list: Vec<_> = parameters.iter().map(|ty| spell(ty, is_qualified)).collect();
            accepts(wanted, &format!("({}){suffix}", list.join(",")))
        })
    }
}

/// A list that says nothing of `const` after it matches either way.
fn accepts(wanted: &str, list: &str) -> bool {
    let list = canonical(list);
    list == wanted || (wanted.ends_with(')') && list.starts_with(wanted))
}

fn part_matches(part: &str, name: &str) -> bool {
    if part == name {
        return true;
    }
    // Nobody calls `std::string` by the name of its class.
    if part == "string" && name.starts_with("basic_string<char,") {
        return true;
    }
    let ((wanted, wanted_arguments), (name, arguments)) = (split_arguments(part), split_arguments(name));
    let is_same = |a: &str, b: &str| a == b || canonical(a) == canonical(b);
    (wanted == name || (wanted.starts_with("operator") && is_same(wanted, name)))
        && wanted_arguments.is_none_or(|wanted| arguments.is_some_and(|arguments| is_same(wanted, arguments)))
}

/// The type and the trait in Rust's `<T as Trait>`, `<impl Trait for T>`, `<impl T>` or `<T>`.
fn impl_sides(component: &str) -> Option<(&str, Option<&str>)> {
    let inside =
        component.strip_prefix('<')?.strip_suffix('>').filter(|text| !text.starts_with("lambda("))?;
    let inside = inside.strip_prefix("impl ").unwrap_or(inside);
    let around = |word: &str| {
        let at = outside_brackets(inside).find(|&at| inside[at..].starts_with(word))?;
        Some((&inside[..at], &inside[at + word.len()..]))
    };
    let sides = around(" as ").or_else(|| around(" for ").map(|(of_trait, ty)| (ty, of_trait)));
    Some(sides.map_or((inside, None), |(ty, of_trait)| (ty, Some(of_trait))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(query: &str, name: &str) -> bool {
        Query::parse(query).matches_text(name)
    }

    #[test]
    fn matches_whole_trailing_components() {
        assert!(matches("B::f", "a::B<int>::f<char>"));
        assert!(matches("::a::f", "a::(anonymous namespace)::f"));
        assert!(matches("B<unsigned long>::f", "B<long unsigned int>::f"));
        assert!(matches("std::string::size", "std::__cxx11::basic_string<char, T, A>::size"));
        assert!(!matches("string::size", "std::basic_string<wchar_t, T, A>::size"));
        assert_eq!(Query::parse("a::name[abi:cxx11](int)").stem(), "name");
        assert!(!matches("B<char>::f", "B<int>::f"));
        assert!(!matches("::f", "a::f"));
        assert!(!matches("B::f", "AB::f"));
        assert!(!matches("operator<", "operator<<"));
    }

    #[test]
    fn finds_a_rust_method_by_its_type_or_its_trait() {
        for query in ["Load::price", "shop::Priced::price", "<Load as Priced>::price"] {
            assert!(matches(query, "<shop::Load as shop::Priced>::price"), "{query}");
            assert!(matches(query, "other::<impl shop::Priced for shop::Load>::price"), "{query}");
            assert!(!matches(query, "<shop::Van as shop::Sold>::price"), "{query}");
        }
    }
}
