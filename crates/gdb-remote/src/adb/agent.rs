//! `scry-server` on a device: putting it there, and starting it as adb's user or as an app.
//!
//! Every server talks on its standard streams. It opens no socket, so no other app can reach it.

use std::fs;
use std::path::{Path, PathBuf};

use scry_target_api::{Error, Progress, Result, Task};

use super::shell::quote;
use super::{Complaints, Device};
use crate::client::files::task_name;
use crate::link::Link;
use crate::platform::ProcessInfo;

const SERVER: &str = "scry-server";
/// An app's user id is that of its Android user times this, plus a number of its own.
const IDS_PER_USER: u32 = 100_000;
/// The folder of an app that Android clears when the app is updated, and never backs up.
const APP_FOLDER: &str = "code_cache";

/// Where the server comes from, and where it goes.
pub struct AgentOptions<'a> {
    /// The server's file, or a folder that holds `scry-server-ARCHITECTURE`.
    pub server: &'a Path,
    /// The device's folder for the server and for programs.
    pub directory: &'a str,
    /// Who hears how far the copying is.
    pub progress: Option<&'a dyn Progress>,
}

/// A device that has the server.
#[derive(Debug)]
pub struct Agent {
    device: Device,
    /// Quoted for the shell.
    directory: String,
    /// The server's file name, which holds a digest of its contents.
    name: String,
    /// The user that adb's commands run as: the shell user, or root after `adb root`.
    user: u32,
}

/// The architecture of an Android ABI or of a kernel's machine, as Rust names it.
fn architecture(abi: &str) -> &str {
    match abi {
        "arm64-v8a" => "aarch64",
        "i386" | "i686" => "x86",
        _ if abi.starts_with("arm") => "arm",
        _ => abi,
    }
}

fn find_server(place: &Path, architecture: &str) -> Result<PathBuf> {
    if !place.is_dir() {
        return Ok(place.to_owned());
    }
    let named = place.join(format!("{SERVER}-{architecture}"));
    let native = (architecture == std::env::consts::ARCH).then(|| place.join(SERVER));
    [named.clone()].into_iter().chain(native).find(|path| path.is_file()).ok_or_else(|| {
        Error::Other(format!(
            "The device needs a {SERVER} for {architecture}, and {} does not exist.\n\
             Build one as docs/android.md says, and put it there or name it with \"set android server\".",
            named.display()
        ))
    })
}

impl Device {
    /// Runs a command that is not expected to fail. `what` says what it does.
    fn insist(&self, what: &str, command: &str) -> Result<String> {
        self.run(command)?
            .map_err(|why| Error::Other(format!("Cannot {what} on the device {}: {why}", self.serial())))
    }
}

impl Agent {
    /// Copies the server for the device's architecture there, unless it is there already.
    pub fn install(device: Device, options: &AgentOptions<'_>) -> Result<Agent> {
        // Other Linux devices speak adb too, and have no properties.
        let facts = device.insist("find the architecture", "id -u; getprop ro.product.cpu.abi; uname -m")?;
        let mut words = facts.split(' ');
        let (user, abi) = (words.next().and_then(|user| user.parse().ok()), words.next());
        let is_plain =
            |abi: &&str| abi.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let (user, abi) = user.zip(abi.filter(is_plain)).ok_or_else(|| {
            Error::Other(format!("The device gives {facts:?} for its user and its architecture."))
        })?;
        let local = find_server(options.server, architecture(abi))?;
        let contents =
            fs::read(&local).map_err(|source| Error::Os { context: local.display().to_string(), source })?;
        let name = format!(".{SERVER}-{:x}", md5::compute(&contents));
        let directory = quote(options.directory)?;

        let check = format!(
            "mkdir -p {directory} && cd {directory} && if [ -x {name} ]; then echo kept; else rm -f .{SERVER}-*; fi"
        );
        if device.insist(&format!("use {}", options.directory), &check)? != "kept" {
            let task =
                Task::start(options.progress, task_name("Sending", &local), Some(contents.len() as u64));
            // It gets its name only once it is whole, and the other name is ours alone.
            let partial = format!(".incoming-{}", std::process::id());
            device.push(&contents, &format!("{}/{partial}", options.directory), &task)?;
            device.insist("install the server", &format!("cd {directory} && mv -f {partial} {name}"))?;
        }
        Ok(Agent { device, directory, name, user })
    }

    /// The device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Starts a platform daemon for the one client that has the link.
    pub fn start_platform(&self) -> Result<(Link, Complaints)> {
        self.device.spawn(&format!("cd {} && exec ./{} platform --listen -", self.directory, self.name))
    }

    /// Starts a debug server whose programs run in `directory`.
    pub fn start_debug_server(&self, directory: &Path) -> Result<(Link, Complaints)> {
        let Agent { directory: home, name, .. } = self;
        let directory = quote(&directory.to_string_lossy())?;
        self.device.spawn(&format!("cd {home} && s=$PWD/{name} && cd {directory} && exec \"$s\" gdbserver -"))
    }

    /// Starts a debug server that may attach to `process`. For an app, it runs as that app.
    pub fn start_debug_server_for(&self, process: &ProcessInfo) -> Result<(Link, Complaints)> {
        let [owner, _] = process.users;
        if self.user == 0 || self.user == owner {
            return self.start_debug_server(Path::new("."));
        }
        let package = package_of(process).ok_or_else(|| {
            Error::Other(format!(
                "Process {} belongs to user {owner}, and is not an app.\n\
                 To debug it, run \"adb root\" and connect again.",
                process.pid
            ))
        })?;
        let run_as = match owner / IDS_PER_USER {
            0 => format!("run-as {}", quote(&package)?),
            user => format!("run-as {} --user {user}", quote(&package)?),
        };
        // SELinux lets an app run only its own files. `run-as` starts in the app's folder.
        let Agent { directory, name, .. } = self;
        let copy = format!("{APP_FOLDER}/{name}");
        let receive = quote(&format!(
            "[ -x {copy} ] || {{ mkdir -p {APP_FOLDER} && rm -f {APP_FOLDER}/.{SERVER}-* && \
             cat > {copy}.$$ && chmod 700 {copy}.$$ && mv -f {copy}.$$ {copy}; }}"
        ))?;
        let copied = self
            .device
            .run(&format!("cd {directory} && cat {name} 2>/dev/null | {run_as} sh -c {receive}"))?;
        copied.map_err(|why| {
            Error::Other(match why.contains("not debuggable") {
                true => format!(
                    "The app {package} is not debuggable.\n\
                     Install a debug build of it (android:debuggable=\"true\"), or run \"adb root\" and connect again."
                ),
                false => format!(
                    "Cannot act as the app {package}: {why}\n\
                     If the device allows it, run \"adb root\" and connect again."
                ),
            })
        })?;
        self.device.spawn(&format!("exec {run_as} ./{copy} gdbserver -"))
    }
}

/// An app's process is named `PACKAGE` or `PACKAGE:SUFFIX`.
fn package_of(process: &ProcessInfo) -> Option<String> {
    let package = process.arguments.first()?.to_str()?.split(':').next()?;
    let is_package = package.contains('.')
        && package.starts_with(|c: char| c.is_ascii_alphabetic())
        && package.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '_'));
    is_package.then(|| package.to_owned())
}
