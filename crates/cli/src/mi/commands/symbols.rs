//! `-file-*` and `-symbol-*`.

use regex_lite::Regex;
use scry_debugger_core::{DebugSymbol, NameKind, SymbolQuery};

use super::Handler::{Console, Own};
use super::{Channel, Fields, Request, Table};
use crate::app::App;
use crate::error::Result;
use crate::mi::describe;
use crate::report::frame_info;

pub(super) const COMMANDS: Table = &[
    ("file-exec-and-symbols", Console("file")),
    ("file-exec-file", Console("file")),
    ("file-list-exec-source-file", Own(current_source)),
    ("file-list-exec-source-files", Own(sources)),
    ("file-list-shared-libraries", Own(libraries)),
    ("file-symbol-file", Console("symbol-file")),
    ("symbol-info-functions", Own(|_, app, request| search(app, request, NameKind::Function))),
    ("symbol-info-types", Own(|_, app, request| search(app, request, NameKind::Type))),
    ("symbol-info-variables", Own(|_, app, request| search(app, request, NameKind::Variable))),
    ("symbol-list-lines", Own(lines)),
];

fn current_source(_: &Channel, app: &mut App, _: &mut Request) -> Result<Fields> {
    let position =
        match app.debugger.selected_frame().ok().and_then(|frame| frame_info(app, frame).ok()?.source) {
            Some(position) => Some(position),
            None => app.debugger.definitions(&app.debugger.main_function_name())?.into_iter().next(),
        };
    let position =
        position.ok_or_else(|| failure!("No symbol table is loaded.  Use the \"file\" command."))?;
    Ok(Fields::new()
        .text("line", position.line)
        .and(describe::file(app, &position.file))
        .flag("macro-info", false))
}

/// The regular expression that ends a request. Without one, everything matches.
fn pattern(request: &mut Request) -> Result<Regex> {
    Ok(Regex::new(&request.optional::<String>()?.unwrap_or_default())?)
}

fn sources(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    if let Some(option) = request.option()? {
        return Err(request.unknown(&option));
    }
    let pattern = pattern(request)?;
    let mut files: Vec<_> = app.debugger.source_files().into_iter().flat_map(|(_, files)| files).collect();
    files.retain(|file| pattern.is_match(&file.path.to_string_lossy()));
    // The paths are as recorded, since looking for each file could mean downloading it.
    let files = files.iter().map(|file| {
        Fields::new()
            .text("file", file.name.display())
            .text("fullname", file.path.display())
            .text("debug-fully-read", true)
    });
    Ok(Fields::new().tuples("files", "", files))
}

fn libraries(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let pattern = pattern(request)?;
    let modules =
        app.debugger.modules().into_iter().filter(|module| pattern.is_match(&module.path.to_string_lossy()));
    Ok(Fields::new().tuples(
        "shared-libraries",
        "",
        modules.filter_map(|module| describe::library(app, &module)),
    ))
}

fn lines(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let name: String = request.required("filename")?;
    if app.debugger.find_source_files(name.as_ref()).is_empty() {
        bail!("-symbol-list-lines: Unknown source file name.");
    }
    let (table, mut rows) = (app.debugger.line_table(name.as_ref())?, Vec::new());
    for (index, row) in table.iter().enumerate() {
        rows.push((row.range.start, row.position.line));
        // Line 0 marks where a run of the file's code ends.
        if table.get(index + 1).is_none_or(|next| next.range.start > row.range.end) {
            rows.push((row.range.end, 0));
        }
    }
    let rows = rows
        .into_iter()
        .map(|(pc, line)| Fields::new().text("pc", describe::address(app, pc)).text("line", line));
    Ok(Fields::new().tuples("lines", "", rows))
}

fn search(app: &mut App, request: &mut Request, kind: NameKind) -> Result<Fields> {
    let (mut name, mut ty) = (Regex::new("")?, Regex::new("")?);
    let (mut limit, mut without_debug_info) = (usize::MAX, false);
    while let Some(option) = request.option()? {
        match option.as_str() {
            "--name" => name = pattern(request)?,
            "--type" => ty = pattern(request)?,
            "--max-results" => limit = request.required("limit")?,
            "--include-nondebug" => without_debug_info = true,
            _ => return Err(request.unknown(&option)),
        }
    }
    let query = SymbolQuery { kind, name: &|candidate| name.is_match(candidate), without_debug_info };
    let mut listing = app.debugger.search_symbols(&query)?;
    listing.described.retain(|symbol| ty.is_match(&symbol.type_name));
    listing.described.truncate(limit);
    listing.others.truncate(limit - listing.described.len());

    let file_of = |symbol: &DebugSymbol| symbol.position.as_ref().map(|position| position.file.clone());
    let symbol = |symbol: &DebugSymbol| {
        let fields = Fields::new().maybe("line", symbol.position.as_ref().map(|position| position.line));
        match (fields.text("name", &symbol.name), kind) {
            (fields, NameKind::Type) => fields,
            (fields, _) => fields.text("type", &symbol.type_name).text("description", &symbol.declaration),
        }
    };
    let by_file = listing.described.chunk_by(|a, b| {
        file_of(a).map(|file| file.path.clone()) == file_of(b).map(|file| file.path.clone())
    });
    let described = by_file.filter_map(|group| {
        let file = file_of(&group[0])?;
        let head = Fields::new()
            .text("filename", file.name.display())
            .text("fullname", describe::full_name(app, &file));
        Some(head.tuples("symbols", "", group.iter().map(symbol)))
    });
    let described: Vec<_> = described.collect();
    let others = listing
        .others
        .iter()
        .map(|(at, name)| Fields::new().text("address", describe::address(app, *at)).text("name", name));
    let groups = [("debug", described), ("nondebug", others.collect())]
        .into_iter()
        .filter(|(_, group)| !group.is_empty());
    Ok(Fields::new()
        .tuple("symbols", groups.fold(Fields::new(), |all, (name, group)| all.tuples(name, "", group))))
}
