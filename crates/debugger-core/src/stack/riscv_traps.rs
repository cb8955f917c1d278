//! RISC-V's trap handlers.
//!
//! The processor saves nothing but the pc, in one register that the next trap overwrites. A handler is known
//! by the trap vector that leads to it, or by its way of returning. It is given a made-up return address,
//! whose frame stands for the trap as an EXC_RETURN does on a Cortex-M.

use std::ops::Range;

use scry_symbols::unwind::Plan;
use scry_target_api::{Arch, LoadAddress};

use super::StackEnd;
use super::machine::Activation;
use super::plans::{Position, Site};
use super::saved::{FrameState, Registers, Slot};
use crate::target::Target;
use crate::{Flow, ThreadNumber};

const RA: u16 = 1;
const ECALL: [u8; 4] = [0x73, 0, 0, 0];
/// The DWARF numbers of the integer and floating-point registers.
const REGISTERS: Range<u16> = 1..64;
/// No handler is longer, so no more of a function is searched.
const LONGEST_HANDLER: u64 = 4096;

/// A privilege mode that takes traps.
pub(crate) struct Mode {
    /// The first letter of its registers' names.
    pub(crate) letter: char,
    /// The made-up return address, which is odd so that it is no instruction's.
    mark: LoadAddress,
    /// `mret` or `sret`.
    return_instruction: u32,
    /// The number of its scratch register. That of its exception pc is the next.
    scratch: u32,
    /// The bit of its status register that lets interrupts in.
    enable: u64,
}

pub(crate) static MODES: [Mode; 2] = [
    Mode {
        letter: 'm',
        mark: LoadAddress(0xffff_ffff),
        return_instruction: 0x3020_0073,
        scratch: 0x340,
        enable: 8,
    },
    Mode {
        letter: 's',
        mark: LoadAddress(0xffff_fffd),
        return_instruction: 0x1020_0073,
        scratch: 0x140,
        enable: 2,
    },
];

impl Mode {
    /// The mode whose trap the frame at `pc` stands for.
    pub(crate) fn marked_by(pc: LoadAddress) -> Option<&'static Mode> {
        MODES.iter().find(|mode| mode.mark == pc)
    }
}

/// Whether `instruction` is a `csrrw` of this register, and if so the register that gets its old value.
fn swap_with(instruction: u32, register: u32) -> Option<u32> {
    (instruction & 0x707f == 0x1073 && instruction >> 20 == register).then_some(instruction >> 7 & 31)
}

impl Target {
    pub(crate) fn is_riscv(&self) -> bool {
        matches!(self.arch(), Ok(Arch::Riscv32 | Arch::Riscv64))
    }

    pub(crate) fn trap_register(&mut self, thread: ThreadNumber, mode: &Mode, name: &str) -> Option<u64> {
        self.named_register(thread, &format!("{}{name}", mode.letter)).ok()
    }

    /// The number of the latest trap's cause, and whether that was an interrupt.
    pub(crate) fn trap_cause(&mut self, thread: ThreadNumber, mode: &Mode) -> Option<(u64, bool)> {
        let cause = self.trap_register(thread, mode, "cause")?;
        Some((cause & 0xfff, cause >> (8 * self.arch().ok()?.pointer_size() - 1) != 0))
    }

    /// Where the latest trap went.
    pub(crate) fn trap_entry(&mut self, thread: ThreadNumber, mode: &Mode) -> Option<LoadAddress> {
        let vector = self.trap_register(thread, mode, "tvec")?;
        let interrupt =
            (vector & 3 == 1).then(|| self.trap_cause(thread, mode)).flatten().filter(|cause| cause.1);
        Some(LoadAddress(vector & !3) + interrupt.map_or(0, |cause| 4 * cause.0))
    }

    /// The 32-bit instructions of a function, each with its address.
    fn wide_instructions(&mut self, function: &Range<LoadAddress>) -> Vec<(LoadAddress, u32)> {
        let code =
            self.code_bytes(function.start, (function.end - function.start).min(LONGEST_HANDLER) as usize);
        let (mut found, mut offset) = (Vec::new(), 0);
        while let Some(&bytes) = code.get(offset..).and_then(<[u8]>::first_chunk::<4>) {
            let is_wide = bytes[0] & 3 == 3;
            found.extend(is_wide.then(|| (function.start + offset as u64, u32::from_le_bytes(bytes))));
            offset += if is_wide { 4 } else { 2 };
        }
        found
    }
}

