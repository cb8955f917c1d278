//! The client of a platform daemon: `scry-server platform` or `lldb-server platform`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use scry_target_api::{Error, Pid, Result};

use super::ProcessInfo;
use crate::client::RemoteFiles;
use crate::client::channel::{Channel, accepted, error_text};
use crate::codec::{
    Fields, Malformed, encode_text, parse_decimal, parse_hex_bytes, parse_hex_path, value_of,
};
use crate::link::{Address, Link};
use crate::{PacketLog, host_io};

/// Both daemons take packets of this size, and neither is asked.
const PACKET_SIZE: usize = 64 << 10;
/// Linux has no more process ids.
const MAX_PROCESSES: usize = 1 << 22;
/// How long a shell command may run.
const SHELL_TIME: Duration = Duration::from_secs(60);

/// A connection to a platform daemon.
pub struct PlatformClient {
    channel: Channel,
    address: Address,
    host_info: Vec<u8>,
}

/// What a shell command did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShellOutcome {
    /// Its output and its errors.
    pub output: Vec<u8>,
    /// Its exit code, unless a signal ended it.
    pub code: i32,
    /// That signal, or 0.
    pub signal: u8,
}

impl PlatformClient {
    /// Greets the daemon that `link` has reached at `address`.
    pub fn connect(
        link: Link,
        address: Address,
        timeout: Option<Duration>,
        log: Option<PacketLog>,
    ) -> Result<Self> {
        let mut channel = Channel::new(link, timeout, log);
        channel.packet_size = PACKET_SIZE;
        channel.stop_acks()?;
        channel.post("QEnableErrorStrings")?;
        let host_info = accepted(channel.request("qHostInfo")?, "the platform protocol")?;
        Ok(Self { channel, address, host_info })
    }

    /// Changes the timeout and the log that it was connected with.
    pub fn configure(&mut self, timeout: Option<Duration>, log: Option<PacketLog>) {
        self.channel.configure(timeout, log);
    }

    /// Where the daemon is.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// A text in the daemon's description of its machine: `triple`, `hostname`, `os_build` or `os_kernel`.
    pub fn host_text(&self, key: &str) -> Option<String> {
        let value = value_of(&self.host_info, key)?;
        Some(String::from_utf8_lossy(&parse_hex_bytes(value).ok()?).into_owned())
    }

    /// The files of the daemon's machine.
    pub fn files(&mut self) -> RemoteFiles<'_> {
        RemoteFiles(&mut self.channel)
    }

    /// Where relative paths start, and where programs run.
    pub fn working_directory(&mut self) -> Result<PathBuf> {
        Ok(parse_hex_path(&accepted(self.channel.request("qGetWorkingDir")?, "a working directory")?)?)
    }

    /// Changes [`PlatformClient::working_directory`].
    pub fn set_working_directory(&mut self, path: &Path) -> Result<()> {
        self.channel.command(format!("QSetWorkingDir:{}", encode_text(path)), "that working directory")
    }

    /// Copies a file to the working directory, unless it is there already, and returns its path there.
    pub fn install(&mut self, local: &Path) -> Result<PathBuf> {
        let remote = self.working_directory()?.join(local.file_name().unwrap_or_default());
        let theirs = self.channel.request(format!("vFile:MD5:{}", encode_text(&remote)))?;
        // The daemon may be on this machine, and the two files one.
        if !host_io::md5_of(local).is_ok_and(|ours| host_io::md5_reply(ours).as_bytes() == theirs) {
            self.files().put(local, &remote)?;
        }
        Ok(remote)
    }

    /// Makes a directory and its parents.
    pub fn make_directory(&mut self, path: &Path) -> Result<()> {
        let request = format!("qPlatform_mkdir:{:08x},{}", 0o755, encode_text(path));
        let reply = accepted(self.channel.request(request)?, "making directories")?;
        match Fields::new(&reply[1..]).hex(b',')? {
            0 => Ok(()),
            errno => Err(Error::Os {
                context: path.display().to_string(),
                source: std::io::Error::from_raw_os_error(errno),
            }),
        }
    }

    /// The processes of the daemon's user, or of every user.
    pub fn processes(&mut self, all_users: bool) -> Result<Vec<ProcessInfo>> {
        let mut found = Vec::new();
        let mut replies =
            vec![self.channel.request(format!("qfProcessInfo:all_users:{};", u8::from(all_users)))?];
        while found.len() < MAX_PROCESSES {
            for reply in replies {
                if error_text(&reply).is_some() {
                    return Ok(found);
                }
                found.push(ProcessInfo::parse(&accepted(reply, "listing processes")?)?);
            }
            replies = self.channel.requests(&["qsProcessInfo"; 32])?;
        }
        Err(Error::Other(format!("The server lists over {MAX_PROCESSES} processes.")))
    }

    /// One process.
    pub fn process(&mut self, pid: Pid) -> Result<ProcessInfo> {
        match self.channel.request(format!("qProcessInfoPID:{pid}"))? {
            reply if error_text(&reply).is_some() => Err(Error::Other(format!("There is no process {pid}."))),
            reply => Ok(ProcessInfo::parse(&reply)?),
        }
    }

    /// Runs a command in the daemon's shell, for up to a minute.
    pub fn shell(&mut self, command: &str) -> Result<ShellOutcome> {
        let timeout = self.channel.timeout();
        self.channel.set_timeout(timeout.map(|timeout| timeout.saturating_add(SHELL_TIME)));
        let reply = self.channel.request(format!(
            "qPlatform_shell:{},{:x}",
            encode_text(command),
            SHELL_TIME.as_secs()
        ));
        self.channel.set_timeout(timeout);
        let reply = accepted(reply?, "the command")?;
        let mut fields = Fields::new(reply.strip_prefix(b"F,").ok_or(Malformed("a command's outcome"))?);
        let code = fields.hex::<u32>(b',')? as i32;
        if fields.is_empty() {
            return Err(Error::Other("The server could not run the command.".into()));
        }
        Ok(ShellOutcome { code, signal: fields.hex(b',')?, output: fields.rest().to_vec() })
    }

    /// Has the daemon start a debug server, and returns where that waits.
    pub fn launch_debug_server(&mut self) -> Result<Address> {
        let reply =
            accepted(self.channel.request("qLaunchGDBServer;host:localhost;")?, "starting a debug server")?;
        let get = |key: &str| value_of(&reply, key);
        Ok(match (&self.address, get("socket_name").map(parse_hex_path).transpose()?) {
            (Address::Tcp(host, _), _) => {
                Address::Tcp(host.clone(), parse_decimal(get("port").unwrap_or_default())?)
            }
            (Address::Abstract(_), Some(name)) => Address::Abstract(name.to_string_lossy().into_owned()),
            (Address::Path(_), Some(path)) => Address::Path(path),
            _ => return Err(Malformed("a debug server's address").into()),
        })
    }
}
