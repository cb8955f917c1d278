//! Hardware breakpoints and watchpoints as the processor's debug registers hold them, on any system.

use crate::{Access, Arch, Error, LoadAddress, Result, Watchpoint, aarch64};

/// What one register matches: an instruction, or some bytes within one aligned doubleword.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DebugSlot {
    /// The first byte.
    pub address: LoadAddress,
    length: u64,
    /// `None` for a breakpoint.
    pub access: Option<Access>,
}

impl DebugSlot {
    /// Its bits of x86's DR7, when it is in address register `index`.
    pub fn x86_control(self, index: usize) -> u64 {
        let trigger = self.access.map_or(0b00, |access| if access == Access::Write { 0b01 } else { 0b11 });
        let length = if self.length == 8 { 0b10 } else { self.length - 1 };
        1 << (2 * index) | (length << 2 | trigger) << (16 + 4 * index)
    }

    /// Its value and control words on aarch64: `DBGBVR` and `DBGBCR`, or `DBGWVR` and `DBGWCR`.
    pub fn aarch64_words(self) -> (u64, u32) {
        const ENABLED_FOR_USER: u32 = 0b101;
        let (alignment, trigger) = match self.access {
            None => (4, 0b00),
            Some(Access::Read) => (8, 0b01),
            Some(Access::Write) => (8, 0b10),
            Some(Access::ReadWrite) => (8, 0b11),
        };
        let address = aarch64::untagged(self.address).0;
        let bytes = ((1 << self.length) - 1) << (address % alignment);
        (address - address % alignment, bytes << 5 | trigger << 3 | ENABLED_FOR_USER)
    }
}

/// What a process wants in its threads' debug registers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DebugSlots {
    arch: Arch,
    /// Each register's slot, and how many insertions share it.
    registers: Vec<Option<(DebugSlot, u32)>>,
    /// How many of those, at the start, are for breakpoints alone. `None` on x86, where any serves either.
    breakpoints: Option<usize>,
}

impl DebugSlots {
    /// Empty registers. x86 always has four in all, whatever the counts say.
    pub fn new(arch: Arch, breakpoints: usize, watchpoints: usize) -> DebugSlots {
        let (count, breakpoints) = match arch {
            Arch::X86_64 | Arch::X86 => (4, None),
            _ => (breakpoints + watchpoints, Some(breakpoints)),
        };
        DebugSlots { arch, registers: vec![None; count], breakpoints }
    }

    fn breakpoint(&self, address: LoadAddress) -> DebugSlot {
        // ARM and Thumb instructions are all matched by their first two bytes.
        let length = match self.arch {
            Arch::Aarch64 => 4,
            Arch::Arm => 2,
            _ => 1,
        };
        DebugSlot { address, length, access: None }
    }

    /// The slots in use, each with the index of its register among those of its kind.
    pub fn iter(&self) -> impl Iterator<Item = (usize, DebugSlot)> {
        self.registers.iter().enumerate().filter_map(|(index, held)| {
            let (slot, _) = (*held)?;
            Some((index - self.bank(slot).start, slot))
        })
    }

    /// A watched byte that an access reported at `address` has touched. On aarch64 that address may
    /// be any that the instruction touches, so the nearest is taken. It is nearly always
    /// the first, so bytes above it come before those below.
    pub fn watched_near(&self, address: u64) -> Option<LoadAddress> {
        /// `ld4` and `dc zva` reach this far.
        const WIDEST_ACCESS: u64 = 64;
        let address = aarch64::untagged(LoadAddress(address)).0;
        let watching = self.iter().map(|(_, slot)| slot).filter(|slot| slot.access.is_some());
        let candidate = |slot: DebugSlot| {
            let start = aarch64::untagged(slot.address).0;
            let nearest = address.clamp(start, start.saturating_add(slot.length - 1));
            let handicap = if nearest < address { WIDEST_ACCESS } else { 0 };
            (address.abs_diff(nearest).saturating_add(handicap), slot.address + (nearest - start))
        };
        watching.map(candidate).min().map(|(_, byte)| byte)
    }

    /// Whether a hardware breakpoint is here.
    pub fn has_breakpoint(&self, address: LoadAddress) -> bool {
        self.find(self.breakpoint(address)).is_some()
    }

    /// Inserts a breakpoint, unless it is there already.
    pub fn insert_breakpoint(&mut self, address: LoadAddress) -> Result<()> {
        if self.has_breakpoint(address) { Ok(()) } else { self.acquire(self.breakpoint(address)) }
    }

    /// Removes a breakpoint, if it is there.
    pub fn remove_breakpoint(&mut self, address: LoadAddress) {
        self.release(self.breakpoint(address));
    }

