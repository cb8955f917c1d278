//! Settings for how the program is started, run and found.

use std::path::PathBuf;

use scry_debugger_core::{Arch, ConditionTier, Debuginfod, FollowFork, SchedulerLocking};
use scry_expr_eval::Executor;

use super::{Field, Setting, choice, setting};
use crate::app::App;
use crate::commands::path;

/// A [`Field`] for a path that may be unset.
macro_rules! optional_path {
    (|$app:ident| $place:expr) => {
        Field::Custom(
            |$app| $place.as_ref().map(|path| path.display().to_string()).unwrap_or_default(),
            |$app, text| {
                $place = (!text.is_empty()).then(|| path(text));
                Ok(())
            },
        )
    };
}
pub(crate) use optional_path;

/// A [`Field`] for paths with colons between them.
macro_rules! path_list {
    (|$app:ident| $place:expr) => {
        path_list!(|$app| $place, Ok(()))
    };
    (|$app:ident| $place:expr, $then:expr) => {
        Field::Custom(
            |$app| show_paths(&$place),
            |$app, text| {
                $place = parse_paths(text);
                $then
            },
        )
    };
}

fn show_paths(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(":")
}

fn parse_paths(text: &str) -> Vec<PathBuf> {
    text.split(':').filter(|part| !part.is_empty()).map(path).collect()
}

/// Files come from a remote target whenever they must, which GDB spells `target:`.
const SYSROOT: Field = Field::Custom(
    |app| app.debugger.settings.sysroot.as_ref().map(|path| path.display().to_string()).unwrap_or_default(),
    |app, text| {
        let is_local = !(text.is_empty() || text.starts_with("target:") || text.starts_with("remote:"));
        app.debugger.settings.sysroot = is_local.then(|| path(text));
        Ok(app.debugger.retry_unread_modules()?)
    },
);
/// A target says what it is, so only a universal file leaves a choice. Scripts for GDB name other machines too.
const ARCHITECTURE: Field = Field::Custom(
    |app| match app.debugger.settings.symbols.architecture {
        Some(Arch::X86_64) => "i386:x86-64".into(),
        Some(_) => "aarch64".into(),
        None => "auto".into(),
    },
    |app, text| {
        app.debugger.settings.symbols.architecture = match text {
            "i386:x86-64" | "x86-64" | "x86_64" => Some(Arch::X86_64),
            "aarch64" | "arm64" | "arm64e" => Some(Arch::Aarch64),
            _ => None,
        };
        match app.debugger.program_path().map(PathBuf::from).filter(|_| app.debugger.process().is_none()) {
            Some(program) => Ok(app.debugger.load_program(&program)?),
            None => Ok(()),
        }
    },
);
const MI_ASYNC: Field = Field::Switch(|app| &mut app.settings.mi_async);

