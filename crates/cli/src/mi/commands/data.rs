//! Expressions, memory and registers.

use scry_debugger_core::{LoadAddress, RegisterEncoding, RegisterValue};
use scry_expr_eval::{FormatOptions, Style, format_unit, format_value};

use super::Handler::Own;
use super::{Channel, Fields, Request, Table};
use crate::app::App;
use crate::error::Result;
use crate::mi::describe::{address, selected_frame};

pub(super) const COMMANDS: Table = &[
    ("data-evaluate-expression", Own(evaluate)),
    ("data-list-changed-registers", Own(changed_registers)),
    ("data-list-register-names", Own(register_names)),
    ("data-list-register-values", Own(register_values)),
    ("data-read-memory", Own(read_table)),
    ("data-read-memory-bytes", Own(read_bytes)),
    ("data-write-memory", Own(write_word)),
    ("data-write-memory-bytes", Own(write_bytes)),
    ("data-write-register-values", Own(write_registers)),
];

/// The most bytes that one request reads or writes.
const TRANSFER_LIMIT: usize = 64 << 20;
/// Memory is readable or not in whole pages, which are at least this large.
const PAGE: u64 = 4096;

fn formatted(app: &mut App, expression: &str, letter: Option<char>) -> Result<String> {
    let (value, options) = (app.evaluate(expression)?, app.format_options(Style::Nested));
    let options = FormatOptions { letter: letter.or(options.letter), ..options };
    Ok(format_value(&mut app.scope()?, &value, &options)?)
}

fn evaluate(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let [expression] = &request.rest()?[..] else {
        bail!("-data-evaluate-expression: Usage: -data-evaluate-expression expression");
    };
    Ok(Fields::new().text("value", formatted(app, expression, None)?))
}

/// The register numbers that end the request, or all of `count`.
fn chosen_registers(request: &mut Request, count: usize) -> Result<Vec<usize>> {
    let words = request.rest()?;
    let number = |word: &String| {
        word.parse().ok().filter(|&number| number < count).ok_or_else(|| failure!("bad register number"))
    };
    if words.is_empty() { Ok((0..count).collect()) } else { words.iter().map(number).collect() }
}

fn registers(app: &mut App) -> Result<Vec<RegisterValue>> {
    Ok(app.debugger.registers(selected_frame(app)?, None)?)
}

fn register_names(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let names = app.debugger.register_names()?;
    Ok(Fields::new().texts(
        "register-names",
        chosen_registers(request, names.len())?.into_iter().map(|number| &names[number].0),
    ))
}

fn register_values(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let skips_unavailable = request.flag("--skip-unavailable")?;
    let format: char = request.required("format")?;
    let (registers, mut values) = (registers(app)?, Vec::new());
    for number in chosen_registers(request, registers.len())? {
        let register = &registers[number];
        let value = match format {
            _ if register.bytes.is_none() && skips_unavailable => continue,
            _ if register.bytes.is_none() => register.natural.clone(),
            'N' => register.natural.clone(),
            'x' if register.encoding != RegisterEncoding::Vector => register.hex.clone(),
            letter => formatted(
                app,
                &format!("${}", register.name),
                Some(if letter == 'r' { 'z' } else { letter }),
            )?,
        };
        values.push(Fields::new().text("number", number).text("value", value));
    }
    Ok(Fields::new().tuples("register-values", "", values))
}

fn changed_registers(channel: &Channel, app: &mut App, _: &mut Request) -> Result<Fields> {
    let now: Vec<_> = registers(app)?.into_iter().map(|register| register.bytes).collect();
    let before = channel.registers.replace(now.clone());
    Ok(Fields::new()
        .texts("changed-registers", (0..now.len()).filter(|&number| before.get(number) != now.get(number))))
}

fn write_registers(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    request.required::<char>("format")?;
    let names = app.debugger.register_names()?;
    while let Some(number) = request.optional::<usize>()? {
        let (name, _) = names.get(number).ok_or_else(|| failure!("bad register number"))?;
        app.evaluate(&format!("${name} = {}", request.required::<String>("value")?))?;
    }
    Ok(Fields::new())
}

/// `[-o OFFSET] ADDRESS`
fn start_address(app: &mut App, request: &mut Request) -> Result<LoadAddress> {
    let offset: i64 = if request.flag("-o")? { request.required("offset")? } else { 0 };
    request.flag("--")?;
    Ok(app.address(&request.required::<String>("address")?)? + offset.cast_unsigned())
}

