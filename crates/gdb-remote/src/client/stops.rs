//! From stop replies to events. This is where the stubs' differences end.

use std::collections::HashSet;
use std::mem;

use scry_target_api::{
    ByteOrder, Error, Event, ExitStatus, LoadAddress, Os, Pid, Result, Signal, Stop, StopReason, ThreadId,
};

use super::Client;
use super::breakpoints::is_trap;
use super::features::Dialect;
use super::memory::ExpeditedMemory;
use super::registers::RegisterCache;
use super::run::Interruption;
use super::state::{Order, Process};
use super::threads::reported_name;
use crate::codec::{Malformed, StopCause, StopReply, ThreadStop, parse_decimal, parse_hex, parse_hex_bytes};

/// x86's other breakpoint instruction, `int $3`.
const LONG_TRAP: [u8; 2] = [0xcd, 0x03];

impl Client {
    /// Turns a stop reply into events.
    pub(super) fn report(&mut self, reply: StopReply) -> Result<()> {
        let interruption = self.interruption;
        if !matches!(reply, StopReply::Output(_)) && !self.non_stop {
            self.all_stopped();
            if let Some(thread) = self.passing.take()
                && self.channel.answer(self.pass_request(thread).as_bytes()).as_deref() != Some(b"1")
            {
                self.events.push(Event::NotPassed(thread));
            }
        }
        let event = match reply {
            StopReply::Stopped(stop) => return self.report_stop(stop, interruption),
            StopReply::Output(bytes) => Event::Output(bytes),
            StopReply::NoneRunning => Event::NoneRunning,
            StopReply::Exited(code, pid) => {
                let layout = self.processes.values().find_map(|process| process.layout.as_ref());
                // Other stubs too may send a whole `int`, of which a parent sees the low byte.
                let is_whole = layout.is_some_and(|layout| layout.description.os == Os::Windows);
                self.process_ended(
                    pid,
                    ExitStatus::Code(if is_whole { code } else { code & 0xff }.cast_signed()),
                )?
            }
            StopReply::Killed(number, pid) => {
                self.process_ended(pid, ExitStatus::Signal(self.signal(number)))?
            }
            StopReply::ThreadExited(_, spec) => {
                let thread = self.identify(spec).ok_or(Malformed("one thread"))?;
                self.threads.remove(&thread);
                Event::ThreadExited(thread)
            }
        };
        self.events.push(event);
        Ok(())
    }

    pub(super) fn all_stopped(&mut self) {
        self.channel.busy = false;
        self.selected = None;
        self.processes.values_mut().for_each(|process| process.others_run = false);
        self.threads.values_mut().for_each(|thread| thread.running = false);
        if let Interruption::Awaited(_) = self.interruption {
            self.interruption = Interruption::Past;
        }
    }

    fn process_ended(&mut self, pid: Option<Pid>, status: ExitStatus) -> Result<Event> {
        let pid = pid.or(self.current).ok_or(Malformed("a process"))?;
        self.forget_process(pid);
        Ok(Event::Exited(pid, status))
    }

    /// A signal that Linux lacks keeps the stub's number.
    fn signal(&self, number: u8) -> Signal {
        self.features.signals.decode(number).unwrap_or(Signal(number))
    }

    /// Whether a stop says no more than that the program is stopped.
    pub(super) fn is_routine(&self, stop: &ThreadStop) -> bool {
        let routine = [Signal(0), Signal::SIGINT, Signal::SIGTRAP, Signal::SIGSTOP];
        stop.cause.is_none() && routine.contains(&self.signal(stop.signal))
    }

