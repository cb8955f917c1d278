//! The table of requests.

mod breakpoints;
mod data;
mod disassembly;
mod execution;
mod stack;
mod support;
mod symbols;
mod threads;
mod variables;

use super::Channel;
use super::record::Fields;
use super::request::Request;
use crate::app::App;
use crate::error::Result;

#[derive(Clone, Copy)]
pub(super) enum Handler {
    /// It is this console command, with the same arguments.
    Console(&'static str),
    Own(fn(&Channel, &mut App, &mut Request) -> Result<Fields>),
}

type Table = &'static [(&'static str, Handler)];

const FAMILIES: &[Table] = &[
    breakpoints::COMMANDS,
    data::COMMANDS,
    disassembly::COMMANDS,
    execution::COMMANDS,
    stack::COMMANDS,
    support::COMMANDS,
    symbols::COMMANDS,
    threads::COMMANDS,
    variables::COMMANDS,
];

/// The handler of a request, named without its dash.
pub(super) fn find(name: &str) -> Option<Handler> {
    FAMILIES.iter().copied().flatten().find(|(known, _)| *known == name).map(|(_, handler)| *handler)
}

/// Which variables' values a listing has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PrintValues {
    None,
    All,
    /// Those that are not arrays or structures.
    Simple,
}

impl PrintValues {
    fn named(word: &str) -> Option<PrintValues> {
        match word {
            "0" | "--no-values" => Some(PrintValues::None),
            "1" | "--all-values" => Some(PrintValues::All),
            "2" | "--simple-values" => Some(PrintValues::Simple),
            _ => None,
        }
    }
}

/// The headings and rows of one of GDB's tables. A column is its name, heading, width and alignment.
fn table(columns: &[(&str, &str, usize, i8)], row_count: usize, body: Fields) -> Fields {
    let headings = columns.iter().map(|(name, heading, width, alignment)| {
        Fields::new()
            .text("width", width)
            .text("alignment", alignment)
            .text("col_name", name)
            .text("colhdr", heading)
    });
    Fields::new()
        .text("nr_rows", row_count)
        .text("nr_cols", columns.len())
        .tuples("hdr", "", headings)
        .list("body", body)
}