fn within_limit(count: Option<usize>) -> Result<usize> {
    count
        .filter(|&count| count <= TRANSFER_LIMIT)
        .ok_or_else(|| failure!("A request is limited to {TRANSFER_LIMIT} bytes of memory."))
}

fn read_bytes(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let start = start_address(app, request)?;
    let mut buffer = vec![0; within_limit(Some(request.required("count")?))?];
    let (mut offset, mut blocks) = (0, Vec::new());
    while offset < buffer.len() {
        app.check_interrupt()?;
        let begin = start + offset as u64;
        let count = app.debugger.read_memory(begin, &mut buffer[offset..])?;
        if count > 0 {
            let block = Fields::new()
                .text("begin", address(app, begin))
                .text("offset", address(app, LoadAddress(offset as u64)))
                .text("end", address(app, begin + count as u64));
            blocks.push(block.text("contents", hex::encode(&buffer[offset..offset + count])));
        }
        offset += count + (PAGE - (begin + count as u64).0 % PAGE) as usize;
    }
    if blocks.is_empty() {
        bail!("Unable to read memory.");
    }
    Ok(Fields::new().tuples("memory", "", blocks))
}

fn read_table(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let start = start_address(app, request)?;
    let format: char = request.required("word-format")?;
    let mut dimension = |what| request.required::<std::num::NonZeroUsize>(what).map(usize::from);
    let (word, rows, columns) = (dimension("word-size")?, dimension("rows")?, dimension("columns")?);
    let unprintable = request.optional::<String>()?.and_then(|text| text.chars().next());
    let row_size = within_limit(word.checked_mul(columns))?;
    let mut bytes = vec![0; within_limit(row_size.checked_mul(rows))?];
    let count = app.debugger.read_memory(start, &mut bytes)?;
    if count == 0 {
        bail!("Unable to read memory.");
    }
    let mut memory = Vec::new();
    for offset in (0..bytes.len()).step_by(row_size) {
        let (head, mut scope) =
            (Fields::new().text("addr", address(app, start + offset as u64)), app.scope()?);
        let words =
            (offset..offset + row_size).step_by(word).map(|at| match bytes[..count].get(at..at + word) {
                Some(word) => format_unit(&mut scope, word, format),
                None => Ok("N/A".to_owned()),
            });
        let ascii = unprintable.map(|other| {
            let shown = |at: usize| match bytes[..count].get(at) {
                Some(&byte @ b' '..=b'~') => byte.into(),
                Some(_) => other,
                None => 'X',
            };
            (offset..offset + row_size).map(shown).collect::<String>()
        });
        memory.push(
            head.texts("data", words.collect::<scry_expr_eval::Result<Vec<_>>>()?).maybe("ascii", ascii),
        );
    }
    let (row, page) = (row_size as u64, bytes.len() as u64);
    let head =
        Fields::new().text("addr", address(app, start)).text("nr-bytes", count).text("total-bytes", page);
    let neighbours = [
        ("next-row", start + row),
        ("prev-row", start - row),
        ("next-page", start + page),
        ("prev-page", start - page),
    ];
    Ok(neighbours
        .into_iter()
        .fold(head, |all, (name, at)| all.text(name, address(app, at)))
        .tuples("memory", "", memory))
}

fn write_bytes(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let (start, contents) = (start_address(app, request)?, request.required::<String>("contents")?);
    if contents.len() % 2 != 0 {
        bail!("Hex-encoded '{contents}' must represent an integral number of addressable memory units.");
    }
    let pattern = hex::decode(contents).map_err(|_| failure!("Invalid argument"))?;
    let count = within_limit(request.optional()?.or(Some(pattern.len())))?;
    app.debugger.write_memory(start, &pattern.into_iter().cycle().take(count).collect::<Vec<_>>())?;
    Ok(Fields::new())
}

fn write_word(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let start = start_address(app, request)?;
    request.required::<char>("format")?;
    let size = request.required("word-size")?;
    let value = app.integer(&request.required::<String>("value")?)?;
    let order = scry_expr_eval::Context::target(&app.scope()?).byte_order;
    if size > 16 {
        bail!("-data-write-memory: A word has at most 16 bytes.");
    }
    app.debugger.write_memory(start, &order.encode(value as u128, size))?;
    Ok(Fields::new())
}
