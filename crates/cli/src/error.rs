//! Why a command ended early.

use std::fmt;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a command ended early.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Error {
    /// It failed. The text is for the user.
    Failed(String),
    /// The user pressed Ctrl-C, or the debugger is exiting. Nothing may swallow this.
    Quit,
    /// `loop_break` is on its way to the `while` around it.
    LoopBreak,
    /// `loop_continue` is.
    LoopContinue,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Error::Failed(message) => message,
            Error::Quit => "Quit",
            Error::LoopBreak | Error::LoopContinue => "This command only works inside a \"while\" loop.",
        })
    }
}

// `Error` is not a `std::error::Error` itself, so that `?` can convert any that is.
impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Error {
        Error::Failed(error.to_string())
    }
}

/// The failure of a file operation, worded as `path: No such file or directory.`
pub(crate) fn file_error(path: impl AsRef<std::path::Path>, error: &std::io::Error) -> Error {
    let reason = error.to_string();
    let reason = reason.split(" (os error").next().unwrap_or_default();
    Error::Failed(format!("{}: {reason}.", path.as_ref().display()))
}

/// A failure with a formatted message.
macro_rules! failure {
    ($($message:tt)*) => { $crate::error::Error::Failed(format!($($message)*)) };
}

/// Returns a [`failure`].
macro_rules! bail {
    ($($message:tt)*) => { return Err(failure!($($message)*)) };
}
