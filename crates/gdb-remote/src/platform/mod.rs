//! LLDB's platform protocol, both ends: a daemon that lists processes, moves files, runs commands and
//! starts a debug server for each program, and its client.

mod client;
mod daemon;
mod debug_servers;
pub(crate) mod machine;
#[cfg_attr(target_os = "macos", path = "process_table_macos.rs")]
#[cfg_attr(not(target_os = "macos"), path = "process_table_linux.rs")]
mod process_table;
pub(crate) mod processes;
mod programs;
pub(crate) mod queries;
mod session;
mod shell;

pub use client::{PlatformClient, ShellOutcome};
pub use daemon::{DaemonOptions, serve};
pub use processes::ProcessInfo;
