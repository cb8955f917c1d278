//! LLDB's options: `-n main`, `--name main`, `-c3`, `--count=3`.

use crate::commands::arguments::words;
use crate::error::Result;
use crate::settings::parse_switch;

/// The options of one command line, and its other words.
pub(in crate::commands) struct Options {
    /// Each under its long name.
    given: Vec<(&'static str, String)>,
    pub(super) operands: Vec<String>,
}

impl Options {
    /// Each of `known` is a letter, a space and a long name, with `=` after it if it takes a value.
    pub(in crate::commands) fn parse(text: &str, known: &[&'static str]) -> Result<Options> {
        let mut options = Options { given: Vec::new(), operands: Vec::new() };
        let mut words = words(text)?.into_iter();
        while let Some(word) = words.next() {
            if word == "--" {
                options.operands.extend(words.by_ref());
                break;
            }
            let (found, attached) = if let Some(long) = word.strip_prefix("--") {
                let (name, value) = long.split_once('=').unwrap_or((long, ""));
                (known.iter().find(|option| option[2..].starts_with(name)), value)
            } else if let Some(short) =
                word.strip_prefix('-').filter(|short| short.starts_with(|c: char| c.is_ascii_alphabetic()))
            {
                (known.iter().find(|option| option[..1] == short[..1]), &short[1..])
            } else {
                options.operands.push(word);
                continue;
            };
            let Some(option) = found else {
                let names: Vec<_> =
                    known.iter().map(|option| format!("--{}", option[2..].trim_end_matches('='))).collect();
                bail!(
                    "Unknown option \"{word}\". The options here are: {}.",
                    if names.is_empty() { "none".into() } else { names.join(", ") }
                );
            };
            let value = match attached {
                "" if option.ends_with('=') => {
                    words.next().ok_or_else(|| failure!("Option \"{word}\" needs a value."))?
                }
                "" => String::new(),
                attached if option.ends_with('=') => attached.to_owned(),
                _ => bail!("Option \"{word}\" takes no value. Give each option a word of its own."),
            };
            options.given.push((option[2..].trim_end_matches('='), value));
        }
        Ok(options)
    }

    pub(in crate::commands) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.given.iter().filter(move |option| option.0 == name).map(|option| option.1.as_str())
    }

    pub(in crate::commands) fn get<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).last()
    }

    pub(in crate::commands) fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub(super) fn boolean(&self, name: &str) -> Result<Option<bool>> {
        self.get(name).map(parse_switch).transpose()
    }

    /// The other words, with spaces between them.
    pub(in crate::commands) fn rest(&self) -> String {
        self.operands.join(" ")
    }

    /// The letter that `print` and `x` have for the value of `--format`.
    pub(super) fn format_letter(&self) -> Result<&'static str> {
        Ok(match self.get("format").unwrap_or("default") {
            "default" => "",
            "x" | "hex" | "y" | "Y" | "bytes" => "x",
            "d" | "decimal" => "d",
            "u" | "unsigned" | "unsigned decimal" => "u",
            "o" | "octal" => "o",
            "b" | "t" | "binary" => "t",
            "c" | "char" | "character" => "c",
            "s" | "c-string" => "s",
            "f" | "float" => "f",
            "A" | "p" | "address" | "pointer" => "a",
            "i" | "instruction" => "i",
            other => bail!("Unknown format \"{other}\"."),
        })
    }
}

/// Splits options off text that is otherwise taken as it is. They end at `--`.
pub(super) fn split_raw(text: &str) -> (&str, &str) {
    match text.strip_prefix("-- ") {
        Some(rest) => ("", rest.trim_start()),
        None => text.split_once(" -- ").filter(|_| text.starts_with('-')).unwrap_or(("", text)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_attached_or_follow() {
        let options =
            Options::parse("-c3 a --na 'x y' -1 --count=4 -v -- -c", &["c count=", "n name=", "v verbose"])
                .unwrap();
        assert_eq!(options.all("count").collect::<Vec<_>>(), ["3", "4"]);
        assert_eq!((options.get("name"), options.has("verbose")), (Some("x y"), true));
        assert_eq!(options.operands, ["a", "-1", "-c"]);
    }
}
