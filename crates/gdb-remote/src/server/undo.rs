//! What Scry's client says of its doings, so that they can be undone if the connection drops.

use super::reply::{Outcome, ok};
use super::session::Session;
use crate::codec::{parse_call, parse_detour};

impl Session<'_> {
    /// `QScryDetour`
    pub(super) fn note_detour(&mut self, text: &[u8]) -> Outcome {
        let pid = self.pid()?;
        self.target.backend.note_detour(pid, &parse_detour(text)?)?;
        ok()
    }

    /// `QScryCall`
    pub(super) fn note_call(&mut self, text: &[u8]) -> Outcome {
        let thread = self.thread()?;
        self.target.backend.note_call(thread, parse_call(text)?)?;
        ok()
    }
}
