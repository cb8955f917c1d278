//! Watchpoints: stopping when a value is touched.
//!
//! Every piece of memory that the expression reads is watched, so `p->x` follows `p`. The hardware only
//! says that something was touched; the expression is then evaluated again and compared. Where debug
//! registers cannot serve, that is done after every instruction.

use std::ops::Range;

use scry_expr_eval::{CompileOptions, FormatOptions, Program, Trace, Value};
use scry_target_api::{Access, BreakpointKind, Error as TargetError, LoadAddress, Watchpoint};

use super::{Breakpoint, BreakpointNumber, Breakpoints, Trigger};
use crate::plans::Resumption;
use crate::{Debugger, Error, FrameId, Hit, HitDetail, Result, ThreadNumber};

const PURE: CompileOptions = CompileOptions { pure: true, statements: false };

pub(super) struct Watch {
    expression: String,
    access: Access,
    /// `None` from when its variables move until it is compiled again.
    subject: Option<Subject>,
    pub(super) scope: Option<Scope>,
    /// What it was when last looked at, or `None` if it could not be read.
    value: Option<Value>,
    /// The same as text. What a pointer or a container led to then may have been freed since.
    shown: Option<String>,
    /// The thread that it was made in, whose thread-locals it means.
    thread: Option<ThreadNumber>,
    inserted: Vec<Watchpoint>,
    pub(super) software: bool,
}

#[derive(Clone)]
enum Subject {
    Expression(Program),
    Memory(Value),
}

/// The frame whose variables the expression names.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    pub(super) thread: ThreadNumber,
    cfa: Option<LoadAddress>,
    inline_depth: usize,
    /// Where it returns to, which has a trap. With the CFA, this tells it from a later frame in its place.
    exit: Option<Resumption>,
}

impl Breakpoints {
    pub(crate) fn has_software_watchpoints(&self) -> bool {
        self.watches().any(|(_, watch)| watch.software)
    }

    pub(crate) fn has_watchpoints(&self) -> bool {
        self.watches().next().is_some()
    }

    fn watches(&self) -> impl Iterator<Item = (BreakpointNumber, &Watch)> {
        self.enabled_monitors().filter_map(|monitor| Some((monitor.number, monitor.watch.as_ref()?)))
    }

    fn watch_mut(&mut self, number: BreakpointNumber) -> Result<&mut Watch> {
        self.get_mut(number)?.watch.as_mut().ok_or(Error::NoBreakpoint(number))
    }
}

impl Debugger {
    pub(super) fn prepare_watchpoint(&mut self, watchpoint: &mut Breakpoint) -> Result<()> {
        let Trigger::Watch { expression, access, by_location } = watchpoint.trigger.clone() else {
            return Ok(());
        };
        let frame = self.selected_frame().ok();
        let mut context = self.scope(frame)?;
        let program = Program::compile(&mut context, &expression, PURE)?;
        if let Some(condition) = &watchpoint.options.condition {
            Program::compile(&mut context, condition, CompileOptions::default())?;
        }
        let trace = program.run_traced(&mut context);
        if trace.value.is_ok() && trace.memory.is_empty() && !trace.read_registers {
            return Err(Error::Other(format!("Cannot watch constant value `{expression}'.")));
        }
        let (subject, frame) = if by_location {
            let value = program.run(&mut context)?;
            let address = value
                .address()
                .ok_or(Error::other("Attempt to take address of value not located in memory."))?;
            (Subject::Memory(Value::in_memory(value.ty().clone(), address)), None)
        } else {
            (Subject::Expression(program.clone()), frame.filter(|_| program.uses_frame()))
        };
        let scope = frame.map(|frame| self.enter_watch_scope(frame)).transpose()?;
        let (subject, inserted, thread) = (Some(subject), Vec::new(), self.selected_thread());
        watchpoint.watch = Some(Watch {
            expression,
            access,
            subject,
            scope,
            value: None,
            shown: None,
            thread,
            inserted,
            software: false,
        });
        Ok(())
    }

