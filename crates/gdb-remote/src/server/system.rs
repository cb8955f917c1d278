//! The processes of the server's machine: describing them, and finding one to attach to by name.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use nix::unistd::User;
use scry_target_api::{ByteOrder, Pid};

use super::reply::{Code, Outcome, reply};
use super::session::Session;
use super::xml::{element, escape};
use crate::Incoming;
use crate::codec::{Malformed, encode_text, parse_hex_path};
use crate::platform::{ProcessInfo, machine, processes};

const SYSTEM: &str = if cfg!(target_os = "macos") { "macosx" } else { "linux" };

/// The system does not announce new processes to an ordinary user, so we look this often.
const LOOK_INTERVAL: Duration = Duration::from_millis(2);

/// The processes whose executable has this path, or this name.
pub(super) fn named(name: &Path) -> Result<HashSet<Pid>, Malformed> {
    let is_match =
        |process: &ProcessInfo| process.program.ends_with(name) && process.pid.0 != std::process::id();
    Ok(processes::matching(b"")?.into_iter().filter(is_match).map(|process| process.pid).collect())
}

impl Session<'_> {
    /// `qProcessInfo`
    pub(super) fn process_info(&mut self) -> Outcome {
        let pid = self.pid()?;
        let mut text = format!("pid:{:x};", pid.0);
        if let Some(ProcessInfo {
            parent,
            users: [user, effective_user],
            groups: [group, effective_group],
            ..
        }) = ProcessInfo::read(pid)
        {
            text += &format!(
                "parent-pid:{:x};real-uid:{user:x};real-gid:{group:x};effective-uid:{effective_user:x};\
                 effective-gid:{effective_group:x};",
                parent.0
            );
        }
        let description = self.target.backend.description(pid)?;
        let endian = if description.byte_order == ByteOrder::Big { "big" } else { "little" };
        let size = description.arch.pointer_size();
        let triple = encode_text(machine::triple(size));
        reply(format!("{text}triple:{triple};ostype:{SYSTEM};endian:{endian};ptrsize:{size};"))
    }

    /// `qShlibInfoAddr`
    pub(super) fn dyld_info(&mut self) -> Outcome {
        let pid = self.pid()?;
        reply(format!("{:x}", self.target.backend.dyld_info(pid)?.0))
    }

    /// `vAttachName`, `vAttachWait` and `vAttachOrWait`: attaches to a process that exists already, or
    /// waits for a new one until the client interrupts, or both.
    pub(super) fn attach_by_name(&mut self, name: &[u8], takes_existing: bool, waits: bool) -> Outcome {
        let name = parse_hex_path(name)?;
        let refusal = |problem| Code::General.because(format!("{problem} named {}.", name.display()));
        if name.file_name().is_none() {
            return Err(refusal("No process can be"));
        }
        let ignored = if takes_existing { HashSet::new() } else { named(&name)? };
        loop {
            match named(&name)?.difference(&ignored).collect::<Vec<_>>()[..] {
                [&pid] => return self.attach_to(pid),
                [] if waits => {}
                [] => return Err(refusal("No process is")),
                _ => return Err(refusal("Several processes are")),
            }
            let incoming = self.connection.receive(None, Some(LOOK_INTERVAL))?;
            if matches!(incoming, Some(Incoming::Interrupt | Incoming::Packet(_))) || self.must_quit() {
                return Err(refusal("Interrupted while waiting for a process"));
            }
        }
    }
}

/// `qXfer:osdata:read`, behind GDB's `info os`. With no name, the table of tables.
pub(super) fn table(name: &[u8]) -> Outcome<String> {
    let row = |columns: &[(&str, &str)]| {
        let cell = |&(name, text): &(&str, &str)| element("column", &[("name", name.into())], &escape(text));
        element("item", &[], &columns.iter().map(cell).collect::<String>())
    };
    let process_row = |process: ProcessInfo| {
        let user = User::from_uid(process.users[1].into()).ok().flatten();
        let user = user.map_or_else(|| process.users[1].to_string(), |user| user.name);
        let command = match &process.arguments[..] {
            [] => format!("[{}]", process.program.display()),
            words => words.join(" ".as_ref()).to_string_lossy().into_owned(),
        };
        row(&[("pid", &process.pid.to_string()), ("user", &user), ("command", &command)])
    };
    let (kind, rows) = match name {
        [] => (
            "types",
            row(&[
                ("Type", "processes"),
                ("Description", "Listing of all processes"),
                ("Title", "Processes"),
            ]),
        ),
        b"processes" => {
            ("processes", processes::matching(b"all_users:1")?.into_iter().map(process_row).collect())
        }
        _ => return Err(Code::General.because("The only table is \"processes\".")),
    };
    Ok(element("osdata", &[("type", kind.into())], &rows))
}
