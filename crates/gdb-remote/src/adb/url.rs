//! The addresses that name a device, and perhaps a place on it where a server already waits.

use scry_target_api::{Error, Result};

use super::{AdbServer, Device};
use crate::link::Address;

/// `adb://[SERIAL][:PORT]`, or one of the forms of LLDB's `remote-android` platform.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Url {
    /// The serial number, perhaps with a port after it.
    authority: String,
    socket: Option<Address>,
}

impl Url {
    /// `None` if `text` names no device. LLDB's forms do so only `on_android`, and otherwise this machine.
    pub fn parse(text: &str, on_android: bool) -> Option<Url> {
        let (scheme, rest) = text.trim().split_once("://").filter(|it| on_android || it.0 == "adb")?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let socket = match scheme {
            "adb" | "connect" | "tcp-connect" if matches!(path, "" | "/") => None,
            "unix-abstract-connect" if path.is_empty() => {
                return Some(Url { authority: String::new(), socket: Some(Address::Abstract(rest.into())) });
            }
            // The slash is part of the name, as it is for the server.
            "unix-abstract-connect" => Some(Address::Abstract(path.into())),
            "unix-connect" => Some(Address::Path(path.into())),
            _ => return None,
        };
        Some(Url { authority: authority.into(), socket })
    }

    /// The device, and where on it a server waits.
    pub fn resolve(&self, server: AdbServer) -> Result<(Device, Option<Address>)> {
        let (serial, port) = self.serial_and_port(|serial| server.has_device(serial))?;
        let address = self.socket.clone().or(port.map(|port| Address::Tcp("localhost".into(), port)));
        Ok((server.device(serial)?, address))
    }

    /// A device on the network has `HOST:PORT` for its serial number, so only the list tells the two apart.
    fn serial_and_port(&self, is_device: impl Fn(&str) -> bool) -> Result<(Option<&str>, Option<u16>)> {
        let named = |text| {
            let bare = str::strip_prefix(text, '[').and_then(|rest| rest.strip_suffix(']'));
            Some(bare.unwrap_or(text)).filter(|serial| !matches!(*serial, "" | "localhost"))
        };
        let whole = named(&self.authority);
        match self.authority.rsplit_once(':').filter(|_| !whole.is_some_and(&is_device)) {
            Some((serial, port)) if named(serial).is_none_or(&is_device) => {
                let port =
                    port.parse().map_err(|_| Error::Other(format!("{port:?} is not a port number.")))?;
                Ok((named(serial), Some(port)))
            }
            _ => Ok((whole, None)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_told_from_the_end_of_a_serial_number() {
        let devices = ["R58M", "10.0.0.7:5555", "[::1]:5555"];
        for (text, serial, port) in [
            ("adb://", None, None),
            ("adb://:99", None, Some(99)),
            ("connect://localhost:99", None, Some(99)),
            ("adb://R58M/", Some("R58M"), None),
            ("adb://R58M:99", Some("R58M"), Some(99)),
            ("adb://10.0.0.7:5555", Some("10.0.0.7:5555"), None),
            ("adb://10.0.0.7:5555:99", Some("10.0.0.7:5555"), Some(99)),
            ("adb://[10.0.0.7:5555]:99", Some("10.0.0.7:5555"), Some(99)),
            ("adb://[::1]:5555", Some("[::1]:5555"), None),
            ("adb://10.0.0.8:5555", Some("10.0.0.8:5555"), None),
        ] {
            let url = Url::parse(text, true).unwrap();
            assert_eq!(url.serial_and_port(|it| devices.contains(&it)).unwrap(), (serial, port), "{text}");
        }
        assert!(Url::parse("adb://R58M:x", false).unwrap().serial_and_port(|it| it == "R58M").is_err());
    }

    #[test]
    fn a_socket_is_the_devices_only_once_android_is_selected() {
        let text = "unix-abstract-connect://R58M/app/debug.sock";
        assert_eq!(Url::parse(text, false), None);
        assert_eq!(Url::parse(text, true).unwrap().socket, Some(Address::Abstract("/app/debug.sock".into())));
    }
}
