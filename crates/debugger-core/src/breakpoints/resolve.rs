//! Turns a [`LocationSpec`] into addresses, or into the reason why there are none.

use std::path::{Path, PathBuf};

use regex_lite::Regex;
use scry_symbols::{NameKind, ScopeId, SourcePosition};
use scry_target_api::{FileAddress, LoadAddress};

use super::LocationSpec;
use super::cleanup::cleanup_code;
use crate::plans::Place;
use crate::target::LoadedModule;
use crate::{Debugger, Error, Result};

/// An address in the code, with what the source says about it.
#[derive(Clone)]
pub struct CodeLocation {
    /// The address. For a function, it is past the prologue.
    pub address: LoadAddress,
    /// The function, which may be an inlined one.
    pub function: Option<String>,
    /// The source line.
    pub source: Option<SourcePosition>,
    pub(super) module: Option<LoadedModule>,
    /// How many inlined calls deep the frame is that the user meant, if one was named.
    pub(super) inline_depth: Option<usize>,
    pub(super) stand_in: Option<StandIn>,
}

/// Code that holds a function's place until the function itself is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StandIn {
    /// The executable's PLT stub, before the library has loaded.
    Stub,
    /// An ifunc's resolver, which begins at this address.
    Resolver(LoadAddress),
}

impl CodeLocation {
    fn found(loaded: &LoadedModule, found: scry_symbols::CodeLocation) -> CodeLocation {
        let depth = found.function.as_ref().map(|function| {
            let calls = function.ancestors(found.frame).filter(|&id| id != ScopeId::BODY);
            calls.filter(|&id| function.scope(id).inlined.is_some()).count()
        });
        CodeLocation {
            address: found.address.loaded(loaded.bias),
            function: Some(found.name),
            source: found.position,
            module: Some(loaded.clone()),
            inline_depth: depth,
            stand_in: found.is_indirect.then_some(StandIn::Resolver(found.entry.loaded(loaded.bias))),
        }
    }

    /// What stays the same about it from one run to the next.
    pub(super) fn key(&self) -> (Option<PathBuf>, FileAddress) {
        let bias = self.module.as_ref().map_or(0, |loaded| loaded.bias);
        (self.module.as_ref().map(|loaded| loaded.path.to_path_buf()), self.address.in_file(bias))
    }

    pub(super) fn is_in(&self, loaded: &LoadedModule) -> bool {
        self.module.as_ref().is_some_and(|own| own.is(loaded))
    }
}

impl Debugger {
    /// Every address that a location names in the modules loaded now. There is at least one.
    pub fn resolve_location(&mut self, spec: &LocationSpec) -> Result<Vec<CodeLocation>> {
        let spec = self.pin_location(spec)?;
        let found = self.find_everywhere(&spec)?;
        if found.is_empty() { Err(self.explain_unresolved(&spec)) } else { Ok(found) }
    }

    /// Sets the place that a bare line number refers to, until another frame is selected.
    pub fn set_default_source(&mut self, file: PathBuf, line: u32) {
        self.selection.source = Some((file, line));
    }

    /// The place that a bare line number refers to: the last one set, the selected frame's, or `main`'s.
    pub fn default_source(&mut self) -> Result<(PathBuf, u32)> {
        if let Some(source) = &self.selection.source {
            return Ok(source.clone());
        }
        let mut position = None;
        if let Ok(id) = self.selected_frame() {
            position = self.frame(id)?.position().cloned();
        }
        if position.is_none() {
            let main = LocationSpec::Function { name: self.main_function_name(), file: None };
            position = self.find_everywhere(&main)?.into_iter().find_map(|location| location.source);
        }
        let position = position.ok_or(Error::other("No default source file. Name one, as in FILE:LINE."))?;
        Ok((position.file.path.clone(), position.line))
    }

    /// The function that the program's own code starts in.
    pub fn main_function_name(&self) -> String {
        let name = self.target.modules.executable().and_then(|loaded| loaded.module.main_function_name());
        format!("::{}", name.as_deref().unwrap_or("main"))
    }

