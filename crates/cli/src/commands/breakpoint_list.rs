//! Listing, changing and deleting breakpoints of every kind.

use scry_debugger_core::{
    Access, Breakpoint, BreakpointNumber, BreakpointOptions, CodeLocation, ConditionTier, Disposition,
    LocationSpec, Trigger,
};

use super::arguments::{Selection, number, plural, range, required, split_word, take_flag};
use super::stepping::location;
use super::{Command, catchpoints, command, prefix};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::output::{Style, Table};
use crate::report::padded_address;
use crate::script::indented;

pub(super) const COMMANDS: &[Command] = &[
    command("info breakpoints", "[NUMBER...]", info_breakpoints)
        .aliases(&["b"])
        .help("List breakpoints, watchpoints and catchpoints."),
    command("info watchpoints", "[NUMBER...]", info_watchpoints).help("List watchpoints."),
    command("delete", "[NUMBER...]", delete)
        .aliases(&["d", "del"])
        .once()
        .help("Delete breakpoints, or all of them.")
        .examples(&["delete 2 4-6"]),
    command("delete breakpoints", "[NUMBER...]", delete).once().help("Delete breakpoints, as `delete` does."),
    command("clear", "[LOCATION]", clear)
        .aliases(&["cl"])
        .completes(Completer::Location)
        .help("Delete the breakpoints at a location, or at the current line."),
    command("disable", "[NUMBER[.LOCATION]...]", disable)
        .aliases(&["dis", "disa"])
        .help("Switch breakpoints off, or single locations of them.")
        .examples(&["disable 3", "disable 1.2"]),
    command("disable breakpoints", "[NUMBER...]", disable).help("Switch breakpoints off, as `disable` does."),
    command("enable", "[NUMBER[.LOCATION]...]", enable).aliases(&["en"]).help("Switch breakpoints on again."),
    command("enable breakpoints", "[NUMBER...]", enable).help("Switch breakpoints on, as `enable` does."),
    command("enable once", "NUMBER...", |app, text| enable_until_hit(app, text, Disposition::Disable))
        .help("Switch breakpoints on until they are next hit."),
    command("enable delete", "NUMBER...", |app, text| enable_until_hit(app, text, Disposition::Delete))
        .help("Switch breakpoints on, and delete them when they are hit."),
    command("condition", "NUMBER [EXPRESSION]", condition)
        .completes(Completer::Expression)
        .help("Make a breakpoint stop only when an expression is true, or always again.")
        .examples(&["condition 2 size > 100"]),
    command("ignore", "NUMBER COUNT", ignore).help("Let the program pass a breakpoint a number of times."),
    command("commands", "[NUMBER...]", commands).block().help(
        "Give breakpoints commands to run when they are hit, from the lines that follow, up to `end`.\n\
             Without a number, this is about the last breakpoint set. If the first line is `silent`, the \
             stop is not announced. A command that resumes the program ends the list.",
    ),
    prefix("save").help("Save something to a file."),
    command("save breakpoints", "FILE", super::breakpoint_script::save)
        .completes(Completer::File)
        .help("Write commands that `source` can set the breakpoints again with."),
];

/// The existing breakpoints among those that `text` lists. The others are complained of.
fn chosen(app: &mut App, text: &str) -> Result<Vec<BreakpointNumber>> {
    let wanted = Selection::parse(app, text)?;
    let existing: Vec<_> = app.debugger.breakpoints().map(|breakpoint| breakpoint.number.0).collect();
    for number in wanted.missing(&existing) {
        outln!(app, "No breakpoint number {number}.");
    }
    Ok(existing.into_iter().filter(|&number| wanted.contains(number)).map(BreakpointNumber).collect())
}

/// Applies a change to the breakpoints that `text` lists.
pub(super) fn change(app: &mut App, text: &str, change: impl Fn(&mut BreakpointOptions)) -> Result<()> {
    for number in chosen(app, text)? {
        app.debugger.change_breakpoint(number, &change)?;
    }
    Ok(())
}

