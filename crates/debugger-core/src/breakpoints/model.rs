//! What a breakpoint is made of.

use std::fmt;
use std::path::PathBuf;

use scry_expr_eval::Program;
use scry_target_api::{Access, FileAddress, LoadAddress, Signal};

use super::bind::Binding;
use super::catch::Filter;
use super::watch::Watch;
use super::{CodeLocation, LocationSpec};
use crate::ThreadNumber;

/// The number that the user knows a breakpoint, watchpoint or catchpoint by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BreakpointNumber(pub u32);

impl fmt::Display for BreakpointNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What sets a breakpoint off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// Reaching a place in the code.
    Code {
        /// The place.
        spec: LocationSpec,
        /// Whether debug registers are used rather than trap instructions.
        hardware: bool,
    },
    /// Touching a value.
    Watch {
        /// The value.
        expression: String,
        /// The accesses that count. A write counts only if it changes the value.
        access: Access,
        /// Whether the memory that the expression names now is watched, rather than the expression.
        by_location: bool,
    },
    /// Something that the program does.
    Catch(Catch),
}

/// What a catchpoint waits for. A text is a regular expression that narrows it down.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Catch {
    /// A C++ `throw`, of a type with a matching name.
    Throw(Option<String>),
    /// A C++ `throw;`.
    Rethrow(Option<String>),
    /// The start of a C++ `catch` block.
    Catch(Option<String>),
    /// A `fork`.
    Fork,
    /// A `vfork`.
    Vfork,
    /// An `exec`.
    Exec,
    /// Entering and leaving these system calls, by name or number, or with none every one.
    Syscall(Vec<String>),
    /// These signals, or with none all but SIGINT and SIGTRAP.
    Signal(Vec<Signal>),
    /// The loading of a library with a matching path.
    Load(Option<String>),
    /// Its unloading.
    Unload(Option<String>),
}

/// What becomes of a breakpoint once it has stopped the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Disposition {
    /// It stays.
    #[default]
    Keep,
    /// It is deleted.
    Delete,
    /// It is disabled.
    Disable,
}

/// What the user can change about a breakpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BreakpointOptions {
    /// Whether it is in force.
    pub enabled: bool,
    /// What becomes of it after a stop.
    pub disposition: Disposition,
    /// An expression that must be true for a hit to count.
    pub condition: Option<String>,
    /// The only thread whose hits count.
    pub thread: Option<ThreadNumber>,
    /// How many more hits are counted without stopping.
    pub ignore: u64,
    /// Commands for the front end to run at a stop.
    pub commands: Vec<String>,
    /// The arguments of a `printf` that is done in place of stopping.
    pub printf: Option<String>,
    /// Whether it may be made although its location names no code yet.
    pub allow_pending: bool,
    /// Whether its condition is accepted although it makes no sense at any location yet.
    pub force_condition: bool,
    /// Its location as it was written, for a client that knows it by that.
    pub spelling: Option<String>,
}

impl Default for BreakpointOptions {
    fn default() -> BreakpointOptions {
        BreakpointOptions {
            enabled: true,
            disposition: Disposition::Keep,
            condition: None,
            thread: None,
            ignore: 0,
            commands: Vec::new(),
            printf: None,
            allow_pending: false,
            force_condition: false,
            spelling: None,
        }
    }
}

/// A breakpoint, a watchpoint or a catchpoint.
pub struct Breakpoint {
    /// Its number.
    pub number: BreakpointNumber,
    /// What sets it off.
    pub trigger: Trigger,
    /// Its options.
    pub options: BreakpointOptions,
    /// How often it has been hit in this run, with its condition true.
    pub hits: u64,
    /// Where it is in the code. A code breakpoint with none is pending.
    pub locations: Vec<BreakpointLocation>,
    pub(super) binding: Option<Binding>,
    /// The locations that the user turned off, which stay off when their library loads again.
    pub(super) disabled: Vec<(Option<PathBuf>, FileAddress)>,
    pub(super) watch: Option<Watch>,
    pub(super) filter: Filter,
}

/// One address of a breakpoint.
pub struct BreakpointLocation {
    /// Where it is.
    pub place: CodeLocation,
    /// Whether it is in force when its breakpoint is.
    pub enabled: bool,
    /// Whether its trap is in the program.
    pub(super) armed: bool,
    /// The breakpoint's condition as it reads here, once it has been needed.
    pub(super) condition: Option<Program>,
}

impl Breakpoint {
    pub(super) fn new(number: BreakpointNumber, trigger: Trigger, options: BreakpointOptions) -> Breakpoint {
        Breakpoint {
            number,
            trigger,
            options,
            hits: 0,
            locations: Vec::new(),
            binding: None,
            disabled: Vec::new(),
            watch: None,
            filter: Filter::default(),
        }
    }

    /// Whether it uses debug registers. A watchpoint that cannot has the program single-stepped.
    pub fn is_hardware(&self) -> bool {
        matches!(self.trigger, Trigger::Code { hardware: true, .. })
            || self.watch.as_ref().is_some_and(|watch| !watch.software)
    }

    /// Whether it is an ordinary breakpoint, made with a trap instruction.
    pub(super) fn is_plain(&self) -> bool {
        matches!(self.trigger, Trigger::Code { hardware: false, .. })
    }

    /// The addresses in whose scope its condition is read.
    pub(super) fn places(&self) -> Vec<LoadAddress> {
        let locations = self.locations.iter().filter(|location| location.place.source.is_some());
        let is_code = matches!(self.trigger, Trigger::Code { .. });
        locations.filter(|_| is_code).map(|location| location.place.address).collect()
    }

    /// The thread without which it has no meaning.
    pub(super) fn owner(&self) -> Option<ThreadNumber> {
        self.options.thread.or_else(|| Some(self.watch.as_ref()?.scope.as_ref()?.thread))
    }
}
