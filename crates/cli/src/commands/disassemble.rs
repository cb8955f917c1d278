//! Machine code as text.

use std::ops::Range;

use scry_debugger_core::{FunctionExtent, Instruction, LoadAddress, SourcePosition};

use super::arguments::{split_outside_brackets, take_format};
use super::{Command, command, lldb};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::output::Style;
use crate::report::{self, padded_address, symbolic_address};

pub(super) const COMMANDS: &[Command] =
    &[command("disassemble", "[/r] [/s] [ADDRESS | START, END | START, +LENGTH]", disassemble)
        .aliases(&["disas", "di"])
        .completes(Completer::Expression)
        .help(
            "Show the machine code of the current function, of the one at an address, or of a range.\n\
             `/r` adds the bytes and `/s` the source. LLDB's `-n NAME`, `-a ADDRESS`, `-s START`, `-e \
             END`, `-c COUNT`, `-p`, `-b` and `-m` work too.",
        )
        .examples(&["disassemble", "disassemble /s main", "disassemble $pc, +32"])];

/// How many bytes are decoded before any is shown.
const CHUNK: u64 = 1 << 16;

fn selected_pc(app: &mut App) -> Result<LoadAddress> {
    let frame = app.debugger.selected_frame().map_err(|_| failure!("No frame selected."))?;
    Ok(report::frame_info(app, frame)?.pc)
}

fn marker(app: &mut App, address: LoadAddress) -> &'static str {
    if selected_pc(app) == Ok(address) { "=> " } else { "   " }
}

/// Shows one instruction as `x/i` does, and returns its length.
pub(crate) fn examine_instruction(app: &mut App, address: LoadAddress) -> Result<u64> {
    let instruction = app.debugger.instructions_from(address, 1).map(|mut found| found.pop());
    // A pointer to Thumb code is one past its instruction.
    let start = instruction.iter().flatten().next().map_or(address, |instruction| instruction.address);
    out!(app, "{}{}:\t", marker(app, start), symbolic_address(app, start));
    let instruction = instruction?.ok_or_else(|| failure!("Cannot access memory at address {address}"))?;
    outln!(app, "{}", instruction.text);
    Ok(instruction.bytes.len() as u64)
}

fn disassemble(app: &mut App, mut text: &str) -> Result<()> {
    if text.starts_with('-') {
        return lldb::inspection::disassemble(app, text);
    }
    let mut flags = String::new();
    while text.starts_with('/') {
        flags += take_format(&mut text);
    }
    if !flags.chars().all(|flag| "rbsm".contains(flag)) {
        bail!("Invalid disassembly modifier.");
    }
    let extent = match split_outside_brackets(text, |c| c == ',')[..] {
        [""] => {
            let frame = app.debugger.selected_frame().map_err(|_| failure!("No frame selected."))?;
            // A caller's pc may lie just past a call that does not return.
            let pc = selected_pc(app)? - u64::from(frame.level > 0);
            app.debugger.function_extent(pc)?
        }
        [address] => app.address(address).and_then(|address| Ok(app.debugger.function_extent(address)?))?,
        [start, end] => {
            let start = app.address(start)?;
            let end = match end.strip_prefix('+') {
                Some(length) => start + app.integer(length)?.cast_unsigned(),
                None => app.address(end)?,
            };
            FunctionExtent { name: None, ranges: Vec::from([start..end]) }
        }
        _ => bail!("Too many arguments: expected an address, or a start and an end."),
    };
    match (&extent.name, &extent.ranges[..]) {
        (None, [range]) => outln!(app, "Dump of assembler code from {} to {}:", range.start, range.end),
        (name, _) => outln!(
            app,
            "Dump of assembler code for function {}:",
            Style::Function.of(name.as_deref().unwrap_or("??"))
        ),
    }
    let mut listing = CodeListing {
        function: extent.name.as_deref(),
        with_bytes: flags.contains(['r', 'b']),
        with_source: flags.contains(['s', 'm']),
        position: None,
        furthest_line: 0,
    };
    for range in &extent.ranges {
        if extent.ranges.len() > 1 {
            outln!(app, "Address range {} to {}:", range.start, range.end);
        }
        listing.show_range(app, range)?;
    }
    outln!(app, "End of assembler dump.");
    Ok(())
}

struct CodeListing<'a> {
    function: Option<&'a str>,
    with_bytes: bool,
    with_source: bool,
    /// The source line of the last instruction.
    position: Option<SourcePosition>,
    /// The highest line of its file that has been shown.
    furthest_line: u32,
}

impl CodeListing<'_> {
    fn show_range(&mut self, app: &mut App, range: &Range<LoadAddress>) -> Result<()> {
        let mut next = range.start;
        while next < range.end {
            let instructions = app.debugger.disassemble(next..next + (range.end - next).min(CHUNK))?;
            let Some(last) = instructions.last() else { break };
            next = last.address + last.bytes.len() as u64;
            instructions.iter().for_each(|instruction| self.show(app, instruction));
            app.check_interrupt()?;
        }
        Ok(())
    }

    fn show(&mut self, app: &mut App, instruction: &Instruction) {
        if let Some(position) = instruction.source.as_ref().filter(|_| self.with_source) {
            self.show_source(app, position);
        }
        let label = match &instruction.symbol {
            Some(symbol) if self.function == Some(&symbol.name) => format!(" <+{}>", symbol.offset),
            Some(symbol) => format!(" <{}+{}>", Style::Function.of(&symbol.name), symbol.offset),
            None => String::new(),
        };
        out!(
            app,
            "{}{}{label}:\t",
            marker(app, instruction.address),
            padded_address(app, instruction.address)
        );
        if self.with_bytes {
            out!(app, "{:<19}\t", instruction.spaced_bytes());
        }
        outln!(app, "{}", instruction.text);
    }

    fn show_source(&mut self, app: &mut App, position: &SourcePosition) {
        let previous = self.position.replace(position.clone());
        let same_file = previous.as_ref().is_some_and(|previous| previous.file == position.file);
        if same_file && previous.as_ref().is_some_and(|previous| previous.line == position.line) {
            return;
        }
        if previous.is_some() {
            outln!(app, "");
        }
        if !same_file {
            outln!(app, "{}:", app.file_name(&position.file));
            self.furthest_line = position.line;
        }
        // A few lines without code, such as a declaration, are shown with the next that has some.
        let skipped =
            position.line.checked_sub(self.furthest_line + 1).filter(|&skipped| skipped <= 5).unwrap_or(0);
        self.furthest_line = self.furthest_line.max(position.line);
        let text = app.source_text(&position.file).ok();
        for line in position.line - skipped..=position.line {
            match text.as_ref().and_then(|text| text.line(line)) {
                Some(source) => outln!(app, "{line}\t{source}"),
                None => outln!(app, "{line}\tin {}", position.file.name.display()),
            }
        }
    }
}
