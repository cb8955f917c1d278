//! LLDB's everyday spellings. Each is a translation into one of the other commands.

pub(super) mod control;
pub(super) mod inspection;
mod options;
pub(super) mod stopping;
