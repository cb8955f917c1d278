//! Frames as plain data, for front ends.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use scry_symbols::unwind::PlanSource;
use scry_symbols::{Language, SourcePosition};
use scry_target_api::LoadAddress;

use super::saved::Slot;
use super::{Frame, FrameKind, StackEnd};
use crate::target::Role;
use crate::{Debugger, FrameId, Result, ThreadNumber};

/// One line of a backtrace.
#[derive(Clone, Debug)]
pub struct FrameInfo {
    /// 0 for the innermost frame.
    pub level: usize,
    /// The next instruction that it will run.
    pub pc: LoadAddress,
    /// How it came to be.
    pub kind: FrameKind,
    /// The qualified name of its function or, without debug information, of its symbol.
    pub function: Option<Arc<str>>,
    /// Whether its arguments and variables are described.
    pub has_debug_info: bool,
    /// The file that its code comes from.
    pub module: Option<Arc<Path>>,
    /// Whether that file is the executable.
    pub in_executable: bool,
    /// Its line, which is never 0.
    pub source: Option<SourcePosition>,
    /// Whether the line alone says where it is, so that the address can be left out.
    pub at_line_start: bool,
    /// Its function's language.
    pub language: Option<Language>,
}

/// How a frame lies on the stack.
#[derive(Clone, Debug)]
pub struct FrameDetails {
    /// The frame.
    pub frame: FrameInfo,
    /// Its canonical frame address: the stack pointer before it was called.
    pub cfa: Option<LoadAddress>,
    /// Where it returns to.
    pub return_address: Option<LoadAddress>,
    /// The canonical frame address of the frame that called it.
    pub caller_cfa: Option<LoadAddress>,
    /// The canonical frame address of the frame that it called.
    pub callee_cfa: Option<LoadAddress>,
    /// What its caller was found by.
    pub unwound_by: Option<PlanSource>,
    /// The registers that it keeps in memory for its caller, and where.
    pub saved_registers: Vec<(String, LoadAddress)>,
}

impl crate::target::Target {
    /// Whether the frames that have been unwound end for any reason but the end of the stack.
    pub(crate) fn machine_stack_is_cut_short(&self, thread: ThreadNumber) -> Result<bool> {
        let last = self.thread(thread)?.stack.machine.last();
        Ok(last.is_none_or(|last| last.caller.as_ref().is_err_and(StackEnd::is_error)))
    }
}

impl Debugger {
    /// The frame at `level`, within the bounds that the settings give a backtrace.
    pub(crate) fn visible_frame(&mut self, thread: ThreadNumber, level: usize) -> Result<Option<Rc<Frame>>> {
        if self.settings.backtrace_limit.is_some_and(|limit| level >= limit.max(1)) {
            return Ok(None);
        }
        let frame = self.target.find_frame(thread, level, self.settings.backtrace_past_main)?;
        if frame.as_ref().is_some_and(|frame| frame.module().is_none()) && self.search_remaining_modules() {
            return self.visible_frame(thread, level);
        }
        Ok(frame)
    }

    /// Describes a frame, or gives `None` past the last. The stack is unwound only that far.
    pub fn frame_info(&mut self, id: FrameId) -> Result<Option<FrameInfo>> {
        self.check_frame(id)?;
        Ok(self.visible_frame(id.thread, id.level)?.map(|frame| describe(id.level, &frame)))
    }

    /// How many frames a thread has, counting no further than `limit`.
    pub fn stack_depth(&mut self, thread: ThreadNumber, limit: Option<usize>) -> Result<usize> {
        let mut depth = 0;
        while limit.is_none_or(|limit| depth < limit) && self.visible_frame(thread, depth)?.is_some() {
            depth += 1;
        }
        Ok(depth)
    }

    /// Why a thread's stack ends where it does.
    pub fn stack_end(&mut self, thread: ThreadNumber) -> Result<StackEnd> {
        let depth = self.stack_depth(thread, None)?;
        let past_main = self.settings.backtrace_past_main;
        if self.target.find_frame(thread, depth, past_main)?.is_some() {
            return Ok(StackEnd::Limit);
        }
        let stack = &self.target.thread(thread)?.stack;
        if stack.main.is_some() && !past_main {
            return Ok(StackEnd::Main);
        }
        Ok(stack.machine.last().and_then(|last| last.caller.clone().err()).unwrap_or(StackEnd::Outermost))
    }

    /// How a frame lies on the stack.
    pub fn frame_details(&mut self, id: FrameId) -> Result<FrameDetails> {
        let frame = self.frame(id)?;
        let machine = &frame.machine;
        let caller = machine.caller.as_ref().ok();
        let description = self.target.description()?;
        let saved = description.registers.iter().filter_map(|register| {
            let number = register.dwarf?;
            let entry = caller?.registers.listed().iter().find(|(other, _)| *other == number)?;
            match entry.1 {
                // What an inner frame saved is only passed on by this one.
                Slot::Memory(address) if !machine.registers.listed().contains(entry) => {
                    Some((register.name.clone(), address))
                }
                _ => None,
            }
        });
        let mut cfa_at = |level: Option<usize>| self.visible_frame(id.thread, level?).ok()??.machine.cfa;
        Ok(FrameDetails {
            cfa: machine.cfa,
            return_address: caller.map(|caller| caller.position.pc),
            caller_cfa: cfa_at(Some(id.level + 1)),
            callee_cfa: cfa_at(id.level.checked_sub(1)),
            unwound_by: machine.unwound_by,
            saved_registers: saved.collect(),
            frame: describe(id.level, &frame),
        })
    }
}

fn describe(level: usize, frame: &Frame) -> FrameInfo {
    let is_at_inlined_call = frame.inline_depth + 1 < frame.code.levels.len();
    let starts_row = frame.code.starts_statement && !frame.machine.follows_call;
    FrameInfo {
        level,
        pc: frame.machine.pc,
        kind: frame.kind,
        function: frame.name().cloned(),
        has_debug_info: frame.function().is_some(),
        module: frame.module().map(|loaded| loaded.path.clone()).or_else(|| frame.code.unread_module.clone()),
        in_executable: frame.module().is_some_and(|loaded| loaded.role == Role::Executable),
        source: frame.position().cloned(),
        at_line_start: frame.position().is_some() && (is_at_inlined_call || starts_row),
        language: frame.subprogram().map(|subprogram| subprogram.language),
    }
}
