//! x86-64: its registers, its trap and its system call convention.

mod debug_registers;

use std::io;
use std::mem::offset_of;
use std::sync::{Arc, LazyLock};

use libc::{c_int, user_regs_struct};
use scry_target_api::x86_64::{self, GENERAL_SIZE};
use scry_target_api::{Arch, Area, KernelLayout};
use scry_target_api::{LoadAddress, RegisterId, TargetDescription};

use crate::ptrace::{self, Tid};

pub(crate) use debug_registers::DebugRegisters;

/// `int3`.
pub(crate) const TRAP: [u8; 1] = [0xcc];
/// How far past a trap the pc is when the thread stops.
pub(crate) const TRAP_PC_OFFSET: u64 = 1;
/// The `si_code` of the signal that a trap raises.
pub(crate) const TRAP_CODE: c_int = libc::SI_KERNEL;
/// The `si_code` that ends a step over a system call.
pub(crate) const SYSCALL_STEP_CODE: c_int = libc::TRAP_BRKPT;
/// `syscall`.
pub(crate) const SYSCALL: [u8; 2] = [0x0f, 0x05];

const NT_X86_XSTATE: c_int = 0x202;
/// Above the size of an XSAVE image with AMX tiles, the largest so far.
const EXTENDED_CAPACITY: usize = 16 * 1024;
/// RF, which lets the next instruction pass a hardware breakpoint.
const RESUME_FLAG: u64 = 1 << 16;

/// `-ERESTARTNOHAND`.
const RESTART_UNLESS_HANDLED: i64 = -514;

const RIP: usize = offset_of!(user_regs_struct, rip);
const RAX: usize = offset_of!(user_regs_struct, rax);
const ORIG_RAX: usize = offset_of!(user_regs_struct, orig_rax);
const EFLAGS: usize = offset_of!(user_regs_struct, eflags);
const SYSCALL_ARGUMENTS: [usize; 6] = [
    offset_of!(user_regs_struct, rdi),
    offset_of!(user_regs_struct, rsi),
    offset_of!(user_regs_struct, rdx),
    offset_of!(user_regs_struct, r10),
    offset_of!(user_regs_struct, r8),
    offset_of!(user_regs_struct, r9),
];

pub(crate) fn description() -> Arc<TargetDescription> {
    static MACHINE: LazyLock<Arc<TargetDescription>> =
        LazyLock::new(|| Arc::new(x86_64::description(is_x86_feature_detected!("avx"))));
    MACHINE.clone()
}

/// Whether code that starts with these bytes enters the kernel: `syscall`, `sysenter` or `int $0x80`.
pub(crate) fn is_syscall(code: [u8; 2]) -> bool {
    matches!(code, SYSCALL | [0x0f, 0x34] | [0xcd, 0x80])
}

/// A stopped thread's registers. Reads are cached, and writes go straight to the kernel, which may
/// refuse or adjust them.
pub(crate) struct Registers {
    tid: Tid,
    general: Option<Vec<u8>>,
    extended: Option<Vec<u8>>,
}

impl Registers {
    pub(crate) fn new(tid: Tid) -> Registers {
        Registers { tid, general: None, extended: None }
    }

    /// Empties the cache, because the thread has run.
    pub(crate) fn forget(&mut self) {
        *self = Registers::new(self.tid);
    }

    fn cache(&mut self, area: Area) -> (&mut Option<Vec<u8>>, c_int, usize) {
        match area {
            Area::General => (&mut self.general, libc::NT_PRSTATUS, GENERAL_SIZE),
            Area::Extended if is_x86_feature_detected!("xsave") => {
                (&mut self.extended, NT_X86_XSTATE, EXTENDED_CAPACITY)
            }
            _ => (&mut self.extended, libc::NT_PRFPREG, EXTENDED_CAPACITY),
        }
    }

    fn fetch(&mut self, area: Area) -> io::Result<&[u8]> {
        let tid = self.tid;
        let (cache, note, capacity) = self.cache(area);
        let bytes = match cache.take() {
            Some(bytes) => bytes,
            None => ptrace::register_set(tid, note, capacity)?,
        };
        if bytes.len() < GENERAL_SIZE {
            return Err(io::Error::other("it runs 32-bit code, which is not supported"));
        }
        Ok(cache.insert(bytes))
    }

    fn store(&mut self, area: Area, bytes: &[u8]) -> io::Result<()> {
        let tid = self.tid;
        let (cache, note, _) = self.cache(area);
        *cache = None;
        ptrace::set_register_set(tid, note, bytes)
    }

