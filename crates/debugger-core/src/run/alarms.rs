//! The stops that nobody has to ask for: at a Rust panic, and at a sanitizer's report.

use scry_target_api::{BreakpointKind, LoadAddress, Os};

use crate::target::LoadedModule;
use crate::{Debugger, StopCause, ThreadNumber};

/// Every sanitizer calls this with the last line of its report.
const SANITIZER_HOOK: &str = "__sanitizer_report_error_summary";
/// A breakpoint this near the start of a function is on that function.
const LONGEST_PROLOGUE: u64 = 64;

#[derive(Default)]
pub(super) struct Alarms {
    traps: Vec<(LoadAddress, StopCause)>,
    /// How many modules, from the start of the list, have been searched.
    searched: usize,
}

fn alarms_in(loaded: &LoadedModule) -> impl Iterator<Item = (LoadAddress, StopCause)> {
    let module = &loaded.module;
    // Compilers sign an ELF file, which spares a search of every symbol of a large C++ program.
    let is_signed = |bytes: &[u8]| bytes.split(|&byte| byte == 0).any(|line| line.starts_with(b"rustc"));
    let has_rust = module.section_data(".comment").map_or(module.os() != Os::Linux, |it| is_signed(it.bytes));
    let panics =
        if has_rust && !loaded.is_system() { module.function_symbols("rust_panic") } else { Vec::new() };
    let hook = module.exported_symbol(SANITIZER_HOOK).map(|symbol| (symbol, StopCause::SanitizerReport));
    let found = panics.into_iter().map(|symbol| (symbol, StopCause::Panic)).chain(hook);
    found.map(|(symbol, cause)| (symbol.address.loaded(loaded.bias), cause))
}

impl Debugger {
    /// Sets the alarms of the modules that have come since this was last called.
    pub(super) fn set_alarms(&mut self) {
        let fresh = self.target.modules.iter().as_slice().get(self.run.alarms.searched..).unwrap_or_default();
        let found: Vec<_> = fresh.iter().flat_map(alarms_in).collect();
        self.run.alarms.searched += fresh.len();
        for (address, cause) in found {
            let is_new = self.run.alarms.traps.iter().all(|(other, _)| *other != address);
            // A board with no trap to spare just goes without.
            if is_new && self.acquire_trap(address, BreakpointKind::Software).is_ok() {
                self.run.alarms.traps.push((address, cause));
            }
        }
    }

    /// Drops the alarms of modules that have gone.
    pub(crate) fn drop_alarms(&mut self) {
        let is_gone =
            |(address, _): &mut (LoadAddress, StopCause)| self.target.modules.at(*address).is_none();
        for (address, _) in self.run.alarms.traps.extract_if(.., is_gone).collect::<Vec<_>>() {
            self.release_trap(address, BreakpointKind::Software);
        }
        self.run.alarms.searched = 0;
    }

    /// Why a thread that has come to `pc` is to stop there, if an alarm says so.
    pub(super) fn alarm_at(&mut self, thread: ThreadNumber, pc: LoadAddress) -> Option<StopCause> {
        let (_, cause) = self.run.alarms.traps.iter().find(|(address, _)| *address == pc)?.clone();
        if matches!(cause, StopCause::SanitizerReport) {
            self.run.last_report = self.explain_report(thread);
        }
        // The user's own breakpoint on the function takes the alarm's place, condition and all.
        let is_watched = (1..LONGEST_PROLOGUE).any(|offset| self.run.traps.contains(pc + offset))
            || self.run.traps.software_users(pc) > 1;
        let mut callers = (1..4).filter_map(|level| self.target.frame(thread, level).ok()??.name().cloned());
        let goes_on = callers.any(|name| name.contains("resume_unwind") || name.contains("without_hook"));
        let is_wanted = match cause {
            StopCause::Panic => self.settings.stop_on_panic,
            _ => self.settings.stop_on_sanitizer,
        };
        (is_wanted && !self.is_calling() && !is_watched && !goes_on).then_some(cause)
    }
}
