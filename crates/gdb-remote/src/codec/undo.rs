//! The arguments of `QScryDetour` and `QScryCall`, from which the server can put a program right by itself.

use std::fmt::Write;

use scry_target_api::{CallNote, Detour, LoadAddress};

use super::{Fields, Malformed, parse_hex, parse_hex_bytes};

/// `ADDRESS,WRITTEN,ORIGINAL`, then `;START,END,TO` for each exit, then `/ADDRESS,BYTES` for a shortcut.
/// It is a detour that any thread may take.
pub fn encode_detour(detour: &Detour) -> String {
    let (written, original) = (hex::encode(&detour.written), hex::encode(&detour.original));
    let mut text = format!("{:x},{written},{original}", detour.address.0);
    for (range, to) in &detour.exits {
        let _ = write!(text, ";{:x},{:x},{:x}", range.start.0, range.end.0, to.0);
    }
    if let Some((address, bytes)) = &detour.shortcut {
        let _ = write!(text, "/{:x},{}", address.0, hex::encode(bytes));
    }
    text
}

/// Reads what [`encode_detour`] gives.
pub fn parse_detour(text: &[u8]) -> Result<Detour, Malformed> {
    let mut tail = Fields::new(text);
    let mut fields = Fields::new(tail.until(b'/'));
    let shortcut = match tail.is_empty() {
        true => None,
        false => Some((LoadAddress(tail.hex(b',')?), parse_hex_bytes(tail.rest())?)),
    };
    let address = LoadAddress(fields.hex(b',')?);
    let (written, original) = (parse_hex_bytes(fields.until(b','))?, parse_hex_bytes(fields.until(b';'))?);
    if written.is_empty() || written.len() != original.len() {
        return Err(Malformed("as many original bytes as written ones"));
    }
    let mut exits = Vec::new();
    while !fields.is_empty() {
        let range = LoadAddress(fields.hex(b',')?)..LoadAddress(fields.hex(b',')?);
        exits.push((range, LoadAddress(fields.hex(b';')?)));
    }
    Ok(Detour { address, written, original, thread: None, exits, shortcut, pushed: None })
}

/// `RETURN` or `RETURN,ERRNO`.
pub fn encode_call(call: CallNote) -> String {
    let errno = call.errno.map(|address| format!(",{:x}", address.0));
    format!("{:x}{}", call.back.0, errno.unwrap_or_default())
}

/// Reads what [`encode_call`] gives.
pub fn parse_call(text: &[u8]) -> Result<CallNote, Malformed> {
    let mut fields = Fields::new(text);
    let back = LoadAddress(fields.hex(b',')?);
    let errno = (!fields.is_empty()).then(|| parse_hex(fields.rest())).transpose()?;
    Ok(CallNote { back, errno: errno.map(LoadAddress) })
}
