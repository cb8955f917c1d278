//! gdbserver's and lldb-server's command lines.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::str::FromStr;

use scry_gdb_remote::link::Address;
use scry_gdb_remote::server::{Dialect, Options};
use scry_target_api::Pid;

use crate::platform::PlatformSettings;

const USAGE: &str = include_str!("usage.txt");
const VERSION: &str = concat!("scry-server ", env!("CARGO_PKG_VERSION"), "\n");
const THREAD_PACKETS: [&str; 4] = ["vCont", "Tthread", "qC", "qfThreadInfo"];

pub(crate) enum Invocation {
    Print(&'static str),
    Serve(Box<Settings>),
    Platform(PlatformSettings),
}

/// How the server and its client meet.
pub(crate) enum Transport {
    Listen(Address),
    Connect(Address),
    Inherited(RawFd),
}

pub(crate) enum Subject {
    None,
    Program(OsString, Vec<OsString>),
    Process(Pid),
    NamedProcess(PathBuf),
}

pub(crate) struct Settings {
    pub(crate) transport: Transport,
    pub(crate) subject: Subject,
    pub(crate) flags: Flags,
    pub(crate) options: Options,
}

#[derive(Default)]
pub(crate) struct Flags {
    pub(crate) once: bool,
    pub(crate) multi: bool,
    pub(crate) expand_arguments: bool,
    pub(crate) new_session: bool,
    pub(crate) log_file: Option<PathBuf>,
    /// Where to write the port.
    pub(crate) named_pipe: Option<PathBuf>,
    pub(crate) pipe: Option<RawFd>,
}

struct Words(VecDeque<OsString>);

/// An option's name, and the value that came after its `=`.
struct Flag(String, Option<String>);

impl Words {
    /// The next word, if it is an option. `--` is one too.
    fn flag(&mut self) -> Option<Flag> {
        let word = self.0.pop_front_if(|word| word.len() > 1 && word.as_encoded_bytes()[0] == b'-')?;
        let word = word.to_string_lossy();
        Some(match word.split_once('=') {
            Some((name, value)) => Flag(name.to_owned(), Some(value.to_owned())),
            None => Flag(word.into_owned(), None),
        })
    }

    /// An option's value, which is the next word if that `qualifies`.
    fn value<T: FromStr>(
        &mut self,
        Flag(name, given): Flag,
        qualifies: fn(&str) -> bool,
    ) -> Result<T, String> {
        let next = || self.0.pop_front_if(|word| word.to_str().is_some_and(qualifies))?.into_string().ok();
        let text = given.or_else(next).ok_or_else(|| format!("Missing argument value for: {name}"))?;
        text.parse().map_err(|_| format!("Invalid value for {name}: {text}"))
    }

    fn address(&mut self) -> Result<Address, String> {
        let word = self.0.pop_front().ok_or("No address was given.")?;
        word.to_string_lossy().parse().map_err(|error| format!("{error}"))
    }

