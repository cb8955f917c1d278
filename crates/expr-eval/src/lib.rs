//! Values and expressions, for C, C++ and Rust.
//!
//! Text goes through three stages. `syntax` parses it, `check` resolves its names and lowers it to the
//! typed `ir`, and `interpret` runs that to give a [`Value`]. `format` and `children` show values, both
//! by way of `present`, which knows what a string or a container means. The program is reached only
//! through a [`Context`], which the engine implements for a frame.

mod abi;
mod check;
mod children;
mod context;
mod declarations;
mod error;
mod executor;
mod float;
mod format;
mod futures;
mod interpret;
mod ir;
mod jit;
mod naming;
mod ownership;
mod present;
mod program;
mod runner;
mod survey;
mod syntax;
mod term;
mod types;
mod value;
mod views;

pub use abi::{
    Call, Code, Cpu, Entered, ForcedResult, received_argument, result_address_register, returned_value,
};
pub use children::{Child, ChildCount, ChildKind, ViewKind, children, count_children};
pub use context::{Binding, Callee, Context, Reach, Tag, Variable};
pub use error::{Error, ErrorKind, Result};
pub use executor::Executor;
pub use format::{
    FormatOptions, Style, format_or_error, format_string_at, format_unit, format_value, printf,
};
pub use futures::{
    Await, Task, TaskState, await_chain, awaited_local_sets, entered_local_set, is_being_polled,
    polled_future, tokio_runtime, tokio_tasks,
};
pub use jit::{SavedRegister, compile_condition};
pub use naming::path_to;
pub use program::{
    CompileOptions, Program, Trace, Typed, complete_member, evaluate, evaluate_result, ptype, type_of, whatis,
};
pub use runner::{Ending, Mishap, Runner};
pub use scry_symbols::Access;
pub use term::Whereabouts;
pub use types::{Machine, Runtime, declaration, type_name, undescribed_data};
pub use value::Value;
pub use value::device::{Hazards, Nature};
