//! The user's ways of moving a thread, each turned into a plan.

use scry_symbols::ScopeId;
use scry_target_api::{LoadAddress, RegisterGroup, RegisterId, RegisterRole, Signal};

use super::plan_stack::Goal;
use crate::plans::{
    Calls, Cause, FrameKey, InlineExit, InstructionStep, LineStep, Place, Plan, Resumption, RunTo,
};
use crate::{
    Debugger, Error, Event, FrameId, FrameKind, LocationSpec, Result, SchedulerLocking, ThreadNumber,
};

/// How the selected thread moves. Unless the settings hold them, the others run meanwhile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Run {
    /// On, with every other thread.
    Continue,
    /// On, leaving the others as they are in non-stop mode.
    ContinueThread,
    /// On, with this signal or none, in place of any that it was about to get.
    Signal(Option<Signal>),
    /// To another line, into calls.
    Step,
    /// Into the line's call of this function, or with `None` its next call, whoever wrote that function.
    StepInto(Option<LocationSpec>),
    /// To another line, over calls.
    Next,
    /// By one instruction.
    StepInstruction,
    /// By one instruction, where a call counts as one.
    NextInstruction,
    /// Until the selected frame has returned.
    Finish,
    /// To a later line, so that a loop runs to its end.
    UntilNextLine,
    /// To a location in the selected frame, or until that returns.
    Until(LocationSpec),
    /// To a location in any frame, or until the selected frame returns.
    Advance(LocationSpec),
    /// On from another place.
    Jump(LocationSpec),
}

impl Debugger {
    /// Starts the program moving, and returns at once. It moves during [`Debugger::poll`].
    pub fn resume(&mut self, how: Run) -> Result<()> {
        if !self.target.is_live() {
            return Err(Error::NoProcess);
        }
        self.watch_generated_code();
        if self.target.board.is_bare {
            self.insert_missing_breakpoints()?;
        }
        let selected = self.selected_thread();
        if how == Run::Continue && (self.run.non_stop || selected.is_none()) {
            self.start_running(None);
            return Ok(());
        }
        let thread =
            selected.ok_or(Error::other("Cannot execute this command without a live selected thread."))?;
        let frame = self.selected_frame()?;
        let alone = self.run.non_stop
            || match self.settings.scheduler_locking {
                SchedulerLocking::Off => false,
                SchedulerLocking::Step => {
                    matches!(
                        how,
                        Run::Step
                            | Run::StepInto(_)
                            | Run::Next
                            | Run::StepInstruction
                            | Run::NextInstruction
                    )
                }
                SchedulerLocking::On => true,
            };
        self.control(thread)?.steps_into_handler = matches!(how, Run::Step | Run::StepInstruction);
        let mut ended = None;
        if let Some((plan, goal)) = self.plan_for(how, frame)? {
            let pc = self.target.pc(thread)?;
            let settled = self.push_plan(thread, plan).and_then(|()| self.settle_plans(thread, Cause::Start));
            ended = settled.inspect_err(|_| self.discard_plans(thread))?;
            let control = self.control(thread)?;
            // The user sees the thread here, so a breakpoint at this very place is behind it.
            (control.goal, control.arrived_at) = (Some(goal), Some(pc));
        }
        self.start_running(alone.then_some(thread));
        ended.map_or(Ok(()), |ended| self.reach_goal(thread, ended))
    }

    /// Discards the selected frame and those inside it, so that its caller goes on with `value` as its result.
    pub fn pop_frame(&mut self, value: Option<&str>) -> Result<()> {
        let id = self.selected_frame()?;
        let frame = self.frame(id)?;
        if frame.kind == FrameKind::Inline {
            return Err(Error::other("Can not force return from an inlined function."));
        }
        let caller = self.target.machine_frame(id.thread, frame.machine.index + 1)?;
        let caller = caller.ok_or(Error::other("The selected frame has no caller to return to."))?;
        if self.target.board.is_bare && caller.is_signal_trampoline {
            return Err(Error::other(
                "Only the processor can return from an exception.  Use \"finish\" to run to the handler's end.",
            ));
        }
        let preserved = self.target.architecture()?.callee_saved;
        let result = value.map(|text| self.prepare_result(id, text)).transpose()?;
        // All are read before any is written, since writing changes what the unwinder sees.
        let mut registers = Vec::new();
        for (index, info) in self.target.description()?.registers.iter().enumerate() {
            let register = RegisterId(index);
            if (info.group == RegisterGroup::General || info.dwarf.is_some_and(|it| preserved.contains(&it)))
                && let Some(mut bytes) = self.target.frame_register(id.thread, &caller, register)?
                && let live = self.target.register(id.thread, register)?.unwrap_or_default()
                && !live.starts_with(&bytes)
            {
                // Of a vector register, calls may preserve only the low part.
                bytes.extend(live.into_iter().skip(bytes.len()));
                registers.push((register, bytes));
            }
        }
        for (register, bytes) in registers {
            self.target.set_register(id.thread, register, &bytes)?;
        }
        self.run.generation += 1;
        let thread = self.target.thread_mut(id.thread)?;
        (thread.generation, thread.hidden_inlines) = (self.run.generation, 0);
        thread.control.arrived_at = Some(caller.pc);
        self.select_thread(id.thread)?;
        result.map_or(Ok(()), |result| self.store_result(id.thread, &result))
    }

