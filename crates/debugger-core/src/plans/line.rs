//! `step`, `next` and `until`: running to the start of another source line.

use std::ops::Range;

use scry_symbols::{ScopeId, SourcePosition, StepHint};
use scry_target_api::{LoadAddress, Motion};

use super::trampoline::{Trampoline, is_trampoline};
use super::{Cause, FrameKey, Place, Plan, Resumption, RunTo, Verdict, Walker, line_loop};
use crate::stack::MachineFrame;
use crate::target::LoadedModule;
use crate::{Error, Result};

/// What a step does with the functions that it calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Calls {
    Enter,
    Skip,
}

pub(crate) struct LineStep {
    calls: Calls,
    /// The line to get past.
    origin: Origin,
    /// Where the thread may run without being looked at.
    range: Range<LoadAddress>,
    /// The line's other pieces, where it may as well.
    elsewhere: Vec<Range<LoadAddress>>,
    /// For `until`: the function's code up to the end of the line, where loops jump back to.
    behind: Range<LoadAddress>,
    /// The end of the prologue of a function that has been entered.
    body: Option<LoadAddress>,
}

struct Origin {
    frame: FrameKey,
    module: Option<LoadedModule>,
    /// The inlined calls that the line is in, outermost first.
    inlined: Vec<ScopeId>,
    line: Option<SourcePosition>,
}

impl Origin {
    /// The line at `place`, seen from outside its `hidden` innermost inlined calls.
    fn new(frame: &MachineFrame, place: &Place, hidden: usize) -> Origin {
        let depth = place.inlined.len().saturating_sub(hidden);
        Origin {
            frame: FrameKey::new(frame, place),
            module: place.module.clone(),
            inlined: place.inlined[..depth].to_vec(),
            line: place.position(depth).cloned(),
        }
    }

    fn is_on(&self, position: Option<&SourcePosition>) -> bool {
        let both = self.line.as_ref().zip(position);
        both.is_some_and(|(ours, theirs)| ours.line == theirs.line && ours.file.path == theirs.file.path)
    }
}

impl LineStep {
    pub(crate) fn new(thread: &mut Walker<'_>, calls: Calls) -> Result<LineStep> {
        let frame = thread.innermost()?;
        let hidden = thread.target.thread(thread.number)?.hidden_inlines;
        let origin = Origin::new(&frame, &Place::at(thread.target, frame.pc), hidden);
        Ok(LineStep {
            calls,
            origin,
            range: Range::default(),
            elsewhere: Vec::new(),
            behind: Range::default(),
            body: None,
        })
    }

    /// A step over calls that does not stop after jumping backwards, and so leaves a loop.
    pub(crate) fn forward(thread: &mut Walker<'_>) -> Result<LineStep> {
        let pc = thread.pc()?;
        let place = Place::at(thread.target, pc);
        let behind = place.entry().zip(place.row_range(true)).map(|(entry, line)| entry..line.end);
        Ok(LineStep { behind: behind.unwrap_or_default(), ..LineStep::new(thread, Calls::Skip)? })
    }

    fn start(&mut self, thread: &mut Walker<'_>, place: &Place) -> Result<Verdict> {
        if self.calls == Calls::Enter && place.inlined.len() > self.origin.inlined.len() {
            // Entering an inlined call takes no instruction.
            thread.show_depth(place, self.origin.inlined.len() + 1)?;
            return Ok(Verdict::Done);
        }
        if place.row.is_some() {
            return Ok(self.pass(thread, place));
        }
        if self.calls == Calls::Enter && is_trampoline(thread.target, place.address) {
            self.return_to(thread, 1)?;
            return Ok(Verdict::push(Trampoline));
        }
        let caller = self.return_to(thread, 1)?;
        Ok(Verdict::push(RunTo::resumption(
            caller.ok_or(Error::other("Cannot find bounds of current function"))?,
        )))
    }

    /// Makes the line to get past the one that a calling frame is in the middle of.
    fn return_to(&mut self, thread: &mut Walker<'_>, index: usize) -> Result<Option<Resumption>> {
        let Some(frame) = thread.frame(index)? else { return Ok(None) };
        self.move_origin(thread, &frame, frame.lookup_pc());
        Ok(Some(Resumption::of(&frame)))
    }

    fn move_origin(&mut self, thread: &Walker<'_>, frame: &MachineFrame, address: LoadAddress) {
        self.origin = Origin::new(frame, &Place::at(thread.target, address), 0);
        self.behind = Range::default();
    }

