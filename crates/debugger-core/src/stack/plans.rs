//! Finding the unwind plans for an instruction.
//!
//! Tables are trusted, but they are not always exact: some compilers and most hand-written code
//! describe the stack only at calls. Where the instructions prove a table wrong, they win. Without a
//! table there are only guesses, and one is believed only if it leads to a real return address.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use scry_symbols::unwind::{Formula, Plan, PlanSource, Rule, TableRow};
use scry_target_api::{Arch, LoadAddress, Os};

use super::analysis::{self, Reach, Text};
use super::nameless;
use crate::SymbolOffset;
use crate::arch::{Architecture, Decoded, Flow, SignalReturn};
use crate::target::Target;

/// Where a frame is in its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Position {
    pub pc: LoadAddress,
    /// Whether `pc` is a return address. If not, the frame was stopped or interrupted there.
    pub follows_call: bool,
}

impl Position {
    /// An address within the frame's current instruction. A return address may lie in the next line or,
    /// after a call that never returns, in the next function.
    pub(super) fn lookup_pc(self) -> LoadAddress {
        self.pc - u64::from(self.follows_call)
    }
}

/// The ways to unwind from one position.
pub(super) struct Site {
    pub position: Position,
    pub function: Option<Range<LoadAddress>>,
    pub table: Option<Plan>,
    /// What the instructions say, in a place where tables are often wrong.
    pub correction: Option<Plan>,
    guesses: OnceCell<Vec<Plan>>,
}

impl Site {
    /// Plans for when there is no table or it leads nowhere, the most reliable first.
    pub(super) fn guesses(&self, target: &mut Target, arch: &'static Architecture) -> &[Plan] {
        self.guesses.get_or_init(|| {
            let Position { pc, follows_call } = self.position;
            let mut text = ProgramText { target, arch };
            let lookup_pc = self.position.lookup_pc();
            let mut plans = Vec::new();
            let entered = self.function.as_ref();
            plans.extend(entered.and_then(|code| analysis::from_entry(arch, &mut text, code, lookup_pc)));
            plans.extend(analysis::to_return(arch, &mut text, pc, follows_call, Reach::Function));
            if self.table.is_some() {
                // The stack is corrupt. A frame pointer could step over the damage and hide it.
                return plans;
            }
            if follows_call && entered.is_none() && text.target.is_module_code(lookup_pc) {
                let function = nameless::calling_function(arch, &mut text, pc);
                plans.extend(
                    function.and_then(|code| analysis::from_entry(arch, &mut text, &code, lookup_pc)),
                );
            }
            // There a function with no table is a leaf.
            let is_windows = text.target.os() == Os::Windows;
            if !follows_call {
                let word = arch.call_pushes;
                let pushed: &[i64] = if text.target.is_stub(pc) {
                    // Lazy binding pushes the slot's number and then the module.
                    &[0, word, 2 * word]
                } else if text.target.is_module_code(pc) && arch.link_register.is_none() && !is_windows {
                    &[]
                } else {
                    // A call through a wild pointer, generated code, or a leaf that never returns.
                    &[0]
                };
                plans.extend(pushed.iter().map(|&bytes| analysis::after_call(arch, bytes)));
            }
            let is_chained = match text.target.modules.unread_at(pc) {
                Some(_) => text.target.chains_all_frames(),
                // The notes of a Mach-O core do not say how far a library reaches.
                None => text.decode(pc).is_some() || follows_call && text.target.os() == Os::Darwin,
            };
            if is_chained {
                plans.push((arch.frame_pointer_plan)());
            }
            plans
        })
    }
}

impl Target {
    pub(super) fn site(&mut self, arch: &'static Architecture, position: Position) -> Rc<Site> {
        if let Some(site) = self.modules.unwinding.sites.get(&position) {
            return Rc::clone(site);
        }
        let site = Rc::new(self.study_site(arch, position));
        // Code outside any module may be replaced at any time.
        if self.modules.at(position.pc).is_some() {
            self.modules.unwinding.sites.insert(position, Rc::clone(&site));
        }
        site
    }

