//! The actions of `vCont`.

use std::fmt;

use scry_target_api::LoadAddress;

use super::{Fields, Malformed, ThreadSpec, parse_hex};

/// What threads are to do. Signals are numbers of the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResumeKind {
    /// `c`, or `C` with a signal.
    Continue(Option<u8>),
    /// `s`, or `S` with a signal.
    Step(Option<u8>),
    /// `h`, Scry's own: a step with asynchronous signals left pending.
    StepHoldingSignals,
    /// `r`: step once, and on while the pc is from the first address up to the second.
    Range(LoadAddress, LoadAddress),
    /// `t`, in non-stop mode.
    Stop,
}

/// One action. A thread takes the first that matches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResumeAction {
    /// What to do.
    pub kind: ResumeKind,
    /// Who does it. `None` is every thread.
    pub threads: Option<ThreadSpec>,
}

impl ResumeAction {
    /// Reads what follows `vCont;`.
    pub fn parse_list(text: &[u8]) -> Result<Vec<Self>, Malformed> {
        text.split(|&byte| byte == b';').map(Self::parse).collect()
    }

    /// The whole `vCont` packet for `actions`.
    pub fn packet(actions: &[Self]) -> String {
        actions.iter().fold("vCont".to_owned(), |packet, action| packet + ";" + &action.to_string())
    }

    fn parse(text: &[u8]) -> Result<Self, Malformed> {
        let mut fields = Fields::new(text);
        let kind = match fields.until(b':') {
            b"c" => ResumeKind::Continue(None),
            b"s" => ResumeKind::Step(None),
            b"h" => ResumeKind::StepHoldingSignals,
            b"t" => ResumeKind::Stop,
            [b'C', signal @ ..] => ResumeKind::Continue(Some(parse_hex(signal)?)),
            [b'S', signal @ ..] => ResumeKind::Step(Some(parse_hex(signal)?)),
            [b'r', range @ ..] => {
                let mut range = Fields::new(range);
                ResumeKind::Range(LoadAddress(range.hex(b',')?), LoadAddress(parse_hex(range.rest())?))
            }
            _ => return Err(Malformed("a vCont action")),
        };
        let threads = text.contains(&b':').then(|| ThreadSpec::parse(fields.rest())).transpose()?;
        Ok(Self { kind, threads })
    }
}

/// Without a thread, `c`, `C`, `s` and `S` are also the packets that came before `vCont`.
impl fmt::Display for ResumeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ResumeKind::Continue(None) => f.write_str("c"),
            ResumeKind::Continue(Some(signal)) => write!(f, "C{signal:02x}"),
            ResumeKind::Step(None) => f.write_str("s"),
            ResumeKind::Step(Some(signal)) => write!(f, "S{signal:02x}"),
            ResumeKind::Range(start, end) => write!(f, "r{:x},{:x}", start.0, end.0),
            ResumeKind::StepHoldingSignals => f.write_str("h"),
            ResumeKind::Stop => f.write_str("t"),
        }
    }
}

impl fmt::Display for ResumeAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.fmt(f)?;
        self.threads.map_or(Ok(()), |threads| write!(f, ":{threads}"))
    }
}
