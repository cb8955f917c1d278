//! A platform's processes: listing them, and finding one by its name.

use std::path::Path;

use scry_debugger_core::Pid;
use scry_gdb_remote::platform::ProcessInfo;

use super::platform::{client, is_device, is_in_use};
use crate::app::App;
use crate::commands::arguments::required;
use crate::commands::lldb::options::Options;
use crate::error::Result;
use crate::output::Table;

/// The platform's one process that has this name. Without a platform, `None`.
pub(in crate::commands) fn find_process(app: &mut App, name: &str) -> Result<Option<Pid>> {
    if !is_in_use(app) {
        return Ok(None);
    }
    let mut processes = client(app)?.processes(true)?;
    // An app runs `app_process`, and has its package for its first argument.
    processes.retain(|process| {
        let names = process.arguments.first().map(Path::new).into_iter().chain([&*process.program]);
        names.into_iter().any(|path| path == name || path.file_name().is_some_and(|last| last == name))
    });
    match &processes[..] {
        [only] => Ok(Some(only.pid)),
        [] if is_device(app) && name.contains('.') => bail!(
            "{name} is not running on the device.\n\
             Start the app there, or with \"platform shell monkey -p {} 1\".",
            shlex::try_quote(name.split(':').next().unwrap_or(name))?
        ),
        [] => bail!("No process on the platform is named {name}.  Try \"platform process list -x\"."),
        several => {
            let pids: Vec<_> = several.iter().map(|process| process.pid.to_string()).collect();
            bail!("Several processes are named {name}.  Attach to one of {}.", pids.join(", "))
        }
    }
}

pub(super) fn list_processes(app: &mut App, text: &str) -> Result<()> {
    let known = [
        "x all-users",
        "n name=",
        "s starts-with=",
        "e ends-with=",
        "c contains=",
        "r regex=",
        "p pid=",
        "P parent=",
        "A show-args",
        "v verbose",
    ];
    let given = Options::parse(text, &known)?;
    let pattern = given.get("regex").map(regex_lite::Regex::new).transpose()?;
    let mut processes = client(app)?.processes(given.has("all-users"))?;
    processes.retain(|process| {
        let name = name_of(process);
        given.all("name").all(|wanted| name == wanted)
            && given.all("starts-with").all(|start| name.starts_with(start))
            && given.all("ends-with").all(|end| name.ends_with(end))
            && given.all("contains").all(|part| name.contains(part))
            && given.all("pid").all(|pid| pid == process.pid.to_string())
            && given.all("parent").all(|pid| pid == process.parent.to_string())
            && pattern.iter().all(|pattern| pattern.is_match(&name))
    });
    if processes.is_empty() {
        bail!("No process on the platform matches.");
    }
    show_processes(app, &processes)
}

pub(super) fn describe_processes(app: &mut App, text: &str) -> Result<()> {
    let describe = |word: &str| {
        Ok(client(app)?.process(Pid(word.parse().map_err(|_| failure!("Illegal process-id: {word}."))?))?)
    };
    let processes =
        required(text, "process-id")?.split_whitespace().map(describe).collect::<Result<Vec<_>>>()?;
    show_processes(app, &processes)
}

fn name_of(process: &ProcessInfo) -> String {
    let name = process.program.file_name().unwrap_or_default().display().to_string();
    // Every app runs one program. Where its path may not be read, the kernel gives 15 bytes of the name.
    let is_vague = name.starts_with("app_process") || process.program.is_relative() && name.len() == 15;
    let first = process.arguments.first().filter(|_| is_vague).and_then(|word| Path::new(word).file_name());
    first.map_or(name, |first| first.display().to_string())
}

fn show_processes(app: &mut App, processes: &[ProcessInfo]) -> Result<()> {
    let mut table = Table::new(&[("PID", 6), ("PARENT", 6), ("USER", 6), ("NAME", 0), ("ARGUMENTS", 0)]);
    for process in processes {
        let arguments: Vec<_> = process
            .arguments
            .iter()
            .skip(1)
            .map(|word| word.to_string_lossy().replace('\n', "\\n"))
            .collect();
        let numbers = [process.pid.0, process.parent.0, process.users[1]].map(|number| number.to_string());
        table.row(numbers.into_iter().chain([name_of(process), arguments.join(" ")]).collect());
    }
    app.out.write(&table.render());
    Ok(())
}
