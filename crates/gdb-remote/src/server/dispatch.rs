//! Every packet that the server knows, and who handles it.

use std::os::fd::AsFd;

use super::reply::{Outcome, ok, reply, unsupported};
use super::session::Session;
use crate::codec::{Fields, parse_hex_bytes};

/// Names that run straight into a number.
const UNDELIMITED: [&str; 4] = ["qRegisterInfo", "qThreadStopInfo", "_M", "_m"];

/// A packet's name, and what follows it and its separator.
fn split(packet: &[u8]) -> (&[u8], &[u8]) {
    if let Some(name) = UNDELIMITED.iter().find(|name| packet.starts_with(name.as_bytes())) {
        return packet.split_at(name.len());
    }
    if !matches!(packet.first(), Some(b'q' | b'Q' | b'v' | b'j')) {
        return packet.split_at(packet.len().min(1));
    }
    match packet.iter().position(|byte| b":;,".contains(byte)) {
        Some(end) => (&packet[..end], &packet[end + 1..]),
        None => (packet, &[]),
    }
}

impl Session<'_> {
    pub(super) fn dispatch(&mut self, packet: &[u8]) -> Outcome {
        let (name, rest) = split(packet);
        let fields = Fields::new(rest);
        match str::from_utf8(name).unwrap_or_default() {
            "qC" | "qfThreadInfo" | "vCont" | "vCont?" if self.is_withheld(name) => unsupported(),

            "qSupported" => self.negotiate(rest),
            "QStartNoAckMode" => self.stop_acks(),
            "!" => self.enable(|client| &mut client.extended),
            "QEnableErrorStrings" => self.enable(|client| &mut client.error_strings),
            "QListThreadsInStopReply" => self.enable(|client| &mut client.lists_threads),
            "QThreadSuffixSupported" | "qVAttachOrWaitSupported" => ok(),
            "qEcho" => reply(packet),
            "qGDBServerVersion" => {
                reply(concat!("name:scry-server;version:", env!("CARGO_PKG_VERSION"), ";"))
            }
            "qRcmd" => self.monitor(rest),

            "vRun" => self.run_program(rest),
            "A" => self.launch_with_arguments(fields),
            "qLaunchSuccess" => self.launch_outcome(),
            "R" => self.restart(),
            "qExecAndArgs" => self.describe_command(),
            "QEnvironment" => self.set_variable(rest),
            "QEnvironmentHexEncoded" => self.set_variable(&parse_hex_bytes(rest)?),
            "QEnvironmentUnset" => self.unset_variable(rest),
            "QEnvironmentReset" => self.reset_environment(),
            "QSetWorkingDir" => self.set_directory(rest),
            "qGetWorkingDir" => self.directory(),
            "QSetSTDIN" => self.set_stream(0, rest),
            "QSetSTDOUT" => self.set_stream(1, rest),
            "QSetSTDERR" => self.set_stream(2, rest),
            "QScryRedirects" => self.set_redirects(rest),
            "QDisableRandomization" | "QSetDisableASLR" => self.set_aslr_disabled(rest),
            "QStartupWithShell" => self.set_use_shell(rest),
            // An executable has one architecture here, so there is nothing to choose.
            "QLaunchArch" => ok(),
            "I" => self.send_input(rest),

            "vAttach" => self.attach(rest),
            "vAttachName" => self.attach_by_name(rest, true, false),
            "vAttachWait" => self.attach_by_name(rest, false, true),
            "vAttachOrWait" => self.attach_by_name(rest, true, true),
            "qProcessInfo" => self.process_info(),
            "qAttached" => self.was_attached(rest),
            "D" => self.detach(rest),
            "k" if rest.is_empty() => self.kill_all(),
            "vKill" => self.kill(rest),

            "vCont?" if self.client.offers("scry+") => reply("vCont;c;C;s;S;t;r;h"),
            "vCont?" => reply("vCont;c;C;s;S;t;r"),
            "vCont" => self.resume(rest),
            "c" | "C" | "s" | "S" => self.resume_selected(name[0], fields),
            "QScryPass" => self.pass_breakpoint(rest),
            "QScryDetour" => self.note_detour(rest),
            "QScryRegisters" => self.write_listed_registers(rest),
            "QScryCall" => self.note_call(rest),
            "vCtrlC" => self.interrupt().map_err(Into::into).and_then(|()| ok()),
            "QNonStop" => self.set_non_stop(rest),
            "QPassSignals" => self.set_pass_signals(rest),
            "QProgramSignals" => self.set_program_signals(rest),
            "QCatchSyscalls" => self.set_syscall_filter(fields),
            "QThreadEvents" => self.set_thread_events(rest),
            "QThreadOptions" => self.set_thread_options(rest),
            "?" => self.stop_status(),
            "vStopped" => self.next_stop_notification(),
            "vStdio" => self.next_output_notification(),

            "H" => self.select_thread(rest),
            "T" => self.check_thread(rest),
            "qC" => reply(format!("QC{}", self.spec(self.thread()?))),
            "qfThreadInfo" => self.first_threads(),
            "qsThreadInfo" => self.more_threads(),
            "qThreadStopInfo" => self.thread_stop_info(rest),
            "jThreadsInfo" => self.threads_info(),

            "g" => self.read_registers(rest),
            "G" => self.write_registers(rest),
            "p" => self.read_register(rest),
            "P" => self.write_register(rest),
            "qRegisterInfo" => self.register_info(rest),
            "QSaveRegisterState" => self.save_registers(&packet[name.len()..]),
            "QRestoreRegisterState" => self.restore_registers(rest),

            "m" => self.read_hex(fields),
            "x" => self.read_binary(fields),
            "M" => self.write_hex(fields),
            "X" => self.write_binary(fields),
            "qCRC" => self.checksum(fields),
            "qSearch" => self.search(fields),
            "qMemoryRegionInfo" => self.region_info(rest),
            "qFileLoadAddress" => self.load_address(rest),
            "_M" => self.allocate(fields),
            "_m" => self.free(rest),

            "Z" => self.change_breakpoint(fields, true),
            "z" => self.change_breakpoint(fields, false),
            "qWatchpointSupportInfo" => self.watchpoint_support(),

            "qXfer" => self.transfer(fields),
            "qShlibInfoAddr" if cfg!(target_os = "macos") => self.dyld_info(),
            "qSymbol" => self.exchange_symbols(fields),
            "qGetTLSAddr" => self.thread_local_address(fields),

            _ => reply(self.host.answer(packet, self.connection.as_fd())?),
        }
    }

    fn is_withheld(&self, name: &[u8]) -> bool {
        self.is_disabled(String::from_utf8_lossy(name).trim_end_matches('?'))
    }
}
