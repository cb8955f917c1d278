//! `qGetTLSAddr`: where a thread keeps a module's thread-local variables, with glibc.
//!
//! glibc describes its own structures in `_thread_db_*` symbols, whose addresses `qSymbol` gets from
//! the client. So no `libthread_db` is needed, and it works in static programs.

use scry_target_api::{Arch, LoadAddress, Pid, RegisterRole};

use super::reply::{Code, Failure, Outcome, ok, reply};
use super::session::Session;
use crate::codec::{Fields, parse_hex, parse_hex_bytes};

const MODULE_ID: &str = "_thread_db_link_map_l_tls_modid";
const STATIC_OFFSET: &str = "_thread_db_link_map_l_tls_offset";
const LOADER: &str = "_rtld_global";
const MODULE_TABLE: &str = "_thread_db_rtld_global__dl_tls_dtv_slotinfo_list";
const WANTED: [&str; 4] = [MODULE_ID, STATIC_OFFSET, LOADER, MODULE_TABLE];

/// The table has chunks of at least 64 modules, so this allows for far more than a process can load.
const MAX_CHUNKS: usize = 4096;

/// The address of each of [`WANTED`] in one process.
#[derive(Default)]
pub(super) struct LoaderSymbols([Option<LoadAddress>; WANTED.len()]);

fn unallocated() -> Failure {
    Code::General.because("The thread has not allocated these thread-local variables yet.")
}

impl Session<'_> {
    /// `qSymbol`: takes the client's answer, if any, and asks for the next symbol.
    pub(super) fn exchange_symbols(&mut self, mut fields: Fields<'_>) -> Outcome {
        let Ok(pid) = self.pid() else { return ok() };
        let (value, name) = (fields.until(b':'), parse_hex_bytes(fields.rest())?);
        let answered = WANTED.iter().position(|wanted| wanted.as_bytes() == name);
        if let Some(index) = answered {
            let address = (!value.is_empty()).then(|| parse_hex(value).map(LoadAddress)).transpose()?;
            self.loader_symbols.entry(pid).or_default().0[index] = address;
            // If the first is missing the C library is not loaded yet, and the client will offer again.
            if address.is_none() {
                return ok();
            }
        }
        match WANTED.get(answered.map_or(0, |index| index + 1)) {
            Some(next) => reply(format!("qSymbol:{}", hex::encode(next))),
            None => ok(),
        }
    }

    /// `qGetTLSAddr`
    pub(super) fn thread_local_address(&mut self, mut fields: Fields<'_>) -> Outcome {
        let thread = self.parse_thread(fields.until(b','))?;
        let (offset, map) = (fields.hex::<u64>(b',')?, LoadAddress(parse_hex(fields.rest())?));
        let control_block = self.target.register(thread, RegisterRole::ThreadPointer)?;
        reply(format!("{:x}", (self.thread_local_block(thread.pid, control_block, map)? + offset).0))
    }

    fn thread_local_block(
        &mut self,
        pid: Pid,
        control_block: LoadAddress,
        map: LoadAddress,
    ) -> Outcome<LoadAddress> {
        let (arch, entry) = (self.arch_of(pid)?, self.entry_size(pid)?);
        let vector = LoadAddress(self.word(pid, arch.thread_vector_slot(control_block))?);
        // A static program has no link map, and is module 1.
        let module = if map.0 == 0 { 1 } else { self.described_field(pid, map, MODULE_ID)? };
        if module == 0 {
            return Err(Code::General.because("That module has no thread-local variables."));
        }
        if map.0 != 0 {
            let offset = self.described_field(pid, map, STATIC_OFFSET)?;
            if let Some(block) = arch.static_thread_block(control_block, offset) {
                return Ok(block);
            }
            // A vector that is older than the module may still show the block of an unloaded one.
            if self.word(pid, vector)? < self.module_generation(pid, module)? {
                return Err(unallocated());
            }
        }
        match self.word(pid, vector + module.wrapping_mul(entry))? {
            block if block == 0 || block & 1 == 1 => Err(unallocated()),
            block => Ok(LoadAddress(block)),
        }
    }

    /// When a module was loaded. Each chunk of the table is its length, the next chunk, and its entries.
    fn module_generation(&mut self, pid: Pid, mut module: u64) -> Outcome<u64> {
        let mut chunk = LoadAddress(self.described_field(pid, self.symbol(pid, LOADER)?, MODULE_TABLE)?);
        let entry = self.entry_size(pid)?;
        for _ in 0..MAX_CHUNKS {
            match module.checked_sub(self.word(pid, chunk)?) {
                None => return self.word(pid, chunk + entry + module.wrapping_mul(entry)),
                Some(rest) => (module, chunk) = (rest, LoadAddress(self.word(pid, chunk + entry / 2)?)),
            }
        }
        Err(unallocated())
    }

    /// A field of a structure. Its description is three 32-bit numbers, of which the last is its offset.
    fn described_field(&mut self, pid: Pid, structure: LoadAddress, description: &str) -> Outcome<u64> {
        let offset = self.read_integer(pid, self.symbol(pid, description)? + 8, 4)?;
        self.word(pid, structure + offset)
    }

    fn symbol(&self, pid: Pid, name: &str) -> Outcome<LoadAddress> {
        let address =
            || self.loader_symbols.get(&pid)?.0[WANTED.iter().position(|&wanted| wanted == name)?];
        address().ok_or_else(|| Code::General.because(format!("The C library does not define {name}.")))
    }

    fn word(&mut self, pid: Pid, address: LoadAddress) -> Outcome<u64> {
        let size = self.arch_of(pid)?.pointer_size();
        self.read_integer(pid, address, size)
    }

    /// The size of an entry, both in a thread's vector of blocks and in the loader's table of modules.
    fn entry_size(&mut self, pid: Pid) -> Outcome<u64> {
        Ok(2 * self.arch_of(pid)?.pointer_size() as u64)
    }

    fn arch_of(&mut self, pid: Pid) -> Outcome<Arch> {
        Ok(self.target.backend.description(pid)?.arch)
    }
}
