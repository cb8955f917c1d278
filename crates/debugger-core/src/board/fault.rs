//! Why the processor took a fault, from the registers in which it says so.

use scry_target_api::LoadAddress;

use crate::stack::{TRAP_MODES, TrapMode};
use crate::target::Target;
use crate::{Debugger, FrameKind, Result, ThreadNumber};

const CFSR: u64 = 0xe000_ed28;
const HFSR: u64 = 0xe000_ed2c;
const MMFAR: u64 = 0xe000_ed34;
const BFAR: u64 = 0xe000_ed38;
const SFSR: u64 = 0xe000_ede4;
const SFAR: u64 = 0xe000_ede8;
const MMFAR_IS_VALID: u64 = 1 << 7;
const BFAR_IS_VALID: u64 = 1 << 15;
const SFAR_IS_VALID: u64 = 1 << 6;
const IMPRECISE: u64 = 1 << 10;
/// MSTKERR, STKERR and STKOF.
const STACKING_FAILED: u64 = 1 << 4 | 1 << 12 | 1 << 20;

/// By exception number, from 3.
const FAULT_NAMES: [&str; 5] = ["HardFault", "MemManage fault", "BusFault", "UsageFault", "SecureFault"];

/// The bits of a status register: each one's number, its name, and what it means.
type Bits = &'static [(u32, &'static str, &'static str)];

const CFSR_BITS: Bits = &[
    (0, "IACCVIOL", "code was fetched from memory that may not be executed"),
    (1, "DACCVIOL", "the MPU refused a data access"),
    (3, "MUNSTKERR", "the MPU refused to restore registers after an exception"),
    (4, "MSTKERR", "the MPU refused to save registers for an exception"),
    (5, "MLSPERR", "the MPU refused to save the floating-point registers"),
    (8, "IBUSERR", "fetching an instruction failed on the bus"),
    (9, "PRECISERR", "a data access failed on the bus"),
    (10, "IMPRECISERR", "an earlier write failed on the bus"),
    (11, "UNSTKERR", "restoring registers after an exception failed on the bus"),
    (12, "STKERR", "saving registers for an exception failed on the bus"),
    (13, "LSPERR", "saving the floating-point registers failed on the bus"),
    (16, "UNDEFINSTR", "undefined instruction"),
    (17, "INVSTATE", "a jump to an address without the Thumb bit"),
    (18, "INVPC", "an invalid return from an exception"),
    (19, "NOCP", "the FPU or a coprocessor is absent or switched off"),
    (20, "STKOF", "stack overflow"),
    (24, "UNALIGNED", "unaligned access"),
    (25, "DIVBYZERO", "division by zero"),
];
const HFSR_BITS: Bits = &[
    (1, "VECTTBL", "reading the vector table failed"),
    (31, "DEBUGEVT", "a breakpoint that no debugger took"),
];
const FORCED: Bits = &[(30, "FORCED", "an exception could not be taken at the current priority")];
const SFSR_BITS: Bits = &[
    (0, "INVEP", "secure code was entered other than by a gateway"),
    (1, "INVIS", "an exception frame's integrity signature is wrong"),
    (2, "INVER", "an invalid return from a non-secure exception"),
    (3, "AUVIOL", "non-secure code accessed secure memory"),
    (4, "INVTRAN", "secure code branched to non-secure memory without saying so"),
    (5, "LSPERR", "saving the floating-point registers broke the security attribution"),
    (7, "LSERR", "lazy floating-point state was in error"),
];

/// RISC-V's causes that are faults: each one's number, what it means, and whether its value is an address.
const TRAP_CAUSES: &[(u64, &str, bool)] = &[
    (0, "a jump to a misaligned address", true),
    (1, "fetching an instruction failed", true),
    (2, "illegal instruction", false),
    (3, "a breakpoint that no debugger took", false),
    (4, "a load was misaligned", true),
    (5, "a load failed", true),
    (6, "a store was misaligned", true),
    (7, "a store failed", true),
    (12, "page fault on fetching an instruction", true),
    (13, "page fault on a load", true),
    (15, "page fault on a store", true),
];
/// The causes that `ecall` gives.
const ENVIRONMENT_CALLS: std::ops::RangeInclusive<u64> = 8..=11;

/// A fault that the processor has taken.
#[derive(Clone, Debug)]
pub struct Fault {
    /// What the processor calls it, such as `HardFault`.
    pub name: &'static str,
    /// What went wrong. It is empty if the processor keeps no record, as a Cortex-M0 does not.
    pub causes: Vec<FaultCause>,
    /// The address whose access failed.
    pub address: Option<LoadAddress>,
    /// The level of the frame that it interrupted, if the stack leads there.
    pub level: Option<usize>,
    /// Whether that frame is at the guilty instruction, rather than somewhere after it.
    pub is_precise: bool,
    /// The registers that all this was read from.
    pub registers: Vec<(String, u64)>,
}

/// One reason for a [`Fault`].
#[derive(Clone, Debug)]
pub struct FaultCause {
    /// What the processor's manual calls it, such as `DIVBYZERO`.
    pub code: String,
    /// What it means, as a phrase.
    pub meaning: &'static str,
}

