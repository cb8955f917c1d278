//! aarch64, and the 32-bit ARM processes that it runs: registers, traps and system call conventions.
//!
//! Unlike x86, this kernel moves the pc back onto an interrupted system call before the tracer hears of
//! the stop, and leaves a pc alone that the tracer then changes.

pub(crate) mod debug;

use std::io;

use libc::c_int;
use scry_target_api::arm::THUMB;
use scry_target_api::{Arch, Area, LoadAddress, RegisterId, Signal};

use super::Abi;
use crate::ptrace::{self, Restart, SignalInfo};
use crate::registers::Registers;

pub(crate) use scry_target_api::aarch64::untagged;

/// How far past a trap the pc is when the thread stops.
pub(crate) const TRAP_PC_OFFSET: u64 = 0;
/// The `si_code` of the signal that a trap raises.
pub(crate) const TRAP_CODE: c_int = libc::TRAP_BRKPT;

const NT_ARM_VFP: c_int = 0x400;
const NT_ARM_TLS: c_int = 0x401;
const NT_ARM_SYSTEM_CALL: c_int = 0x404;
const NT_ARM_SVE: c_int = 0x405;
const NT_ARM_PAC_MASK: c_int = 0x406;
/// Above the size of any register set but SVE's.
const AREA_CAPACITY: usize = 1024;
/// Above that of SVE's with the longest vectors.
const SVE_CAPACITY: usize = 16 * 1024;
const HWCAP_SVE: u64 = 1 << 22;
const HWCAP_PACA: u64 = 1 << 30;

/// Bits of `cpsr`.
const IF_THEN_STATE: u64 = 0x0600_fc00;
const BRANCH_TYPE: u64 = 0b11 << 10;
/// Set until the instruction that is being stepped has run.
const STEP_PENDING: u64 = 1 << 21;

pub(crate) const ABIS: [&Abi; 2] = [
    &Abi {
        arch: Arch::Aarch64,
        pc: 32,
        syscall: &[0x01, 0x00, 0x00, 0xd4],
        number: 8,
        arguments: [0, 1, 2, 3, 4, 5],
        result: 0,
        mmap: 222,
        munmap: 215,
        exit: 93,
    },
    // The instruction is Thumb's, which the page of every process's signal trampolines has.
    &Abi {
        arch: Arch::Arm,
        pc: 15,
        syscall: &[0x00, 0xdf],
        number: 7,
        arguments: [0, 1, 2, 3, 4, 5],
        result: 0,
        mmap: 192,
        munmap: 91,
        exit: 1,
    },
];

fn has_capability(bit: u64) -> bool {
    // SAFETY: `getauxval` has no preconditions.
    unsafe { libc::getauxval(libc::AT_HWCAP) & bit != 0 }
}

/// Whether the processor has the registers that its layouts count as optional.
pub(crate) fn has_optional_registers() -> bool {
    has_capability(HWCAP_PACA)
}

/// The register set that holds an area just as it is.
pub(crate) fn note(abi: &Abi, area: Area) -> Option<c_int> {
    Some(match area {
        Area::General => ptrace::NT_PRSTATUS,
        Area::Extended if abi.is_32_bit() => NT_ARM_VFP,
        Area::Extended => ptrace::NT_PRFPREG,
        Area::ThreadPointer => NT_ARM_TLS,
        Area::PointerMasks => NT_ARM_PAC_MASK,
    })
}

/// Whether this `SIGTRAP` ends a step over a system call. The kernel sends it as if from process 0.
pub(crate) fn ends_syscall_step(info: &SignalInfo) -> bool {
    info.signal() == Signal::SIGTRAP && info.code() == libc::SI_USER && info.first_word() == 0
}

/// The register in which the kernel keeps a value of its own during a system call stop.
pub(crate) fn borrowed_register(abi: &Abi) -> Option<RegisterId> {
    Some(RegisterId(if abi.is_32_bit() { 12 } else { 7 }))
}

/// What must be remembered of a step to make sense of its end.
#[derive(Default)]
pub(crate) struct StepTracker {
    /// The instruction that the last step was to run or, inside a system call, to finish.
    instruction: Option<LoadAddress>,
    /// The kernel's stepping is still on from the last restart.
    is_on: bool,
}

