//! The table of settings, and `set`, `show` and `with`.

mod compatibility;
mod console;
mod printing;
mod program;

pub(crate) use program::optional_path;

use std::collections::HashMap;
use std::path::PathBuf;

use scry_debugger_core::SourceFile;
use scry_expr_eval::FormatOptions;

pub(crate) use self::printing::language_name;
pub(crate) use self::program::arguments;
use crate::app::App;
use crate::commands::{board, remote};
use crate::error::Result;
use crate::names::{self, Named};
use crate::output::Style;

const GROUPS: &[&[Setting]] = &[
    program::SETTINGS,
    remote::SETTINGS,
    remote::android::SETTINGS,
    board::SETTINGS,
    printing::SETTINGS,
    console::SETTINGS,
    compatibility::SETTINGS,
];

/// The console's own settings. The engine keeps those about the program.
pub(crate) struct Settings {
    pub(crate) print: FormatOptions,
    pub(crate) frame_arguments: FrameArguments,
    pub(crate) print_finish: bool,
    pub(crate) thread_events: bool,
    pub(crate) inferior_events: bool,
    pub(crate) prompt: String,
    pub(crate) confirm: bool,
    pub(crate) mi_async: bool,
    pub(crate) trace_commands: bool,
    pub(crate) list_size: Option<usize>,
    pub(crate) stop_context: u32,
    pub(crate) fold_frames: bool,
    pub(crate) max_completions: Option<usize>,
    /// Whether a breakpoint whose place is unknown is kept for later. `None` asks.
    pub(crate) pending_breakpoints: Option<bool>,
    /// The program's arguments as typed, to be expanded at each run. `None` if they came from `--args`.
    pub(crate) typed_arguments: Option<String>,
    pub(crate) history: History,
    pub(crate) logging: Logging,
    /// The values of the settings that have no effect, where they were set.
    inert: HashMap<&'static str, String>,
}

/// Which arguments a frame's line shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FrameArguments {
    All,
    Scalars,
    None,
    Presence,
}

/// How typed commands are remembered.
#[derive(Clone)]
pub(crate) struct History {
    pub(crate) save: bool,
    pub(crate) file: PathBuf,
    pub(crate) size: Option<usize>,
}

pub(crate) struct Logging {
    pub(crate) file: String,
    pub(crate) overwrite: bool,
    pub(crate) redirect: bool,
}

/// Scry's folder under an XDG base directory. It is never the working directory.
pub(crate) fn user_directory(variable: &str, under_home: &str) -> Option<PathBuf> {
    let base = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    base.or_else(|| Some(std::env::home_dir()?.join(under_home)))
        .filter(|path| path.is_absolute())
        .map(|base| base.join("scry"))
}

impl Settings {
    pub(crate) fn new(batch: bool) -> Settings {
        let history = user_directory("XDG_STATE_HOME", ".local/state").map(|folder| folder.join("history"));
        Settings {
            print: FormatOptions::default(),
            frame_arguments: FrameArguments::Scalars,
            print_finish: true,
            thread_events: true,
            inferior_events: true,
            prompt: "(scry) ".to_owned(),
            confirm: !batch,
            mi_async: false,
            trace_commands: false,
            list_size: Some(10),
            stop_context: 2,
            fold_frames: true,
            max_completions: Some(200),
            pending_breakpoints: None,
            typed_arguments: None,
            history: History { save: history.is_some(), file: history.unwrap_or_default(), size: Some(1000) },
            logging: Logging { file: "scry.txt".to_owned(), overwrite: false, redirect: false },
            inert: HashMap::new(),
        }
    }
}

impl App {
    /// A source file's name, as the user likes them.
    pub(crate) fn file_name(&self, file: &SourceFile) -> String {
        Style::File.around(&self.debugger.settings.file_names.of(file).to_string_lossy())
    }
}

