//! The frames that a Cortex-M pushes when it takes an exception.
//!
//! A handler is an ordinary function whose return address is an EXC_RETURN: no address, but bits that say
//! which stack has the interrupted code's registers, and which registers those are.

use scry_target_api::LoadAddress;

use super::StackEnd;
use super::machine::Activation;
use super::plans::Position;
use super::saved::{FrameState, Registers, Slot};
use crate::arch::FLAGS;
use crate::target::Target;

/// The bits of an EXC_RETURN.
const HANDLER_IS_SECURE: u64 = 1;
const PROCESS_STACK: u64 = 1 << 2;
const THREAD_MODE: u64 = 1 << 3;
const NO_FLOATS: u64 = 1 << 4;
const USUAL_STACKING: u64 = 1 << 5;
const STACK_IS_SECURE: u64 = 1 << 6;

/// What `lr` holds at reset, and in a non-secure function that secure code called, without bit 0.
pub(super) const RESET_RETURN: LoadAddress = LoadAddress(0xffff_fffe);
const FUNCTION_RETURN: LoadAddress = LoadAddress(0xfeff_fffe);

const FPCCR: LoadAddress = LoadAddress(0xe000_ef34);
const FPCAR: LoadAddress = LoadAddress(0xe000_ef38);
const FLOATS_ARE_PENDING: u64 = 1;
const FLOATS_ARE_SECURE: u64 = 1 << 26;
/// In the stacked xPSR: a word of padding aligned the frame.
const REALIGNED: u64 = 1 << 9;
/// In CONTROL.
const SELECTS_PROCESS_STACK: u64 = 1 << 1;

const LR: u16 = 14;
const D0: u16 = 256;

impl Target {
    /// Whether returning to `pc` makes the processor take registers off a stack.
    pub(crate) fn is_exception_return(&self, pc: LoadAddress) -> bool {
        self.board.is_cortex_m && (pc.0 & !0x7d == 0xffff_ff80 || pc == FUNCTION_RETURN)
    }
}

