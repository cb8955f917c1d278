//! Puts patches into the program, takes them out, and leads threads out of them.

use std::ops::Range;
use std::rc::Rc;

use scry_expr_eval::{SavedRegister, compile_condition};
use scry_target_api::{
    BreakpointKind::Software, Detour, LoadAddress, Os, Pid, RegisterId, RegisterRole, Term,
};

use crate::arch::{Patching, Stage, Trampoline};
use crate::{ConditionTier, Debugger, Error, Result, ThreadNumber};

pub(super) struct Patch {
    /// From the breakpoint to the end of the displaced instructions.
    covers: Range<LoadAddress>,
    /// Where the jump goes, and the bytes that it replaces.
    site: LoadAddress,
    original: Vec<u8>,
    condition: Term,
    trampoline: Trampoline,
}

impl Patch {
    /// Without a trap the rest of the trampoline is harmless, but the condition may fault.
    fn detour(&self) -> Detour {
        let Trampoline { start, trap, ref jump, ref skip_condition, .. } = self.trampoline;
        let (written, original, exits) = (jump.clone(), self.original.clone(), vec![(start..trap, trap)]);
        let shortcut = Some((start, skip_condition.clone()));
        Detour { address: self.site, written, original, thread: None, exits, shortcut, pushed: None }
    }
}

