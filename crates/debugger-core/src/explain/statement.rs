//! The source text of the statement that a frame is running.

use scry_expr_eval::{CompileOptions, Program, Value};
use scry_symbols::{Encoding, TypeKind};
use scry_target_api::LoadAddress;

use super::paths::{Path, paths};
use crate::{Debugger, FrameId, Scope};

/// How many lines before a frame's own, and after it, may be part of its statement.
const LONGEST_STATEMENT: usize = 4;

pub(super) struct Statement {
    /// Empty if the source is not at hand.
    pub(super) text: String,
    /// Where in the text the compiler says that the frame is.
    pub(super) spot: Option<usize>,
    pub(super) paths: Vec<Path>,
}

pub(super) fn value_of(scope: &mut Scope<'_>, text: &str) -> Option<Value> {
    Program::compile(scope, text, CompileOptions { pure: true, statements: false }).ok()?.run(scope).ok()
}

/// Where the pointer, or the smart pointer, that `text` names leads to, and the size of what is there.
pub(super) fn target_of(scope: &mut Scope<'_>, text: &str) -> Option<(LoadAddress, u64)> {
    let mut value = value_of(scope, text)?;
    if value.is_aggregate() {
        value = value_of(scope, &format!("({text}).get()"))?;
    }
    let TypeKind::Pointer(target) = value.ty().stripped().kind().clone() else { return None };
    Some((LoadAddress(value.to_integer(scope).ok()? as u64), target.size().unwrap_or(1).max(1)))
}

impl Statement {
    pub(super) fn text_of(&self, path: &Path) -> &str {
        &self.text[path.whole.clone()]
    }

    /// The paths that are more than a number or a pair of brackets.
    pub(super) fn names(&self) -> impl Iterator<Item = &Path> {
        let is_name = |first: char| !first.is_ascii_digit() && first != '(';
        self.paths.iter().filter(move |path| path.base.is_some() || self.text_of(path).starts_with(is_name))
    }

    /// Those, with their values.
    pub(super) fn values(&self, scope: &mut Scope<'_>) -> Vec<(String, Value)> {
        let texts = self.names().map(|path| self.text_of(path));
        texts.filter_map(|text| Some((text.to_owned(), value_of(scope, text)?))).collect()
    }

    /// Whether the statement makes sure that `operand` is not null or 0 before it comes to `path`.
    pub(super) fn guards(&self, operand: &str, path: &Path) -> bool {
        let mut earlier = self.paths.iter().filter(|other| other.whole.end <= path.whole.start);
        earlier.any(|other| other.is_guard() && self.text_of(other) == operand)
    }

    /// The divisors that are integers, with their values.
    pub(super) fn divisors(&self, scope: &mut Scope<'_>) -> Vec<(&str, i128)> {
        let mut found = Vec::new();
        for path in
            self.paths.iter().filter(|path| path.is_divisor() && !self.guards(self.text_of(path), path))
        {
            let value = value_of(scope, self.text_of(path));
            let integer =
                value.filter(|it| !matches!(it.ty().stripped().kind(), TypeKind::Base(Encoding::Float)));
            let divisor = integer.and_then(|it| Some((self.text_of(path), it.to_integer(scope).ok()?)));
            found.extend(divisor.filter(|divisor| !found.contains(divisor)));
        }
        found
    }
}

/// Adds a line. Only two words need the space that was between them.
fn join(text: &mut String, line: &str) {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    if text.ends_with(is_word) && line.starts_with(is_word) {
        text.push(' ');
    }
    text.push_str(line);
}

impl Debugger {
    pub(super) fn statement_of(&mut self, frame: FrameId) -> Statement {
        let position = self.frame(frame).ok().and_then(|frame| frame.position().cloned());
        let source = position.as_ref().and_then(|at| self.source_text(&at.file).ok());
        let (mut text, mut spot) = (String::new(), None);
        if let Some((at, source)) = position.zip(source) {
            let code = |number| {
                source.line(number).unwrap_or_default().split("//").next().unwrap_or_default().trim()
            };
            let goes_on_after = |number: u32| {
                let (line, next) = (code(number), code(number + 1));
                // The head of an `if` or a loop is not part of the statement under it.
                let is_head =
                    line.ends_with(')') && next.starts_with(|c: char| c.is_alphabetic() || "_*".contains(c));
                !(line.is_empty() || line.ends_with([';', '{', '}', ':']) || line.starts_with('#') || is_head)
            };
            let earlier = (1..at.line).rev().take(LONGEST_STATEMENT).take_while(|&it| goes_on_after(it));
            (earlier.last().unwrap_or(at.line)..at.line).for_each(|number| join(&mut text, code(number)));
            let own = source.line(at.line).unwrap_or_default();
            // A `//` may be in a string, which matters most on the frame's own line.
            let shown = if goes_on_after(at.line) { code(at.line) } else { own.trim() };
            join(&mut text, shown);
            let indent = own.len() - own.trim_start().len();
            spot =
                (at.column as usize).checked_sub(indent + 1).map(|column| text.len() - shown.len() + column);
            let later = (at.line..).take(LONGEST_STATEMENT).take_while(|&it| goes_on_after(it));
            later.for_each(|number| join(&mut text, code(number + 1)));
        }
        Statement { paths: paths(&text), text, spot }
    }
}
