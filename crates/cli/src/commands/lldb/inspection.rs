//! `expression`, `frame`, `register`, `memory`, `image` and `source`.

use scry_debugger_core::LoadAddress;
use scry_expr_eval::{
    self as expr, CompileOptions, Context, FormatOptions, Program, format_or_error, type_name,
};

use super::control::same_as;
use super::options::{Options, split_raw};
use crate::app::App;
use crate::commands::arguments::{required, split_word, take_format};
use crate::commands::printing::show_numbered;
use crate::commands::{Command, command, prefix};
use crate::completion::Completer;
use crate::error::Result;
use crate::output::Style;
use crate::report::{self, padded_address};

const VARIABLE_USAGE: &str = "[-a] [-l] [-f FORMAT] [NAME...]";

pub(in crate::commands) const COMMANDS: &[Command] = &[
    command("expression", "[-f FORMAT] [-R] [--] CODE", expression)
        .aliases(&["e", "ex", "expr", "po", "dwim-print"])
        .completes(Completer::Expression)
        .once()
        .help("Evaluate an expression, or run statements and show the value of the last.")
        .examples(&[
            "expression count = 3",
            "expression int n = 0; for (struct node *p = head; p; p = p->next) n++; n",
        ]),
    command("frame variable", VARIABLE_USAGE, variables).completes(Completer::Expression).help(
        "Show the selected frame's arguments and local variables, or some values, with their types.\n\
             `-a` leaves out the arguments, and `-l` the local variables.",
    ),
    command("v", VARIABLE_USAGE, variables)
        .aliases(&["var"])
        .completes(Completer::Expression)
        .help("As `frame variable`."),
    command("target variable", "NAME...", variables)
        .completes(Completer::Expression)
        .help("Show global variables, with their types."),
    command("frame select", "LEVEL | -r OFFSET", select_frame).help("As `frame`, or with `-r` as `up`."),
    same_as!("frame info", "", "frame"),
    prefix("register").aliases(&["re"]).help("Work with registers."),
    command("register read", "[-a] [REGISTER...]", read_registers)
        .completes(Completer::Register)
        .help("As `info registers`."),
    command("register write", "REGISTER VALUE", write_register)
        .completes(Completer::Register)
        .help("Change a register."),
    prefix("memory").aliases(&["me"]).help("Work with memory."),
    command("memory read", "[-s SIZE] [-f FORMAT] [-c COUNT] ADDRESS [END]", read_memory)
        .aliases(&["r"])
        .completes(Completer::Expression)
        .help("As `x`.")
        .examples(&["memory read -s4 -fx -c8 buffer"]),
    command("memory write", "[-s SIZE] ADDRESS VALUE...", write_memory)
        .completes(Completer::Expression)
        .help("Store integers of SIZE bytes, written in hex."),
    same_as!("memory region", "", "info proc mappings"),
    prefix("image").aliases(&["im"]).help("Look into the program's files."),
    command("image lookup", "-a ADDRESS | [-r] -n FUNCTION | [-r] -s SYMBOL | -t TYPE", look_up)
        .completes(Completer::Type)
        .help("Look up an address, a name or a type."),
    command("image list", "", list_images)
        .help("List the executable and its libraries, with their addresses."),
    same_as!("target modules", "SUBCOMMAND", "image"),
    prefix("type").help("Work with types."),
    same_as!("type lookup", "TYPE", "ptype").completes(Completer::Type),
    command("source list", "[-n FUNCTION | [-f FILE] -l LINE] [-c COUNT]", list_source).help("As `list`."),
];

fn format_options(app: &App, given: &Options, style: expr::Style) -> Result<FormatOptions> {
    let usual = app.format_options(style);
    Ok(FormatOptions {
        letter: given.format_letter()?.chars().next().or(usual.letter),
        raw: usual.raw || given.has("raw-output"),
        ..usual
    })
}