    fn enter_watch_scope(&mut self, id: FrameId) -> Result<Scope> {
        let frame = self.frame(id)?;
        let exit =
            self.target.machine_frame(id.thread, frame.machine.index + 1)?.as_deref().map(Resumption::of);
        if let Some(exit) = exit {
            self.acquire_trap(exit.pc, BreakpointKind::Software)?;
        }
        Ok(Scope { thread: id.thread, cfa: frame.machine.cfa, inline_depth: frame.inline_depth, exit })
    }

    pub(super) fn release_watch_scope(&mut self, watch: &Watch) {
        if let Some(exit) = watch.scope.and_then(|scope| scope.exit) {
            self.release_trap(exit.pc, BreakpointKind::Software);
        }
    }

    /// The frame that a watchpoint's expression belongs to, if it has one and that is still there.
    pub(super) fn watch_frame(&mut self, number: BreakpointNumber) -> Result<Option<FrameId>> {
        let Some(scope) = self.breakpoint(number)?.watch.as_ref().and_then(|watch| watch.scope) else {
            return Ok(None);
        };
        if self.target.thread(scope.thread)?.control.executing.is_some() {
            self.pause_threads()?;
        }
        let mut level = 0;
        while let Some(frame) = self.target.frame(scope.thread, level)? {
            if frame.machine.cfa == scope.cfa && frame.inline_depth <= scope.inline_depth {
                let caller = self.target.machine_frame(scope.thread, frame.machine.index + 1)?;
                let is_same_call = caller.map(|caller| caller.pc) == scope.exit.map(|exit| exit.pc);
                return is_same_call.then(|| self.paused_frame_id(scope.thread, level)).transpose();
            }
            level += 1;
        }
        Ok(None)
    }

    /// The thread that a watchpoint was made in or, if that is gone, any that can be looked at.
    fn watch_thread(&mut self, number: BreakpointNumber) -> Result<Option<ThreadNumber>> {
        let own = self.breakpoints.watch_mut(number)?.thread;
        if own.and_then(|own| self.target.thread(own).ok()).is_some_and(|own| own.control.executing.is_some())
        {
            self.pause_threads()?;
        }
        // A stub may not have said yet that a thread has ended.
        let own = own.filter(|&own| self.target.pc(own).is_ok());
        let mut paused = self.target.threads().filter(|thread| thread.control.executing.is_none());
        Ok(own.or_else(|| Some(paused.next()?.number)))
    }

    /// Evaluates a watchpoint's expression. `None` means that its frame is gone.
    fn sample(&mut self, number: BreakpointNumber) -> Result<Option<Trace>> {
        let watch = self.breakpoints.watch_mut(number)?;
        let (subject, text, has_scope) =
            (watch.subject.clone(), watch.expression.clone(), watch.scope.is_some());
        let frame = match self.watch_frame(number)? {
            None if has_scope => return Ok(None),
            None => self.watch_thread(number)?.map(|thread| self.paused_frame_id(thread, 0)).transpose()?,
            found => found,
        };
        let subject = match subject {
            Some(subject) => subject,
            None => Subject::Expression(Program::compile(&mut self.scope(None)?, &text, PURE)?),
        };
        let mut context = self.scope(frame)?;
        let trace = match &subject {
            Subject::Expression(program) => program.run_traced(&mut context),
            Subject::Memory(value) => {
                let memory = value.address().map(|start| start..start + value.ty().size().unwrap_or(1));
                Trace {
                    value: value.frozen(&mut context),
                    memory: Vec::from_iter(memory),
                    read_registers: false,
                }
            }
        };
        self.breakpoints.watch_mut(number)?.subject = Some(subject);
        Ok(Some(trace))
    }

    /// Puts a watchpoint in the program, starting from the value as it is now, or takes it out.
    pub(super) fn update_watchpoint(&mut self, number: BreakpointNumber, wanted: bool) -> Result<()> {
        if !wanted {
            return self.watch_memory(number, &[]);
        }
        // A patch reads what its condition names, and writes below the stack.
        self.remove_patches()?;
        let is_stale = self.breakpoints.watch_mut(number)?.subject.is_none();
        match self.sample(number) {
            Ok(Some(trace)) => self.follow(number, trace),
            // It may name a library that has yet to load again.
            Err(Error::Expression(_)) if is_stale => Ok(()),
            other => other.map(drop),
        }
    }

