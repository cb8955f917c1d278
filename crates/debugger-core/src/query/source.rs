//! Finding and reading source files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::SystemTime;

use scry_symbols::SourceFile;

use crate::target::LoadedModule;
use crate::{Debugger, Error, Result};

/// Larger files are not read.
const MAX_SOURCE_BYTES: u64 = 256 << 20;

/// Where to look for sources that are not where they were compiled.
#[derive(Clone, Debug, Default)]
pub struct SourceSettings {
    /// Folders to look in, in order.
    pub directories: Vec<PathBuf>,
    /// Starts of paths, and what to put in their place. The first that matches applies.
    pub substitutions: Vec<(PathBuf, PathBuf)>,
}

impl SourceSettings {
    /// The places where `file` may be, most likely first.
    fn candidates(&self, file: &SourceFile) -> Vec<PathBuf> {
        let rule = self.substitutions.iter().find_map(|(from, to)| Some(to.join(file.path_after(from)?)));
        let recorded = rule.unwrap_or_else(|| file.path.clone());
        let relative = file.name.strip_prefix("/").unwrap_or(&file.name);
        let mut places: Vec<_> = self.directories.iter().map(|directory| directory.join(relative)).collect();
        places.extend([without_parent_steps(&recorded), recorded].into_iter().rev());
        places.extend(self.directories.iter().map(|directory| directory.join(file.base_name())));
        places
    }
}