fn expression(app: &mut App, mut text: &str) -> Result<()> {
    let letter = take_format(&mut text).chars().next();
    let (options, code) = split_raw(text);
    let given =
        Options::parse(options, &["f format=", "R raw-output", "O object-description", "T show-types"])?;
    let options = format_options(app, &given, expr::Style::Print)?;
    let code = required(code, "code to evaluate")?;
    let mut scope = app.scope()?;
    let compiled =
        Program::compile(&mut scope, code, CompileOptions { statements: true, ..Default::default() });
    let value =
        compiled.and_then(|program| program.run(&mut scope)).map_err(|error| app.explain(code, &error))?;
    if value.is_void() {
        Ok(())
    } else {
        show_numbered(app, &value, &FormatOptions { letter: letter.or(options.letter), ..options })
    }
}

fn variables(app: &mut App, mut text: &str) -> Result<()> {
    let letter = take_format(&mut text).chars().next();
    let given =
        Options::parse(text, &["a no-args", "l no-locals", "f format=", "R raw-output", "T show-types"])?;
    let mut options = format_options(app, &given, expr::Style::Nested)?;
    options.letter = letter.or(options.letter);
    let mut values = Vec::new();
    for name in &given.operands {
        values.push((name.clone(), Ok(app.evaluate(name)?)));
    }
    let frame = if given.operands.is_empty() {
        Some(app.debugger.selected_frame()?)
    } else {
        app.debugger.selected_frame().ok()
    };
    let mut scope = app.debugger.scope(frame)?;
    if given.operands.is_empty() {
        values.extend(if given.has("no-args") { Vec::new() } else { scope.arguments() });
        values.extend(if given.has("no-locals") { Vec::new() } else { scope.locals() });
    }
    for (name, value) in values {
        let ty = value
            .as_ref()
            .map(|value| format!("({}) ", type_name(value.ty(), scope.language())))
            .unwrap_or_default();
        outln!(app, "{ty}{} = {}", Style::Variable.of(name), format_or_error(&mut scope, &value, &options));
    }
    Ok(())
}

fn select_frame(app: &mut App, text: &str) -> Result<()> {
    let given = Options::parse(text, &["r relative="])?;
    app.execute(
        &given
            .get("relative")
            .map_or_else(|| format!("frame {}", given.rest()), |offset| format!("up {offset}")),
    )
}

fn read_registers(app: &mut App, text: &str) -> Result<()> {
    let given = Options::parse(text, &["a all", "f format="])?;
    app.execute(&format!("info registers {}", if given.has("all") { "all".to_owned() } else { given.rest() }))
}

fn write_register(app: &mut App, text: &str) -> Result<()> {
    let (name, value) = split_word(text);
    let value = required(value, "a register and its value")?.trim_matches('`');
    app.execute(&format!("set variable ${} = {value}", name.trim_start_matches('$')))
}

fn unit_size(given: &Options, usual: usize) -> Result<usize> {
    let size = given.get("size").map_or(Some(usual), |size| size.parse().ok());
    size.filter(|size| matches!(size, 1 | 2 | 4 | 8))
        .ok_or_else(|| failure!("The size must be 1, 2, 4 or 8."))
}

fn read_memory(app: &mut App, text: &str) -> Result<()> {
    if text.starts_with('/') {
        return app.execute(&format!("x{text}"));
    }
    let given = Options::parse(text, &["s size=", "f format=", "c count="])?;
    let letter = Some(given.format_letter()?).filter(|letter| !letter.is_empty());
    let size = unit_size(&given, if matches!(letter, None | Some("c" | "s")) { 1 } else { 4 })?;
    let start = app.address(required(
        given.operands.first().map_or("", |start| start.trim_matches('`')),
        "an address",
    )?)?;
    let count = match (given.get("count"), given.operands.get(1)) {
        (Some(count), _) => app.integer(count)?.unsigned_abs(),
        (None, Some(end)) => app.address(end.trim_matches('`'))?.0.saturating_sub(start.0) / size as u64,
        (None, None) if letter == Some("s") => 1,
        (None, None) => 32 / size as u64,
    };
    app.execute(&format!(
        "x/{count}{}{} {start}",
        letter.unwrap_or("x"),
        ["b", "h", "w", "g"][size.ilog2() as usize]
    ))
}

