//! Reading and writing where an access may act on a device.

use std::ops::Range;

use scry_expr_eval::Nature;
use scry_target_api::{Error as TargetError, LoadAddress, MemoryKind};

use crate::target::Target;
use crate::{Error, Result};

/// How much of a board's memory is read at once. Its link is slow, and its RAM may end anywhere.
const LINE: u64 = 256;

impl Target {
    /// The addresses that may be read along with `address` and kept, if any may.
    pub(crate) fn board_line(&self, address: LoadAddress) -> Option<Range<LoadAddress>> {
        let region = Some(self.region_at(address)).filter(|region| region.is_memory())?;
        let start = address - address.0 % LINE;
        Some(start.max(region.range.start)..LoadAddress(start.0.saturating_add(LINE)).min(region.range.end))
    }

    /// Asks the target for these bytes and no others, as far as their region goes.
    pub(crate) fn read_as_asked(&mut self, address: LoadAddress, buffer: &mut [u8]) -> Result<usize> {
        let region = self.region_at(address);
        let length = region.share(address, buffer.len());
        let (backend, pid) = self.link()?;
        let Some(width) = region.width else {
            return Ok(backend.read_memory(pid, address, &mut buffer[..length])?);
        };
        let (skipped, mut unit) = (address.0 as usize % width, vec![0; width]);
        let count = backend.read_memory(pid, address - skipped as u64, &mut unit)?;
        let count = count.saturating_sub(skipped).min(length);
        buffer[..count].copy_from_slice(&unit[skipped..][..count]);
        Ok(count)
    }

    /// Writes each part as its region demands, or nothing if one cannot be written.
    pub(crate) fn write_as_asked(&mut self, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        let mut writes = Vec::new();
        for (region, at, part) in self.split_by_region(address, bytes) {
            let refusal = match (region.kind, region.width) {
                (Some(MemoryKind::Flash { .. }), _) => {
                    "is in flash, which only \"load\" and \"restore\" write".into()
                }
                (Some(MemoryKind::Rom), _) => "is in read-only memory".into(),
                (_, Some(width)) if !(at.0 as usize | part.len()).is_multiple_of(width) => {
                    format!("is in a region that takes only whole accesses of {} bits", 8 * width)
                }
                (_, width) => {
                    let width = width.unwrap_or(part.len());
                    writes.extend((0..).step_by(width).map(|offset| at + offset).zip(part.chunks(width)));
                    continue;
                }
            };
            return Err(Error::Other(format!("The address {at} {refusal}.")));
        }
        let (backend, pid) = self.link()?;
        Ok(writes.into_iter().try_for_each(|(at, unit)| backend.write_memory(pid, at, unit))?)
    }

    pub(super) fn split_by_region<'a>(
        &self,
        mut address: LoadAddress,
        mut bytes: &'a [u8],
    ) -> Vec<(super::map::Region, LoadAddress, &'a [u8])> {
        let mut parts = Vec::new();
        while !bytes.is_empty() {
            let region = self.region_at(address);
            let (part, rest) = bytes.split_at(region.share(address, bytes.len()));
            parts.push((region, address, part));
            (address, bytes) = (address + part.len() as u64, rest);
        }
        parts
    }

    /// Reads at an address that Scry has worked out for itself, and that a corrupt stack may make a device's.
    pub(crate) fn read_unasked(&mut self, address: LoadAddress, buffer: &mut [u8]) -> Result<()> {
        if self.is_device(address) {
            Err(TargetError::Memory(address).into())
        } else {
            self.read_exact(address, buffer)
        }
    }

    pub(crate) fn is_device(&self, address: LoadAddress) -> bool {
        self.board.has_regions() && self.region_at(address).kind == Some(MemoryKind::Device)
    }

    /// What expressions must know of `address` to read no more of it than they need.
    pub(crate) fn nature(&self, address: LoadAddress) -> Nature {
        if !self.board.has_regions() {
            return Nature::Memory;
        }
        let region = self.region_at(address);
        match region.kind {
            Some(MemoryKind::Device) => {
                Nature::Device(self.board.chip.as_ref().and_then(|chip| chip.hazards_at(address)))
            }
            _ if region.is_memory() => Nature::Memory,
            _ => Nature::Unknown,
        }
    }
}
