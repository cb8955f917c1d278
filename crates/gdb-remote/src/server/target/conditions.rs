//! Tests breakpoint conditions, and takes a thread past a false one without a word to the client.

use scry_target_api::{
    Backend, BreakpointKind, LoadAddress, Motion, RegisterId, RegisterRole, Result, ThreadAction, ThreadId,
};

use super::Target;
use super::passing::can_step_alone;
use crate::codec::AgentContext;

struct StoppedThread<'a>(&'a mut dyn Backend, ThreadId);

impl StoppedThread<'_> {
    fn decode(&mut self, bytes: &[u8]) -> Option<u64> {
        self.0.description(self.1.pid).ok()?.byte_order.decode(bytes).try_into().ok()
    }
}

impl AgentContext for StoppedThread<'_> {
    fn register(&mut self, number: usize) -> Option<u64> {
        let bytes = self.0.read_register(self.1, RegisterId(number)).ok()??;
        self.decode(&bytes)
    }

    fn load(&mut self, address: LoadAddress, size: usize) -> Option<u64> {
        let bytes = &mut [0; 8][..size];
        self.0.read_memory(self.1.pid, address, bytes).ok().filter(|&count| count == size)?;
        self.decode(bytes)
    }
}

impl Target {
    /// The breakpoint that a freely running thread has hit, if all of its conditions are false.
    pub(super) fn false_hit(&mut self, id: ThreadId) -> Option<LoadAddress> {
        if self.threads.get(&id)?.motion != Some(Motion::Continue)
            || self.processes.get(&id.pid)?.conditions.is_empty()
        {
            return None;
        }
        let pc = self.register(id, RegisterRole::Pc).ok()?;
        let mut thread = StoppedThread(self.backend.as_mut(), id);
        let is_false =
            self.processes[&id.pid].conditions.get(&pc)?.iter().all(|it| it.evaluate(&mut thread) == Some(0));
        (is_false && self.instruction(id, pc).is_some_and(can_step_alone)).then_some(pc)
    }

    /// Steps each thread with a false hit over its breakpoint, while the others are kept from missing it.
    pub(super) fn pass_false_hits(&mut self) -> Result<()> {
        if !self.false_hits.is_empty() {
            self.halt_threads()?;
        }
        while let Some((id, address)) = self.false_hits.pop() {
            // Halting may have shown it to be dead, or to have been asked to stop.
            if !self.ready.remove(&id) {
                continue;
            }
            self.backend.remove_breakpoint(id.pid, address, BreakpointKind::Software)?;
            let stepped = self.step_unseen(id);
            if self.processes.get(&id.pid).is_some_and(|process| process.conditions.contains_key(&address)) {
                // This fails only if the process is dying.
                let _ = self.backend.insert_breakpoint(id.pid, address, BreakpointKind::Software);
            }
            stepped?;
        }
        Ok(())
    }

    fn step_unseen(&mut self, id: ThreadId) -> Result<()> {
        self.start(vec![ThreadAction { thread: id, motion: Motion::StepHoldingSignals, signal: None }])?;
        while self.running.contains(&id) {
            self.absorb_next(None)?;
        }
        // The end of the step is no news, nor is a signal that the client lets through.
        if let Some(index) = self.pending.iter().position(|report| report.thread() == Some(id))
            && !self.is_still_news(self.pending[index])
        {
            self.pending.remove(index);
            self.ready.insert(id);
        }
        Ok(())
    }
}
