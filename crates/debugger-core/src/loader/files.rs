//! Finds the file, on this machine, behind something that a process has mapped.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use scry_symbols::{Module, SymbolFolders};
use scry_target_api::{Error as TargetError, LoadAddress};

use crate::target::{LoadedModule, Role};
use crate::{Debugger, Error, Event, Result};

/// Real ones take two or three pages.
const LARGEST_VDSO: u64 = 1 << 20;

const CANCELLED: &str =
    "Some libraries have no symbols, since their download was cancelled.  \"sharedlibrary\" fetches them.";

/// What [`Debugger::matches_memory`] found wrong with `module`.
pub(super) fn difference(module: &Module) -> &'static str {
    if module.build_id().is_some() { "their build ids differ" } else { "their headers differ" }
}

impl Debugger {
    /// Opens a file, or reuses it with its indexes if it has not changed since it was opened.
    pub(crate) fn open_module(&mut self, path: &Path) -> Result<Arc<Module>> {
        if let Some(module) = self.loader.opened.get(path).filter(|module| !module.has_changed_on_disk()) {
            let options = &self.settings.symbols;
            let other = options.architecture.and_then(|arch| module.other_slice(arch, None, options));
            return Ok(other.unwrap_or_else(|| module.clone()));
        }
        let module = Module::open(path, &self.settings.symbols)?;
        self.loader.opened.insert(path.to_owned(), module.clone());
        Ok(module)
    }

    pub(super) fn open_process_executable(&mut self) -> Result<Arc<Module>> {
        let (backend, pid) = self.target.link()?;
        let path = backend.executable_path(pid)?;
        let local = match self.in_sysroot(&path) {
            Some(local) => local,
            None => self.target.link()?.0.local_file(pid, &path, None)?,
        };
        let module = self.open_module(&local)?;
        match module.build_id().and_then(|id| self.settings.symbols.binary_in_folders(id)) {
            Some(unstripped) => self.open_module(&unstripped),
            None => Ok(module),
        }
    }

    /// A library that cannot be found is worth a warning only: its frames will have no names.
    pub(super) fn open_library(&mut self, path: &Path, bias: u64, role: Role) -> Option<LoadedModule> {
        match self.find_library(path, bias) {
            Ok(module) => Some(LoadedModule { module, bias, path: path.into(), link_map: None, role }),
            Err(Error::Target(TargetError::Cancelled)) => {
                // Every further library fails alike.
                if !self.events.iter().any(|event| matches!(event, Event::Warning(text) if text == CANCELLED))
                {
                    self.warn(CANCELLED);
                }
                None
            }
            Err(error) => {
                self.warn(format!("No symbols for {}: {error}", path.display()));
                None
            }
        }
    }

    fn find_library(&mut self, path: &Path, bias: u64) -> Result<Arc<Module>> {
        // An app has hundreds of libraries, and with its id each is found in the cache without being opened.
        let wants_id =
            !self.settings.symbols.symbol_folders.paths().is_empty() || self.loader.android.is_some();
        let id = wants_id.then(|| self.loaded_build_id(bias)).flatten();
        let by_id = id.as_ref().and_then(|id| self.settings.symbols.binary_in_folders(id));
        let searched =
            self.settings.solib_search_path.iter().filter_map(|folder| Some(folder.join(path.file_name()?)));
        let named: Vec<PathBuf> = by_id.into_iter().chain(self.in_sysroot(path)).chain(searched).collect();
        for candidate in named {
            // The user vouches for these, unless their build ids prove them wrong.
            if let Ok(module) = self.open_module(&candidate)
                && self.matches_memory(&module, bias) != Some(false)
            {
                return Ok(module);
            }
        }
        if path.is_absolute()
            && let Ok(module) = self.open_module(path)
            && self.matches_memory(&module, bias) == Some(true)
        {
            return Ok(module);
        }
        let (backend, pid) = self.target.link()?;
        let local = backend.local_file(pid, path, id.as_deref())?;
        let module = self.open_module(&local)?;
        if self.matches_memory(&module, bias) == Some(false) {
            let reason = difference(&module);
            return Err(Error::Other(format!("the file is not the one that the program loaded: {reason}.")));
        }
        Ok(module)
    }

    /// The build id of a library, whose first page is mapped at its bias.
    fn loaded_build_id(&mut self, bias: u64) -> Option<Vec<u8>> {
        SymbolFolders::build_id(&self.target.mapped_bytes(LoadAddress(bias), SymbolFolders::START_SIZE)?)
    }

    fn in_sysroot(&self, path: &Path) -> Option<PathBuf> {
        let sysroot = self.settings.sysroot.as_ref()?;
        Some(path.strip_prefix("/").map_or_else(|_| path.to_owned(), |inside| sysroot.join(inside)))
    }

    /// Whether the process has this file where it should be, if that can be told. Only a build id proves it.
    pub(super) fn matches_memory(&mut self, module: &Module, bias: u64) -> Option<bool> {
        let Some(note) = module.section_data(".note.gnu.build-id") else {
            let is_mapped_whole = module.dynamic_segment().is_some() || !self.target.is_live();
            let first = module.segments().first().filter(|it| it.file_offset == 0 && is_mapped_whole)?;
            let start =
                self.target.mapped_bytes(first.range.start.loaded(bias), SymbolFolders::START_SIZE)?;
            return module.differs_from(&start).then_some(false);
        };
        let mapped = self.target.mapped_bytes(note.address.loaded(bias), note.bytes.len())?;
        (mapped.len() == note.bytes.len()).then(|| mapped == note.bytes)
    }

    /// The vDSO has no file, but is mapped whole, up to the section headers at its end.
    pub(super) fn open_vdso(&mut self, address: LoadAddress) -> Result<LoadedModule> {
        let word = self.target.arch()?.pointer_size() as u64;
        let e_shoff = self.target.read_pointer(address + 24 + 2 * word)?;
        let e_shentsize = self.target.read_integer(address + 34 + 3 * word, 2)?;
        let e_shnum = self.target.read_integer(address + 36 + 3 * word, 2)?;
        let mut bytes = vec![0; e_shoff.saturating_add(e_shentsize * e_shnum).min(LARGEST_VDSO) as usize];
        self.target.read_exact(address, &mut bytes)?;
        let path = Path::new("[vdso]");
        let module = Module::from_bytes(path, bytes, &self.settings.symbols)?;
        let bias = address.0.wrapping_sub(module.extent().start.0);
        Ok(LoadedModule { module, bias, path: path.into(), link_map: None, role: Role::Vdso })
    }
}
