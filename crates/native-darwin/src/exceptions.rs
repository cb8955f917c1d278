//! Turns each exception into an event for the caller, or sends the thread on its way.

use std::io;

use scry_target_api::darwin::{self, DebugCause, Exception};
use scry_target_api::{
    Arch, DebugSlots, Event, InstructionStart, LoadAddress, Motion, Pid, Signal, Stop, StopFilter,
    StopReason, ThreadId, TrapTable,
};

use crate::NativeDarwin;
use crate::kernel::{Kernel, Port};
use crate::memory::TaskMemory;
use crate::message::Message;
use crate::process::{OwnStop, Process};
use crate::thread::Thread;

/// The exceptions that we take.
pub(crate) const MASK: u32 = 1 << Exception::BREAKPOINT | 1 << Exception::SOFTWARE;

/// What becomes of a thread that has raised an exception.
enum Verdict {
    Report(StopReason),
    /// It goes on with its motion, and with this signal.
    Proceed(Option<Signal>),
    /// It has taken the `SIGSTOP` that we wait for, and stays in that exception.
    Stay,
}

impl NativeDarwin {
    pub(crate) fn handle(&mut self, message: Message) {
        let kernel = &*self.kernel;
        let pid = match self.processes.values().find(|process| process.task == message.task) {
            Some(process) => process.pid,
            None => {
                match kernel.pid_for_task(message.task).ok().filter(|pid| self.processes.contains_key(pid)) {
                    Some(pid) => return self.on_exec(pid, message),
                    None => return self.on_stranger(message),
                }
            }
        };
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let exception = message.exception;
        if exception.kind == Exception::SOFTWARE && exception.soft_signal().is_none() {
            // The system makes a signal of it, which comes back to us.
            return message.answer(kernel, false);
        }
        let Some(tid) = process.find_thread(kernel, message.thread) else {
            return message.answer(kernel, true);
        };
        let Some(mut thread) = process.threads.remove(&tid) else { return };
        thread.forget_states();
        thread.exception = Some(message);
        // A failure means that the thread has been killed.
        match process.judge(kernel, &self.filter, &mut thread, exception).unwrap_or(Verdict::Proceed(None)) {
            Verdict::Report(reason) => {
                thread.unreported = true;
                thread.come_to_rest(kernel);
                self.events.push(Event::Stopped(Stop { thread: thread.id, reason }));
            }
            Verdict::Proceed(signal) => {
                if !process.frozen {
                    let _ = thread.arm(kernel, process.slots.as_ref());
                }
                if thread.dismiss(kernel, signal.and_then(darwin::signal_number)) {
                    process.injected.extend(signal);
                }
            }
            Verdict::Stay => thread.come_to_rest(kernel),
        }
        process.threads.insert(tid, thread);
    }

    /// An exec gives the process a new task, whose one thread takes `SIGTRAP` before its first instruction.
    fn on_exec(&mut self, pid: Pid, message: Message) {
        let kernel = &*self.kernel;
        let Some(mut old) = self.processes.remove(&pid) else { return };
        // The message's reference goes with its answer, so this is ours to keep.
        kernel.retain(message.task);
        let mut process = Process::new(kernel, pid, old.origin, message.task);
        process.former_handlers = std::mem::take(&mut old.former_handlers);
        process.own_stop = old.own_stop;
        process.injected = std::mem::take(&mut old.injected);
        process.exec_trap_due = true;
        old.release(kernel);
        self.withdraw_stops(pid);
        self.processes.insert(pid, process);
        self.handle(message);
    }

    /// Darwin does not trace a forked child, which yet inherits our port and a copy of our traps. At the
    /// first one that it hits, all are taken out, and it is left alone from then on.
    fn on_stranger(&mut self, message: Message) {
        let kernel = &*self.kernel;
        let mut memory = TaskMemory { kernel, task: message.task };
        let mut thread = Thread::new(ThreadId { pid: Pid(0), tid: 0 }, message.thread, None);
        let is_trap = message.exception.debug_cause(kernel.arch()) == Some(DebugCause::Trap);
        let trap = thread.trap_address(kernel).ok().filter(|_| is_trap);
        let cure = |process: &Process, memory: &mut TaskMemory<'_>, trap| {
            let mut traps = process.traps.forked(memory);
            let _ = (traps.remove_all(memory), process.restore_handlers(kernel, message.task));
            traps.was_lifted(memory, trap)
        };
        let suspended = trap.is_some() && kernel.suspend_task(message.task).is_ok();
        let handled = trap.is_some_and(|trap| {
            self.processes
                .values()
                .any(|process| process.traps.ever_had(trap) && cure(process, &mut memory, trap))
                && thread.return_to_trap(kernel, trap).is_ok()
        });
        if suspended {
            let _ = kernel.resume_task(message.task);
        }
        // Only a process that we are killing, or have just let go, can still send us a signal.
        let is_signal = message.exception.soft_signal().is_some();
        message.answer(kernel, handled || is_signal);
    }
}

impl Process {
    fn find_thread(&mut self, kernel: &dyn Kernel, port: Port) -> Option<u64> {
        let tid = kernel.identity(port).ok()?.id;
        if !self.threads.contains_key(&tid) {
            self.list_threads(kernel);
        }
        self.threads.contains_key(&tid).then_some(tid)
    }

