//! Locations as people type them.

use std::fmt;

use crate::{Error, Result};

/// A place in the code, as the user names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LocationSpec {
    /// Where the selected frame is.
    Here,
    /// Every function that the name is a qualified suffix of, inlined copies too.
    Function {
        /// The name, perhaps with a parameter list.
        name: String,
        /// The source file that it must be in.
        file: Option<String>,
    },
    /// The first line with code from this one on.
    Line {
        /// The end of the source file's path, or with `None` the current file.
        file: Option<String>,
        /// The line.
        line: u32,
    },
    /// So many lines from the current one.
    Offset(i32),
    /// The address that an expression gives.
    Address(String),
    /// Every function whose qualified name matches.
    Regex {
        /// The regular expression.
        pattern: String,
        /// The source file that they must be in.
        file: Option<String>,
    },
}

impl LocationSpec {
    /// Reads a location from the start of `text`, and returns it with what follows: `if …`, `thread …`
    /// or `, …`.
    pub fn parse(text: &str) -> Result<(LocationSpec, &str)> {
        let text = text.trim();
        let (location, rest) = text.split_at(end_of_location(text)?);
        let location = location.trim_end();
        let spec = if location.is_empty() {
            LocationSpec::Here
        } else if let Some(expression) = location.strip_prefix('*') {
            LocationSpec::Address(expression.trim().to_owned())
        } else if location.starts_with('-') && location[1..].starts_with(|c: char| !c.is_ascii_digit()) {
            parse_explicit(location)?
        } else {
            let whole = unquote(location);
            match split_file(whole) {
                Some((file, place)) => in_file(Some(unquote(file).to_owned()), unquote(place))?,
                None => in_file(None, whole)?,
            }
        };
        Ok((spec, rest))
    }
}

impl fmt::Display for LocationSpec {
    /// The text that [`LocationSpec::parse`] reads back, except for a regular expression.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, place) = match self {
            LocationSpec::Here => return Ok(()),
            LocationSpec::Offset(lines) => return write!(f, "{lines:+}"),
            LocationSpec::Address(expression) => return write!(f, "*{expression}"),
            LocationSpec::Function { name, file } => (file, name.clone()),
            LocationSpec::Line { file, line } => (file, line.to_string()),
            LocationSpec::Regex { pattern, file } => (file, format!("/{pattern}/")),
        };
        match file {
            Some(file) if file.contains([' ', ',', '\'', '(', '<']) => write!(f, "\"{file}\":{place}"),
            Some(file) => write!(f, "{file}:{place}"),
            None => f.write_str(&place),
        }
    }
}

fn in_file(file: Option<String>, place: &str) -> Result<LocationSpec> {
    let too_large = |_| Error::Other(format!("Line number {place} is out of range."));
    let digits = place.strip_prefix(['+', '-']).unwrap_or(place);
    if place.is_empty() {
        Err(Error::other("A line number or a function is missing from the location."))
    } else if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        Ok(LocationSpec::Function { name: place.to_owned(), file })
    } else if digits == place {
        Ok(LocationSpec::Line { file, line: place.parse().map_err(too_large)? })
    } else {
        Ok(LocationSpec::Offset(place.parse().map_err(too_large)?))
    }
}

/// `-source FILE -function NAME -line N`, in any order and with any abbreviation.
fn parse_explicit(text: &str) -> Result<LocationSpec> {
    let is_option =
        |at: usize| text[at..].starts_with('-') && text[at + 1..].starts_with(char::is_alphabetic);
    let starts =
        unnested(text)?.into_iter().filter(|&at| is_option(at) && (at == 0 || text[..at].ends_with(' ')));
    let bounds: Vec<usize> = starts.chain([text.len()]).collect();
    let (mut file, mut function, mut line, mut qualified) = (None, None, None, false);
    for pair in bounds.windows(2) {
        let part = &text[pair[0]..pair[1]];
        let (option, value) = part.split_once(' ').unwrap_or((part, ""));
        let value = Some(unquote(value)).filter(|value| !value.is_empty());
        if "-source".starts_with(option) {
            file = value;
        } else if "-function".starts_with(option) {
            function = value;
        } else if "-line".starts_with(option) {
            line = value;
        } else if "-qualified".starts_with(option) {
            (qualified, function) = (true, function.or(value));
        } else {
            return Err(Error::Other(format!(
                "Unknown location option {option}. Use -source, -function or -line."
            )));
        }
    }
    let anchored = function
        .map(|name| if qualified && !name.starts_with("::") { format!("::{name}") } else { name.into() });
    in_file(file.map(str::to_owned), line.or(anchored.as_deref()).unwrap_or_default())
}

/// Splits at the last colon that is not half of a `::`.
fn split_file(text: &str) -> Option<(&str, &str)> {
    let is_lone_colon = |&at: &usize| {
        text[at..].starts_with(':') && !text[at..].starts_with("::") && !text[..at].ends_with(':')
    };
    let at = unnested(text).ok()?.into_iter().rfind(is_lone_colon)?;
    Some((&text[..at], &text[at + 1..]))
}