fn causes(bits: Bits, status: u64) -> impl Iterator<Item = FaultCause> {
    let set = bits.iter().filter(move |bit| status >> bit.0 & 1 == 1);
    set.map(|&(_, code, meaning)| FaultCause { code: code.to_owned(), meaning })
}

impl Target {
    /// The number of the exception that a Cortex-M is handling, or 0.
    pub(crate) fn active_exception(&mut self, thread: ThreadNumber) -> u64 {
        self.named_register(thread, "xpsr").map_or(0, |status| status & 0x1ff)
    }

    fn active_fault(&mut self, thread: ThreadNumber) -> Option<&'static str> {
        FAULT_NAMES.get(self.active_exception(thread).checked_sub(3)? as usize).copied()
    }

    /// Whether a Cortex-M is handling a fault for which it could not push the usual frame.
    pub(crate) fn failed_to_stack(&mut self, thread: ThreadNumber) -> bool {
        self.active_fault(thread).is_some()
            && self.read_integer(LoadAddress(CFSR), 4).is_ok_and(|status| status & STACKING_FAILED != 0)
    }

    fn cortex_m_fault(&mut self, thread: ThreadNumber) -> Option<Fault> {
        let name = self.active_fault(thread)?;
        let has_security = self.description().is_ok_and(|machine| machine.by_name("msp_s").is_some());
        let mut registers = Vec::new();
        let mut read = |name: &str, address, is_valid: bool| {
            let value = is_valid.then(|| self.read_integer(LoadAddress(address), 4).ok())??;
            registers.push((name.to_owned(), value));
            Some(value)
        };
        let (cfsr, hfsr) = (read("CFSR", CFSR, true).unwrap_or(0), read("HFSR", HFSR, true).unwrap_or(0));
        let sfsr = read("SFSR", SFSR, has_security || name == "SecureFault").unwrap_or(0);
        let addresses = [
            read("MMFAR", MMFAR, cfsr & MMFAR_IS_VALID != 0),
            read("BFAR", BFAR, cfsr & BFAR_IS_VALID != 0),
            read("SFAR", SFAR, sfsr & SFAR_IS_VALID != 0),
        ];
        let mut found: Vec<_> =
            causes(CFSR_BITS, cfsr).chain(causes(SFSR_BITS, sfsr)).chain(causes(HFSR_BITS, hfsr)).collect();
        // Beside another cause, this only says that the fault's own handler could not run.
        if found.is_empty() {
            found.extend(causes(FORCED, hfsr));
        }
        let address = addresses.into_iter().flatten().next().map(LoadAddress);
        Some(Fault {
            name,
            causes: found,
            address,
            level: None,
            is_precise: cfsr & IMPRECISE == 0,
            registers,
        })
    }

    fn riscv_fault(&mut self, thread: ThreadNumber) -> Option<Fault> {
        // Until the first trap, a stop costs no look at the stack.
        TRAP_MODES.iter().find(|mode| {
            [self.trap_register(thread, mode, "epc"), self.trap_register(thread, mode, "cause")]
                .iter()
                .flatten()
                .any(|&it| it != 0)
        })?;
        let mode = TrapMode::marked_by(self.innermost_exception(thread).ok()??.pc)?;
        let (number, is_interrupt) = self.trap_cause(thread, mode)?;
        if is_interrupt || ENVIRONMENT_CALLS.contains(&number) {
            return None;
        }
        let known = TRAP_CAUSES.iter().find(|cause| cause.0 == number);
        let read = |name| Some((format!("{}{name}", mode.letter), self.trap_register(thread, mode, name)?));
        let registers = ["cause", "tval", "epc"].into_iter().filter_map(read).collect();
        let value = self.trap_register(thread, mode, "tval").filter(|_| known.is_some_and(|cause| cause.2));
        let meaning = known.map_or("a cause that is particular to this processor", |cause| cause.1);
        let causes = vec![FaultCause { code: format!("{}cause {number}", mode.letter), meaning }];
        Some(Fault {
            name: "Exception",
            causes,
            address: value.map(LoadAddress),
            level: None,
            is_precise: true,
            registers,
        })
    }
}

impl Debugger {
    /// The fault whose handler a stopped thread of a Cortex-M or a RISC-V board is in, if it is in one.
    pub fn fault(&mut self, thread: ThreadNumber) -> Result<Option<Fault>> {
        self.frame_id(thread, 0)?;
        let found = if self.target.board.is_cortex_m {
            self.target.cortex_m_fault(thread)
        } else {
            (self.target.board.is_bare && self.target.is_riscv())
                .then(|| self.target.riscv_fault(thread))
                .flatten()
        };
        let Some(fault) = found else { return Ok(None) };
        let mut level = 0;
        if self.target.innermost_exception(thread)?.is_none() {
            return Ok(Some(fault));
        }
        while self.target.frame(thread, level)?.is_some_and(|frame| frame.kind != FrameKind::Signal) {
            level += 1;
        }
        Ok(Some(Fault { level: self.visible_frame(thread, level + 1)?.map(|_| level + 1), ..fault }))
    }
}
