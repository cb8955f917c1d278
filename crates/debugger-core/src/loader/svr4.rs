//! The dynamic loaders of ELF systems, which keep a list of libraries in the process's memory.

use std::collections::HashSet;
use std::path::Path;

use scry_symbols::Module;
use scry_target_api::{BreakpointKind, LoadAddress, Os};

use super::auxv::Auxv;
use super::files::difference;
use super::link_map::{Entry, LinkMap, Update};
use super::{Changes, Kind};
use crate::android::{Android, LINKER_PREFIX};
use crate::target::{LoadedModule, Role};
use crate::{Debugger, Result};

/// The empty function that a dynamic loader calls around each change to its list.
const HOOKS: [&str; 3] = ["_dl_debug_state", "r_debug_state", "rtld_db_dlactivity"];

fn executable_bias(module: &Module, auxv: &Auxv) -> u64 {
    let moved = auxv.entry.filter(|_| module.is_position_independent());
    // The entry point of Thumb code has its lowest bit set, which no bias has.
    moved.map_or(0, |entry| entry.0.wrapping_sub(module.entry().0) & !1)
}

/// Whether two builds have their code and data alike, as when one only adds debug information.
fn has_same_layout(a: &Module, b: &Module) -> bool {
    [".text", ".rodata", ".data"].into_iter().all(|name| {
        let [a, b] = [a, b].map(|module| module.section_data(name).map(|it| (it.address, it.bytes)));
        a == b
    })
}

impl Debugger {
    /// Finds the executable, the dynamic loader and its list. A program with no list keeps [`Kind::None`].
    pub(super) fn start_svr4(&mut self) -> Result<()> {
        let auxv = Auxv::read(&mut self.target)?;
        self.ensure_executable();
        self.replace_wrong_executable(&auxv);
        let bias =
            self.target.modules.executable().map_or(0, |loaded| executable_bias(&loaded.module, &auxv));
        let Some(executable) = self.place_executable(bias) else { return Ok(()) };
        if let Some(reason) = self.mismatch(&executable, &auxv) {
            let path = executable.path.display();
            self.warn(format!("{path} is not the program that this process runs: {reason}."));
        }
        self.loader.android = crate::android::is_for_android(&executable.module).then(Android::default);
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
        if self.loader.android.is_some() {
            let find = |name: &str| find(name).or_else(|| find(&format!("{LINKER_PREFIX}{name}")));
            return self.start_bionic(find("_r_debug"), HOOKS.into_iter().rev().find_map(find));
        }
        self.loader.kind = find("_r_debug").map(LinkMap::new).map_or(Kind::None, Kind::Svr4);
        HOOKS.into_iter().find_map(find).map_or(Ok(()), |hook| self.set_loader_hook(hook))
    }

    /// Traps at another build's addresses would corrupt a live process, so its own file is used if that can be had.
    fn replace_wrong_executable(&mut self, auxv: &Auxv) {
        let Some(named) = self.target.modules.executable().filter(|_| self.target.is_live()).cloned() else {
            return;
        };
        let differs = |this: &mut Self, module: &Module| {
            this.matches_memory(module, executable_bias(module, auxv)) == Some(false)
        };
        if differs(self, &named.module)
            && let Ok(own) = self.open_process_executable()
            && !differs(self, &own)
            && !has_same_layout(&named.module, &own)
        {
            let (path, reason) = (named.path.display(), difference(&named.module));
            self.warn(format!(
                "{path} is not the program that this process runs: {reason}. The process's own file is used."
            ));
            self.set_executable(Some(own));
        }
    }

    /// Why `executable` cannot be the process's program.
    fn mismatch(&mut self, executable: &LoadedModule, auxv: &Auxv) -> Option<&'static str> {
        const PAGE_SIZE: u64 = 4096;
        let LoadedModule { module, bias, .. } = executable;
        if self.matches_memory(module, *bias) == Some(false) {
            return Some(difference(module));
        }
        // A live target may be an emulator or a stub, which is often vague about what it runs.
        let entry = auxv.entry.filter(|_| !self.target.is_live())?;
        if module.os() != Os::Linux || self.target.arch().is_ok_and(|arch| arch != module.arch()) {
            return Some("it is for another system or processor");
        }
        let is_in_place = bias % PAGE_SIZE == 0 && entry.0 | 1 == module.entry().loaded(*bias).0 | 1;
        (!is_in_place).then_some("their entry points differ")
    }

    /// Bionic calls its list consistent after each library, long before it has relocated the program. So a
    /// program that is just starting counts as linked only once it has come to its entry.
    fn start_bionic(&mut self, r_debug: Option<LoadAddress>, hook: Option<LoadAddress>) -> Result<()> {
        let Some(link_map) = r_debug.map(LinkMap::new) else { return Ok(()) };
        if self.target.is_live()
            && link_map.is_empty(&mut self.target)?
            && let Some(entry) = self.target.entry_point()
        {
            self.acquire_trap(entry, BreakpointKind::Software)?;
            self.loader.android.get_or_insert_default().awaited_entry = Some(entry);
        }
        self.loader.kind = Kind::Svr4(link_map);
        hook.map_or(Ok(()), |hook| self.set_loader_hook(hook))
    }

    /// A damaged list is worth a warning only.
    pub(super) fn apply_link_map(&mut self, Update { entries, whole, damage }: Update) -> Changes {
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

    /// The module for an entry of the loader's list, unless it is known already or cannot be found.
    fn open_entry(&mut self, entry: &Entry) -> Option<LoadedModule> {
        let is_executable = entry.path == Path::new("") || entry.is_first && self.loader.android.is_some();
        let within = if is_executable { self.target.entry_point()? } else { entry.dynamic };
        if self.target.modules.set_link_map(within, entry.address) || !entry.names_a_file() {
            return None;
        }
        let loaded = self.open_library(&entry.path, entry.bias, Role::Library)?;
        Some(LoadedModule { link_map: Some(entry.address), ..loaded })
    }
}