fn end_of_location(text: &str) -> Result<usize> {
    let starts_clause = |at: usize| {
        let rest = &text[at..];
        let follows = |word: &str, next: fn(char) -> bool| {
            rest.strip_prefix(word).is_some_and(|after| after.starts_with(next))
        };
        let is_word_start = at == 0 || text[..at].ends_with(char::is_whitespace);
        let is_keyword = follows("if", |c| c.is_whitespace() || c == '(')
            || follows("thread", char::is_whitespace)
                && rest[6..].trim_start().starts_with(|c: char| c.is_ascii_digit());
        rest.starts_with(',') && !text[..at].ends_with("operator") || is_word_start && is_keyword
    };
    // What follows the location has its own rules of quoting, so a fault there is not one here.
    let mut scanner = Scanner::new(text);
    match scanner.by_ref().find(|&at| starts_clause(at)) {
        Some(at) => Ok(at),
        None => scanner.finish().map(|()| text.len()),
    }
}

fn unquote(text: &str) -> &str {
    let text = text.trim();
    let inside =
        |quote: char| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inside| !inside.contains(quote));
    inside('\'').or_else(|| inside('"')).unwrap_or(text)
}

fn unnested(text: &str) -> Result<Vec<usize>> {
    let mut scanner = Scanner::new(text);
    let offsets = scanner.by_ref().collect();
    scanner.finish().map(|()| offsets)
}

/// Gives the offset of each character that is outside quotes and brackets.
struct Scanner<'a> {
    text: &'a str,
    characters: std::str::CharIndices<'a>,
    quote: Option<char>,
    depth: usize,
}

impl<'a> Scanner<'a> {
    fn new(text: &'a str) -> Scanner<'a> {
        Scanner { text, characters: text.char_indices(), quote: None, depth: 0 }
    }

    fn finish(self) -> Result<()> {
        if self.quote.is_some() { Err(Error::other("The location has an unmatched quote.")) } else { Ok(()) }
    }
}

impl Iterator for Scanner<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        for (at, character) in self.characters.by_ref() {
            let before = &self.text[..at];
            // Angle brackets are operators in an address, and in the name `operator<<`.
            let is_template =
                || !self.text.starts_with('*') && !before.trim_end_matches(['<', ' ']).ends_with("operator");
            match (self.quote, character) {
                (Some(quote), _) => self.quote = Some(quote).filter(|&quote| quote != character),
                (None, '\'' | '"') if !before.ends_with(char::is_alphanumeric) => {
                    self.quote = Some(character)
                }
                (None, '(' | '[' | '{') => self.depth += 1,
                (None, '<') if is_template() => self.depth += 1,
                (None, ')' | ']' | '}') => self.depth = self.depth.saturating_sub(1),
                (None, '>') if !before.ends_with('-') => self.depth = self.depth.saturating_sub(1),
                _ if self.depth == 0 => return Some(at),
                _ => {}
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn function(name: &str, file: Option<&str>) -> LocationSpec {
        LocationSpec::Function { name: name.into(), file: file.map(Into::into) }
    }

    fn line(file: &str, line: u32) -> LocationSpec {
        LocationSpec::Line { file: Some(file.into()), line }
    }

    #[test]
    fn reads_what_people_type() {
        let cases = [
            ("", LocationSpec::Here, ""),
            ("if x", LocationSpec::Here, "if x"),
            ("12", LocationSpec::Line { file: None, line: 12 }, ""),
            ("-3", LocationSpec::Offset(-3), ""),
            ("a.c:7 if c == 'x", line("a.c", 7), "if c == 'x"),
            ("'café crème.c':3", line("café crème.c", 3), ""),
            ("\"my dir/a.c:3\" thread 2", line("my dir/a.c", 3), "thread 2"),
            ("bob's dir/a.c:3", line("bob's dir/a.c", 3), ""),
            ("C:\\src\\a.c:3", line("C:\\src\\a.c", 3), ""),
            ("a.cc:ns::f", function("ns::f", Some("a.cc")), ""),
            ("f(int, char) if(a)", function("f(int, char)", None), "if(a)"),
            ("Map<K, V>::get,\"%d\", k", function("Map<K, V>::get", None), ",\"%d\", k"),
            ("operator<< if n", function("operator<<", None), "if n"),
            ("A::operator,", function("A::operator,", None), ""),
            ("name[abi:cxx11]", function("name[abi:cxx11]", None), ""),
            ("thread", function("thread", None), ""),
            ("*main + (1 << 2) if 1", LocationSpec::Address("main + (1 << 2)".into()), "if 1"),
            ("-source 'a b.c' -li 4", line("a b.c", 4), ""),
            ("-qualified f", function("::f", None), ""),
        ];
        for (text, spec, rest) in cases {
            assert_eq!(LocationSpec::parse(text).unwrap(), (spec.clone(), rest), "{text}");
            assert_eq!(LocationSpec::parse(&spec.to_string()).unwrap().0, spec, "{text}");
        }
    }

    #[test]
    fn names_the_fault() {
        for (text, fault) in
            [("'a.c:3", "unmatched"), ("a.c:", "missing"), ("99999999999", "range"), ("-x 1", "-x")]
        {
            assert!(LocationSpec::parse(text).unwrap_err().to_string().contains(fault), "{text}");
        }
    }
}
