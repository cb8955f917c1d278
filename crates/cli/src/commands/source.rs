//! Reading the program's source.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use scry_debugger_core::{LocationSpec, SourceFile, SourcePosition, SourceText};

use super::arguments::{path, plural, required, take_flag, words};
use super::stepping::location;
use super::{Command, arguments, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::output::Style;
use crate::report::{self, symbolic_address};
use crate::settings::language_name;

pub(super) const COMMANDS: &[Command] = &[
    command("list", "[LOCATION | FIRST, [LAST] | , LAST | - | .]", list)
        .aliases(&["l"])
        .completes(Completer::Location)
        .help(
            "Show source around a place, or the next lines.\n\
             `-` shows the lines before, and `.` those around the selected frame.",
        )
        .examples(&["list", "list parse", "list main.c:40", "list 10,30"]),
    command("forward-search", "[REGEX]", |app, pattern| search(app, pattern, true))
        .aliases(&["search", "fo"])
        .help("Show the next line of the current file that matches."),
    command("reverse-search", "[REGEX]", |app, pattern| search(app, pattern, false))
        .aliases(&["rev"])
        .help("Show the previous line of the current file that matches."),
    command("directory", "[DIRECTORY[:DIRECTORY]...]", directory)
        .aliases(&["dir"])
        .completes(Completer::File)
        .once()
        .help("Look for sources in more folders, or in none of those added."),
    command("show directories", "", show_directories)
        .help("List the folders that sources are looked for in.\n`$cdir` is where each was compiled."),
    command("edit", "[LOCATION]", edit)
        .completes(Completer::Location)
        .once()
        .help("Open the current line, or a place, in `$EDITOR`."),
    command("set substitute-path", "FROM TO", set_substitution)
        .completes(Completer::File)
        .help("Look for sources that were compiled under FROM under TO.")
        .examples(&["set substitute-path /build/worker ~/src"]),
    command("unset substitute-path", "[FROM]", unset_substitution)
        .help("Drop a substitution, or all of them."),
    command("show substitute-path", "[PATH]", show_substitutions)
        .help("List the substitutions, or those that apply to a path."),
    command("info source", "", info_source).help("Describe the current source file."),
    command("info sources", "[-dirname | -basename] [REGEX]", info_sources)
        .help("List the program's source files."),
    command("info line", "[LOCATION]", info_line)
        .completes(Completer::Location)
        .help("Show which addresses a line's code has.")
        .examples(&["info line 42", "info line *0x401136"]),
];

/// Where `list` is.
#[derive(Default)]
pub(crate) struct Listing {
    /// The line that the next listing is around, unless `shown` says how to go on.
    centre: Option<SourcePosition>,
    /// The first and last lines that were shown of the centre's file.
    shown: Option<(u32, u32)>,
    pattern: String,
    /// The files that were found to be missing.
    pub(crate) unreadable: HashSet<PathBuf>,
    /// The versions of files that were found to be newer than their code.
    warned: HashSet<(PathBuf, Option<SystemTime>)>,
}

impl Listing {
    pub(crate) fn centre_on(&mut self, position: &SourcePosition) {
        (self.centre, self.shown) = (Some(position.clone()), None);
    }

    pub(super) fn reset(&mut self) {
        (self.centre, self.shown) = (None, None);
    }
}

impl App {
    /// A file's text, with a warning the first time if it has changed since it was compiled.
    pub(crate) fn source_text(&mut self, file: &SourceFile) -> Result<Arc<SourceText>> {
        let text = self.debugger.source_text(file)?;
        if let Some(doubt) = text.doubt(file)
            && self.listing.warned.insert((text.path.clone(), text.modified))
        {
            self.out.warn(doubt);
        }
        Ok(text)
    }
}

/// The line that `list` is around: at first, the start of the main function.
fn centre(app: &mut App) -> Result<SourcePosition> {
    if app.listing.centre.is_none() {
        app.listing.centre = app.debugger.definitions(&app.debugger.main_function_name())?.into_iter().next();
    }
    app.listing
        .centre
        .clone()
        .ok_or_else(|| failure!("No symbol table is loaded.  Use the \"file\" command."))
}

/// The lines that a location means. They need have no code. A bare line number is in the file of `near`.
fn positions(
    app: &mut App,
    spec: &LocationSpec,
    near: Option<&SourcePosition>,
) -> Result<Vec<SourcePosition>> {
    let near = |app: &mut App| near.cloned().map_or_else(|| centre(app), Ok);
    let found = match spec {
        LocationSpec::Line { file: None, line } => vec![SourcePosition { line: *line, ..near(app)? }],
        LocationSpec::Offset(offset) => {
            let near = near(app)?;
            vec![SourcePosition { line: near.line.saturating_add_signed(*offset), ..near }]
        }
        LocationSpec::Line { file: Some(name), line } => {
            let files = app.debugger.find_source_files(Path::new(name));
            files.into_iter().map(|file| SourcePosition { file, line: *line, column: 0 }).collect()
        }
        LocationSpec::Function { name, file } => {
            let mut found = app.debugger.definitions(name)?;
            if let Some(file) = file {
                let files = app.debugger.find_source_files(Path::new(file));
                found.retain(|position| files.iter().any(|file| file.path == position.file.path));
            }
            found
        }
        _ => Vec::new(),
    };
    if !found.is_empty() {
        return Ok(found);
    }
    // The engine words the failure, and suggests near names.
    let places = app.debugger.resolve_location(spec)?;
    let found: Vec<_> = places.into_iter().filter_map(|place| place.source).collect();
    if found.is_empty() {
        bail!("No line number known for {spec}.");
    }
    Ok(found)
}

fn list(app: &mut App, text: &str) -> Result<()> {
    let size = app.settings.list_size.map_or(u32::MAX, |size| size as u32);
    app.repeat_as(if text == "-" { "list -" } else { "list" });
    match (text, app.listing.shown) {
        ("" | "+", Some((_, last))) => {
            centre(app).and_then(|at| show_lines(app, &at, last.saturating_add(1), last.saturating_add(size)))
        }
        ("-", Some((1, _))) => bail!("Already at the start of {}.", centre(app)?.file.name.display()),
        ("-", Some((first, _))) => {
            centre(app).and_then(|at| show_lines(app, &at, first.saturating_sub(size), first - 1))
        }
        ("" | "+" | "-", None) => centre(app).and_then(|at| show_around(app, &at, size)),
        (".", _) => {
            let frame = app.debugger.selected_frame().ok();
            app.listing.centre =
                frame.map(|frame| report::frame_info(app, frame)).transpose()?.and_then(|info| info.source);
            centre(app).and_then(|at| show_around(app, &at, size))
        }
        _ => list_locations(app, text, size),
    }
}

fn list_locations(app: &mut App, text: &str, size: u32) -> Result<()> {
    let (first, rest) = if text.starts_with(',') {
        (None, text)
    } else {
        LocationSpec::parse(text).map(|(spec, rest)| (Some(spec), rest))?
    };
    let firsts = first.as_ref().map(|spec| positions(app, spec, None)).transpose()?.unwrap_or_default();
    let Some(last) = rest.strip_prefix(',').map(str::trim) else {
        if !rest.is_empty() {
            bail!("Junk at end of line specification.");
        }
        for position in &firsts {
            if let Some(LocationSpec::Address(expression)) = &first {
                let address = app.address(expression)?;
                let function =
                    app.debugger.symbol_offset(address).map_or("??".to_owned(), |symbol| symbol.name);
                outln!(
                    app,
                    "{address} is in {function} ({}:{}).",
                    app.file_name(&position.file),
                    position.line
                );
            } else if firsts.len() > 1 {
                outln!(app, "file: \"{}\", line number: {}", position.file.name.display(), position.line);
            }
            show_around(app, position, size)?;
        }
        return Ok(());
    };
    let lasts = if last.is_empty() { Vec::new() } else { positions(app, &location(last)?, firsts.first())? };
    match (&firsts[..], &lasts[..]) {
        ([], []) => bail!("Two empty args do not say what lines to list."),
        ([first], []) => show_lines(app, first, first.line, first.line.saturating_add(size - 1)),
        ([], [last]) => show_lines(app, last, last.line.saturating_sub(size - 1), last.line),
        ([first], [last]) if first.file.path == last.file.path => {
            show_lines(app, first, first.line, last.line)
        }
        ([_], [_]) => bail!("Specified first and last lines are in different files."),
        _ => bail!("The first or the last line is ambiguous. Give its file and number."),
    }
}

fn show_around(app: &mut App, position: &SourcePosition, size: u32) -> Result<()> {
    let first = position.line.saturating_sub(size / 2).max(1);
    show_lines(app, position, first, first.saturating_add(size - 1))
}

fn show_lines(app: &mut App, position: &SourcePosition, first: u32, last: u32) -> Result<()> {
    let first = first.max(1);
    let text = app.source_text(&position.file).map_err(|reason| failure!("{first}\t{reason}"))?;
    if first > text.line_count() {
        bail!(
            "Line number {first} out of range; {} has {} lines.",
            position.file.name.display(),
            text.line_count()
        );
    }
    let last = last.min(text.line_count());
    for number in first..=last {
        outln!(app, "{}\t{}", Style::Faint.of(number), text.line(number).unwrap_or_default());
    }
    (app.listing.centre, app.listing.shown) = (Some(position.clone()), Some((first, last)));
    app.debugger.set_default_source(position.file.path.clone(), last);
    Ok(())
}

fn search(app: &mut App, pattern: &str, forward: bool) -> Result<()> {
    if !pattern.is_empty() {
        pattern.clone_into(&mut app.listing.pattern);
    }
    let pattern = arguments::pattern(required(&app.listing.pattern, "a regular expression")?)?;
    let position = centre(app)?;
    let text = app.source_text(&position.file)?;
    let from = app.listing.shown.map_or(position.line, |(_, last)| last);
    let matches = |&number: &u32| text.line(number).is_some_and(|line| pattern.is_match(line));
    let found = if forward { (from + 1..=text.line_count()).find(matches) } else { (1..from).rfind(matches) };
    let line = found.ok_or_else(|| failure!("Expression not found"))?;
    show_lines(app, &position, line, line)?;
    app.set_variable("_", Some(line.into()))
}

fn edit(app: &mut App, text: &str) -> Result<()> {
    let position =
        if text.is_empty() { centre(app)? } else { positions(app, &location(text)?, None)?.swap_remove(0) };
    let file = app.source_text(&position.file)?.path.clone();
    app.execute(&format!(
        "shell ${{EDITOR:-vi}} +{} {}",
        position.line,
        shlex::try_quote(&file.to_string_lossy())?
    ))
}

fn directory(app: &mut App, text: &str) -> Result<()> {
    if text.is_empty() {
        app.confirm("Reinitialize source path to empty? ")?;
        app.debugger.settings.sources.directories.clear();
    }
    let lists = if path(text).is_dir() { vec![text.to_owned()] } else { words(text)? };
    for folder in lists
        .iter()
        .flat_map(|list| list.split(':'))
        .filter(|folder| !folder.is_empty() && !folder.starts_with('$'))
        .rev()
    {
        add_directory(app, &path(folder))?;
    }
    if app.is_interactive() { show_directories(app, "") } else { Ok(()) }
}

fn show_directories(app: &mut App, _: &str) -> Result<()> {
    let added: String = app
        .debugger
        .settings
        .sources
        .directories
        .iter()
        .map(|folder| format!("{}:", folder.display()))
        .collect();
    outln!(app, "Source directories searched: {added}$cdir:$cwd");
    Ok(())
}

/// Makes a folder the first that sources are looked for in.
pub(crate) fn add_directory(app: &mut App, folder: &Path) -> Result<()> {
    let folder = std::path::absolute(folder)?;
    if !folder.is_dir() {
        app.out.warn(format_args!("{}: No such file or directory.", folder.display()));
    }
    let directories = &mut app.debugger.settings.sources.directories;
    directories.retain(|other| *other != folder);
    directories.insert(0, folder);
    Ok(())
}

fn set_substitution(app: &mut App, text: &str) -> Result<()> {
    // In a path from Windows a backslash separates, and escapes nothing.
    let is_from_windows = text.trim_start_matches(['"', '\'']).get(1..3) == Some(":\\");
    let text = if is_from_windows { &text.replace('\\', "/") } else { text };
    let [from, to] = &words(text)?[..] else {
        bail!("Incorrect usage: expected FROM and TO, in quotes if they have spaces.")
    };
    let rules = &mut app.debugger.settings.sources.substitutions;
    rules.retain(|(other, _)| other != Path::new(from));
    rules.push((from.into(), path(to)));
    Ok(())
}

fn unset_substitution(app: &mut App, from: &str) -> Result<()> {
    if from.is_empty() {
        app.confirm("Delete all source path substitution rules? ")?;
    }
    let rules = &mut app.debugger.settings.sources.substitutions;
    let removed = rules.extract_if(.., |(other, _)| from.is_empty() || *other == path(from)).count();
    if removed == 0 && !from.is_empty() {
        bail!("No substitution rule defined for `{from}'");
    }
    Ok(())
}

fn show_substitutions(app: &mut App, text: &str) -> Result<()> {
    match text {
        "" => outln!(app, "List of all source path substitution rules:"),
        _ => outln!(app, "Source path substitution rule matching `{text}':"),
    }
    for (from, to) in &app.debugger.settings.sources.substitutions {
        if text.is_empty() || path(text).starts_with(from) {
            outln!(app, "  `{}' -> `{}'.", from.display(), to.display());
        }
    }
    Ok(())
}

fn info_source(app: &mut App, _: &str) -> Result<()> {
    let Some(position) = app.listing.centre.clone() else {
        outln!(app, "No current source file.");
        return Ok(());
    };
    let in_file = LocationSpec::Line {
        file: Some(position.file.path.to_string_lossy().into_owned()),
        line: position.line,
    };
    let unit = app
        .debugger
        .resolve_location(&in_file)
        .ok()
        .and_then(|places| app.debugger.unit_at(places.first()?.address));
    outln!(app, "Current source file is {}", position.file.name.display());
    if let Some(unit) = &unit {
        outln!(app, "Compilation directory is {}", unit.directory.display());
    }
    if let Ok(text) = app.debugger.source_text(&position.file) {
        outln!(
            app,
            "Located in {}\nContains {} line{}.",
            text.path.display(),
            text.line_count(),
            plural(text.line_count())
        );
    }
    if let Some(unit) = &unit {
        outln!(app, "Source language is {}.\nProducer is {}.", language_name(unit.language), unit.producer);
        outln!(app, "Compiled with {} debugging format.", unit.format);
    }
    Ok(())
}

fn info_sources(app: &mut App, mut text: &str) -> Result<()> {
    let part: fn(&Path) -> Option<&Path> = if take_flag(&mut text, &["-dirname"]) {
        Path::parent
    } else if take_flag(&mut text, &["-basename"]) {
        |path| path.file_name().map(Path::new)
    } else {
        |path| Some(path)
    };
    take_flag(&mut text, &["--"]);
    let pattern = arguments::pattern(text)?;
    let modules = app.debugger.source_files();
    if modules.is_empty() {
        bail!("No symbol table is loaded.  Use the \"file\" command.");
    }
    for (module, files) in modules {
        let wanted = files
            .iter()
            .filter(|file| part(&file.path).is_some_and(|part| pattern.is_match(&part.to_string_lossy())));
        let names: Vec<_> = wanted.map(|file| Style::File.of(file.path.display()).to_string()).collect();
        outln!(app, "{}:\n\n{}\n", module.display(), names.join(", "));
    }
    Ok(())
}

fn info_line(app: &mut App, text: &str) -> Result<()> {
    let mut spec = location(text)?;
    if spec == LocationSpec::Here {
        let here = centre(app)?;
        spec =
            LocationSpec::Line { file: Some(here.file.path.to_string_lossy().into_owned()), line: here.line };
    }
    let mut addresses: Vec<_> =
        app.debugger.resolve_location(&spec)?.iter().map(|place| place.address).collect();
    for address in &mut addresses {
        // A breakpoint goes after the prologue, but a function's first line starts before it.
        let entry = app.debugger.symbol_offset(*address).map_or(*address, |symbol| *address - symbol.offset);
        let first_line = app.debugger.line_at(entry).map(|extent| extent.position.line);
        match spec {
            LocationSpec::Function { ref name, .. }
                if app.debugger.function_entries(name)?.contains(&entry) =>
            {
                *address = entry
            }
            LocationSpec::Line { line, .. } if first_line.is_some_and(|first| line <= first) => {
                *address = entry
            }
            _ => {}
        }
    }
    for address in addresses {
        let at = symbolic_address(app, address);
        let Some(extent) = app.debugger.line_at(address) else {
            outln!(app, "No line number information available for address {at}");
            continue;
        };
        let (line, file) = (extent.position.line, app.file_name(&extent.position.file));
        let (start, end) =
            (symbolic_address(app, extent.range.start), symbolic_address(app, extent.range.end));
        match spec {
            LocationSpec::Line { line: asked, .. } if asked != line => {
                outln!(app, "Line {asked} of \"{file}\" is at address {at} but contains no code.");
            }
            _ => outln!(app, "Line {line} of \"{file}\" starts at address {start} and ends at {end}."),
        }
        app.examined.next = Some(extent.range.start);
        app.set_last_address(extent.range.start)?;
    }
    Ok(())
}
