//! The ways to finish a line.

use std::path::Path;

use rustyline::completion::FilenameCompleter;
use scry_debugger_core::{NameKind, Signal};

use crate::app::App;
use crate::output::drives_terminal;
use crate::{commands, names, settings};

const LONGEST_COMPLETED: usize = 4096;

/// What a command's arguments are.
#[derive(Clone, Copy)]
pub(crate) enum Completer {
    Nothing,
    Command,
    Setting,
    Expression,
    Type,
    Location,
    File,
    Register,
    Peripheral,
    Signal,
    Words(&'static [&'static str]),
}

/// Words, each of which could replace the line from `start` on.
#[derive(Default)]
pub(crate) struct Completions {
    pub(crate) start: usize,
    pub(crate) words: Vec<String>,
    /// Whether a space should follow. After a variable, a member may come instead.
    pub(crate) ends_word: bool,
}

pub(crate) fn complete(app: &mut App, line: &str) -> Completions {
    let mut found = command(app, line);
    found.start = line.len() - found.start;
    // The line editor would send these to the terminal as they are.
    found.words.retain(|word| !word.contains(drives_terminal));
    found.words.sort_unstable();
    found.words.dedup();
    found.words.truncate(app.settings.max_completions.unwrap_or(usize::MAX));
    found
}

// Below here, `start` counts back from the end, so that it means the same for every tail of the line.

/// Those of `words` that start with `partial`.
fn among<S: AsRef<str>>(partial: &str, words: impl IntoIterator<Item = S>) -> Completions {
    let words = words
        .into_iter()
        .filter(|word| word.as_ref().starts_with(partial))
        .map(|word| word.as_ref().to_owned());
    Completions { start: partial.len(), words: words.collect(), ends_word: true }
}

/// Splits off the longest tail whose characters are all `in_word`.
fn split_tail(text: &str, in_word: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.trim_end_matches(in_word).len())
}

fn split_last_word(text: &str) -> (&str, &str) {
    split_tail(text, |c| !c.is_whitespace())
}

fn command(app: &mut App, line: &str) -> Completions {
    // Each word that takes a command, such as `help`, is one more call of this function.
    if line.len() > LONGEST_COMPLETED {
        return Completions::default();
    }
    let (before, partial) = split_tail(line, |c| c.is_alphanumeric() || c == '-' || c == '_');
    let parent = names::look_up(commands::names(&app.user_commands), before);
    let mut found = among(partial, [""; 0]);
    if parent.rest.is_empty() {
        found = among(partial, names::words_after(commands::names(&app.user_commands), parent.path));
    }
    let Some(command) = commands::built_in(parent.path) else { return found };
    let more = arguments(app, command.completer, &line[before.len() - parent.rest.len()..]);
    if found.words.is_empty() {
        return more;
    }
    if more.start == found.start {
        found.words.extend(more.words);
    }
    found
}

fn arguments(app: &mut App, completer: Completer, text: &str) -> Completions {
    let last_word = split_last_word(text).1;
    match completer {
        Completer::Nothing => Completions::default(),
        Completer::Command => command(app, text),
        Completer::Setting => setting(app, text),
        Completer::Expression => expression(
            app,
            text,
            &[NameKind::Function, NameKind::Variable, NameKind::Enumerator, NameKind::Namespace],
        ),
        Completer::Type => expression(
            app,
            text,
            &[NameKind::Function, NameKind::Variable, NameKind::Type, NameKind::Namespace],
        ),
        Completer::Location => location(app, text),
        Completer::File => {
            let (start, paths) = FilenameCompleter::new().complete_path(text, text.len()).unwrap_or_default();
            Completions {
                start: text.len() - start,
                words: paths.into_iter().map(|path| path.replacement).collect(),
                ends_word: true,
            }
        }
        Completer::Register => among(last_word.trim_start_matches('$'), register_names(app)),
        Completer::Peripheral => {
            let names = commands::board::peripherals::names(app, last_word);
            Completions { ends_word: false, ..among(last_word, names) }
        }
        Completer::Signal => {
            let actions = ["all", "stop", "nostop", "print", "noprint", "pass", "nopass"].map(str::to_owned);
            among(last_word, Signal::all().map(|signal| signal.to_string()).chain(actions))
        }
        Completer::Words(words) => among(last_word, words),
    }
}