fn delete(app: &mut App, text: &str) -> Result<()> {
    let numbers = chosen(app, text)?;
    if text.is_empty() && !numbers.is_empty() {
        app.confirm("Delete all breakpoints? ")?;
    }
    numbers.into_iter().try_for_each(|number| Ok(app.debugger.delete_breakpoint(number)?))
}

fn clear(app: &mut App, text: &str) -> Result<()> {
    let spec = location(text)?;
    let places = app.debugger.resolve_location(&spec).unwrap_or_default();
    let by_line = !matches!(spec, LocationSpec::Address(_));
    let line = |location: &CodeLocation| {
        location.source.as_ref().map(|source| (source.file.path.clone(), source.line))
    };
    let is_there = |location: &CodeLocation| {
        places.iter().any(|place| {
            place.address == location.address
                || by_line && line(place).is_some() && line(place) == line(location)
        })
    };
    let found = app.debugger.breakpoints().filter(|breakpoint| match &breakpoint.trigger {
        Trigger::Code { spec: own, .. } => {
            *own == spec && !text.is_empty()
                || breakpoint.locations.iter().any(|location| is_there(&location.place))
        }
        _ => false,
    });
    let numbers: Vec<_> = found.map(|breakpoint| breakpoint.number).collect();
    if numbers.is_empty() {
        bail!("No breakpoint at {}.", if text.is_empty() { "this line" } else { text });
    }
    if app.is_interactive() || numbers.len() > 1 {
        let list: String = numbers.iter().map(|number| format!("{} ", number.0)).collect();
        outln!(app, "Deleted breakpoint{} {list}", plural(numbers.len()));
    }
    numbers.into_iter().try_for_each(|number| Ok(app.debugger.delete_breakpoint(number)?))
}

fn enable(app: &mut App, text: &str) -> Result<()> {
    switch(app, text, true)
}

fn disable(app: &mut App, text: &str) -> Result<()> {
    switch(app, text, false)
}

fn switch(app: &mut App, text: &str, enabled: bool) -> Result<()> {
    if text.is_empty() {
        return change(app, "", |options| options.enabled = enabled);
    }
    for word in text.split_whitespace() {
        let Some((whole, locations)) = word.split_once('.') else {
            change(app, word, |options| options.enabled = enabled)?;
            continue;
        };
        let whole = BreakpointNumber(number(app, whole)?);
        for location in range(app, locations)? {
            let index =
                location.checked_sub(1).ok_or_else(|| failure!("Bad breakpoint location number '0'"))?;
            app.debugger.enable_location(whole, index as usize, enabled)?;
        }
    }
    Ok(())
}

fn enable_until_hit(app: &mut App, text: &str, disposition: Disposition) -> Result<()> {
    change(app, required(text, "one or more breakpoint numbers")?, |options| {
        (options.enabled, options.disposition) = (true, disposition)
    })
}

fn condition(app: &mut App, mut text: &str) -> Result<()> {
    let force = take_flag(&mut text, &["-force"]);
    let (word, expression) = split_word(required(text, "breakpoint number")?);
    let number = BreakpointNumber(number(app, word)?);
    let condition = Some(expression.to_owned()).filter(|condition| !condition.is_empty());
    app.debugger.change_breakpoint(number, |options| {
        (options.condition, options.force_condition) = (condition, force)
    })?;
    if expression.is_empty() && app.is_interactive() {
        outln!(app, "Breakpoint {} now unconditional.", number.0);
    }
    Ok(())
}

fn ignore(app: &mut App, text: &str) -> Result<()> {
    let (word, count) = split_word(required(text, "a breakpoint number")?);
    let number = BreakpointNumber(number(app, word)?);
    if count.is_empty() {
        bail!("Second argument (specified ignore-count) is missing.");
    }
    let count = app.integer(count)?;
    let sentence = set_ignore_count(app, number, count)?;
    if app.is_interactive() {
        outln!(app, "{sentence}");
    }
    Ok(())
}

