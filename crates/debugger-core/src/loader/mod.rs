//! Finds the executable and its libraries in a process, and follows them as they come and go.
//!
//! Each [`Kind`] of loader has a file, with a method that starts it in a new process and one that brings
//! the modules up to date. The second is called at the loader's hook, or when the target announces a change.

mod added;
mod auxv;
mod dyld;
mod files;
mod images;
mod jit;
mod link_map;
mod overwritten;
mod reported;
mod svr4;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use scry_symbols::{Module, SymbolFolders};
use scry_target_api::{BreakpointKind, LoadAddress};

pub(crate) use self::auxv::processor_features;
use self::jit::Jit;
use self::link_map::LinkMap;
use self::reported::Reported;
use crate::android::Android;
use crate::target::{LoadedModule, Role};
use crate::{Debugger, Error, Event, Result};

/// Who knows what a process has loaded.
#[derive(Default)]
enum Kind {
    /// Nobody: the program is alone, as on bare metal.
    #[default]
    None,
    /// An ELF dynamic loader.
    Svr4(LinkMap),
    /// The target itself, or dyld.
    Reported(Reported),
}

#[derive(Default)]
pub(crate) struct Loader {
    /// The program that the user named. After an exec the executable is another.
    pub(crate) program: Option<PathBuf>,
    /// Where the dynamic loader announces changes.
    pub(crate) hook: Option<LoadAddress>,
    kind: Kind,
    /// `None` unless the program is for Android.
    pub(crate) android: Option<Android>,
    jit: Jit,
    dyld: dyld::Dyld,
    /// The files opened so far, whose indexes a later run can reuse.
    opened: HashMap<PathBuf, Arc<Module>>,
}

impl Loader {
    /// Whether [`Debugger::pass_hook`] is to hear of a thread that comes to `address`.
    pub(crate) fn has_hook_at(&self, address: LoadAddress) -> bool {
        self.hook == Some(address) || self.awaited_entry() == Some(address) || self.jit.has_trap_at(address)
    }

