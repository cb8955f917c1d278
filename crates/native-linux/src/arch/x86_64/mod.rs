//! x86-64, and the i386 processes that it runs: registers, traps and system call conventions.

pub(crate) mod debug;

use std::io;
use std::mem::offset_of;

use libc::{c_int, user_regs_struct};
use scry_target_api::{Arch, Area, LoadAddress, RegisterId, i386};

use super::Abi;
use crate::ptrace::{self, Restart, SignalInfo};
use crate::registers::Registers;

/// How far past a trap the pc is when the thread stops.
pub(crate) const TRAP_PC_OFFSET: u64 = 1;
/// The `si_code` of the signal that a trap raises.
pub(crate) const TRAP_CODE: c_int = libc::SI_KERNEL;

const NT_386_TLS: c_int = 0x200;
const NT_X86_XSTATE: c_int = 0x202;
const NT_PRXFPREG: c_int = 0x46e6_2b7f;
/// Above the size of an XSAVE image with AMX tiles, the largest so far.
const EXTENDED_CAPACITY: usize = 16 * 1024;
/// RF, which lets the next instruction pass a hardware breakpoint.
const RESUME_FLAG: u64 = 1 << 16;
/// `-ERESTARTNOHAND`.
const RESTART_UNLESS_HANDLED: i64 = -514;

macro_rules! word {
    ($register:ident) => {
        offset_of!(user_regs_struct, $register) / 8
    };
}

pub(crate) const ABIS: [&Abi; 2] = [
    &Abi {
        arch: Arch::X86_64,
        pc: word!(rip),
        syscall: &[0x0f, 0x05],
        number: word!(rax),
        arguments: [word!(rdi), word!(rsi), word!(rdx), word!(r10), word!(r8), word!(r9)],
        result: word!(rax),
        mmap: libc::SYS_mmap as u32,
        munmap: libc::SYS_munmap as u32,
        exit: libc::SYS_exit as u32,
    },
    &Abi {
        arch: Arch::X86,
        pc: 12,
        syscall: &[0xcd, 0x80],
        number: 6,
        arguments: [0, 1, 2, 3, 4, 5],
        result: 6,
        mmap: 192,
        munmap: 91,
        exit: 1,
    },
];

/// Whether the processor has the registers that its layouts count as optional.
pub(crate) fn has_optional_registers() -> bool {
    is_x86_feature_detected!("avx")
}

/// The register set that holds an area just as it is.
pub(crate) fn note(abi: &Abi, area: Area) -> Option<c_int> {
    match area {
        Area::General => Some(ptrace::NT_PRSTATUS),
        Area::Extended if is_x86_feature_detected!("xsave") => Some(NT_X86_XSTATE),
        Area::Extended => Some(if abi.is_32_bit() { NT_PRXFPREG } else { ptrace::NT_PRFPREG }),
        Area::ThreadPointer | Area::PointerMasks => None,
    }
}

/// Whether this `SIGTRAP` ends a step over a system call.
pub(crate) fn ends_syscall_step(info: &SignalInfo) -> bool {
    info.code() == libc::TRAP_BRKPT
}

/// The register in which the kernel keeps a value of its own during a system call stop.
pub(crate) fn borrowed_register(_: &Abi) -> Option<RegisterId> {
    None
}

/// An address without the bits that the processor ignores.
pub(crate) fn untagged(address: LoadAddress) -> LoadAddress {
    address
}

/// What must be remembered of a step to make sense of its end: here, nothing.
#[derive(Default)]
pub(crate) struct StepTracker {}

impl StepTracker {
    /// Called before every restart.
    pub(crate) fn prepare(&mut self, _: &mut Registers, _: Restart, _in_syscall: bool) -> io::Result<()> {
        Ok(())
    }

    /// Whether the system call that was stepped was only cut short, and will be repeated.
    pub(crate) fn repeats_syscall(&self, registers: &mut Registers) -> io::Result<bool> {
        registers.will_restart_syscall()
    }

    /// Whether a thread that was halted with no trap in its queue has made its step all the same.
    pub(crate) fn has_finished(&self, _: &mut Registers) -> io::Result<bool> {
        Ok(false)
    }
}

