//! Raw memory: examining, searching, saving and restoring it.

use std::fs::OpenOptions;
use std::io::Read;
use std::io::Write;

use scry_debugger_core::{Firmware, Leftovers, LoadAddress};
use scry_expr_eval::{self as expr, Context, Nature, Value, format_string_at, format_unit};

use super::arguments::{operands, path, plural, required, split_outside_brackets, take_flag, take_format};
use super::{Command, command, disassemble};
use crate::app::App;
use crate::completion::Completer;
use crate::error::{Result, file_error};
use crate::report::symbolic_address;

pub(super) const COMMANDS: &[Command] = &[
    command("x", "[/COUNT FORMAT SIZE] [ADDRESS]", examine_command)
        .completes(Completer::Expression)
        .help(
            "Examine memory.\n\
             The formats are those of `print`, and `i` for instructions. The sizes are `b`, `h`, `w` and \
             `g`, for 1, 2, 4 and 8 bytes. A negative count goes backwards. Without an address, it goes \
             on from the last.",
        )
        .examples(&["x/16xb buffer", "x/s name", "x/5i $pc", "x/2gx $sp"]),
    command("find", "[/SIZE LIMIT] START, END | +LENGTH, VALUE...", find)
        .completes(Completer::Expression)
        .help("Search memory for a sequence of values.\nA string includes its final NUL.")
        .examples(&["find buffer, +sizeof(buffer), \"key\"", "find /b1 start, end, 0x7f, 'E'"]),
    command("dump", "[binary] memory FILE START END | value FILE EXPRESSION", |app, text| {
        dump(app, text, false)
    })
    .completes(Completer::Words(&["memory", "value"]))
    .help("Write memory, or a value's bytes, to a file.")
    .examples(&["dump memory out.bin buffer buffer+64"]),
    command("append", "[binary] memory FILE START END | value FILE EXPRESSION", |app, text| {
        dump(app, text, true)
    })
    .completes(Completer::Words(&["memory", "value"]))
    .help("Add memory, or a value's bytes, to the end of a file."),
    command("restore", "FILE binary ADDRESS [START [END]] | FILE [OFFSET]", restore)
        .completes(Completer::File)
        .help("Write a file's bytes, or those from offset START to END, into memory.\nWithout `binary`, it is an ELF or Intel HEX file. In flash, the rest of each block is kept."),
];

/// How much memory is held at once.
const CHUNK: u64 = 1 << 20;

/// What follows the slash in `x/3xw` or `print/x`.
#[derive(Clone, Copy, Default)]
pub(super) struct Format {
    pub(super) count: Option<i64>,
    pub(super) letter: Option<char>,
    pub(super) size: Option<usize>,
    pub(super) raw: bool,
}

impl Format {
    pub(super) fn parse(text: &str) -> Result<Format> {
        let mut format = Format::default();
        let count: String = text.chars().filter(|c| !c.is_ascii_alphabetic()).collect();
        format.count = match &*count {
            "" => None,
            "-" => Some(-1),
            count => Some(count.parse().map_err(|_| failure!("Invalid count \"{count}\"."))?),
        };
        for letter in text.chars().filter(char::is_ascii_alphabetic) {
            match "bhwg".find(letter) {
                Some(power) => format.size = Some(1 << power),
                None if letter == 'r' => format.raw = true,
                None if "xzotducafsi".contains(letter) => format.letter = Some(letter),
                None => bail!("Undefined output format \"{letter}\"."),
            }
        }
        Ok(format)
    }
}

/// Where `x` left off.
#[derive(Default)]
pub(crate) struct Examined {
    pub(super) next: Option<LoadAddress>,
    last: Format,
    /// Where `show values +` goes on.
    pub(super) next_value: usize,
}

fn examine_command(app: &mut App, mut text: &str) -> Result<()> {
    let mut format = Format::parse(take_format(&mut text))?;
    let last = app.examined.last;
    if text.is_empty() {
        format.count = format.count.or(last.count);
    }
    if format.letter.is_none() && !(format.size.is_some() && last.letter == Some('i')) {
        format.letter = last.letter;
    }
    if format.size.is_none() && (format.letter == last.letter || !matches!(format.letter, Some('a' | 's'))) {
        format.size = last.size.filter(|_| format.letter != Some('c'));
    }
    if format.letter == Some('c') {
        format.size = format.size.or(Some(1));
    }
    let address = match (text, app.examined.next) {
        ("", Some(next)) => next,
        _ => app.address(required(text, "starting display address")?)?,
    };
    app.repeat_as("x");
    app.examined.last = format;
    examine(app, address, format)
}

