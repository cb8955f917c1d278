//! The gdb-remote protocol, in GDB's dialect and in LLDB's.
//!
//! [`codec`] turns bytes into packets and packets into data, and does no I/O. A [`link::Link`] carries
//! bytes, and a [`Connection`] joins the two for either end.

#[cfg(feature = "android")]
pub mod adb;
mod build_id;
pub mod client;
pub mod codec;
mod connection;
mod host_io;
pub mod link;
pub mod platform;
pub mod server;

pub use connection::{Connection, Incoming, PacketLog};
pub use host_io::HostIo;

/// The system's shell. The static server for Linux also runs on Android, which may have no `/bin`.
fn system_shell() -> &'static str {
    if std::path::Path::new("/bin/sh").exists() { "/bin/sh" } else { "/system/bin/sh" }
}
