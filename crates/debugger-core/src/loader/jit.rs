//! GDB's JIT interface, through which a program describes the code that it generates.
//!
//! The program keeps a list of object files at `__jit_debug_descriptor`, and calls
//! `__jit_debug_register_code` after each change. Each object becomes a module.
//!
//! A program without the interface must not pay for it. So a large symbol table is searched for the two
//! names only once something is amiss: a breakpoint finds no place, or a frame is in no module.
//!
//! ART compiles all the time, and its list may be read at any moment. So it is read at each stop, and
//! the hook has a trap only while a breakpoint is in code that ART could free.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use scry_symbols::Module;
use scry_target_api::{Arch, BreakpointKind, Error as TargetError, LoadAddress};

use crate::target::{LoadedModule, ModuleInfo, Role};
use crate::{Debugger, Error, Result, Trigger};

const DESCRIPTOR: &str = "__jit_debug_descriptor";
const HOOK: &str = "__jit_debug_register_code";
const REGISTER: u64 = 1;
const UNREGISTER: u64 = 2;
/// The most bytes of symbols' names that are searched for the interface in each module as it loads.
const CHEAP_SEARCH: usize = 256 << 10;
const MOST_ENTRIES: usize = 1_000_000;
const LARGEST_OBJECT: u64 = 1 << 30;

#[derive(Default)]
pub(super) struct Jit {
    interfaces: Vec<Interface>,
    /// The modules that were too costly to search so far.
    unsearched: Vec<LoadedModule>,
}

struct Interface {
    owner: LoadedModule,
    descriptor: LoadAddress,
    hook: Option<LoadAddress>,
    has_trap: bool,
    /// The version of Android's extension to the descriptor, or 0.
    android: u8,
    /// The descriptor's count of changes when Android's list was last read.
    sequence: Option<u64>,
    /// By the entry's address. One that cannot be used has no module, and is warned of once.
    entries: BTreeMap<LoadAddress, (Entry, Option<LoadedModule>)>,
}

/// What an entry of the list says.
#[derive(Clone, PartialEq, Eq)]
struct Entry {
    object: Range<LoadAddress>,
    /// When Android made it. It uses both entries and their memory again.
    timestamp: u64,
}

impl Jit {
    pub(super) fn has_trap_at(&self, address: LoadAddress) -> bool {
        self.interfaces.iter().any(|interface| interface.has_trap && interface.hook == Some(address))
    }
}

impl Debugger {
    /// The objects that the program has registered for its generated code. This searches every module.
    pub fn generated_code(&mut self) -> Vec<ModuleInfo> {
        self.search_remaining_modules();
        self.target.modules.iter().filter(|loaded| loaded.role == Role::Jit).map(LoadedModule::info).collect()
    }

    /// Follows the generated code of those of these modules that have the interface.
    pub(super) fn find_jit_interfaces(&mut self, added: &[LoadedModule]) {
        for loaded in added {
            match loaded.module.mentions_symbol(DESCRIPTOR, CHEAP_SEARCH) {
                Some(true) => self.add_interface(loaded),
                Some(false) => {}
                None => self.loader.jit.unsearched.push(loaded.clone()),
            }
        }
    }

    /// Forgets the generated code of modules that have gone, or with `None` of all.
    pub(super) fn drop_jit_interfaces(&mut self, removed: Option<&[LoadedModule]>) {
        let is_gone =
            |loaded: &LoadedModule| removed.is_none_or(|all| all.iter().any(|gone| gone.is(loaded)));
        self.loader.jit.unsearched.retain(|loaded| !is_gone(loaded));
        while let Some(index) = self.loader.jit.interfaces.iter().position(|it| is_gone(&it.owner)) {
            self.set_jit_trap(index, false);
            let entries = self.loader.jit.interfaces.remove(index).entries;
            self.remove_code(entries.into_values().filter_map(|(_, loaded)| loaded));
        }
    }

    /// Searches the modules that were too costly to, and says whether that found any generated code.
    pub(crate) fn search_remaining_modules(&mut self) -> bool {
        if self.loader.jit.unsearched.is_empty() || self.target.process.is_none() {
            return false;
        }
        let before = self.target.modules.iter().len();
        for loaded in std::mem::take(&mut self.loader.jit.unsearched) {
            if loaded.module.mentions_symbol(DESCRIPTOR, usize::MAX) == Some(true) {
                self.add_interface(&loaded);
            }
        }
        self.target.modules.iter().len() != before
    }

