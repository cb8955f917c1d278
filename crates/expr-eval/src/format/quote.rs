//! Strings and characters in quotes. Nothing that the program holds reaches a terminal as a control code.

use scry_symbols::Type;

use crate::types::layers;
use crate::value::text::{End, Units};

/// How a language writes one kind of text.
#[derive(Clone, Copy)]
pub(super) struct Quoting {
    prefix: &'static str,
    rust: bool,
}

impl Quoting {
    pub(super) fn of(unit: &Type, rust: bool) -> Quoting {
        let prefix = |layer: &Type| match layer.name()? {
            "wchar_t" => Some("L"),
            "char16_t" => Some("u"),
            "char32_t" => Some("U"),
            _ => None,
        };
        Quoting { prefix: layers(unit).find_map(prefix).unwrap_or_default(), rust }
    }

    fn escape(self, out: &mut String, decoded: Result<char, u32>, quote: char) {
        let c = match decoded {
            Ok(c) => c,
            Err(unit) if self.rust || unit > 0o777 => return out.push_str(&format!("\\x{unit:02x}")),
            Err(unit) => return out.push_str(&format!("\\{unit:03o}")),
        };
        let letter = match c {
            '\n' => 'n',
            '\t' => 't',
            '\r' => 'r',
            '\0' if self.rust => '0',
            '\x07' if !self.rust => 'a',
            '\x08' if !self.rust => 'b',
            '\x0b' if !self.rust => 'v',
            '\x0c' if !self.rust => 'f',
            _ if c == quote || c == '\\' => c,
            _ if is_printable(c) => return out.push(c),
            _ if self.rust => return out.extend(c.escape_unicode()),
            _ if c.is_ascii() => return self.escape(out, Err(c.into()), quote),
            '\0'..='\u{ffff}' => return out.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => return out.push_str(&format!("\\U{:08x}", u32::from(c))),
        };
        out.extend(['\\', letter]);
    }

    fn quoted(self, characters: &[Result<char, u32>], quote: char) -> String {
        let mut out = format!("{}{quote}", self.prefix);
        characters.iter().for_each(|&decoded| self.escape(&mut out, decoded, quote));
        out.push(quote);
        out
    }
}

fn is_printable(c: char) -> bool {
    // After a first letter, `escape_debug` leaves combining marks alone too.
    matches!(c, ' '..='~') || !c.is_ascii() && format!("a{c}").escape_debug().count() == 2
}

/// One code unit in single quotes. A lone byte above ASCII is no character.
pub(super) fn character(unit: u32, is_byte: bool, quoting: Quoting) -> String {
    quoting.quoted(&[char::from_u32(unit).filter(|c| c.is_ascii() || !is_byte).ok_or(unit)], '\'')
}

/// A string in double quotes, with each run longer than `repeats` counted, and a sign if it is not whole.
pub(super) fn string(text: &Units, quoting: Quoting, repeats: Option<usize>) -> String {
    let characters = text.decode();
    let runs = characters.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u64));
    let body = segments(runs, quoting, repeats);
    match &text.end {
        End::Complete => body,
        End::Limit => format!("{body}..."),
        End::Failed(error) if characters.is_empty() => super::failure(error),
        End::Failed(error) => body + &super::failure(error),
    }
}

/// Runs of equal characters as `"ab", 'c' <repeats 30 times>, "d"`.
fn segments(
    runs: impl Iterator<Item = (Result<char, u32>, u64)>,
    quoting: Quoting,
    repeats: Option<usize>,
) -> String {
    let (mut segments, mut plain) = (Vec::new(), Vec::new());
    for (decoded, count) in runs {
        if repeats.is_none_or(|most| count <= most as u64) {
            plain.extend(std::iter::repeat_n(decoded, count as usize));
            continue;
        }
        if !plain.is_empty() {
            segments.push(quoting.quoted(&std::mem::take(&mut plain), '"'));
        }
        let single = Quoting { prefix: if segments.is_empty() { quoting.prefix } else { "" }, ..quoting };
        segments.push(format!("{} <repeats {count} times>", single.quoted(&[decoded], '\'')));
    }
    if !plain.is_empty() || segments.is_empty() {
        segments.push(quoting.quoted(&plain, '"'));
    }
    segments.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(bytes: &[u8], rust: bool) -> String {
        let text =
            Units { units: bytes.iter().map(|&byte| byte.into()).collect(), width: 1, end: End::Complete };
        string(&text, Quoting { prefix: "", rust }, Some(3))
    }

    #[test]
    fn control_codes_and_stray_bytes_are_escaped() {
        assert_eq!(shown(b"a\x1b[0m\"\n\xff", false), r#""a\033[0m\"\n\377""#);
        assert_eq!(shown("e\u{301}\u{202e}\u{9b}".as_bytes(), false), "\"e\u{301}\\u202e\\u009b\"");
        assert_eq!(shown(b"\x1b\0\xff", true), r#""\u{1b}\0\xff""#);
    }

    #[test]
    fn long_runs_are_counted() {
        assert_eq!(shown(b"abbbbccc", false), r#""a", 'b' <repeats 4 times>, "ccc""#);
    }
}
