//! What the engine knows of each instruction set and its calling convention, a folder for each.

mod instruction;
mod patching;
mod x86_64;

pub(crate) use instruction::{Decoded, Decoder, Effect};
pub use instruction::{Flavor, Flow};
pub(crate) use patching::{Displaced, Patching, Stage, Trampoline};

use std::ops::RangeInclusive;

use scry_symbols::unwind::Plan;
use scry_target_api::{Arch, TargetDescription};

use crate::{Error, Result};

/// One instruction set, as Linux uses it. Registers are given by name or by DWARF number.
pub(crate) struct Architecture {
    /// Where a function's first integer arguments arrive.
    pub argument_registers: &'static [&'static str],
    /// Where a landing pad is told which handler matched.
    pub exception_selector_register: &'static str,
    /// What must be set to -1 so that the kernel does not restart an interrupted system call.
    pub syscall_restart_register: Option<&'static str>,
    pub stack_pointer: u16,
    pub frame_pointer: u16,
    pub program_counter: u16,
    /// The registers that a function must leave as it found them.
    pub callee_saved: &'static [u16],
    /// The registers that belong to the thread, and are the same in all its frames.
    pub thread_wide: &'static [u16],
    /// How many bytes a call instruction pushes.
    pub call_pushes: i64,
    pub trap_instruction: &'static [u8],
    pub shortest_instruction: u64,
    pub longest_instruction: usize,
    /// The lengths that a call instruction can have.
    pub call_lengths: RangeInclusive<u64>,
    /// The instructions that end a signal handler, each with the offset that it has in their sequence.
    pub signal_return: &'static [(u64, &'static [u8])],
    /// The plan for those instructions.
    pub signal_plan: fn() -> Plan,
    /// The plan for a function that has set up the frame pointer.
    pub frame_pointer_plan: fn() -> Plan,
    /// The registers to assume until there is a process.
    pub usual_registers: fn() -> TargetDescription,
    pub new_decoder: fn() -> Result<Box<dyn Decoder>>,
    pub patching: Patching,
    syscall_name: fn(u32) -> Option<&'static str>,
    syscall_number: fn(&str) -> Option<u32>,
}

impl Architecture {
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
        other => Err(Error::Other(format!("Scry cannot debug {other:?} programs."))),
    }
}
