//! Finds what the first words of a line name, among names of one or more words.
//!
//! Commands and settings are both named like `info line` or `print pretty`. Each word may be cut to any
//! prefix that is unique among the words that can stand there. A whole word or alias always wins,
//! and a word wins over those that only add to it, as `ignore` does over `ignore-errors`.

use crate::error::Error;

/// Something with a name.
#[derive(Clone, Copy)]
pub(crate) struct Named<'a> {
    /// Words with one space between them.
    pub(crate) name: &'a str,
    /// Other spellings of the last word.
    pub(crate) aliases: &'a [&'a str],
}

impl<'a> Named<'a> {
    /// Rules out most names by two bytes, since every line that is run is compared with them all.
    fn may_go_on(&self, parent: &str, typed: &str) -> bool {
        let initial = typed.as_bytes().first();
        let rest = match &self.name.as_bytes().get(parent.len()..) {
            Some(whole) if parent.is_empty() => whole,
            Some([b' ', rest @ ..]) => rest,
            _ => return false,
        };
        rest.first() == initial || self.aliases.iter().any(|alias| alias.as_bytes().first() == initial)
    }

    /// Its word after those of `parent`, and whether that is its last.
    fn word_after(&self, parent: &str) -> Option<(&'a str, bool)> {
        let rest =
            if parent.is_empty() { self.name } else { self.name.strip_prefix(parent)?.strip_prefix(' ')? };
        Some(rest.split_once(' ').map_or((rest, true), |(word, _)| (word, false)))
    }
}

/// How far a line could be followed.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Lookup<'a, 'line> {
    /// The words that were recognised, spelled out. Perhaps none, or only the start of a name.
    pub(crate) path: &'a str,
    /// The rest of the line.
    pub(crate) rest: &'line str,
    /// The words that the first word of `rest` could mean, if there are several.
    pub(crate) ambiguous: Vec<&'a str>,
}

/// Splits off the word that starts `line`. It ends at punctuation, as in `print/x` or `break*0x10`.
pub(crate) fn first_word(line: &str) -> (&str, &str) {
    let end = if line.starts_with(['!', '|']) {
        1
    } else {
        line.find(|c: char| !c.is_alphanumeric() && c != '-' && c != '_').unwrap_or(line.len())
    };
    (&line[..end], line[end..].trim_start())
}

/// Whether the text after a word makes that word the start of an assignment.
pub(crate) fn continues_assignment(after: &str) -> bool {
    let operand = after.trim_start().trim_start_matches(['+', '-', '*', '/', '%', '&', '|', '^', '<', '>']);
    after.starts_with(['.', '[']) || operand.starts_with('=')
}

pub(crate) fn look_up<'a, 'line>(
    names: impl Iterator<Item = Named<'a>> + Clone,
    line: &'line str,
) -> Lookup<'a, 'line> {
    let mut found = Lookup { path: "", rest: line.trim_start(), ambiguous: Vec::new() };
    loop {
        let (typed, rest) = first_word(found.rest);
        if typed.is_empty() {
            return found;
        }
        // In `set s = 1` the `s` is a variable, and not short for a setting.
        let may_be_short = found.path.is_empty() || !continues_assignment(&found.rest[typed.len()..]);
        let mut paths = Vec::new();
        for named in names.clone().filter(|named| named.may_go_on(found.path, typed)) {
            let Some((word, is_last)) = named.word_after(found.path) else { continue };
            let path = &named.name[..found.path.len() + usize::from(!found.path.is_empty()) + word.len()];
            let aliases = if is_last { named.aliases } else { &[] };
            if word == typed || aliases.contains(&typed) {
                paths = vec![path];
                break;
            }
            if may_be_short
                && (word.starts_with(typed) || aliases.iter().any(|alias| alias.starts_with(typed)))
            {
                paths.push(path);
            }
        }
        paths.sort_unstable();
        paths.dedup();
        if paths.iter().all(|path| path.starts_with(paths[0])) {
            paths.truncate(1);
        }
        let [path] = paths[..] else {
            found.ambiguous = paths.iter().map(|path| path.rsplit(' ').next().unwrap_or(path)).collect();
            return found;
        };
        (found.path, found.rest) = (path, rest);
    }
}

/// The words that can follow `parent`, in order.
pub(crate) fn words_after<'a>(names: impl Iterator<Item = Named<'a>>, parent: &str) -> Vec<&'a str> {
    let mut words: Vec<_> = names.filter_map(|named| Some(named.word_after(parent)?.0)).collect();
    words.sort_unstable();
    words.dedup();
    words
}

/// Says why a lookup got no further. `verb` is the command that the names come after, if any.
pub(crate) fn unknown<'a>(
    verb: &str,
    found: &Lookup<'_, '_>,
    names: impl Iterator<Item = Named<'a>>,
) -> Error {
    let parent: String =
        [verb, found.path].iter().filter(|part| !part.is_empty()).map(|part| format!("{part} ")).collect();
    if !found.ambiguous.is_empty() {
        return failure!(
            "Ambiguous {parent}command \"{}\": {}.",
            found.rest.trim_end(),
            found.ambiguous.join(", ")
        );
    }
    let word = first_word(found.rest).0;
    let shown = if parent.is_empty() && !word.is_empty() { word } else { found.rest.trim_end() };
    let distances =
        words_after(names, found.path).into_iter().map(|near| (strsim::osa_distance(word, near), near));
    let hint = match distances.min() {
        Some((distance, near)) if distance <= word.len() / 4 => format!("  Did you mean \"{near}\"?"),
        _ => String::new(),
    };
    failure!(
        "Undefined {parent}command: \"{shown}\".  Try \"{}\".{hint}",
        format!("help {parent}").trim_end()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(line: &str) -> (&str, &str, Vec<&str>) {
        let names =
            [("step", &["s"][..]), ("stepi", &[]), ("start", &[]), ("info line", &[]), ("info locals", &[])];
        let found = look_up(names.iter().map(|&(name, aliases)| Named { name, aliases }), line);
        (found.path, found.rest, found.ambiguous)
    }

    #[test]
    fn whole_words_and_aliases_beat_prefixes() {
        assert_eq!(find("step 3"), ("step", "3", vec![]));
        assert_eq!(find("  s"), ("step", "", vec![]));
        assert_eq!(find("ste"), ("step", "", vec![]));
        assert_eq!(find("st x"), ("", "st x", vec!["start", "step", "stepi"]));
    }

    #[test]
    fn each_word_may_be_shortened() {
        assert_eq!(find("i li*0x10"), ("info line", "*0x10", vec![]));
        assert_eq!(find("inf l"), ("info", "l", vec!["line", "locals"]));
        assert_eq!(find("info nothing"), ("info", "nothing", vec![]));
    }
}
