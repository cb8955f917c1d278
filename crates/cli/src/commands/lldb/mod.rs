//! LLDB's everyday spellings. Each is a translation into one of the other commands.

pub(super) mod control;
pub(super) mod inspection;
pub(super) mod options;
pub(super) mod stopping;