    /// Rewrites a location that depends on the current frame or line into one that does not.
    pub(super) fn pin_location(&mut self, spec: &LocationSpec) -> Result<LocationSpec> {
        let line = |file: PathBuf, line| LocationSpec::Line {
            file: Some(file.to_string_lossy().into_owned()),
            line,
        };
        Ok(match spec {
            LocationSpec::Here => {
                let id = self
                    .selected_frame()
                    .map_err(|_| Error::other("No default breakpoint location now selected."))?;
                LocationSpec::Address(self.frame(id)?.machine.pc.to_string())
            }
            LocationSpec::Line { file: None, line: number } => line(self.default_source()?.0, *number),
            LocationSpec::Line { file: Some(file), line: number } => {
                line(self.recorded_path(Path::new(file)), *number)
            }
            LocationSpec::Offset(lines) => {
                let (file, current) = self.default_source()?;
                line(file, current.saturating_add_signed(*lines).max(1))
            }
            other => other.clone(),
        })
    }

    pub(super) fn find_everywhere(&mut self, spec: &LocationSpec) -> Result<Vec<CodeLocation>> {
        if let LocationSpec::Address(text) = spec {
            let mut scope = self.scope(self.selected_frame().ok())?;
            let address = scry_expr_eval::evaluate(&mut scope, text)?.to_address(&mut scope)?;
            return Ok(vec![self.describe_address(self.target.instruction_address(address))]);
        }
        let modules: Vec<_> = self.target.modules.iter().cloned().collect();
        let found = find_in(spec, &modules, true)?;
        match (spec, self.target.modules.executable()) {
            (LocationSpec::Function { name, file: None }, Some(executable)) if found.is_empty() => {
                let stubs = executable.module.symbols_named(&format!("{name}@plt"));
                let stubs =
                    stubs.iter().map(|stub| self.describe_address(stub.address.loaded(executable.bias)));
                Ok(stubs.map(|stub| CodeLocation { stand_in: Some(StandIn::Stub), ..stub }).collect())
            }
            _ => Ok(found),
        }
    }

    pub(super) fn describe_address(&self, address: LoadAddress) -> CodeLocation {
        let place = Place::at(&self.target, address);
        let depth = place.entered_depth();
        let name = place.subprogram(depth).map(|function| function.qualified_name.clone());
        let symbol = |loaded: &LoadedModule| {
            Some(loaded.module.symbol_at(address.in_file(loaded.bias))?.display_name())
        };
        CodeLocation {
            address,
            function: name.or_else(|| symbol(place.module.as_ref()?)),
            source: place.position(depth).filter(|position| position.line != 0).cloned(),
            module: place.module,
            inline_depth: None,
            stand_in: None,
        }
    }

    pub(super) fn explain_unresolved(&self, spec: &LocationSpec) -> Error {
        let unresolved =
            |message: String, suggestions: Vec<String>| Error::Unresolved { message, suggestions };
        // The system's libraries would fill the suggestions with their private names.
        let own: Vec<_> = self.target.modules.iter().filter(|loaded| !loaded.is_system()).collect();
        let Some(first) = own.first() else {
            return unresolved("No symbol table is loaded.  Use the \"file\" command.".into(), Vec::new());
        };
        let hint = match first.module.debug_file() {
            Some(_) => String::new(),
            None if first.module.has_warned() => {
                format!("\nNo debug information could be read for {}.", first.path.display())
            }
            None => format!("\n{} has no debug information. Build it with -g.", first.path.display()),
        };
        let (LocationSpec::Function { file, .. }
        | LocationSpec::Line { file, .. }
        | LocationSpec::Regex { file, .. }) = spec
        else {
            return unresolved(format!("No code at {spec}."), Vec::new());
        };
        if let Some(file) = file
            && own.iter().all(|loaded| loaded.module.find_source_files(Path::new(file)).is_empty())
        {
            return unresolved(
                format!("No source file named {file}.{hint}"),
                similar_files(&own, Path::new(file)),
            );
        }
        let within = file.as_ref().map(|file| format!(" in \"{file}\"")).unwrap_or_default();
        match spec {
            LocationSpec::Function { name, .. } => {
                let near =
                    own.iter().flat_map(|loaded| loaded.module.similar_names(name, &[NameKind::Function]));
                let near = near.flatten().filter(|near| near != name).take(MOST_SUGGESTIONS).collect();
                unresolved(format!("Function \"{name}\" not defined{within}.{hint}"), near)
            }
            LocationSpec::Line { line, .. } => {
                let file = file.as_deref().unwrap_or_default();
                unresolved(
                    format!("No line {line} in file \"{file}\": no code was compiled from there on."),
                    Vec::new(),
                )
            }
            _ => unresolved(format!("No function matches {spec}."), Vec::new()),
        }
    }
}

