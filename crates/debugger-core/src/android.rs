//! What sets an Android process apart: its C library Bionic, and the runtime ART that every app has.

use std::ops::Range;
use std::path::Path;

use scry_target_api::{LoadAddress, Signal};

use crate::target::{LoadedModule, Role};
use crate::{Debugger, ThreadNumber};

/// What Bionic's build puts before each symbol of its linker, lest a debugger take it for the C library's.
pub(crate) const LINKER_PREFIX: &str = "__dl_";

/// Bionic keeps the first ten real-time signals for timers, unwinders, profilers and the like.
pub(crate) const ROUTINE_SIGNALS: Range<u8> = 32..42;

/// The `si_code` of the bus errors by which ART's collector learns that a page of the heap is wanted.
const BUS_ADRERR: i32 = 2;

/// What is known of an Android process.
#[derive(Default)]
pub(crate) struct Android {
    /// The program's entry, which has a trap until the linker has finished and gone there.
    pub(crate) awaited_entry: Option<LoadAddress>,
    /// ART's heaps and its compiled code, as the process's mappings last showed them.
    managed: Vec<Range<LoadAddress>>,
}

/// Whether a program asks for Bionic's linker, or has Bionic inside it.
pub(crate) fn is_for_android(program: &scry_symbols::Module) -> bool {
    match program.interpreter().and_then(Path::file_name) {
        Some(linker) => linker.as_encoded_bytes().starts_with(b"linker"),
        None => program.section_data(".note.android.ident").is_some(),
    }
}

impl LoadedModule {
    fn is_art(&self) -> bool {
        self.path.file_name().is_some_and(|name| name == "libart.so" || name == "libartd.so")
    }
}

fn holds_compiled_java(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "oat" || extension == "odex" || extension == "dex")
}

impl Debugger {
    /// Whether ART meant a thread to get this fault. Its code checks for null, for the end of the stack and
    /// for a request to suspend by faulting, and its collector moves the heap behind bus errors. The same
    /// signals anywhere else are crashes.
    pub(crate) fn is_runtime_fault(&mut self, thread: ThreadNumber, signal: Signal) -> bool {
        if self.loader.android.is_none()
            || ![Signal::SIGSEGV, Signal::SIGBUS].contains(&signal)
            || !self.target.modules.iter().any(LoadedModule::is_art)
        {
            return false;
        }
        let fault = self.target.signal_info(thread).and_then(|info| Some((info.code, info.address()?)));
        match (signal, fault, self.target.pc(thread)) {
            (Signal::SIGBUS, Some((BUS_ADRERR, address)), _) => self.is_managed_memory(address),
            // One at the pc is a wild jump.
            (Signal::SIGSEGV, Some((_, address)), Ok(pc)) if address != pc => self.is_managed_code(pc),
            _ => false,
        }
    }

    fn is_managed_code(&mut self, pc: LoadAddress) -> bool {
        match self.target.modules.at(pc).filter(|loaded| loaded.role != Role::Jit) {
            // Its interpreter is written to fault as compiled code does.
            Some(loaded) if loaded.is_art() => {
                let symbol = loaded.module.symbol_at(pc.in_file(loaded.bias));
                symbol.is_some_and(|it| {
                    ["nterp_", "Nterp", "ExecuteNterp"].iter().any(|start| it.name.starts_with(start))
                })
            }
            Some(loaded) => holds_compiled_java(&loaded.path),
            None => self.is_managed_memory(pc),
        }
    }

    /// An app has thousands of mappings, so they are read again only for an address that is in none known.
    fn is_managed_memory(&mut self, address: LoadAddress) -> bool {
        let Some(android) = &mut self.loader.android else { return false };
        let is_known = |android: &Android| android.managed.iter().any(|range| range.contains(&address));
        if !is_known(android)
            && let Ok((backend, pid)) = self.target.link()
        {
            let is_managed = |name: &Path| {
                let text = name.to_string_lossy();
                holds_compiled_java(name)
                    || ["anon:dalvik-", "ashmem/dalvik-", "memfd:jit-"].iter().any(|part| text.contains(part))
            };
            let regions = backend.memory_regions(pid).unwrap_or_default().into_iter();
            android.managed =
                regions.filter(|it| it.name.as_deref().is_some_and(is_managed)).map(|it| it.range).collect();
        }
        is_known(android)
    }
}