/// Shows memory from `address` on, and notes where that ends.
pub(super) fn examine(app: &mut App, address: LoadAddress, format: Format) -> Result<()> {
    let count = format.count.unwrap_or(1);
    let letter = format.letter.unwrap_or('x');
    let size = match (letter, format.size) {
        ('a', _) => app.debugger.pointer_size(),
        ('f', None | Some(1 | 2)) => 8,
        ('c' | 's', None) | ('s', Some(8)) => 1,
        (_, size) => size.unwrap_or(4),
    };
    let mut amount = count.unsigned_abs();
    let start = match letter {
        _ if count >= 0 => address,
        'i' => {
            let before = app.debugger.instructions_before(address, amount as usize)?;
            amount = before.len() as u64;
            before.first().ok_or_else(|| failure!("No instruction is known before {address}."))?.address
        }
        's' => strings_before(app, address, amount, size),
        _ => address - amount.wrapping_mul(size as u64),
    };
    let per_line = match (letter, size) {
        ('s' | 'i', _) => 1,
        ('c', 1) | (_, 1 | 2) => 8,
        (_, 4) => 4,
        _ => 2,
    };
    let mut next = start;
    let mut last = None;
    for index in (0..amount).step_by(per_line) {
        app.examined.next = Some(next);
        let (at, length) = match letter {
            'i' => (next, disassemble::examine_instruction(app, next)?),
            's' => {
                let options = app.format_options(expr::Style::Print);
                let (text, length) = format_string_at(&mut app.scope()?, next, size, &options);
                outln!(app, "{}:\t{text}", symbolic_address(app, next));
                (next, length)
            }
            _ => {
                let units = (amount - index).min(per_line as u64);
                show_units(app, next, units, size, letter)?;
                (next + (units - 1) * size as u64, size as u64)
            }
        };
        (last, next) = (Some(at), at + length);
        // A string that cannot be read has no length, so the next would be the same one.
        if length == 0 {
            break;
        }
        app.check_interrupt()?;
    }
    app.examined.next = Some(if count < 0 { start } else { next });
    if let Some(last) = last {
        app.set_last_address(last)?;
        let ty = ["char", "short", "int", "long long"][size.ilog2() as usize];
        let contents = app.evaluate(&format!("*({ty} *) {last}")).unwrap_or_else(|_| Value::void());
        let _ = app.scope()?.set_dollar("__", contents);
    }
    Ok(())
}

fn show_units(app: &mut App, address: LoadAddress, units: u64, size: usize, letter: char) -> Result<()> {
    let mut bytes = vec![0; units as usize * size];
    // A device sees accesses of the size that was asked for.
    let access = if app.scope()?.nature(address) == Nature::Memory { bytes.len() } else { size };
    let mut read = 0;
    for unit in bytes.chunks_mut(access) {
        let count = app.debugger.read_memory(address + read as u64, unit).unwrap_or(0);
        read += count;
        if count < access {
            break;
        }
    }
    let mut line = symbolic_address(app, address) + ":";
    for unit in bytes[..read].chunks_exact(size) {
        line = line + "\t" + &format_unit(&mut app.scope()?, unit, letter)?;
    }
    if read < bytes.len() {
        out!(app, "{line}\t");
        bail!("Cannot access memory at address {}", address + (read - read % size) as u64);
    }
    outln!(app, "{line}");
    Ok(())
}

/// Where the `count` strings before `address` start.
fn strings_before(app: &mut App, address: LoadAddress, count: u64, size: usize) -> LoadAddress {
    let longest = app.settings.print.elements.unwrap_or(usize::MAX);
    let mut character_before = |address: LoadAddress| {
        let mut bytes = vec![0; size];
        (app.debugger.read_memory(address - size as u64, &mut bytes).ok()? == size)
            .then(|| bytes.iter().any(|&byte| byte != 0))
    };
    let mut start = address;
    for _ in 0..count {
        if character_before(start).is_none() {
            break;
        }
        start = start - size as u64;
        for _ in 1..longest {
            if character_before(start) != Some(true) {
                break;
            }
            start = start - size as u64;
        }
    }
    start
}

