//! The command line. As with GDB, a flag takes one dash or two, and may be cut to a unique prefix.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::error::Result;

/// Something to do at start-up.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Command(String),
    Source(PathBuf),
}

/// What the command line asks for.
#[derive(Debug, Default)]
pub(crate) struct Flags {
    pub(crate) program: Option<PathBuf>,
    pub(crate) arguments: Vec<OsString>,
    /// The word after the program: a core file or a process id.
    pub(crate) core_or_pid: Option<PathBuf>,
    pub(crate) core: Option<PathBuf>,
    pub(crate) pid: Option<String>,
    pub(crate) before_loading: Vec<Action>,
    pub(crate) after_loading: Vec<Action>,
    pub(crate) source_directories: Vec<PathBuf>,
    pub(crate) working_directory: Option<PathBuf>,
    pub(crate) terminal: Option<PathBuf>,
    pub(crate) interpreter: Option<String>,
    pub(crate) port: Option<String>,
    pub(crate) lend_terminal: Option<PathBuf>,
    pub(crate) tracer: bool,
    pub(crate) batch: bool,
    pub(crate) silent: bool,
    pub(crate) quiet: bool,
    pub(crate) skip_init_file: bool,
    pub(crate) return_child_result: bool,
    pub(crate) help: bool,
    pub(crate) version: bool,
    /// The first word that is not a flag is the program, and all after it are its arguments.
    rest_is_program: bool,
}

struct Flag {
    spellings: &'static [&'static str],
    /// What its value is called, or nothing if it takes none.
    value: &'static str,
    help: &'static str,
    apply: fn(&mut Flags, &OsStr),
}

const fn flag(
    spellings: &'static [&'static str],
    value: &'static str,
    help: &'static str,
    apply: fn(&mut Flags, &OsStr),
) -> Flag {
    Flag { spellings, value, help, apply }
}

fn text(value: &OsStr) -> String {
    value.to_string_lossy().into_owned()
}

const FLAGS: &[Flag] = &[
    flag(&["args"], "", "Pass the words after PROGRAM to it.", |f, _| f.rest_is_program = true),
    flag(&["e", "f", "se", "exec", "file"], "PROGRAM", "Debug PROGRAM.", |f, v| f.program = Some(v.into())),
    flag(&["c", "core"], "FILE", "Inspect a core file.", |f, v| f.core = Some(v.into())),
    flag(&["p", "pid", "attach-pid"], "PID", "Attach to a process.", |f, v| f.pid = Some(text(v))),
    flag(&["ex", "o", "eval-command", "one-line"], "COMMAND", "Run a command.", |f, v| {
        f.after_loading.push(Action::Command(text(v)))
    }),
    flag(&["x", "s", "command", "source"], "FILE", "Run a file of commands.", |f, v| {
        f.after_loading.push(Action::Source(v.into()))
    }),
    flag(
        &["iex", "O", "eiex", "init-eval-command"],
        "COMMAND",
        "Run a command before loading the program.",
        |f, v| f.before_loading.push(Action::Command(text(v))),
    ),
    flag(
        &["ix", "S", "init-command"],
        "FILE",
        "Run a file of commands before loading the program.",
        |f, v| f.before_loading.push(Action::Source(v.into())),
    ),
    flag(&["b", "batch"], "", "Exit after the commands, with status 1 if the last one failed.", |f, _| {
        f.batch = true
    }),
    flag(&["batch-silent"], "", "As --batch, printing only errors.", |f, _| {
        (f.batch, f.silent) = (true, true)
    }),
    flag(&["return-child-result"], "", "Exit with the program's status.", |f, _| {
        f.return_child_result = true
    }),
    flag(&["q", "quiet", "silent"], "", "Print no greeting.", |f, _| f.quiet = true),
    flag(&["n", "nx", "nh", "no-lldbinit"], "", "Do not read the init file.", |f, _| f.skip_init_file = true),
    flag(&["d", "directory"], "DIRECTORY", "Look for sources in DIRECTORY too.", |f, v| {
        f.source_directories.push(v.into())
    }),
    flag(&["cd"], "DIRECTORY", "Change to DIRECTORY first.", |f, v| f.working_directory = Some(v.into())),
    flag(&["t", "tty"], "DEVICE", "Run the program on another terminal.", |f, v| f.terminal = Some(v.into())),
    flag(
        &["i", "interpreter"],
        "NAME",
        "Choose the front end: console, dap, mi, mi2, mi3 or mi4.",
        |f, v| f.interpreter = Some(text(v)),
    ),
    flag(&["port"], "NUMBER", "Serve DAP on this loopback port, not on the standard streams.", |f, v| {
        f.port = Some(text(v))
    }),
    flag(
        &["lend-terminal"],
        "SOCKET",
        "Hold this terminal for a program. DAP's runInTerminal uses it.",
        |f, v| f.lend_terminal = Some(v.into()),
    ),
    flag(
        &["tracer"],
        "",
        "Hold a program for another scry, which starts this itself when it attaches.",
        |f, _| f.tracer = true,
    ),
    flag(&["nw", "nowindows", "r", "readnow"], "", "Accepted from GDB's users; no effect.", |_, _| ()),
    flag(&["data-directory"], "DIRECTORY", "Accepted from GDB's users; no effect.", |_, _| ()),
    flag(&["h", "help"], "", "Print this help.", |f, _| f.help = true),
    flag(&["v", "version"], "", "Print the version.", |f, _| f.version = true),
];

