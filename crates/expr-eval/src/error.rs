//! Why an expression has no value.

use std::fmt;
use std::ops::Range;

use scry_target_api::LoadAddress;

/// The evaluator's result.
pub type Result<T> = std::result::Result<T, Error>;

/// Bytes of an expression's text.
pub(crate) type Span = Range<usize>;

/// The kinds of failure that callers treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The text is not an expression.
    Syntax,
    /// A name means nothing in this scope.
    UnknownName,
    /// The program's memory cannot be read or written.
    Memory,
    /// The compiler or the target did not keep the value.
    Unavailable,
    /// The expression would change the program, and that was not allowed.
    SideEffect,
    /// The user interrupted the evaluation.
    Cancelled,
    /// Anything else.
    Other,
}

/// Why an expression has no value. The text is written for the user.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    span: Option<Span>,
}

/// Returns early with a formatted [`Error`].
macro_rules! bail {
    ($($message:tt)*) => {
        return Err($crate::Error::new(format!($($message)*)))
    };
}
pub(crate) use bail;

impl Error {
    /// An error of kind [`ErrorKind::Other`].
    pub fn new(message: impl Into<String>) -> Error {
        Error::of_kind(ErrorKind::Other, message)
    }

    /// An error of the given kind.
    pub fn of_kind(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error { kind, message: message.into(), span: None }
    }

    /// The failure to reach `address`.
    pub fn memory(address: LoadAddress) -> Error {
        scry_target_api::Error::Memory(address).into()
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The bytes of the expression's text that are at fault.
    pub fn span(&self) -> Option<Range<usize>> {
        self.span.clone()
    }

    pub(crate) fn syntax(message: impl Into<String>, span: Span) -> Error {
        Error::of_kind(ErrorKind::Syntax, message).at(&span)
    }

    pub(crate) fn cancelled() -> Error {
        Error::of_kind(ErrorKind::Cancelled, "Quit")
    }

    /// Places the error, unless a more exact place is known already.
    pub(crate) fn at(mut self, span: &Span) -> Error {
        self.span.get_or_insert_with(|| span.clone());
        self
    }

    pub(crate) fn unplaced(self) -> Error {
        Error { span: None, ..self }
    }

    /// Adds those of `candidates` that `name` could be a slip for.
    pub(crate) fn suggesting(mut self, name: &str, candidates: Vec<String>) -> Error {
        let near: Vec<_> = nearest(name, candidates).iter().map(|other| format!("\"{other}\"")).collect();
        if !near.is_empty() {
            self.message += &format!(" Did you mean {}?", near.join(" or "));
        }
        self
    }
}

/// The few of `candidates` that are nearest to `name`, if they are near enough to be a slip.
pub(crate) fn nearest(name: &str, candidates: Vec<String>) -> Vec<String> {
    const MOST: usize = 3;
    let tolerance = name.len().div_ceil(3).min(name.len().saturating_sub(1)).min(3);
    let distance = |other: &str| match other.strip_suffix(name) {
        Some(scope) if scope.ends_with("::") => 0,
        _ => strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase()),
    };
    let mut near: Vec<_> = candidates.into_iter().map(|other| (distance(&other), other)).collect();
    near.retain(|(distance, other)| *distance <= tolerance && other != name);
    near.sort();
    near.dedup();
    let best = near.first().map(|(distance, _)| *distance);
    near.into_iter()
        .take(MOST)
        .filter(|(distance, _)| Some(*distance) == best)
        .map(|(_, other)| other)
        .collect()
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<scry_target_api::Error> for Error {
    fn from(error: scry_target_api::Error) -> Error {
        let kind = match error {
            scry_target_api::Error::Memory(_) => ErrorKind::Memory,
            _ => ErrorKind::Other,
        };
        Error::of_kind(kind, error.to_string())
    }
}

impl From<scry_symbols::Error> for Error {
    fn from(error: scry_symbols::Error) -> Error {
        match error {
            scry_symbols::Error::Cancelled => Error::cancelled(),
            other => Error::new(other.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_near_names_are_suggested() {
        let names = vec!["total".to_owned(), "count".to_owned(), "y".to_owned()];
        assert_eq!(
            Error::new("No.").suggesting("cuont", names.clone()).to_string(),
            "No. Did you mean \"count\"?"
        );
        assert_eq!(Error::new("No.").suggesting("x", names).to_string(), "No.");
    }
}
