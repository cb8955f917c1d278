//! The handshake, and what it tells of the stub.

use std::collections::HashSet;

use scry_target_api::{Os, Result};

use super::channel::Channel;
use crate::codec::{MAX_PAYLOAD, SignalNumbering, parse_hex};

/// lldb-server overlooks the first entry, so that is one which it does not need.
const OFFER: &str = "qSupported:xmlRegisters=i386;multiprocess+;swbreak+;hwbreak+;fork-events+;vfork-events+;\
                     exec-events+;vContSupported+;no-resumed+;error-message+;binary-upload+;scry+";
/// Room for the longest request that is never split.
const MIN_PACKET_SIZE: usize = 64;

/// The family that a stub belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    /// gdbserver, and every stub that is not known to be something else.
    Gdb,
    Lldb,
    /// GDB's dialect with LLDB's additions.
    Scry,
}

pub(super) struct Features {
    pub(super) dialect: Dialect,
    pub(super) signals: SignalNumbering,
    pub(super) multiprocess: bool,
    /// The stub is `winedbg --gdb`.
    pub(super) is_wine: bool,
    /// The stub is Apple's debugserver.
    pub(super) is_debugserver: bool,
    announced: HashSet<String>,
    /// The letters of the actions that `vCont` takes.
    resume_actions: Vec<u8>,
    /// Packets that got the empty reply, and are not sent again.
    declined: HashSet<&'static str>,
}

impl Features {
    /// Also returns the reply to `?`, which shares a round trip with the last question.
    pub(super) fn negotiate(channel: &mut Channel, extended: bool) -> Result<(Features, Vec<u8>)> {
        let reply = String::from_utf8_lossy(&channel.request(OFFER)?).into_owned();
        let announced: HashSet<_> =
            reply.split(';').filter_map(|entry| entry.strip_suffix('+')).map(str::to_owned).collect();
        let size = reply.split(';').find_map(|entry| entry.strip_prefix("PacketSize="));
        if let Some(Ok(size)) = size.map(|size| parse_hex::<usize>(size.as_bytes())) {
            // Some stubs count the frame and a terminator too.
            channel.packet_size = size.saturating_sub(5).clamp(MIN_PACKET_SIZE, MAX_PAYLOAD / 4);
        }
        // Like lldb-server it knows `qEcho`, but it offers nothing that ELF needs.
        let is_debugserver = announced.contains("qEcho")
            && !announced.contains("qXfer:auxv:read")
            && super::darwin::is_apple(&channel.request("qHostInfo")?);
        if announced.contains("QStartNoAckMode") || is_debugserver {
            channel.stop_acks()?;
        }
        // No other stub lists libraries and names no packet size.
        let is_wine = size.is_none() && announced.contains("qXfer:libraries:read");
        if is_wine {
            super::windows::prepare_wine(channel)?;
        }
        let native_signals = announced.contains("native-signals") || is_debugserver;
        let dialect = match (announced.contains("scry"), native_signals) {
            (true, _) => Dialect::Scry,
            (false, true) => Dialect::Lldb,
            (false, false) => Dialect::Gdb,
        };
        if dialect == Dialect::Lldb {
            channel.post("QListThreadsInStopReply")?;
            channel.post("QEnableErrorStrings")?;
        }
        if extended {
            channel.post(if is_debugserver { super::darwin::LEAVE_FAULTS } else { "!" })?;
        }
        channel.anticipate("vCont?")?;
        let status = channel.request_stop("?")?;
        let actions = channel.request("vCont?")?;
        let actions = actions.strip_prefix(b"vCont").unwrap_or_default().split(|&byte| byte == b';');
        let features = Features {
            dialect,
            signals: match native_signals {
                true if is_debugserver => SignalNumbering::Darwin,
                true => SignalNumbering::Linux,
                false => SignalNumbering::Gdb,
            },
            multiprocess: announced.contains("multiprocess"),
            is_wine,
            is_debugserver,
            announced,
            resume_actions: actions.filter_map(|action| action.first().copied()).collect(),
            declined: HashSet::new(),
        };
        Ok((features, status))
    }

    /// The system that the stub's features give away.
    pub(super) fn os(&self) -> Os {
        match self.has("qXfer:auxv:read") {
            true => Os::Linux,
            false if self.is_wine => Os::Windows,
            false if self.is_debugserver => Os::Darwin,
            false => Os::Unknown,
        }
    }

    /// Whether `qSupported` named this feature.
    pub(super) fn has(&self, feature: &str) -> bool {
        self.announced.contains(feature)
    }

    /// Whether `vCont` takes the action with this letter.
    pub(super) fn resumes_with(&self, action: u8) -> bool {
        self.resume_actions.contains(&action)
    }

    /// The reply to a request that stubs need not know, or `None` if this one does not know `name`.
    pub(super) fn try_request(
        &mut self,
        channel: &mut Channel,
        name: &'static str,
        arguments: impl AsRef<[u8]>,
    ) -> Result<Option<Vec<u8>>> {
        if self.declines(name) {
            return Ok(None);
        }
        let reply = channel.request([name.as_bytes(), arguments.as_ref()].concat())?;
        if reply.is_empty() {
            self.declined.insert(name);
        }
        Ok(Some(reply).filter(|reply| !reply.is_empty()))
    }

    pub(super) fn declines(&self, name: &str) -> bool {
        self.declined.contains(name)
    }
}
