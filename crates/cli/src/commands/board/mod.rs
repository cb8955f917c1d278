//! Boards: programs with no system under them.

pub(crate) mod fault;
pub(crate) mod firmware;
pub(super) mod map;
pub(crate) mod peripherals;

use super::arguments::{operands, path, required};
use super::{Command, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::settings::{Field, Setting, parse_switch, setting};

pub(super) const COMMANDS: &[Command] = &[
    command("add-symbol-file", "FILE [-o OFFSET] [TEXT-ADDRESS] [-s SECTION ADDRESS]...", add_symbol_file)
        .completes(Completer::File)
        .once()
        .help(
            "Read the symbols of more code, such as a bootloader.\n\
             With no address, the code is where it was linked. All of a file's sections move together.",
        )
        .examples(&["add-symbol-file boot.elf", "add-symbol-file app.elf -o 0x8000"]),
    command("remove-symbol-file", "FILE | -a ADDRESS", remove_symbol_file)
        .completes(Completer::File)
        .once()
        .help("Forget symbols that `add-symbol-file` read."),
];

pub(crate) const SETTINGS: &[Setting] = &[
    setting(
        "svd-file",
        "The CMSIS-SVD file that describes the chip's peripherals",
        Field::Custom(
            |app| app.debugger.chip().map(|chip| chip.path.display().to_string()).unwrap_or_default(),
            |app, text| Ok(app.debugger.describe_chip((!text.is_empty()).then(|| path(text)).as_deref())?),
        ),
    ),
    setting(
        "remote file-io",
        "Whether a board's program may use this machine's files",
        Field::Switch(|app| &mut app.remote.host_access.files),
    ),
    setting(
        "remote system-call-allowed",
        "Whether a board's program may run this machine's shell commands",
        Field::Custom(
            |app| u8::from(app.remote.host_access.shell).to_string(),
            |app, text| parse_switch(text).map(|allowed| app.remote.host_access.shell = allowed),
        ),
    ),
];

/// A number that may be negative, as a distance between addresses.
fn offset(app: &mut App, text: &str) -> Result<u64> {
    Ok(app.integer(text)?.cast_unsigned())
}

fn add_symbol_file(app: &mut App, text: &str) -> Result<()> {
    let words = operands(text);
    let (mut file, mut moved, mut sections) = (None, 0, Vec::new());
    let mut rest = &words[..];
    loop {
        rest = match rest {
            [] => break,
            ["-readnow" | "--", rest @ ..] => rest,
            ["-o", amount, rest @ ..] => {
                moved = offset(app, amount)?;
                rest
            }
            ["-s", name, address, rest @ ..] => {
                sections.push((*name, app.address(address)?));
                rest
            }
            [flag, ..] if flag.starts_with('-') => bail!("Expected \"-o OFFSET\" or \"-s SECTION ADDRESS\"."),
            [name, rest @ ..] if file.is_none() => {
                file = Some(path(name));
                rest
            }
            [address, rest @ ..] => {
                sections.push((".text", app.address(address)?));
                rest
            }
        };
    }
    let file = file.ok_or_else(|| failure!("add-symbol-file takes a file name"))?;
    app.debugger.add_symbol_file(&file, moved, &sections)?;
    outln!(app, "add symbol table from file \"{}\"", file.display());
    Ok(())
}

fn remove_symbol_file(app: &mut App, text: &str) -> Result<()> {
    match required(text, "a file name, or -a and an address")?.strip_prefix("-a ") {
        Some(address) => {
            app.address(address).and_then(|address| Ok(app.debugger.remove_symbol_file_at(address)?))
        }
        None => Ok(app.debugger.remove_symbol_file(&path(text))?),
    }
}