    fn study_site(&mut self, arch: &'static Architecture, position: Position) -> Site {
        let mut site =
            Site { position, function: None, table: None, correction: None, guesses: OnceCell::new() };
        let pc = position.lookup_pc();
        let row = self.table_row(pc);
        if let Some(signal_return) = self.signal_return(arch, position.pc) {
            // The C library's table, if it has one, lists only the integer registers.
            let mut plan = (signal_return.plan)();
            if let Some((row, _)) =
                row.filter(|(row, _)| row.plan.is_signal_frame && arch.link_register.is_none())
            {
                plan.cfa = row.plan.cfa;
            }
            site.table = Some(plan);
            return site;
        }
        let is_past_end = |(row, bias): &(TableRow, u64)| row.function.end.loaded(*bias) == position.pc;
        if position.follows_call
            && row.as_ref().is_none_or(is_past_end)
            && let Some((mut root, bias)) = self.table_row(position.pc)
            && root.function.start.loaded(bias) == position.pc
            && !self.is_return_address(arch, position.pc)
        {
            // `makecontext` starts a stack with the entry of a function in place of a return address.
            root.plan.rules = vec![(root.plan.return_address, Rule::Lost)];
            site.position.follows_call = false;
            site.table = Some(root.plan);
            return site;
        }
        let Some((row, bias)) = row else {
            site.function = self.modules.at(pc).and_then(|loaded| {
                let symbol = loaded.module.symbol_at(pc.in_file(loaded.bias))?;
                let start = symbol.address.loaded(loaded.bias);
                Some(start..(start + symbol.size).max(pc + 1))
            });
            if site.function.is_none() && arch.link_register.is_some() {
                // The stub that starts lazy binding comes first, and is jumped to with nothing pushed.
                site.function = self.stubs_start(pc).map(|start| start..pc + 1);
            }
            site.table =
                self.modules.at(pc).and_then(|loaded| loaded.module.call_plan(pc.in_file(loaded.bias)));
            let text = &mut ProgramText { target: self, arch };
            if position.follows_call && nameless::ends_thread(arch, text, position.pc) {
                let rules = vec![(arch.program_counter, Rule::Lost)];
                site.table = Some(Plan { rules, ..analysis::after_call(arch, 0) });
            } else if site.table.is_some() && !position.follows_call {
                let entered =
                    site.function.as_ref().and_then(|code| analysis::from_entry(arch, text, code, pc));
                site.correction =
                    entered.or_else(|| analysis::to_return(arch, text, pc, false, Reach::Function));
            }
            return site;
        };
        let function = row.function.start.loaded(bias)..row.function.end.loaded(bias);
        if let Some(plan) = self.windows_plan(position, function.start) {
            (site.function, site.table) = (Some(function), Some(plan));
            return site;
        }
        let mut text = ProgramText { target: self, arch };
        if row.plan.source == PlanSource::CompactUnwind {
            // It says nothing of a prologue or an epilogue, where registers may be saved in part.
            let exact =
                (!position.follows_call).then(|| analysis::from_entry(arch, &mut text, &function, pc));
            (site.function, site.table) = (Some(function), Some(exact.flatten().unwrap_or(row.plan)));
            return site;
        }
        site.correction = if row.plan.is_signal_frame || ends_stack(&row.plan) {
            None
        } else if is_untouched(arch, &row) {
            // The table may be an empty one, or may describe the whole prologue at its end.
            (pc != function.start).then(|| analysis::from_entry(arch, &mut text, &function, pc)).flatten()
        } else if position.follows_call {
            None
        } else {
            analysis::to_return(arch, &mut text, pc, false, Reach::Epilogue).or_else(|| {
                // Where tables leave epilogues out, only what came before tells a tail call from a jump table.
                let is_doubtful = arch.link_register.is_some()
                    && text.is_entry(function.start)
                    && text.leads_to_computed_jump(pc);
                is_doubtful.then(|| analysis::from_entry(arch, &mut text, &function, pc)).flatten()
            })
        };
        site.function = Some(function);
        site.table = Some(row.plan);
        site
    }

    /// The plan for what a PE image's table leaves out: an epilogue, or the dispatcher of exceptions.
    fn windows_plan(&self, position: Position, function: LoadAddress) -> Option<Plan> {
        let loaded = self.modules.at(function).filter(|loaded| loaded.module.os() == Os::Windows)?;
        if self.is_exported_as(function, crate::windows::DISPATCHER) {
            return crate::arch::exception_dispatcher_plan(loaded.module.arch());
        }
        (!position.follows_call).then(|| loaded.module.epilogue_plan(position.pc.in_file(loaded.bias)))?
    }

    /// Whether the system's own libraries keep frame pointers, which then lead through one that is missing.
    pub(super) fn chains_all_frames(&self) -> bool {
        matches!(
            (self.os(), self.arch()),
            (_, Ok(Arch::Aarch64)) | (Os::Darwin, _) | (Os::Windows, Ok(Arch::X86))
        )
    }

