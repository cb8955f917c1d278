//! Turns each wait status into an event for the caller, or sends the thread on its way.

use std::io;

use scry_target_api::{Event, ExitStatus, Motion, Pid, Signal, Stop, StopReason, SyscallFilter, ThreadId};

use crate::memory::AddressSpace;
use crate::process::{Leader, Process};
use crate::ptrace::{self, Restart, Tid};
use crate::thread::{Halt, Place, Thread, Vfork};
use crate::waiter::Status;
use crate::{NativeLinux, arch};

/// What becomes of a thread that has stopped.
enum Verdict {
    Report(StopReason),
    /// It has nothing to tell. It stays if it was meant to halt, and otherwise goes on.
    Idle,
    /// It must go on, at least to finish what it is doing in the kernel.
    Proceed(Option<Signal>),
    /// It is on its way already.
    Gone,
}

impl NativeLinux {
    pub(crate) fn handle(&mut self, tid: Tid, status: Status) {
        self.note_activity(tid);
        let verdict = match status {
            Status::Ended(how) => return self.on_end(tid, how),
            Status::Event(libc::PTRACE_EVENT_EXEC) => self.on_exec(tid),
            Status::Event(libc::PTRACE_EVENT_EXIT) => self.on_exiting(tid),
            Status::Event(libc::PTRACE_EVENT_VFORK_DONE) => self.on_vfork_done(tid, status),
            Status::Event(kind) => self.on_clone(tid, kind == libc::PTRACE_EVENT_VFORK),
            Status::Paused(cause) => self.on_pause(tid, cause),
            Status::Syscall => self.on_syscall(tid),
            Status::Signal(signal) => self.on_signal(tid, signal),
        };
        let verdict = match verdict {
            Ok(verdict) => verdict,
            // It was killed meanwhile, and we will hear of that.
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Verdict::Gone,
            // We cannot tell why it stopped, but it has.
            Err(_) => Verdict::Report(StopReason::Interrupted),
        };
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        match (verdict, thread.halt) {
            (Verdict::Report(reason), _) => self.come_to_rest(tid, Some(reason)),
            (Verdict::Idle, Halt::Quietly | Halt::Reporting) => self.come_to_rest(tid, None),
            (Verdict::Idle, Halt::No) => drop(thread.proceed(None, &self.filter)),
            (Verdict::Proceed(signal), _) => drop(thread.proceed(signal, &self.filter)),
            (Verdict::Gone, _) => {}
        }
    }