    fn report_stop(&mut self, stop: ThreadStop, interruption: Interruption) -> Result<()> {
        let resumed = mem::take(&mut self.last_resume);
        let current = self.current.ok_or(Malformed("a process"))?;
        let named = stop.thread.and_then(|spec| self.identify(spec));
        let likely = match named {
            Some(thread) => thread,
            None => resumed.actions.first().map_or(self.process(current)?.latest, |action| action.thread),
        };
        let known: HashSet<_> =
            self.threads.keys().filter(|known| known.pid == likely.pid).copied().collect();
        let thread = if named.is_some() { likely } else { self.find_stopped_thread(&stop, likely)? };
        self.absorb(thread, &stop)?;
        self.announce_threads(thread.pid, known)?;
        if let Some(signal) = self.unseen_stop(thread, self.signal(stop.signal))? {
            return self.resume_again(thread, resumed, signal, interruption);
        }
        let mut stops = Vec::new();
        if let Some(reason) = self.reason(thread, &stop, interruption)? {
            stops.push(Stop { thread, reason });
        }

        // lldb-server names one thread, and forgets what the others had to say unless it is asked.
        if self.features.dialect == Dialect::Lldb {
            let mut others = self.list_threads(thread.pid)?;
            let ran =
                |id: &ThreadId| resumed.others.contains(&id.pid) || self.threads[id].order != Order::Stay;
            let listed = threads_with_reasons(&stop);
            others.retain(|id| {
                *id != thread && ran(id) && listed.as_ref().is_none_or(|tids| tids.contains(&id.tid))
            });
            for stop in self.thread_stops(&others)? {
                let Some(other) = stop.thread.and_then(|spec| spec.thread(thread.pid)) else { continue };
                self.absorb_thread(other, &stop);
                if (stop.signal != 0 || super::darwin::is_raised(&stop))
                    && let Some(reason) = self.reason(other, &stop, interruption)?
                {
                    stops.push(Stop { thread: other, reason });
                }
            }
        }
        if !self.non_stop {
            for thread in self.threads.values_mut() {
                thread.step_unreported |= matches!(mem::take(&mut thread.order), Order::Step(_));
            }
        }
        if stops.is_empty() {
            return self.resume_threads(&resumed);
        }
        self.events.extend(stops.into_iter().map(Event::Stopped));
        Ok(())
    }

    /// Reports how a process's threads differ from those `known` before its stop, if that listed them.
    fn announce_threads(&mut self, pid: Pid, mut known: HashSet<ThreadId>) -> Result<()> {
        let Some(living) = self.process(pid)?.thread_list.clone() else { return Ok(()) };
        self.events
            .extend(living.into_iter().filter(|thread| !known.remove(thread)).map(Event::ThreadCreated));
        let mut ended = Vec::from_iter(known);
        ended.sort_unstable();
        self.events.extend(ended.into_iter().map(Event::ThreadExited));
        Ok(())
    }

    /// Keeps what a stop reply says besides the reason.
    pub(super) fn absorb(&mut self, thread: ThreadId, stop: &ThreadStop) -> Result<()> {
        self.processes.entry(thread.pid).or_insert_with(|| Process::new(thread)).latest = thread;
        self.current = Some(thread.pid);
        self.absorb_thread(thread, stop);
        if self.non_stop {
            self.selected = None;
            return Ok(());
        }
        // A stop selects its thread, but lldb-server keeps to the process that it was on.
        let follows = self.features.dialect != Dialect::Lldb || self.chosen_process == Some(thread.pid);
        self.selected = follows.then_some(thread);
        // If the thread was inferred, the reply's registers and the stub's selection may be another's.
        if stop.thread.is_none() && !self.threadless {
            self.selected = None;
            self.thread(thread).registers = RegisterCache::default();
        }
        self.expedited = ExpeditedMemory::of(stop, thread.pid);
        if let Some(tids) = stop.get("threads") {
            let id = |tid: &str| Ok(ThreadId { pid: thread.pid, tid: parse_hex(tid.as_bytes())? });
            let list = tids.split_terminator(',').map(id).chain([Ok(thread)]).collect::<Result<_>>()?;
            self.set_thread_list(thread.pid, list)?;
        }
        Ok(())
    }

    fn absorb_thread(&mut self, id: ThreadId, stop: &ThreadStop) {
        let thread = self.thread(id);
        thread.running = false;
        thread.registers = RegisterCache::expedited(stop.registers.clone());
        thread.name = reported_name(stop);
    }

