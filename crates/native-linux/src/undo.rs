//! Puts a process right when its debugger has gone in the midst of a call or a detour.

use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use scry_target_api::{
    ByteOrder, CallNote, Detour, LoadAddress, Motion, Pid, RegisterRole, Result, Signal, StopReason, ThreadId,
};

use crate::memory::AddressSpace;
use crate::ptrace::{self, SYNCHRONOUS, SignalInfo, Tid, signal_bit};
use crate::thread::{Place, Thread};
use crate::{NativeLinux, thread_error};

/// How long a call may take to finish. One that is cut short may leave a lock held.
const CALL_PATIENCE: Duration = Duration::from_secs(2);

/// What a thread was, before it made a call for the debugger.
pub(crate) struct Caller {
    back: LoadAddress,
    registers: Vec<u8>,
    errno: Option<(LoadAddress, [u8; 4])>,
    signal: Option<(Signal, SignalInfo)>,
    signal_mask: u64,
    /// Until then, the call may be only half set up.
    pub(crate) has_started: bool,
}

impl Caller {
    pub(crate) fn held_signal(&self) -> Option<Signal> {
        self.signal.map(|(signal, _)| signal)
    }

    /// A call that returns may have meant to change the mask. One that is abandoned in a handler, or in the
    /// likes of `system`, would leave signals blocked for good.
    pub(crate) fn restore_mask(&self, thread: &mut Thread) -> io::Result<()> {
        let now = ptrace::signal_mask(thread.tid())?;
        let has_returned = thread.registers.pc()? == self.back;
        let wanted = if has_returned { now | self.signal_mask & SYNCHRONOUS } else { self.signal_mask };
        if wanted == now { Ok(()) } else { ptrace::set_signal_mask(thread.tid(), wanted) }
    }
}

impl NativeLinux {
    pub(crate) fn remember_caller(&mut self, id: ThreadId, call: CallNote) -> Result<()> {
        let (memory, mut value) = (self.process(id.pid)?.memory.clone(), [0; 4]);
        let errno = call.errno.filter(|&address| memory.borrow().read(address, &mut value) == value.len());
        let thread = self.stopped_thread(id)?;
        let mask_error = |error| thread_error(id, "change the signal mask")(error);
        let signal_mask = ptrace::signal_mask(thread.tid()).map_err(mask_error)?;
        // Linux forgets the handler of a fault or a trap that comes while it is blocked.
        if signal_mask & SYNCHRONOUS != 0 {
            ptrace::set_signal_mask(thread.tid(), signal_mask & !SYNCHRONOUS).map_err(mask_error)?;
        }
        thread.caller = Some(Caller {
            back: call.back,
            registers: thread.registers.save().map_err(thread_error(id, "save the registers"))?,
            errno: errno.map(|address| (address, value)),
            signal: thread
                .stop_signal
                .and_then(|signal| Some((signal, ptrace::signal_info(thread.tid()).ok()?))),
            signal_mask,
            has_started: false,
        });
        Ok(())
    }

    /// Halts a process, and undoes what has been noted of it. Returns the threads that this changed. The
    /// signal that each is owed is now its `stop_signal`, whatever was reported.
    pub(crate) fn undo_noted(&mut self, pid: Pid) -> Vec<ThreadId> {
        self.halt(Some(pid));
        let mut changed = self.undo_detours(pid).unwrap_or_default();
        for tid in self.tids(pid) {
            if let Some(thread) = self.threads.get_mut(&tid)
                && let Some(caller) = thread.caller.take()
            {
                let id = thread.id;
                // A thread that cannot be mended has been killed.
                let _ = self.end_call(id, &caller);
                changed.push(id);
            }
        }
        self.events.retain(|event| match event {
            scry_target_api::Event::Stopped(stop) if changed.contains(&stop.thread) => {
                matches!(stop.reason, StopReason::Fork(_) | StopReason::Vfork(_))
            }
            _ => true,
        });
        for thread in self.threads.values_mut().filter(|thread| changed.contains(&thread.id)) {
            thread.unreported = false;
        }
        changed
    }

    fn undo_detours(&mut self, pid: Pid) -> Result<Vec<ThreadId>> {
        let (detours, mut changed) = (self.process(pid)?.memory.borrow().detours_in_force(), Vec::new());
        for detour in &detours {
            for tid in self.tids(pid) {
                let id = ThreadId { pid, tid: tid as u64 };
                if detour.thread.is_none_or(|only| only == id) && self.lead_out(id, detour).unwrap_or(false) {
                    changed.push(id);
                }
            }
            self.change_memory(pid, |memory| memory.write(detour.address, &detour.original))?;
            if let Some((address, bytes)) = &detour.shortcut {
                self.change_memory(pid, |memory| memory.write(*address, bytes))?;
            }
        }
        Ok(changed)
    }

    /// Returns whether the thread was on the detour.
    fn lead_out(&mut self, id: ThreadId, detour: &Detour) -> Result<bool> {
        if let Some(pushed) = detour.pushed {
            self.mend_return_address(id, pushed)?;
        }
        let thread = self.stopped_thread(id)?;
        let pc = thread.registers.pc().map_err(thread_error(id, "read the registers"))?;
        let Some(&(_, exit)) = detour.exits.iter().find(|(range, _)| range.contains(&pc)) else {
            return Ok(false);
        };
        thread.registers.set_pc(exit).map_err(thread_error(id, "write a register"))?;
        if has_faulted(thread) {
            thread.stop_signal = None;
        }
        Ok(true)
    }

