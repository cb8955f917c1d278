//! From the command line to the exit status.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use scry_debugger_core::ExitStatus;

use crate::app::{App, FrontEnd};
use crate::commands::{VERSION, add_directory, load_program};
use crate::console::Console;
use crate::error::{Result, file_error};
use crate::flags::{Action, Flags};
use crate::output::StandardStreams;
use crate::script::{Input, Script};
use crate::settings::user_directory;
use crate::{dap, mi};

pub(crate) fn run(mut flags: Flags) -> Result<u8> {
    // A minidump names its program, and so may stand in its place.
    let is_dump = |word: &mut PathBuf| word.extension().is_some_and(|it| it.eq_ignore_ascii_case("dmp"));
    if flags.core.is_none() && flags.core_or_pid.is_none() {
        flags.core = flags.program.take_if(is_dump);
    }
    let is_dap = flags.interpreter.as_deref() == Some("dap");
    if flags.port.is_some() && !is_dap {
        bail!("option '--port' needs '--interpreter=dap'");
    }
    let (mut app, front_end): (App, Rc<dyn FrontEnd>) = match flags.interpreter.as_deref() {
        None | Some("console") => (
            App::new(Box::new(StandardStreams::new(flags.silent)), flags.batch)?,
            Rc::new(Console::default()),
        ),
        Some("dap") => dap::connect(flags.port.as_deref())?,
        Some(name) => mi::on_standard_streams(name, flags.batch)?,
    };
    app.add_front_end(front_end.clone());
    if !flags.quiet && !flags.batch && !is_dap {
        outln!(app, "{VERSION}, a debugger for C, C++ and Rust. Type \"help\" to get started.");
    }
    let succeeded = obey(&mut app, &flags)?;
    if !flags.batch && app.exit_status().is_none() {
        front_end.listen(&mut app)?;
        app.serve();
    }
    let status = match app.motion.last_exit.filter(|_| flags.return_child_result) {
        Some(ExitStatus::Code(code)) => code as u8,
        Some(ExitStatus::Signal(signal)) => 128 + signal.0,
        None => app.exit_status().unwrap_or(u8::from(!succeeded)),
    };
    app.shut_down();
    Ok(status)
}

/// Does what the flags ask, in GDB's order. Returns whether the last step succeeded.
fn obey(app: &mut App, flags: &Flags) -> Result<bool> {
    let mut succeeded = true;
    let init_file = user_directory("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("init"));
    if let Some(file) = init_file.filter(|file| !flags.skip_init_file && file.exists()) {
        step(app, &mut succeeded, |app| app.source(&file));
    }
    app.running_flags = true;
    run_actions(app, &mut succeeded, &flags.before_loading);
    if let Some(directory) = &flags.working_directory {
        std::env::set_current_dir(directory).map_err(|error| file_error(directory, &error))?;
    }
    for directory in &flags.source_directories {
        add_directory(app, directory)?;
    }
    if !flags.arguments.is_empty() {
        app.debugger.settings.launch.arguments.clone_from(&flags.arguments);
        app.settings.typed_arguments = None;
    }
    if flags.terminal.is_some() {
        app.debugger.settings.launch.terminal.clone_from(&flags.terminal);
    }
    if let Some(program) = &flags.program {
        app.with_input(Input::Script(Script::default()), |app| {
            step(app, &mut succeeded, |app| load_program(app, program))
        });
    }
    run_actions(app, &mut succeeded, &Vec::from_iter(target_command(flags)?.map(Action::Command)));
    run_actions(app, &mut succeeded, &flags.after_loading);
    app.running_flags = false;
    Ok(succeeded)
}

/// The command that opens the core file or attaches to the process that the flags name.
fn target_command(flags: &Flags) -> Result<Option<String>> {
    let is_pid =
        |word: &&Path| word.to_str().is_some_and(|word| word.parse::<u32>().is_ok()) && !word.exists();
    let second = flags.core_or_pid.as_deref();
    let pid = flags.pid.clone().or(second.filter(is_pid).map(|pid| pid.display().to_string()));
    Ok(match (flags.core.as_deref().or(second.filter(|word| !is_pid(word))), pid) {
        (Some(_), Some(_)) => bail!("Can't attach to process and specify a core file at the same time."),
        (Some(core), None) => Some(format!("core-file {}", shlex::try_quote(&core.to_string_lossy())?)),
        (None, pid) => pid.map(|pid| format!("attach {pid}")),
    })
}

/// Runs commands from the command line. One that fails does not keep the rest from running, and one that
/// opens a block takes the next as its body.
fn run_actions(app: &mut App, succeeded: &mut bool, actions: &[Action]) {
    for group in actions.chunk_by(|a, b| matches!((a, b), (Action::Command(_), Action::Command(_)))) {
        let mut lines = Vec::new();
        for action in group {
            match action {
                Action::Command(text) => lines.extend(text.lines().map(str::to_owned)),
                Action::Source(file) => app.with_input(Input::Script(Script::default()), |app| {
                    step(app, succeeded, |app| app.source(file))
                }),
            }
        }
        app.with_input(Input::Script(Script::new(lines)), |app| {
            while let Some(line) = app.next_script_line() {
                step(app, succeeded, |app| app.run_line(&line));
            }
        });
    }
}

fn step(app: &mut App, succeeded: &mut bool, work: impl FnOnce(&mut App) -> Result<()>) {
    if app.exit_status().is_none() {
        let result = app.guarded(work);
        app.deliver_events();
        *succeeded = app.report(result);
    }
}
