//! Reading and writing memory in as few round trips as the packet size allows.

use scry_target_api::{Error, LoadAddress, Permissions, Pid, Result};

use super::Client;
use super::channel::{accepted, error_text};
use crate::codec::{Malformed, ThreadStop, fitting_prefix, parse_hex, parse_hex_bytes};

/// No target maps memory in smaller pieces.
pub(super) const PAGE: u64 = 4096;
/// Room for `Xaddress,length:`.
const WRITE_HEADER: usize = 28;
/// How many requests go out for one range before we see whether it can be read at all.
const MAX_PIECES: usize = 256;
const ALLOCATING: &str = "allocating memory";

/// Memory that came with the stop reply, good until anything runs or is written. Most is never asked
/// for, so it stays in digits.
#[derive(Default)]
pub(super) struct ExpeditedMemory(Vec<(Pid, LoadAddress, String)>);

impl ExpeditedMemory {
    pub(super) fn of(stop: &ThreadStop, pid: Pid) -> Self {
        let block = |text: &str| {
            let (start, digits) = text.strip_prefix("0x")?.split_once('=')?;
            Some((pid, LoadAddress(parse_hex(start.as_bytes()).ok()?), digits.to_owned()))
        };
        Self(
            stop.extra
                .iter()
                .filter(|entry| entry.0 == "memory")
                .filter_map(|entry| block(&entry.1))
                .collect(),
        )
    }

    /// As many of these bytes as one block has, from the first on.
    fn prefix(&self, pid: Pid, address: LoadAddress, length: usize) -> Vec<u8> {
        let from = |(_, start, digits): &(Pid, LoadAddress, String)| {
            let tail = digits.as_bytes().get(usize::try_from(address - *start).ok()?.checked_mul(2)?..)?;
            parse_hex_bytes(&tail[..2 * length.min(tail.len() / 2)]).ok().filter(|bytes| !bytes.is_empty())
        };
        self.0.iter().filter(|block| block.0 == pid).find_map(from).unwrap_or_default()
    }
}

/// A range that is being read.
struct Read {
    address: LoadAddress,
    /// Shrinks when the rest turns out to be unreadable.
    length: usize,
    bytes: Vec<u8>,
    /// A stub may refuse a whole request for one bad page, so after a refusal each asks for one page.
    by_page: bool,
}

impl Read {
    /// The next requests, as offsets and lengths.
    fn pieces(&self, most: usize) -> Vec<(usize, usize)> {
        let piece = |offset: usize| {
            let to_page_end = (PAGE - (self.address + offset as u64).0 % PAGE) as usize;
            let length = most.min(self.length - offset).min(if self.by_page { to_page_end } else { most });
            (length > 0).then_some((offset, length))
        };
        let pieces =
            std::iter::successors(piece(self.bytes.len()), |&(offset, length)| piece(offset + length));
        pieces.take(MAX_PIECES).collect()
    }

    fn take(&mut self, offset: usize, length: usize, data: &[u8]) {
        if offset != self.bytes.len() || offset >= self.length {
            return;
        }
        self.bytes.extend(&data[..length.min(data.len())]);
        if data.is_empty() {
            let spans_pages = (self.address + offset as u64).0 % PAGE + length as u64 > PAGE;
            self.by_page = true;
            self.length = if spans_pages { self.length } else { offset };
        }
    }
}

impl Client {
    /// Each range up to its first unreadable byte, with our own patches hidden.
    pub(super) fn read_ranges(&mut self, pid: Pid, ranges: &[(LoadAddress, usize)]) -> Result<Vec<Vec<u8>>> {
        let start = |&(address, length): &(LoadAddress, usize)| {
            let length = length.min(usize::try_from(u64::MAX - address.0).unwrap_or(usize::MAX));
            Read { address, length, bytes: self.expedited.prefix(pid, address, length), by_page: false }
        };
        let mut reads: Vec<_> = ranges.iter().map(start).collect();
        let binary = self.features.has("binary-upload");
        let (letter, most) =
            if binary { ('x', self.channel.packet_size - 1) } else { ('m', self.channel.packet_size / 2) };
        // No word is split between two requests, which a device would take for narrower accesses.
        let most = most & !7;
        loop {
            let (mut pieces, mut requests) = (Vec::new(), Vec::new());
            for (index, read) in reads.iter().enumerate() {
                for (offset, length) in read.pieces(most) {
                    pieces.push((index, offset, length));
                    requests.push(format!("{letter}{:x},{length:x}", (read.address + offset as u64).0));
                }
            }
            if requests.is_empty() {
                break;
            }
            self.select_process(pid)?;
            for ((index, offset, length), reply) in pieces.into_iter().zip(self.channel.requests(&requests)?)
            {
                let data = match reply.strip_prefix(b"b") {
                    Some(data) if binary => data.to_vec(),
                    _ if error_text(&reply).is_some() => Vec::new(),
                    _ => parse_hex_bytes(&reply)?,
                };
                reads[index].take(offset, length, &data);
            }
        }
        let breakpoints = self.breakpoints(pid)?;
        reads.iter_mut().for_each(|read| breakpoints.hide(read.address, &mut read.bytes));
        Ok(reads.into_iter().map(|read| read.bytes).collect())
    }

    pub(super) fn read(&mut self, pid: Pid, address: LoadAddress, length: usize) -> Result<Vec<u8>> {
        Ok(self.read_ranges(pid, &[(address, length)])?.remove(0))
    }

    /// Writes with no regard for breakpoints.
    pub(super) fn write_raw(&mut self, pid: Pid, mut address: LoadAddress, mut bytes: &[u8]) -> Result<()> {
        self.expedited = ExpeditedMemory::default();
        self.select_process(pid)?;
        // winedbg garbles what follows the first 32 bytes of a write.
        let room = if self.features.is_wine { 2 * 32 } else { self.channel.packet_size - WRITE_HEADER };
        while !bytes.is_empty() {
            let header = |piece: &[u8]| format!("{:x},{:x}:", address.0, piece.len());
            let mut piece = fitting_prefix(bytes, room);
            let reply = match self.try_request("X", [header(piece).as_bytes(), piece].concat())? {
                Some(reply) => reply,
                None => {
                    piece = &bytes[..bytes.len().min(room / 2)];
                    self.channel.request(format!("M{}{}", header(piece), hex::encode(piece)))?
                }
            };
            match reply.as_slice() {
                b"OK" => (address, bytes) = (address + piece.len() as u64, &bytes[piece.len()..]),
                b"" => return Err(Error::Unsupported("changing memory")),
                _ => return Err(Error::Memory(address)),
            }
        }
        Ok(())
    }

    pub(super) fn allocate(&mut self, pid: Pid, size: u64, allowed: Permissions) -> Result<LoadAddress> {
        let modes = [(allowed.read, 'r'), (allowed.write, 'w'), (allowed.execute, 'x')];
        let modes: String = modes.iter().filter(|mode| mode.0).map(|mode| mode.1).collect();
        self.select_process(pid)?;
        let reply = self.try_request("_M", format!("{size:x},{modes}"))?.unwrap_or_default();
        Ok(LoadAddress(parse_hex(&accepted(reply, ALLOCATING)?).map_err(|_| Malformed("an address"))?))
    }

    pub(super) fn free(&mut self, pid: Pid, address: LoadAddress) -> Result<()> {
        self.select_process(pid)?;
        self.channel.command(format!("_m{:x}", address.0), ALLOCATING)
    }
}
