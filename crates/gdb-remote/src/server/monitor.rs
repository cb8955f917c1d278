//! `qRcmd`: the user's `monitor` commands.

use super::reply::{Code, Outcome, ok};
use super::session::Session;
use crate::codec::{StopReply, parse_hex_bytes};

const HELP: &str = "\
The following monitor commands are supported:
  set debug on|off, set remote-debug on|off
    Log every packet, on the server's side
  exit
    Kill launched programs, release attached ones, and end the server
";

impl Session<'_> {
    pub(super) fn monitor(&mut self, command: &[u8]) -> Outcome {
        let command = String::from_utf8_lossy(&parse_hex_bytes(command)?).into_owned();
        match command.split_whitespace().collect::<Vec<_>>()[..] {
            ["help"] => self.print(HELP),
            ["exit"] => self.quitting = true,
            ["set", topic @ ("debug" | "remote-debug"), switch @ ("0" | "off" | "1" | "on")] => {
                let enabled = matches!(switch, "1" | "on");
                self.log_packets(enabled);
                let subject = if topic == "debug" { "Debug" } else { "Protocol debug" };
                self.print(&format!("{subject} output {}.\n", if enabled { "enabled" } else { "disabled" }));
            }
            _ => {
                self.print(&format!("Unknown monitor command.\n\n{HELP}"));
                return Err(Code::General.because("Protocol error: unknown monitor command"));
            }
        }
        ok()
    }

    fn print(&mut self, text: &str) {
        self.connection.queue(StopReply::Output(text.into()).to_string().as_bytes());
    }
}
