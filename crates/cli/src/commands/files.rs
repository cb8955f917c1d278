//! The program's files.

use std::path::Path;

use scry_debugger_core::{Arch, UnreadModule};
use scry_expr_eval::Context;

use super::arguments::{path, required, take_flag};
use super::{Command, arguments, command, prefix};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::output::{Style, Table};
use crate::report::padded_address;

pub(super) const COMMANDS: &[Command] = &[
    command("file", "[PROGRAM]", file)
        .aliases(&["fil", "exec-file"])
        .completes(Completer::File)
        .once()
        .help(
            "Choose the program to debug, or none.\n\
             A bare name that is not in the working directory is looked for on `PATH`.",
        )
        .examples(&["file target/debug/app"]),
    command("symbol-file", "FILE", symbol_file)
        .completes(Completer::File)
        .once()
        .help("Read the symbols of a process or a core file from another copy of its program.\nOn a board, `load` still takes the file that `file` named."),
    command("add-auto-load-safe-path", "DIRECTORY", |_, _| Ok(()))
        .help("Do nothing, since Scry runs no scripts that come with a program."),
    prefix("target").aliases(&["tar"]).help("Choose what to debug."),
    command("target exec", "PROGRAM", file)
        .completes(Completer::File)
        .once()
        .help("Choose the program to debug, as `file` does."),
    command("info sharedlibrary", "[REGEX]", info_libraries)
        .aliases(&["dll"])
        .help("List the libraries that are loaded."),
    command("sharedlibrary", "[REGEX]", find_libraries).help(
        "Look again for the libraries that have no file, as in a dump or after a cancelled download.\n\
             The symbols of the others are read whenever they are needed.",
    ),
    prefix("maintenance info").help("Show what the debugger knows."),
    command("maintenance info jit", "", info_generated_code)
        .help("List the objects in which the program has described the code that it generates."),
    command("info files", "", info_files)
        .aliases(&["target"])
        .help("List the sections of the program and its libraries."),
];

fn file(app: &mut App, mut text: &str) -> Result<()> {
    take_flag(&mut text, &["-readnow"]);
    if app.debugger.process().is_some_and(|process| process.live) && app.debugger.program_path().is_some() {
        app.confirm("A program is being debugged already.\nAre you sure you want to change the file? ")?;
    }
    if !text.is_empty() {
        return load_program(app, &path(text));
    }
    app.debugger.unload_program();
    app.listing.reset();
    if app.is_interactive() {
        outln!(app, "No executable file now.\nNo symbol file now.");
    }
    Ok(())
}

fn symbol_file(app: &mut App, text: &str) -> Result<()> {
    let is_other = |program: &Path| program.canonicalize().ok() != path(text).canonicalize().ok();
    // Firmware never runs on this machine, and its symbols may well be in a file of their own.
    let is_firmware = matches!(app.scope()?.target().arch, Arch::Arm | Arch::Riscv32 | Arch::Riscv64);
    if !text.is_empty() && (is_firmware || app.debugger.is_bare_metal()) {
        app.listing.reset();
        return Ok(app.debugger.load_symbols(&path(text))?);
    }
    if app.debugger.process().is_none() && app.debugger.program_path().is_some_and(is_other) {
        bail!(
            "Scry runs the file that it reads symbols from. Use \"file\", or \"set debug-file-directory\"."
        );
    }
    load_program(app, &path(required(text, "a file name")?))
}

pub(crate) fn load_program(app: &mut App, name: &Path) -> Result<()> {
    let on_path = || {
        std::env::split_paths(&std::env::var_os("PATH")?)
            .map(|folder| folder.join(name))
            .find(|path| path.is_file())
    };
    let path = if name.is_file() || name.components().count() > 1 { None } else { on_path() };
    let path = path.as_deref().unwrap_or(name);
    app.debugger.load_program(path)?;
    app.listing.reset();
    if app.is_interactive() {
        outln!(app, "Reading symbols from {}...", Style::File.of(path.display()));
        if app
            .debugger
            .modules()
            .first()
            .is_some_and(|program| app.debugger.debug_file(&program.path).is_none())
        {
            outln!(app, "(No debugging symbols found in {})", Style::File.of(path.display()));
        }
    }
    Ok(())
}

