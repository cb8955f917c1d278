//! Finds the executable and its libraries in a process, and follows them as they come and go.

mod auxv;
mod files;
mod link_map;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use scry_symbols::Module;
use scry_target_api::{BreakpointKind, LoadAddress};

use self::auxv::Auxv;
use self::link_map::{Entry, LinkMap, Update};
use crate::target::{LoadedModule, Role};
use crate::{Debugger, Event, Result};

/// The empty function that a dynamic loader calls around each change to its list.
const HOOKS: [&str; 2] = ["_dl_debug_state", "r_debug_state"];

#[derive(Default)]
pub(crate) struct Loader {
    /// The program that the user named. After an exec the executable is another.
    pub(crate) program: Option<PathBuf>,
    /// Where the dynamic loader announces changes.
    pub(crate) hook: Option<LoadAddress>,
    link_map: Option<LinkMap>,
    /// The files opened so far, whose indexes a later run can reuse.
    opened: HashMap<PathBuf, Arc<Module>>,
}

/// Libraries that came or went.
#[derive(Default)]
pub(crate) struct Changes {
    pub(crate) added: Vec<LoadedModule>,
    pub(crate) removed: Vec<LoadedModule>,
}

impl Debugger {
    /// Replaces the executable, unless it is this one already.
    pub(crate) fn set_executable(&mut self, module: Option<Arc<Module>>) {
        let current = self.target.modules.executable().map(|loaded| Arc::as_ptr(&loaded.module));
        if current == module.as_ref().map(Arc::as_ptr) {
            return;
        }
        self.remove_modules(|_| true);
        let executable = module.map(|module| {
            let path = module.path().into();
            LoadedModule { module, bias: 0, path, link_map: None, role: Role::Executable }
        });
        self.add_modules(executable.into_iter().collect());
    }

    /// Finds everything that is mapped in a process that is new, or runs a new program.
    pub(crate) fn locate_modules(&mut self) -> Result<()> {
        // Addresses are about to change, so nothing is inserted until they are right.
        self.hold_breakpoints();
        let located = self.locate_initial_modules();
        self.release_breakpoints();
        located
    }

    fn locate_initial_modules(&mut self) -> Result<()> {
        self.remove_modules(|loaded| loaded.role != Role::Executable);
        self.loader.link_map = None;
        if let Some(hook) = self.loader.hook.take() {
            self.release_trap(hook, BreakpointKind::Software);
        }
        let auxv = Auxv::read(&mut self.target)?;
        if self.target.modules.executable().is_none() {
            match self.open_process_executable() {
                Ok(module) => self.set_executable(Some(module)),
                Err(error) => self.warn(format!("The executable is not known, so use \"file\": {error}")),
            }
        }
        let Some(executable) = self.relocate_executable(auxv.entry) else { return Ok(()) };
        if self.matches_memory(&executable.module, executable.bias) == Some(false) {
            let path = executable.path.display();
            self.warn(format!("{path} is not the program that this process runs: their build ids differ."));
        }
        let interpreter = executable.module.interpreter().zip(auxv.interpreter);
        let interpreter =
            interpreter.and_then(|(path, base)| self.open_library(path, base.0, Role::Interpreter));
        let vdso = auxv.vdso.and_then(|address| self.open_vdso(address).ok());
        // A static program has the loader inside it, for dlopen.
        let loader = interpreter.clone().unwrap_or(executable);
        self.add_modules(interpreter.into_iter().chain(vdso).collect());

        let find = |name: &str| {
            let exported = loader.module.exported_symbol(name);
            let symbol = exported.or_else(|| loader.module.symbols_named(name).into_iter().next())?;
            Some(symbol.address.loaded(loader.bias))
        };
        self.loader.link_map = find("_r_debug").map(LinkMap::new);
        if self.target.is_live()
            && let Some(hook) = HOOKS.into_iter().find_map(find)
        {
            self.acquire_trap(hook, BreakpointKind::Software)?;
            self.loader.hook = Some(hook);
        }
        self.update_libraries();
        Ok(())
    }

    /// Brings the libraries up to date with the loader's list. A damaged list is worth a warning only.
    pub(crate) fn update_libraries(&mut self) -> Changes {
        let Some(link_map) = &mut self.loader.link_map else { return Changes::default() };
        let Update { entries, whole, damage } = link_map.update(&mut self.target);
        let mut changes = Changes::default();
        if let Some(error) = damage {
            self.warn(format!("The list of shared libraries is damaged: {error}"));
        } else if whole {
            let listed: HashSet<_> = entries.iter().map(|entry| (Some(entry.address), entry.bias)).collect();
            changes.removed = self.remove_modules(|loaded| {
                loaded.role == Role::Library && !listed.contains(&(loaded.link_map, loaded.bias))
            });
        }
        changes.added = entries.iter().filter_map(|entry| self.open_entry(entry)).collect();
        self.add_modules(changes.added.clone());
        changes
    }

    /// Whether the dynamic loader has relocated the program, so that its functions can be called.
    pub(crate) fn is_linked(&self) -> bool {
        self.target.modules.executable().is_some_and(|loaded| loaded.link_map.is_some())
    }

    /// The module for an entry of the loader's list, unless it is known already or cannot be found.
    fn open_entry(&mut self, entry: &Entry) -> Option<LoadedModule> {
        let within = if entry.path == Path::new("") { self.target.entry_point()? } else { entry.dynamic };
        if self.target.modules.set_link_map(within, entry.address) || !entry.names_a_file() {
            return None;
        }
        let loaded = self.open_library(&entry.path, entry.bias, Role::Library)?;
        Some(LoadedModule { link_map: Some(entry.address), ..loaded })
    }

    fn relocate_executable(&mut self, entry: Option<LoadAddress>) -> Option<LoadedModule> {
        let old = self.target.modules.remove(|loaded| loaded.role == Role::Executable).pop()?;
        let moved = entry.filter(|_| old.module.is_position_independent());
        let bias = moved.map_or(0, |entry| entry.0.wrapping_sub(old.module.entry().0));
        let new = LoadedModule { bias, link_map: None, ..old.clone() };
        self.target.modules.add(new.clone());
        self.modules_changed();
        self.move_breakpoints(&old, &new);
        Some(new)
    }

    fn add_modules(&mut self, added: Vec<LoadedModule>) {
        if added.is_empty() {
            return;
        }
        for loaded in &added {
            self.target.modules.add(loaded.clone());
            if loaded.role != Role::Executable {
                self.events.push(Event::ModuleLoaded(loaded.info()));
            }
        }
        self.modules_changed();
        self.bind_breakpoints(&added);
    }

    fn remove_modules(&mut self, unwanted: impl Fn(&LoadedModule) -> bool) -> Vec<LoadedModule> {
        let removed = self.target.modules.remove(unwanted);
        if !removed.is_empty() {
            let libraries = removed.iter().filter(|loaded| loaded.role != Role::Executable);
            self.events.extend(libraries.map(|loaded| Event::ModuleUnloaded(loaded.info())));
            self.modules_changed();
            if let Err(error) = self.reset_conditions() {
                self.warn(error);
            }
            self.unbind_breakpoints(&removed);
        }
        removed
    }

    fn modules_changed(&mut self) {
        self.target.forget_state();
        self.run.exits.mark_stale();
    }
}
