//! Commands that the user defines: `define`, `alias` and hooks.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::arguments::{operands, required, take_flag};
use super::{Command, built_in, command, resolve};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::script::{LONGEST_LINE, indented};

pub(super) const COMMANDS: &[Command] = &[
    command("define", "NAME", define)
        .block()
        .help(
            "Define a command from the lines that follow, up to `end`.\n\
             In them, `$arg0`, `$arg1` and so on stand for its arguments, and `$argc` for their number. \
             One named `hook-COMMAND` runs before COMMAND, `hookpost-COMMAND` after it, and `hook-stop` \
             at every stop.",
        )
        .examples(&["define show-node"]),
    command("document", "NAME", document)
        .block()
        .completes(Completer::Command)
        .help("Give a defined command its help, from the lines that follow, up to `end`."),
    command("alias", "NAME = COMMAND [ARGUMENTS]", alias)
        .once()
        .help("Give a command another name, and perhaps first arguments.")
        .examples(&["alias pp = print -pretty --"]),
    command("dont-repeat", "", dont_repeat).help("Keep an empty line from repeating the command being run."),
    command("show user", "[NAME]", show_user)
        .completes(Completer::Command)
        .help("Show how commands are defined."),
];

enum Body {
    Lines(Rc<[String]>),
    Alias(String),
}

struct UserCommand {
    body: Body,
    help: Option<String>,
}

/// The commands that the user has defined.
#[derive(Default)]
pub(crate) struct UserCommands {
    by_name: BTreeMap<String, UserCommand>,
    /// The commands whose hooks are running. A hook may use its own command.
    hooked: Vec<String>,
    /// The arguments of the innermost one that is running.
    arguments: Vec<String>,
}

impl UserCommands {
    pub(super) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.by_name.keys().map(String::as_str)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    pub(super) fn help(&self, name: &str) -> Option<String> {
        let command = self.by_name.get(name)?;
        Some(command.help.clone().unwrap_or_else(|| match &command.body {
            Body::Lines(_) => "User-defined.".to_owned(),
            Body::Alias(expansion) => format!("alias {name} = {expansion}"),
        }))
    }

    /// Puts the running command's arguments into a line that it has built.
    pub(super) fn with_arguments(&self, line: &str) -> String {
        if self.arguments.is_empty() { line.to_owned() } else { substitute(line, &self.arguments) }
    }

    pub(super) fn summaries(&self) -> String {
        let summary = |name| Some(format!("{name} -- {}\n", self.help(name)?.lines().next()?));
        self.names().filter_map(summary).collect()
    }
}

pub(super) fn run(app: &mut App, name: &str, arguments: &str) -> Result<()> {
    match &app.user_commands.by_name[name].body {
        Body::Alias(expansion) => app.execute(&format!("{expansion} {arguments}")),
        Body::Lines(lines) => {
            let arguments: Vec<_> = operands(arguments).into_iter().map(str::to_owned).collect();
            let lines: Vec<_> = lines.iter().map(|line| substitute(line, &arguments)).collect();
            let outer = std::mem::replace(&mut app.user_commands.arguments, arguments);
            let result = app.run_script(&lines);
            app.user_commands.arguments = outer;
            result
        }
    }
}

/// Puts the arguments into a line. One that was not given stays, and is an error only if it is used.
fn substitute(line: &str, arguments: &[String]) -> String {
    let mut pieces = line.split("$arg");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        // It will be refused, so it need grow no further.
        if text.len() > LONGEST_LINE {
            break;
        }
        let after = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let index = piece[..piece.len() - after.len()].parse::<usize>().ok();
        match (index.and_then(|index| arguments.get(index)), piece.strip_prefix('c')) {
            (Some(argument), _) => text.extend([argument.as_str(), after]),
            (None, Some(after)) if !after.starts_with(char::is_alphanumeric) => {
                text.extend([&arguments.len().to_string(), after])
            }
            _ => text.extend(["$arg", piece]),
        }
    }
    text
}