const MOST_SUGGESTIONS: usize = 5;

/// Searches the modules that are likely to hold a location. With `thorough`, if they do not, it searches
/// the rest: the private names and the lines of system libraries.
pub(super) fn find_in(
    spec: &LocationSpec,
    modules: &[LoadedModule],
    thorough: bool,
) -> Result<Vec<CodeLocation>> {
    let (likely, unlikely): (Vec<_>, Vec<_>) = modules.iter().partition(|loaded| match spec {
        LocationSpec::Function { name, .. } => loaded.module.may_define(name),
        _ => !loaded.is_system(),
    });
    let mut found = Vec::new();
    for group in [likely, unlikely].into_iter().take(if thorough { 2 } else { 1 }) {
        for loaded in group {
            found.extend(
                find_in_module(spec, loaded)?.into_iter().map(|one| CodeLocation::found(loaded, one)),
            );
        }
        if !found.is_empty() {
            break;
        }
    }
    if let LocationSpec::Line { .. } = spec {
        let nearest = nearest_line(&found);
        found.retain(|location| location.source.as_ref().map(|position| position.line) == nearest);
    }
    found.sort_by_key(|location| location.address);
    found.dedup_by_key(|location| location.address);
    Ok(found)
}

pub(super) fn nearest_line<'a>(locations: impl IntoIterator<Item = &'a CodeLocation>) -> Option<u32> {
    locations.into_iter().filter_map(|location| Some(location.source.as_ref()?.line)).min()
}

pub(super) fn compile_regex(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| Error::Other(format!("Invalid regular expression: {error}")))
}

fn find_in_module(spec: &LocationSpec, loaded: &LoadedModule) -> Result<Vec<scry_symbols::CodeLocation>> {
    let module = &loaded.module;
    let (mut found, file) = match spec {
        LocationSpec::Function { name, file } => (module.find_functions(name)?, file),
        LocationSpec::Regex { pattern, file } => {
            let regex = compile_regex(pattern)?;
            (module.find_functions_matching(&|name| regex.is_match(name))?, file)
        }
        LocationSpec::Line { file: Some(file), line } => {
            return Ok(
                module.find_line_avoiding(Path::new(file), *line, &|function| cleanup_code(module, function))
            );
        }
        _ => return Ok(Vec::new()),
    };
    if let Some(file) = file.as_ref().filter(|_| !found.is_empty()) {
        let files = module.find_source_files(Path::new(file));
        found.retain(|one| {
            one.position.as_ref().is_some_and(|at| files.iter().any(|file| file.path == at.file.path))
        });
    }
    Ok(found)
}

/// Files of the same name in other folders, or with a name that is a slip away.
fn similar_files(modules: &[&LoadedModule], wanted: &Path) -> Vec<String> {
    let wanted = wanted.file_name().unwrap_or_default().to_string_lossy();
    let files = modules.iter().flat_map(|loaded| loaded.module.source_files());
    let scored = files.map(|file| {
        let distance = strsim::osa_distance(&wanted, &file.base_name().to_string_lossy());
        (distance, file.name.display().to_string())
    });
    let near: std::collections::BTreeSet<_> = scored.filter(|(distance, _)| *distance <= 2).collect();
    near.into_iter().take(MOST_SUGGESTIONS).map(|(_, name)| name).collect()
}