impl Registers {
    /// Asks the kernel for an area other than the general one.
    pub(crate) fn load(&mut self, area: Area) -> io::Result<Vec<u8>> {
        let abi = self.abi()?;
        if area == Area::ThreadPointer && abi.is_32_bit() {
            let descriptors = ptrace::register_set(self.tid, NT_386_TLS, 256)?;
            let bases = i386::segment_bases(self.fetch(Area::General)?, &descriptors);
            return bases.ok_or(io::ErrorKind::InvalidData.into());
        }
        ptrace::register_set(self.tid, note(abi, area).ok_or(io::ErrorKind::Unsupported)?, EXTENDED_CAPACITY)
    }

    /// All the state that a called function may change, beyond the general area.
    pub(crate) fn save_extended(&mut self) -> io::Result<Vec<u8>> {
        self.fetch(Area::Extended).map(<[u8]>::to_vec)
    }

    pub(crate) fn restore_extended(&mut self, saved: &[u8]) -> io::Result<()> {
        self.store(Area::Extended, saved)
    }

    /// After a hardware breakpoint the kernel lets the thread pass it once. This takes that back.
    pub(crate) fn rearm_hardware_breakpoint(&mut self) -> io::Result<()> {
        let index = if self.abi()?.is_32_bit() { 14 } else { word!(eflags) };
        let flags = self.word(index)?;
        self.set_word(index, flags & !RESUME_FLAG)
    }

    /// The index of `orig_rax` or `orig_eax`.
    fn syscall_word(&mut self) -> io::Result<usize> {
        Ok(if self.abi()?.is_32_bit() { 11 } else { word!(orig_rax) })
    }

    /// The system call through which the thread entered the kernel, if it did.
    pub(crate) fn syscall_number(&mut self) -> io::Result<Option<u32>> {
        let index = self.syscall_word()?;
        Ok(u32::try_from(self.word(index)? as i32).ok())
    }

    /// The length of the instruction through which it did.
    pub(crate) fn syscall_length(&mut self) -> io::Result<u64> {
        Ok(2)
    }

    /// Whether a system call was cut short, so that the kernel will move the pc back to repeat it.
    pub(crate) fn will_restart_syscall(&mut self) -> io::Result<bool> {
        // ERESTARTSYS, ERESTARTNOINTR, ERESTARTNOHAND and ERESTART_RESTARTBLOCK.
        Ok(self.syscall_number()?.is_some() && matches!(self.syscall_result()?, -514..=-512 | -516))
    }

    /// A few calls fail with `EINTR` whenever their thread is stopped, which the program would not see
    /// alone. This has the kernel repeat them unless a handler runs. One with a timeout is left to fail,
    /// since repeating it would start its clock again, perhaps for ever.
    pub(crate) fn repeat_endless_wait(&mut self) -> io::Result<()> {
        if ptrace::peek_user(self.tid, offset_of!(user_regs_struct, rax))? as i32 != -libc::EINTR {
            return Ok(());
        }
        let (abi, number) = (self.abi()?, self.syscall_number()?.map(i64::from));
        let number = if abi.is_32_bit() { number.and_then(as_64_bit_wait) } else { number };
        let mut argument = |index: usize| self.word(abi.arguments[index]);
        let is_endless = match number {
            Some(libc::SYS_epoll_wait | libc::SYS_epoll_pwait) => (argument(3)? as i32) < 0,
            Some(libc::SYS_epoll_pwait2 | libc::SYS_semtimedop) => argument(3)? == 0,
            Some(libc::SYS_rt_sigtimedwait) => argument(2)? == 0,
            Some(libc::SYS_semop) => true,
            _ => false,
        };
        if is_endless { self.set_word(abi.result, RESTART_UNLESS_HANDLED as u64) } else { Ok(()) }
    }

    /// Keeps the kernel from starting or repeating the thread's system call.
    pub(crate) fn cancel_syscall(&mut self) -> io::Result<()> {
        let index = self.syscall_word()?;
        self.set_word(index, u64::MAX)
    }

    /// Has the thread go on at an [`Abi::syscall`].
    pub(crate) fn jump_to_syscall(&mut self, instruction: LoadAddress) -> io::Result<()> {
        self.set_pc(instruction)
    }
}

/// The x86-64 number of an i386 system call that waits.
fn as_64_bit_wait(number: i64) -> Option<i64> {
    Some(match number {
        256 => libc::SYS_epoll_wait,
        319 => libc::SYS_epoll_pwait,
        441 => libc::SYS_epoll_pwait2,
        420 => libc::SYS_semtimedop,
        177 | 421 => libc::SYS_rt_sigtimedwait,
        _ => return None,
    })
}
