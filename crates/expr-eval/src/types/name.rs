//! Types as their languages write them.

use scry_symbols::{ArrayLength, CompositeKind, Language, Qualifier, Signature, Type, TypeKind};

use super::{DEPTH_LIMIT, TypeExt};

/// A type's name, such as `const char *`, `int (*)(int)` or `[i32; 3]`.
pub fn type_name(ty: &Type, language: Language) -> String {
    declaration(ty, "", language)
}

/// A declaration of `name`, such as `int (*name)(int)` or `name: &str`.
pub fn declaration(ty: &Type, name: &str, language: Language) -> String {
    match language {
        Language::Rust if ty.signature().is_some() => {
            rust_name(ty, 0).replacen("fn ", &format!("fn {name}"), 1)
        }
        Language::Rust if name.is_empty() => rust_name(ty, 0),
        Language::Rust => format!("{name}: {}", rust_name(ty, 0)),
        _ => {
            let declarator = Declarator::of(ty, name, language, false);
            declarator.around(&c_base_name(declarator.base, language))
        }
    }
}

/// A C declaration, split around the type that it starts with.
pub(super) struct Declarator<'a> {
    pub base: &'a Type,
    qualifiers: String,
    text: String,
}

impl<'a> Declarator<'a> {
    /// Takes pointers, arrays and functions off `ty`, and if `resolve` is set its typedefs too.
    pub(super) fn of(ty: &'a Type, name: &str, language: Language, resolve: bool) -> Declarator<'a> {
        Declarator::within(ty, name, language, resolve, DEPTH_LIMIT)
    }

    fn within(
        ty: &'a Type,
        name: &str,
        language: Language,
        resolve: bool,
        mut depth: usize,
    ) -> Declarator<'a> {
        let mut this = Declarator { base: ty, qualifiers: String::new(), text: name.to_owned() };
        let mut after_pointer = false;
        while depth > 0 {
            depth -= 1;
            let (inner, sign) = match this.base.kind() {
                TypeKind::Typedef(inner) if resolve => (inner, None),
                TypeKind::Qualified(qualifier, inner) => {
                    this.qualify(*qualifier);
                    (inner, None)
                }
                TypeKind::Pointer(inner) if this.base.name().is_none() => (inner, Some("*".to_owned())),
                TypeKind::Reference(inner) => (inner, Some("&".to_owned())),
                TypeKind::RvalueReference(inner) => (inner, Some("&&".to_owned())),
                TypeKind::MemberPointer { class, target } => {
                    (target, Some(format!("{}::*", class.full_name())))
                }
                TypeKind::Array(array) => {
                    let suffix = match array.length {
                        _ if array.is_vector => {
                            format!(" __attribute__ ((vector_size({})))", this.base.length().unwrap_or(0))
                        }
                        ArrayLength::Fixed(length) => format!("[{length}]"),
                        ArrayLength::Dynamic { .. } => "[variable length]".to_owned(),
                        ArrayLength::Unknown => "[]".to_owned(),
                    };
                    this.append(&suffix, std::mem::take(&mut after_pointer));
                    (&array.element, None)
                }
                TypeKind::Function(signature) if this.base.name().is_none() => {
                    let list = parameter_list(signature, 0, language, depth / 2);
                    this.append(&list, std::mem::take(&mut after_pointer));
                    (&signature.result, None)
                }
                _ => break,
            };
            if let Some(sign) = sign {
                let qualifiers = std::mem::take(&mut this.qualifiers);
                let gap = if qualifiers.is_empty() { "" } else { " " };
                this.text = format!("{sign}{gap}{qualifiers}{}", this.text).trim_end().to_owned();
                after_pointer = true;
            }
            this.base = inner;
        }
        this
    }

    fn qualify(&mut self, qualifier: Qualifier) {
        let word = match qualifier {
            Qualifier::Const => "const ",
            Qualifier::Volatile => "volatile ",
            Qualifier::Restrict => "restrict ",
            Qualifier::Atomic => "_Atomic ",
        };
        if !self.qualifiers.contains(word) {
            let at = if qualifier == Qualifier::Const { 0 } else { self.qualifiers.len() };
            self.qualifiers.insert_str(at, word);
        }
    }

    fn append(&mut self, suffix: &str, after_pointer: bool) {
        self.text =
            if after_pointer { format!("({}){suffix}", self.text) } else { format!("{}{suffix}", self.text) };
    }

