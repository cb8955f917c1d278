//! What a value means to its user, where that is not how it is laid out.
//!
//! The formatter, the children of a value and string comparison all work from a [`Presentation`], so a
//! type needs to be understood in one place only.

use crate::value::rust::Slice;
use crate::value::wide::wide_target;
use crate::views::{self, Items};
use crate::{Context, Result, Value, futures};

/// A value as its user thinks of it.
pub(crate) struct Presentation {
    /// What is printed before the contents, such as `std::vector of length 3`. It may be empty.
    pub heading: String,
    pub contents: Contents,
}

impl Presentation {
    pub(crate) fn new(heading: impl Into<String>, contents: Contents) -> Presentation {
        Presentation { heading: heading.into(), contents }
    }
}

pub(crate) enum Contents {
    /// An array of code units, with no terminator.
    Text(Value),
    /// An array of elements.
    Array(Value),
    /// One value that this one stands for.
    Inner(Value),
    /// A few values, each with a label. With none, the heading says it all.
    Parts(Vec<(String, Value)>),
    /// Elements or entries that are not side by side.
    Items(Items),
}

/// The presentation of `value`, if its type has one. Those of Rust's own pointers are used even when `raw`.
pub(crate) fn present(cx: &mut dyn Context, value: &Value, raw: bool) -> Option<Result<Presentation>> {
    let contents = if let Some(slice) =
        Slice::of(value.ty()).filter(|_| !value.ty().name().is_some_and(|name| name.starts_with('*')))
    {
        slice.elements(cx, value).map(if slice.is_text { Contents::Text } else { Contents::Array })
    } else if raw {
        return None;
    } else {
        return views::present(cx, value).or_else(|| futures::present(cx, value)).or_else(|| {
            // A pointer whose target cannot be told is shown as it is.
            let target = wide_target(value.ty()).and_then(|_| value.deref_wide(cx).ok())?;
            Some(Ok(Presentation::new("", Contents::Inner(target))))
        });
    };
    Some(contents.map(|contents| Presentation::new("", contents)))
}