/// `a/b/../c` as `a/c`, for when `a/b` was a build folder that is gone.
fn without_parent_steps(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == std::path::Component::ParentDir && plain.file_name().is_some() {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}

/// The text of a source file.
#[derive(Debug)]
pub struct SourceText {
    /// Where it was found.
    pub path: PathBuf,
    /// When it was last changed.
    pub modified: Option<SystemTime>,
    /// Whether it was changed after the code was built.
    is_newer_than_code: bool,
    /// Empty unless there was a checksum to compare them with.
    digests: Vec<[u8; 16]>,
    lines: Vec<Box<str>>,
}

impl SourceText {
    /// Why its lines may not be those that were compiled as `file`. A checksum overrules the times.
    pub fn doubt(&self, file: &SourceFile) -> Option<String> {
        let Some(compiled) = file.md5.filter(|_| !self.digests.is_empty()) else {
            return self.is_newer_than_code.then(|| "Source file is more recent than executable.".into());
        };
        let path = self.path.display();
        (!self.digests.contains(&compiled))
            .then(|| format!("Source file {path} is not the one that was compiled: their checksums differ."))
    }

    /// The line with this number, counted from 1, without its line ending.
    pub fn line(&self, number: u32) -> Option<&str> {
        Some(self.lines.get(number.checked_sub(1)? as usize)?)
    }

    /// How many lines it has.
    pub fn line_count(&self) -> u32 {
        self.lines.len() as u32
    }
}

#[derive(Default)]
pub(crate) struct SourceCache {
    texts: HashMap<PathBuf, Arc<SourceText>>,
    /// What was found by the slow ways, by recorded path. Failures are kept too.
    fetched: HashMap<PathBuf, Option<PathBuf>>,
}

impl Debugger {
    /// Where a source file is on this machine.
    pub fn locate_source(&mut self, file: &SourceFile) -> Option<PathBuf> {
        let places = self.settings.sources.candidates(file);
        // The working directory is only a guess, which must not pass the user's `list.c` off as a library's.
        let guesses = [file.name.as_path(), file.base_name()].into_iter().filter(|guess| guess.is_file());
        let is_executables =
            || self.target.modules.executable().is_some_and(|loaded| has_source(loaded, file));
        let found = match places.iter().find_map(|place| file.find_at(place)) {
            Some(found) => Some(found),
            None => guesses
                .take(1)
                .find(|_| !file.path.starts_with("/rustc") && is_executables())
                .map(Path::to_owned),
        };
        if let Some(found) = found {
            return std::path::absolute(found).ok();
        }
        if !self.sources.fetched.contains_key(&file.path) {
            let download = || {
                self.settings
                    .symbols
                    .debuginfod
                    .as_ref()
                    .and_then(|_| self.owner(file)?.module.fetch_source(file))
            };
            let fetched = rust_library_source(&file.path).or_else(download);
            self.sources.fetched.insert(file.path.clone(), fetched);
        }
        self.sources.fetched[&file.path].clone()
    }

    /// The path that the compiler recorded for a file which an editor names by where it is now.
    pub(crate) fn recorded_path(&self, path: &Path) -> PathBuf {
        let mut rules = self.settings.sources.substitutions.iter();
        let recorded = rules.find_map(|(from, to)| Some(from.join(path.strip_prefix(to).ok()?)));
        let is_known = || {
            self.target
                .modules
                .iter()
                .any(|loaded| !loaded.is_system() && !loaded.module.find_source_files(path).is_empty())
        };
        recorded.filter(|_| !is_known()).unwrap_or_else(|| path.to_owned())
    }

    /// A source file's text as it is now.
    pub fn source_text(&mut self, file: &SourceFile) -> Result<Arc<SourceText>> {
        let failed =
            |reason: &dyn std::fmt::Display| Error::Other(format!("{}: {reason}.", file.name.display()));
        let path = self.locate_source(file).ok_or_else(|| failed(&"No such file or directory"))?;
        let metadata = path.metadata().map_err(|error| failed(&error.kind()))?;
        let modified = metadata.modified().ok();
        if let Some(text) = self.sources.texts.get(&path).filter(|text| text.modified == modified) {
            return Ok(text.clone());
        }
        if metadata.len() > MAX_SOURCE_BYTES {
            return Err(failed(&format_args!("larger than the limit of {} MiB", MAX_SOURCE_BYTES >> 20)));
        }
        let bytes = std::fs::read(&path).map_err(|error| failed(&error.kind()))?;
        // Compilers count a lone carriage return as the end of a line too.
        let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n");
        let lines = text.lines().map(Box::from).collect();
        let digests = if file.md5.is_some() { digests(&bytes, text) } else { Vec::new() };
        let is_newer = |loaded: &LoadedModule| {
            loaded
                .module
                .path()
                .metadata()
                .and_then(|built| built.modified())
                .is_ok_and(|built| Some(built) < modified)
        };
        let is_newer_than_code = !self.sources.fetched.contains_key(&file.path)
            && self
                .target
                .modules
                .iter()
                .any(|loaded| !loaded.is_system() && is_newer(loaded) && has_source(loaded, file));
        let text = Arc::new(SourceText { path: path.clone(), modified, is_newer_than_code, digests, lines });
        self.sources.texts.insert(path, text.clone());
        Ok(text)
    }

    /// The source files whose paths end in the components of `name`.
    pub fn find_source_files(&self, name: &Path) -> Vec<Arc<SourceFile>> {
        let mut files =
            self.search_own_first(|loaded| Ok(loaded.module.find_source_files(name))).unwrap_or_default();
        files.sort_by_cached_key(|file| without_parent_steps(&file.path));
        files.dedup_by_key(|file| without_parent_steps(&file.path));
        files
    }

    /// Each module's path, with its source files. The system's libraries are left out.
    pub fn source_files(&self) -> Vec<(Arc<Path>, Vec<Arc<SourceFile>>)> {
        let own = self.target.modules.iter().filter(|loaded| !loaded.is_system());
        own.map(|loaded| (loaded.path.clone(), loaded.module.source_files())).collect()
    }

    fn owner(&self, file: &SourceFile) -> Option<&LoadedModule> {
        self.target.modules.iter().find(|loaded| has_source(loaded, file))
    }
}

/// A file's MD5 digest, and those that it may have had before a checkout or an editor changed its line endings.
fn digests(bytes: &[u8], text: String) -> Vec<[u8; 16]> {
    let tidy = text.trim_end().to_owned() + "\n";
    let forms = [text.replace('\n', "\r\n"), tidy.replace('\n', "\r\n"), text, tidy];
    forms.iter().map(md5::compute).chain([md5::compute(bytes)]).map(|digest| digest.0).collect()
}

fn has_source(loaded: &LoadedModule, file: &SourceFile) -> bool {
    !loaded.module.find_source_files(&file.path).is_empty()
}

/// The standard library is recorded as `/rustc/COMMIT/library/...`. Only that commit's toolchain will do.
fn rust_library_source(recorded: &Path) -> Option<PathBuf> {
    let mut components = recorded.strip_prefix("/rustc").ok()?.iter();
    let commit = components.next()?.to_str()?;
    let rustup = std::env::var_os("RUSTUP_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".rustup")));
    let installed = rustup.and_then(|rustup| rustup.join("toolchains").read_dir().ok()).into_iter().flatten();
    let toolchains = installed
        .filter_map(|entry| Some(entry.ok()?.path()))
        .chain(["/usr", "/usr/local"].map(PathBuf::from));
    toolchains.into_iter().find_map(|toolchain| {
        let source = Some(toolchain.join("lib/rustlib/src/rust").join(components.as_path()))
            .filter(|path| path.is_file())?;
        let version = Command::new(toolchain.join("bin/rustc")).arg("-vV").output().ok()?;
        String::from_utf8_lossy(&version.stdout).contains(commit).then_some(source)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn substitutions_match_whole_components() {
        let settings = SourceSettings {
            directories: vec!["/extra".into()],
            substitutions: vec![("/bui".into(), "/wrong".into()), ("/build".into(), "/moved".into())],
        };
        let file = SourceFile { name: "../src/a.c".into(), path: "/build/out/../src/a.c".into(), md5: None };
        let expected = ["/extra/../src/a.c", "/moved/out/../src/a.c", "/moved/src/a.c", "/extra/a.c"];
        assert_eq!(settings.candidates(&file), expected.map(PathBuf::from));
    }
}