    /// Takes `trace` as the watchpoint's state, and watches what it read.
    fn follow(&mut self, number: BreakpointNumber, trace: Trace) -> Result<()> {
        let watch = self.breakpoints.watch_mut(number)?;
        let (access, value) = (watch.access, trace.value.ok());
        if watch.shown.is_none() || differ(&watch.value, &value) {
            let shown = self.show(number, &value)?;
            self.breakpoints.watch_mut(number)?.shown = Some(shown);
        }
        self.breakpoints.watch_mut(number)?.value = value;
        let in_hardware = match trace.read_registers {
            true => Err(Error::other("It is in a register.")),
            false if !self.settings.hardware_watchpoints => {
                Err(Error::other("Hardware watchpoints are off."))
            }
            false => self.watch_memory(number, &trace.memory),
        };
        if in_hardware.is_err() {
            self.watch_memory(number, &[])?;
        }
        self.breakpoints.watch_mut(number)?.software = in_hardware.is_err();
        match in_hardware {
            Err(error) if access != Access::Write => Err(Error::Other(format!(
                "Expression cannot be implemented with read/access watchpoint. {error}"
            ))),
            _ => Ok(()),
        }
    }

    fn watch_memory(&mut self, number: BreakpointNumber, ranges: &[Range<LoadAddress>]) -> Result<()> {
        let untagged =
            |range: &Range<LoadAddress>| self.target.untagged(range.start)..self.target.untagged(range.end);
        let ranges: Vec<_> = ranges.iter().map(untagged).collect();
        let watch = self.breakpoints.watch_mut(number)?;
        if watch.inserted.iter().map(|one| one.address..one.address + one.length).eq(ranges.iter().cloned()) {
            return Ok(());
        }
        let (old, access) = (std::mem::take(&mut watch.inserted), watch.access);
        self.prepare_for_change()?;
        for one in old {
            // If the process is gone or the link is down, the next request will say so.
            let _ = self.target.link().map(|(backend, pid)| backend.remove_watchpoint(pid, one));
        }
        self.set_windows_hook(crate::windows::Hook::ThreadStart);
        for range in ranges {
            let (backend, pid) = self.target.link()?;
            let mut one = Watchpoint { address: range.start, length: range.end - range.start, access };
            match backend.insert_watchpoint(pid, one) {
                // Writes are then told from reads by the value having changed.
                Err(TargetError::Unsupported(_)) if access == Access::Read => {
                    one.access = Access::ReadWrite;
                    backend.insert_watchpoint(pid, one)?;
                }
                other => other?,
            }
            self.breakpoints.watch_mut(number)?.inserted.push(one);
        }
        Ok(())
    }

    /// The watchpoints that stop a thread which has touched `address`, or with `None` has only stepped.
    pub(crate) fn check_watchpoints(
        &mut self,
        thread: ThreadNumber,
        address: Option<LoadAddress>,
    ) -> Result<Vec<Hit>> {
        if self.is_calling() {
            return Ok(Vec::new());
        }
        // One instruction may set off several watchpoints, and the hardware names only one.
        let suspects = self.breakpoints.watches().filter(|(_, watch)| address.is_some() || watch.software);
        let mut hits = Vec::new();
        for number in suspects.map(|(number, _)| number).collect::<Vec<_>>() {
            hits.extend(self.check_watchpoint(thread, number, address)?);
        }
        Ok(hits)
    }

    fn check_watchpoint(
        &mut self,
        thread: ThreadNumber,
        number: BreakpointNumber,
        address: Option<LoadAddress>,
    ) -> Result<Option<Hit>> {
        let trace = match self.sample(number) {
            Ok(Some(trace)) => trace,
            Ok(None) => return Ok(Some(scope_ended(number))),
            Err(Error::Expression(_)) => return Ok(None),
            Err(error) => return Err(error),
        };
        let watch = self.breakpoints.watch_mut(number)?;
        let (expression, access, old) = (watch.expression.clone(), watch.access, watch.shown.clone());
        let covers = |one: &Watchpoint| address.is_some_and(|address| address - one.address < one.length);
        let touched = watch.inserted.iter().any(covers);
        let changed = differ(&watch.value, &trace.value.as_ref().ok().cloned());
        if let Err(error) = self.follow(number, trace) {
            self.warn(format!("Watchpoint {number}: {error}"));
        }
        let new = self.breakpoints.watch_mut(number)?.shown.clone().unwrap_or_default();
        let detail = match access {
            Access::Write | Access::ReadWrite if changed => {
                HitDetail::Changed { expression, access, old: old.unwrap_or_default(), new }
            }
            Access::Read | Access::ReadWrite if touched && !changed => {
                HitDetail::Accessed { expression, access, value: new }
            }
            _ => return Ok(None),
        };
        self.consider(thread, number, None, detail)
    }

