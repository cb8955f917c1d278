//! Modules and source files.

use std::path::{Path, PathBuf};

use scry_debugger_core::{Image, ModuleInfo, SourceFile};
use serde_json::{Value, json};

use super::Adapter;
use super::request::Fields;
use crate::app::App;
use crate::error::{Result, file_error};

fn base_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// A file that is not on this machine is marked, so that the client does not try to open it.
pub(super) fn source(app: &mut App, file: &SourceFile) -> Value {
    let found = app.debugger.locate_source(file);
    json!({
        "name": base_name(&file.path),
        "path": found.as_deref().unwrap_or(&file.path).to_string_lossy(),
        "presentationHint": found.is_none().then_some("deemphasize"),
    })
}

pub(super) fn module(module: &ModuleInfo) -> Value {
    json!({
        "id": module.path.to_string_lossy(),
        "name": Image::name_in(&module.path),
        "path": module.local_path.to_string_lossy(),
        "addressRange": format!("{}-{}", module.range.start, module.range.end),
        "symbolStatus": module.has_own_debug_info.then_some("Has debug information"),
    })
}

pub(super) fn modules(_: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    let page = arguments.page("startModule", "moduleCount")?;
    let unread = app.debugger.unread_modules().iter().map(|module| {
        json!({
            "id": module.path.to_string_lossy(),
            "name": Image::name_in(&module.path),
            "addressRange": format!("{}-{}", module.range.start, module.range.end),
            "symbolStatus": format!("No symbols: {}", module.reason),
        })
    });
    let all: Vec<_> = app.debugger.modules().iter().map(module).chain(unread).collect();
    let modules: Value = all.iter().skip(page.start).take(page.len()).cloned().collect();
    Ok(json!({"modules": modules, "totalModules": all.len()}))
}

pub(super) fn loaded_sources(_: &Adapter, app: &mut App, _: &Value) -> Result<Value> {
    let files = app.debugger.source_files().into_iter().flat_map(|(_, files)| files);
    Ok(json!({"sources": files.map(|file| source(app, &file)).collect::<Value>()}))
}

pub(super) fn source_text(_: &Adapter, app: &mut App, arguments: &Value) -> Result<Value> {
    let path: PathBuf = arguments["source"].required("path")?;
    let file = SourceFile { name: path.clone(), path, md5: None };
    let found = app.debugger.locate_source(&file);
    let found = found.ok_or_else(|| {
        failure!("{} is not on this machine. \"sourceMap\" says where it has moved.", file.path.display())
    })?;
    let bytes = std::fs::read(&found).map_err(|error| file_error(&found, &error))?;
    Ok(json!({"content": String::from_utf8_lossy(&bytes)}))
}
