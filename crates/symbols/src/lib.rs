//! Object files and their debug information, lowered to one model that names no format.

mod error;
mod model;

pub use error::{Error, Result};
pub use model::*;