pub(super) const SETTINGS: &[Setting] = &[
    setting(
        "args",
        "Argument list to give program being debugged when it is started",
        Field::Custom(
            |app| arguments(app),
            |app, text| {
                app.settings.typed_arguments = Some(text.to_owned());
                Ok(())
            },
        ),
    ),
    setting(
        "cwd",
        "The directory that the program starts in",
        optional_path!(|app| app.debugger.settings.launch.directory),
    ),
    setting(
        "inferior-tty",
        "Terminal for future runs of program being debugged",
        optional_path!(|app| app.debugger.settings.launch.terminal),
    ),
    setting(
        "disable-randomization",
        "Disabling randomization of debuggee's virtual address space",
        Field::Switch(|app| &mut app.debugger.settings.launch.disable_aslr),
    ),
    setting(
        "follow-fork-mode",
        "The process that is debugged after a fork or vfork",
        choice!(|app| app.debugger.settings.follow_fork,
            "parent" => FollowFork::Parent, "child" => FollowFork::Child),
    ),
    setting(
        "breakpoint condition-evaluation",
        "Where breakpoints' conditions may be tested",
        choice!(
            |app| app.debugger.settings.fastest_tier,
            "auto" => ConditionTier::Program,
            "target" => ConditionTier::Stub,
            "host" => ConditionTier::Host
        ),
    ),
    setting(
        "detach-on-fork",
        "Letting go of the other process after a fork",
        Field::Choice(
            &["on", "off"],
            |_| 0,
            |app, index| {
                if index != 0 {
                    app.out.warn("Scry debugs one process at a time, so it still lets go of the other.");
                }
                Ok(())
            },
        ),
    ),
    setting("mi-async", "Whether MI takes requests while the program runs", MI_ASYNC),
    setting(
        "target-async",
        "Whether MI takes requests while the program runs, in its older spelling,",
        MI_ASYNC,
    ),
    setting(
        "non-stop",
        "Controlling the inferior in non-stop mode",
        Field::Switch(|app| &mut app.debugger.settings.non_stop),
    ),
    setting(
        "scheduler-locking",
        "Holding the other threads while one runs",
        choice!(|app| app.debugger.settings.scheduler_locking,
            "off" => SchedulerLocking::Off, "step" => SchedulerLocking::Step,
            "on" => SchedulerLocking::On, "replay" => SchedulerLocking::Off),
    ),
    setting(
        "executor",
        "What runs the statements of `expression'",
        choice!(|app| app.debugger.settings.executor,
            "auto" => Executor::Auto, "interpreter" => Executor::Interpreter, "jit" => Executor::Jit),
    ),
    setting(
        "step-into-system-code",
        "Whether `step' stops in the standard and system libraries",
        Field::Switch(|app| &mut app.debugger.settings.step_into_system_code),
    ),
    setting(
        "stop-on-panic",
        "Stopping at a Rust panic",
        Field::Switch(|app| &mut app.debugger.settings.stop_on_panic),
    ),
    setting(
        "stop-on-sanitizer",
        "Stopping at a sanitizer's report",
        Field::Switch(|app| &mut app.debugger.settings.stop_on_sanitizer),
    ),
    setting(
        "stop-on-solib-events",
        "Stopping for shared library events",
        Field::Switch(|app| &mut app.debugger.settings.stop_on_solib_events),
    ),
    setting(
        "can-use-hw-watchpoints",
        "Debugger's willingness to use watchpoint hardware",
        Field::Switch(|app| &mut app.debugger.settings.hardware_watchpoints),
    ),
    setting("architecture", "The slice to take from a universal Mach-O file", ARCHITECTURE),
    setting("sysroot", "The current system root", SYSROOT),
    setting("solib-absolute-prefix", "The current system root, in its older spelling,", SYSROOT),
    setting(
        "solib-search-path",
        "The search path for shared libraries",
        path_list!(|app| app.debugger.settings.solib_search_path, Ok(app.debugger.retry_unread_modules()?)),
    ),
    setting(
        "symbol-search-path",
        "The folders in which files are looked for by build id, to any depth,",
        Field::Custom(
            |app| show_paths(app.debugger.settings.symbols.symbol_folders.paths()),
            |app, text| {
                let folders = parse_paths(text);
                if let Some(absent) = folders.iter().find(|folder| !folder.is_dir()) {
                    app.out.warn(format_args!("{} is not a folder.", absent.display()));
                }
                Ok(app.debugger.set_symbol_folders(folders)?)
            },
        ),
    ),
    setting(
        "debug-file-directory",
        "The directory where separate debug symbols are searched for",
        path_list!(|app| app.debugger.settings.symbols.debug_directories),
    ),
    setting(
        "directories",
        "The search path for source files",
        path_list!(|app| app.debugger.settings.sources.directories),
    ),
    setting(
        "debuginfod enabled",
        "Downloading from the servers in DEBUGINFOD_URLS",
        Field::Choice(
            &["off", "on", "ask"],
            |app| app.debugger.settings.symbols.debuginfod.is_some().into(),
            |app, index| {
                app.debugger.settings.symbols.debuginfod = Debuginfod::from_env().filter(|_| index > 0);
                Ok(())
            },
        ),
    ),
];

/// The program's arguments, as they could be typed.
pub(crate) fn arguments(app: &App) -> String {
    app.settings.typed_arguments.clone().unwrap_or_else(|| {
        let words: Vec<_> =
            app.debugger.settings.launch.arguments.iter().map(|word| word.to_string_lossy()).collect();
        shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_default()
    })
}
