//! The files that make up the program, and where each is loaded.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use scry_symbols::{AddressRange, Module};
use scry_target_api::{LoadAddress, Os};

use crate::Debugger;

/// The executable or a library, for listing.
#[derive(Clone, Debug)]
pub struct ModuleInfo {
    /// Its name on the target.
    pub path: Arc<Path>,
    /// The file that its symbols are read from.
    pub local_path: Arc<Path>,
    /// From its lowest address to its highest.
    pub range: Range<LoadAddress>,
    /// Its `.text` section.
    pub text: Option<Range<LoadAddress>>,
    /// How far it is from where the linker put it.
    pub bias: u64,
    /// Whether it is the executable.
    pub is_executable: bool,
    /// Whether the file itself holds debug information. A separate file is not looked for.
    pub has_own_debug_info: bool,
}

/// Something that the process has loaded, and for which Scry has no file.
#[derive(Clone, Debug)]
pub struct UnreadModule {
    /// Its name on the target.
    pub path: Arc<Path>,
    /// From its lowest address to its highest. It is empty if the target gives no size.
    pub range: Range<LoadAddress>,
    /// Why there is no file.
    pub reason: String,
}

/// Whether a library's name on the target is that of one which came with the system.
pub(crate) fn is_system_path(path: &Path) -> bool {
    const FOLDERS: [&str; 7] =
        ["/System", "/lib", "/lib32", "/lib64", "/usr/lib", "/usr/lib32", "/usr/lib64"];
    const OF_ANDROID: [&str; 7] =
        ["/system", "/system_ext", "/apex", "/vendor", "/product", "/odm", "/data/misc/apexdata"];
    FOLDERS.iter().chain(&OF_ANDROID).any(|folder| path.starts_with(folder)) || is_in_windows(path)
}

fn is_in_windows(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    let is_folder =
        |part: &[u8]| [b":\\windows\\", b":/windows/"].iter().any(|it| part.eq_ignore_ascii_case(*it));
    bytes.windows(10).any(is_folder)
}

#[derive(Clone)]
pub(crate) struct LoadedModule {
    pub(crate) module: Arc<Module>,
    pub(crate) bias: u64,
    /// Its name on the target.
    pub(crate) path: Arc<Path>,
    /// The dynamic loader's record of it.
    pub(crate) link_map: Option<LoadAddress>,
    pub(crate) role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Executable,
    Interpreter,
    Vdso,
    Library,
    /// Code that the program has generated.
    Jit,
    /// The user named it, and it stays until they take it out.
    Added,
}

impl LoadedModule {
    pub(crate) fn loaded(&self, range: &AddressRange) -> Range<LoadAddress> {
        range.start.loaded(self.bias)..range.end.loaded(self.bias)
    }

    pub(crate) fn range(&self) -> Range<LoadAddress> {
        self.loaded(&self.module.extent())
    }

    /// Whether both are the same file at the same place.
    pub(crate) fn is(&self, other: &LoadedModule) -> bool {
        Arc::ptr_eq(&self.module, &other.module) && self.bias == other.bias
    }

    /// Whether it is one of the files that are mapped beside the executable.
    pub(crate) fn is_library(&self) -> bool {
        !matches!(self.role, Role::Executable | Role::Jit)
    }

    /// Whether it is a library that came with the system. Its debug information, if installed at all,
    /// is in a separate file that is costly to read and seldom wanted.
    pub(crate) fn is_system(&self) -> bool {
        // Wine's DLLs have their debug information inside them.
        let is_wanted = self.module.has_own_debug_info() && self.module.os() != Os::Windows;
        self.role != Role::Executable && !is_wanted && (self.role == Role::Vdso || is_system_path(&self.path))
    }

    /// The entry of a runtime's function. A library would export it, but the executable need not.
    pub(crate) fn find_function(&self, linker_name: &str) -> Option<LoadAddress> {
        let symbol = match self.role {
            Role::Executable => self.module.symbols_named(linker_name).into_iter().next(),
            _ => self.module.exported_symbol(linker_name),
        };
        symbol.map(|symbol| symbol.address.loaded(self.bias))
    }

    pub(crate) fn info(&self) -> ModuleInfo {
        let text = self.module.sections().iter().find(|section| section.name == ".text");
        ModuleInfo {
            path: self.path.clone(),
            local_path: self.module.path().into(),
            range: self.range(),
            text: text.map(|section| self.loaded(&section.range)),
            bias: self.bias,
            is_executable: self.role == Role::Executable,
            has_own_debug_info: self.module.has_own_debug_info(),
        }
    }
}

