//! Where a peer is, in any of GDB's and LLDB's spellings.

use std::path::PathBuf;
use std::str::FromStr;
use std::{fmt, io};

/// Where to connect or to listen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// `HOST:PORT` or `[IPV6]:PORT`, perhaps after `tcp:` or `connect://`. `:PORT` and `PORT` mean
    /// loopback, and the host `*` every interface.
    Tcp(String, u16),
    /// A Unix socket or a serial device: a path, perhaps after `unix:` or `unix-connect://`.
    Path(PathBuf),
    /// An abstract Unix socket: `@NAME`, `unix-abstract://NAME` or `unix-abstract-connect://NAME`.
    Abstract(String),
    /// `| COMMAND`: the standard streams of a shell command.
    Command(String),
    /// `-` or `stdio`: this process's standard streams.
    Stdio,
}

fn after_any<'a>(text: &'a str, prefixes: &[&str]) -> Option<&'a str> {
    prefixes.iter().find_map(|prefix| text.strip_prefix(prefix))
}

impl FromStr for Address {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        let text = text.trim();
        if matches!(text, "-" | "stdio") {
            return Ok(Address::Stdio);
        }
        if let Some(command) = text.strip_prefix('|') {
            return Ok(Address::Command(command.trim().to_owned()));
        }
        if let Some(name) = after_any(text, &["@", "unix-abstract://", "unix-abstract-connect://"]) {
            return Ok(Address::Abstract(name.to_owned()));
        }
        if let Some(path) = after_any(text, &["unix://", "unix-connect://", "serial://", "unix:"]) {
            return Ok(Address::Path(path.into()));
        }
        let bare_port = text.bytes().all(|byte| byte.is_ascii_digit());
        if text.starts_with(['/', '.']) || !(text.contains(':') || bare_port) {
            return Ok(Address::Path(text.into()));
        }
        let schemes = ["connect://", "tcp-connect://", "listen://", "tcp://", "tcp:", "tcp4:", "tcp6:"];
        let endpoint = after_any(text, &schemes).unwrap_or(text).trim_end_matches('/');
        let (host, port) = endpoint.rsplit_once(':').unwrap_or(("", endpoint));
        let host = match host.trim_start_matches('[').trim_end_matches(']') {
            "" if text.starts_with("tcp6:") => "::1",
            "" => "127.0.0.1",
            "*" => "0.0.0.0",
            host => host,
        };
        match port.parse() {
            Ok(port) if !host.contains('/') => Ok(Address::Tcp(host.to_owned(), port)),
            _ => Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("{text:?} is not an address: use HOST:PORT, or the path of a socket or device"),
            )),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Address::Tcp(host, port) => write!(f, "{host}:{port}"),
            Address::Path(path) => path.display().fmt(f),
            Address::Abstract(name) => write!(f, "@{name}"),
            Address::Command(command) => write!(f, "| {command}"),
            Address::Stdio => f.write_str("stdio"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_understood() {
        let tcp = |host: &str| Address::Tcp(host.to_owned(), 99);
        for (text, address) in [
            (":99", tcp("127.0.0.1")),
            ("99", tcp("127.0.0.1")),
            ("*:99", tcp("0.0.0.0")),
            ("tcp6:[::1]:99", tcp("::1")),
            ("connect://board:99", tcp("board")),
            ("/dev/ttyS0", Address::Path("/dev/ttyS0".into())),
            ("unix-connect:///tmp/a:b", Address::Path("/tmp/a:b".into())),
            ("unix-abstract-connect://name", Address::Abstract("name".into())),
            ("| ssh board stub -", Address::Command("ssh board stub -".into())),
            ("stdio", Address::Stdio),
        ] {
            assert_eq!(text.parse::<Address>().unwrap(), address);
            assert_eq!(address.to_string().parse::<Address>().unwrap(), address);
        }
        for text in ["", "board:", "board:65536", "ftp://board:21"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
