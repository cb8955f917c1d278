//! Writes the small XML documents of `qXfer`.

/// Makes text safe in an element or an attribute. XML has no way to spell most control characters.
pub(super) fn escape(text: &str) -> String {
    quick_xml::escape::escape(text.replace(char::is_control, "\u{fffd}")).into_owned()
}

/// An element with these attributes. `content` is XML already.
pub(super) fn element(name: &str, attributes: &[(&str, String)], content: &str) -> String {
    let attributes: String =
        attributes.iter().map(|(key, value)| format!(" {key}=\"{}\"", escape(value))).collect();
    match content {
        "" => format!("<{name}{attributes}/>"),
        _ => format!("<{name}{attributes}>{content}</{name}>"),
    }
}
