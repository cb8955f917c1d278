//! Maps and unmaps memory in a process, by borrowing one of its threads for a system call.

use std::io;

use scry_target_api::{Error, LoadAddress, Permissions, Pid, Result, Signal, ThreadId};

use crate::arch::Abi;
use crate::ptrace::{self, Restart, Tid};
use crate::thread::{Place, Thread};
use crate::waiter::{Status, Waiter};
use crate::{NativeLinux, os_error, procfs};

/// How much of each executable mapping is searched for a system call instruction.
const SEARCH_LIMIT: u64 = 4 << 20;

impl NativeLinux {
    pub(crate) fn map_memory(
        &mut self,
        pid: Pid,
        size: u64,
        permissions: Permissions,
    ) -> Result<LoadAddress> {
        let Permissions { read, write, execute } = permissions;
        let protection = [(read, libc::PROT_READ), (write, libc::PROT_WRITE), (execute, libc::PROT_EXEC)]
            .iter()
            .fold(0, |bits, &(wanted, bit)| if wanted { bits | bit } else { bits });
        let arguments =
            [0, size, protection as u64, (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64, u64::MAX, 0];
        let abi = self.abi(pid)?;
        let mapped = match abi.is_32_bit() && size > u32::MAX.into() {
            true => Err(io::Error::from_raw_os_error(libc::ENOMEM)),
            false => self.inject(pid, abi, abi.mmap, &arguments),
        };
        let address =
            LoadAddress(mapped.map_err(os_error(format!("Cannot map {size} bytes in process {pid}")))?);
        self.process(pid)?.allocations.insert(address, size);
        Ok(address)
    }

    pub(crate) fn unmap_memory(&mut self, pid: Pid, address: LoadAddress) -> Result<()> {
        let size = self.process(pid)?.allocations.remove(&address);
        let size = size.ok_or_else(|| Error::Other(format!("No memory was allocated at {address}.")))?;
        let abi = self.abi(pid)?;
        let unmapped = self.inject(pid, abi, abi.munmap, &[address.0, size]);
        unmapped.map(drop).map_err(os_error(format!("Cannot unmap {address} in process {pid}")))
    }

    fn inject(&mut self, pid: Pid, abi: &Abi, number: u32, arguments: &[u64]) -> io::Result<u64> {
        let usable = |tid: &Tid| !self.running.contains(tid) && self.threads[tid].vfork.is_none();
        let chosen =
            self.tids(pid).into_iter().filter(usable).min_by_key(|tid| self.threads[tid].is_in_syscall());
        let tid = chosen.ok_or_else(|| io::Error::other("none of its threads is stopped outside vfork"))?;
        let pc = self.lend(tid, |loan| loan.thread.registers.pc())?;
        let instruction = self.find_syscall_instruction(pid, tid, abi.syscall, pc)?;
        match self.lend(tid, |loan| loan.call(instruction, number, arguments))? {
            error @ -4095..0 => Err(io::Error::from_raw_os_error(-error as i32)),
            value => Ok(value as u64),
        }
    }

    /// Takes a thread out of the system call at whose start or end it waits. At the start, it is left just
    /// before the call.
    pub(crate) fn leave_syscall_stop(&mut self, thread: ThreadId) -> io::Result<()> {
        self.lend(thread.tid as Tid, |loan| loan.leave_syscall())
    }

    /// Brings a thread that was only paused to where a signal can be given to it with its `siginfo`. It runs no code.
    pub(crate) fn reach_signal_stop(&mut self, thread: ThreadId) -> io::Result<()> {
        let tid = thread.tid as Tid;
        self.lend(tid, |loan| {
            loan.leave_syscall()?;
            if loan.thread.place == Place::Paused {
                let mask = ptrace::signal_mask(tid)?;
                ptrace::set_signal_mask(tid, !ptrace::signal_bit(Signal::SIGTRAP))?;
                ptrace::signal_thread(thread.pid.0 as Tid, tid, Some(Signal::SIGTRAP))?;
                loan.run(Restart::Continue, |status| status == Status::Signal(Signal::SIGTRAP))?;
                loan.thread.place = Place::Signal;
                ptrace::set_signal_mask(tid, mask)?;
            }
            Ok(())
        })
    }

    fn lend<T>(&mut self, tid: Tid, task: impl FnOnce(&mut Loan<'_>) -> io::Result<T>) -> io::Result<T> {
        let thread = self.threads.get_mut(&tid).ok_or_else(|| io::Error::from_raw_os_error(libc::ESRCH))?;
        let mut loan = Loan { thread, waiter: &mut self.waiter, postponed_stop: false, fate: None };
        let result = task(&mut loan);
        if loan.postponed_stop {
            let _ = ptrace::signal_thread(loan.thread.id.pid.0 as Tid, tid, Some(Signal::SIGSTOP));
        }
        if let Some(status) = loan.fate {
            self.running.insert(tid);
            self.handle(tid, status);
        }
        result
    }

    /// Using the program's own bytes leaves its code alone, which other threads may be running. Those at
    /// the thread's `pc` do not do: ARM's kernel would take our call for the one that it is to repeat.
    fn find_syscall_instruction(
        &self,
        pid: Pid,
        tid: Tid,
        instruction: &[u8],
        pc: LoadAddress,
    ) -> io::Result<LoadAddress> {
        let memory = self.processes[&pid].memory.borrow();
        let alignment = if cfg!(target_arch = "x86_64") { 1 } else { instruction.len() };
        // The vDSO and the loader come last, and both have one.
        let mut regions = procfs::memory_regions(tid)?.into_iter().rev().filter(|it| it.permissions.execute);
        let found = regions.find_map(|region| {
            let mut code = vec![0; (region.range.end - region.range.start).min(SEARCH_LIMIT) as usize];
            let count = memory.read_raw(region.range.start, &mut code);
            let candidates = code[..count].windows(instruction.len()).zip(0..).step_by(alignment);
            let matches = candidates.filter(|(bytes, _)| *bytes == instruction);
            matches.map(|(_, offset)| region.range.start + offset).find(|&place| place != pc)
        });
        found.ok_or_else(|| io::Error::other("it has no system call instruction"))
    }
}

/// A stopped thread that runs for us, and is then put back as it was.
struct Loan<'a> {
    thread: &'a mut Thread,
    waiter: &'a mut Waiter,
    /// A `SIGSTOP`, which cannot be blocked, arrived meanwhile.
    postponed_stop: bool,
    /// The status that showed the thread to be dying.
    fate: Option<Status>,
}

impl Loan<'_> {
    fn call(&mut self, instruction: LoadAddress, number: u32, arguments: &[u64]) -> io::Result<i64> {
        let (tid, place) = (self.thread.tid(), self.thread.place);
        self.leave_syscall()?;
        let saved = self.thread.registers.save()?;
        let info = ptrace::signal_info(tid)?;
        self.thread.arm(None)?;
        self.thread.hold_signals()?;

        self.thread.registers.prepare_syscall(instruction, number, arguments)?;
        let signal = self.run(Restart::Step, |status| matches!(status, Status::Signal(_)))?;
        let result = self.thread.registers.syscall_result()?;
        self.thread.place = Place::Signal;
        ptrace::set_signal_info(tid, info)?;
        self.thread.registers.restore(&saved)?;

        if place == Place::SyscallEntry {
            self.run(Restart::ToSyscall, |status| status == Status::Syscall)?;
            (self.thread.place, self.thread.at_syscall_stop) = (place, true);
        }
        self.thread.release_signals()?;
        match signal {
            Status::Signal(Signal::SIGTRAP) => Ok(result),
            _ => Err(io::Error::other("its seccomp filter forbids the system call")),
        }
    }