    /// Makes sure that no breakpoint misses generated code, or outlasts it, once the program moves.
    pub(crate) fn watch_generated_code(&mut self) {
        // Until the libraries are there, a breakpoint with no place is nothing unusual.
        if !self.loader.jit.unsearched.is_empty()
            && (self.is_linked() || self.loader.hook.is_none())
            && self
                .breakpoints()
                .any(|it| matches!(it.trigger, Trigger::Code { .. }) && it.locations.is_empty())
        {
            self.search_remaining_modules();
        }
        for index in 0..self.loader.jit.interfaces.len() {
            if self.loader.jit.interfaces[index].android != 0 {
                let is_generated =
                    |address| self.target.modules.at(address).is_some_and(|it| it.role == Role::Jit);
                let wanted =
                    self.breakpoints().flat_map(|it| &it.locations).any(|it| is_generated(it.place.address));
                self.set_jit_trap(index, wanted);
            }
        }
    }

    /// Catches up, at a stop, with the lists whose changes are not announced.
    pub(crate) fn refresh_generated_code(&mut self) {
        for index in 0..self.loader.jit.interfaces.len() {
            if self.loader.jit.interfaces[index].android != 0 {
                let read = self.read_list(index);
                self.warn_of_list(read);
            }
        }
    }

    /// Takes in the change that a hook announces. With several interfaces, one may serve another's list.
    pub(super) fn follow_generated_code(&mut self) {
        for index in 0..self.loader.jit.interfaces.len() {
            let followed = self.follow_action(index);
            self.warn_of_list(followed);
        }
    }

    fn add_interface(&mut self, owner: &LoadedModule) {
        let find = |name| {
            let symbol =
                owner.module.exported_symbol(name).or_else(|| owner.module.symbols_named(name).pop());
            symbol.map(|symbol| symbol.address.loaded(owner.bias))
        };
        let Some(descriptor) = find(DESCRIPTOR) else { return };
        let (owner, hook) = (owner.clone(), find(HOOK));
        let mut magic = [0; 8];
        let _ = self.target.read_exact(descriptor + 8 + 2 * self.word_size(), &mut magic);
        let android =
            if let Some([digit @ b'1'..=b'9']) = magic.strip_prefix(b"Android") { digit - b'0' } else { 0 };
        let (index, entries) = (self.loader.jit.interfaces.len(), BTreeMap::new());
        let interface =
            Interface { owner, descriptor, hook, has_trap: false, android, sequence: None, entries };
        self.loader.jit.interfaces.push(interface);
        self.set_jit_trap(index, android == 0);
        let read = self.read_list(index);
        self.warn_of_list(read);
    }

    fn set_jit_trap(&mut self, index: usize, wanted: bool) {
        let Interface { hook: Some(hook), has_trap, .. } = self.loader.jit.interfaces[index] else { return };
        if has_trap && !wanted {
            self.release_trap(hook, BreakpointKind::Software);
        } else if wanted && !has_trap {
            if !self.target.is_live() {
                return;
            }
            if let Err(error) = self.acquire_trap(hook, BreakpointKind::Software) {
                return self.warn(format!("Generated code cannot be followed: {error}"));
            }
        }
        self.loader.jit.interfaces[index].has_trap = wanted;
    }

