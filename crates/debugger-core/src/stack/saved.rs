//! Where each of a frame's registers is, and how a plan gives the same for its caller.

use std::rc::Rc;

use scry_symbols::unwind::{Formula, Plan, Rule};
use scry_symbols::{LocationContext, Unavailable};
use scry_target_api::{LoadAddress, RegisterId, RegisterRole};

use super::MachineFrame;
use crate::arch::{self, Architecture};
use crate::target::Target;
use crate::{Error, Result, ThreadNumber};

/// Where a frame's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slot {
    /// In the thread's register with this DWARF number.
    Live(u16),
    Memory(LoadAddress),
    /// Nowhere, but it is known.
    Value(u64),
    Lost,
}

/// Where all of a frame's registers are.
#[derive(Clone)]
pub(super) enum Registers {
    /// Those of the innermost frame are the thread's.
    Live,
    /// By DWARF number. Any other is the thread's if calls preserve it, and lost if not.
    Unwound(Rc<[(u16, Slot)]>),
}

impl Registers {
    pub(super) fn listed(&self) -> &[(u16, Slot)] {
        match self {
            Registers::Live => &[],
            Registers::Unwound(slots) => slots,
        }
    }

    pub(super) fn slot(&self, arch: &Architecture, number: u16) -> Slot {
        match self.listed().iter().find(|(other, _)| *other == number) {
            Some(&(_, slot)) => slot,
            None if matches!(self, Registers::Live) => Slot::Live(number),
            None if arch.callee_saved.contains(&number) || arch.thread_wide.contains(&number) => {
                Slot::Live(number)
            }
            None => Slot::Lost,
        }
    }
}

/// One frame's registers and the memory around them.
pub(super) struct FrameState<'a> {
    pub target: &'a mut Target,
    pub arch: &'static Architecture,
    pub thread: ThreadNumber,
    pub registers: &'a Registers,
    pub pc: LoadAddress,
}

impl FrameState<'_> {
    /// The word in a slot.
    pub(super) fn word(&mut self, slot: Slot) -> Result<u64, Unavailable> {
        match slot {
            Slot::Value(value) => Ok(value),
            Slot::Memory(address) if self.target.is_device(address) => Err(Unavailable::Memory(address)),
            Slot::Memory(address) => {
                self.target.read_pointer(address).map_err(|_| Unavailable::Memory(address))
            }
            Slot::Live(number) => Ok(self.target.byte_order().decode(&self.live(number)?) as u64),
            Slot::Lost => Err(Unavailable::NotSaved),
        }
    }

    fn live(&mut self, number: u16) -> Result<Vec<u8>, Unavailable> {
        let bytes = self.target.live_register(self.thread, number);
        bytes.map_err(|error| Unavailable::Other(error.to_string()))?.ok_or(Unavailable::NotSaved)
    }

    /// `cfa` is `None` for the formula that gives it.
    pub(super) fn compute(&mut self, formula: &Formula, cfa: Option<u64>) -> Result<u64, Unavailable> {
        match (formula, cfa) {
            (Formula::Cfa(offset), _) => Ok(cfa.ok_or(Unavailable::NotSaved)?.wrapping_add_signed(*offset)),
            (Formula::Register(number, offset), _) => {
                Ok(self.word(self.registers.slot(self.arch, *number))?.wrapping_add_signed(*offset))
            }
            (Formula::Pointer(number, at, offset), _) => {
                let address = LoadAddress(self.compute(&Formula::Register(*number, *at), None)?);
                Ok(self.word(Slot::Memory(address))?.wrapping_add_signed(*offset))
            }
            (Formula::Expression(expression), Some(cfa)) => expression.evaluate_from(self, cfa),
            (Formula::Expression(expression), None) => expression.evaluate_address(self),
        }
    }

    pub(super) fn caller_registers(&mut self, plan: &Plan, cfa: u64) -> Registers {
        let arch = self.arch;
        let mut slots = Vec::with_capacity(plan.rules.len() + arch.callee_saved.len() + 1);
        for (number, rule) in &plan.rules {
            let slot = match rule {
                Rule::Lost => Ok(Slot::Lost),
                Rule::In(other) => Ok(self.registers.slot(arch, *other)),
                Rule::At(address) => self.compute(address, Some(cfa)).map(|at| Slot::Memory(LoadAddress(at))),
                Rule::Is(value) => self.compute(value, Some(cfa)).map(Slot::Value),
            };
            let number = if *number == plan.return_address { arch.program_counter } else { *number };
            slots.push((number, slot.unwrap_or(Slot::Lost)));
        }
        if arch.link_register.is_some() && plan.rule(plan.return_address).is_none() {
            slots.push((arch.program_counter, self.registers.slot(arch, plan.return_address)));
        }
        // RISC-V's routines that save registers for a function return by another, and leave its own alone.
        let spared =
            arch.link_register.filter(|&link| ![link, arch.program_counter].contains(&plan.return_address));
        let unchanged =
            self.registers.listed().iter().filter(|(number, _)| arch.callee_saved.contains(number));
        let defaults = unchanged.copied().chain(spared.map(|link| (link, self.registers.slot(arch, link))));
        let defaults = defaults.chain([(arch.stack_pointer, Slot::Value(cfa))]);
        slots.extend(defaults.filter(|&(number, _)| plan.rule(number).is_none()));
        Registers::Unwound(slots.into())
    }
}

