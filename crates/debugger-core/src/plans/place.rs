//! What plans ask about a thread and the code that it is in.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use scry_symbols::{Function, LineRow, ScopeId, SourcePosition};
use scry_target_api::LoadAddress;

use super::Resumption;
use crate::stack::MachineFrame;
use crate::target::{LoadedModule, Target};
use crate::{CodeLocation, Error, Result, Settings, ThreadNumber};

/// How many pieces of a line one step is told of.
const MOST_PIECES: usize = 32;
/// `endbr64`, and setting up the frame pointer.
const LONGEST_BARE_PROLOGUE: u64 = 8;

/// One stopped thread.
pub(crate) struct Walker<'a> {
    pub(crate) target: &'a mut Target,
    pub(crate) settings: &'a Settings,
    pub(crate) number: ThreadNumber,
}

impl Walker<'_> {
    pub(crate) fn pc(&mut self) -> Result<LoadAddress> {
        self.target.pc(self.number)
    }

    pub(crate) fn sp(&mut self) -> Result<LoadAddress> {
        self.target.sp(self.number)
    }

    pub(crate) fn frame(&mut self, index: usize) -> Result<Option<Rc<MachineFrame>>> {
        self.target.machine_frame(self.number, index)
    }

    pub(crate) fn innermost(&mut self) -> Result<Rc<MachineFrame>> {
        self.frame(0)?.ok_or(Error::NoStack)
    }

    /// Where `frame` goes on, if the thread has just entered a function or signal handler from there.
    pub(crate) fn called_from(&mut self, frame: FrameKey) -> Result<Option<Resumption>> {
        let mut caller = self.frame(1)?;
        if caller.as_ref().is_some_and(|caller| caller.is_signal_trampoline) {
            caller = self.frame(2)?;
        }
        let caller = caller.filter(|caller| frame.cfa.is_some() && caller.cfa == frame.cfa);
        Ok(caller.as_deref().map(Resumption::of))
    }

    /// The instruction after the one at the pc, reached with the stack as it is now.
    pub(crate) fn after(&mut self, length: u64) -> Result<Resumption> {
        Ok(Resumption { pc: self.pc()? + length, sp: self.sp()? })
    }

    /// Shows the thread `depth` inlined calls deep, where `place` is its pc.
    pub(crate) fn show_depth(&mut self, place: &Place, depth: usize) -> Result<()> {
        self.target.thread_mut(self.number)?.hidden_inlines = place.inlined.len().saturating_sub(depth);
        Ok(())
    }

    /// Shows the thread outside the inlined calls whose first instruction it has yet to run.
    pub(crate) fn hide_unentered_inlines(&mut self) -> Result<()> {
        let pc = self.pc()?;
        let place = Place::at(self.target, pc);
        self.show_depth(&place, place.entered_depth())
    }
}

/// Tells one call of a function from every other on the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameKey {
    pub(crate) cfa: Option<LoadAddress>,
    /// A tail call keeps the CFA, and changes this.
    pub(super) function: Option<LoadAddress>,
}

impl FrameKey {
    pub(crate) fn new(frame: &MachineFrame, place: &Place) -> FrameKey {
        FrameKey { cfa: frame.cfa, function: place.entry().or(frame.function_start) }
    }
}

/// What the debug information says about an address.
pub(crate) struct Place {
    pub(crate) address: LoadAddress,
    pub(crate) module: Option<LoadedModule>,
    pub(crate) function: Option<Arc<Function>>,
    /// The inlined calls that it is in, outermost first.
    pub(crate) inlined: Vec<ScopeId>,
    pub(crate) row: Option<LineRow>,
}

impl Place {
    pub(crate) fn at(target: &Target, address: LoadAddress) -> Place {
        let Some(loaded) = target.modules.at(address) else {
            return Place { address, module: None, function: None, inlined: Vec::new(), row: None };
        };
        let in_file = address.in_file(loaded.bias);
        let function = loaded.module.function_at(in_file);
        let chain = function.iter().flat_map(|function| function.inline_chain(in_file));
        let inlined = chain.filter(|&scope| scope != ScopeId::BODY).rev().collect();
        Place {
            address,
            module: Some(loaded.clone()),
            function,
            inlined,
            row: loaded.module.line_at(in_file),
        }
    }

