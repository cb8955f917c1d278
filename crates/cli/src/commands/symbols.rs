//! What the program's symbols say.

use regex_lite::Regex;
use scry_debugger_core::{DebugSymbol, NameKind, Storage, SymbolQuery};

use super::arguments::{required, split_outside_brackets, take_flag};
use super::stepping::location;
use super::{Command, arguments, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::output::Style;
use crate::report::{self, padded_address};

const SEARCH_USAGE: &str = "[-q] [-n] [-t TYPE-REGEX] [REGEX]";

pub(super) const COMMANDS: &[Command] = &[
    command("info functions", SEARCH_USAGE, |app, text| search(app, text, NameKind::Function, "function"))
        .help(
            "List functions, by file.\n\
             `-n` leaves out those without debug information, and `-q` the heading.",
        )
        .examples(&["info functions ^parse", "info functions -t ^char"]),
    command("info variables", SEARCH_USAGE, |app, text| search(app, text, NameKind::Variable, "variable"))
        .help("List global and static variables, by file."),
    command("info types", "[-q] [REGEX]", |app, text| search(app, text, NameKind::Type, "type"))
        .help("List types, by file."),
    command("info symbol", "ADDRESS", info_symbol)
        .completes(Completer::Expression)
        .help("Name the symbol at an address."),
    command("info address", "NAME", info_address)
        .completes(Completer::Expression)
        .help("Say where a variable or a function is kept."),
    command("info scope", "LOCATION", info_scope)
        .completes(Completer::Location)
        .help("List the local variables at a place, and where each is kept."),
    command("demangle", "NAME", demangle)
        .help("Turn a linker's name for a C++ or Rust symbol into the source's."),
];

/// Which names a listing shows.
#[derive(Default)]
pub(super) struct Filter<'a> {
    pub(super) quiet: bool,
    only_described: bool,
    pub(super) name: Option<Regex>,
    pub(super) ty: Option<Regex>,
    typed_name: Option<&'a str>,
    typed_ty: Option<&'a str>,
}

impl Filter<'_> {
    pub(super) fn parse(mut text: &str) -> Result<Filter<'_>> {
        let mut filter = Filter::default();
        while !take_flag(&mut text, &["--"]) {
            if take_flag(&mut text, &["-q"]) {
                filter.quiet = true;
            } else if take_flag(&mut text, &["-n"]) {
                filter.only_described = true;
            } else if take_flag(&mut text, &["-t"]) {
                let pattern = required(
                    split_outside_brackets(text, char::is_whitespace)[0],
                    "a regular expression for -t",
                )?;
                filter.typed_ty = Some(pattern.trim_matches(['\'', '"']));
                text = text[pattern.len()..].trim_start();
            } else {
                break;
            }
        }
        filter.typed_name = Some(text).filter(|text| !text.is_empty());
        filter.name = filter.typed_name.map(arguments::pattern).transpose()?;
        filter.ty = filter.typed_ty.map(arguments::pattern).transpose()?;
        Ok(filter)
    }
}

fn search(app: &mut App, text: &str, kind: NameKind, noun: &str) -> Result<()> {
    let filter = Filter::parse(text)?;
    let name = |name: &str| filter.name.as_ref().is_none_or(|pattern| pattern.is_match(name));
    let query =
        SymbolQuery { kind, name: &name, without_debug_info: !filter.only_described && filter.ty.is_none() };
    let mut listing = app.debugger.search_symbols(&query)?;
    listing
        .described
        .retain(|symbol| filter.ty.as_ref().is_none_or(|pattern| pattern.is_match(&symbol.type_name)));
    if !filter.quiet {
        let typed = filter
            .typed_ty
            .map(|ty| format!(" with type matching regular expression \"{ty}\" "))
            .unwrap_or_default();
        match filter.typed_name {
            Some(name) => outln!(app, "All {noun}s matching regular expression \"{name}\"{typed}:"),
            None => outln!(app, "All defined {noun}s{typed}:"),
        }
    }
    let file_of = |symbol: &DebugSymbol| symbol.position.as_ref().map(|position| position.file.clone());
    for group in listing
        .described
        .chunk_by(|a, b| file_of(a).map(|file| file.name.clone()) == file_of(b).map(|file| file.name.clone()))
    {
        match file_of(&group[0]) {
            Some(file) => outln!(app, "\nFile {}:", app.file_name(&file)),
            None => outln!(app, ""),
        }
        for symbol in group {
            let line = symbol.position.as_ref().map(|position| format!("{}:", position.line));
            outln!(app, "{}\t{}", line.unwrap_or_default(), symbol.declaration);
        }
        app.check_interrupt()?;
    }
    if !listing.others.is_empty() {
        outln!(app, "\nNon-debugging symbols:");
    }
    for (address, name) in listing.others {
        outln!(app, "{}  {name}", padded_address(app, address));
    }
    Ok(())
}