    fn judge(
        &mut self,
        kernel: &dyn Kernel,
        filter: &StopFilter,
        thread: &mut Thread,
        exception: Exception,
    ) -> io::Result<Verdict> {
        let accessing = thread.accessing.take();
        let verdict = match (exception.soft_signal(), exception.debug_cause(kernel.arch())) {
            (Some(signal), _) => self.judge_signal(filter, thread, signal),
            (_, Some(DebugCause::Step)) => match accessing {
                Some(address) => Verdict::Report(StopReason::Watchpoint(address)),
                None => judge_step(self.memory(kernel), &self.traps, self.slots.as_ref(), thread)?,
            },
            (_, Some(DebugCause::Access(address))) => {
                thread.accessing = self.slots.as_ref().and_then(|slots| slots.watched_near(address));
                Verdict::Proceed(None)
            }
            _ => judge_trap(self.memory(kernel), &self.traps, self.slots.as_ref(), thread)?,
        };
        Ok(match verdict {
            Verdict::Report(StopReason::Signal(signal)) if self.own_stop == OwnStop::Awaited => {
                Verdict::Proceed(Some(signal))
            }
            Verdict::Report(_) if self.own_stop == OwnStop::Awaited => Verdict::Proceed(None),
            verdict => verdict,
        })
    }

    fn judge_signal(&mut self, filter: &StopFilter, thread: &Thread, signal: Signal) -> Verdict {
        if signal == Signal::SIGTRAP && std::mem::take(&mut self.exec_trap_due) {
            return Verdict::Report(StopReason::Exec);
        }
        if signal == Signal::SIGSTOP {
            match std::mem::replace(&mut self.own_stop, OwnStop::None) {
                OwnStop::Awaited => return Verdict::Stay,
                OwnStop::Late => return Verdict::Proceed(None),
                OwnStop::None => {}
            }
        }
        // Signals of one kind merge, so one exception stands for all that we sent.
        let count = self.injected.len();
        self.injected.retain(|&sent| sent != signal);
        let passes = filter.pass_signals.contains(&signal) && !thread.is_stepping();
        if passes || self.injected.len() < count || signal == Signal::SIGKILL {
            return Verdict::Proceed(Some(signal));
        }
        Verdict::Report(StopReason::Signal(signal))
    }
}

fn judge_step(
    memory: TaskMemory<'_>,
    traps: &TrapTable,
    slots: Option<&DebugSlots>,
    thread: &mut Thread,
) -> io::Result<Verdict> {
    let kernel = memory.kernel;
    if let Some(slots) = slots.filter(|_| kernel.arch() == Arch::X86_64) {
        let hits = thread.take_debug_status(kernel)?;
        match slots.iter().find(|(index, _)| hits >> index & 1 != 0).map(|(_, slot)| slot) {
            Some(slot) if slot.access.is_some() => {
                return Ok(Verdict::Report(StopReason::Watchpoint(slot.address)));
            }
            Some(_) => return Ok(Verdict::Report(StopReason::HardwareBreakpoint)),
            // What it hit has been removed since.
            None if !thread.is_stepping() => return Ok(Verdict::Proceed(None)),
            None => {}
        }
    }
    let pc = thread.pc(kernel)?;
    Ok(match &thread.motion {
        // The caller takes a thread through an atomic sequence, which single steps would never finish.
        Some(Motion::StepWithin(ranges))
            if ranges.iter().any(|range| range.contains(&pc))
                && !instruction(traps, memory, pc).is_exclusive_load() =>
        {
            Verdict::Proceed(None)
        }
        _ if thread.is_stepping() => Verdict::Report(StopReason::Stepped),
        _ if thread.has_stepped => thread.set_trace_flag(kernel, false).map(|()| Verdict::Proceed(None))?,
        _ => Verdict::Report(StopReason::Signal(Signal::SIGTRAP)),
    })
}

fn judge_trap(
    mut memory: TaskMemory<'_>,
    traps: &TrapTable,
    slots: Option<&DebugSlots>,
    thread: &mut Thread,
) -> io::Result<Verdict> {
    let kernel = memory.kernel;
    let trap = thread.trap_address(kernel)?;
    let may_be_hardware = slots.filter(|_| kernel.arch() == Arch::Aarch64);
    let verdict = if may_be_hardware.is_some_and(|slots| slots.has_breakpoint(trap)) {
        Verdict::Report(StopReason::HardwareBreakpoint)
    } else if traps.has(trap) {
        Verdict::Report(StopReason::Breakpoint)
    } else if traps.was_lifted(&mut memory, trap) || may_be_hardware.is_some() && !is_brk(traps, memory, trap)
    {
        // It hit the breakpoint just before that was removed.
        Verdict::Proceed(None)
    } else {
        return Ok(Verdict::Report(StopReason::Signal(Signal::SIGTRAP)));
    };
    thread.return_to_trap(kernel, trap)?;
    Ok(verdict)
}

fn instruction(traps: &TrapTable, mut memory: TaskMemory<'_>, address: LoadAddress) -> InstructionStart {
    let mut bytes = [0; 4];
    traps.read(&mut memory, address, &mut bytes);
    InstructionStart { arch: memory.kernel.arch(), thumb: false, bytes }
}

/// Whether the program has an arm64 `brk` here, with any operand.
fn is_brk(traps: &TrapTable, memory: TaskMemory<'_>, address: LoadAddress) -> bool {
    u32::from_le_bytes(instruction(traps, memory, address).bytes) & 0xffe0_001f == 0xd420_0000
}
