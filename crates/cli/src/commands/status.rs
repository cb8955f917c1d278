//! The state of the program and of the debugger, and settings.

use scry_debugger_core::{Arch, Backend, LoadAddress, Pid, StopCause};
use scry_expr_eval::Context;

use super::arguments::{required, split_word};
use super::{Command, command, help, prefix, printing};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::output::Table;
use crate::{names, report, settings};

pub(crate) const VERSION: &str = concat!("Scry ", env!("CARGO_PKG_VERSION"));

/// Front ends look in this line for the word `gdb` and a version, and choose their requests by it.
pub(crate) fn version_line() -> String {
    format!("{VERSION}, compatible with GNU gdb (GDB) 13.1\n")
}

pub(super) const COMMANDS: &[Command] = &[
    prefix("info").aliases(&["i", "inf"]).help("Show something about the program."),
    command("info program", "", info_program).help("Say whether the program is running, and why it stopped."),
    command("info inferiors", "", info_inferiors).help("Show the process and its executable."),
    command("inferior", "[1]", inferior).help("Name the process. Scry debugs one at a time."),
    command("info proc", "[mappings | status | stat | cmdline | cwd | exe | all]", info_process)
        .completes(Completer::Words(&["mappings", "status", "stat", "cmdline", "cwd", "exe", "all"]))
        .help("Show what the system knows of the process.")
        .examples(&["info proc mappings"]),
    command("info auxv", "", info_auxiliary_vector)
        .help("Show what the kernel told the program at its start."),
    command("set", "SETTING VALUE | EXPRESSION", set)
        .completes(Completer::Setting)
        .help("Change a setting, or evaluate an assignment.")
        .examples(&["set print pretty on", "set args --fast input.txt", "set $count = 0"]),
    prefix("unset").help("Undo a `set`."),
    command("show", "[SETTING]", settings::show)
        .completes(Completer::Setting)
        .help("Show a setting, or all of them."),
    command("show version", "", show_version).help("Show which Scry this is."),
    command("show architecture", "", show_architecture).help("Show the program's instruction set."),
    command("show endian", "", show_endianness).help("Show the program's byte order."),
    command("show language", "", show_language).help("Show the language that expressions are read in."),
    command("with", "SETTING [VALUE] -- COMMAND", with)
        .aliases(&["w"])
        .completes(Completer::Setting)
        .help("Run a command with a setting changed.")
        .examples(&["with print elements unlimited -- print text"]),
];

fn show_version(app: &mut App, _: &str) -> Result<()> {
    app.out.write(&version_line());
    Ok(())
}

/// GDB's name for the program's instruction set.
pub(crate) fn architecture_name(app: &mut App) -> Result<String> {
    Ok(match app.debugger.scope(None)?.target().arch {
        Arch::X86_64 => "i386:x86-64".to_owned(),
        Arch::X86 => "i386".to_owned(),
        other => format!("{other:?}").to_lowercase(),
    })
}

fn show_architecture(app: &mut App, _: &str) -> Result<()> {
    let name = architecture_name(app)?;
    let chosen = if app.debugger.settings.symbols.architecture.is_some() { &name } else { "auto" };
    outln!(app, "The target architecture is set to \"{chosen}\" (currently \"{name}\").");
    Ok(())
}

fn show_endianness(app: &mut App, _: &str) -> Result<()> {
    let order = format!("{:?}", app.scope()?.target().byte_order).to_lowercase();
    outln!(app, "The target endianness is set automatically (currently {order} endian).");
    Ok(())
}

fn show_language(app: &mut App, _: &str) -> Result<()> {
    let automatic = if app.debugger.chosen_language().is_none() { "auto; currently " } else { "" };
    let language = settings::language_name(app.scope()?.language());
    outln!(app, "The current source language is \"{automatic}{language}\".");
    Ok(())
}

fn set(app: &mut App, text: &str) -> Result<()> {
    let found = names::look_up(settings::names(), required(text, "expression to compute")?);
    let after_word = &text[names::first_word(text).0.len()..];
    let is_expression = names::continues_assignment(after_word) && !matches!(found.path, "args" | "prompt");
    if is_expression
        || found.path.is_empty() && (text.contains(['=', '(']) || text.contains("++") || text.contains("--"))
    {
        printing::assign(app, text.trim_end())
    } else if found.rest.is_empty() && settings::find(text).is_err() && !found.path.is_empty() {
        help::describe(app, &format!("set {text}"))
    } else {
        settings::set(app, text)
    }
}

