//! Template arguments, which CodeView records only as the text of a name. Library views need their types.

use super::{Aggregate, MAX_DEPTH, Role, Viewpoint, finished, primitives, unnamed};
use crate::{
    Array, ArrayLength, CompositeKind, Encoding, Language, Qualifier, TemplateArgument, Type, TypeKind,
    cached,
    codeview::{CodeView, spelling::own_name},
    model::TypeInfo,
    names::{list_items, split_arguments},
};

impl CodeView {
    /// The arguments in a type's name, as the source spells it.
    pub(super) fn template_arguments(&self, name: &str, viewpoint: Viewpoint) -> Vec<TemplateArgument> {
        let own = own_name(name);
        let list = split_arguments(&own).1.and_then(|list| list.strip_prefix('<')?.strip_suffix('>'));
        let argument = |text: &str| {
            let (ty, value) = match text {
                "true" | "false" => ("bool", Some((text == "true").into())),
                _ => match text.trim_end_matches(['U', 'L']).parse() {
                    Ok(number) => (
                        if viewpoint.language == Language::Rust { "usize" } else { "long long" },
                        Some(number),
                    ),
                    Err(_) => (text, None),
                },
            };
            TemplateArgument { name: String::new(), ty: self.spelled_type(ty, viewpoint, 0), value }
        };
        list_items(list.unwrap_or_default()).map(argument).collect()
    }

    /// The type that `text` spells. One that the PDB does not define comes back as a declaration.
    pub(super) fn spelled_type(&self, text: &str, viewpoint: Viewpoint, depth: usize) -> Type {
        let (text, language) = (text.trim(), viewpoint.language);
        let inner = |text: &str| self.spelled_type(text, viewpoint, depth + 1);
        let defined = || primitives::named(text, language).or_else(|| self.type_named(text, viewpoint));
        let derived = || match language {
            _ if depth > MAX_DEPTH => None,
            Language::Rust => self.derived_in_rust(text, inner),
            _ => self.derived_in_cpp(text, inner),
        };
        // Rust's wide pointers are spelled as thin ones are, but are structures.
        if let Some(index) = defined() {
            let ty = self.type_at(index, viewpoint);
            let Some(alignment) = self.extended_alignment(index, viewpoint) else { return ty };
            let (name, qualified_name) = (Some(own_name(text)), Some(text.into()));
            return finished(TypeInfo {
                name,
                qualified_name,
                alignment: Some(alignment),
                ..unnamed(TypeKind::Typedef(ty), None, language)
            });
        }
        let declared = || TypeInfo {
            name: Some(own_name(text)),
            qualified_name: Some(text.into()),
            is_declaration: true,
            ..unnamed(TypeKind::Composite(CompositeKind::Struct), None, language)
        };
        finished(TypeInfo { language, ..derived().unwrap_or_else(declared) })
    }

