//! Finding the adb server, and choosing one of its devices.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use scry_target_api::{Error, Result};

use super::printable;
use super::stream::Stream;
use crate::link::{Address, Link};

const DEFAULT_PORT: &str = "5037";
/// How long `adb start-server` may take. It waits a few seconds for devices to show up.
const START_TIME: Duration = Duration::from_secs(60);
const START_TICK: Duration = Duration::from_millis(10);

/// The daemon on this side, which holds the connections to all devices.
#[derive(Clone, Debug)]
pub struct AdbServer {
    address: Address,
    timeout: Option<Duration>,
    /// The device that is meant where none is named.
    default_serial: Option<String>,
    /// Each device's serial number and state.
    devices: Vec<(String, String)>,
}

/// A device that is ready for use.
#[derive(Clone, Debug)]
pub struct Device {
    server: AdbServer,
    serial: String,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Where `adb` itself would look for its server.
fn address_from_environment() -> Result<Address> {
    let (name, socket) =
        variable("ADB_SERVER_SOCKET").map(|socket| ("ADB_SERVER_SOCKET", socket)).unwrap_or_else(|| {
            let host = variable("ANDROID_ADB_SERVER_ADDRESS").unwrap_or_default();
            let port = variable("ANDROID_ADB_SERVER_PORT").unwrap_or(DEFAULT_PORT.into());
            ("ANDROID_ADB_SERVER_PORT", format!("tcp:{host}:{port}"))
        });
    let address = match socket.split_once(':') {
        Some(("tcp", _)) => socket.parse().ok(),
        Some(("localfilesystem" | "local", path)) => Some(Address::Path(path.into())),
        Some(("localabstract", name)) => Some(Address::Abstract(name.into())),
        _ => None,
    };
    address.ok_or_else(|| {
        let value = variable(name).unwrap_or_default();
        Error::Other(format!("{name} is {value:?}, which is not where an adb server can be."))
    })
}

impl AdbServer {
    /// Reaches the server that the environment names, starting it if need be, and lists its devices.
    pub fn connect(timeout: Option<Duration>) -> Result<AdbServer> {
        let (address, default_serial) = (address_from_environment()?, variable("ANDROID_SERIAL"));
        let mut server = AdbServer { address, timeout, default_serial, devices: Vec::new() };
        let is_absent = |error: &io::Error| {
            matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound)
        };
        let mut stream = match server.open() {
            Err(Error::Os { source, .. }) if is_absent(&source) && server.is_local() => {
                server.start()?;
                server.open()?
            }
            opened => opened?,
        };
        stream
            .request("host:devices")?
            .map_err(|why| Error::Other(format!("adb lists no devices: {why}")))?;
        let describe = |line: &[u8]| {
            let tab = line.iter().position(|&byte| byte == b'\t')?;
            Some((printable(&line[..tab]), printable(&line[tab..])))
        };
        server.devices = stream.text()?.split(|&byte| byte == b'\n').filter_map(describe).collect();
        Ok(server)
    }

    fn open(&self) -> Result<Stream> {
        match Link::connect_once(&self.address, self.timeout.unwrap_or(Duration::MAX), None) {
            Ok(link) => Ok(Stream { link, timeout: self.timeout }),
            Err(source) => {
                Err(Error::Os { context: format!("Cannot reach the adb server at {}", self.address), source })
            }
        }
    }

    fn is_local(&self) -> bool {
        !matches!(&self.address, Address::Tcp(host, _) if !["127.0.0.1", "localhost", "::1"].contains(&&**host))
    }

    /// Runs `adb start-server`, which reads the same environment.
    fn start(&self) -> Result<()> {
        let sdks = ["ANDROID_HOME", "ANDROID_SDK_ROOT"].into_iter().filter_map(variable);
        let mut programs =
            ["adb".into()].into_iter().chain(sdks.map(|sdk| Path::new(&sdk).join("platform-tools/adb")));
        let started = programs.find_map(|adb| {
            let mut command = Command::new(adb);
            // The server outlives us, and must hold neither our streams nor a place in our process group.
            command.arg("start-server").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            command.process_group(0).spawn().ok()
        });
        let failure =
            |what: &str| Error::Other(format!("No adb server is running at {}, and {what}", self.address));
        let mut adb = started.ok_or_else(|| {
            failure("adb was not found.\nInstall Android's platform tools, and put adb on PATH or set ANDROID_HOME.")
        })?;
        let deadline = Instant::now() + START_TIME;
        while matches!(adb.try_wait(), Ok(None)) && Instant::now() < deadline {
            thread::sleep(START_TICK);
        }
        let _ = adb.kill();
        match adb.wait() {
            Ok(status) if status.success() => Ok(()),
            _ => Err(failure("it would not start.  Run \"adb start-server\" to see why.")),
        }
    }

