//! Finds a thread's block of a module's thread-local storage, without running the program.
//!
//! The executable's block is at a fixed distance from the thread pointer. For a library, the C library's
//! own tables must be read. glibc publishes their layout in `_thread_db_*` symbols, each of which
//! describes one field as three 32-bit words: its size in bits, a count, and its offset.

use scry_target_api::{Arch, LoadAddress, RegisterRole};

use crate::target::{LoadedModule, Role, Target};
use crate::{Error, Result, ThreadNumber};

/// How many links of the list of modules' generations are followed.
const LIST_LIMIT: usize = 1000;

impl Target {
    pub(crate) fn thread_local_block(
        &mut self,
        thread: ThreadNumber,
        loaded: &LoadedModule,
    ) -> Result<LoadAddress> {
        let description = self.description()?;
        let register =
            description.by_role(RegisterRole::ThreadPointer).filter(|_| description.arch == Arch::X86_64);
        let bytes = register.map(|register| self.register(thread, register)).transpose()?.flatten();
        let bytes =
            bytes.ok_or_else(|| Error::other("Cannot find thread-local variables on this target."))?;
        let pointer = LoadAddress(description.byte_order.decode(&bytes) as u64);
        let block = match (loaded.role, loaded.module.tls_segment()) {
            _ if pointer.0 == 0 => None,
            (Role::Executable, Some((range, alignment))) => {
                let padding = range.end.0.wrapping_neg() % alignment.max(1);
                Some(pointer - (range.end - range.start) - padding)
            }
            _ => self.library_block(pointer, loaded)?,
        };
        block.ok_or_else(|| {
            Error::Other(format!(
                "Thread {thread} has not yet allocated the thread-local variables of {}.",
                loaded.path.display()
            ))
        })
    }

    fn library_block(&mut self, pointer: LoadAddress, loaded: &LoadedModule) -> Result<Option<LoadAddress>> {
        let Some(link_map) = loaded.link_map else { return Ok(None) };
        let word = self.arch()?.pointer_size() as u64;
        // Zero and the two highest values say that the block is not, or not yet, a static one.
        let offset = self.glibc_field(link_map, "link_map_l_tls_offset")?;
        if offset.wrapping_add(2) > 2 {
            return Ok(Some(pointer - offset));
        }
        let id = self.glibc_field(link_map, "link_map_l_tls_modid")?;
        // Each entry of the thread's vector is two words. The first holds its generation, the one before its length.
        let vector = LoadAddress(self.read_pointer(pointer + word)?);
        let (length, generation) = (self.read_pointer(vector - 2 * word)?, self.read_pointer(vector)?);
        if id == 0 || id > length || generation < self.generation_of(id)? {
            return Ok(None);
        }
        let block = self.read_pointer(vector + id.wrapping_mul(2 * word))?;
        Ok((block != 0 && block & 1 == 0).then_some(LoadAddress(block)))
    }

    /// When the module with this id was loaded. An older vector holds the block of whatever had the id before.
    fn generation_of(&mut self, mut id: u64) -> Result<u64> {
        let globals = self.glibc_symbol("_rtld_global")?;
        let mut list = LoadAddress(self.glibc_field(globals, "rtld_global__dl_tls_dtv_slotinfo_list")?);
        for _ in 0..LIST_LIMIT {
            let length = self.glibc_field(list, "dtv_slotinfo_list_len")?;
            if id < length {
                let (bits, offset) = self.glibc_layout("dtv_slotinfo_list_slotinfo")?;
                return self.glibc_field(list + offset + id.wrapping_mul(bits / 8), "dtv_slotinfo_gen");
            }
            id -= length;
            list = LoadAddress(self.glibc_field(list, "dtv_slotinfo_list_next")?);
        }
        Err(Error::other("The loader's list of thread-local blocks is corrupt."))
    }

    fn glibc_symbol(&self, name: &str) -> Result<LoadAddress> {
        let exported =
            |loaded: &LoadedModule| Some(loaded.module.exported_symbol(name)?.address.loaded(loaded.bias));
        // Before glibc 2.34 the descriptions are private to libpthread.
        let private = |loaded: &LoadedModule| {
            let holds_them =
                loaded.role == Role::Executable || loaded.path.to_string_lossy().contains("libpthread");
            Some(holds_them.then(|| loaded.module.symbols_named(name))?.first()?.address.loaded(loaded.bias))
        };
        let found = self.modules.iter().find_map(exported).or_else(|| self.modules.iter().find_map(private));
        found.ok_or_else(|| {
            Error::Other(format!(
                "Cannot find a library's thread-local variables: the C library has no {name}."
            ))
        })
    }

    /// The size in bits and the offset of a field.
    fn glibc_layout(&mut self, field: &str) -> Result<(u64, u64)> {
        let description = self.glibc_symbol(&format!("_thread_db_{field}"))?;
        Ok((self.read_integer(description, 4)?, self.read_integer(description + 8, 4)?))
    }

    fn glibc_field(&mut self, structure: LoadAddress, field: &str) -> Result<u64> {
        let (bits, offset) = self.glibc_layout(field)?;
        self.read_integer(structure + offset, (bits / 8).min(8) as usize)
    }
}
