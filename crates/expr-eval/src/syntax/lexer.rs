//! Splits text into tokens.

use super::Dialect;
use super::ast::{CharKind, Literal};
use super::literal;
use crate::error::Span;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    Word,
    /// `$name`, without the dollar.
    Dollar(String),
    /// A name in single quotes, which may hold any character.
    Quoted(String),
    Literal(Literal),
    Punct(&'static str),
    End,
}

/// Longest first. `>` always stands alone, since `>>` may close two template argument lists.
const PUNCTUATION: &[&str] = &[
    "->*", "<<=", "...", "..=", "->", "++", "--", "<<", "<=", "==", "!=", "&&", "||", "+=", "-=", "*=", "/=",
    "%=", "&=", "|=", "^=", "::", "..", ".*", "+", "-", "*", "/", "%", "&", "|", "^", "~", "!", "<", ">",
    "=", "?", ":", ";", ",", ".", "(", ")", "[", "]", "{", "}", "@",
];

const ANONYMOUS_NAMESPACE: &str = "(anonymous namespace)";

pub(super) fn tokens(text: &str, dialect: Dialect) -> Result<Vec<(Token, Span)>> {
    let mut tokens: Vec<(Token, Span)> = Vec::new();
    let mut rest = skip_blanks(text);
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let after_dot = matches!(tokens.last(), Some((Token::Punct("."), _)));
        let (token, length) = token(rest, dialect, after_dot)
            .map_err(|message| Error::syntax(message, start..start + rest.ceil_char_boundary(1)))?;
        tokens.push((token, start..start + length));
        rest = skip_blanks(&rest[length..]);
    }
    tokens.push((Token::End, text.len()..text.len()));
    Ok(tokens)
}

fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        if text.starts_with("//") {
            text = text.split_once('\n').map_or("", |(_, rest)| rest);
        } else if let Some((_, rest)) = text.strip_prefix("/*").and_then(|comment| comment.split_once("*/")) {
            text = rest;
        } else {
            return text;
        }
    }
}

pub(crate) fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

fn word_length(text: &str) -> usize {
    text.find(|c| !is_word_character(c)).unwrap_or(text.len())
}

/// The token that `text` starts with, and its length.
fn token(text: &str, dialect: Dialect, after_dot: bool) -> std::result::Result<(Token, usize), String> {
    let rust = dialect == Dialect::Rust;
    let starts_with_digit = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    let word = &text[..word_length(text)];
    if rust && after_dot && starts_with_digit(text) {
        // A tuple's field: `pair.0.1` has no fraction.
        return Ok((Token::Word, word.len()));
    }
    if starts_with_digit(text) || !rust && text.strip_prefix('.').is_some_and(starts_with_digit) {
        return literal::number(text, dialect).map(|(number, length)| (Token::Literal(number), length));
    }
    let after_word = &text[word.len()..];
    if rust && matches!(word, "r" | "br") && after_word.trim_start_matches('#').starts_with('"') {
        let kind = if word == "r" { CharKind::Unicode } else { CharKind::Byte };
        let (string, length) = literal::raw_string(after_word, kind)?;
        return Ok((Token::Literal(string), word.len() + length));
    }
    if let Some(kind) = literal::prefix_kind(word, dialect).filter(|_| after_word.starts_with(['"', '\''])) {
        let (token, length) = quoted(after_word, kind)?;
        return Ok((token, word.len() + length));
    }
    if let Some(raw) = text.strip_prefix("r#").filter(|raw| rust && word_length(raw) > 0) {
        return Ok((Token::Word, "r#".len() + word_length(raw)));
    }
    if let Some(name) = word.strip_prefix('$') {
        return Ok((Token::Dollar(name.to_owned()), word.len()));
    }
    let length = match word.len() {
        0 if text.starts_with(ANONYMOUS_NAMESPACE) => ANONYMOUS_NAMESPACE.len(),
        0 if rust => compiler_made_name(text).unwrap_or(0),
        length => length,
    };
    if length > 0 {
        return Ok((Token::Word, length));
    }
    let usable = |punct: &str| match punct {
        ".." | "..=" => rust,
        "++" | "--" | ".*" | "->*" => !rust,
        _ => true,
    };
    match PUNCTUATION.iter().find(|punct| text.starts_with(**punct) && usable(punct)) {
        Some(punct) => Ok((Token::Punct(punct), punct.len())),
        None => Err(format!(
            "Invalid character '{}' in expression.",
            text[..text.ceil_char_boundary(1)].escape_debug()
        )),
    }
}

/// The length of a path component such as `{impl#0}`.
fn compiler_made_name(text: &str) -> Option<usize> {
    let (inside, _) = text.strip_prefix('{')?.split_once('}')?;
    let (word, number) = inside.split_once('#')?;
    (word_length(word) == word.len() && number.parse::<u32>().is_ok()).then_some(inside.len() + 2)
}

fn quoted(text: &str, kind: CharKind) -> std::result::Result<(Token, usize), String> {
    let (units, length) = literal::quoted(text, kind)?;
    let token = match units[..] {
        _ if text.starts_with('"') => Token::Literal(Literal::String(units, kind)),
        [] => return Err("A character constant must contain at least one character.".into()),
        [unit] => Token::Literal(Literal::Char(unit, kind)),
        _ => Token::Quoted(text[1..length - 1].to_owned()),
    };
    Ok((token, length))
}
