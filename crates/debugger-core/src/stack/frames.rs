//! The frames that the user sees.

use std::rc::Rc;
use std::sync::Arc;

use scry_symbols::{Function, ScopeId, SourcePosition, Subprogram};
use scry_target_api::FileAddress;

use super::{Code, MachineFrame};
use crate::target::{LoadedModule, Target};
use crate::{Result, ThreadNumber};

/// How a frame came to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    /// By a call instruction.
    Normal,
    /// Its code is part of its caller's.
    Inline,
    /// Its function ended by jumping to another, and has nothing left on the stack.
    TailCall,
    /// The kernel made it, to run a signal handler.
    Signal,
}

/// One activation of a source function.
pub(crate) struct Frame {
    pub machine: Rc<MachineFrame>,
    pub kind: FrameKind,
    /// How many inlined calls lie between the real function and this one.
    pub inline_depth: usize,
    pub code: Rc<Code>,
}

impl Frame {
    pub(crate) fn module(&self) -> Option<&LoadedModule> {
        self.code.module.as_ref()
    }

    /// The real function, into which this frame's may be inlined.
    pub(crate) fn function(&self) -> Option<&Arc<Function>> {
        self.code.function.as_ref()
    }

    /// The real function's body, or the inlined call.
    pub(crate) fn scope(&self) -> ScopeId {
        self.code.levels[self.inline_depth].scope
    }

    pub(crate) fn subprogram(&self) -> Option<&Arc<Subprogram>> {
        Some(self.function()?.subprogram_of(self.scope()))
    }

    /// The address in the module by which to choose scopes and locations.
    pub(crate) fn file_pc(&self) -> Option<FileAddress> {
        Some(self.machine.lookup_pc().in_file(self.module()?.bias))
    }

    pub(crate) fn position(&self) -> Option<&SourcePosition> {
        self.code.levels[self.inline_depth].position.as_ref()
    }

    pub(crate) fn name(&self) -> Option<&Arc<str>> {
        self.code.levels[self.inline_depth].name.as_ref()
    }
}

impl Target {
    /// The frame at `level`, or `None` past the last. This goes on beyond the main function.
    pub(crate) fn frame(&mut self, thread: ThreadNumber, level: usize) -> Result<Option<Rc<Frame>>> {
        self.find_frame(thread, level, true)
    }

    pub(super) fn find_frame(
        &mut self,
        thread: ThreadNumber,
        level: usize,
        past_main: bool,
    ) -> Result<Option<Rc<Frame>>> {
        loop {
            let state = self.thread(thread)?;
            let stack = &state.stack;
            let hidden = state.hidden_inlines.min(stack.frames.first().map_or(0, |top| top.inline_depth));
            let index = level.saturating_add(hidden);
            if !past_main && stack.main.is_some_and(|main| index > main) {
                return Ok(None);
            }
            if let Some(frame) = stack.frames.get(index) {
                return Ok(Some(Rc::clone(frame)));
            }
            if !self.expand_next(thread)? {
                return Ok(None);
            }
        }
    }

    /// Adds the frames of one more machine frame, if there is one.
    fn expand_next(&mut self, thread: ThreadNumber) -> Result<bool> {
        let stack = &self.thread(thread)?.stack;
        let (index, callee) = (stack.expanded, stack.frames.last().cloned());
        let Some(machine) = self.machine_frame(thread, index)? else { return Ok(false) };
        let code = self.code_at(machine.lookup_pc());
        if let Some(callee) = callee {
            let arch = self.architecture()?;
            let jumps = self.tail_calls(thread, arch, &callee.code, &machine, &code);
            for &pc in jumps.as_deref().unwrap_or_default().iter().rev() {
                let gone = Rc::new(callee.machine.tail_caller(arch, &machine, pc));
                let code = self.code_at(gone.lookup_pc());
                self.push_frames(thread, gone, code, FrameKind::TailCall)?;
            }
        }
        let kind = if machine.is_signal_trampoline { FrameKind::Signal } else { FrameKind::Normal };
        let is_main = code.is_main && !calls_itself(&machine, &code);
        self.push_frames(thread, machine, code, kind)?;
        let stack = &mut self.thread_mut(thread)?.stack;
        stack.expanded += 1;
        if is_main {
            stack.main.get_or_insert(stack.frames.len() - 1);
        }
        Ok(true)
    }

    fn push_frames(
        &mut self,
        thread: ThreadNumber,
        machine: Rc<MachineFrame>,
        code: Rc<Code>,
        kind: FrameKind,
    ) -> Result<()> {
        let frame = |inline_depth| {
            let kind = if inline_depth == 0 { kind } else { FrameKind::Inline };
            Rc::new(Frame { machine: Rc::clone(&machine), kind, inline_depth, code: Rc::clone(&code) })
        };
        self.thread_mut(thread)?.stack.frames.extend((0..code.levels.len()).rev().map(frame));
        Ok(())
    }
}

fn calls_itself(machine: &MachineFrame, code: &Code) -> bool {
    let (Ok(caller), Some(loaded), Some(function)) = (&machine.caller, &code.module, &code.function) else {
        return false;
    };
    function.contains(caller.position.lookup_pc().in_file(loaded.bias))
}
