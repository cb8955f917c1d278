//! The process list.

use std::ffi::OsString;
use std::path::PathBuf;

use nix::unistd::getuid;
use scry_target_api::Pid;

use super::machine::triple_of;
use crate::codec::{
    Malformed, encode_text, key_values, parse_decimal, parse_hex_bytes, parse_hex_path, value_of,
};

/// A process of the platform's machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProcessInfo {
    /// Its id.
    pub pid: Pid,
    /// Its parent's id.
    pub parent: Pid,
    /// Its executable, or just its name if that cannot be read.
    pub program: PathBuf,
    /// Its command line, from `argv[0]` on.
    pub arguments: Vec<OsString>,
    /// Its real and its effective user.
    pub users: [u32; 2],
    /// Its real and its effective group.
    pub groups: [u32; 2],
}

impl ProcessInfo {
    /// The living processes of this machine, in order of their ids.
    pub fn all() -> impl Iterator<Item = ProcessInfo> {
        let mut pids = super::process_table::pids();
        pids.sort_unstable();
        pids.into_iter().map(Pid).filter_map(ProcessInfo::read)
    }

    /// The reply to `qProcessInfoPID`, `qfProcessInfo` or `qsProcessInfo`.
    pub(crate) fn encode(&self) -> String {
        let ProcessInfo { pid, parent, users: [uid, euid], groups: [gid, egid], .. } = self;
        let arguments: Vec<_> = self.arguments.iter().map(encode_text).collect();
        format!(
            "pid:{pid};ppid:{parent};uid:{uid};gid:{gid};euid:{euid};egid:{egid};name:{};args:{};triple:{};",
            encode_text(&self.program),
            arguments.join("-"),
            encode_text(triple_of(&self.program))
        )
    }

    pub(super) fn parse(reply: &[u8]) -> Result<ProcessInfo, Malformed> {
        let get = |key: &str| value_of(reply, key);
        let number = |key| parse_decimal(get(key).unwrap_or_default());
        let words = get("args").filter(|words| !words.is_empty()).into_iter();
        let words = words.flat_map(|words| words.split(|&byte| byte == b'-'));
        Ok(ProcessInfo {
            pid: Pid(number("pid")?),
            parent: Pid(number("ppid")?),
            program: parse_hex_path(get("name").unwrap_or_default())?,
            arguments: words
                .map(|word| parse_hex_path(word).map(OsString::from))
                .collect::<Result<_, _>>()?,
            users: [number("uid")?, number("euid")?],
            groups: [number("gid")?, number("egid")?],
        })
    }
}

/// The processes that meet the `criteria` of `qfProcessInfo`, in order of their ids.
pub(crate) fn matching(criteria: &[u8]) -> Result<Vec<ProcessInfo>, Malformed> {
    let mut found: Vec<_> = ProcessInfo::all().collect();

    let (mut name, mut name_match, mut all_users) = (None, b"equals".as_slice(), getuid().is_root());
    for (key, value) in key_values(criteria) {
        let pick: fn(&ProcessInfo) -> u32 = match key {
            b"pid" => |process| process.pid.0,
            b"parent_pid" => |process| process.parent.0,
            b"uid" => |process| process.users[0],
            b"euid" => |process| process.users[1],
            b"gid" => |process| process.groups[0],
            b"egid" => |process| process.groups[1],
            _ => {
                match key {
                    b"name" => name = Some(String::from_utf8_lossy(&parse_hex_bytes(value)?).into_owned()),
                    b"name_match" => name_match = value,
                    b"all_users" => all_users |= matches!(value, b"1" | b"true"),
                    _ => {}
                }
                continue;
            }
        };
        let wanted: u32 = parse_decimal(value)?;
        found.retain(|process| pick(process) == wanted);
    }
    found.retain(|process| all_users || process.users[0] == getuid().as_raw());
    if let Some(name) = name {
        let pattern = name_pattern(&name, name_match)?;
        found.retain(|process| {
            pattern.is_match(&process.program.file_name().unwrap_or_default().to_string_lossy())
        });
    }
    Ok(found)
}

fn name_pattern(name: &str, name_match: &[u8]) -> Result<regex_lite::Regex, Malformed> {
    let literal = regex_lite::escape(name);
    let pattern = match name_match {
        b"equals" => format!("^{literal}$"),
        b"starts_with" => format!("^{literal}"),
        b"ends_with" => format!("{literal}$"),
        b"contains" => literal,
        b"regex" => name.to_owned(),
        _ => return Err(Malformed("a way to match names")),
    };
    regex_lite::Regex::new(&pattern).map_err(|_| Malformed("a regular expression"))
}
