//! A request, and its arguments read with their types checked.

use std::ops::Range;

use scry_debugger_core::LoadAddress;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::Result;

pub(super) struct Request {
    pub(super) seq: i64,
    pub(super) command: String,
    pub(super) arguments: Value,
}

impl Request {
    /// On failure, gives the message's number, or 0, and what is wrong with it.
    pub(super) fn parse(mut message: Value) -> std::result::Result<Request, (i64, String)> {
        let seq = message["seq"].as_i64();
        match (seq, message["type"].as_str(), message["command"].as_str().map(str::to_owned)) {
            (Some(seq), Some("request"), Some(command)) => {
                Ok(Request { seq, command, arguments: message["arguments"].take() })
            }
            _ => Err((
                seq.unwrap_or(0),
                "A request needs a \"seq\", a \"command\" and the \"type\" request.".into(),
            )),
        }
    }
}

/// The fields of a JSON object.
pub(super) trait Fields {
    fn optional<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>>;

    fn required<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| failure!("The argument \"{name}\" is missing."))
    }

    fn or_default<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        Ok(self.optional(name)?.unwrap_or_default())
    }

    /// Clients send an empty text for a field that the user has cleared.
    fn text(&self, name: &str) -> Result<Option<String>> {
        Ok(self.optional::<String>(name)?.filter(|text| !text.trim().is_empty()))
    }

    /// The address in the field `name`, plus any `offset`.
    fn address(&self, name: &str) -> Result<LoadAddress> {
        let text: String = self.required(name)?;
        let number = text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16));
        let number = number.map_err(|_| failure!("The argument \"{name}\" is not an address: {text}"))?;
        Ok(LoadAddress(number.wrapping_add_signed(self.or_default("offset")?)))
    }

    /// The items that two fields ask for. A count of 0, or none, means all the rest.
    fn page(&self, start: &str, count: &str) -> Result<Range<usize>> {
        let start: usize = self.or_default(start)?;
        let count = self.optional::<usize>(count)?.filter(|&count| count > 0);
        Ok(start..count.map_or(usize::MAX, |count| start.saturating_add(count)))
    }
}

impl Fields for Value {
    fn optional<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        serde_json::from_value(self[name].clone())
            .map_err(|error| failure!("The argument \"{name}\" is wrong: {error}."))
    }
}