    /// Inserts a watchpoint, or fails with nothing changed.
    pub fn insert_watchpoint(&mut self, watchpoint: Watchpoint) -> Result<()> {
        let mut changed = self.clone();
        self.split(watchpoint)?.into_iter().try_for_each(|slot| changed.acquire(slot))?;
        *self = changed;
        Ok(())
    }

    /// Undoes one insertion of a watchpoint, if there was one.
    pub fn remove_watchpoint(&mut self, watchpoint: Watchpoint) -> Result<()> {
        let slots = self.split(watchpoint)?;
        if slots.iter().all(|&slot| self.find(slot).is_some()) {
            slots.into_iter().for_each(|slot| self.release(slot));
        }
        Ok(())
    }

    /// The registers that could hold a slot.
    fn bank(&self, slot: DebugSlot) -> std::ops::Range<usize> {
        match (self.breakpoints, slot.access) {
            (Some(count), None) => 0..count,
            (count, _) => count.unwrap_or(0)..self.registers.len(),
        }
    }

    fn find(&self, slot: DebugSlot) -> Option<usize> {
        self.registers.iter().position(|held| held.is_some_and(|(held, _)| held == slot))
    }

    fn acquire(&mut self, slot: DebugSlot) -> Result<()> {
        let free = || self.bank(slot).find(|&index| self.registers[index].is_none());
        let Some(index) = self.find(slot).or_else(free) else {
            let kind = match (self.breakpoints, slot.access) {
                (None, _) => "debug registers, of up to 8 aligned bytes each,",
                (_, None) => "breakpoint registers",
                (_, Some(_)) => "watchpoint registers, of up to 8 aligned bytes each,",
            };
            let count = self.bank(slot).len();
            return Err(Error::Other(format!("The processor's {count} {kind} are not enough.")));
        };
        self.registers[index].get_or_insert((slot, 0)).1 += 1;
        Ok(())
    }

    fn release(&mut self, slot: DebugSlot) {
        if let Some(index) = self.find(slot) {
            self.registers[index].take_if(|(_, users)| {
                *users -= 1;
                *users == 0
            });
        }
    }

    /// Covers a range exactly. It gives up once there are more pieces than could ever fit.
    fn split(&self, watchpoint: Watchpoint) -> Result<Vec<DebugSlot>> {
        let Watchpoint { mut address, length: mut left, access } = watchpoint;
        let is_x86 = self.breakpoints.is_none();
        if is_x86 && access == Access::Read {
            return Err(Error::Unsupported("watching for reads alone"));
        }
        if left == 0 {
            return Err(Error::Other("A watchpoint must cover at least one byte.".into()));
        }
        let mut slots = Vec::new();
        while left > 0 && slots.len() <= self.registers.len() {
            let aligned_power_of_two = 1 << address.0.trailing_zeros().min(left.ilog2()).min(3);
            let length =
                if self.arch == Arch::Aarch64 { left.min(8 - address.0 % 8) } else { aligned_power_of_two };
            slots.push(DebugSlot { address, length, access: Some(access) });
            address = address + length;
            left -= length;
        }
        Ok(slots)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNALIGNED: Watchpoint =
        Watchpoint { address: LoadAddress(0x1003), length: 15, access: Access::Write };

    #[test]
    fn x86_covers_an_unaligned_range_with_aligned_pieces() {
        let mut slots = DebugSlots::new(Arch::X86_64, 0, 0);
        slots.insert_watchpoint(UNALIGNED).unwrap();
        let pieces: Vec<_> = slots.iter().map(|(_, slot)| (slot.address.0, slot.length)).collect();
        assert_eq!(pieces, [(0x1003, 1), (0x1004, 4), (0x1008, 8), (0x1010, 2)]);
        assert_eq!(slots.iter().fold(0, |dr7, (index, slot)| dr7 | slot.x86_control(index)), 0x59d1_0055);
    }

    #[test]
    fn aarch64_selects_bytes_and_keeps_breakpoints_apart() {
        let mut slots = DebugSlots::new(Arch::Aarch64, 1, 3);
        slots.insert_watchpoint(UNALIGNED).unwrap();
        slots.insert_breakpoint(LoadAddress(0x2004)).unwrap();
        let words: Vec<_> = slots.iter().map(|(index, slot)| (index, slot.aarch64_words())).collect();
        assert_eq!(
            words,
            [(0, (0x2004, 0x1e5)), (0, (0x1000, 0x1f15)), (1, (0x1008, 0x1ff5)), (2, (0x1010, 0x75))]
        );
        assert_eq!(slots.watched_near(0x1000), Some(LoadAddress(0x1003)));
        let refusal = slots.insert_breakpoint(LoadAddress(0x2008)).unwrap_err().to_string();
        assert_eq!(refusal, "The processor's 1 breakpoint registers are not enough.");
    }
}
