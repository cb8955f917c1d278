//! Stubs that hold a Windows program, and the ways of Wine's `winedbg --gdb` in particular.

use scry_target_api::{Arch, Error, Exception, LoadAddress, Pid, Result, Signal, ThreadId};

use super::Client;
use super::channel::{Channel, accepted};
use super::run::Interruption;
use super::state::Order;
use crate::codec::{ThreadStop, parse_hex};

const TEB: &str = "finding a thread's environment block";
/// winedbg names no packet size, and takes any.
const WINE_PACKET_SIZE: usize = 8192 + 64;
/// What compilers raise to throw: Microsoft's code, and those with which GCC's runtime throws and unwinds.
const THROWS: [u32; 4] = [0xe06d_7363, 0x2047_4343, 0x2147_4343, 0x2247_4343];
/// Where `RtlRaiseException` has put its own return address in a `CONTEXT`, below its caller's stack pointer.
const RAISED_FROM: u64 = 0x4e0 - 0xf8;
/// `DbgBreakPoint`: `int3; ret`.
const BREAK_IN: [u8; 2] = [0xcc, 0xc3];
/// No two functions of `ntdll.dll` are further apart.
const NTDLL_SPAN: u64 = 1 << 20;

/// winedbg waits for more input after a read that fills half of what is free in its buffer, and so hangs
/// on a long request. The buffer grows by 128 bytes at a time and never shrinks. So this sends one
/// request that is far longer than any other, and that ends early in its last 128 bytes.
pub(super) fn prepare_wine(channel: &mut Channel) -> Result<()> {
    channel.request(format!("v{}", "_".repeat(256 * 128 + 24)))?;
    channel.packet_size = WINE_PACKET_SIZE;
    // It leaves Nagle's algorithm on, so the second of two replies would come 40 ms late.
    channel.in_lockstep = true;
    Ok(())
}

impl Client {
    pub(super) fn find_environment_block(&mut self, thread: ThreadId) -> Result<LoadAddress> {
        let reply = self.try_request("qGetTIBAddr", format!(":{}", self.spec(thread)))?;
        Ok(LoadAddress(parse_hex(&accepted(reply.ok_or(Error::Unsupported(TEB))?, TEB)?)?))
    }

    fn integer(&mut self, thread: ThreadId, name: &str) -> Result<LoadAddress> {
        let machine = self.layout(thread.pid)?.description.clone();
        let bytes = machine.by_name(name).map(|id| self.register(thread, id)).transpose()?.flatten();
        Ok(LoadAddress(machine.byte_order.decode(&bytes.unwrap_or_default()) as u64))
    }

    fn pointer_at(&mut self, pid: Pid, address: LoadAddress) -> Result<Option<LoadAddress>> {
        Ok(self.read(pid, address, 8)?.try_into().ok().map(u64::from_le_bytes).map(LoadAddress))
    }

    fn is_wine_x64(&mut self, pid: Pid) -> Result<bool> {
        Ok(self.features.is_wine && self.layout(pid)?.description.arch == Arch::X86_64)
    }

    /// The exception that a thread has raised itself. winedbg reports only a signal, but Wine shows the
    /// thread just after its call of `RtlRaiseException`, with the record still in the argument's register.
    pub(super) fn raised_exception(&mut self, thread: ThreadId) -> Result<Option<Exception>> {
        if !self.is_wine_x64(thread.pid)? {
            return Ok(None);
        }
        let (argument, pc) = (self.integer(thread, "rcx")?, self.pc(thread)?);
        let record = self.read(thread.pid, argument, 8 * (4 + Exception::MOST_PARAMETERS))?;
        Ok(Exception::parse(&record, 8).filter(|exception| exception.address == pc))
    }

    /// Whether a stop is for a C++ exception that the program has not yet had the chance to catch. If it
    /// does not, the same stop comes again, and by then the search for a handler has overwritten the stack.
    pub(super) fn is_fresh_throw(&mut self, thread: ThreadId, signal: Signal) -> Result<bool> {
        if signal != Signal::SIGABRT
            || !self.raised_exception(thread)?.is_some_and(|it| THROWS.contains(&it.code))
        {
            return Ok(false);
        }
        let sp = self.integer(thread, "rsp")?;
        Ok(self.pointer_at(thread.pid, sp - RAISED_FROM)? == Some(self.pc(thread)?))
    }

    /// winedbg names the watchpoint that a thread last hit at each of its stops, until its next step.
    pub(super) fn has_stale_cause(
        &mut self,
        thread: ThreadId,
        stop: &ThreadStop,
        signal: Signal,
        order: Order,
    ) -> Result<bool> {
        if !self.features.is_wine || stop.cause.is_none() {
            return Ok(false);
        }
        let (pid, trap) = (thread.pid, self.pc(thread)? - 1);
        let breakpoints = self.breakpoints(pid)?;
        let has_stepped = matches!(order, Order::Step(from) if from != Some(trap + 1));
        Ok(signal != Signal::SIGTRAP
            || !has_stepped && breakpoints.contains(trap)
            || self.read(pid, trap, BREAK_IN.len())? == BREAK_IN)
    }

    /// Whether a thread at a trap is the one that Windows starts to interrupt a program. It calls
    /// `DbgBreakPoint` from within `ntdll.dll`.
    pub(super) fn is_break_in(&mut self, thread: ThreadId, interruption: Interruption) -> Result<bool> {
        if interruption == Interruption::None || !self.is_wine_x64(thread.pid)? {
            return Ok(false);
        }
        let (pc, sp) = (self.pc(thread)?, self.integer(thread, "rsp")?);
        Ok(self.read(thread.pid, pc - 1, BREAK_IN.len())? == BREAK_IN
            && self.pointer_at(thread.pid, sp)?.is_some_and(|caller| caller.0.abs_diff(pc.0) < NTDLL_SPAN))
    }
}