    /// The declaration, given the text of its base type.
    pub(super) fn around(&self, base: &str) -> String {
        format!("{}{base} {}", self.qualifiers, self.text.trim_start()).trim_end().to_owned()
    }
}

/// The parameters in parentheses, less the first `skipped`.
pub(super) fn parameter_list(
    signature: &Signature,
    skipped: usize,
    language: Language,
    depth: usize,
) -> String {
    let name = |ty| {
        let declarator = Declarator::within(ty, "", language, false, depth);
        declarator.around(&c_base_name(declarator.base, language))
    };
    let mut names: Vec<_> = signature.parameters.iter().skip(skipped).map(name).collect();
    if let Some(this) =
        names.first_mut().filter(|this| signature.has_this && skipped == 0 && this.ends_with('*'))
    {
        this.push_str(" const");
    }
    if signature.is_variadic && (signature.is_prototyped || !names.is_empty()) {
        names.push("...".to_owned());
    } else if names.is_empty() && (signature.is_prototyped || language == Language::Cpp) {
        names.push("void".to_owned());
    }
    format!("({})", names.join(", "))
}

pub(super) fn keyword(ty: &Type) -> Option<&'static str> {
    match ty.kind() {
        TypeKind::Composite(CompositeKind::Struct) => Some("struct"),
        TypeKind::Composite(CompositeKind::Class) => Some("class"),
        TypeKind::Composite(CompositeKind::Union) => Some("union"),
        TypeKind::Enum(_) => Some("enum"),
        _ => None,
    }
}

pub(super) fn c_base_name(ty: &Type, language: Language) -> String {
    match (keyword(ty), ty.name().and(ty.qualified_name())) {
        (Some(keyword), None) => format!("{keyword} {{...}}"),
        (Some(keyword), Some(name)) if language != Language::Cpp => format!("{keyword} {name}"),
        (_, Some(name)) => usual_spelling(name).to_owned(),
        (None, None) => "<unknown type>".to_owned(),
    }
}

/// gcc writes `long unsigned int` for what people call `unsigned long`.
fn usual_spelling(name: &str) -> &str {
    match name {
        "short int" => "short",
        "short unsigned int" => "unsigned short",
        "long int" => "long",
        "long unsigned int" => "unsigned long",
        "long long int" => "long long",
        "long long unsigned int" => "unsigned long long",
        "__int128 unsigned" => "unsigned __int128",
        other => other,
    }
}

fn rust_name(ty: &Type, depth: usize) -> String {
    let inner = |ty| if depth < 8 { rust_name(ty, depth + 1) } else { "_".to_owned() };
    match (ty.kind(), ty.qualified_name()) {
        (TypeKind::Void, _) => "()".to_owned(),
        (_, Some(name)) => name.to_owned(),
        (TypeKind::Qualified(_, target), _) => inner(target),
        (TypeKind::Pointer(target), _) => format!("*mut {}", inner(target)),
        (TypeKind::Array(array), _) => match ty.length() {
            Some(length) => format!("[{}; {length}]", inner(&array.element)),
            None => format!("[{}]", inner(&array.element)),
        },
        (TypeKind::Function(signature), _) => {
            let parameters: Vec<_> = signature.parameters.iter().map(inner).collect();
            let result = if signature.result.is_void() {
                String::new()
            } else {
                format!(" -> {}", inner(&signature.result))
            };
            format!("fn ({}){result}", parameters.join(", "))
        }
        _ => type_name(ty, Language::Cpp),
    }
}

#[cfg(test)]
mod tests {
    use scry_symbols::Encoding;

    use super::*;
    use crate::types::function;

    #[test]
    fn declarators_read_inside_out() {
        let int = Type::base("int", Encoding::Signed, 4);
        let text = Type::base("char", Encoding::SignedChar, 1).qualified(Qualifier::Const).pointer(8);
        let c = |ty: &Type, name| declaration(ty, name, Language::C);
        assert_eq!(c(&text.qualified(Qualifier::Const).pointer(8), "p"), "const char * const *p");
        assert_eq!(c(&int.array(3).pointer(8), ""), "int (*)[3]");
        assert_eq!(c(&int.pointer(8).array(3).array(2), "a"), "int *a[2][3]");
        assert_eq!(
            c(&function(int.clone(), vec![text], true).pointer(8), "f"),
            "int (*f)(const char *, ...)"
        );
        assert_eq!(c(&function(int.pointer(8), Vec::new(), false), ""), "int *(void)");
        assert_eq!(declaration(&int.array(3).pointer(8), "p", Language::Rust), "p: *mut [int; 3]");
    }
}
