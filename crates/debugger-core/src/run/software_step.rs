//! The steps that ARM and RISC-V processors cannot make by themselves.
//!
//! Some targets cannot step at all, and none can step through an atomic sequence, which a stop makes fail
//! and start again. Such a step is a run to traps at every place that can come next. These processors also
//! report a watchpoint before the access, which is then stepped with the watchpoints taken out.
//! Both look to the rest of the engine like the stops that an x86 gives.

use scry_target_api::{BreakpointKind, LoadAddress, Motion, StopReason, ThreadAction};

use super::Pace;
use crate::{Debugger, Result, ThreadNumber, arch};

#[derive(Default)]
pub(super) struct SoftwareSteps {
    steps: Vec<Step>,
    /// The threads that are stopped before an access to watched memory, each with its address.
    accesses: Vec<(ThreadNumber, LoadAddress)>,
    /// The one that is being stepped, while the watchpoints are out.
    finishing: Option<(ThreadNumber, LoadAddress)>,
}

struct Step {
    thread: ThreadNumber,
    traps: Vec<LoadAddress>,
    /// Whether a plan waits to hear of its end, and has not yet.
    is_awaited: bool,
}

impl Debugger {
    fn needs_help_to_step(&self) -> bool {
        self.target.arch().and_then(arch::of).is_ok_and(|arch| arch.link_register.is_some())
    }

    /// Turns a step that the target cannot make into a run to traps.
    pub(super) fn prepare_step(
        &mut self,
        thread: ThreadNumber,
        pace: Pace,
        action: &mut ThreadAction,
    ) -> Result<()> {
        if action.motion == Motion::Continue || !self.needs_help_to_step() {
            return Ok(());
        }
        let pc = self.target.pc(thread)?;
        let mut traps = match self.run.software_steps.finishing {
            Some(_) => self.target.exits_of_atomic_loop(pc),
            None => None,
        };
        // A signal's handler runs first, and the step ends at its entry.
        if action.signal.is_none() {
            traps = traps.or_else(|| self.target.exits_of_atomic_sequence(pc));
        }
        let (backend, pid) = self.target.link()?;
        let traps = match traps {
            Some(traps) => traps,
            None if !backend.can_step(pid) => self.target.successors(thread)?,
            None => {
                if let Motion::StepWithin(ranges) = &action.motion
                    && ranges.iter().any(|range| self.target.has_atomic_sequence(range))
                {
                    action.motion = Motion::Step;
                }
                return Ok(());
            }
        };
        action.motion = Motion::Continue;
        let mut step = Step { thread, traps: Vec::new(), is_awaited: pace == Pace::Stepping };
        let set = traps.into_iter().try_for_each(|address| match self.set_step_trap(address, pc) {
            Ok(()) => {
                step.traps.push(address);
                Ok(())
            }
            // A jump to where there is no memory ends in a fault.
            Err(_) if self.target.read_exact(address, &mut [0]).is_err() => Ok(()),
            Err(error) => Err(error),
        });
        self.run.software_steps.steps.push(step);
        set
    }

    fn set_step_trap(&mut self, address: LoadAddress, pc: LoadAddress) -> Result<()> {
        self.acquire_trap(address, BreakpointKind::Software)?;
        // A jump to itself may be under a breakpoint that is out for the moment.
        if address == pc { self.set_traps_inserted(Some(pc), true) } else { Ok(()) }
    }

    /// What a stop that the backend reports amounts to.
    pub(super) fn interpret_stop(&mut self, thread: ThreadNumber, mut reason: StopReason) -> StopReason {
        let is_trap = matches!(reason, StopReason::Breakpoint | StopReason::HardwareBreakpoint);
        if let Some(step) = self.run.software_steps.steps.iter_mut().find(|step| step.thread == thread)
            && is_trap
            && self.target.pc(thread).is_ok_and(|pc| step.traps.contains(&pc))
        {
            (reason, step.is_awaited) = (StopReason::Stepped, false);
        }
        match (reason, self.run.software_steps.finishing) {
            (StopReason::Stepped, Some((alone, address))) if alone == thread => {
                StopReason::Watchpoint(address)
            }
            (StopReason::Watchpoint(address), _) if self.needs_help_to_step() => {
                self.run.software_steps.accesses.push((thread, self.target.untagged(address)));
                StopReason::Interrupted
            }
            _ => reason,
        }
    }

    /// Takes out the watchpoints if one of the `ready` threads is held up by one. Returns that thread.
    pub(super) fn lift_watchpoints_for(&mut self, ready: &[ThreadNumber]) -> Result<Option<ThreadNumber>> {
        let accesses = &mut self.run.software_steps.accesses;
        let Some(index) = accesses.iter().position(|(thread, _)| ready.contains(thread)) else {
            return Ok(None);
        };
        let thread = accesses[index].0;
        // Other threads must not run meanwhile, and so are first paused.
        if !self.target.in_motion {
            self.run.software_steps.finishing = Some(accesses.remove(index));
            self.suspend_watchpoints(true)?;
        }
        Ok(Some(thread))
    }

    /// Undoes what was done for steps that have ended.
    pub(super) fn tidy_steps(&mut self) -> Result<()> {
        let target = &self.target;
        let has_ended =
            |thread| !target.thread(thread).is_ok_and(|thread| thread.control.executing.is_some());
        let steps = &mut self.run.software_steps;
        let ended: Vec<_> = steps.steps.extract_if(.., |step| has_ended(step.thread)).collect();
        if steps.finishing.take_if(|(thread, _)| has_ended(*thread)).is_some() && self.target.is_live() {
            self.suspend_watchpoints(false)?;
        }
        for Step { thread, traps, is_awaited } in ended {
            // Another thread's stop may have been reported in place of this one's.
            if is_awaited
                && self.control(thread).is_ok_and(|control| control.running && !control.queued)
                && self.target.pc(thread).is_ok_and(|pc| traps.contains(&pc))
            {
                self.control(thread)?.queued = true;
                self.run.queue.push_back((thread, StopReason::Stepped, Pace::Stepping));
            }
            traps.into_iter().for_each(|address| self.release_trap(address, BreakpointKind::Software));
        }
        Ok(())
    }

    /// A thread's run is over. An access that it was about to make will be reported again.
    pub(super) fn forget_access(&mut self, thread: ThreadNumber) {
        self.run.software_steps.accesses.retain(|&(other, _)| other != thread);
    }
}
