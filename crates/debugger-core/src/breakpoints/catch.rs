//! Catchpoints: stopping at something that the program does.

use std::path::PathBuf;

use regex_lite::Regex;
use scry_target_api::{Arch, LoadAddress, Pid, Signal, SyscallFilter};

use super::resolve::compile_regex;
use super::{Breakpoint, BreakpointNumber, Breakpoints, Catch, Trigger};
use crate::loader::Changes;
use crate::target::LoadedModule;
use crate::{Debugger, Error, Hit, HitDetail, Result, ThreadNumber};

const LONGEST_TYPE_NAME: usize = 1 << 16;

/// Something that a thread has done.
pub(crate) enum Occurrence<'a> {
    Fork { child: Pid, vfork: bool },
    Exec(PathBuf),
    Syscall { number: u32, entry: bool },
    Signal(Signal),
    Libraries(&'a Changes),
}

/// A catchpoint's arguments, ready for use.
#[derive(Default)]
pub(super) struct Filter {
    names: Option<Regex>,
    syscalls: Vec<u32>,
}

impl Filter {
    fn admits(&self, name: &str) -> bool {
        self.names.as_ref().is_none_or(|names| names.is_match(name))
    }
}

fn covers(signals: &[Signal], signal: Signal) -> bool {
    signals.contains(&signal) || signals.is_empty() && ![Signal::SIGINT, Signal::SIGTRAP].contains(&signal)
}

impl Breakpoints {
    fn catchpoints(&self) -> impl Iterator<Item = (&Breakpoint, &Catch)> {
        self.enabled_monitors().filter_map(|monitor| match &monitor.trigger {
            Trigger::Catch(catch) => Some((monitor, catch)),
            _ => None,
        })
    }

    pub(crate) fn catches_signal(&self, signal: Signal) -> bool {
        self.catchpoints()
            .any(|(_, catch)| matches!(catch, Catch::Signal(signals) if covers(signals, signal)))
    }

    pub(crate) fn syscall_filter(&self) -> SyscallFilter {
        let mut numbers = Vec::new();
        for (catchpoint, _) in self.catchpoints().filter(|(_, catch)| matches!(catch, Catch::Syscall(_))) {
            if catchpoint.filter.syscalls.is_empty() {
                return SyscallFilter::All;
            }
            numbers.extend(&catchpoint.filter.syscalls);
        }
        if numbers.is_empty() { SyscallFilter::None } else { SyscallFilter::Only(numbers) }
    }
}

impl Debugger {
    pub(super) fn prepare_catchpoint(&mut self, catchpoint: &mut Breakpoint) -> Result<()> {
        let Trigger::Catch(catch) = catchpoint.trigger.clone() else { return Ok(()) };
        let (function, pattern) = match catch {
            Catch::Throw(pattern) => (Some("__cxa_throw"), pattern),
            Catch::Rethrow(pattern) => (Some("__cxa_rethrow"), pattern),
            Catch::Catch(pattern) => (Some("__cxa_begin_catch"), pattern),
            Catch::Load(pattern) | Catch::Unload(pattern) => (None, pattern),
            Catch::Syscall(names) => {
                let arch = crate::arch::of(self.target.arch()?)?;
                let number = |name: &String| {
                    let number = name.parse().ok().or_else(|| arch.syscall_number(name));
                    number.ok_or_else(|| Error::Other(format!("Unknown syscall name '{name}'.")))
                };
                catchpoint.filter.syscalls = names.iter().map(number).collect::<Result<_>>()?;
                (None, None)
            }
            Catch::Fork | Catch::Vfork | Catch::Exec | Catch::Signal(_) => (None, None),
        };
        catchpoint.filter.names = pattern.as_deref().map(compile_regex).transpose()?;
        if let Some(function) = function {
            self.bind_to_entry(catchpoint, function);
        }
        Ok(())
    }

    /// The catchpoints that stop a thread for what it has done.
    pub(crate) fn check_catchpoints(
        &mut self,
        thread: ThreadNumber,
        occurrence: &Occurrence<'_>,
    ) -> Result<Vec<Hit>> {
        if self.is_calling() {
            return Ok(Vec::new());
        }
        let caught = self.breakpoints.catchpoints().filter_map(|(catchpoint, catch)| {
            Some((catchpoint.number, self.catch_detail(catch, &catchpoint.filter, occurrence)?))
        });
        let mut hits = Vec::new();
        for (number, detail) in caught.collect::<Vec<_>>() {
            hits.extend(self.consider(thread, number, None, detail)?);
        }
        Ok(hits)
    }

