//! The numbers, strings and lists inside a payload.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

/// A payload that breaks the protocol's syntax. It holds what was expected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed packet: expected {0}")]
pub struct Malformed(pub &'static str);

impl From<Malformed> for scry_target_api::Error {
    fn from(malformed: Malformed) -> Self {
        Self::Other(malformed.to_string())
    }
}

fn parse_number<T: TryFrom<u64>>(text: &[u8], radix: u32) -> Option<T> {
    let digits = str::from_utf8(text).ok().filter(|digits| !digits.starts_with('+'))?;
    u64::from_str_radix(digits, radix).ok()?.try_into().ok()
}

/// A hexadecimal number that fills `text` and fits `T`.
pub fn parse_hex<T: TryFrom<u64>>(text: &[u8]) -> Result<T, Malformed> {
    parse_number(text, 16).ok_or(Malformed("a hexadecimal number"))
}

/// A decimal number that fills `text` and fits `T`.
pub fn parse_decimal<T: TryFrom<u64>>(text: &[u8]) -> Result<T, Malformed> {
    parse_number(text, 10).ok_or(Malformed("a decimal number"))
}

/// Bytes sent as two digits each.
pub fn parse_hex_bytes(text: &[u8]) -> Result<Vec<u8>, Malformed> {
    hex::decode(text).map_err(|_| Malformed("pairs of hexadecimal digits"))
}

/// A path sent as two digits a byte.
pub fn parse_hex_path(text: &[u8]) -> Result<PathBuf, Malformed> {
    Ok(OsString::from_vec(parse_hex_bytes(text)?).into())
}

/// A path or a word as two digits a byte.
pub fn encode_text(text: impl AsRef<OsStr>) -> String {
    hex::encode(text.as_ref().as_bytes())
}

/// The entries of `key:value;key:value;`. An entry with no colon has an empty value.
pub fn key_values(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    text.split(|&byte| byte == b';').filter(|entry| !entry.is_empty()).map(|entry| {
        let mut fields = Fields::new(entry);
        (fields.until(b':'), fields.rest())
    })
}

/// The value of the first such entry that has this key.
pub(crate) fn value_of<'a>(text: &'a [u8], key: &str) -> Option<&'a [u8]> {
    key_values(text).find(|entry| entry.0 == key.as_bytes()).map(|entry| entry.1)
}

/// A cursor over a payload's fields.
#[derive(Clone, Copy, Debug)]
pub struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    /// Starts at the beginning of `payload`.
    pub fn new(payload: &'a [u8]) -> Self {
        Self(payload)
    }

    /// What has not been taken.
    pub fn rest(self) -> &'a [u8] {
        self.0
    }

    /// Whether everything has been taken.
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// Skips `prefix` if it comes next, and says whether it did.
    pub fn eat(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix.as_bytes()).map(|rest| self.0 = rest).is_some()
    }

    /// Takes everything before `separator`, which is skipped, or else everything.
    pub fn until(&mut self, separator: u8) -> &'a [u8] {
        let end = self.0.iter().position(|&byte| byte == separator).unwrap_or(self.0.len());
        let field = &self.0[..end];
        self.0 = self.0.get(end + 1..).unwrap_or_default();
        field
    }

    /// Takes a hexadecimal number that ends at `separator` or with the payload.
    pub fn hex<T: TryFrom<u64>>(&mut self, separator: u8) -> Result<T, Malformed> {
        parse_hex(self.until(separator))
    }
}