    /// A call that has not started yet is put off: the thread will make it when it goes on.
    fn leave_syscall(&mut self) -> io::Result<()> {
        if !self.thread.is_in_syscall() {
            return Ok(());
        }
        let mut put_off = None;
        if self.thread.place == Place::SyscallEntry {
            put_off = Some(self.thread.registers.syscall_number()?.unwrap_or(u32::MAX));
            self.thread.registers.cancel_syscall()?;
        }
        ptrace::interrupt(self.thread.tid())?;
        self.run(Restart::Continue, |status| matches!(status, Status::Paused(_)))?;
        self.thread.place = Place::Paused;
        put_off.map_or(Ok(()), |number| self.thread.registers.rewind_syscall(number))
    }

    /// Restarts the thread until it stops in the way that is `expected`.
    fn run(&mut self, how: Restart, expected: fn(Status) -> bool) -> io::Result<Status> {
        loop {
            self.thread.restart(how, None)?;
            match self.waiter.expect(self.thread.tid()) {
                Some(Status::Signal(Signal::SIGSTOP)) => self.postponed_stop = true,
                Some(status) if expected(status) => return Ok(status),
                Some(Status::Paused(_)) => {}
                fate => {
                    self.fate = fate;
                    return Err(io::Error::from_raw_os_error(libc::ESRCH));
                }
            }
        }
    }
}
