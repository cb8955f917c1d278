//! Room for trampolines, near enough to the program's code for a jump to reach.

use std::ops::Range;

use scry_target_api::{LoadAddress, MemoryRegion};

use crate::arch::Patching;
use crate::{Debugger, ThreadNumber};

const ARENA_SIZE: u64 = 1 << 20;
const PROT_READ_EXEC: u64 = 0x5;
const MAP_PRIVATE_ANONYMOUS: u64 = 0x22;

/// Room for trampolines, which is never given back.
pub(super) struct Arena {
    /// The start of the module that it was meant to be near.
    wanted_by: LoadAddress,
    pub free: Range<LoadAddress>,
}

/// The highest place for an arena that is below `limit` and in none of `regions`, which are in order.
fn gap_below(regions: &[MemoryRegion], limit: LoadAddress) -> u64 {
    let below = |end: LoadAddress| (end.0 & !(ARENA_SIZE - 1)).saturating_sub(ARENA_SIZE);
    let dodge = |start: u64, region: &MemoryRegion| match region.range.end.0 > start {
        true => start.min(below(region.range.start)),
        false => start,
    };
    regions.iter().rev().fold(below(limit), dodge)
}

impl Debugger {
    /// A program's own `mmap` may take locks, so the system's is preferred.
    pub(super) fn system_mmap(&self) -> Option<LoadAddress> {
        let executable = self.target.modules.executable()?;
        let is_static = executable.module.interpreter().is_none();
        let providers =
            self.target.modules.iter().filter(|loaded| is_static || loaded.is_system() && self.is_linked());
        providers.into_iter().find_map(|loaded| loaded.find_function("mmap"))
    }

    /// Whether the program has an `mmap`, or is yet to load the libraries that would.
    pub(super) fn may_get_arena(&self) -> bool {
        let is_dynamic = self.target.modules.executable().is_some_and(|it| it.module.interpreter().is_some());
        is_dynamic && !self.is_linked() || self.system_mmap().is_some()
    }

    /// The index of an arena with room near `address`, which is mapped if need be.
    pub(super) fn arena_for(
        &mut self,
        thread: ThreadNumber,
        rules: &Patching,
        address: LoadAddress,
        size: u64,
    ) -> Option<usize> {
        let is_near = |arena: &Arena| arena.free.start.0.abs_diff(address.0) < rules.reach;
        let has_room = |arena: &Arena| is_near(arena) && arena.free.end - arena.free.start >= size;
        let wanted_by = self.target.modules.at(address)?.range().start;
        let arenas = &self.run.conditions.arenas;
        if let Some(index) = arenas.iter().position(has_room) {
            return Some(index);
        }
        if !arenas.iter().filter(|arena| arena.wanted_by == wanted_by).all(is_near) {
            return None;
        }
        let mmap = self.system_mmap()?;
        let (backend, pid) = self.target.link().ok()?;
        // Below a module nothing grows, whereas the heap follows the executable.
        let hint = gap_below(&backend.memory_regions(pid).unwrap_or_default(), wanted_by);
        let arguments = [hint, ARENA_SIZE, PROT_READ_EXEC, MAP_PRIVATE_ANONYMOUS, u64::MAX, 0];
        let start = LoadAddress(self.call_keeping_errno(thread, mmap, &arguments).ok()?);
        // A failure is kept too, as an arena that is near nothing, so that it is not tried again.
        let arena = Arena { wanted_by, free: start..start + ARENA_SIZE };
        let index = has_room(&arena).then_some(self.run.conditions.arenas.len());
        self.run.conditions.arenas.push(arena);
        index
    }
}