impl FrameState<'_> {
    /// The code that goes on after this frame, whose pc is an exception return.
    pub(super) fn interrupted_on_cortex_m(&mut self, sp: LoadAddress) -> Result<Activation, StackEnd> {
        if self.pc == FUNCTION_RETURN {
            return self.secure_caller();
        }
        let (pc, slot) =
            (self.arch.program_counter, self.registers.slot(self.arch, self.arch.program_counter));
        let code = self.word(slot)?;
        let is_innermost = self
            .target
            .thread(self.thread)
            .is_ok_and(|thread| thread.stack.machine.iter().all(|frame| !frame.is_signal_trampoline));
        if is_innermost && self.target.failed_to_stack(self.thread) {
            return Err(missing("the processor faulted while it saved the registers (stack overflow?)"));
        }
        let (mut next, mut slots) = (self.stack_of(code, sp)?, Vec::new());
        let mut take = |numbers: &mut dyn Iterator<Item = u16>, size: u64, next: &mut LoadAddress| {
            for number in numbers {
                slots.push((number, Slot::Memory(*next)));
                *next = *next + size;
            }
        };
        // ARMv8-M hides secure code's other registers too, after a signature and a spare word.
        if code & STACK_IS_SECURE != 0 && (code & HANDLER_IS_SECURE == 0 || code & USUAL_STACKING == 0) {
            next = next + 8;
            take(&mut (4..=11), 4, &mut next);
        }
        take(&mut [0, 1, 2, 3, 12, LR, pc, FLAGS].into_iter(), 4, &mut next);
        let (resumes_at, status) = (self.word(Slot::Memory(next - 8))?, self.word(Slot::Memory(next - 4))?);
        if code & NO_FLOATS == 0 {
            let (control, start) = (self.system_register(FPCCR)?, next);
            take(&mut (D0..D0 + 8), 8, &mut next);
            // FPSCR, and a spare word.
            next = next + 8;
            if code & STACK_IS_SECURE != 0 && control & FLOATS_ARE_SECURE != 0 {
                take(&mut (D0 + 8..D0 + 16), 8, &mut next);
            }
            // With lazy stacking the room stays empty until a handler first uses the registers.
            if control & FLOATS_ARE_PENDING != 0 && self.system_register(FPCAR)? & !7 == start.0 {
                slots
                    .iter_mut()
                    .filter(|slot| (D0..D0 + 16).contains(&slot.0))
                    .for_each(|slot| slot.1 = Slot::Live(slot.0));
            }
        }
        let sp = next + if status & REALIGNED != 0 { 4 } else { 0 };
        Ok(self.resumed(Position { pc: LoadAddress(resumes_at & !1), follows_call: false }, sp, slots))
    }

    /// Where the frame that an EXC_RETURN describes begins. `sp` is the handler's, on its main stack.
    fn stack_of(&mut self, code: u64, sp: LoadAddress) -> Result<LoadAddress, StackEnd> {
        let is_secure = code & STACK_IS_SECURE != 0;
        let bank = if is_secure { "_s" } else { "_ns" };
        if is_secure != (code & HANDLER_IS_SECURE != 0) {
            return self.banked_stack(bank, code & THREAD_MODE != 0);
        } else if code & PROCESS_STACK == 0 || code & THREAD_MODE == 0 {
            return Ok(sp);
        }
        let found = self.special(&format!("psp{bank}")).or_else(|_| self.special("psp"));
        found.map(LoadAddress).map_err(|_| {
            missing("the interrupted code used the process stack, and the stub does not give psp")
        })
    }

    /// The stack pointer of the other security state.
    fn banked_stack(&mut self, bank: &str, in_thread_mode: bool) -> Result<LoadAddress, StackEnd> {
        let is_process =
            in_thread_mode && self.special(&format!("control{bank}"))? & SELECTS_PROCESS_STACK != 0;
        self.special(&format!("{}{bank}", if is_process { "psp" } else { "msp" })).map(LoadAddress)
    }

    /// Secure code that calls out leaves its return address and a part of xPSR on its own stack.
    fn secure_caller(&mut self) -> Result<Activation, StackEnd> {
        let status = self.word(self.registers.slot(self.arch, FLAGS)).or_else(|_| self.special("xpsr"))?;
        let saved = self.banked_stack("_s", status & 0x1ff == 0)?;
        let pc = LoadAddress(self.word(Slot::Memory(saved))? & !1);
        let slots = vec![(self.arch.program_counter, Slot::Memory(saved))];
        Ok(self.resumed(Position { pc, follows_call: true }, saved + 8, slots))
    }

    fn system_register(&mut self, address: LoadAddress) -> Result<u64, StackEnd> {
        self.target.read_integer(address, 4).map_err(|_| StackEnd::Unreadable(address))
    }

    fn special(&mut self, name: &str) -> Result<u64, StackEnd> {
        // Some stubs spell these in capitals.
        let found = self.target.named_register(self.thread, name);
        let found = found.or_else(|_| self.target.named_register(self.thread, &name.to_uppercase()));
        found.map_err(|_| missing(&format!("the stub does not give {name}")))
    }

    /// A frame with these registers, and with those that calls preserve as this one has them.
    fn resumed(&self, position: Position, sp: LoadAddress, mut slots: Vec<(u16, Slot)>) -> Activation {
        slots.push((self.arch.stack_pointer, Slot::Value(sp.0)));
        // Of two entries for a register, the first counts.
        slots.extend(
            self.registers.listed().iter().filter(|(number, _)| self.arch.callee_saved.contains(number)),
        );
        Activation { position, sp, registers: Registers::Unwound(slots.into()) }
    }
}

fn missing(why: &str) -> StackEnd {
    StackEnd::Unavailable(why.to_owned())
}