    fn warn_of_list(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.warn(format!("The list of generated code is damaged: {error}"));
        }
    }

    fn word_size(&self) -> u64 {
        self.target.arch().map_or(8, |arch| arch.pointer_size() as u64)
    }

    fn follow_action(&mut self, index: usize) -> Result<()> {
        let descriptor = self.loader.jit.interfaces[index].descriptor;
        let address = LoadAddress(self.target.read_pointer(descriptor + 8)?);
        match self.target.read_integer(descriptor + 4, 4)? {
            REGISTER => {
                let entry = self.read_entry(index, address)?.map(|entry| (address, entry));
                self.register_code(index, entry.into_iter().collect());
            }
            UNREGISTER => {
                let gone = self.loader.jit.interfaces[index].entries.remove(&address);
                self.remove_code(gone.and_then(|(_, loaded)| loaded));
            }
            _ => self.read_list(index)?,
        }
        Ok(())
    }

    fn read_list(&mut self, index: usize) -> Result<()> {
        let (Interface { descriptor, android, sequence, .. }, word) =
            (&self.loader.jit.interfaces[index], self.word_size());
        let (descriptor, known) = (*descriptor, *sequence);
        // Android's count follows the magic, the flags and two sizes.
        let now =
            (*android != 0).then(|| self.target.read_integer(descriptor + 28 + 2 * word, 4)).transpose()?;
        if now.is_some() && now == known {
            return Ok(());
        }
        self.loader.jit.interfaces[index].sequence = now;
        let (mut listed, mut seen) = (Vec::new(), Default::default());
        let mut address = LoadAddress(self.target.read_pointer(descriptor + 8 + word)?);
        let mut walk = || -> Result<()> {
            while address.0 != 0 {
                super::link_map::visit(&mut seen, address, MOST_ENTRIES)?;
                listed.extend(self.read_entry(index, address)?.map(|entry| (address, entry)));
                address = LoadAddress(self.target.read_pointer(address)?);
            }
            Ok(())
        };
        let walked = walk();
        let valid: FxHashSet<_> = listed.iter().map(|(address, _)| *address).collect();
        let gone =
            self.loader.jit.interfaces[index].entries.extract_if(.., |address, _| !valid.contains(address));
        let gone: Vec<_> = gone.filter_map(|(_, (_, loaded))| loaded).collect();
        self.remove_code(gone);
        // The newest entry is first in the list.
        listed.reverse();
        self.register_code(index, listed);
        walked
    }

    /// `None` for an entry that Android is changing.
    fn read_entry(&mut self, index: usize, address: LoadAddress) -> Result<Option<Entry>> {
        let (android, word) = (self.loader.jit.interfaces[index].android, self.word_size());
        // Only i386 leaves a 64-bit field unaligned.
        let size_at =
            address + if self.target.arch()? == Arch::X86 { 12 } else { (3 * word).next_multiple_of(8) };
        let start = LoadAddress(self.target.read_pointer(address + 2 * word)?);
        let object = start..start + self.target.read_integer(size_at, 8)?;
        let timestamp = if android >= 1 { self.target.read_integer(size_at + 8, 8)? } else { 0 };
        let is_changing = android >= 2 && self.target.read_integer(size_at + 16, 4)? % 2 == 1;
        // Android marks where the zygote's entries begin with one that is empty.
        Ok((!is_changing && object.start != object.end).then_some(Entry { object, timestamp }))
    }

    fn register_code(&mut self, index: usize, mut listed: Vec<(LoadAddress, Entry)>) {
        let known = &self.loader.jit.interfaces[index].entries;
        listed.retain(|(address, entry)| known.get(address).is_none_or(|(old, _)| old != entry));
        let (mut added, mut replaced) = (Vec::new(), Vec::new());
        for (address, entry) in listed {
            let opened = self.open_generated_code(&entry.object);
            let loaded =
                opened.map_err(|error| self.warn(format!("No symbols for generated code: {error}"))).ok();
            added.extend(loaded.clone());
            let old = self.loader.jit.interfaces[index].entries.insert(address, (entry, loaded));
            replaced.extend(old.and_then(|(_, loaded)| loaded));
        }
        self.remove_code(replaced);
        self.add_modules(added);
    }

    fn open_generated_code(&mut self, object: &Range<LoadAddress>) -> Result<LoadedModule> {
        let (path, size) = (PathBuf::from(format!("[jit {}]", object.start)), object.end - object.start);
        if size > LARGEST_OBJECT {
            return Err(Error::Other(format!("{} has over {LARGEST_OBJECT} bytes", path.display())));
        }
        let mut bytes = vec![0; size as usize];
        // Not through the cache of pages, which would fetch and keep far more than a small object.
        let (backend, pid) = self.target.link()?;
        let count = backend.read_memory(pid, object.start, &mut bytes)?;
        if count < bytes.len() {
            return Err(TargetError::Memory(object.start + count as u64).into());
        }
        let module = Module::of_generated_code(&path, bytes, &self.settings.symbols)?;
        Ok(LoadedModule { module, bias: 0, path: path.into(), link_map: None, role: Role::Jit })
    }

    fn remove_code(&mut self, gone: impl IntoIterator<Item = LoadedModule>) {
        let gone: FxHashSet<_> = gone.into_iter().map(|loaded| Arc::as_ptr(&loaded.module)).collect();
        if !gone.is_empty() {
            self.remove_modules(|loaded| gone.contains(&Arc::as_ptr(&loaded.module)));
        }
    }
}