impl FrameState<'_> {
    /// If this frame is a trap handler's: its canonical frame address, and the frame that stands for the trap.
    pub(super) fn trap_behind(
        &mut self,
        site: &Site,
        sp: LoadAddress,
    ) -> Option<(Option<LoadAddress>, Result<Activation, StackEnd>)> {
        let code = site.function.as_ref().map(|code| self.target.wide_instructions(code)).unwrap_or_default();
        let (mode, at_entry) = MODES.iter().find_map(|mode| {
            let entry =
                self.target.trap_entry(self.thread, mode).filter(|entry| entry.0 != 0 || mode.letter == 'm');
            let jump = entry.filter(|&entry| self.target.is_module_code(entry));
            let jump = jump
                .and_then(|entry| self.target.static_instruction(entry))
                .filter(|it| it.flow == Flow::Jump);
            let start = site.function.as_ref().map(|function| function.start);
            let is_vectored = start.is_some() && [entry, jump.and_then(|jump| jump.target)].contains(&start);
            // Start-up code also returns in this way, to a lower mode and an address of its own choice.
            let returns = code.iter().any(|it| it.1 == mode.return_instruction)
                && code.iter().all(|it| swap_with(it.1, mode.scratch + 1).is_none());
            let at_entry = entry == Some(self.pc) && !site.position.follows_call;
            (at_entry || is_vectored || returns).then_some((mode, at_entry))
        })?;
        let plan = site.correction.as_ref().or(site.table.as_ref());
        let plan = plan.or_else(|| site.guesses(self.target, self.arch).first()).filter(|_| !at_entry);
        let cfa =
            if at_entry { Some(sp.0) } else { plan.and_then(|plan| self.compute(&plan.cfa, None).ok()) };
        let swaps_stack = code.iter().any(|&(address, instruction)| {
            address < self.pc && swap_with(instruction, mode.scratch) == Some(self.arch.stack_pointer.into())
        });
        let trap = self.resumption(mode).and_then(|pc| match cfa {
            _ if swaps_stack => {
                Err(format!("the trap handler has put the stack pointer away in {}scratch", mode.letter))
            }
            None => Err("the size of the trap handler's frame is not known".to_owned()),
            Some(cfa) => Ok(Activation {
                position: Position { pc: mode.mark, follows_call: false },
                sp: LoadAddress(cfa),
                registers: self.interrupted_registers(site, plan, cfa, pc),
            }),
        });
        Some((cfa.map(LoadAddress), trap.map_err(StackEnd::Unavailable)))
    }

    /// Where the trap returns to, if the register that says so can still be believed.
    fn resumption(&mut self, mode: &Mode) -> Result<u64, String> {
        let name = format!("{}epc", mode.letter);
        let inner = self.target.thread(self.thread).map(|thread| &thread.stack.machine);
        if inner.is_ok_and(|frames| frames.iter().any(|frame| frame.pc == mode.mark)) {
            return Err(format!("a later trap has overwritten {name}"));
        }
        if self
            .target
            .trap_register(self.thread, mode, "status")
            .is_some_and(|status| status & mode.enable != 0)
        {
            return Err(format!("the trap handler has let interrupts in, which may have overwritten {name}"));
        }
        self.target.trap_register(self.thread, mode, "epc").ok_or(format!("the stub does not give {name}"))
    }

    /// With no `plan`, the handler has yet to run an instruction.
    fn interrupted_registers(&mut self, site: &Site, plan: Option<&Plan>, cfa: u64, pc: u64) -> Registers {
        let mut slots =
            vec![(self.arch.program_counter, Slot::Value(pc)), (self.arch.stack_pointer, Slot::Value(cfa))];
        for plan in plan.into_iter().chain(site.table.as_ref().filter(|_| plan.is_some())) {
            // What an ordinary function would return to is just one more register here.
            let own_pc = self.arch.program_counter;
            let renamed = |&(number, slot): &(u16, Slot)| (if number == own_pc { RA } else { number }, slot);
            let saved: Vec<_> = self.caller_registers(plan, cfa).listed().to_vec();
            slots.extend(saved.iter().map(renamed));
        }
        // A compiler saves every register that a handler changes, and says so. Others may save them unseen.
        let lookup_pc = site.position.lookup_pc();
        let is_compiled = self
            .target
            .code_at(lookup_pc)
            .function
            .as_ref()
            .is_some_and(|function| function.subprogram.language != scry_symbols::Language::Assembly);
        if plan.is_none() || is_compiled && site.table.is_some() {
            slots.extend(REGISTERS.map(|number| (number, self.registers.slot(self.arch, number))));
        }
        Registers::Unwound(slots.into())
    }

    /// The code that goes on after this frame, if the frame stands for a trap.
    pub(super) fn interrupted_on_riscv(&mut self, sp: LoadAddress) -> Option<Activation> {
        let mode = Mode::marked_by(self.pc)?;
        let Slot::Value(pc) = self.registers.slot(self.arch, self.arch.program_counter) else { return None };
        // A handler returns past an `ecall`, whether or not it has moved the pc on yet.
        let is_call = self.target.code_bytes(LoadAddress(pc), ECALL.len()) == ECALL
            && self.target.trap_cause(self.thread, mode).is_some_and(|(_, is_interrupt)| !is_interrupt);
        let position = Position { pc: LoadAddress(pc) + if is_call { 4 } else { 0 }, follows_call: false };
        Some(Activation { position, sp, registers: self.registers.clone() })
    }
}
