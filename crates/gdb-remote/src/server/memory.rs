//! Reading, writing, searching, describing and allocating memory.

use scry_target_api::{Error, LoadAddress, Permissions, Pid};

use super::reply::{Code, Outcome, ok, reply, unsupported};
use super::session::Session;
use crate::codec::{
    Fields, GDB_CRC, MAX_PAYLOAD, Malformed, encode_text, parse_hex, parse_hex_bytes, parse_hex_path,
};

/// The most that one read returns, so that its reply fits a packet however it is escaped.
const MAX_READ: usize = MAX_PAYLOAD / 4;

impl Session<'_> {
    /// As much of some memory as can be read.
    pub(super) fn peek(&mut self, pid: Pid, address: LoadAddress, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let count = self.target.backend.read_memory(pid, address, &mut bytes).unwrap_or(0);
        bytes.truncate(count);
        bytes
    }

    /// The unsigned integer of `size` bytes at `address`.
    pub(super) fn read_integer(&mut self, pid: Pid, address: LoadAddress, size: usize) -> Outcome<u64> {
        let bytes = self.peek(pid, address, size);
        if bytes.len() < size {
            return Err(Error::Memory(address).into());
        }
        Ok(self.target.backend.description(pid)?.byte_order.decode(&bytes) as u64)
    }

    /// Reads at least one byte, unless none is asked for, and at most [`MAX_READ`].
    fn read_some(&mut self, address: LoadAddress, length: u64) -> Outcome<Vec<u8>> {
        if length == 0 {
            return Ok(Vec::new());
        }
        let bytes = self.peek(self.pid()?, address, length.min(MAX_READ as u64) as usize);
        if bytes.is_empty() { Err(Error::Memory(address).into()) } else { Ok(bytes) }
    }

    fn read_requested(&mut self, mut fields: Fields<'_>) -> Outcome<Vec<u8>> {
        // LLDB probes with `0x` prefixes.
        let mut number = |separator| {
            fields.eat("0x");
            fields.hex(separator)
        };
        self.read_some(LoadAddress(number(b',')?), number(b';')?)
    }

    /// `m`
    pub(super) fn read_hex(&mut self, fields: Fields<'_>) -> Outcome {
        let bytes = self.read_requested(fields)?;
        if bytes.is_empty() && self.is_lldb() { ok() } else { reply(hex::encode(bytes)) }
    }

    /// `x`
    pub(super) fn read_binary(&mut self, fields: Fields<'_>) -> Outcome {
        match self.read_requested(fields)? {
            bytes if !self.is_lldb() => reply([b"b", &bytes[..]].concat()),
            bytes if bytes.is_empty() => ok(),
            bytes => reply(bytes),
        }
    }

    /// `M`
    pub(super) fn write_hex(&mut self, mut fields: Fields<'_>) -> Outcome {
        let header = fields.until(b':');
        self.write(header, &parse_hex_bytes(fields.rest())?)
    }

    /// `X`
    pub(super) fn write_binary(&mut self, mut fields: Fields<'_>) -> Outcome {
        self.write(fields.until(b':'), fields.rest())
    }

    fn write(&mut self, header: &[u8], bytes: &[u8]) -> Outcome {
        let mut header = Fields::new(header);
        let address = LoadAddress(header.hex(b',')?);
        if parse_hex::<usize>(header.rest())? != bytes.len() {
            return Err(Malformed("as many bytes as the length says").into());
        }
        if !bytes.is_empty() {
            self.target.backend.write_memory(self.pid()?, address, bytes)?;
        }
        ok()
    }

    /// `qCRC`
    pub(super) fn checksum(&mut self, mut fields: Fields<'_>) -> Outcome {
        let (start, length) = (LoadAddress(fields.hex(b',')?), parse_hex::<u64>(fields.rest())?);
        let (mut digest, mut done) = (GDB_CRC.digest(), 0);
        while done < length {
            let bytes = self.read_some(start + done, length - done)?;
            digest.update(&bytes);
            done += bytes.len() as u64;
        }
        reply(format!("C{:08x}", digest.finalize()))
    }

    /// `qSearch:memory`
    pub(super) fn search(&mut self, mut fields: Fields<'_>) -> Outcome {
        if !fields.eat("memory:") {
            return unsupported();
        }
        let (start, length, pattern) =
            (LoadAddress(fields.hex(b';')?), fields.hex::<u64>(b';')?, fields.rest());
        let (mut window, mut done) = (Vec::new(), 0);
        while done < length {
            let bytes = self.read_some(start + done, length - done)?;
            done += bytes.len() as u64;
            // A match may begin in the last chunk.
            window.drain(..window.len().saturating_sub(pattern.len()));
            window.extend(bytes);
            if let Some(index) = memchr::memmem::find(&window, pattern) {
                return reply(format!("1,{:x}", (start + done - (window.len() - index) as u64).0));
            }
        }
        reply("0")
    }

    /// `qMemoryRegionInfo`. A gap between mappings is a region without permissions.
    pub(super) fn region_info(&mut self, address: &[u8]) -> Outcome {
        if address.is_empty() {
            return ok();
        }
        let address = LoadAddress(parse_hex(address)?);
        let regions = self.target.backend.memory_regions(self.pid()?)?;
        let next = regions.iter().find(|region| address < region.range.end);
        let Some(region) = next.filter(|region| region.range.contains(&address)) else {
            let end = next.map_or(LoadAddress(u64::MAX), |region| region.range.start);
            return reply(format!("start:{:x};size:{:x};", address.0, end - address));
        };
        let mut text =
            format!("start:{:x};size:{:x};", region.range.start.0, region.range.end - region.range.start);
        let Permissions { read, write, execute } = region.permissions;
        let letters: String =
            [(read, 'r'), (write, 'w'), (execute, 'x')].iter().filter(|it| it.0).map(|it| it.1).collect();
        text += &format!("permissions:{letters};");
        if let Some(name) = &region.name {
            text += &format!("name:{};", encode_text(name));
        }
        reply(text)
    }

    /// `qFileLoadAddress`
    pub(super) fn load_address(&mut self, path: &[u8]) -> Outcome {
        let path = parse_hex_path(path)?;
        let path = path.canonicalize().unwrap_or(path);
        let regions = self.target.backend.memory_regions(self.pid()?)?;
        let first =
            regions.iter().find(|region| region.name.as_ref().is_some_and(|name| name.ends_with(&path)));
        reply(format!(
            "{:x}",
            first.ok_or_else(|| Code::General.because("That file is not loaded."))?.range.start.0
        ))
    }

    /// `_M`
    pub(super) fn allocate(&mut self, mut fields: Fields<'_>) -> Outcome {
        let (size, letters) = (fields.hex(b',')?, fields.rest());
        if !letters.iter().all(|letter| b"rwx".contains(letter)) {
            return Err(Malformed("permissions out of r, w and x").into());
        }
        let [read, write, execute] = [b'r', b'w', b'x'].map(|letter| letters.contains(&letter));
        let address =
            self.target.backend.allocate_memory(self.pid()?, size, Permissions { read, write, execute })?;
        reply(format!("{:x}", address.0))
    }

    /// `_m`
    pub(super) fn free(&mut self, address: &[u8]) -> Outcome {
        self.target.backend.free_memory(self.pid()?, LoadAddress(parse_hex(address)?))?;
        ok()
    }
}
