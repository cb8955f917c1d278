//! `step`, `next` and `until`: running to the start of another source line.

use std::ops::Range;

use scry_symbols::{ScopeId, SourcePosition, StepHint};
use scry_target_api::{LoadAddress, Motion};

use super::helper::{ThroughHelper, is_helper};
use super::interest::{Interest, Judge};
use super::passage::{Home, Passage};
use super::task::{AwaitPoll, is_leaving};
use super::trampoline::{Trampoline, is_trampoline};
use super::{Cause, FrameKey, Place, Plan, Polling, Resumption, RunTo, Verdict, Walker, line_run};
use crate::stack::MachineFrame;
use crate::{CodeLocation, Error, Provenance, Result};

/// How many library frames a step that returns from a callback looks through for the user's.
const MOST_LIBRARY_FRAMES: usize = 256;

/// After this many stops within one line it is taken to hold a loop, and is run at full speed.
const MOST_STOPS: u32 = 100;

/// What a step does with the functions that it calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Calls {
    Enter,
    Skip,
}

pub(crate) struct LineStep {
    calls: Calls,
    judge: Judge,
    /// The only functions to enter, if the user has named one.
    chosen: Option<Vec<CodeLocation>>,
    /// The line to get past.
    origin: Origin,
    /// Where the thread may run without being looked at.
    range: Range<LoadAddress>,
    /// The line's other pieces, where it may as well.
    elsewhere: Vec<Range<LoadAddress>>,
    /// For `until`: the function's code up to the end of the line, where loops jump back to.
    behind: Range<LoadAddress>,
    /// What the child plan, if there is one, is for.
    errand: Option<Errand>,
    /// The innermost frames that poll `async` code.
    pollings: Vec<Polling>,
    /// The line on which the step began, or at which it came into its frame.
    first_line: u32,
    /// Whether a future that was polled again has yet to get back to that line.
    is_resuming: bool,
    /// How often the thread has been looked at and sent on.
    stops: u32,
}

#[derive(Clone, Copy)]
enum Errand {
    /// Getting to the end of the prologue of a function that has been entered.
    Body(LoadAddress),
    /// Getting through a library, to here or to some of the user's code on the way.
    Passage(Resumption),
    /// The same through the rest of the line, which may also end in its own frame.
    Sprint(Resumption),
    /// Waiting for a suspended future to be polled.
    Poll(Polling),
}

#[derive(Clone)]
struct Origin {
    frame: FrameKey,
    /// The inlined calls that the line is in, outermost first.
    inlined: Vec<ScopeId>,
    line: Option<SourcePosition>,
}

impl Origin {
    /// The line at `place`, seen from `depth` inlined calls deep.
    fn new(frame: FrameKey, place: &Place, depth: usize) -> Origin {
        Origin { frame, inlined: place.inlined[..depth].to_vec(), line: place.position(depth).cloned() }
    }

    fn is_on(&self, position: Option<&SourcePosition>) -> bool {
        let both = self.line.as_ref().zip(position);
        both.is_some_and(|(ours, theirs)| ours.line == theirs.line && ours.file.path == theirs.file.path)
    }

    fn line_number(&self) -> u32 {
        self.line.as_ref().map_or(0, |position| position.line)
    }
}

impl LineStep {
    pub(crate) fn new(thread: &mut Walker<'_>, calls: Calls) -> Result<LineStep> {
        let frame = thread.innermost()?;
        let place = Place::at(thread.target, frame.pc);
        let depth = place.inlined.len().saturating_sub(thread.target.thread(thread.number)?.hidden_inlines);
        let origin = Origin::new(FrameKey::new(&frame, &place), &place, depth);
        Ok(LineStep {
            calls,
            judge: Judge::starting_at(thread.settings, &place, depth),
            chosen: None,
            first_line: origin.line_number(),
            origin,
            range: Range::default(),
            elsewhere: Vec::new(),
            behind: Range::default(),
            errand: None,
            pollings: Vec::new(),
            is_resuming: false,
            stops: 0,
        })
    }

