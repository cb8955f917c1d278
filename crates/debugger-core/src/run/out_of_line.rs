//! Takes a thread past a breakpoint while the others run, by stepping a copy of the instruction.
//!
//! The trap stays in, so no other thread can miss it and none has to be paused. That matters because
//! a pause makes some timed waits, such as `epoll_wait`, fail with `EINTR`.

use scry_target_api::{Detour, LoadAddress, RegisterRole, StopReason, ThreadId};

use super::signals::is_fault;
use crate::arch::{self, Decoded, Displaced};
use crate::{Debugger, Flow, Result, ThreadNumber};

/// Memory is mapped in whole pages of at least this size.
const PAGE: u64 = 4096;

/// An instruction that is being stepped away from its home.
#[derive(Clone)]
pub(super) struct Copied {
    pub(super) home: LoadAddress,
    at: LoadAddress,
    decoded: Decoded,
    /// What the copy overwrote.
    covered: Vec<u8>,
}

impl Copied {
    fn detour(&self, thread: ThreadId, written: Vec<u8>) -> Detour {
        let Copied { home, at, ref decoded, .. } = *self;
        let distances = [0, decoded.length].into_iter().chain(decoded.target.map(|target| target - home));
        Detour {
            address: at,
            written,
            original: self.covered.clone(),
            thread: Some(thread),
            exits: distances.map(|distance| (at + distance..at + distance + 1, home + distance)).collect(),
            shortcut: None,
            pushed: (decoded.flow == Flow::Call).then(|| (at + decoded.length, home + decoded.length)),
        }
    }
}

impl Debugger {
    /// Moves a thread to a copy of the instruction at `home`, if that can run elsewhere.
    pub(super) fn enter_copy(&mut self, thread: ThreadNumber, home: LoadAddress) -> Result<Option<Copied>> {
        let decoded = self.target.instruction_at(home)?;
        let mut bytes = vec![0; decoded.length as usize];
        self.target.read_exact(home, &mut bytes)?;
        let Some(at) = self.spare_code_near(home, decoded.length) else { return Ok(None) };
        let mut covered = bytes.clone();
        let original = Displaced { address: home, bytes, decoded };
        let decoder = self.target.decoder()?;
        let Some(moved) = arch::copy_for_step(self.target.arch()?, &*decoder, &original, at) else {
            return Ok(None);
        };
        if self.target.read_exact(at, &mut covered).is_err() {
            return Ok(None);
        }
        let copied = Copied { home, at, decoded: original.decoded, covered };
        let detour = copied.detour(self.target.thread(thread)?.id, moved);
        let (backend, pid) = self.target.link()?;
        backend.note_detour(pid, &detour)?;
        if self.target.write(at, &detour.written).is_err() {
            return Ok(None);
        }
        self.target.set_role(thread, RegisterRole::Pc, at)?;
        Ok(Some(copied))
    }

    /// The rest of the page in which a module's code ends: executable, within reach, and never run.
    fn spare_code_near(&self, address: LoadAddress, length: u64) -> Option<LoadAddress> {
        // Only a file with program headers is mapped page by page.
        let loaded =
            self.target.modules.at(address).filter(|it| it.module.program_headers_address().is_some())?;
        let ends = loaded.module.segments().iter().filter(|it| it.executable).map(|it| it.range.end);
        let mut spare =
            ends.filter(|&end| !loaded.module.contains(end) && !loaded.module.contains(end + length));
        spare.find(|end| end.0.next_multiple_of(PAGE) - end.0 > length).map(|end| end.loaded(loaded.bias))
    }

    /// Leaves a stopped thread as if it had been stepping the instruction at its home.
    pub(super) fn leave_copy(&mut self, thread: ThreadNumber, copied: &Copied) -> Result<()> {
        let moved = if self.target.thread(thread).is_ok() { self.move_home(thread, copied) } else { Ok(()) };
        // While the copy is there, the backend could still finish the move.
        self.target.write(copied.at, &copied.covered).and(moved)
    }

    fn move_home(&mut self, thread: ThreadNumber, copied: &Copied) -> Result<()> {
        let pc = self.target.pc(thread)?;
        if copied.decoded.flow == Flow::Call && pc != copied.at {
            let (slot, back) = (self.target.sp(thread)?, copied.home + copied.decoded.length);
            let bytes = self.target.byte_order().encode(back.0.into(), self.target.arch()?.pointer_size());
            self.target.write(slot, &bytes)?;
        }
        // A direct branch has gone as far from the copy as it would have from home.
        if copied.decoded.target.is_some() || pc - copied.at <= copied.decoded.length {
            self.target.set_role(thread, RegisterRole::Pc, copied.home + (pc - copied.at))?;
        }
        Ok(())
    }

    /// A division by zero and the like give the instruction's address in `si_addr`, which must not be the copy's.
    pub(super) fn rehome_fault(
        &mut self,
        thread: ThreadNumber,
        copied: &Copied,
        reason: StopReason,
    ) -> Result<()> {
        if matches!(reason, StopReason::Signal(signal) if is_fault(signal))
            && self.target.signal_info(thread).and_then(|info| info.address()) == Some(copied.at)
        {
            self.target.set_fault_address(thread, copied.home)?;
        }
        Ok(())
    }
}
