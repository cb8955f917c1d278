//! Names as people write them, as compilers record them and as linkers mangle them.

mod demangle;
mod query;
mod spelling;

use std::{borrow::Cow, hash::Hasher};

pub use self::demangle::demangle;
pub(crate) use self::{
    demangle::{function_name, symbol_name},
    query::Query,
    spelling::{list_items, outside_brackets, split, split_arguments},
};
use crate::NameKind;

/// rustc's name for the function that polls an `async fn`, within the name of that function.
pub(crate) const ASYNC_BODY: &str = "::{async_fn#0}";

/// A function's qualified name as its source has it: the body of an `async fn` goes by that function's name.
pub fn source_name(qualified: &str) -> Cow<'_, str> {
    if qualified.contains(ASYNC_BODY) { qualified.replace(ASYNC_BODY, "").into() } else { qualified.into() }
}

/// One step of a qualified name.
#[derive(Clone, Debug)]
pub(crate) struct Component<'a> {
    pub name: Cow<'a, str>,
    /// Whether what is inside can be named without it, as with an anonymous or inline namespace.
    pub is_optional: bool,
}

impl<'a> Component<'a> {
    /// The components of a qualified name that is known only as text, innermost first.
    pub(crate) fn outward(qualified: &'a str) -> impl Iterator<Item = Component<'a>> {
        split(qualified).into_iter().rev().map(Component::named)
    }

    pub(crate) fn into_owned(self) -> Component<'static> {
        Component { name: self.name.into_owned().into(), is_optional: self.is_optional }
    }

    pub(crate) fn named(name: &'a str) -> Component<'a> {
        let is_optional = matches!(name, "(anonymous namespace)" | "__cxx11" | "__1");
        Component { name: name.into(), is_optional }
    }
}

/// Decides what, if anything, to list for a name, from its components, which come innermost first.
pub(crate) type Lister<'f> = dyn Fn(&mut dyn Iterator<Item = Component<'_>>) -> Option<String> + Sync + 'f;

/// A kind of name, and a hash of the name's stem: what stays the same however the name is spelled.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key(u32);

const KIND_BITS: u32 = 0b111;

impl Key {
    /// `name` may run on past a NUL.
    pub(crate) fn new(name: &[u8], kind: NameKind) -> Key {
        let mut hasher = rustc_hash::FxHasher::default();
        hasher.write(stem(name));
        Key(hasher.finish() as u32 & !KIND_BITS | kind as u32)
    }

    pub(crate) fn is(self, kind: NameKind) -> bool {
        self.0 & KIND_BITS == kind as u32
    }
}

const OPERATOR: &str = "operator";

fn is_identifier(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

fn is_operator(name: &[u8]) -> bool {
    name.strip_prefix(OPERATOR.as_bytes())
        .is_some_and(|rest| !rest.first().is_some_and(|&b| is_identifier(b)))
}

/// A name without its template arguments. All operators share one stem.
pub(crate) fn stem(name: &[u8]) -> &[u8] {
    &name[..stem_length(name)]
}

fn stem_length(name: &[u8]) -> usize {
    if is_operator(name) { OPERATOR.len() } else { memchr::memchr2(0, b'<', name).unwrap_or(name.len()) }
}

/// Whether a symbol is that of an optimiser's copy of a function, which may have other parameters or no result.
pub fn is_altered_copy(linker_name: &str) -> bool {
    // Rust writes `::` within a name as two dots.
    let mut suffixes = linker_name.rsplit("..").next().unwrap_or_default().split('.').skip(1);
    suffixes.any(|suffix| matches!(suffix, "isra" | "constprop" | "part" | "specialized"))
}
