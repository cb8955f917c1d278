//! What the engine knows of each instruction set and its calling convention, a folder for each.

mod aarch64;
mod arm;
mod bits;
mod direction;
mod frames;
mod i386;
mod instruction;
mod patching;
mod riscv;
pub(crate) mod text;
mod windows;
mod x86_64;

pub(crate) use arm::{IT_BITS, LONGEST_IT_BLOCK};
pub(crate) use direction::direction;
pub(crate) use frames::SignalReturn;
pub(crate) use instruction::{Cpu, Decoded, Decoder, Effect, Exclusive};
pub use instruction::{Flavor, Flow};
pub(crate) use patching::{Displaced, Patching, Stage, Trampoline};
pub(crate) use windows::exception_dispatcher_plan;

use std::ops::RangeInclusive;

use scry_symbols::unwind::Plan;
use scry_target_api::{Arch, LoadAddress, Os, RegisterId, RegisterInfo, RegisterRole, TargetDescription};

use crate::{Error, Result};

/// The number that unwind plans give to a status register that DWARF has none for.
pub(crate) const FLAGS: u16 = u16::MAX;

/// One instruction set, as Linux uses it. Registers are given by name or by DWARF number.
pub(crate) struct Architecture {
    /// Where a landing pad is told which handler matched.
    pub exception_selector_register: &'static str,
    /// What must be set to -1 so that the kernel does not restart an interrupted system call.
    pub syscall_restart_register: Option<&'static str>,
    pub stack_pointer: u16,
    pub frame_pointer: u16,
    pub program_counter: u16,
    /// Where a call leaves its return address, if not on the stack.
    pub link_register: Option<u16>,
    /// The registers that a function must leave as it found them.
    pub callee_saved: &'static [u16],
    /// How many bytes of those it must leave, if they are wider.
    pub callee_saved_size: usize,
    /// The registers that belong to the thread, and are the same in all its frames.
    pub thread_wide: &'static [u16],
    /// How many bytes a call instruction pushes.
    pub call_pushes: i64,
    /// The length of the shortest instruction that every processor has, in every mode.
    pub shortest_instruction: u64,
    pub longest_instruction: usize,
    /// The lengths that a call instruction can have.
    pub call_lengths: RangeInclusive<u64>,
    pub signal_returns: &'static [SignalReturn],
    /// The plan for a function that has set up the frame pointer.
    pub frame_pointer_plan: fn() -> Plan,
    /// The registers to assume until there is a process.
    pub usual_registers: fn() -> TargetDescription,
    pub new_decoder: fn() -> Result<Box<dyn Decoder>>,
    pub patching: Option<Patching>,
    syscall_name: fn(u32) -> Option<&'static str>,
    syscall_number: fn(&str) -> Option<u32>,
}

impl Architecture {
    /// The number that a register has in unwind plans.
    pub(crate) fn number_of(&self, register: &RegisterInfo) -> Option<u16> {
        register.dwarf.or(match register.role {
            Some(RegisterRole::Pc) => Some(self.program_counter),
            Some(RegisterRole::Flags) => Some(FLAGS),
            _ => None,
        })
    }

    /// The register that has `number` in unwind plans.
    pub(crate) fn register(&self, machine: &TargetDescription, number: u16) -> Option<RegisterId> {
        machine.registers.iter().position(|register| self.number_of(register) == Some(number)).map(RegisterId)
    }

    pub(crate) fn syscall_name(&self, number: u32) -> Option<&'static str> {
        (self.syscall_name)(number)
    }

    pub(crate) fn syscall_number(&self, name: &str) -> Option<u32> {
        (self.syscall_number)(name)
    }
}

pub(crate) fn of(arch: Arch) -> Result<&'static Architecture> {
    match arch {
        Arch::X86_64 => Ok(&x86_64::ARCHITECTURE),
        Arch::X86 => Ok(&i386::ARCHITECTURE),
        Arch::Aarch64 => Ok(&aarch64::ARCHITECTURE),
        Arch::Arm => Ok(&arm::ARCHITECTURE),
        Arch::Riscv64 => Ok(&riscv::ARCHITECTURE_64),
        Arch::Riscv32 => Ok(&riscv::ARCHITECTURE_32),
        other => Err(Error::Other(format!("Scry cannot debug {other:?} programs."))),
    }
}

/// The bytes with which an instruction can be single-stepped at `at`. A direct branch keeps its distance.
pub(crate) fn copy_for_step(
    arch: Arch,
    decoder: &dyn Decoder,
    one: &Displaced,
    at: LoadAddress,
) -> Option<Vec<u8>> {
    (arch == Arch::X86_64).then(|| x86_64::copy_for_step(decoder, one, at))?
}

/// An instruction set as `os` uses it.
pub(crate) fn under(os: Os, arch: Arch) -> Result<&'static Architecture> {
    if (os, arch) == (Os::Windows, Arch::X86_64) { Ok(&windows::X64) } else { of(arch) }
}
