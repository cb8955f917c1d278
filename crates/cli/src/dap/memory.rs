//! Memory, as bytes and as instructions.

use base64::prelude::{BASE64_STANDARD, Engine};
use scry_debugger_core::{Instruction, LoadAddress};
use serde_json::{Value, json};

use super::request::Fields;
use super::{Adapter, sources};
use crate::app::App;
use crate::error::Result;

const MAX_READ: usize = 16 << 20;
const MAX_INSTRUCTIONS: usize = 100_000;
/// Memory is unreadable at least up to the next multiple of this.
const PAGE: u64 = 4096;

pub(super) fn read(_: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    let (address, wanted) = (arguments.address("memoryReference")?, arguments.required::<usize>("count")?);
    if wanted > MAX_READ {
        bail!("Cannot read more than {MAX_READ} bytes at once.");
    }
    let mut bytes = vec![0; wanted];
    let count = app.debugger.read_memory(address, &mut bytes)?;
    let rest_of_page = PAGE - (address + count as u64).0 % PAGE;
    Ok(json!({
        "address": address.to_string(),
        "data": BASE64_STANDARD.encode(&bytes[..count]),
        "unreadableBytes": (count < wanted).then(|| rest_of_page.min((wanted - count) as u64)),
    }))
}

pub(super) fn write(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    let bytes = BASE64_STANDARD.decode(arguments.required::<String>("data")?);
    let bytes = bytes.map_err(|error| failure!("The argument \"data\" is not base64: {error}"))?;
    app.debugger.write_memory(arguments.address("memoryReference")?, &bytes)?;
    adapter.invalidate_variables();
    Ok(json!({"bytesWritten": bytes.len()}))
}

/// The client gets exactly as many rows as it asks for. Where there is no code they are marked invalid.
pub(super) fn disassemble(adapter: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    let anchor = arguments.address("memoryReference")?;
    let count: usize = arguments.required("instructionCount")?;
    let offset: isize = arguments.or_default("instructionOffset")?;
    if count.max(offset.unsigned_abs()) > MAX_INSTRUCTIONS {
        bail!("Cannot disassemble more than {MAX_INSTRUCTIONS} instructions at once.");
    }
    let (before, skipped) = (offset.min(0).unsigned_abs(), offset.max(0).unsigned_abs());
    let earlier = app.debugger.instructions_before(anchor, before).unwrap_or_default();
    let later =
        app.debugger.instructions_from(anchor, (skipped + count).saturating_sub(before)).unwrap_or_default();
    let start = earlier.first().map_or(anchor, |first| first.address);
    let end = later.last().map_or(anchor, Instruction::end);

    let invalid = |address: LoadAddress| json!({"address": address.to_string(), "instruction": "??", "presentationHint": "invalid"});
    let leading = (1..=(before - earlier.len()) as u64).rev().map(|distance| invalid(start - distance));
    let real = earlier.iter().chain(&later).map(|instruction| row(adapter, app, instruction));
    let trailing = (0..).map(|distance| invalid(end + distance));
    let rows: Value = leading.chain(real).chain(trailing).skip(skipped).take(count).collect();
    Ok(json!({"instructions": rows}))
}

fn row(adapter: &Adapter, app: &mut App, instruction: &Instruction) -> Value {
    json!({
        "address": instruction.address.to_string(),
        "instructionBytes": instruction.spaced_bytes(),
        "instruction": instruction.text,
        "symbol": instruction.symbol.as_ref().filter(|symbol| symbol.offset == 0).map(|symbol| &symbol.name),
        "location": instruction.source.as_ref().map(|at| sources::source(app, &at.file)),
        "line": instruction.source.as_ref().map(|at| adapter.client_line(at.line)),
    })
}