    /// `None` for a stop that only our own interrupt caused, after it was no longer wanted.
    fn reason(
        &mut self,
        thread: ThreadId,
        stop: &ThreadStop,
        interruption: Interruption,
    ) -> Result<Option<StopReason>> {
        let order = mem::take(&mut self.thread(thread).order);
        let late_step = mem::take(&mut self.thread(thread).step_unreported);
        let signal = self.signal(stop.signal);
        let interrupt_signal =
            if self.features.dialect == Dialect::Lldb { Signal::SIGSTOP } else { Signal::SIGINT };
        let cause = if self.has_stale_cause(thread, stop, signal, order)? { &None } else { &stop.cause };
        let reason = match (cause, stop.get("reason")) {
            (Some(StopCause::SoftwareBreakpoint), _) => self.explain_rewound_trap(thread)?,
            (Some(StopCause::HardwareBreakpoint), _) => StopReason::HardwareBreakpoint,
            (Some(StopCause::Watchpoint(_, address)), _) => StopReason::Watchpoint(*address),
            (Some(StopCause::Fork(child)), _) => StopReason::Fork(self.adopt_child(thread, *child, false)?),
            (Some(StopCause::Vfork(child)), _) => StopReason::Vfork(self.adopt_child(thread, *child, true)?),
            (Some(StopCause::VforkDone), _) | (_, Some("vforkdone")) => {
                self.end_sharing(thread.pid);
                StopReason::VforkDone
            }
            (Some(StopCause::Exec(_)), _) | (_, Some("exec")) => {
                self.start_new_program(thread)?;
                StopReason::Exec
            }
            (Some(StopCause::SyscallEntry(number)), _) => StopReason::SyscallEntry(*number),
            (Some(StopCause::SyscallReturn(number)), _) => StopReason::SyscallExit(*number),
            (Some(StopCause::Created | StopCause::Cloned(_)), _) => StopReason::Interrupted,
            _ if stop.get("library").is_some() => StopReason::Libraries,
            (_, Some("watchpoint")) => StopReason::Watchpoint(watched_address(stop)?),
            _ if super::darwin::is_raised(stop) => self.explain_exception(thread, stop)?,
            (_, Some("trace")) => StopReason::Stepped,
            (_, Some("breakpoint")) => self.explain_lldb_trap(thread, order)?,
            _ if signal == Signal::SIGTRAP && self.is_break_in(thread, interruption)? => match interruption {
                Interruption::Awaited(_) => StopReason::Interrupted,
                _ => return Ok(None),
            },
            (_, None | Some("trap")) if signal == Signal::SIGTRAP => {
                self.explain_bare_trap(thread, order, late_step, interruption)?
            }
            _ if stop.signal == 0 => StopReason::Interrupted,
            _ if signal != interrupt_signal || interruption == Interruption::None => {
                StopReason::Signal(signal)
            }
            _ if matches!(interruption, Interruption::Awaited(_)) => StopReason::Interrupted,
            _ if self.features.dialect == Dialect::Gdb && self.server_sent_signal(thread)? => {
                return Ok(None);
            }
            _ => StopReason::Signal(signal),
        };
        self.thread(thread).signal =
            if let StopReason::Signal(signal) = reason { Some(signal) } else { None };
        Ok(Some(reason))
    }

    /// Whether the signal that a thread is stopped with came from the server's own process.
    fn server_sent_signal(&mut self, thread: ThreadId) -> Result<bool> {
        let offset = 8 + self.layout(thread.pid)?.description.arch.pointer_size();
        let facts = self
            .read_signal_info(thread)
            .and_then(|info| Ok((info, self.files().read_link("/proc/self".as_ref())?)));
        let (info, server) = match facts {
            Err(error @ Error::Disconnected(_)) => return Err(error),
            facts => facts.unwrap_or_default(),
        };
        let sender = info.get(offset..offset + 4).map(|bytes| ByteOrder::Little.decode(bytes));
        Ok(sender.is_some_and(|sender| parse_decimal(&server) == Ok(sender)))
    }

    /// `swbreak` comes for the program's own traps too, with the pc moved back all the same.
    fn explain_rewound_trap(&mut self, thread: ThreadId) -> Result<StopReason> {
        let (pc, advance) = (self.pc(thread)?, self.trap_advance(thread.pid)?);
        if self.breakpoints(thread.pid)?.contains(pc)
            || !self.program_traps_before(thread.pid, pc + advance)?
        {
            return Ok(StopReason::Breakpoint);
        }
        self.set_pc(thread, pc + advance)?;
        Ok(StopReason::Signal(Signal::SIGTRAP))
    }

    /// Whether a trap of the program's own leaves the pc at `pc`.
    fn program_traps_before(&mut self, pid: Pid, pc: LoadAddress) -> Result<bool> {
        if self.trap_advance(pid)? > 0 {
            let found = self.read_ranges(pid, &[(pc - 1, 1), (pc - 2, 2)])?;
            return Ok(found[0] == self.trap(pid, pc - 1)?.bytes || found[1] == LONG_TRAP);
        }
        Ok(is_trap(self.layout(pid)?.description.arch, &self.read(pid, pc, 4)?))
    }

