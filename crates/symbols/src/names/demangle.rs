//! Turning linkers' names back into those of the source.

use cpp_demangle::DemangleOptions;

use super::spelling::{split, split_parameters};
use crate::Symbol;

/// A C++ name with its parameters, or a Rust name without its hash. `None` if it is not mangled.
pub fn demangle(linker_name: &str) -> Option<String> {
    demangle_with(linker_name, DemangleOptions::new().no_return_type())
}

fn demangle_with(linker_name: &str, options: DemangleOptions) -> Option<String> {
    if let Some(function) = linker_name.strip_suffix("@plt") {
        return Some(demangle_with(function, options)? + "@plt");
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
    cpp_demangle::Symbol::new(linker_name).ok()?.demangle_with_options(&options).ok()
}

/// The qualified name that a linker's name stands for, without parameters.
pub(crate) fn symbol_name(linker_name: &str) -> String {
    match demangle_with(linker_name, DemangleOptions::new().no_params().no_return_type()) {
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