fn write_memory(app: &mut App, text: &str) -> Result<()> {
    let given = Options::parse(text, &["s size="])?;
    let [address, values @ ..] = &given.operands[..] else {
        bail!("Argument required (an address and values).")
    };
    let (address, size) = (app.address(address.trim_matches('`'))?, unit_size(&given, 1)?);
    let order = app.scope()?.target().byte_order;
    let mut bytes = Vec::new();
    for value in values {
        let number = u128::from_str_radix(value.trim_start_matches("0x"), 16)
            .ok()
            .filter(|number| number >> (8 * size) == 0);
        bytes.extend(order.encode(
            number.ok_or_else(|| failure!("\"{value}\" is not a hex number of {size} bytes."))?,
            size,
        ));
    }
    Ok(app.debugger.write_memory(address, &bytes)?)
}

fn look_up(app: &mut App, text: &str) -> Result<()> {
    let given = Options::parse(
        text,
        &["a address=", "n name=", "F function=", "s symbol=", "t type=", "r regex", "v verbose", "A all"],
    )?;
    if let Some(address) = given.get("address") {
        let address = app.address(address.trim_matches('`'))?;
        app.execute(&format!("info symbol {address}"))?;
        return app.execute(&format!("info line *{address}"));
    }
    let function = given.get("name").or(given.get("function"));
    app.execute(&match (function, given.get("symbol"), given.get("type"), given.has("regex")) {
        (Some(pattern), _, _, true) | (_, Some(pattern), _, true) => format!("info functions {pattern}"),
        (Some(name), ..) => format!("info line {name}"),
        (_, Some(name), ..) => format!("info address {name}"),
        (_, _, Some(name), _) => format!("ptype {name}"),
        _ => bail!("Say what to look up, with --address, --name, --symbol or --type."),
    })
}

fn list_images(app: &mut App, _: &str) -> Result<()> {
    for (index, module) in app.debugger.modules().iter().enumerate() {
        outln!(
            app,
            "[{index:3}] {} {}",
            padded_address(app, module.range.start),
            Style::File.of(module.path.display())
        );
    }
    Ok(())
}

fn list_source(app: &mut App, text: &str) -> Result<()> {
    let given = Options::parse(text, &["n name=", "f file=", "l line=", "c count="])?;
    let place = match (given.get("name"), given.get("file"), given.get("line")) {
        (Some(name), ..) => name.to_owned(),
        (None, Some(file), line) => format!("'{file}':{},", line.unwrap_or("1")),
        (None, None, line) => line.map(|line| format!("{line},")).unwrap_or_default(),
    };
    let sized = given.get("count").map(|count| format!("with listsize {count} -- ")).unwrap_or_default();
    app.execute(&format!("{sized}list {place}"))
}

/// `disassemble`, given LLDB's options.
pub(in crate::commands) fn disassemble(app: &mut App, text: &str) -> Result<()> {
    let known = [
        "n name=",
        "a address=",
        "s start-address=",
        "e end-address=",
        "c count=",
        "p pc",
        "f frame",
        "b bytes",
        "m mixed",
    ];
    let given = Options::parse(text, &known)?;
    let flags: String = [("bytes", "/r "), ("mixed", "/s ")]
        .iter()
        .filter(|flag| given.has(flag.0))
        .map(|flag| flag.1)
        .collect();
    let function =
        given.get("name").map(|name| format!("'{name}'")).or(given.get("address").map(str::to_owned));
    let start = given.get("start-address").or(given.has("pc").then_some("$pc"));
    let range = match (start, given.get("end-address"), given.get("count")) {
        (Some(start), Some(end), _) => format!("{start}, {end}"),
        (None, _, None) => function.unwrap_or_default(),
        (_, _, count) => {
            let from: LoadAddress = match start.or(function.as_deref()) {
                Some(start) => app.address(start)?,
                None => report::frame_info(app, app.debugger.selected_frame()?)?.pc,
            };
            let count = app.integer(count.unwrap_or("4"))?.unsigned_abs() as usize;
            let length: usize = app
                .debugger
                .instructions_from(from, count)?
                .iter()
                .map(|instruction| instruction.bytes.len())
                .sum();
            format!("{from}, +{length}")
        }
    };
    app.execute(&format!("disassemble {flags}{range}"))
}
