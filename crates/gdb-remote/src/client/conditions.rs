//! Breakpoint conditions that the stub tests itself, sent along with `Z0`.

use scry_target_api::{LoadAddress, Pid, Result, Term};

use super::Client;
use crate::codec::AgentExpression;

/// Room for the rest of a `Z0` packet.
const HEADER: usize = 32;

impl Client {
    pub(super) fn stub_tests_conditions(&self) -> bool {
        self.features.has("ConditionalBreakpoints") && !self.features.declines("Z0")
    }

    /// A condition that cannot be sent is left out, and then every hit is reported.
    pub(super) fn change_condition(
        &mut self,
        pid: Pid,
        address: LoadAddress,
        term: Option<&Term>,
    ) -> Result<()> {
        let layout = self.layout(pid)?;
        let number_of = |register| {
            layout.place(register).ok().map(|it| it.1).filter(|it| it.bytes.start == 0).map(|it| it.number)
        };
        let compiled = term
            .filter(|_| self.stub_tests_conditions())
            .and_then(|it| AgentExpression::compile(it, &number_of));
        let suffix = compiled
            .map(|code| format!(";{code}"))
            .filter(|it| it.len() + HEADER <= self.channel.packet_size);
        let breakpoints = self.breakpoints(pid)?;
        let previous = match &suffix {
            Some(suffix) => breakpoints.conditions.insert(address, suffix.clone()),
            None => breakpoints.conditions.remove(&address),
        };
        if previous == suffix || !breakpoints.contains(address) {
            return Ok(());
        }
        // Inserting a breakpoint again replaces its conditions.
        let (owner, kind) = (self.process(pid)?.memory_owner, self.trap(pid, address)?.kind);
        self.select_process(owner)?;
        self.channel.post(format!("Z0,{:x},{kind}{}", address.0, suffix.unwrap_or_default()))
    }
}