impl StepTracker {
    /// Called before every restart.
    pub(crate) fn prepare(
        &mut self,
        registers: &mut Registers,
        how: Restart,
        in_syscall: bool,
    ) -> io::Result<()> {
        let was_on = std::mem::replace(&mut self.is_on, how == Restart::Step);
        if self.is_on {
            self.instruction =
                Some(registers.pc()? - if in_syscall { registers.syscall_length()? } else { 0 });
            // Otherwise the step would end before it began. The kernel sets the bit at any write.
            if was_on && registers.status()? & STEP_PENDING == 0 {
                registers.change_status(0, STEP_PENDING)?;
            }
        }
        Ok(())
    }

    /// Whether the system call that was stepped was only cut short, and will be repeated.
    pub(crate) fn repeats_syscall(&self, registers: &mut Registers) -> io::Result<bool> {
        Ok(self.instruction == Some(registers.pc()?))
    }

    /// Whether a thread that was halted with no trap in its queue has made its step all the same. An
    /// interrupt can come between an instruction and the exception that ends its step.
    pub(crate) fn has_finished(&self, registers: &mut Registers) -> io::Result<bool> {
        Ok(self.is_on && registers.status()? & STEP_PENDING == 0 && !self.repeats_syscall(registers)?)
    }
}

impl Registers {
    /// Asks the kernel for an area other than the general one.
    pub(crate) fn load(&mut self, area: Area) -> io::Result<Vec<u8>> {
        let note = note(self.abi()?, area).ok_or(io::ErrorKind::Unsupported)?;
        ptrace::register_set(self.tid, note, AREA_CAPACITY)
    }

    /// Writing the NEON registers alone would clear the rest of the SVE registers that they are part of.
    fn has_sve(&mut self) -> io::Result<bool> {
        Ok(has_capability(HWCAP_SVE) && !self.abi()?.is_32_bit())
    }

    /// All the state that a called function may change, beyond the general area.
    pub(crate) fn save_extended(&mut self) -> io::Result<Vec<u8>> {
        if self.has_sve()? {
            return ptrace::register_set(self.tid, NT_ARM_SVE, SVE_CAPACITY);
        }
        self.fetch(Area::Extended).map(<[u8]>::to_vec)
    }

    pub(crate) fn restore_extended(&mut self, saved: &[u8]) -> io::Result<()> {
        if self.has_sve()? {
            self.forget();
            return ptrace::set_register_set(self.tid, NT_ARM_SVE, saved);
        }
        self.store(Area::Extended, saved)
    }

    /// `cpsr`, which follows the pc.
    fn status(&mut self) -> io::Result<u64> {
        let index = self.abi()?.pc + 1;
        self.word(index)
    }

    fn change_status(&mut self, clear: u64, set: u64) -> io::Result<()> {
        let (index, status) = (self.abi()?.pc + 1, self.status()?);
        self.set_word(index, status & !clear | set)
    }

    /// A hardware breakpoint stays armed by itself.
    pub(crate) fn rearm_hardware_breakpoint(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// The system call that the thread is in, if any.
    pub(crate) fn syscall_number(&mut self) -> io::Result<Option<u32>> {
        let bytes = ptrace::register_set(self.tid, NT_ARM_SYSTEM_CALL, 4)?;
        Ok(bytes.try_into().ok().and_then(|bytes| i32::from_ne_bytes(bytes).try_into().ok()))
    }

    /// The length of the instruction that made it.
    pub(crate) fn syscall_length(&mut self) -> io::Result<u64> {
        Ok(if self.is_thumb()? { 2 } else { 4 })
    }

    /// The kernel has no more to do for a call that was cut short: the pc is back on it already.
    pub(crate) fn will_restart_syscall(&mut self) -> io::Result<bool> {
        Ok(false)
    }

    /// A call that has failed with `EINTR` cannot be repeated: its result has replaced its first argument.
    pub(crate) fn repeat_endless_wait(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Keeps the kernel from starting the thread's system call.
    pub(crate) fn cancel_syscall(&mut self) -> io::Result<()> {
        ptrace::set_register_set(self.tid, NT_ARM_SYSTEM_CALL, &(-1i32).to_ne_bytes())
    }

    /// Has the thread go on at an [`Abi::syscall`], free of what the instruction before it had set up.
    pub(crate) fn jump_to_syscall(&mut self, instruction: LoadAddress) -> io::Result<()> {
        let (clear, set) = if self.abi()?.is_32_bit() { (IF_THEN_STATE, THUMB) } else { (BRANCH_TYPE, 0) };
        self.change_status(clear, set)?;
        self.set_pc(instruction)
    }
}
