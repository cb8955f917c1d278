//! The syntax of requests.

use std::collections::VecDeque;
use std::str::FromStr;

use crate::commands::split_word;
use crate::error::{Error, Result};

/// A request, less the arguments that have been taken.
pub(super) struct Request<'a> {
    pub name: &'a str,
    /// What follows the options that every request takes, as it was written.
    pub text: &'a str,
    /// The same as words, or `None` if its quotes do not match.
    words: Option<VecDeque<String>>,
    pub thread: Option<u32>,
    pub frame: Option<usize>,
    pub language: Option<String>,
    /// `--all`, or `--thread-group` with the only group.
    pub all: bool,
}

/// The digits that a line starts with, and the rest.
pub(super) fn split_token(line: &str) -> (&str, &str) {
    let line = line.trim();
    let (token, rest) = line.split_at(line.find(|c: char| !c.is_ascii_digit()).unwrap_or(line.len()));
    (token, rest.trim_start())
}

pub(super) fn is_interrupt(line: &str) -> bool {
    split_token(line).1.split_whitespace().next() == Some("-exec-interrupt")
}

fn words(mut text: &str) -> Option<VecDeque<String>> {
    let mut words = VecDeque::new();
    while !text.is_empty() {
        let (word, rest) = match text.strip_prefix('"') {
            Some(inner) => {
                let mut escaped = false;
                let end = inner.find(|c| {
                    !std::mem::replace(&mut escaped, false) && {
                        escaped = c == '\\';
                        c == '"'
                    }
                })?;
                (crate::commands::unescape(&inner[..end]), inner[end + 1..].trim_start())
            }
            None => (split_word(text).0.to_owned(), split_word(text).1),
        };
        words.push_back(word);
        text = rest;
    }
    Some(words)
}

impl<'a> Request<'a> {
    pub(super) fn parse(name: &'a str, text: &'a str) -> Result<Request<'a>> {
        let text = text.trim();
        let mut request =
            Request { name, text, words: None, thread: None, frame: None, language: None, all: false };
        loop {
            let (option, rest) = split_word(request.text);
            let (value, after) = split_word(rest);
            let invalid = |_| failure!("Invalid value for the '{option}' option");
            match option {
                "--thread" => request.thread = Some(value.parse().map_err(invalid)?),
                "--frame" => request.frame = Some(value.parse().map_err(invalid)?),
                "--language" => request.language = Some(value.to_owned()),
                "--thread-group" if value == super::describe::GROUP => request.all = true,
                "--thread-group" => bail!("Invalid thread group for the --thread-group option"),
                "--all" => request.all = true,
                _ => break,
            }
            request.text = if option == "--all" { rest } else { after };
        }
        request.words = words(request.text);
        Ok(request)
    }

    fn words(&mut self) -> Result<&mut VecDeque<String>> {
        self.words.as_mut().ok_or_else(|| failure!("Problem parsing arguments: {} {}", self.name, self.text))
    }

    /// Takes the next word if it is an option. `--` ends the options.
    pub(super) fn option(&mut self) -> Result<Option<String>> {
        let is_option = |word: &mut String| word.starts_with('-') && word.parse::<i64>().is_err();
        Ok(self.words()?.pop_front_if(is_option).filter(|option| option != "--"))
    }

    /// Takes the next word if `read` makes something of it.
    pub(super) fn take<T>(&mut self, read: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
        let words = self.words()?;
        Ok(words.front().and_then(|word| read(word)).inspect(|_| drop(words.pop_front())))
    }

    /// Takes the next word if it is `flag`.
    pub(super) fn flag(&mut self, flag: &str) -> Result<bool> {
        Ok(self.take(|word| (word == flag).then_some(()))?.is_some())
    }

    pub(super) fn optional<T: FromStr>(&mut self) -> Result<Option<T>> {
        let (name, word) = (self.name, self.words()?.pop_front());
        word.map(|word| word.parse().map_err(|_| failure!("-{name}: Invalid argument \"{word}\".")))
            .transpose()
    }

    /// The next word, which the request's usage calls `what`.
    pub(super) fn required<T: FromStr>(&mut self, what: &str) -> Result<T> {
        self.optional()?.ok_or_else(|| failure!("-{}: Missing <{what}>", self.name))
    }

    pub(super) fn rest(&mut self) -> Result<Vec<String>> {
        Ok(self.words()?.drain(..).collect())
    }

    /// Refuses words that are left over. A misplaced `--frame` must not be ignored.
    pub(super) fn end(&mut self) -> Result<()> {
        match self.optional::<String>()? {
            Some(word) => bail!("-{}: Unexpected argument \"{word}\".", self.name),
            None => Ok(()),
        }
    }

    pub(super) fn unknown(&self, option: &str) -> Error {
        failure!("-{}: Unknown option ``{}''", self.name, &option[1..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_options_come_first_and_strings_are_unescaped() {
        let mut request = Request::parse("x", r#"--thread 2 --all -t -- -1 "a \"b\" \\" c"#).unwrap();
        assert_eq!((request.thread, request.all), (Some(2), true));
        assert_eq!([request.option(), request.option()], [Ok(Some("-t".to_owned())), Ok(None)]);
        assert_eq!(request.rest().unwrap(), ["-1", r#"a "b" \"#, "c"]);
        assert!(Request::parse("x", "\"open").unwrap().rest().is_err());
    }

    #[test]
    fn a_token_is_optional() {
        assert_eq!(split_token("12-gdb-exit\r"), ("12", "-gdb-exit"));
        assert_eq!(split_token("print 1"), ("", "print 1"));
    }
}