/// Where a setting's value is kept, and what it may be.
pub(crate) enum Field {
    /// `on` or `off`.
    Switch(fn(&mut App) -> &mut bool),
    /// A number, or `unlimited`, which 0 means too.
    Limit(fn(&mut App) -> &mut Option<usize>),
    Text(fn(&mut App) -> &mut String),
    /// One of these words, got and set by its index.
    Choice(&'static [&'static str], fn(&mut App) -> usize, fn(&mut App, usize) -> Result<()>),
    /// Text that the functions read and write.
    Custom(fn(&mut App) -> String, fn(&mut App, &str) -> Result<()>),
    /// Anything, to no effect. It starts out as this.
    Inert(&'static str),
}

/// A [`Field::Choice`] that keeps one of several values in a place.
macro_rules! choice {
    (|$app:ident| $place:expr, $($word:literal => $value:expr),+ $(,)?) => {
        Field::Choice(
            &[$($word),+],
            |$app| [$($value),+].iter().position(|value| *value == $place).unwrap_or(0),
            |$app, index| {
                $place = [$($value),+][index];
                Ok(())
            },
        )
    };
}
use choice;

pub(crate) struct Setting {
    pub(crate) name: &'static str,
    /// What it is, such that ` is VALUE.` can follow.
    subject: &'static str,
    field: Field,
}

pub(crate) const fn setting(name: &'static str, subject: &'static str, field: Field) -> Setting {
    Setting { name, subject, field }
}

impl Setting {
    pub(crate) fn help(&self) -> String {
        let subject = self.subject.trim_end_matches(',');
        match &self.field {
            Field::Switch(_) => format!("{subject}: on or off."),
            Field::Limit(_) => format!("{subject}: a number, or unlimited."),
            Field::Choice(words, ..) => format!("{subject}: {}.", words.join(", ")),
            Field::Text(_) | Field::Custom(..) => format!("{subject}."),
            Field::Inert(_) => "Accepted from GDB's scripts and front ends, with no effect.".to_owned(),
        }
    }

    /// The words that its value can be.
    pub(crate) fn choices(&self) -> &'static [&'static str] {
        match self.field {
            Field::Switch(_) => &["off", "on"],
            Field::Limit(_) => &["unlimited"],
            Field::Choice(words, ..) => words,
            _ => &[],
        }
    }

    /// Whether its name is `path`, or starts with those words.
    pub(crate) fn is_under(&self, path: &str) -> bool {
        self.name
            .strip_prefix(path)
            .is_some_and(|rest| path.is_empty() || rest.is_empty() || rest.starts_with(' '))
    }

    pub(crate) fn get(&self, app: &mut App) -> String {
        match self.field {
            Field::Switch(place) => self.choices()[usize::from(*place(app))].to_owned(),
            Field::Limit(place) => place(app).map_or("unlimited".to_owned(), |limit| limit.to_string()),
            Field::Text(place) => place(app).clone(),
            Field::Choice(words, get, _) => words[get(app)].to_owned(),
            Field::Custom(get, _) => get(app),
            Field::Inert(first) => app.settings.inert.get(self.name).map_or(first, String::as_str).to_owned(),
        }
    }

    fn set(&self, app: &mut App, text: &str) -> Result<()> {
        let value = if self.name == "prompt" { text } else { text.trim_end() };
        match self.field {
            Field::Switch(place) => *place(app) = parse_switch(value)?,
            Field::Limit(place) => *place(app) = parse_limit(app, value)?.filter(|&limit| limit != 0),
            Field::Text(place) => value.clone_into(place(app)),
            Field::Choice(words, _, set) => set(app, parse_choice(words, value)?)?,
            Field::Custom(_, set) => set(app, value)?,
            Field::Inert("unlimited") if value == "0" => drop(app.settings.inert.remove(self.name)),
            Field::Inert(_) => drop(
                app.settings.inert.insert(self.name, if value.is_empty() { "on" } else { value }.to_owned()),
            ),
        }
        remote::apply_settings(app);
        Ok(())
    }

    fn sentence(&self, app: &mut App) -> String {
        match self.field {
            Field::Text(_) | Field::Custom(..) if self.get(app).parse::<i64>().is_err() => {
                format!("{} is \"{}\".", self.subject, self.get(app))
            }
            _ => format!("{} is {}.", self.subject, self.get(app)),
        }
    }
}

