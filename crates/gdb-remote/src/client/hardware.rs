//! Hardware breakpoints and watchpoints: `Z1` to `Z4`.

use std::fmt;

use scry_target_api::{Access, Arch, Error, LoadAddress, Pid, Result, Watchpoint};

use super::Client;
use super::channel::error_text;
use super::features::Dialect;

/// No processor has more debug registers.
const MAX_PIECES: usize = 16;
const X86_DEBUG_REGISTERS: usize = 4;
const WATCHPOINTS: &str = "hardware watchpoints";

/// The arguments of one `Z` packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct HardwareTrap {
    /// `None` is a breakpoint.
    access: Option<Access>,
    address: LoadAddress,
    length: u64,
}

impl fmt::Display for HardwareTrap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = match self.access {
            None => 1,
            Some(Access::Write) => 2,
            Some(Access::Read) => 3,
            Some(Access::ReadWrite) => 4,
        };
        write!(f, "{number},{:x},{:x}", self.address.0, self.length)
    }
}

fn out_of_registers() -> Error {
    Error::Other("The target refused: it may have too few debug registers for that.".into())
}

impl Client {
    fn breakpoint_trap(&mut self, pid: Pid, address: LoadAddress) -> Result<HardwareTrap> {
        Ok(HardwareTrap { access: None, address, length: self.trap(pid, address)?.kind as u64 })
    }

    pub(super) fn has_hardware_breakpoint(&mut self, pid: Pid, address: LoadAddress) -> Result<bool> {
        let trap = self.breakpoint_trap(pid, address)?;
        Ok(self.process(pid)?.hardware_traps.contains_key(&trap))
    }

    pub(super) fn insert_hardware_breakpoint(&mut self, pid: Pid, address: LoadAddress) -> Result<()> {
        let trap = self.breakpoint_trap(pid, address)?;
        if self.has_hardware_breakpoint(pid, address)? { Ok(()) } else { self.acquire(pid, trap) }
    }

    pub(super) fn remove_hardware_breakpoint(&mut self, pid: Pid, address: LoadAddress) -> Result<()> {
        let trap = self.breakpoint_trap(pid, address)?;
        self.release(pid, trap)
    }

    pub(super) fn watch(&mut self, pid: Pid, watchpoint: Watchpoint) -> Result<()> {
        let x86 = matches!(self.layout(pid)?.description.arch, Arch::X86_64 | Arch::X86);
        // These would take it, and report writes as well.
        if x86 && watchpoint.access == Access::Read && self.takes_single_registers() {
            return Err(Error::Unsupported("watching reads alone"));
        }
        let pieces = self.pieces(watchpoint)?;
        for (index, &piece) in pieces.iter().enumerate() {
            if let Err(error) = self.acquire(pid, piece) {
                pieces[..index].iter().try_for_each(|&piece| self.release(pid, piece))?;
                return Err(error);
            }
        }
        Ok(())
    }

    pub(super) fn unwatch(&mut self, pid: Pid, watchpoint: Watchpoint) -> Result<()> {
        self.pieces(watchpoint)?.into_iter().try_for_each(|piece| self.release(pid, piece))
    }

    /// lldb-server and winedbg take only what fits one debug register. Other stubs split a range themselves.
    fn takes_single_registers(&self) -> bool {
        self.features.dialect == Dialect::Lldb || self.features.is_wine
    }

    fn pieces(
        &self,
        Watchpoint { mut address, mut length, access }: Watchpoint,
    ) -> Result<Vec<HardwareTrap>> {
        // winedbg has `Z2` and `Z3` the wrong way round. On x86 either would trap writes.
        let access = if self.features.is_wine && access == Access::Write { Access::Read } else { access };
        let mut pieces = Vec::new();
        while length > 0 {
            let size = match self.takes_single_registers() {
                true => 1 << address.0.trailing_zeros().min(length.ilog2()).min(3),
                false => length,
            };
            pieces.push(HardwareTrap { access: Some(access), address, length: size });
            (address, length) = (address + size, length - size);
            if pieces.len() > MAX_PIECES {
                return Err(out_of_registers());
            }
        }
        Ok(pieces)
    }

    /// Stubs do not count insertions, so we do.
    fn acquire(&mut self, pid: Pid, trap: HardwareTrap) -> Result<()> {
        if !self.process(pid)?.hardware_traps.contains_key(&trap) {
            // winedbg answers `OK` however many it is given, and takes two registers for `Z4`.
            let all = self.process(pid)?.hardware_traps.keys().chain([&trap]);
            let needed: usize = all.map(|trap| 1 + usize::from(trap.access == Some(Access::ReadWrite))).sum();
            if self.features.is_wine && needed > X86_DEBUG_REGISTERS {
                return Err(out_of_registers());
            }
            self.select_process(pid)?;
            let reply = self.channel.request(format!("Z{trap}"))?;
            if reply.is_empty() {
                return Err(Error::Unsupported(trap.access.map_or("hardware breakpoints", |_| WATCHPOINTS)));
            }
            if error_text(&reply).is_some() {
                return Err(out_of_registers());
            }
        }
        *self.process(pid)?.hardware_traps.entry(trap).or_default() += 1;
        Ok(())
    }

    fn release(&mut self, pid: Pid, trap: HardwareTrap) -> Result<()> {
        let traps = &mut self.process(pid)?.hardware_traps;
        match traps.remove(&trap) {
            Some(count @ 2..) => drop(traps.insert(trap, count - 1)),
            Some(_) => self.clear_hardware(pid, [trap])?,
            None => {}
        }
        Ok(())
    }

    /// winedbg sets the debug registers only of the threads that exist, so new ones need them set again.
    pub(super) fn rearm_new_threads(&mut self) -> Result<()> {
        let Some(pid) = self.current.filter(|_| self.features.is_wine) else { return Ok(()) };
        let traps: Vec<_> = self.process(pid)?.hardware_traps.keys().copied().collect();
        if traps.is_empty() {
            return Ok(());
        }
        let mut any_new = false;
        for thread in self.list_threads(pid)? {
            any_new |= !std::mem::replace(&mut self.thread(thread).wine.has_hardware_traps, true);
        }
        for trap in traps.into_iter().filter(|_| any_new) {
            self.channel.requests(&[format!("z{trap}"), format!("Z{trap}")])?;
        }
        Ok(())
    }

    /// Tells the stub to take these out of a process, whether or not it has them.
    pub(super) fn clear_hardware(
        &mut self,
        pid: Pid,
        traps: impl IntoIterator<Item = HardwareTrap>,
    ) -> Result<()> {
        for trap in traps {
            self.select_process(pid)?;
            self.channel.post(format!("z{trap}"))?;
        }
        self.channel.flush()
    }
}
