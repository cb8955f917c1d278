//! glibc's tables of threads and of their thread-local blocks.
//!
//! glibc publishes their layout in `_thread_db_*` symbols, each of which describes one field as three
//! 32-bit words: its size in bits, a count, and its offset.

use scry_target_api::LoadAddress;

use crate::target::{LoadedModule, Role, Target};
use crate::{Error, Result, ThreadNumber};

/// How many links of the list of modules' generations are followed.
const LIST_LIMIT: usize = 1000;

/// How many threads of one list are looked at.
const THREAD_LIMIT: usize = 1 << 16;

impl Target {
    /// Finds a thread by its id in the lists of threads, for a target that hides the thread pointer.
    pub(super) fn glibc_thread_pointer(&mut self, thread: ThreadNumber) -> Result<Option<LoadAddress>> {
        let wanted = self.thread(thread)?.id.tid;
        let (_, link_offset) = self.glibc_layout("pthread_list")?;
        for list in ["_dl_stack_user", "_dl_stack_used"] {
            // A static program has the loader's variables one by one.
            let head = match self.glibc_symbol("_rtld_global") {
                Ok(globals) => globals + self.glibc_layout(&format!("rtld_global_{list}"))?.1,
                Err(_) => self.glibc_symbol(list)?,
            };
            let mut link = head;
            for _ in 0..THREAD_LIMIT {
                link = LoadAddress(self.glibc_field(link, "list_t_next")?);
                if link == head || link.0 == 0 {
                    break;
                }
                if self.glibc_field(link - link_offset, "pthread_tid")? == wanted {
                    return self.pointer_of_record(link - link_offset).map(Some);
                }
            }
        }
        Ok(None)
    }

    /// The record of a thread lies on the other side of its pointer from its blocks.
    fn pointer_of_record(&mut self, record: LoadAddress) -> Result<LoadAddress> {
        let arch = self.arch()?;
        if arch.has_thread_blocks_below() {
            return Ok(record);
        }
        let size = self.glibc_symbol("_thread_db_sizeof_pthread")?;
        let header = record + self.read_integer(size, 4)?;
        Ok(header + (2 * arch.pointer_size() as u64 - arch.thread_header_size()))
    }

    /// A library's block, if the thread with this pointer has one yet.
    pub(super) fn glibc_block(
        &mut self,
        pointer: LoadAddress,
        loaded: &LoadedModule,
    ) -> Result<Option<LoadAddress>> {
        let Some(link_map) = loaded.link_map else { return Ok(None) };
        let (arch, offset) = (self.arch()?, self.glibc_field(link_map, "link_map_l_tls_offset")?);
        if let Some(block) = arch.static_thread_block(pointer, offset) {
            return Ok(Some(block));
        }
        let word = arch.pointer_size() as u64;
        let id = self.glibc_field(link_map, "link_map_l_tls_modid")?;
        // Each entry of the thread's vector is two words. The first holds its generation, the one before its length.
        let vector = LoadAddress(self.read_pointer(arch.thread_vector_slot(pointer))?);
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