pub(crate) fn parse_switch(text: &str) -> Result<bool> {
    let is = |words: [&str; 3]| words.iter().any(|word| word.starts_with(text));
    match text {
        "" | "on" => Ok(true),
        _ if is(["1", "yes", "enable"]) || text == "true" => Ok(true),
        _ if is(["0", "no", "disable"]) || matches!(text, "of" | "off" | "false") => Ok(false),
        _ => bail!("\"on\" or \"off\" expected."),
    }
}

fn parse_limit(app: &mut App, text: &str) -> Result<Option<usize>> {
    if text.is_empty() {
        bail!("Argument required (integer to set it to, or \"unlimited\").");
    }
    if "unlimited".starts_with(text) {
        return Ok(None);
    }
    match app.integer(text)? {
        -1 => Ok(None),
        number => {
            Ok(Some(u32::try_from(number).map_err(|_| failure!("integer {number} out of range"))? as usize))
        }
    }
}

fn parse_choice(words: &'static [&'static str], text: &str) -> Result<usize> {
    let switched =
        parse_switch(text).ok().map(|on| if on { "on" } else { "off" }).filter(|word| words.contains(word));
    let text = switched.unwrap_or(text);
    if text.is_empty() {
        bail!("Requires an argument. Valid arguments are {}.", words.join(", "));
    }
    let matching: Vec<_> = (0..words.len()).filter(|&index| words[index].starts_with(text)).collect();
    match (words.iter().position(|word| *word == text), &matching[..]) {
        (Some(index), _) | (None, &[index]) => Ok(index),
        (None, []) => bail!("Undefined item: \"{text}\"."),
        (None, _) => bail!("Ambiguous item \"{text}\"."),
    }
}

pub(crate) fn all() -> impl Iterator<Item = &'static Setting> + Clone {
    GROUPS.iter().copied().flatten()
}

pub(crate) fn names() -> impl Iterator<Item = Named<'static>> + Clone {
    all()
        .map(|setting| Named { name: setting.name, aliases: &[] })
        .chain([Named { name: "print", aliases: &["p", "pr"] }])
}

/// The setting that `text` starts with, and the rest.
pub(crate) fn find(text: &str) -> Result<(&'static Setting, &str)> {
    let found = names::look_up(names(), text);
    let setting = all().find(|setting| setting.name == found.path);
    Ok((setting.ok_or_else(|| names::unknown("set", &found, names()))?, found.rest))
}

/// Carries out `set NAME VALUE`.
pub(crate) fn set(app: &mut App, text: &str) -> Result<()> {
    let (setting, value) = find(text)?;
    setting.set(app, value)
}

/// Shows a setting, or all of those under some first words.
pub(crate) fn show(app: &mut App, text: &str) -> Result<()> {
    let found = names::look_up(names(), text);
    if let Some(setting) = all().find(|setting| setting.name == found.path) {
        outln!(app, "{}", setting.sentence(app));
    } else if found.rest.is_empty() {
        for setting in all().filter(|setting| setting.is_under(found.path)) {
            outln!(app, "{}:  {}", setting.name, setting.sentence(app));
        }
    } else {
        return Err(names::unknown("show", &found, names()));
    }
    Ok(())
}

/// Runs `work` with some settings changed, each given by its name and value.
pub(crate) fn with(
    app: &mut App,
    changes: &[(String, &str)],
    work: impl FnOnce(&mut App) -> Result<()>,
) -> Result<()> {
    let mut originals = Vec::new();
    let changed = changes.iter().try_for_each(|(name, value)| {
        let (setting, _) = find(name)?;
        originals.push((setting, setting.get(app)));
        setting.set(app, value)
    });
    let result = changed.and_then(|()| work(app));
    originals.iter().rev().try_for_each(|(setting, value)| setting.set(app, value)).and(result)
}