impl LocationContext for FrameState<'_> {
    fn load_bias(&mut self) -> u64 {
        self.target.modules.at(self.pc).map_or(0, |loaded| loaded.bias)
    }

    fn read_memory(&mut self, address: LoadAddress, buffer: &mut [u8]) -> Result<(), Unavailable> {
        self.target.read_unasked(address, buffer).map_err(|_| Unavailable::Memory(address))
    }

    fn register(&mut self, number: u16) -> Result<Vec<u8>, Unavailable> {
        let word = self.word(self.registers.slot(self.arch, number))?;
        Ok(self.target.byte_order().encode(word.into(), size_of::<u64>()))
    }
}

impl Target {
    fn live_register(&mut self, thread: ThreadNumber, number: u16) -> Result<Option<Vec<u8>>> {
        let machine = self.description()?;
        match arch::of(machine.arch)?.register(&machine, number) {
            Some(register) => self.register(thread, register),
            None => Ok(None),
        }
    }

    /// Where an outer frame's register is, and how many of its bytes are known.
    fn outer_slot(&self, frame: &MachineFrame, register: RegisterId) -> Result<(Slot, usize)> {
        let machine = self.description()?;
        let (info, arch) = (&machine.registers[register.0], self.architecture()?);
        let slot = arch.number_of(info).map_or(Slot::Lost, |number| frame.registers.slot(arch, number));
        Ok((slot, if frame.follows_call { info.size.min(arch.callee_saved_size) } else { info.size }))
    }

    /// A register as `frame` sees it, or `None` if a callee may have overwritten it. Of some vector
    /// registers only the first bytes are left.
    pub(crate) fn frame_register(
        &mut self,
        thread: ThreadNumber,
        frame: &MachineFrame,
        register: RegisterId,
    ) -> Result<Option<Vec<u8>>> {
        if matches!(frame.registers, Registers::Live) {
            return self.register(thread, register);
        }
        match self.outer_slot(frame, register)? {
            _ if self.description()?.registers[register.0].role == Some(RegisterRole::Pc) => {
                let size = self.description()?.registers[register.0].size;
                Ok(Some(self.byte_order().encode(frame.pc.0.into(), size)))
            }
            (Slot::Live(number), size) => {
                Ok(self.live_register(thread, number)?.map(|bytes| bytes.into_iter().take(size).collect()))
            }
            (Slot::Memory(address), size) => {
                let mut bytes = vec![0; size];
                self.read_exact(address, &mut bytes)?;
                Ok(Some(bytes))
            }
            (Slot::Value(value), size) => Ok(Some(self.byte_order().encode(value.into(), size))),
            (Slot::Lost, _) => Ok(None),
        }
    }

    /// Changes a register in the place from which `frame` will get it back.
    pub(crate) fn set_frame_register(
        &mut self,
        thread: ThreadNumber,
        frame: &MachineFrame,
        register: RegisterId,
        bytes: &[u8],
    ) -> Result<()> {
        if matches!(frame.registers, Registers::Live) {
            return self.set_register(thread, register, bytes);
        }
        let machine = self.description()?;
        match self.outer_slot(frame, register)? {
            (Slot::Memory(address), size) => self.write(address, &bytes[..size.min(bytes.len())]),
            (Slot::Live(number), _) if let Some(live) = machine.by_dwarf(number) => {
                let mut whole = bytes.to_vec();
                whole.extend(self.register(thread, live)?.into_iter().flatten().skip(bytes.len()));
                self.set_register(thread, live, &whole)
            }
            _ => {
                let name = &machine.registers[register.0].name;
                Err(Error::Other(format!("Cannot change ${name} in this frame: it is not saved anywhere.")))
            }
        }
    }
}
