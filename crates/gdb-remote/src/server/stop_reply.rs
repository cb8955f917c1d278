//! Words a report in the client's dialect.

use scry_target_api::{
    Arch, ExitStatus, Pid, RegisterGroup, RegisterId, RegisterInfo, RegisterRole, Result, Signal, StopReason,
    ThreadId,
};
use serde_json::{Map, Value, json};

use super::session::Session;
use super::target::{Cause, Report};
use crate::codec::{StopCause, StopReply, ThreadSpec, ThreadStop};

/// Scry's client reads memory by the page, and is sent those unasked that hold this much of the stack.
const STACK_SENT: u64 = 256;
const PAGE: u64 = 4096;
/// `int3`, after which x86 leaves the pc.
const X86_TRAP: u8 = 0xcc;
/// Where `siginfo_t` has `si_code`, and `SI_KERNEL`, its value for an `int3`.
const SIGNAL_CODE: std::ops::Range<usize> = 8..12;
const SENT_BY_TRAP: u128 = 0x80;

impl Session<'_> {
    /// Changes a fresh report, and with it perhaps the pc, to what this client expects.
    pub(super) fn adapt(&mut self, report: Report) -> Report {
        match report {
            Report::NoneRunning if !self.client.offers("no-resumed+") => {
                self.thread().map_or(report, |thread| Report::Stop(thread, Cause::None))
            }
            Report::Stop(thread, Cause::Event(reason)) if !self.is_lldb() && !self.client.offers("scry+") => {
                Report::Stop(thread, Cause::Event(self.adapt_trap(thread, reason).unwrap_or(reason)))
            }
            _ => report,
        }
    }

    /// A GDB that knows `swbreak` wants the pc back on any trap, ours or not, since it may have written
    /// the trap itself. An older one always moves the pc back on its own.
    fn adapt_trap(&mut self, thread: ThreadId, reason: StopReason) -> Result<StopReason> {
        let rewinds = self.client.offers("swbreak+");
        let machine = self.target.backend.description(thread.pid)?;
        if !matches!(machine.arch, Arch::X86_64 | Arch::X86) {
            return Ok(reason);
        }
        if reason == StopReason::Breakpoint && !rewinds {
            let pc = self.target.register(thread, RegisterRole::Pc)?;
            self.target.set_pc(thread, pc + 1)?;
        } else if reason == StopReason::Signal(Signal::SIGTRAP) && rewinds {
            let trap = self.target.register(thread, RegisterRole::Pc)? - 1;
            let info = self.target.backend.signal_info(thread)?;
            let code = info.get(SIGNAL_CODE).map(|code| machine.byte_order.decode(code));
            if code == Some(SENT_BY_TRAP) && self.peek(thread.pid, trap, 1) == [X86_TRAP] {
                self.target.set_pc(thread, trap)?;
                return Ok(StopReason::Breakpoint);
            }
        }
        Ok(reason)
    }

    pub(super) fn render(&mut self, report: Report) -> String {
        let process = |pid| self.client.offers("multiprocess+").then_some(pid);
        let reply = match report {
            Report::Stop(_, cause) if self.is_disabled("T") => {
                return format!("S{:02x}", self.signal_number(cause));
            }
            Report::Stop(thread, cause) => StopReply::Stopped(self.thread_stop(thread, cause)),
            Report::ThreadExited(thread) => StopReply::ThreadExited(0, self.spec(thread)),
            Report::Exited(pid, ExitStatus::Code(code)) => {
                StopReply::Exited((code as u8).into(), process(pid))
            }
            Report::Exited(pid, ExitStatus::Signal(signal)) => {
                StopReply::Killed(self.client.signals().encode(signal), process(pid))
            }
            Report::NoneRunning => StopReply::NoneRunning,
        };
        reply.to_string()
    }

    fn signal_number(&self, cause: Cause) -> u8 {
        self.client.signals().encode(match cause {
            Cause::None => return 0,
            Cause::Start | Cause::Interrupt if self.is_lldb() => Signal::SIGSTOP,
            Cause::Interrupt => Signal::SIGINT,
            Cause::Event(StopReason::Signal(signal)) => signal,
            Cause::Start | Cause::Birth | Cause::Event(_) => Signal::SIGTRAP,
        })
    }

    fn thread_stop(&mut self, thread: ThreadId, cause: Cause) -> ThreadStop {
        let is_scry = self.client.offers("scry+");
        let sends_all = is_scry || self.is_lldb();
        let mut stop = ThreadStop {
            signal: self.signal_number(cause),
            thread: Some(self.spec(thread)).filter(|_| !self.is_disabled("Tthread")),
            cause: self.stop_cause(thread, cause),
            registers: self.expedite(thread, |it| {
                is_frame_register(it)
                    || sends_all && it.group == RegisterGroup::General
                    || is_scry && it.group == RegisterGroup::System
            }),
            extra: Vec::new(),
        };
        // GDB would read them as the old program's, whose word size may differ.
        if !sends_all && cause == Cause::Event(StopReason::Exec) {
            stop.registers.clear();
        }
        let mut add = |key: &str, value: String| stop.extra.push((key.to_owned(), value));
        if sends_all {
            match self.target.backend.thread_name(thread) {
                Some(name)
                    if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_. ".contains(&byte)) =>
                {
                    add("name", name)
                }
                Some(name) => add("hexname", hex::encode(name)),
                None => {}
            }
        }
        if self.client.lists_threads || is_scry && !self.client.non_stop {
            let threads = self.target.list_threads(Some(thread.pid));
            add("threads", join_hex(threads.iter().map(|thread| thread.tid), 0));
            if self.client.lists_threads {
                let pc = |&thread| self.target.register(thread, RegisterRole::Pc).unwrap_or_default().0;
                add("thread-pcs", join_hex(threads.iter().map(pc), 16));
            }
            if self.client.lists_threads && threads.len() > 1 {
                add("jstopinfo", hex::encode(self.threads_json(thread.pid, false)));
            }
        }
        if self.is_lldb()
            && let Some((reason, description)) = self.lldb_reason(thread.pid, cause)
        {
            add("reason", reason.to_owned());
            description.into_iter().for_each(|text| add("description", hex::encode(text)));
        }
        if is_scry && let Ok(sp) = self.target.register(thread, RegisterRole::Sp) {
            let start = sp - sp.0 % PAGE;
            let bytes =
                self.peek(thread.pid, start, (sp - start + STACK_SENT).next_multiple_of(PAGE) as usize);
            if !bytes.is_empty() {
                add("memory", format!("{start}={}", hex::encode(bytes)));
            }
        }
        stop
    }

    fn expedite(
        &mut self,
        thread: ThreadId,
        wanted: impl Fn(&RegisterInfo) -> bool,
    ) -> Vec<(usize, Vec<u8>)> {
        let Ok(layout) = self.layout(thread.pid) else { return Vec::new() };
        let chosen = layout.registers().filter(|register| wanted(register.info));
        let read = |id: RegisterId| Some((id.0, self.register_bytes(thread, &layout, id).ok()??));
        chosen.map(|register| register.id).filter_map(read).collect()
    }

    fn stop_cause(&mut self, thread: ThreadId, cause: Cause) -> Option<StopCause> {
        let Cause::Event(reason) = cause else {
            return (cause == Cause::Birth).then_some(StopCause::Created);
        };
        match reason {
            StopReason::Fork(child) => Some(StopCause::Fork(ThreadSpec::of(child, true))),
            StopReason::Vfork(child) => Some(StopCause::Vfork(ThreadSpec::of(child, true))),
            _ if self.is_lldb() => None,
            StopReason::Breakpoint if self.client.offers("swbreak+") => Some(StopCause::SoftwareBreakpoint),
            StopReason::HardwareBreakpoint if self.client.offers("hwbreak+") => {
                Some(StopCause::HardwareBreakpoint)
            }
            StopReason::Watchpoint(address) => {
                let (_, watchpoint) = self.target.watchpoint_at(thread.pid, address)?;
                Some(StopCause::Watchpoint(watchpoint.access, address))
            }
            StopReason::VforkDone => Some(StopCause::VforkDone),
            StopReason::Cloned(child) => Some(StopCause::Cloned(self.spec(child))),
            StopReason::Exec if self.client.offers("exec-events+") => {
                self.target.backend.executable_path(thread.pid).ok().map(StopCause::Exec)
            }
            StopReason::SyscallEntry(number) => Some(StopCause::SyscallEntry(number)),
            StopReason::SyscallExit(number) => Some(StopCause::SyscallReturn(number)),
            _ => None,
        }
    }

    /// LLDB's `reason` and `description`.
    fn lldb_reason(&self, pid: Pid, cause: Cause) -> Option<(&'static str, Option<String>)> {
        let name_child = |child: ThreadId| Some(format!("{} {}", child.pid, child.tid));
        Some(match cause {
            Cause::None => return None,
            Cause::Event(StopReason::Breakpoint | StopReason::HardwareBreakpoint) => ("breakpoint", None),
            Cause::Event(StopReason::Stepped) => ("trace", None),
            Cause::Event(StopReason::Exec) => ("exec", None),
            Cause::Event(StopReason::Fork(child)) => ("fork", name_child(child)),
            Cause::Event(StopReason::Vfork(child)) => ("vfork", name_child(child)),
            Cause::Event(StopReason::VforkDone) => ("vforkdone", None),
            Cause::Event(StopReason::Watchpoint(hit)) => {
                let found = self.target.watchpoint_at(pid, hit);
                (
                    "watchpoint",
                    found.map(|(index, watchpoint)| format!("{} {index} {}", watchpoint.address.0, hit.0)),
                )
            }
            _ => ("signal", None),
        })
    }

    /// LLDB's JSON for a process's threads: all of them with their frame registers if `full`, and
    /// otherwise only those that have a reason to be stopped.
    pub(super) fn threads_json(&mut self, pid: Pid, full: bool) -> String {
        self.target.disclose(pid);
        let threads = self.target.list_threads(Some(pid));
        let describe = |thread: ThreadId| {
            let cause = self.target.threads[&thread].cause;
            let reason = self.lldb_reason(pid, cause);
            if !full && reason.is_none() {
                return None;
            }
            let mut entry = json!({ "tid": thread.tid });
            if let Some((reason, description)) = reason {
                (entry["reason"], entry["signal"]) = (reason.into(), self.signal_number(cause).into());
                description.into_iter().for_each(|text| entry["description"] = text.into());
            }
            self.target.backend.thread_name(thread).into_iter().for_each(|name| entry["name"] = name.into());
            if full {
                let registers = self.expedite(thread, is_frame_register).into_iter();
                let registers =
                    registers.map(|(number, bytes)| (number.to_string(), hex::encode(bytes).into()));
                entry["registers"] = registers.collect::<Map<_, _>>().into();
            }
            Some(entry)
        };
        threads.into_iter().filter_map(describe).collect::<Value>().to_string()
    }
}

fn is_frame_register(register: &RegisterInfo) -> bool {
    use RegisterRole::{Fp, Pc, ReturnAddress, Sp};
    matches!(register.role, Some(Pc | Sp | Fp | ReturnAddress))
}

fn join_hex(numbers: impl Iterator<Item = u64>, width: usize) -> String {
    numbers.map(|number| format!("{number:0width$x}")).collect::<Vec<_>>().join(",")
}
