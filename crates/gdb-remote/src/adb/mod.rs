//! Android devices, reached through the adb server of this machine.
//!
//! Each connection to that server becomes one stream to one service of one device: a shell command, a
//! file transfer or a socket. So no port is forwarded, and whatever Scry started ends with its stream.

mod agent;
mod host;
mod push;
mod shell;
mod stream;
mod url;

pub use agent::{Agent, AgentOptions};
pub use host::{AdbServer, Device};
pub use shell::Complaints;
pub use url::Url;

/// What a device or the adb server said, as one line that is safe on a terminal.
fn printable(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}