    fn catch_detail(&self, catch: &Catch, filter: &Filter, occurrence: &Occurrence<'_>) -> Option<HitDetail> {
        let library = |modules: &[LoadedModule], loaded: bool| {
            let module = modules.iter().find(|module| filter.admits(&module.path.to_string_lossy()))?;
            Some(HitDetail::Library { path: module.path.to_path_buf(), loaded })
        };
        match (catch, occurrence) {
            (Catch::Fork, &Occurrence::Fork { child, vfork: false }) => {
                Some(HitDetail::Fork { child, vfork: false })
            }
            (Catch::Vfork, &Occurrence::Fork { child, vfork: true }) => {
                Some(HitDetail::Fork { child, vfork: true })
            }
            (Catch::Exec, Occurrence::Exec(program)) => Some(HitDetail::Exec(program.clone())),
            (Catch::Signal(signals), &Occurrence::Signal(signal)) => {
                covers(signals, signal).then_some(HitDetail::Signal(signal))
            }
            (Catch::Load(_), Occurrence::Libraries(changes)) => library(&changes.added, true),
            (Catch::Unload(_), Occurrence::Libraries(changes)) => library(&changes.removed, false),
            (Catch::Syscall(_), &Occurrence::Syscall { number, entry }) => {
                let name = self
                    .target
                    .arch()
                    .and_then(crate::arch::of)
                    .ok()
                    .and_then(|arch| arch.syscall_name(number));
                let wanted = filter.syscalls.is_empty() || filter.syscalls.contains(&number);
                wanted.then(|| HitDetail::Syscall { number, name: name.map(str::to_owned), entry })
            }
            _ => None,
        }
    }

    /// Whether the exception at hand is of a type that a catchpoint wants. One of unknown type is.
    pub(super) fn exception_matches(
        &mut self,
        thread: ThreadNumber,
        number: BreakpointNumber,
        catch: &Catch,
    ) -> bool {
        if self.breakpoints.table[&number].filter.names.is_none() {
            return true;
        }
        let name = self.exception_type(thread, catch).ok().flatten();
        name.is_none_or(|name| self.breakpoints.table[&number].filter.admits(&name))
    }

    /// The name of the exception's type, at the start of the runtime function that `catch` stops in.
    fn exception_type(&mut self, thread: ThreadNumber, catch: &Catch) -> Result<Option<String>> {
        let type_info = match catch {
            Catch::Throw(_) => self.target.argument(thread, 1)?,
            // ARM has an ABI of its own. The argument ends the C++ header, which begins with the type.
            Catch::Catch(_) if self.target.arch()? == Arch::Arm => {
                let header = LoadAddress(self.target.argument(thread, 0)?) - 32;
                self.target.read_pointer(header)?
            }
            Catch::Catch(_) => {
                let Some(thrown) = self.being_caught(thread) else { return Ok(None) };
                thrown.type_info.0
            }
            _ => {
                let Some(ask) = self.runtime_function("__cxa_current_exception_type") else {
                    return Ok(None);
                };
                self.call_address(self.paused_frame_id(thread, 0)?, ask)?.0
            }
        };
        self.type_info_name(type_info)
    }

    /// The name of the type that a `std::type_info` is for.
    pub(crate) fn type_info_name(&mut self, type_info: u64) -> Result<Option<String>> {
        let word = self.target.arch()?.pointer_size() as u64;
        let name = LoadAddress(self.target.read_pointer(LoadAddress(type_info) + word)?);
        let mangled =
            String::from_utf8_lossy(&self.target.read_c_string(name, LONGEST_TYPE_NAME)?).into_owned();
        // GCC marks a type that is local to its file with a star.
        let demangled = scry_symbols::demangle(&format!("_ZTS{}", mangled.trim_start_matches('*')));
        Ok(demangled.map(|text| text.trim_start_matches("typeinfo name for ").to_owned()))
    }
}