fn find(app: &mut App, mut text: &str) -> Result<()> {
    let mut letters = String::new();
    while text.starts_with('/') {
        letters += take_format(&mut text);
    }
    let format = Format::parse(&letters)?;
    let [start, end, values @ ..] =
        &split_outside_brackets(required(text, "search parameters")?, |c| c == ',')[..]
    else {
        bail!("Missing search parameters.");
    };
    let start = app.address(start)?;
    let length = match end.strip_prefix('+') {
        Some(length) => u64::try_from(app.integer(length)?).map_err(|_| failure!("Invalid length."))?,
        None => app
            .address(end)?
            .0
            .checked_sub(start.0)
            .ok_or_else(|| failure!("Invalid search space, end precedes start."))?
            .saturating_add(1),
    };
    let mut pattern = Vec::new();
    for value in values {
        let value = app.evaluate(value)?;
        let mut scope = app.scope()?;
        pattern.extend(match format.size {
            Some(size) => {
                scope.target().byte_order.encode(value.to_integer(&mut scope)?.cast_unsigned(), size)
            }
            None => value.bytes(&mut scope)?,
        });
    }
    if pattern.is_empty() {
        bail!("Missing search pattern.");
    }
    let limit = format.count.map_or(u64::MAX, i64::unsigned_abs);
    let mut found = 0;
    for offset in (0..length).step_by(CHUNK as usize) {
        // Chunks overlap, so that a match can straddle two.
        let mut bytes = vec![0; (length - offset).min(CHUNK + pattern.len() as u64 - 1) as usize];
        let read = app.debugger.read_memory(start + offset, &mut bytes).unwrap_or(0);
        let matches =
            bytes[..read].windows(pattern.len()).enumerate().filter(|(_, window)| *window == pattern);
        for (index, _) in matches.take((limit - found) as usize) {
            let address = start + offset + index as u64;
            outln!(app, "{}", symbolic_address(app, address));
            app.set_last_address(address)?;
            found += 1;
        }
        if found == limit {
            break;
        }
        if read < bytes.len() {
            app.out.warn(format_args!(
                "Unable to access target memory at {}, halting search.",
                start + offset + read as u64
            ));
            break;
        }
        app.check_interrupt()?;
    }
    match found {
        0 => outln!(app, "Pattern not found."),
        _ => outln!(app, "{found} pattern{} found.", plural(found)),
    }
    app.set_variable("numfound", Some(found.cast_signed()))
}

fn dump(app: &mut App, mut text: &str, append: bool) -> Result<()> {
    take_flag(&mut text, &["binary", "bin"]);
    let (file, value, range) = match &operands(text)[..] {
        ["value" | "val", file, expression @ ..] if !expression.is_empty() => {
            (path(file), app.evaluate(&expression.join(" "))?.bytes(&mut app.scope()?)?, 0..0)
        }
        ["memory" | "mem", file, start, end @ ..] if !end.is_empty() => {
            let range = app.address(start)?.0..app.address(&end.join(" "))?.0;
            if range.is_empty() {
                bail!("Invalid memory address range (start >= end).");
            }
            (path(file), Vec::new(), range)
        }
        _ => bail!("Expected \"memory FILE START END\" or \"value FILE EXPRESSION\", in binary."),
    };
    let failed = |error| file_error(&file, &error);
    let mut output = OpenOptions::new()
        .create(true)
        .write(true)
        .append(append)
        .truncate(!append)
        .open(&file)
        .map_err(failed)?;
    output.write_all(&value).map_err(failed)?;
    for start in range.clone().step_by(CHUNK as usize) {
        let mut bytes = vec![0; (range.end - start).min(CHUNK) as usize];
        let read = app.debugger.read_memory(LoadAddress(start), &mut bytes)?;
        if read < bytes.len() {
            bail!("Cannot access memory at address {}", LoadAddress(start) + read as u64);
        }
        output.write_all(&bytes).map_err(failed)?;
        app.check_interrupt()?;
    }
    Ok(())
}

fn restore(app: &mut App, text: &str) -> Result<()> {
    let words = operands(text);
    let (file, address, bounds) = match &words[..] {
        [file, "binary", address, bounds @ ..] => (file, address, bounds),
        [file, offset @ ..] if offset.len() <= 1 && offset != ["binary"] => {
            let offset = offset.first().map_or(Ok(0), |offset| app.integer(offset))?;
            let firmware = app.debugger.read_firmware(&path(file))?.moved(offset.cast_unsigned());
            for section in &firmware.sections {
                outln!(app, "Restoring section {} ({} to {})", section.name, section.address, section.end());
            }
            return put_back(app, &firmware);
        }
        _ => bail!("Expected \"FILE binary ADDRESS [START [END]]\" or \"FILE [OFFSET]\"."),
    };
    let file = path(file);
    let source = std::fs::File::open(&file).map_err(|error| file_error(&file, &error))?;
    let mut range = [0, source.metadata()?.len() as usize];
    for (bound, text) in range.iter_mut().zip(bounds) {
        *bound = app.integer(text)? as usize;
    }
    let mut bytes = Vec::new();
    let read = source.take(range[1] as u64).read_to_end(&mut bytes);
    let length = read.map_err(|error| file_error(&file, &error))?;
    let range = range.map(|bound| bound.min(length));
    let part = bytes.get(range[0]..range[1]).ok_or_else(|| failure!("Start must be less than end."))?;
    let start = app.address(address)? + range[0] as u64;
    outln!(
        app,
        "Restoring binary file {} into memory ({start} to {})",
        file.display(),
        start + part.len() as u64
    );
    put_back(app, &Firmware::raw(&file.display().to_string(), start, part.to_vec()))
}

fn put_back(app: &mut App, firmware: &Firmware) -> Result<()> {
    if app.debugger.is_bare_metal() {
        return Ok(app.debugger.download(firmware, Leftovers::Kept, &mut |_| ())?);
    }
    Ok(firmware.sections.iter().try_for_each(|part| app.debugger.write_memory(part.address, &part.bytes))?)
}