fn info_symbol(app: &mut App, text: &str) -> Result<()> {
    let address = app.address(required(text, "address")?)?;
    let section = app.debugger.sections().into_iter().rfind(|section| section.range.contains(&address));
    let (Some(symbol), Some(section)) = (app.debugger.symbol_offset(address), section) else {
        outln!(app, "No symbol matches {text}.");
        return Ok(());
    };
    let offset = if symbol.offset == 0 { String::new() } else { format!(" + {}", symbol.offset) };
    let has_libraries = app.debugger.modules().len() > 1;
    let library = has_libraries
        .then_some(section.module)
        .map(|path| format!(" of {}", Style::File.of(path.display())))
        .unwrap_or_default();
    outln!(app, "{}{offset} in section {}{library}", symbol.name, section.name);
    Ok(())
}

fn describe(storage: &Storage) -> String {
    match storage {
        Storage::Function(address) => format!("a function at address {address}"),
        Storage::Undescribed(address) => format!("at {address} in a file compiled without debugging"),
        Storage::Static(address) => format!("static storage at address {address}"),
        Storage::ThreadLocal(offset) => {
            format!("a thread-local variable at offset {offset:#x} in the thread-local storage")
        }
        Storage::Register(name) => format!("a variable in ${name}"),
        Storage::RegisterOffset(name, offset) => {
            format!("a variable at offset {offset} from base reg ${name}")
        }
        Storage::FrameOffset(offset) => format!("a variable at offset {offset} from the frame base"),
        Storage::Varying(parts) => {
            parts.iter().fold("multi-location:\n".to_owned(), |text, (range, storage)| {
                format!("{text}  Range {}-{}: {}\n", range.start, range.end, describe(storage))
            })
        }
        Storage::Computed => "a constant or a computed value".to_owned(),
        Storage::OptimizedOut => "optimized out".to_owned(),
    }
}

fn info_address(app: &mut App, name: &str) -> Result<()> {
    let frame = app.debugger.selected_frame().ok();
    let info = frame.map(|frame| report::frame_info(app, frame)).transpose()?;
    let name = required(name, "a name")?.trim_matches('\'');
    let storage = app
        .debugger
        .storage_of(name, info.map(|info| info.pc - u64::from(!info.at_line_start && info.level > 0)))?;
    outln!(app, "Symbol \"{name}\" is {}.", describe(&storage));
    Ok(())
}

fn info_scope(app: &mut App, text: &str) -> Result<()> {
    let places = app.debugger.resolve_location(&location(required(text, "a function or a line")?)?)?;
    let variables = places.first().map(|place| app.debugger.variables_at(place.address)).unwrap_or_default();
    if variables.is_empty() {
        outln!(app, "Scope for {text}:\ncontains no locals.");
        return Ok(());
    }
    outln!(app, "Scope for {text}:");
    for variable in variables {
        let length = variable.size.map(|size| format!(", length {size}")).unwrap_or_default();
        outln!(app, "Symbol {} is {}{length}.", variable.name, describe(&variable.storage));
    }
    Ok(())
}

fn demangle(app: &mut App, text: &str) -> Result<()> {
    let name = required(text, "a mangled name")?.rsplit(' ').next().unwrap_or(text);
    outln!(
        app,
        "{}",
        scry_debugger_core::demangle(name).ok_or_else(|| failure!("Can't demangle \"{name}\""))?
    );
    Ok(())
}