/// Runs the command `KIND-NAME`, if the user has defined it.
pub(crate) fn run_hook(app: &mut App, kind: &str, name: &str) -> Result<()> {
    if app.user_commands.by_name.is_empty() {
        return Ok(());
    }
    let hook = format!("{kind}-{name}");
    if !app.user_commands.has(&hook) || app.user_commands.hooked.iter().any(|each| each == name) {
        return Ok(());
    }
    app.user_commands.hooked.push(name.to_owned());
    let result = app.wait_for_stop().and_then(|()| run(app, &hook, ""));
    app.user_commands.hooked.pop();
    result
}

fn valid_name(name: &str) -> Result<&str> {
    if !required(name, "name of command to define")?
        .chars()
        .all(|c| c.is_alphanumeric() || c == '-' || c == '_')
    {
        bail!("A command's name is one word of letters, digits, \"-\" and \"_\", unlike \"{name}\".");
    }
    Ok(name)
}

fn announce(app: &mut App, what: &str, name: &str) {
    if app.typist().is_some() {
        outln!(app, "Type {what} for {name}.\nEnd with a line saying just \"end\".");
    }
}

fn define(app: &mut App, name: &str) -> Result<()> {
    let name = valid_name(name)?;
    if app.user_commands.has(name) {
        app.confirm(&format!("Redefine command \"{name}\"? "))?;
    } else if built_in(name).is_some() {
        app.confirm(&format!("Really redefine built-in command \"{name}\"? "))?;
    }
    announce(app, "commands", &format!("definition of \"{name}\""));
    let body = Body::Lines(app.read_block()?.into());
    app.user_commands.by_name.insert(name.to_owned(), UserCommand { body, help: None });
    Ok(())
}

fn document(app: &mut App, name: &str) -> Result<()> {
    let (name, _) = resolve(&app.user_commands, required(name, "name of command to document")?)?;
    if !app.user_commands.has(&name) {
        bail!("Command \"{name}\" is built-in.");
    }
    announce(app, "documentation", &format!("\"{name}\""));
    let help = app.read_text(&["end"])?.join("\n");
    app.user_commands.by_name.entry(name).and_modify(|command| command.help = Some(help));
    Ok(())
}

fn alias(app: &mut App, mut arguments: &str) -> Result<()> {
    while take_flag(&mut arguments, &["-a", "--"]) {}
    let Some((name, expansion)) = arguments.split_once('=').filter(|(_, expansion)| !expansion.is_empty())
    else {
        bail!("Usage: alias [-a] [--] ALIAS = COMMAND [DEFAULT-ARGS...]");
    };
    let name = valid_name(name.trim())?;
    if app.user_commands.has(name) || built_in(name).is_some() {
        bail!("Alias {name} is the name of an existing command");
    }
    // Spelled out now, so that the alias cannot capture its own abbreviation.
    let (target, defaults) = resolve(&app.user_commands, expansion)?;
    let body = Body::Alias(format!("{target} {defaults}").trim_end().to_owned());
    app.user_commands.by_name.insert(name.to_owned(), UserCommand { body, help: None });
    Ok(())
}

fn dont_repeat(app: &mut App, _: &str) -> Result<()> {
    app.repeat.clear();
    Ok(())
}

fn show_user(app: &mut App, wanted: &str) -> Result<()> {
    if !wanted.is_empty() && !app.user_commands.has(wanted) {
        bail!("Not a user command.");
    }
    for (name, command) in &app.user_commands.by_name {
        if let Body::Lines(lines) = &command.body
            && (wanted.is_empty() || name == wanted)
        {
            outln!(app, "User command \"{name}\":\n{}", indented(lines, 2));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_argument_names_are_replaced() {
        assert_eq!(
            substitute("p $arg0+$arg1*$argc, $arg10 $args $argcount", &["a".into(), "$arg0".into()]),
            "p a+$arg0*2, $arg10 $args $argcount"
        );
    }
}
