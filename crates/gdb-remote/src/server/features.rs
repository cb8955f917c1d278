//! Who the client is, and what it and the server agree on.

use super::Dialect;
use super::reply::{Outcome, Reply, ok, reply};
use super::session::Session;
use super::target::Interests;
use crate::codec::{Malformed, SignalNumbering};

/// The size of packet that we ask clients to keep to.
pub(super) const PACKET_SIZE: usize = 0x20000;

const FOR_BOTH: &[&str] = &[
    "QStartNoAckMode+",
    "QNonStop+",
    "QPassSignals+",
    "qXfer:features:read+",
    "qXfer:auxv:read+",
    "qXfer:libraries-svr4:read+",
    "qXfer:siginfo:read+",
];
const FOR_LLDB: &[&str] =
    &["qEcho+", "native-signals+", "QThreadSuffixSupported+", "QListThreadsInStopReply+"];
const FOR_GDB: &[&str] = &[
    "QProgramSignals+",
    "QCatchSyscalls+",
    "QThreadEvents+",
    "QThreadOptions=3",
    "QStartupWithShell+",
    "QDisableRandomization+",
    "QEnvironmentHexEncoded+",
    "QEnvironmentReset+",
    "QEnvironmentUnset+",
    "QSetWorkingDir+",
    "qXfer:siginfo:write+",
    "qXfer:exec-file:read+",
    "qXfer:threads:read+",
    "qXfer:osdata:read+",
    "augmented-libraries-svr4-read+",
    "ConditionalBreakpoints+",
    "binary-upload+",
    "multiprocess+",
    "swbreak+",
    "hwbreak+",
    "vContSupported+",
];
/// Features that are on only if the client offers them too.
const MUTUAL_WITH_LLDB: &[&str] = &["multiprocess+", "fork-events+", "vfork-events+"];
const MUTUAL_WITH_GDB: &[&str] = &[
    "fork-events+",
    "vfork-events+",
    "exec-events+",
    "no-resumed+",
    "error-message+",
    "single-inf-arg+",
    "scry+",
];

pub(super) struct Client {
    pub(super) dialect: Dialect,
    pub(super) has_spoken: bool,
    /// The entries of its `qSupported`.
    offered: Vec<String>,
    pub(super) extended: bool,
    pub(super) non_stop: bool,
    pub(super) error_strings: bool,
    pub(super) lists_threads: bool,
}

impl Client {
    pub(super) fn new(dialect: Dialect) -> Client {
        Client {
            dialect,
            has_spoken: false,
            offered: Vec::new(),
            extended: false,
            non_stop: false,
            error_strings: false,
            lists_threads: false,
        }
    }

    /// Tells the dialects apart by how a conversation opens.
    pub(super) fn recognize(&mut self, packet: &[u8]) {
        if !std::mem::replace(&mut self.has_spoken, true) {
            if packet == b"QStartNoAckMode" {
                self.dialect = Dialect::Lldb;
            } else if packet.starts_with(b"qSupported:") {
                self.dialect = Dialect::Gdb;
            }
        }
    }

    pub(super) fn offers(&self, feature: &str) -> bool {
        self.offered.iter().any(|offered| offered == feature)
    }

    /// A GDB built without XML reads no register description, and assumes the architecture's basic one.
    pub(super) fn reads_descriptions(&self) -> bool {
        self.dialect == Dialect::Lldb || self.offered.iter().any(|it| it.starts_with("xmlRegisters="))
    }

    pub(super) fn signals(&self) -> SignalNumbering {
        match self.dialect {
            Dialect::Gdb => SignalNumbering::Gdb,
            Dialect::Lldb if cfg!(target_os = "macos") => SignalNumbering::Darwin,
            Dialect::Lldb => SignalNumbering::Linux,
        }
    }
}

/// The `0` or `1` of a packet that turns something off or on.
pub(super) fn parse_switch(text: &[u8]) -> Result<bool, Malformed> {
    match text {
        b"0" => Ok(false),
        b"1" => Ok(true),
        _ => Err(Malformed("0 or 1")),
    }
}

impl Session<'_> {
    /// `qSupported`
    pub(super) fn negotiate(&mut self, offer: &[u8]) -> Outcome {
        let client = &mut self.client;
        client.offered = String::from_utf8_lossy(offer).split(';').map(str::to_owned).collect();
        if client.offers("qRelocInsn+") || client.offers("scry+") {
            client.dialect = Dialect::Gdb;
        } else if client.offered.iter().any(|it| it.starts_with("xmlRegisters=i386,arm,mips")) {
            client.dialect = Dialect::Lldb;
        }
        let (own, mutual) = match client.dialect {
            Dialect::Gdb => (FOR_GDB, MUTUAL_WITH_GDB),
            Dialect::Lldb => (FOR_LLDB, MUTUAL_WITH_LLDB),
        };
        // A child can only be named in the multiprocess form.
        if !client.offers("multiprocess+") {
            client.offered.retain(|feature| !feature.ends_with("fork-events+"));
        }
        let interests = &mut self.target.interests;
        *interests = Interests {
            forks: client.offers("fork-events+"),
            vforks: client.offers("vfork-events+"),
            ..*interests
        };
        let agreed = mutual.iter().filter(|feature| client.offers(feature));
        let features: Vec<&str> = FOR_BOTH.iter().chain(own).chain(agreed).copied().collect();
        reply(format!("PacketSize={PACKET_SIZE:x};{}", features.join(";")))
    }

    /// `QStartNoAckMode`
    pub(super) fn stop_acks(&mut self) -> Outcome {
        self.connection.queue(b"OK");
        self.connection.stop_acks();
        Ok(Reply::Later)
    }

    /// A packet that turns on one of the client's settings.
    pub(super) fn enable(&mut self, setting: fn(&mut Client) -> &mut bool) -> Outcome {
        *setting(&mut self.client) = true;
        ok()
    }
}