fn with(app: &mut App, text: &str) -> Result<()> {
    let Some((change, line)) = text.split_once(" -- ") else {
        bail!("Missing \"-- COMMAND\" after the setting.")
    };
    let (setting, value) = settings::find(change)?;
    settings::with(app, &[(setting.name.to_owned(), value)], |app| app.run_line(line))
}

fn info_program(app: &mut App, _: &str) -> Result<()> {
    let Some(process) = app.debugger.process().filter(|process| process.live) else {
        outln!(app, "The program being debugged is not being run.");
        return Ok(());
    };
    let origin = if process.attached { "attached" } else { "child" };
    outln!(app, "\tUsing the running image of {origin} process {}.", process.pid);
    let Ok(frame) = app.debugger.selected_frame() else {
        outln!(app, "The program is running.");
        return Ok(());
    };
    let pc = report::frame_info(app, app.debugger.frame_id(frame.thread, 0)?)?.pc;
    outln!(app, "Program stopped at {pc}.");
    let Some(stop) = app.motion.last_stop.clone() else { return Ok(()) };
    match stop.cause {
        StopCause::Stepped => outln!(app, "It stopped after being stepped."),
        StopCause::Signal(signal) => outln!(app, "It stopped with signal {}.", report::signal_text(signal)),
        _ => {}
    }
    for hit in stop.hits {
        match app.debugger.breakpoint(hit.number) {
            Ok(_) => outln!(app, "It stopped at breakpoint {}.", hit.number),
            Err(_) => outln!(app, "It stopped at a breakpoint that has since been deleted."),
        }
    }
    Ok(())
}

fn process_and_program(app: &App) -> (String, Option<String>) {
    let process =
        app.debugger.process().map_or("<null>".to_owned(), |process| format!("process {}", process.pid));
    (
        process,
        app.debugger
            .modules()
            .iter()
            .find(|module| module.is_executable)
            .map(|program| program.path.display().to_string()),
    )
}

fn info_inferiors(app: &mut App, _: &str) -> Result<()> {
    let connection = match app.debugger.process() {
        None => "",
        Some(process) if !process.live => "1 (core)",
        Some(process) if process.native => "1 (native)",
        Some(_) => "1 (remote)",
    };
    let (process, program) = process_and_program(app);
    let mut table =
        Table::new(&[("", 1), ("Num", 4), ("Description", 17), ("Connection", 20), ("Executable", 0)]);
    table.row(vec!["*".into(), "1".into(), process, connection.into(), program.unwrap_or_default()]);
    app.out.write(&table.render());
    Ok(())
}

fn inferior(app: &mut App, number: &str) -> Result<()> {
    let action = match number {
        "" => "Current inferior is",
        "1" => "Switching to inferior",
        _ => bail!("Inferior ID {number} not known."),
    };
    let (process, program) = process_and_program(app);
    outln!(app, "[{action} 1 [{process}] ({})]", program.as_deref().unwrap_or("<noexec>"));
    Ok(())
}

fn process(app: &mut App) -> Result<(&mut dyn Backend, Pid)> {
    let pid = app.debugger.process().map(|process| process.pid);
    app.debugger.backend().zip(pid).ok_or_else(|| failure!("No current process."))
}

fn info_process(app: &mut App, text: &str) -> Result<()> {
    let pid = process(app)?.1;
    let word = split_word(text).0;
    let topics: &[&str] = match ["mappings", "stat", "status", "cmdline", "cwd", "exe", "all"]
        .iter()
        .find(|topic| topic.starts_with(word))
    {
        _ if word.is_empty() => &["cmdline", "cwd", "exe"],
        Some(&"all") => &["cmdline", "cwd", "exe", "mappings", "status"],
        Some(topic) => &[topic],
        None => bail!("Undefined info proc command: \"{word}\".  Try \"help info proc\"."),
    };
    outln!(app, "process {pid}");
    let is_local = app.debugger.process().is_some_and(|process| process.native);
    for &topic in topics {
        let file = format!("/proc/{pid}/{topic}");
        match topic {
            "mappings" => show_mappings(app)?,
            "exe" => outln!(app, "exe = '{}'", process(app)?.0.executable_path(pid)?.display()),
            _ if !is_local && topics.len() > 1 => {}
            _ if !is_local => bail!("Only a process on this machine has its {topic} to show."),
            "cwd" => outln!(app, "cwd = '{}'", std::fs::read_link(file)?.display()),
            "cmdline" => outln!(
                app,
                "cmdline = '{}'",
                String::from_utf8_lossy(&std::fs::read(file)?).replace('\0', " ").trim_end()
            ),
            _ => out!(app, "{}", String::from_utf8_lossy(&std::fs::read(file)?)),
        }
    }
    Ok(())
}

