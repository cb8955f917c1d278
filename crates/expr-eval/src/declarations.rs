//! Facts that compilers leave out of debug information, read from the declaration in the source.
//!
//! Each answer is `None` if the source is missing, or no longer has the declaration at its place.

use regex_lite::{Regex, escape};
use scry_symbols::{Subprogram, Type};

use crate::Context;

/// How many files are searched for a Rust type, whose place the debug information does not give.
const FILE_LIMIT: usize = 500;

/// Lines without their `//` comments, from the one with this number on.
fn code_from(lines: &[String], number: u32) -> impl Iterator<Item = &str> {
    let rest = lines.iter().skip(number.saturating_sub(1) as usize);
    rest.map(|line| line.split("//").next().unwrap_or_default())
}

/// Whether a Rust function is declared with a foreign convention, as by `extern "C"`.
pub(crate) fn is_extern(cx: &mut dyn Context, function: &Subprogram) -> Option<bool> {
    let place = function.declared_at.as_ref()?;
    let lines = cx.source_lines(&place.file)?;
    let line = code_from(&lines, place.line).next()?;
    let words: Vec<_> = line.split([' ', '\t', '"', '{']).filter(|word| !word.is_empty()).collect();
    match words.iter().position(|word| *word == "fn") {
        Some(end) => Some(words[..end].contains(&"extern") && !words[..end].contains(&"Rust")),
        // A closure, or a function that an attribute derives.
        None => (function.name.starts_with('{') || line.contains("#[")).then_some(false),
    }
}

/// Whether a Rust structure is declared `repr(C)`.
pub(crate) fn is_repr_c(cx: &mut dyn Context, structure: &Type) -> Option<bool> {
    let name = structure.name()?.split('<').next()?;
    let declaration = Regex::new(&format!(
        r"((?:#\[[^\]]*\]\s*)*)(?:pub\s*(?:\([^)]*\))?\s*)?\bstruct\s+{}\b",
        escape(name)
    ))
    .ok()?;
    let attribute = Regex::new(r"repr\([^\]]*\bC\b").ok()?;
    let mut answers = Vec::new();
    // Of the crates that cargo has downloaded, only the structure's own is of interest.
    let package = structure.qualified_name()?.split("::").next()?;
    let may_hold = |path: &str| !path.contains("/registry/src/") || path.replace('-', "_").contains(package);
    let files = cx.own_source_files();
    for file in files.iter().filter(|file| may_hold(&file.path.to_string_lossy())).take(FILE_LIMIT) {
        let Some(lines) = cx.source_lines(file).filter(|lines| lines.iter().any(|line| line.contains(name)))
        else {
            continue;
        };
        let code = code_from(&lines, 1).collect::<Vec<_>>().join("\n");
        answers.extend(declaration.captures_iter(&code).map(|found| attribute.is_match(&found[1])));
    }
    // Several modules may each have a structure of this name.
    answers.dedup();
    if let [answer] = answers[..] { Some(answer) } else { None }
}

/// Whether a C++ enumeration is declared with an underlying type, which compilers describe either way.
pub(crate) fn has_fixed_type(cx: &mut dyn Context, enumeration: &Type) -> Option<bool> {
    let place = enumeration.declared_at()?;
    let code = code_from(&cx.source_lines(&place.file)?, place.line).take(2).collect::<Vec<_>>().join(" ");
    let name = escape(enumeration.name().unwrap_or_default());
    Some(&Regex::new(&format!(r"\benum\s*{name}\s*([:{{])")).ok()?.captures(&code)?[1] == ":")
}

/// Whether a data member of a C++ class is declared `mutable`.
pub(crate) fn is_mutable(cx: &mut dyn Context, class: &Type, member: &str) -> Option<bool> {
    let pattern = format!(r"\bmutable\s[^;]*\b{}\s*[;,=\[]", escape(member));
    let body = class_body(cx, class)?;
    Some(body.contains("mutable") && Regex::new(&pattern).ok()?.is_match(&body))
}

/// The classes from which a C++ class brings in `member` with `using`, by their last names.
pub(crate) fn bases_used_for(cx: &mut dyn Context, class: &Type, member: &str) -> Option<Vec<String>> {
    let body = class_body(cx, class)?;
    let pattern = format!(r"\busing\s[^;=]*?(\w+)\s*(?:<[^;]*>)?\s*::\s*{}\s*;", escape(member));
    Some(Regex::new(&pattern).ok()?.captures_iter(&body).map(|found| found[1].to_owned()).collect())
}

/// What is directly in a class's braces.
fn class_body(cx: &mut dyn Context, class: &Type) -> Option<String> {
    let place = class.declared_at()?;
    let lines = cx.source_lines(&place.file)?;
    let (mut body, mut depth) = (String::new(), 0usize);
    for character in code_from(&lines, place.line).flat_map(|line| line.chars().chain([' '])) {
        match character {
            '{' => depth += 1,
            '}' if depth <= 1 => break,
            '}' => depth -= 1,
            _ if depth == 1 => body.push(character),
            _ => {}
        }
    }
    Some(body)
}
