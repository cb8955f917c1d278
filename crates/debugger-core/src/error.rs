//! Why a request failed.

use crate::{BreakpointNumber, ThreadNumber};

/// The engine's result.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a request failed. The text is written for the user.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The target refused.
    #[error(transparent)]
    Target(#[from] scry_target_api::Error),
    /// A file's symbols could not be read.
    #[error(transparent)]
    Symbols(#[from] scry_symbols::Error),
    /// An expression could not be evaluated.
    #[error(transparent)]
    Expression(#[from] scry_expr_eval::Error),
    /// The request needs a live process.
    #[error("The program is not being run.")]
    NoProcess,
    /// The request needs a stack.
    #[error("No stack.")]
    NoStack,
    /// The request needs a stopped thread.
    #[error("Selected thread is running.")]
    Running,
    /// There is no thread with this number.
    #[error("Unknown thread {0}.")]
    NoThread(ThreadNumber),
    /// The frame's thread has run since the frame was named.
    #[error("That frame is gone: its thread has run since.")]
    StaleFrame,
    /// There is no breakpoint with this number.
    #[error("No breakpoint number {0}.")]
    NoBreakpoint(BreakpointNumber),
    /// A location names no code yet. A library that loads later may supply it.
    #[error("{message}{}", did_you_mean(suggestions))]
    Unresolved {
        /// What was not found.
        message: String,
        /// Near names, nearest first.
        suggestions: Vec<String>,
    },
    /// A board has no hardware breakpoint left for a place that needs one. The text says why it does.
    #[error("{0}")]
    NoHardwareBreakpoint(String),
    /// Any other refusal.
    #[error("{0}")]
    Other(String),
}

impl Error {
    pub(crate) fn other(message: impl Into<String>) -> Error {
        Error::Other(message.into())
    }
}

fn did_you_mean(names: &[String]) -> String {
    if names.is_empty() { String::new() } else { format!("\nDid you mean {}?", names.join(", ")) }
}
