//! The syntax of output records.

use std::fmt::{self, Display, Write};

/// The comma-separated contents of a record, a tuple or a list. An empty name gives a bare value.
#[derive(Clone, Default)]
pub(super) struct Fields(String);

impl Fields {
    pub(super) fn new() -> Fields {
        Fields::default()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(mut self, name: &str, value: fmt::Arguments) -> Fields {
        let comma = if self.is_empty() { "" } else { "," };
        let _ = write!(self.0, "{comma}{name}{}{value}", if name.is_empty() { "" } else { "=" });
        self
    }

    pub(super) fn text(self, name: &str, value: impl Display) -> Fields {
        self.add(name, format_args!("{}", quoted(value.to_string().as_bytes())))
    }

    pub(super) fn maybe(self, name: &str, value: Option<impl Display>) -> Fields {
        value.into_iter().fold(self, |fields, value| fields.text(name, value))
    }

    /// `1` or `0`.
    pub(super) fn flag(self, name: &str, value: bool) -> Fields {
        self.text(name, u8::from(value))
    }

    pub(super) fn tuple(self, name: &str, inner: Fields) -> Fields {
        self.add(name, format_args!("{{{inner}}}"))
    }

    pub(super) fn list(self, name: &str, inner: Fields) -> Fields {
        self.add(name, format_args!("[{inner}]"))
    }

    /// A list of tuples, each of which is called `each`.
    pub(super) fn tuples(self, name: &str, each: &str, tuples: impl IntoIterator<Item = Fields>) -> Fields {
        self.list(name, tuples.into_iter().fold(Fields::new(), |list, tuple| list.tuple(each, tuple)))
    }

    pub(super) fn texts(self, name: &str, values: impl IntoIterator<Item = impl Display>) -> Fields {
        self.list(name, Fields::repeated("", values))
    }

    /// Values that are all called `each`.
    pub(super) fn repeated(each: &str, values: impl IntoIterator<Item = impl Display>) -> Fields {
        values.into_iter().fold(Fields::new(), |list, value| list.text(each, value))
    }

    pub(super) fn and(self, more: Fields) -> Fields {
        if more.is_empty() { self } else { self.add("", format_args!("{more}")) }
    }
}

impl Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A C string of printable ASCII, so that no text can end its record.
pub(super) fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' | b'\n' | b'\t' | b'\r' => text.extend(byte.escape_ascii().map(char::from)),
            b' '..=b'~' => text.push(byte.into()),
            _ => text += &format!("\\{byte:03o}"),
        }
    }
    text + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_nest_and_are_escaped() {
        let inner = Fields::new().text("a", "\"é\n").maybe("b", None::<u8>);
        let record = Fields::new().tuples("all", "one", [inner]).and(Fields::new()).texts("c", [1, 2]);
        assert_eq!(record.to_string(), r#"all=[one={a="\"\303\251\n"}],c=["1","2"]"#);
    }
}
