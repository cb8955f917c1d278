//! A board's memory map, programming its flash, and checking what it holds.

use std::ops::Range;
use std::time::Duration;

use scry_target_api::{Error, LoadAddress, MapEntry, MemoryKind, Pid, Result};

use super::Client;
use super::channel::accepted;
use super::xml::{self, Element};
use crate::codec::{GDB_CRC, StopReply, fitting_prefix, parse_hex};

/// Erasing a large chip takes minutes, and some stubs do all their programming at `vFlashDone`.
const PATIENCE: Duration = Duration::from_secs(1000);
/// Room for `vFlashWrite:address:`.
const WRITE_HEADER: usize = 29;
/// Flash is programmed in words of up to this size, and not every stub joins one that is split.
const LARGEST_WORD: u64 = 32;

impl Client {
    pub(super) fn read_memory_map(&mut self, pid: Pid) -> Result<Vec<MapEntry>> {
        if !self.features.has("qXfer:memory-map:read") {
            return Ok(Vec::new());
        }
        self.select_process(pid)?;
        parse_map(&xml::elements(&self.read_object("memory-map", "", "a memory map")?)?)
    }

    pub(super) fn erase_blocks(&mut self, pid: Pid, blocks: Range<LoadAddress>) -> Result<()> {
        self.select_process(pid)?;
        let request = format!("vFlashErase:{:08x},{:08x}", blocks.start.0, blocks.end - blocks.start);
        accepted(self.slow_request(request.as_bytes())?, "erasing flash").map(drop)
    }

    pub(super) fn program_flash(&mut self, mut address: LoadAddress, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let mut length = fitting_prefix(bytes, self.channel.packet_size - WRITE_HEADER).len();
            let overhang = ((address + length as u64).0 % LARGEST_WORD) as usize;
            if length < bytes.len() && overhang < length {
                length -= overhang;
            }
            let request = [format!("vFlashWrite:{:x}:", address.0).as_bytes(), &bytes[..length]].concat();
            accepted(self.slow_request(&request)?, "writing flash")?;
            (address, bytes) = (address + length as u64, &bytes[length..]);
        }
        Ok(())
    }

    pub(super) fn commit_flash(&mut self) -> Result<()> {
        let reply = self.slow_request(b"vFlashDone")?;
        // A probe programs flash by running code on the board, and may reset it afterwards.
        self.forget_target_state()?;
        accepted(reply, "programming flash").map(drop)
    }

    /// `None` if the stub cannot work out a checksum.
    pub(super) fn checksum_matches(
        &mut self,
        pid: Pid,
        address: LoadAddress,
        bytes: &[u8],
    ) -> Result<Option<bool>> {
        self.remove_unwanted()?;
        self.select_process(pid)?;
        let reply = self.slow_request(format!("qCRC:{:x},{:x}", address.0, bytes.len()).as_bytes())?;
        let checksum = reply.strip_prefix(b"C").and_then(|digits| parse_hex::<u32>(digits).ok());
        let matches = checksum.map(|checksum| checksum == GDB_CRC.checksum(bytes));
        // The stub's sum may include the traps that reading hides.
        let has_traps = self.breakpoints(pid)?.overlapping(address, bytes.len()).next().is_some();
        Ok(matches.filter(|&matches| matches || !has_traps))
    }

    /// A request that may take far longer than the usual timeout, and log its progress meanwhile.
    fn slow_request(&mut self, request: &[u8]) -> Result<Vec<u8>> {
        let usual = self.channel.timeout();
        self.channel.set_timeout(usual.map(|usual| usual.max(PATIENCE)));
        let mut reply = self.channel.request_stop(request);
        while reply.as_ref().is_ok_and(|reply| matches!(StopReply::parse(reply), Ok(StopReply::Output(_)))) {
            reply = self.channel.packet();
        }
        self.channel.set_timeout(usual);
        reply
    }
}

fn parse_map(elements: &[Element]) -> Result<Vec<MapEntry>> {
    let broken = |what: &str| Error::Other(format!("The stub's memory map has {what}."));
    let mut map = Vec::new();
    for (index, element) in elements.iter().enumerate().filter(|(_, element)| element.name == "memory") {
        let (start, length) =
            (element.get("start").and_then(xml::number), element.get("length").and_then(xml::number));
        let (start, length) = start.zip(length).ok_or_else(|| broken("a region with no start or length"))?;
        let kind = match element.get("type") {
            Some("ram") => MemoryKind::Ram,
            Some("rom") => MemoryKind::Rom,
            Some("flash") => {
                let mut inside = elements[index + 1..].iter().take_while(|inner| inner.name != "memory");
                let size = inside.find(|inner| inner.get("name") == Some("blocksize"));
                let size = size.and_then(|property| xml::number(&property.text)).filter(|&size| size > 0);
                MemoryKind::Flash { block_size: size.ok_or_else(|| broken("flash with no block size"))? }
            }
            _ => MemoryKind::Device,
        };
        map.push(MapEntry { range: LoadAddress(start)..LoadAddress(start.saturating_add(length)), kind });
    }
    map.retain(|entry| !entry.range.is_empty());
    map.sort_by_key(|entry| entry.range.start);
    Ok(map)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(regions: &str) -> Result<Vec<MapEntry>> {
        parse_map(&xml::elements(format!("<memory-map>{regions}</memory-map>").as_bytes())?)
    }

    #[test]
    fn a_map_is_sorted_and_flash_keeps_its_own_block_size() {
        let map = parsed(
            r#"<memory type="ram" start="0x20000000" length="4096"/>
               <memory type="flash" start="0X8000000" length="0x1000">
                 <property name="blocksize">0x400</property></memory>"#,
        );
        let kinds: Vec<_> = map.unwrap().into_iter().map(|entry| (entry.range.end.0, entry.kind)).collect();
        assert_eq!(
            kinds,
            [(0x800_1000, MemoryKind::Flash { block_size: 0x400 }), (0x2000_1000, MemoryKind::Ram)]
        );
    }

    #[test]
    fn flash_does_not_borrow_the_next_region_s_block_size() {
        let map = parsed(
            r#"<memory type="flash" start="0" length="16"/>
               <memory type="flash" start="16" length="16"><property name="blocksize">8</property></memory>"#,
        );
        assert!(map.unwrap_err().to_string().contains("no block size"));
    }
}
