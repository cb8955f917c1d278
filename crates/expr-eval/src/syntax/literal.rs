//! Reads numbers, characters and strings. Each function gives the literal and its length in bytes.

use std::iter::Peekable;
use std::num::IntErrorKind;
use std::str::CharIndices;

use super::Dialect;
use super::ast::{CharKind, Literal};

type Scanned<T> = Result<(T, usize), String>;

pub(super) fn number(text: &str, dialect: Dialect) -> Scanned<Literal> {
    let rust = dialect == Dialect::Rust;
    let spelling = &text[..number_length(text, rust)];
    let plain = spelling.replace(if rust { '_' } else { '\'' }, "").to_ascii_lowercase();
    let invalid = || format!("Invalid number \"{spelling}\".");
    let (radix, body) = match plain.split_at_checked(2) {
        Some(("0x", body)) => (16, body),
        Some(("0b", body)) => (2, body),
        Some(("0o", body)) if rust => (8, body),
        _ => (10, plain.as_str()),
    };
    let (digits, suffix) =
        body.split_at(body.find(|c: char| !c.is_digit(radix.max(10))).unwrap_or(body.len()));
    let exponent = if radix == 16 { 'p' } else { 'e' };
    if suffix.starts_with(['.', exponent]) || rust && suffix.starts_with('f') {
        let plain = if radix == 16 && !plain.contains('p') { format!("{plain}p0") } else { plain.clone() };
        let tail = plain.find('p').unwrap_or(0);
        let end = plain[tail..].find(['f', 'l', 'i', 'q']).map_or(plain.len(), |end| tail + end);
        let literal = Literal::Float { digits: plain[..end].to_owned(), suffix: plain[end..].to_owned() };
        return Ok((literal, spelling.len()));
    }
    let radix = if !rust && radix == 10 && digits.len() > 1 && digits.starts_with('0') { 8 } else { radix };
    let value = u128::from_str_radix(digits, radix).map_err(|error| match error.kind() {
        IntErrorKind::PosOverflow => "Numeric constant too large.".to_owned(),
        _ => invalid(),
    })?;
    Ok((Literal::Integer { value, decimal: radix == 10, suffix: suffix.to_owned() }, spelling.len()))
}

fn number_length(text: &str, rust: bool) -> usize {
    let bytes = text.as_bytes();
    let hex = text.starts_with("0x") || text.starts_with("0X");
    let continues = |at: usize| {
        let next = bytes.get(at + 1).copied().unwrap_or(b' ');
        match bytes[at] {
            // In Rust `1..2` is a range and `1.max(2)` a call.
            b'.' => !rust || !(next == b'.' || next == b'_' || next.is_ascii_alphabetic()),
            b'+' | b'-' => {
                bytes[at - 1].to_ascii_lowercase() == if hex { b'p' } else { b'e' }
                    && !text[..at].ends_with("size")
            }
            b'\'' => !rust && next.is_ascii_hexdigit(),
            byte => byte.is_ascii_alphanumeric() || byte == b'_',
        }
    };
    (1..bytes.len()).find(|&at| !continues(at)).unwrap_or(bytes.len())
}

/// The kind of literal that a quote after `prefix` opens.
pub(super) fn prefix_kind(prefix: &str, dialect: Dialect) -> Option<CharKind> {
    match (prefix, dialect == Dialect::Rust) {
        ("", true) => Some(CharKind::Unicode),
        ("b", true) => Some(CharKind::Byte),
        ("" | "u8", false) => Some(CharKind::Plain),
        ("L", false) => Some(CharKind::Wide),
        ("u", false) => Some(CharKind::Utf16),
        ("U", false) => Some(CharKind::Utf32),
        _ => None,
    }
}

/// `#"..."#`, with any number of hashes.
pub(super) fn raw_string(text: &str, kind: CharKind) -> Scanned<Literal> {
    let hashes = text.len() - text.trim_start_matches('#').len();
    let close = format!("\"{}", &text[..hashes]);
    let (body, _) = text[hashes + 1..].split_once(&close).ok_or("Unterminated string in expression.")?;
    Ok((Literal::String(body.bytes().map(u32::from).collect(), kind), body.len() + 2 * close.len()))
}