    pub(super) fn has_device(&self, serial: &str) -> bool {
        self.devices.iter().any(|device| device.0 == serial)
    }

    /// The device with this serial number, or else the one in `ANDROID_SERIAL`, or else the only one.
    pub fn device(self, serial: Option<&str>) -> Result<Device> {
        let serial = self.choose(serial).map_err(Error::Other)?.to_owned();
        Ok(Device { server: self, serial })
    }

    fn choose(&self, serial: Option<&str>) -> std::result::Result<&str, String> {
        let listing = || {
            let lines = self.devices.iter().map(|(serial, state)| match state.as_str() {
                "device" => format!("\n  adb://{serial}"),
                state => format!("\n  adb://{serial} ({state})"),
            });
            lines.collect::<String>()
        };
        let (serial, state) = match (serial.or(self.default_serial.as_deref()), &self.devices[..]) {
            (_, []) => {
                return Err("No Android device is connected.\n\
                    Plug one in with USB debugging turned on, start an emulator, or run \"adb connect HOST\"."
                    .into());
            }
            (Some(wanted), devices) => devices.iter().find(|device| device.0 == wanted).ok_or_else(|| {
                let source = if serial.is_none() { ", which ANDROID_SERIAL names" } else { "" };
                format!("There is no device {wanted:?}{source}.  The devices are:{}", listing())
            })?,
            (None, [only]) => only,
            (None, _) => {
                return Err(format!(
                    "Several devices are connected.  Name one, or set ANDROID_SERIAL:{}",
                    listing()
                ));
            }
        };
        let advice = match state.as_str() {
            "device" | "recovery" => return Ok(serial),
            "unauthorized" => {
                "has not authorised this computer.\nUnlock it, and accept \"Allow USB debugging?\"."
            }
            "offline" => {
                "is offline.\nWait until it has booted, plug it in again, or run \"adb reconnect offline\"."
            }
            "authorizing" | "connecting" => "is still connecting.  Try again in a moment.",
            state if state.starts_with("no permissions") => {
                "may not be opened by this user.\nInstall udev rules for it, join the group plugdev, and plug it in again."
            }
            state => &format!("is in the state {state:?}.  Boot it into Android."),
        };
        Err(format!("The device {serial} {advice}"))
    }
}

impl Device {
    /// What `adb devices` calls it.
    pub fn serial(&self) -> &str {
        &self.serial
    }

    /// A stream to one of its services. The inner error is the reason that the service was refused with.
    pub(super) fn open(&self, service: &str) -> Result<std::result::Result<Stream, String>> {
        let mut stream = self.server.open()?;
        stream.request(&format!("host:transport:{}", self.serial))?.map_err(|why| {
            Error::Other(format!(
                "The device {} cannot be reached: {why}.  Check \"adb devices\".",
                self.serial
            ))
        })?;
        Ok(stream.request(service)?.map(|()| stream))
    }

    /// Connects to a port or a socket of the device.
    pub fn connect(&self, address: &Address) -> Result<Link> {
        let service = match address {
            Address::Tcp(_, port) => format!("tcp:{port}"),
            Address::Abstract(name) => format!("localabstract:{name}"),
            Address::Path(path) => format!("localfilesystem:{}", path.display()),
            Address::Command(_) | Address::Stdio => return Err(Error::Unsupported("that address")),
        };
        let stream = self.open(&service)?.map_err(|why| {
            Error::Other(format!(
                "Nothing answers at {service} on the device {serial} (adb says: {why}).\n\
                 Start a server there, or have Scry start its own with \"platform connect adb://{serial}\".",
                serial = self.serial
            ))
        })?;
        Ok(stream.link)
    }
}
