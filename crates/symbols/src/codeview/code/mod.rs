//! Lowering what a unit says about its code: lines, functions and variables.

mod functions;
mod inline_sites;
mod lines;
mod location;
mod merged_sites;
mod registers;
mod scopes;
mod variables;

pub(super) use self::{lines::LineTable, location::Spot};
