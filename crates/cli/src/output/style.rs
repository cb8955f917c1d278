//! Colour, and the one place where text is made safe for a terminal.
//!
//! A styled span travels inside ordinary strings, between two Unicode noncharacters. [`render`] turns
//! those into colour or drops them, and escapes every real control character. So a name or a source line
//! that comes from the program can be formatted anywhere, and still cannot drive the terminal.

use std::borrow::Cow;
use std::fmt::{self, Write};

const FIRST_MARK: u32 = 0xfdd0;
const RESET: char = '\u{fddf}';
/// The terminal's code for each [`Style`], in order.
const CODES: [&str; 7] = ["33", "32", "34", "36", "1", "2", "31"];

/// What a span of text is.
#[derive(Clone, Copy)]
pub(crate) enum Style {
    Function,
    File,
    Address,
    Variable,
    Strong,
    Faint,
    Error,
}

impl Style {
    /// `text` in this style. Widths in format strings must be applied inside.
    pub(crate) fn of(self, text: impl fmt::Display) -> impl fmt::Display {
        let mark = self.mark();
        fmt::from_fn(move |f| write!(f, "{mark}{text}{RESET}"))
    }

    /// The same for text that needs no formatting. A deep backtrace has very many.
    pub(crate) fn around(self, text: &str) -> String {
        let mut styled = String::with_capacity(text.len() + 2 * RESET.len_utf8());
        styled.push(self.mark());
        styled.push_str(text);
        styled.push(RESET);
        styled
    }

    fn mark(self) -> char {
        char::from_u32(FIRST_MARK + self as u32).unwrap_or(RESET)
    }
}

fn is_mark(character: char) -> bool {
    (FIRST_MARK..=RESET as u32).contains(&(character as u32))
}

/// Whether it is a control character, or one that makes a terminal show what follows in another order.
pub(crate) fn drives_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// How many columns `text` takes.
pub(crate) fn width(text: &str) -> usize {
    text.chars().filter(|&character| !is_mark(character)).count()
}

/// `text` as it is written out.
pub(crate) fn render(text: &str, colour: bool) -> Cow<'_, str> {
    let is_special = |c: char| is_mark(c) || drives_terminal(c) && c != '\n' && c != '\t';
    // Most bytes are plain ASCII, and need no decoding.
    let next_special = |mut from: usize| loop {
        let at = from + text.as_bytes()[from..].iter().position(|byte| !matches!(byte, b' '..=b'~'))?;
        let character = text[at..].chars().next()?;
        if is_special(character) {
            return Some((at, character));
        }
        from = at + character.len_utf8();
    };
    if next_special(0).is_none() {
        return Cow::Borrowed(text);
    }
    let mut rendered = String::with_capacity(text.len());
    let mut copied = 0;
    while let Some((at, character)) = next_special(copied) {
        rendered.push_str(&text[copied..at]);
        copied = at + character.len_utf8();
        let code = character as u32;
        if character.is_control() {
            let _ = write!(rendered, "\\{code:03o}");
        } else if !is_mark(character) {
            let _ = write!(rendered, "\\u{code:04x}");
        } else if colour {
            let _ = write!(rendered, "\x1b[{}m", CODES.get((code - FIRST_MARK) as usize).unwrap_or(&""));
        }
    }
    rendered.push_str(&text[copied..]);
    Cow::Owned(rendered)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn styles_become_colour_or_nothing() {
        let text = format!("in {}", Style::Function.of("main"));
        assert_eq!(render(&text, true), "in \x1b[33mmain\x1b[m");
        assert_eq!(render(&text, false), "in main");
        assert_eq!(width(&text), 7);
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(render("a\x1b]0;x\x07\u{9b}\r\té\n", true), "a\\033]0;x\\007\\233\\015\té\n");
    }
}
