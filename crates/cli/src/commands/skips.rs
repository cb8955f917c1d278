//! The list of functions and files that `step` does not enter.

use regex_lite::{Regex, escape};
use scry_debugger_core::Skip;

use super::arguments::{Selection, words};
use super::{Command, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::output::Table;
use crate::report::frame_info;

pub(super) const COMMANDS: &[Command] = &[
    command("skip", "[FUNCTION] | [-function NAME | -rfunction REGEX] [-file FILE | -gfile GLOB]", skip)
        .completes(Completer::Location)
        .once()
        .help(
            "Make `step` pass over a function or a file, as `next` does.\n\
             With no argument it means the selected frame's function. The standard libraries are passed \
             already: see `set step-into-system-code`.",
        )
        .examples(&["skip log_message", "skip -rfunction ^boost::", "skip -gfile vendor/*.c"]),
    command("skip function", "[NAME]", skip_function)
        .completes(Completer::Location)
        .once()
        .help("Skip a function, by any qualified suffix of its name."),
    command("skip file", "[FILE]", skip_file).once().help("Skip every function of a source file."),
    command("skip delete", "[NUMBER...]", |app, text| change(app, text, None)).once().help("Delete skips."),
    command("skip enable", "[NUMBER...]", |app, text| change(app, text, Some(true))).help("Enable skips."),
    command("skip disable", "[NUMBER...]", |app, text| change(app, text, Some(false))).help("Disable skips."),
    command("info skip", "[NUMBER...]", info_skip).help("List what `step` passes over."),
];

/// The user's skips, of which the engine has the enabled ones.
#[derive(Default)]
pub(crate) struct Skips {
    rules: Vec<Rule>,
    last_number: u32,
}

struct Rule {
    number: u32,
    enabled: bool,
    function: Option<Pattern>,
    file: Option<Pattern>,
}

struct Pattern {
    text: String,
    /// Whether the user wrote a glob or a regular expression.
    is_wild: bool,
    regex: Regex,
}

impl Pattern {
    fn new(text: &str, is_wild: bool, regex: &str) -> Result<Option<Pattern>> {
        let regex = Regex::new(regex).map_err(|error| failure!("Invalid pattern \"{text}\": {error}"))?;
        Ok(Some(Pattern { text: text.to_owned(), is_wild, regex }))
    }

    /// Any instance of a template is meant, and an `async` function's body as well.
    fn function(name: &str) -> Result<Option<Pattern>> {
        let parts: Vec<_> = name.trim_start_matches("::").split("::").map(escape).collect();
        let start = if name.starts_with("::") { "^" } else { "(^|::)" };
        Pattern::new(
            name,
            false,
            &format!(r"{start}{}(::\{{async_fn#0\}})?(<.*>)?$", parts.join("(<.*>)?::")),
        )
    }

    /// It matches whole components at the end of a path.
    fn file(name: &str, is_glob: bool) -> Result<Option<Pattern>> {
        let mut regex = escape(name.trim_start_matches("./"));
        if is_glob {
            let wild =
                [(r"\*", "[^/]*"), (r"\?", "[^/]"), (r"\[!", "[^"), (r"\[", "["), (r"\]", "]"), (r"\-", "-")];
            regex = wild.iter().fold(regex, |regex, (from, to)| regex.replace(from, to));
        }
        Pattern::new(name, is_glob, &format!("(^|/){regex}$"))
    }
}

fn skip(app: &mut App, text: &str) -> Result<()> {
    if !text.starts_with('-') {
        return skip_function(app, text);
    }
    let (mut function, mut file) = (None, None);
    for pair in words(text)?.chunks(2) {
        let [flag, value] = pair else { bail!("Missing value for {} option.", pair[0]) };
        match flag.as_str() {
            "-fu" | "-function" => function = Pattern::function(value)?,
            // As in GDB, this is an extended expression, unlike those of other commands.
            "-rfu" | "-rfunction" => function = Pattern::new(value, true, value)?,
            "-fi" | "-file" => file = Pattern::file(value, false)?,
            "-gfi" | "-gfile" => file = Pattern::file(value, true)?,
            _ => bail!("Invalid skip option: {flag}"),
        }
    }
    add(app, function, file)
}

fn skip_function(app: &mut App, name: &str) -> Result<()> {
    let name = match name {
        "" => {
            let frame = app.debugger.selected_frame().map_err(|_| failure!("No default function now."))?;
            frame_info(app, frame)?.function.ok_or_else(|| failure!("No default function now."))?.to_string()
        }
        name => name.to_owned(),
    };
    add(app, Pattern::function(&name)?, None)
}

fn skip_file(app: &mut App, name: &str) -> Result<()> {
    let path = if name.is_empty() { app.debugger.default_source()?.0 } else { super::path(name) };
    add(app, None, Pattern::file(&path.to_string_lossy(), false)?)
}

fn add(app: &mut App, function: Option<Pattern>, file: Option<Pattern>) -> Result<()> {
    let subject = match (&function, &file) {
        (Some(function), Some(file)) => format!("Function {} in file {}", function.text, file.text),
        (Some(only), None) => format!("Function{} {}", if only.is_wild { "(s)" } else { "" }, only.text),
        (None, Some(only)) => format!("File{} {}", if only.is_wild { "(s)" } else { "" }, only.text),
        (None, None) => bail!("Name a function or a file to skip."),
    };
    outln!(app, "{subject} will be skipped when stepping.");
    app.skips.last_number += 1;
    app.skips.rules.push(Rule { number: app.skips.last_number, enabled: true, function, file });
    apply(app);
    Ok(())
}

/// Enables or disables skips, or with `None` deletes them.
fn change(app: &mut App, text: &str, enabled: Option<bool>) -> Result<()> {
    let chosen = Selection::parse(app, text)?;
    if !text.is_empty() && !app.skips.rules.iter().any(|rule| chosen.contains(rule.number)) {
        bail!("No skiplist entries found with number {text}.");
    }
    app.skips.rules.retain_mut(|rule| {
        !chosen.contains(rule.number) || enabled.map(|enabled| rule.enabled = enabled).is_some()
    });
    apply(app);
    Ok(())
}

fn apply(app: &mut App) {
    let regex = |pattern: &Option<Pattern>| pattern.as_ref().map(|pattern| pattern.regex.clone());
    let enabled = app.skips.rules.iter().filter(|rule| rule.enabled);
    app.debugger.settings.skips =
        enabled.map(|rule| Skip { function: regex(&rule.function), file: regex(&rule.file) }).collect();
}

fn info_skip(app: &mut App, text: &str) -> Result<()> {
    let chosen = Selection::parse(app, text)?;
    let rules: Vec<_> = app.skips.rules.iter().filter(|rule| chosen.contains(rule.number)).collect();
    if rules.is_empty() {
        outln!(app, "Not skipping any files or functions.");
        return Ok(());
    }
    let mut table =
        Table::new(&[("Num", 5), ("Enb", 3), ("Glob", 4), ("File", 20), ("RE", 2), ("Function", 0)]);
    let mark = |yes: bool| if yes { "y" } else { "n" }.to_owned();
    for rule in rules {
        let mut row = vec![rule.number.to_string(), mark(rule.enabled)];
        for pattern in [&rule.file, &rule.function] {
            row.push(mark(pattern.as_ref().is_some_and(|pattern| pattern.is_wild)));
            row.push(pattern.as_ref().map_or("<none>".to_owned(), |pattern| pattern.text.clone()));
        }
        table.row(row);
    }
    app.out.write(&table.render());
    Ok(())
}