    /// A step over calls that does not stop after jumping backwards, and so leaves a loop.
    pub(crate) fn forward(thread: &mut Walker<'_>) -> Result<LineStep> {
        let pc = thread.pc()?;
        let place = Place::at(thread.target, pc);
        let behind = place.entry().zip(place.row_range(true)).map(|(entry, line)| entry..line.end);
        Ok(LineStep { behind: behind.unwrap_or_default(), ..LineStep::new(thread, Calls::Skip)? })
    }

    /// A step into one of the `chosen` functions or else the next call, even if steps otherwise pass it.
    pub(crate) fn into_call(thread: &mut Walker<'_>, chosen: Option<Vec<CodeLocation>>) -> Result<LineStep> {
        let judge = Judge { hides_libraries: false, obeys_skips: false };
        Ok(LineStep { judge, chosen, ..LineStep::new(thread, Calls::Enter)? })
    }

    /// Has the step go on with its task if one of these frames suspends it.
    pub(crate) fn following(self, pollings: Vec<Polling>) -> LineStep {
        LineStep { pollings, ..self }
    }

    fn start(&mut self, thread: &mut Walker<'_>, place: &Place) -> Result<Verdict> {
        // Entering an inlined call takes no instruction.
        if let Some(depth) = self.inlined_callee(thread, place) {
            return thread.show_depth(place, depth).map(|()| Verdict::Done);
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

    /// The depth at which to stop in the calls that the line has inlined at `place`.
    fn inlined_callee(&self, thread: &Walker<'_>, place: &Place) -> Option<usize> {
        let first = self.origin.inlined.len() + 1;
        match &self.chosen {
            _ if self.calls == Calls::Skip => None,
            None => self.judge.first_stop(thread.settings, place, first),
            Some(chosen) => (first..=place.inlined.len()).find(|&depth| place.is_in_any(chosen, depth)),
        }
    }

    /// Makes the line to get past the one that a calling frame is in the middle of.
    fn return_to(&mut self, thread: &mut Walker<'_>, index: usize) -> Result<Option<Resumption>> {
        let Some(frame) = thread.frame(index)? else { return Ok(None) };
        self.move_origin(thread, &frame, frame.lookup_pc());
        Ok(Some(Resumption::of(&frame)))
    }

    fn move_origin(&mut self, thread: &Walker<'_>, frame: &MachineFrame, address: LoadAddress) {
        let place = Place::at(thread.target, address);
        let depth = self.judge.last_stop(thread.settings, &place, place.inlined.len());
        self.origin = Origin::new(FrameKey::new(frame, &place), &place, depth.unwrap_or(place.inlined.len()));
        (self.behind, self.first_line, self.is_resuming) =
            (Range::default(), self.origin.line_number(), false);
    }

    /// The thread is at the start of a function that was called, or jumped to, from the line.
    fn entered_function(&mut self, thread: &mut Walker<'_>, back: Resumption) -> Result<Verdict> {
        let pc = thread.pc()?;
        let over = Verdict::push(RunTo::resumption(back));
        let hint = |place: &Place| place.row.as_ref().and_then(|row| row.hint);
        if self.calls == Calls::Skip
            || hint(&self.judge.look_at(thread.target, back.pc - 1)) == Some(StepHint::Over)
        {
            return Ok(over);
        } else if is_trampoline(thread.target, pc) {
            return Ok(Verdict::push(Trampoline));
        }
        let place = self.judge.look_at(thread.target, pc);
        match &self.chosen {
            _ if hint(&place) == Some(StepHint::Over) => return Ok(over),
            _ if hint(&place) == Some(StepHint::Through) => {
                let frame = thread.innermost()?;
                self.move_origin(thread, &frame, pc);
                return Ok(self.pass(thread, &place));
            }
            Some(chosen) if !place.is_in_any(chosen, 0) => return Ok(over),
            None if self.judge.of(thread.settings, &place, 0) == Interest::Over => return Ok(over),
            None if self.judge.of(thread.settings, &place, 0) == Interest::Through || place.row.is_none() => {
                self.errand = Some(Errand::Passage(back));
                return Ok(Verdict::push(Passage::new(self.judge, back)));
            }
            _ => {}
        }
        let Some(body) = place.after_prologue().filter(|&body| body > pc) else {
            return thread.show_depth(&place, 0).map(|()| Verdict::Done);
        };
        self.errand = Some(Errand::Body(body));
        // A signal's handler may call the same function meanwhile.
        Ok(Verdict::push(RunTo::in_frame(vec![body], Some(back), thread.innermost()?.cfa)))
    }

    /// If the thread has come out of a callback into a library that the user's code called, goes through that.
    fn leave_library(&mut self, thread: &mut Walker<'_>) -> Result<Option<Verdict>> {
        let mut library = Vec::new();
        for index in 0..MOST_LIBRARY_FRAMES {
            let Some(frame) = thread.frame(index)?.filter(|frame| !frame.is_signal_trampoline) else { break };
            let place = self.judge.look_at(thread.target, frame.lookup_pc());
            if self.judge.last_stop(thread.settings, &place, place.inlined.len()).is_none() {
                library.push(frame.pc);
                continue;
            } else if library.is_empty() {
                break;
            }
            let back = Resumption::of(&frame);
            let mut passage = Passage::new(self.judge, back);
            // The thread's own place is explored first of all, and the callback may well be called again.
            library
                .into_iter()
                .skip(1)
                .chain(self.origin.frame.function)
                .for_each(|at| passage.look_out_for(at));
            self.return_to(thread, index)?;
            self.errand = Some(Errand::Passage(back));
            return Ok(Some(Verdict::push(passage)));
        }
        Ok(None)
    }

    /// The thread is in the frame of the line to get past.
    fn in_frame(&mut self, thread: &mut Walker<'_>, place: &Place) -> Result<Verdict> {
        let Some(row) = &place.row else { return Ok(Verdict::Done) };
        if row.is_statement
            && let Some(verdict) = self.await_poll(thread, Some(place))
        {
            return Ok(verdict);
        }
        let ours = self.origin.inlined.len();
        let shared = self.origin.inlined.iter().zip(&place.inlined).take_while(|(a, b)| a == b).count();
        self.is_resuming &= shared < ours || place.position(ours).is_none_or(|at| at.line < self.first_line);
        if row.position.line == 0
            || !row.is_statement
            || self.behind.contains(&place.address)
            || self.is_resuming
        {
            return Ok(self.pass(thread, place));
        }
        let in_callee = shared == ours && place.inlined.len() > ours;
        let same_line = shared == ours && self.origin.is_on(place.position(ours));
        let depth = if !place.starts_row() {
            // A jump into the middle of another line: that line is finished first.
            if shared == ours && !in_callee {
                self.origin.line = Some(row.position.clone());
            }
            None
        } else if same_line {
            self.inlined_callee(thread, place)
        } else {
            // `next` shows the line that an inlined call is on, never the inside of the call.
            let enters = self.calls == Calls::Enter && self.chosen.is_none();
            let depth = if enters { place.entered_depth().max(shared) } else { shared };
            match self.judge.last_stop(thread.settings, place, depth) {
                None => return Ok(self.leave_library(thread)?.unwrap_or(Verdict::Done)),
                // Out of an inlined callback, and into the middle of the line that gave it to a library.
                Some(outer) if outer < depth.min(ours) && outer <= shared => {
                    self.origin = Origin::new(self.origin.frame, place, outer);
                    None
                }
                Some(depth) => Some(depth).filter(|&depth| !self.is_no_place_to_stop(thread, place, depth)),
            }
        };
        match depth {
            Some(depth) => thread.show_depth(place, depth).map(|()| Verdict::Done),
            None => Ok(self.sprint(thread, place)?.unwrap_or_else(|| self.pass(thread, place))),
        }
    }

    /// Runs the rest of a line that has taken many steps, with traps wherever it can end.
    fn sprint(&mut self, thread: &mut Walker<'_>, place: &Place) -> Result<Option<Verdict>> {
        self.stops += 1;
        // A board may have too few breakpoints for that.
        if self.stops < MOST_STOPS || self.chosen.is_some() || thread.target.board.is_bare {
            return Ok(None);
        }
        let Some(back) = thread.frame(1)?.as_deref().map(Resumption::of) else { return Ok(None) };
        let (origin, judge, settings) = (self.origin.clone(), self.judge, thread.settings.clone());
        let (ours, watches_calls) = (origin.inlined.len(), self.calls == Calls::Enter);
        let is_end = Box::new(move |place: &Place| {
            let is_statement =
                place.row.as_ref().is_some_and(|row| row.is_statement && row.position.line != 0);
            let is_same_line =
                place.inlined.starts_with(&origin.inlined) && origin.is_on(place.position(ours));
            let is_callback = || watches_calls && judge.first_stop(&settings, place, ours + 1).is_some();
            is_statement && place.starts_row() && (!is_same_line || is_callback())
        });
        if is_end(place) {
            return Ok(None);
        }
        (self.stops, self.errand) = (0, Some(Errand::Sprint(back)));
        let home = Home { frame: self.origin.frame, is_end, watches_calls };
        Ok(Some(Verdict::push(Passage::through_line(self.judge, back, home))))
    }

    /// A library's macro is not the user's line. And optimised `async` code has one way out, done or not.
    fn is_no_place_to_stop(&self, thread: &mut Walker<'_>, place: &Place, depth: usize) -> bool {
        let is_system = |at: &SourcePosition| Provenance::of_file(&at.file.path) == Provenance::System;
        self.judge.hides_libraries && place.position(depth).is_some_and(is_system)
            || self.own_pollings().next().is_some()
                && place.function.as_ref().is_some_and(|function| function.is_optimized)
                && is_leaving(thread, place.address)
    }

    /// Those that poll the line's code, innermost first.
    fn own_pollings(&self) -> impl Iterator<Item = Polling> {
        let is_own = |polling: &Polling| {
            polling.cfa == self.origin.frame.cfa
                && polling.inlined.is_none_or(|it| self.origin.inlined.contains(&it))
        };
        self.pollings.iter().copied().filter(is_own)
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
        if let Motion::StepWithin(pieces) = self.motion()
            && let Some(plan) = line_run::run_through(thread, &pieces, self.calls)
        {
            return Verdict::push(plan);
        }
        Verdict::GoOn
    }

    /// Waits for the next poll if the line's future is suspended, and its code was left for `place` or by a return.
    fn await_poll(&mut self, thread: &mut Walker<'_>, place: Option<&Place>) -> Option<Verdict> {
        let is_left = |polling: &Polling| {
            place.is_none_or(|place| polling.inlined.is_some_and(|body| !place.inlined.contains(&body)))
        };
        let polling = self.own_pollings().filter(is_left).find(|polling| polling.is_suspended(thread))?;
        self.errand = Some(Errand::Poll(polling));
        Some(Verdict::push(AwaitPoll::new(thread, polling)))
    }

    /// The frame of the line is gone.
    fn returned(&mut self, thread: &mut Walker<'_>) -> Result<Option<Verdict>> {
        match self.await_poll(thread, None) {
            None => self.leave_library(thread),
            verdict => Ok(verdict),
        }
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
        match self.errand.take() {
            // After a jump past frames, the rest of the line that it lands in may be a whole handler.
            _ if cause == Cause::Landed => return thread.hide_unentered_inlines().map(|()| Verdict::Done),
            Some(Errand::Body(body)) if body == pc => {
                let place = Place::at(thread.target, pc);
                let depth = self.judge.last_stop(thread.settings, &place, place.entered_depth());
                return thread.show_depth(&place, depth.unwrap_or(0)).map(|()| Verdict::Done);
            }
            Some(Errand::Passage(back)) if !back.is_reached(pc, thread.sp()?) => return Ok(Verdict::Done),
            Some(Errand::Sprint(back))
                if !back.is_reached(pc, thread.sp()?) && thread.innermost()?.cfa != self.origin.frame.cfa =>
            {
                return Ok(Verdict::Done);
            }
            Some(Errand::Poll(polling)) => {
                let cfa = thread.innermost()?.cfa;
                self.pollings.retain(|other| other.cfa == polling.cfa);
                self.pollings.iter_mut().for_each(|other| other.cfa = cfa);
                self.origin.frame.cfa = cfa;
                self.is_resuming = true;
            }
            _ => {}
        }
        if is_helper(thread.target, pc) {
            if cause == Cause::Start {
                self.return_to(thread, 1)?;
            }
            return Ok(Verdict::push(ThroughHelper));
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
            if let Some(verdict) = self.returned(thread)? {
                return Ok(verdict);
            }
            // It is in the middle of the line that made the call.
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
