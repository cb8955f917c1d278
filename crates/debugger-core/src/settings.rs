//! The user's choices.

use std::path::{Path, PathBuf};

use scry_expr_eval::Executor;
use scry_target_api::LaunchConfig;

use crate::{ConditionTier, Flavor, SourceFile, SymbolOptions};

/// The user's choices. Each is read when it matters, so it can be changed at any time.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// How the program is started. Its `program` serves only remote targets.
    pub launch: LaunchConfig,
    /// Which process is debugged after a fork.
    pub follow_fork: FollowFork,
    /// Whether one thread's stop leaves the others running, from the next process on.
    pub non_stop: bool,
    /// When threads other than the selected one are held.
    pub scheduler_locking: SchedulerLocking,
    /// Whether `step` stops in the standard and system libraries where they have line information.
    pub step_into_system_code: bool,
    /// Other code that `step` does not enter.
    pub skips: Vec<crate::Skip>,
    /// The fastest tier that breakpoints' conditions may be handed to.
    pub fastest_tier: ConditionTier,
    /// Whether watchpoints use the processor's help. Without it, the program is stepped.
    pub hardware_watchpoints: bool,
    /// Where debug information is looked for.
    pub symbols: SymbolOptions,
    /// Where source files are looked for.
    pub sources: crate::SourceSettings,
    /// How much of a source file's path is shown.
    pub file_names: FileNames,
    /// A folder that mirrors the target's files.
    pub sysroot: Option<PathBuf>,
    /// Folders in which libraries are looked for by their file names.
    pub solib_search_path: Vec<PathBuf>,
    /// Whether the program stops whenever its libraries change.
    pub stop_on_solib_events: bool,
    /// Whether a Rust panic stops the program.
    pub stop_on_panic: bool,
    /// Whether a sanitizer's report does.
    pub stop_on_sanitizer: bool,
    /// Whether backtraces show the runtime's frames outside `main`.
    pub backtrace_past_main: bool,
    /// The most frames that a backtrace shows.
    pub backtrace_limit: Option<usize>,
    /// What runs the statements of an expression.
    pub executor: Executor,
    /// The syntax of disassembled code.
    pub disassembly_flavor: Flavor,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            launch: LaunchConfig { disable_aslr: true, ..LaunchConfig::default() },
            follow_fork: FollowFork::Parent,
            non_stop: false,
            scheduler_locking: SchedulerLocking::Off,
            step_into_system_code: false,
            skips: Vec::new(),
            fastest_tier: ConditionTier::Program,
            hardware_watchpoints: true,
            symbols: SymbolOptions::default(),
            sources: crate::SourceSettings::default(),
            file_names: FileNames::Relative,
            sysroot: None,
            solib_search_path: Vec::new(),
            stop_on_solib_events: false,
            stop_on_panic: true,
            stop_on_sanitizer: true,
            backtrace_past_main: false,
            backtrace_limit: None,
            executor: Executor::Auto,
            disassembly_flavor: Flavor::default(),
        }
    }
}

/// Which process is debugged after a fork. The other runs on unharmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FollowFork {
    /// The one that forked.
    Parent,
    /// The new one.
    Child,
}

/// When threads other than the selected one are held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SchedulerLocking {
    /// Never.
    Off,
    /// While it steps.
    Step,
    /// Always.
    On,
}

/// How much of a source file's path is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileNames {
    /// As much as the compiler was given.
    Relative,
    /// No folders.
    Base,
    /// All of it.
    Absolute,
}

impl FileNames {
    /// The part of the file's path to show.
    pub fn of(self, file: &SourceFile) -> &Path {
        match self {
            FileNames::Relative => &file.name,
            FileNames::Base => file.base_name(),
            FileNames::Absolute => &file.path,
        }
    }
}
