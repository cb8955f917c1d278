//! What lies at each address of a board, from the best source that knows.

use std::ops::Range;

use scry_target_api::{LoadAddress, MapEntry, MemoryKind};

use super::Board;
use crate::target::Target;
use crate::{Debugger, Error, Result};

/// The parts of the address space that every Cortex-M keeps for peripherals and for itself.
const CORTEX_M_DEVICES: [Range<u64>; 2] = [0x4000_0000..0x6000_0000, 0xa000_0000..0x1_0000_0000];
/// Its code and SRAM regions. The external region may hold memory or a device.
const CORTEX_M_MEMORY: Range<u64> = 0..0x4000_0000;

/// A part of the memory map that the user has described.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UserRegion {
    /// Its number.
    pub number: u32,
    /// Its addresses.
    pub range: Range<LoadAddress>,
    /// What is there. With `None` it may be anything, and is accessed only as asked.
    pub kind: Option<MemoryKind>,
    /// The only size of access that it takes, in bytes.
    pub width: Option<usize>,
}

/// Addresses that are all treated alike.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    pub(crate) range: Range<LoadAddress>,
    /// `None` where nothing tells memory from a device.
    pub(crate) kind: Option<MemoryKind>,
    pub(super) width: Option<usize>,
    /// Where the entry that it is a part of starts, from which flash blocks are counted.
    pub(super) origin: LoadAddress,
}

impl Region {
    fn new(range: Range<LoadAddress>, kind: Option<MemoryKind>) -> Region {
        Region { origin: range.start, range, kind, width: None }
    }

    fn fixed(range: Range<u64>, kind: Option<MemoryKind>) -> Region {
        Region::new(LoadAddress(range.start)..LoadAddress(range.end), kind)
    }

    pub(crate) fn is_read_only(&self) -> bool {
        matches!(self.kind, Some(MemoryKind::Rom | MemoryKind::Flash { .. }))
    }

    /// Whether reading more of it than was asked for is sure to do no harm.
    pub(crate) fn is_memory(&self) -> bool {
        self.kind.is_some_and(|kind| kind != MemoryKind::Device) && self.width.is_none()
    }

    /// How many of the `length` bytes at `address` are in it.
    pub(super) fn share(&self, address: LoadAddress, length: usize) -> usize {
        (self.range.end - address).max(1).min(length as u64) as usize
    }
}

impl Board {
    pub(super) fn set_stub_map(&mut self, map: Vec<MapEntry>) {
        let end = map.iter().try_fold(LoadAddress(0), |end, entry| {
            (entry.range.start <= end).then_some(entry.range.end.max(end))
        });
        self.stub_map_is_padded = end.is_some_and(|end| end.0 >= u32::MAX.into());
        self.stub_map = map;
    }

    /// Whether any address may be other than plain memory.
    pub(crate) fn has_regions(&self) -> bool {
        self.is_bare || !self.user_regions.is_empty() || self.chip.is_some()
    }
}

impl Target {
    pub(crate) fn region_at(&self, address: LoadAddress) -> Region {
        let mut bounds = LoadAddress(0)..LoadAddress(u64::MAX);
        for mut region in self.layers() {
            if region.range.contains(&address) {
                region.range = region.range.start.max(bounds.start)..region.range.end.min(bounds.end);
                return region;
            } else if region.range.end <= address {
                bounds.start = bounds.start.max(region.range.end);
            } else {
                bounds.end = bounds.end.min(region.range.start);
            }
        }
        let board = &self.board;
        let is_unmapped = !board.stub_map.is_empty() && !board.stub_map_is_padded;
        let kind =
            if board.is_bare { is_unmapped.then_some(MemoryKind::Device) } else { Some(MemoryKind::Ram) };
        Region::new(bounds, kind)
    }

    /// Everything that is known of addresses, the most trusted first.
    fn layers(&self) -> impl Iterator<Item = Region> {
        let (board, device, ram) = (&self.board, Some(MemoryKind::Device), Some(MemoryKind::Ram));
        let by_user = board.user_regions.iter().rev();
        let by_user =
            by_user.map(|user| Region { width: user.width, ..Region::new(user.range.clone(), user.kind) });
        let peripherals = board.chip.iter().flat_map(|chip| &chip.peripherals);
        let by_stub = |is_ram| {
            let entries =
                board.stub_map.iter().filter(move |entry| (entry.kind == MemoryKind::Ram) == is_ram);
            entries.map(|entry| Region::new(entry.range.clone(), Some(entry.kind)))
        };
        let segments =
            self.modules.iter().filter(|_| board.is_bare).flat_map(|loaded| {
                loaded.module.segments().iter().map(|segment| loaded.loaded(&segment.range))
            });
        by_user
            .chain(by_stub(false))
            .chain(peripherals.map(move |peripheral| Region::new(peripheral.range.clone(), device)))
            .chain(
                CORTEX_M_DEVICES
                    .map(|range| Region::fixed(range, device))
                    .into_iter()
                    .filter(|_| board.is_cortex_m),
            )
            .chain(by_stub(true).filter(|_| !board.stub_map_is_padded))
            .chain(board.is_cortex_m.then(|| Region::fixed(CORTEX_M_MEMORY, ram)))
            .chain(segments.map(move |range| Region::new(range, ram)))
    }
}

impl Debugger {
    /// The memory map that the target sent.
    pub fn target_memory_map(&self) -> &[MapEntry] {
        &self.target.board.stub_map
    }

    /// The regions that the user has described. Where they overlap, a later one wins.
    pub fn user_regions(&self) -> &[UserRegion] {
        &self.target.board.user_regions
    }

    /// Replaces them, and moves breakpoints into hardware or out of it to suit.
    pub fn set_user_regions(&mut self, regions: Vec<UserRegion>) -> Result<()> {
        if self.is_running() {
            return Err(Error::Running);
        }
        self.with_board_cleared(|debugger| {
            debugger.target.board.user_regions = regions;
            Ok(())
        })
    }
}