    fn word(&mut self, offset: usize) -> io::Result<u64> {
        Ok(u64::from_ne_bytes(self.fetch(Area::General)?.as_chunks().0[offset / 8]))
    }

    fn set_word(&mut self, offset: usize, value: u64) -> io::Result<()> {
        ptrace::poke_user(self.tid, offset, value)?;
        if let Some(general) = &mut self.general {
            general.as_chunks_mut().0[offset / 8] = value.to_ne_bytes();
        }
        Ok(())
    }

    pub(crate) fn read(&mut self, register: RegisterId) -> io::Result<Option<Vec<u8>>> {
        let Some(area) = KernelLayout::of(Arch::X86_64).area(register) else { return Ok(None) };
        Ok(KernelLayout::of(Arch::X86_64).read(register, self.fetch(area)?))
    }

    pub(crate) fn write(&mut self, register: RegisterId, value: &[u8]) -> io::Result<()> {
        let area = KernelLayout::of(Arch::X86_64).area(register).ok_or(io::ErrorKind::InvalidInput)?;
        let mut bytes = self.fetch(area)?.to_vec();
        KernelLayout::of(Arch::X86_64)
            .write(register, &mut bytes, value)
            .ok_or(io::ErrorKind::InvalidInput)?;
        self.store(area, &bytes)
    }

    pub(crate) fn save(&mut self) -> io::Result<Vec<u8>> {
        let mut saved = self.fetch(Area::General)?.to_vec();
        saved.extend(self.fetch(Area::Extended)?);
        Ok(saved)
    }

    pub(crate) fn restore(&mut self, saved: &[u8]) -> io::Result<()> {
        let (general, extended) = saved.split_at_checked(GENERAL_SIZE).ok_or(io::ErrorKind::InvalidInput)?;
        self.store(Area::Extended, extended)?;
        self.store(Area::General, general)
    }

    pub(crate) fn pc(&mut self) -> io::Result<LoadAddress> {
        self.word(RIP).map(LoadAddress)
    }

    pub(crate) fn set_pc(&mut self, pc: LoadAddress) -> io::Result<()> {
        self.set_word(RIP, pc.0)
    }

    /// After a hardware breakpoint the kernel lets the thread pass it once. This takes that back.
    pub(crate) fn rearm_hardware_breakpoint(&mut self) -> io::Result<()> {
        let flags = self.word(EFLAGS)?;
        self.set_word(EFLAGS, flags & !RESUME_FLAG)
    }

    /// The system call through which the thread entered the kernel, if it did.
    pub(crate) fn syscall_number(&mut self) -> io::Result<Option<u32>> {
        Ok(u32::try_from(self.word(ORIG_RAX)? as i32).ok())
    }

    pub(crate) fn syscall_result(&mut self) -> io::Result<i64> {
        Ok(self.word(RAX)? as i64)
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
        if ptrace::peek_user(self.tid, RAX)? as i64 != -i64::from(libc::EINTR) {
            return Ok(());
        }
        let number = self.syscall_number()?.map(i64::from);
        let mut argument = |index: usize| self.word(SYSCALL_ARGUMENTS[index]);
        let is_endless = match number {
            Some(libc::SYS_epoll_wait | libc::SYS_epoll_pwait) => (argument(3)? as i32) < 0,
            Some(libc::SYS_epoll_pwait2 | libc::SYS_semtimedop) => argument(3)? == 0,
            Some(libc::SYS_rt_sigtimedwait) => argument(2)? == 0,
            Some(libc::SYS_semop) => true,
            _ => false,
        };
        if is_endless { self.set_word(RAX, RESTART_UNLESS_HANDLED as u64) } else { Ok(()) }
    }

    /// Keeps the kernel from starting or repeating the thread's system call.
    pub(crate) fn cancel_syscall(&mut self) -> io::Result<()> {
        self.set_word(ORIG_RAX, u64::MAX)
    }

    /// Sets up a system call, to be made by the [`SYSCALL`] at `instruction`.
    pub(crate) fn prepare_syscall(
        &mut self,
        instruction: LoadAddress,
        number: u32,
        arguments: &[u64],
    ) -> io::Result<()> {
        self.cancel_syscall()?;
        self.set_pc(instruction)?;
        self.set_word(RAX, number.into())?;
        SYSCALL_ARGUMENTS.iter().zip(arguments).try_for_each(|(&offset, &value)| self.set_word(offset, value))
    }
}