    /// The thread is at the start of a function that was called, or jumped to, from the line.
    fn entered_function(&mut self, thread: &mut Walker<'_>, back: Resumption) -> Result<Verdict> {
        let pc = thread.pc()?;
        let hint = |place: &Place| place.row.as_ref().and_then(|row| row.hint);
        if self.calls == Calls::Enter && hint(&Place::at(thread.target, back.pc - 1)) != Some(StepHint::Over)
        {
            if is_trampoline(thread.target, pc) {
                return Ok(Verdict::push(Trampoline));
            }
            let wanted = thread.target.modules.at(pc).is_some_and(|loaded| {
                !loaded.is_system()
                    || thread.settings.step_into_system_code
                    || self.origin.module.as_ref().is_some_and(LoadedModule::is_system)
            });
            if let Some(place) = wanted
                .then(|| Place::at(thread.target, pc))
                .filter(|place| place.row.is_some() && hint(place) != Some(StepHint::Over))
            {
                if hint(&place) == Some(StepHint::Through) {
                    let frame = thread.innermost()?;
                    self.move_origin(thread, &frame, pc);
                    return Ok(self.pass(thread, &place));
                }
                let Some(body) = place.after_prologue().filter(|&body| body > pc) else {
                    thread.show_depth(&place, 0)?;
                    return Ok(Verdict::Done);
                };
                self.body = Some(body);
                return Ok(Verdict::push(RunTo::locations(vec![body], Some(back), None)));
            }
        }
        Ok(Verdict::push(RunTo::resumption(back)))
    }

    /// The thread is in the frame of the line to get past.
    fn in_frame(&mut self, thread: &mut Walker<'_>, place: &Place) -> Result<Verdict> {
        let Some(row) = &place.row else { return Ok(Verdict::Done) };
        if row.position.line == 0 || !row.is_statement || self.behind.contains(&place.address) {
            return Ok(self.pass(thread, place));
        }
        let ours = self.origin.inlined.len();
        let shared = self.origin.inlined.iter().zip(&place.inlined).take_while(|(a, b)| a == b).count();
        let in_callee = shared == ours && place.inlined.len() > ours;
        let same_line = shared == ours && self.origin.is_on(place.position(ours));
        let depth = if !place.starts_row() {
            // A jump into the middle of another line: that line is finished first.
            if shared == ours && !in_callee {
                self.origin.line = Some(row.position.clone());
            }
            None
        } else if in_callee && same_line {
            (self.calls == Calls::Enter).then_some(ours + 1)
        } else if same_line {
            None
        } else if self.calls == Calls::Enter {
            Some(place.entered_depth().max(shared))
        } else {
            // `next` shows the line that an inlined call is on, never the inside of the call.
            Some(shared)
        };
        match depth {
            Some(depth) => thread.show_depth(place, depth).map(|()| Verdict::Done),
            None => Ok(self.pass(thread, place)),
        }
    }

    /// Lets the thread run through the row that it is in.
    fn pass(&mut self, thread: &mut Walker<'_>, place: &Place) -> Verdict {
        let whole_line = self.origin.is_on(place.row.as_ref().map(|row| &row.position));
        self.range = place.row_range(whole_line).unwrap_or_default();
        // A recursive call must leave the range, even where the whole function is one line.
        if let Some(entry) = place.entry().filter(|entry| self.range.contains(entry)) {
            self.range.start = entry + 1;
        }
        // Finding them takes longer than a stop on this machine, and far less than one on another.
        let saves_stops =
            whole_line && place.inlined == self.origin.inlined && !thread.target.capabilities().native;
        self.elsewhere = if saves_stops { place.other_pieces(&self.range) } else { Vec::new() };
        if thread.target.board.is_bare
            && let Motion::StepWithin(pieces) = self.motion()
            && let Some(plan) = line_loop::run_through(thread, &pieces, self.calls)
        {
            return Verdict::push(plan);
        }
        Verdict::GoOn
    }
}

impl Plan for LineStep {
    fn motion(&self) -> Motion {
        Motion::StepWithin([&self.range].into_iter().chain(&self.elsewhere).cloned().collect())
    }

    fn decide(&mut self, thread: &mut Walker<'_>, cause: Cause) -> Result<Verdict> {
        let pc = thread.pc()?;
        if cause == Cause::Moved && self.range.contains(&pc) {
            return Ok(Verdict::GoOn);
        }
        // After a jump past frames, the rest of the line that it lands in may be a whole handler.
        if self.body.take() == Some(pc) || cause == Cause::Landed {
            thread.hide_unentered_inlines()?;
            return Ok(Verdict::Done);
        }
        let frame = thread.innermost()?;
        // Calls are told apart by the stack alone, so that skipping one reads none of its debug information.
        if cause != Cause::Start && frame.cfa != self.origin.frame.cfa {
            if frame.is_signal_trampoline
                && let Some(interrupted) = self.return_to(thread, 1)?
            {
                return Ok(Verdict::push(RunTo::resumption(interrupted)));
            }
            if let Some(back) = thread.called_from(self.origin.frame)? {
                return self.entered_function(thread, back);
            }
            // It has returned, into the middle of the line that made the call.
            self.move_origin(thread, &frame, pc - 1);
        }
        let place = Place::at(thread.target, pc);
        if cause == Cause::Start {
            return self.start(thread, &place);
        }
        if FrameKey::new(&frame, &place) != self.origin.frame {
            // A tail call: the same stack, in another function.
            return match self.return_to(thread, 1)? {
                Some(back) => self.entered_function(thread, back),
                None => Ok(Verdict::Done),
            };
        }
        self.in_frame(thread, &place)
    }
}