    /// lldb-server also says "breakpoint" of the program's own traps, and of a step over a system call.
    fn explain_lldb_trap(&mut self, thread: ThreadId, order: Order) -> Result<StopReason> {
        let pc = self.pc(thread)?;
        let moved_on = matches!(order, Order::Step(Some(from)) if from != pc);
        Ok(match self.breakpoint_at(thread.pid, pc)? {
            Some(reason) if !moved_on => reason,
            _ if moved_on && !self.program_traps_before(thread.pid, pc)? => StopReason::Stepped,
            _ => StopReason::Signal(Signal::SIGTRAP),
        })
    }

    pub(super) fn breakpoint_at(&mut self, pid: Pid, pc: LoadAddress) -> Result<Option<StopReason>> {
        if self.has_hardware_breakpoint(pid, pc)? {
            return Ok(Some(StopReason::HardwareBreakpoint));
        }
        Ok(self.breakpoints(pid)?.contains(pc).then_some(StopReason::Breakpoint))
    }

    /// A SIGTRAP with no reason. If the stub never gives one, it may or may not have moved the pc back.
    fn explain_bare_trap(
        &mut self,
        thread: ThreadId,
        order: Order,
        late_step: bool,
        interruption: Interruption,
    ) -> Result<StopReason> {
        let own_trap = StopReason::Signal(Signal::SIGTRAP);
        if self.features.has("swbreak") {
            return Ok(if matches!(order, Order::Step(_)) { StopReason::Stepped } else { own_trap });
        }
        if mem::take(&mut self.thread(thread).wine.owes_step) {
            return Ok(StopReason::Stepped);
        }
        let (pid, pc) = (thread.pid, self.pc(thread)?);
        let before = pc - self.trap_advance(pid)?;
        let here = self.breakpoint_at(pid, pc)?;
        let breakpoints = self.breakpoints(pid)?;
        let (just_past, recent) =
            (before != pc && breakpoints.contains(before), breakpoints.was_removed(before));
        let rewind = match order {
            // It hit the breakpoint along with another thread, and only now has its turn to say so.
            Order::Step(Some(from)) if from == pc && self.features.is_wine && (just_past || recent) => true,
            Order::Step(Some(from)) if from == pc => return Ok(here.unwrap_or(StopReason::Stepped)),
            // A stub that leaves the pc on its breakpoints may let a step run through one.
            Order::Step(Some(from)) if from == before && just_past => self.pc_passes_trap != Some(false),
            Order::Step(_) => return Ok(StopReason::Stepped),
            _ if here.is_some() && just_past => self.pc_passes_trap.unwrap_or(self.features.declines("Z0")),
            _ if just_past || here == Some(StopReason::Breakpoint) => *self.pc_passes_trap.insert(just_past),
            _ if here.is_some() => false,
            _ if self.program_traps_before(pid, pc)? => return Ok(own_trap),
            _ if late_step && !self.features.is_wine => return Ok(StopReason::Stepped),
            _ if recent && self.pc_passes_trap != Some(false) => true,
            _ if self.breakpoints(pid)?.was_removed(pc) => return Ok(StopReason::Breakpoint),
            _ if matches!(interruption, Interruption::Awaited(_)) => return Ok(StopReason::Interrupted),
            _ => return Ok(own_trap),
        };
        if rewind {
            self.set_pc(thread, before)?;
            return Ok(StopReason::Breakpoint);
        }
        Ok(here.filter(|_| !matches!(order, Order::Step(_))).unwrap_or(StopReason::Stepped))
    }
}

/// lldb-server describes a hit in decimal text that starts with the watched address.
fn watched_address(stop: &ThreadStop) -> Result<LoadAddress> {
    let text = parse_hex_bytes(stop.get("description").unwrap_or_default().as_bytes())?;
    Ok(LoadAddress(parse_decimal(text.split(|&byte| byte == b' ').next().unwrap_or_default())?))
}

/// The `tid` of each entry in `jstopinfo`, lldb-server's list of the threads that stopped for a reason.
fn threads_with_reasons(stop: &ThreadStop) -> Option<Vec<u64>> {
    let json = parse_hex_bytes(stop.get("jstopinfo")?.as_bytes()).ok()?;
    serde_json::from_slice::<Vec<serde_json::Value>>(&json)
        .ok()?
        .iter()
        .map(|it| it["tid"].as_u64())
        .collect()
}
