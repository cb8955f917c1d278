//! Why a backend could not do something.

use crate::{LoadAddress, ThreadId};

/// A backend's result.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a backend could not do something. The text is written for the user.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The address is not mapped, or is missing from a dump.
    #[error("Cannot access memory at address {0}")]
    Memory(LoadAddress),
    /// The thread has ended, or never existed.
    #[error("Thread {} no longer exists.", .0.tid)]
    NoThread(ThreadId),
    /// The request needs a stopped thread.
    #[error("Thread {} is running.", .0.tid)]
    Running(ThreadId),
    /// This kind of target cannot do the named thing.
    #[error("This target does not support {0}.")]
    Unsupported(&'static str),
    /// The link to the target is gone, and the backend is of no further use.
    #[error("Remote connection closed: {0}")]
    Disconnected(String),
    /// The user cancelled the copying of a file.
    #[error("The transfer was cancelled.")]
    Cancelled,
    /// The system refused.
    #[error("{context}: {source}")]
    Os {
        /// What was being attempted.
        context: String,
        /// The system's answer.
        source: std::io::Error,
    },
    /// Any other refusal.
    #[error("{0}")]
    Other(String),
}