    /// `address` with none of its module's debug information read.
    pub(super) fn unread(target: &Target, address: LoadAddress) -> Place {
        let module = target.modules.at(address).cloned();
        Place { address, module, function: None, inlined: Vec::new(), row: None }
    }

    pub(super) fn is_in_system_library(&self) -> bool {
        self.module.as_ref().is_some_and(LoadedModule::is_system)
    }

    /// The function that is `depth` inlined calls deep here.
    pub(crate) fn subprogram(&self, depth: usize) -> Option<&scry_symbols::Subprogram> {
        let scope = depth.checked_sub(1).map_or(ScopeId::BODY, |index| self.inlined[index]);
        Some(self.function.as_ref()?.subprogram_of(scope))
    }

    /// Whether the function that is `depth` inlined calls deep here is one of those that were found by a name.
    pub(super) fn is_in_any(&self, found: &[CodeLocation], depth: usize) -> bool {
        let name = self.subprogram(depth).map(|function| &function.qualified_name);
        let is_it = |location: &CodeLocation| match name {
            Some(name) => location.function.as_ref() == Some(name),
            // With no debug information, a location is at most a prologue past the entry.
            None => location.address - self.address <= LONGEST_BARE_PROLOGUE,
        };
        found.iter().any(is_it)
    }

    fn bias(&self) -> u64 {
        self.module.as_ref().map_or(0, |loaded| loaded.bias)
    }

    pub(crate) fn entry(&self) -> Option<LoadAddress> {
        Some(self.function.as_ref()?.entry.loaded(self.bias()))
    }

    pub(crate) fn after_prologue(&self) -> Option<LoadAddress> {
        Some(self.module.as_ref()?.module.after_prologue(self.function.as_ref()?).loaded(self.bias()))
    }

    pub(crate) fn starts_row(&self) -> bool {
        self.row.as_ref().is_some_and(|row| row.range.start.loaded(self.bias()) == self.address)
    }

    /// The addresses of this row or, with `whole_line`, of all the adjacent rows of its line.
    pub(crate) fn row_range(&self, whole_line: bool) -> Option<Range<LoadAddress>> {
        let loaded = self.module.as_ref()?;
        let line =
            whole_line.then(|| loaded.module.line_range_at(self.address.in_file(loaded.bias))).flatten();
        Some(loaded.loaded(&line.as_ref().or(self.row.as_ref())?.range))
    }

    /// A few rows of this line outside `known`, in the same function and inlined call. None holds the entry.
    pub(crate) fn other_pieces(&self, known: &Range<LoadAddress>) -> Vec<Range<LoadAddress>> {
        let (Some(loaded), Some(function), Some(here)) = (&self.module, &self.function, &self.row) else {
            return Vec::new();
        };
        let is_piece = |row: &LineRow| {
            let chain =
                function.inline_chain(row.range.start).into_iter().filter(|&scope| scope != ScopeId::BODY);
            (row.position.line, &row.position.file.path) == (here.position.line, &here.position.file.path)
                && !row.range.contains(&function.entry)
                && chain.rev().eq(self.inlined.iter().copied())
        };
        let rows = function.ranges().iter().flat_map(|range| loaded.module.lines_in(range.clone()));
        let pieces = rows.filter(is_piece).map(|row| loaded.loaded(&row.range));
        pieces.filter(|piece| !piece.is_empty() && !known.contains(&piece.start)).take(MOST_PIECES).collect()
    }

    /// The line that is current in the frame `depth` inlined calls deep.
    pub(crate) fn position(&self, depth: usize) -> Option<&SourcePosition> {
        match (self.inlined.get(depth), &self.function) {
            (Some(&callee), Some(function)) => function.scope(callee).inlined.as_ref()?.called_at.as_ref(),
            _ => self.row.as_ref().map(|row| &row.position),
        }
    }

    /// How many of the inlined calls here have begun before this address.
    pub(crate) fn entered_depth(&self) -> usize {
        let Some(function) = &self.function else { return 0 };
        let address = self.address.in_file(self.bias());
        let begun = |&id: &ScopeId| {
            let scope = function.scope(id);
            scope.contains(address - 1) && scope.inlined.as_ref().is_none_or(|call| call.entry != address)
        };
        self.inlined.iter().rposition(begun).map_or(0, |index| index + 1)
    }
}