    fn mend_return_address(
        &mut self,
        id: ThreadId,
        (pushed, right): (LoadAddress, LoadAddress),
    ) -> Result<()> {
        let description = scry_target_api::Backend::description(self, id.pid)?;
        let Some(sp) = description.by_role(RegisterRole::Sp) else { return Ok(()) };
        let sp = self.stopped_thread(id)?.registers.read(sp).map_err(thread_error(id, "read a register"))?;
        let top = LoadAddress(ByteOrder::Little.decode(&sp.unwrap_or_default()) as u64);
        let word = |address: LoadAddress| {
            ByteOrder::Little.encode(address.0.into(), description.arch.pointer_size())
        };
        self.change_memory(id.pid, |memory| match memory.holds(top, &word(pushed)) {
            true => memory.write(top, &word(right)),
            false => Ok(()),
        })
    }

    fn end_call(&mut self, id: ThreadId, caller: &Caller) -> Result<()> {
        if caller.has_started && !is_own_signal(self.stopped_thread(id)?) {
            self.finish_vfork(id)?;
            self.finish_call(id, caller.back)?;
            self.finish_vfork(id)?;
        }
        let failed = |error| thread_error(id, "restore the registers")(error);
        self.leave_syscall_stop(id).map_err(failed)?;
        if caller.has_started && caller.signal.is_some() {
            self.reach_signal_stop(id).map_err(failed)?;
        }
        let thread = self.stopped_thread(id)?;
        thread.registers.restore(&caller.registers).map_err(failed)?;
        ptrace::set_signal_mask(thread.tid(), caller.signal_mask).map_err(failed)?;
        if caller.has_started {
            // A signal from outside goes back into the queue, behind the one that the call put aside.
            let outside = thread.stop_signal.filter(|_| !is_own_signal(thread));
            thread.stop_signal = outside;
            if let Some((signal, info)) = caller.signal {
                let _ = outside.map(|_| ptrace::signal_thread(id.pid.0 as Tid, thread.tid(), outside));
                thread.stop_signal = Some(signal);
                if thread.place == Place::Signal {
                    ptrace::set_signal_info(thread.tid(), info).map_err(failed)?;
                }
            }
        }
        caller
            .errno
            .map_or(Ok(()), |(address, value)| self.change_memory(id.pid, |it| it.write(address, &value)))
    }

    /// A thread in vfork cannot be given its registers back, so its child is let go and waited for.
    fn finish_vfork(&mut self, id: ThreadId) -> Result<()> {
        if self.stopped_thread(id)?.vfork.is_none() {
            return Ok(());
        }
        let memory = self.process(id.pid)?.memory.clone();
        let sharers = self.processes.iter().filter(|(_, process)| Rc::ptr_eq(&process.memory, &memory));
        for child in sharers.map(|(&pid, _)| pid).filter(|&pid| pid != id.pid).collect::<Vec<_>>() {
            self.detach_process(child, &[])?;
        }
        self.stopped_thread(id)?.unreported = false;
        self.start(id.tid as Tid, Motion::Continue, None);
        self.await_rest(vec![id.tid as Tid]);
        Ok(())
    }

    /// Runs the thread alone until the call returns, fails or has had its time. Signals wait meanwhile.
    fn finish_call(&mut self, id: ThreadId, back: LoadAddress) -> Result<()> {
        let (arch, deadline) = (self.abi(id.pid)?.arch, Instant::now() + CALL_PATIENCE);
        self.change_memory(id.pid, AddressSpace::remove_all_traps)?;
        self.change_memory(id.pid, |memory| memory.insert_trap(arch, back))?;
        self.process(id.pid)?.debug_slots = None;
        self.filter.syscalls = Default::default();
        let thread = self.stopped_thread(id)?;
        let (tid, signal) = (thread.tid(), thread.stop_signal);
        thread.hold_signals().map_err(thread_error(id, "block the signals"))?;
        (thread.unreported, thread.offspring_run) = (false, false);
        self.start(tid, Motion::Continue, signal);
        while self.running.contains(&tid)
            && let Some(remaining) = deadline.checked_duration_since(Instant::now())
        {
            if !self.poll_thread(tid) {
                self.waiter.sleep(None, Some(remaining));
            }
        }
        self.halt(Some(id.pid));
        self.change_memory(id.pid, AddressSpace::remove_all_traps)
    }
}

/// Whether the thread is stopped with a signal that its last instruction raised.
fn has_faulted(thread: &Thread) -> bool {
    thread.stop_signal.is_some_and(|signal| signal_bit(signal) & SYNCHRONOUS != 0)
        && ptrace::signal_info(thread.tid()).is_ok_and(|info| info.code() > 0)
}

/// Whether the thread is stopped with a signal that a call brought on itself.
fn is_own_signal(thread: &Thread) -> bool {
    has_faulted(thread) || thread.stop_signal == Some(Signal::SIGABRT)
}