/// The code units between the quote that `text` starts with and its partner.
pub(super) fn quoted(text: &str, kind: CharKind) -> Scanned<Vec<u32>> {
    let string = text.starts_with('"');
    let push = |units: &mut Vec<u32>, c: char| match kind {
        CharKind::Wide | CharKind::Utf32 => units.push(c.into()),
        CharKind::Unicode if !string => units.push(c.into()),
        CharKind::Utf16 => units.extend(c.encode_utf16(&mut [0; 2]).iter().map(|&unit| u32::from(unit))),
        _ => units.extend(c.encode_utf8(&mut [0; 4]).bytes().map(u32::from)),
    };
    let mut units = Vec::new();
    let mut characters = text.char_indices().peekable();
    let quote = characters.next().map(|(_, quote)| quote);
    while let Some((at, c)) = characters.next() {
        match c {
            '\\' => match escape(&mut characters, kind)? {
                Escape::Unit(unit) => units.push(unit),
                Escape::Character(c) => push(&mut units, c),
            },
            _ if Some(c) == quote => return Ok((units, at + 1)),
            _ => push(&mut units, c),
        }
    }
    Err(if string { "Unterminated string in expression." } else { "Unmatched single quote." }.into())
}

enum Escape {
    Unit(u32),
    Character(char),
}

fn escape(characters: &mut Peekable<CharIndices<'_>>, kind: CharKind) -> Result<Escape, String> {
    fn digits(characters: &mut Peekable<CharIndices<'_>>, radix: u32, most: usize) -> Option<u32> {
        let digits = std::iter::from_fn(|| characters.next_if(|(_, c)| c.is_digit(radix)));
        u32::from_str_radix(&digits.take(most).map(|(_, c)| c).collect::<String>(), radix).ok()
    }
    let rust = matches!(kind, CharKind::Unicode | CharKind::Byte);
    if let Some(unit) = digits(characters, 8, if rust { 1 } else { 3 }) {
        return Ok(Escape::Unit(unit));
    }
    let (_, letter) = characters.next().ok_or("Unterminated escape sequence.")?;
    let escape = match letter {
        'x' => digits(characters, 16, if rust { 2 } else { 8 }).map(Escape::Unit),
        'u' | 'U' => {
            let braced = characters.next_if(|&(_, c)| c == '{').is_some();
            let code = digits(characters, 16, if braced || letter == 'U' { 8 } else { 4 });
            let closed = !braced || characters.next_if(|&(_, c)| c == '}').is_some();
            code.filter(|_| closed).and_then(char::from_u32).map(Escape::Character)
        }
        'a' => Some(Escape::Unit(7)),
        'b' => Some(Escape::Unit(8)),
        't' => Some(Escape::Unit(9)),
        'n' => Some(Escape::Unit(10)),
        'v' => Some(Escape::Unit(11)),
        'f' => Some(Escape::Unit(12)),
        'r' => Some(Escape::Unit(13)),
        'e' => Some(Escape::Unit(27)),
        other => Some(Escape::Character(other)),
    };
    escape.ok_or_else(|| format!("The \\{letter} escape needs a valid hexadecimal code."))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn integer(value: u128, decimal: bool, suffix: &str) -> Literal {
        Literal::Integer { value, decimal, suffix: suffix.into() }
    }

    fn float(digits: &str, suffix: &str) -> Literal {
        Literal::Float { digits: digits.into(), suffix: suffix.into() }
    }

    #[test]
    fn numbers_end_where_their_language_ends_them() {
        assert_eq!(number("0x1e+1", Dialect::C), Ok((integer(30, false, ""), 4)));
        assert_eq!(number("017UL", Dialect::C), Ok((integer(15, false, "ul"), 5)));
        assert_eq!(number("1e+3f", Dialect::C), Ok((float("1e+3", "f"), 5)));
        assert_eq!(number("0x1.fp3L", Dialect::C), Ok((float("0x1.fp3", "l"), 8)));
        assert_eq!(number("1_0usize+1", Dialect::Rust), Ok((integer(10, true, "usize"), 8)));
        assert_eq!(number("1..2", Dialect::Rust), Ok((integer(1, true, ""), 1)));
        assert_eq!(number("2f32", Dialect::Rust), Ok((float("2", "f32"), 4)));
        assert!(number("08", Dialect::C).is_err());
    }

    #[test]
    fn escapes_give_units_and_characters_are_encoded() {
        assert_eq!(quoted(r#""\377é\n" x"#, CharKind::Plain), Ok((vec![255, 0xc3, 0xa9, 10], 10)));
        assert_eq!(quoted(r"'\u{2603}'", CharKind::Unicode), Ok((vec![0x2603], 10)));
        assert_eq!(quoted("\"😀\"", CharKind::Utf16), Ok((vec![0xd83d, 0xde00], 6)));
    }
}