impl Debugger {
    fn patching(&self) -> Result<&'static Patching> {
        let patching = self.target.architecture()?.patching.as_ref();
        patching.ok_or_else(|| crate::Error::other("Code cannot be patched on this architecture."))
    }

    /// The patch that is in the program for the breakpoints at `address`.
    pub(super) fn patch_at(&self, address: LoadAddress) -> Option<Rc<Patch>> {
        self.patch_over(address).filter(|patch| patch.covers.start == address)
    }

    pub(super) fn patch_over(&self, address: LoadAddress) -> Option<Rc<Patch>> {
        let conditions = &self.run.conditions;
        // Patches that are not in use may overlap the one that is, but are as short.
        let near = conditions.patches.range(..=address).rev().take_while(|(start, _)| address - **start < 32);
        let mut applied = near
            .map(|(_, patch)| patch)
            .filter(|patch| conditions.applied.contains_key(&patch.trampoline.start));
        applied.find(|patch| patch.covers.contains(&address)).cloned()
    }

    /// Where a thread goes on from, that has been through the breakpoints at a patched `address`.
    pub(crate) fn patch_bypass(&self, address: LoadAddress) -> Option<LoadAddress> {
        self.patch_at(address).map(|patch| patch.trampoline.bypass)
    }

    pub(super) fn can_patch(&mut self, address: LoadAddress, condition: &Term) -> bool {
        let Ok(rules) = self.patching() else { return false };
        self.settings.fastest_tier == ConditionTier::Program
            && !self.breakpoints.has_watchpoints()
            && self.target.machine().os == Os::Linux
            && !self.run.conditions.is_code_read_only
            && !self.run.conditions.out_of_reach.contains(&address)
            && self.may_get_arena()
            && self.displaceable(rules, address).is_some()
            && uses_only(condition, &self.saved_registers(rules))
            && !(self.may_fault(address, condition)
                && self.target.link().is_ok_and(|(backend, pid)| backend.blocks_fault_handler(pid)))
    }

    /// Returns whether the condition is now in the program. `thread` is paused, and may be borrowed.
    pub(super) fn try_patch(
        &mut self,
        thread: ThreadNumber,
        address: LoadAddress,
        condition: &Term,
    ) -> Result<bool> {
        if !self.all_run_freely() || !self.can_patch(address, condition) {
            return Ok(false);
        }
        self.pause_threads()?;
        let known = self.run.conditions.patches.get(&address).filter(|patch| patch.condition == *condition);
        let Some(patch) = known.cloned().or_else(|| self.build_patch(thread, address, condition)) else {
            return Ok(false);
        };
        self.lead_all_out()?;
        let mut present = vec![0; patch.original.len()];
        self.target.read_exact(patch.site, &mut present)?;
        if present != patch.original || !self.all_run_freely() || self.is_anyone_inside(&patch)? {
            return Ok(false);
        }
        self.take_back_condition(address)?;
        let (backend, pid) = self.target.link()?;
        backend.note_detour(pid, &patch.detour())?;
        backend.insert_breakpoint(pid, patch.trampoline.trap, Software)?;
        backend.remove_breakpoint(pid, address, Software)?;
        self.run.conditions.applied.insert(patch.trampoline.start, patch.clone());
        self.target.write(patch.site, &patch.trampoline.jump)?;
        self.target.masked.insert(patch.site, patch.original.clone());
        Ok(true)
    }

    fn saved_registers(
        &mut self,
        rules: &'static Patching,
    ) -> impl Fn(RegisterId) -> Option<SavedRegister> + use<> {
        let description = self.machine();
        move |register| {
            let info = &description.registers[register.0];
            if info.role == Some(RegisterRole::Sp) {
                return Some(SavedRegister::Is(rules.area_depth as i32));
            }
            let index = rules.saved.iter().position(|name| *name == info.name)?;
            Some(SavedRegister::At((index * description.arch.pointer_size()) as i32))
        }
    }

    fn build_patch(
        &mut self,
        thread: ThreadNumber,
        address: LoadAddress,
        condition: &Term,
    ) -> Option<Rc<Patch>> {
        let rules = self.patching().ok()?;
        let displaced = self.displaceable(rules, address)?;
        let code =
            compile_condition(self.target.arch().ok()?, condition, &self.saved_registers(rules)).ok()?;
        // The rest of a trampoline is far shorter than this.
        let arena = self.arena_for(thread, rules, address, code.len() as u64 + 512);
        let built = arena.and_then(|arena| {
            let start = self.run.conditions.arenas[arena].free.start;
            Some((arena, start, (rules.build)(&*self.target.decoder().ok()?, start, &displaced, &code)?))
        });
        let Some((arena, start, trampoline)) = built else {
            self.run.conditions.out_of_reach.extend(self.system_mmap().map(|_| address));
            return None;
        };
        // The arena is protected as the program's code is.
        if self.target.write(start, &trampoline.code).is_err() {
            self.run.conditions.is_code_read_only = true;
            return None;
        }
        self.run.conditions.arenas[arena].free.start =
            start + trampoline.code.len().next_multiple_of(16) as u64;
        let site = displaced[0].address;
        let mut original: Vec<u8> = displaced.into_iter().flat_map(|one| one.bytes).collect();
        let covers = address..site + original.len() as u64;
        original.truncate(trampoline.jump.len());
        let patch = Rc::new(Patch { covers, site, original, condition: condition.clone(), trampoline });
        self.run.conditions.patches.insert(address, patch.clone());
        Some(patch)
    }

    /// Whether a thread is, or may come back from a signal handler to, where the patch would be.
    fn is_anyone_inside(&mut self, patch: &Patch) -> Result<bool> {
        if self.has_interrupted_arrival(patch.covers.start) {
            return Ok(true);
        }
        let is_inside = |pc: LoadAddress| pc > patch.covers.start && pc < patch.covers.end;
        if self.target.instruction_at(patch.covers.start)?.length == patch.covers.end - patch.covers.start {
            return Ok(false);
        }
        for thread in self.target.threads().map(|thread| thread.number).collect::<Vec<_>>() {
            let mut index = 0;
            while let Some(frame) = self.target.machine_frame(thread, index)? {
                if is_inside(frame.pc) {
                    return Ok(true);
                }
                index += 1;
            }
            if self.target.machine_stack_is_cut_short(thread)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives the program its own code back, with every thread in it.
    pub(crate) fn remove_patches(&mut self) -> Result<()> {
        if self.run.conditions.any_patched() {
            self.pause_threads()?;
            self.lead_all_out()?;
        }
        while let Some(patch) = self.run.conditions.applied.values().next().cloned() {
            self.restore(&patch)?;
        }
        Ok(())
    }

    pub(super) fn remove_patch(&mut self, patch: &Patch) -> Result<()> {
        self.pause_threads()?;
        self.lead_all_out()?;
        self.restore(patch)
    }

    /// No thread may be in the patch's trampoline.
    fn restore(&mut self, patch: &Patch) -> Result<()> {
        if self.run.conditions.applied.remove(&patch.trampoline.start).is_none() {
            return Ok(());
        }
        self.target.masked.remove(&patch.site);
        self.target.forget_state();
        let pid = self.target.link()?.1;
        let was_there = self.undo_jump(pid, patch)?;
        let backend = self.target.link()?.0;
        backend.remove_breakpoint(pid, patch.trampoline.trap, Software)?;
        if was_there {
            backend.insert_breakpoint(pid, patch.covers.start, Software)?;
        }
        Ok(())
    }

    /// Returns whether the jump was there. Its library may have been unmapped, and the memory reused.
    fn undo_jump(&mut self, pid: Pid, patch: &Patch) -> Result<bool> {
        let (backend, mut present) = (self.target.link()?.0, vec![0; patch.original.len()]);
        backend.read_memory(pid, patch.site, &mut present)?;
        if present == patch.trampoline.jump {
            backend.write_memory(pid, patch.site, &patch.original)?;
        }
        Ok(present == patch.trampoline.jump)
    }

    /// Takes out of a forked child the patches that it was born with.
    pub(crate) fn remove_inherited_patches(&mut self, child: Pid) -> Result<()> {
        let patches: Vec<_> = self.run.conditions.patches.values().cloned().collect();
        patches.iter().try_for_each(|patch| self.undo_jump(child, patch).map(drop))
    }

    /// Moves a paused thread that is in a trampoline to the same point of the program's own code.
    pub(crate) fn lead_out(&mut self, thread: ThreadNumber) -> Result<()> {
        match self.move_out(thread)? {
            Some(overwritten) => self.remove_patch(&overwritten),
            None => Ok(()),
        }
    }

    fn lead_all_out(&mut self) -> Result<()> {
        let mut overwritten = Vec::new();
        for thread in self.target.threads().map(|thread| thread.number).collect::<Vec<_>>() {
            match self.move_out(thread) {
                // It has been killed, and will run nothing more.
                Err(Error::Target(scry_target_api::Error::NoThread(_))) => {}
                moved => overwritten.extend(moved?),
            }
        }
        overwritten.iter().try_for_each(|patch| self.restore(patch))
    }

    /// Returns the patch that must now come out, if the thread's next instruction is one that it overwrote.
    fn move_out(&mut self, thread: ThreadNumber) -> Result<Option<Rc<Patch>>> {
        if !self.run.conditions.any_patched() {
            return Ok(None);
        }
        let pc = self.target.pc(thread)?;
        let Some((_, patch)) = self.run.conditions.applied.range(..=pc).next_back() else { return Ok(None) };
        let (patch, rules) = (patch.clone(), self.patching()?);
        let Some(stage) = patch.trampoline.stage_at(pc) else { return Ok(None) };
        let (breakpoint, sp) = (patch.covers.start, self.target.sp(thread)?);
        let mut values = Vec::new();
        let (pc, sp) = match stage {
            Stage::Displaced { pc, pushed } => (if pc == patch.site { breakpoint } else { pc }, sp + pushed),
            Stage::Saving { pushed } => (breakpoint, sp + pushed),
            Stage::SavingFlags => (breakpoint, self.read_saved(thread, sp, 0, &mut values)?),
            Stage::Restoring { popped } => {
                (breakpoint, self.read_saved(thread, sp - popped, rules.saved_flags, &mut values)?)
            }
            Stage::Testing => {
                let area = LoadAddress(self.target.named_register(thread, rules.area_register)?);
                (breakpoint, self.read_saved(thread, area, rules.saved_flags, &mut values)?)
            }
        };
        values.extend([
            self.target.role_value(RegisterRole::Sp, sp)?,
            self.target.role_value(RegisterRole::Pc, pc)?,
        ]);
        let id = self.target.thread(thread)?.id;
        self.target.forget_state();
        self.target.link()?.0.write_registers(id, &values)?;
        if !matches!(stage, Stage::Displaced { .. }) {
            return self.disown_fault(thread).map(|()| None);
        }
        if pc == breakpoint {
            self.note_arrival(thread, breakpoint)?;
        }
        Ok(patch.covers.contains(&pc).then_some(patch))
    }

    /// Adds to `values` the registers in a save area, with those bits of the flags that are in `saved_flags`.
    /// Returns the stack pointer that goes with them.
    fn read_saved(
        &mut self,
        thread: ThreadNumber,
        area: LoadAddress,
        saved_flags: u64,
        values: &mut Vec<(RegisterId, Vec<u8>)>,
    ) -> Result<LoadAddress> {
        let (description, rules) = (self.target.description()?, self.patching()?);
        let word = description.arch.pointer_size();
        let mut bytes = vec![0; rules.saved.len() * word];
        self.target.read_exact(area, &mut bytes)?;
        // The flags go first: a remote target is sent the others together.
        for (name, bytes) in rules.saved.iter().zip(bytes.chunks(word)).rev() {
            let register = description
                .by_name(name)
                .ok_or_else(|| Error::Other(format!("The target has no {name}.")))?;
            let mut value = description.byte_order.decode(bytes) as u64;
            if description.registers[register.0].role == Some(RegisterRole::Flags) {
                value = value & saved_flags | self.target.named_register(thread, name)? & !saved_flags;
            }
            let bytes = description.byte_order.encode(value.into(), description.registers[register.0].size);
            values.push((register, bytes));
        }
        Ok(area + rules.area_depth)
    }
}

fn uses_only(term: &Term, saved: &dyn Fn(RegisterId) -> Option<SavedRegister>) -> bool {
    match term {
        Term::Constant(_) => true,
        Term::Register(register) => saved(*register).is_some(),
        Term::Load(one, _) | Term::SignExtend(one, _) | Term::ZeroExtend(one, _) => uses_only(one, saved),
        Term::Binary(_, left, right) => uses_only(left, saved) && uses_only(right, saved),
        Term::Select(a, b, c) => [a, b, c].iter().all(|one| uses_only(one, saved)),
    }
}
