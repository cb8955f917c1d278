//! How a variable object's value appears: its text, and its children as GDB arranges them.

use std::ops::Range;

use scry_debugger_core::Language;
use scry_expr_eval::{
    self as expr, Access, Child, ChildKind, Context, ErrorKind, FormatOptions, Value, ViewKind, children,
    count_children, format_or_error, format_value, type_name,
};

use super::Variable;
use crate::error::Result;

/// The order in which a C++ class's sections are listed.
const SECTIONS: [(Access, &str); 3] =
    [(Access::Public, "public"), (Access::Private, "private"), (Access::Protected, "protected")];

#[derive(Clone, Copy)]
pub(in crate::mi) struct Format {
    pub name: &'static str,
    letter: Option<char>,
}

impl Format {
    pub(super) const NATURAL: Format = Format { name: "natural", letter: None };

    /// The format whose name starts with `word`.
    pub(in crate::mi) fn named(word: &str) -> Result<Format> {
        let lettered = [
            ("binary", 't'),
            ("decimal", 'd'),
            ("hexadecimal", 'x'),
            ("octal", 'o'),
            ("zero-hexadecimal", 'z'),
        ];
        let mut all = lettered
            .map(|(name, letter)| Format { name, letter: Some(letter) })
            .into_iter()
            .chain([Format::NATURAL]);
        all.find(|format| !word.is_empty() && format.name.starts_with(word)).ok_or_else(|| {
            failure!(
                "Must specify the format as: \"natural\", \"binary\", \"decimal\", \"hexadecimal\", \"octal\" or \"zero-hexadecimal\""
            )
        })
    }
}

/// What the client was last told of a variable object.
#[derive(Clone, Default)]
pub(in crate::mi) struct Look {
    pub text: String,
    pub type_name: String,
    pub child_count: u64,
    pub(super) view: Option<ViewKind>,
    /// It is not an array or a structure.
    pub(super) is_simple: bool,
}

/// A child, before it has an object.
pub(super) struct Row {
    /// What follows its parent's name and a dot.
    pub name: String,
    pub label: String,
    pub path: Option<String>,
    pub value: expr::Result<Value>,
    pub section: Option<Access>,
}

impl Variable {
    fn options(&self, format: Format, options: &FormatOptions) -> FormatOptions {
        FormatOptions {
            letter: format.letter.or(options.letter),
            raw: self.is_raw || options.raw,
            ..options.clone()
        }
    }

    pub(super) fn text(&self, cx: &mut dyn Context, format: Format, options: &FormatOptions) -> String {
        let options = &self.options(format, options);
        if self.section.is_some() {
            return String::new();
        }
        match self.value.clone().and_then(|value| format_value(cx, &value, options)) {
            Ok(text) => text,
            // Clients know an unreadable value by its empty text. A corrupt container has more to say.
            Err(error)
                if error.kind() == ErrorKind::Memory
                    && self.value.iter().all(|value| count_children(cx, value, options).is_ok()) =>
            {
                String::new()
            }
            Err(error) => format_or_error(cx, &Err(error), options),
        }
    }

    pub(super) fn look(&self, cx: &mut dyn Context, options: &FormatOptions) -> Look {
        let text = self.text(cx, self.format, options);
        let Ok(value) = &self.value else { return Look { text, ..self.look.clone() } };
        let count = count_children(cx, value, &self.options(self.format, options)).ok();
        let child_count = match count {
            Some(count) if count.indexed => count.count,
            _ => self.rows(cx, 0..u64::MAX, options).map_or(0, |rows| rows.len() as u64),
        };
        let view = count.and_then(|count| count.view).filter(|_| self.section.is_none());
        let is_simple = self.section.is_some() || !value.is_aggregate();
        Look { text, type_name: type_name(value.ty(), self.language), child_count, view, is_simple }
    }

    /// The children whose positions are in `range`.
    pub(super) fn rows(
        &self,
        cx: &mut dyn Context,
        range: Range<u64>,
        options: &FormatOptions,
    ) -> Result<Vec<Row>> {
        let options = &self.options(Format::NATURAL, options);
        let Ok(value) = &self.value else { return Ok(Vec::new()) };
        let count = count_children(cx, value, options)?;
        let path = self.path.as_deref().unwrap_or_default();
        let row = |(position, child)| self.row(position, child, count.view.is_some());
        if count.indexed {
            return Ok((range.start..).zip(children(cx, value, path, range, options)?).map(row).collect());
        }
        let all = children(cx, value, path, 0..count.count, options)?;
        let in_section = |child: &Child, access| child.kind == ChildKind::Member(access);
        let rows: Vec<_> = match self.section {
            Some(access) => {
                (0..).zip(all.into_iter().filter(|child| in_section(child, access))).map(row).collect()
            }
            None if self.language == Language::Cpp && count.view.is_none() => {
                let present = SECTIONS
                    .into_iter()
                    .filter(|&(access, _)| all.iter().any(|child| in_section(child, access)));
                let sections: Vec<_> = present.map(|(access, name)| self.section_row(access, name)).collect();
                let others = all.into_iter().filter(|child| !matches!(child.kind, ChildKind::Member(_)));
                (0..).zip(others).map(row).chain(sections).collect()
            }
            None => (0..).zip(all).map(row).collect(),
        };
        Ok((0..).zip(rows).filter(|(position, _)| range.contains(position)).map(|(_, row)| row).collect())
    }

    fn section_row(&self, access: Access, name: &str) -> Row {
        let (path, value) = (self.path.clone(), self.value.clone());
        Row { name: name.to_owned(), label: name.to_owned(), path, value, section: Some(access) }
    }

    fn row(&self, position: u64, child: Child, in_view: bool) -> Row {
        let (name, label) = match child.kind {
            ChildKind::Element if !in_view => (position.to_string(), position.to_string()),
            ChildKind::Pointee => (format!("*{}", self.label), format!("*{}", self.label)),
            _ if child.name.starts_with('<') => (format!("{position}_anonymous"), child.name),
            // Few clients quote an object's name, so a key must not be part of it.
            _ if child.name.starts_with('[') => (format!("[{position}]"), child.name),
            _ => (child.name.clone(), child.name),
        };
        Row {
            name,
            label,
            path: child.path.filter(|_| self.path.is_some()),
            value: child.value,
            section: None,
        }
    }
}
