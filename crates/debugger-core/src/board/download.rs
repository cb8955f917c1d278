//! Getting firmware into RAM and flash, and checking that it is there.

use std::ops::Range;

use scry_target_api::{Arch, LoadAddress, MemoryKind, RegisterRole};

use super::{Firmware, FirmwareSection};
use crate::{Debugger, Error, Result};

/// How much is written between reports of progress, and between looks at Ctrl-C.
const CHUNK: u64 = 16 << 10;
const TASK: &str = "Loading";
const ERASED: u8 = 0xff;
/// The bit of a Cortex-M's xPSR without which it runs nothing.
const THUMB_STATE: u64 = 1 << 24;

/// What becomes of the rest of a flash block that is written in part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leftovers {
    /// It is left erased.
    Erased,
    /// It is read first, and written back.
    Kept,
}

/// How far a download has got.
#[derive(Clone, Copy, Debug)]
pub struct DownloadProgress<'a> {
    /// The section being written.
    pub section: &'a FirmwareSection,
    /// How many of its bytes have been sent. It is 0 once for each section.
    pub section_sent: u64,
    /// How many bytes have been sent in all.
    pub total_sent: u64,
}

/// Bytes for one region.
struct Piece {
    /// The index of its section. `None` for what is only put back.
    section: Option<usize>,
    address: LoadAddress,
    bytes: Vec<u8>,
}

#[derive(Default)]
struct Work {
    /// Runs of whole blocks, in order, each within one region.
    erasures: Vec<Range<LoadAddress>>,
    flash: Vec<Piece>,
    ram: Vec<Piece>,
}

struct Tally<'a> {
    firmware: &'a Firmware,
    sent: Vec<u64>,
    report: &'a mut dyn FnMut(DownloadProgress<'_>),
}

impl Tally<'_> {
    fn add(&mut self, section: Option<usize>, count: usize) {
        let Some(index) = section.filter(|&index| count > 0 || self.sent[index] == 0) else { return };
        self.sent[index] += count as u64;
        let (section, total_sent) = (&self.firmware.sections[index], self.sent.iter().sum());
        (self.report)(DownloadProgress { section, section_sent: self.sent[index], total_sent });
    }
}