fn find(name: &str) -> Result<&'static Flag> {
    if let Some(exact) = FLAGS.iter().find(|flag| flag.spellings.contains(&name)) {
        return Ok(exact);
    }
    let mut matching = FLAGS.iter().filter(|flag| flag.spellings.iter().any(|each| each.starts_with(name)));
    match (matching.next(), matching.next()) {
        (Some(only), None) => Ok(only),
        (Some(_), Some(_)) => bail!("option '--{name}' is ambiguous"),
        (None, _) => bail!("unrecognized option '--{name}'"),
    }
}

impl Flags {
    pub(crate) fn parse(mut words: impl Iterator<Item = OsString>) -> Result<Flags> {
        let mut flags = Flags::default();
        let mut plain = Vec::new();
        while let Some(word) = words.next() {
            let bytes = word.as_bytes();
            if bytes == b"--" {
                flags.rest_is_program = true;
                plain.extend(words.by_ref());
            } else if let Some(option) = bytes.strip_prefix(b"--").or(bytes.strip_prefix(b"-")) {
                let mut parts = option.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
                let name = text(parts.next().unwrap_or_default());
                let flag = find(&name)?;
                let value = match (parts.next(), flag.value.is_empty()) {
                    (None, true) => OsString::new(),
                    (Some(_), true) => bail!("option '--{name}' doesn't allow an argument"),
                    (Some(value), false) => value.to_owned(),
                    (None, false) => {
                        words.next().ok_or_else(|| failure!("option '--{name}' requires an argument"))?
                    }
                };
                (flag.apply)(&mut flags, &value);
            } else {
                plain.push(word);
                if flags.rest_is_program {
                    plain.extend(words.by_ref());
                }
            }
        }
        let mut plain = plain.into_iter();
        flags.program = flags.program.or_else(|| plain.next().map(PathBuf::from));
        if flags.rest_is_program {
            flags.arguments = plain.collect();
        } else {
            flags.core_or_pid = plain.next().map(PathBuf::from);
            if let Some(excess) = plain.next() {
                bail!(
                    "unexpected argument '{}': put --args before a program that takes arguments",
                    excess.display()
                );
            }
        }
        Ok(flags)
    }
}

/// The text of `--help`, in the layout from which help2man makes the man page.
pub(crate) fn usage() -> String {
    let mut text = String::from(
        "Scry is a debugger for C, C++ and Rust.\n\n\
         Usage: scry [OPTIONS] [PROGRAM [CORE | PID]]\n  or:  \
         scry [OPTIONS] --args PROGRAM [ARGUMENT...]\n  or:  \
         scry [OPTIONS] -- PROGRAM [ARGUMENT...]\n\n\
         Options take one dash or two:\n",
    );
    for flag in FLAGS {
        let dashed = |name: &&str| format!("{}{name}", if name.len() > 3 { "--" } else { "-" });
        let spellings: Vec<_> = flag.spellings.iter().map(dashed).collect();
        let head = format!("{} {}", spellings.join(", "), flag.value);
        let _ = writeln!(text, "  {}\n{:20}{}", head.trim_end(), "", flag.help);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Flags> {
        Flags::parse(line.split(' ').map(OsString::from))
    }

    #[test]
    fn words_after_the_program_are_its_own() {
        for line in ["-q --args prog -q a", "--args -q prog -q a", "-q -- prog -q a", "prog -q -- -q a"] {
            let flags = parse(line).unwrap();
            assert_eq!(
                (flags.program, flags.arguments),
                (Some("prog".into()), vec!["-q".into(), "a".into()])
            );
        }
    }

    #[test]
    fn values_follow_a_space_or_an_equals_sign() {
        let flags = parse("prog -ex=p=1 --eval bt --command f core").unwrap();
        let command = |text: &str| Action::Command(text.into());
        assert_eq!(flags.after_loading, [command("p=1"), command("bt"), Action::Source("f".into())]);
        assert_eq!(flags.core_or_pid, Some("core".into()));
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(parse("-zap").unwrap_err().to_string(), "unrecognized option '--zap'");
        assert_eq!(parse("-ex").unwrap_err().to_string(), "option '--ex' requires an argument");
        assert_eq!(parse("-in x").unwrap_err().to_string(), "option '--in' is ambiguous");
    }
}
