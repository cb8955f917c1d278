//! The model that every format lowers to. Nothing here reads a file.

mod code;
mod image;
mod location;
mod members;
mod source;
mod types;

pub use code::*;
pub use image::*;
pub use location::*;
pub use members::*;
pub use source::*;
pub use types::*;
