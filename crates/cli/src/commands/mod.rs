//! The table of commands, and how a line finds its command.
//!
//! Each module holds one family's handlers, and a table that describes them. Help, completion and
//! `docs/commands.md` are all generated from those tables.

mod arguments;
mod backtrace;
pub(crate) mod board;
mod breakpoint_list;
mod breakpoint_script;
mod breakpoints;
mod catchpoints;
mod cores;
mod disassemble;
mod display;
mod explain;
mod files;
mod frames;
mod help;
mod lldb;
mod memory;
mod printing;
mod process;
mod registers;
pub(crate) mod remote;
mod scripting;
mod shell;
mod signals;
mod skips;
mod source;
mod status;
mod stepping;
mod symbols;
mod tasks;
mod threads;
mod user;

pub(crate) use arguments::{path, split_word};
pub(crate) use breakpoint_list::{breakpoint_kind, disposition_name};
pub(crate) use breakpoints::parse_clauses;
pub(crate) use catchpoints::{spelling as catch_spelling, subject as catch_subject};
pub(crate) use disassemble::examine_instruction;
pub(crate) use display::{Displays, show_displays};
pub(crate) use files::load_program;
pub(crate) use memory::Examined;
pub(crate) use process::ensure_backend;
pub(crate) use scripting::{set_logging, unescape};
pub(crate) use shell::shell_command;
pub(crate) use skips::Skips;
pub(crate) use source::{Listing, add_directory};
pub(crate) use status::{VERSION, architecture_name, version_line};
pub(crate) use user::{UserCommands, run_hook};

use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::names::{self, Named};
use crate::script::LONGEST_LINE;

/// Carries out a command, given the rest of its line.
type Handler = fn(&mut App, &str) -> Result<()>;

/// A built-in command.
pub(crate) struct Command {
    /// Its words, such as `info line`.
    pub(crate) name: &'static str,
    aliases: &'static [&'static str],
    usage: &'static str,
    /// A sentence of summary, then any details on further lines.
    help: &'static str,
    examples: &'static [&'static str],
    pub(crate) completer: Completer,
    /// With none, it only leads to subcommands.
    handler: Option<Handler>,
    /// An empty line runs it again.
    repeats: bool,
    /// Lines follow it, up to `end`.
    opens_block: bool,
}

const fn command(name: &'static str, usage: &'static str, handler: Handler) -> Command {
    Command { usage, handler: Some(handler), ..prefix(name) }
}

const fn prefix(name: &'static str) -> Command {
    Command {
        name,
        aliases: &[],
        usage: "SUBCOMMAND",
        help: "",
        examples: &[],
        completer: Completer::Nothing,
        handler: None,
        repeats: true,
        opens_block: false,
    }
}

impl Command {
    const fn aliases(self, aliases: &'static [&'static str]) -> Command {
        Command { aliases, ..self }
    }

    const fn help(self, help: &'static str) -> Command {
        Command { help, ..self }
    }

    const fn examples(self, examples: &'static [&'static str]) -> Command {
        Command { examples, ..self }
    }

    const fn completes(self, completer: Completer) -> Command {
        Command { completer, ..self }
    }

    const fn once(self) -> Command {
        Command { repeats: false, ..self }
    }

    const fn block(self) -> Command {
        Command { opens_block: true, ..self.once() }
    }

    fn named(&self) -> Named<'static> {
        Named { name: self.name, aliases: self.aliases }
    }
}

/// Commands that `help` lists together.
struct Family {
    name: &'static str,
    title: &'static str,
    tables: &'static [&'static [Command]],
}

const FAMILIES: &[Family] = &[
    Family { name: "files", title: "Choosing what to debug", tables: &[files::COMMANDS, cores::COMMANDS] },
    Family {
        name: "remotes",
        title: "Other machines",
        tables: &[remote::COMMANDS, remote::platform::COMMANDS],
    },
    Family {
        name: "boards",
        title: "Boards with no operating system",
        tables: &[
            board::firmware::COMMANDS,
            board::map::COMMANDS,
            board::peripherals::COMMANDS,
            board::fault::COMMANDS,
            board::COMMANDS,
        ],
    },
    Family {
        name: "running",
        title: "Running and stepping",
        tables: &[process::COMMANDS, stepping::COMMANDS, skips::COMMANDS, signals::COMMANDS],
    },
    Family {
        name: "breakpoints",
        title: "Making the program stop",
        tables: &[breakpoints::COMMANDS, catchpoints::COMMANDS, breakpoint_list::COMMANDS],
    },
    Family {
        name: "stack",
        title: "Threads and their stacks",
        tables: &[
            explain::COMMANDS,
            backtrace::COMMANDS,
            frames::COMMANDS,
            threads::COMMANDS,
            tasks::COMMANDS,
        ],
    },
    Family {
        name: "data",
        title: "Values, memory and machine code",
        tables: &[
            printing::COMMANDS,
            display::COMMANDS,
            memory::COMMANDS,
            registers::COMMANDS,
            disassemble::COMMANDS,
        ],
    },
    Family {
        name: "symbols",
        title: "Source code and symbols",
        tables: &[source::COMMANDS, symbols::COMMANDS],
    },
    Family { name: "status", title: "Status and settings", tables: &[status::COMMANDS] },
    Family {
        name: "support",
        title: "Help and scripting",
        tables: &[help::COMMANDS, scripting::COMMANDS, user::COMMANDS, shell::COMMANDS],
    },
    Family {
        name: "lldb",
        title: "LLDB's spellings",
        tables: &[lldb::control::COMMANDS, lldb::stopping::COMMANDS, lldb::inspection::COMMANDS],
    },
];