/// Sets how many hits a breakpoint lets pass, and returns a sentence that says so.
pub(super) fn set_ignore_count(app: &mut App, number: BreakpointNumber, count: i64) -> Result<String> {
    app.debugger.change_breakpoint(number, |options| options.ignore = count.max(0).unsigned_abs())?;
    Ok(match count {
        ..=0 => format!("Will stop next time breakpoint {} is reached.", number.0),
        1 => format!("Will ignore next crossing of breakpoint {}.", number.0),
        _ => format!("Will ignore next {count} crossings of breakpoint {}.", number.0),
    })
}

fn commands(app: &mut App, text: &str) -> Result<()> {
    let last = app.last_breakpoint.map(|number| number.0.to_string());
    let Some(text) = Some(text).filter(|text| !text.is_empty()).or(last.as_deref()) else {
        bail!("Argument required (one or more breakpoint numbers).");
    };
    let numbers = chosen(app, text)?;
    if app.typist().is_some() {
        if numbers.is_empty() {
            return Ok(());
        }
        outln!(
            app,
            "Type commands for breakpoint(s) {text}, one per line.\nEnd with a line saying just \"end\"."
        );
    }
    let lines = app.read_block()?;
    numbers.into_iter().try_for_each(|number| {
        Ok(app.debugger.change_breakpoint(number, |options| options.commands.clone_from(&lines))?)
    })
}

fn info_breakpoints(app: &mut App, text: &str) -> Result<()> {
    if !list(app, text, |_| true)? {
        let none = if text.is_empty() {
            "No breakpoints or watchpoints.".to_owned()
        } else {
            format!("No breakpoint or watchpoint matching '{text}'.")
        };
        outln!(app, "{none}");
    }
    Ok(())
}

fn info_watchpoints(app: &mut App, text: &str) -> Result<()> {
    if !list(app, text, |trigger| matches!(trigger, Trigger::Watch { .. }))? {
        let none = if text.is_empty() {
            "No watchpoints.".to_owned()
        } else {
            format!("No watchpoint matching '{text}'.")
        };
        outln!(app, "{none}");
    }
    Ok(())
}

/// Prints the table of breakpoints, and returns whether there were any.
fn list(app: &mut App, text: &str, is_listed: fn(&Trigger) -> bool) -> Result<bool> {
    let wanted = Selection::parse(app, text)?;
    let all =
        app.debugger.breakpoints().filter(|each| wanted.contains(each.number.0) && is_listed(&each.trigger));
    let numbers: Vec<_> = all.map(|breakpoint| breakpoint.number).collect();
    let address_width = 2 + 2 * app.debugger.pointer_size();
    let mut table = Table::new(&[
        ("Num", 7),
        ("Type", 14),
        ("Disp", 4),
        ("Enb", 3),
        ("Address", address_width),
        ("What", 0),
    ]);
    let yes_no = |on| if on { "y" } else { "n" }.to_owned();
    for &number in &numbers {
        let addresses: Vec<_> = app
            .debugger
            .breakpoint(number)?
            .locations
            .iter()
            .map(|location| location.place.clone())
            .collect();
        let places: Vec<_> = addresses.iter().map(|place| describe_location(app, place)).collect();
        let tiers = app.debugger.condition_tiers(number)?;
        let breakpoint = app.debugger.breakpoint(number)?;
        let options = &breakpoint.options;
        let mut several: &[_] = &[];
        let (address, what) = match (&breakpoint.trigger, &breakpoint.locations[..]) {
            (Trigger::Code { spec, .. }, []) => ("<PENDING>".to_owned(), spec.to_string()),
            (Trigger::Code { .. }, [only]) if only.enabled => places[0].clone(),
            (Trigger::Code { .. }, locations) => {
                several = locations;
                ("<MULTIPLE>".to_owned(), String::new())
            }
            (Trigger::Watch { expression, by_location, .. }, _) => {
                (String::new(), format!("{}{expression}", if *by_location { "-location " } else { "" }))
            }
            (Trigger::Catch(catch), _) => (String::new(), catchpoints::subject(catch)),
        };
        table.row(vec![
            number.to_string(),
            breakpoint_kind(breakpoint).into(),
            disposition_name(options.disposition).into(),
            yes_no(options.enabled),
            address,
            what,
        ]);
        notes(breakpoint, &tiers).into_iter().for_each(|note| table.note(note));
        for (index, (location, (address, what))) in several.iter().zip(places).enumerate() {
            let enabled =
                yes_no(location.enabled) + if location.enabled && !options.enabled { "-" } else { "" };
            table.row(vec![
                format!("{number}.{}", index + 1),
                String::new(),
                String::new(),
                enabled,
                address,
                what,
            ]);
        }
    }
    if !numbers.is_empty() {
        app.out.write(&table.render());
    }
    Ok(!numbers.is_empty())
}

