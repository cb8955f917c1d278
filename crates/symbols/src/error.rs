//! What can go wrong while reading a file.

use std::{io, path::PathBuf};

/// The result of reading symbols.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why symbols could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be opened.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A file is not an object file that Scry knows.
    #[error("{}: {reason}", path.display())]
    Format {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The user asked for slow work to stop. Asking again starts it again.
    #[error("reading symbols was interrupted")]
    Cancelled,
}