impl Family {
    fn commands(&self) -> impl Iterator<Item = &'static Command> + Clone + use<> {
        self.tables.iter().copied().flatten()
    }
}

fn all() -> impl Iterator<Item = &'static Command> + Clone {
    FAMILIES.iter().flat_map(Family::commands)
}

pub(crate) fn built_in(name: &str) -> Option<&'static Command> {
    all().find(|command| command.name == name)
}

/// The names of all commands, the user's too.
pub(crate) fn names(user: &UserCommands) -> impl Iterator<Item = Named<'_>> + Clone {
    user.names()
        .map(|name| Named { name, aliases: &[] })
        .chain(all().map(|command| -> Named<'_> { command.named() }))
}

/// Whether `line` starts a block that runs up to an `end`.
pub(crate) fn opens_block(line: &str) -> bool {
    let found = names::look_up(all().map(Command::named), line);
    found.path == "python" && found.rest.is_empty()
        || built_in(found.path).is_some_and(|command| command.opens_block)
}

/// The full name of the command that `line` starts with, and its arguments.
fn resolve<'line>(user: &UserCommands, line: &'line str) -> Result<(String, &'line str)> {
    let found = names::look_up(names(user), line);
    let runs = user.has(found.path) || built_in(found.path).is_some_and(|command| command.handler.is_some());
    if runs || found.rest.is_empty() && !found.path.is_empty() {
        return Ok((found.path.to_owned(), found.rest));
    }
    Err(names::unknown("", &found, names(user)))
}

impl App {
    /// Runs one line. If it sets the program going, this returns while the program runs.
    pub(crate) fn execute(&mut self, line: &str) -> Result<()> {
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            return Ok(());
        }
        if line.len() > LONGEST_LINE {
            bail!("The command is longer than the limit of {} KiB.", LONGEST_LINE >> 10);
        }
        if self.debugger.notice_overwritten_files() {
            self.deliver_events();
        }
        if self.settings.trace_commands {
            outln!(self, "{}{line}", "+".repeat(self.depth + 1));
        }
        let result = self.nested(|app| {
            let (name, arguments) = resolve(&app.user_commands, line).inspect_err(|_| app.repeat_as(""))?;
            run_hook(app, "hook", &name)?;
            app.dispatch(&name, arguments)?;
            run_hook(app, "hookpost", &name)
        });
        self.deliver_events();
        result
    }

    fn dispatch(&mut self, name: &str, arguments: &str) -> Result<()> {
        if self.user_commands.has(name) {
            return user::run(self, name, arguments);
        }
        let Some((command, handler)) = built_in(name).and_then(|command| Some((command, command.handler?)))
        else {
            return help::list_subcommands(self, name);
        };
        if !command.repeats {
            self.repeat_as("");
        }
        // A prompt may end in a space, and what is to be completed may too.
        let keeps_spaces = matches!(name, "set" | "complete");
        handler(self, if keeps_spaces { arguments } else { arguments.trim_end() })
    }

    /// Changes what an empty line stands for, if the current command was typed at the prompt.
    fn repeat_as(&mut self, line: &str) {
        if self.depth == 1 {
            line.clone_into(&mut self.repeat);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_and_alias_reaches_its_own_command() {
        for command in all() {
            let parent = command.name.rsplit_once(' ').map_or("", |(parent, _)| parent);
            assert!(parent.is_empty() || built_in(parent).is_some(), "{} has no parent", command.name);
            assert_eq!(all().filter(|other| other.name == command.name).count(), 1, "{}", command.name);
            for alias in command.aliases {
                let line = format!("{parent} {alias}");
                assert_eq!(resolve(&UserCommands::default(), &line), Ok((command.name.to_owned(), "")));
            }
        }
    }

    #[test]
    fn every_command_has_help_and_its_examples_name_it() {
        for command in all() {
            assert!(
                command.help.lines().next().is_some_and(|summary| summary.ends_with('.')),
                "{}",
                command.name
            );
            for example in command.examples {
                let (name, _) = resolve(&UserCommands::default(), example).unwrap();
                assert!(name.starts_with(command.name), "{example} runs {name}");
            }
        }
    }
}
