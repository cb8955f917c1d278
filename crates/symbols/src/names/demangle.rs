//! Turning linkers' names back into those of the source.

use std::fmt;

use cpp_demangle::DemangleOptions;

use super::spelling::{split, split_parameters};
use crate::Symbol;

/// A C++ name with its parameters, or a Rust name without its hash. `None` if it is not mangled.
pub fn demangle(linker_name: &str) -> Option<String> {
    demangle_with(linker_name, true)
}

fn demangle_with(linker_name: &str, with_parameters: bool) -> Option<String> {
    for mark in ["@plt", "@ilt"] {
        if let Some(function) = linker_name.strip_suffix(mark) {
            return Some(demangle_with(function, with_parameters)? + mark);
        }
    }
    if linker_name.starts_with('?') {
        return demangle_microsofts(linker_name, with_parameters);
    }
    if !linker_name.starts_with("_Z") && !linker_name.starts_with("_R") {
        return None;
    }
    // Rust's older scheme is a part of C++'s, and only its hash sets it apart.
    if let Ok(name) = rustc_demangle::try_demangle(linker_name) {
        let short = format!("{name:#}");
        if linker_name.starts_with("_R") || short.len() < name.to_string().len() {
            return Some(short);
        }
    }
    let options = DemangleOptions::new().no_return_type();
    let options = if with_parameters { options } else { options.no_params() };
    let mut name = BoundedName::default();
    cpp_demangle::Symbol::new(linker_name).ok()?.structured_demangle(&mut name, &options).ok()?;
    Some(name.0)
}

/// Each substitution in a mangled name can double its text, so a short one can stand for terabytes.
#[derive(Default)]
struct BoundedName(String);

impl fmt::Write for BoundedName {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        const MAX_LENGTH: usize = 1 << 20;
        self.0.push_str(text);
        if self.0.len() > MAX_LENGTH { Err(fmt::Error) } else { Ok(()) }
    }
}

fn demangle_microsofts(linker_name: &str, with_parameters: bool) -> Option<String> {
    use msvc_demangler::DemangleFlags as Flags;
    // The demangler recurses without limit. Compilers put a hash in place of any longer name.
    const MAX_LENGTH: usize = 4096;
    let flags = Flags::NO_ACCESS_SPECIFIERS
        | Flags::NO_FUNCTION_RETURNS
        | Flags::NO_MEMBER_TYPE
        | Flags::NO_MS_KEYWORDS
        | Flags::NO_CLASS_TYPE
        | Flags::MS_TYPENAMES
        | Flags::HUG_TYPE;
    let parsed = (linker_name.len() <= MAX_LENGTH).then(|| msvc_demangler::parse(linker_name).ok())??;
    let name = msvc_demangler::serialize(&parsed, flags | Flags::NAME_ONLY);
    // A variable's type comes before its name, and is not wanted.
    let whole = with_parameters.then(|| msvc_demangler::serialize(&parsed, flags));
    let text = whole.filter(|whole| whole.starts_with(&name)).unwrap_or(name);
    Some(crate::codeview::cpp_name(text.trim_end()).replace("(void)", "()").replace("__int64", "long long"))
}

/// The qualified name that a linker's name stands for, without parameters.
pub(crate) fn symbol_name(linker_name: &str) -> String {
    match demangle_with(linker_name, false) {
        // The demangler keeps the parameters of whatever is local to a function.
        Some(name) => split_parameters(&name).0.to_owned(),
        None => linker_name.to_owned(),
    }
}

/// A function's qualified name. Rust's debug information only numbers an `impl` block, so the type
/// and the trait are taken from the linker's name.
pub(crate) fn function_name(path: &[String], name: &str, linkage_name: Option<&str>) -> String {
    let parts: Vec<_> = path.iter().map(String::as_str).chain([name]).collect();
    let with_impl = || {
        let inside = &parts[parts.iter().rposition(|part| part.starts_with("{impl#"))? + 1..];
        let demangled = demangle(linkage_name?)?;
        let outer = split(&demangled);
        let outer = outer.get(..outer.len().checked_sub(inside.len())?).filter(|outer| !outer.is_empty())?;
        Some([outer, inside].concat().join("::"))
    };
    with_impl().unwrap_or_else(|| parts.join("::"))
}

impl Symbol {
    /// Its name, demangled if it is mangled.
    pub fn display_name(&self) -> String {
        demangle(&self.name).unwrap_or_else(|| self.name.clone())
    }
}
