//! One client's conversation with the daemon.

use std::os::fd::AsFd;
use std::time::Duration;
use std::{fs, io};

use nix::errno::Errno;
use scry_target_api::Pid;

use super::daemon::Daemon;
use super::debug_servers::{self, Invitation};
use super::programs::Programs;
use super::queries::{HostQueries, split_request};
use crate::codec::{MAX_PAYLOAD, Role, encode_text, parse_decimal, parse_hex_bytes, parse_hex_path};
use crate::link::Link;
use crate::{Connection, Incoming, PacketLog};

/// How often the programs that the client started are reaped.
const REAP_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Session<'a> {
    daemon: &'a Daemon,
    connection: Connection,
    host: HostQueries,
    programs: Programs,
    /// The latest debug server. An earlier one that has no client by now never will.
    invitation: Option<Invitation>,
    error_strings: bool,
}

impl<'a> Session<'a> {
    pub(super) fn new(daemon: &'a Daemon, link: Link) -> Self {
        let mut connection = Connection::new(link, Role::Server);
        connection.set_log(daemon.options.log.map(|log| Box::new(log) as PacketLog));
        Self {
            daemon,
            connection,
            host: HostQueries::default(),
            programs: Programs::default(),
            invitation: None,
            error_strings: false,
        }
    }

    /// Answers requests until the client hangs up.
    pub(super) fn run(mut self) -> io::Result<()> {
        loop {
            let timeout = self.programs.reap().then_some(REAP_INTERVAL);
            let packet = match self.connection.receive(None, timeout) {
                Ok(Some(Incoming::Packet(packet))) => packet,
                Ok(_) => continue,
                Err(error) if error.kind() == io::ErrorKind::InvalidData => return Err(error),
                Err(_) => return Ok(()),
            };
            let reply = self.answer(&packet).unwrap_or_else(|error| self.refusal(&error));
            self.connection.queue(&reply);
            if packet == b"QStartNoAckMode" {
                self.connection.stop_acks();
            }
        }
    }

    fn refusal(&self, error: &io::Error) -> Vec<u8> {
        let number = error.raw_os_error().and_then(|number| u8::try_from(number).ok()).unwrap_or(1);
        match self.error_strings {
            true => format!("E{number:02x};{}", encode_text(error.to_string())).into(),
            false => format!("E{number:02x}").into(),
        }
    }

    fn answer(&mut self, packet: &[u8]) -> io::Result<Vec<u8>> {
        if let Some(words) = packet.strip_prefix(b"A") {
            return self.programs.launch(words, &self.host.directory()?).map(|()| "OK".into());
        }
        let (name, fields) = split_request(packet);
        let reply = match name {
            b"qSupported" => format!("PacketSize={:x};QStartNoAckMode+;qEcho+", MAX_PAYLOAD / 4),
            b"qEcho" => return Ok(packet.to_vec()),
            b"qGetWorkingDir" => encode_text(self.host.directory()?),
            b"qC" => format!("QC{:x}", self.programs.latest.ok_or(Errno::ESRCH)?.0),
            b"qQueryGDBServer" => "[]".to_owned(),
            b"qLaunchGDBServer" => {
                self.invitation = None;
                let (reply, invitation) = debug_servers::invite(self.daemon, &self.host.directory()?)?;
                self.invitation = Some(invitation);
                reply
            }
            _ if self.obey(name, fields.rest())? => "OK".to_owned(),
            _ => return self.host.answer(packet, self.connection.as_fd()),
        };
        Ok(reply.into())
    }

    /// Carries out a request that is answered with `OK`, and says whether it is one.
    fn obey(&mut self, name: &[u8], argument: &[u8]) -> io::Result<bool> {
        match name {
            // The last three matter only to a program that is debugged, whose own server is told too.
            b"QStartNoAckMode" | b"QLaunchArch" | b"QSetDisableASLR" | b"QSetDetachOnError" => {}
            b"QEnableErrorStrings" => self.error_strings = true,
            b"QSetWorkingDir" => {
                let directory = self.host.path(argument)?.canonicalize()?;
                fs::read_dir(&directory)?;
                self.host.files.directory = Some(directory);
            }
            b"QEnvironment" => self.programs.set_variable(argument),
            b"QEnvironmentHexEncoded" => self.programs.set_variable(&parse_hex_bytes(argument)?),
            b"QSetSTDIN" => self.programs.streams[0] = Some(parse_hex_path(argument)?),
            b"QSetSTDOUT" => self.programs.streams[1] = Some(parse_hex_path(argument)?),
            b"QSetSTDERR" => self.programs.streams[2] = Some(parse_hex_path(argument)?),
            b"qLaunchSuccess" => drop(self.programs.latest.ok_or(Errno::ESRCH)?),
            b"qKillSpawnedProcess" => match parse_decimal(argument)? {
                0 => self.invitation = None,
                pid => self.programs.kill(Pid(pid))?,
            },
            _ => return Ok(false),
        }
        Ok(true)
    }
}