fn show_mappings(app: &mut App) -> Result<()> {
    let (backend, pid) = process(app)?;
    let regions = backend.memory_regions(pid)?;
    let mut table = Table::new(&[
        ("Start Addr", 0),
        ("End Addr", 0),
        ("Size", 10),
        ("Offset", 10),
        ("Perms", 0),
        ("File", 0),
    ]);
    for region in regions {
        let allowed = [
            (region.permissions.read, 'r'),
            (region.permissions.write, 'w'),
            (region.permissions.execute, 'x'),
        ];
        table.row(vec![
            report::padded_address(app, region.range.start),
            report::padded_address(app, region.range.end),
            format!("{:#x}", region.range.end - region.range.start),
            format!("{:#x}", region.file_offset),
            allowed.iter().map(|&(is_allowed, letter)| if is_allowed { letter } else { '-' }).collect(),
            region.name.map(|name| name.display().to_string()).unwrap_or_default(),
        ]);
    }
    out!(app, "Mapped address spaces:\n\n{}", table.render());
    Ok(())
}

/// How an entry of the auxiliary vector is read.
#[derive(Clone, Copy)]
enum Shape {
    Decimal,
    Hex,
    Text,
}

const AUXILIARY_ENTRIES: &[(u64, &str, &str, Shape)] = &[
    (0, "AT_NULL", "End of vector", Shape::Hex),
    (3, "AT_PHDR", "Program headers", Shape::Hex),
    (4, "AT_PHENT", "Size of a program header", Shape::Decimal),
    (5, "AT_PHNUM", "Number of program headers", Shape::Decimal),
    (6, "AT_PAGESZ", "Page size", Shape::Decimal),
    (7, "AT_BASE", "Base address of the loader", Shape::Hex),
    (8, "AT_FLAGS", "Flags", Shape::Hex),
    (9, "AT_ENTRY", "Entry point", Shape::Hex),
    (11, "AT_UID", "Real user ID", Shape::Decimal),
    (12, "AT_EUID", "Effective user ID", Shape::Decimal),
    (13, "AT_GID", "Real group ID", Shape::Decimal),
    (14, "AT_EGID", "Effective group ID", Shape::Decimal),
    (15, "AT_PLATFORM", "Platform", Shape::Text),
    (16, "AT_HWCAP", "CPU capabilities", Shape::Hex),
    (17, "AT_CLKTCK", "Clock ticks a second", Shape::Decimal),
    (23, "AT_SECURE", "Whether privileges were raised", Shape::Decimal),
    (25, "AT_RANDOM", "Address of 16 random bytes", Shape::Hex),
    (26, "AT_HWCAP2", "More CPU capabilities", Shape::Hex),
    (27, "AT_RSEQ_FEATURE_SIZE", "Size of rseq's features", Shape::Decimal),
    (28, "AT_RSEQ_ALIGN", "Alignment of rseq's area", Shape::Decimal),
    (31, "AT_EXECFN", "File name of the executable", Shape::Text),
    (33, "AT_SYSINFO_EHDR", "Address of the vDSO", Shape::Hex),
    (51, "AT_MINSIGSTKSZ", "Least stack for a signal", Shape::Hex),
];

fn info_auxiliary_vector(app: &mut App, _: &str) -> Result<()> {
    let (backend, pid) = process(app)?;
    let (bytes, target) = (backend.auxiliary_vector(pid)?, backend.description(pid)?);
    let words: Vec<_> = bytes
        .chunks_exact(target.arch.pointer_size())
        .map(|word| target.byte_order.decode(word) as u64)
        .collect();
    for &[kind, value] in words.as_chunks().0 {
        let (_, name, meaning, shape) =
            AUXILIARY_ENTRIES.iter().find(|entry| entry.0 == kind).unwrap_or(&(0, "???", "", Shape::Hex));
        let value = match shape {
            Shape::Decimal => value.to_string(),
            Shape::Hex => format!("{value:#x}"),
            Shape::Text => {
                let options = app.settings.print.clone();
                format!(
                    "{value:#x} {}",
                    scry_expr_eval::format_string_at(&mut app.scope()?, LoadAddress(value), 1, &options).0
                )
            }
        };
        outln!(app, "{kind:<4} {name:<20} {meaning:<30} {value}");
        if kind == 0 {
            break;
        }
    }
    Ok(())
}