    fn program(mut self) -> Subject {
        self.0.pop_front().map_or(Subject::None, |program| Subject::Program(program, self.0.into()))
    }
}

pub(crate) fn parse(words: Vec<OsString>) -> Result<Invocation, String> {
    let mut words = Words(words.into());
    if words.0.pop_front_if(|word| word == "v" || word == "version").is_some() {
        return Ok(Invocation::Print(VERSION));
    }
    if words.0.pop_front_if(|word| word == "p" || word == "platform").is_some() {
        return parse_as_platform(words);
    }
    match words.0.pop_front_if(|word| word == "g" || word == "gdbserver") {
        Some(_) => parse_as_lldb_server(words),
        None => parse_as_gdbserver(words),
    }
}

fn parse_as_gdbserver(mut words: Words) -> Result<Invocation, String> {
    let (mut flags, mut options, mut attaches) = (Flags::default(), Options::default(), false);
    let is_value = |word: &str| !word.starts_with('-') && !word.contains(':') && word != "stdio";
    while let Some(flag) = words.flag() {
        match flag.0.as_str() {
            "--" => break,
            "--help" | "-h" => return Ok(Invocation::Print(USAGE)),
            "--version" => return Ok(Invocation::Print(VERSION)),
            "--attach" => attaches = true,
            "--multi" => flags.multi = true,
            "--once" => flags.once = true,
            "--disable-randomization" => options.disable_aslr = true,
            "--no-disable-randomization" => options.disable_aslr = false,
            "--startup-with-shell" => options.use_shell = true,
            "--no-startup-with-shell" => options.use_shell = false,
            "--no-escape-args" => flags.expand_arguments = true,
            "--debug" | "--remote-debug" | "--event-loop-debug" => options.log_packets = true,
            "--debug-file" => flags.log_file = Some(words.value(flag, is_value)?),
            // The log has one format.
            "--debug-format" => drop(words.value::<String>(flag, is_value)?),
            "--disable-packet" => {
                options.disabled.extend(parse_packets(&words.value::<String>(flag, is_value)?)?)
            }
            "--wrapper" => {
                let end = words.0.iter().position(|word| word == "--").filter(|&end| end > 0);
                options.wrapper =
                    words.0.drain(..end.ok_or("--wrapper takes a command and then --")?).collect();
                words.0.pop_front();
            }
            unknown => return Err(format!("Unknown argument: {unknown}")),
        }
    }
    let address = words.address()?;
    options.stdio_is_link = address == Address::Stdio;
    let subject = if attaches | words.0.pop_front_if(|word| word == "--attach").is_some() {
        let pid = words.value(Flag("--attach".into(), None), |_| true)?;
        if let Some(extra) = words.0.front() {
            return Err(format!("Unknown argument: {}", extra.display()));
        }
        Subject::Process(Pid(pid))
    } else {
        words.program()
    };
    if matches!(subject, Subject::None) && !flags.multi {
        return Err("No program was given. To start without one, use --multi.".into());
    }
    Ok(Invocation::Serve(Box::new(Settings {
        transport: Transport::Listen(address),
        subject,
        flags,
        options,
    })))
}

fn parse_packets(list: &str) -> Result<Vec<String>, String> {
    let mut packets = Vec::new();
    for name in list.split(',') {
        match name {
            "threads" => packets.extend(THREAD_PACKETS),
            _ if name == "T" || THREAD_PACKETS.contains(&name) => packets.push(name),
            _ => return Err(format!("Don't know how to disable \"{name}\".")),
        }
    }
    Ok(packets.into_iter().map(str::to_owned).collect())
}

fn parse_as_lldb_server(mut words: Words) -> Result<Invocation, String> {
    let mut flags = Flags { once: true, ..Flags::default() };
    let mut options = Options { dialect: Dialect::Lldb, disable_aslr: false, ..Options::default() };
    let (mut descriptor, mut process, mut reverse, mut operands) =
        (None, None, false, Words(VecDeque::new()));
    let any = |_: &str| true;
    while !words.0.is_empty() {
        let Some(flag) = words.flag() else {
            operands.0.extend(words.0.pop_front());
            continue;
        };
        match flag.0.as_str() {
            "--" => operands.0.append(&mut words.0),
            "--help" | "-h" => return Ok(Invocation::Print(USAGE)),
            "--attach" | "-a" => {
                let word: String = words.value(flag, |word| !word.is_empty())?;
                let pid = word.parse().map(Pid);
                process = Some(pid.map_or_else(|_| Subject::NamedProcess(word.into()), Subject::Process));
            }
            "--fd" | "-F" => descriptor = Some(words.value(flag, any)?),
            "--named-pipe" | "-N" => flags.named_pipe = Some(words.value(flag, any)?),
            "--pipe" | "-U" => flags.pipe = Some(words.value(flag, any)?),
            "--log-file" | "-l" => flags.log_file = Some(words.value(flag, any)?),
            "--log-channels" | "-c" => options.log_packets = !words.value::<String>(flag, any)?.is_empty(),
            "--reverse-connect" | "-R" => reverse = true,
            "--setsid" | "-S" => flags.new_session = true,
            "--native-regs" | "-r" => {}
            unknown => return Err(format!("Unknown argument: {unknown}")),
        }
    }
    let transport = match descriptor {
        Some(descriptor) => Transport::Inherited(descriptor),
        None if reverse => Transport::Connect(operands.address()?),
        None => Transport::Listen(operands.address()?),
    };
    let subject = process.unwrap_or_else(|| operands.program());
    Ok(Invocation::Serve(Box::new(Settings { transport, subject, flags, options })))
}

fn parse_as_platform(mut words: Words) -> Result<Invocation, String> {
    let (mut address, mut socket_file, mut log_file) = (None, None, None);
    let (mut persistent, mut log_packets, mut lowest_port, mut highest_port) = (false, false, None, None);
    let any = |_: &str| true;
    while let Some(flag) = words.flag() {
        match flag.0.as_str() {
            "--help" | "-h" => return Ok(Invocation::Print(USAGE)),
            "--listen" | "-L" => address = Some(words.value(flag, any)?),
            "--server" => persistent = true,
            "--gdbserver-port" | "-P" => {
                lowest_port = Some(words.value(flag, any)?);
                highest_port = lowest_port;
            }
            "--min-gdbserver-port" | "-m" => lowest_port = Some(words.value(flag, any)?),
            "--max-gdbserver-port" | "-M" => highest_port = Some(words.value(flag, any)?),
            "--socket-file" | "-f" => socket_file = Some(words.value(flag, any)?),
            "--log-file" | "-l" => log_file = Some(words.value(flag, any)?),
            "--log-channels" | "-c" => log_packets = !words.value::<String>(flag, any)?.is_empty(),
            "--debug" | "--verbose" => log_packets = true,
            unknown => return Err(format!("Unknown argument: {unknown}")),
        }
    }
    if let Some(extra) = words.0.front() {
        return Err(format!("Unknown argument: {}", extra.display()));
    }
    let debug_ports = match (lowest_port, highest_port) {
        (None, None) => 0..=0,
        (Some(lowest), Some(highest)) if lowest <= highest => lowest..=highest,
        _ => return Err("A range of ports takes a minimum and a maximum, in order.".into()),
    };
    let address = address.ok_or("No address was given. Use --listen ADDRESS.")?;
    Ok(Invocation::Platform(PlatformSettings {
        address,
        persistent,
        debug_ports,
        socket_file,
        log_packets,
        log_file,
    }))
}