    fn discard_plans(&mut self, thread: ThreadNumber) {
        let plans = self.control(thread).map(|control| std::mem::take(&mut control.plans));
        self.release_plans(plans.unwrap_or_default());
    }

    fn start_running(&mut self, only: Option<ThreadNumber>) {
        self.run.generation += 1;
        self.run.may_be_running = true;
        self.run.new_threads_run = only.is_none() || self.run.non_stop;
        for thread in
            self.target.threads_mut().filter(|thread| only.is_none_or(|number| number == thread.number))
        {
            (thread.control.running, thread.generation) = (true, self.run.generation);
        }
        self.selection.level = 0;
        // These traps stay between steps, but would slow a program that throws while it runs freely.
        if self.target.threads().all(|thread| thread.control.goal.is_none()) {
            self.watch_for_exits(false);
        }
        self.events.push(Event::Running(only));
    }

    fn plan_for(&mut self, how: Run, frame: FrameId) -> Result<Option<(Box<dyn Plan>, Goal)>> {
        let thread = frame.thread;
        let step: Box<dyn Plan> = match how {
            Run::Continue | Run::ContinueThread => return Ok(None),
            Run::Signal(signal) => {
                self.control(thread)?.signal = signal;
                return Ok(None);
            }
            Run::Jump(spec) => return self.jump(thread, &spec).map(|()| None),
            Run::Finish => return self.plan_finish(frame).map(Some),
            Run::Until(spec) => return self.plan_run_to(frame, &spec, true).map(Some),
            Run::Advance(spec) => return self.plan_run_to(frame, &spec, false).map(Some),
            Run::Step | Run::Next => {
                let calls = if how == Run::Step { Calls::Enter } else { Calls::Skip };
                Box::new(LineStep::new(&mut self.walker(thread), calls)?.following(self.pollings(thread)?))
            }
            Run::StepInto(callee) => {
                let chosen = callee.map(|spec| self.resolve_location(&spec)).transpose()?;
                Box::new(LineStep::into_call(&mut self.walker(thread), chosen)?)
            }
            Run::UntilNextLine => Box::new(LineStep::forward(&mut self.walker(thread))?),
            Run::StepInstruction => Box::new(InstructionStep(Calls::Enter)),
            Run::NextInstruction => Box::new(InstructionStep(Calls::Skip)),
        };
        Ok(Some((step, Goal::Step { from: self.source_frame(thread)? })))
    }

    fn plan_finish(&mut self, id: FrameId) -> Result<(Box<dyn Plan>, Goal)> {
        let frame = self.frame(id)?;
        let machine = &frame.machine;
        if let (Some(loaded), Some(function)) = (frame.module(), frame.function())
            && frame.scope() != ScopeId::BODY
            && machine.cfa.is_some()
        {
            let ranges =
                function.scope(frame.scope()).ranges.iter().map(|range| loaded.loaded(range)).collect();
            let key = FrameKey::new(machine, &Place::at(&self.target, machine.lookup_pc()));
            let suspended = (machine.index > 0).then(|| Resumption::of(machine));
            return Ok((Box::new(InlineExit::new(key, ranges, suspended)), Goal::Finish { called: None }));
        }
        let is_outermost = self.visible_frame(id.thread, id.level + 1)?.is_none();
        let caller = self.target.machine_frame(id.thread, machine.index + 1)?.filter(|_| !is_outermost);
        let caller = caller.ok_or(Error::other("\"finish\" not meaningful in the outermost frame."))?;
        let called = self.returning(&frame);
        let back = Resumption::of(&caller);
        // A fault's handler may return past the instruction that faulted.
        let may_skip = caller.is_signal_trampoline && self.fault(id.thread)?.is_some();
        let skipped = may_skip.then(|| self.target.static_instruction(back.pc)).flatten();
        let beyond = Vec::from_iter(skipped.map(|instruction| back.pc + instruction.length));
        Ok((Box::new(RunTo::locations(beyond, Some(back), None)), Goal::Finish { called }))
    }

    fn plan_run_to(
        &mut self,
        id: FrameId,
        spec: &LocationSpec,
        same_frame: bool,
    ) -> Result<(Box<dyn Plan>, Goal)> {
        let locations = self.resolve_location(spec)?.iter().map(|location| location.address).collect();
        let machine = self.frame(id)?.machine.clone();
        let caller = self.target.machine_frame(id.thread, machine.index + 1)?;
        let plan = RunTo::locations(
            locations,
            caller.as_deref().map(Resumption::of),
            machine.cfa.filter(|_| same_frame),
        );
        Ok((Box::new(plan), Goal::Location))
    }

    fn jump(&mut self, thread: ThreadNumber, spec: &LocationSpec) -> Result<()> {
        let mut addresses: Vec<LoadAddress> =
            self.resolve_location(spec)?.iter().map(|place| place.address).collect();
        if addresses.len() > 1 {
            // Of a template's or an inlined function's copies, the one in this function is meant.
            let pc = self.target.pc(thread)?;
            let here = Place::at(&self.target, pc).entry();
            addresses.retain(|&address| Place::at(&self.target, address).entry() == here);
        }
        let [address] = addresses[..] else {
            return Err(Error::other(
                "That location has several addresses. Give one, as in \"jump *ADDRESS\".",
            ));
        };
        self.target.set_role(thread, RegisterRole::Pc, address)?;
        self.control(thread)?.arrived_at = None;
        Ok(())
    }
}
