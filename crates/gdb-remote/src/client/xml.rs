//! The protocol's XML documents, none of which needs more than its elements in order.

use quick_xml::events::Event;
use quick_xml::{Reader, XmlVersion};
use scry_target_api::{Error, Result};

#[derive(Debug, Default)]
pub(super) struct Element {
    pub(super) name: String,
    /// The text before its first child.
    pub(super) text: String,
    attributes: Vec<(String, String)>,
}

impl Element {
    pub(super) fn new(name: &str, attributes: Vec<(String, String)>) -> Element {
        Element { name: name.to_owned(), text: String::new(), attributes }
    }

    pub(super) fn get(&self, attribute: &str) -> Option<&str> {
        self.attributes.iter().find(|entry| entry.0 == attribute).map(|entry| entry.1.as_str())
    }

    pub(super) fn number(&self, attribute: &str) -> Option<usize> {
        self.get(attribute)?.parse().ok()
    }
}

/// A number in decimal, or in hexadecimal after `0x`.
pub(super) fn number(text: &str) -> Option<u64> {
    match text.trim().to_ascii_lowercase().split_once('x') {
        Some(("0", digits)) => u64::from_str_radix(digits, 16).ok(),
        _ => text.trim().parse().ok(),
    }
}

pub(super) fn elements(document: &[u8]) -> Result<Vec<Element>> {
    parse(&String::from_utf8_lossy(document))
        .map_err(|error| Error::Other(format!("The server sent broken XML: {error}")))
}

fn parse(document: &str) -> quick_xml::Result<Vec<Element>> {
    let mut reader = Reader::from_str(document);
    let mut elements = Vec::<Element>::new();
    loop {
        match reader.read_event()? {
            Event::Start(tag) | Event::Empty(tag) => {
                let mut element =
                    Element { name: tag.local_name().into_inner().into(), ..Element::default() };
                for attribute in tag.attributes() {
                    let attribute = attribute?;
                    let value = attribute.normalized_value(XmlVersion::Implicit1_0)?;
                    element.attributes.push((attribute.key.0.into(), value.into()));
                }
                elements.push(element);
            }
            Event::Text(text) => {
                if let Some(element) = elements.last_mut().filter(|element| element.text.is_empty()) {
                    element.text = text.xml10_content().trim().into();
                }
            }
            Event::Eof => return Ok(elements),
            _ => {}
        }
    }
}