    /// Counts a thread as stopped.
    pub(crate) fn come_to_rest(&mut self, tid: Tid, reason: Option<StopReason>) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let _ = thread.release_signals();
        let halt = std::mem::replace(&mut thread.halt, Halt::No);
        self.running.remove(&tid);
        if let Some(reason) = reason.or((halt == Halt::Reporting).then_some(StopReason::Interrupted)) {
            thread.unreported = true;
            if let StopReason::Signal(signal) = reason {
                thread.stop_signal = Some(signal);
            }
            self.events.push(Event::Stopped(Stop { thread: thread.id, reason }));
        }
    }

    /// Notes where a thread has stopped, and finds it and its process.
    fn arrive(&mut self, tid: Tid, place: Place) -> io::Result<(&mut Thread, &mut Process)> {
        let thread = self.threads.get_mut(&tid).ok_or_else(vanished)?;
        let process = self.processes.get_mut(&thread.id.pid).ok_or_else(vanished)?;
        thread.place = place;
        Ok((thread, process))
    }

    fn on_pause(&mut self, tid: Tid, cause: Option<Signal>) -> io::Result<Verdict> {
        let (thread, process) = self.arrive(tid, cause.map_or(Place::Paused, Place::JobStopped))?;
        if std::mem::take(&mut thread.newborn) {
            ptrace::set_options(tid, process.origin.options(false))?;
            let _ = thread.arm(process.debug_slots.as_ref());
            return Ok(Verdict::Idle);
        }
        let _ = thread.registers.repeat_endless_wait();
        // The kernel reports an interrupt ahead of a trap that the thread had already taken. Restarted,
        // the thread reports that trap without running.
        if (thread.halt != Halt::No || cause.is_some()) && ptrace::has_queued_trap(tid)? {
            thread.restart(Restart::Continue, None)?;
            return Ok(Verdict::Gone);
        }
        let has_stepped = thread.steps.has_finished(&mut thread.registers)?;
        Ok(if has_stepped { Verdict::Report(StopReason::Stepped) } else { Verdict::Idle })
    }

    fn on_syscall(&mut self, tid: Tid) -> io::Result<Verdict> {
        let entering = ptrace::is_entering_syscall(tid)?;
        let (thread, _) = self.arrive(tid, if entering { Place::SyscallEntry } else { Place::InSyscall })?;
        thread.at_syscall_stop = true;
        let number = thread.registers.syscall_number()?.or(thread.syscall.take());
        thread.syscall = number.filter(|_| entering);
        let wanted = number.filter(|number| match &self.filter.syscalls {
            SyscallFilter::None => false,
            SyscallFilter::All => true,
            SyscallFilter::Only(numbers) => numbers.contains(number),
        });
        let reason = if entering { StopReason::SyscallEntry } else { StopReason::SyscallExit };
        Ok(wanted.map_or(Verdict::Proceed(None), |number| Verdict::Report(reason(number))))
    }

    fn on_signal(&mut self, tid: Tid, signal: Signal) -> io::Result<Verdict> {
        let passes = self.filter.pass_signals.contains(&signal);
        let (thread, process) = self.arrive(tid, Place::Signal)?;
        if signal == Signal::SIGTRAP
            && let Some(verdict) = explain_trap(thread, &process.memory.borrow())?
        {
            return Ok(verdict);
        }
        // Only because we trace it does a signal that it ignores wake it.
        let _ = thread.registers.repeat_endless_wait();
        if let Some(index) = thread.injected.iter().position(|&sent| sent == signal) {
            thread.injected.remove(index);
        } else if !process.attaching && (thread.is_stepping() || !passes) {
            return Ok(Verdict::Report(StopReason::Signal(signal)));
        }
        Ok(Verdict::Proceed(Some(signal)))
    }

    fn on_clone(&mut self, tid: Tid, is_vfork: bool) -> io::Result<Verdict> {
        let child = ptrace::event_thread(tid)?;
        let (thread, process) = self.arrive(tid, Place::InSyscall)?;
        let (pid, origin, abi, memory) = (thread.id.pid, process.origin, process.abi, process.memory.clone());
        // The kind of event follows the exit signal, and does not say whether the child is a thread.
        if ptrace::signal_thread(pid.0 as Tid, child, None).is_ok() {
            return self.adopt_thread(tid, child);
        }
        if is_vfork {
            thread.vfork = Some(Vfork::Announced);
        }
        let Some(status) = self.waiter.expect(child) else { return Ok(Verdict::Proceed(None)) };
        let memory = if is_vfork { memory } else { memory.borrow().forked(child).shared() };
        let id = ThreadId { pid: Pid(child as u32), tid: child as u64 };
        let _ = ptrace::set_options(child, origin.options(true));
        self.processes.insert(id.pid, Process { abi, ..Process::new(origin, memory) });
        self.add_thread(id.pid, child).halt = Halt::Quietly;
        let reason = if is_vfork { StopReason::Vfork(id) } else { StopReason::Fork(id) };
        self.come_to_rest(tid, Some(reason));
        self.handle(child, status);
        Ok(Verdict::Gone)
    }

    fn adopt_thread(&mut self, creator: Tid, tid: Tid) -> io::Result<Verdict> {
        let Thread { id, offspring_run, halt, stops_at_clone, .. } =
            *self.threads.get(&creator).ok_or_else(vanished)?;
        let runs = offspring_run && halt != Halt::Quietly && !stops_at_clone;
        let thread = self.add_thread(id.pid, tid);
        (thread.newborn, thread.offspring_run) = (true, offspring_run);
        thread.halt = if runs { Halt::No } else { Halt::Quietly };
        let id = thread.id;
        self.events.push(Event::ThreadCreated(id));
        self.note_activity(tid);
        // Waiting for a thread that is to run anyway would hold its creator up for a turn of the scheduler.
        let status = if runs { self.waiter.take_early(tid) } else { self.waiter.expect(tid) };
        status.into_iter().for_each(|status| self.handle(tid, status));
        Ok(if stops_at_clone { Verdict::Report(StopReason::Cloned(id)) } else { Verdict::Proceed(None) })
    }

    fn on_vfork_done(&mut self, tid: Tid, status: Status) -> io::Result<Verdict> {
        let counts_as_running = self.running.contains(&tid);
        let (thread, _) = self.arrive(tid, Place::InSyscall)?;
        thread.registers.forget();
        thread.vfork = (!counts_as_running).then_some(Vfork::Done(status));
        Ok(if counts_as_running { Verdict::Report(StopReason::VforkDone) } else { Verdict::Gone })
    }

    /// Whichever thread called `execve`, it now has the leader's id, and no other is left.
    fn on_exec(&mut self, tid: Tid) -> io::Result<Verdict> {
        let pid = Pid(tid as u32);
        let old = self.remove_process(pid).ok_or_else(vanished)?;
        let process = Process::new(old.origin, AddressSpace::open(tid).shared());
        self.processes.insert(pid, Process { attaching: old.attaching, ..process });
        let thread = self.add_thread(pid, tid);
        thread.place = Place::InSyscall;
        let (id, abi) = (thread.id, thread.registers.abi().ok());
        self.processes.entry(pid).and_modify(|process| process.abi = abi);
        if old.leader != Leader::Alive {
            self.events.push(Event::ThreadCreated(id));
        }
        ptrace::set_options(tid, old.origin.options(true))?;
        // From inside `execve` the first step would not move. Stay only if its return may be caught.
        if self.filter.syscalls == SyscallFilter::None {
            ptrace::interrupt(tid)?;
            ptrace::restart(tid, Restart::Continue, None)?;
            match self.waiter.expect(tid).ok_or_else(vanished)? {
                Status::Paused(_) => self.arrive(tid, Place::Paused).map(drop)?,
                dying => {
                    self.handle(tid, dying);
                    return Ok(Verdict::Gone);
                }
            }
        }
        Ok(Verdict::Report(StopReason::Exec))
    }

    fn on_exiting(&mut self, tid: Tid) -> io::Result<Verdict> {
        // Something that kills the whole process also wakes the threads that we count as stopped.
        let was_running = !self.running.insert(tid);
        self.recent_death = true;
        let Ok((thread, process)) = self.arrive(tid, Place::InSyscall) else {
            return ptrace::restart(tid, Restart::Continue, None).map(|()| Verdict::Gone);
        };
        let id = thread.id;
        let leaves_alone = was_running
            && thread
                .registers
                .abi()
                .is_ok_and(|abi| thread.registers.syscall_number().ok() == Some(Some(abi.exit)));
        thread.vfork = None;
        thread.restart(Restart::Continue, None)?;
        if leaves_alone && tid == id.pid.0 as Tid && (process.threads.len() > 1 || process.attaching) {
            process.leader = Leader::Exited;
            self.remove_thread(tid);
            self.events.push(Event::ThreadExited(id));
        }
        Ok(Verdict::Gone)
    }

    fn on_end(&mut self, tid: Tid, how: ExitStatus) {
        let pid = self.threads.get(&tid).map_or(Pid(tid as u32), |thread| thread.id.pid);
        self.recent_death = true;
        self.remove_thread(tid);
        let Some(process) = self.processes.get(&pid) else { return };
        let is_last = process.threads.is_empty() && !process.attaching;
        if tid == pid.0 as Tid || is_last && process.leader == Leader::Untraced {
            self.remove_process(pid);
            self.events.push(Event::Exited(pid, how));
        } else if is_last {
            // The leader's status is now due.
            self.add_thread(pid, pid.0 as Tid);
        } else {
            self.events.push(Event::ThreadExited(ThreadId { pid, tid: tid as u64 }));
        }
    }
}

