//! A thread's stack of plans, with their traps, and the stop that is reported when they are done.

use std::collections::BTreeSet;

use scry_symbols::ScopeId;
use scry_target_api::{BreakpointKind, LoadAddress, Motion};

use super::call::CallEnd;
use crate::calls::Returning;
use crate::plans::{Cause, FrameKey, Place, Plan, Polling, Unarmed, Verdict, Walker};
use crate::{Debugger, Error, Event, Result, StopCause, ThreadNumber};

#[derive(Default)]
/// The plans, and those of their lookouts that have a trap.
pub(super) struct PlanStack(Vec<Box<dyn Plan>>, BTreeSet<LoadAddress>);

impl PlanStack {
    pub(super) fn motion(&self) -> Motion {
        self.0.last().map_or(Motion::Continue, |plan| plan.motion())
    }

    pub(super) fn is_stepping(&self) -> bool {
        self.motion() != Motion::Continue
    }

    pub(super) fn awaited(&self) -> Option<Polling> {
        self.0.last()?.awaited()
    }

    /// Whether a plan waits for the thread at a trap, which a jump past its frame would never reach.
    pub(super) fn runs_freely(&self) -> bool {
        !self.0.is_empty() && !self.is_stepping()
    }
}

/// A frame as the user sees it: a real one, and the inlined call in it.
pub(super) type SourceFrame = (FrameKey, Option<ScopeId>);

/// The command that a thread's plans carry out.
pub(super) enum Goal {
    Step {
        from: SourceFrame,
    },
    /// Only a function that was really called leaves its result where the ABI says.
    Finish {
        called: Option<Returning>,
    },
    Location,
    Call,
}

impl Debugger {
    pub(crate) fn walker(&mut self, number: ThreadNumber) -> Walker<'_> {
        Walker { target: &mut self.target, settings: &self.settings, number }
    }

    pub(super) fn source_frame(&mut self, thread: ThreadNumber) -> Result<SourceFrame> {
        let frame = self.walker(thread).innermost()?;
        let place = Place::at(&self.target, frame.pc);
        let hidden = self.target.thread(thread)?.hidden_inlines;
        Ok((FrameKey::new(&frame, &place), place.inlined.iter().rev().nth(hidden).copied()))
    }

    /// Fails with nothing changed if one of the plan's traps cannot be set, unless stepping can stand in.
    pub(super) fn push_plan(&mut self, thread: ThreadNumber, plan: Box<dyn Plan>) -> Result<()> {
        let traps = plan.traps();
        for (index, &address) in traps.iter().enumerate() {
            if let Err(error) = self.acquire_trap(address, BreakpointKind::Software) {
                traps[..index].iter().for_each(|&set| self.release_trap(set, BreakpointKind::Software));
                let can_step = matches!(error, Error::NoHardwareBreakpoint(_));
                return if can_step {
                    self.push_plan(thread, Box::new(Unarmed::new(plan)))
                } else {
                    Err(error)
                };
            }
        }
        self.control(thread)?.plans.0.push(plan);
        Ok(())
    }

    pub(super) fn release_plans(&mut self, plans: PlanStack) {
        for address in plans.0.iter().flat_map(|plan| plan.traps()).chain(plans.1) {
            self.release_trap(address, BreakpointKind::Software);
        }
    }

    /// Asks a thread's plans what to do at a stop, and reports the stop if they are done.
    pub(super) fn consult_plans(&mut self, thread: ThreadNumber, cause: Cause) -> Result<()> {
        self.events.extend(self.target.board.notice.take().map(|text| Event::Warning(text.into())));
        match self.settle_plans(thread, cause)? {
            Some(cause) => self.reach_goal(thread, cause),
            None => Ok(()),
        }
    }

    /// If the last plan is done, returns how it ended.
    pub(super) fn settle_plans(&mut self, thread: ThreadNumber, mut cause: Cause) -> Result<Option<Cause>> {
        while let Some(mut plan) = self.control(thread)?.plans.0.pop() {
            let verdict = plan.decide(&mut self.walker(thread), cause);
            if matches!(verdict, Ok(Verdict::Done | Verdict::Landed | Verdict::Vanish)) {
                self.release_plans(PlanStack(vec![plan], BTreeSet::new()));
            } else {
                self.control(thread)?.plans.0.push(plan);
            }
            cause = match verdict? {
                Verdict::GoOn | Verdict::Vanish => {
                    self.post_lookouts(thread)?;
                    self.park_step(thread)?;
                    return self.follow_exit(thread).map(|()| None);
                }
                Verdict::Push(child) => self.push_plan(thread, child).map(|()| Cause::Start)?,
                Verdict::Done => Cause::ChildDone,
                Verdict::Landed => Cause::Landed,
            };
        }
        Ok((cause != Cause::Moved).then_some(cause))
    }

    /// Brings the traps up to date with what a thread's plans look out for.
    fn post_lookouts(&mut self, thread: ThreadNumber) -> Result<()> {
        let stack = &mut self.control(thread)?.plans;
        let wanted = stack.0.iter().find_map(|plan| plan.lookouts()).cloned().unwrap_or_default();
        let mut posted = std::mem::take(&mut stack.1);
        for address in posted.extract_if(.., |address| !wanted.contains(address)) {
            self.release_trap(address, BreakpointKind::Software);
        }
        for address in &wanted - &posted {
            posted.extend(self.acquire_trap(address, BreakpointKind::Software).map(|()| address));
        }
        self.control(thread)?.plans.1 = posted;
        Ok(())
    }

    /// Goes with a thread that is about to run freely, if it is at the start of a jump past its frames.
    fn follow_exit(&mut self, thread: ThreadNumber) -> Result<()> {
        if !self.control(thread)?.plans.runs_freely() {
            return Ok(());
        }
        self.watch_for_exits(true);
        let mut walker = Walker { target: &mut self.target, settings: &self.settings, number: thread };
        self.run.exits.follow(&mut walker)?.map_or(Ok(()), |plan| self.push_plan(thread, plan))
    }

    pub(super) fn reach_goal(&mut self, thread: ThreadNumber, ended: Cause) -> Result<()> {
        let cause = match self.control(thread)?.goal.take() {
            None => return Ok(()),
            Some(Goal::Call) => {
                let end = if ended == Cause::Landed {
                    CallEnd::Jumped
                } else {
                    CallEnd::Reached(self.target.pc(thread)?)
                };
                self.run.call.iter_mut().for_each(|call| call.end = Some(end));
                return Ok(());
            }
            Some(Goal::Step { from }) => {
                let same_frame = self.source_frame(thread)? == from;
                return self.stop_in_frame(thread, StopCause::Stepped, Vec::new(), same_frame);
            }
            Some(Goal::Location) => StopCause::LocationReached,
            Some(Goal::Finish { called }) => {
                let called = called.filter(|_| ended != Cause::Landed);
                StopCause::Finished {
                    returned: called.and_then(|function| self.returned_value(thread, &function)),
                }
            }
        };
        self.walker(thread).hide_unentered_inlines()?;
        self.stop(thread, cause, Vec::new())
    }
}