/// The executable, and then the libraries in the order in which they loaded.
#[derive(Default)]
pub(crate) struct ModuleList {
    modules: Vec<LoadedModule>,
    /// Each module's index, by its lowest address.
    by_start: BTreeMap<LoadAddress, usize>,
    /// Each piece of generated code, by address, and its module's index. Those are scattered among one another.
    generated: Vec<(Range<LoadAddress>, usize)>,
    pub(crate) unread: Vec<UnreadModule>,
    /// Whether the user has ever added one.
    has_added: bool,
    /// What is known of the code at each address, which holds until the list changes.
    pub(crate) unwinding: crate::stack::Caches,
}

impl ModuleList {
    pub(crate) fn iter(&self) -> std::slice::Iter<'_, LoadedModule> {
        self.modules.iter()
    }

    pub(crate) fn executable(&self) -> Option<&LoadedModule> {
        self.modules.first().filter(|loaded| loaded.role == Role::Executable)
    }

    pub(crate) fn at(&self, address: LoadAddress) -> Option<&LoadedModule> {
        self.index_at(address).map(|index| &self.modules[index])
    }

    pub(crate) fn unread_at(&self, address: LoadAddress) -> Option<&UnreadModule> {
        self.unread.iter().find(|unread| unread.range.contains(&address))
    }

    pub(crate) fn add(&mut self, loaded: LoadedModule) {
        self.unwinding = Default::default();
        self.has_added |= loaded.role == Role::Added;
        if loaded.role == Role::Executable {
            self.modules.insert(0, loaded);
            self.generated.iter_mut().for_each(|(_, index)| *index += 1);
            self.reindex();
        } else {
            self.index(&loaded);
            self.modules.push(loaded);
        }
    }

    pub(crate) fn remove(&mut self, unwanted: impl Fn(&LoadedModule) -> bool) -> Vec<LoadedModule> {
        let gone: Vec<usize> =
            (0..self.modules.len()).filter(|&index| unwanted(&self.modules[index])).collect();
        self.generated
            .retain_mut(|(_, index)| gone.binary_search(index).map_err(|before| *index -= before).is_err());
        let removed = self.modules.extract_if(.., |loaded| unwanted(loaded)).collect();
        self.unwinding = Default::default();
        self.reindex();
        removed
    }

    /// Notes the loader's record for the module at `address`. Returns whether there is such a module.
    pub(crate) fn set_link_map(&mut self, address: LoadAddress, link_map: LoadAddress) -> bool {
        let Some(index) = self.index_at(address) else { return false };
        self.modules[index].link_map.get_or_insert(link_map);
        true
    }

    fn index_at(&self, address: LoadAddress) -> Option<usize> {
        // ART describes up to 64 methods singly, in the midst of those that it has merged.
        let earlier = &self.generated[..self.generated.partition_point(|(range, _)| range.start <= address)];
        if let Some((_, index)) = earlier.iter().rev().take(65).find(|(range, _)| range.contains(&address)) {
            return Some(*index);
        }
        // The kernel may put one module in a hole between another's segments.
        let mut candidates = self.by_start.range(..=address).rev().take(2).map(|(_, &index)| index);
        let holds =
            |&index: &usize| self.modules[index].module.contains(address.in_file(self.modules[index].bias));
        // A board's images each reach from flash to RAM, and so all overlap.
        if self.has_added { (0..self.modules.len()).find(holds) } else { candidates.find(holds) }
    }

    fn reindex(&mut self) {
        let files = self.modules.iter().zip(0..).filter(|(loaded, _)| loaded.role != Role::Jit);
        self.by_start = files.map(|(loaded, index)| (loaded.range().start, index)).collect();
    }

    /// Notes where the module is that comes next in the list.
    fn index(&mut self, loaded: &LoadedModule) {
        if loaded.role != Role::Jit {
            self.by_start.insert(loaded.range().start, self.modules.len());
            return;
        }
        for range in loaded.module.segments().iter().map(|segment| loaded.loaded(&segment.range)) {
            let place = self.generated.partition_point(|(other, _)| other.start <= range.start);
            self.generated.insert(place, (range, self.modules.len()));
        }
    }
}

impl Debugger {
    /// The executable, and then the libraries in the order in which they loaded.
    pub fn modules(&self) -> Vec<ModuleInfo> {
        self.target.modules.iter().map(LoadedModule::info).collect()
    }

    /// What a target that lists its libraries has listed in vain.
    pub fn unread_modules(&self) -> &[UnreadModule] {
        &self.target.modules.unread
    }
}