pub(crate) fn disposition_name(disposition: Disposition) -> &'static str {
    match disposition {
        Disposition::Keep => "keep",
        Disposition::Delete => "del",
        Disposition::Disable => "dis",
    }
}

pub(crate) fn breakpoint_kind(breakpoint: &Breakpoint) -> &'static str {
    match breakpoint.trigger {
        Trigger::Code { .. } if breakpoint.options.printf.is_some() => "dprintf",
        Trigger::Code { hardware: false, .. } => "breakpoint",
        Trigger::Code { hardware: true, .. } => "hw breakpoint",
        Trigger::Watch { .. } if !breakpoint.is_hardware() => "watchpoint",
        Trigger::Watch { access: Access::Write, .. } => "hw watchpoint",
        Trigger::Watch { access: Access::Read, .. } => "read watchpoint",
        Trigger::Watch { access: Access::ReadWrite, .. } => "acc watchpoint",
        Trigger::Catch(_) => "catchpoint",
    }
}

fn describe_location(app: &mut App, location: &CodeLocation) -> (String, String) {
    let what = match &location.source {
        Some(source) => {
            let function = location.function.as_ref().map(|name| format!("in {} ", Style::Function.of(name)));
            format!("{}at {}:{}", function.unwrap_or_default(), app.file_name(&source.file), source.line)
        }
        None => app
            .debugger
            .symbol_offset(location.address)
            .map(|symbol| format!("<{symbol}>"))
            .unwrap_or_default(),
    };
    (padded_address(app, location.address), what)
}

/// Where a condition is tested, with a count for each place if its locations differ.
fn tier_note(tiers: &[ConditionTier]) -> Option<String> {
    const PLACES: [(ConditionTier, &str); 3] = [
        (ConditionTier::Program, "inside the program"),
        (ConditionTier::Stub, "by the remote stub"),
        (ConditionTier::Host, "by Scry"),
    ];
    let places =
        PLACES.iter().filter_map(|(tier, place)| match tiers.iter().filter(|&it| it == tier).count() {
            0 => None,
            count if count == tiers.len() => Some(place.to_string()),
            count => Some(format!("{place} at {count} location{}", plural(count as u64))),
        });
    (!tiers.is_empty()).then(|| format!("\tcondition tested {}", places.collect::<Vec<_>>().join(", ")))
}

/// The lines below a breakpoint's row.
fn notes(breakpoint: &Breakpoint, tiers: &[ConditionTier]) -> Vec<String> {
    let (options, hits) = (&breakpoint.options, breakpoint.hits);
    let noun = if matches!(breakpoint.trigger, Trigger::Catch(_)) { "catchpoint" } else { "breakpoint" };
    let notes = [
        options.condition.as_ref().map(|condition| format!("\tstop only if {condition}")),
        options.thread.map(|thread| format!("\tstop only in thread {}", thread.0)),
        (hits > 0).then(|| format!("\t{noun} already hit {hits} time{}", plural(hits))),
        (options.ignore > 0).then(|| format!("\tignore next {} hits", options.ignore)),
        tier_note(tiers),
        options.printf.as_ref().map(|arguments| format!("        printf {arguments}")),
    ];
    notes.into_iter().flatten().chain(indented(&options.commands, 8).lines().map(str::to_owned)).collect()
}