impl Debugger {
    /// Writes firmware to the target, and programs whatever of it the memory map says is flash.
    pub fn download(
        &mut self,
        firmware: &Firmware,
        leftovers: Leftovers,
        report: &mut dyn FnMut(DownloadProgress<'_>),
    ) -> Result<()> {
        self.require_stopped_target()?;
        let tally = &mut Tally { firmware, sent: vec![0; firmware.sections.len()], report };
        let outcome = self.with_board_cleared(|debugger| {
            let mut work = debugger.plan_download(firmware)?;
            if leftovers == Leftovers::Kept {
                debugger.keep_leftovers(&mut work)?;
            }
            debugger.program(&work.erasures, |debugger| debugger.send(&work.flash, true, tally))?;
            // RAM comes last, since a probe borrows some to program flash.
            debugger.send(&work.ram, false, tally)
        });
        self.settings.symbols.progress.iter().for_each(|progress| progress.finish(TASK));
        outcome
    }

    /// Erases all the flash in the memory map, and returns its ranges.
    pub fn erase_flash(&mut self) -> Result<Vec<Range<LoadAddress>>> {
        self.require_stopped_target()?;
        let (mut ranges, mut address) = (Vec::new(), LoadAddress(0));
        while address.0 < u64::MAX {
            let region = self.target.region_at(address);
            address = region.range.end;
            ranges.extend(matches!(region.kind, Some(MemoryKind::Flash { .. })).then_some(region.range));
        }
        self.with_board_cleared(|debugger| debugger.program(&ranges, |_| Ok(())))?;
        Ok(ranges)
    }

    /// Makes the selected thread run from the firmware's entry point, if it has one.
    pub fn start_firmware(&mut self, firmware: &Firmware) -> Result<()> {
        let (Some(mut entry), Some(thread)) = (firmware.entry, self.selected_thread()) else { return Ok(()) };
        if self.target.arch()? == Arch::Arm {
            entry.0 &= !1;
        }
        if self.target.board.is_cortex_m {
            let machine = self.target.description()?;
            if let Some(xpsr) = machine.by_role(RegisterRole::Flags) {
                let state = self.target.named_register(thread, &machine.registers[xpsr.0].name)?;
                self.target.set_register(
                    thread,
                    xpsr,
                    &machine.byte_order.encode((state | THUMB_STATE).into(), 4),
                )?;
            }
            // Code that starts from a vector table relies on the reset to have set its stack pointer.
            let first = firmware.sections.iter().min_by_key(|section| section.address);
            let word = |index: usize| {
                Some(machine.byte_order.decode(first?.bytes.get(4 * index..4 * index + 4)?) as u64)
            };
            if let Some(sp) = word(0).filter(|_| word(1) == Some(entry.0 | 1)) {
                self.target.set_role(thread, RegisterRole::Sp, LoadAddress(sp))?;
            }
        }
        self.target.set_role(thread, RegisterRole::Pc, entry)?;
        self.note_threads_moved();
        Ok(())
    }

    /// Whether the target's memory holds a section.
    pub fn holds_section(&mut self, section: &FirmwareSection) -> Result<bool> {
        let (backend, pid) = self.target.link()?;
        if let Some(equal) = backend.memory_equals(pid, section.address, &section.bytes)? {
            return Ok(equal);
        }
        let mut found = vec![0; section.bytes.len()];
        self.target.read_exact(section.address, &mut found)?;
        Ok(found == section.bytes)
    }

    fn require_stopped_target(&self) -> Result<()> {
        match self.process() {
            Some(process) if process.live && !process.native && self.is_running() => Err(Error::Running),
            Some(process) if process.live && !process.native => Ok(()),
            _ => Err(Error::other("That takes a remote target.  Try \"target remote\".")),
        }
    }

    /// Fails before anything has been erased if the firmware cannot be written.
    fn plan_download(&self, firmware: &Firmware) -> Result<Work> {
        let (mut work, mut flash_regions) = (Work::default(), Vec::new());
        let mut sections: Vec<_> = firmware.sections.iter().enumerate().collect();
        sections.sort_by_key(|(_, section)| section.address);
        if let Some(pair) = sections.windows(2).find(|pair| pair[0].1.end() > pair[1].1.address) {
            let (first, second) = (&pair[0].1.name, &pair[1].1.name);
            return Err(Error::Other(format!(
                "Sections {first} and {second} are loaded at the same addresses."
            )));
        }
        for (index, section) in sections {
            let parts = self.target.split_by_region(section.address, &section.bytes);
            let starts_in_flash = matches!(parts[0].0.kind, Some(MemoryKind::Flash { .. }));
            for (region, address, bytes) in parts {
                let piece = Piece { section: Some(index), address, bytes: bytes.to_vec() };
                let refusal = match region.kind {
                    Some(MemoryKind::Flash { block_size }) => {
                        let end = (address - region.origin + bytes.len() as u64).next_multiple_of(block_size);
                        let start = address - (address - region.origin) % block_size;
                        let end = (region.origin + end).min(region.range.end);
                        match work
                            .erasures
                            .last_mut()
                            .filter(|_| flash_regions.last() == Some(&region.origin))
                        {
                            Some(last) if last.end >= start => last.end = end,
                            _ => work.erasures.push(start..end),
                        }
                        flash_regions.push(region.origin);
                        work.flash.push(piece);
                        continue;
                    }
                    Some(MemoryKind::Rom) => "is read-only",
                    _ if starts_in_flash => "is past the end of the flash",
                    _ => {
                        work.ram.push(piece);
                        continue;
                    }
                };
                return Err(Error::Other(format!(
                    "Section {} does not fit: {address} {refusal}.",
                    section.name
                )));
            }
        }
        Ok(work)
    }

    /// Makes each run of blocks one piece, of what is there now under what is to be written.
    fn keep_leftovers(&mut self, work: &mut Work) -> Result<()> {
        let new = std::mem::take(&mut work.flash);
        for blocks in &work.erasures {
            let mut bytes = vec![0; (blocks.end - blocks.start) as usize];
            self.target.read_exact(blocks.start, &mut bytes)?;
            let mut used = bytes.iter().rposition(|&byte| byte != ERASED).map_or(0, |last| last + 1);
            for piece in new.iter().filter(|piece| blocks.contains(&piece.address)) {
                let offset = (piece.address - blocks.start) as usize;
                bytes[offset..][..piece.bytes.len()].copy_from_slice(&piece.bytes);
                used = used.max(offset + piece.bytes.len());
            }
            bytes.truncate(used.next_multiple_of(32));
            work.flash.push(Piece { section: None, address: blocks.start, bytes });
        }
        Ok(())
    }

    /// Erases blocks, has `write` fill them, and lets the target finish whatever came of that.
    fn program(
        &mut self,
        erasures: &[Range<LoadAddress>],
        write: impl FnOnce(&mut Debugger) -> Result<()>,
    ) -> Result<()> {
        if erasures.is_empty() {
            return Ok(());
        }
        let (backend, pid) = self.target.link()?;
        let erased = erasures.iter().try_for_each(|blocks| {
            let failed =
                |error| format!("Cannot erase flash from {} to {}. {error}", blocks.start, blocks.end);
            backend.erase_flash(pid, blocks.clone()).map_err(|error| Error::Other(failed(error)))
        });
        let written = erased.and_then(|()| write(self));
        let finished = self.target.link()?.0.finish_flash(pid);
        written.and(finished.map_err(Error::from))
    }

    fn send(&mut self, pieces: &[Piece], to_flash: bool, tally: &mut Tally<'_>) -> Result<()> {
        for piece in pieces {
            tally.add(piece.section, 0);
            let (mut address, mut rest) = (piece.address, piece.bytes.as_slice());
            while !rest.is_empty() {
                // What is only being put back would be lost for good.
                if piece.section.is_some() && self.take_interrupt() {
                    return Err(Error::other(
                        "Loading was interrupted, so the target has only a part of it.",
                    ));
                }
                let chunk;
                (chunk, rest) = rest.split_at(rest.len().min((CHUNK - address.0 % CHUNK) as usize));
                let (backend, pid) = self.target.link()?;
                if to_flash {
                    let failed = |error| Error::Other(format!("Cannot write flash at {address}. {error}"));
                    backend.write_flash(pid, address, chunk).map_err(failed)?;
                } else {
                    self.target.write(address, chunk)?;
                }
                address = address + chunk.len() as u64;
                tally.add(piece.section, chunk.len());
                if let Some(progress) = &self.settings.symbols.progress {
                    progress.report(TASK, tally.sent.iter().sum(), Some(tally.firmware.size()));
                }
            }
        }
        Ok(())
    }
}
