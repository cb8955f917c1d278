//! Threads, and the processes that hold them.

use scry_debugger_core::ThreadNumber;
use scry_gdb_remote::platform::ProcessInfo;

use super::Handler::Own;
use super::{Channel, Fields, Request, Table, table};
use crate::app::App;
use crate::error::Result;
use crate::mi::describe::{self, GROUP};

pub(super) const COMMANDS: Table = &[
    ("add-inferior", Own(|_, _, _| bail!("Scry debugs one process at a time."))),
    ("info-os", Own(info_os)),
    ("list-thread-groups", Own(list_groups)),
    ("remove-inferior", Own(|_, _, _| bail!("Cannot remove last inferior"))),
    ("thread-info", Own(info)),
    ("thread-list-ids", Own(list_ids)),
    ("thread-select", Own(select)),
];

fn threads(app: &mut App, wanted: Option<u32>) -> Result<Fields> {
    let mut threads = app.debugger.threads()?;
    threads.retain(|thread| wanted.is_none_or(|number| number == thread.number.0));
    Ok(Fields::new().tuples("threads", "", threads.iter().map(|thread| describe::thread(app, thread))))
}

fn current(app: &App) -> Fields {
    Fields::new().maybe("current-thread-id", app.debugger.selected_thread().map(|thread| thread.0))
}

fn info(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let wanted = request.optional()?;
    Ok(threads(app, wanted)?.and(if wanted.is_none() { current(app) } else { Fields::new() }))
}

fn list_ids(_: &Channel, app: &mut App, _: &mut Request) -> Result<Fields> {
    let threads = app.debugger.threads()?;
    let ids = Fields::repeated("thread-id", threads.iter().map(|thread| thread.number.0));
    Ok(Fields::new().tuple("thread-ids", ids).and(current(app)).text("number-of-threads", threads.len()))
}

fn select(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let number = request.required("thread-id")?;
    app.debugger
        .select_thread(ThreadNumber(number))
        .map_err(|_| failure!("Thread ID {number} not known."))?;
    let fields = Fields::new().text("new-thread-id", number);
    Ok(match app.debugger.selected_frame() {
        Ok(frame) => fields.tuple("frame", describe::numbered_frame(app, frame, true)?),
        Err(_) => fields,
    })
}

fn list_groups(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let (mut available, mut recurse) = (false, false);
    while let Some(option) = request.option()? {
        match option.as_str() {
            "--available" => available = true,
            "--recurse" => recurse = request.required::<u8>("depth")? > 0,
            _ => return Err(request.unknown(&option)),
        }
    }
    if available {
        let groups = processes().into_iter().map(|[pid, user, command]| {
            Fields::new()
                .text("id", pid)
                .text("type", "process")
                .text("description", command)
                .text("user", user)
        });
        return Ok(Fields::new().tuples("groups", "", groups));
    }
    match request.optional::<String>()? {
        Some(group) if group == GROUP => return threads(app, None),
        Some(group) => bail!("Non-existent thread group id '{}'", group.trim_start_matches('i')),
        None => {}
    }
    let group = Fields::new()
        .text("id", GROUP)
        .text("type", "process")
        .maybe("pid", app.debugger.process().map(|process| process.pid))
        .maybe("executable", app.debugger.program_path().map(|path| path.display()));
    Ok(Fields::new().tuples("groups", "", [if recurse { group.and(threads(app, None)?) } else { group }]))
}

/// The id, the owner and the command line of each of this machine's processes.
fn processes() -> Vec<[String; 3]> {
    let describe = |process: ProcessInfo| {
        let owner = nix::unistd::Uid::from_raw(process.users[1]);
        let user =
            nix::unistd::User::from_uid(owner).ok().flatten().map_or(owner.to_string(), |user| user.name);
        [process.pid.to_string(), user, process.arguments.join(" ".as_ref()).to_string_lossy().into_owned()]
    };
    ProcessInfo::all().filter(|process| !process.arguments.is_empty()).map(describe).collect()
}

fn info_os(_: &Channel, _: &mut App, request: &mut Request) -> Result<Fields> {
    let (headings, rows) = match request.optional::<String>()?.as_deref() {
        None => (
            ["Type", "Description", "Title"],
            vec![["processes", "Listing of all processes", "Processes"].map(String::from)],
        ),
        Some("processes") => (["pid", "user", "command"], processes()),
        Some(other) => bail!("Can not fetch data of type \"{other}\"."),
    };
    let names = ["col0", "col1", "col2"];
    let columns: Vec<_> =
        names.into_iter().zip(headings).map(|(name, heading)| (name, heading, 10, -1)).collect();
    let row = |row: &[String; 3]| {
        names.iter().zip(row).fold(Fields::new(), |all, (name, cell)| all.text(name, cell))
    };
    let body = rows.iter().fold(Fields::new(), |body, each| body.tuple("item", row(each)));
    Ok(Fields::new().tuple("OSDataTable", table(&columns, rows.len(), body)))
}