    fn awaited_entry(&self) -> Option<LoadAddress> {
        self.android.as_ref()?.awaited_entry
    }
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
        self.remove_modules(|loaded| loaded.role != Role::Added || module.is_none());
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
        self.drop_jit_interfaces(None);
        self.remove_modules(|loaded| !matches!(loaded.role, Role::Executable | Role::Added));
        self.stop_awaiting_entry();
        self.loader.android = None;
        // A build since the last run may have changed what is in them.
        let folders = &mut self.settings.symbols.symbol_folders;
        *folders = SymbolFolders::new(folders.paths().to_vec());
        (self.loader.kind, self.loader.dyld) = Default::default();
        self.target.modules.unread.clear();
        if let Some(hook) = self.loader.hook.take() {
            self.release_trap(hook, BreakpointKind::Software);
        }
        if !self.start_reported()? {
            self.start_svr4()?;
        }
        self.update_libraries();
        self.find_jit_interfaces(self.target.modules.executable().cloned().as_slice());
        Ok(())
    }

    /// Acts on a thread's coming to one of the loader's hooks.
    pub(crate) fn pass_hook(&mut self, address: LoadAddress) -> Changes {
        if self.loader.jit.has_trap_at(address) {
            self.follow_generated_code();
        }
        if self.loader.awaited_entry() == Some(address) {
            self.stop_awaiting_entry();
        }
        let changes =
            if self.loader.hook == Some(address) { self.update_libraries() } else { Changes::default() };
        self.watch_generated_code();
        changes
    }

    fn stop_awaiting_entry(&mut self) {
        if let Some(entry) = self.loader.android.as_mut().and_then(|android| android.awaited_entry.take()) {
            self.release_trap(entry, BreakpointKind::Software);
        }
    }

    /// Looks again for the libraries that have no file, as after a download was cancelled.
    pub fn find_missing_libraries(&mut self) -> Result<()> {
        if self.target.process.is_none() || self.is_running() {
            return Ok(());
        }
        let needs_loader =
            self.target.modules.executable().is_none_or(|it| it.module.interpreter().is_some());
        match &mut self.loader.kind {
            Kind::None if needs_loader => self.locate_modules()?,
            Kind::Svr4(link_map) => {
                link_map.start_over();
                self.update_libraries();
            }
            _ => self.retry_unread_modules()?,
        }
        Ok(())
    }

    /// Chooses the folders in which files are found by build id, and reads the program's files afresh.
    pub fn set_symbol_folders(&mut self, folders: Vec<PathBuf>) -> Result<()> {
        if self.is_running() {
            return Err(Error::Running);
        }
        self.settings.symbols.symbol_folders = SymbolFolders::new(folders);
        self.loader.opened.clear();
        match self.loader.program.clone() {
            Some(program) => self.load_program(&program),
            None if self.target.process.is_none() => Ok(()),
            None => {
                self.hold_breakpoints();
                self.set_executable(None);
                self.locate_modules()
            }
        }
    }

    /// Brings the libraries up to date with the loader's list.
    pub(crate) fn update_libraries(&mut self) -> Changes {
        match &mut self.loader.kind {
            Kind::None => Changes::default(),
            Kind::Svr4(link_map) => {
                let update = link_map.update(&mut self.target);
                self.apply_link_map(update)
            }
            Kind::Reported(_) => self.update_reported(),
        }
    }

    /// Whether the dynamic loader has relocated the program, so that its functions can be called.
    pub(crate) fn is_linked(&self) -> bool {
        match self.loader.kind {
            Kind::None => false,
            Kind::Svr4(_) if self.loader.awaited_entry().is_some() => false,
            Kind::Svr4(_) => self.target.modules.executable().is_some_and(|loaded| loaded.link_map.is_some()),
            Kind::Reported(_) => true,
        }
    }

    /// Has `update_libraries` called whenever a thread comes to `hook`.
    fn set_loader_hook(&mut self, hook: LoadAddress) -> Result<()> {
        if self.target.is_live() {
            self.acquire_trap(hook, BreakpointKind::Software)?;
            self.loader.hook = Some(hook);
        }
        Ok(())
    }

    /// Asks the target for the executable, if the user named none.
    fn ensure_executable(&mut self) {
        if self.target.modules.executable().is_none() {
            match self.open_process_executable() {
                Ok(module) => self.set_executable(Some(module)),
                Err(error) => self.warn(format!("The executable is not known, so use \"file\": {error}")),
            }
        }
    }

    /// Moves the executable, with its breakpoints, to `bias` from where it was linked.
    fn place_executable(&mut self, bias: u64) -> Option<LoadedModule> {
        let old = self.target.modules.remove(|loaded| loaded.role == Role::Executable).pop()?;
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
            if loaded.is_library() {
                self.events.push(Event::ModuleLoaded(loaded.info()));
            }
        }
        self.modules_changed();
        self.bind_breakpoints(&added);
        self.find_jit_interfaces(&added.into_iter().filter(LoadedModule::is_library).collect::<Vec<_>>());
    }

    fn remove_modules(&mut self, unwanted: impl Fn(&LoadedModule) -> bool) -> Vec<LoadedModule> {
        let removed = self.target.modules.remove(unwanted);
        if !removed.is_empty() {
            let libraries = removed.iter().filter(|loaded| loaded.is_library());
            self.events.extend(libraries.map(|loaded| Event::ModuleUnloaded(loaded.info())));
            self.modules_changed();
            if let Err(error) = self.reset_conditions() {
                self.warn(error);
            }
            self.unbind_breakpoints(&removed);
            self.drop_jit_interfaces(Some(&removed));
            self.drop_alarms();
        }
        removed
    }

    fn modules_changed(&mut self) {
        self.target.forget_state();
        self.run.exits.mark_stale();
    }
}

/// The name of a file that the user gave, which must outlast a change of directory.
pub(crate) fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|error| Error::Other(format!("{}: {error}", path.display())))
}