fn vanished() -> io::Error {
    io::Error::from_raw_os_error(libc::ESRCH)
}

/// What a `SIGTRAP` means, if it is of our making rather than the program's.
fn explain_trap(thread: &mut Thread, memory: &AddressSpace) -> io::Result<Option<Verdict>> {
    let info = ptrace::signal_info(thread.tid())?;
    if info.code() == arch::TRAP_CODE {
        return explain_trap_instruction(thread, memory);
    }
    if let Some(slots) = &thread.debug_slots
        && let Some(reason) = arch::debug::take_hit(thread.tid(), slots, &info)?
    {
        if reason == StopReason::HardwareBreakpoint {
            thread.registers.rearm_hardware_breakpoint()?;
        }
        return Ok(Some(Verdict::Report(reason)));
    }
    if !thread.is_stepping() {
        return Ok(None);
    }
    match info.code() {
        libc::TRAP_TRACE => {}
        _ if arch::ends_syscall_step(&info) => {
            // A system call that was only cut short has not been stepped over yet.
            if thread.steps.repeats_syscall(&mut thread.registers)? {
                return Ok(Some(Verdict::Idle));
            }
        }
        // A step into a signal handler ends in a mere notification, which cannot carry a signal.
        libc::SIGTRAP => thread.place = Place::Paused,
        _ => return Ok(None),
    }
    let goes_on = match &thread.motion {
        Motion::StepWithin(ranges) if thread.halt == Halt::No => {
            let pc = thread.registers.pc()?;
            // The caller knows how to get from an exclusive load to its store.
            ranges.iter().any(|range| range.contains(&pc))
                && !(cfg!(target_arch = "aarch64") && thread.next_instruction(memory)?.is_exclusive_load())
        }
        _ => false,
    };
    Ok(Some(if goes_on { Verdict::Idle } else { Verdict::Report(StopReason::Stepped) }))
}

fn explain_trap_instruction(thread: &mut Thread, memory: &AddressSpace) -> io::Result<Option<Verdict>> {
    let pc = thread.registers.pc()?;
    let trap = pc - arch::TRAP_PC_OFFSET;
    let verdict = if memory.has_trap(trap) {
        Verdict::Report(StopReason::Breakpoint)
    } else if memory.was_lifted(trap) {
        // It hit the breakpoint just before that was removed.
        Verdict::Idle
    } else {
        return Ok(None);
    };
    if trap != pc {
        thread.registers.set_pc(trap)?;
    }
    Ok(Some(verdict))
}