    /// No record gives the alignment that `alignas` asked for, without which a view would misplace the value
    /// in a container's node. It shows in the padding that the library's own classes have before such a value.
    fn extended_alignment(&self, index: u32, viewpoint: Viewpoint) -> Option<u64> {
        const LARGEST_NATURAL: u64 = 8;
        let class = self.aggregate(index).filter(|class| {
            viewpoint.language == Language::Cpp
                && class.size.is_multiple_of(2 * LARGEST_NATURAL)
                && class.size > 0
                && !class.name.starts_with(b"std::")
        })?;
        let shown_by = |holder: Aggregate<'_>| {
            let parts = self.field_list(holder.fields).into_iter().filter_map(|member| {
                let (Role::Field { offset } | Role::Base { offset }) = member.role else { return None };
                Some((offset, self.size_of(member.ty, viewpoint)?))
            });
            let parts: Vec<_> = parts.collect();
            let &[.., (before, size_before), (offset, size)] = &parts[..] else { return None };
            let end = before
                .checked_add(size_before)
                .filter(|&end| size == class.size && offset.saturating_sub(end) >= LARGEST_NATURAL)?;
            (4..=size.trailing_zeros())
                .map(|power| 1 << power)
                .find(|&alignment| end.checked_next_multiple_of(alignment) == Some(offset))
        };
        cached(&self.alignments, index, || {
            let finder = memchr::memmem::Finder::new(class.name);
            let is_argument = |name: &[u8]| {
                finder.find_iter(name).any(|at| {
                    matches!(name[..at], [.., b'<' | b',' | b' '])
                        && matches!(name[at + class.name.len()..], [b'>' | b',' | b' ', ..])
                })
            };
            let holders = self
                .all_definitions()
                .filter(|holder| holder.name.starts_with(b"std::") && is_argument(holder.name));
            holders.filter_map(shown_by).max()
        })
    }

    fn derived_in_cpp(&self, text: &str, inner: impl Fn(&str) -> Type) -> Option<TypeInfo> {
        let address = |kind| Some(TypeInfo::new(kind, None, Some(self.word_size())));
        let qualified =
            |qualifier, rest| Some(TypeInfo::new(TypeKind::Qualified(qualifier, inner(rest)), None, None));
        const QUALIFIERS: [(&str, Qualifier); 2] =
            [("const", Qualifier::Const), ("volatile", Qualifier::Volatile)];
        for (word, qualifier) in QUALIFIERS {
            if let Some(rest) = text.strip_suffix(word).filter(|rest| rest.ends_with([' ', '*'])) {
                return qualified(qualifier, rest);
            }
        }
        if let Some(rest) = text.strip_suffix('*').filter(|rest| !rest.ends_with("::")) {
            return address(TypeKind::Pointer(inner(rest)));
        } else if let Some(rest) = text.strip_suffix("&&") {
            return address(TypeKind::RvalueReference(inner(rest)));
        } else if let Some(rest) = text.strip_suffix('&') {
            return address(TypeKind::Reference(inner(rest)));
        } else if let Some((result, rest)) =
            text.split_once("(*)").filter(|(result, _)| !result.contains(['<', '(']))
            && rest.starts_with('(')
        {
            let function = TypeInfo::new(TypeKind::Void, Some(&format!("{result}{rest}")), None);
            return Some(TypeInfo {
                name: Some(text.into()),
                ..address(TypeKind::Pointer(finished(function)))?
            });
        } else if text.ends_with(']') {
            // The first length is the outermost.
            let start = text.trim_end_matches(|c: char| c.is_ascii_digit() || c == '[' || c == ']').len();
            let open = start + text[start..].find('[')?;
            let (length, rest) = text[open + 1..].split_once(']')?;
            return Some(array(inner(&[&text[..open], rest].concat()), length));
        }
        QUALIFIERS
            .into_iter()
            .find_map(|(word, qualifier)| qualified(qualifier, text.strip_prefix(word)?.strip_prefix(' ')?))
    }

    fn derived_in_rust(&self, text: &str, inner: impl Fn(&str) -> Type) -> Option<TypeInfo> {
        let (word, named) =
            (self.word_size(), |kind, size| Some(TypeInfo::new(kind, Some(text), Some(size))));
        let boxed = text
            .strip_prefix("alloc::boxed::Box<")
            .and_then(|list| list_items(list.strip_suffix('>')?).next());
        let target =
            ["&mut ", "&", "*const ", "*mut "].iter().find_map(|prefix| text.strip_prefix(prefix)).or(boxed);
        let is_unsized = |name: &str| {
            name == "str"
                || name.trim_start_matches('(').starts_with("dyn ")
                || name.starts_with('[') && element_and_length(name).is_none()
        };
        match text {
            "usize" => named(TypeKind::Base(Encoding::Unsigned), word),
            "isize" => named(TypeKind::Base(Encoding::Signed), word),
            "()" | "!" => named(TypeKind::Base(Encoding::Unsigned), 0),
            _ if target.is_some() => {
                named(TypeKind::Pointer(inner(target.filter(|name| !is_unsized(name))?)), word)
            }
            _ if text.starts_with("fn(") => named(TypeKind::Pointer(Type::void()), word),
            _ => element_and_length(text).map(|(element, length)| array(inner(element), length)),
        }
    }
}

/// The parts of Rust's `[T; N]`.
fn element_and_length(text: &str) -> Option<(&str, &str)> {
    let parts = text.strip_prefix('[')?.strip_suffix(']')?.rsplit_once("; ");
    parts.filter(|(_, length)| length.parse::<u64>().is_ok())
}

fn array(element: Type, length: &str) -> TypeInfo {
    let length = length.parse().map_or(ArrayLength::Unknown, ArrayLength::Fixed);
    TypeInfo::new(TypeKind::Array(Array { element, length, is_vector: false }), None, None)
}