fn setting(app: &mut App, text: &str) -> Completions {
    if let Some((_, line)) = text.split_once(" -- ") {
        return command(app, line);
    }
    let (before, partial) = split_last_word(text);
    let parent = names::look_up(settings::names(), before);
    let values = settings::find(before).map_or(&[][..], |(setting, _)| setting.choices());
    let found = among(partial, names::words_after(settings::names(), parent.path).iter().chain(values));
    match parent.path {
        _ if parent.rest.is_empty() && !found.words.is_empty() => found,
        "" => arguments(app, Completer::Expression, text),
        _ if values.is_empty() => arguments(app, Completer::File, text),
        _ => Completions::default(),
    }
}

fn register_names(app: &mut App) -> Vec<String> {
    app.debugger.register_names().unwrap_or_default().into_iter().map(|(name, _)| name).collect()
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | ':' | '~')
}

fn symbols(app: &App, partial: &str, kinds: &[NameKind]) -> Vec<String> {
    app.debugger
        .complete_name(partial, kinds, app.settings.max_completions.unwrap_or(usize::MAX))
        .unwrap_or_default()
}

fn expression(app: &mut App, text: &str, kinds: &[NameKind]) -> Completions {
    let text = if text.starts_with('/') { text.split_once(' ').map_or("", |(_, rest)| rest) } else { text };
    let (before, partial) = split_tail(text, is_in_name);
    let members = app.scope().ok().and_then(|mut scope| scry_expr_eval::complete_member(&mut scope, text));
    let found = if let Some((start, members)) = members {
        among(&text[start..], members)
    } else if before.ends_with('$') {
        among(partial, register_names(app).into_iter().chain(app.debugger.convenience_names()))
    } else if before.ends_with(['.', '>']) && !before.ends_with(" >") {
        Completions::default()
    } else {
        let locals =
            app.scope().map(|mut scope| [scope.locals(), scope.arguments()].concat()).unwrap_or_default();
        let globals = [symbols(app, partial, kinds), commands::board::peripherals::names(app, "")].concat();
        among(partial, locals.into_iter().map(|(name, _)| name).chain(globals))
    };
    Completions { ends_word: false, ..found }
}

fn location(app: &mut App, text: &str) -> Completions {
    if let Some(rest) = text.strip_prefix('*').or(text.split_once(" if ").map(|(_, condition)| condition)) {
        return arguments(app, Completer::Expression, rest);
    }
    let (before, partial) = split_tail(text, |c| !c.is_whitespace() && c != '\'' && c != ',');
    if before.ends_with(' ') && !before.trim_end().ends_with(',') && !before.starts_with('-') {
        return among(partial, ["if", "thread"]);
    }
    if let Some((_, function)) = partial.split_once(':').filter(|(_, after)| !after.starts_with(':')) {
        return among(function, symbols(app, function, &[NameKind::Function]));
    }
    let files = app.debugger.source_files().into_iter().flat_map(|(_, files)| files);
    let name = |path: &Path| path.to_string_lossy().into_owned();
    let mut found = among(
        partial,
        files.map(|file| name(if partial.contains('/') { &file.name } else { file.base_name() })),
    );
    found.ends_word = found.words.is_empty();
    found.words.extend(symbols(app, partial, &[NameKind::Function]));
    // A type is offered only after a scope, or C's structures would crowd out its functions.
    let scopes: &[_] = if partial.contains("::") || found.words.is_empty() {
        &[NameKind::Namespace, NameKind::Type]
    } else {
        &[NameKind::Namespace]
    };
    let scopes = symbols(app, partial, scopes)
        .into_iter()
        .filter(|scope| !found.words.contains(scope) && !scope.contains('{'));
    let scopes: Vec<_> = scopes.map(|scope| scope + "::").collect();
    found.ends_word &= scopes.is_empty();
    found.words.extend(scopes);
    found
}