fn info_libraries(app: &mut App, text: &str) -> Result<()> {
    let pattern = arguments::pattern(text)?;
    let mut libraries = app.debugger.modules();
    // The vDSO has a name, but no file. Nor has a DLL or a dylib that was read from memory, but that is a library.
    let is_dll = |path: &Path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("dll"));
    libraries.retain(|module| {
        !module.is_executable
            && (module.local_path.exists() || module.path.is_absolute() || is_dll(&module.path))
    });
    libraries.retain(|module| pattern.is_match(&module.path.to_string_lossy()));
    let mut unread = app.debugger.unread_modules().to_vec();
    unread.retain(|module| pattern.is_match(&module.path.to_string_lossy()));
    if libraries.is_empty() && unread.is_empty() {
        outln!(
            app,
            "No shared libraries {}.",
            if text.is_empty() { "loaded at this time" } else { "matched" }
        );
        return Ok(());
    }
    let width = 3 + 2 * app.debugger.pointer_size();
    let mut table =
        Table::new(&[("From", width), ("To", width), ("Syms Read", 11), ("Shared Object Library", 0)]);
    let mut any_bare = false;
    for library in libraries {
        let is_bare = app.debugger.debug_file(&library.path).is_none();
        any_bare |= is_bare;
        let range = library.text.unwrap_or(library.range);
        let read = if is_bare { "Yes (*)" } else { "Yes" };
        table.row(vec![
            padded_address(app, range.start),
            padded_address(app, range.end),
            read.into(),
            Style::File.of(library.path.display()).to_string(),
        ]);
    }
    for UnreadModule { path, range, reason } in unread {
        let end = if range.is_empty() { String::new() } else { padded_address(app, range.end) };
        let name = format!("{} ({reason})", Style::File.of(path.display()));
        table.row(vec![padded_address(app, range.start), end, "No".into(), name]);
    }
    app.out.write(&table.render());
    if any_bare {
        outln!(app, "(*): Shared library is missing debugging information.");
    }
    Ok(())
}

fn find_libraries(app: &mut App, _: &str) -> Result<()> {
    Ok(app.debugger.find_missing_libraries()?)
}

fn info_generated_code(app: &mut App, _: &str) -> Result<()> {
    let objects = app.debugger.generated_code();
    if objects.is_empty() {
        outln!(app, "The program has registered no generated code.");
        return Ok(());
    }
    let width = 3 + 2 * app.debugger.pointer_size();
    let mut table = Table::new(&[("From", width), ("To", width), ("Lines", 6), ("Object", 0)]);
    for object in objects {
        let range = object.text.filter(|text| !text.is_empty()).unwrap_or(object.range);
        let lines = if object.has_own_debug_info { "Yes" } else { "No" };
        let [from, to] = [range.start, range.end].map(|address| padded_address(app, address));
        table.row(vec![from, to, lines.into(), object.path.display().to_string()]);
    }
    app.out.write(&table.render());
    Ok(())
}

fn info_files(app: &mut App, _: &str) -> Result<()> {
    let Some(program) = app.debugger.modules().into_iter().find(|module| module.is_executable) else {
        return Ok(());
    };
    let symbols = app.debugger.debug_file(&program.path).unwrap_or(&program.local_path);
    outln!(
        app,
        "Symbols from \"{}\".\nLocal exec file:\n\t`{}'.",
        symbols.display(),
        program.local_path.display()
    );
    if let Some(entry) = app.debugger.entry_point() {
        outln!(app, "\tEntry point: {entry}");
    }
    for section in app.debugger.sections() {
        let library = (section.module != program.path)
            .then_some(section.module)
            .map(|path| format!(" in {}", path.display()))
            .unwrap_or_default();
        outln!(
            app,
            "\t{} - {} is {}{library}",
            padded_address(app, section.range.start),
            padded_address(app, section.range.end),
            section.name
        );
    }
    Ok(())
}