    fn show(&mut self, number: BreakpointNumber, value: &Option<Value>) -> Result<String> {
        let Some(value) = value.clone() else { return Ok("<unreadable>".into()) };
        let frame = self.watch_frame(number)?;
        Ok(scry_expr_eval::format_or_error(&mut self.scope(frame)?, &Ok(value), &FormatOptions::default()))
    }

    /// The watchpoints whose frame has just returned to `pc`. A disabled one is deleted without a stop.
    pub(super) fn check_watch_scopes(&mut self, thread: ThreadNumber, pc: LoadAddress) -> Result<Vec<Hit>> {
        let mut hits = Vec::new();
        for number in self.breakpoints.monitors.clone() {
            let monitor = self.breakpoint(number)?;
            let enabled = monitor.options.enabled;
            if let Some(Scope { thread: owner, exit: Some(exit), .. }) =
                monitor.watch.as_ref().and_then(|watch| watch.scope)
                && owner == thread
                && exit.is_reached(pc, self.target.sp(thread)?)
            {
                if enabled { hits.push(scope_ended(number)) } else { self.delete_breakpoint(number)? }
            }
        }
        Ok(hits)
    }

    /// Takes the present values as the old ones, because Scry itself has changed the program's state.
    pub(crate) fn refresh_watched_values(&mut self) {
        self.set_watchpoints_inserted(true);
    }

    pub(crate) fn set_watchpoints_inserted(&mut self, inserted: bool) {
        for number in self.breakpoints.watches().map(|(number, _)| number).collect::<Vec<_>>() {
            if let Err(error) = self.update_watchpoint(number, inserted && self.target.is_live()) {
                self.warn(format!("Watchpoint {number}: {error}"));
            }
        }
    }

    /// Takes the watchpoints out of the hardware for a moment, or puts them back. Their values are kept.
    pub(crate) fn suspend_watchpoints(&mut self, suspended: bool) -> Result<()> {
        let (backend, pid) = self.target.link()?;
        for &one in self.breakpoints.watches().flat_map(|(_, watch)| &watch.inserted) {
            if suspended {
                backend.remove_watchpoint(pid, one)?
            } else {
                backend.insert_watchpoint(pid, one)?
            }
        }
        Ok(())
    }

    /// Has expressions over globals compiled afresh: those that read from `within`, or with `None` all.
    pub(super) fn forget_watched_expressions(&mut self, within: Option<Range<LoadAddress>>) {
        for number in self.breakpoints.monitors.clone() {
            let Ok(watch) = self.breakpoints.watch_mut(number) else { continue };
            let reads =
                |range: &Range<LoadAddress>| watch.inserted.iter().any(|one| range.contains(&one.address));
            if watch.scope.is_none() && within.as_ref().is_none_or(reads) {
                watch.subject.take_if(|subject| matches!(subject, Subject::Expression(_)));
                let _ = self.watch_memory(number, &[]);
            }
        }
    }

    /// The program is gone. Watchpoints on its frames go with it, and the others wait for the next.
    pub(super) fn forget_watched_memory(&mut self) {
        for number in self.breakpoints.monitors.clone() {
            let Ok(watch) = self.breakpoints.watch_mut(number) else { continue };
            watch.inserted.clear();
            if watch.scope.take().is_some() {
                let _ = self.delete_breakpoint(number);
            }
        }
    }
}

fn differ(old: &Option<Value>, new: &Option<Value>) -> bool {
    old.as_ref()
        .zip(new.as_ref())
        .map_or(old.is_some() != new.is_some(), |(old, new)| !old.same_contents(new))
}

fn scope_ended(number: BreakpointNumber) -> Hit {
    Hit { number, location: None, temporary: true, commands: Vec::new(), detail: HitDetail::ScopeEnded }
}
