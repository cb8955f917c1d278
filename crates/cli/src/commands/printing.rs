//! Showing and changing values and types.

use scry_expr_eval::{self as expr, Context, FormatOptions, Value, format_or_error, format_value};

use super::arguments::{required, take_format};
use super::memory::Format;
use super::{Command, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::output::Style;
use crate::output::drives_terminal;
use crate::settings;

pub(super) const COMMANDS: &[Command] = &[
    command("print", "[-OPTION [VALUE]... --] [/FORMAT] [EXPRESSION]", print)
        .aliases(&["p", "inspect"])
        .completes(Completer::Expression)
        .help(
            "Show the value of an expression, and keep it as `$1`, `$2` and so on.\n\
             The formats are `x` hex, `z` padded hex, `o` octal, `t` binary, `d` signed, `u` unsigned, \
             `c` character, `a` address, `f` float and `s` string. `r` shows library types as they are \
             laid out. An option is any setting under `set print`, changed for this command only. \
             `POINTER@N` is an array of N elements.",
        )
        .examples(&["print node->next->key", "print/x flags", "print *items@3", "print -pretty -- config"]),
    command("call", "EXPRESSION", call)
        .completes(Completer::Expression)
        .help("Evaluate an expression, such as a call, and show its value unless it is void.")
        .examples(&["call dump_tree(root)"]),
    command("output", "[/FORMAT] EXPRESSION", output)
        .completes(Completer::Expression)
        .help("Show a value with no number and no newline."),
    command("printf", "\"FORMAT\", EXPRESSION...", printf)
        .completes(Completer::Expression)
        .help("Print values as C's `printf` does.")
        .examples(&["printf \"%s has %d\\n\", name, count"]),
    command("set variable", "EXPRESSION", assign)
        .aliases(&["var"])
        .completes(Completer::Expression)
        .help("Evaluate an assignment without showing its value.")
        .examples(&["set variable width = 47", "set var $i = 0"]),
    command("init-if-undefined", "$NAME = EXPRESSION", init_if_undefined)
        .help("Set a convenience variable unless it has a value."),
    command("whatis", "EXPRESSION | TYPE", whatis)
        .aliases(&["wha"])
        .completes(Completer::Type)
        .help("Name the type of an expression, or what a typedef stands for."),
    command("ptype", "[/o] EXPRESSION | TYPE", ptype)
        .aliases(&["pt"])
        .completes(Completer::Type)
        .help("Show a type's definition.\nWith `/o`, show each member's offset and size.")
        .examples(&["ptype/o struct node"]),
    command("show values", "[N | +]", show_values)
        .help("Show ten values of the history: the last, or those around number N."),
    command("show convenience", "", show_convenience)
        .aliases(&["conv"])
        .help("Show the convenience variables, such as `$_exitcode`."),
];

/// Takes a leading `/FORMAT` off `text`, and returns the options to print with.
fn take_print_format(app: &App, text: &mut &str, verb: &str) -> Result<FormatOptions> {
    let format = Format::parse(take_format(text))?;
    if format.size.is_some() {
        bail!("Size letters are meaningless in \"{verb}\" command.");
    }
    if format.count.is_some_and(|count| count != 1) {
        bail!("Item count other than 1 is meaningless in \"{verb}\" command.");
    }
    if format.letter == Some('i') {
        bail!("Format letter \"i\" is meaningless in \"{verb}\" command.");
    }
    let options = app.format_options(expr::Style::Print);
    Ok(FormatOptions { letter: format.letter.or(options.letter), raw: options.raw || format.raw, ..options })
}

/// Runs `work` on what follows the `--` of `text`, under the print settings that come before it.
fn with_options(app: &mut App, text: &str, work: impl FnOnce(&mut App, &str) -> Result<()>) -> Result<()> {
    let padded = format!(" {text} ");
    let Some((options, expression)) = padded.split_once(" -- ").filter(|_| text.starts_with('-')) else {
        return work(app, text);
    };
    let words = Vec::from_iter(options.split_whitespace());
    let is_name =
        |word: &str| word.strip_prefix('-').is_some_and(|name| name.starts_with(char::is_alphabetic));
    let option = |words: &[&str]| (format!("print {}", &words[0][1..]), words[1..].join(" "));
    let overrides: Vec<_> = words.chunk_by(|_, next| !is_name(next)).map(option).collect();
    let overrides: Vec<_> = overrides.iter().map(|(name, value)| (name.clone(), value.as_str())).collect();
    settings::with(app, &overrides, |app| work(app, expression.trim()))
}

/// Shows a value under a new history number.
pub(super) fn show_numbered(app: &mut App, value: &Value, options: &FormatOptions) -> Result<()> {
    let mut scope = app.scope()?;
    let value = &value.read_once(&mut scope)?;
    let text = format_value(&mut scope, value, options)?;
    let number = scope.record(value)?;
    outln!(app, "{} = {text}", Style::Variable.of(format_args!("${number}")));
    Ok(())
}

fn print(app: &mut App, text: &str) -> Result<()> {
    with_options(app, text, |app, mut text| {
        let options = take_print_format(app, &mut text, "print")?;
        let value = app.evaluate(if text.is_empty() { "$" } else { text })?;
        show_numbered(app, &value, &options)
    })
}

fn call(app: &mut App, text: &str) -> Result<()> {
    with_options(app, text, |app, mut text| {
        let options = take_print_format(app, &mut text, "call")?;
        let value = app.evaluate(required(text, "expression to compute")?)?;
        if value.is_void() { Ok(()) } else { show_numbered(app, &value, &options) }
    })
}

fn output(app: &mut App, mut text: &str) -> Result<()> {
    let options = take_print_format(app, &mut text, "output")?;
    let value = app.evaluate(required(text, "expression to compute")?)?;
    out!(app, "{}", format_value(&mut app.scope()?, &value, &options)?);
    Ok(())
}

fn printf(app: &mut App, arguments: &str) -> Result<()> {
    let text = app.printf(required(arguments, "format-control string and values to print")?)?;
    // The format's own control characters, such as a colour, are wanted. The program's are not.
    let controls = |text: &str| {
        text.chars().filter(|&c| drives_terminal(c) && c != '\n' && c != '\t').collect::<String>()
    };
    if controls(&text) == controls(&super::scripting::unescape(arguments)) {
        app.out.write_verbatim(&text);
    } else {
        app.out.write(&text);
    }
    Ok(())
}

pub(super) fn assign(app: &mut App, text: &str) -> Result<()> {
    app.evaluate(required(text, "expression to compute")?).map(drop)
}

fn init_if_undefined(app: &mut App, text: &str) -> Result<()> {
    let Some(name) = text.split_once('=').and_then(|(variable, _)| variable.trim().strip_prefix('$')) else {
        bail!("Init-if-undefined requires an assignment to a convenience variable.");
    };
    if app.scope()?.dollar(name)?.is_void() { assign(app, text) } else { Ok(()) }
}

/// Takes the flags of `ptype` off `text`, and returns whether offsets are wanted. The rest change nothing.
fn take_type_flags(text: &mut &str) -> Result<bool> {
    let flags = take_format(text);
    if let Some(unknown) = flags.chars().find(|&flag| !"rmMtToxd".contains(flag)) {
        bail!("unrecognized flag '{unknown}'");
    }
    if text.is_empty() {
        *text = "$";
    }
    Ok(flags.contains('o'))
}

fn whatis(app: &mut App, mut text: &str) -> Result<()> {
    take_type_flags(&mut text)?;
    let name = expr::whatis(&mut app.scope()?, text);
    outln!(app, "type = {}", name.map_err(|error| app.explain(text, &error))?);
    Ok(())
}

fn ptype(app: &mut App, mut text: &str) -> Result<()> {
    let offsets = take_type_flags(&mut text)?;
    let definition = expr::ptype(&mut app.scope()?, text, offsets);
    outln!(app, "{}", definition.map_err(|error| app.explain(text, &error))?.trim_end_matches('\n'));
    Ok(())
}

fn show_values(app: &mut App, text: &str) -> Result<()> {
    let length = app.debugger.history_length();
    let first = match text {
        "" => length.saturating_sub(9),
        "+" => app.examined.next_value,
        centre => usize::try_from(app.integer(centre)?).unwrap_or(0).saturating_sub(5),
    }
    .max(1);
    let options = app.format_options(expr::Style::Print);
    for number in (first..=length).take(10) {
        let mut scope = app.scope()?;
        let value = scope.dollar(&number.to_string());
        outln!(app, "${number} = {}", format_or_error(&mut scope, &value, &options));
    }
    app.examined.next_value = first + 10;
    if !text.is_empty() {
        app.repeat_as("show values +");
    }
    Ok(())
}

fn show_convenience(app: &mut App, _: &str) -> Result<()> {
    let options = app.format_options(expr::Style::Print);
    for name in app.debugger.convenience_names() {
        let mut scope = app.scope()?;
        let value = scope.dollar(&name);
        outln!(app, "${name} = {}", format_or_error(&mut scope, &value, &options));
    }
    Ok(())
}
