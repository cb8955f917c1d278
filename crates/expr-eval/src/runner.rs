//! Running code inside the program.

use scry_target_api::{LoadAddress, Signal};

use crate::{Call, Code, Context, Error, Executor, Result};

/// A stopped thread that can be borrowed to run code.
pub trait Runner {
    /// The code that a call to `address` runs. For an ifunc, that is what its resolver chooses.
    fn code_at(&mut self, address: LoadAddress) -> Result<Code>;

    /// Makes a call. However it ends, the thread is put back as it was.
    fn run(&mut self, call: &Call) -> Result<Ending>;

    /// Finds room in the program for code.
    fn allocate_code(&mut self, size: u64) -> Result<LoadAddress>;

    /// What the user wants statements run by.
    fn executor(&self) -> Executor;
}

/// How a call ended.
#[derive(Debug)]
pub enum Ending {
    /// It returned these bytes.
    Returned(Vec<u8>),
    /// It did not return.
    Abandoned(Mishap),
}

/// Why a call did not return.
#[derive(Debug)]
pub enum Mishap {
    /// It faulted or aborted.
    Signal {
        /// The signal, which the program never sees.
        signal: Signal,
        /// The instruction that raised it.
        pc: LoadAddress,
        /// The memory that could not be reached.
        address: Option<LoadAddress>,
    },
    /// It threw a C++ exception that nothing in it caught, of this type if that is known.
    Threw(Option<String>),
    /// It was Rust code, and panicked.
    Panicked,
    /// It left by `longjmp`.
    Jumped,
    /// It waited for a lock, and no thread that could free it can run.
    Stuck,
    /// The user interrupted it.
    Interrupted,
}

impl Mishap {
    /// Says that this happened to `subject`, which starts a sentence.
    pub(crate) fn into_error(self, cx: &mut dyn Context, subject: &str) -> Error {
        let event = match self {
            Mishap::Signal { signal, pc, address } => {
                let place =
                    cx.symbol_at(pc).map_or_else(|| format!("at {pc}"), |(name, _)| format!("in {name}"));
                let access = address.map(|address| format!(", on access to {address}")).unwrap_or_default();
                format!("received signal {signal}, {}, {place}{access}", signal.meaning())
            }
            Mishap::Threw(Some(ty)) => format!("threw an exception of type {ty}"),
            Mishap::Threw(None) => "threw an exception".to_owned(),
            Mishap::Panicked => "panicked".to_owned(),
            Mishap::Stuck => "was waiting for a lock that no running thread can free".to_owned(),
            Mishap::Jumped => "left by longjmp".to_owned(),
            Mishap::Interrupted => "was interrupted".to_owned(),
        };
        Error::new(format!("{subject} {event}.\nIt was abandoned, and the thread is back where it was."))
    }
}
