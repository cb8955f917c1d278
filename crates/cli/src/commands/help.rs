//! Help, and the manual, generated from the tables of commands and settings.

use std::fmt::Write;

use super::arguments::required;
use super::{Command, FAMILIES, all, built_in, command, resolve};
use crate::app::App;
use crate::completion::{self, Completer};
use crate::error::Result;
use crate::output::Style;
use crate::{names, settings};

pub(super) const COMMANDS: &[Command] = &[
    command("help", "[COMMAND | TOPIC | all]", help)
        .aliases(&["h"])
        .completes(Completer::Command)
        .once()
        .help(
            "Describe a command, or list the commands on a topic.\n\
             `help -markdown` prints the whole reference.",
        )
        .examples(&["help break", "help set print pretty", "help data"]),
    command("apropos", "REGEX", apropos)
        .once()
        .help("List the commands and settings whose help matches.")
        .examples(&["apropos thread"]),
    command("complete", "TEXT", complete)
        .once()
        .help("List the ways to finish a line, as Tab would.")
        .examples(&["complete break ma"]),
];

const WIDTH: usize = 80;

const FIRST_STEPS: &str = "\
Getting started:
  break main        stop at a function, or at file.c:12
  run ARGUMENTS     start the program
  next, step        run one line, over or into calls
  print EXPRESSION  show a value
  backtrace         show the calls that led here
  continue          run on
";

fn summary(help: &str) -> &str {
    help.lines().next().unwrap_or_default()
}

/// Every way to write the command's name in full.
fn spellings(command: &Command) -> String {
    let parent = command.name.rfind(' ').map_or("", |end| &command.name[..=end]);
    command.aliases.iter().fold(command.name.to_owned(), |text, alias| format!("{text}, {parent}{alias}"))
}

fn list(app: &mut App, commands: impl Iterator<Item = &'static Command>) {
    for command in commands {
        outln!(app, "{} -- {}", Style::Strong.of(spellings(command)), summary(command.help));
    }
}

fn list_settings(app: &mut App, verb: &str, wanted: impl Fn(&settings::Setting) -> bool) {
    for setting in settings::all().filter(|setting| wanted(setting)) {
        outln!(app, "{} -- {}", Style::Strong.of(format!("{verb} {}", setting.name)), setting.help());
    }
}

pub(super) fn list_subcommands(app: &mut App, name: &str) -> Result<()> {
    let parent = format!("{name} ");
    let mut subcommands: Vec<_> = all().filter(|command| command.name.starts_with(&parent)).collect();
    if !subcommands.is_empty() {
        subcommands.sort_by_key(|command| command.name);
        outln!(app, "List of {name} subcommands:\n");
        list(app, subcommands.into_iter());
    }
    if matches!(name, "set" | "show") {
        list_settings(app, name, |_| true);
    }
    Ok(())
}

fn help(app: &mut App, topic: &str) -> Result<()> {
    if topic.is_empty() {
        outln!(app, "{FIRST_STEPS}\nList of classes of commands:\n");
        for family in FAMILIES {
            outln!(app, "{} -- {}.", Style::Strong.of(family.name), family.title);
        }
        outln!(app, "\nType \"help\" and a class or a command for more, or \"apropos WORD\" to search.");
        outln!(app, "A command may be cut to any unique prefix. An empty line repeats the last one.");
    } else if topic == "-markdown" {
        app.out.write(&manual()?);
    } else if topic == "user-defined" {
        out!(app, "{}", app.user_commands.summaries());
    } else if topic == "all" || FAMILIES.iter().any(|family| family.name == topic) {
        for family in FAMILIES.iter().filter(|family| topic == "all" || family.name == topic) {
            outln!(app, "{}.\n", family.title);
            list(app, family.commands());
            outln!(app, "");
        }
    } else {
        describe(app, topic)?;
    }
    Ok(())
}

pub(super) fn describe(app: &mut App, topic: &str) -> Result<()> {
    let (name, rest) = resolve(&app.user_commands, topic)?;
    if let Some(text) = app.user_commands.help(&name) {
        outln!(app, "{text}");
    } else if matches!(&*name, "set" | "show") && !rest.is_empty() {
        let found = names::look_up(settings::names(), rest);
        if found.path.is_empty() {
            return Err(names::unknown(&name, &found, settings::names()));
        }
        list_settings(app, &name, |setting| setting.is_under(found.path));
    } else if let Some(command) = built_in(&name) {
        if !command.aliases.is_empty() {
            outln!(app, "{}", Style::Strong.of(spellings(command)));
        }
        outln!(
            app,
            "{}\nUsage: {}",
            textwrap::fill(command.help, WIDTH),
            format!("{name} {}", command.usage).trim_end()
        );
        if !command.examples.is_empty() {
            outln!(app, "\nExamples:\n  {}", command.examples.join("\n  "));
        }
        if all().any(|other| other.name.starts_with(&format!("{name} "))) {
            outln!(app, "");
        }
        list_subcommands(app, &name)?;
    }
    Ok(())
}

fn apropos(app: &mut App, pattern: &str) -> Result<()> {
    let pattern = super::arguments::pattern(&required(pattern, "a word to search for")?.to_lowercase())?;
    list(
        app,
        all().filter(|command| {
            pattern.is_match(command.name) || pattern.is_match(&command.help.to_lowercase())
        }),
    );
    list_settings(app, "set", |setting| {
        pattern.is_match(setting.name) || pattern.is_match(&setting.help().to_lowercase())
    });
    Ok(())
}

fn complete(app: &mut App, line: &str) -> Result<()> {
    let found = completion::complete(app, line);
    for word in &found.words {
        outln!(app, "{}{word}", &line[..found.start]);
    }
    if Some(found.words.len()) == app.settings.max_completions {
        outln!(app, "{line} *** List may be truncated, max-completions reached. ***");
    }
    Ok(())
}

/// The text of `docs/commands.md`.
fn manual() -> Result<String> {
    let mut text = String::from(
        "# Commands\n\n\
         <!-- Generated: scry -batch -ex 'help -markdown' > docs/commands.md -->\n\n\
         Each word of a command may be cut to a unique prefix. At the prompt, an empty line\n\
         repeats the last command and Tab completes. `help COMMAND` prints the same text as this page.\n",
    );
    writeln!(text, "\n## Starting Scry\n\n```text\n{}```", crate::flags::usage())?;
    for family in FAMILIES {
        writeln!(text, "\n## {}", family.title)?;
        for command in family.commands() {
            writeln!(text, "\n### {}\n", spellings(command))?;
            writeln!(
                text,
                "`{}`\n\n{}",
                format!("{} {}", command.name, command.usage).trim_end(),
                textwrap::fill(command.help, 110)
            )?;
            if !command.examples.is_empty() {
                writeln!(text, "\n```text\n{}\n```", command.examples.join("\n"))?;
            }
        }
    }
    writeln!(text, "\n## Settings\n\nChange one with `set`, and read it with `show`.\n")?;
    writeln!(text, "| Setting | Meaning |\n|---|---|")?;
    for setting in settings::all() {
        writeln!(text, "| `{}` | {} |", setting.name, setting.help())?;
    }
    Ok(text)
}