    /// The row for `pc`, and its module's bias.
    pub(crate) fn table_row(&self, pc: LoadAddress) -> Option<(TableRow, u64)> {
        let loaded = self.modules.at(pc)?;
        Some((loaded.module.unwind_row(pc.in_file(loaded.bias))?, loaded.bias))
    }

    pub(crate) fn is_stub(&self, pc: LoadAddress) -> bool {
        self.stubs_start(pc).is_some()
    }

    /// The start of the section of stubs that holds `pc`.
    fn stubs_start(&self, pc: LoadAddress) -> Option<LoadAddress> {
        let loaded = self.modules.at(pc)?;
        let section = loaded.module.section_at(pc.in_file(loaded.bias))?;
        loaded.module.is_stub_code(pc.in_file(loaded.bias)).then(|| section.range.start.loaded(loaded.bias))
    }

    pub(crate) fn is_module_code(&self, pc: LoadAddress) -> bool {
        self.modules.at(pc).is_some_and(|loaded| {
            let pc = pc.in_file(loaded.bias);
            loaded.module.segments().iter().any(|segment| segment.executable && segment.range.contains(&pc))
        })
    }

    /// The sequence that ends a signal handler, if `pc` is in one.
    fn signal_return(&mut self, arch: &Architecture, pc: LoadAddress) -> Option<&'static SignalReturn> {
        arch.signal_returns.iter().find(|SignalReturn { code, .. }| {
            code.iter().any(|&(offset_of_pc, _)| {
                let start = pc - offset_of_pc;
                code.iter().all(|&(offset, bytes)| self.code_bytes(start + offset, bytes.len()) == bytes)
            })
        })
    }

    /// Whether a call could have pushed `address`.
    pub(super) fn is_return_address(&mut self, arch: &'static Architecture, address: LoadAddress) -> bool {
        if self.is_exception_return(address) {
            return true;
        }
        if let Some(&known) = self.modules.unwinding.return_addresses.get(&address) {
            return known;
        }
        let in_module = self.modules.at(address).is_some();
        let mut text = ProgramText { target: self, arch };
        let is_call = |length| {
            text.decode(address - length).is_some_and(|call| call.flow == Flow::Call && call.length == length)
        };
        let follows_call =
            arch.call_lengths.clone().any(is_call) || self.signal_return(arch, address).is_some();
        let answer = follows_call && (!in_module || self.is_module_code(address - 1));
        if in_module {
            self.modules.unwinding.return_addresses.insert(address, answer);
        }
        answer
    }
}

pub(super) fn ends_stack(plan: &Plan) -> bool {
    matches!(plan.rule(plan.return_address), Some(Rule::Lost))
}

/// Whether a row says that nothing has happened to the stack since its function was entered.
fn is_untouched(arch: &Architecture, row: &TableRow) -> bool {
    row.range.start == row.function.start
        && matches!(row.plan.cfa, Formula::Register(base, offset) if (base, offset) == (arch.stack_pointer, arch.call_pushes))
}

struct ProgramText<'a> {
    target: &'a mut Target,
    arch: &'static Architecture,
}

impl ProgramText<'_> {
    /// Whether the next branch after `address`, within the length of an epilogue, is to a computed address.
    fn leads_to_computed_jump(&mut self, mut address: LoadAddress) -> bool {
        for _ in 0..Reach::Epilogue.instructions(self.arch) {
            match self.decode(address) {
                Some(Decoded { flow: Flow::Other, length, .. }) => address = address + length,
                branch => return branch.is_some_and(|branch| branch.flow == Flow::IndirectJump),
            }
        }
        false
    }
}

impl Text for ProgramText<'_> {
    fn decode(&mut self, address: LoadAddress) -> Option<Decoded> {
        self.target.static_instruction(address)
    }

    fn is_entry(&mut self, address: LoadAddress) -> bool {
        match self.target.table_row(address) {
            Some((row, bias)) if row.function.start.loaded(bias) == address => {
                is_untouched(self.arch, &row) || row.plan.source == PlanSource::CompactUnwind
            }
            // Linkers for these machines write no tables for their stubs and veneers.
            None if self.arch.link_register.is_some() => {
                let is_start = |symbol: SymbolOffset| symbol.offset == 0 && !symbol.name.contains(".cold");
                self.target.is_stub(address) || self.target.symbol_offset(address).is_some_and(is_start)
            }
            _ => false,
        }
    }
}
