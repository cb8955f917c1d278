//! Pieces of syntax that many commands share.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use regex_lite::Regex;

use crate::app::App;
use crate::error::Result;

/// The first word of `text`, and the rest.
pub(crate) fn split_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// Splits text into words as a shell does.
pub(super) fn words(text: &str) -> Result<Vec<String>> {
    shlex::split(text).ok_or_else(|| failure!("A quote or a backslash is left open in: {text}"))
}

/// Fails with "Argument required" if there is none.
pub(super) fn required<'a>(text: &'a str, what: &str) -> Result<&'a str> {
    if text.is_empty() {
        bail!("Argument required ({what}).");
    }
    Ok(text)
}

/// A regular expression in GDB's syntax, where `\(`, `\|` and `\)` are operators and the bare ones are text.
pub(super) fn pattern(text: &str) -> Result<Regex> {
    let mut extended = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match (character, if character == '\\' { characters.next() } else { None }) {
            (_, Some(operator @ ('(' | '|' | ')' | '{' | '}'))) => extended.push(operator),
            (_, Some(escaped)) => extended.extend([character, escaped]),
            ('(' | '|' | ')' | '{' | '}', None) => extended.extend(['\\', character]),
            // With nothing to repeat, as in `*argv`, a star is text too.
            ('*', None) if extended.is_empty() => extended.push_str("\\*"),
            _ => extended.push(character),
        }
    }
    Regex::new(&extended).map_err(|error| failure!("Invalid regular expression: {error}"))
}

/// A file name that takes up all of `text`. Quotes are allowed but not needed, and `~` is the home folder.
pub(crate) fn path(text: &str) -> PathBuf {
    let unquoted = shlex::split(text).and_then(|words| <[String; 1]>::try_from(words).ok());
    let path = unquoted.map_or_else(|| PathBuf::from(text), |[word]| PathBuf::from(word));
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path,
    }
}

/// Takes a flag such as `-q` off the front of `text`, if it is there under one of these spellings.
pub(super) fn take_flag(text: &mut &str, spellings: &[&str]) -> bool {
    let (word, rest) = split_word(text);
    let found = spellings.contains(&word);
    if found {
        *text = rest;
    }
    found
}

/// Takes the letters of a leading `/FORMAT` off `text`.
pub(super) fn take_format<'a>(text: &mut &'a str) -> &'a str {
    let Some(rest) = text.strip_prefix('/') else { return "" };
    let sign = usize::from(rest.starts_with('-'));
    let end = rest[sign..].find(|c: char| !c.is_ascii_alphanumeric()).map_or(rest.len(), |end| end + sign);
    *text = rest[end..].trim_start();
    &rest[..end]
}

/// Splits at each `separator` that is outside quotes and brackets.
pub(super) fn split_outside_brackets(text: &str, is_separator: impl Fn(char) -> bool) -> Vec<&str> {
    let (mut parts, mut start, mut depth, mut quote) = (Vec::new(), 0, 0usize, None);
    let mut characters = text.char_indices();
    while let Some((index, character)) = characters.next() {
        match (character, quote) {
            ('\\', _) => drop(characters.next()),
            (_, Some(closer)) => quote = (closer != character).then_some(closer),
            ('"' | '\'', None) => quote = Some(character),
            ('(' | '[' | '{', None) => depth += 1,
            (')' | ']' | '}', None) => depth = depth.saturating_sub(1),
            (_, None) if depth == 0 && is_separator(character) => {
                parts.push(text[start..index].trim());
                start = index + character.len_utf8();
            }
            _ => {}
        }
    }
    parts.push(text[start..].trim());
    parts
}

/// The words of `text`, where quotes and brackets keep an expression together.
pub(super) fn operands(text: &str) -> Vec<&str> {
    split_outside_brackets(text, char::is_whitespace).into_iter().filter(|word| !word.is_empty()).collect()
}

/// A number as breakpoints, threads and displays have: digits, or a convenience variable.
pub(super) fn number(app: &mut App, word: &str) -> Result<u32> {
    let number =
        if word.starts_with('$') { u32::try_from(app.integer(word)?).ok() } else { word.parse().ok() };
    number.ok_or_else(|| failure!("Invalid number \"{word}\"."))
}

/// `N` or `N-M`.
pub(super) fn range(app: &mut App, word: &str) -> Result<RangeInclusive<u32>> {
    if word.starts_with('-') {
        bail!("Negative value \"{word}\".");
    }
    let (first, last) = word.split_once('-').unwrap_or((word, word));
    let range = number(app, first)?..=number(app, last)?;
    if range.is_empty() {
        bail!("Inverted range \"{word}\".");
    }
    Ok(range)
}

/// A list such as `1 3-5 $n`. An empty one stands for everything.
pub(super) struct Selection(pub(super) Vec<RangeInclusive<u32>>);

impl Selection {
    pub(super) fn parse(app: &mut App, text: &str) -> Result<Selection> {
        text.split_whitespace().map(|word| range(app, word)).collect::<Result<_>>().map(Selection)
    }

    pub(super) fn contains(&self, number: u32) -> bool {
        self.0.is_empty() || self.0.iter().any(|range| range.contains(&number))
    }

    /// The numbers that were given one by one, but are not among `existing`.
    pub(super) fn missing(&self, existing: &[u32]) -> Vec<u32> {
        let single = self.0.iter().filter(|range| range.start() == range.end()).map(|range| *range.start());
        single.filter(|number| !existing.contains(number)).collect()
    }
}

/// `s` unless there is exactly one.
pub(crate) fn plural(count: impl TryInto<u8>) -> &'static str {
    if count.try_into().ok() == Some(1) { "" } else { "s" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_inside_quotes_and_brackets_do_not_split() {
        assert_eq!(
            split_outside_brackets(r#"f(a, b), "c,\"", ',' ,d"#, |c| c == ','),
            ["f(a, b)", r#""c,\"""#, "','", "d"]
        );
    }

    #[test]
    fn patterns_are_basic_regular_expressions() {
        assert!(pattern(r"^\(a\|b\)+f(x|$").unwrap().is_match("abf(x|"));
        assert!(pattern(r"*argv\.").unwrap().is_match("char **argv."));
    }

    #[test]
    fn a_format_ends_where_its_letters_do() {
        for (text, format, rest) in [("/-3xw $sp", "-3xw", "$sp"), ("/x-1", "x", "-1"), ("a/b", "", "a/b")] {
            let mut text = text;
            assert_eq!((take_format(&mut text), text), (format, rest));
        }
    }
}
